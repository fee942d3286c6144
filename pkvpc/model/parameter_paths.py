"""Trace a THETA or an ETA through the code: its linear path, then any log or logit link."""

import math
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Literal

import numpy as np

from pkvpc.model.evaluate import TermValues, evaluate
from pkvpc.model.graph import Graph, Term, alternatives, downstream, upstream, variables_after
from pkvpc.model.operations import LOGICAL, Values, compute, expit
from pkvpc.nonmem.code import tree
from pkvpc.nonmem.code.printer import format_expression

GRID = np.array([0.15, 0.3, 0.55, 0.8])  # the values at which a parameter is tried
LOOK_AHEAD = 8  # how many variables on from a term are tried for a transformation or a name


@dataclass(frozen=True)
class ParameterPath:
    """How a term depends linearly on a parameter: ``slope * factors * parameter + addends``."""

    slope: float = 1.0  # NaN if branches differ, or the parameter also enters non-linearly
    factors: frozenset[Term] = frozenset()  # neither constants nor indicators
    addends: frozenset[Term] = frozenset()
    gates: frozenset[Term] = frozenset()  # conditions and 0/1 indicators that must be true
    switches: frozenset[Term] = frozenset()  # conditions that give 0 if the parameter is not taken
    unless: frozenset[Term] = frozenset()  # conditions that must be false

    @property
    def is_plain(self) -> bool:
        """Whether the parameter enters with a coefficient of exactly 1 or -1."""
        return abs(self.slope) == 1 and not self.factors


@dataclass(frozen=True)
class LinearTrace:
    """The portion of the graph that is linear in one parameter.

    Attributes
    ----------
    leaf
        The term that is traced, usually a THETA or an ETA.
    paths
        Each term that is linear in `leaf`, with the form of that dependence.
    exits
        Where linearity ends: pairs of a linear term and a non-linear operation on it, such as EXP.
    """

    leaf: Term
    paths: dict[Term, ParameterPath]
    exits: list[tuple[Term, Term]] = field(default_factory=list)

    @property
    def variables(self) -> list[Term]:
        return [term for term in self.paths if term.operation == "variable"]


@dataclass(frozen=True)
class Link:
    """The link function that an EXP implements: its argument is the log or logit of `variable`.

    `sign` is -1 if the variable falls as the argument rises. `kind` is ``other`` if neither link
    fits. A logit keeps the variable between `limits`.
    """

    kind: Literal["log", "logit", "other"]
    variable: Term | None
    sign: int = 1
    limits: tuple[float, float] = (0.0, 1.0)


def trace_linear(leaf: Term) -> LinearTrace:
    """Follow `leaf` through sums, products and IFs for as long as the code is linear in it."""
    found = LinearTrace(leaf, {leaf: ParameterPath()})

    def follows(term: Term) -> bool:
        inside = [operand for operand in term.operands if operand in found.paths]
        if not term.is_live or not inside or term.operation in LOGICAL:
            return False
        if path := _path(term, found.paths):
            others = (operand for operand in term.operands if operand not in found.paths)
            bent = any(leaf in operand.inputs for operand in others)
            found.paths[term] = replace(path, slope=math.nan) if bent else path
        else:
            found.exits.extend((operand, term) for operand in inside)
        return path is not None

    list(downstream([leaf], follows))
    return found


