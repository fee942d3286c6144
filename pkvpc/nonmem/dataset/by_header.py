"""Read a table of doses and samples by its header, where no control stream describes it."""

import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from pkvpc.errors import SettingsError, suggest
from pkvpc.formatting import first_few, plain
from pkvpc.nonmem.control import ControlStream, parse_control
from pkvpc.nonmem.dataset.columns import RowError, naming_rows, read_dv, unify_spelling
from pkvpc.nonmem.dataset.elapsed_time import with_hours
from pkvpc.nonmem.dataset.fields import NULLS, DataHeader, number
from pkvpc.nonmem.dataset.spec import read_data_spec
from pkvpc.nonmem.dataset.unchecked import UncheckedData, mended
from pkvpc.nonmem.inputs import DATE_ORDERS, RESERVED
from pkvpc.nonmem.tables.cells import has_two_readings
from pkvpc.nonmem.tables.frames import not_a_number, read_rows
from pkvpc.nonmem.tables.header import split_rows
from pkvpc.nonmem.tables.layout import FileLayout, any_layout
from pkvpc.nonmem.tables.source import TableSource

# The columns that stand for an item which the header lacks, in order of preference.
_USUAL = {
    "ID": ("USUBJID", "SUBJID", "SUBJ", "SUBJECT"),
    "TIME": ("TAFD", "AFRLT", "HOUR", "HOURS"),
    "DV": ("LIDV", "CONC", "AVAL", "LNDV"),
}
_MOST_CATEGORIES = 40
_CONVENTION = 3  # subjects with a word in place of a number, for that to be the file's convention
_UNREAD = "?"  # starts a field that NM-TRAN could take for a number, although it is text


@dataclass(frozen=True, eq=False)
class HeadedData:
    """A table as a data set, with a control stream of only the ``$INPUT`` and ``$DATA`` for it.

    Attributes
    ----------
    categories
        For each column of words, the word that each numeric code stands for.
    renamed
        For each item that the header lacks, the column that was taken for it.
    """

    data: UncheckedData
    control: ControlStream
    categories: dict[str, dict[float, str]]
    renamed: dict[str, str]


def read_by_header(path: Path, items: Mapping[str, str]) -> HeadedData:
    """Read a table as people save it. `items` maps an item such as DV to the column that has it."""
    keys = (items["ID"],) if "ID" in items else ("ID", *_USUAL["ID"])
    source = TableSource(path, keys=(*keys, items.get("DV", "DV")))
    table = read_rows(source)
    content = b"".join(source.blocks())
    layout = any_layout(source, content)
    written = _written_cells(content, layout, table.index)
    table = table.loc[:, [bool(name) for name in table]]
    renamed = _renamed(source, table, items)
    names = _labels(list(table), renamed)
    table, written = (each.filter(list(names)).rename(columns=names) for each in (table, written))
    is_commented = table["C"].isin(["C", "c"]) if "C" in table else pd.Series(False, table.index)
    table = table.drop(columns="C") if "C" in table and is_commented.any() else table
    if is_commented.all():
        raise source.error("Every row is marked with C.", remedy="Check the column C.")
    remarks = list(_format_remarks(layout))
    gaps = _stray_gaps(table, written, remarks)
    with naming_rows(table.index, path):
        table = _with_elapsed_time(table)
    table = _with_blq_flag(table, remarks)
    fields, categories, texts = {}, {}, {}
    for name, column in table.items():
        _refuse_two_readings(source, column)
        if _holds_words(column):
            column = _as_words(column, written)
            levels = column.dropna().unique()
            if name != "ID" and len(levels) > _MOST_CATEGORIES:
                texts[name] = column.fillna("")
                continue
            categories[name] = dict(enumerate(levels if name == "ID" else sorted(levels), start=1))
            texts[name] = column.fillna("")
            column = column.map({word: code for code, word in categories[name].items()})
        fields[name] = _as_fields(column.astype(object).fillna(gaps.get(name, math.nan)))
        texts.setdefault(name, fields[name].astype(object).replace(".", ""))
    if words := [name for name in texts if name in categories or name not in fields]:
        remarks.append(f"text in {first_few(words)}")
    control = parse_control(f"$PROBLEM\n$INPUT {' '.join(fields)}\n$DATA data IGNORE=C", file=path)
    data = mended(
        path,
        read_data_spec(control.problems[0]),
        pd.DataFrame(dict(enumerate(fields.values()))),
        is_commented,
        DataHeader(tuple(fields), table.index[:0]),
        predpp="AMT" in fields or ("EVID" in fields and "MDV" not in fields),
    )
    data = UncheckedData(
        replace(data.dataset, texts=pd.DataFrame(texts)),
        data.unreadable.assign(
            text=[text and text.removeprefix(_UNREAD) for text in data.unreadable["text"]]
        ),
        tuple(remarks),
    )
    return HeadedData(
        data,
        control,
        {n: {float(k): v for k, v in c.items()} for n, c in categories.items()},
        renamed,
    )


