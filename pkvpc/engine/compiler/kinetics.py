"""PREDPP's ADVAN and TRANS routines, as statements that compute rate constants after ``$PK``."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from pkvpc.engine.compiler.refusals import refusal
from pkvpc.engine.compiler.statements import Statements, formulas, inputs
from pkvpc.engine.state import SolverKind
from pkvpc.model.model import Model
from pkvpc.nonmem.code import tree

ODE_ADVANS = (6, 8, 9, 13, 14, 15)

_FROM_EXPONENTS = "K10_ = ALPHA*BETA/K21_; K12_ = ALPHA + BETA - K21_ - K10_"
# The rate constants by the number of compartments other than the depot, and by TRANS. {1} is the
# number of the central compartment, and {2} and {3} are those of the others.
_RATE_CONSTANTS = {
    (1, 1): "K10_ = K",
    (1, 2): "K10_ = CL/V",
    (2, 1): "K10_ = K; K12_ = K{1}{2}; K21_ = K{2}{1}",
    (2, 3): "K10_ = CL/V; K12_ = Q/V; K21_ = Q/(VSS - V)",
    (2, 4): "K10_ = CL/V{1}; K12_ = Q/V{1}; K21_ = Q/V{2}",
    (2, 5): f"K21_ = (AOB*BETA + ALPHA)/(AOB + 1); {_FROM_EXPONENTS}",
    (2, 6): f"K21_ = K{{2}}{{1}}; {_FROM_EXPONENTS}",
    (3, 1): "K10_ = K; K12_ = K{1}{2}; K21_ = K{2}{1}; K13_ = K{1}{3}; K31_ = K{3}{1}",
    (3, 4): "K10_ = CL/V{1}; K12_ = Q{2}/V{1}; K21_ = Q{2}/V{2}; "
    "K13_ = Q{3}/V{1}; K31_ = Q{3}/V{3}",
    (3, 6): "K21_ = K{2}{1}; K31_ = K{3}{1}; K10_ = ALPHA*BETA*GAMMA/(K21_*K31_); "
    "SUM_ = ALPHA + BETA + GAMMA; PAIRS_ = ALPHA*BETA + ALPHA*GAMMA + BETA*GAMMA; "
    "K13_ = (PAIRS_ + K31_*K31_ - K31_*SUM_ - K10_*K21_)/(K21_ - K31_); "
    "K12_ = SUM_ - K10_ - K13_ - K21_ - K31_",
}
_TIME_SCALES = ("TSCALE", "XSCALE")


@dataclass(frozen=True)
class Kinetics:
    """How a model's amounts move between its compartments, and the method that solves for them."""

    method: SolverKind
    #: For a linear model, each rate constant's source and target compartment, counted from 0. Those
    #: of a closed form are in the order K10, K12, K21, K13, K31 (as far as it has them), then KA.
    transfers: Mapping[str, tuple[int, int]]
    #: The statements that compute the rate constants from the basic PK parameters.
    after_pk: Statements = ()
    #: The differential equation that ADVAN10 implies.
    equations: Statements = ()
    #: The basic parameters that must be positive: those of ADVAN10, and of any TRANS but 1.
    positive: tuple[str, ...] = ()
    #: The statements that compute the rate constants of a linear ``$DES``.
    in_des: Statements = ()
    #: Whether the source loses what each rate constant moves. If not, the constants are the
    #: elements of the rate matrix, whose diagonal has the losses.
    drains: bool = True


