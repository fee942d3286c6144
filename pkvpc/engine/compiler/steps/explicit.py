"""A step of the explicit Runge-Kutta method, whose tableau is `pkvpc.engine.solvers.explicit`."""

from collections.abc import Sequence
from itertools import chain

from llvmlite import ir

from pkvpc.engine.compiler.arithmetic import add_product, apply, largest, number
from pkvpc.engine.compiler.steps.depots import depots_after, rate_constants
from pkvpc.engine.compiler.steps.function import Index, States, StepFunction
from pkvpc.engine.compiler.steps.stages import add_stages, coefficient, evaluate, finish, repeat
from pkvpc.engine.solvers import explicit
from pkvpc.engine.solvers import layout as at


def write_explicit_step(step: StepFunction) -> None:
    """Write the explicit step.

    A depot has its exact amount at each stage, so its rate does not limit the step's stability.
    Its error is what the method misses of its loss, since other compartments miss that too.
    """
    builder, n_stages = step.builder, len(explicit.A)
    first = step.load(step.vector(at.SLOPE))
    step.store(first, step.stage(0))
    with_depots = depots_after(step, explicit.TIMES, step.start)

    def stage(s: Index, carried: Sequence[States]) -> Sequence[States]:
        last_point, slope = carried[:2]
        estimate = add_stages(step, step.start, explicit.A, s, slope, scale=step.h)
        fraction = coefficient(step, [explicit.TIMES], 0, s)
        point, new = evaluate(step, fraction, with_depots(s, estimate))
        new = step.add(new, step.rates)
        step.store(new, step.stage(s, 1))
        return point, new, last_point, slope, estimate

    end, last, point, slope, estimate = repeat(step, n_stages, [first] * 5, stage)
    zeros = [x.type(None) for x in end]
    scale = builder.fmul(step.h, _error_weight(step))
    errors = add_stages(step, zeros, [explicit.ERRORS], n_stages, last, scale=scale, row=0)
    for i in range(len(errors)):
        if i % step.system.n in step.system.depots:
            errors[i] = builder.fsub(end[i], estimate[i])
    # The last two stages are at one time, so they give a difference quotient of the equations.
    rise, run = (
        step.sum_of_squares([builder.fsub(a, b) for a, b in zip(*pair, strict=True)])
        for pair in ((last, slope), (end, point))
    )
    quotient = apply(builder, "SQRT", [builder.fdiv(rise, run)])
    is_known = builder.fcmp_ordered(">", run, number(0))
    step.write(builder.select(is_known, quotient, number(0)), at.STIFFNESS)
    finish(step, end, last, errors)


def _error_weight(step: StepFunction) -> ir.Value:
    """The weight of the estimated errors: from 1, up to 2 in a step in which a depot changes much.

    The estimate is less cautious there, as the stages take no error from the depot.
    """
    builder, (constants, _) = step.builder, rate_constants(step)
    fastest = largest(builder, chain([number(0)], (apply(builder, "ABS", [x]) for x in constants)))
    weight = add_product(builder, number(1), builder.fmul(fastest, number(3)), step.h)
    return apply(builder, "MIN", [weight, number(2)])