def _written_cells(content: bytes, layout: FileLayout, lines: pd.Index) -> pd.DataFrame:
    """Return the cells of the rows that start on `lines`, as they are written in the file."""
    below = content.decode(errors="replace").split("\n")[layout.skip :]
    width, start, rows = len(layout.names), layout.skip + 1, {}
    for last, cells in split_rows(below, layout.delimiter):
        rows[start], start = cells[:width], layout.skip + last + 1
    cells = pd.DataFrame([rows.get(line, []) for line in lines], index=lines, dtype=object)
    cells = cells.reindex(columns=range(width)).set_axis(layout.names, axis="columns")
    return cells.loc[:, ~cells.columns.duplicated()].fillna("").astype("category")


def _renamed(source: TableSource, table: pd.DataFrame, items: Mapping[str, str]) -> dict[str, str]:
    """Choose the column for each item that the user named, or that the header lacks."""
    for name in items.values():
        if name not in table:
            raise SettingsError(
                f"`items` names {name}, which is no column of {source.path.name}.",
                remedy=suggest(name, table.columns),
            )
    found = dict(items)
    for name, usual in _USUAL.items():
        present = [each for each in usual if each in table and each not in found.values()]
        if name not in table and name not in found and present:
            found[name] = present[0]
        elif name not in table and name not in found:
            raise source.error(
                f"There is no column {name}.",
                remedy=f"Name the one that holds it, as in `-P items={name}=COLUMN`. "
                f"The columns are {first_few(table.columns, 30)}.",
            )
    if "AMT" not in table and "AMT" not in found and {"DOSE", "EVID"} <= set(table):
        is_given = pd.to_numeric(table["DOSE"], errors="coerce") > 0
        if is_given.any() and table["EVID"][is_given].isin([1, 4]).mean() > 0.9:
            found["AMT"] = "DOSE"
    return found


def _labels(names: list[str], renamed: Mapping[str, str]) -> dict[str, str]:
    """Map each column's name to a distinct label that ``$INPUT`` can have."""
    items = {name: item for item, name in renamed.items()}
    labels: dict[str, str] = {}
    for name in names:
        label = items.get(name) or re.sub(r"\W+", "_", name).strip("_") or "X"
        while label in (*labels.values(), "DROP", "SKIP", "L1") or (
            label in renamed and name not in items
        ):
            label += "_"
        labels[name] = label
    return labels


def _format_remarks(layout: FileLayout) -> Iterator[str]:
    if layout.delimiter in (";", "|"):
        yield f"“{layout.delimiter}” between the fields"
    if layout.notation.decimal == ",":
        yield "decimal commas"


def _with_elapsed_time(table: pd.DataFrame) -> pd.DataFrame:
    """Turn clock times into hours since each subject's first row, and drop any date item."""
    time = table["TIME"]
    if time.dtype.kind != "f" and time.astype(str).str.contains(":").mean() > 0.5:
        table = with_hours(table)
        table["TIME"] = table["TIME"] / pd.Timedelta(hours=1)
    return table.drop(columns=list(DATE_ORDERS), errors="ignore")


