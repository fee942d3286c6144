"""The search for the minimum: SciPy's trust-region method, in rounds.

Within a round the Hessian is the scatter of the subjects' gradients (Berndt, Hall, Hall and
Hausman, 1974), corrected by the latest steps (BFGS). That needs no scale from the user, but it can
be wrong. So a round's end is accepted only if the Hessian from differences of the gradient leaves
nothing to gain there, and if ETAs searched for from 0 give the same value.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from scipy import optimize

from pkvpc.estimation.fitting.surface import Point, Surface

Ending = Literal["converged", "evaluations", "stalled", "infinite"]
Watcher = Callable[[int, float], None]  # the iteration and its objective function value

_GAIN = 1e-6  # that a round may leave, in the objective function
_ACCEPTED_GAIN = 1e-3  # that a minimum may leave: the estimates are within 0.03 standard errors
_SAME = 1e-3  # between the values from the two starts of the ETAs
_MAX_ROUNDS = 12
_MAX_REFUSED = 8  # steps in a row, each a quarter as long as the one before
_DIFFERENCE = 1e-3  # in scaled coordinates
_FLAT = 1e-3  # the least curvature that is taken as known, in scaled coordinates


@dataclass(frozen=True, eq=False)
class Search:
    """The `iterations` start with the initial point and end with the final one."""

    ending: Ending
    iterations: tuple[Point, ...]
    #: How much lower the objective function's local quadratic model goes; NaN if unknown.
    gain: float


@dataclass(frozen=True, eq=False)
class _Place:
    """A point in the coordinates of the search, with the subjects' gradients by those."""

    x: np.ndarray
    point: Point
    scores: np.ndarray

    @property
    def gradient(self) -> np.ndarray:
        return self.scores.sum(axis=0)

    @property
    def scale(self) -> np.ndarray:
        """A move that one subject would clearly notice, but at most 1."""
        return 1 / np.maximum(np.sqrt(np.mean(self.scores**2, axis=0)) / 4, 1)


@dataclass
class _Walk:
    surface: Surface
    limit: int
    watch: Watcher | None
    here: _Place
    iterations: list[Point]
    is_warm: bool = True
    met_infinity: bool = False
    #: The steps and the changes of the gradient over them, oldest first.
    secants: list[tuple[np.ndarray, np.ndarray]] = field(default_factory=list)

    @property
    def is_spent(self) -> bool:
        return self.surface.evaluations >= self.limit

    def place(self, x: np.ndarray, *, warm: bool) -> _Place:
        return _place(self.surface, x, self.here.point if warm else None)

    def move(self, place: _Place) -> None:
        self.here = place
        self.iterations.append(place.point)
        if self.watch:
            self.watch(len(self.iterations) - 1, place.point.ofv)

    def descend(self, known: np.ndarray | None) -> None:
        """One round. `known` is the Hessian at its start, if that was computed."""
        origin, scale = self.here.x, self.here.scale
        squares, zero = np.outer(scale, scale), np.zeros(len(scale))
        base = None if known is None else _positive(known * squares) / squares
        self.secants, self.met_infinity, refused = [], False, 0
        seen = {
            zero.tobytes(): (self.here, self._hessian(self.here, base) if known is None else known)
        }

        def at(z: np.ndarray) -> tuple[_Place, np.ndarray]:
            if (key := z.tobytes()) not in seen:
                place = self.place(origin + scale * z, warm=self.is_warm)
                self.met_infinity = place.point.ofv == np.inf
                if place.point.ofv < self.here.point.ofv:
                    self.secants.append(
                        (place.x - self.here.x, place.gradient - self.here.gradient)
                    )
                seen[key] = place, self._hessian(place, base)
            return seen[key]

        def after_step(z: np.ndarray) -> None:
            nonlocal refused
            place, hessian = at(z)
            refused = refused + 1 if place is self.here else 0
            if not refused:
                self.move(place)
            gain = _gain(scale * place.gradient, hessian * squares)
            if self.is_spent or refused >= _MAX_REFUSED or (gain < _GAIN and not refused):
                raise StopIteration
            if refused >= 2 and gain < _ACCEPTED_GAIN:
                raise StopIteration

        optimize.minimize(
            lambda z: at(z)[0].point.ofv,
            zero,
            jac=lambda z: scale * at(z)[0].gradient,
            hess=lambda z: at(z)[1] * squares,
            method="trust-exact",
            callback=after_step,
            options={"gtol": 1e-12, "eta": 1e-4, "maxiter": 20 + 5 * len(scale)},
        )

    def curvature(self) -> np.ndarray | None:
        """The Hessian here by forward differences; None if a neighbour has no value."""
        steps = np.diag(_DIFFERENCE * self.here.scale)
        places = [self.place(self.here.x + step, warm=True) for step in steps]
        if any(place.point.ofv == np.inf for place in places):
            self.met_infinity = True
            return None
        slopes = (np.array([place.gradient for place in places]) - self.here.gradient).T / np.diag(
            steps
        )
        return (slopes + slopes.T) / 2

    def _hessian(self, place: _Place, base: np.ndarray | None) -> np.ndarray:
        if base is None:
            centred = place.scores - place.scores.mean(axis=0) * (len(place.scores) > 1)
            base = centred.T @ centred / 2
            base += np.diag(1e-3 * np.diag(base) + 1e-8)
        hessian = base
        for step, change in self.secants[-2 * len(base) :]:
            expected = hessian @ step
            assumed, found = step @ expected, step @ change
            if found < 0.2 * assumed:  # Powell's damping keeps it positive definite
                share = 0.8 * assumed / (assumed - found)
                change, found = share * change + (1 - share) * expected, 0.2 * assumed
            if assumed > 0:
                hessian = (
                    hessian
                    + np.outer(change, change / found)
                    - np.outer(expected, expected / assumed)
                )
        return hessian


