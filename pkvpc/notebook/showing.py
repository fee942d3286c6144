"""Write the blocks of a report as HTML and as plain text, for Jupyter and the console."""

import base64
import html
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress

import pandas as pd

from pkvpc import blocks
from pkvpc.display import Displayed
from pkvpc.notebook.views import view
from pkvpc.rendering import kernel, subject_level

MAX_ROWS = 200  # of a table
_ALIGNMENTS = {"l": "left", "c": "center", "r": "right"}
_PIXELS_PER_INCH = 110


def as_html(value: Displayed) -> str:
    """Write a result, a section or a block as HTML, with its figures drawn into it."""
    shown = _blocks_of(value)
    numbers = _numbers(shown)
    return '<div class="pk-shown">' + "\n".join(_html(b, numbers) for b in shown) + "</div>"


def as_text(value: Displayed) -> str:
    """Write a result, a section or a block as plain text, with only the captions of figures."""
    shown = _blocks_of(value)
    numbers = _numbers(shown)
    text = "\n\n".join(_text(block, numbers) for block in shown)
    return "".join(letter for letter in text if letter.isprintable() or letter in "\n\t\xa0")


def _blocks_of(value: Displayed) -> list[blocks.Block]:
    """List what a value shows, less subjects' data that its run or the document withholds."""
    shown = list(view(value)) or [blocks.Paragraph("There is nothing to show.")]
    own = getattr(getattr(value, "run", value), "settings", None)
    if all(getattr(settings, "subject_level", True) for settings in (kernel.settings, own)):
        return shown
    return [
        subject_level.NOTICE
        if isinstance(block, blocks.Figure | blocks.Table) and subject_level.shows_subjects(block)
        else subject_level.without_subjects(block)
        for block in shown
    ]


def _numbers(shown: Iterable[blocks.Block]) -> dict[str, str]:
    """Number the figures and the tables that are shown together, by the target of their `Ref`."""
    counts: Counter[str] = Counter()
    numbers = {}
    for block in shown:
        if isinstance(block, blocks.Figure | blocks.Table):
            counts[kind := type(block).__name__] += 1
            numbers[block.target] = f"{kind} {counts[kind]}"
    return numbers


def _words(text: blocks.Text, numbers: Mapping[str, str], *, marked: bool) -> str:
    """Write a line of text, as HTML if it is to be `marked`."""
    match text:
        case str():
            # The class keeps MathJax from reading a user's dollar signs as a formula.
            literal = '<span class="tex2jax_ignore mathjax_ignore">$</span>'
            return html.escape(text).replace("$", literal) if marked else text
        case blocks.Strong():
            words = _words(text.text, numbers, marked=marked)
            return f"<b>{words}</b>" if marked else words
        case blocks.Math():
            return rf"\({html.escape(text.tex)}\)" if marked else text.tex
        case blocks.Ref():
            kind, _, name = text.target.partition("-")
            noun = {"fig": "figure", "tbl": "table"}.get(kind, "section")
            return _words(numbers.get(text.target, f"the {noun} “{name}”"), numbers, marked=marked)
        case blocks.Cite():
            keys = [text.keys] if isinstance(text.keys, str) else text.keys
            works = "; ".join(f"{key.rstrip('0123456789').title()} {key[-4:]}" for key in keys)
            return _words(works if text.in_text else f"({works})", numbers, marked=marked)
    return "".join(_words(part, numbers, marked=marked) for part in text)


def _caption(block: blocks.Figure | blocks.Table, numbers: Mapping[str, str]) -> blocks.Text:
    parts = [block.caption] if isinstance(block.caption, blocks.Inline) else list(block.caption)
    if not block.caption or not block.name:
        return parts
    return [blocks.Strong(f"{numbers[block.target]}. "), *parts]


