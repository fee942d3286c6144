# `pkvpc quarto render` publishes the literate reports and the manual as a website in _site/.
project:
  type: website
  render:
    - index.qmd
    - reports/*.qmd
    - docs/*.md
    - docs/gallery.qmd

website:
  title: pkvpc
  sidebar:
    style: docked
    contents:
      - docs/start.md
      - docs/switching.md
      - section: Tasks
        contents:
          - docs/report.md
          - docs/diagnostics.md
          - docs/pages.md
          - docs/slides.md
          - docs/analysis.md
          - docs/settings.md
          - docs/submission.md
          - docs/package.md
          - docs/templates.md
          - docs/projects.md
          - docs/vpc.md
          - docs/outcomes.md
          - docs/gallery.qmd
          - docs/fit.md
          - docs/bootstrap.md
          - docs/sir.md
          - docs/profiles.md
          - docs/influence.md
          - docs/bayesian.md
          - docs/covariates.md
          - docs/documents.md
          - docs/dosing.md
          - docs/exposure-response.md
          - docs/nca.md
          - docs/data.md
          - docs/simulation.md
          - docs/trials.md
          - docs/trial-endpoints.md
          - docs/populations.md
      - section: Reports
        contents: reports/*.qmd
      - section: Look-up
        contents:
          - docs/reference.md
          - docs/glossary.md
          - docs/inputs.md
          - docs/columns.md
          - docs/outputs.md
          - docs/limits.md
          - docs/install.md
      - section: Methods and evidence
        contents:
          - docs/parameters.md
          - docs/vpc-methods.md
          - docs/engine.md
          - docs/objective.md
          - docs/likelihoods.md
          - docs/validation.md
          - docs/benchmarks.md
          - docs/architecture.md
          - docs/extending.md

format:
  html:
    toc: true
    toc-expand: 2
    code-overflow: wrap
    html-math-method: mathml

filters:
  - at: post-quarto
    path: templates/_extensions/pkvpc/pkvpc.lua

execute:
  daemon: false
  warning: false
