"""Sections on the predictive checks of categorical, count and time-to-event endpoints."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pkvpc.blocks import Block, Figure, Heading, Hint, Paragraph, Ref
from pkvpc.formatting import counted, first_few, in_sentence, listed, plain, rounded, sentences
from pkvpc.plots.bands import without_footnote
from pkvpc.plots.outcomes import check as plot
from pkvpc.predictive.discrete.endpoints import DiscreteObservations, EventObservations
from pkvpc.predictive.discrete.result import OutcomeCheck
from pkvpc.predictive.result import simulation_notes
from pkvpc.sections.common import SUMMARY_HEIGHT
from pkvpc.stats.binning import describe_bins
from pkvpc.stats.vpc import outside

_KINDS = {
    "categorical": "a categorical endpoint",
    "markov": "a categorical endpoint",
    "count": "a count endpoint",
    "tte": "a time-to-event endpoint",
    "rtte": "a repeated time-to-event endpoint",
}
_SETTINGS = {
    DiscreteObservations: "The settings vpc.x, vpc.bins, vpc.stratify, vpc.levels and "
    "vpc.statistic change what is drawn of categories and counts.",
    EventObservations: (
        "The settings vpc.stratify, vpc.events and vpc.statistic change the curves of events."
    ),
}


def methods(results: Sequence[OutcomeCheck]) -> list[Block]:
    """Methods text on each endpoint's type, its simulation, and the settings of its checks."""
    first, outcomes = results[0], dict.fromkeys(result.outcome for result in results)
    ci = first.options.ci
    how = (
        "Categorical, count and time-to-event data were compared with "
        f"{counted(first.n_replicates, 'replicate')} of the study, {first.origin}."
    )
    band = (
        f"For each statistic, a {plain(ci)}% prediction interval was computed across the "
        f"replicates. Under the true model, up to {plain(round(100 - ci, 6))}% of observed values "
        "are expected outside their intervals, often at adjacent times."
    )
    settings = dict.fromkeys(_SETTINGS[type(outcome)] for outcome in outcomes)
    labels_by_kind: dict[tuple[str, str, str], list[str]] = {}
    for each in outcomes:
        family = ""
        if isinstance(each, DiscreteObservations):
            if each.family:
                family = f" ({each.family})"
            if each.markov:
                family += " with Markov dependence"
        labels_by_kind.setdefault((_KINDS[each.kind], family, each.method), []).append(
            each.endpoint.label
        )
    kinds = (
        f"{'Each of ' if len(labels) > 1 else ''}{'; '.join(labels)} was {kind}{family}. {method}"
        for (kind, family, method), labels in labels_by_kind.items()
    )
    return [
        Paragraph(sentences(how, first.origin.caveat, band)),
        *(Paragraph(text.strip()) for text in kinds),
        Hint(sentences(first.origin.why, *settings)),
    ]


def endpoint_summary(results: Sequence[OutcomeCheck]) -> str:
    """A sentence for the summary page on each endpoint's type and number of events."""
    parts = []
    for each in dict.fromkeys(result.outcome for result in results):
        events = f" ({each.count})" if isinstance(each, EventObservations) else ""
        parts.append(f"{each.endpoint.label} was {_KINDS[each.kind]}{events}")
    return f"{first_few(parts, 3)}." if parts else ""


def figures(results: Sequence[OutcomeCheck], *, headed: bool) -> list[Block]:
    """Each check's figure, after a sentence on what lies outside its bands.

    With `headed`, each endpoint's figures come under a heading with its name.
    """
    blocks: list[Block] = []
    for outcome in dict.fromkeys(result.outcome for result in results):
        if headed:
            blocks.append(Heading(outcome.endpoint.label))
        for result in (each for each in results if each.outcome is outcome):
            note = sentences(_figure_note(result), *result.notes)
            drawn = without_footnote(plot(result))
            figure = Figure(result.name, drawn, result.caption(), note, data=result.exported)
            blocks += [Paragraph(["In ", Ref(f"fig-{result.name}"), _finding(result)]), figure]
            blocks += map(Hint, result.hints)
    return blocks


def main_figure(result: OutcomeCheck, height: float = SUMMARY_HEIGHT) -> Figure | None:
    """A small figure of one check for the summary page; None if it has too many panels."""
    n_panels = result.drawn_bands.groupby(["stratum", "stat"]).ngroups
    if n_panels > (3 if result.curves else 4):
        return None
    note = sentences(
        f"Observed values (black) and their {plain(result.options.ci)}% prediction intervals from "
        f"{result.replicates}.",
        *simulation_notes(result.origin, result.n_replicates),
    )
    drawn = without_footnote(plot(result, height=height))
    return Figure("vpc-summary", drawn, result.caption(), note)


