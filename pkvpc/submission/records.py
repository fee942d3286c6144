"""Read every record and every column of a data file, also those that NONMEM never sees."""

import csv
import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from pkvpc.errors import InputError
from pkvpc.nonmem.dataset import Dataset
from pkvpc.nonmem.dataset.fields import NULLS, data_text, number, read_fields
from pkvpc.nonmem.dataset.text_columns import text_fields
from pkvpc.nonmem.inputs import DATE_ORDERS
from pkvpc.nonmem.tables import TableSource
from pkvpc.nonmem.tables.header import split_rows
from pkvpc.nonmem.tables.layout import any_layout

#: In a column of numbers, these stand for a missing value.
NOT_AVAILABLE = ("NA", "NaN", "N/A", "#N/A")

# A number that loses nothing as a float: no leading zero, as in a code, and at most 15 digits
# unless it has a fraction.
_PLAIN_NUMBER = re.compile(
    r"[+-]?(?!0\d)(?:\d{1,15}|\d+\.\d*|\.\d+)(?:[eE][+-]?\d{1,3})?", re.ASCII
)


@dataclass(frozen=True, eq=False)
class FileCells:
    """A data file as text.

    Attributes
    ----------
    cells
        A row per record, indexed by line, and a column per position. A null field is empty.
    header
        The names in the header line, if there is one.
    comments
        The number of further lines, which are no records.
    """

    cells: pd.DataFrame
    header: tuple[str, ...]
    comments: int = 0


def nonmem_cells(file: Path, datasets: Sequence[Dataset]) -> FileCells:
    """Read a NONMEM data file. `datasets` are the ways in which control streams read it.

    Fields are split as a spreadsheet would, so that a text keeps its blanks, unless NM-TRAN would
    then have read other numbers.
    """
    lines = dict(enumerate(data_text(file).split("\n"), start=1))
    if long := [n for n, line in lines.items() if len(line) > csv.field_size_limit()]:
        cause = f"The line has more than {csv.field_size_limit():,} characters."
        raise InputError(cause, remedy="Shorten its text.", file=file, line=long[0])
    unpaired = [n for n, line in lines.items() if line.count('"') % 2]
    if opening := [
        n for n in unpaired[:-1] if re.search(r'[,\t]"[^"]*$', lines[n].replace('""', ""))
    ]:
        cause = "A quoted text goes on in the next line, which NONMEM does not read as part of it."
        raise InputError(cause, remedy="Remove its line break.", file=file, line=opening[0])
    rows = {n: text_fields(line) for n, line in lines.items() if line.strip()}
    found = _cells(rows, datasets)
    if all(_agrees(found.cells, dataset) for dataset in datasets):
        return found
    return _cells({n: re.split(r" *[,\t] *| +", lines[n].strip(" ")) for n in rows}, datasets)


def _cells(rows: dict[int, list[str]], datasets: Sequence[Dataset]) -> FileCells:
    """Sort a file's lines into its records, its header and its comments."""
    read = {line for dataset in datasets for line in dataset.rows.index.tolist()}
    width = Counter(len(rows.get(line, ())) for line in read).most_common(1)[0][0]
    marks, first = {"#", *(dataset.spec.comment for dataset in datasets)}, min(read)
    records = {line: rows.get(line, []) for line in read}
    header: list[str] = []
    for line, fields in rows.items():
        if line in read and not fields[0].startswith((*marks, "C")):
            continue
        if len(fields) == width + 1 and fields[0] in marks:
            fields = fields[1:]
        elif fields[0][:1] in marks and not math.isnan(number(fields[0][1:].strip() or "x")):
            fields = [fields[0][1:].strip(), *fields[1:]]
        numeric = sum(bool(field) and not math.isnan(number(field)) for field in fields)
        items = min(width, len(datasets[0].spec.items))
        is_alike = line > first and len(fields) == width and numeric > 0
        if line in read or is_alike or (len(fields) >= items and numeric >= max(2, items / 4)):
            records[line] = fields
        elif line < first and len(fields) >= width and _names(fields, datasets) >= max(
            _names(header, datasets), len(fields) > width
        ):  # fmt: skip
            header = [fields[0].lstrip("#@ "), *fields[1:]]
    cells = pd.DataFrame.from_dict(dict(sorted(records.items())), orient="index", dtype=object)
    size = max(cells.shape[1], len(header), *(len(dataset.spec.items) for dataset in datasets))
    cells = cells.reindex(index=sorted(records), columns=range(size)).astype(object)
    comments = len(rows.keys() - records.keys()) - bool(header)
    return FileCells(cells.mask(cells.isna() | cells.isin(NULLS), ""), tuple(header), comments)


