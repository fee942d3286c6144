"""One-line equations: typical values that depend on covariates, and how the code uses a THETA."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from pkvpc.evaluation.explain.algebra import INDICATOR, multiplied, simplified, summed
from pkvpc.formatting import plain, subscript
from pkvpc.model.expressions import ONE, ZERO, apply
from pkvpc.model.graph import Term, variables_after
from pkvpc.model.individual_parameters import individual_parameters
from pkvpc.model.model import Model
from pkvpc.nonmem.code import tree

_LONGEST = 320  # characters; a longer equation is left to the section with the model's equations
_LONGEST_USE = 44  # characters that a cell of the parameter table has room for
_FUNCTIONS = {"LOG": "ln", "PHI": "Φ", INDICATOR: "I"}
_GUARDS = ("PNP", "PNG", "PHE", "PZR")
_RELATIONS = {"==": "=", "/=": "≠", "<": "<", "<=": "≤", ">": ">", ">=": "≥"}
_SIGNS = {"+": " + ", "-": " − ", "*": " · ", "/": "/"}
_CONNECTIVES = {".AND.": "and", ".OR.": "or"}
_LOGIC, _RELATION, _SUM, _PRODUCT, _POWER, _ATOM = range(6)


class _Written(NamedTuple):
    """An expression as text, and how tightly its outermost operation binds."""

    text: str
    rank: int = _ATOM

    def within(self, rank: int) -> str:
        return self.text if self.rank >= rank else f"({self.text})"


_Reader = Callable[[Term], tree.Expression]


class _UnwritableError(Exception):
    """An expression is too long for one line, or is not a function of THETAs and data alone."""


def covariate_equations(model: Model) -> dict[str, str]:
    """Write the typical value of each parameter that depends on a covariate, by variable name.

    Intermediate variables are substituted and the ETAs are 0, as in ``θ₁ · (WT/70)^θ₂``. Fixed
    effects that have no THETA, such as an allometric exponent of 0.75, are thus included.
    """
    variables = model.graph.variables
    names = individual_parameters(model)
    covered = {leaf.detail for name in names for leaf in variables[name].leaves("THETA")}
    effects = (p for p in model.parameters if p.panel == "covariate" and p.index[0] not in covered)
    names += [each.variable for each in effects if each.variable and each.variable in variables]
    typical, equations = _reader(), {}
    for name in names:
        with suppress(_UnwritableError, RecursionError):
            text = _written(typical(variables[name])).text
            items = {item for item in variables[name].data_items if item in text}
            if "DV" not in items and not items.isdisjoint(model.covariates):
                equations[name] = text
    return equations


def constant_parameters(model: Model) -> dict[str, str]:
    """Write the typical values that are numbers in the code, other than 0 and 1, by variable."""
    typical, found = _reader(), {}
    for name in individual_parameters(model):
        with suppress(_UnwritableError, RecursionError):
            value = typical(model.graph.variables[name])
            if isinstance(value, tree.Number) and value not in (ZERO, ONE):
                found[name] = plain(value.value)
    return found


def covariate_factors(model: Model) -> dict[str, str]:
    """Write the factor that covariates contribute to each variable that changes with time.

    A hazard has no typical value, but is proportional to a factor such as ``exp(θ₃ · (AGE − 50))``.
    """
    effects = [each for each in model.parameters if each.panel == "covariate"]
    numbers, typical, found = {each.index[0] for each in effects}, _reader(), {}
    for name in dict.fromkeys(each.variable for each in effects):
        term = model.graph.variables.get(name or "")
        if not name or term is None or term.bare.operation != "product":
            continue
        signed = zip(term.bare.detail, term.bare.arguments, strict=True)
        used = [(power, each, {t.detail for t in each.leaves("THETA")}) for power, each in signed]
        parts = [(power, each) for power, each, thetas in used if thetas & numbers]
        if "state" in term.kinds or "TIME" in term.data_items:
            with suppress(_UnwritableError, RecursionError):
                found[name] = _written(multiplied((n, typical(each)) for n, each in parts)).text
    return found


def first_use(model: Model, number: int) -> str:
    """Write the first statement that computes something from THETA(`number`), at ETAs of 0.

    It is ``Kout = ln(2)/θ₂``, say. It is empty if there is none that is short.
    """
    theta = model.graph.leaves("THETA").get(number)
    if theta is None:
        return ""
    conditions: list[str] = []

    @cache
    def typical(term: Term) -> tree.Expression:
        if term.operation == "variable" and theta not in term.inputs and term.constant is None:
            return tree.Name(term.detail)
        own = [each for each in term.operands if theta in each.inputs]
        if term.operation == "choice" and len(own) == 1:
            test = term.arguments[0]
            is_else = own[0] is term.operands[1]
            conditions.extend([] if is_else else [f" if {_written(typical(test)).text}"])
            return typical(own[0])
        if term.operation == "state":
            return tree.Name(term.detail)
        return simplified(_typical(term, typical))

    with suppress(_UnwritableError, RecursionError):
        for variable in variables_after(theta):
            if (value := typical(variable)) != typical(theta):
                text = f"{variable.detail} = {_written(value).text}"
                is_short = len(text) <= _LONGEST_USE and "[" not in text
                return text + "".join(conditions) if is_short and len(conditions) < 2 else ""
    return ""


def _reader() -> _Reader:
    """Make a function that gives a term's typical value, with all variables substituted."""

    @cache
    def typical(term: Term) -> tree.Expression:
        node = simplified(_typical(term, typical))
        if len(_written(node).text) > _LONGEST:
            raise _UnwritableError
        return node

    return typical


