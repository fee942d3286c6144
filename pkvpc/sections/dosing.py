"""Sections that inform dosing: forest plots of covariate effects, and individual exposures."""

import re
from collections.abc import Iterator
from typing import Literal

import pandas as pd

from pkvpc.blocks import Block, Cite, Figure, Hint, Notice, Paragraph, Ref, Table
from pkvpc.formatting import (
    counted,
    first_few,
    in_sentence,
    listed,
    part_of,
    ratio,
    sentences,
    with_unit,
)
from pkvpc.plots import dosing as plots
from pkvpc.run.memo import once_per_run
from pkvpc.run.run import Run
from pkvpc.sections.common import caption, introduction, section, with_introduction
from pkvpc.simulation.exposure.exposures import ALL, Exposures, exposures
from pkvpc.simulation.exposure.forest import MOST_LOST, Forest, forest
from pkvpc.simulation.exposure.profiles import FLOOR
from pkvpc.simulation.extrapolation import MARK, footnote
from pkvpc.tables import dosing as cells

_ROWS_ON_A_PAGE = 36
FIXED_NOTE = "Fixed: the ratio depends on no estimated parameter."
_MOST_NAMED = 8
_UNVERIFIED = "The predictions are unverified against the output of the estimation."
_Kind = Literal["parameter", "exposure"]
_SUBJECTS = {"parameter": "the model parameters", "exposure": "exposure"}


@once_per_run
def reported_forest(run: Run) -> Forest:
    """The covariate effects at the run's settings, which several sections of a report share."""
    return forest(run)


@once_per_run
def reported_exposures(run: Run) -> Exposures:
    """The individual exposures at the run's settings, which several sections of a report share."""
    return exposures(run)


@section("covariate effects")
def covariate_effects(run: Run) -> Iterator[Block]:
    """Forest plots and tables of each covariate's effect on the parameters and on exposure."""
    result = reported_forest(run)
    yield Paragraph(
        [
            "Covariate effects were expressed as ratios to a typical reference subject, with one "
            "covariate varied at a time ",
            Cite("marier2022"),
            ". ",
            sentences(
                f"The reference subject was defined by {result.subject}.",
                _origin_of_reference(result),
                "Correlations between covariates were not taken into account.",
                *result.notes,
            ),
        ]
    )
    if result.why_no_draws:
        yield Notice("Not shown: the uncertainty of the effects", result.why_no_draws.brief)
    yield from _effects_on(run, result, "parameter")
    if result.why_no_exposure:
        yield Notice("Not shown: covariate effects on exposure", result.why_no_exposure.brief)
    elif blocks := _effects_on(run, result, "exposure"):
        yield from blocks
        if result.options.limits:
            yield Paragraph(_outside_limits_text(result))
    else:
        yield Paragraph(f"No covariate affected exposure ({result.exposure}).")


@section("individual exposures")
def individual_exposures(run: Run) -> Iterator[Block]:
    """Tables of AUC, Cmax and other exposures at the EBEs, by dose and by covariate subgroup.

    The first table gives each subject their most frequent dose. The second gives all subjects the
    same regimen, so that the subgroups can be compared.
    """
    result, shows_subjects = reported_exposures(run), run.settings.shows_subjects
    yield Paragraph(
        [
            "Individual exposures were predicted from each subject's empirical Bayes estimates, "
            "without residual error, at the dose that the subject received and with the "
            f"covariates recorded when it was first given.{_usual_dose_note(run)} They are "
            "summarised by dose in ",
            Ref("tbl-exposures-by-dose"),
            f". To compare subgroups, exposures were also predicted for {result.regimen} in all "
            "subjects (",
            Ref("tbl-exposures-by-subgroup"),
            "). The subgroups may also differ in other covariates, and shrinkage narrows the "
            "spread of individual estimates.",
            f" {beyond}" if (beyond := result.extrapolation.sentence("The common regimen")) else "",
        ]
    )
    unverified = _UNVERIFIED if result.mark else ""
    assumptions = sentences(*result.notes, unverified)
    n_left_out = len(result.own) - result.by_dose.query("measure == 'auc'")["n"].sum()
    left_out = f"Excluded for a rare schedule or no prediction: {counted(n_left_out, 'subject')}."
    yield _exposure_table(
        "exposures-by-dose",
        result,
        result.by_dose,
        level="Dose",
        auc_label=result.own_auc_label,
        title=caption("Individual exposures by dose", run, result.endpoint),
        notes=[
            _exposure_note(result, result.own_auc_label),
            assumptions,
            left_out if n_left_out else "",
        ],
        data=result.own.reset_index() if shows_subjects else result.by_dose,
    )
    regimen = sentences(
        f"Predicted for {result.regimen} in all subjects"
        f"{' dosed by this route' if len(result.common) < len(result.own) else ''}.",
        footnote([result.extrapolation]),
    )
    common = result.extrapolation.marked("a common regimen")
    yield _exposure_table(
        "exposures-by-subgroup",
        result,
        result.by_subgroup,
        level="Subgroup",
        auc_label=result.common_auc_label,
        title=caption(f"Individual exposures at {common}, by subgroup", run, result.endpoint),
        notes=[regimen, _exposure_note(result, result.common_auc_label), assumptions],
        data=result.by_subgroup,
    )
    csv_note = "The CSV file of the first table has each subject's values."
    yield Hint(sentences(f"The ETAs were {result.origin}.", csv_note if shows_subjects else ""))
    if run.settings.dosing.subgroups or run.settings.dosing.cuts:
        figure = Figure(
            "exposures",
            plots.exposures(result),
            caption("Distribution of individual exposures by subgroup", run, result.endpoint),
            sentences(
                "Points: medians; bars: quartiles; lines: 5th to 95th percentile of the subjects; "
                "vertical line: median of all subjects.",
                regimen,
                unverified,
            ),
            data=result.common.reset_index() if shows_subjects else result.by_subgroup,
        )
        yield from with_introduction("the distribution of the individual exposures", [figure])


