"""Split a data file into fields and convert them to numbers, by NM-TRAN's rules."""

import csv
import io
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from pkvpc.errors import InputError
from pkvpc.nonmem.dataset.spec import DataSpec
from pkvpc.nonmem.inputs import Item
from pkvpc.nonmem.tables.source import TableSource, is_gzipped
from pkvpc.text import decode, read_text

MAX_BYTES = 1_000_000_000
NULLS = ("", ".")

_PLACEHOLDERS = ("NA", "N/A", "#N/A", "NAN", "BLQ", "BQL")  # safe to quote in an error message
_SEPARATOR = re.compile(r" *[,\t] *| +")
_NUMBER = re.compile(r"([+-]?(?:\d++\.?+\d*+|\.\d+))(?:[ED]([+-]?\d+)|([+-]\d+))?", re.I | re.ASCII)
_HEADING = re.compile(r"[ \t]*[A-Za-z@#]+")


@dataclass(frozen=True, eq=False)
class DataHeader:
    """The header line of a data file, which NM-TRAN skips as a comment.

    `overlong` holds the line numbers of the rows that have more values than the header has `names`.
    """

    names: tuple[str, ...]
    overlong: pd.Index

    def matches(self, items: Sequence[Item]) -> bool:
        """Whether most of the `items` that are not dropped have their $INPUT name in the header."""
        pairs = zip(self.names, items, strict=False)
        same = [name.strip('"') in item.names for name, item in pairs if not item.dropped]
        return sum(same) > max(len(same) / 2, 1)


def data_text(path: Path) -> str:
    """Read a data file as text, unpacking it if it is gzipped."""
    too_large = InputError(
        f"The data set is larger than {MAX_BYTES:,} bytes, the most that pkvpc reads.",
        remedy="Check that this is the run's data set.",
        file=path,
    )
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise too_large
    if not is_gzipped(path):
        return read_text(path, megabytes=MAX_BYTES / 1e6)
    with TableSource(path).open() as stream:
        stream.seek(MAX_BYTES)  # unpacks without keeping anything
        if stream.read(1):
            raise too_large
        stream.seek(0)
        return decode(stream.read())


def read_fields(path: Path, spec: DataSpec) -> tuple[pd.DataFrame, pd.Series, DataHeader]:
    """Split a data file into text fields, before any IGNORE or ACCEPT list is applied.

    Returns a frame with a categorical column per $INPUT item, indexed by line number; the mask of
    the records that are commented out, as by ``IGNORE=C``; and the header.
    """
    text = data_text(path)
    if "\0" in text:
        raise InputError(
            "This is not a text file.",
            remedy="Give the comma-separated file that NONMEM read, not a workbook or an archive.",
            file=path,
        )
    mark = _HEADING if spec.comment == "@" else re.compile(re.escape(spec.comment))
    lines: dict[int, str] = {}
    commented, above = [], [""]
    for position, line in enumerate(text.removesuffix("\n").split("\n"), start=1):
        if not (marked := mark.match(line)):
            if spec.blank_ok or line.strip():
                lines[position] = line.strip(" ")
        elif record := _record_in(line[marked.end() :], len(spec.items)):
            lines[position] = record
            commented.append(position)
        elif not lines:
            above.append(line)
    body = "\n".join(lines.values())
    if " " in body or "\t" in body:
        body = _SEPARATOR.sub(",", body)
    positions = range(len(spec.items))
    header = ",".join(map(str, positions))
    fields = pd.read_csv(
        io.StringIO(f"{header}\n{body}\n"),
        usecols=positions,
        index_col=False,
        nrows=len(lines),
        dtype=object,
        na_filter=False,
        skip_blank_lines=False,
        quoting=csv.QUOTE_NONE,
    )
    fields = fields.set_axis(positions, axis="columns").set_axis(list(lines))
    is_commented = pd.Series(fields.index.isin(commented), index=fields.index)
    within = (~is_commented).cumsum() <= (len(fields) if spec.limit is None else spec.limit)
    heading = _heading(above, body, fields.index, spec.items)
    return fields[within].astype("category"), is_commented[within], heading


def _heading(comments: list[str], body: str, lines: pd.Index, items: Sequence[Item]) -> DataHeader:
    """Find the header among the comments above the records, if it has a name for each item.

    It is the one with most of the items' names, or else the longest.
    """
    known = {name for item in items for name in item.names}
    candidates = (_SEPARATOR.split(line.lstrip("#@ ").upper()) for line in comments)
    names = max(candidates, key=lambda names: (len(known.intersection(names)), len(names)))
    if len(names) < len(items):
        return DataHeader((), lines[:0])
    overlong = []
    for line, row in zip(lines, body.split("\n"), strict=False):
        if row.count(",") >= len(names):
            surplus = row.split(",")[len(names) :]
            if any(surplus) and not any(math.isnan(number(field)) for field in surplus):
                overlong.append(line)
    return DataHeader(tuple(names), pd.Index(overlong, dtype=int))


def _record_in(rest: str, n_items: int) -> str:
    """Return `rest`, the text after a comment mark, if it is a commented-out data record.

    It is one if most of its `n_items` fields are numbers. For any other comment the result is
    "".
    """
    fields = _SEPARATOR.split(rest.strip(" "))
    numeric = sum(field == "." or bool(_NUMBER.fullmatch(field)) for field in fields[:n_items])
    if numeric < max(2, 0.6 * n_items):
        return ""
    # Between blanks, a mark that is the first item leaves the row one item short.
    return f". {rest.strip()}" if rest[0] == " " and len(fields) == n_items - 1 else rest.strip(" ")


def number(text: str) -> float:
    """Convert a data field to a number by NM-TRAN's rules; NaN if it is not a number.

    >>> [number(text) for text in ("1D3", "2-1", ".", "-", "NA")]
    [1000.0, 0.2, 0.0, 0.0, nan]
    """
    if text in (*NULLS, "+", "-"):
        return 0.0
    match = _NUMBER.fullmatch(text)
    value = float(f"{match[1]}e{match[2] or match[3] or 0}") if match else math.nan
    return value if math.isfinite(value) else math.nan


def convert(column: pd.Series, function: Callable[[str], float]) -> pd.Series:
    """Apply `function` to a categorical column of fields, calling it once per distinct text."""
    values = np.array([function(text) for text in column.cat.categories.tolist()])
    return pd.Series(values[column.cat.codes.to_numpy()], index=column.index)


def require_values(
    values: pd.Series,
    column: pd.Series,
    *,
    label: str,
    path: Path,
    kind: str = "a number",
    quote: bool = False,
) -> None:
    """Raise `InputError` at the first field of `column` whose converted value is NaN.

    The message includes the field's text only if `quote` is set or the text is a placeholder like
    NA.
    """
    if not values.isna().any():
        return
    line = int(values.index[values.isna()][0])
    text = str(column[line])
    if ";" in text or "|" in text:
        remedy = "Save the file with commas between fields and a point as the decimal mark."
    elif '"' in text:
        remedy = "Save the file without quotes, as NM-TRAN needs it."
    elif line == values.index[0] == 1:
        remedy = (
            "If this is the header, $DATA needs IGNORE=@; else check that this is the run's file."
        )
    else:
        remedy = "NM-TRAN takes only numbers, and a full stop where a value is missing."
    if quote or text.upper() in (*_PLACEHOLDERS, label):
        cause = f"{label} is `{text[:40]}`, not {kind}."
    else:
        cause = f"{label} is not {kind}."
    raise InputError(cause, remedy=remedy, file=path, line=line)
