"""Fitting a VPC's bands and points to a linear or a logarithmic y axis."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pkvpc.formatting import counted, listed
from pkvpc.stats.axes import needs_log_axis
from pkvpc.stats.bins import Floats
from pkvpc.stats.vpc import LEVELS

# How far past the observed percentiles each part may take the axis, in multiples of their range.
_MEDIAN_REACH, _LINE_REACH, _BAND_REACH, _POINT_REACH = 4.0, 1.0, 0.8, 0.5
_LOG_SHARE = 0.5  # of those reaches, on a log axis
_MARGIN, _ROOM = 0.005, 0.05
_LEAST_FILLED = 0.35  # of a shared log axis: a stratum that spans less is pressed flat
_MOST_DECADES = 6
_STEEP = 2.5  # decades of the observed medians, beyond which bands that reach zero do not count


@dataclass(frozen=True, eq=False)
class AxisView:
    """The parts of a VPC that are drawn on one y axis, in the units of measurement.

    Attributes
    ----------
    bands
        The VPC's bands, cut off at the limits of quantification. ``sim_end`` is ``sim_mid`` clipped
        to those, for use as the edge of an area. Rows with one ``curve`` are joined. On a log
        axis, a value that is not positive is put below the axis.
    points
        The observations that fit on the axis.
    limits
        The ``stratum``, ``name`` and ``y`` of each line that marks the LLOQ or ULOQ.
    ends
        The lower and the upper end of the axis, or of all the strata's axes together.
    n_not_positive
        The number of observations left off a log axis because they are not positive.
    n_far
        The number left off because they lie far from the curves, in either direction.
    n_cut
        The number of bands that run off the axis.
    n_lines_off
        The number of observed percentiles that a log axis cannot show.
    n_hidden_bins
        The number of late bins that are not drawn, as nearly all their samples are censored.
    own_ends
        If each ``stratum`` has an axis of its own, the ``y`` of its two ends, with their margins.
    """

    bands: pd.DataFrame
    points: pd.DataFrame
    limits: pd.DataFrame
    ends: tuple[float, float]
    n_not_positive: int
    n_far: int
    n_cut: int
    n_lines_off: int
    n_hidden_bins: int = 0
    own_ends: pd.DataFrame | None = None

    def notes(self, *, points: bool) -> list[str]:
        """Sentences on what the axis cuts off, and on any `points` that it cannot show."""
        off = []
        if points and (n := self.n_far + self.n_not_positive):
            zeros = f"{self.n_not_positive:,} of them ≤ 0; " if self.n_not_positive else ""
            off.append(f"{counted(n, 'observation')} ({zeros}counted in the percentiles)")
        if self.n_lines_off:
            off.append(f"{counted(self.n_lines_off, 'observed percentile')}")
        if self.n_cut:
            off.append(f"part of {counted(self.n_cut, 'interval')}")
        found = [f"Beyond the axes: {listed(off)}."] if off else []
        if self.n_hidden_bins:
            bins = counted(self.n_hidden_bins, "late bin")
            found.append(f"Not drawn: {bins} with fewer than 3 quantified observations.")
        return found


def suits_log_best(bands: pd.DataFrame) -> bool:
    """Whether a linear axis would flatten most strata's `bands`, and a log axis loses little.

    It loses much if many percentiles or bands reach zero, or if the lowest percentile alone spans
    so many decades that the others are squeezed together. Where the observed medians span several
    decades, bands that reach zero are cut off instead, if the simulated medians stay positive.
    """
    medians, positive = bands[bands["stat"] == "p50"], bands[bands["obs"] > 0]
    if (bands["obs"] <= 0).mean() > 0.1:
        return False
    highest = positive["obs"].max()
    decades = np.log10(highest / positive.loc[positive["stat"] == "p50", "obs"].min())
    is_squeezed = np.log10(highest / positive["obs"].min()) > 4 * decades
    lowest = [medians["sim_lo"], bands["sim_lo"]] if decades < _STEEP else [medians["sim_mid"]]
    if is_squeezed or any((values <= 0).mean() > 0.2 for values in lowest):
        return False
    if decades < 1.5 and (bands["obs"] <= 0).any():
        return False
    if _outgrows_linear_axis(bands):
        return True
    tops = 1.15 * bands.groupby("stratum")["obs"].max()
    if tops.max() > 10 * tops.min() and fill_a_shared_axis(bands, log_y=False):
        return True
    flat = [
        needs_log_axis(rows["x"].to_numpy(), rows["obs"].to_numpy(), tops[stratum])
        for stratum, rows in medians.groupby("stratum")
    ]
    return 2 * sum(flat) >= len(flat)


def _outgrows_linear_axis(bands: pd.DataFrame) -> bool:
    """Whether the bands are all positive, and so skewed that many would leave a linear axis."""
    top = bands["obs"].max() + _BAND_REACH * np.ptp(bands["obs"].dropna())
    highest = bands.groupby(["stratum", "bin"])["sim_hi"].max()
    is_skewed = (bands["sim_lo"] > 0).all() and bands["obs"].max() > 10 * bands["obs"].min()
    return bool(is_skewed and (highest > top).mean() >= 1 / 3)


def view_of(
    bands: pd.DataFrame,
    points: pd.DataFrame,
    *,
    lloq: float | None,
    uloq: float | None,
    log_y: bool,
    x_ends: tuple[float, float],
) -> AxisView:
    """Cut a VPC's `bands` off at `lloq` and `uloq`, and drop `points` that the axes cannot show."""
    least, most = -np.inf if lloq is None else lloq, np.inf if uloq is None else uloq
    within = (bands["sim_hi"] >= least) & (bands["sim_lo"] <= most)
    bands = bands.assign(
        sim_lo=bands["sim_lo"].clip(lower=least).where(within),
        sim_end=bands["sim_mid"].clip(least, most),
        sim_mid=bands["sim_mid"].where(bands["sim_mid"].between(least, most)),
        sim_hi=bands["sim_hi"].clip(upper=most).where(within),
    )
    y, is_in_time = points["y"], points["x"].between(*x_ends)
    low, high = _ends(bands, y[is_in_time], [least, most], log_y=log_y)
    not_positive = (y <= 0) & log_y
    drawn = y.between(low, high) & is_in_time
    cut = (bands["sim_lo"] < low) | (bands["sim_hi"] > high)
    lines_off = (bands["obs"] < low) & log_y
    if log_y:
        names = [*LEVELS, "sim_end"]
        bands[names] = bands[names].mask(bands[names] <= 0, low * (low / high) ** 0.25)
    lines = [(name, at) for name, at in (("LLOQ", least), ("ULOQ", most)) if low <= at <= high]
    rows = [(stratum, *line) for stratum in bands["stratum"].unique() for line in lines]
    limits = pd.DataFrame(rows, columns=["stratum", "name", "y"]).astype({"y": float})
    counts = (int(each.sum()) for each in (not_positive, ~drawn & ~not_positive, cut, lines_off))
    return AxisView(bands, points[drawn], limits, (low, high), *counts)


