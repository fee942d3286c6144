"""What both ODE methods do in a step: go through the stages, run ``$DES`` and weigh the error."""

import math
from collections.abc import Callable, Sequence
from functools import reduce

from llvmlite import ir

from pkvpc.engine.compiler.arithmetic import (
    DOUBLE,
    add_product,
    apply,
    is_finite,
    largest,
    like,
    number,
)
from pkvpc.engine.compiler.emitter import INTEGER
from pkvpc.engine.compiler.steps.function import Index, States, StepFunction, as_integer
from pkvpc.engine.solvers import layout as at
from pkvpc.engine.vectors import intrinsic

#: A method's coefficients, with a row for each stage.
Tableau = Sequence[Sequence[float]]

_MOST_UNROLLED = 6  # states, up to which the stages are written out; more would compile slowly


def repeat(
    step: StepFunction,
    count: Index,
    carried: Sequence[States],
    body: Callable[[Index, Sequence[States]], Sequence[States]],
) -> Sequence[States]:
    """Emit `count` passes of `body`, and return the result of the last.

    `body` gets the number of the pass and the result of the pass before, which starts as `carried`.
    """
    if step.system.n_states <= _MOST_UNROLLED:
        assert isinstance(count, int)
        return reduce(lambda result, index: body(index, result), range(count), carried)
    builder, before = step.builder, step.builder.block
    test, loop, after = (builder.append_basic_block() for _ in range(3))
    builder.branch(test)
    builder.position_at_end(test)
    index = builder.phi(INTEGER)
    current = [[builder.phi(x.type) for x in states] for states in carried]

    def enter(block: ir.Block, counter: ir.Value, values: Sequence[States]) -> None:
        index.add_incoming(counter, block)
        for phis, states in zip(current, values, strict=True):
            for phi, value in zip(phis, states, strict=True):
                phi.add_incoming(value, block)

    enter(before, INTEGER(0), carried)
    builder.cbranch(builder.icmp_signed("<", index, as_integer(count)), loop, after)
    builder.position_at_end(loop)
    result = body(index, current)
    enter(builder.block, builder.add(index, INTEGER(1)), result)
    builder.branch(test)
    builder.position_at_end(after)
    return current


def coefficient(step: StepFunction, table: Tableau, row: Index, column: Index) -> ir.Value:
    """An entry of `table`: a constant if its place is known now, and else read from memory."""
    if isinstance(row, int) and isinstance(column, int):
        return number(table[row][column])
    builder, width = step.builder, max(map(len, table))
    module, line = builder.module, ir.ArrayType(DOUBLE, width)
    rows = [line([*each, *[0.0] * (width - len(each))]) for each in table]
    value = ir.Constant.literal_array(rows)
    stored = ir.GlobalVariable(module, value.type, module.get_unique_name("coefficients"))
    stored.initializer, stored.global_constant, stored.linkage = value, True, "private"
    return builder.load(builder.gep(stored, [INTEGER(0), as_integer(row), as_integer(column)]))


def add_stages(
    step: StepFunction,
    base: States,
    table: Tableau,
    s: Index,
    newest: States,
    *,
    scale: ir.Value | None = None,
    row: Index | None = None,
) -> States:
    """`base` plus the stages up to `s`, weighted by `scale` times a `row` of `table`.

    The row is `s` by default. Stage `s` is `newest`, and is added last, so that the processor can
    add the others while it waits for that one.
    """

    def weight(stage: Index) -> ir.Value:
        entry = coefficient(step, table, s if row is None else row, stage)
        return entry if scale is None else step.builder.fmul(scale, entry)

    def add_stage(stage: Index, total: Sequence[States]) -> Sequence[States]:
        return [step.add_multiple(total[0], weight(stage), step.load(step.stage(stage)))]

    (earlier,) = repeat(step, s, [base], add_stage)
    return step.add_multiple(earlier, weight(s), newest)


def evaluate(step: StepFunction, fraction: ir.Value, point: States) -> tuple[States, States]:
    """Run the equations at a `fraction` of the step. Returns the point used, and DADT there.

    Time and amounts are adjusted as in `pkvpc.engine.solvers.workspace.evaluate`.
    """
    builder, zero = step.builder, number(0)
    time = builder.fadd(step.read(at.ORIGIN), add_product(builder, step.t, fraction, step.h))
    time = apply(builder, "MIN", [time, step.read(at.LATEST)])
    time = apply(builder, "MAX", [time, step.read(at.EARLIEST)])
    step.store(point, step.point)
    floor = step.read(at.FLOOR)
    with builder.if_then(builder.fcmp_ordered("<", floor, zero), likely=False):
        for cell in step.cells(step.point)[: step.system.n]:
            amount = builder.load(cell)
            raised = builder.select(builder.fcmp_ordered("<", amount, zero), zero, amount)
            is_near = builder.fcmp_ordered(">", amount, floor)
            builder.store(builder.select(is_near, raised, amount), cell)
    builder.call(builder.module.get_global("rhs"), [time, step.point, step.slope, step.variables])
    return step.load(step.point), step.load(step.slope)


def finish(step: StepFunction, end: States, slope: States, errors: States) -> None:
    """Store the states at the `end` of the step, DADT there and ERROR, and end the function.

    ERROR is the mean square of the `errors` over their tolerances, or NaN if `end` or `slope` is
    not finite. The tolerance of a derivative is never tighter than that of its amount.
    """
    builder, n = step.builder, step.system.n
    step.store(end, step.vector(at.TRIAL))
    step.store(slope, step.vector(at.TRIAL_SLOPE))
    is_relative = step.load(step.vector(at.RELATIVE))
    scaled = []
    for i, error in enumerate(errors):
        sizes = [step.start[i], end[i]]
        if i >= n:
            sizes.append(like(builder, error, end[i - n]))
        size = largest(builder, (intrinsic(builder, "fabs", x) for x in sizes))
        absolute = builder.fmul(step.read(at.ATOL), builder.fsub(number(1), is_relative[i % n]))
        allowed = add_product(builder, like(builder, size, absolute), step.read(at.RTOL), size)
        scaled.append(builder.fmul(error, builder.fdiv(like(builder, size, number(1)), allowed)))
    mean = builder.fmul(step.sum_of_squares(scaled), number(1 / step.system.n_states))
    is_valid = is_finite(builder, step.total(step.add(end, slope)))
    step.write(builder.select(is_valid, mean, number(math.nan)), at.ERROR)
    builder.ret_void()
