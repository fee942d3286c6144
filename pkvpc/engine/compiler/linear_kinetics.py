"""The rate constants of a ``$DES`` that is linear, with which it is solved exactly."""

from collections.abc import Mapping

from pkvpc.engine.compiler.kinetics import Kinetics, closed_form_transfers
from pkvpc.engine.compiler.statements import Statements, assigned, inputs, rewritten
from pkvpc.engine.state import SolverKind
from pkvpc.model.equations import Equations
from pkvpc.model.expressions import ZERO, spelling, written
from pkvpc.model.linear_equations import NOTHING, Coefficient
from pkvpc.nonmem.code import tree


def exact_kinetics(
    equations: Equations, n: int, pk: Statements, *, switches: bool, line: int
) -> Kinetics | None:
    """The rate constants of a system of `n` equations that are all linear; else None.

    A linear model's steady state is a sum over its doses, which would lose an amount that is there
    without them and lasts. So the result is also None if `pk` may set an initial amount, or if a
    compartment feeds another without changing. It is None too if ``$DES`` must run between the
    records, as code that tracks Cmax must.

    `line` is that of ``$DES``, and with `switches` compartments can be turned off.
    """
    rows = equations.linear.rows
    matrix = {(i - 1, j - 1): each for i, row in rows.items() for j, each in row.items()}
    has_constant_source = any((j, j) not in matrix for _, j in matrix)
    if (
        len(rows) < n
        or has_constant_source
        or _sets_initial_amounts(pk)
        or _remembers(equations.rhs)
    ):
        return None

    def computed(constants: Mapping[str, Coefficient]) -> Statements:
        return equations.linear.choices + tuple(
            tree.Assignment(tree.Name(name), each.expression, line=line)
            for name, each in constants.items()
        )

    for depot in () if switches else (1, 0):
        transfers = closed_form_transfers(n, depot)
        if constants := _rate_constants(matrix, transfers, n):
            return Kinetics(SolverKind.CLOSED, transfers, in_des=computed(constants))
    elements = {f"#dDADT({i + 1})/dA({j + 1})": (j, i) for i, j in matrix}
    constants = {name: matrix[i, j] for name, (j, i) in elements.items()}
    return Kinetics(SolverKind.MATRIX, elements, in_des=computed(constants), drains=False)


def _sets_initial_amounts(pk: Statements) -> bool:
    assignments = (x for x in tree.walk(pk) if isinstance(x, tree.Assignment) and x.value != ZERO)
    return any(target.name in ("A_0", "I_SS") for target in written(assignments))


def _remembers(rhs: Statements) -> bool:
    """Whether a variable or array element that `rhs` assigns can depend on its earlier calls."""

    def as_scalar(node: tree.Expression) -> tree.Expression:
        name = spelling(node) if isinstance(node, tree.Subscripted) else None
        return tree.Name(name) if name else node

    statements, always_assigned = rewritten(rhs, as_scalar), set[str]()
    read_first = inputs(statements, always_assigned)
    return any(name in read_first or name not in always_assigned for name in assigned(statements))


def _rate_constants(
    matrix: Mapping[tuple[int, int], Coefficient], transfers: Mapping[str, tuple[int, int]], n: int
) -> dict[str, Coefficient] | None:
    """The constants with which the `transfers` of a closed form give the `matrix`, if any do."""
    constants, rebuilt = {}, dict[tuple[int, int], Coefficient]()
    for name, (source, target) in transfers.items():
        if target < n:
            constants[name] = rebuilt[target, source] = matrix.get((target, source), NOTHING)
        else:
            constants[name] = -sum((matrix.get((i, source), NOTHING) for i in range(n)), NOTHING)
        rebuilt[source, source] = rebuilt.get((source, source), NOTHING) + -constants[name]
    return constants if rebuilt == matrix else None
