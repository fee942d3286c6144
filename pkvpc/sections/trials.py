"""Sections of a report on a clinical trial simulation."""

from collections.abc import Iterator
from functools import reduce
from operator import or_

import pandas as pd

from pkvpc.blocks import Block, Figure, Hint, Paragraph, Ref, Table
from pkvpc.evaluation.explain.description import structure_phrase
from pkvpc.evaluation.flags import status_sentence
from pkvpc.evaluation.units import unit_warning
from pkvpc.evaluation.verification.engine_check import verify
from pkvpc.formatting import capitalised, counted, listed, sentences, were, with_unit
from pkvpc.plots import trials as plots
from pkvpc.run.run import Run
from pkvpc.sections.common import as_blocks, caption, with_introduction
from pkvpc.sections.trial_data import example_figures
from pkvpc.settings.trial import Test
from pkvpc.simulation.extrapolation import MARK, Extrapolation, footnote
from pkvpc.simulation.label_words import regimen_phrase
from pkvpc.simulation.trials.analyses import ALL
from pkvpc.simulation.trials.planning import PlannedTrial
from pkvpc.simulation.trials.protocol import CONDUCT, MEAN
from pkvpc.simulation.trials.trial import Trials
from pkvpc.tables import trials as cells
from pkvpc.tables.assumptions import rate_unit, trial_assumptions
from pkvpc.tables.cells import alignment

_ROW_NAME = ["analysis", "metric", "regimen"]  # in placeholders
_MOST_PANELS, _MOST_IN_TEXT = 9, 3
_MARKS = {
    "difference": "Dashed line for differences from the reference: no difference.",
    "ratio": "Dashed line for ratios to the reference: 100%.",
    "bioequivalence": "Dashed lines for bioequivalence ratios (%): acceptance limits.",
    "proportions": "Dashed line for differences in proportions: no difference.",
    "rate_ratio": "Dashed line for rate ratios: 1.",
    "log_rank": "Dashed line for hazard ratios: 1.",
}
_ESTIMATES = {
    "difference": "difference",
    "ratio": "ratio in %",
    "bioequivalence": "ratio in %",
    "proportions": "difference in proportions",
    "rate_ratio": "rate ratio",
    "log_rank": "hazard ratio",
}
_HEADINGS = {
    "design.subjects": "Subjects",
    "design.washout": "Washout",
    "dropout.share": "Dropout",
    "dropout.hazard_ratio": "Hazard ratio of dropout",
    "adherence.missed": "Share of missed doses",
}


@as_blocks
def assumptions(result: Trials) -> list[Block]:
    """Text and a table on the simulated model, design, conduct and analysis of the trial."""
    study, draws = result.protocol.study, result.draws
    varied = listed(
        f"{_setting_phrase(key)} ({', '.join(values)})" for key, values in study.vary.items()
    )
    plan = result.planned[result.main].plan
    text = sentences(
        model_sentences(result.run),
        f"The trial was simulated {counted(study.trials, 'time')} (seed {study.seed})"
        + (f" for each value of {varied}." if varied else "."),
        f"Parameter uncertainty was included by taking the values for each trial from "
        f"{draws.origin}. {draws.changes}".strip()
        if draws
        else "Parameter uncertainty was not included.",
        "Each trial was analysed as it would have been recorded, with planned doses, actual "
        "sampling times, residual error and no data after dropout."
        if any(plan.kind(name) == "continuous" for name in plan.trial.measures)
        else "Each trial was analysed as it would have been recorded, with no data after dropout.",
        "Interoccasion variability between periods was not simulated, so the power is likely to "
        "be overestimated."
        if plan.trial.n_periods > 1 and not plan.coding.occasions
        else "",
    )
    planned = result.planned[result.main]
    table = assumptions_table(planned, trial_assumptions(planned), _main_setting_phrase(result))
    beyond = [Paragraph(found)] if (found := _extrapolation_text(result)) else []
    return [Paragraph(text), *beyond, *table]


