"""The statistics of a visual predictive check (Bergstrand et al., AAPS J 2011;13:143-151).

`plan_vpc` settles everything that depends on the observations alone. The plan then reduces each
batch of replicates to its percentiles, so simulations can stream through any number of plans.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pkvpc.errors import DataError
from pkvpc.formatting import counted, listed, plain
from pkvpc.settings.vpc import VpcOptions
from pkvpc.stats.bins import ENOUGH, Floats, Indices, assign_bins, automatic_edges
from pkvpc.stats.censoring import Censoring

INCOMPLETE = "with no value of DV, x or a stratifier"
OUTSIDE = "outside the bins"
NO_PREDICTION = "with no finite prediction"
AT_BOUND = "with a prediction of {}, which cannot be corrected"


@dataclass(frozen=True, eq=False)
class VpcStatistics:
    """Observed percentiles and the intervals in which the model expects them.

    `bands` has a row per stratum, bin and percentile: ``stratum, bin, bin_lo, bin_hi, n, x, stat,
    obs, sim_lo, sim_mid, sim_hi``. ``x`` is the bin's median, and ``sim_mid`` the median of the
    replicates' percentiles. `blq` has the same columns for each bin's fraction censored, if there
    is a limit. Censored values count in ``n``; they count in the percentiles if `ranked`. `points`
    has ``stratum, x, y`` of each uncensored observation used, after correction. `left_out` counts
    the unused ones by reason.
    """

    bands: pd.DataFrame
    blq: pd.DataFrame | None
    ranked: bool
    points: pd.DataFrame
    percentiles: tuple[float, float, float]
    ci: float
    n_replicates: int
    left_out: Mapping[str, int]

    @property
    def enough_in_a_bin(self) -> int:
        """The fewest values that put one beyond each outer percentile."""
        return round(100 / self.percentiles[0])

    @property
    def n_thin_bins(self) -> int:
        n = self.bands["n"].to_numpy()[:: len(self.percentiles)]
        if self.blq is not None and not self.ranked:
            n = np.round(n * (1 - self.blq["obs"].to_numpy()))
        return int((n < self.enough_in_a_bin).sum())

    @property
    def outside(self) -> pd.Series:
        """For each row of `bands`, whether the observed percentile lies outside its band."""
        return outside(self.bands)


def outside(bands: pd.DataFrame) -> pd.Series:
    """For each row, whether ``obs`` is known to lie outside its band."""
    return (bands["obs"] < bands["sim_lo"]) | (bands["obs"] > bands["sim_hi"])


@dataclass(frozen=True, eq=False)
class VpcPlan:
    """The observations `used`, sorted by stratum and bin, and the correction of each."""

    used: Indices
    bins: pd.DataFrame
    scale: Floats
    shift: Floats
    x: Floats
    dv: Floats
    censoring: Censoring | None
    ranked: bool
    percentiles: tuple[float, float, float]
    ci: float
    left_out: Mapping[str, int]

    def reduce(self, values: Floats) -> Floats:
        """Values of the observations `used`, a row per replicate, as (replicates, bins, 3).

        With a limit, each bin's fraction censored follows its three percentiles.
        """
        if not np.isfinite(values).all():
            raise self._not_finite(values)
        corrected = values * self.scale
        corrected += self.shift
        if self.censoring is None:
            return self._percentiles(corrected, self._n[None])
        lloq = self.censoring.lloq
        # Under the lowest limit, a censored value ranks below every uncensored one.
        return self._censored(corrected, values < lloq, np.minimum(corrected, lloq.min()))

    def summarise(self, reduced: Iterable[Floats]) -> VpcStatistics:
        """The result, from what `reduce` gave for each batch of replicates."""
        simulated = np.concatenate(list(reduced))
        y = self.dv * self.scale + self.shift
        below = self.censoring.below if self.censoring else np.zeros(len(y), dtype=bool)
        observed = self._censored(y[None], below[None], -np.inf)[0]
        names = [f"p{plain(percentile)}" for percentile in self.percentiles]
        strata = self.bins["stratum"].repeat(self.bins["n"]).to_numpy()
        points = pd.DataFrame({"stratum": strata, "x": self.x, "y": y})[~below]
        return VpcStatistics(
            bands=self._bands(names, observed[:, :3], simulated[..., :3]),
            blq=self.censoring and self._bands(["frac_blq"], observed[:, 3:], simulated[..., 3:]),
            ranked=self.ranked,
            points=points.reset_index(drop=True),
            percentiles=self.percentiles,
            ci=self.ci,
            n_replicates=len(simulated),
            left_out=self.left_out,
        )

    @cached_property
    def _n(self) -> Indices:
        return self.bins["n"].to_numpy()

    @cached_property
    def _bounds(self) -> Indices:
        return np.append(0, np.cumsum(self._n))

    def _censored(self, values: Floats, below: NDArray[np.bool_], lowest: Floats | float) -> Floats:
        """Percentiles with the values `below` ranked `lowest` or left out, and their share."""
        n_below = np.add.reduceat(below, self._bounds[:-1], axis=1, dtype=np.intp)
        if self.ranked:
            found = self._percentiles(np.where(below, lowest, values), self._n[None])
        else:
            found = self._percentiles(np.where(below, np.inf, values), self._n - n_below)
        return np.dstack([found, n_below / self._n])

    def _percentiles(self, values: Floats, n: Indices) -> Floats:
        """Of the `n` lowest values in each bin, which are sorted in place; NaN beside infinity."""
        for start, end in pairwise(self._bounds):
            values[:, start:end].sort(axis=1)
        # Linear interpolation between order statistics: type 7 of Hyndman and Fan.
        rank = np.maximum(n - 1, 0)[..., None] * np.array(self.percentiles) / 100
        rows, first = np.arange(len(values))[:, None, None], self._bounds[:-1, None]
        below = values[rows, first + np.floor(rank).astype(int)]
        above = values[rows, first + np.ceil(rank).astype(int)]
        with np.errstate(invalid="ignore"):
            return below + (above - below) * (rank % 1)

    def _bands(self, names: list[str], observed: Floats, simulated: Floats) -> pd.DataFrame:
        """A row per bin and statistic. It has a band if at least half the replicates have it."""
        simulated = simulated.reshape(len(simulated), -1)
        known = np.isfinite(simulated).mean(axis=0) >= 0.5
        tail = (100 - self.ci) / 2
        levels = np.full((3, len(known)), np.nan)
        levels[:, known] = np.nanpercentile(simulated[:, known], [tail, 50, 100 - tail], axis=0)
        rows = self.bins.loc[self.bins.index.repeat(len(names))].reset_index(drop=True)
        return rows.assign(
            stat=names * len(self.bins),
            obs=observed.ravel(),
            sim_lo=levels[0],
            sim_mid=levels[1],
            sim_hi=levels[2],
        )

    def _not_finite(self, values: Floats) -> DataError:
        place = int((~np.isfinite(values)).any(axis=0).argmax())
        return DataError(
            f"A simulated value of observation {self.used[place] + 1} (at {self.x[place]:g} on "
            "the x axis) is missing or not finite, and would spoil the percentiles of its bin.",
            remedy="Guard the model against it, as with the logarithm of 0, and simulate again.",
        )


def plan_vpc(
    x: Floats,
    dv: Floats,
    *,
    pred: Floats | None = None,
    strata: pd.Categorical | None = None,
    censoring: Censoring | None = None,
    options: VpcOptions,
) -> VpcPlan:
    """Bin the observations and work out their correction, which needs `pred`.

    Observations that cannot be used are left out of both sides, and counted. Censored values
    keep their rank without correction, if none is missing; otherwise they are left out too.
    """
    if strata is None:
        strata = pd.Categorical.from_codes(np.zeros(len(x), int), [""])
    left_out: dict[str, int] = {}
    keep = np.ones(len(x), dtype=bool)

    def leave_out(reason: str, which: NDArray[np.bool_]) -> None:
        if count := int((which & keep).sum()):
            left_out[reason] = count
            keep[which] = False
        if not keep.any():
            reasons = listed(f"{count:,} {why}" for why, count in left_out.items())
            raise DataError(
                f"No observation is left for a VPC: {reasons or 'there are none'}.",
                remedy="Check the bins and the columns used.",
            )

    leave_out(INCOMPLETE, ~(np.isfinite(x) & np.isfinite(dv)) | (strata.codes < 0))
    if options.bins:
        leave_out(OUTSIDE, assign_bins(x, np.array(options.bins), closed=options.closed) < 0)
    if options.correction != "none":
        if pred is None:
            raise ValueError("Prediction correction needs `pred`.")
        leave_out(NO_PREDICTION, ~np.isfinite(pred))
        if options.correction == "pred":
            at_bound = _at_bound(pred, keep, options.lower_bound)
            leave_out(AT_BOUND.format(plain(float(options.lower_bound))), at_bound)

    used, bins = _binned(x, strata, keep, options)
    scale, shift = np.ones(len(used)), np.zeros(len(used))
    if pred is not None and options.correction != "none":
        scale, shift = _correction(pred[used], bins["n"].to_numpy(), options)
    censoring = censoring and censoring.take(used)
    if censoring and censoring.below.all():
        raise DataError(
            f"Every observation is below the limit of quantification, {censoring.lloq.min():g} on "
            "the scale of DV.",
            remedy="Check the setting `lloq`, which is in the units of measurement.",
        )
    ranked = censoring is None or (censoring.complete and options.correction == "none")
    sizes = bins["n"].to_numpy()
    if censoring and not ranked:
        sizes = np.add.reduceat(~censoring.below, np.cumsum(sizes) - sizes, dtype=np.intp)
    interval = options.pi or (90 if np.median(sizes) >= ENOUGH else 80)
    tail = (100 - interval) / 2
    percentiles = (tail, 50.0, 100 - tail)
    return VpcPlan(
        used,
        bins,
        scale,
        shift,
        x[used],
        dv[used],
        censoring,
        ranked,
        percentiles,
        options.ci,
        left_out,
    )


def is_below_bound(pred: Floats, bound: float) -> NDArray[np.bool_]:
    """The predictions that lie under the lower bound by more than a solver's noise."""
    return pred - bound < -_noise(pred, bound)


