"""The entry: each subject's objective function, and its gradient.

The objective is the penalised deviance at its minimum, plus the log determinant of a curvature M.
The first part's gradient needs only first derivatives. That of the second is the sum, over
directions u that M makes orthonormal, of the derivatives of the curvature along u. It also changes
because the minimum moves. Frames a short way ahead and behind along each u give both.
"""

import math

from pkvpc.engine.conditional import layout as at
from pkvpc.engine.conditional.algebra import divide, dot, factor, invert, invert_root
from pkvpc.engine.conditional.frames import run_pass, solve
from pkvpc.engine.conditional.layout import Approximation, Outcome, matrix, search_at, vector
from pkvpc.engine.conditional.measures import add_divergence, deviance, information
from pkvpc.engine.conditional.search import penalised, search
from pkvpc.engine.kernel.memory import (
    Row,
    clear,
    copy,
    integers,
    lanes,
    merged,
    reals,
    state_at,
    tangents,
)
from pkvpc.engine.solvers.calls import Pointer, inner, pointer, short_loops
from pkvpc.engine.solvers.lanes import WIDTH
from pkvpc.engine.state import SUBJECT

_SUBJECT_SIZE = SUBJECT.itemsize


@inner
def _straddle(p: Row, u: Pointer, h: float, passes: int, slope: Pointer, bend: float) -> bool:
    """The `slope` of the deviance's gradient along `u`, which is in GRADIENT if `bend` is not 0.

    The derivatives of the curvature along `u`, times `bend`, are added to D_LOG_DETERMINANT.
    """
    short_loops()
    trial, out = vector(p, at.TRIAL), vector(p, at.D_LOG_DETERMINANT)
    ahead, behind = vector(p, at.AHEAD_GRADIENT), vector(p, at.BEHIND_GRADIENT)
    for frame in range(at.AHEAD, at.BEHIND + 1):
        for i in range(p.q):
            trial[i] = vector(p, at.POINT)[i] + (h if frame == at.AHEAD else -h) * u[i]
        if not solve(p, frame, trial, passes):
            return False
        if not deviance(p, frame, passes, ahead if frame == at.AHEAD else behind) < math.inf:
            return False
    for i in range(WIDTH * passes):
        slope[i] = (ahead[i] - behind[i]) / (2 * h)
        if bend and p.approximation == Approximation.LAPLACE:
            out[i] += bend * (ahead[i] + behind[i] - 2 * vector(p, at.GRADIENT)[i]) / (2 * h * h)
    if bend and p.approximation != Approximation.LAPLACE:
        for frame in range(at.AHEAD, at.BEHIND + 1):
            add_divergence(p, frame, at.AHEAD + at.BEHIND - frame, bend / (4 * h * h), out)
    return True


@inner
def _differences(p: Row, h: float, passes: int, bend: float, curvature: Pointer) -> bool:
    """Straddle each direction of ROOT, which gives the true `curvature` too."""
    short_loops()
    q, root, basis = p.q, matrix(p, at.ROOT), matrix(p, at.BASIS)
    invert_root(root, q, basis)
    clear(curvature, q * q)
    for k in range(q):
        slope = vector(p, at.GRADIENT_SLOPES + k)
        if not _straddle(p, pointer(basis, k * q), h, passes, slope, bend):
            return False
        curvature[k * q + k] += 1
        for i in range(q):
            for j in range(q):
                curvature[i * q + j] += (
                    slope[i] * root[j * q + k] + slope[j] * root[i * q + k]
                ) / 4
    return True


