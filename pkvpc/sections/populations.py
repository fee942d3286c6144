"""Sections of a report that compares exposure in several populations with a reference group."""

from collections.abc import Iterator

import pandas as pd

from pkvpc.blocks import Block, Figure, Paragraph, Ref, Table
from pkvpc.formatting import (
    capitalised,
    counted,
    in_sentence,
    listed,
    part_of,
    ratio,
    sentences,
    significant,
    with_unit,
)
from pkvpc.plots import populations as plots
from pkvpc.sections.common import caption, with_introduction
from pkvpc.sections.scenario_text import (
    ATTAINMENT,
    SYMBOLS,
    UNCERTAINTY,
    metric_unit,
    over_window,
    own_heading,
    uncertainty,
    window_sentence,
)
from pkvpc.sections.trials import assumptions_table, model_sentences
from pkvpc.simulation.extrapolation import MARK, Extrapolation
from pkvpc.simulation.trials.special_populations import KEYS, SimulatedPopulations
from pkvpc.tables import populations as cells
from pkvpc.tables import trials as trial_cells
from pkvpc.tables.cells import alignment
from pkvpc.tables.group_words import groups_phrase

_MOST_METRICS, _MOST_ROWS, _MOST_PROFILES = 3, 18, 12  # in one figure


def assumptions(result: SimulatedPopulations) -> Iterator[Block]:
    """Text and tables on the simulated model, the populations, their regimens and covariates."""
    study, (intervals, hints) = result.protocol.study, uncertainty(result)
    yield Paragraph(
        sentences(
            model_sentences(result.run),
            f"Each group consisted of {counted(study.subjects, 'virtual subject')}. The same "
            f"sampled random effects were used in every group (seed {study.seed}).",
            intervals,
            "The same parameter sets were used in every group." if result.draws else "",
        )
    )
    yield from hints
    yield from assumptions_table(result.groups[0].planned, cells.assumptions(result))
    if len(result.covariates):
        table, has_levels = cells.covariates(result), result.covariates["level"].notna().any()
        percentages = ", or percentage of subjects" if has_levels else ""
        yield Paragraph([Ref("tbl-virtual-subjects"), " describes the virtual subjects."])
        yield Table(
            "virtual-subjects",
            table,
            "Covariates of the virtual subjects.",
            notes=[f"Median (5th to 95th percentile){percentages}."],
            data=result.covariates,
            landscape=len(table.columns) > 7,
        )


def exposures(result: SimulatedPopulations) -> Iterator[Block]:
    """The figure and the table of each group's exposure beside the reference group's."""
    rows = cells.labelled(result, result.exposures)
    rows = rows.assign(title=rows["metric"].map(headings(result)))
    figures = list(_label_figures(result, rows))
    is_first = rows["metric"] == rows["metric"].iloc[0]
    first, further = rows[is_first], rows[~is_first]
    yield Paragraph(
        [
            window_sentence(result),
            f" They are compared with those of the reference group ({reference_label(result)}) in ",
            Ref(f"fig-{figures[0].name}"),
            *([" to ", Ref(f"fig-{figures[-1].name}"), ", and in "] if figures[1:] else [" and "]),
            Ref("tbl-ratios"),
            ". " + sentences(_finding(result, first), _further_findings(result, further)),
        ]
    )
    yield from figures
    table = cells.ratios(rows)
    values = cells.ratio_values(rows).assign(
        **rows[["geometric_mean", "median", "p5", "p95"]],
        unit=[metric_unit(result.groups[0].planned, result.metrics[n]) for n in rows["metric"]],
        name=rows["metric"] + " " + rows["name"],
    )
    yield Table(
        "ratios",
        table,
        caption("Simulated exposure relative to the reference group", result.run),
        notes=[
            sentences(
                "90% range: 5th to 95th percentile of the virtual subjects. Ratio: geometric mean "
                "relative to that of the reference group. Within range, below and above: "
                "percentage of subjects, relative to the 90% range of the reference group.",
                UNCERTAINTY if result.draws else "",
                _monte_carlo_errors(result, rows),
                "A metric that is not positive in every subject has no geometric mean or ratio."
                if rows["ratio"].isna().any()
                else "",
            ),
            *mark_note(rows),
        ],
        align=alignment(table, left=("Group", "Dose")),
        heads={"Ratio": "Ratio (90% CI)"} if result.draws else {},
        groups=rows["title"].tolist(),
        data=result.exposures,
        values=values,
    )
    yield from _extrapolations(result, rows.drop_duplicates(KEYS))


