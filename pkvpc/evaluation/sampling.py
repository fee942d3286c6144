"""A study's doses and samples before any model: when they were, and after which dose."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pkvpc.errors import SettingsError, suggest
from pkvpc.model.doses import additional_doses, is_dose, periods, time_after_dose
from pkvpc.nonmem.dataset.events import LIMIT_ITEMS, item
from pkvpc.nonmem.inputs import RESERVED
from pkvpc.run.data_only import DataRun
from pkvpc.run.endpoints import Endpoint
from pkvpc.run.memo import once_per_run
from pkvpc.run.samples import samples

_NOMINAL = re.compile(r"N(OM|OMINAL)?_?(TIME?|TAD|TA[FL]D|TS[FL]D|T|[FR]RLT)|(PLAN|SCHED)\w*|NOM")
_SAME_TIME = 0.011  # times are often rounded to two decimals
_FEWEST_BASELINES = 4  # subjects


@dataclass(frozen=True, eq=False)
class NominalTimes:
    """The planned time of each sample, beside its actual time.

    Attributes
    ----------
    column, clock
        The column of planned times, and the time that it plans: TIME, or TAD for time after dose.
    frame
        The `nominal` and the `actual` time, indexed like the records.
    """

    column: str
    clock: str
    frame: pd.DataFrame


@once_per_run
def doses(run: DataRun) -> pd.DataFrame:
    """List every dose with an amount, counting those of ADDL, in order of `period` and TIME.

    `record` is the position of the dose's record, and `is_implied` marks the doses of ADDL.
    """
    records = run.records
    items = item(records, ["subject", "TIME", "AMT", "RATE", "CMT", "SS", "II"])
    items = items.assign(period=periods(records), record=records.index, is_implied=False)
    implied = additional_doses(records.assign(TIME=items["TIME"]))
    repeats = items.iloc[implied["record"]].assign(
        TIME=implied["TIME"].to_numpy(float), is_implied=True
    )
    given = pd.concat([items[is_dose(records)], repeats], ignore_index=True)
    given = given[((given["AMT"] > 0) | (given["RATE"] > 0)) & run.dataset.uses_predpp]
    return given.sort_values(["period", "TIME"], kind="stable", ignore_index=True)


@once_per_run
def dosing_context(run: DataRun) -> pd.DataFrame:
    """Describe the last dose before each record.

    The columns are the `period`, the time after dose (TAD) as the dose records give it, the time
    `elapsed` since the period's first dose, and the dose's `amount`, `route` and `dose_number`
    (from 1). `is_steady` and `is_infused` mark such doses, and `dose_day` is its time since
    the first dose. Records before the first dose are described by that dose.
    """
    records, given = _with_removed_samples(run), doses(run)
    index, records = records.index, records.reset_index(drop=True)
    frame = pd.DataFrame({"period": periods(records), "TIME": item(records, "TIME")})
    # A removed sample before a subject's first reset must not shift the periods' numbers.
    own = periods(run.records).reindex(index).reset_index(drop=True)
    frame["period"] = own.groupby(frame["period"]).transform("first").bfill().ffill().astype(int)
    has_times = len(given) > 0 and "TIME" in records
    frame["TAD"] = time_after_dose(records) if has_times else np.nan
    moments = given.assign(infused=given["RATE"] != 0, dose_time=given["TIME"].round(6))
    moments = moments.groupby(["period", "dose_time"], as_index=False).agg(
        amount=("AMT", "sum"),
        compartment=("CMT", "max"),
        infused=("infused", "max"),
        ss=("SS", "max"),
    )
    moments["route"] = moments.groupby(["compartment", "infused"]).ngroup()
    moments["dose_number"] = moments.groupby("period").cumcount() + 1
    first = frame["period"].map(moments.groupby("period")["dose_time"].min()).astype(float)
    frame["dose_time"] = (frame["TIME"] - frame["TAD"]).round(6)
    frame = frame.merge(moments, how="left", on=["period", "dose_time"])
    return (
        frame[["period", "TAD", "amount", "route", "dose_number"]]
        .assign(
            elapsed=frame["TIME"] - first.fillna(0),
            dose_day=frame["dose_time"] - first,
            is_steady=frame["ss"] > 0,
            is_infused=frame["infused"].eq(True),
        )
        .set_axis(index)
    )


@once_per_run
def all_assays(run: DataRun, endpoint: Endpoint) -> pd.DataFrame:
    """List an endpoint's samples that have a result, in the order of the file.

    A row has the `subject`, ID, `line`, TIME and the columns of `dosing_context`; whether it is
    `blq`, `predose` and `analysed`; its `lloq`, if known; and its `value` in measured units, which
    is NaN for a BLQ sample. The index is that of the records, and negative for a BLQ sample that a
    filter of ``$DATA`` removed.
    """
    records, values = _with_removed_samples(run), run.values
    marks = samples(run.dataset, endpoint).frame.drop(columns="subject")
    frame = item(records, ["subject", "line", "TIME"]).join(marks, on="line", how="inner")
    frame = frame.join(dosing_context(run)).assign(
        ID=frame["subject"].map(run.ids), lloq=endpoint.lloq or np.nan
    )
    dv = values["DV"].mask(values["DV"].isin(run.settings.column("DV").missing_codes))
    dv = dv.reindex(frame.index)
    is_measured = frame["analysed"] & ~frame["blq"] & ~frame.index.isin(endpoint.censored)
    for name in values.columns.intersection(LIMIT_ITEMS)[:1]:
        quantified = dv[is_measured & ~frame["predose"]].dropna()
        stated = endpoint.stated_limits(values[name].reindex(frame.index), quantified)
        frame["lloq"] = frame["lloq"].fillna(stated)
    frame["value"] = endpoint.measured(dv).replace(np.inf, np.nan).where(is_measured)
    if endpoint.log_base:  # a logarithm of 0 before the first dose stands for no drug
        frame.loc[frame["predose"] & (dv == 0), "value"] = 0.0
    return frame[frame["value"].notna() | frame["blq"]]


def assays(run: DataRun, endpoint: Endpoint) -> pd.DataFrame:
    """Select those of `all_assays` that NONMEM receives as records."""
    found = all_assays(run, endpoint)
    return found[found.index >= 0]


@once_per_run
def _with_removed_samples(run: DataRun) -> pd.DataFrame:
    """Put the BLQ samples that ``$DATA`` removed back among the records of their subjects."""
    records, removed = run.records, run.dataset.removed
    marks = [samples(run.dataset, endpoint).frame for endpoint in run.endpoints]
    subjects = pd.concat(
        [records["subject"][:0], *(each["subject"][each["blq"]] for each in marks)]
    )
    subjects = subjects[(subjects > 0) & ~subjects.index.duplicated()]
    back = removed[removed.index.isin(subjects.index)]
    if back.empty:
        return records
    back = back.assign(subject=subjects, EVID=0.0)
    return pd.concat([records, back.set_axis(-back.index)]).sort_values("line")


def has_baseline(assayed: pd.DataFrame) -> bool:
    """Whether an endpoint's `assays` show that it is there without the drug, like a biomarker."""
    is_undosed = assayed["predose"] | assayed["amount"].isna()
    is_undosed |= assayed["is_infused"] & ~assayed["is_steady"] & (assayed["elapsed"] == 0)
    usual = assayed["value"].median()
    subjects = assayed[is_undosed].groupby("subject")["value"].max().fillna(0)
    is_present = subjects.abs() > 0.05 * abs(usual)
    n_needed = min(_FEWEST_BASELINES, max(2, assayed["subject"].nunique() / 2))
    return bool(is_undosed.all() or (is_present.sum() >= n_needed and is_present.mean() > 0.5))


