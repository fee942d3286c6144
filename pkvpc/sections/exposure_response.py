"""The sections of an exposure-response analysis: its methods, subjects, model and predictions."""

from collections.abc import Iterator, Sequence

import pandas as pd

from pkvpc.blocks import Block, Cite, Figure, Inline, Notice, Paragraph, Ref, Table
from pkvpc.evaluation.verification.engine_check import engine_caveat
from pkvpc.formatting import (
    capitalised,
    counted,
    in_sentence,
    listed,
    p_value,
    ratio,
    sentences,
    significant,
    were,
)
from pkvpc.plots import response as plots
from pkvpc.response.api import FEWEST_EVENTS
from pkvpc.response.result import ExposureResponse
from pkvpc.response.subjects import PLACEBO
from pkvpc.sections.common import as_blocks, caption
from pkvpc.simulation.extrapolation import Extrapolation, footnote
from pkvpc.tables import response as cells

_REGRESSIONS: dict[str, list[Inline]] = {
    "binary": ["Binary responses were analysed by logistic regression, linear in exposure. "],
    "continuous": [
        "Continuous responses were fitted by least squares, with a linear model and with the Emax "
        "model E0 + Emax × exposure / (EC50 + exposure). ",
    ],
    "time to event": [
        "Times to event were described by Kaplan-Meier curves ",
        Cite("kaplan1958"),
        " and analysed by proportional-hazards regression ",
        Cite("cox1972"),
        ", with the log hazard linear in exposure and with Efron's method for ties ",
        Cite("efron1977"),
        ". ",
    ],
}
_OBSERVED = {
    "binary": "proportion, with Wilson's {:g}% CI",
    "continuous": "mean, with its {:g}% CI",
    "time to event": "Kaplan-Meier estimate, with Greenwood's {:g}% CI",
}


@as_blocks
def methods(results: Sequence[ExposureResponse]) -> Iterator[Block]:
    """How the exposures were derived and the responses analysed, for one analysis or several."""
    if definitions := list(dict.fromkeys(filter(None, (each.definition for each in results)))):
        yield Paragraph(
            [
                f"The exposure was {'; or '.join(definitions)}. It was predicted from each "
                "subject's empirical Bayes estimates and covariates at the first dose. Later dose "
                "changes and the length of treatment were not used, because an exposure that "
                "depends on the time of an event can show a relationship where there is none ",
                Cite("wiens2024"),
                ". Subjects who received no drug had an exposure of zero.",
            ]
        )
    kinds = dict.fromkeys(each.kind for each in results)
    if not kinds:
        return
    text = [part for kind in kinds for part in _REGRESSIONS[kind]]
    if kinds.keys() - {"continuous"}:
        text += [
            f"No model was fitted to fewer than {FEWEST_EVENTS} events for each term ",
            Cite("vittinghoff2007"),
            ", or to events that the terms separated completely. ",
        ]
    yield Paragraph(
        [
            *text,
            "Confidence intervals (CI) and p-values were Wald's, and those of predictions came "
            "from the delta method. They treat the exposures as known. Observed responses were "
            "summarised by quartile of exposure in the treated subjects.",
        ]
    )


@as_blocks
def subjects(result: ExposureResponse) -> Iterator[Block]:
    """Who was analysed, who was not and why, and how the regimens were read."""
    rows, n_others = result.subjects, len(result.unmatched)
    n_placebo, name = int((rows["regimen"] == PLACEBO).sum()), in_sentence(result.response_name)
    of_whom = [f"{n_placebo:,} received placebo"] if n_placebo else []
    if result.kind != "continuous":
        of_whom.append(f"{result.quartiles['events'].sum():,.0f} had the event")
    column = result.options.exposure.upper()
    yield Paragraph(
        [
            f"The analysis of {name} included {counted(len(rows), 'subject')}",
            f", of whom {listed(of_whom)}" if of_whom else "",
            " (",
            Ref("tbl-response-subjects"),
            "). ",
            sentences(
                f"Another {n_others:,} {were(n_others)} not analysed."
                if n_others
                else "All subjects of the PK data and of the responses were analysed.",
                "" if result.definition else f"The exposure was taken from the column {column}.",
                *result.notes,
            ),
        ]
    )
    table = cells.subjects(result)
    yield Table(
        "response-subjects",
        table,
        caption(f"Subjects in the exposure-response analysis of {name}", result.run),
        align="".join("l" if head in ("Subjects", "IDs") else "r" for head in table),
        data=pd.concat([rows, result.unmatched[["ID", "reason"]]])
        if result.run.settings.shows_subjects
        else None,
    )