def _with_blq_flag(table: pd.DataFrame, remarks: list[str]) -> pd.DataFrame:
    """If the file writes BLQ samples as words such as ``<0.5``, flag them and set their MDV."""
    if table["DV"].dtype.kind == "f":
        return table
    dv, is_below, limit = read_dv(table["DV"])
    if table["ID"][is_below].nunique() < _CONVENTION:
        return table
    remarks.append(
        f"words such as “{table['DV'][is_below].iloc[0]}” in DV (which were flagged in a column "
        "BLQ)"
    )
    given = table.reindex(columns=["EVID", "AMT", "MDV", "BLQ"]).apply(
        pd.to_numeric, errors="coerce"
    )
    is_event = given["EVID"].fillna(given["AMT"]).fillna(0).ne(0)
    if "EVID" not in table:
        table = table.assign(EVID=is_event.astype(float))
    mdv = table["MDV"] if "MDV" in table else (is_event | dv.isna()).astype(float)
    table = table.assign(
        DV=dv, MDV=mdv.mask(is_below, 1.0), BLQ=given["BLQ"].fillna(0).mask(is_below, 1)
    )
    return (
        table
        if "LLOQ" in table or limit.nunique() != 1 or "DVID" in table
        else table.assign(LLOQ=limit.max())
    )


def _refuse_two_readings(source: TableSource, column: pd.Series) -> None:
    if column.dtype.kind == "O" and column.name != "ID":
        for line, cell in column.drop_duplicates().items():
            if isinstance(cell, str) and has_two_readings(cell):
                raise not_a_number(source, str(column.name), cell, line=line)


def _is_word(column: pd.Series) -> pd.Series:
    if column.dtype.kind != "O":
        return pd.Series(False, column.index)
    return column.astype(object).map(type).eq(str)


def _holds_words(column: pd.Series) -> bool:
    """Whether a column holds names or categories, and not numbers with a few mistakes."""
    is_word = _is_word(column)
    if column.name == "ID":  # one odd ID on all of a subject's rows is a name too
        return bool(column[is_word].duplicated().any() or is_word.mean() > 0.5)
    return column.name not in RESERVED - {"CMT"} and 2 * is_word.sum() > column.count()


def _as_words(column: pd.Series, written: pd.DataFrame) -> pd.Series:
    """Return a column as text, with one spelling for each category."""
    if column.name == "ID":
        return written["ID"].astype(object).str.strip().where(column.notna())
    words = column.astype(object).map(plain, na_action="ignore")
    with suppress(RowError):  # they then stay apart
        words = unify_spelling(words)
    return words


def _stray_gaps(
    table: pd.DataFrame, written: pd.DataFrame, remarks: list[str]
) -> dict[str, pd.Series]:
    """Find, by column, the missing values that are written as a word such as NA.

    If several subjects have them, they are the file's convention, and get a remark instead.
    """
    found = {}
    for name in table.select_dtypes("number"):
        cells = written[name]
        nulls = [cell for cell in cells.cat.categories if cell.strip() in (*NULLS, "-")]
        if (is_word := table[name].isna() & ~cells.isin(nulls)).any():
            found[name] = cells[is_word].astype(object)
    words = pd.concat([*found.values()]) if found else pd.Series()
    if table["ID"][words.index].nunique() < min(_CONVENTION, max(table["ID"].nunique(), 1)):
        return found
    remarks.append(f"“{words.iloc[0]}” for missing values")
    return {}


def _as_fields(column: pd.Series) -> pd.Series:
    """Write a column of numbers, words and missing values as NM-TRAN's text fields."""

    def field(cell: object) -> str:
        if isinstance(cell, str):
            return cell if math.isnan(number(cell)) else _UNREAD + cell
        return f"{cell:.15g}"

    fields = column.map({cell: field(cell) for cell in column.dropna().unique()}).astype(object)
    return fields.fillna(".").astype("category")
