"""Observations past a limit of quantification."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from pkvpc.stats.bins import Floats, Indices


@dataclass(frozen=True, eq=False)
class Censoring:
    """Each observation's `limit`, on the scale of DV, and whether it is `past` it.

    The limit is a lower one unless `upper`. The observations are `complete` unless some past their
    limit are, or may be, missing.
    """

    limit: Floats
    past: NDArray[np.bool_]
    complete: bool = True
    upper: bool = False

    @property
    def stat(self) -> str:
        """The name of the fraction censored."""
        return "frac_alq" if self.upper else "frac_blq"

    @property
    def outermost(self) -> float:
        """The limit that every uncensored value lies within."""
        return float(self.limit.max() if self.upper else self.limit.min())

    def censors(self, values: Floats) -> NDArray[np.bool_]:
        """Which of `values`, a column per observation, lie past their limit."""
        return values > self.limit if self.upper else values < self.limit

    def take(self, positions: Indices | slice) -> "Censoring":
        """The same of some of the observations."""
        return replace(self, limit=self.limit[positions], past=self.past[positions])


def impute(values: Floats, censoring: Censoring, random: np.random.Generator) -> None:
    """Replace each censored value by a draw from its row's simulated values past the limit.

    `values` has a row per observation: the observed value, then the simulated ones. Both kinds are
    treated alike (Nguyen, Comets and Mentré, J Pharmacokinet Pharmacodyn 2012;39:499-518).
    """
    past = censoring.censors(values.T).T
    past[:, 0] = censoring.past
    for row in np.flatnonzero(past.any(axis=1)):
        beyond = values[row, 1:][past[row, 1:]]
        pool = beyond if len(beyond) else censoring.limit[row : row + 1]
        values[row, past[row]] = random.choice(pool, past[row].sum())