@as_blocks
def relationship(result: ExposureResponse) -> Iterator[Block]:
    """The fitted curve over the observed quartiles, the coefficients, and Kaplan-Meier curves."""
    run, name, ci = result.run, in_sentence(result.response_name), result.options.ci
    if result.refusal:
        what = "the Emax model" if result.model else "the exposure-response model"
        yield Notice(f"Not shown: {what}", result.refusal.brief)
    links: list[Inline] = [Ref("fig-response")]
    links += [" and ", Ref("tbl-response-coefficients")] if result.model else []
    finding = _slope(result) if result.model else "The observed responses were summarised"
    yield Paragraph(
        [
            f"{finding} (",
            *links,
            f"). {_choice(result)}The response in each quartile of exposure is listed in ",
            Ref("tbl-response-quartiles"),
            ".",
        ]
    )
    yield Figure(
        "response",
        plots.exposure_response(result),
        caption(f"{capitalised(name)} versus {result.exposure_name}", run),
        _figure_note(result),
        data=result.curve if result.model else result.quartiles,
    )
    if result.model:
        is_ratio, values = result.model in cells.RATIOS, cells.coefficient_values(result)
        scale = {"logistic": "log odds", "cox": "log hazard"}.get(result.model)
        yield Table(
            "response-coefficients",
            cells.coefficients(result),
            caption(f"Exposure-response model of {name}", run),
            notes=[f"Estimates and standard errors (SE) are of the {scale}."] if scale else [],
            groups=[f"{cells.MODELS[m]} model (AIC {result.aic[m]:.1f})" for m in values["model"]]
            if len(result.aic) > 1
            else (),
            data=result.coefficients,
            heads={"Effect": f"{cells.RATIOS[result.model]} ({ci:g}% CI)"}
            if is_ratio
            else {"CI": f"{ci:g}% CI"},
            row_labels=cells.term_labels(result),
            values=values.drop(columns=["term", "model", "p"]).assign(
                per=cells.per_increment(result)
            ),
        )
    yield Table(
        "response-quartiles",
        cells.groups(result, result.quartiles),
        caption(f"Observed {name} by quartile of {result.exposure_name}", run),
        notes=[f"Exposure: median (range). {_observed_note(result)}"],
        data=result.quartiles,
        heads=_heads(result, "Observed"),
        values=cells.group_values(result, result.quartiles),
    )
    if result.options.time:
        yield Paragraph([Ref("fig-response-km"), " shows the time to the event by quartile."])
        yield Figure(
            "response-km",
            plots.kaplan_meier(result),
            caption(f"Kaplan-Meier curves of {name} by quartile of {result.exposure_name}", run),
            "Q1 to Q4: lowest to highest quartile of the treated subjects. Ticks: censoring.",
            data=result.survival,
        )


@as_blocks
def regimens(result: ExposureResponse) -> Iterator[Block]:
    """The exposure, and the observed and predicted response, at each regimen."""
    rows, name = result.regimens, in_sentence(result.response_name)
    outside = [result.extrapolations.get(each, Extrapolation()) for each in rows["regimen"]]
    labels = [each.marked(label) for each, label in zip(outside, rows["regimen"], strict=True)]
    what = "Predicted" if result.model else "Observed"
    yield Paragraph(
        [
            Ref("tbl-response-regimens"),
            f" lists the {what.lower()} response at each regimen. ",
            sentences(
                _range_of_predictions(result) if result.model else "",
                *(x.sentence(f"The regimen of {n}") for n, x in result.extrapolations.items()),
            ),
        ]
    )
    notes = sentences(
        f"Exposure: median (5th to 95th percentile). {_observed_note(result)}",
        f"Predicted: mean over the regimen's subjects, each at their own exposure"
        f"{' and covariates' if result.reference else ''}, with its {result.options.ci:g}% CI."
        if result.model
        else "",
        ""
        if rows["studied"].all()
        else "Regimens without an observed value were simulated in all treated subjects.",
    )
    yield Table(
        "response-regimens",
        cells.groups(result, rows),
        caption(f"{what} {name} by regimen", result.run),
        notes=list(filter(None, [notes, footnote(result.extrapolations)])),
        data=rows,
        heads=_heads(result, "Observed", *(["Predicted"] if result.model else [])),
        row_labels=labels,
        values=cells.group_values(result, rows),
    )


