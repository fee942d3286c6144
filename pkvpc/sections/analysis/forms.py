"""Methods text with the equations of the final model's variability and covariate effects."""

from collections.abc import Iterable, Iterator

from pkvpc.analyses.population import PopulationAnalysis
from pkvpc.blocks import Block, Equation, Inline, Math, Paragraph, Ref
from pkvpc.evaluation.explain import covariate_forms as forms
from pkvpc.evaluation.explain.description import idle_etas
from pkvpc.evaluation.labels import item_in_sentence, variable_labels
from pkvpc.formatting import listed
from pkvpc.model.parameter import Parameter
from pkvpc.run.run import Run
from pkvpc.sections.common import section

_TYPICAL = r"P_{\text{TV},i}"
# For each scale of an ETA, its distribution and its equation, where <eta> is the random effect.
_ETAS = {
    "lognormal": ("log-normal", rf"P_i = {_TYPICAL} \cdot \exp(<eta>)"),
    "additive": ("normal", rf"P_i = {_TYPICAL} + <eta>"),
    "logit": ("logit-normal", rf"\text{{logit}}(P_i) = \text{{logit}}({_TYPICAL}) + <eta>"),
    "boxcox": (
        "Box-Cox transformed",
        rf"P_i = {_TYPICAL} \cdot \exp\left(\frac{{\exp(<eta>)^\lambda - 1}}{{\lambda}}\right)",
    ),
}
_ERRORS = {
    "proportional": ("proportional", r"Y_{ij} = F_{ij} \cdot (1 + \varepsilon_{ij})"),
    "additive": ("additive", r"Y_{ij} = F_{ij} + \varepsilon_{ij}"),
    "log-additive": ("additive on the log scale", r"\log Y_{ij} = \log F_{ij} + \varepsilon_{ij}"),
}
_COMBINED = {
    "variance": r"\sqrt{\sigma_{\text{add}}^2 + \sigma_{\text{prop}}^2 \cdot F_{ij}^2}",
    "sd": r"(\sigma_{\text{add}} + \sigma_{\text{prop}} \cdot F_{ij})",
}
_REFERENCE, _CENTRE = r"P_{\text{ref}}", r"X_{\text{ref}}"
_COVARIATES = {
    "power": (
        "A power function",
        rf"{_TYPICAL} = {_REFERENCE} \cdot \left(\frac{{X_i}}{{{_CENTRE}}}\right)^{{\beta}}",
    ),
    "exponential": (
        "An exponential function",
        rf"{_TYPICAL} = {_REFERENCE} \cdot \exp\left(\beta \cdot (X_i - {_CENTRE})\right)",
    ),
    "linear": (
        "A linear function",
        rf"{_TYPICAL} = {_REFERENCE} \cdot \left(1 + \beta \cdot (X_i - {_CENTRE})\right)",
    ),
    "categorical": (
        "A separate value for each category",
        rf"{_TYPICAL} = {_REFERENCE} \cdot R_{{X_i}}",
    ),
}
_SEE_EQUATIONS = (" (", Ref("sec-equations"), ").")


@section("forms of the variability")
def variability_forms(project: PopulationAnalysis) -> Iterator[Block]:
    """The equations of the final model's between-subject variability and residual error."""
    run = project.final
    idle = idle_etas(run)
    variances = [
        each
        for each in run.model.parameters
        if each.kind == "OMEGA" and each.panel.startswith("between") and each.index[0] not in idle
    ]
    yield from _between_subjects(run, [p for p in variances if p.panel == "between-subject"])
    if by_occasion := [p for p in variances if p.panel == "between-occasion"]:
        yield Paragraph(
            [
                f"Interoccasion variability on {_variables(run, by_occasion)} was described by "
                "a further random effect for each occasion",
                *_SEE_EQUATIONS,
            ]
        )
    yield from _residual_error(run)


@section("forms of the covariate effects")
def covariate_forms(project: PopulationAnalysis) -> Iterator[Block]:
    """The equation of each form of covariate effect that the final model has."""
    run = project.final
    found = forms.covariate_forms(run)
    for form, (words, equation) in _COVARIATES.items():
        if effects := _effects(run, found[found["form"] == form].itertuples(index=False)):
            yield Paragraph(f"{words} described the {effects}:")
            yield Equation(equation)
    if used := set(found["form"]) & set(_COVARIATES):
        symbols: list[Inline] = ["Here ", Math("X_i"), " is the covariate of subject ", Math("i")]
        symbols += [", and ", Math(_REFERENCE), " is the typical value at its reference"]
        if used - {"categorical"}:
            symbols += [" value ", Math(_CENTRE), ". The coefficient of the effect is "]
            symbols += [Math(r"\beta")]
        if "categorical" in used:
            symbols += [". The ratio of a category to the reference is ", Math("R")]
        yield Paragraph(
            [
                *symbols,
                ". The parameterisation of each effect is given in ",
                Ref("sec-equations"),
                ".",
            ]
        )
    if effects := _effects(run, found[found["form"] == "other"].itertuples(index=False)):
        yield Paragraph([f"Another function described the {effects}", *_SEE_EQUATIONS])
    if found.empty:
        yield Paragraph(
            ["The data items that the final model used appear in its equations", *_SEE_EQUATIONS]
            if run.model.covariates
            else "The final model contained no covariate effects."
        )


