"""The entry point that computes each subject's OFV and its gradient, for FO, FOCE and Laplace.

A subject's OFV is its penalised deviance at the EBEs, plus the log determinant of a curvature
matrix M. The gradient of the first term needs only first derivatives. That of the second is a sum
over directions u that are orthonormal under M: each adds the derivatives of the curvature along u.
The second term also changes because the EBEs move with the parameters. Solutions a small step ahead
and behind along each u give both contributions.
"""

import math

from pkvpc.engine.ebe import layout as at
from pkvpc.engine.ebe.algebra import cholesky, cholesky_invert, cholesky_solve
from pkvpc.engine.ebe.layout import Approximation, SearchStatus
from pkvpc.engine.ebe.objective_terms import deviance, information
from pkvpc.engine.ebe.predictions import run_pass, solve
from pkvpc.engine.ebe.samples import solve_samples
from pkvpc.engine.ebe.search import penalised_deviance, search
from pkvpc.engine.ebe.second_derivatives import central_difference, hessian_by_differences
from pkvpc.engine.ebe.workspace import matrix, search_at, values_of, vector
from pkvpc.engine.kernel.memory import (
    Row,
    clear,
    copy,
    inlined_once,
    integers,
    lanes,
    reals,
    state_at,
    tangents,
)
from pkvpc.engine.solvers.calls import Pointer, dot, pointer, short_loops
from pkvpc.engine.state import SUBJECT
from pkvpc.engine.vectors import WIDTH

_SUBJECT_SIZE = SUBJECT.itemsize


@inlined_once
def _gradient(p: Row, place: int, mode: Pointer, curvature: Pointer) -> bool:
    """Store the gradient of a subject's OFV with respect to the parameters, with OMEGA fixed.

    The subject's `adjoints` are stored too, from which Python derives the gradient with respect to
    OMEGA. `place` is the subject's position in the result arrays, and `mode` its z at the EBEs.
    Returns False if the model cannot be solved.
    """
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
    if not hessian_by_differences(p, h, passes, 1.0, curvature):
        return False
    out, adjoint = reals(p.gradients + 8 * place * size), reals(p.adjoints + 8 * place * q)
    copy(gradient, out, size)
    if p.approximation == Approximation.FO:  # the mode is that of the linearised model
        square, u, slope = 0.0, vector(p, at.STEP), vector(p, at.CHANGE)
        for i in range(q):
            square += mode[i] * dot(pointer(matrix(p, at.INFORMATION), i * q), mode, q)
        for i in range(q):
            u[i] = mode[i] / math.sqrt(square)
        if square > 0 and not central_difference(p, u, h, passes, slope, square):
            return False
        for i in range(size if square > 0 else 0):
            out[i] += math.sqrt(square) * slope[i]
    else:
        true_root = matrix(p, at.BASIS)
        is_minimum = cholesky(curvature, q, true_root) < math.inf
        for i in range(q):
            adjoint[i] = d_log[i] / 2
            if p.is_cornered and is_minimum:  # where the slope is not 0
                adjoint[i] += gradient[i] / 2 + mode[i]
        cholesky_solve(true_root if is_minimum else root, q, adjoint)
        for k in range(q):
            weight = 0.0
            for i in range(q):
                weight += adjoint[i] * root[i * q + k]
            for i in range(size):
                out[i] -= weight * vector(p, at.GRADIENT_SLOPES + k)[i]
    for i in range(size):
        out[i] += d_log[i]
    return True


