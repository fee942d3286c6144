"""Checks for ODE steps that are wrong near an amount of 0, despite a small error estimate."""

import math

from pkvpc.engine.solvers import layout as at
from pkvpc.engine.solvers.calls import Pointer, inlined
from pkvpc.engine.solvers.workspace import evaluate, vector


@inlined
def keeps_sign(
    work: Pointer, n: int, rhs: int, variables: Pointer, rates: Pointer, t: float
) -> bool:
    """Check a trial step that takes an amount below 0, where the equations would not.

    If DADT is not negative at an amount of 0, the amount is set to 0. Returns False, to reject the
    step, if that moves it by more than the tolerance. This matters because a saturable process has
    a pole below 0, beyond which lies a smooth but wrong solution.
    """
    state, trial = vector(work, n, at.STATE), vector(work, n, at.TRIAL)
    count = int(work[at.AMOUNTS])
    for i in range(count):
        if trial[i] < 0 <= state[i]:
            break
    else:
        return True
    edge, slope = vector(work, n, at.SPARE), vector(work, n, at.TRIAL_SLOPE)
    for i in range(n):
        edge[i] = 0.0 if i < count and trial[i] < 0 <= state[i] else trial[i]
    evaluate(work, rhs, variables, t, edge, slope)
    is_near = True
    for i in range(n):
        if edge[i] != trial[i] and slope[i] + rates[i] >= 0:
            is_near &= trial[i] > -work[at.ATOL]
            trial[i] = 0.0
    evaluate(work, rhs, variables, t, trial, slope)
    for i in range(n):
        slope[i] += rates[i]
        is_near &= abs(slope[i]) < math.inf
    return is_near


@inlined
def is_stuck(
    work: Pointer, n: int, rhs: int, variables: Pointer, rates: Pointer, t: float, h: float
) -> bool:
    """Whether a Rosenbrock trial step leaves near 0 an amount that should have risen.

    That happens when the Jacobian is steep only near 0, as it is with a very small KM.
    """
    trial, slope = vector(work, n, at.TRIAL), vector(work, n, at.TRIAL_SLOPE)
    raised, raised_slope = vector(work, n, at.SPARE), vector(work, n, at.SPARE + 1)
    least = work[at.ATOL]
    for i in range(int(work[at.AMOUNTS])):
        if trial[i] < least and h * slope[i] > 10 * least and trial[i] >= 0:
            for j in range(n):
                raised[j] = trial[j]
            raised[i] += least
            evaluate(work, rhs, variables, t + h, raised, raised_slope)
            if h * (raised_slope[i] + rates[i]) > 10 * least:
                return True
    return False
