"""The exact amounts of the depots within a step of the explicit method.

A depot with ``DADT = k A`` and the infusion rate R holds ``A exp(k t) + R (exp(k t) - 1)/k`` after
the time t. Its rate constant k, which is negative if it drains, is read from the Jacobian.
"""

from collections.abc import Callable, Sequence
from functools import reduce

from llvmlite import ir

from pkvpc.engine.compiler.arithmetic import add_product, is_true, number, times
from pkvpc.engine.compiler.steps.function import Index, States, StepFunction, as_integer
from pkvpc.engine.exponential import exponential
from pkvpc.engine.solvers import layout as at
from pkvpc.engine.vectors import VECTOR, WIDTH, intrinsic

_SLOWEST = -1e-100  # stands for a rate constant of 0, by which the solution cannot divide
_SMALL_POWER = 1e-8  # below this k t, a difference loses its digits, and its limit is used


def write_depots(step: StepFunction) -> None:
    """Write the function that puts in SPARE the depots' amounts at `h` into the last step."""
    with_depots = depots_after(step, [1.0], step.load(step.vector(at.PREVIOUS)))
    spare = step.vector(at.SPARE)
    step.store(with_depots(0, step.load(spare)), spare)
    step.builder.ret_void()


def rate_constants(step: StepFunction) -> tuple[list[ir.Value], list[ir.Value]]:
    """The rate constant of each depot, and its derivatives if the system has any."""
    depots = step.system.depots
    values = step.jacobian([(i, i) for i in depots])
    return values[: len(depots)], values[len(depots) :]


def depots_after(
    step: StepFunction, fractions: Sequence[float], start: States
) -> Callable[[Index, States], States]:
    """Solve for the depots at `fractions` of the step, all at once in the lanes of a vector.

    Returns the function that puts the amounts at one of those times into a list of states.
    """
    builder, n, depots = step.builder, step.system.n, step.system.depots
    elapsed = times(builder, step.h, VECTOR([*fractions, *[0.0] * (WIDTH - len(fractions))]))
    constants, d_constants = rate_constants(step)
    solved = [
        _solution(builder, start[i], step.rates[i], constant, elapsed)
        for i, constant in zip(depots, constants, strict=True)
    ]

    def with_depots(index: Index, states: States) -> States:
        states = list(states)
        for k, (i, vectors) in enumerate(zip(depots, solved, strict=True)):
            states[i], *slopes = (builder.extract_element(x, as_integer(index)) for x in vectors)
            if step.system.has_derivatives:
                causes = start[n + i], step.rates[n + i], d_constants[k]
                terms = (times(builder, *pair) for pair in zip(slopes, causes, strict=True))
                states[n + i] = reduce(builder.fadd, terms)
        return states

    return with_depots


def _solution(
    builder: ir.IRBuilder, start: ir.Value, rate: ir.Value, constant: ir.Value, elapsed: ir.Value
) -> tuple[ir.Value, ir.Value, ir.Value, ir.Value]:
    """A depot's amount at each of the `elapsed` times, which are a SIMD vector.

    Its partial derivatives follow: by the amount at the `start`, by the infusion `rate`, and by the
    rate `constant`.
    """
    constant = builder.select(is_true(builder, constant), constant, number(_SLOWEST))
    power, reciprocal = times(builder, constant, elapsed), builder.fdiv(number(1), constant)
    left, lost = exponential(builder, power)
    added = times(builder, reciprocal, lost)  # by an infusion at a unit rate
    amount = add_product(builder, times(builder, start, left), rate, added)
    d_left = builder.fmul(elapsed, left)
    is_slow = builder.fcmp_ordered("<", intrinsic(builder, "fabs", power), VECTOR(_SMALL_POWER))
    d_added = builder.select(
        is_slow,
        times(builder, number(0.5), builder.fmul(elapsed, elapsed)),
        times(builder, reciprocal, builder.fsub(d_left, added)),
    )
    return amount, left, added, add_product(builder, times(builder, start, d_left), rate, d_added)
