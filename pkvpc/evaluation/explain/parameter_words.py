"""The symbols and descriptions of a report's parameter table, and its covariate equations."""

import re
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from pkvpc.errors import REFUSALS
from pkvpc.evaluation.explain.covariate_equations import (
    constant_parameters,
    covariate_equations,
    covariate_factors,
)
from pkvpc.evaluation.explain.quantities import theta_quantities
from pkvpc.evaluation.explain.theta_uses import (
    constant_sd,
    how_used,
    statement_comments,
    subpopulation,
)
from pkvpc.evaluation.labels import frem_covariates, index_symbol, variable_labels, without_code
from pkvpc.evaluation.parameters import declared_with_settings, parameters
from pkvpc.formatting import (
    capitalised,
    in_sentence,
    listed,
    plain,
    significant,
    subscript,
    with_unit,
)
from pkvpc.model.comments import without_transformation
from pkvpc.model.evaluate import active, evaluate, evaluate_records, record_leaves, revise
from pkvpc.model.individual_parameters import individual_parameters
from pkvpc.model.labels import ERROR_LABELS, base_name
from pkvpc.model.operations import close
from pkvpc.model.parameter import Parameter
from pkvpc.model.parameter_paths import (
    ParameterPath,
    condition_text,
    evaluate_on_grid,
    trace_linear,
)
from pkvpc.model.thetas import NOT_USED
from pkvpc.run.memo import once_per_run
from pkvpc.run.run import Run

HELPER_COLUMNS = ["written", "of_covariate", "has_constant_sd", "signed_pair"]
_LINKS = {"lognormal": "ln({})", "logit": "logit({})", "additive": "{}"}
_MOST_LEVELS, _MOST_CASES = 12, 7
_LONGEST_NOTE = 900  # characters; longer equations are left to the section on the model
_YES = ("yes", "y", "true", "present")


@once_per_run
def parameter_words(run: Run) -> pd.DataFrame:
    """Give each row of the parameter table its `symbol`, `explanation` and `written` name.

    The symbol is that of the model's equations, such as ``exp(θ₃)``. The explanation is the
    description in the settings or the comment, or else says what the code computes: "Apparent
    clearance", "Effect of female sex on CL/F".

    The `HELPER_COLUMNS` decide which rows are printed, and how a note names the others:

    of_covariate
        Whether it is the mean or the variance of a FREM covariate, or a covariance of two.
    has_constant_sd
        Whether it is the unit variance of an EPS that the code multiplies by a number.
    signed_pair
        For a covariance of a variable that falls as its ETA rises, the two variables with their
        signs, as in "−ln(KA) with ln(V)". It is empty for all else.
    """
    table, declared = parameters(run), declared_with_settings(run)
    is_read = _has_code(run)
    quantities = theta_quantities(run) if is_read else {}
    rows = [declared[name] for name in table.index]
    derived = [
        quantities[each.name] + _per_unit(run, each)
        if each.name in quantities
        else _from_role(run, each)
        for each in rows
    ]
    # The condition tells apart parameters that would otherwise read the same.
    conditional = {
        words
        for each, words in zip(rows, derived, strict=True)
        if each.condition and each.scale != "scaled"
    }

    def apart(each: Parameter, words: str) -> str:
        if not words or derived.count(words) == 1:
            return words
        if number := subpopulation(run, each):
            return f"{words} (subpopulation {number})"
        if words in conditional:
            condition: str | None = each.condition or "otherwise"
        else:
            path = _path_to_parameter(run, each) if each.name in quantities else None
            condition = condition_text(path) if path else None
        return f"{words} ({_in_words(run, condition)})" if condition else words

    told_apart = list(map(apart, rows, derived))
    described = [
        _with_own_words(run, each, words) for each, words in zip(rows, told_apart, strict=True)
    ]
    explanations = [
        _as_sentence(
            _with_use(run, each, words, is_known=each.name in quantities) if is_read else words
        )
        for each, words in zip(rows, described, strict=True)
    ]
    symbols = map(_symbol, rows, table["note"])
    columns = {
        "symbol": list(symbols),
        "explanation": explanations,
        "written": [each.written for each in rows],
        "of_covariate": [is_read and _is_of_covariate(run, each) for each in rows],
        "has_constant_sd": [each.scale == "scaled" and constant_sd(run, each) > 0 for each in rows],
        "signed_pair": [_signed_pair(run, each) for each in rows],
    }
    return pd.DataFrame(columns, index=table.index)


