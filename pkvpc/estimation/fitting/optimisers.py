"""The optimisers that lower the OFV, using SciPy in the coordinates of a `ParameterSpace`.

The main optimiser is a trust-region method. Its Hessian is the outer product of the subjects'
gradients (Berndt, Hall, Hall and Hausman, 1974), corrected by BFGS updates from the latest steps.
It needs few steps and no scaling by the user, but is slow when the model is very far from the data.
L-BFGS-B, which uses line searches, is used there instead.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy import optimize

from pkvpc.estimation.fitting.surface import ObjectiveSurface, ParameterPoint
from pkvpc.estimation.prior import Penalty

IterationCallback = Callable[[int, float], None]  # gets the iteration's number and OFV

#: The minimisation has converged if the OFV can fall by less than this, which is 0.03 SE.
OFV_TOLERANCE = 1e-3
_GAIN = 1e-5  # a trust-region round ends when the OFV can fall by less than this
_SAMPLED_GAIN = 4e-3  # the same for an OFV with Monte Carlo error
_MAX_REFUSED = 8  # consecutive rejected steps, each a quarter as long as the one before
_MAX_IDLE = 3  # consecutive points whose OFV is within _GAIN of the one before
_DIFFERENCE = 1e-3  # the step of the Hessian's finite differences, in scaled coordinates
_SAMPLED_DIFFERENCE = 2e-2
_FLAT = 1e-3  # the least curvature that is taken as known, in scaled coordinates
_STEEP = 1.0  # a fit is far off if dOFV/dlog(parameter) per observation exceeds this
_LOST = 1500.0  # the OFV penalty of a subject with no likelihood: -2 log of the smallest float


@dataclass(frozen=True, eq=False)
class OptimiserPoint:
    """A `ParameterPoint` together with its position `x` in the optimiser's coordinates."""

    x: np.ndarray
    point: ParameterPoint
    #: Each subject's gradient with respect to `x`; 0 for a subject that has none.
    scores: np.ndarray
    #: The prior's penalty, with its derivatives with respect to `x`.
    prior: Penalty

    @property
    def gradient(self) -> np.ndarray:
        return self.scores.sum(axis=0) + self.prior.gradient

    @property
    def scale(self) -> np.ndarray:
        """For each coordinate, a step that clearly changes a subject's OFV, but at most 1."""
        squares = np.mean(self.scores**2, axis=0)
        squares += 4 * np.diag(self.prior.information) / len(self.scores)
        return 1 / np.maximum(np.sqrt(squares) / 4, 1)

    @property
    def outer_product(self) -> np.ndarray:
        """The Hessian as the scatter of the subjects' gradients gives it, with any prior's."""
        centred = self.scores - self.scores.mean(axis=0) * (len(self.scores) > 1)
        product = centred.T @ centred / 2 + 2 * self.prior.information
        return product + np.diag(1e-3 * np.diag(product) + _FLAT)

    def positive(self, hessian: np.ndarray) -> np.ndarray:
        """`hessian` made positive definite, by taking the absolute values of its eigenvalues."""
        squares = np.outer(self.scale, self.scale)
        values, vectors = np.linalg.eigh(hessian * squares)
        return vectors * np.maximum(abs(values), _FLAT) @ vectors.T / squares

    def gain(self, hessian: np.ndarray) -> float:
        """Return how far the OFV could still fall, by the quadratic model with this `hessian`.

        The step along each of its eigenvectors is limited to one unit of `scale`.
        """
        scale = self.scale
        values, vectors = np.linalg.eigh(hessian * np.outer(scale, scale))
        slopes = abs(scale * self.gradient @ vectors)
        moves = np.where(values > slopes, slopes / np.maximum(values, 1e-300), 1.0)
        return float(np.sum(slopes * moves - values * moves**2 / 2))