def _between_subjects(run: Run, variances: list[Parameter]) -> Iterator[Block]:
    known = [p for p in variances if p.scale in _ETAS and p.variable and not (p.note or p.level)]
    for scale, (words, equation) in _ETAS.items():
        if named := _variables(run, [each for each in known if each.scale == scale]):
            yield Paragraph(f"Interindividual variability on {named} was {words}:")
            yield Equation(equation.replace("<eta>", r"\eta_i"))
    if known:
        is_block = any(p.kind == "OMEGA" and p.panel == "correlation" for p in run.model.parameters)
        yield Paragraph(
            [
                *("Here ", Math("P_i"), " is the parameter of subject ", Math("i"), ", "),
                *(Math(_TYPICAL), " is its typical value at that subject's covariates, and "),
                *(Math(r"\eta_i"), " is normally distributed with mean 0 and variance "),
                Math(r"\omega^2"),
                ". The model included covariances between random effects." if is_block else ".",
            ]
        )
    if others := _variables(run, [each for each in variances if each not in known]):
        yield Paragraph(
            [f"Random effects on {others} entered as in the model's equations", *_SEE_EQUATIONS]
        )
    if not variances:
        yield Paragraph("The final model contained no interindividual variability.")


def _residual_error(run: Run) -> Iterator[Block]:
    terms = [
        each
        for each in run.model.parameters
        if each.panel == "residual" and each.scale != "scaled"
        if not (each.fixed and each.initial == 0)
    ]
    kinds = sorted(each.form for each in terms)
    is_known = not any(each.note for each in terms) and set(kinds) <= _ERRORS.keys()
    is_combined = is_known and kinds == ["additive", "proportional"] and run.fit.step
    symbols: list[Inline] = [
        *("Here ", Math("Y_{ij}"), " is observation ", Math("j"), " of subject ", Math("i")),
        *(", ", Math("F_{ij}"), " is its individual prediction, and ", Math(r"\varepsilon_{ij}")),
        " is normally distributed with mean 0 and variance ",
    ]
    if is_known and len(set(kinds)) == 1:
        words, equation = _ERRORS[kinds[0]]
        yield Paragraph(f"The residual error was {words}:")
        yield Equation(equation)
        several = (", of which there were several", *_SEE_EQUATIONS) if kinds[1:] else (".",)
        yield Paragraph([*symbols, Math(r"\sigma^2"), *several])
    elif is_combined and (sd := _COMBINED.get(forms.combined_error_form(run))):
        yield Paragraph("The residual error had an additive and a proportional component:")
        yield Equation(rf"Y_{{ij}} = F_{{ij}} + {sd} \cdot \varepsilon_{{ij}}")
        yield Paragraph([*symbols, "1."])
    elif is_known and kinds:
        named = listed(dict.fromkeys(kinds))
        yield Paragraph([f"The residual error had {named} components", *_SEE_EQUATIONS])
    elif terms:
        yield Paragraph(
            ["The residual error was defined by the model's equations", *_SEE_EQUATIONS]
        )


def _variables(run: Run, variances: list[Parameter]) -> str:
    names = (_label(run, p.variable) if p.variable else f"ETA({p.index[0]})" for p in variances)
    return listed(dict.fromkeys(names))


def _label(run: Run, variable: str) -> str:
    return variable_labels(run).get(variable, variable)


def _effects(run: Run, rows: Iterable[tuple[str, ...]]) -> str:
    """Word effects as "effects of age and sex on CL, and of weight on CL and V"."""
    on: dict[str, list[str]] = {}
    for parameter, covariate, _ in rows:
        on.setdefault(item_in_sentence(run, covariate), []).append(_label(run, parameter))
    of: dict[str, list[str]] = {}
    for covariate, names in on.items():
        of.setdefault(listed(names), []).append(covariate)
    parts = [f"of {listed(covariates)} on {names}" for names, covariates in of.items()]
    plural = "s" if sum(map(len, on.values())) > 1 else ""
    return f"effect{plural} {', and '.join(parts)}" if parts else ""