def equation_note(run: Run, *, with_estimates: bool = False) -> str:
    """Write the equations of the parameters that depend on covariates, and a key to their items.

    `with_estimates` puts the value of each THETA in place of its symbol.
    """
    if not _has_code(run):
        return ""
    equations = [each for each in covariate_equations(run.model).items() if _is_readable(each[1])]
    factors = {
        f"{_target(run, name)} ∝ {factor}": None
        for name, factor in covariate_factors(run.model).items()
        if name not in dict(equations) and _is_readable(factor)
    }
    text = "; ".join([*(f"{_parameter_label(run, n)} = {v}" for n, v in equations), *factors])
    if not 0 < len(text) <= _LONGEST_NOTE:
        return ""
    for number, theta in enumerate(run.thetas if with_estimates else (), start=1):
        symbol, value = f"θ{subscript(number)}", significant(theta)
        text = text.replace(f"exp({symbol})", significant(np.exp(min(theta, 700))))
        text = re.sub(f"{symbol}(?![₀-₉])", f"({value})" if theta < 0 else value, text)
    used = [name for name in run.model.covariates if re.search(rf"\b{re.escape(name)}\b", text)]
    indicator = ["I(…): 1 if true, otherwise 0"] if re.search(r"\bI\(", text) else []
    indicator += ["∝: is proportional to"] if factors else []
    key = "; ".join([*data_item_key(run, used), *indicator])
    return f"Typical values: {text}.{f' {key}.' if key else ''}"


def constants_note(run: Run) -> str:
    """Name the typical values that have no row in the table, since the code gives them."""
    constants = constant_parameters(run.model) if _has_code(run) else {}
    named = listed(f"{name} = {value}" for name, value in constants.items())
    return f"Typical values fixed in the code: {named}." if constants else ""


def _has_code(run: Run) -> bool:
    """Whether the model's code could be read, and shows what some parameter stands for."""
    return any(each.variable for each in run.declared.values())


def _is_readable(equation: str) -> bool:
    """Whether an equation suits one line: it repeats no list of cases, and none is long."""
    lists = re.findall(r"\[[^\[\]]*\]", equation)
    return len(set(lists)) == len(lists) and all(each.count(";") < _MOST_CASES for each in lists)


def data_item_key(run: Run, names: Iterable[str]) -> Iterator[str]:
    """Define those data items to which the settings give a label, a unit or categories."""
    for name in names:
        entry = run.settings.column(name)
        codes = ", ".join(f"{plain(code)} = {level}" for code, level in entry.categories.items())
        label, detail = in_sentence(entry.label or " ").strip(), entry.unit or codes
        if label or detail:
            yield f"{name}: {with_unit(label, detail) if label else detail}"


def _symbol(each: Parameter, note: str) -> str:
    symbol = index_symbol(each)
    if each.kind != "THETA" or note or each.scale == "natural":
        return symbol
    if each.scale == "log":
        return f"exp({symbol})"
    low, high = each.limits
    factor = "" if high - low == 1 else f"{plain(high - low)} "
    return f"{f'{plain(low)} + ' if low else ''}{factor}expit({symbol})"


def _as_sentence(text: str) -> str:
    """Begin with a capital, unless the first word is one such as "eGFR"."""
    return text if text[1:2].isupper() else capitalised(text)


def _with_use(run: Run, each: Parameter, words: str, *, is_known: bool) -> str:
    """Describe a THETA that has no `words` from the code, and add how it enters the model."""
    use = how_used(run, each, is_known=is_known)
    if not words and each.kind == "THETA" and each.panel == "structural":
        words = _from_statement(run, each) or ("" if use else _from_variable(run, each))
    return "; ".join(filter(None, [words, use]))


