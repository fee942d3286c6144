"""A model's code with the derivatives of its variables, in `WIDTH` directions at once.

They lie after the slots, `WIDTH` numbers for each. The solver's states are the amounts, and then
the derivatives of each in turn.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from llvmlite import ir

from pkvpc.engine.compiler.emitter import INTEGER, Emitter
from pkvpc.engine.compiler.program import Program
from pkvpc.engine.compiler.slots import Slots
from pkvpc.engine.compiler.statements import Statements, assigned, formulas
from pkvpc.engine.solvers.lanes import VECTOR, WIDTH, spread
from pkvpc.engine.state import Method
from pkvpc.model.derivatives import TANGENT, Derivatives, dependent, differentiate, with_tangents
from pkvpc.model.expressions import Variable, apply
from pkvpc.nonmem.code import tree

#: The variables whose derivatives the event loop or its caller gives.
_GIVEN = ("THETA", "OMEGA", "SIGMA", "ETA", "A", "DADT", "F", "DOSTIM", "TSTATE")
_LIMITS = {"YLO": "-1/0", "YUP": "1/0"}
_ELEMENT = tree.Name("#element")


def first_tangent(slots: Slots) -> int:
    """Where among the variables the derivatives begin."""
    return -(-slots.size // WIDTH) * WIDTH


@dataclass(frozen=True, eq=False)
class TangentProgram(Program):
    """``$ERROR`` also works out the slope of Y by each EPS, and the derivatives of those."""

    @property
    def n_states(self) -> int:
        return self.n * (1 + WIDTH)

    @property
    def room(self) -> int:
        return first_tangent(self.slots) + WIDTH * self.slots.size

    @cached_property
    def error_slopes(self) -> tuple[str, ...]:
        """The variables that hold the slope of Y by each EPS."""
        slopes = (self._by_errors.of(tree.Name("Y"), each) for each in self._errors)
        return tuple(each.name if isinstance(each, tree.Name) else "#ZERO" for each in slopes)

    @cached_property
    def machine_code(self) -> tuple[Any, Mapping[str, int]]:
        return self._assembled(_TangentEmitter)

    @cached_property
    def _errors(self) -> list[Variable]:
        return [_element("EPS", k) for k in range(1, self.source.shapes["EPS"][0] + 1)]

    @cached_property
    def _by_errors(self) -> Derivatives:
        return differentiate(self.source.blocks["ERROR"], self._errors)

    @property
    def _made_arrays(self) -> Mapping[str, str]:
        return {**self.equations.arrays, **self._by_errors.arrays}

    @cached_property
    def _functions(self) -> dict[str, Statements]:
        functions = self._plain_functions()
        in_pk = assigned(self.source.blocks["PK"])
        unlimited = ";".join(f"{x} = {_LIMITS[x]}" for x in _LIMITS if x not in in_pk)
        functions["error"] = formulas(unlimited) + self._by_errors.statements
        functions["jacobian"] = self.equations.jacobian
        statements = [each for body in functions.values() for each in body]
        moving = (dependent(statements, _GIVEN) - self._integers) | {_ELEMENT.name}
        if self.method == Method.ODE:
            functions["jacobian"] += tuple(self._whole_jacobian())
        return {name: with_tangents(body, moving) for name, body in functions.items()}

    def _whole_jacobian(self) -> Iterator[tree.Statement]:
        """The elements that are not always 0. Each direction's equations have the amounts' own."""
        n, equations = self.n, self.equations
        tangent = tree.Name(TANGENT + _ELEMENT.name)
        lanes = [apply("#LANE", tangent, tree.Number(k)) for k in range(WIDTH)]

        def state(amount: int, lane: int) -> int:
            return n + WIDTH * (amount - 1) + lane + 1

        for (i, j), value in equations.dfda.items():
            yield tree.Assignment(_ELEMENT, value)
            yield tree.Assignment(_element("#DFDA", i, j), _ELEMENT)
            for k, lane in enumerate(lanes):
                yield tree.Assignment(_element("#DFDA", state(i, k), j), lane)
                yield tree.Assignment(_element("#DFDA", state(i, k), state(j, k)), _ELEMENT)
        for i in sorted({*range(1, n + 1), *equations.dfdt}):
            yield tree.Assignment(_ELEMENT, equations.dfdt.get(i, tree.Number(0.0)))
            yield tree.Assignment(_element("#DFDT", i if i <= n else i + WIDTH * n), _ELEMENT)
            for k, lane in enumerate(lanes if i <= n else ()):
                yield tree.Assignment(_element("#DFDT", state(i, k)), lane)


def _element(name: str, *numbers: int) -> tree.Subscripted:
    return tree.Subscripted(name, tuple(tree.Number(float(x)) for x in numbers))


class _TangentEmitter(Emitter):
    def write(self, statements: Sequence[tree.Statement]) -> None:
        if "#DFDA" in self._given and statements:
            builder, byte = self._builder, ir.IntType(8)
            clear = builder.module.declare_intrinsic("llvm.memset", [byte.as_pointer(), INTEGER])
            start = builder.bitcast(self._given["#DFDA"], byte.as_pointer())
            size = INTEGER(8 * self._shapes["#DFDA"][0] ** 2)
            builder.call(clear, [start, byte(0), size, ir.IntType(1)(0)])
        super().write(statements)

    def _store(self, target: Variable, value: tree.Expression) -> None:
        if target.name.startswith(TANGENT):
            self._builder.store(self._lanes(value), self._lanes_place(target), align=8)
        else:
            super()._store(target, value)

    def _value(self, node: tree.Expression) -> ir.Value:
        match node:
            case tree.Subscripted("#LANE", (tangent, tree.Number(lane))):
                return self._builder.extract_element(self._lanes(tangent), INTEGER(int(lane)))
        return super()._value(node)

    def _lanes(self, node: tree.Expression) -> ir.Value:
        builder = self._builder
        match node:
            case tree.Name() | tree.Subscripted():
                return builder.load(self._lanes_place(node), align=8)
            case tree.Selection():
                return self._selected(node, self._lanes)
            case tree.Unary(_, operand):
                return builder.fneg(self._lanes(operand))
            case tree.Operation((factor, tangent), ("*",)):
                return builder.fmul(spread(builder, self._value(factor)), self._lanes(tangent))
            case tree.Operation((first, *rest), _):
                total = self._lanes(first)
                for term in rest:
                    total = builder.fadd(total, self._lanes(term))
                return total
        return VECTOR(None)

    def _lanes_place(self, tangent: Variable) -> ir.Value:
        builder, node = self._builder, replace(tangent, name=tangent.name.removeprefix(TANGENT))
        if node.name in self._given:
            start = builder.gep(self._given[node.name], [INTEGER(self._shapes[node.name][0])])
        else:
            start = self._slot(first_tangent(self._slots) + WIDTH * self._slots.first[node.name])
        start = builder.bitcast(start, VECTOR.as_pointer())
        return start if isinstance(node, tree.Name) else builder.gep(start, [self._offset(node)])