def _usual_dose_note(run: Run) -> str:
    """Say which dose stands for a subject who had several; empty if no subject did."""
    doses = run.records[run.records["AMT"] > 0] if "AMT" in run.records else None
    if doses is not None and doses.groupby("subject")["AMT"].nunique().max() < 2:
        return ""
    return " For a subject who received several doses, the most frequent was used."


def _origin_of_reference(result: Forest) -> str:
    """A sentence on the reference values that the user did not set; empty if all were set."""
    chosen = result.options.reference
    if not result.reference.keys() - chosen:
        return ""
    others = f"Except for {listed(chosen)}, these" if chosen else "These"
    return f"{others} values were the medians or most frequent categories at baseline."


def _effects_on(run: Run, result: Forest, kind: _Kind) -> list[Block]:
    """The forest plots of one kind of quantity, and the table of their ratios."""
    rows = result.table[result.table["kind"] == kind]
    if rows.empty:
        return []
    figures = list(_forest_figures(run, result, rows, kind))
    table = _ratio_table(run, result, rows, kind)
    ending = sentences(".", extrapolated_ratios(result, rows))
    lead = introduction(f"the effects on {_SUBJECTS[kind]}", figures)
    text = [*lead, " The ratios are listed in ", Ref(f"tbl-{table.name}"), ending]
    return [Paragraph(text), *figures, table]


def extrapolated_ratios(result: Forest, rows: pd.DataFrame) -> str:
    """A sentence on those of a forest plot's `rows` that lie beyond the data; empty if none do."""
    if not (beyond := result.beyond_data(rows)):
        return ""
    return (
        f"The ratios marked {MARK} extrapolate beyond the analysis data, to {beyond}, and rest on "
        "the assumed form of the model."
    )


def _forest_figures(run: Run, result: Forest, rows: pd.DataFrame, kind: _Kind) -> Iterator[Figure]:
    pages, limits = _pages(rows), result.options.limits
    shaded = f"Shaded area: {limits[0]:.2f} to {limits[1]:.2f}." if limits else ""
    for number, page in enumerate(pages, start=1):
        yield Figure(
            f"forest-{kind}s" + (f"-{number}" if len(pages) > 1 else ""),
            plots.forest(result, kind, rows=page.index),
            caption(f"Covariate effects on {_SUBJECTS[kind]}{part_of(number, len(pages))}", run),
            sentences(_forest_note(result, page, kind), shaded),
            data=page.drop(columns="kind"),
        )


def _ratio_table(run: Run, result: Forest, rows: pd.DataFrame, kind: _Kind) -> Table:
    is_exposure = kind == "exposure"
    return Table(
        f"{kind}-ratios",
        cells.exposure_ratios(rows)
        if is_exposure
        else cells.parameter_ratios(rows, result.options.ci),
        caption(f"Covariate effects on {_SUBJECTS[kind]}, relative to the reference", run),
        notes=[_forest_note(result, rows, kind)],
        groups=() if is_exposure else rows["quantity"].tolist(),
        data=rows.drop(columns="kind"),
        heads={name: result.label(kind, name) for name in rows["quantity"]},
        values=cells.single_ratios(rows, side_by_side=is_exposure),
    )


def _pages(rows: pd.DataFrame) -> list[pd.DataFrame]:
    """Split a forest plot's rows into pages, keeping each quantity on one page if it fits."""
    pages: list[pd.DataFrame] = []
    for _, quantity_rows in rows.groupby("quantity", sort=False):
        for first in range(0, len(quantity_rows), _ROWS_ON_A_PAGE):
            part = quantity_rows[first : first + _ROWS_ON_A_PAGE]
            both = pd.concat([*pages[-1:], part])
            if pages and len(both) + both["quantity"].nunique() <= _ROWS_ON_A_PAGE:
                pages[-1] = both
            else:
                pages.append(part)
    return pages