def stratum_by_stratum(views: Sequence[AxisView], *, log_y: bool) -> AxisView:
    """Join the `views` of strata that each have an axis of their own.

    Such axes cannot be zoomed, so each stratum's bands are cut off at its own ends.
    """
    bands, own_ends = [], []
    for view in views:
        ends = np.log10(view.ends) if log_y else np.array(view.ends)
        ends = ends + np.ptp(ends) * np.array([-_ROOM, _ROOM])
        ends = 10**ends if log_y else ends
        bands.append(view.bands.assign(**view.bands[[*LEVELS, "sim_end"]].clip(*ends)))
        own_ends += [(view.bands["stratum"].iloc[0], end) for end in ends]
    counts = ("n_not_positive", "n_far", "n_cut", "n_lines_off")
    return AxisView(
        pd.concat(bands),
        pd.concat(view.points for view in views),
        pd.concat(view.limits for view in views),
        (min(view.ends[0] for view in views), max(view.ends[1] for view in views)),
        **{name: sum(getattr(view, name) for view in views) for name in counts},
        own_ends=pd.DataFrame(own_ends, columns=["stratum", "y"]),
    )


def fill_a_shared_axis(bands: pd.DataFrame, *, log_y: bool) -> bool:
    """Whether each stratum's `bands` would fill enough of a y axis that they all share."""
    strata = bands.groupby("stratum")
    if not log_y:
        tops = strata["sim_hi"].max().abs()
        return not tops.min() < tops.max() / 4
    values = bands[["obs", "sim_mid"]]
    logs = np.log10(values.where(values > 0)).groupby(bands["stratum"])
    low, high = logs.min().min(axis="columns"), logs.max().max(axis="columns")
    return not (high - low).min() < _LEAST_FILLED * (high.max() - low.min())


