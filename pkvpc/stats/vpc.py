"""The statistics of a continuous VPC, accumulated from batches of replicates."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd

from pkvpc.formatting import plain
from pkvpc.stats.bins import Floats
from pkvpc.stats.conventions import band, percentiles_of
from pkvpc.stats.correction import spread_of
from pkvpc.stats.spool import Spool, spool
from pkvpc.stats.vpc_plan import VpcPlan

LEVELS = ["obs", "sim_lo", "sim_mid", "sim_hi"]


@dataclass(frozen=True, eq=False)
class VpcStatistics:
    """The observed percentiles of a VPC, and their simulated intervals.

    Attributes
    ----------
    bands
        A row per stratum, bin and percentile: ``stratum, bin, bin_lo, bin_hi, n, x, stat, obs,
        sim_lo, sim_mid, sim_hi``. Censored values count in ``n``. In a binless VPC, a row is a knot
        of a curve, and ``n`` counts the observations nearest to it.
    beyond
        For each row of `bands`, ``above`` or ``below`` if the observed percentile lies outside its
        band, and else empty. This may be known even where censoring hides the percentile.
    fractions
        The fractions BLQ and ALQ in each bin, with the columns of `bands`.
    ranked
        Whether censored values keep their rank in the percentiles, rather than being left out.
    points
        The ``stratum``, ``x`` and corrected ``y`` of each uncensored observation used.
    percentiles, ci
        The percentiles, and the width of their bands, in per cent.
    n_replicates
        The number of simulated replicates.
    n_thin_bins
        The number of bins with fewer values than `enough_in_a_bin`.
    left_out
        The number of observations that were not used, by reason.
    smoothing
        Each stratum's ``log_lambda`` and LOESS ``span``, in a binless VPC.
    """

    bands: pd.DataFrame
    beyond: pd.Series
    fractions: pd.DataFrame
    ranked: bool
    points: pd.DataFrame
    percentiles: tuple[float, ...]
    ci: float
    n_replicates: int
    n_thin_bins: int
    left_out: Mapping[str, int]
    smoothing: Mapping[str, Mapping[str, tuple[float, ...] | float | None]]

    @property
    def enough_in_a_bin(self) -> int:
        """The fewest values with which a bin has one beyond each outer percentile."""
        return _enough(self.percentiles)

    @property
    def blq(self) -> pd.DataFrame:
        """The rows of `fractions` for the fraction below the LLOQ."""
        return self.fractions[self.fractions["stat"] == "frac_blq"].reset_index(drop=True)

    @property
    def outside(self) -> pd.Series:
        """For each row of `bands`, whether the observed percentile lies outside its band."""
        return self.beyond != ""


def outside(bands: pd.DataFrame) -> pd.Series:
    """Whether each row's ``obs`` lies outside ``sim_lo`` to ``sim_hi``; False if it is NaN."""
    return _side(bands) != ""


def with_outside(bands: pd.DataFrame) -> pd.DataFrame:
    """Add the column ``outside``: ``above`` or ``below`` if ``obs`` is outside its band."""
    return bands.assign(outside=_side(bands))


def _side(bands: pd.DataFrame) -> pd.Series:
    sides = [bands["obs"] > bands["sim_hi"], bands["obs"] < bands["sim_lo"]]
    return pd.Series(np.select(sides, ["above", "below"], ""), index=bands.index)


def _enough(percentiles: tuple[float, ...]) -> int:
    return round(100 / min(percentiles[0], 100 - percentiles[-1]))