@inlined_once
def _objective(p: Row, place: int) -> float:
    """The OFV of the current subject and subpopulation, whose other results go to `place`.

    The EBEs are searched for if the method needs them. On failure the result is NaN, and
    `p.outcome` gives the reason.
    """
    q, z, root, m = p.q, vector(p, at.POINT), matrix(p, at.ROOT), matrix(p, at.INFORMATION)
    mode, curvature = reals(p.points + 8 * place * q), reals(p.curvatures + 8 * place * q * q)
    gradient = vector(p, at.GRADIENT)
    clear(z, q)
    p.outcome, p.has_terms, p.is_cornered = SearchStatus.CONVERGED.value, 0, 0
    if not p.interacts and not solve(p, at.TYPICAL, z, p.n_passes):
        return math.nan
    if p.approximation in (Approximation.FO.value, Approximation.NONE.value):
        value = penalised_deviance(p, z, gradient)
    else:
        copy(mode, z, q)
        value = search(p, curvature) if p.searches else penalised_deviance(p, z, gradient)
        copy(z, mode, q)
    reals(p.minima)[place] = value
    if value != value or p.approximation == Approximation.NONE:
        return value
    is_proposal = p.approximation == Approximation.PROPOSAL
    is_laplace = p.approximation == Approximation.LAPLACE or (is_proposal and p.has_terms != 0)
    if q and p.has_terms and not is_laplace:
        p.outcome = SearchStatus.NEEDS_LAPLACE.value
        return math.nan
    information(p, m)
    log_determinant = cholesky(m, q, root)
    if is_laplace and log_determinant < math.inf:
        deviance(p, at.HERE, p.n_search_passes, gradient)
        outcome = p.outcome
        is_solved = hessian_by_differences(p, p.step, p.n_search_passes, 0.0, curvature)
        if not (is_solved or is_proposal):
            return math.nan
        log_determinant = cholesky(curvature, q, root) if is_solved else math.nan
        if is_proposal and not log_determinant < math.inf:
            p.outcome, log_determinant = outcome, cholesky(m, q, root)
    if not log_determinant < math.inf:
        p.outcome = SearchStatus.CURVATURE.value
        return math.nan
    if p.approximation == Approximation.FO:
        for i in range(q):
            mode[i] = -gradient[i]
        cholesky_solve(root, q, mode)
        value += dot(gradient, mode, q)
    cholesky_invert(root, q, reals(p.covariances + 8 * place * q * q))
    if p.wants_gradient and not _gradient(p, place, mode, curvature):
        return math.nan
    return value + log_determinant


@inlined_once
def _carry_variables_over(p: Row, s: Row) -> None:
    """Make the variables that this subject leaves the initial values of the next subject.

    They keep their derivatives with respect to the parameters, but do not depend on the next
    subject's ETAs.
    """
    for number in range(p.n_passes):
        run_pass(p, vector(p, at.POINT), number)
        initial = lanes(p.d_initial + 64 * s.n_variables * number)
        for i in range(s.n_mutable):
            if not s.etas <= i < s.etas + s.n_etas:
                initial[i] = tangents(s, 0)[i] * lanes(p.masks)[number]
    if not s.fault:
        copy(reals(s.variables), reals(s.initial), s.n_mutable)


def estimate(address: int, _: int) -> int:
    """Compute the EBEs, OFV and gradient of one thread's subjects, in each subpopulation.

    `address` is that of the search's state. The thread has every `stride`th of the `chosen`
    subjects, from `first` on.
    """
    short_loops()
    p = search_at(address, 0)
    s = state_at(p.state, 0)
    for position in range(p.first, p.n_subjects, max(p.stride, 1)):
        subject = integers(p.chosen)[position]
        s.subjects, p.start = p.subjects + _SUBJECT_SIZE * subject, integers(p.starts)[subject]
        p.count = integers(p.starts)[subject + 1] - p.start
        for subpopulation in range(s.n_subpopulations):
            p.subpopulation, integers(s.subpopulations)[0] = subpopulation, subpopulation + 1
            place = position * s.n_subpopulations + subpopulation
            if p.n_samples:
                solve_samples(p, place)
                continue
            value = _objective(p, place)
            reals(p.ofv)[place] = value if value == value else math.inf
            reals(p.penalties)[place] = values_of(p, at.HERE)[0] if value == value else 0.0
            integers(p.outcomes)[place], integers(p.observations)[place] = p.outcome, p.observation
        if p.carries:
            _carry_variables_over(p, s)
    return 0