def _ends(
    bands: pd.DataFrame, y: pd.Series, limits: list[float], *, log_y: bool
) -> tuple[float, float]:
    """Choose the ends of the axis: all observed percentiles fit, and whatever lies near them.

    A log axis that would span over seven decades keeps the top six.

    The simulated median may lie far off, since that is a misfit to be seen. Outer percentiles,
    their bands and single observations get less and less room, so that no wild one flattens the
    rest.
    """

    def scaled(values: pd.Series | pd.DataFrame) -> Floats:
        found = values.to_numpy(dtype=float).ravel()
        found = found[np.isfinite(found)]
        return np.log10(found[found > 0]) if log_y else found

    observed = scaled(bands["obs"])
    if (bands["stat"] == "p50").all():  # the points then show the spread in place of percentiles
        observed = np.concatenate([observed, scaled(y), scaled(bands["sim_hi"])])
    if len(np.unique(observed)) < 2:
        observed = np.concatenate([observed, scaled(bands[LEVELS]), scaled(y)])
    low, high = (observed.min(), observed.max()) if len(observed) else (0.0, 1.0)
    typical = scaled(
        bands["sim_hi"] / bands["sim_lo"] if log_y else bands["sim_hi"] - bands["sim_lo"]
    )
    span = max(high - low, np.median(typical) if len(typical) else 0) or 1.0
    span *= _LOG_SHARE if log_y else 1

    def widened(values: Floats, reach: float) -> tuple[float, float]:
        near = values[(values >= low - reach * span) & (values <= high + reach * span)]
        return near.min(initial=low), near.max(initial=high)

    low, high = widened(scaled(bands.loc[bands["stat"] == "p50", "sim_mid"]), _MEDIAN_REACH)
    span = max(span, (high - low) * (_LOG_SHARE if log_y else 1))
    low, high = widened(scaled(bands["sim_mid"]), _LINE_REACH)
    span = (high - low) * (_LOG_SHARE if log_y else 1) or span
    edges = scaled(bands[["sim_lo", "sim_hi"]])
    lowest, highest = widened(edges, _BAND_REACH)
    most = max(len(edges) / 10, 3)
    reached = [
        # Where a percentile's band runs off the axis in most bins anyway, room for it is wasted.
        low if (edges < lowest).sum() > most else lowest,
        high if (edges > highest).sum() > most else highest,
        *widened(scaled(pd.concat([y, pd.Series(limits)])), _POINT_REACH),
    ]
    if log_y and np.ptp(reached) > _MOST_DECADES + 1:  # far wider than the range of any assay
        reached = [max(reached) - _MOST_DECADES, max(reached)]
    margin = _MARGIN * (np.ptp(reached) or span)
    low, high = min(reached) - margin, max(reached) + margin
    return (10**low, 10**high) if log_y else (low, high)