def targets(result: SimulatedPopulations) -> list[Block]:
    """A table of the percentage of each group's subjects who attain each target."""
    rows = cells.labelled(result, result.targets)
    table = trial_cells.targets(rows.assign(regimen=rows["dose"]))
    table = table.rename(columns={"Regimen": "Dose"})
    table.insert(0, "Group", rows["group"])
    lead = " gives the percentage of subjects who attained each target."
    return [
        Paragraph([Ref("tbl-targets"), lead]),
        Table(
            "targets",
            table,
            caption("Probability of target attainment by group", result.run),
            notes=[sentences(ATTAINMENT, UNCERTAINTY if result.draws else ""), *mark_note(rows)],
            align=alignment(table, left=("Group", "Dose")),
            groups=rows["metric"].map(headings(result)).tolist(),
            data=result.targets,
            values=trial_cells.single_values(
                rows, "share", named_by=["metric", "name"], percent=True
            ),
        ),
    ]


def profiles(result: SimulatedPopulations) -> list[Block]:
    """Plots of each group's profile within the window, over that of the reference group."""
    return with_introduction("the simulated profiles", _profiles(result))


def headings(result: SimulatedPopulations) -> dict[str, str]:
    """Map each metric to its printed heading, with its unit."""
    planned = result.groups[0].planned
    return {
        name: own_heading(planned, name, metric)
        if name in result.protocol.study.metrics
        else with_unit(
            short_name(result, name) + over_window(result, name), metric_unit(planned, metric)
        )
        for name, metric in result.metrics.items()
    }


def short_name(result: SimulatedPopulations, name: str) -> str:
    """Name a metric within a sentence, as in "AUC"."""
    if own := result.protocol.study.metrics.get(name):
        return in_sentence(own.label or name)
    first, *others = result.groups[0].planned.labels.values()
    return f"{SYMBOLS[name]} of {in_sentence(first)}" if others else SYMBOLS[name]


def reference_label(result: SimulatedPopulations) -> str:
    """Name the reference group with its dose, as in "adults given 100 mg"."""
    row = cells.labelled(result, pd.DataFrame([result.reference], columns=KEYS)).iloc[0]
    return _dosed_group(result, row).removeprefix("the group ")


def _dosed_group(result: SimulatedPopulations, row: pd.Series) -> str:
    group = groups_phrase(result, [(row["population"], row["band"])])
    return f"{group} given {row['dose'].removesuffix(MARK).strip()}"


def mark_note(rows: pd.DataFrame) -> list[str]:
    """The footnote that explains the mark of extrapolation, if one of the `rows` has it."""
    note = f"{MARK} Extrapolated beyond the covariates or doses of the analysis data."
    return [note] if rows["is_marked"].any() else []


def _finding(result: SimulatedPopulations, rows: pd.DataFrame) -> str:
    """Say how far the ratios of one metric range, and whether that rests on extrapolation."""
    rows = cells.labelled(result, rows, name_regimens=False)
    others = rows[~rows["is_reference"]].dropna(subset="ratio").sort_values("ratio")
    if others.empty:
        return ""
    ends = others.iloc[[0, -1]]
    low, high = (
        f"{ratio(row['ratio'])} in {_dosed_group(result, row)}" for _, row in ends.iterrows()
    )
    what = f"The geometric mean ratio of {short_name(result, rows['metric'].iloc[0])}"
    caveat = {
        (True, True): "Both are extrapolations.",
        (True, False): "The lower is an extrapolation.",
        (False, True): "The higher is an extrapolation.",
    }.get(tuple(ends["is_marked"]))
    if len(others) == 1:
        return sentences(f"{what} was {low}.", caveat and "This is an extrapolation.")
    return sentences(f"{what} ranged from {low}, to {high}.", caveat)


def _further_findings(result: SimulatedPopulations, rows: pd.DataFrame) -> str:
    """Give the range of the ratios of each metric but the first."""
    others = rows[~rows["is_reference"]].dropna(subset="ratio")
    ranges = [
        f"{' to '.join(dict.fromkeys([ratio(own.min()), ratio(own.max())]))} for "
        f"{short_name(result, name)}"
        for name, own in others.groupby("metric", sort=False)["ratio"]
    ]
    return f"The ratio was {listed(ranges)}." if ranges else ""


def _monte_carlo_errors(result: SimulatedPopulations, rows: pd.DataFrame) -> str:
    """Give the largest error of each metric's ratios, since a trough's can be far the largest."""
    errors = (rows["monte_carlo_error"] / rows["ratio"]).groupby(rows["metric"], sort=False).max()
    each = listed(
        f"{significant(100 * error, 2)}% for {short_name(result, str(name))}"
        for name, error in errors.items()
        if error > 1e-4
    )
    return each and f"The Monte Carlo error of the ratios was at most {each}."


