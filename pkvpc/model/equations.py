"""Prepare $DES for the ODE solvers: constant subexpressions, right-hand side and Jacobian."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from pkvpc.model.expressions import ZERO, Variable, read, spelling, written
from pkvpc.model.hoisting import Statements, hoist
from pkvpc.model.linear_equations import LinearEquations, linear_equations
from pkvpc.model.switches import HORIZON, STRIDE, differentiate_with_horizon
from pkvpc.nonmem.code.tree import Expression, Name, Number, Statement, Subscripted

_TIME = Name("T")
_HOISTED = "#fixed"


@dataclass(frozen=True)
class Equations:
    """The differential equations of $DES, as the statements that the ODE solvers run.

    Compartments are numbered from 1, as in the code, and n is their number.
    """

    #: The work that does not depend on A or T. It runs after $PK, and again whenever anything that
    #: $DES reads has changed. The variables that it assigns must be kept for `rhs` and `jacobian`.
    invariant: Statements
    rhs: Statements  # the right-hand side, which assigns DADT
    jacobian: Statements  # must run before `dfda` and `dfdt` are evaluated
    dfda: Mapping[tuple[int, int], Expression]  # dDADT(i)/dA(j) by (i, j); those left out are 0
    #: dDADT(i)/dT by i, with two extra entries that the solver reads from the same array. If
    #: `timed`, entry n + 1 is the time until a condition on T next switches. Entry n + 2 is the
    #: longest step that misses no other switch or pulse, or 0 if the code has none.
    dfdt: Mapping[int, Expression]
    arrays: Mapping[str, str]  # generated arrays, each with the array whose shape it has
    timed: bool  # whether DADT depends on T
    accumulating: frozenset[int]  # the compartments on which no DADT depends, such as an AUC
    linear: LinearEquations  # those of the equations that can be solved exactly


def prepare_equations(
    des: Sequence[Statement], n: int, integers: Collection[str] = ()
) -> Equations:
    """Split and differentiate the statements of $DES, for a model with `n` compartments.

    Under ``$ABBR PROTECT``, `des` must already call the protected functions, such as PLOG.
    `integers` are the variables that are declared INTEGER.
    """
    numbers = range(1, n + 1)
    amounts = {i: _element("A", i) for i in numbers}
    varying = {"A", "T", "DADT"}
    invariant, rhs = hoist(des, varying=varying, rounded="A", prefix=_HOISTED)
    inputs, states = _inputs(rhs), list(amounts.values())
    timed = "T" in inputs
    found = differentiate_with_horizon(rhs, _TIME, states)
    dfda = {(i, j): found.of(_element("DADT", i), amounts[j]) for i in numbers for j in numbers}
    dfdt = {i: found.of(_element("DADT", i), _TIME) for i in numbers}
    dfdt[n + 1] = HORIZON if timed else ZERO
    dfdt[n + 2] = STRIDE if n else ZERO
    return Equations(
        invariant=invariant,
        rhs=rhs,
        jacobian=found.statements,
        dfda={key: value for key, value in dfda.items() if value != ZERO},
        dfdt={key: value for key, value in dfdt.items() if value != ZERO},
        arrays=found.arrays,
        timed=timed,
        accumulating=frozenset(i for i in numbers if inputs.isdisjoint(("A", f"A({i})"))),
        linear=linear_equations(invariant, rhs, n, prefix=_HOISTED, integers=integers),
    )


def _element(name: str, number: int) -> Variable:
    return Subscripted(name, (Number(float(number)),))


def _inputs(statements: Statements) -> set[str]:
    """Return the variables on which DADT may depend, including through IF conditions.

    ``A`` without a subscript stands for any compartment's amount.
    """
    names, inputs = {"DADT"}, set()
    size = 0
    while size < (size := len(names)):
        for statement in statements:
            targets = {target.name for target in written([statement])}
            if not targets or not names.isdisjoint(targets):  # one with none may be a RETURN
                for variable in read([statement]):
                    names.add(variable.name)
                    inputs.add(spelling(variable) or variable.name)
    return inputs
