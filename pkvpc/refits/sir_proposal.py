"""The first proposal of a SIR, which needs no covariance step.

It is the normal approximation of the distribution that SIR samples, on the unbounded scale. There
that distribution has its mode inside the bounds even if an estimate is on one.
"""

from dataclasses import dataclass
from typing import TypedDict

import numpy as np
from scipy import optimize

from pkvpc.errors import DataError
from pkvpc.refits.refitting import Refitting
from pkvpc.refits.sir_scale import Taper, UnboundedScale

_DIFFERENCE = 1e-6  # of the scale's own derivatives, relative
_STEP = 0.1  # of the Hessian's differences, in standard errors
_OFF_BOUND = 0.05  # how far toward the initial estimates the search may start
_GROWN = 1e3  # a THETA has lost its effect if this multiple of it changes the OFV by less than...
_NO_EFFECT = 0.05


class FirstProposal(TypedDict):
    """The `centre` and `root` of a `Proposal`, the parameters `held` out of it, and a `Taper`.

    The held ones have no effect on the OFV, or have grown until they have none. They keep their
    place in `centre`.
    """

    centre: list[float]
    root: list[list[float]]
    held: list[int]
    taper: list[list[float]]


@dataclass(frozen=True)
class _Target:
    """Minus the log density that SIR samples, on the unbounded scale."""

    refitting: Refitting
    scale: UnboundedScale
    taper: Taper

    def at(self, x: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The value at `x`, its gradient, and each subject's part of the likelihood's gradient."""
        steps = np.diag(_DIFFERENCE * np.maximum(abs(x), 1e-3))
        with np.errstate(all="ignore"):
            free, volume = self.scale.natural(np.vstack([x, x + steps, x - steps]))
            volume += self.taper.log_weight(free)
        point = self.refitting.point(free[0]) if self.taper.admits(free).all() else None
        if point is None or point.ofv == np.inf:
            return np.inf, np.zeros(len(x)), np.zeros((1, len(x)))
        up, down = np.split(np.column_stack([free, volume])[1:], 2)
        slopes = (up - down) / (2 * np.diag(steps)[:, None])
        gradient = slopes @ np.append(point.gradient / 2, -1)
        rise = point.ofv - self.refitting.optimum.final.ofv
        return rise / 2 - volume[0], gradient, point.scores @ slopes[:, :-1].T / 2


def first_proposal(refitting: Refitting, _: object = None) -> FirstProposal:
    """Find the mode and the curvature of the distribution to sample. This runs in a worker."""
    space, fit = refitting.space, refitting.optimum
    scale = UnboundedScale(refitting.estimated)
    taper = Taper.around(refitting.estimated, fit.final.free, fit.final.scores)
    target, estimate = _Target(refitting, scale, taper), scale.unbounded(fit.final.free)
    at_bound = np.isin(space.names, list(fit.boundary))
    inside = space.inside(fit.final.free + _OFF_BOUND * at_bound * (space.initial - fit.final.free))
    start = min([estimate, scale.unbounded(inside)], key=lambda x: target.at(x)[0])
    _, _, scores = target.at(start)
    is_held = _without_effect(refitting, scores)
    if is_held.all():
        raise DataError(
            "No estimated parameter has an effect on the OFV.", remedy="Check the model's code."
        )
    start[is_held] = estimate[is_held]
    axes = np.diag(scale.widest(taper))[:, ~is_held]
    steps = axes @ _inverse_root((scores @ axes).T @ (scores @ axes) + np.eye(axes.shape[1]))

    def scaled(z: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient, _ = target.at(start + steps @ z)
        return value, gradient @ steps

    options, zero = {"gtol": 0.03, "maxiter": 50 + 5 * len(start)}, np.zeros(steps.shape[1])
    found = optimize.minimize(scaled, zero, jac=True, method="BFGS", options=options)
    centre, steps = start + steps @ found.x, steps @ np.linalg.cholesky(_positive(found.hess_inv))
    changes = [
        (target.at(centre + _STEP * step)[1] - target.at(centre - _STEP * step)[1]) / (2 * _STEP)
        for step in steps.T
    ]
    back = np.linalg.pinv(steps) @ axes
    root = axes @ _inverse_root(back.T @ (np.array(changes) @ steps) @ back)
    return FirstProposal(
        centre=centre.tolist(),
        root=root[~is_held].tolist(),
        held=np.flatnonzero(is_held).tolist(),
        taper=[taper.centre.tolist(), taper.widths.tolist()],
    )


def _without_effect(refitting: Refitting, scores: np.ndarray) -> np.ndarray:
    """Mark the THETAs and variances that do not change the OFV, or no longer do as they grow."""
    best, marks = refitting.optimum.final, []
    for position, each in enumerate(refitting.estimated):
        grown = best.free.copy()
        grown[position] *= _GROWN
        is_large = abs(best.free[position]) >= max(abs(each.initial or 0) / 2, 1)
        can_grow = each.kind == "THETA" and is_large and each.lower < grown[position] < each.upper
        is_idle = not each.is_covariance and not scores[:, position].any()
        marks.append(is_idle or (can_grow and abs(refitting.ofv(grown) - best.ofv) < _NO_EFFECT))
    return np.array(marks)


def _positive(matrix: np.ndarray) -> np.ndarray:
    """The symmetric part of a matrix, with its eigenvalues kept within a safe range."""
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2)
    return vectors * values.clip(1e-6, 1e6) @ vectors.T


def _inverse_root(hessian: np.ndarray) -> np.ndarray:
    """A square root of the inverse of a Hessian, whose curvature is taken to be at least 1."""
    values, vectors = np.linalg.eigh((hessian + hessian.T) / 2)
    return vectors / np.sqrt(np.maximum(abs(values), 1))
