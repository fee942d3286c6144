"""Defaults that follow from the study's design: the x axis, the strata and the doses to mark."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pkvpc.model.doses import additional_doses, is_dose
from pkvpc.predictive.study import ObservedStudy
from pkvpc.stats.bins import ENOUGH, Floats, Indices

_NOMINAL = {
    "TIME": re.compile("N(OM)?_?(TIME?|TAFD|TSFD)|NT|NFRLT|TNOM"),
    "TAD": re.compile("N(OM)?_?(TAD|TALD|TSLD)|NPRLT|NRRLT"),
}
_MAX_DEFAULT_STRATA, _MAX_DOSE_GROUPS = 9, 6
_ENOUGH_IN_A_STRATUM = 3 * ENOUGH
_DOSE_GROUP = re.compile("(First d|D)ose")
_MAX_DOSE_MARKS = 60
_FEW_VALUES = 5  # as of stray measurements of a drug that was not given
_WASHOUT = 2  # dosing intervals: a sample that is later than this after a dose is in the washout
_STEPWISE = 0.4  # the fraction of observations at which a dose-like item keeps its value


def x_axes(study: ObservedStudy, rows: Indices) -> list[str]:
    """List the columns that suit the x axis of a check of the observations `rows`, best first.

    That is time or time after dose, unless the model is a ``$PRED`` model that does not read TIME.
    Then it is the predictor that varies most within subjects, or time if that predictor may have
    been adapted to the response.
    """
    if study.file:
        return time_axes(study, rows)
    records = study.records.iloc[rows]
    within = records.groupby("subject")[list(study.predictors)].nunique().mean()
    varying = [
        name
        for name in within.sort_values(ascending=False, kind="stable").index
        if within[name] > 1
    ]
    if varying and _may_be_adapted(study, records, varying[0]):
        of_time = [name for name, role in study.roles.items() if role.kind in ("time", "occasion")]
        clocks = [
            name for name in records.filter(["TIME", *of_time]) if records[name].nunique() > 1
        ]
        return (clocks or varying)[:1]
    times = time_axes(study, rows)
    if times[0] in records and records[times[0]].nunique() > 1 and not varying:
        return times
    varying += [name for name in study.predictors if records[name].nunique() > 1]
    return varying[:1] or (times if times[0] in records else ["PRED"])


def _may_be_adapted(study: ObservedStudy, records: pd.DataFrame, name: str) -> bool:
    """Whether the data item `name` may have been adapted to each subject's earlier responses.

    That is suspected if it changes in steps, as a dose does, and subjects differ in the values that
    they went through. Bins of an adapted dose sort the observed subjects by their response, but not
    the simulated ones, and no prediction correction undoes that.
    """
    kind, by_subject = study.roles[name].kind, records.groupby("subject")[name]
    if kind in ("adapted", "time", "occasion"):
        return kind == "adapted"
    is_stepwise = (by_subject.diff().dropna() == 0).mean() > _STEPWISE
    is_stated = study.settings.column(name).role is not None
    is_dose_like = kind == "dosing" or (is_stepwise and not is_stated)
    return is_dose_like and by_subject.agg(frozenset).nunique() > 1


def time_axes(study: ObservedStudy, rows: Indices) -> list[str]:
    """Choose TIME, TAD (time after dose) or both for the x axis, best first.

    TAD adds nothing unless profiles follow different doses. If they do, it goes first, except where
    all samples are troughs, where many samples or a placebo group follow no dose, where the
    response is slower than the dosing, or where a few late samples would squeeze the rest into a
    corner. For files TIME always goes first, as in other VPC tools.
    """
    present = [name for name in ("TIME", "TAD") if name in study.records]
    if len(present) < 2 or any(study.records[name].dtype.kind != "f" for name in present):
        return present[:1] or ["TIME"]
    time, tad = (study.numbers(name, rows) for name in present)
    dosed = np.isfinite(time - tad)
    if dosed.mean() < 0.9 or _has_placebo_response(study, rows, dosed):
        return ["TIME"]
    last_dose = (time - tad)[dosed]
    early, median, late = np.percentile(tad[dosed], [10, 50, 90])
    later_doses = np.abs(last_dose - np.median(last_dose)) > 0.01 * (late - early) + 1e-6
    if later_doses.mean() < 0.05:
        return ["TAD"] if np.median(last_dose) > late and not study.file else ["TIME"]
    if late - early <= median / 2 or _is_slower_than_dosing(study, rows):
        return ["TIME"]
    straggles = tad[dosed].max() > 5 * late and np.ptp(time) < 3 * tad[dosed].max()
    return ["TIME", "TAD"] if study.file or straggles else ["TAD", "TIME"]


def _is_slower_than_dosing(study: ObservedStudy, rows: Indices) -> bool:
    """Whether most samples follow a course of doses by several of its intervals.

    Such a design follows a response that takes the whole course to develop, as a cell count does.
    Time after dose would press all samples that were taken during the course into one bin.
    """
    if study.file or "EVID" not in study.records:
        return False
    intervals = _dose_times(study.records).groupby("subject")["TIME"].diff().dropna()
    if intervals.empty:
        return False
    return bool(np.nanmedian(study.numbers("TAD", rows)) > _WASHOUT * intervals.median())


def _dose_times(records: pd.DataFrame) -> pd.DataFrame:
    """List each ``subject`` and ``TIME`` at which a dose was given, also by ADDL, in order."""
    events = records.select_dtypes("number")
    given = [events.loc[is_dose(records), ["subject", "TIME"]]]
    if "ADDL" in events:
        given.append(additional_doses(events)[["subject", "TIME"]])
    return pd.concat(given).drop_duplicates().sort_values(["subject", "TIME"])


def dosing_occasions(study: ObservedStudy, rows: Indices, x: Floats) -> Indices | None:
    """Number the observations `rows` alike if they follow the same dose of the same subject.

    If `x` is TIME, a subject's whole course is one occasion. Returns None if it is neither that nor
    the time after dose.
    """
    numbers = set(study.records.select_dtypes("number"))
    if study.file or "TIME" not in numbers:
        return None
    time, subjects = study.numbers("TIME", rows), study.records["subject"].to_numpy()[rows]
    tad = study.numbers("TAD", rows) if "TAD" in numbers else np.zeros(len(rows))
    if not (tad > 0).any() or not np.allclose(x[tad > 0], tad[tad > 0]):
        return subjects if np.array_equal(x, time) else None
    return pd.Series(x).groupby([subjects, (time - tad).round(6)], dropna=False).ngroup().to_numpy()


def given_baselines(study: ObservedStudy, rows: Indices) -> NDArray[np.bool_] | None:
    """Mark the first observations, if the model takes each as its subject's baseline.

    PRED is then DV itself, so these would agree far better than any simulated values can.
    """
    if not {"subject", "PRED"} <= set(study.records):
        return None
    is_first = ~study.records["subject"].iloc[rows].duplicated().to_numpy()
    dv, pred = (study.numbers(name, rows)[is_first] for name in ("DV", "PRED"))
    is_input = len(np.unique(dv)) > _FEW_VALUES and np.allclose(dv, pred, rtol=1e-4, atol=0)
    return is_first if is_input and not is_first.all() else None


def _has_placebo_response(study: ObservedStudy, rows: Indices, dosed: NDArray[np.bool_]) -> bool:
    """Whether subjects who were never dosed have observations that vary, which TAD would lose."""
    if dosed.all():
        return False
    is_treated = (
        pd.Series(dosed).groupby(study.records["subject"].to_numpy()[rows]).transform("any")
    )
    return study.records["DV"].iloc[rows[~is_treated]].nunique() > _FEW_VALUES


def default_strata(study: ObservedStudy, rows: Indices) -> tuple[str, ...]:
    """Choose the columns by which a report repeats a check of the observations `rows`.

    They are those of the setting ``group_by``. Without it, the first of the study's groupings is
    taken that has at most nine levels, two thirds of them with enough observations for a VPC.
    """
    if study.settings.group_by is not None:
        return study.groups
    for name in study.groups:
        sizes = study.records[name].iloc[rows].astype(str).value_counts()
        is_large = sizes >= _ENOUGH_IN_A_STRATUM
        if len(sizes) <= _MAX_DEFAULT_STRATA and is_large.sum() >= max(2, 2 * len(sizes) / 3):
            return (name,)
    return ()


def with_pooled_doses(groups: pd.DataFrame, records: pd.DataFrame) -> pd.DataFrame:
    """Pool neighbouring dose levels in `groups` where there are too many, or too few samples.

    `groups` has a row per subject and a column per grouping. `records` give each subject's number
    of observations.
    """
    sizes = (records["MDV"] == 0).groupby(records["subject"]).sum()
    names = filter(_DOSE_GROUP.match, groups.columns)
    return groups.assign(**{name: _pooled(groups[name], sizes) for name in names})


def _pooled(doses: pd.Series, sizes: pd.Series) -> pd.Series:
    """Merge neighbouring dose levels until there are at most six, each with enough observations.

    Placebo and levels that are not numbers are never merged, nor are doses that span less than a
    twofold range.
    """
    counts = sizes.groupby(doses, observed=True).sum()
    amounts = pd.to_numeric(counts.index.astype(str), errors="coerce")
    active, amounts = counts[amounts > 0], amounts[amounts > 0]
    if not amounts.max() >= 2 * amounts.min():
        return doses
    pools = [[level] for level in active.index]
    while len(pools) > 1:
        totals = np.array([active[pool].sum() for pool in pools])
        pairs, small = totals[:-1] + totals[1:], totals < _ENOUGH_IN_A_STRATUM
        if small.any():
            pairs = np.where(small[:-1] | small[1:], pairs, np.inf)
        elif len(pools) <= _MAX_DOSE_GROUPS:
            break
        first = int(pairs.argmin())
        pools[first : first + 2] = [pools[first] + pools[first + 1]]
    names = {level: f"{pool[0]} to {pool[-1]}" for pool in pools if pool[1:] for level in pool}
    order = dict.fromkeys(names.get(level, level) for level in doses.cat.categories)
    return doses.astype(object).replace(names).astype(pd.CategoricalDtype(list(order)))


def nominal_time(study: ObservedStudy, x: str) -> str:
    """Find the column of nominal (protocol) times for `x` by its name; else return `x`."""
    pattern = _NOMINAL.get(x)
    return next(filter(pattern.fullmatch, study.records.columns), x) if pattern else x


def dose_marks(
    study: ObservedStudy, rows: Indices, groups: pd.Categorical, x: str, bins: pd.DataFrame
) -> pd.DataFrame:
    """Find the dose times to mark on a VPC: those at which over half of a stratum was dosed.

    Returns the columns ``stratum`` and ``x``, for the doses within or shortly before the range of
    the stratum's `bins`. `groups` gives the stratum of each observation in `rows`.
    """
    records = study.records
    marks: list[tuple[str, float]] = []
    if x == "TAD":
        marks = [(stratum, 0.0) for stratum in groups.categories]
    elif x == "TIME" and is_dose(records).any():
        doses = _dose_times(records)
        for stratum in groups.categories:
            subjects = records["subject"].iloc[rows[groups == stratum]].unique()
            counts = doses.loc[doses["subject"].isin(subjects), "TIME"].value_counts()
            times = sorted(counts.index[counts > len(subjects) / 2])
            marks += [(stratum, time) for time in times if len(times) <= _MAX_DOSE_MARKS]
    edges = bins.groupby("stratum").agg(low=("bin_lo", "min"), high=("bin_hi", "max"))
    found = pd.DataFrame(marks, columns=["stratum", "x"])
    low, high = (found["stratum"].map(edges[side]) for side in ("low", "high"))
    return found[found["x"].between(low - (high - low) / 5, high)].reset_index(drop=True)