@as_blocks
def power(result: Trials) -> Iterator[Block]:
    """A table of each analysis's power, and a plot of power against any varied setting."""
    if (rows := result.power).empty:
        yield Paragraph("No statistical test was specified.")
        return
    varied = {key: _heading(key) for key in result.protocol.study.vary}
    rows = _with_titles(result, rows, short=True)
    shown, beyond = _with_marks(result, rows)
    yield Paragraph(
        [
            Ref("tbl-power"),
            sentences(" gives the percentage of successful trials.", _power_text(result)),
        ]
    )
    formatted = cells.power(shown, varied)
    yield Table(
        "power",
        formatted,
        caption("Simulated power", result.run),
        notes=[
            sentences(
                f"Based on {counted(result.protocol.study.trials, 'simulated trial')}. The Wilson "
                "interval reflects Monte Carlo error only.",
                "Subjects: total over all arms." if "design.subjects" in varied else "",
                "Undecided: trials with insufficient data for the test, counted as failures."
                if "Undecided" in formatted
                else "",
                beyond,
            )
        ],
        align=alignment(formatted, left=("Regimen", *varied.values())),
        heads={"Share of missed doses": "Proportion of missed doses"},
        groups=rows["title"].tolist(),
        data=rows,
        values=cells.single_values(rows, "power", named_by=[*_ROW_NAME, *varied], percent=True),
    )
    if varied:
        first, *others = varied
        is_beyond = rows.groupby(["regimen", *others])["extrapolated"].transform("any")
        series = [rows["regimen"], *(f"{varied[key]} " + rows[key] for key in others)]
        names = [", ".join(filter(None, parts)) for parts in zip(*series, strict=True)]
        names = [f"{x} {MARK}" if mark else x for x, mark in zip(names, is_beyond, strict=True)]
        drawn = rows.assign(setting=rows[first], series=names, panel=rows["title"])
        yield Figure(
            "power",
            plots.power(drawn, x=varied[first]),
            caption(f"Simulated power versus {_setting_phrase(first)}", result.run),
            sentences(
                "Bars: 95% Monte Carlo interval. Dotted lines: 80% and 90% power.",
                "Open points are extrapolations." if beyond else "",
                beyond,
            ),
        )


@as_blocks
def estimates(result: Trials) -> Iterator[Block]:
    """A table and histograms of how the estimates vary across the simulated trials.

    The table also covers each arm's mean and the trial's conduct, such as dropout.
    """
    if (all_estimates := result.estimates).empty:
        yield Paragraph("No endpoint was specified.")
        return
    rows, tests = (
        _with_titles(result, _at_main_setting(result, all_estimates)),
        result.protocol.study.analyses,
    )
    yield Paragraph([Ref("tbl-estimates"), " summarises the results across the simulated trials."])
    shown, beyond = _with_marks(result, rows)
    yield Table(
        "estimates",
        cells.estimates(shown),
        caption(f"Results across the simulated trials{_main_setting_phrase(result)}", result.run),
        notes=[sentences(_estimates_note(result, rows), beyond)],
        heads=_printed(rows),
        groups=rows["title"].tolist(),
        data=all_estimates,
        values=cells.single_values(rows, "median", named_by=_ROW_NAME),
    )
    by_trial = _at_main_setting(result, result.trials).dropna(subset="estimate")
    by_trial = _with_titles(result, by_trial, short=True)
    by_trial = by_trial[~by_trial["analysis"].isin([MEAN, CONDUCT])]
    shown, beyond = _with_marks(result, by_trial)
    by_trial = by_trial.assign(panel=(shown["title"] + "\n" + shown["regimen"]).str.strip())
    panels = by_trial.drop_duplicates("panel").head(_MOST_PANELS)
    if len(panels):
        kinds = {tests[name].test for name in panels["analysis"] if name in tests}
        marks = [
            (panel, x)
            for panel, name in zip(panels["panel"], panels["analysis"], strict=True)
            if name in tests
            for x in _reference_values(tests[name])
        ]
        yield Figure(
            "estimates",
            plots.spread(
                by_trial[by_trial["panel"].isin(panels["panel"])],
                pd.DataFrame(marks, columns=["panel", "x"]),
            ),
            caption(
                f"Distribution of the estimates across trials{_main_setting_phrase(result)}",
                result.run,
            ),
            sentences(*(text for kind, text in _MARKS.items() if kind in kinds), beyond),
            data=by_trial.drop(columns=["title", "panel"]),
        )


