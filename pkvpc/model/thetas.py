"""Infer each THETA's role: structural or covariate effect, its scale, and its variable."""

import math
import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from pkvpc.model.covariates import CovariateEffect, find_effect
from pkvpc.model.evaluate import active, evaluate, revise
from pkvpc.model.graph import Graph, Term, alternatives, upstream, variables_after
from pkvpc.model.operations import Values, close, expit
from pkvpc.model.parameter import Role, Scale
from pkvpc.model.parameter_paths import (
    GRID,
    LOOK_AHEAD,
    LinearTrace,
    ParameterPath,
    condition_text,
    evaluate_on_grid,
    is_odds,
    link,
    trace_linear,
)

NOT_USED = "Not used in the model's predictions."
_LOG_ODDS = "Estimated as the logarithm of an odds."
UNUSED = Role(
    panel="structural",
    scale="natural",
    note=NOT_USED,
)
SHAPE = Role(panel="between-subject", scale="natural", meaning="Box-Cox shape")


def theta_roles(
    graph: Graph, *, covariates: Collection[str], varying: Collection[Term]
) -> dict[Term, Role]:
    """Return the role of each THETA that the code uses.

    `covariates` are the data items that can be covariates, and `varying` the variables on which
    ETAs act. THETAs of the residual error are reclassified afterwards, by `error_thetas`.
    """
    feeding = set(upstream(variable for variable in varying if variable.detail != "Y"))
    reaches = {theta: trace_linear(theta) for theta in graph.leaves("THETA").values()}
    scaling = _scaling_etas(graph)
    effects = {
        theta: effect
        for theta, found in reaches.items()
        if theta not in scaling and (effect := find_effect(found, covariates, feeding))
    }
    roles = {
        theta: _effect_role(found, effects, graph)
        if theta in effects
        else _value_role(found, effects, graph)
        for theta, found in reaches.items()
    }
    return roles | {
        theta: replace(roles[theta], panel="between-subject", meaning=_use_on_etas(reaches[theta]))
        for theta in scaling
    }


def _use_on_etas(found: LinearTrace) -> str:
    """Describe a THETA that acts only through ETAs. It may be a variance or a correlation too."""
    is_factor = all("ETA" in term.kinds or user.operation == "EXP" for term, user in found.exits)
    return "scale factor of an ETA" if is_factor else "parameter of the random effects"


def natural_value(
    scale: Scale, raw: Values = GRID, limits: tuple[float, float] = (0.0, 1.0)
) -> Values:
    """Back-transform a THETA's `raw` value from the log scale, or from a logit within `limits`."""
    if scale == "logit":
        return limits[0] + (limits[1] - limits[0]) * expit(raw)
    return np.exp(raw) if scale == "log" else raw


def decimal_divisor(graph: Graph, number: int) -> int | None:
    """Return the power of ten by which every use of THETA(`number`) divides it, if there is one.

    Analysts write ``THETA(1)/1000`` to keep an estimate near 1. A scale factor such as
    ``S2 = V/1000`` does not count, and nor does a covariate's reference, as in ``CRCL/100``.
    """
    if (leaf := graph.leaves("THETA").get(number)) is None:
        return None
    found = trace_linear(leaf)
    outputs = graph.outputs & found.paths.keys()
    if any(re.fullmatch(r"S\d+|SC", str(term.detail)) for term in outputs):
        return None
    paths = [found.paths[term] for term in (*outputs, *(term for term, _ in found.exits))]
    has_item = any(factor.bare.operation == "data" for path in paths for factor in path.factors)
    for divisor in (10**power for power in range(3 if has_item else 1, 10)):
        if paths and all(math.isclose(abs(path.slope) * divisor, 1) for path in paths):
            return divisor
    return None


