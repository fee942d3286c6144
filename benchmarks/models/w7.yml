run: w7.mod
population:
  covariates:
    WT: {uniform: [50, 100]}
regimens:
  R: {amount: 100}
  T: {amount: 100}
design:
  subjects: 24
  arms: {RT: [R, T], TR: [T, R]}
  washout: 264
  visits: [0, 0.25, 0.5, 1, 1.5, 2, 3, 4, 6, 8, 12, 16, 24, 36, 48, 72]
metrics:
  auc: {statistic: auc_last}
  cmax: {statistic: cmax}
analyses:
  be: {test: bioequivalence, metrics: [auc, cmax], reference: R}
seed: 20180921
