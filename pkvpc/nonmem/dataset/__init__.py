"""Read a data set exactly as NM-TRAN does, following $INPUT and $DATA."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd

from pkvpc.display import Result
from pkvpc.errors import InputError
from pkvpc.nonmem.control import Problem
from pkvpc.nonmem.dataset.events import item, with_events
from pkvpc.nonmem.dataset.fields import (
    NULLS,
    DataHeader,
    convert,
    number,
    read_fields,
    require_values,
)
from pkvpc.nonmem.dataset.filters import apply_filters, items_ignored
from pkvpc.nonmem.dataset.spec import DataSpec, read_data_spec
from pkvpc.nonmem.dataset.times import day, hours
from pkvpc.nonmem.inputs import DATE_ORDERS, Item
from pkvpc.nonmem.structure import uses_predpp

_CHECK_FILE = "Check that this is the run's data set, and complete."


@dataclass(frozen=True, eq=False)
class Dataset(Result):
    """A data file as NM-TRAN reads it: the records passed to NONMEM, and the rows filtered out.

    Attributes
    ----------
    records
        A row per record that NONMEM receives. The columns are each item that is not dropped, under
        its name and its synonym, then ``subject``, EVID, MDV and ``line`` (in the file).
    rows
        Every row except text comments and headers, indexed by line, with times untranslated and NaN
        for text. Its column ``rule`` is the position in `rules` of the filter that removed the row,
        or -1.
    dropped
        The values of the ``DROP`` items on `rows`.
    absent
        For each item of `records`, whether it is null, ``-`` or MISDAT, and so 0 to NONMEM.
    rules
        The IGNORE and ACCEPT filters as text, in the order in which they apply.
    removed
        The rows that the filters removed, with the columns of `records` but indexed by line, and
        with ``subject`` numbered as in `rows`.
    removed_by
        For each removed row and each item that IGNORE tests, whether the test is met.
    heading
        The file's header line.
    texts
        The text of each named column on `rows`, if the file was read by its header and not by
        ``$INPUT``.
    """

    file: Path
    spec: DataSpec
    records: pd.DataFrame
    rows: pd.DataFrame
    dropped: pd.DataFrame
    absent: pd.DataFrame
    rules: tuple[str, ...]
    removed: pd.DataFrame
    removed_by: pd.DataFrame
    heading: DataHeader
    uses_predpp: bool
    texts: pd.DataFrame | None = None

    @property
    def empty_lines(self) -> pd.Series:
        """The line numbers of the records in which every item is missing."""
        return self.records.loc[self.absent.all(axis="columns"), "line"]


def read_dataset(
    path: Path, problem: Problem, earlier: Sequence[Problem] = (), *, n_records: int | None = None
) -> Dataset:
    """Read the data file at `path` according to the problem's ``$INPUT`` and ``$DATA`` records.

    `earlier` holds the preceding problems of the control stream, and `n_records` is the number of
    records that the listing reports. Since ``$DATA`` can name any file, an error message quotes a
    field only if the file has that many records or, without a count, a header that matches
    ``$INPUT``.
    """
    spec, predpp = read_data_spec(problem, earlier), uses_predpp([*earlier, problem][0])
    return build_dataset(path, spec, *read_fields(path, spec), predpp=predpp, n_records=n_records)


def build_dataset(
    path: Path,
    spec: DataSpec,
    fields: pd.DataFrame,
    commented: pd.Series,
    heading: DataHeader,
    *,
    predpp: bool,
    n_records: int | None = None,
    strict: bool = True,
) -> Dataset:
    """Filter and convert the text fields of a data file, as `read_fields` returns them.

    Unless `strict`, text in a field that a filter compares with a number does not meet that test.
    """
    if commented.all():
        hint = ""
        if spec.comment == "@":
            hint = " IGNORE=@ removes each line that starts with a letter."
        raise InputError(f"There are no records.{hint}", remedy=_CHECK_FILE, file=path)
    if spec.first_of is not None:
        key = fields[spec.first_of]
        fields = fields[((key == key[~commented].iloc[0]) | commented).cummin()]
    rules, rule = apply_filters(
        fields, spec, path, commented=commented[fields.index], strict=strict
    )
    kept = rule < 0
    if not kept.any():
        raise InputError("The filters in $DATA leave no records.", remedy=_CHECK_FILE, file=path)
    is_expected_file = heading.matches(spec.items) if n_records is None else kept.sum() == n_records
    used, dropped, absent = _values(fields, spec, kept, path, quote=is_expected_file)
    values = pd.DataFrame(used)
    is_header = values.isna().all(axis="columns")  # as under IGNORE=(C.EQ.C)
    rows = with_events(values[~is_header], predpp=predpp)
    records = _as_records(with_events(values[kept], predpp=predpp), fields, kept, spec)
    out = ~kept[rows.index]
    removed = _as_records(rows, fields, kept, spec)[out] if out.any() else records[:0]
    return Dataset(
        file=path,
        spec=spec,
        records=records.reset_index(drop=True),
        rows=rows.assign(rule=rule),
        dropped=pd.DataFrame(dropped, index=fields.index)[~is_header],
        absent=pd.DataFrame(absent, index=fields.index)[kept].reset_index(drop=True),
        rules=rules,
        removed=removed.dropna(subset=removed.columns.intersection(["TIME"])).fillna(0.0),
        removed_by=items_ignored(fields.loc[removed.index], spec),
        heading=heading,
        uses_predpp=predpp,
    )


def parser_of(entry: Item, spec: DataSpec) -> Callable[[str], float]:
    """Return the function that converts a field of this item to a number, or else to NaN."""
    if entry.name in DATE_ORDERS:
        return partial(day, order=DATE_ORDERS[entry.name], last20=spec.last20)
    return hours if entry.name in ("TIME", "II") else number


def _values(
    fields: pd.DataFrame, spec: DataSpec, kept: pd.Series, path: Path, *, quote: bool
) -> tuple[dict[str, pd.Series], ...]:
    """Convert the text fields to numbers, and return three mappings from item name to column.

    They hold the items in use, the dropped items, and the masks of missing values. A field of an
    item in use that is not a number raises an error, if its record is `kept`.
    """
    used, dropped, absent = {}, {}, {}
    for position, entry in enumerate(spec.items):
        column = fields[position]
        values = convert(column, parser_of(entry, spec)).mask(column.isin(NULLS), number(spec.null))
        if entry.name in DATE_ORDERS:
            kind = f"a date in the order {'-'.join(DATE_ORDERS[entry.name])}"
            require_values(
                values[kept], column, label=entry.name, path=path, kind=kind, quote=quote
            )
            used["day"] = values
        elif not entry.dropped:
            require_values(values[kept], column, label=entry.printed, path=path, quote=quote)
            missing = values.isin([number(code) for code in spec.missing])
            used[entry.name] = values.mask(missing, 0.0)
            absent[entry.name] = missing | column.isin([*NULLS, "-"])
        elif entry.name:
            dropped[entry.name] = values
    return used, dropped, absent


def _as_records(
    rows: pd.DataFrame, fields: pd.DataFrame, kept: pd.Series, spec: DataSpec
) -> pd.DataFrame:
    records = _translate_times(rows, fields.loc[rows.index], kept[rows.index], spec)
    given = (i for i in spec.items if not i.dropped and i.name not in DATE_ORDERS)
    synonyms = {i.synonym: records[i.name] for i in given if i.synonym}
    return records.assign(**synonyms, line=records.index)


def _translate_times(
    records: pd.DataFrame, fields: pd.DataFrame, kept: pd.Series, spec: DataSpec
) -> pd.DataFrame:
    """Convert clock times and dates to hours since each subject's start; apply TRANSLATE.

    The start is the first `kept` record of the subject, or of a reset.
    """
    is_clock = {
        entry.name: convert(fields[position], lambda text: ":" in text)
        for position, entry in enumerate(spec.items)
        if entry.name in ("TIME", "II") and not entry.dropped
    }
    changed = {name: records[name] for name in is_clock}
    if "TIME" in is_clock and (is_clock["TIME"][kept].any() or "day" in records):
        starts = [records["subject"], (records["EVID"].isin([3, 4]) & kept).cumsum()]
        clock = pd.DataFrame({"days": item(records, "day"), "hours": records["TIME"]})
        since = clock - clock.where(kept, axis="index").groupby(starts).transform("first")
        changed["TIME"] = (24 * since["days"] + since["hours"]).round(2)
    if "II" in is_clock:
        changed["II"] = records["II"].mask(is_clock["II"], records["II"].round(2))
    for name, divisor, decimals in spec.translate:
        if name in changed:
            changed[name] = (changed[name] / divisor).round(decimals)
    return records.assign(**changed).drop(columns="day", errors="ignore")