@as_blocks
def example(result: Trials) -> Iterator[Block]:
    """Plots of the first simulated trial's data, and a table of that trial's test results."""
    planned, figures = (
        result.planned[result.main],
        example_figures(result, _main_setting_phrase(result)),
    )
    yield from with_introduction("the data of the first simulated trial", figures)
    if len(result.power):
        rows = _at_main_setting(result, result.trials).query("trial == 1").dropna(subset="success")
        rows, tests = _with_titles(result, rows), planned.plan.trial.analyses
        levels = [f"{100 * test.level:g}% for {name}" for name, test in tests.items()]
        ratios = [name in tests and tests[name].is_in_percent for name in rows["analysis"]]
        shown, beyond = _with_marks(result, rows)
        confidence = f"Confidence levels: {listed(levels)}." if levels else ""
        has_gap = (rows["estimate"].isna() & rows["p"].notna()).any()
        lacking = "An arm with too few events gives no hazard ratio." if has_gap else ""
        yield Table(
            "example",
            cells.one_trial(shown, ratios),
            caption(
                f"Results of the first simulated trial{_main_setting_phrase(result)}", result.run
            ),
            heads=_printed(rows) | {"Interval": "Confidence interval"},
            notes=list(filter(None, [sentences(confidence, lacking), beyond])),
            groups=rows["title"].tolist(),
            data=rows,
            values=cells.single_values(rows, "estimate", named_by=_ROW_NAME).assign(
                **cells.one_trial_numbers(rows, ratios)
            ),
        )


def model_sentences(run: Run) -> str:
    """Sentences on the simulated model, and on any doubt about its estimation or reproduction."""
    values = "its final parameter estimates" if run.fit.step else "its initial parameter values"
    checked, is_successful = verify(run), run.fit.minimization == "successful"
    return sentences(
        f"Simulations were based on the {structure_phrase(run)} ({run.title}), at {values}.",
        status_sentence(run) if run.fit.step and not (run.fit.estimated and is_successful) else "",
        "" if checked.verdict == "agrees" else checked.summary,
        unit_warning(run),
    )


@as_blocks
def assumptions_table(planned: PlannedTrial, rows: pd.DataFrame, where: str = "") -> list[Block]:
    """The table of a protocol's assumptions, after a sentence that refers to it.

    `where` is added to the caption, as in " with 100 subjects".
    """
    words = planned.vocabulary
    lacking = [name for name, unit in (("times", words.time), ("doses", words.dose)) if not unit]
    table = Table(
        "assumptions",
        rows[["Item", "Assumption"]],
        f"Design and assumptions of the simulation{where}.",
        notes=[f"{capitalised(listed(lacking))} are in the units of the analysis data set."]
        if lacking
        else [],
        align="ll",
        widths=(1, 3),
        groups=rows["group"].tolist(),
        data=rows,
    )
    lead = Paragraph([Ref("tbl-assumptions"), " summarises the design of the simulation."])
    advice = Hint("The settings columns.TIME.unit and columns.AMT.unit give the units.")
    return [lead, table, *([advice] if lacking else [])]


def _extrapolation_text(result: Trials) -> str:
    """Sentences on the regimens that go beyond the data, in any setting; empty if none does."""
    by_regimen: dict[str, Extrapolation] = {}
    for setting in result.extrapolations:
        by_regimen |= {n: by_regimen.get(n, each) | each for n, each in setting.items()}
    every = reduce(or_, by_regimen.values())
    names = [name for name, each in by_regimen.items() if each]
    whose = (
        f"The regimens {listed(map(regimen_phrase, names))} extrapolate"
        if names[1:]
        else f"The regimen {listed(map(regimen_phrase, names))} extrapolates"
    )
    whose = "The trial extrapolates" if len(names) == len(by_regimen) else whose
    return sentences(
        f"{whose} beyond the analysis data, to {every}. The results "
        f"marked {MARK} therefore rest on the assumed form of the model."
        if every
        else "",
        every.unchecked_sentence,
    )


def _power_text(result: Trials) -> str:
    """A sentence with the power of each test at the main setting, if there are few."""
    rows = _with_titles(result, _at_main_setting(result, result.power), short=True)
    tests = result.protocol.study.analyses
    rows = rows[rows["analysis"].isin(list(tests))]
    is_whole = rows.groupby("analysis")["metric"].transform(lambda x: (x == ALL) | (x != ALL).all())
    rows = rows[is_whole.astype(bool)]
    if not 0 < len(rows) <= _MOST_IN_TEXT:
        return ""
    found = []
    for row in rows.itertuples():
        remarks = [row.title] if rows["title"].nunique() > 1 else []
        remarks += ["extrapolated"] if row.extrapolated else []
        tested, reference = map(regimen_phrase, (str(row.regimen), tests[row.analysis].reference))
        compared = f"{row.power:.1%} for {tested} versus {reference}"
        found.append(with_unit(compared, "; ".join(remarks)))
    return f"The power{_main_setting_phrase(result)} was {listed(found)}."