def _noise(pred: Floats, bound: float) -> float:
    return 1e-12 * np.abs(pred[np.isfinite(pred)] - bound).max(initial=0)


def _at_bound(pred: Floats, keep: NDArray[np.bool_], bound: float) -> NDArray[np.bool_]:
    """The predictions that equal the lower bound, up to a solver's noise."""
    pred = np.where(keep, pred, np.nan)
    if (below := np.flatnonzero(is_below_bound(pred, bound))).size:
        raise DataError(
            f"PRED is below the lower bound of {bound:g} in {counted(below.size, 'observation')}: "
            f"observation {below[0] + 1} has {pred[below[0]]:g}.",
            remedy="Use `correction: pred-log` if DV is log-transformed; otherwise set "
            "`lower_bound`, or use `correction: pred-additive` or `none`.",
        )
    return pred - bound <= _noise(pred, bound)


def _binned(
    x: Floats, strata: pd.Categorical, keep: NDArray[np.bool_], options: VpcOptions
) -> tuple[Indices, pd.DataFrame]:
    """The kept observations in order of stratum and bin, and a row for each bin that has any."""
    order, rows = [], []
    for code, stratum in enumerate(strata.categories):
        if not (members := np.flatnonzero(keep & (strata.codes == code))).size:
            continue
        edges = np.array(options.bins) if options.bins else automatic_edges(x[members])
        bins = assign_bins(x[members], edges, closed=options.closed)
        for index in np.unique(bins):
            order.append(inside := members[bins == index])
            rows.append(
                (stratum, index + 1, *edges[index : index + 2], len(inside), np.median(x[inside]))
            )
    columns = ["stratum", "bin", "bin_lo", "bin_hi", "n", "x"]
    return np.concatenate(order), pd.DataFrame(rows, columns=columns)


def _correction(pred: Floats, n: Indices, options: VpcOptions) -> tuple[Floats, Floats]:
    """The scale and shift that take each value to its bin's median prediction."""
    median = np.repeat([np.median(part) for part in np.split(pred, np.cumsum(n)[:-1])], n)
    if options.correction != "pred":
        return np.ones(len(pred)), median - pred
    scale = (median - options.lower_bound) / (pred - options.lower_bound)
    return scale, options.lower_bound * (1 - scale)