class PercentileTally:
    """Accumulates the percentiles of each replicate of a VPC. Create one with `tally`.

    The simulated values themselves are stored only where they are needed: in `waiting` for a
    variability or reference correction, and in `pool` for percentiles of all replicates pooled.
    """

    def __init__(self, plan: VpcPlan, waiting: Spool, pool: Spool) -> None:
        self._plan, self._waiting, self._pool = plan, waiting, pool
        self._percentiles: list[Floats] = []
        self._fractions: list[Floats] = []

    def add(self, values: Floats) -> None:
        """Add simulated values of the plan's records, with shape (replicates, records)."""
        self._plan.check(values)
        (self._waiting.add if self._plan.needs_spread else self._reduce)(values)

    def result(self) -> VpcStatistics:
        """Compute the VPC's statistics from all the replicates that were added."""
        if self._plan.needs_spread:
            self._correct_variability()
        plan = self._plan
        names = [f"p{plain(percentile)}" for percentile in plan.percentiles]
        observed, fractions = plan.observed
        bands = self._bands(plan.places, names, plan.observed_percentiles, self._percentiles)
        if self._pool.n_replicates:
            bands["sim_mid"] = self._pooled().ravel()
        strata = plan.bins["stratum"].repeat(np.diff(plan.bounds)).to_numpy()
        points = pd.DataFrame({"stratum": strata, "x": plan.x, "y": observed})[plan.quantified]
        sizes = plan.count(~np.isnan(observed)[None])[0]
        stats = [each.stat for each in plan.censorings]
        return VpcStatistics(
            bands=bands,
            beyond=self._beyond(bands),
            fractions=self._bands(plan.bins, stats, fractions, self._fractions),
            ranked=plan.ranked,
            points=points.reset_index(drop=True),
            percentiles=plan.percentiles,
            ci=plan.options.ci,
            n_replicates=sum(map(len, self._percentiles)),
            n_thin_bins=0 if plan.curves else int((sizes < _enough(plan.percentiles)).sum()),
            left_out=plan.left_out,
            smoothing=plan.smoothing,
        )

    def _reduce(self, values: Floats) -> None:
        ranked, fractions = self._plan.simulated(values)
        if self._plan.convention.pooled and not self._plan.curves:
            self._pool.add(ranked)
        self._percentiles.append(self._plan.percentiles_of(ranked))
        self._fractions.append(fractions)

    def _correct_variability(self) -> None:
        """Add variability correction, and then take the percentiles of the stored replicates.

        It needs each record's SD across all replicates, so they are stored until the last has
        come.
        """
        plan = self._plan
        assert plan.correction
        if plan.reference_spread is not None:
            spread = spread_of(self._waiting, len(plan.x), log_above=plan.correction.bound)
            correction = plan.correction.with_reference_spread(plan.reference_spread, spread)
        else:
            spread = spread_of(self._waiting, len(plan.x)) * plan.correction.scale
            correction = plan.correction.with_spread(plan.typical(spread, log=True)[0], spread)
        self._plan = replace(plan, correction=correction)
        for values in self._waiting.batches(len(plan.x)):
            self._reduce(values)

    def _beyond(self, bands: pd.DataFrame) -> pd.Series:
        """Say whether each observed percentile lies ``above`` or ``below`` its band.

        A censored percentile counts if it would lie outside the band even at the limit of
        quantification.
        """
        plan, side = self._plan, _side(bands)
        if not plan.ranked or plan.correction:
            return side
        for each in plan.censorings:
            way = "above" if each.upper else "below"
            at_limit = _side(bands.assign(obs=plan.hidden_at_limit(each).ravel()))
            side = side.mask(bands["obs"].isna() & (at_limit == way), way)
        return side

    def _pooled(self) -> Floats:
        """Each bin's percentiles of all replicates pooled, as PsN draws its simulated lines."""
        found, first = [], np.zeros(1, np.intp)
        for start, end in pairwise(self._plan.bounds):
            values = np.sort(self._pool.read(start, end), axis=None)[None]
            n = np.count_nonzero(~np.isnan(values), axis=1, keepdims=True)
            found.append(percentiles_of(values, first, n, self._plan.percentiles, nearest=True))
        return np.array(found)

    def _bands(
        self, places: pd.DataFrame, names: list[str], observed: Floats, simulated: list[Floats]
    ) -> pd.DataFrame:
        together = np.concatenate(simulated)
        levels = band(together.reshape(len(together), observed.size), self._plan.options)
        rows = places.loc[places.index.repeat(len(names))].reset_index(drop=True)
        values = dict(zip(LEVELS, [observed.ravel(), *levels], strict=True))
        return rows.assign(stat=names * len(places), **values)


@contextmanager
def tally(plan: VpcPlan) -> Iterator[PercentileTally]:
    """Open a `PercentileTally` for `plan`, and delete its temporary files afterwards."""
    with spool() as waiting, spool() as pool:
        yield PercentileTally(plan, waiting, pool)
