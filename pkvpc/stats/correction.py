"""Corrections for the prediction and its variability, and to a reference.

They follow Bergstrand et al., AAPS J 2011;13:143-151, and PsN's ``-varcorr`` and ``-refcorr``.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from pkvpc.errors import DataError
from pkvpc.formatting import counted
from pkvpc.stats.bins import Floats
from pkvpc.stats.spool import Spool

_BLOCK = 500_000  # values that are read back at a time


@dataclass(frozen=True, eq=False)
class Correction:
    """Takes each record's prediction to its `centre`: by a ratio above `bound`, or by adding.

    With a `power`, the ratio of a value to its prediction is raised to it.
    """

    scale: Floats
    shift: Floats
    centre: Floats
    bound: Floats | None
    power: Floats | None = None

    @classmethod
    def towards(cls, centre: Floats, pred: Floats, bound: Floats | None) -> "Correction":
        """A prediction at its bound gets the scale 1."""
        if bound is None:
            return cls(np.ones(len(pred)), centre - pred, centre, None)
        scale = _ratio(centre - bound, np.where(is_at_bound(pred, bound), 0, pred - bound))
        return cls(scale, bound * (1 - scale), centre, bound)

    def __call__(self, values: Floats) -> Floats:
        """A corrected copy of `values`, which have a column per record."""
        corrected = values * self.scale
        corrected += self.shift
        if self.power is None or self.bound is None:
            return corrected
        ratio = (corrected - self.bound) / (height := self.centre - self.bound)
        return self.bound + height * np.sign(ratio) * np.abs(ratio) ** self.power

    def stretched(self, wanted: Floats, spread: Floats) -> "Correction":
        """The same, with each record's `spread` about its centre changed to the `wanted` one."""
        factor = _ratio(wanted, spread)
        shift = self.centre + (self.shift - self.centre) * factor
        return replace(self, scale=self.scale * factor, shift=shift)

    def like_reference(self, wanted: Floats, spread: Floats) -> "Correction":
        """As `stretched`, but on the log scale if this corrects by a ratio."""
        if self.bound is None:
            return self.stretched(wanted, spread)
        return replace(self, power=_ratio(wanted, spread))


def spread_of(simulated: Spool, n: int, *, log_above: Floats | None = None) -> Floats:
    """The SD of each of `n` records across replicates; 0 where there are not two values.

    With `log_above`, it is that of the logarithm of their heights above it, where they are above.
    """
    size, parts = max(_BLOCK // simulated.n_replicates, 1), []
    for start in range(0, n, size):
        values = simulated.read(start, end := min(start + size, n))
        if log_above is not None:
            values = values - log_above[start:end, None]
            values = np.log(np.where(values > 0, values, np.nan))
        known = np.isfinite(values)
        count = known.sum(axis=1, keepdims=True)
        mean = values.sum(axis=1, where=known, keepdims=True) / np.maximum(count, 1)
        squares = np.square(values - mean).sum(axis=1, where=known)
        spread = np.sqrt(squares / np.maximum(count[:, 0] - 1, 1))
        parts.append(np.where(spread > 1e-12 * np.abs(mean[:, 0]), spread, 0))
    return np.concatenate(parts)


def is_below_bound(pred: Floats, bound: Floats | float) -> NDArray[np.bool_]:
    """The predictions that lie under the lower bound by more than a solver's noise."""
    return pred - bound < -_noise(pred - bound)


def is_at_bound(pred: Floats, bound: Floats) -> NDArray[np.bool_]:
    """The predictions that equal the lower bound, up to a solver's noise; refuses lower ones."""
    if (below := np.flatnonzero(is_below_bound(pred, bound))).size:
        raise DataError(
            f"PRED is below the lower bound of {bound[below[0]]:g} in "
            f"{counted(below.size, 'observation')}: observation {below[0] + 1} has "
            f"{pred[below[0]]:g}.",
            remedy="Use `correction: pred-log` if DV is log-transformed; otherwise set "
            "`lower_bound`, or use `correction: pred-additive` or `none`.",
        )
    return pred - bound <= _noise(pred - bound)


def _noise(heights: Floats) -> float:
    return 1e-12 * np.abs(heights[np.isfinite(heights)]).max(initial=0)


def _ratio(wanted: Floats, own: Floats) -> Floats:
    return np.divide(wanted, own, out=np.ones(len(own)), where=own != 0)