@dataclass
class Minimiser:
    """One attempt to minimise the OFV: its current point, its iterations and the optimisers.

    It must stop once `surface` has been evaluated `limit` times.
    """

    surface: ObjectiveSurface
    here: OptimiserPoint
    limit: int
    watch: IterationCallback | None
    iterations: list[ParameterPoint] = field(default_factory=list)
    #: Whether the last point that was tried has an infinite OFV.
    met_infinity: bool = False

    @classmethod
    def starting(
        cls,
        surface: ObjectiveSurface,
        start: ParameterPoint,
        limit: int,
        watch: IterationCallback | None,
    ) -> "Minimiser":
        """Begin a minimisation with `start` as its first iteration."""
        x = surface.space.coordinates(start.free)
        free, jacobian = surface.space.natural(x)
        is_start = np.allclose(free, start.free, rtol=1e-9, atol=0)
        first = _in_coordinates(x, start if is_start else surface.at(free), jacobian)
        walk = cls(surface, first, limit, watch)
        walk.move(first)
        return walk

    @property
    def is_out_of_evaluations(self) -> bool:
        return self.surface.evaluations >= self.limit

    @property
    def is_far(self) -> bool:
        """Whether a subject has no likelihood, or the model misses the data by many SDs."""
        slope = abs(self.here.gradient * self._sizes).max()
        n = len(self.surface.objective.observations.rows)
        return self.here.point.ofv == np.inf or slope > _STEEP * n

    @property
    def _sizes(self) -> np.ndarray:
        """For each coordinate, the step that changes its parameter by about its current size."""
        return self.surface.space.sizes(self.here.point.free)

    def place(self, x: np.ndarray) -> OptimiserPoint:
        """Evaluate the OFV at the coordinates `x`, starting from the current point's EBEs."""
        free, jacobian = self.surface.space.natural(x)
        point = self.surface.at(free, self.here.point)
        self.met_infinity = point.ofv == np.inf
        return _in_coordinates(x, point, jacobian)

    def move(self, place: OptimiserPoint) -> None:
        """Make `place` the current point, and record it as an iteration if its OFV is finite."""
        self.here = place
        if place.point.ofv < np.inf:
            self.iterations.append(place.point)
            if self.watch:
                self.watch(len(self.iterations) - 1, place.point.ofv)

    def stay(self, point: ParameterPoint) -> None:
        """Make `point`, which is another evaluation at the current coordinates, the current one."""
        self.move(_in_coordinates(self.here.x, point, self.surface.space.natural(self.here.x)[1]))

    def try_other_etas(self) -> bool:
        """Search for better EBEs from other starting points. Returns whether any were adopted."""
        if point := self.surface.with_other_etas(self.here.point, OFV_TOLERANCE):
            self.stay(point)
        return point is not None

    def trust_region_round(self, known: np.ndarray | None, least: float = _GAIN) -> np.ndarray:
        """Move towards the minimum with SciPy's trust-region method, until it gains little more.

        `known` is the Hessian at the current point, if it has been computed. A decrease of the OFV
        below `least` is not sought. Returns the approximate Hessian at the end.
        """
        least = max(least, _SAMPLED_GAIN) if self.surface.is_sampled else least
        enough = max(least, OFV_TOLERANCE)
        origin, scale = self.here.x, self.here.scale
        squares, zero = np.outer(scale, scale), np.zeros(len(scale))
        base = None if known is None else self.here.positive(known)
        secants, refused = list[tuple[np.ndarray, np.ndarray]](), 0
        first = _hessian(self.here, None, []) if known is None else known
        seen = {zero.tobytes(): (self.here, first)}

        def at(z: np.ndarray) -> tuple[OptimiserPoint, np.ndarray]:
            if (key := z.tobytes()) not in seen:
                here, place = self.here, self.place(origin + scale * z)
                if place.point.ofv < here.point.ofv:
                    secants.append((place.x - here.x, place.gradient - here.gradient))
                    seen[key] = place, _hessian(place, base, secants)
                else:
                    seen[key] = place, first  # the step is refused, so any will do
            return seen[key]

        def after_step(z: np.ndarray) -> None:
            nonlocal refused
            place, hessian = at(z)
            refused = refused + 1 if place is self.here else 0
            if not refused:
                self.move(place)
            latest = [each.point.ofv for each, _ in seen.values()][-_MAX_IDLE - 1 :]
            if len(latest) > _MAX_IDLE and max(latest) < min(latest) + least:
                raise StopIteration
            left = {0: least, 1: 0.0}.get(refused, enough)
            if refused and self.surface.is_sampled:  # the OFV's noise hides so small a decrease
                left = enough + place.point.evaluation.error / 4
            if self.is_out_of_evaluations or refused >= _MAX_REFUSED or place.gain(hessian) < left:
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
        return next(hessian for place, hessian in seen.values() if place is self.here)

    def line_search_round(self, *, while_far: bool) -> None:
        """Approach a minimum with L-BFGS-B, in steps relative to the sizes of the parameters.

        Subjects without a likelihood count as a fixed penalty, so that the others can lead to
        values at which all have one. With `while_far`, it stops as soon as the model is near the
        data.
        """
        origin, scale = self.here.x, self._sizes
        seen = {np.zeros(len(scale)).tobytes(): self.here}
        lost = _LOST + np.max(self.here.point.subject_ofv, where=self.here.point.known, initial=0)

        def value(z: np.ndarray) -> tuple[float, np.ndarray]:
            if (key := z.tobytes()) not in seen:
                seen[key] = self.place(origin + scale * z)
            point = seen[key].point
            total = np.where(point.known, point.subject_ofv, lost).sum() + point.prior.value
            return total, scale * seen[key].gradient

        def after_step(z: np.ndarray) -> None:
            place = seen[z.tobytes()]
            if place.point.known.sum() < self.here.point.known.sum():
                raise StopIteration
            self.move(place)
            if self.is_out_of_evaluations or (while_far and not self.is_far):
                raise StopIteration

        options = {"maxcor": 30, "ftol": 1e-7, "maxiter": 20 + 5 * len(scale)}
        zero = np.zeros(len(scale))
        optimize.minimize(
            value, zero, jac=True, method="L-BFGS-B", callback=after_step, options=options
        )

    def curvature(self) -> np.ndarray | None:
        """The current Hessian by forward differences; None if a neighbouring point has no OFV."""
        slopes, size = [], _SAMPLED_DIFFERENCE if self.surface.is_sampled else _DIFFERENCE
        for i, step in enumerate(np.diag(size * self.here.scale)):
            place = self.place(self.here.x + step)
            if self.met_infinity:
                return None
            slopes.append((place.gradient - self.here.gradient) / step[i])
        return (np.array(slopes) + np.array(slopes).T) / 2


