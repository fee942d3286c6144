"""Tables that describe a data set before any model: its columns, sampling days and regimens."""

import numpy as np
import pandas as pd

from pkvpc.errors import DataError
from pkvpc.evaluation.groups import groups
from pkvpc.evaluation.sampling import NominalTimes, all_assays, doses
from pkvpc.model.units import hours_in
from pkvpc.run.data_only import DataRun
from pkvpc.run.endpoints import Endpoint
from pkvpc.settings.growth import YEARS, age_unit

BEFORE = "Pre-dose"
_MOST_DAYS = 8


def days_per_unit(run: DataRun) -> float | None:
    """Return the days in one unit of TIME, by its unit in the settings; None if it has none."""
    unit = (run.settings.column("TIME").unit or "").partition(" ")[0]
    if hours := hours_in(unit):
        return hours / 24
    longer = age_unit(unit)
    return YEARS[longer] / YEARS["days"] if longer else None


def study_day(run: DataRun, elapsed: pd.Series) -> pd.Series:
    """Number the days from 1, given the time since the first dose, which by default is in hours."""
    return np.floor(elapsed * (days_per_unit(run) or 1 / 24) + 1e-9) + 1


def column_summary(run: DataRun) -> pd.DataFrame:
    """Count each column's `missing`, `zero`, `negative` and `distinct` values, with its range.

    A missing value is a null field or a missing-value code. A column of words has no range.
    """
    rows = []
    for name in (name for name in run.data_items if name in run.values):
        entry = run.settings.column(name)
        given = run.values[name].mask(run.values[name].isin(entry.missing_codes))
        numbers = given[:0] if run.table and name in run.table.categories else given
        rows.append(
            {
                "column": name,
                "missing": given.isna().sum(),
                "zero": (numbers == 0).sum(),
                "negative": (numbers < 0).sum(),
                "distinct": given.nunique(),
                "min": numbers.min(),
                "max": numbers.max(),
            }
        )
    return pd.DataFrame(rows)


def samples_by_day(run: DataRun, endpoint: Endpoint) -> pd.DataFrame:
    """Count the `subjects`, `samples` and `blq` samples by study, dose and `day`.

    Days count from the first dose of a subject or a period. Beyond `_MOST_DAYS` of them, the
    neighbouring days are counted together.
    """
    if "TIME" not in run.records:
        raise DataError("The data have no TIME item.", remedy="Days need one in $INPUT.")
    by = groups(run)
    frame = all_assays(run, endpoint).join(by, on="subject")
    day = study_day(run, frame["elapsed"]).clip(lower=1).mask(frame["predose"], 0)
    frame = frame.assign(day=_day_ranges(day))
    parts = frame.groupby([*by.columns, "day"], observed=True)
    counts = parts.agg(subjects=("subject", "nunique"), samples=("blq", "size"), blq=("blq", "sum"))
    return counts.reset_index()


def _day_ranges(day: pd.Series) -> pd.Series:
    """Name each sample's day, or the range of days that it is counted under."""
    days = np.sort(day[day > 0].unique())
    if len(days) <= _MOST_DAYS:
        starts = days
    else:  # the first day stands alone, and the others share the ranges evenly
        later = day[day > days[0]].quantile(
            np.linspace(0, 1, _MOST_DAYS)[:-1], interpolation="lower"
        )
        starts = np.unique([days[0], *later])
    place = pd.Series(np.searchsorted(starts, day, side="right"), day.index)
    ends = day.groupby(place).agg(["min", "max"])
    names = {
        at: BEFORE if at == 0 else f"{low:.0f}" if low == high else f"{low:.0f} to {high:.0f}"
        for at, low, high in ends.itertuples()
    }
    return place.map(names).astype(pd.CategoricalDtype(list(names.values())))


def regimens(run: DataRun) -> pd.DataFrame:
    """Summarise the dosing histories by study and dose group.

    A row has the number of `subjects`, the range of the amounts and of the doses per subject, the
    median `interval` between doses, and the numbers of subjects whose amount `changed` and who had
    a `gap` of over 1.5 times their own usual interval.
    """
    given, by = doses(run), groups(run)
    given = given.groupby(["subject", "period", "TIME"], as_index=False).agg(
        {"AMT": "sum", "SS": "max", "II": "max"}
    )
    given["interval"] = given.groupby("period")["TIME"].diff().mask(given["SS"] > 0, given["II"])
    own = given.groupby("subject").agg(
        n=("AMT", "size"),
        lowest=("AMT", "min"),
        highest=("AMT", "max"),
        interval=("interval", "median"),
        longest=("interval", "max"),
        steady=("SS", "max"),
    )
    own = own.assign(
        changed=own["highest"] > 1.001 * own["lowest"],
        gap=own["longest"] > 1.5 * own["interval"],
        steady=own["steady"] > 0,
    )
    keys = list(by.columns) or ["Group"]
    parts = own.join(by).assign(Group="All").groupby(keys, observed=True)
    return parts.agg(
        subjects=("n", "size"),
        lowest=("lowest", "min"),
        highest=("highest", "max"),
        median=("n", "median"),
        min=("n", "min"),
        max=("n", "max"),
        interval=("interval", "median"),
        changed=("changed", "sum"),
        gap=("gap", "sum"),
        steady=("steady", "sum"),
    ).reset_index()


def dosing_histories(run: DataRun, *, most: int) -> pd.DataFrame:
    """List the doses and samples of up to `most` subjects, with each `event`'s ID, TIME and AMT.

    Subjects are chosen so that each distinct history of doses is there before any is repeated.
    """
    given, records = doses(run), run.records
    signature = pd.util.hash_pandas_object(given[["TIME", "AMT"]].round(), index=False)
    history = signature.groupby(given["subject"]).sum()
    place = history.groupby(history).cumcount()
    spread = np.arange(len(place)) * (np.sqrt(5) - 1) / 2 % 1  # so not just the first study
    chosen = np.sort(place.index[np.lexsort((spread, place))][:most])
    sampled = records.loc[records["MDV"] == 0, ["subject", "TIME"]].drop_duplicates()
    events = pd.concat(
        [given[["subject", "TIME", "AMT"]].assign(event="dose"), sampled.assign(event="sample")]
    )
    events = events[events["subject"].isin(chosen)]
    events.insert(0, "ID", events["subject"].map(run.ids))
    return events.sort_values(["subject", "TIME"], kind="stable", ignore_index=True)


def time_deviations(nominal: NominalTimes) -> pd.DataFrame:
    """Summarise actual less planned time at each `nominal` time: `n`, `median`, `min` and `max`."""
    late = nominal.frame["actual"] - nominal.frame["nominal"]
    found = late.groupby(nominal.frame["nominal"]).agg(["size", "median", "min", "max"])
    return found.rename(columns={"size": "n"}).reset_index()