def _path(term: Term, paths: dict[Term, ParameterPath]) -> ParameterPath | None:
    """Return how `term` depends on the parameter, from its operands; None if not linearly."""
    inside = [paths[operand] for operand in term.operands if operand in paths]
    outside = [operand for operand in term.operands if operand not in paths]
    if term.operation == "variable":
        return inside[0]
    if term.operation == "choice" and not outside:
        return _merged(inside, inside[0].slope if inside[0].slope == inside[1].slope else math.nan)
    if term.operation == "choice":
        condition, path = term.arguments[0], inside[0]
        zero = any(a.constant == 0 and a.operation != "unset" for a in alternatives(outside[0]))
        return replace(
            path,
            gates=path.gates | ({condition} if term.operands[0] in paths else set()),
            unless=path.unless | ({condition} if term.operands[1] in paths else set()),
            switches=path.switches | ({condition} if zero else set()),
        )
    if term.operation not in ("sum", "product"):
        return None
    signed = list(zip(term.detail, term.arguments, strict=True))
    if term.operation == "sum":
        path = _merged(inside, sum(s * paths[a].slope for s, a in signed if a in paths))
        return replace(path, addends=path.addends | {a for a in outside if a.constant != 0})
    if [power for power, argument in signed if argument in paths] != [1]:
        return None
    path = inside[0]
    constants = [(p, a.constant) for p, a in signed if a.constant is not None]
    scale = math.prod(c if p > 0 or not c else 1 / c for p, c in constants)
    varying = {argument for argument in outside if argument.constant is None}
    indicators = {argument for argument in varying if argument.is_indicator}
    return ParameterPath(
        path.slope * scale,
        path.factors | (varying - indicators),
        path.addends,
        path.gates | indicators,
        path.switches | indicators,
        path.unless,
    )


def _merged(paths: list[ParameterPath], slope: float) -> ParameterPath:
    return ParameterPath(
        slope,
        frozenset().union(*(path.factors for path in paths)),
        frozenset().union(*(path.addends for path in paths)),
        frozenset.intersection(*(path.gates for path in paths)),
        frozenset.intersection(*(path.switches for path in paths)),
        frozenset.intersection(*(path.unless for path in paths)),
    )


