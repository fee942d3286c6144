"""Rows, events and subject IDs that occur more than once."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from pkvpc.evaluation.findings.kinds import findings_at, is_design
from pkvpc.evaluation.sampling import doses
from pkvpc.model.doses import is_dose, periods
from pkvpc.nonmem.dataset.text_columns import column_positions, text_column
from pkvpc.nonmem.inputs import RESERVED
from pkvpc.run.data_only import DataRun

_EVENT = ["TIME", "EVID", "CMT", "DVID", "L2"]


def repeated_events(run: DataRun) -> Iterator[pd.DataFrame]:
    """Find duplicate rows, and different samples or doses at one time.

    Where many subjects have them, they are replicates or split doses, and are not findings.
    """
    records = run.records
    if "TIME" not in records:
        return
    kinds = [name for endpoint in run.endpoints for name in endpoint.columns]
    event = records.filter(list(dict.fromkeys([*_EVENT, *kinds])))
    content = _content(run)
    # A dose that resets would otherwise start a period of its own when it is written twice.
    is_copy = content.diff().eq(0).all(axis="columns")
    event["period"] = periods(records.assign(EVID=records["EVID"].mask(is_copy, 0)))
    dosed, observed = is_dose(records), records["MDV"] == 0
    # A sample on each side of a dose is a trough and a peak.
    event["side"] = dosed.cumsum().where(~dosed, 0)
    first = _first_line(records, content.join(event[["period", "side"]]))
    is_duplicate = first < records["line"]
    rows = records.assign(first=first)
    for among in (dosed, records["EVID"] == 0):
        if not is_design(is_duplicate & among, records["subject"]) or _are_copies(
            run, is_duplicate & among, event
        ):
            yield findings_at(
                "duplicate",
                "",
                rows[is_duplicate & among],
                lambda row: f"The record repeats line {row.first:.0f}.",
            )
    for name, among, what in (("DV", observed & ~dosed, "sample"), ("AMT", dosed, "dose")):
        among = among & ~is_duplicate
        rows = records[among].assign(first=_first_line(records[among], event[among]), what=what)
        is_second = rows["first"] < rows["line"]
        if not is_design(is_second, rows["subject"]):
            yield findings_at(
                "same-time",
                name,
                rows[is_second],
                lambda row: f"Line {row.first:.0f} has another {row.what} at this time.",
            )
    yield from _doses_within_addl(run)


def _content(run: DataRun) -> pd.DataFrame:
    """Select the data items in which a copy of a record equals it: all but the rows' numbers."""
    items = run.records.filter(["subject", *dict.fromkeys(run.data_items)])
    is_counter = items.diff().eq(1).mean().gt(0.8) & ~items.columns.isin(["subject", *RESERVED])
    return items.loc[:, ~is_counter]


def _first_line(records: pd.DataFrame, keys: pd.DataFrame) -> pd.Series:
    return records["line"].groupby([keys[name] for name in keys], dropna=False).transform("first")


def _are_copies(run: DataRun, is_duplicate: pd.Series, event: pd.DataFrame) -> bool:
    """Whether many repeated samples come from a faulty merge: true replicates would differ."""
    is_observed = run.records["MDV"] == 0
    copies = run.records["DV"][is_duplicate & is_observed]
    return bool(copies.nunique() >= 5 and len(copies) > 0.9 * event[is_observed].duplicated().sum())


def _doses_within_addl(run: DataRun) -> Iterator[pd.DataFrame]:
    given, records = doses(run), run.records
    given = given.assign(
        TIME=given["TIME"].round(6), line=records["line"].to_numpy()[given["record"]]
    )
    keys = ["period", "TIME", "CMT"]
    both = given[~given["is_implied"]].merge(
        given.loc[given["is_implied"], [*keys, "line"]], on=keys, suffixes=("", "_addl")
    )
    both = both.drop_duplicates("record").set_index("record")
    if not is_design(pd.Series(records.index.isin(both.index), records.index), records["subject"]):
        yield findings_at(
            "same-time",
            "ADDL",
            both,
            lambda row: f"ADDL on line {row.line_addl} already gives a dose at this time.",
        )


def subject_ids(run: DataRun) -> Iterator[pd.DataFrame]:
    """Find IDs that come back after another, and IDs that do not match USUBJID one to one."""
    records = run.records
    if "ID" not in records:
        return
    starts = records.drop_duplicates("subject")
    starts = starts.assign(first=starts.groupby("ID")["line"].transform("first"))
    is_back = starts["first"] < starts["line"]
    yield findings_at(
        "subject-id",
        "ID",
        starts[is_back],
        lambda row: (
            f"The ID was used before, from line {row.first}. NONMEM takes this for another subject."
        ),
    )
    positions = column_positions(run.dataset)
    if "USUBJID" not in positions:
        return
    names = text_column(run.dataset, positions["USUBJID"]).replace("", np.nan)
    pairs = (
        records[["ID", "line"]]
        .assign(name=records["line"].map(names))
        .dropna()
        .drop_duplicates(["ID", "name"])
    )
    for key, words in (
        ("ID", "The ID has another USUBJID"),
        ("name", "The USUBJID has another ID"),
    ):
        rows = pairs.assign(first=pairs.groupby(key)["line"].transform("first"), words=words)
        is_other = rows["first"] < rows["line"]
        if key == "ID" or not is_design(is_other, rows["name"]):  # as with an ID for each period
            yield findings_at(
                "subject-id", "ID", rows[is_other], lambda row: f"{row.words} on line {row.first}."
            )