def search(surface: Surface, start: Point, limit: int, watch: Watcher | None = None) -> Search:
    """Minimise from `start`, with about `limit` evaluations at most."""
    x = surface.space.coordinates(start.free)
    free, jacobian = surface.space.natural(x)
    is_start = np.allclose(free, start.free, rtol=1e-9, atol=0)
    first = _Place(x, start, start.scores @ jacobian) if is_start else _place(surface, x, None)
    walk = _Walk(surface, limit, watch, first, [start])
    hessian, gain, stalls = None, np.nan, 0
    for _ in range(_MAX_ROUNDS):
        before = walk.here.point.ofv
        walk.descend(hessian)
        if walk.is_warm:
            cold = walk.place(walk.here.x, warm=False)
            if abs(cold.point.ofv - walk.here.point.ofv) > _SAME and cold.point.ofv < np.inf:
                walk.is_warm, hessian = False, None
                walk.move(cold)
                if not walk.is_spent:
                    continue
        if walk.is_spent:
            return Search("evaluations", tuple(walk.iterations), np.nan)
        hessian, scale = walk.curvature(), walk.here.scale
        if hessian is not None:
            gain = _gain(scale * walk.here.gradient, hessian * np.outer(scale, scale))
            if gain < _ACCEPTED_GAIN:
                return Search("converged", tuple(walk.iterations), gain)
        stalls = stalls + 1 if before - walk.here.point.ofv < _ACCEPTED_GAIN / 10 else 0
        if stalls == 2:
            break
    return Search("infinite" if walk.met_infinity else "stalled", tuple(walk.iterations), gain)


def _place(surface: Surface, x: np.ndarray, near: Point | None) -> _Place:
    free, jacobian = surface.space.natural(x)
    point = surface.at(free, near)
    scores = point.scores @ jacobian if point.ofv < np.inf else np.zeros(point.scores.shape)
    return _Place(x, point, scores)


def _positive(hessian: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(hessian)
    return vectors * np.maximum(abs(values), _FLAT) @ vectors.T


def _gain(gradient: np.ndarray, hessian: np.ndarray) -> float:
    """What the quadratic model can lose within a unit move along each of its axes."""
    values, vectors = np.linalg.eigh(hessian)
    slopes = abs(gradient @ vectors)
    moves = np.where(values > slopes, slopes / np.maximum(values, 1e-300), 1.0)
    return float(np.sum(slopes * moves - values * moves**2 / 2))
