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
      - section: Reports
        contents: reports/*.qmd
      - section: Manual
        contents: docs/*md

format:
  html:
    toc: true
    code-overflow: wrap
    html-math-method: mathml

filters:
  - at: post-quarto
    path: templates/_extensions/pkvpc/pkvpc.lua

execute:
  daemon: false
  warning: false
