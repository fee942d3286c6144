"""Sections of a report that compares dosing regimens by simulation."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from pkvpc.blocks import Block, Figure, Hint, Paragraph, Ref, Table
from pkvpc.formatting import (
    counted,
    in_sentence,
    listed,
    part_of,
    ratio,
    sentences,
    with_unit,
)
from pkvpc.plots import trials as plots
from pkvpc.sections import populations
from pkvpc.sections.common import as_blocks, caption, with_introduction
from pkvpc.sections.dose_selection import dose_selection
from pkvpc.sections.scenario_text import (
    ATTAINMENT,
    SYMBOLS,
    TIMES,
    UNCERTAINTY,
    measure_of,
    metric_unit,
    over_window,
    own_heading,
    uncertainty,
    window_sentence,
)
from pkvpc.sections.trial_data import suits_log
from pkvpc.sections.trials import assumptions_table, model_sentences
from pkvpc.simulation.extrapolation import Extrapolation, footnote
from pkvpc.simulation.label_words import regimen_phrase
from pkvpc.simulation.trials.scenarios import SimulatedScenarios
from pkvpc.simulation.trials.special_populations import SimulatedPopulations
from pkvpc.tables import trials as cells
from pkvpc.tables.assumptions import (
    STATISTICS,
    metric_name,
    scenario_assumptions,
    statistic_phrase,
)

Result = SimulatedScenarios | SimulatedPopulations
# The default metrics' names in placeholders.
_SHORT_NAMES = {"area of DV": "auc", "mean of DV": "cavg", "max of DV": "cmax", "min of DV": "cmin"}
_SHORT_NAMES["time_of_max of DV"] = "tmax"
_COMPARED = ("auc", "cmax", "cmin")
_MOST_PANELS, _MOST_COMPARED = 6, 3


@as_blocks
def assumptions(result: Result) -> list[Block]:
    """Text and a table on the simulated model, population, regimens and uncertainty."""
    if isinstance(result, SimulatedPopulations):
        return list(populations.assumptions(result))
    study, (intervals, hints) = result.protocol.study, uncertainty(result)
    text = sentences(
        model_sentences(result.run),
        f"Each regimen was simulated in the same {counted(study.subjects, 'virtual subject')}, "
        f"with the same random effects (seed {study.seed}).",
        intervals,
    )
    table = assumptions_table(result.planned, scenario_assumptions(result.planned))
    return [Paragraph(text), *hints, *table]


@as_blocks
def profiles(result: Result) -> list[Block]:
    """Plots of the simulated median and 90% prediction interval over time, for each regimen."""
    if isinstance(result, SimulatedPopulations):
        return populations.profiles(result)
    return with_introduction("the simulated profiles", _profiles(result))


@as_blocks
def exposures(result: Result) -> Iterator[Block]:
    """A table and plots of each exposure metric's median and percentiles, by regimen.

    For several populations: any selected doses, and each group beside the reference group.
    """
    if isinstance(result, SimulatedPopulations):
        yield from (*dose_selection(result), *populations.exposures(result))
        return
    rows = result.exposures.assign(title=result.exposures["metric"].map(_metric_titles(result)))
    words = result.planned.vocabulary
    yield Paragraph(
        [
            Ref("tbl-exposures"),
            " summarises the simulated exposures. ",
            sentences(window_sentence(result), *_comparisons(result)),
            *(f" {text}" for text in _extrapolation_sentences(result)),
        ]
    )
    named = rows.assign(metric=[_SHORT_NAMES.get(name, name) for name in rows["metric"]])
    yield Table(
        "exposures",
        cells.exposures(rows),
        caption("Simulated exposure by regimen", result.run),
        notes=[
            sentences(
                "Percentiles reflect interindividual variability.",
                UNCERTAINTY if rows["lower"].notna().any() else "",
                f"The time of the maximum is relative to {words.moment(result.window[0])}, with a "
                "resolution of 1/60 of the interval."
                if any(each.statistic in TIMES[:2] for each in result.metrics.values())
                else "",
            ),
            *_mark_note(result),
        ],
        heads=_headings(result),
        row_labels=_marked(result, rows)["regimen"].tolist(),
        groups=rows["title"].tolist(),
        data=rows,
        values=cells.single_values(named, "median", named_by=["metric", "regimen"]).assign(
            unit=[metric_unit(result.planned, result.metrics[name]) for name in rows["metric"]]
        ),
    )
    first = next(iter(result.planned.labels))
    measures = [result.metrics[name].measure or first for name in rows["metric"]]
    pages = [
        titles[at : at + _MOST_PANELS]
        for titles in rows.groupby(pd.Series(measures), sort=False)["title"].unique()
        for at in range(0, len(titles), _MOST_PANELS)
    ]
    marked = _marked(result, rows)
    figures = (
        Figure(
            f"exposures-{n}",
            plots.ranges(marked[marked["title"].isin(page)].replace({"title": _headings(result)})),
            caption(f"Simulated exposure by regimen{part_of(n, len(pages))}", result.run),
            sentences(
                "Points: median. Lines: 5th to 95th percentile of the virtual subjects.",
                *_mark_note(result),
            ),
        )
        for n, page in enumerate(pages, start=1)
    )
    yield from with_introduction("the spread of the exposures", figures)


def _comparisons(result: SimulatedScenarios) -> Iterator[str]:
    """Compare the median AUC, Cmax and Cmin of a few regimens with those of the first."""
    rows = result.exposures.assign(metric=result.exposures["metric"].map(_SHORT_NAMES))
    rows = rows[rows["metric"].isin(_COMPARED)]
    medians = rows.groupby(["regimen", "metric"], sort=False)["median"].first()
    first, *others = result.exposures["regimen"].unique()
    if rows.empty or len(others) > _MOST_COMPARED or not (medians > 0).all():
        return
    for regimen in others:
        ratios = medians[regimen] / medians[first]
        named = listed(f"{ratio(value)} for {SYMBOLS[name]}" for name, value in ratios.items())
        yield (
            f"Relative to {regimen_phrase(first)}, {regimen_phrase(regimen)} gave ratios of the "
            f"medians of {named}."
        )


@as_blocks
def targets(result: Result) -> list[Block]:
    """A table of the probability of attaining each target, by regimen."""
    rows = result.targets
    if rows.empty:
        advice = Hint("A metric with “above” or “below” is a target.")
        return [Paragraph("No exposure target was defined."), advice]
    if isinstance(result, SimulatedPopulations):
        return populations.targets(result)
    table = Table(
        "targets",
        cells.targets(rows),
        caption("Probability of target attainment by regimen", result.run),
        notes=[
            sentences(ATTAINMENT, UNCERTAINTY if rows["lower"].notna().any() else ""),
            *_mark_note(result),
        ],
        row_labels=_marked(result, rows)["regimen"].tolist(),
        heads=_headings(result) | {"Subjects (%)": "Subjects attaining the target (%)"},
        groups=rows["metric"].map(_metric_titles(result)).tolist(),
        data=rows,
        values=cells.single_values(rows, "share", named_by=["metric", "regimen"], percent=True),
    )
    lead = Paragraph(
        [Ref("tbl-targets"), " gives the percentage of subjects who attained each target."]
    )
    return [lead, table]


def _profiles(result: SimulatedScenarios) -> Iterator[Figure]:
    x, (start, end) = result.run.settings.column_label("TIME"), result.window
    for n, (name, rows) in enumerate(result.profiles.groupby("measure", sort=False), start=1):
        views: dict[str, tuple[str, pd.DataFrame]] = {"": ("", rows)}
        if end - start < rows["time"].max() / 2:
            within = rows[rows["time"].between(start, end)]
            views["-window"] = f", {result.planned.vocabulary.period(start, end)}", within
        elif suits_log(rows.loc[rows["level"] == "IPRED", "median"]):
            views["-log"] = ", semi-logarithmic scale", rows
        for key, (words, view_rows) in views.items():
            y, quantity = result.planned.axis_label(name), in_sentence(result.planned.labels[name])
            yield Figure(
                f"profiles-{n}{key}",
                plots.regimen_profiles(_marked(result, view_rows), x=x, y=y, log=key == "-log"),
                caption(f"Simulated {quantity} versus time by regimen{words}", result.run),
                sentences(_profile_note(view_rows), *_mark_note(result)),
                data=view_rows,
            )


def _marked(result: SimulatedScenarios, rows: pd.DataFrame) -> pd.DataFrame:
    """Add the mark of extrapolation to the names of the regimens that have it."""
    labels = {name: each.marked(name) for name, each in result.extrapolations.items()}
    return rows.assign(regimen=rows["regimen"].map(labels))


def _mark_note(result: SimulatedScenarios) -> list[str]:
    return [note] if (note := footnote(result.extrapolations)) else []


def _extrapolation_sentences(result: SimulatedScenarios) -> Iterator[str]:
    """Say which regimens go beyond the analysis data, and those that do so alike at once."""
    alike: dict[Extrapolation, list[str]] = {}
    for name, each in result.extrapolations.items():
        alike.setdefault(replace(each, unchecked=()), []).append(regimen_phrase(name))
    yield from (
        each.sentence(f"The simulation of {listed(names)}") for each, names in alike.items() if each
    )
    yield from filter(
        None, dict.fromkeys(e.unchecked_sentence for e in result.extrapolations.values())
    )


def _profile_note(rows: pd.DataFrame) -> str:
    if "DV" not in set(rows["level"]):
        return "Line: median. Band: 5th to 95th percentile of the virtual subjects."
    return sentences(
        "Lines: medians. Bands: 5th to 95th percentile of the virtual subjects, with and without "
        "residual error. Population predictions include covariate effects but no random effects.",
        "The outer band is truncated at ten times the maximum of the inner band."
        if (rows["p95"] > plots.ceiling(rows)).any()
        else "",
    )


def _metric_titles(result: SimulatedScenarios) -> dict[str, str]:
    """Map each metric's name to the name of its group of rows, in CSV files and placeholders."""
    planned, titles = result.planned, {}
    for name, metric in result.metrics.items():
        if name in result.protocol.study.metrics:
            title = f"{metric.label or name}: {metric_name(planned, metric)}"
        else:
            title = f"{STATISTICS[metric.statistic]}, {planned.labels[measure_of(planned, metric)]}"
        titles[name] = with_unit(title, metric_unit(planned, metric, in_name=True))
    return titles


def _headings(result: SimulatedScenarios) -> dict[str, str]:
    """Map the name of each metric's group of rows to its printed heading, with the unit."""
    planned, headings = result.planned, {}
    for (name, metric), title in zip(
        result.metrics.items(), _metric_titles(result).values(), strict=True
    ):
        text = statistic_phrase(metric.statistic, planned.labels[measure_of(planned, metric)])
        headings[title] = with_unit(text + over_window(result, name), metric_unit(planned, metric))
        if name in result.protocol.study.metrics:
            headings[title] = own_heading(planned, name, metric)
    return headings
