"""Read a data set that may hold mistakes, noting each unreadable field in place of stopping."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from pkvpc.nonmem.control import Problem
from pkvpc.nonmem.dataset import Dataset, build_dataset, parser_of
from pkvpc.nonmem.dataset.fields import NULLS, DataHeader, convert, data_text, read_fields
from pkvpc.nonmem.dataset.filters import apply_filters
from pkvpc.nonmem.dataset.spec import DataSpec, read_data_spec
from pkvpc.nonmem.inputs import DATE_ORDERS
from pkvpc.nonmem.structure import uses_predpp

_CARRIED = ("ID", "TIME", *DATE_ORDERS)  # a gap in these would break up the subject's records
_LONGEST_QUOTE = 40


@dataclass(frozen=True, eq=False)
class UncheckedData:
    """A data set in which fields that are not numbers have been set aside.

    Attributes
    ----------
    dataset
        The data set, with each such field null. An ID, time or date is taken from a nearby row of
        the same subject, so that one mistake does not look like many.
    unreadable
        The `line`, `column` and `text` of each such field. The text is "" for a missing ID or time,
        and None if the file may be no data set, and so must not be quoted.
    remarks
        A phrase for each way in which the whole file is not written as NM-TRAN needs it.
    blank_lines
        The blank lines among the records, which NM-TRAN refuses without BLANKOK.
    """

    dataset: Dataset
    unreadable: pd.DataFrame
    remarks: tuple[str, ...] = ()
    blank_lines: tuple[int, ...] = ()


def read_unchecked(path: Path, problem: Problem, earlier: Sequence[Problem] = ()) -> UncheckedData:
    """Read the data file at `path` as `read_dataset` does, but go on past unreadable fields."""
    spec, predpp = read_data_spec(problem, earlier), uses_predpp([*earlier, problem][0])
    found = mended(path, spec, *read_fields(path, spec), predpp=predpp)
    lines, (first, last) = data_text(path).split("\n"), found.dataset.records["line"].iloc[[0, -1]]
    blank = () if spec.blank_ok else [n for n in range(first, last) if not lines[n - 1].strip()]
    return replace(found, blank_lines=tuple(blank))


def mended(
    path: Path,
    spec: DataSpec,
    fields: pd.DataFrame,
    commented: pd.Series,
    heading: DataHeader,
    *,
    predpp: bool,
) -> UncheckedData:
    """Build a data set from text fields, setting aside those that are not numbers.

    If most rows have no number at all, the file is in another format or is no data set, and the
    error of `build_dataset` is raised.
    """
    kept = apply_filters(fields, spec, path, commented=commented, strict=False)[1] < 0
    items = {at: i for at, i in enumerate(spec.items) if not i.dropped or i.name in DATE_ORDERS}
    rows = fields.loc[kept, list(items)]
    is_text = pd.DataFrame(
        {at: convert(rows[at], parser_of(i, spec)).isna() for at, i in items.items()}
    )
    is_null = rows.isin(NULLS)
    is_blank = (is_text | is_null).all(axis="columns")
    if rows.empty or is_blank.mean() > 0.5:
        build_dataset(path, spec, fields, commented, heading, predpp=predpp)
    at_id = next((at for at, entry in items.items() if entry.name == "ID"), None)
    ids = pd.Series("", rows.index) if at_id is None else rows[at_id].astype(object)
    if at_id is not None:
        ids = _filled_ids(
            ids.mask(is_text[at_id] | is_null[at_id]),
            rows,
            items={i.name: at for at, i in items.items()},
        )
    fields, found = fields.copy(), [pd.DataFrame(columns=["line", "column", "text"])]
    for at, entry in items.items():
        is_wrong = is_text[at]
        if entry.name == "ID" or (entry.name == "TIME" and not is_null[at].all()):
            # A subject's first time is often left null, for 0.
            is_later = ids.eq(ids.shift()) | (entry.name == "ID")
            is_wrong = is_wrong | (is_null[at] & is_later)
        if not is_wrong.any():
            continue
        texts = rows[at].astype(object)
        quoted = texts.str[:_LONGEST_QUOTE] if heading.matches(spec.items) else None
        quoted = pd.Series(quoted, rows.index, dtype=object).mask(is_null[at], "")
        places = pd.DataFrame({"line": rows.index, "column": entry.name, "text": quoted})
        found.append(places[is_wrong])
        known = texts.mask(is_wrong)
        if entry.name in _CARRIED:
            known = ids if at == at_id else known.groupby(ids).ffill().groupby(ids).bfill()
        column = fields[at].astype(object)
        column[rows.index] = known.fillna(".")
        fields[at] = column.astype("category")
    dataset = build_dataset(path, spec, fields, commented, heading, predpp=predpp, strict=False)
    return UncheckedData(dataset, pd.concat(found, ignore_index=True).astype({"line": int}))


def _filled_ids(ids: pd.Series, rows: pd.DataFrame, *, items: dict[str, int]) -> pd.Series:
    """Give a row that has no ID that of the row above or, if its time starts again, below."""
    above, below = ids.ffill(), ids.bfill()
    if "TIME" in items:
        time = pd.to_numeric(rows[items["TIME"]].astype(object), errors="coerce")
        above = above.mask(time.diff() < 0)
    return ids.fillna(above).fillna(below).fillna(ids.ffill()).fillna("1")
