"""Divide the prediction curves of individual fits into unbroken lines, called strokes.

A stroke ends where a prediction is missing or leaves a log axis. Joining what lies on either side
would draw a line that the model does not predict.
"""

import numpy as np
import pandas as pd

_COLUMNS = ["panel", "segment", "kind", "TIME", "y", "stroke"]


def log_floors(points: pd.DataFrame) -> pd.Series:
    """Return the lowest value that each `panel` shows on a log axis.

    A curve that starts from zero, or a long washout, would take the axis far below the samples.
    """
    points = points[points["DV"] > 0]
    at_samples = points.filter(["DV", "IPRED"]).clip(lower=points["DV"] / 10, axis="index")
    lowest = at_samples.min(axis="columns").groupby(points["panel"], observed=False).min()
    return lowest.fillna(0) / 4


def strokes(lines: pd.DataFrame, floors: pd.Series | None = None) -> pd.DataFrame:
    """List the points to draw, in order, each with its `kind`, its value `y` and its `stroke`.

    Parameters
    ----------
    lines
        PRED, IPRED or both, by `panel`, `course`, `segment` and TIME. No stroke leaves its course
        or its segment.
    floors
        For a log axis, the value at which each panel's curves are clipped.
    """
    curve = ["kind", "course", "segment"]
    kinds = [name for name in ("IPRED", "PRED") if name in lines]
    rows = lines.melt(["panel", "course", "segment", "TIME"], kinds, "kind", "y")
    rows = rows.sort_values([*curve, "TIME"], kind="stable", ignore_index=True)
    rows["curve"] = rows.groupby(curve).ngroup()
    if floors is not None:
        rows = _clipped(rows.assign(floor=floors[rows["panel"]].to_numpy()))
    is_omitted = rows["y"].isna()
    rows["stroke"] = (is_omitted | rows["curve"].diff().ne(0)).cumsum()
    return rows.loc[~is_omitted, _COLUMNS]


def _clipped(rows: pd.DataFrame) -> pd.DataFrame:
    """Blank the values under their `floor`, and add a point wherever a curve crosses it."""
    is_under = rows["y"] <= rows["floor"]
    shown = rows.assign(y=rows["y"].mask(is_under))
    parts = [shown]
    for step in (-1, 1):
        beside = shown.groupby("curve")[["TIME", "y"]].shift(-step)
        crosses = is_under & beside["y"].notna() & (rows["floor"] > 0)
        under, over = rows[crosses], beside[crosses]
        # The line is straight on the log axis, where zero lies infinitely far below.
        with np.errstate(divide="ignore"):
            part = np.log(under["floor"] / over["y"]) / np.log(under["y"].clip(lower=0) / over["y"])
        time = over["TIME"] + part * (under["TIME"] - over["TIME"])
        parts.append(under.assign(TIME=time, y=under["floor"]).set_axis(under.index + step / 3))
    return pd.concat(parts).sort_index(ignore_index=True)
