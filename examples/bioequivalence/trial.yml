title: Bioequivalence of a new tablet
run: run1.mod
population:
  covariates:
    WT: {normal: [72, 11]}
  include: [WT >= 50, WT <= 100]
regimens:
  reference: {amount: 100, set: {FORM: 0}}
  test: {amount: 100, set: {FORM: 1}}
design:
  subjects: 32
  arms:
    RT: [reference, test]
    TR: [test, reference]
  washout: 168
measures:
  plasma:
    label: Concentration
    unit: ng/mL
    times: [0, 0.25, 0.5, 1, 1.5, 2, 2.5, 3, 4, 6, 8, 12, 24, 36, 48, 72]
    window: 0.05
    lloq: 2
dropout: {share: 0.08}
metrics:
  AUC: {statistic: auc_last}
  Cmax: {statistic: cmax}
analyses:
  Bioequivalence: {test: bioequivalence, metrics: [AUC, Cmax], reference: reference}
vary:
  design.subjects: [16, 24, 32, 40, 48, 64]