def _in_coordinates(x: np.ndarray, point: ParameterPoint, jacobian: np.ndarray) -> OptimiserPoint:
    """Convert a point's gradients to the optimiser's coordinates, with the `jacobian` at `x`."""
    with np.errstate(all="ignore"):
        scores, own = np.where(point.known[:, None], point.scores @ jacobian, 0.0), point.prior
        prior = Penalty(own.value, own.gradient @ jacobian, jacobian.T @ own.information @ jacobian)
    return OptimiserPoint(x, point, scores, prior)


def _hessian(
    place: OptimiserPoint, base: np.ndarray | None, secants: list[tuple[np.ndarray, np.ndarray]]
) -> np.ndarray:
    """Approximate the Hessian by applying BFGS updates to `base`.

    Without a `base`, the outer product of the subjects' gradients is used. `secants` are the recent
    steps, oldest first, each with the change of the gradient over it.
    """
    hessian = place.outer_product if base is None else base
    for step, change in secants[-2 * len(hessian) :]:
        expected = hessian @ step
        assumed, found = step @ expected, step @ change
        if found < 0.2 * assumed:  # Powell's damping keeps it positive definite
            weight = 0.8 * assumed / (assumed - found)
            change, found = weight * change + (1 - weight) * expected, 0.2 * assumed
        if assumed > 0:
            hessian = hessian + change[:, None] * (change / found)
            hessian -= expected[:, None] * (expected / assumed)
    return hessian