@merged
def _gradient(p: Row, place: int, mode: Pointer, curvature: Pointer) -> bool:
    """By the parameters at a fixed OMEGA, and the `pulls` from which that by OMEGA follows."""
    q, passes, size = p.q, p.n_passes, WIDTH * p.n_passes
    gradient, d_log, root = (
        vector(p, at.GRADIENT),
        vector(p, at.D_LOG_DETERMINANT),
        matrix(p, at.ROOT),
    )
    if passes > p.n_search_passes and not solve(p, at.HERE, vector(p, at.POINT), passes):
        return False
    if not deviance(p, at.HERE, passes, gradient) < math.inf:
        return False
    clear(d_log, size)
    h = p.long_step if p.approximation == Approximation.LAPLACE else p.step
    if not _differences(p, h, passes, 1.0, curvature):
        return False
    out, pull = reals(p.gradients + 8 * place * size), reals(p.pulls + 8 * place * q)
    copy(gradient, out, size)
    if p.approximation == Approximation.FO:  # the mode is that of the linearised model
        length, slope = 0.0, vector(p, at.CHANGE)
        for i in range(q):
            length += mode[i] * dot(pointer(matrix(p, at.INFORMATION), i * q), mode, q)
        if length > 0 and not _straddle(p, mode, h / math.sqrt(length), passes, slope, 1.0):
            return False
        for i in range(size if length > 0 else 0):
            out[i] += slope[i]
    else:
        true_root = matrix(p, at.BASIS)
        is_minimum = factor(curvature, q, true_root) < math.inf
        for i in range(q):
            pull[i] = d_log[i] / 2
        divide(true_root if is_minimum else root, q, pull)
        for k in range(q):
            share = 0.0
            for i in range(q):
                share += pull[i] * root[i * q + k]
            for i in range(size):
                out[i] -= share * vector(p, at.GRADIENT_SLOPES + k)[i]
    for i in range(size):
        out[i] += d_log[i]
    return True


@merged
def _objective(p: Row, place: int) -> float:
    """NaN, with the `outcome`, if there is none."""
    q, z, root, m = p.q, vector(p, at.POINT), matrix(p, at.ROOT), matrix(p, at.INFORMATION)
    mode, curvature = reals(p.points + 8 * place * q), reals(p.curvatures + 8 * place * q * q)
    gradient = vector(p, at.GRADIENT)
    clear(z, q)
    p.outcome, p.has_terms = Outcome.CONVERGED.value, 0
    if not p.interacts and not solve(p, at.TYPICAL, z, p.n_passes):
        return math.nan
    if p.approximation in (Approximation.FO.value, Approximation.NONE.value):
        value = penalised(p, z, gradient)
    else:
        copy(mode, z, q)
        value = search(p, curvature)
        copy(z, mode, q)
    reals(p.depths)[place] = value
    if value != value or p.approximation == Approximation.NONE:
        return value
    if q and p.has_terms and p.approximation != Approximation.LAPLACE:
        p.outcome = Outcome.NEEDS_LAPLACE.value
        return math.nan
    information(p, m)
    log_determinant = factor(m, q, root)
    if p.approximation == Approximation.LAPLACE and log_determinant < math.inf:
        if not _differences(p, p.step, p.n_search_passes, 0.0, curvature):
            return math.nan
        log_determinant = factor(curvature, q, root)
    if not log_determinant < math.inf:
        p.outcome = Outcome.CURVATURE.value
        return math.nan
    if p.approximation == Approximation.FO:
        for i in range(q):
            mode[i] = -gradient[i]
        divide(root, q, mode)
        value += dot(gradient, mode, q)
    invert(root, q, reals(p.covariances + 8 * place * q * q))
    if p.wants_gradient and not _gradient(p, place, mode, curvature):
        return math.nan
    return value + log_determinant


@merged
def _hand_on(p: Row, s: Row) -> None:
    """Start the next subject with the variables that this one leaves, as constants in its ETAs."""
    for number in range(p.n_passes):
        run_pass(p, vector(p, at.POINT), number)
        initial = lanes(p.d_initial + 64 * s.n_variables * number)
        for i in range(s.n_mutable):
            if not s.etas <= i < s.etas + s.n_etas:
                initial[i] = tangents(s, 0)[i] * lanes(p.masks)[number]
    if not s.fault:
        copy(reals(s.variables), reals(s.initial), s.n_mutable)


def estimate(address: int, _: int) -> int:
    """Work out every `stride`th subject from `first` on."""
    short_loops()
    p = search_at(address, 0)
    s = state_at(p.state, 0)
    for subject in range(p.first, p.n_subjects, p.stride):
        s.subjects, p.start = p.subjects + _SUBJECT_SIZE * subject, integers(p.starts)[subject]
        p.count = integers(p.starts)[subject + 1] - p.start
        for subpopulation in range(s.n_subpopulations):
            p.subpopulation, integers(s.subpopulations)[0] = subpopulation, subpopulation + 1
            place = subject * s.n_subpopulations + subpopulation
            value = _objective(p, place)
            reals(p.ofv)[place] = value if value == value else math.inf
            reals(p.penalties)[place] = at.values_of(p, at.HERE)[0] if value == value else 0.0
            integers(p.outcomes)[place], integers(p.observations)[place] = p.outcome, p.observation
        if p.carries:
            _hand_on(p, s)
    return 0