def _value_role(found: LinearTrace, effects: Mapping[Term, CovariateEffect], graph: Graph) -> Role:
    if not found.leaf.is_live:
        return UNUSED
    scale, note = _scale(found, effects, graph)
    if note and (odds := _odds(found)):
        return Role(panel="structural", scale=scale, note=_LOG_ODDS, variable=f"ln({odds})")
    links = (link(user, found.leaf, graph) for _, user in found.exits if user.operation == "EXP")
    limits = next(links).limits if scale == "logit" else (0.0, 1.0)
    expected = natural_value(scale, GRID, limits)
    variable = None if note else _typical_variable(found.leaf, expected, effects)
    picks = (user for user in variable.users if user.operation == "choice") if variable else ()
    picked = next((pick.arguments[0] for pick in picks if pick.operands[0] is variable), None)
    return Role(
        panel="structural",
        scale=scale,
        note=note,
        limits=limits,
        variable=variable.detail if variable else None,
        condition=condition_text(ParameterPath(gates=frozenset([picked]))) if picked else None,
    )


def _scaling_etas(graph: Graph) -> set[Term]:
    """Return the THETAs that only scale an ETA, and so have no effect when the ETAs are 0."""

    def acting(eta: float) -> set[Term]:
        values = evaluate(graph.outputs, lambda leaf: eta if leaf.operation == "ETA" else np.nan)
        return set(active(dict.fromkeys(graph.outputs, np.True_), values))

    return {term for term in acting(np.nan) - acting(0.0) if term.operation == "THETA"}


def _scale(
    found: LinearTrace, effects: Mapping[Term, CovariateEffect], graph: Graph
) -> tuple[Scale, str]:
    """Return a THETA's scale and a note; if in doubt, ``natural`` and the reason for doubt."""
    if any(user.operation == "opaque" for _, user in found.exits):
        return "natural", "Used in a loop or in Fortran code."
    if found.exits and all(
        user.operation == "**" and user.arguments[0].constant == 10 and not found.paths[a].factors
        for a, user in found.exits
    ):
        return "natural", "Estimated as an exponent of 10."
    is_inner = bool(found.exits) and graph.outputs.isdisjoint(found.paths)
    if is_inner and all(
        user.operation == "PHI" and found.paths[a].is_plain for a, user in found.exits
    ):
        return "natural", "Estimated on the probit scale."
    exponents = [
        (argument, user)
        for argument, user in found.exits
        if user.operation == "EXP" and not _is_rate(found.paths[argument])
        if not is_threshold(found.paths[argument])
    ]
    is_in_exponents = all(user.operation == "EXP" for _, user in found.exits) and is_inner
    if not exponents or (is_in_exponents and len(exponents) < len(found.exits)):
        return "natural", ""
    unknown = "Estimated as a term of an exponent."
    paths = [found.paths[argument] for argument, _ in exponents]
    if len(exponents) < len(found.exits) or not is_inner:
        return "natural", "Used both inside and outside an exponent."
    if not all(
        abs(path.slope) == 1 and all(_is_one_at_reference(f, effects) for f in path.factors)
        for path in paths
    ):
        return "natural", unknown
    links = [link(user, found.leaf, graph) for _, user in exponents]
    kinds = {each.kind for each in links}
    if kinds == {"log"} and any(path.slope == 1 for path in paths):
        return "log", ""
    if kinds != {"logit"} or len({each.limits for each in links}) > 1:
        return "natural", unknown
    rises = all(each.sign * path.slope == 1 for each, path in zip(links, paths, strict=True))
    alone = all(
        addend.constant is None
        and "state" not in addend.kinds
        and addend.leaves("THETA") <= effects.keys()
        for path in paths
        for addend in path.addends
    )
    if rises and alone:
        return "logit", ""
    return "natural", "Estimated as a term of a logit."


def _is_one_at_reference(factor: Term, effects: Mapping[Term, CovariateEffect]) -> bool:
    """Whether a factor is made of covariate effects, and is 1 at the reference covariates."""
    term, thetas = factor.bare, factor.leaves("THETA")
    if not thetas or not thetas <= effects.keys() or term.kinds & {"ETA", "state"}:
        return False
    if term.operation == "choice":
        return any(option.constant == 1 for option in alternatives(term))
    if term.operation == "product":
        return all(_is_one_at_reference(part, effects) for part in term.arguments)
    value = evaluate([term], lambda leaf: 0.0 if leaf in thetas else GRID)[term]
    has_reference = all(effects[theta].reference is not None for theta in thetas)
    return has_reference and bool(np.all(close(value, 1.0)))


