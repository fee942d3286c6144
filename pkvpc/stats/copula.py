"""A Gaussian copula with the marginals and the rank correlations of a sample."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import ndtr

from pkvpc.stats.bins import Floats

_TRIED, _ROUNDS = 20_000, 12


@dataclass(frozen=True, eq=False)
class Copula:
    """`ordered` has each column of the sample sorted. A `discrete` one keeps to its values."""

    ordered: Floats
    discrete: np.ndarray
    root: Floats

    def draw(self, n: int, random: np.random.Generator) -> Floats:
        """`n` rows."""
        return self.at(random.standard_normal((n, len(self.root))))

    def at(self, normals: Floats) -> Floats:
        """The rows that independent standard normal values stand for."""
        size = len(self.ordered)
        places = (ndtr(normals @ self.root.T) * size).T
        columns = [
            values[place.astype(int).clip(max=size - 1)]
            if is_discrete
            else np.interp(place, np.arange(size) + 0.5, values)
            for values, place, is_discrete in zip(
                self.ordered.T, places, self.discrete, strict=True
            )
        ]
        return np.column_stack(columns)


def fit_copula(sample: Floats, discrete: np.ndarray) -> Copula:
    """Ties weaken a correlation, so the normal one is adjusted until draws have the sample's."""
    target, size = _spearman(sample), sample.shape[1]
    normals = np.random.default_rng(0).standard_normal((_TRIED, size))
    normals = normals @ np.linalg.inv(np.linalg.cholesky(np.cov(normals.T).reshape(size, size))).T
    copula, latent = Copula(np.sort(sample, axis=0), discrete, np.eye(size)), target
    for _ in range(_ROUNDS):
        copula = replace(copula, root=_root(latent))
        latent = copula.root @ copula.root.T + target - _spearman(copula.at(normals))
    return copula


def _spearman(sample: Floats) -> Floats:
    found = pd.DataFrame(sample).rank().corr().fillna(0).to_numpy(copy=True)
    np.fill_diagonal(found, 1)
    return found


def _root(matrix: Floats) -> Floats:
    """The symmetric root of a correlation matrix near `matrix`."""
    values, vectors = np.linalg.eigh(matrix)
    root = (vectors * np.sqrt(values.clip(1e-8))) @ vectors.T
    return root / np.linalg.norm(root, axis=1, keepdims=True)
