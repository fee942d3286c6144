"""The statements of a model's code that affect its predictions, grouped for the report."""

import re
from dataclasses import dataclass

from pkvpc.engine.compiler.kinetics import kinetics
from pkvpc.engine.compiler.statements import assigned, mentioned, rewritten
from pkvpc.errors import REFUSALS
from pkvpc.evaluation.explain.substitution import Line, condensed
from pkvpc.model.definitions import (
    Definition,
    Statements,
    definitions,
    for_analysis,
    statements_needed_for,
)
from pkvpc.model.doses import is_dose
from pkvpc.model.expressions import Variable, binary, choice, product
from pkvpc.model.individual_parameters import individual_parameters
from pkvpc.model.model import Model
from pkvpc.nonmem.code import tree
from pkvpc.nonmem.dataset.events import item
from pkvpc.run.run import Run

_OF_PREDPP = re.compile(r"(F|R|D|ALAG)\d+|FO|A_0|A_INITIAL|MTIME")
_RESULTS = ("Y", "F_FLAG", "DADT", "YLO", "YUP")
_RECORDS = ("MIX", "PK", "DES", "PRED", "ERROR")


@dataclass(frozen=True)
class Explained:
    """The content of a model from which its equations and its diagram are made.

    Attributes
    ----------
    code
        For each record, such as "PK", the statements that affect the predictions. They include
        those that PREDPP implies, such as the differential equations of an ADVAN.
    doses
        For each compartment that is dosed, the kinds of dose, such as "bolus" or "zero-order".
    """

    code: dict[str, Statements]
    doses: dict[int, set[str]]
    model: Model

    @property
    def lines(self) -> dict[str, list[Line]]:
        """The equations of each record, simplified and without their helper variables."""
        of_predpp = filter(_OF_PREDPP.fullmatch, assigned(self.code["PK"]))
        kept = {*_RESULTS, *of_predpp, *individual_parameters(self.model)}
        lines = {record: definitions(self.code[record]) for record in _RECORDS}
        return condensed(lines, kept, self.model.graph.leaves("data"))

    @property
    def groups(self) -> dict[str, list[Line]]:
        """The equations under each heading of the report, such as "Differential equations"."""
        lines = self.lines
        derived = _derived(lines["PK"])
        has_starts = any(each.target.name == "A_0" for each in derived)
        starts = " and initial conditions" if has_starts else ""
        groups: dict[str, list[Line]] = {
            "Subpopulations": lines["MIX"],
            "Individual parameters": [line for line in lines["PK"] if line not in derived],
            f"Derived parameters{starts}": [*derived],
            "Differential equations": lines["DES"],
            "Model": lines["PRED"],
            "Likelihood" if self.model.is_likelihood else "Observations": lines["ERROR"],
        }
        return {title: own for title, own in groups.items() if own}


def _derived(lines: list[Line]) -> list[Definition]:
    """Find the lines, such as K = CL/V, that only combine others and can be moved to the end."""
    plain = [line for line in lines if isinstance(line, Definition)]
    if len(plain) < len(lines):
        return []
    targets = {line.target for line in plain}
    derived: list[Definition] = []
    read_later: set[Variable] = set()
    written_later: set[Variable] = set()
    for line in reversed(plain):
        is_free = line.target not in read_later and written_later.isdisjoint(line.inputs)
        is_single = sum(line.target == other.target for other in plain) == 1
        if is_free and is_single and line.inputs and line.inputs <= targets:
            derived.insert(0, line)
        else:
            read_later |= line.inputs
            written_later.add(line.target)
    return derived


