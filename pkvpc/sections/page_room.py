"""Estimates of the height that blocks take on a page of the PDF, in points."""

import textwrap
from collections.abc import Iterable, Sequence

from pkvpc.blocks import Block, Bullets, Figure, Hint, Notice, Paragraph, Table, Text

#: What is left of a page below a chapter's heading, less a margin for the estimates' errors.
PAGE = 620
# The height and the characters of a line: of the text, and of tables, notes and boxes.
_LINE, _CHARACTERS = 13.7, 90
_SMALL_LINE, _SMALL_CHARACTERS = 11.5, 112
ROW = _SMALL_LINE + 1  # a row of a table
_REFERENCE = "Section 10"  # stands for any part of a text that is not plain


def height(blocks: Iterable[Block]) -> float:
    """The height of `blocks`, with the space between them."""
    return sum(map(_height, blocks))


def _height(block: Block) -> float:
    match block:
        case Paragraph():
            return 7 + _LINE * _lines(block.text, _CHARACTERS)
        case Bullets():
            return 5 + sum(2 + _LINE * _lines(each, _CHARACTERS) for each in block.items)
        case Notice() | Hint():
            return 36 + _small_text([block.text])
        case Figure():
            inches = block.plot.theme.getp("figure_size")[1]
            return 72 * inches + 18 + _small_text([block.caption, block.note])
        case Table():
            return 32 + _small_text([block.caption, *block.notes]) + _rows_height(block)
    return 2 * _LINE


def _rows_height(table: Table) -> float:
    """The height of the printed rows, in which only the widest column is taken to wrap."""
    cells = table.cells.fillna("").astype(str)
    if table.row_labels:
        cells = cells[[label is not None for label in table.row_labels]]
    cells = cells[[name for name in cells if table.heads.get(name, name) is not None]]
    if cells.empty:
        return 0
    *others, widest = sorted(cells, key=lambda name: cells[name].str.len().max())
    room = _SMALL_CHARACTERS - sum(max(cells[name].str.len().max(), 6) + 3 for name in others)
    return sum(
        ROW + _SMALL_LINE * max(_lines(cell, max(room, 30)) - 1, 0) for cell in cells[widest]
    )


def _small_text(texts: Iterable[Text]) -> float:
    return _SMALL_LINE * sum(_lines(text, _SMALL_CHARACTERS) for text in texts)


def _lines(text: Text, width: int) -> int:
    parts = text if isinstance(text, Sequence) and not isinstance(text, str) else [text]
    return len(
        textwrap.wrap("".join(x if isinstance(x, str) else _REFERENCE for x in parts), width)
    )
