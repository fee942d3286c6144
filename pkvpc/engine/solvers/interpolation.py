"""The states at a time within the ODE solver's last step, from the stages of that step."""

from pkvpc.engine.solvers import explicit, rosenbrock
from pkvpc.engine.solvers import layout as at
from pkvpc.engine.solvers.calls import Pointer, inner, short_loops
from pkvpc.engine.solvers.simd import padded
from pkvpc.engine.solvers.workspace import vector


@inner
def after_explicit_step(work: Pointer, n: int, fraction: float, out: Pointer) -> None:
    """Write to `out` the states at a `fraction`, from 0 to 1, of the last explicit step."""
    short_loops()
    start, stages = vector(work, n, at.PREVIOUS), vector(work, n, at.STAGES)
    part = work[at.LAST_STEP] * fraction
    for i in range(n):
        out[i] = start[i] + part * stages[i]
    for stage in range(7):
        square, cube, fourth = explicit.DENSE[stage]
        factor = part * fraction * (square + fraction * (cube + fraction * fourth))
        for i in range(n):
            out[i] += factor * stages[stage * padded(n) + i]


@inner
def after_rosenbrock_step(work: Pointer, n: int, fraction: float, out: Pointer) -> None:
    """Write to `out` the states at a `fraction`, from 0 to 1, of the last Rosenbrock step."""
    short_loops()
    start, end = vector(work, n, at.PREVIOUS), vector(work, n, at.STATE)
    stages = vector(work, n, at.STAGES)
    for i in range(n):
        out[i] = start[i] + fraction * (end[i] - start[i])
    first, second, third = rosenbrock.DENSE
    for stage in range(8):
        bend = first[stage] + fraction * (second[stage] + fraction * third[stage])
        factor = fraction * (1 - fraction) * bend
        for i in range(n):
            out[i] += factor * stages[stage * padded(n) + i]
