title: Dose finding over four weeks
run: run1.mod
population:
  covariates:
    WT: {lognormal: [78, 20]}
regimens:
  placebo: {amount: 0}
  10 mg: {amount: 10, every: 24, doses: 28}
  30 mg: {amount: 30, every: 24, doses: 28}
  100 mg: {amount: 100, every: 24, doses: 28}
design:
  subjects: 80
  visits: [0, 168, 336, 504, 672]
measures:
  marker: {label: Marker, unit: U/L, set: {DVID: 2}, window: 12}
  trough: {label: Trough concentration, unit: ng/mL, set: {DVID: 1}, lloq: 1}
adherence: {missed: 0.05, holiday_start: 0.02, holiday_end: 0.3, timing_sd: 2}
dropout: {share: 0.1, measure: trough, hazard_ratio: 2, per: 250}
metrics:
  change: {measure: marker, statistic: percent_change, at: 672, label: Change at week 4 (%)}
  responder: {measure: marker, statistic: percent_change, at: 672, below: -25, missing: failure}
analyses:
  Primary: {test: difference, metrics: change, reference: placebo, better: lower}
  Secondary: {test: difference, metrics: responder, reference: placebo, better: higher}
trials: 500
vary:
  design.subjects: [40, 80, 160]
