"""SAS transport files of version 5: fitting a table to the format, writing it and reading it back.

The format holds names of 8 characters, labels of 40, texts of 200, and IBM's floating-point
numbers. It records no encoding, so all text is kept to ASCII.
"""

import csv
import re
import textwrap
import unicodedata
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat

from pkvpc.errors import DataError
from pkvpc.formatting import with_unit
from pkvpc.jobs.spreadsheet import csv_bytes

MAX_NAME, MAX_LABEL, MAX_TEXT = 8, 40, 200
MAX_MAPPED = 1000  # texts of one variable, each of which the define file prints
# IBM's numbers reach 7.2e75, but ReadStat writes all above 4.5e74 as that largest one.
SMALLEST, LARGEST = 1e-78, 1e74

_CARD = 80  # bytes in a record of the file
_SPELLED = {"µ": "u", "μ": "u", "≥": ">=", "≤": "<=", "≠": "/=", "°": "deg", "ß": "ss", "±": "+/-"}
_SPELLED |= dict.fromkeys("−–—", "-") | dict.fromkeys("×·", "*") | dict.fromkeys("‘’", "'")
_SPELLED |= dict.fromkeys("“”", '"') | {"α": "alpha", "β": "beta", "γ": "gamma", "ø": "o"}


def in_ascii(text: str) -> str:
    """Spell a text in printable ASCII. A character with no usual spelling gets its code point.

    >>> in_ascii("µg/m² in Zürich"), in_ascii("体")
    ('ug/m2 in Zurich', '<U+4F53>')
    """
    parts = unicodedata.normalize("NFKD", text.translate(str.maketrans(_SPELLED)))
    return _escaped("".join(part for part in parts if not unicodedata.combining(part)))


def _escaped(text: str) -> str:
    return re.sub("[^ -~]", lambda sign: f"<U+{ord(sign[0]):04X}>", text)


def unused_name(wanted: str, taken: Container[str], *, most: int = MAX_NAME) -> str:
    """Shorten a name to `most` characters, and number it if it is then among those `taken`.

    >>> unused_name("BODYWEIGHT", {"BODYWEIG"})
    'BODYWEI2'
    """
    name, number = wanted[:most], 1
    while name in taken:
        number += 1
        name = f"{wanted[: most - len(str(number))]}{number}"
    return name


def variable_names(names: Sequence[str]) -> list[str]:
    """Give each variable a name that the format holds. One that already fits keeps it.

    >>> variable_names(["CREATININE", "CREATINI", "2nd dose", "wt", "WT"])
    ['CREATIN2', 'CREATINI', 'V2ND_DOS', 'WT', 'WT2']
    """
    wanted = ["_".join(re.findall("[A-Z0-9]+", in_ascii(name).upper())) for name in names]
    wanted = [name if name[:1].isalpha() else f"V{name}" for name in wanted]
    chosen: dict[str, int] = {}
    for at, name in enumerate(names):
        if re.fullmatch(r"[A-Za-z]\w{0,7}", name, re.ASCII):
            chosen.setdefault(name.upper(), at)
    for at in sorted(set(range(len(names))) - set(chosen.values())):
        chosen[unused_name(wanted[at], chosen)] = at
    return sorted(chosen, key=chosen.__getitem__)


def short_label(label: str, unit: str = "") -> str:
    """Fit a label to the format, with its unit if there is room. A cut is marked by three dots."""
    for text in map(in_ascii, (with_unit(label, unit), label)):
        if len(text) <= MAX_LABEL:
            return text if label else ""
    return f"{textwrap.wrap(text, MAX_LABEL - 3)[0]}..."


def text_map(texts: Iterable[str], *, name: str, file: Path) -> dict[str, str]:
    """Map each text that the format cannot hold, or a spreadsheet would run, to one that will do.

    Different texts stay different.
    """
    spelled = {text: _inert(in_ascii(text).strip()) for text in texts}
    counts = Counter(spelled.values())
    mapped: dict[str, str] = {}
    for text, new in spelled.items():
        if new == text and len(new) <= MAX_TEXT:
            continue
        if counts[new] > 1 or not 0 < len(new) <= MAX_TEXT:
            mark = f" [text {len(mapped) + 1} in define.pdf]"
            new = (new[: MAX_TEXT - len(mark)] + mark).lstrip()
        mapped[text] = new
    if len(mapped) > MAX_MAPPED:
        raise DataError(
            f"{name} has {len(mapped):,} texts that a transport file cannot hold, and the define "
            f"file maps at most {MAX_MAPPED:,}.",
            remedy=f"Write them in ASCII, with at most {MAX_TEXT} characters.",
            file=file,
        )
    return mapped


def _inert(text: str) -> str:
    """The text as a CSV file of pkvpc's has it, which both files of a data set must agree on."""
    if not text.startswith(("=", "+", "-", "@")):
        return text
    return next(csv.reader(csv_bytes(pd.DataFrame([[text]])).decode().splitlines()[1:]))[0]


def require_in_range(values: pd.Series, *, name: str, file: Path) -> None:
    """Refuse a number that the format cannot hold. `values` is indexed by the line in `file`."""
    size = values.abs()
    if len(lines := values.index[(size > LARGEST) | ((size > 0) & (size < SMALLEST))]):
        raise DataError(
            f"{name} is outside the range of a transport file, {SMALLEST:g} to {LARGEST:g}.",
            remedy="Correct the value or change its unit, and run the model again.",
            file=file,
            line=int(lines[0]),
        )


def write_transport(table: pd.DataFrame, path: Path, *, label: str, labels: Sequence[str]) -> None:
    """Write a table that fits the format, as a data set with the name of the file."""

    def write(frame: pd.DataFrame) -> None:
        pyreadstat.write_xport(
            frame,
            path,
            file_label=label,
            column_labels=list(labels),
            table_name=path.stem.upper(),
            file_format_version=5,
        )

    write(table)
    # Where rows are no longer than a record, pandas takes blanks in the last rows for padding and
    # drops those rows. A wider text variable holds the same values, and avoids that.
    with pd.read_sas(path, format="xport", iterator=True, encoding="ascii") as reader:
        is_misread = reader.nobs != len(table)
    if is_misread and len(texts := table.select_dtypes(exclude="number").columns):
        write(table.assign(**{texts[-1]: table[texts[-1]].str.ljust(_CARD + 1)}))


def difference(transport: Path, table: Path) -> str:
    """Say how a transport file differs from the CSV file `table`; "" if all values are equal."""
    try:
        held = pyreadstat.read_xport(transport, disable_datetime_conversion=True)[0]
        written = pd.read_csv(table, dtype=object, na_filter=False, skip_blank_lines=False)
        for name in written.columns.intersection(held.select_dtypes("number").columns):
            texts = written[name]
            written[name] = texts.map({text: float(text or "nan") for text in texts.unique()})
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError):
        return f"It cannot be read as the same table as {table.name}."
    if list(held.columns) != list(written.columns) or len(held) != len(written):
        return f"It has other variables or another number of records than {table.name}."
    for name in held:
        same = (held[name] == written[name]) | (held[name].isna() & written[name].isna())
        if len(rows := np.flatnonzero(~same)):
            return f"{name} differs from {table.name} in record {rows[0] + 1:,}."
    return ""