def _figure_note(result: OutcomeCheck) -> str:
    """Explain a figure's lines and bands, for its caption."""
    used = counted(result.n, result.unit)
    band = f"{plain(result.options.ci)}% prediction interval from {result.replicates}"
    if result.statistic == "calibration":
        return sentences(
            _calibration_groups_note(result),
            "Groups with nearly identical predictions were merged.",
            f"Points: observed values. Bars: {band}. Line: line of identity.",
        )
    shaded = f"Shaded band: {band}; thin blue line: simulated median."
    if result.curves:
        return sentences(_curve_note(result, used), shaded)
    what = {
        "mean": f"mean and variance of {used}",
        "proportions": f"proportion of {used} by {'class' if result.is_classed else 'category'}",
        "transitions": f"based on {used} between successive observations, the proportion "
        + (
            "from the first category that were to the second"
            if "→" in "".join(result.titles.values())
            else "to a lower, the same or a higher category"
        ),
    }[result.statistic]
    n_bins = result.bands.groupby(["stratum", "bin"]).ngroups
    return sentences(
        f"Dashed lines: {what}, by bin.",
        "Transitions were assigned to the later observation."
        if result.statistic == "transitions"
        else "",
        "The complementary proportions are not shown."
        if len(result.drawn_bands) < len(result.bands)
        else "",
        shaded,
        describe_bins(result.options, n_bins),
    )


def _curve_note(result: OutcomeCheck, used: str) -> str:
    if result.statistic == "mean-events":
        line = f"Black line: Nelson–Aalen estimate from {used}."
        return f"{line} At risk: number of subjects under observation."
    return sentences(
        f"Black line: Kaplan–Meier estimate from {used}; ticks mark censoring.",
        "The curve for event k starts at time 0 and includes subjects with at least k − 1 events."
        if len(result.titles) > 1
        else "",
        "At risk: number of event-free subjects under observation.",
    )


def _calibration_groups_note(result: OutcomeCheck) -> str:
    used = counted(result.n, result.unit)
    if isinstance(result.outcome, EventObservations):
        return (
            f"The follow-up of {used} was divided into five periods, which were ranked by the "
            "predicted event rate and pooled into groups with equal expected numbers of events."
        )
    return f"The {used} were ranked by their prediction and divided into groups of equal size."


def _finding(result: OutcomeCheck) -> str:
    """The rest of the sentence "In Figure n, ...": which observed values leave their bands."""
    rows = result.drawn_bands.dropna(subset=["obs", "sim_mid"])
    rows = rows[rows["x"] > 0] if result.curves else rows
    beyond = outside(rows)
    if result.curves:
        several = rows.groupby(["stratum", "stat"]).ngroups > 1
        subject = (
            "curves lay {} the prediction intervals"
            if several
            else "curve lay {} the prediction interval"
        )
        if not beyond.any():
            return f", the observed {subject.format('within')} throughout."
        fraction = f"{beyond.mean():.0%}" if beyond.mean() >= 0.01 else "under 1%"
        text = f", the observed {subject.format('outside')} for {fraction} of the time"
        where = first_few(_periods_outside(result, rows, beyond), 4)
        return f"{text}. {'They were' if several else 'It was'} {where}."
    total = counted(len(rows), "observed value")
    if not beyond.any():
        return f", none of the {total} lay outside its prediction interval."
    n = int(beyond.sum())
    text = f", {n} of the {total} lay outside the prediction interval"
    if result.statistic == "calibration":
        return f"{text}."
    places = dict.fromkeys(map(_rounded, np.sort(rows.loc[beyond, "x"])))
    name, bracket, unit = in_sentence(result.x_label).partition(" (")
    return f"{text}, at {name} {first_few(places)}{bracket}{unit}."


def _periods_outside(result: OutcomeCheck, rows: pd.DataFrame, beyond: pd.Series) -> list[str]:
    """Describe each period in which an observed curve is outside its band, longest first."""
    above = rows["obs"] > rows["sim_hi"]
    keys = rows[["stratum", "stat"]].assign(beyond=beyond, above=above)
    period_number = keys.ne(keys.shift()).any(axis=1).cumsum()
    found = []
    for _, period in rows[beyond].groupby(period_number[beyond]):
        first, ends = period.iloc[0], dict.fromkeys(map(_rounded, period["x"].iloc[[0, -1]]))
        curve = [result.panels[first["stratum"]]]
        if len(result.titles) > 1:
            curve.append(in_sentence(result.titles[first["stat"]]))
        when = f"from time {listed(ends, 'to')}" if len(ends) > 1 else f"at time {listed(ends)}"
        which = f" ({name})" if (name := ", ".join(filter(None, curve))) else ""
        found.append(
            (
                len(period),
                f"{'above' if above[period.index[0]] else 'below'} the interval {when}{which}",
            )
        )
    return [text for _, text in sorted(found, key=lambda pair: -pair[0])]


def _rounded(x: float) -> str:
    return plain(rounded(x, 4))