def _names(fields: Sequence[str], datasets: Sequence[Dataset]) -> int:
    """Count the fields that are names in ``$INPUT``, by which a header is told from a comment."""
    names = {name for each in datasets for item in each.spec.items for name in item.names}
    return sum(field.lstrip("#@ ").upper() in names for field in fields)


def _agrees(cells: pd.DataFrame, dataset: Dataset) -> bool:
    """Whether the records that NONMEM got have the same fields in `cells` as for NM-TRAN."""
    kept = dataset.records["line"]
    fields = read_fields(dataset.file, dataset.spec)[0].loc[kept].astype(object)
    used = [at for at, item in enumerate(dataset.spec.items) if not item.dropped]
    theirs = fields[used].mask(fields[used].isin(NULLS), "")
    return bool((theirs.to_numpy() == cells.loc[kept, used].to_numpy()).all())


def table_cells(file: Path, keys: Sequence[str]) -> FileCells:
    """Read a table that pkvpc itself takes, such as responses. Its header has one of the `keys`."""
    source = TableSource(file, keys=tuple(keys))
    source.require_small()
    content = b"".join(source.blocks())
    layout = any_layout(source, content)
    lines = content.decode().split("\n")[layout.skip :]
    rows = {layout.skip + n: row for n, row in split_rows(lines, layout.delimiter) if any(row)}
    cells = pd.DataFrame.from_dict(rows, orient="index", dtype=object)
    cells = cells.reindex(columns=range(max(cells.shape[1], len(layout.names)))).astype(object)
    cells = cells.where(cells.notna(), "").map(str.strip)
    for at in cells:  # only the whole file shows whether a comma is its decimal mark
        values = layout.notation.column(cells[at])
        numbers = pd.to_numeric(values, errors="coerce")
        is_respelled = numbers.notna() & cells[at].str.contains(",")
        cells[at] = cells[at].mask(is_respelled, numbers.astype(str))
    return FileCells(cells.mask(cells.isin(NULLS), ""), layout.names)


def is_read_as_number(at: int, cells: pd.Series, dataset: Dataset) -> bool:
    """Whether NONMEM got numbers from the column at a position, and not dates or clock times."""
    items = dataset.spec.items
    if at >= len(items) or items[at].dropped or items[at].name in DATE_ORDERS:
        return False
    given = set(cells.loc[dataset.records["line"]].unique()) - {""}
    return bool(given) and not any(":" in text for text in given)


def as_numbers(cells: pd.Series, *, by_nonmem: bool) -> tuple[pd.Series, pd.Series]:
    """Split a column into its numbers and the texts that are none, with NaN and "" elsewhere.

    `by_nonmem` reads numbers as NM-TRAN does, to which ``2-1`` is 0.2 and ``007`` is 7.
    """
    missing = ("", *NOT_AVAILABLE)
    read = {
        text: number(text) if by_nonmem else float(text)
        for text in cells.unique()
        if text not in missing and (by_nonmem or _PLAIN_NUMBER.fullmatch(text))
    }
    numbers = cells.map(read).astype(float) + 0.0  # the format has no negative zero
    return numbers, cells.where(numbers.isna() & ~cells.isin(missing), "")
