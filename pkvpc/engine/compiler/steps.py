"""One step of each ODE method, generated as LLVM IR for the equations of one model.

The states then stay in the processor's registers, ``$DES`` needs no call, and the stiff method
works only on the elements of the Jacobian that can be nonzero. Both functions have the signature

    void step(double t, double h, double* work, double* vectors, double* variables, double* rates)

They try a step of length ``h`` from the elapsed time ``t``, and fill in the workspace's STAGES,
TRIAL, TRIAL_SLOPE, STIFFNESS and ERROR; see `pkvpc.engine.solvers.layout`. An ERROR of 1 or less is
acceptable. The Rosenbrock step needs JACOBIAN and DRIFT.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

from llvmlite import ir

from pkvpc.engine.compiler.arithmetic import (
    DOUBLE,
    add_product,
    apply,
    is_finite,
    is_true,
    like,
    number,
    times,
)
from pkvpc.engine.compiler.emitter import INTEGER, POINTER
from pkvpc.engine.compiler.sparse import ShiftedFactors
from pkvpc.engine.exponential import exponential
from pkvpc.engine.solvers import explicit, rosenbrock
from pkvpc.engine.solvers import layout as at
from pkvpc.engine.vectors import VECTOR, WIDTH, intrinsic

#: The amounts as numbers, followed by a SIMD vector of derivatives for each if there are any.
States = list[ir.Value]
#: The number of a stage: known now if the stages are written out, and else a loop's counter.
Index = int | ir.Value

_MOST_UNROLLED = 6  # states, up to which the stages are written out; more would compile slowly
_MOST_INLINED = 600  # instructions of $DES, up to which it is copied into each stage


@dataclass(frozen=True)
class System:
    """What the steps need to know of a system of `n` differential equations."""

    n: int
    has_derivatives: bool
    #: The row and column, from 0, of each element of the Jacobian that can be nonzero.
    couplings: Sequence[tuple[int, int]]
    is_timed: bool
    #: The compartments whose DADT is a constant times their own amount, and are solved exactly.
    depots: Sequence[int] = ()

    @property
    def n_states(self) -> int:
        return self.n * (1 + WIDTH * self.has_derivatives)


def write_steps(module: ir.Module, system: System) -> list[str]:
    """Add the functions to a `module` that has ``rhs``, and return their names."""
    rhs = module.get_global("rhs")
    is_small = sum(len(block.instructions) for block in rhs.blocks) <= _MOST_INLINED
    rhs.attributes.add("alwaysinline" if is_small else "noinline")
    steps = {
        "depots": _Step.depots,
        "explicit_step": _Step.explicit,
        "rosenbrock_step": _Step.rosenbrock,
    }
    for name, write in steps.items():
        write(_Step(module, name, system))
    return list(steps)


class _Step:
    """Writes the function `name` of a `module`."""

    def __init__(self, module: ir.Module, name: str, system: System) -> None:
        kind = ir.FunctionType(ir.VoidType(), [DOUBLE, DOUBLE, *[POINTER] * 4])
        function = ir.Function(module, kind, name)
        for argument in function.args[2:]:
            argument.add_attribute("noalias")
        self._t, self._h, self._work, self._vectors, self._variables, rates = function.args
        self._builder = builder = ir.IRBuilder(function.append_basic_block())
        self._system, self._n = system, system.n
        self._is_unrolled = system.n_states <= _MOST_UNROLLED
        room = ir.ArrayType(DOUBLE, system.n_states)
        self._point, self._slope = (builder.bitcast(builder.alloca(room), POINTER) for _ in "ab")
        self._start, self._rates = self._load(self._vector(at.STATE)), self._load(rates)

    def explicit(self) -> None:
        """Write the explicit step.

        A depot has its exact amount at each stage, so its rate does not limit the step's stability.
        Its error is what the method misses of its loss, since other compartments miss that too.
        """
        builder, h, n_stages = self._builder, self._h, len(explicit.A)
        first = self._load(self._vector(at.SLOPE))
        self._store(first, self._stage(0))
        with_depots = self._depots_after(explicit.TIMES, self._start)

        def stage(s: Index, carried: Sequence[States]) -> Sequence[States]:
            last_point, slope = carried[:2]
            estimate = self._combined(self._start, explicit.A, s, slope, scale=h)
            fraction = self._entry([explicit.TIMES], 0, s)
            point, new = self._evaluate(fraction, with_depots(s, estimate))
            new = self._sum(new, self._rates)
            self._store(new, self._stage(s, 1))
            return point, new, last_point, slope, estimate

        end, last, point, slope, estimate = self._repeat(n_stages, [first] * 5, stage)
        zeros = [x.type(None) for x in end]
        scale = builder.fmul(h, self._caution())
        errors = self._combined(zeros, [explicit.ERRORS], n_stages, last, scale=scale, row=0)
        for i in range(len(errors)):
            if i % self._n in self._system.depots:
                errors[i] = builder.fsub(end[i], estimate[i])
        # The last two stages are at one time, so they give a difference quotient of the equations.
        rise, run = (
            self._squares([builder.fsub(a, b) for a, b in zip(*pair, strict=True)])
            for pair in ((last, slope), (end, point))
        )
        quotient = apply(builder, "SQRT", [builder.fdiv(rise, run)])
        is_known = builder.fcmp_ordered(">", run, number(0))
        builder.store(builder.select(is_known, quotient, number(0)), self._scalar(at.STIFFNESS))
        self._finish(end, last, errors)

    def _caution(self) -> ir.Value:
        """The weight of the estimated errors: up to 2, in a step in which a depot changes much.

        The estimate is less cautious there, as the stages take no error from the depot.
        """
        builder, depots = self._builder, self._system.depots
        rates = self._jacobian([(i, i) for i in depots])[: len(depots)]
        fastest = reduce(self._larger, (apply(builder, "ABS", [x]) for x in rates), number(0))
        weight = add_product(builder, number(1), builder.fmul(fastest, number(3)), self._h)
        return apply(builder, "MIN", [weight, number(2)])

    def depots(self) -> None:
        """Write the function that puts in SPARE the depots' amounts at `h` into the last step."""
        with_depots = self._depots_after([1.0], self._load(self._vector(at.PREVIOUS)))
        spare = self._vector(at.SPARE)
        self._store(with_depots(0, self._load(spare)), spare)
        self._builder.ret_void()

    def rosenbrock(self) -> None:
        builder, h = self._builder, self._h
        per_step = builder.fdiv(number(1), h)
        solve = self._solver(builder.fmul(per_step, number(1 / rosenbrock.GAMMA)))
        drift = [self._finite(x) for x in self._load(self._vector(at.DRIFT))]

        def with_drift(states: States, weight: ir.Value) -> States:
            if not self._system.is_timed:
                return states
            return self._add(states, builder.fmul(h, weight), drift)

        def stage(s: Index, carried: Sequence[States]) -> Sequence[States]:
            k = solve(carried[0])
            self._store(k, self._stage(s))
            point = self._combined(self._start, rosenbrock.A, s, k)
            known = with_drift(self._rates, self._entry([rosenbrock.DRIFTS], 0, s))
            known = self._combined(known, rosenbrock.C, s, k, scale=per_step)
            point, slope = self._evaluate(self._entry([rosenbrock.TIMES], 0, s), point)
            return self._sum(slope, known), point, k

        first = with_drift(self._load(self._vector(at.SLOPE)), number(rosenbrock.GAMMA))
        slope, end, errors = self._repeat(len(rosenbrock.A), [first] * 3, stage)
        self._finish(end, slope, errors)

    def _solver(self, shift: ir.Value) -> Callable[[States], States]:
        """Factorise ``shift I - J``, and return the function that emits a solution with it.

        The derivatives use the same factors as the amounts, after those.
        """
        builder, n = self._builder, self._n
        places = self._system.couplings
        values = self._jacobian(places)
        jacobian = dict(zip(places, values, strict=False))
        factors = ShiftedFactors(builder, n, shift, jacobian)
        limiting = (i for i, j in places if i == j and i not in self._system.depots)
        fastest = reduce(self._larger, (builder.fneg(jacobian[i, i]) for i in limiting), number(0))
        builder.store(fastest, self._scalar(at.STIFFNESS))

        def solve(sides: States) -> States:
            amounts, rest = factors.solve(sides[:n]), sides[n:]
            for (i, j), derivatives in zip(places, values[len(places) :], strict=False):
                rest[i] = add_product(builder, rest[i], amounts[j], derivatives)
            return amounts + (factors.solve(rest) if rest else [])

        return solve

    def _depots_after(
        self, fractions: Sequence[float], start: States
    ) -> Callable[[Index, States], States]:
        """Solve for the depots at `fractions` of the step, all at once in the lanes of a vector.

        Returns the function that puts the amounts at one of those times into the states.
        """
        builder, n, places = self._builder, self._n, self._system.depots
        times_ = times(builder, self._h, VECTOR([*fractions, *[0.0] * (WIDTH - len(fractions))]))
        rates = self._jacobian([(i, i) for i in places])
        solved = []
        for i, rate in zip(places, rates, strict=False):
            rate = builder.select(is_true(builder, rate), rate, number(-1e-100))
            power, per_rate = times(builder, rate, times_), builder.fdiv(number(1), rate)
            left, lost = exponential(builder, power)
            added = times(builder, per_rate, lost)  # by an infusion at a unit rate
            amount = add_product(builder, times(builder, start[i], left), self._rates[i], added)
            # The derivatives by the rate constant, of which `added` loses its digits near 0.
            d_left = builder.fmul(times_, left)
            is_slow = builder.fcmp_ordered("<", intrinsic(builder, "fabs", power), VECTOR(1e-8))
            d_added = builder.select(
                is_slow,
                times(builder, number(0.5), builder.fmul(times_, times_)),
                times(builder, per_rate, builder.fsub(d_left, added)),
            )
            d_amount = add_product(
                builder, times(builder, start[i], d_left), self._rates[i], d_added
            )
            solved.append((amount, left, added, d_amount))

        def with_depots(index: Index, states: States) -> States:
            states = list(states)
            for i, vectors, d_rate in zip(places, solved, rates[-len(places) :], strict=True):
                states[i], *slopes = (builder.extract_element(x, _integer(index)) for x in vectors)
                if self._system.has_derivatives:
                    causes = start[n + i], self._rates[n + i], d_rate
                    terms = (times(builder, *pair) for pair in zip(slopes, causes, strict=True))
                    states[n + i] = reduce(builder.fadd, terms)
            return states

        return with_depots

    def _jacobian(self, places: Sequence[tuple[int, int]]) -> list[ir.Value]:
        """The Jacobian's elements at `places`, then their derivatives; 0 for any not finite."""
        n = self._n
        cells = self._cells(self._vector(at.JACOBIAN), [i * n + j for i, j in places], n * n)
        return [self._finite(self._builder.load(cell, align=8)) for cell in cells]

    def _evaluate(self, fraction: ir.Value, point: States) -> tuple[States, States]:
        """Run the equations at a `fraction` of the step. Returns the point used, and DADT there.

        Time and amounts are adjusted as in `pkvpc.engine.solvers.workspace.evaluate`.
        """
        builder = self._builder
        time = builder.fadd(self._read(at.ORIGIN), add_product(builder, self._t, fraction, self._h))
        time = apply(builder, "MIN", [time, self._read(at.LATEST)])
        time = apply(builder, "MAX", [time, self._read(at.EARLIEST)])
        self._store(point, self._point)
        floor = self._read(at.FLOOR)
        with builder.if_then(builder.fcmp_ordered("<", floor, number(0)), likely=False):
            for cell in self._cells(self._point)[: self._n]:
                amount = builder.load(cell)
                raised = builder.select(
                    builder.fcmp_ordered("<", amount, number(0)), number(0), amount
                )
                is_near = builder.fcmp_ordered(">", amount, floor)
                builder.store(builder.select(is_near, raised, amount), cell)
        builder.call(
            builder.module.get_global("rhs"), [time, self._point, self._slope, self._variables]
        )
        return self._load(self._point), self._load(self._slope)

    def _finish(self, end: States, slope: States, errors: States) -> None:
        """Store the trial's results. ERROR is NaN if `end` or `slope` is not finite.

        The tolerance of a derivative is never tighter than that of its amount.
        """
        builder, n = self._builder, self._n
        self._store(end, self._vector(at.TRIAL))
        self._store(slope, self._vector(at.TRIAL_SLOPE))
        is_relative = self._load(self._vector(at.RELATIVE))
        scaled = []
        for i, error in enumerate(errors):
            sizes = [
                self._start[i],
                end[i],
                *([like(builder, error, end[i - n])] if i >= n else []),
            ]
            size = reduce(self._larger, (intrinsic(builder, "fabs", x) for x in sizes))
            absolute = builder.fmul(
                self._read(at.ATOL), builder.fsub(number(1), is_relative[i % n])
            )
            allowed = add_product(builder, like(builder, size, absolute), self._read(at.RTOL), size)
            scaled.append(
                builder.fmul(error, builder.fdiv(like(builder, size, number(1)), allowed))
            )
        mean = builder.fmul(self._squares(scaled), number(1 / self._system.n_states))
        is_valid = is_finite(builder, self._total(self._sum(end, slope)))
        builder.store(builder.select(is_valid, mean, number(math.nan)), self._scalar(at.ERROR))
        builder.ret_void()

    def _combined(
        self,
        base: States,
        table: Sequence[Sequence[float]],
        s: Index,
        newest: States,
        *,
        scale: ir.Value | None = None,
        row: Index | None = None,
    ) -> States:
        """`base` plus the stages up to `s`, weighted by `scale` times a `row` of `table`.

        The row is `s` by default. Stage `s` is `newest`, and is added last, so that the processor
        can add the others while it waits for that one.
        """

        def weight(stage: Index) -> ir.Value:
            entry = self._entry(table, s if row is None else row, stage)
            return entry if scale is None else self._builder.fmul(scale, entry)

        def add_stage(stage: Index, total: Sequence[States]) -> Sequence[States]:
            return [self._add(total[0], weight(stage), self._load(self._stage(stage)))]

        (earlier,) = self._repeat(s, [base], add_stage)
        return self._add(earlier, weight(s), newest)

    def _repeat(
        self,
        count: Index,
        carried: Sequence[States],
        body: Callable[[Index, Sequence[States]], Sequence[States]],
    ) -> Sequence[States]:
        """Emit `count` passes of `body`, which gets the pass's number and the last result."""
        if self._is_unrolled:
            assert isinstance(count, int)
            return reduce(lambda result, index: body(index, result), range(count), carried)
        builder, before = self._builder, self._builder.block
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
        builder.cbranch(builder.icmp_signed("<", index, _integer(count)), loop, after)
        builder.position_at_end(loop)
        result = body(index, current)
        enter(builder.block, builder.add(index, INTEGER(1)), result)
        builder.branch(test)
        builder.position_at_end(after)
        return current

    def _entry(self, table: Sequence[Sequence[float]], row: Index, column: Index) -> ir.Value:
        if isinstance(row, int) and isinstance(column, int):
            return number(table[row][column])
        module, width = self._builder.module, max(map(len, table))
        line = ir.ArrayType(DOUBLE, width)
        rows = [line([*each, *[0.0] * (width - len(each))]) for each in table]
        value = ir.Constant.literal_array(rows)
        stored = ir.GlobalVariable(module, value.type, module.get_unique_name("coefficients"))
        stored.initializer, stored.global_constant, stored.linkage = value, True, "private"
        place = self._builder.gep(stored, [INTEGER(0), _integer(row), _integer(column)])
        return self._builder.load(place)

    def _add(self, base: States, factor: ir.Value, states: States) -> States:
        return [add_product(self._builder, a, factor, b) for a, b in zip(base, states, strict=True)]

    def _sum(self, left: States, right: States) -> States:
        return [self._builder.fadd(a, b) for a, b in zip(left, right, strict=True)]

    def _squares(self, states: States) -> ir.Value:
        return self._total([self._builder.fmul(x, x) for x in states])

    def _total(self, states: States) -> ir.Value:
        """The sum of all the `states`, in two halves that need not wait for each other."""
        builder, terms = self._builder, states[: self._n]
        if self._system.has_derivatives:
            lanes = reduce(builder.fadd, states[self._n :])
            terms += [builder.extract_element(lanes, INTEGER(k)) for k in range(WIDTH)]
        halves = (reduce(builder.fadd, half) for half in (terms[::2], terms[1::2]) if half)
        return reduce(builder.fadd, halves)

    def _larger(self, a: ir.Value, b: ir.Value) -> ir.Value:
        return self._builder.select(self._builder.fcmp_ordered(">", a, b), a, b)

    def _finite(self, value: ir.Value) -> ir.Value:
        """`value`, or 0 where it is infinite or NaN."""
        builder = self._builder
        size, limit = intrinsic(builder, "fabs", value), like(builder, value, number(math.inf))
        return builder.select(builder.fcmp_ordered("<", size, limit), value, value.type(None))

    def _scalar(self, which: int) -> ir.Value:
        return self._builder.gep(self._work, [INTEGER(which)])

    def _read(self, which: int) -> ir.Value:
        return self._builder.load(self._scalar(which))

    def _vector(self, which: int) -> ir.Value:
        return self._builder.gep(self._vectors, [INTEGER(which * self._width)])

    def _stage(self, s: Index, later: int = 0) -> ir.Value:
        """The address of stage `s`, or of the one that is `later` by so many."""
        offset = self._builder.mul(_integer(s), INTEGER(self._width))
        return self._builder.gep(self._vector(at.STAGES + later), [offset])

    @property
    def _width(self) -> int:
        return math.ceil(self._system.n_states / WIDTH) * WIDTH

    def _cells(
        self, start: ir.Value, elements: Sequence[int] | None = None, size: int | None = None
    ) -> list[ir.Value]:
        """The addresses of `elements` of an array of `size` numbers, then of their derivatives.

        By default these are all the states of a vector.
        """
        builder, elements = self._builder, range(self._n) if elements is None else elements
        cells = [builder.gep(start, [INTEGER(i)]) for i in elements]
        if self._system.has_derivatives:
            lanes = builder.gep(start, [INTEGER(size or self._n)])
            lanes = builder.bitcast(lanes, VECTOR.as_pointer())
            cells += [builder.gep(lanes, [INTEGER(i)]) for i in elements]
        return cells

    def _load(self, start: ir.Value) -> States:
        return [self._builder.load(cell, align=8) for cell in self._cells(start)]

    def _store(self, states: States, start: ir.Value) -> None:
        for value, cell in zip(states, self._cells(start), strict=True):
            self._builder.store(value, cell, align=8)


def _integer(index: Index) -> ir.Value:
    return INTEGER(index) if isinstance(index, int) else index
