title: Regimens for a marker of disease
run: run1.mod
population:
  covariates:
    WT: {lognormal: [78, 20]}
regimens:
  30 mg daily: {amount: 30, every: 24, doses: 28}
  100 mg daily: {amount: 100, every: 24, doses: 28}
  50 mg twice daily: {amount: 50, every: 12, doses: 56}
measures:
  plasma: {label: Concentration, unit: ng/mL, set: {DVID: 1}}
  marker: {label: Marker, unit: U/L, set: {DVID: 2}}
metrics:
  response: {measure: marker, statistic: percent_change, below: -25}
  tolerated: {measure: plasma, statistic: max, below: 1000}