def evaluate_on_grid(target: Term, leaf: Term, *, neutral: bool = False) -> TermValues:
    """Evaluate the terms from `leaf` to `target` with the leaf set to each value of `GRID`.

    Results have shape (4 trials, len(GRID)). IFs take a branch that contains the leaf, and 0/1
    indicators are 1. Other inputs get arbitrary values that differ between trials; with `neutral`
    they are instead 0 in a sum and 1 elsewhere. If the leaf is a THETA, the ETAs are 0.
    """
    trials = np.arange(4.0)[:, None]
    values: TermValues = {leaf: GRID + 0 * trials}

    def given(term: Term, user: Term) -> Values:
        if leaf in term.inputs:
            return values[term]
        if term.constant is not None and not (neutral and _is_per_unit(user)):
            return term.constant
        if leaf.operation == "THETA" and term.kinds == {"ETA"} and not term.data_items:
            return evaluate([term], lambda _: 0.0)[term]
        if neutral or term.is_indicator:
            return float(not neutral or user.operation != "sum")
        return values.setdefault(term.bare, arbitrary(term.bare.order + 0.37 * trials))

    with np.errstate(all="ignore"):
        for term in upstream([target], conditions=False, since=leaf):
            if term is leaf:
                continue
            if term.operation == "choice":
                arms = [values[operand] for operand in term.operands if leaf in operand.inputs]
                values[term] = np.where(trials // (1 + term.order % 2) % 2, arms[0], arms[-1])
            else:
                arguments = [given(argument, term) for argument in term.arguments]
                values[term] = compute(term.operation, term.detail, arguments) + 0 * values[leaf]
    return values


def _is_per_unit(term: Term) -> bool:
    """Whether `term` is a product like THETA(1)*WT/70, whose constants belong to the covariate."""
    return term.operation == "product" and any(a.kinds == {"data"} for a in term.arguments)


def arbitrary(seed: Values) -> Values:
    """Return a reproducible pseudo-random value between 0.3 and 0.9 for each `seed`."""
    return 0.3 + 0.6 * (np.sin(seed * 12.9898 + 1) * 43758.5453 % 1)


def is_flat(values: Values) -> bool:
    """Whether each row (trial) of a result of `evaluate_on_grid` is constant along the grid."""
    return bool(np.all(np.abs(values - values[:, :1]) < 1e-8))


def link(exponential: Term, leaf: Term, graph: Graph) -> Link:
    """Determine whether an EXP that depends on `leaf` is a log link, a logit link or neither."""
    nearest = variables_after(exponential, until=lambda variable: True)
    links = [_link(variable, exponential, leaf) for variable in nearest]
    if not links:
        return Link("other", None)
    onward = trace_linear(exponential)
    is_final = any(each.kind == "logit" or each.variable in graph.outputs for each in links)
    if not is_final and (onward.exits or links[0].kind == "other"):
        for variable in islice(variables_after(exponential), LOOK_AHEAD):
            later = _link(variable, exponential, leaf)
            if later.kind == "logit" and (later.sign > 0 or links[0].kind != "log"):
                return later
    agree = all(each.kind == links[0].kind for each in links)
    # A comment may name the fraction that the odds give, so such a THETA is not back-transformed.
    gives_odds = links[0].kind == "log" and leaf.operation == "THETA" and is_odds(onward)
    return links[0] if agree and not gives_odds else Link("other", links[0].variable)


def is_odds(onward: LinearTrace) -> bool:
    """Whether the code divides by 1 plus an exponential, as a logistic function does."""
    return any(
        path.is_plain and [addend.constant for addend in path.addends] == [1]
        for term, user in onward.exits
        if user.operation in ("product", "**") and term.bare.detail == (1, 1)
        for path in [onward.paths[term]]
    )


def _link(variable: Term, exponential: Term, leaf: Term) -> Link:
    values = evaluate_on_grid(variable, leaf)
    value, argument = values[variable], values[exponential.arguments[0]]
    with np.errstate(all="ignore"):
        for sign in (1, -1):
            if limits := _limits(value, expit(sign * argument)):
                return Link("logit", variable, sign, limits)
            if is_flat(np.log(np.abs(value)) - sign * argument):
                return Link("log", variable, sign)
    return Link("other", variable)


def _limits(value: Values, fraction: Values) -> tuple[float, float] | None:
    """Find constants such that `value` is low + (high − low) `fraction` in every trial."""
    value, fraction = np.ravel(value), np.ravel(fraction)
    width = (value[-1] - value[0]) / (fraction[-1] - fraction[0])
    low = value[0] - width * fraction[0]
    if not width > 0 or not np.all(np.abs(low + width * fraction - value) < 1e-9 * width):
        return None
    return float(f"{low:.7g}") if abs(low) > 1e-7 * width else 0.0, float(f"{low + width:.7g}")


def condition_text(path: ParameterPath) -> str | None:
    """Write as code the condition under which a parameter applies, such as ``OCC == 2``.

    None is returned if it always applies, or if the condition has no simple form.
    """
    gates = sorted(path.gates or path.unless, key=lambda term: term.order)
    written = [_written(gate) for gate in gates]
    parts = tuple(dict.fromkeys(part for part in written if part))
    if not parts or None in written:
        return None
    joins = (".AND." if path.gates else ".OR.",) * (len(parts) - 1)
    whole = tree.Operation(parts, joins) if joins else parts[0]
    return format_expression(whole if path.gates else tree.Unary(".NOT.", whole))


def _written(gate: Term) -> tree.Expression | None:
    term = gate.bare
    if term.operation == "choice" and [operand.constant for operand in term.operands] == [1, 0]:
        term = term.arguments[0]
    if term.source is None and term.operation == ".AND.":  # an ELSE IF: the last is its own test
        term = term.arguments[-1]
    if term.source is None and gate.operation in ("variable", "choice", "data"):
        named = gate if gate.operation != "choice" else gate.operands[0]
        if named.operation in ("variable", "data"):
            return tree.Operation((tree.Name(named.detail), tree.Number(1.0)), ("==",))
    return term.source
