version: 1
title: Population pharmacokinetics of Examplinib, a fictitious drug, in volunteers and patients
compound: Examplinib
status: final
text: text
bibliography: refs.bib

analysis:
  base: run2
  final: run4
  simulations: {renal: renal.yml, weight: weight.yml}
runs:
  run1: {description: One compartment}
  run2: {based_on: run1, description: Two compartments}
  run3: {based_on: run2, description: Allometric scaling by body weight}
  run4: {based_on: run3, description: Creatinine clearance on CL/F, nested: true}

columns:
  LLOQ: {label: Lower limit of quantification, unit: ng/mL}
  BLQ: {label: Below the limit of quantification}
covariates: [WT, CRCL, AGE, SEX]
vpc:
  - {x: TAD}
  - {x: TAD, stratify: STUDY}
  - {x: TAD, subset: STUDY=1, stratify: "CRCL:3", name: renal, label: in patients by creatinine clearance}
dosing:
  amount: 100
  interval: 24
  reference: {WT: 70, CRCL: 90}
  values: {WT: [50, 100], CRCL: [30, 60, 120]}
  cuts: {CRCL: [60, 90]}
sections:
  drop: [fig-simulation-weight-profiles-*]
