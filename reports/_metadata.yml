# Each page is also a PDF to download.
format:
  html: default
  typst:
    display-name: PDF
    papersize: us-letter
    margin: {x: 1in, y: 1in}
