"""The figures and tables of the VPCs of continuous endpoints, with their captions."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

import pandas as pd

from pkvpc.blocks import Block, Figure, Heading, Hint, Inline, Notice, Paragraph, Ref
from pkvpc.formatting import capitalised, counted, in_sentence, listed, plain, sentences
from pkvpc.plots.bands import without_footnote
from pkvpc.plots.vpc import fraction_censored
from pkvpc.plots.vpc import vpc as plot
from pkvpc.predictive.continuous.result import Vpc
from pkvpc.predictive.quantification_limits import Limit
from pkvpc.predictive.result import UNVERIFIED, simulation_notes
from pkvpc.sections.common import SUMMARY_HEIGHT, with_introduction
from pkvpc.stats.binning import describe_bins
from pkvpc.stats.vpc import outside, with_outside
from pkvpc.tables.vpc import vpc as table

Axes = Literal["both", "preferred", "other"]
_MOST_STRATA_NAMED = 3


def figures(results: Sequence[Vpc], axes: Axes = "both") -> list[Block]:
    """Each VPC's finding and figures, and those of the fraction censored.

    With `axes` ``both``, a VPC has a linear axis, and a log axis too if that is useful. With
    ``preferred`` it is drawn once, on the axis that suits it, and only an endpoint's main VPC has
    its fraction censored. ``other`` gives the figures that ``preferred`` leaves out.
    """
    several = len({result.endpoint.key for result in results}) > 1
    omitted = () if axes == "other" else results[0].omitted
    blocks: list[Block] = [Notice("Not shown: one VPC", why) for why in omitted]
    for key in dict.fromkeys(result.endpoint.key for result in results):
        own = [result for result in results if result.endpoint.key == key]
        made = [block for each in own for block in _blocks(each, axes, is_main=each is own[0])]
        if several and made:
            blocks.append(Heading(own[0].endpoint.label))
        blocks += made
        if axes != "other":
            blocks += map(Hint, dict.fromkeys(hint for each in own for hint in each.hints))
    what = "further views of the visual predictive checks"
    return with_introduction(what, blocks) if axes == "other" else blocks


def tables(results: Sequence[Vpc]) -> list[Block]:
    """For each VPC, a table of the observed percentiles and simulated bands by bin."""
    return [table(result) for result in results]


def main_figure(result: Vpc, height: float = SUMMARY_HEIGHT) -> Figure:
    """A small figure of one VPC, for a summary or a synopsis."""
    log_y = result.prefers_log_axis
    drawn = plot(result, log_y=log_y, style="ci", height=height, footnote=False)
    note = sentences(
        f"Dashed lines: observed {listed(result.percentile_names)} percentiles. Solid lines and "
        f"shaded areas: median and {plain(result.ci)}% prediction interval of each in "
        f"{result.replicates}.",
        *result.brief_notes(log_y=log_y),
    )
    return Figure("vpc-summary", drawn, _caption(result, log_y), note)


def _blocks(result: Vpc, axes: Axes, *, is_main: bool) -> list[Block]:
    """One VPC's figures on the `axes` asked for, after a paragraph that refers to them."""
    name, log_y = result.name, result.prefers_log_axis
    has_log = result.suits_log_axis or log_y
    if axes == "both":
        drawn = [_figure(result, name, log_y=False)]
        drawn += [_figure(result, f"{name}-log", log_y=True, repeats=True)] if has_log else []
    elif axes == "preferred":
        drawn = [_figure(result, name, log_y=log_y)]
    else:
        name += "-linear" if log_y else "-log"
        drawn = [_figure(result, name, log_y=not log_y)] if has_log else []
    limits = result.checked_limits if axes == "both" or is_main == (axes == "preferred") else []
    fractions = {limit: _censored_fraction_figure(result, limit) for limit in limits}
    finding = [] if axes == "other" else [_finding(result, drawn, fractions)]
    return [*finding, *drawn, *fractions.values()]


def _caption(result: Vpc, log_y: bool) -> str:
    return result.caption("log scale" if log_y else "")


def _figure(result: Vpc, name: str, *, log_y: bool, repeats: bool = False) -> Figure:
    """The figure of a VPC. Its note is short if it `repeats` the one before on another axis."""
    marks = [*_marks_notes(result, log_y=log_y), *result.axis_notes(log_y=log_y)]
    parts = [_lines_note(result), _bins_note(result), result.correction_note, *marks, *result.notes]
    if repeats:
        unverified = UNVERIFIED if result.origin.unverified else ""
        parts = ["Otherwise as the preceding figure.", *marks, unverified]
    return Figure(
        name=name,
        plot=plot(result, log_y=log_y, footnote=False),
        caption=_caption(result, log_y),
        note=sentences(*parts),
        data=result.exported,
    )


def _lines_note(result: Vpc) -> str:
    names, points = result.percentile_names, counted(len(result.points), "observation")
    if result.options.style == "scatter":
        return (
            f"Points: {points}. Line and area: the median, and the range from the {names[0]} to "
            f"the {names[-1]} percentile, in {result.replicates}."
        )
    if result.draws_median_only:
        return (
            f"Dashed line: the median of {points} (points). Solid line and shaded area: the median "
            f"and the {plain(result.ci)}% prediction interval of that median in "
            f"{result.replicates}. The bins held too few observations for other percentiles."
        )
    observed = f"Dashed lines: the {listed(names)} percentiles of {points} (points)."
    if result.options.style == "percentile":
        return f"{observed} Solid lines: the same in {result.replicates}."
    return (
        f"{observed} Solid lines and shaded areas: the median and the {plain(result.ci)}% "
        f"prediction interval of each percentile in {result.replicates}."
    )