def _from_statement(run: Run, theta: Parameter) -> str:
    """Take the comment on the statement that uses a THETA, with the unit if the label has none."""
    comment = statement_comments(run).get(theta.index[0])
    if comment is None or comment.description.lower() == theta.label.lower():
        return ""
    comment = comment if theta.scale == "natural" else without_transformation(comment)
    words = comment.description.removesuffix(f" ({theta.unit})")
    words = re.sub(r" (\(.*\))$", lambda unit: "" if unit[1] in theta.label else unit[0], words)
    return with_unit(words, None if theta.unit or theta.note else comment.unit)


def _from_variable(run: Run, theta: Parameter) -> str:
    """Name the variable that a THETA gives, if its label is only a serial number, as BASE4 is."""
    if match := re.fullmatch(r"P\((\d+)\)", theta.variable or ""):
        return f"proportion of subjects in subpopulation {match[1]}"
    name = base_name(_parameter_of(run, theta.variable or ""))
    is_serial = (
        re.fullmatch(rf"\D+{theta.index[0]}", theta.label) and name not in theta.label.upper()
    )
    return f"typical value of {name}" if is_serial and not theta.note else ""


def _is_of_covariate(run: Run, each: Parameter) -> bool:
    if each.scale == "covariance":
        return all(_is_of_covariate(run, one) for one in _variances(run, each))
    return each.kind != "SIGMA" and each.variable in frem_covariates(run)


def _target(run: Run, variable: str) -> str:
    """Name the variable that a covariate changes, which in a model of events may be the hazard."""
    if _is_hazard(run, variable):
        return "the hazard"
    return _parameter_label(run, _parameter_of(run, variable))


def _is_hazard(run: Run, variable: str) -> bool:
    """Whether a variable has the THETAs of the one rate whose integral a likelihood negates."""
    variables = run.model.graph.variables
    if variable not in variables or not ("F_FLAG" in variables or run.model.is_likelihood):
        return False
    thetas, amounts = variables[variable].leaves("THETA"), run.model.graph.leaves("state")
    rates = (name for name, term in variables.items() if term.leaves("THETA") == thetas)
    integrals = [amounts.get(f"A{name[4:]}") for name in rates if name.startswith("DADT(")]
    if len(integrals) != 1 or integrals[0] is None:
        return False
    found = trace_linear(integrals[0])
    return any(
        user.operation == "EXP" and found.paths[term].slope == -1 for term, user in found.exits
    )


def _with_own_words(run: Run, each: Parameter, derived: str) -> str:
    """Prefer a parameter's own description to the `derived` one, unless it is only a fragment."""
    own = each.description
    if derived and own and own == run.declared[each.name].description:
        if each.kind == "OMEGA" and re.match(r"(?i)(on|of) ", own):
            return derived
        if each.panel == "structural" and own.isupper() and own.lower() not in derived:
            return f"{derived}, {own}"
    return _with_measure(each) or derived + _endpoints(run, each)


def _path_to_parameter(run: Run, theta: Parameter) -> ParameterPath | None:
    """Find how the first individual parameter that is linear in a THETA depends on it."""
    graph = run.model.graph
    paths = trace_linear(graph.leaves("THETA")[theta.index[0]]).paths
    reached = (paths.get(graph.variables[name]) for name in individual_parameters(run.model))
    return next(filter(None, reached), None)


def _per_unit(run: Run, theta: Parameter) -> str:
    """Say so if the quantity is a THETA times a covariate, as in ``CL = THETA(1)*WT``."""
    path, records = _path_to_parameter(run, theta), run.records_if_known
    if path is None or path.slope != 1 or path.addends or records is None:
        return ""
    items = [factor.bare.detail for factor in path.factors if factor.bare.operation == "data"]
    if len(items) != 1 or items[0] not in records or records[items[0]].isin([0, 1]).all():
        return ""
    entry = run.settings.column(items[0])
    return f" per {entry.unit or 'unit'} of {in_sentence(entry.label or items[0])}"


