"""The plan of a continuous VPC: its bins, correction and censoring, from the observations.

A plan reduces each batch of replicates to percentiles, so one simulation can serve many VPCs
without being stored.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pkvpc.errors import DataError, SettingsError
from pkvpc.settings.vpc import VpcOptions
from pkvpc.stats.binning import COLUMNS
from pkvpc.stats.bins import Floats, Indices
from pkvpc.stats.censoring import Censoring
from pkvpc.stats.conventions import CONVENTIONS, Convention, percentiles_of
from pkvpc.stats.correction import Correction

if TYPE_CHECKING:
    from pkvpc.stats.binless import BinlessPlan

_MOST_LOG_LAMBDA = 20


@dataclass(frozen=True, eq=False)
class VpcPlan:
    """The bins, correction and censoring that a VPC applies to observations and replicates.

    Create one with `plan_vpc`. Its arrays have a value per record used, sorted by stratum and bin.

    Attributes
    ----------
    options
        The VPC's options.
    used
        The positions of those records among the ones given to `plan_vpc`.
    bins
        A row per stratum and bin, as from `sort_into_bins`.
    bounds : shape (bins + 1,)
        The position at which each bin starts, followed by the number of records.
    x, dv
        The uncorrected observations. `dv` is NaN on a record that only the simulations have.
    censorings
        The censoring at the lower and the upper limit of quantification, if any.
    ranked
        Whether censored values keep their rank in the percentiles, rather than being left out.
    percentiles
        The percentiles to compute, from 0 to 100.
    thinned
        Whether a simulated NaN means that the replicate lacks the record, as after dropout.
    left_out
        The number of observations that are not used, by reason.
    correction
        The prediction correction, if any.
    reference_spread
        Each record's SD under the reference design, for reference correction.
    spans
        The span of each stratum's LOESS of PRED, in a binless VPC.
    """

    options: VpcOptions
    used: Indices
    bins: pd.DataFrame
    bounds: Indices
    x: Floats
    dv: Floats
    censorings: Sequence[Censoring]
    ranked: bool
    percentiles: tuple[float, ...]
    thinned: bool
    left_out: Mapping[str, int]
    correction: Correction | None = None
    reference_spread: Floats | None = None
    spans: Mapping[str, float] = field(default_factory=dict)

    @property
    def convention(self) -> Convention:
        return CONVENTIONS[self.options.convention]

    @property
    def needs_spread(self) -> bool:
        """Whether the correction needs each record's SD across all replicates."""
        wanted = self.options.variability or self.reference_spread is not None
        return wanted and self.correction is not None

    @cached_property
    def strata(self) -> dict[str, slice]:
        """The slice of the records that belongs to each stratum."""
        rows = self.bins.groupby("stratum", sort=False).indices
        return {str(k): slice(*self.bounds[[at[0], at[-1] + 1]]) for k, at in rows.items()}

    def typical(self, values: Floats, *, log: bool) -> tuple[Floats, dict[str, float]]:
        """For each record, the median of `values` in its bin, or their LOESS if binless.

        Also returns each stratum's LOESS span, which is empty with bins. With `log`, the LOESS is
        fitted to the logarithms, so that it stays positive.
        """
        if self.options.method != "binless":
            medians = [np.median(values[start:end]) for start, end in pairwise(self.bounds)]
            return np.repeat(medians, np.diff(self.bounds)), {}

        from pkvpc.stats.loess import loess

        if log:
            values = np.log(values.clip(values[values > 0].min(initial=1.0)))
        fits = {
            k: loess(self.x[at], values[at], self.options.span) for k, at in self.strata.items()
        }
        fitted = np.concatenate([fit.fitted for fit in fits.values()])
        return np.exp(fitted) if log else fitted, {k: fit.span for k, fit in fits.items()}

    def count(self, marks: NDArray[np.bool_]) -> Indices:
        """Count the true `marks`, shape (rows, records), in each bin, to shape (rows, bins)."""
        return np.add.reduceat(marks, self.bounds[:-1], axis=1, dtype=np.intp)

    @cached_property
    def quantified(self) -> NDArray[np.bool_]:
        """Whether each record has an observation that is not censored."""
        return ~np.any([np.isnan(self.dv), *(each.past for each in self.censorings)], axis=0)

    @cached_property
    def observed(self) -> tuple[Floats, Floats]:
        """The corrected observations, and the fractions censored with shape (bins, censorings).

        A censored observation is infinite if it keeps its rank, and NaN if it is left out.
        """
        y, present = self._corrected(self.dv), ~np.isnan(self.dv)
        marks = [each.past & present for each in self.censorings]
        for each, past in zip(self.censorings, marks, strict=True):
            hidden = past & ~each.censors(self.dv) if self._ranks_as_recorded else past
            y[hidden] = (np.inf if each.upper else -np.inf) if self.ranked else np.nan
        return y, self._fractions([past[None] for past in marks], self.dv[None], gaps=True)[0]

    @property
    def observed_percentiles(self) -> Floats:
        """The observed percentiles, shape (bins or knots, percentiles); NaN where censored."""
        found = self.percentiles_of(self.observed[0][None].copy())[0]
        if not self._ranks_as_recorded:
            return found
        for each in self.censorings:
            found[found > each.outermost if each.upper else found < each.outermost] = np.nan
        return found

    def hidden_at_limit(self, censoring: Censoring) -> Floats:
        """The observed percentiles with censored values set to the limit.

        For an LLOQ these are upper bounds of the censored percentiles, and for a ULOQ lower bounds.
        """
        y = self.observed[0]
        hidden = y == (np.inf if censoring.upper else -np.inf)
        return self.percentiles_of(np.where(hidden, censoring.outermost, y)[None])[0]

    def simulated(self, values: Floats) -> tuple[Floats, Floats]:
        """Correct and censor simulated `values`, with shape (replicates, records).

        Returns the corrected values, with NaN for those left out, and the fractions censored, with
        shape (replicates, bins, censorings).
        """
        y = self._corrected(values)
        marks = [each.censors(values) for each in self.censorings]
        for each, past in zip(self.censorings, marks, strict=True):
            if not self.ranked:
                np.putmask(y, past, np.nan)
            elif self.options.convention == "pkvpc" and np.ptp(each.limit):
                # Past the outermost limit, a censored value ranks beyond every uncensored one.
                (np.maximum if each.upper else np.minimum)(y, each.outermost, out=y, where=past)
        return y, self._fractions(marks, values, gaps=self.thinned)

    def percentiles_of(self, y: Floats) -> Floats:
        """The percentiles of each row of `y`, with shape (rows, bins or knots, percentiles).

        `y` has shape (rows, records), and may be sorted in place. NaN is left out.
        """
        if self.curves:
            return np.hstack([self.curves[k].curves(y[:, at]) for k, at in self.strata.items()])
        for start, end in pairwise(self.bounds):
            y[:, start:end].sort(axis=1)
        has_gaps = np.isnan(y[:, self.bounds[1:] - 1]).any()
        n = self.count(~np.isnan(y)) if has_gaps else np.diff(self.bounds)[None]
        nearest = self.convention.nearest_rank
        return percentiles_of(y, self.bounds[:-1], n, self.percentiles, nearest=nearest)

    def check(self, values: Floats) -> None:
        """Raise a `DataError` if a simulated value is infinite, or NaN unless `thinned`."""
        if (bad := np.isinf(values) if self.thinned else ~np.isfinite(values)).any():
            place = int(bad.any(axis=0).argmax())
            raise DataError(
                f"A simulated value of observation {self.used[place] + 1} (at {self.x[place]:g} on "
                "the x axis) is missing or not finite, and would spoil the percentiles of its bin.",
                remedy="Guard the model against it, as with LOG(0), and simulate again.",
            )

    @cached_property
    def curves(self) -> dict[str, BinlessPlan]:
        """Each stratum's plan of quantile regression in a binless VPC; empty with bins."""
        if self.options.method != "binless":
            return {}

        from pkvpc.stats.binless import plan_binless

        given, levels, y = self.options.log_lambda or (), self.percentiles, self.observed[0]
        if len(given) not in (0, 1, len(levels)) or any(abs(v) > _MOST_LOG_LAMBDA for v in given):
            raise SettingsError(
                f"`log_lambda` does not fit the {len(levels)} percentiles.",
                remedy=f"Give one value or one for each, within ±{_MOST_LOG_LAMBDA}.",
            )
        given = given * len(levels) if len(given) == 1 else given
        return {
            stratum: plan_binless(self.x[at], y[at], percentiles=levels, log_lambda=given or None)
            for stratum, at in self.strata.items()
        }

    @property
    def smoothing(self) -> dict[str, dict[str, tuple[float, ...] | float | None]]:
        """Each stratum's ``log_lambda`` and LOESS ``span`` in a binless VPC; empty with bins."""
        return {
            stratum: {"log_lambda": curve.log_lambda, "span": self.spans.get(stratum)}
            for stratum, curve in self.curves.items()
        }

    @property
    def places(self) -> pd.DataFrame:
        """Where percentiles are computed: a row for each bin, or for each knot if binless."""
        frames = []
        for stratum, curve in self.curves.items():
            at, knots = self.strata[stratum], curve.knots
            x = self.x[at][~np.isnan(self.dv[at])]
            n = np.bincount(np.searchsorted((knots[1:] + knots[:-1]) / 2, x), minlength=len(knots))
            columns = (stratum, np.arange(len(knots)) + 1, knots, knots, n, knots)
            frames.append(pd.DataFrame(dict(zip(COLUMNS, columns, strict=True))))
        return pd.concat(frames, ignore_index=True) if frames else self.bins

    @property
    def _ranks_as_recorded(self) -> bool:
        """Whether censored observations are ranked at their recorded DV, as PsN does."""
        return self.ranked and self.options.convention == "psn"

    def _corrected(self, values: Floats) -> Floats:
        return self.correction(values) if self.correction else values.copy()

    def _fractions(self, marks: list[NDArray[np.bool_]], values: Floats, *, gaps: bool) -> Floats:
        found = np.full((len(values), len(self.bins), len(marks)), np.nan)
        n = self.count(~np.isnan(values)) if gaps and marks else np.diff(self.bounds)
        for i, past in enumerate(marks):
            np.divide(self.count(past), n, out=found[..., i], where=n > 0)
        return found
