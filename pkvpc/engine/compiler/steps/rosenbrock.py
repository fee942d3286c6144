"""A step of the stiff method, whose tableau is `pkvpc.engine.solvers.rosenbrock`."""

from collections.abc import Callable, Sequence
from itertools import chain

from llvmlite import ir

from pkvpc.engine.compiler.arithmetic import add_product, finite_or_zero, largest, number
from pkvpc.engine.compiler.steps.function import Index, States, StepFunction
from pkvpc.engine.compiler.steps.sparse import ShiftedFactors
from pkvpc.engine.compiler.steps.stages import add_stages, coefficient, evaluate, finish, repeat
from pkvpc.engine.solvers import layout as at
from pkvpc.engine.solvers import rosenbrock


def write_rosenbrock_step(step: StepFunction) -> None:
    """Write the Rosenbrock step. Its last stage is the estimate of its error."""
    builder = step.builder
    per_step = builder.fdiv(number(1), step.h)
    solve = _linear_solver(step, builder.fmul(per_step, number(1 / rosenbrock.GAMMA)))
    drift = [finite_or_zero(builder, x) for x in step.load(step.vector(at.DRIFT))]

    def with_drift(states: States, weight: ir.Value) -> States:
        if not step.system.is_timed:
            return states
        return step.add_multiple(states, builder.fmul(step.h, weight), drift)

    def stage(s: Index, carried: Sequence[States]) -> Sequence[States]:
        k = solve(carried[0])
        step.store(k, step.stage(s))
        point = add_stages(step, step.start, rosenbrock.A, s, k)
        known = with_drift(step.rates, coefficient(step, [rosenbrock.DRIFTS], 0, s))
        known = add_stages(step, known, rosenbrock.C, s, k, scale=per_step)
        point, slope = evaluate(step, coefficient(step, [rosenbrock.TIMES], 0, s), point)
        return step.add(slope, known), point, k

    first = with_drift(step.load(step.vector(at.SLOPE)), number(rosenbrock.GAMMA))
    slope, end, errors = repeat(step, len(rosenbrock.A), [first] * 3, stage)
    finish(step, end, slope, errors)


def _linear_solver(step: StepFunction, shift: ir.Value) -> Callable[[States], States]:
    """Factorise ``shift I - J``, and return the function that emits a solution with it.

    The derivatives use the same factors as the amounts, after those. This also sets STIFFNESS to
    the fastest rate of decay on the diagonal of J, leaving out the depots.
    """
    builder, n, places = step.builder, step.system.n, step.system.couplings
    values = step.jacobian(places)
    jacobian = dict(zip(places, values, strict=False))
    factors = ShiftedFactors(builder, n, shift, jacobian)
    limiting = (i for i, j in places if i == j and i not in step.system.depots)
    decays = (builder.fneg(jacobian[i, i]) for i in limiting)
    step.write(largest(builder, chain([number(0)], decays)), at.STIFFNESS)

    def solve(sides: States) -> States:
        amounts, rest = factors.solve(sides[:n]), sides[n:]
        for (i, j), derivatives in zip(places, values[len(places) :], strict=False):
            rest[i] = add_product(builder, rest[i], amounts[j], derivatives)
        return amounts + (factors.solve(rest) if rest else [])

    return solve
