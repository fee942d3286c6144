"""When doses were given, ADDL counted, and the time since the last one."""

from pathlib import Path

import numpy as np
import pandas as pd

from pkvpc.errors import DataError
from pkvpc.nonmem.dataset.events import item

MAX_DOSES = 20_000_000


def is_dose(records: pd.DataFrame) -> pd.Series:
    """Which records give a dose."""
    return records["EVID"].isin([1, 4])


def check_doses(records: pd.DataFrame, file: Path | None = None) -> None:
    """Refuse records whose ADDL implies more doses than a study can have."""
    if item(records, "ADDL")[is_dose(records) & (item(records, "II") > 0)].sum() > MAX_DOSES:
        raise DataError(
            f"ADDL implies over {MAX_DOSES:,} doses, the most that pkvpc expands.",
            remedy="Check that $INPUT names the columns in the data set's order.",
            file=file,
        )


def additional_doses(records: pd.DataFrame) -> pd.DataFrame:
    """The doses that ADDL implies: `subject`, `period` and TIME, in order of time.

    A period ends at a reset, and a new steady state cancels the doses still to come.
    """
    check_doses(records)
    events = item(records, ["subject", "TIME", "II", "ADDL"]).assign(period=periods(records))
    replaced = events["TIME"].where(is_dose(records) & item(records, "SS").isin([1, 3]))
    by_period = events["period"]
    events["until"] = replaced.groupby(by_period).shift(-1).groupby(by_period).bfill()
    trains = events[is_dose(records) & (events["ADDL"] >= 1) & (events["II"] > 0)]
    doses = trains.loc[trains.index.repeat(trains["ADDL"].astype(int))]
    nth = doses.groupby(level=0).cumcount() + 1
    # Rounded, so that 3 × 0.1 lands on a sample at 0.3.
    doses = doses.assign(TIME=(doses["TIME"] + nth * doses["II"]).round(9))
    given = doses[~(doses["TIME"] >= doses["until"])]
    return given[["subject", "period", "TIME"]].sort_values("TIME").reset_index(drop=True)


def time_after_dose(records: pd.DataFrame) -> pd.Series:
    """Time since the last dose; up to 0 before the first dose, and NaN where none is given.

    Records at one time count in file order, and a sample at the time of an ADDL dose is a trough.
    """
    period, time = periods(records), records["TIME"]
    dosed = time.where(is_dose(records)).groupby(period)
    samples = pd.DataFrame({"period": period, "TIME": time}).sort_values("TIME", kind="stable")
    doses = additional_doses(records)[["period", "TIME"]]
    implied = pd.merge_asof(
        samples, doses.assign(last=doses["TIME"]), "TIME", by="period", allow_exact_matches=False
    ).set_axis(samples.index)["last"]
    last = np.fmax(dosed.ffill(), implied.sort_index())
    return (time - last.fillna(dosed.bfill())).round(9)


def periods(records: pd.DataFrame) -> pd.Series:
    """A number for each stretch of records within one subject and between resets."""
    return (records["subject"].diff().ne(0) | records["EVID"].isin([3, 4])).cumsum()