def follows_doses(assayed: pd.DataFrame) -> bool:
    """Whether an endpoint's `assays` are of something that only the doses put there."""
    return bool(assayed["amount"].gt(0).any()) and not has_baseline(assayed)


@once_per_run
def nominal_times(run: DataRun, column: str | None = None) -> NominalTimes | None:
    """Pair the samples' planned and actual times, or return None if no column holds the plan.

    Unless the `column` is given, it is the one that follows TIME or the time after dose closely
    with far fewer distinct values.
    """
    values = run.values[run.records["EVID"] == 0]
    if column and (column := column.upper()) not in values:
        raise SettingsError(
            f"`nominal` names {column}, which is no numeric column of the data.",
            remedy=suggest(column, filter(str.isupper, values.columns)),
        )
    if "TIME" not in values:
        return None
    clocks = {"TIME": values["TIME"], "TAD": dosing_context(run)["TAD"][values.index]}
    names = (
        [column]
        if column
        else [n for n in values if n.isupper() and n not in RESERVED and n not in run.synonyms]
    )
    best, best_score = None, (False, -1.0 if column else 0.7)
    for name in names:
        for clock, actual in clocks.items():
            pairs = pd.DataFrame({"nominal": values[name], "actual": actual}).dropna()
            later = pairs[pairs["actual"] > 0]
            gap = (later["actual"] - later["nominal"]).abs()
            close = (gap <= 0.25 * later["nominal"].abs()).mean()
            is_named = bool(column or _NOMINAL.fullmatch(name))
            is_plan = (
                2 < later["nominal"].nunique() < 0.5 * later["actual"].round(2).nunique()
                and (gap > _SAME_TIME).mean() > 0.2
            )
            is_fit = (column and len(later)) or ((is_named or is_plan) and close > 0.7)
            if is_fit and (score := (is_named, round(close, 2))) > best_score:
                best, best_score = NominalTimes(name, clock, pairs), score
    return best


def visit_times(times: pd.Series) -> pd.Series:
    """Group actual times into visits, and return the median time of each sample's visit.

    Times are split wherever a gap is over 8% of the time, and then wherever a run of them spans
    more than a factor of 1.57. Times of 0 or less are one visit.

    >>> visit_times(pd.Series([0.98, 1.0, 1.05, 2.0, 2.1, 2.1])).tolist()
    [1.0, 1.0, 1.0, 2.1, 2.1, 2.1]
    """
    logs = np.log(times[times > 0]).sort_values()
    run = (logs.diff() > 0.08).cumsum()
    start, span = logs.groupby(run).transform("min"), logs.groupby(run).transform(np.ptp)
    n_parts = np.floor(span / 0.45) + 1
    part = np.floor((logs - start) / (span + 1e-9) * n_parts)
    visit = logs.groupby([run, part]).ngroup().reindex(times.index).fillna(-1)
    return times.groupby(visit).transform("median").where(times.notna())