def explain(run: Run) -> Explained:
    """Extract the equations of a run's model, and the compartments that are dosed.

    Without a data set, doses and samples are taken to be in the default compartments.
    """
    model = run.model
    code = {record: for_analysis(model.code.statements(record)) for record in _RECORDS}
    doses, sampled = _compartments_in_use(run)
    defined = assigned(code["PK"])
    if model.structure.compartments:
        code["DES"] = _implied_equations(model, defined) or code["DES"]
        if "Y" not in assigned(code["ERROR"]):
            code["ERROR"] += (tree.Assignment(tree.Name("Y"), tree.Name("F")),)
        code["ERROR"] = (_scaled_amount(model, sampled, set(defined)), *code["ERROR"])
    needed = {*_RESULTS, *filter(_OF_PREDPP.fullmatch, defined)}
    statements_needed_for(tuple(each for record in _RECORDS[1:] for each in code[record]), needed)
    code = {r: statements_needed_for(code[r], {"P"} if r == "MIX" else needed) for r in _RECORDS}
    return Explained(code, doses, model)


def amount(number: int, array: str = "A") -> tree.Subscripted:
    """Build the expression ``A(number)``, or that element of another `array` such as DADT."""
    return tree.Subscripted(array, (tree.Number(float(number)),))


def _compartments_in_use(run: Run) -> tuple[dict[int, set[str]], tuple[int, ...]]:
    """Find in the data the kinds of dose into each compartment, and those that are sampled."""
    structure = run.model.structure
    try:
        records = run.dataset.records
    except REFUSALS:
        return {structure.default_dose: {"dose"}}, (structure.default_observation,)
    events = item(records, ["CMT", "RATE"])
    doses: dict[int, set[str]] = {}
    for number, rate in events[is_dose(records)].drop_duplicates().to_numpy():
        way = "zero-order" if rate else "bolus"
        doses.setdefault(int(number) or structure.default_dose, set()).add(way)
    output = len(structure.compartments) + 1
    numbers = events["CMT"][records["MDV"] == 0].abs().unique()
    sampled = {min(int(n), output) or structure.default_observation for n in numbers}
    return doses, tuple(sorted(sampled)) or (structure.default_observation,)


def _scaled_amount(model: Model, sampled: tuple[int, ...], defined: set[str]) -> tree.Statement:
    """Build the statement that PREDPP implies for F: the sampled amount over its scale."""
    compartments = model.structure.compartments
    others = {each.number: "SC" if each.name == "CENTRAL" else "" for each in compartments}
    cases: list[tuple[tree.Expression | None, tree.Expression]] = []
    for number in sampled:
        scales = [name for name in (f"S{number}", others.get(number, "S0")) if name in defined]
        test = None if number == sampled[-1] else binary(tree.Name("CMT"), "==", number)
        cases.append((test, product(amount(number), over=[*map(tree.Name, scales[:1])])))
    return choice(tree.Name("F"), *cases)


def _implied_equations(model: Model, defined: dict[str, int]) -> Statements:
    """Write out the differential equations that the model's ADVAN solves."""
    flows = kinetics(model, defined, 0)
    plain: dict[tree.Expression, tree.Expression] = {}
    lines: list[tree.Statement] = []
    for each in flows.after_pk:
        assert isinstance(each, tree.Assignment)
        is_simple = not any(name.startswith("#") for name in mentioned([each.value]))
        is_once = sum(each.target == other.target for other in flows.after_pk) == 1  # type: ignore[attr-defined]
        if is_simple and is_once and sum(1 for _ in tree.walk([each.value])) <= 5:
            plain[each.target] = each.value
        else:
            lines.append(each)
    for number in range(len(model.structure.compartments) if flows.transfers else 0):
        terms = [
            (sign, product(tree.Name(name), amount(ends[0] + 1)))
            for sign, side in (("+", 1), ("-", 0))
            for name, ends in flows.transfers.items()
            if ends[side] == number
        ]
        lines.append(tree.Assignment(amount(number + 1, "DADT"), _signed_sum(terms)))
    return flows.equations or rewritten(lines, lambda node: plain.get(node, node))


def _signed_sum(terms: list[tuple[str, tree.Expression]]) -> tree.Expression:
    if not terms:
        return tree.Number(0.0)
    signs, parts = zip(*terms, strict=True)
    first = tree.Unary("-", parts[0]) if signs[0] == "-" else parts[0]
    return tree.Operation((first, *parts[1:]), signs[1:]) if parts[1:] else first
