"""Laying out a VPC along x: the ends of the axis, its scale, and where the curves break."""

import numpy as np
import pandas as pd

from pkvpc.stats.stretches import NARROW, sampling_periods

_FEWEST_QUANTIFIED = 3  # in a late bin, for its percentiles to be drawn
_BARE = 1 / 4  # of the curves' length: how far the axis may run on beyond the outer bins' places
_START = 1 / 28  # of a linear axis: four bins, or two with many of the samples, crowd this part
_CROWD, _MANY = 4, 0.3
_BULK, _MOST = 1 / 6, 0.7  # nor is there room for four bins with most of the samples in this part
_MOST_WINDOWS, _MOSTLY_EMPTY = 3, 0.4
_PROFILE = 3  # the fewest bins that make a profile of its own


def up_to_last_quantified(bands: pd.DataFrame, fractions: pd.DataFrame) -> pd.Series:
    """Mark the rows of `bands` up to each stratum's last bin with three quantified observations.

    `fractions` are the fractions censored. A stratum with no such bin keeps all its rows.
    """
    bins = fractions.groupby(["stratum", "bin"], as_index=False).agg({"n": "first", "obs": "sum"})
    enough = bins[(bins["n"] * (1 - bins["obs"])).round() >= _FEWEST_QUANTIFIED]
    return ~(bands["bin"] > bands["stratum"].map(enough.groupby("stratum")["bin"].max()))


def start_of(bands: pd.DataFrame, x: pd.Series) -> float:
    """Return the start of the x axis: the first observed `x` that is not far before the first bin.

    Nothing after 0 is cut off, and nothing at all if a stratum has only one bin.
    """
    if _has_lone_bin(bands):
        return float(bands["bin_lo"].min())
    first = bands["x"].min()
    return float(min(first, x[x >= min(first - _BARE * np.ptp(bands["x"]), 0)].min()))


def end_of(bands: pd.DataFrame, x: pd.Series) -> float:
    """Return the end of the x axis: the last observed `x` that is not far past the last bin.

    If a stratum has only one bin, the axis runs to the highest bin edge.
    """
    last, length = bands["x"].max(), np.ptp(bands["x"])
    if _has_lone_bin(bands):
        return float(bands["bin_hi"].max())
    return float(max(last, x[x <= last + _BARE * length].max()))


def _has_lone_bin(bands: pd.DataFrame) -> bool:
    """Whether a stratum has only one bin, which is drawn from edge to edge."""
    return not bands.duplicated(["stratum", "stat"], keep=False).all()


def is_crowded_at_start(bands: pd.DataFrame, end: float) -> bool:
    """Whether a linear axis up to `end` would press a stratum's early bins into its start.

    Three or more strata stand in narrow panels, which have less room.
    """
    bins = bands[bands["stat"] == "p50"]

    def before(fraction: float) -> tuple[pd.Series, pd.Series]:
        early = bins[bins["x"] <= fraction * end].groupby("stratum")["n"].agg(["size", "sum"])
        return early["size"], early["sum"] / bins.groupby("stratum")["n"].sum()[early.index]

    n, share = before(_START)
    n_narrow, _ = before(_START * (2.5 if bins["stratum"].nunique() > 2 else 1))
    n_wide, most = before(_BULK)
    return bool(
        ((n > 1) & (share >= _MANY)).any()
        or (n_narrow >= _CROWD).any()
        or ((n_wide >= _CROWD) & (most >= _MOST)).any()
    )


def windows(bands: pd.DataFrame, x: pd.Series) -> list[tuple[float, float]]:
    """Find the ends of two or three sampled profiles that leave most of the axis empty.

    Each deserves a panel, as day 1 and the steady state do. The list is empty if there are none.
    """
    bins = bands[bands["stat"] == "p50"]
    after_gap = (bins["x"].diff() > np.ptp(bins["x"]) / 2).cumsum().to_numpy()
    periods = sampling_periods(bins["x"].to_numpy()) + after_gap
    profiles = bins.groupby(periods)["x"].agg(["min", "max", "size"])
    lengths = profiles["max"] - profiles["min"]
    fewest = 2 if after_gap.any() else _PROFILE
    are_profiles = 1 < len(profiles) <= _MOST_WINDOWS and profiles["size"].min() >= fewest
    if not are_profiles or lengths.sum() > _MOSTLY_EMPTY * np.ptp(bins["x"]):
        return []
    near = zip(profiles["min"] - lengths / 2, profiles["max"] + lengths / 2, strict=True)
    inside = [x[x.between(*ends)] for ends in near]
    return [
        (min(each.min(), first), max(each.max(), last))
        for each, first, last in zip(inside, profiles["min"], profiles["max"], strict=True)
    ]


def joined(bands: pd.DataFrame, *, by_profile: bool) -> pd.DataFrame:
    """Add the column ``curve``, whose equal values mark the bins to join.

    With `by_profile`, no line crosses the gap between two sampled profiles, such as those of day 1
    and day 14.
    """
    period = pd.Series(0, index=bands.index)
    if by_profile:
        for _, rows in bands.groupby("stratum"):
            numbers = sampling_periods(rows["x"].to_numpy())
            if rows["x"].groupby(numbers).nunique().min() >= _PROFILE:
                period[rows.index] = numbers
    return bands.assign(curve=bands["stat"] + " " + period.astype(str))


def broken_at_gaps(knots: pd.DataFrame) -> pd.DataFrame:
    """Break the curves of a binless VPC where no samples were taken, by adding a column ``curve``.

    There is a curve for each percentile and sampling period. A period that is too narrow to be
    seen, such as a single visit, is widened a little.
    """
    parts = []
    for _, stratum in knots.groupby("stratum", sort=False, observed=True):
        x = stratum["x"].to_numpy()
        least = NARROW * np.ptp(x)
        for number, rows in stratum.groupby(sampling_periods(x)):
            first, last = rows["x"].min(), rows["x"].max()
            pieces = [rows]
            if (margin := (least - (last - first)) / 2) > 0:
                pieces.insert(0, rows[rows["x"] == first].assign(x=max(first - margin, x.min())))
                pieces.append(rows[rows["x"] == last].assign(x=last + margin))
            parts += [piece.assign(curve=piece["stat"] + f" {number}") for piece in pieces]
    return pd.concat(parts, ignore_index=True)
