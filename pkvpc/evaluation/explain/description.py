"""The model in words: its structure, covariate effects, random effects and residual error."""

import re

from pkvpc.errors import REFUSALS
from pkvpc.evaluation.explain.covariate_directions import covariate_sentences
from pkvpc.evaluation.labels import named_in_sentence
from pkvpc.formatting import first_few, listed
from pkvpc.model.parameter import Parameter
from pkvpc.run.memo import once_per_run
from pkvpc.run.run import Run

_MOST_NAMED = 10
_SHAPES = {"lognormal": "log-normal", "additive": "normal", "logit": "logit-normal"}
_ERRORS = {
    "proportional": "a proportional",
    "additive": "an additive",
    "log-additive": "a log-additive",
}
_PK_ADVANS = (1, 2, 3, 4, 10, 11, 12)


def structure_sentence(run: Run, *, routines: bool = False) -> str:
    """Say which structural model described the data. With `routines`, name ADVAN and TRANS too."""
    subject = "The data"
    if _is_pharmacokinetic(run):
        compound = run.settings.compound
        subject = f"The pharmacokinetics of {compound}" if compound else "The pharmacokinetics"
    return f"{subject} were described by a {structure_phrase(run, routines=routines)}."


def structure_phrase(run: Run, *, routines: bool = False) -> str:
    """Name the structural model, as in "two-compartment model with first-order absorption"."""
    words = run.model.structure.description
    return words if routines else re.sub(r" \(ADVAN.*\)$", "", words)


def describe_model(run: Run) -> list[str]:
    """Describe the model's covariate effects, variability and residual error, in sentences.

    A sentence is left out if the code does not show the form with certainty.
    """
    acting = [each for each in run.model.parameters if _acts(run, each)]
    omegas = [each for each in acting if each.kind == "OMEGA"]
    found = (
        *describe_covariates(run),
        _variability(run, [p for p in omegas if p.panel == "between-subject"], "Interindividual"),
        _variability(run, [p for p in omegas if p.panel == "between-occasion"], "Interoccasion"),
        _error([p for p in acting if p.panel == "residual" and p.scale != "scaled"]),
    )
    return [sentence for sentence in found if sentence]


@once_per_run
def describe_covariates(run: Run) -> list[str]:
    """The directions of the covariate effects; without data or estimates, only what is read."""
    try:
        _ = run.require_estimates(), run.dataset
        return covariate_sentences(run)
    except REFUSALS:
        items = first_few(run.model.covariates, _MOST_NAMED)
        return [f"The model depended on {items}."] if items else []


def idle_etas(run: Run) -> list[int]:
    """List the numbers of the ETAs whose variance is 0, which therefore have no effect."""
    variances = (p for p in run.model.parameters if p.kind == "OMEGA" and p.is_variance)
    return [each.index[0] for each in variances if not each.same_as and not _acts(run, each)]


def _is_pharmacokinetic(run: Run) -> bool:
    """Whether the model is one of PREDPP's PK models, with no response built on it in $ERROR."""
    model = run.model
    of_error = {name for name, term in model.graph.variables.items() if term.record == "ERROR"}
    structural = {each.variable for each in model.parameters if each.panel == "structural"}
    has_response = model.is_likelihood or bool(structural & of_error)
    return model.structure.advan in _PK_ADVANS and not has_response


def _acts(run: Run, each: Parameter) -> bool:
    """Whether a parameter's final estimate, or without one its initial value, is not 0."""
    estimates = run.fit.estimates
    if estimates is not None and each.name in estimates.index:
        return bool(estimates.at[each.name, "estimate"])
    return each.initial != 0


def _variability(run: Run, variances: list[Parameter], kind: str) -> str:
    """Write a sentence on which parameters varied between subjects or occasions, and how."""
    by_shape: dict[str, dict[str, None]] = {}
    for each in variances:
        shape = "" if each.note else _SHAPES.get(each.scale, "")
        name = each.variable or f"ETA({each.index[0]})"
        by_shape.setdefault(shape, {})[named_in_sentence(run, name)] = None
    if not by_shape or any(each.level for each in variances):
        return ""
    parts = (
        f"on {first_few(names, _MOST_NAMED)}{f' ({shape})' if shape else ''}"
        for shape, names in sorted(by_shape.items(), reverse=True)
    )
    return f"{kind} variability was included {', and '.join(parts)}."


def _error(terms: list[Parameter]) -> str:
    """Write a sentence on the residual error terms, or "" unless the form of each is known."""
    forms = [each.form for each in terms]
    if not terms or any(each.note for each in terms) or not _ERRORS.keys() >= set(forms):
        return ""
    kinds = [words for form, words in _ERRORS.items() if form in forms]
    if len(forms) > len(kinds):
        kinds = [listed(words.split()[1] for words in kinds)]
        return f"Residual variability was described by {kinds[0]} error terms."
    return f"Residual variability was described by {listed(kinds)} error term."
