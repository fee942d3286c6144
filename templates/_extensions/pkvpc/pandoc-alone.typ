$-- The whole Typst document, where Pandoc writes it without Quarto.
$typst-template.typ()$

$for(header-includes)$
$header-includes$
$endfor$

$page.typ()$

$typst-show.typ()$

$body$
