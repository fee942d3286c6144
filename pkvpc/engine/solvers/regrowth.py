"""Error control for amounts that can multiply, such as bacteria or tumour cells.

Such an amount can regrow from almost nothing, so it gets a relative tolerance only. If it becomes
too small for floating point it is set to 0, and its logarithm is tracked roughly, to detect whether
it should have regrown.
"""

import math

from pkvpc.engine.solvers import layout as at
from pkvpc.engine.solvers.calls import Array, Pointer, inlined, kernel, pointer
from pkvpc.engine.solvers.workspace import vector

SMALLEST = 1e-280
#: A step shorter than ``_BRIEF * (elapsed time + 1)`` keeps the absolute tolerance. Nothing grows
#: much in it, and it is crossing a jump or leaving 0, which no relative tolerance would allow.
_BRIEF = 1e-9


@kernel
def mark_regrowing(work: Array, n: int, regrows: Array) -> None:
    """After a reset, record which amounts can multiply: those whose `regrows` is not 0."""
    space = pointer(work, 0)
    for i in range(int(space[at.AMOUNTS])):
        vector(space, n, at.REGROWS)[i] = regrows[i]
        space[at.ANY_REGROWS] += regrows[i]


@inlined
def choose_tolerances(work: Pointer, n: int, t: float, h: float) -> None:
    """Mark in RELATIVE the amounts that get no absolute tolerance in a step of `h` from `t`."""
    state, regrows = vector(work, n, at.STATE), vector(work, n, at.REGROWS)
    for i in range(int(work[at.AMOUNTS])):
        is_relative = regrows[i] != 0 and abs(state[i]) >= SMALLEST and h > _BRIEF * (t + 1)
        vector(work, n, at.RELATIVE)[i] = 1.0 if is_relative else 0.0


@inlined
def follow_vanished(work: Pointer, n: int, h: float) -> bool:
    """After a step of length `h`, update the logarithms of amounts that have underflowed to 0.

    Returns False if such an amount would by now have regrown above the absolute tolerance. While
    ANY_VANISHED is set, JACOBIAN must be that at the start of the step.
    """
    state, previous = vector(work, n, at.STATE), vector(work, n, at.PREVIOUS)
    logarithm, count = vector(work, n, at.VANISHED), int(work[at.AMOUNTS])
    work[at.ANY_VANISHED] = 0.0
    for i in range(count):
        if abs(state[i]) >= SMALLEST or not vector(work, n, at.REGROWS)[i]:
            logarithm[i] = 0.0
            continue
        if logarithm[i]:
            rate = vector(work, n, at.JACOBIAN)[i * count + i]
            logarithm[i] += h * rate if abs(rate) < math.inf else 0.0
            if logarithm[i] > math.log(work[at.ATOL]):
                return False
        elif state[i] != 0 and abs(previous[i]) >= SMALLEST:
            logarithm[i] = math.log(abs(state[i]))
        if logarithm[i]:
            state[i] = 0.0
            work[at.ANY_VANISHED] = 1.0
    return True
