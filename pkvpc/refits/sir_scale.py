"""The scale on which SIR proposes parameters: one without bounds, on which they are near normal.

A likelihood is a distribution only once a scale is chosen on which all values count alike. SIR
takes each THETA as written, and OMEGA and SIGMA as SDs and correlations. Counting all variances
alike would move their intervals up, away from the profile-likelihood ones. Counting their
logarithms alike would give no distribution at all where a variance may be 0.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit, log_expit, logit

from pkvpc.model.parameter import Parameter

_INSIDE = 1e-10  # a value on a bound is moved inside by this, relative to its range


class UnboundedScale:
    """A one-to-one map from all real vectors `x` to the valid values of the estimated parameters.

    A THETA is transformed by the logarithm of its distance from one bound, or by its logit between
    two. A variance is transformed by its logarithm. The correlations come from a Cholesky factor
    whose rows are (sinh x, ..., 1), scaled to length 1. That keeps the zeros between blocks and in
    a band, and is Fisher's z for a block of two.
    """

    def __init__(self, parameters: Sequence[Parameter]) -> None:
        is_theta = np.array([each.kind == "THETA" for each in parameters])
        self._lower = np.where(is_theta, [each.lower for each in parameters], -np.inf)
        self._upper = np.where(is_theta, [each.upper for each in parameters], np.inf)
        below, above = np.isfinite(self._lower), np.isfinite(self._upper)
        self._one, self._two = np.flatnonzero(below ^ above), np.flatnonzero(below & above)
        self._bound = np.where(below, self._lower, self._upper)[self._one]
        self._sign = np.where(below, 1.0, -1.0)[self._one]
        self._matrices = []
        for kind in ("OMEGA", "SIGMA"):
            if at := [i for i, each in enumerate(parameters) if each.kind == kind]:
                indices = np.array([parameters[i].index for i in at])
                rows, columns = np.searchsorted(np.unique(indices), indices).T
                self._matrices.append((np.array(at), rows, columns))

    def natural(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The parameters for each row of `x`, and the log determinant of a Jacobian.

        It is the Jacobian of the map from `x` to the THETAs, the SDs and the correlations.
        """
        free, one, two = x.copy(), self._one, self._two
        span = (self._upper - self._lower)[two]
        free[:, one] = self._bound + self._sign * np.exp(x[:, one])
        free[:, two] = self._lower[two] + span * expit(x[:, two])
        slopes = np.log(span) + log_expit(x[:, two]) + log_expit(-x[:, two])
        volume = x[:, one].sum(axis=1) + slopes.sum(axis=1)
        for at, rows, columns in self._matrices:
            apart, log_sd = rows != columns, x[:, at[rows == columns]] / 2
            root = np.zeros((len(x), log_sd.shape[1], log_sd.shape[1]))
            root[:, rows, columns] = np.where(apart, np.sinh(x[:, at] * apart), 1.0)
            lengths = np.linalg.norm(root, axis=2)
            root *= (np.exp(log_sd) / lengths)[:, :, None]
            free[:, at] = (root @ root.mT)[:, rows, columns]
            volume += (log_sd - np.log(2)).sum(axis=1) + np.log(np.cosh(x[:, at[apart]])).sum(
                axis=1
            )
            volume -= np.log(lengths[:, rows] * lengths[:, columns]).sum(axis=1)
        return free, volume

    def sizes(self, free: np.ndarray) -> np.ndarray:
        """For each element of `x`, a step that changes its parameter by about its own size."""
        sizes = np.maximum(abs(free), 1.0)
        sizes[self._one] = sizes[self._two] = 1.0
        for at, _, _ in self._matrices:
            sizes[at] = 1.0
        return sizes

    def unbounded(self, free: np.ndarray) -> np.ndarray:
        """The vector `x` of one set of parameters."""
        x, one, two = free.copy(), self._one, self._two
        x[one] = np.log(np.maximum(abs(free[one] - self._bound), _INSIDE**2))
        fraction = (free[two] - self._lower[two]) / (self._upper - self._lower)[two]
        x[two] = logit(fraction.clip(_INSIDE, 1 - _INSIDE))
        for at, rows, columns in self._matrices:
            matrix = np.zeros((rows.max() + 1,) * 2)
            matrix[rows, columns] = free[at] * (1 + _INSIDE * (rows == columns))
            root = np.linalg.cholesky(matrix)  # it reads only the lower triangle
            x[at] = np.arcsinh(root / np.diag(root)[:, None])[rows, columns]
            x[at[rows == columns]] = np.log(np.diag(matrix))
        return x
