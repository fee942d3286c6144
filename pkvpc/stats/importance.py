"""Adaptive importance sampling with multivariate t proposals.

The samples of all proposals are used together, each weighted against the mixture of those
proposals (Cornuet, Marin, Mira and Robert, 2012). A poor early proposal then wastes no sample, and
gives no sample an outsized weight.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, softmax

_DEGREES = 5  # of freedom; on a log scale, a likelihood has a long tail toward the bound


@dataclass(frozen=True, eq=False)
class Proposal:
    """A multivariate t distribution: its `centre`, and a square `root` of its scale matrix."""

    centre: np.ndarray
    root: np.ndarray

    def draw(self, n: int, random: np.random.Generator) -> np.ndarray:
        """Draw `n` samples, a row each."""
        normal = random.standard_normal((n, len(self.centre)))
        stretch = np.sqrt(self._degrees / random.chisquare(self._degrees, (n, 1)))
        return self.centre + stretch * normal @ self.root.T

    def log_density(self, x: np.ndarray) -> np.ndarray:
        """The log density of each row of `x`, but for a constant that all proposals share."""
        squares = (self._standardised(x) ** 2).sum(axis=1)
        power = (self._degrees + len(self.centre)) / 2
        return -power * np.log1p(squares / self._degrees) - np.linalg.slogdet(self.root)[1]

    def adapted(self, x: np.ndarray, weights: np.ndarray) -> "Proposal":
        """The next proposal, with the mean and the covariance of the weighted samples `x`.

        The largest weights are cut down, and this proposal counts as a few samples for each
        dimension. So a handful of heavy samples cannot make the next one collapse onto them.
        """
        heavy = np.sort(weights[weights > 0])[-int(np.sqrt(np.count_nonzero(weights))) :][0]
        weights = np.minimum(weights, heavy)
        weights /= weights.sum()
        share = 1 / (1 + 5 * len(self.centre) / effective_size(weights))
        z = self._standardised(x)
        shift = share * weights @ z
        spread = (z - shift).T * weights @ (z - shift)
        root = np.linalg.cholesky(share * spread + (1 - share) * np.eye(len(shift)))
        return Proposal(self.centre + self.root @ shift, self.root @ root)

    @property
    def _degrees(self) -> int:
        # In many dimensions, heavy tails would put most samples far inside or outside the target.
        return max(_DEGREES, len(self.centre) // 2)

    def _standardised(self, x: np.ndarray) -> np.ndarray:
        return np.linalg.solve(self.root, (x - self.centre).T).T


def importance_weights(
    x: np.ndarray, log_target: np.ndarray, proposals: Sequence[Proposal]
) -> np.ndarray:
    """The weights, adding up to 1, of samples `x` that `proposals` gave in equal numbers.

    None is left above √n times their mean (Ionides, 2008), which trades a bias that vanishes with n
    for much less noise.
    """
    weights = softmax(log_target - logsumexp([each.log_density(x) for each in proposals], axis=0))
    weights = np.minimum(weights, 1 / np.sqrt(len(x)))
    return weights / weights.sum()


def effective_size(weights: np.ndarray) -> float:
    """The number of independent samples that would be as informative as the weighted ones.

    >>> effective_size(np.array([0.5, 0.5, 0.0]))
    2.0
    """
    return float(1 / (weights**2).sum())


def resample(weights: np.ndarray, n: int, random: np.random.Generator) -> np.ndarray:
    """How often each sample is among `n` systematic resamples: within 1 of `n` times its weight."""
    edges = np.cumsum(weights)
    return np.diff(np.floor(n * edges / edges[-1] + random.random()), prepend=0).astype(int)