def exposure_note(result: Forest, *, auc_only: bool = False) -> str:
    """Say for which regimen, and over which time, a forest plot's exposures were computed."""
    is_single = "Cend" in set(result.table["quantity"])
    span, end = ("that time", "Cend") if is_single else ("one dosing interval", "Ctrough")
    predicted = f"Exposure was derived from the predicted {result.exposure}."
    auc = result.auc_label
    return sentences(
        predicted,
        f"{auc} is over {span}."
        if auc_only
        else f"{auc} and Cmax are over {span}, and {end} is at its end.",
        f"Unlike the AUC to infinity, {auc} can depend on the volume and the absorption rate."
        if is_single
        else "",
    )


def _forest_note(result: Forest, rows: pd.DataFrame, kind: _Kind) -> str:
    draws = result.draws
    spread = "Ratios are at the estimates, with no measure of their uncertainty."
    if draws is not None:
        spread = sentences(
            f"Medians and {result.options.ci:g}% {draws.interval} intervals (CI) are from "
            f"{draws.origin}; they reflect parameter uncertainty, not interindividual variability.",
            draws.redrawn,
            FIXED_NOTE if rows["fixed"].any() else "",
            f"Up to {counted(rows['lost'].max(), 'draw')} gave no positive ratio; no CI is given "
            f"where these exceeded {MOST_LOST:.0%}."
            if rows["lost"].any()
            else "",
        )
    return sentences(
        f"Reference subject: {result.subject}.",
        exposure_note(result) if kind == "exposure" else "",
        "Percentiles of the covariates at baseline are in parentheses."
        if rows["label"].str.contains(r"\d\w\w\)$").any()
        else "",
        spread,
        "†: no subject had this value together with the reference's other categories."
        if rows["unseen"].any()
        else "",
        footnote([result.beyond_data(rows)]),
        _UNVERIFIED if result.mark else "",
    )


def _outside_limits_text(result: Forest) -> str:
    """Name the covariate values whose exposure ratio lies outside the shaded range."""
    rows, (low, high) = result.table.query("kind == 'exposure'"), result.options.limits
    rows = rows.assign(ratio=rows["median"].fillna(rows["estimate"]))
    band = f"{low:.2f} to {high:.2f}"
    cases: dict[str, list[str]] = {}
    for row in rows[~rows["ratio"].between(low, high)].itertuples():
        at = re.sub(r"(?<=\d\w\w)\)", " percentile)", in_sentence(row.label))
        marked = f"{at} (by extrapolation)" if row.extrapolated else at
        value = ratio(row.ratio) if pd.notna(row.ratio) else "undefined"
        cases.setdefault(result.label(row.kind, row.quantity), []).append(f"{value} at {marked}")
    named = [f"The {what} ratio was {first_few(at, _MOST_NAMED)}." for what, at in cases.items()]
    also = ", extrapolated ones included," if rows["extrapolated"].any() else ""
    return sentences(
        sentences(f"The following ratios lay outside {band}.", *named)
        if named
        else f"All exposure ratios{also} were within {band}.",
        "This range is a conventional reference, not a threshold of clinical relevance.",
    )


def _exposure_note(result: Exposures, auc_label: str) -> str:
    end = result.measures["ctrough"][0]
    return sentences(
        f"Geometric mean (geometric CV%), or median [range]. {auc_label}, Cmax and Tmax are over "
        "the dosing interval or the time stated for a single dose, and "
        f"{end} is at its end. The half-life is that of the "
        "terminal log-linear phase of the predicted profile.",
        f"A {end} of 0 is below {100 * FLOOR:g}% of Cmax."
        if result.own["ctrough"].eq(0).any()
        else "",
    )


def _exposure_table(
    name: str,
    result: Exposures,
    summary: pd.DataFrame,
    *,
    level: str,
    auc_label: str,
    title: str,
    notes: list[str],
    data: pd.DataFrame,
) -> Table:
    """The table of one `summary` of the `result`, whose first column is headed `level`."""
    table = cells.exposures(summary, result.measures).rename(columns={"level": level})
    values = cells.single_exposures(summary, result.measures)
    groups = table.pop("group").replace(ALL, "").tolist()
    heads = {each: each.replace("Dosed once, over", "Single dose, first") for each in groups}
    auc, unit = result.measures["auc"]
    heads[with_unit(auc, unit)] = with_unit(auc_label, unit)
    notes = list(filter(None, notes))
    return Table(name, table, title, notes, groups=groups, data=data, values=values, heads=heads)
