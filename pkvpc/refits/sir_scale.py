"""The scale on which SIR proposes parameters: one without bounds, on which they are near normal.

A likelihood is a distribution only once a scale is chosen on which all values count alike. SIR
takes each THETA as written, and OMEGA and SIGMA as SDs and correlations. Counting all variances
alike would move their intervals up, away from the profile-likelihood ones. Counting their
logarithms alike would give no distribution at all where a variance may be 0.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, log_expit, logit

from pkvpc.model.parameter import Parameter

_INSIDE = 1e-10  # a value on a bound is moved inside by this, relative to its range
_WIDEST = 2.0  # the largest SD of a first proposal, on a log or logit scale
_WIDTHS = {"THETA": 30.0, "OMEGA": 300.0, "SIGMA": 300.0}  # of a taper, in sizes of the parameter
_NO_TAPER = 1e100  # a covariance is held in by its variances
_FURTHEST = 8.0  # in widths of the taper; the OFV is not worth computing beyond
_FAR, _MOST_FAR = 1 / 3, 0.02  # in widths of the taper, and as a share of the resamples
_LINKED = 0.5  # a rank correlation


@dataclass(frozen=True, eq=False)
class Taper:
    """A normal weight about the estimates (`centre`), with SDs (`widths`) far beyond any interval.

    It leaves the parameters that the data bound as they are. It holds the others in, so that there
    is a distribution to sample even if the OFV has a ridge or a plateau.
    """

    centre: np.ndarray
    widths: np.ndarray

    @classmethod
    def around(
        cls, parameters: Sequence[Parameter], estimates: np.ndarray, scores: np.ndarray
    ) -> "Taper":
        """The taper at `estimates`, where the subjects' OFVs have the gradients `scores`."""
        initial = np.array([each.initial or 0.0 for each in parameters])
        sizes = np.maximum(abs(estimates), abs(initial))
        # An effect whose sign is open may be near 0, and then only its precision gives it a size.
        information = np.linalg.norm(scores, axis=0) / 2
        is_signed = np.array(
            [each.kind == "THETA" and each.lower < 0 < each.upper for each in parameters]
        )
        errors = np.divide(3, information, np.ones(len(sizes)), where=information > 0)
        sizes = np.where(is_signed & (len(scores) > 1), np.maximum(sizes, errors), sizes)
        widths = [
            _NO_TAPER if each.is_covariance else _WIDTHS[each.kind] * (size or 1.0)
            for each, size in zip(parameters, sizes, strict=True)
        ]
        return cls(estimates, np.array(widths))

    def log_weight(self, free: np.ndarray) -> np.ndarray:
        """The log weight of each row of parameters."""
        return -(self._distances(free) ** 2).sum(axis=1) / 2

    def admits(self, free: np.ndarray) -> np.ndarray:
        """Mark the rows of parameters whose weight is not negligible."""
        return self._distances(free).max(axis=1) < _FURTHEST

    def unbounded(self, resamples: np.ndarray) -> np.ndarray:
        """Mark the parameters that only the taper bounds, and those correlated with them."""
        is_far = (self._distances(resamples) > _FAR).mean(axis=0) > _MOST_FAR
        linked = pd.DataFrame(resamples).corr("spearman").abs().to_numpy() > _LINKED
        return is_far | linked[is_far].any(axis=0)

    def _distances(self, free: np.ndarray) -> np.ndarray:
        return abs(free - self.centre) / self.widths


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

    def widest(self, taper: Taper) -> np.ndarray:
        """The largest SD that a first proposal should give each element of `x`."""
        widest = taper.widths.copy()
        for at in (self._one, self._two, *(at for at, _, _ in self._matrices)):
            widest[at] = _WIDEST
        return widest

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
