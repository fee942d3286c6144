"""Sentences on the way in which each parameter changes with the model's covariates."""

from collections.abc import Iterator

import numpy as np

from pkvpc.evaluation.labels import item_in_sentence, named_in_sentence, variable_labels
from pkvpc.evaluation.parameters import Z
from pkvpc.evaluation.typical_values import directions, some_records, typical_values
from pkvpc.formatting import listed, plain
from pkvpc.model.graph import Term
from pkvpc.model.individual_parameters import individual_parameters
from pkvpc.run.roles.columns import column_entry, column_roles, filled_values, is_categorical
from pkvpc.run.run import Run

_QUANTILES = np.linspace(0, 1, 21)
_UNCERTAIN = "uncertain"
_VERBS = ("increased with", "decreased with", "differed by", "depended on")


def covariate_sentences(run: Run) -> list[str]:
    """Say how each parameter changed with its covariates: "CL/F increased with body weight."

    The code is evaluated at the final estimates, over each covariate's observed range. A direction
    is named only if it is the same throughout, whatever the other covariates, and at both ends of
    the 95% confidence interval of each coefficient. Parameters of which the same is said share a
    sentence.
    """
    roles = column_roles(run)
    items = [name for name in roles if name in roles.uses and roles[name].kind == "covariate"]
    said: dict[str, list[str]] = {}
    named: set[str] = set()
    uncertain: list[str] = []
    fixed: dict[str, dict[str, bool]] = {}
    for name in individual_parameters(run.model):
        term = run.model.graph.variables[name]
        read = {leaf.detail for leaf in term.controls if leaf.operation == "data"}
        found = [_relation(run, term, item) for item in items if item in read]
        named |= read
        for item in (item for item in items if item in read):
            fixed.setdefault(item, {})[name] = _is_fixed(run, term, item)
        if words := [covariate for how, covariate in found if how == _UNCERTAIN]:
            uncertain += [f"of {each} on {named_in_sentence(run, name)}" for each in words]
        clauses = [
            f"{verb} {listed(words)}"
            for verb in _VERBS
            if (words := [covariate for how, covariate in found if how == verb])
        ]
        if clauses:
            text = f"{', '.join(clauses[:-1])}, and {clauses[-1]}" if clauses[1:] else clauses[0]
            said.setdefault(text, []).append(name)
    by_length = sorted(said.items(), key=lambda pair: -len(pair[0]))  # the richest model first
    sentences = [f"{_subject(run, names)} {text}." for text, names in by_length]
    if assumed := [item for item, on in fixed.items() if all(on.values())]:
        is_one = sum(len(fixed[item]) for item in assumed) == 1
        of = listed(item_in_sentence(run, item) for item in assumed)
        effects = f"effect of {of} was" if is_one else f"effects of {of} were"
        sentences.append(f"The {effects} assumed, not estimated.")
    if uncertain:
        what, whose = ("effects", "their 95% CIs") if uncertain[1:] else ("an effect", "its 95% CI")
        sentences.append(
            f"The model retained {what} {listed(uncertain)}, although {whose} included the null "
            "value."
        )
    if others := [item_in_sentence(run, item) for item in items if item not in named]:
        sentences.append(f"The model {'also ' if sentences else ''}depended on {listed(others)}.")
    return sentences


def _subject(run: Run, names: list[str]) -> str:
    first = variable_labels(run).get(names[0], names[0])
    return listed([first, *(named_in_sentence(run, name) for name in names[1:])])


def _relation(run: Run, term: Term, item: str) -> tuple[str, str]:
    """How `term` changes with `item`, and the words for that covariate.

    The first is one of `_VERBS`, `_UNCERTAIN`, or "" if there is no effect.
    """
    values, label = filled_values(run, item).dropna(), item_in_sentence(run, item)
    categorical = is_categorical(run, item)
    if not categorical:
        values = values.quantile(_QUANTILES, interpolation="nearest").dropna()
    if len(grid := np.unique(values)) < 2:
        return "", label
    records = [some_records(run).assign(**{item: x}) for x in grid]
    signs = directions([typical_values(term, each, run.thetas) for each in records])
    if not signs:
        return "", label
    if len(signs) == 1 and (len(grid) == 2 or not categorical):
        for thetas in _at_confidence_limits(run, term):
            ends = [typical_values(term, each, thetas) for each in (records[0], records[-1])]
            if directions(ends) == {-sign for sign in signs}:
                return _UNCERTAIN, label
    if not categorical:
        if len(signs) > 1:
            return "depended on", label
        return "decreased with" if signs == {-1} else "increased with", label
    if len(grid) == 2 and len(signs) == 1:
        names = column_entry(run, item).categories
        first, second = (names.get(x, f"{item} = {plain(float(x))}") for x in grid)
        label += f" ({'higher' if signs == {1} else 'lower'} for {second} than for {first})"
    return "differed by", label


def _is_fixed(run: Run, term: Term, item: str) -> bool:
    """Whether `item` changes `term` by ratios that no estimated THETA has a part in."""
    grid = np.unique(filled_values(run, item).dropna().quantile(_QUANTILES, "nearest").dropna())
    records = [some_records(run).assign(**{item: x}) for x in grid]
    free = [p.index[0] - 1 for p in run.model.parameters if p.kind == "THETA" and not p.fixed]
    moved = np.array(run.thetas, dtype=float)
    free = [at for at in free if at < len(moved)]  # the output may have fewer than the model
    moved[free] *= 1 - 0.01 * np.sqrt(np.arange(1, len(free) + 1))  # each by another factor
    if len(grid) < 2 or not run.fit.estimated:
        return False
    with np.errstate(all="ignore"):
        at_estimates, at_moved = (
            np.array([typical_values(term, each, thetas) for each in records])
            / typical_values(term, records[0], thetas)
            for thetas in (run.thetas, moved.tolist())
        )
    return np.allclose(at_estimates, at_moved, rtol=1e-9, atol=0) and np.ptp(at_estimates) > 1e-9


def _at_confidence_limits(run: Run, term: Term) -> Iterator[list[float]]:
    """The THETAs with each covariate coefficient of `term` in turn at an end of its 95% CI.

    An end is not taken past the parameter's bounds.
    """
    read, errors = {leaf.detail for leaf in term.leaves("THETA")}, run.require_estimates()["se"]
    for each in run.model.parameters:
        se = errors.get(each.name, np.nan)
        if each.kind == "THETA" and each.panel == "covariate" and each.index[0] in read and se > 0:
            for step in (-Z * se, Z * se):
                thetas, at = list(run.thetas), each.index[0] - 1
                thetas[at] = float(np.clip(thetas[at] + step, each.lower, each.upper))
                yield thetas