def _endpoints(run: Run, each: Parameter) -> str:
    """Name in brackets the endpoints to which a term of the residual error applies, if not all."""
    if each.panel != "residual" or each.note or each.scale == "scaled" or each.covariates:
        return ""
    try:
        endpoints, graph = run.endpoints, run.model.graph
    except REFUSALS:
        return ""
    leaf = graph.leaves({"SIGMA": "EPS", "OMEGA": "ETA"}.get(each.kind, "THETA")).get(each.index[0])
    if leaf is None or len(endpoints) < 2:
        return ""
    y = graph.variables["Y"]
    masks = active({y: np.True_}, evaluate_records(graph, [y], run.records, run.thetas))
    acts = pd.Series(masks.get(leaf, False), index=run.records.index, dtype=bool)
    own = [endpoint for endpoint in endpoints if acts[endpoint.rows].any()]
    names = (endpoint.label.removeprefix("DV, ") for endpoint in own)
    return f" ({listed(names)})" if 0 < len(own) < min(len(endpoints), 3) else ""


def _with_measure(each: Parameter) -> str:
    """Return a parameter's own description, saying if it is a variance or an SD."""
    measure = (each.residual or "").partition(" ")[2] or ("SD" if each.eta_scale else "")
    if each.kind != "THETA":
        measure = "covariance" if each.scale == "covariance" else "variance"
    is_said = re.search(r"(?i)variance|\bvar\b|\bsd\b|deviation", each.description)
    if not each.description or not measure or is_said:
        return each.description
    return f"{each.description}, {measure}"


def _from_role(run: Run, each: Parameter) -> str:
    """Describe a covariate effect, a variance, a covariance or a term of the residual error."""
    if each.covariates:
        changed = each.shared_by or ([each.variable] if each.variable else [])
        names = (_target(run, name) for name in changed)
        targets = listed(name for name in dict.fromkeys(names) if "DADT(" not in name)
        targets = "the residual error" if each.panel == "residual" else targets
        cause = _cause(run, each)
        return f"effect of {cause}{f' on {targets}' if targets else ''}" if cause else ""
    if each.scale == "covariance":
        pair = _covarying(run, each)
        return f"covariance of {listed(pair)}" if pair else ""
    if each.panel == "residual":
        form, _, measure = (each.residual or f"{each.scale} variance").partition(" ")
        if each.scale == "scaled":
            sd = constant_sd(run, each)
            fixed = f"unit variance; the code gives it an additive SD of {plain(sd)}" if sd else ""
            return fixed or "unit variance, scaled by the error model"
        if each.note or form not in ERROR_LABELS:
            is_term = each.kind == "SIGMA" and each.note != NOT_USED
            return f"variance of the residual term ε{subscript(each.index[0])}" if is_term else ""
        measure += " in log₁₀ units" if each.in_log10 else ""
        return f"{ERROR_LABELS[form]}, {measure} {each.meaning}".strip()
    if each.panel == "structural" and each.variable in (covariates := frem_covariates(run)):
        return f"mean of {covariates[each.variable]}"
    if each.panel == "structural" or each.meaning:
        return each.meaning
    if each.scale == "scaled":
        return "unit variance, scaled by the model"
    between = "occasion" if each.panel == "between-occasion" else each.level
    varying, measure = _varying(run, each), "SD" if each.kind == "THETA" else "variance"
    return f"{f'between-{between} ' if between else ''}{measure} of {varying}" if varying else ""


def _covarying(run: Run, covariance: Parameter) -> list[str]:
    """Name the two variables of a covariance, with a minus sign if one falls as its ETA rises.

    The list is empty unless both are known and differ.
    """
    variances = _variances(run, covariance)
    first, second = (_varying(run, one) for one in variances)
    if first == second or not (first and second):
        return []
    signs = ["−" if _falls(run, one) else "" for one in variances]
    return [signs[0] + first, signs[1] + second]


def _variances(run: Run, covariance: Parameter) -> list[Parameter]:
    """The two variances that belong to a covariance, the lower number first."""
    return [run.declared[f"{covariance.kind}({n},{n})"] for n in reversed(covariance.index)]


def _signed_pair(run: Run, each: Parameter) -> str:
    if each.scale != "covariance" or not (pair := _covarying(run, each)):
        return ""
    return " with ".join(pair) if any(_falls(run, one) for one in _variances(run, each)) else ""


