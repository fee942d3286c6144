"""A model's machine code, and the tables about the model that the event loop needs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from llvmlite import ir
from llvmlite.binding import ExecutionEngine

from pkvpc.engine.compiler.emitter import Emitter
from pkvpc.engine.compiler.implicit_code import initialization
from pkvpc.engine.compiler.kinetics import Kinetics
from pkvpc.engine.compiler.linear_kinetics import exact_kinetics
from pkvpc.engine.compiler.refusals import compartment_arrays
from pkvpc.engine.compiler.slots import Slots, assign_slots
from pkvpc.engine.compiler.source import ModelSource
from pkvpc.engine.compiler.statements import Statements, assigned, formulas, inputs, mentioned
from pkvpc.engine.compiler.steps import write_steps
from pkvpc.engine.compiler.steps.function import System
from pkvpc.engine.state import COMPARTMENT, ONE, ZERO, SolverKind
from pkvpc.model.derivatives import TANGENT
from pkvpc.model.equations import Equations, prepare_equations
from pkvpc.model.expressions import ZERO as NOUGHT
from pkvpc.model.model import Model
from pkvpc.model.operations import FUNCTIONS
from pkvpc.model.regrowth import regrowing
from pkvpc.native.machine_code import assemble
from pkvpc.nonmem.code import tree
from pkvpc.nonmem.control import Problem
from pkvpc.nonmem.parameters.thetas import read_thetas

_BLOCK = ("#VARIABLES", "#STATE")
_PARAMETERS = {
    "rhs": ("T", "A", "DADT", "#VARIABLES"),
    "jacobian": ("T", "A", "#DFDA", "#DFDT", "#VARIABLES"),
}


@dataclass(frozen=True, eq=False)
class Program:
    """A model's functions for the event loop, which are compiled when `machine_code` is first read.

    `problem` is the ``$PROBLEM`` that contains the code. With `switches`, the differential
    equations allow for compartments that are turned off. With `traces`, the code also records the
    line on which each value that is not finite arose, which is slower.
    """

    model: Model = field(repr=False)
    problem: Problem = field(repr=False)
    source: ModelSource = field(repr=False)
    switches: bool
    traces: bool = False

    @property
    def method(self) -> SolverKind:
        return self.kinetics.method

    @property
    def has_equations(self) -> bool:
        """Whether NONMEM solves the model as differential equations, whatever the `method` here."""
        return self.source.kinetics.method == SolverKind.ODE

    @cached_property
    def kinetics(self) -> Kinetics:
        """Those of the model's ADVAN or, if its ``$DES`` is linear, those that solve it exactly."""
        source, des = self.source, self.problem.first("DES")
        if not (self.has_equations and des) or source.initial_steady_state:
            return source.kinetics
        pk, line = source.blocks["PK"], des.line
        exact = exact_kinetics(self.equations, self.n, pk, switches=self.switches, line=line)
        return exact or source.kinetics

    @property
    def n(self) -> int:
        """The number of compartments, not counting the output compartment."""
        return len(self.model.structure.compartments)

    @property
    def n_states(self) -> int:
        """The number of differential equations that the solver is given."""
        return self.n

    @property
    def room(self) -> int:
        """The length of the array of variables: the slots, and a traced line number for each."""
        return 2 * self.slots.size

    @cached_property
    def equations(self) -> Equations:
        """``$DES`` prepared for the solvers, with its Jacobian; empty for other models."""
        des, numbers = self.source.blocks["DES"], range(1, self.n + 1)
        if not self.has_equations:
            return prepare_equations((), 0)
        zeros = ";".join(f"DADT({i}) = 0" for i in numbers)
        held = ";".join(f"IF (OFF_({i}) == 1) DADT({i}) = 0" for i in numbers if self.switches)
        return prepare_equations(formulas(zeros) + des + formulas(held), self.n, self._integers)

    @cached_property
    def slots(self) -> Slots:
        """The position of each of the model's variables in the array of variables."""
        shapes = dict(self.source.shapes)
        shapes |= {name: shapes[like] for name, like in self._derivative_arrays.items()}
        statements = [each for body in self._functions.values() for each in body]
        names = mentioned(statements) - {"#DFDA", "#DFDT"}
        plain = {node.name for node in tree.walk(statements) if isinstance(node, tree.Name)}
        return assign_slots(
            (x for x in (names - FUNCTIONS) | plain if not x.startswith(TANGENT)), shapes
        )

    @property
    def _derivative_arrays(self) -> Mapping[str, str]:
        """The generated arrays of derivatives, each mapped to the array whose shape it has."""
        return self.equations.arrays

    @cached_property
    def compartments(self) -> np.ndarray:
        """A `COMPARTMENT` row for each compartment, with the slots of its Sn, Fn, Rn, Dn and ALAGn.

        The output compartment is last.
        """
        defined, structure = assigned(self.source.blocks["PK"]), self.model.structure

        def slot(default: int, *names: str) -> int:
            return next((self.slots.first[name] for name in names if name in defined), default)

        rows = []
        for each in structure.compartments:
            i, has = each.number, each.attributes
            central = "SC" if each.name == "CENTRAL" else ""
            scaling = (slot(ONE, f"S{i}", central), slot(ONE, f"F{i}"))
            timing = (slot(ZERO, f"{name}{i}") for name in ("R", "D", "ALAG"))
            rows.append((*scaling, *timing, "INITIALOFF" in has, "EXCLUDE" in has))
        i = self.n + 1
        output = (slot(ONE, f"S{i}", "S0"), slot(ONE, f"F{i}", "F0", "FO"), ZERO, ZERO, ZERO, 1, 1)
        return np.array([*rows, output], dtype=COMPARTMENT)

    @cached_property
    def solver_inputs(self) -> tuple[str, ...]:
        """The variables on which the flows between compartments depend."""
        if self.method != SolverKind.ODE:
            return tuple(self.kinetics.transfers)
        blocks = self.source.blocks
        own = assigned(blocks["DES"]).keys() - assigned(blocks["PK"] + blocks["ERROR"]).keys()
        read = inputs(blocks["DES"]) - own - {"A", "T", "DADT", "THETA", "OMEGA", "SIGMA"}
        return tuple(sorted(read & self.slots.first.keys()))

    def shows_equations(self, outputs: Iterable[str]) -> bool:
        """Whether the `outputs`, ``$PK`` or ``$ERROR`` read any variable that ``$DES`` assigns."""
        defined, read = self._beyond_equations
        return not defined.isdisjoint({*read, *outputs})

    @cached_property
    def _beyond_equations(self) -> tuple[set[str], set[str]]:
        """Return the names that ``$DES`` assigns, and those that ``$PK`` and ``$ERROR`` read."""
        blocks = self.source.blocks
        return set(assigned(blocks["DES"])), inputs(blocks["PK"] + blocks["ERROR"])

    @cached_property
    def accumulating(self) -> np.ndarray:
        """For each compartment, 1 if it only collects (as an AUC does) and has no steady state."""
        sources = {source + 1 for source, _ in self.source.kinetics.transfers.values()}
        numbers = set(range(1, self.n + 1))
        found = self.equations.accumulating if self.has_equations else numbers - sources
        return np.array([i in found for i in sorted(numbers)], dtype=float)

    @cached_property
    def regrowing(self) -> np.ndarray:
        """For each compartment, 1 if its amount can multiply and so regrow from almost nothing."""
        found: frozenset[int] = frozenset()
        if self.has_equations:
            thetas = enumerate(read_thetas(self.problem.all("THETA")), start=1)
            negative = {f"THETA({i})" for i, theta in thetas if (theta.initial or 0) < 0}
            found = regrowing(self.source.blocks["PK"], self.source.blocks["DES"], self.n, negative)
        return np.array([i in found for i in range(1, self.n + 1)], dtype=float)

    @cached_property
    def _jacobian_stores(self) -> Statements:
        """The statements that copy the Jacobian into the solver's arrays ``dfda`` and ``dfdt``."""
        equations, numbers = self.equations, range(1, self.n + 1)
        slopes: list[tuple[str, tuple[int, ...], tree.Expression | None]] = [
            ("#DFDT", (i if i <= self.n else i + self.n_states - self.n,), equations.dfdt.get(i))
            for i in sorted({*numbers, *equations.dfdt})
        ]
        slopes += [("#DFDA", at, value) for at, value in equations.dfda.items()]
        return tuple(
            tree.Assignment(tree.Subscripted(name, tuple(map(tree.Number, at))), value or NOUGHT)
            for name, at, value in slopes
        )

    @cached_property
    def _functions(self) -> dict[str, Statements]:
        return self._plain_functions()

    def _plain_functions(self) -> dict[str, Statements]:
        """The statements of each function that the event loop calls, by its field in the state."""
        blocks, equations = self.source.blocks, self.equations
        functions = {
            "start": initialization(blocks["PK"] + blocks["ERROR"]),
            "mix": blocks["MIX"],
            "pk": blocks["PK"],
            "invariant": equations.invariant + self.kinetics.in_des,
            "rhs": equations.rhs,
            "error": blocks["ERROR"],
        }
        if self.method == SolverKind.ODE:
            functions["jacobian"] = equations.jacobian + self._jacobian_stores
        return functions

    @cached_property
    def machine_code(self) -> tuple[ExecutionEngine, Mapping[str, int]]:
        """Compile the model. Returns the LLVM engine, and each function's address by its name.

        The addresses are valid only for as long as the engine is kept.
        """
        return self._assembled(Emitter)

    @cached_property
    def _integers(self) -> set[str]:
        return {each.name for each in self.model.code.declarations if each.integer}

    def _assembled(self, emitter: type[Emitter]) -> tuple[ExecutionEngine, Mapping[str, int]]:
        module, n = ir.Module(), self.n
        shapes = {**self.slots.shapes, **compartment_arrays(n)}
        for name, statements in self._functions.items():
            outside = {"A": (n,), "DADT": (n,), "#DFDA": (n, n), "#DFDT": (self.n_states + 2,)}
            parameters = _PARAMETERS.get(name, _BLOCK)
            emitter(
                module,
                name,
                parameters,
                slots=self.slots,
                shapes=shapes | {x: outside[x] for x in parameters if x in outside},
                integers=self._integers,
                uniform=self.source.uniform,
                traces=self.traces,
            ).write(statements)
        names = [*self._functions]
        if self.method == SolverKind.ODE:
            equations = self.equations
            couplings = [(i - 1, j - 1) for i, j in sorted(equations.dfda)]
            depots = [i - 1 for i in sorted(equations.linear.depots)]
            system = System(n, self.n_states > n, couplings, equations.timed, depots)
            names += write_steps(module, system)
        code = assemble(module, wide=emitter is not Emitter or self.method == SolverKind.ODE)
        return code, {name: code.get_function_address(name) for name in names}
