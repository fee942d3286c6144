// How pkvpc's blocks look in a PDF. to-typst.lua writes the calls.

// An empty box lets the line break and, unlike a zero-width space, is not copied with the text.
#let pk-breakable(text) = text.split("\u{200b}").map(part => [#part]).join(box())

#let pk-figure(body) = block(breakable: false, width: 100%, above: 14pt, below: 14pt, body)

// The top of a turned page is where it is bound, so its header keeps 3/4 inch clear.
#let pk-landscape(body) = page(
  flipped: true,
  margin: (x: if pk-look.paper == "a4" { 1.346in } else { 1in }, top: 1.15in, bottom: 0.8in),
  header-ascent: 10pt,
  body,
)

#let pk-note(body) = v(7pt, weak: true) + block(text(size: 10pt, body))

#let pk-notice(kind, body) = block(
  width: 100%,
  inset: 8pt,
  breakable: false,
  fill: luma(245),
  stroke: if kind == "warning" { 1.2pt } else { (left: 2pt + luma(110)) },
  {
    set text(size: 10pt)
    set par(spacing: 0.7em)
    body
  },
)

// A line that is too long for the page is made smaller.
#let pk-equations(body) = pad(left: 1.5em, {
  show math.equation.where(block: true): set align(left)
  show math.equation.where(block: true): it => layout(room => {
    let factor = calc.min(1, room.width / calc.max(measure(it).width, 1pt))
    if factor < 1 { scale(factor * 100%, reflow: true, box(width: measure(it).width, it)) } else { it }
  })
  body
})

#let pk-listing(lines) = block(width: 100%, inset: (y: 6pt), stroke: (y: 0.5pt), {
  set text(font: "DejaVu Sans Mono", size: 9pt, ligatures: false)
  set par(leading: 0.5em)
  set align(left)
  for (record, code, comment) in lines {
    if record != "" { strong(record) }
    code
    if comment != "" { emph(comment) }
    linebreak()
  }
})

// A row is an array of cells, or else the heading of a panel.
#let pk-table(widths: (), width: 6.5in, gaps: (), aligns: (), head: (), rows: (), notes: ()) = {
  set text(size: 9pt, number-width: "tabular")
  set par(leading: 0.5em, spacing: 0.6em)
  let across = table.cell.with(colspan: widths.len(), align: left)
  let body = table(
    columns: widths,
    align: aligns,
    stroke: none,
    inset: (column, row) => (left: 3.5pt + gaps.at(column), right: 3.5pt, y: 3.2pt),
    table.header(
      table.hline(stroke: 0.9pt),
      ..head.map(name => table.cell(align: bottom, inset: (y: 4pt), strong(name))),
      table.hline(stroke: 0.5pt),
    ),
    ..rows
      .map(row => if type(row) == array { row.map(cell => [#cell]) } else {
        table.header(level: 2, across(fill: pk-look.shade, strong(row)))
      })
      .flatten(),
    table.footer(repeat: false, across(
      stroke: (top: 0.9pt),
      inset: (x: 0pt, top: 5pt, bottom: 0pt),
      notes.map(note => [#note]).join(parbreak()),
    )),
  )
  // A table that takes under two thirds of a page is kept on one.
  context {
    let short = rows.len() < 40 and measure(body, width: width).height < if width > 7in { 4in } else { 6in }
    block(breakable: not short, width: 100%, body)
  }
}

#let pk-list(title, target) = context if query(target).len() > 0 {
  show outline.entry: set text(size: 10pt)
  outline(title: title, target: target)
}

#let pk-cover(title: "", subtitle: "", logo: none, facts: (), signatures: ()) = {
  page(header: none, footer: none, {
    set text(size: 11pt)
    align(center, logo)
    v(1.5fr)
    align(center, {
      block(text(size: 22pt, weight: "bold", fill: pk-look.heading, title))
      block(above: 18pt, text(size: 12pt, subtitle))
      if pk-look.draft { block(above: 24pt, inset: (x: 18pt, y: 8pt), stroke: 1pt, text(size: 12pt)[*DRAFT*]) }
    })
    v(1fr)
    if facts.len() > 0 {
      table(
        columns: (3fr, 7fr),
        stroke: none,
        inset: (x: 4pt, y: 5pt),
        table.hline(stroke: 0.9pt),
        ..facts.map(((name, value)) => (strong(name), [#value])).flatten(),
        table.hline(stroke: 0.9pt),
      )
    }
    v(1fr)
    if signatures.len() > 0 {
      table(
        columns: (22fr, 28fr, 32fr, 18fr),
        rows: (auto, 34pt),
        align: horizon,
        stroke: 0.5pt,
        [], [*Name*], [*Signature*], [*Date*],
        ..signatures.map(role => (strong(role), [], [], [])).flatten(),
      )
    }
    v(0.5fr)
  })
  {
    show outline.entry: set text(size: 11pt)
    show outline.entry.where(level: 1): set text(weight: "bold")
    show outline.entry.where(level: 1): set block(above: 8pt)
    outline(title: [Contents], depth: 3, indent: 1.2em)
  }
  pk-list([List of tables], figure.where(kind: "quarto-float-tbl"))
  pk-list([List of figures], figure.where(kind: "quarto-float-fig"))
  pagebreak(weak: true)
}