def _html(block: blocks.Block, numbers: Mapping[str, str]) -> str:
    def tagged(tag: str, text: blocks.Text, style: str = "") -> str:
        opening = f'{tag} style="{style}"' if style else tag
        return f"<{opening}>{_words(text, numbers, marked=True)}</{tag}>" if text else ""

    def notes(texts: Iterable[blocks.Text]) -> str:
        return "".join(tagged("p", text, "font-size: 0.9em; opacity: 0.8") for text in texts)

    match block:
        case blocks.Paragraph():
            return tagged("p", block.text)
        case blocks.Hint():
            return notes([block.text])
        case blocks.Bullets():
            return f"<ul>{''.join(tagged('li', item) for item in block.items)}</ul>"
        case blocks.Heading():
            return tagged(f"h{min(block.level + 1, 6)}", block.text)
        case blocks.Notice():
            inside = tagged("p", blocks.Strong(block.title)) + tagged("p", block.text)
            return f"<blockquote>{inside}</blockquote>"
        case blocks.Verbatim():
            return f"<pre>{html.escape(block.text)}</pre>"
        case blocks.Equation():
            return "".join(rf"<p>\[{html.escape(tex)}\]</p>" for tex in _formulas(block))
        case blocks.Figure():
            caption = tagged("p", _caption(block, numbers))
            return (
                _image(block, _words(block.caption, numbers, marked=False))
                + caption
                + notes([block.note])
            )
        case blocks.Table():
            cells, align, groups = _printed(block)
            styles = [f"text-align: {_ALIGNMENTS[letter]}" for letter in align]

            def row(tag: str, texts: Iterable[str]) -> str:
                pairs = zip(texts, styles, strict=True)
                return f"<tr>{''.join(tagged(tag, text or ' ', how) for text, how in pairs)}</tr>"

            lines = []
            for at, texts in enumerate(cells.head(MAX_ROWS).to_numpy()):
                if groups and groups[at] not in ("", *groups[at - 1 : at]):
                    heading = _words(groups[at], numbers, marked=True)
                    lines.append(
                        f'<tr><th colspan="{len(styles)}" style="text-align: left">{heading}</th>'
                        "</tr>"
                    )
                lines.append(row("td", texts))
            table = (
                f"<table><thead>{row('th', cells.columns)}</thead><tbody>{''.join(lines)}</tbody>"
                "</table>"
            )
            return (
                tagged("p", _caption(block, numbers)) + table + notes([_cut(cells), *block.notes])
            )
    return "".join(_html(part, numbers) for part in _cover(block))


def _text(block: blocks.Block, numbers: Mapping[str, str]) -> str:
    def lines(texts: Iterable[blocks.Text], start: str = "") -> list[str]:
        return [start + words for text in texts if (words := _words(text, numbers, marked=False))]

    match block:
        case blocks.Paragraph() | blocks.Hint() | blocks.Heading() | blocks.Verbatim():
            parts = lines([block.text])
        case blocks.Bullets():
            parts = lines(block.items, "- ")
        case blocks.Notice():
            parts = lines([block.title, block.text])
        case blocks.Equation():
            parts = _formulas(block)
        case blocks.Figure():
            parts = lines([_caption(block, numbers)])
        case blocks.Table():
            cells, align, _ = _printed(block)
            rows = [list(cells.columns), *cells.head(MAX_ROWS).to_numpy().tolist()]
            widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
            forms = [
                f"{{:{'<' if a == 'l' else '>'}{w}}}" for a, w in zip(align, widths, strict=True)
            ]
            table = ["  ".join(forms).format(*row).rstrip() for row in rows]
            parts = [
                *lines([_caption(block, numbers)]),
                *table,
                *lines([_cut(cells), *block.notes]),
            ]
        case _:
            parts = [_text(part, numbers) for part in _cover(block)]
    return "\n".join(parts)


def _formulas(block: blocks.Equation) -> list[str]:
    return [block.tex] if isinstance(block.tex, str) else list(block.tex)


def _cover(page: blocks.TitlePage) -> list[blocks.Block]:
    facts = [f"{name}: {value}" for name, value in page.facts.items()]
    return [blocks.Heading(page.title, 1), blocks.Paragraph(page.subtitle), blocks.Bullets(facts)]


def _printed(table: blocks.Table) -> tuple[pd.DataFrame, str, Sequence[str]]:
    """Return a table's cells as they are printed, with their alignment and groups."""
    cells = table.cells.astype(object).where(table.cells.notna(), "").map(str)
    groups = [table.heads.get(group) or str(group) for group in table.groups]
    if table.row_labels:
        is_printed = [label is not None for label in table.row_labels]
        cells.iloc[:, 0] = [label or "" for label in table.row_labels]
        cells, groups = cells[is_printed], list(compress(groups, is_printed))
    heads = [table.heads.get(str(name), str(name)) for name in cells.columns]
    has_head = [head is not None for head in heads]
    align = "".join(compress(table.align or "l".ljust(len(heads), "r"), has_head))
    return (
        cells.loc[:, has_head].set_axis(list(compress(heads, has_head)), axis="columns"),
        align,
        groups,
    )


def _cut(cells: pd.DataFrame) -> str:
    return (
        f"The first {MAX_ROWS} of {len(cells):,} rows are shown." if len(cells) > MAX_ROWS else ""
    )


def _image(figure: blocks.Figure, description: str) -> str:
    from pkvpc.rendering.drawing import draw
    from pkvpc.rendering.restyle import figure_size

    source = f"data:image/png;base64,{base64.b64encode(draw(figure.plot)).decode()}"
    width = round(_PIXELS_PER_INCH * figure_size(figure.plot)[0])
    return (
        f'<img src="{source}" alt="{html.escape(description)}" width="{width}" style="max-width: '
        '100%">'
    )