def _varying(run: Run, each: Parameter) -> str:
    """Name what a random effect is added to, such as ``ln(CL/F)``; empty if that is not known."""
    if not each.variable or each.panel == "residual":
        return ""
    form = _LINKS.get("" if each.note else each.eta_scale or each.scale, "the ETA on {}")
    return form.format(_parameter_label(run, each.variable))


def _falls(run: Run, variance: Parameter) -> bool:
    """Whether the variable falls as its ETA rises, which reverses the sign of a covariance."""
    graph = run.model.graph
    eta = graph.leaves("ETA").get(variance.index[0])
    variable = graph.variables.get(variance.variable or "")
    if variance.note or eta is None or variable is None or eta not in variable.inputs:
        return False
    values = evaluate_on_grid(variable, eta)[variable]
    return bool(np.all(np.diff(np.abs(values) if variance.scale == "lognormal" else values) < 0))


def _parameter_of(run: Run, variable: str) -> str:
    """Name the individual parameter, such as CL, of which a variable is the typical value."""
    variables, names = run.model.graph.variables, individual_parameters(run.model)
    if variable in names or variable not in variables:
        return variable
    thetas = variables[variable].leaves("THETA")
    return next((name for name in names if variables[name].leaves("THETA") == thetas), variable)


def _parameter_label(run: Run, variable: str) -> str:
    """Name a variable of the code as the table names its THETA, so that TVCL may become CL/F."""
    variables = run.model.graph.variables
    name = base_name(variable) if base_name(variable) in variables else variable
    return variable_labels(run).get(name, name)


def _cause(run: Run, effect: Parameter) -> str:
    """Name an effect's covariate, and its category if it acts in only some: "female sex"."""
    entries = {name: run.settings.column(name) for name in effect.covariates}
    labels = [in_sentence(entry.label or name) for name, entry in entries.items()]
    levels = _levels_affected(run, effect) if len(labels) == 1 else []
    if not levels:
        is_category = effect.ratio == "category" and len(labels) == 1
        return (
            _in_words(run, effect.condition) if is_category and effect.condition else listed(labels)
        )
    (entry,), (label,) = entries.values(), labels
    if not all(level in entry.categories for level in levels):
        if levels[1:] and effect.condition:
            return _in_words(run, effect.condition)
        return f"{label} = {listed(map(plain, levels), 'or')}"
    category = listed((entry.categories[level] for level in levels), "or")
    if category.lower() in _YES:
        return label
    if entry.label and category.isalpha() and category.lower() != "no" and " " not in label:
        return f"{category.lower() if category.endswith('ale') else category} {label}"
    return f"{label} ({category})"


def _levels_affected(run: Run, effect: Parameter) -> list[float]:
    """Find the categories of its one covariate in which a THETA acts; none if it acts in all.

    There are none either if its effect differs between them, as that of a slope does.
    """
    (name,), records, graph = effect.covariates, run.records_if_known, run.model.graph
    named = run.settings.column(name).categories
    levels = sorted(
        named if records is None or name not in records else set(records[name].dropna())
    )
    on_error = effect.panel == "residual"
    variable = graph.variables.get("Y" if on_error else effect.variable or "")
    if variable is None or not 1 < len(levels) <= _MOST_LEVELS:
        return []
    known = record_leaves(pd.DataFrame({name: levels}), [])
    values = evaluate([variable], lambda leaf: known(leaf) if leaf.detail == name else 0.7)
    other = revise(values, {graph.leaves("THETA")[effect.index[0]]: 0.4})[variable]
    acts = ~close(other, values[variable]) & np.ones(len(levels), dtype=bool)
    if acts.all() or not acts.any() or np.ptp((other + 0 * acts)[acts]) > 1e-9:
        return []
    return np.array(levels, dtype=float)[acts].tolist()


def _in_words(run: Run, condition: str) -> str:
    """Word a condition such as ``SEX == 2`` with the category's name, if the settings give it."""
    if match := re.fullmatch(r"(\w+) == (\d+)", condition):
        if match[1] == "MIXNUM":
            return f"subpopulation {match[2]}"
        if category := run.settings.column(match[1]).categories.get(float(match[2])):
            return category
    return without_code(condition)
