"""A subject's deviance and its gradient at many given values of z, for importance sampling."""

import math

from pkvpc.engine.ebe import layout as at
from pkvpc.engine.ebe.objective_terms import deviance
from pkvpc.engine.ebe.predictions import solve
from pkvpc.engine.ebe.workspace import vector
from pkvpc.engine.kernel.memory import Row, clear, copy, inlined_once, reals
from pkvpc.engine.solvers.calls import pointer
from pkvpc.engine.vectors import WIDTH


@inlined_once
def solve_samples(p: Row, place: int) -> None:
    """Solve the current subject at its `n_samples` values of z, which are at `place` in `points`.

    The deviances go to `ofv`, and their gradients to `gradients`. Where z is NaN or there is no
    likelihood, the deviance is infinite and its gradient is 0.
    """
    passes, gradient = p.n_passes if p.wants_gradient else 1, vector(p, at.GRADIENT)
    size = WIDTH * passes
    clear(vector(p, at.POINT), p.q)
    is_ready = p.interacts != 0 or solve(p, at.TYPICAL, vector(p, at.POINT), passes)
    for k in range(place * p.n_samples, (place + 1) * p.n_samples):
        z, value = pointer(reals(p.points), k * p.q), math.nan
        if is_ready and z[0] == z[0] and solve(p, at.HERE, z, passes):
            value = deviance(p, at.HERE, passes, gradient)
        if not abs(value) < math.inf:
            value = math.inf
            clear(gradient, size)
        reals(p.ofv)[k] = value
        if p.wants_gradient:
            copy(gradient, pointer(reals(p.gradients), k * size), size)