def _odds(found: LinearTrace) -> str:
    """Name the variable that holds the odds whose logarithm a THETA is; else return ""."""
    if len(found.exits) != 1:
        return ""
    argument, user = found.exits[0]
    path, holder = found.paths[argument], next(variables_after(user), None)
    is_whole = path.slope == 1 and not path.factors and user.leaves("THETA") == {found.leaf}
    if user.operation != "EXP" or not is_whole or holder is None or holder.bare is not user:
        return ""
    return holder.detail if is_odds(trace_linear(user)) else ""


def is_threshold(path: ParameterPath) -> bool:
    """Whether a THETA enters as in ``slope · (x − θ)``, and so is on the scale of x."""
    slopes = [factor for factor in path.factors if "THETA" in factor.kinds]
    is_plain = all(slope.bare.operation == "THETA" for slope in slopes)
    return bool(path.addends and slopes) and (is_plain or path.slope < 0)


def _is_rate(path: ParameterPath) -> bool:
    """Whether a THETA in an exponent is a rate or a slope, rather than a log-scale parameter.

    It is if time, an amount or an ETA multiplies it, or if any variable does and no ETA is added.
    """
    if any(f.kinds & {"ETA", "state"} or "TIME" in f.data_items for f in path.factors):
        return True
    return bool(path.factors) and not any("ETA" in addend.kinds for addend in path.addends)


def _typical_variable(theta: Term, expected: Values, effects: Collection[Term]) -> Term | None:
    """Return the first variable that has the THETA's `expected` values on `GRID`, such as TVCL.

    Covariate effects and ETAs are set to have no effect in this comparison.
    """
    for variable in islice(variables_after(theta), LOOK_AHEAD):
        others = variable.leaves("THETA") - {theta}
        if "state" in variable.kinds or not _cancel(others.difference(effects), variable):
            continue
        value = evaluate_on_grid(variable, theta, neutral=True)[variable]
        if np.all(close(value, expected)) and not variable.detail.startswith("MU_"):
            return variable
    return None


def _cancel(thetas: frozenset[Term], variable: Term) -> bool:
    """Whether a variable's typical value is free of `thetas`, as that of ``V/TVV`` is."""
    if not thetas:
        return True
    values = evaluate([variable], lambda leaf: 0.0 if leaf.operation == "ETA" else 0.7)
    if any(term.operation == "choice" for term in values):
        return False
    moved = (revise(values, {theta: 0.4})[variable] for theta in thetas)
    return all(np.all(close(value, values[variable])) for value in moved)


def _effect_role(found: LinearTrace, effects: Mapping[Term, CovariateEffect], graph: Graph) -> Role:
    effect = effects[found.leaf]
    is_branch = effect.site.operation == "choice"
    read = {name for name, term in graph.variables.items() if term in graph.outputs}
    branches = [term for term in effect.site.operands if found.leaf in term.inputs]

    def is_parameter(term: Term) -> bool:
        """Whether `term` is a model parameter, not a variable holding only covariate effects."""
        if term.operation != "variable" or term.detail.startswith("MU_"):
            return False
        return term.detail in read or not term.leaves("THETA") <= effects.keys()

    changed = filter(
        is_parameter, chain(branches if is_branch else [], variables_after(effect.site))
    )
    reached = filter(is_parameter, variables_after(found.leaf, until=is_parameter))
    shared = tuple(dict.fromkeys(variable.detail for variable in reached))
    role = Role(
        panel="covariate",
        scale="natural",
        variable=next((variable.detail for variable in changed), None),
        shared_by=shared if len(shared) > 1 else (),
        covariates=effect.covariates,
        reference=effect.reference,
        condition=condition_text(effect.path),
    )
    if not found.exits or any(user.operation != "EXP" for _, user in found.exits):
        return role
    paths = [found.paths[argument] for argument, _ in found.exits]
    links = [link(user, found.leaf, graph) for _, user in found.exits]
    if any(each.kind != "log" for each in links) or paths[0].slope * links[0].sign != 1:
        return role
    factors = [factor.bare.operation for factor in paths[0].factors]
    made = links[0].variable
    if made and is_parameter(made) and not any(each.is_modelled for each in paths[0].factors):
        role = replace(role, variable=made.detail)
    if not factors or (factors == ["data"] and len(effect.covariates) == 1):
        return replace(role, ratio="unit" if factors else "category")
    return role