def _label_figures(result: SimulatedPopulations, rows: pd.DataFrame) -> Iterator[Figure]:
    """Yield the figure of exposure by group, in several parts if one would be crowded."""
    planned = result.groups[0].planned
    titles = {
        name: with_unit(
            capitalised(short_name(result, name)) + over_window(result, name),
            metric_unit(planned, metric),
        )
        for name, metric in result.metrics.items()
    }
    has_choice = rows.groupby("group")["regimen"].nunique().max() > 1
    rows = rows.assign(
        title=rows["metric"].map(titles), series=rows["regimen"] if has_choice else ""
    )
    reference = rows[rows["is_reference"]]
    pages = [_parts(rows["metric"], _MOST_METRICS), _parts(rows["label"], _MOST_ROWS)]
    parts = [part for _, part in rows.groupby(pages)]
    for n, part in enumerate(parts, start=1):
        what = f"Simulated exposure beside that of the reference group{part_of(n, len(parts))}"
        yield Figure(
            f"ratios-{n}",
            plots.exposures(part, reference),
            caption(what, result.run),
            sentences(
                "Boxes: median and quartiles. Whiskers: 5th to 95th percentile. Grey band and "
                f"dashed line: 5th to 95th percentile and median of the reference group "
                f"({reference_label(result)}).",
                "The axes are logarithmic." if plots.is_positive(part, reference) else "",
                *(
                    note.replace(" Extrapolated", ", open boxes: extrapolated")
                    for note in mark_note(part)
                ),
            ),
            data=part[["metric", *KEYS, "p5", "p25", "median", "p75", "p95", "extrapolation"]],
        )


def _parts(names: pd.Series, most: int) -> pd.Series:
    """Number the parts, of about equal size, into which at `most` so many distinct names fall."""
    codes, distinct = pd.factorize(names)
    return pd.Series(codes * -(-len(distinct) // most) // len(distinct), index=names.index)


def _extrapolations(result: SimulatedPopulations, rows: pd.DataFrame) -> Iterator[Block]:
    """A sentence on the groups that lie outside the analysis data, and a table of the reasons."""
    together = Extrapolation()
    for each in result.extrapolations.values():
        together |= each
    if (marked := rows[rows["is_marked"]]).empty:
        if text := together.unchecked_sentence:
            yield Paragraph(text)
        return
    yield Paragraph(
        [
            f"The results that are marked {MARK} extrapolate beyond the analysis data (",
            Ref("tbl-extrapolation"),
            sentences(
                "). They assume that the model holds there, which the data cannot confirm.",
                together.unchecked_sentence,
            ),
        ]
    )
    reasons = marked.groupby(["group", "extrapolation"], sort=False)["dose"]
    table = reasons.agg(
        lambda doses: listed(x.removesuffix(f" {MARK}") for x in doses)
    ).reset_index()
    table = pd.DataFrame(
        {
            "Group": table["group"],
            "Dose": table["dose"],
            "Outside the analysis data": table["extrapolation"].map(capitalised),
        }
    )
    yield Table(
        "extrapolation",
        table,
        caption("Extrapolation beyond the analysis data", result.run),
        align="lll",
        widths=(3, 2, 7),
    )


def _profiles(result: SimulatedPopulations) -> Iterator[Figure]:
    planned, x = result.groups[0].planned, result.run.settings.column_label("TIME")
    within = result.profiles[result.profiles["time"].between(*result.window)]
    measures = cells.labelled(result, within).groupby("measure", sort=False)
    for number, (name, rows) in enumerate(measures, start=1):
        reference = rows[rows["is_reference"]]
        others = rows if rows["is_reference"].all() else rows[~rows["is_reference"]]
        parts = [part for _, part in others.groupby(_parts(others["label"], _MOST_PROFILES))]
        what = f"Simulated {in_sentence(planned.labels[name])} versus time by group"
        for n, part in enumerate(parts, start=1):
            yield Figure(
                f"profiles-{number}" + (f"-{n}" if n > 1 else ""),
                plots.profiles(part, reference, x=x, y=planned.axis_label(name)),
                caption(what + part_of(n, len(parts)), result.run),
                sentences(
                    "Lines and bands: median and 5th to 95th percentile of the individual "
                    "predictions, in blue for the group and in grey for the reference group "
                    f"({reference_label(result)}).",
                    *mark_note(part),
                ),
                data=pd.concat([reference, part])[[*KEYS, "time", "p5", "median", "p95"]],
            )