def kinetics(model: Model, defined: Mapping[str, int], line: int) -> Kinetics:
    """The rate constants and the solution method that a model's ADVAN and TRANS imply.

    `defined` maps each variable of ``$PK`` to the line that assigns it, and `line` is the line of
    ``$SUBROUTINES``. Raises UnsupportedError for an ADVAN or TRANS that the engine lacks.
    """
    advan, trans = model.structure.advan, model.structure.trans
    n = len(model.structure.compartments)
    scale = next((name for name in _TIME_SCALES if name in defined), None)
    file = model.code.file
    if advan is None:
        return Kinetics(SolverKind.NONE, {})
    if advan in (*ODE_ADVANS, 10):
        if scale or trans != 1:
            raise refusal(f"{scale or f'TRANS{trans}'} with ADVAN{advan}", file, line)
        if advan != 10:
            return Kinetics(SolverKind.ODE, {})
        saturable = formulas("DADT(1) = -VM*A(1)/(KM + A(1))", line)
        return Kinetics(SolverKind.ODE, {}, equations=saturable, positive=("VM", "KM"))
    if advan in (5, 7) and trans == 1:
        method = SolverKind.MATRIX
        transfers = {
            f"#{name}": ends for name in defined if (ends := _joined_compartments(name, n))
        }
        text = ";".join(f"{name[1:]}_ = {name[1:]}" for name in transfers)
    elif advan in (1, 2, 3, 4, 11, 12):
        method, depot = SolverKind.CLOSED, int(advan in (2, 4, 12))
        if (n - depot, trans) not in _RATE_CONSTANTS:
            raise refusal(f"TRANS{trans} with ADVAN{advan}", file, line)
        text = _RATE_CONSTANTS[n - depot, trans or 1].format(*range(depot, depot + 4))
        transfers = closed_form_transfers(n, depot)
        if depot:
            text += "; KA_ = KA"
    elif advan in (5, 7):
        raise refusal(f"ADVAN{advan} with TRANS{trans}", file, line)
    else:
        raise refusal(f"ADVAN{advan}", file, line)
    positive = tuple(sorted(inputs(formulas(text)) - {"KA"})) if trans != 1 else ()
    text += "".join(f"; {name[1:]}_ = {name[1:]}_*{scale}" for name in transfers if scale)
    return Kinetics(
        method, transfers, _with_parameter_lines(formulas(text, line), defined), positive=positive
    )


def closed_form_transfers(n: int, depot: int) -> dict[str, tuple[int, int]]:
    """The `Kinetics.transfers` of `n` compartments, of which `depot` (0 or 1) are depots.

    There are none if no closed form has that many compartments.
    """
    if not 1 <= n - depot <= 3:
        return {}
    transfers = {"#K10": (depot, n)}
    for j in range(1, n - depot):
        transfers |= {f"#K1{j + 1}": (depot, depot + j), f"#K{j + 1}1": (depot + j, depot)}
    return transfers | ({"#KA": (0, 1)} if depot else {})


def _joined_compartments(name: str, n: int) -> tuple[int, int] | None:
    """The source and target compartment, from 0, of a rate constant such as K12, K10 or K1T12.

    None if `name` is not a rate constant of a model with `n` compartments.
    """
    if not (match := re.fullmatch(r"K([1-9]\d{0,2})T(\d{1,4})|K([1-9]\d{1,6})", name)):
        return None
    digits = match[3] or ""
    readings = [(digits[:cut], digits[cut:]) for cut in range(1, len(digits))]
    for source, target in readings or [(match[1], match[2])]:
        i, j = int(source), int(target) or n + 1
        if i <= n and j <= n + 1 and i != j and target == str(int(target)):
            return i - 1, j - 1
    return None


def _with_parameter_lines(statements: Statements, defined: Mapping[str, int]) -> Statements:
    """Give each formula the line number of its last PK parameter, for use in error messages.

    In a formula such as CL/V, that is the line of the volume by which it divides.
    """
    placed = []
    for statement in statements:
        assert isinstance(statement, tree.Assignment)
        names = [node.name for node in tree.walk([statement.value]) if isinstance(node, tree.Name)]
        lines = [statement.line, *(defined[name] for name in names if name in defined)]
        placed.append(tree.Assignment(statement.target, statement.value, line=lines[-1]))
    return tuple(placed)