def _typical(term: Term, typical: _Reader) -> tree.Expression:
    """Turn a term of the graph into an expression in which the ETAs are 0."""
    operation = term.operation
    if operation in ("ETA", "unset"):
        return ZERO
    if operation == "number":
        return summed([(1, tree.Number(float(term.detail)))])
    if operation == "THETA":
        return apply("THETA", tree.Number(float(term.detail)))
    if operation == "data" or term.detail == "MIXNUM":
        return tree.Name(term.detail)
    if operation == "choice":
        return _choice(term, typical)
    if not term.arguments or operation == "opaque":
        raise _UnwritableError
    parts = [typical(argument) for argument in term.arguments]
    if operation in ("variable", *_GUARDS):
        return parts[0]
    if operation in ("sum", "product"):
        return (summed if operation == "sum" else multiplied)(zip(term.detail, parts, strict=True))
    match operation, parts:
        case "==", [tree.Subscripted(name, (condition,)), tree.Number(1.0)] if name == INDICATOR:
            return condition
        case ".AND.", _:
            parts = [part for part in parts if part != ONE] or [ONE]
    if operation not in ("**", *_RELATIONS, *_CONNECTIVES):
        return apply(operation, *parts)
    return tree.Operation(tuple(parts), (operation,) * len(parts[1:])) if parts[1:] else parts[0]


def _written(node: tree.Expression) -> _Written:
    """Write an expression on one line of text."""
    match node:
        case tree.Number(value):
            return _Written(plain(value))
        case tree.Name(name):
            return _Written(name)
        case tree.Subscripted("THETA", (tree.Number(number),)):
            return _Written(f"θ{subscript(int(number))}")
        case tree.Subscripted(name, arguments):
            inside = ", ".join(_written(each).text for each in arguments)
            return _Written(f"{_FUNCTIONS.get(name, name.lower().strip('.'))}({inside})")
        case tree.Unary(_, operand):
            return _Written(f"−{_written(operand).within(_PRODUCT)}", _SUM)
        case tree.Operation():
            return _operation(node)
    raise _UnwritableError


def _operation(node: tree.Operation) -> _Written:
    operator, parts = node.operators[0], [_written(each) for each in node.operands]
    if operator == "**":
        return _Written("^".join(part.within(_ATOM) for part in parts), _POWER)
    if operator in _RELATIONS:
        return _Written(f" {_RELATIONS[operator]} ".join(part.text for part in parts), _RELATION)
    if operator in _CONNECTIVES:
        word = f" {_CONNECTIVES[operator]} "
        return _Written(word.join(part.within(_RELATION) for part in parts), _LOGIC)
    rank = _SUM if operator in ("+", "-") else _PRODUCT
    later = (
        _SIGNS[sign] + part.within(rank + 1)
        for sign, part in zip(node.operators, parts[1:], strict=True)
    )
    return _Written(parts[0].within(rank) + "".join(later), rank)


def _choice(term: Term, typical: _Reader) -> tree.Expression:
    """Write an IF as a list of cases, after taking out what its two branches have in common.

    The list is a name in square brackets, which simplification leaves as it is.
    """
    condition, chosen, other = term.arguments
    if other.operation != "kept" and typical(chosen) == typical(other):
        return typical(other)
    if (chosen.constant, other.constant) == (1, 0):
        return apply(INDICATOR, typical(condition))

    def write(part: Term) -> str:
        return _written(typical(part)).text

    inner = chosen.bare
    if inner.operation in ("sum", "product") and inner.arguments.count(other) == 1:
        signed = list(zip(inner.detail, inner.arguments, strict=True))
        if (1, other) in signed:
            join = summed if inner.operation == "sum" else multiplied
            rest = join([(sign, typical(part)) for sign, part in signed if part is not other])
            change, none = _written(rest).text, _written(join([])).text
            cases = tree.Name(f"[{change} if {write(condition)}; otherwise {none}]")
            return join([(1, typical(other)), (1, cases)])
    return tree.Name(f"[{'; '.join(_cases(term, write))}]")


def _cases(term: Term, write: Callable[[Term], str]) -> Iterator[str]:
    """Write the cases of a chain of IFs, of which the first that holds applies."""
    failed: set[Term] = set()
    while term.bare.operation == "choice":
        condition, chosen, term = term.bare.arguments
        # An ELSE IF also requires that the earlier tests failed, which the order already says.
        if condition.operation == ".AND." and _only_denies(condition.arguments[0], failed):
            condition = condition.arguments[-1]
        failed.add(condition)
        test = "otherwise" if write(condition) == "1" else f"if {write(condition)}"
        yield f"{write(chosen)} {test}"
    if term.operation != "kept":
        yield f"otherwise {write(term)}"


def _only_denies(condition: Term, failed: set[Term]) -> bool:
    """Whether `condition` says no more than that some of the tests in `failed` do not hold."""
    if condition.operation == ".AND.":
        return all(_only_denies(part, failed) for part in condition.arguments)
    return condition.operation == ".NOT." and condition.arguments[0] in failed
