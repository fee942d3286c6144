"""Access to the ODE solver's workspace, and the calls to the differential equations."""

from pkvpc.engine.solvers import layout as at
from pkvpc.engine.solvers.calls import Pointer, call, inlined, inner, pointer, short_loops
from pkvpc.engine.solvers.simd import aligned, padded


@inlined
def vector(work: Pointer, n: int, which: int) -> Pointer:
    """A pointer to one of the workspace's vectors, such as STATE."""
    return pointer(aligned(pointer(work, at.HEADER)), which * padded(n))


@inlined
def equation_time(work: Pointer, elapsed: float) -> float:
    """The time T to pass to the equations, kept strictly between the restart and the stop."""
    return max(min(work[at.ORIGIN] + elapsed, work[at.LATEST]), work[at.EARLIEST])


@inlined
def clip_negative_amounts(work: Pointer, amounts: Pointer) -> None:
    """Set to 0 the amounts that are negative by less than the absolute tolerance.

    This is done only once the equations have given a value that is not finite.
    """
    if work[at.FLOOR] < 0:
        for i in range(int(work[at.AMOUNTS])):
            if work[at.FLOOR] < amounts[i] < 0:
                amounts[i] = 0.0


@inlined
def evaluate(
    work: Pointer,
    rhs: int,
    variables: Pointer,
    elapsed: float,
    amounts: Pointer,
    slope: Pointer,
) -> None:
    """Write DADT at `amounts` and the time `elapsed` to `slope`, without the infusion rates."""
    clip_negative_amounts(work, amounts)
    call(rhs, (equation_time(work, elapsed), amounts, slope, variables))


@inner
def linearise(work: Pointer, n: int, jacobian: int, variables: Pointer, t: float) -> None:
    """Fill in JACOBIAN, DRIFT and STRIDE for the current state."""
    short_loops()
    state, drift = vector(work, n, at.STATE), vector(work, n, at.DRIFT)
    for i in range(n):
        drift[i] = vector(work, n, at.SLOPE)[i]
    drift[n + 1] = 0.0
    call(jacobian, (equation_time(work, t), state, vector(work, n, at.JACOBIAN), drift, variables))
    work[at.STRIDE] = drift[n + 1]