def _slope(result: ExposureResponse) -> str:
    """State the effect of exposure, as a sentence without its full stop."""
    rows, name = (
        cells.coefficient_values(result).set_index("term"),
        in_sentence(result.response_name),
    )
    slope, ci = rows.loc["exposure"], f"{result.options.ci:g}% CI"
    covariates = [result.run.settings.column(n).label or n for n in result.options.covariates]
    adjusted = f", adjusted for {listed(map(in_sentence, covariates))}" if covariates else ""
    per = f"per {cells.per_increment(result)} of {result.exposure_name}"
    if result.model in cells.RATIOS:
        x, low, high = map(ratio, slope[["ratio", "ratio_lower", "ratio_upper"]])
        start = f"The {cells.RATIOS[result.model].lower()} of {name} was {x} {per}"
    else:
        x, low, high = map(significant, slope[["estimate", "lower", "upper"]])
        unit = cells.response_unit(result) or ""
        start = f"In the linear model, the slope of {name} was {f'{x} {unit}'.strip()} {per}"
    return f"{start} ({ci} {low} to {high}; {p_value(slope['p'], 'p')}){adjusted}"


def _choice(result: ExposureResponse) -> str:
    """Say which of two models the predictions come from, and why."""
    if len(result.aic) < 2:
        return ""
    lower = min(result.aic, key=result.aic.__getitem__)
    gain, name = (
        abs(result.aic["linear"] - result.aic["emax"]),
        {"emax": "Emax", "linear": "linear"},
    )
    used = "it" if lower == result.model else f"the {name[result.model or '']} model"
    return (
        f"The AIC of the {name[lower]} model was lower by {gain:.1f}, "
        f"{'and' if used == 'it' else 'but'} {used} was used for the predictions. "
    ) + (_emax(result) if result.model == "emax" else "")


def _emax(result: ExposureResponse) -> str:
    rows = result.coefficients.set_index("term")[["estimate", "lower", "upper"]].map(significant)
    unit, ci = cells.response_unit(result), result.options.ci

    def stated(term: str, unit: str | None) -> str:
        estimate, low, high = rows.loc[term]
        return f"{estimate} {unit or ''}".strip() + f" ({ci:g}% CI {low} to {high})"

    return f"Emax was {stated('emax', unit)} and EC50 was {stated('ec50', result.exposure_unit)}. "


def _range_of_predictions(result: ExposureResponse) -> str:
    rows = result.regimens[result.regimens["studied"]].sort_values("median")
    values, name = cells.group_values(result, rows), in_sentence(result.response_name)
    unit = cells.response_unit(result)
    what, unit = f"mean {name}", f" {unit}" if unit else ""
    if result.kind != "continuous":
        what, unit = f"probability of {name}{result.by_when}", "%"
    ends = [
        f"{significant(values['predicted'][at])}{unit} on {in_sentence(rows['regimen'][at])}"
        for at in dict.fromkeys(rows.index[[0, -1]])
    ]
    return f"The predicted {what} was {listed(ends)}."


def _heads(result: ExposureResponse, *names: str) -> dict[str, str]:
    unit = cells.response_unit(result)
    unit = unit if result.kind == "continuous" else "%"
    suffix = result.by_when + (f" ({unit})" if unit else "")
    return {"Exposure": result.exposure_label} | {name: name + suffix for name in names}


def _observed_note(result: ExposureResponse) -> str:
    return f"Observed: {_OBSERVED[result.kind].format(result.options.ci)}."


def _figure_note(result: ExposureResponse) -> str:
    model = cells.MODELS.get(result.model or "", "")
    model = model if model in ("Cox", "Emax") else model.lower()
    reference = f" ({'; '.join(result.reference)})" if result.reference else ""
    has_placebo = (result.quartiles["quartile"] == PLACEBO).any()
    return sentences(
        f"Line and band: {model} model and its {result.options.ci:g}% CI{reference}."
        if model
        else "",
        f"Dashed line: {'linear' if model == 'Emax' else 'Emax'} model."
        if len(result.aic) > 1
        else "",
        f"Squares: observed {_OBSERVED[result.kind].format(result.options.ci)}, "
        f"{'on placebo and ' if has_placebo else ''}at the median exposure of each quartile.",
        "Grey points: subjects."
        if result.kind == "continuous" and result.run.settings.shows_subjects
        else "",
        "Beneath: median, quartiles, and 5th to 95th percentile of the exposure at each regimen.",
        "" if result.regimens["studied"].all() else "Grey bars: simulated regimens.",
        footnote(result.extrapolations),
        "The exposures are unverified against the output of the estimation."
        if result.definition and engine_caveat(result.run)
        else "",
    )
