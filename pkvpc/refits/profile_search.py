"""Walking from a parameter's estimate to one of its profile-likelihood confidence limits.

The square root of the rise in OFV is nearly linear in the parameter, so a few interpolations find
where it reaches 1.96. One fit halfway and one beyond show the shape of the curve.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from pkvpc.estimation.fitting.surface import ParameterPoint
from pkvpc.refits.refitting import Refitting, outcome
from pkvpc.refits.single_fit import FAILED, FitOutcome
from pkvpc.run.profiles import LIMIT_OFV, SIDES

_LIMIT = math.sqrt(LIMIT_OFV)
#: The values of √ΔOFV at which to fit, each with its tolerance. Only the limit must be met.
_AIMS = ((0.9, math.inf), (1.45, math.inf), (_LIMIT, 0.004), (2.4, math.inf))
_MOST_FITS = 20
_GROWTH = 4.0  # a distance is at most this multiple of the longest so far
_AT_BOUND = 1e-4  # a fit at a bound stops short of it by this fraction of the distance
_NARROWEST = 1e-4  # a bracket of this relative width holds a jump in the OFV


class ProfilePoint(FitOutcome):
    """One fit of a profile; see `pkvpc.run.profiles.Profiles`."""

    name: str
    side: str
    value: float
    at_bound: bool


def walk_to_limit(refitting: Refitting, task: tuple[str, str]) -> list[ProfilePoint]:
    """Fit along one side of one parameter's profile. This runs in a worker."""
    walk = _Walk(refitting, *task)
    for aim, tolerance in _AIMS:
        while len(walk.points) < _MOST_FITS and (distance := walk.next_distance(aim)):
            root = walk.fit(distance)
            if abs(root - aim) < tolerance or math.isinf(tolerance):
                break
    return sorted(walk.points, key=lambda point: point["value"])


@dataclass
class _Walk:
    """The fits so far on one `side` of the estimate of the parameter `name`."""

    refitting: Refitting
    name: str
    side: str
    points: list[ProfilePoint] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._optimum, self._sign = self.refitting.optimum.final, SIDES[self.side]
        position = self.refitting.space.names.index(self.name)
        own, self._estimate = self.refitting.estimated[position], self._optimum.free[position]
        lower = 0.0 if own.is_variance else own.lower
        bound = own.upper if self._sign > 0 else lower
        self._reach = abs(bound - self._estimate) * (1 - _AT_BOUND)
        size = max(abs(self._estimate), abs(own.initial or 0)) or 1.0
        information = np.linalg.norm(self._optimum.scores[:, position]) / 2
        # The scores of one subject are 0 at its minimum, and tell nothing of the precision.
        self._first = min(1 / information, size / 2) if information else size / 2
        #: √ΔOFV at each distance from the estimate; infinite if a fit failed.
        self._roots = {0.0: 0.0}
        self._fits: dict[float, ParameterPoint] = {0.0: self._optimum}

    def next_distance(self, aim: float) -> float | None:
        """Predict the distance at which √ΔOFV is `aim`; None if a bound or a jump comes first."""
        roots, distances = self._roots, sorted(self._roots)
        beyond = next((each for each in distances if roots[each] > aim), math.inf)
        *before, inside = (each for each in distances if each < beyond)
        if beyond < math.inf:
            if beyond - inside < _NARROWEST * beyond:
                return None
            if math.isinf(roots[beyond]) or self._is_stuck(inside, beyond):
                return (inside + beyond) / 2
            part = (aim - roots[inside]) / (roots[beyond] - roots[inside])
            return inside + part * (beyond - inside)
        if not before:
            return min(self._first, 0.7 * self._reach) or None
        if inside >= self._reach:
            return None
        slope = (roots[inside] - roots[before[-1]]) / (inside - before[-1])
        step = (aim - roots[inside]) / slope if slope > 0 else math.inf
        return min(inside + step, _GROWTH * inside, self._reach)

    def fit(self, distance: float) -> float:
        """Fit at this distance from the estimate, and return √ΔOFV."""
        value = float(self._estimate + self._sign * distance)
        near = self._fits[max(each for each in self._fits if each <= distance)]
        with np.errstate(all="ignore"):
            fit = self.refitting.fit_holding(self.name, value, near)
        ended, at_bound = outcome(fit) if fit else FAILED, bool(distance >= self._reach)
        self.points.append(
            ProfilePoint(**ended, name=self.name, side=self.side, value=value, at_bound=at_bound)
        )
        self._roots[distance] = math.inf
        if fit:
            self._fits[distance] = fit.final
            self._roots[distance] = math.sqrt(max(fit.final.ofv - self._optimum.ofv, 0))
        return self._roots[distance]

    def _is_stuck(self, inside: float, beyond: float) -> bool:
        """Whether the last three fits moved one end of the bracket only, as on a sharp bend."""
        latest = list(self._roots)[-3:]
        return len(self._roots) > 4 and not (inside in latest and beyond in latest)
