"""The labels of a model's individual parameters, which a report uses wherever they appear."""

import re

import pandas as pd

from pkvpc.errors import REFUSALS
from pkvpc.evaluation.typical_values import directions, some_records, typical_values
from pkvpc.formatting import in_sentence, subscript
from pkvpc.model.graph import Term
from pkvpc.model.individual_parameters import individual_parameters
from pkvpc.model.labels import base_name
from pkvpc.model.parameter import Parameter, unlabelled
from pkvpc.names import parameter_name
from pkvpc.run.memo import once_per_run
from pkvpc.run.run import Run

_SYMBOL = re.compile(r"\w{1,4}(/\w{1,3})?")  # such as Ka, Vc or CL/F
_LETTERS = {"THETA": "θ", "OMEGA": "Ω", "SIGMA": "Σ"}
_INDEX = re.compile(r"\(((?:OMEGA|SIGMA)\(\d+,\d+\))\)")
_OPERATORS = {
    "==": "=",
    "/=": "≠",
    ">=": "≥",
    "<=": "≤",
    ".AND.": "and",
    ".OR.": "or",
    ".NOT.": "not ",
}


@once_per_run
def variable_labels(run: Run) -> dict[str, str]:
    """Map variables of the code, such as ``CL``, to labels that differ from them, such as ``CL/F``.

    A variable takes the label of its only structural THETA, provided that it rises with that THETA:
    a rate constant is not named after the mean time whose inverse it is. A label in the settings
    always counts. One in a comment counts if it is the variable's name with a divisor, or a short
    symbol with the same initial, such as ``Vc/F`` for ``V2``; ``TVCL`` does not.
    """
    try:
        return _labels(run)
    except REFUSALS:
        return {}


def named_in_sentence(run: Run, variable: str) -> str:
    """A variable's label, in lower case if it is a phrase such as "Peripheral volume"."""
    label = variable_labels(run).get(variable, variable)
    return label if _SYMBOL.fullmatch(label) else in_sentence(label)


def item_in_sentence(run: Run, name: str) -> str:
    """A data item's label for use within a sentence, such as "body weight", or else its name."""
    return in_sentence(run.settings.column(name).label or name)


def relabelled(run: Run, text: str) -> str:
    """Rewrite a parameter's label with the labels of variables: ``IIV CL`` becomes ``IIV CL/F``.

    Operators such as ``.AND.`` become words or signs. A label from the settings stays as typed.
    """
    labels = variable_labels(run)
    given = (own.label for own in run.settings.parameters.values() if own.label)
    if text.startswith((*given, *labels.values())) and not re.match(r"\w+[–~-]", text):
        return text
    text = re.sub(r"(?<![\w/])\w+(?![\w/])", lambda word: labels.get(word[0], word[0]), text)
    text = re.sub(r" on DADT\(\d+\)", " effect", re.sub(r"^I[IO]V (?=B[OS]V)", "", text))
    return without_code(_INDEX.sub(lambda name: f"({index_symbol(unlabelled(name[1]))})", text))


def index_symbol(each: Parameter) -> str:
    """Write a parameter as the equations do: θ₁ or Ω₂,₁."""
    return _LETTERS[each.kind] + ",".join(map(subscript, each.index))


def without_code(text: str) -> str:
    """Replace the operators of abbreviated code by ordinary signs and words."""
    text = re.sub(r"\.NOT\.\((\w+) == ([\w.]+)\)", r"\1 ≠ \2", text)
    return re.sub("|".join(map(re.escape, _OPERATORS)), lambda code: _OPERATORS[code[0]], text)


def with_labels(run: Run, table: pd.DataFrame) -> pd.DataFrame:
    """Copy a table of parameters, with each `title` as a report prints it."""
    return table.assign(title=[relabelled(run, title) for title in table["title"]])


def _labels(run: Run) -> dict[str, str]:
    """Work out `variable_labels`, or raise if the model or the data cannot be read."""
    variables = run.model.graph.variables
    given = {parameter_name(key): own.label for key, own in run.settings.parameters.items()}
    unused = {
        each.index[0]: each
        for each in run.model.parameters
        if each.kind == "THETA" and each.panel == "structural"
    }
    structural, labels = set(unused), dict[str, str]()
    for name in individual_parameters(run.model):
        numbers = {leaf.detail for leaf in variables[name].leaves("THETA")} & structural
        if len(numbers) != 1 or not (theta := unused.pop(numbers.pop(), None)):
            continue
        label = given.get(theta.name) or _symbol_in_comment(theta, name)
        if _is_intercept(variables[name]) and label.upper().partition("/")[0] != name:
            continue
        is_free = label.upper() == name or label.upper() not in variables
        is_new = label not in ("", name, *labels.values())
        if is_free and is_new and _rises_with(run, variables[name], theta.index[0]):
            labels[name] = label
    return labels | frem_covariates(run)


def frem_covariates(run: Run) -> dict[str, str]:
    """Name PsN's variable for a FREM covariate, such as COV6, by the comment on its variance."""
    return {
        f"COV{each.index[0]}": base_name(each.label)
        for each in run.declared.values()
        if each.kind == "OMEGA" and each.variable == f"COV{each.index[0]}"
        if each.label_source == "comment" and re.fullmatch(r"BSV_\w+", each.label)
    }


def _symbol_in_comment(theta: Parameter, variable: str) -> str:
    if theta.label_source != "comment" or not _SYMBOL.fullmatch(theta.label):
        return ""
    stem = theta.label.upper().partition("/")[0]
    is_variant = stem[:1] == variable[:1] and variable not in stem
    is_variant &= not (stem[-1].isdigit() and variable[-1].isdigit())  # V4 would not read as V3
    return theta.label if stem == variable or is_variant else ""


def _is_intercept(variable: Term) -> bool:
    """Whether a variable's one structural THETA is only a term, as in ``θ₁ + θ₂ · ln(DOSE)``."""
    term = variable.bare
    return term.operation == "sum" and sum("THETA" in each.kinds for each in term.arguments) > 1


def _rises_with(run: Run, term: Term, number: int) -> bool:
    records, raised = some_records(run), list(run.thetas)
    raised[number - 1] += 1e-3 * (abs(raised[number - 1]) or 1)
    return directions([typical_values(term, records, each) for each in (run.thetas, raised)]) == {1}