def _estimates_note(result: Trials, rows: pd.DataFrame) -> str:
    study = result.protocol.study
    statistics = {each.statistic for each in study.metrics.values() if not each.has_limit}
    of_events = [
        name for name, test in study.analyses.items() if test.test in ("log_rank", "rate_ratio")
    ]
    lacking = (study.trials - rows.loc[rows["analysis"].isin(of_events), "n"]).max()
    return sentences(
        "Means are over subjects with an evaluable result. Proportions range from 0 to 1.",
        "A rate is the total of a regimen's events over its total follow-up."
        if "rate" in statistics
        else "",
        "Events are those seen before censoring." if "time_to_event" in statistics else "",
        f"Up to {counted(int(lacking), 'trial')} gave no ratio, for lack of events in an arm, and "
        f"{were(int(lacking))} left out of its summary."
        if lacking > 0
        else "",
    )


def _with_marks(result: Trials, rows: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """Mark the regimen of each extrapolated row, and return the footnote that says why."""
    keys = [*result.protocol.study.vary, *_ROW_NAME]
    distinct = rows[keys].drop_duplicates()
    found = [result.beyond_data(row) for row in distinct.to_dict("records")]
    names = [each.marked(x).strip() for each, x in zip(found, distinct["regimen"], strict=True)]
    marked = rows[keys].merge(distinct.assign(name=names), how="left")["name"]
    return rows.assign(regimen=marked.to_numpy()), footnote(found)


def _reference_values(test: Test) -> tuple[float, ...]:
    """The estimates that mean no difference, or the limits of bioequivalence."""
    if test.test == "bioequivalence":
        return test.limits
    return (0,) if test.is_difference else (100,) if test.is_in_percent else (1,)


def _printed(rows: pd.DataFrame) -> dict[str, str]:
    """Map the name of each group of rows to its printed heading."""
    return {
        title: title.replace("Share: ", "Proportion: ").replace(", ratio in %", ", ratio (%)")
        for title in rows["title"]
    }


def _main_setting_phrase(result: Trials) -> str:
    """The main values of the varied settings, as in " with 100 subjects"; empty if none vary."""
    setting = result.settings[result.main]
    parts = (
        f"{value} subjects" if key == "design.subjects" else f"{_setting_phrase(key)} at {value}"
        for key, value in setting.items()
    )
    return f" with {listed(parts)}" if setting else ""


def _heading(key: str) -> str:
    """The column heading for a key of ``vary``: ``regimens.high.amount`` is "Amount of high"."""
    group, *rest = key.split(".")
    if key in _HEADINGS or group in ("parameters", "items") or rest[:1] == ["covariates"]:
        words = rest[1:] if group == "population" else rest
        return _HEADINGS.get(key) or " ".join(words) or key
    last = key.rpartition(".")[2].replace("_", " ").replace("lloq", "LLOQ").replace(" sd", " SD")
    return capitalised(f"{last} of {rest[0]}" if rest[1:] else last)


def _setting_phrase(key: str) -> str:
    """A key of ``vary`` as it reads within a sentence, such as "the number of subjects"."""
    heading = _heading(key)
    if key == "design.subjects":
        return "the number of subjects"
    return heading if heading[:2].isupper() else f"the {heading[0].lower()}{heading[1:]}"


def _at_main_setting(result: Trials, rows: pd.DataFrame) -> pd.DataFrame:
    setting = result.settings[result.main]
    return rows[(rows[list(setting)] == pd.Series(setting)).all(axis="columns")]


def _with_titles(result: Trials, rows: pd.DataFrame, *, short: bool = False) -> pd.DataFrame:
    """Group `rows` by analysis and metric, and add each group's heading as ``title``.

    Unless `short`, the heading says whether the estimate is a ratio or a difference.
    """
    study = result.protocol.study

    def title(analysis: str, metric: str) -> str:
        label = (study.metrics[metric].label if metric in study.metrics else None) or metric
        if analysis in study.analyses:
            kind = "" if metric == ALL else f", {_ESTIMATES[study.analyses[analysis].test]}"
            return f"{analysis}: {label}{'' if short else kind}"
        own = study.metrics.get(metric) if analysis in (MEAN, CONDUCT) else None
        if own and own.statistic == "time_to_event":
            return f"{'Proportion' if analysis == MEAN else 'Number'} with an event: {label}"
        if own and own.statistic == "rate" and analysis == MEAN and not own.has_limit:
            return f"Rate {rate_unit(result.planned[result.main], own)}: {label}"
        is_share = analysis == CONDUCT or (analysis == MEAN and study.metrics[metric].has_limit)
        return f"Share: {label}" if is_share else f"Mean: {label}" if analysis == MEAN else label

    keys = rows[["analysis", "metric"]].drop_duplicates()
    titles = keys.assign(title=list(map(title, keys["analysis"], keys["metric"])))
    return titles.merge(rows, how="left")
