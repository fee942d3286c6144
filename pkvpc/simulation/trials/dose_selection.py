"""Select a dose among simulated strengths: to match the reference exposure, or to reach targets.

Every strength is simulated, so nothing assumes that exposure is proportional to dose.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pkvpc.stats.bins import Floats


@dataclass(frozen=True)
class Criterion:
    """What a dose is selected for.

    `attain` has the fraction of subjects who must meet each target. Of the doses that do so, the
    one is selected whose ratio of the metric `match` is closest to 1, or else the lowest.
    """

    match: str | None
    attain: Mapping[str, float]

    def select(self, results: Mapping[str, Floats]) -> np.ndarray:
        """Return the position of the selected strength, or -1 if none qualifies.

        `results` has each metric's ratios or fractions, with the rising strengths on the first
        axis. Ratios are compared as logarithms, so 0.8 is as far from 1 as 1.25.

        >>> int(Criterion("auc", {}).select({"auc": np.array([0.7, 1.35])}))
        1
        """
        cost = np.zeros(next(iter(results.values())).shape)
        if self.match:
            cost = np.nan_to_num(np.abs(np.log(results[self.match])), nan=np.inf, posinf=np.inf)
        for target, fraction in self.attain.items():
            cost = np.where(results[target] >= fraction, cost, np.inf)
        return np.where(np.isfinite(cost).any(axis=0), cost.argmin(axis=0), -1)


def matching_dose(strengths: Floats, ratios: Floats) -> float:
    """Interpolate the dose at which the ratio is 1, on logarithmic scales.

    That is exact where exposure is a power of the dose. It is NaN unless two neighbouring strengths
    lie on either side.

    >>> round(matching_dose(np.array([10, 40]), np.array([0.5, 2])), 6)
    20.0
    """
    x, y = np.log(strengths), np.log(ratios)
    crossings = np.flatnonzero((y[:-1] * y[1:] <= 0) & (y[:-1] != y[1:]))
    if not len(crossings):
        return np.nan
    n = crossings[0]
    return float(np.exp(x[n] - y[n] * (x[n + 1] - x[n]) / (y[n + 1] - y[n])))
