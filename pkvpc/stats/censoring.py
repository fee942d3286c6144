"""Observations censored at a lower or upper limit of quantification, and their imputation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from pkvpc.stats.bins import Floats, Indices

ROUNDING = 1e-3  # relative tolerance between a limit and a DV that was typed as equal to it
_JUST_UNDER = 1.5  # the ratio of the lowest quantified value to a limit that it lies close to
_FURTHEST = 10.0  # the largest ratio of the lowest quantified value to a plausible LLOQ


@dataclass(frozen=True, eq=False)
class Censoring:
    """Which observations are censored at one limit of quantification.

    Attributes
    ----------
    limit : shape (n_obs,)
        Each observation's limit, on the scale of DV.
    past : shape (n_obs,)
        Whether the observation is censored: BLQ for a lower limit, ALQ for an upper one.
    complete
        False if some censored samples are, or may be, missing from the data.
    upper
        Whether the limit is a ULOQ rather than an LLOQ.
    """

    limit: Floats
    past: NDArray[np.bool_]
    complete: bool = True
    upper: bool = False

    @property
    def stat(self) -> str:
        """The name of the fraction censored in result tables: ``frac_blq`` or ``frac_alq``."""
        return "frac_alq" if self.upper else "frac_blq"

    @property
    def outermost(self) -> float:
        """The lowest LLOQ or the highest ULOQ, beyond which no value is quantified."""
        return float(self.limit.max() if self.upper else self.limit.min())

    def censors(self, values: Floats) -> NDArray[np.bool_]:
        """Whether each of `values`, with shape (..., n_obs), lies beyond its limit."""
        return values > self.limit if self.upper else values < self.limit

    def take(self, positions: Indices | slice) -> "Censoring":
        """The censoring of only the observations at `positions`."""
        return replace(self, limit=self.limit[positions], past=self.past[positions])


def impute(values: Floats, censoring: Censoring, random: np.random.Generator) -> None:
    """Replace each censored value, in place, by a draw from the censored simulated values.

    `values` has shape (n_obs, 1 + replicates), with the observed value first in each row. Draws
    come from the same row, and the limit itself is used if the row has no censored simulated value.
    Observed and simulated values are treated alike (Nguyen, Comets and Mentré, J Pharmacokinet
    Pharmacodyn 2012;39:499-518).
    """
    past = censoring.censors(values.T).T
    past[:, 0] = censoring.past
    for row in np.flatnonzero(past.any(axis=1)):
        beyond = values[row, 1:][past[row, 1:]]
        pool = beyond if len(beyond) else censoring.limit[row : row + 1]
        values[row, past[row]] = random.choice(pool, past[row].sum())


def on_dv_scale(measured: Floats | float, log_base: float | None) -> Floats | float:
    """Convert a limit from measured units to the scale of DV, which may be their logarithm."""
    with np.errstate(all="ignore"):
        return np.log(measured) / np.log(log_base) if log_base else measured


def holds_logarithms(limits: Floats, quantified: Floats, log_base: float | None) -> bool:
    """Whether a data item has its limits on the scale of a log-transformed DV.

    They are otherwise in measured units. Logarithms are negative, or else are not round numbers and
    lie just under the lowest of the `quantified` values of DV. NaN is no limit.

    >>> dv = np.log([10.4, 80.0])
    >>> holds_logarithms(np.array([2.3026]), dv, np.e), holds_logarithms(np.array([2.3]), dv, np.e)
    (True, False)
    """
    limits = limits[np.isfinite(limits) & (limits != 0)]
    if not (log_base and len(limits)):
        return False
    if (lowest := limits.min()) < 0:
        return True
    gap = (quantified.min(initial=np.inf) - lowest) * np.log(log_base)
    return bool(float(f"{lowest:.3g}") != lowest and -ROUNDING <= gap < np.log(_JUST_UNDER))


def nearest_limit(
    candidates: Sequence[Floats], dv: Floats, quantified: NDArray[np.bool_], log_base: float | None
) -> Floats | None:
    """Choose the candidate LLOQ that lies closest below the lowest quantified value.

    Each candidate has a value for each of `dv`. If DV is a logarithm to `log_base`, a candidate may
    be the limit or its logarithm. The result is on the scale of DV, and is None if no candidate is
    within a factor of 10.

    >>> dv, lloq, flag = np.array([0.7, 3.0]), np.full(2, 0.5), np.ones(2)
    >>> nearest_limit([flag, lloq], dv, dv > 0, None)
    array([0.5, 0.5])
    """
    readings = list(candidates)
    if log_base:
        readings += [np.asarray(on_dv_scale(each, log_base)) for each in candidates]
    best, least = None, _FURTHEST
    for limits in readings:
        with np.errstate(all="ignore"):
            ratios = log_base ** (dv - limits) if log_base else dv / limits
        if (
            np.isfinite(limits).all()
            and 1 - ROUNDING <= (ratio := ratios[quantified].min()) < least
        ):
            best, least = limits, ratio
    return best
