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
    collapse-level: 1
    contents:
      - section: Start
        contents:
          - docs/install.md
          - docs/start.md
          - docs/switching.md
      - section: Build a model
        contents:
          - docs/data.md
          - docs/fit.md
          - docs/projects.md
          - docs/covariates.md
          - docs/documents.md
      - section: Evaluate it
        contents:
          - docs/report.md
          - docs/vpc.md
          - docs/outcomes.md
          - docs/gallery.qmd
      - section: Find its uncertainty
        contents:
          - docs/bootstrap.md
          - docs/sir.md
          - docs/profiles.md
          - docs/influence.md
          - docs/bayesian.md
      - section: Choose doses
        contents:
          - docs/dosing.md
          - docs/nca.md
          - docs/exposure-response.md
          - docs/simulation.md
          - docs/trials.md
          - docs/populations.md
          - docs/trial-endpoints.md
      - section: Write and submit
        contents:
          - docs/analysis.md
          - docs/settings.md
          - docs/submission.md
          - docs/pages.md
          - docs/slides.md
          - docs/templates.md
          - docs/package.md
      - section: Worked examples
        contents: reports/*.qmd
      - section: Look-up
        contents:
          - docs/reference.md
          - docs/glossary.md
          - docs/inputs.md
          - docs/columns.md
          - docs/outputs.md
          - docs/limits.md
      - section: Methods and evidence
        contents:
          - docs/parameters.md
          - docs/vpc-methods.md
          - docs/engine.md
          - docs/objective.md
          - docs/likelihoods.md
          - docs/validation.md
          - docs/benchmarks.md
      - section: Work on pkvpc
        contents:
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
