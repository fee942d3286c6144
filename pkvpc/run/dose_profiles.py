"""Which dose each sample follows."""

import numpy as np
import pandas as pd

from pkvpc.errors import DataError
from pkvpc.nonmem.dataset.columns import refuse_rows
from pkvpc.nonmem.dataset.events import item
from pkvpc.run.doses import additional_doses, is_dose, periods, time_after_dose


def samples_by_dose(records: pd.DataFrame) -> pd.DataFrame:
    """Each sample's `row`, `value` and time `since` its dose, with what `_doses` says of that.

    The last sample before a dose also starts that dose's profile.
    """
    records = records.assign(period=periods(records), row=records.index)
    doses = _doses(records)
    is_below = item(records, "BLQ").eq(1)
    since = time_after_dose(records).fillna(records["TIME"])
    samples = records[["period", "row", "TIME"]].assign(
        since=since,
        value=records["DV"].mask(is_below, 0),
        dose_time=(records["TIME"] - since).round(6),
    )[records["EVID"].eq(0) & (records["MDV"].eq(0) | is_below)]
    if samples.empty:
        raise DataError("There are no samples.", remedy="Check DV, MDV and EVID.")
    ahead = pd.merge_asof(
        samples.drop(columns="dose_time").sort_values("TIME", kind="stable"),
        doses[["period", "dose_time"]].sort_values("dose_time"),
        left_on="TIME",
        right_on="dose_time",
        by="period",
        direction="forward",
    )
    # It counts where it lies within the last twentieth of the time since the dose before.
    troughs = ahead[
        (ahead["dose_time"] - ahead["TIME"] <= ahead["since"] / 20) & (ahead["since"] > 0)
    ]
    taken = pd.concat([troughs.assign(since=0.0), samples.assign(since=samples["since"].clip(0))])
    taken = taken.sort_values("row", kind="stable")
    latest = (
        taken["TIME"]
        .where(taken["since"] == 0)
        .groupby([taken["period"].to_numpy(), taken["dose_time"].to_numpy()])
        .transform("max")
    )
    taken = taken[(taken["since"] > 0) | (taken["TIME"] == latest)]
    taken = taken[taken.groupby(["period", "dose_time"])["since"].transform("max") > 0]
    taken = taken.merge(doses, how="left", on=["period", "dose_time"]).set_axis(
        taken["row"].to_numpy()
    )
    stated = records["DOSE"].where(records["DOSE"] > 0) if "DOSE" in records else np.nan
    return taken.assign(
        dose=taken["dose"].fillna(pd.Series(stated, records.index)),
        duration=taken["duration"].fillna(0),
        is_steady=taken["is_steady"].eq(True),
    )


def _doses(records: pd.DataFrame) -> pd.DataFrame:
    """`dose`, `duration` and `tau` by `period` and `dose_time`. Doses at one time are added up.

    `is_steady` is what SS says, and `dosed_for` the time since the first of the period's `n_doses`.
    """
    given = item(records, ["period", "TIME", "AMT", "RATE", "II", "SS"])[is_dose(records)]
    refuse_rows(item(records, "RATE") < 0, "RATE is modelled", "Give the infusion's real rate.")
    trains = given[item(records, "ADDL")[given.index] > 0].sort_values("TIME")
    implied = additional_doses(records)[["period", "TIME"]]
    if len(implied):
        given = pd.concat(
            [given, pd.merge_asof(implied, trains, "TIME", by="period").assign(SS=-1)]
        )
    doses = given.assign(
        dose_time=given["TIME"].round(6),
        duration=(given["AMT"] / given["RATE"]).where(given["RATE"] > 0, 0),
        tau=given["II"].where((given["SS"] != 0) & (given["II"] > 0)),
        is_steady=given["SS"] > 0,
    ).groupby(["period", "dose_time"], as_index=False)
    merged = doses.agg(
        dose=("AMT", "sum"),
        duration=("duration", "max"),
        tau=("tau", "max"),
        is_steady=("is_steady", "max"),
    )
    times = merged.groupby("period")["dose_time"]
    return merged.assign(
        dosed_for=merged["dose_time"] - times.transform("min"), n_doses=times.transform("size")
    )
