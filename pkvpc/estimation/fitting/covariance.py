"""The covariance step, with NONMEM's R and S matrices.

R comes from central differences of the exact gradient, and S from the subjects' gradients. A prior
is part of R. Its information is added to S too, or else the sandwich would give a parameter that
only the prior determines a standard error of 0.
"""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pkvpc.estimation.fitting.single_subject import individual_scores
from pkvpc.estimation.fitting.surface import ObjectiveSurface, ParameterPoint

_STEP = 0.02  # the difference step, as a fraction of the SE with all other parameters fixed
_ROOM = 0.002  # the limit on that step, as a fraction of the distance to a bound
_SAMPLED = 10  # the factor on both for importance sampling, whose gradient is less smooth
_SINGULAR = 1e-6  # R, scaled to a unit diagonal, is singular if an eigenvalue is below this
_SINGULAR_S = 1e-10  # the same for S, which is more precise since it needs no differences
_DOUBTFUL = 1e-3  # the same for R, when S already shows that parameters are not identifiable
_ABORTED = "COVARIANCE STEP ABORTED"


@dataclass(frozen=True, eq=False)
class Covariance:
    """The result of the covariance step: the matrix (None if it failed), and listing messages."""

    matrix: pd.DataFrame | None
    messages: tuple[str, ...]


def not_run(why: str) -> Covariance:
    """The result of a covariance step that was skipped, with the reason `why` in its message."""
    return Covariance(None, (f"{_ABORTED}\nAND NOT TRIED, AS {why}",))


def covariance(
    surface: ObjectiveSurface, point: ParameterPoint, form: str, held: Collection[str]
) -> Covariance:
    """Compute the covariance matrix of the estimates at `point`.

    `form` is "sandwich" for R⁻¹SR⁻¹, "R" for R⁻¹, or "S" for S⁻¹. The parameters in `held`, which
    are at a boundary, are treated as fixed and get no standard error.
    """
    names = np.array(surface.space.names)
    used = np.flatnonzero([name not in held for name in names])
    if not used.size:
        return not_run("NO PARAMETER IS FREE")
    names, scores = names[used], individual_scores(surface, point)[:, used]
    n_subjects = int(scores.any(axis=1).sum())
    if form != "R" and n_subjects < 2:
        return not_run("THE S MATRIX NEEDS SEVERAL SUBJECTS. USE MATRIX=R.")
    prior = point.prior.information[np.ix_(used, used)]
    if prior.any():
        scores = scores - scores.mean(axis=0)  # at the estimates, their sum offsets the prior's
    s = scores.T @ scores / 4 + prior
    s_value, s_names = _smallest_eigenvalue(s, names)
    notes = []
    if s_value < _SINGULAR_S:
        notes.append(f"S MATRIX ALGORITHMICALLY SINGULAR\nAND {s_names}")
    if form == "S":
        matrix = None if notes else _inverse(s)
    elif (r := _r_matrix(surface, point, used, s)) is None:
        matrix, notes = None, ["R MATRIX UNOBTAINABLE\nAND THE OBJ. FUNC. HAS NO VALUE NEARBY"]
    else:
        value, involved = _smallest_eigenvalue(r, names)
        is_dependent = bool(notes) and n_subjects > len(names)
        if abs(value) < (_DOUBTFUL if is_dependent else _SINGULAR):
            matrix, notes = None, [f"R MATRIX ALGORITHMICALLY SINGULAR\nAND {involved}"]
        elif value < 0:
            matrix, notes = (
                None,
                [f"R MATRIX ALGORITHMICALLY NON-POSITIVE-SEMIDEFINITE\nAND {involved}"],
            )
        elif form == "R":
            matrix, notes = _inverse(r), []
        else:
            half = scores @ (inverse := _inverse(r)) / 2
            matrix = half.T @ half + inverse @ prior @ inverse
    if matrix is None or not (np.diag(matrix) > 0).all():
        return Covariance(None, (*notes, _ABORTED))
    if held:
        notes.append(f"COVARIANCE STEP HELD FIXED, WITH NO STANDARD ERROR: {' '.join(held)}")
    return Covariance(pd.DataFrame(matrix, index=names, columns=names), tuple(notes))


def _r_matrix(
    surface: ObjectiveSurface, point: ParameterPoint, used: np.ndarray, s: np.ndarray
) -> np.ndarray | None:
    """The R matrix, which is half the Hessian of the OFV; None if a nearby point has no OFV.

    `used` are the positions of the parameters to include, and their matrix `s` sets the step sizes.
    """
    information = np.zeros(len(point.free))
    information[used] = np.sqrt(np.diag(s))
    longer = _SAMPLED if surface.is_sampled else 1
    room = _ROOM * surface.space.room(point.free)
    steps = longer * np.diag(room / np.maximum(room * information / _STEP, 1))
    slopes = []
    for i in used:
        up, down = (surface.at(point.free + sign * steps[i], point) for sign in (1, -1))
        if max(up.ofv, down.ofv) == np.inf or not steps[i, i] > 0:
            return None
        slopes.append((up.gradient - down.gradient)[used] / (2 * steps[i, i]))
    return (np.array(slopes) + np.array(slopes).T) / 4


def _unit_diagonal(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A matrix scaled to have 1 on its diagonal, and the matrix by which it was divided."""
    size = np.sqrt(abs(np.diag(matrix)))
    divisor = np.outer(*[np.where(size > 0, size, 1.0)] * 2)
    return matrix / divisor, divisor


def _inverse(matrix: np.ndarray) -> np.ndarray:
    scaled, divisor = _unit_diagonal(matrix)
    return np.linalg.inv(scaled) / divisor


def _smallest_eigenvalue(matrix: np.ndarray, names: np.ndarray) -> tuple[float, str]:
    """The scaled matrix's smallest eigenvalue, and a message naming the parameters involved."""
    values, vectors = np.linalg.eigh(_unit_diagonal(matrix)[0])
    weights = abs(vectors[:, 0])
    return float(values[0]), f"IT IS WEAKEST IN {' '.join(names[weights >= weights.max() / 3])}"