def _bins_note(result: Vpc) -> str:
    if result.is_binless:
        return "The percentiles were estimated by quantile regression, without bins."
    n_bins = len(result.bands) // len(result.percentiles)
    text = describe_bins(result.options, n_bins)
    return text.replace(" bins", " bins in all", 1) if len(result.panels) > 1 else text


def _marks_notes(result: Vpc, *, log_y: bool) -> Iterator[str]:
    """A caption's sentences on dose marks, diamonds and limit lines."""
    view, lines = result.view(log_y=log_y), result.sides[0].view(log_y=log_y).limits["name"]
    if len(result.doses):
        yield f"{'Ticks at the top' if result.many_doses else 'Dotted lines'}: doses."
    if view.bands["outside"].any() and result.options.style == "ci" and not result.is_binless:
        yield "Diamonds: observed percentiles outside their interval."
    if not result.shares_y_axis(log_y=log_y):
        yield "Each panel has its own y axis."
    if len(lines):
        yield f"Dash-dotted line: {listed(lines.unique())}."


def _finding(result: Vpc, drawn: Sequence[Figure], fractions: Mapping[Limit, Figure]) -> Paragraph:
    """A paragraph that counts the observed percentiles and fractions outside their bands."""
    links = [part for figure in drawn for part in (" and ", Ref(f"fig-{figure.name}"))][1:]
    what = f"In the VPC versus {result.x_name}{result.scope.removeprefix(',')} ("
    parts: list[Inline] = [what, *links, f"), {_outside_counts(result)}"]
    parts.append(_medians_by_stratum(result))
    if result.uncorrected:
        parts.append(f" Without correction, {_outside_counts(result.uncorrected)}")
    for limit, figure in fractions.items():
        beyond = outside(result.fractions_past(limit))
        parts += [
            f" The observed fraction of samples {limit.side} the {limit.name} was within its "
            f"interval in {(~beyond).sum()} of {counted(len(beyond), 'bin')} (",
            Ref(f"fig-{figure.name}"),
            ").",
        ]
    return Paragraph(parts)


def _outside_counts(result: Vpc) -> str:
    known = _is_compared(result)
    within, is_median = ~result.outside[known], result.bands.loc[known, "stat"] == "p50"
    at, place = ("at", "knot") if result.is_binless else ("in", "bin")
    return (
        f"the observed median was within its {plain(result.ci)}% prediction interval {at} "
        f"{within[is_median].sum()} of {counted(int(is_median.sum()), place)}, and "
        f"{within[~is_median].sum()} of the {(~is_median).sum()} outer percentiles were within "
        "theirs."
    )


def _medians_by_stratum(result: Vpc) -> str:
    """Name the strata with two or more medians outside their bands, which a total would hide."""
    bands = result.bands[(result.bands["stat"] == "p50") & _is_compared(result)]
    counts = result.outside[bands.index].groupby(bands["stratum"], sort=False).agg(["sum", "size"])
    worst = counts[counts["sum"] > 1].sort_values("sum", ascending=False, kind="stable")
    if len(counts) < 2 or worst.empty:
        return ""
    place = "knot" if result.is_binless else "bin"
    named = [
        f"{_in_prose(result.panels[str(stratum)])} ({n_outside} of {counted(n, place)})"
        for stratum, n_outside, n in worst.head(_MOST_STRATA_NAMED).itertuples()
    ]
    return f" The median was most often outside its interval for {listed(named)}."


def _in_prose(panel: str) -> str:
    """Reword a panel's title for a sentence.

    >>> _in_prose("Dose: 100 mg"), _in_prose("Hepatic function: Child-Pugh C")
    ('dose 100 mg', 'Child-Pugh C')
    """
    label, _, level = panel.partition(": ")
    if ": " in level or not level:
        return f"“{panel}”"
    return level if level[0].isalpha() else f"{in_sentence(label)} {level}"


def _is_compared(result: Vpc) -> pd.Series:
    """For each row of the bands, whether its observed percentile could be compared with them."""
    return result.bands[["obs", "sim_mid"]].notna().all(axis=1) | result.outside


def _censored_fraction_figure(result: Vpc, limit: Limit) -> Figure:
    name, fractions = f"{result.name}-{limit.mark.lower()}", result.fractions_past(limit)
    what = f"fraction of samples {limit.side} the {limit.name}"
    note = sentences(
        f"Dashed line: the observed {what} in each bin. Solid line and shaded area: its median "
        f"and {plain(result.ci)}% prediction interval in {result.replicates}.",
        limit.sentence(result.endpoint.unit),
        *simulation_notes(result.origin, result.n_replicates),
    )
    of = f" for {in_sentence(result.endpoint.title)}" if result.endpoint.key else ""
    caption = result.caption(title=f"{capitalised(what)}{of} versus {result.x_name}{result.scope}")
    drawn = without_footnote(fraction_censored(result, limit))
    return Figure(name, drawn, caption, note, data=with_outside(fractions))
