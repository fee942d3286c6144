"""A linear mixed model with no fixed effects, which predicts each value from its unit's others."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

_ITERATIONS = 30
_START, _LEAST = 0.1, 1e-6  # variances


@dataclass(frozen=True, eq=False)
class RandomCurves:
    """The fit of y = shapes · b + noise, with a normal vector b for each unit, value by value.

    Attributes
    ----------
    fitted
        The unit's curve.
    left_out, sd
        The value less its prediction from the unit's other values, and the SD expected of that.
    shift, shift_sd
        The generalised least-squares mean of the unit's values, and its SD.
    """

    fitted: NDArray[np.float64]
    left_out: NDArray[np.float64]
    sd: NDArray[np.float64]
    shift: NDArray[np.float64]
    shift_sd: NDArray[np.float64]


def fit_random_curves(
    y: NDArray[np.float64],
    shapes: NDArray[np.float64],
    unit: NDArray[np.intp],
    *,
    used: NDArray[np.bool_],
    usual: NDArray[np.bool_],
) -> RandomCurves:
    """Estimate the covariance of b and the noise by EM, and predict each value without itself.

    Parameters
    ----------
    shapes : shape (n_values, n_shapes)
        The first is a constant of 1.
    unit
        Each value's unit, numbered from 0.
    used, usual
        Only `used` values inform a unit's curve, and only units whose values are `usual` inform
        the variances.
    """
    n_values, n_shapes = shapes.shape
    total = sparse.csr_array((used.astype(float), (unit, np.arange(n_values))))
    squares = np.stack([total @ (shapes * shape[:, None]) for shape in shapes.T], axis=1)
    products, sums_of_squares, counts = (
        total @ (shapes * y[:, None]),
        total @ y**2,
        squares[:, 0, 0],
    )
    informs = total @ usual.astype(float) > 0
    omega, noise = _START * np.eye(n_shapes), _START

    def posterior() -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        covariance = np.linalg.inv(squares / noise + np.linalg.inv(omega))
        return np.einsum("uij,uj->ui", covariance, products) / noise, covariance

    for _ in range(_ITERATIONS if informs.any() else 0):
        b, covariance = posterior()
        moments = covariance + b[:, :, None] * b[:, None, :]
        errors = (
            sums_of_squares - 2 * (b * products).sum(axis=1) + (squares * moments).sum(axis=(1, 2))
        )
        omega = moments[informs].mean(axis=0) + _LEAST * np.eye(n_shapes)
        noise = max(errors[informs].sum() / counts[informs].sum(), _LEAST)
    b, covariance = posterior()
    fitted = (shapes * b[unit]).sum(axis=1)
    leverage = (
        sum((covariance[unit, k] * shapes).sum(axis=1) * shapes[:, k] for k in range(n_shapes))
        / noise
    )
    inflation = np.where(used, 1 / np.maximum(1 - leverage, _LEAST), 1 + leverage)
    sums = squares[:, 0]
    weight = np.maximum(counts - np.einsum("ui,uij,uj->u", sums, covariance, sums) / noise, _LEAST)
    return RandomCurves(
        fitted=fitted,
        left_out=(y - fitted) * np.where(used, inflation, 1),
        sd=np.sqrt(noise * inflation),
        shift=((products[:, 0] - (sums * b).sum(axis=1)) / weight)[unit],
        shift_sd=np.sqrt(noise / weight)[unit],
    )
