"""A generated function's arguments, and its access to the ODE solver's workspace."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import TypeAlias

from llvmlite import ir

from pkvpc.engine.compiler.arithmetic import DOUBLE, add_product, finite_or_zero
from pkvpc.engine.compiler.emitter import INTEGER, POINTER
from pkvpc.engine.solvers import layout as at
from pkvpc.engine.vectors import VECTOR, WIDTH

#: The amounts as numbers, followed by a SIMD vector of derivatives for each if there are any.
States = list[ir.Value]
#: The number of a stage: known now if the stages are written out, and else a loop's counter.
Index: TypeAlias = int | ir.Value


@dataclass(frozen=True)
class System:
    """What the steps need to know of a system of `n` differential equations."""

    n: int
    has_derivatives: bool
    #: The row and column, from 0, of each element of the Jacobian that can be nonzero.
    couplings: Sequence[tuple[int, int]]
    #: Whether the equations read the time T.
    is_timed: bool
    #: The compartments whose DADT is a constant times their own amount, and are solved exactly.
    depots: Sequence[int] = ()

    @property
    def n_states(self) -> int:
        """The number of amounts and of their derivatives."""
        return self.n * (1 + WIDTH * self.has_derivatives)


class StepFunction:
    """The function `name` of a `module`, while it is being written. Its methods emit instructions.

    Attributes
    ----------
    t, h, variables
        The function's arguments of those names.
    start, rates
        The states at the start of the step, and the infusion rates.
    point, slope
        Room on the stack for the states that ``rhs`` is given, and for the DADT that it returns.
    """

    def __init__(self, module: ir.Module, name: str, system: System) -> None:
        kind = ir.FunctionType(ir.VoidType(), [DOUBLE, DOUBLE, *[POINTER] * 4])
        function = ir.Function(module, kind, name)
        for argument in function.args[2:]:
            argument.add_attribute("noalias")
        self.t, self.h, self._work, self._vectors, self.variables, rates = function.args
        self.builder = builder = ir.IRBuilder(function.append_basic_block())
        self.system = system
        self._width = math.ceil(system.n_states / WIDTH) * WIDTH
        room = ir.ArrayType(DOUBLE, system.n_states)
        self.point, self.slope = (builder.bitcast(builder.alloca(room), POINTER) for _ in range(2))
        self.start, self.rates = self.load(self.vector(at.STATE)), self.load(rates)

    def read(self, which: int) -> ir.Value:
        """The value of one of the workspace's scalars, such as RTOL."""
        return self.builder.load(self._scalar(which))

    def write(self, value: ir.Value, which: int) -> None:
        """Set one of the workspace's scalars, such as ERROR."""
        self.builder.store(value, self._scalar(which))

    def vector(self, which: int) -> ir.Value:
        """The address of one of the workspace's vectors, such as STATE."""
        return self.builder.gep(self._vectors, [INTEGER(which * self._width)])

    def stage(self, s: Index, later: int = 0) -> ir.Value:
        """The address of stage `s`, or of the one that is `later` by so many."""
        offset = self.builder.mul(as_integer(s), INTEGER(self._width))
        return self.builder.gep(self.vector(at.STAGES + later), [offset])

    def cells(
        self, start: ir.Value, elements: Sequence[int] | None = None, size: int | None = None
    ) -> list[ir.Value]:
        """The addresses of `elements` of an array of `size` numbers, then of their derivatives.

        By default these are all the states of a vector.
        """
        builder, n = self.builder, self.system.n
        elements = range(n) if elements is None else elements
        cells = [builder.gep(start, [INTEGER(i)]) for i in elements]
        if self.system.has_derivatives:
            lanes = builder.gep(start, [INTEGER(size or n)])
            lanes = builder.bitcast(lanes, VECTOR.as_pointer())
            cells += [builder.gep(lanes, [INTEGER(i)]) for i in elements]
        return cells

    def load(self, start: ir.Value) -> States:
        """The states of the vector at the address `start`."""
        return [self.builder.load(cell, align=8) for cell in self.cells(start)]

    def store(self, states: States, start: ir.Value) -> None:
        """Put `states` in the vector at the address `start`."""
        for value, cell in zip(states, self.cells(start), strict=True):
            self.builder.store(value, cell, align=8)

    def jacobian(self, places: Sequence[tuple[int, int]]) -> list[ir.Value]:
        """The Jacobian's elements at `places`, then their derivatives; 0 for any not finite."""
        builder, n = self.builder, self.system.n
        cells = self.cells(self.vector(at.JACOBIAN), [i * n + j for i, j in places], n * n)
        return [finite_or_zero(builder, builder.load(cell, align=8)) for cell in cells]

    def add(self, left: States, right: States) -> States:
        """The sums of two lists of states."""
        return [self.builder.fadd(a, b) for a, b in zip(left, right, strict=True)]

    def add_multiple(self, base: States, factor: ir.Value, states: States) -> States:
        """`base` plus the number `factor` times `states`."""
        return [add_product(self.builder, a, factor, b) for a, b in zip(base, states, strict=True)]

    def total(self, states: States) -> ir.Value:
        """The sum of all the `states`, in two halves that need not wait for each other."""
        builder, n = self.builder, self.system.n
        terms = states[:n]
        if self.system.has_derivatives:
            lanes = reduce(builder.fadd, states[n:])
            terms += [builder.extract_element(lanes, INTEGER(k)) for k in range(WIDTH)]
        halves = (reduce(builder.fadd, half) for half in (terms[::2], terms[1::2]) if half)
        return reduce(builder.fadd, halves)

    def sum_of_squares(self, states: States) -> ir.Value:
        return self.total([self.builder.fmul(x, x) for x in states])

    def _scalar(self, which: int) -> ir.Value:
        return self.builder.gep(self._work, [INTEGER(which)])


def as_integer(index: Index) -> ir.Value:
    """The number of a stage as an LLVM value."""
    return INTEGER(index) if isinstance(index, int) else index
