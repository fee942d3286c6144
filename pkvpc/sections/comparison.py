"""Sections of a comparison of runs: the run log, the tree of runs, and base versus final."""

import re
from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from pkvpc import plots
from pkvpc.analyses import base_and_final
from pkvpc.analyses.project import Project
from pkvpc.blocks import Block, Figure, Hint, Notice, Paragraph, Ref, Strong, Table, TitlePage
from pkvpc.evaluation import run_log
from pkvpc.evaluation.covariates import covariates
from pkvpc.evaluation.flags import implausible_estimates
from pkvpc.evaluation.labels import relabelled
from pkvpc.evaluation.panels import Scatter
from pkvpc.evaluation.parameters import parameters as estimates
from pkvpc.evaluation.units import unit_warning
from pkvpc.formatting import counted, in_sentence, listed, part_of, plain, sentences
from pkvpc.plots.bands import without_footnote
from pkvpc.predictive.continuous.result import Vpc
from pkvpc.predictive.result import UNVERIFIED
from pkvpc.run.endpoints import Endpoint
from pkvpc.run.run import Run
from pkvpc.sections import front
from pkvpc.sections.common import (
    SMOOTHER,
    as_blocks,
    file_name,
    hidden_on_log_axis,
    section,
    with_introduction,
)
from pkvpc.sections.estimates import estimation_outcome
from pkvpc.stats.binning import describe_bins
from pkvpc.tables import comparison as cells
from pkvpc.tables.cells import alignment
from pkvpc.tables.parameters import PANEL_WORDING, PANELS

_ROWS_OF_A_TREE = 30


def title_page(project: Project) -> TitlePage:
    """The title page of a comparison, which names the base and the final run."""
    page = front.title_page(project, kind="Comparison of models")
    runs = {"Base run": project.base.name, "Final run": project.final.name}
    return replace(page, facts={**runs, **page.facts})


@as_blocks
def log(project: Project) -> Iterator[Block]:
    """The run log: tables of how each run ended, and of its OFV, ΔOFV, AIC and BIC."""
    table = project.log
    for error in project.unread:
        yield Notice("A run could not be read", error.brief, "warning")
    for run in project.runs:
        if run.mismatches:
            title = f"The files of {run.title} do not belong together"
            yield Notice(title, " ".join(run.mismatches), "warning")
    yield Paragraph(
        [
            f"The {counted(len(table), 'run')} and their outcomes are listed in ",
            Ref("tbl-runs"),
            ". Each run was compared with its reference run (",
            Ref("tbl-run-log"),
            ").",
        ]
    )
    descriptions = cells.run_descriptions(table)
    align = "".join("r" if name == "Condition number" else "l" for name in descriptions)
    warned = table[table["warnings"] != ""].groupby("warnings", sort=False)["run"].agg(listed)
    notes = [f"Warnings for {names}: {text}" for text, names in warned.items()]
    yield Table(
        "runs", descriptions, "Model runs and outcomes of the estimation.", notes=notes, align=align
    )
    yield Table(
        "run-log",
        cells.run_criteria(table),
        "Objective function values of the runs.",
        notes=[
            sentences(
                "Obs.: observations; p: number of estimated parameters; OFV: objective function "
                "value; Δdf: difference in p; AIC: Akaike information criterion, OFV + 2p; BIC: "
                "Bayesian information criterion, OFV + p ln(observations). These are comparable "
                "only between runs with the same data and estimation method.",
                "P-values are from likelihood ratio tests of nested models."
                if table["p"].notna().any()
                else "",
                not_compared(table),
            )
        ],
        data=table.drop(columns="parent"),
        heads={"Against": "Reference"},
    )


def not_compared(log: pd.DataFrame) -> str:
    """A table's note on why some runs of the `log` have no ΔOFV; empty if all have one."""
    reasons = log[log["note"] != ""].groupby("note", sort=False)["run"].agg(", ".join)
    why = "; ".join(f"{note} ({names})" for note, names in reasons.items())
    return f"{cells.NOT_COMPARED}: not comparable, because {why}." if why else ""


@as_blocks
def tree(project: Project) -> list[Block]:
    """A tree diagram of the runs, which shows the run that each was based on."""
    rows = run_log.tree(project.log)
    if rows["parent"].isna().all():
        how = "PsN's “Based on” comment, bbr's YAML file or the setting based_on names it."
        return [
            Notice("Not shown: tree of runs", "No run had its parent among these runs."),
            Hint(f"A tree needs each run's parent. {how}"),
        ]
    starts = range(0, len(rows), _ROWS_OF_A_TREE)
    return with_introduction(
        "the sequence of the model development",
        (
            Figure(
                f"run-tree-{n}",
                plots.run_tree(rows, first=first, most=_ROWS_OF_A_TREE),
                f"Model development tree{part_of(n, len(starts))}.",
                "Each run is joined to its parent run. ΔOFV: change in objective function value "
                "from the parent run, where comparable. Filled circles: successful minimisation.",
            )
            for n, first in enumerate(starts, start=1)
        ),
    )


@section("parameters side by side")
def parameters(project: Project) -> Iterator[Block]:
    """A table of the base and final runs' estimates, with the change in each variance."""
    pair = project.pair
    rows, tables = base_and_final.matched(pair), {h: estimates(run) for h, run in pair.items()}
    texts = {
        heading: sentences(estimation_outcome(run), *implausible_estimates(run), unit_warning(run))
        for heading, run in pair.items()
    }
    states = [part for h, text in texts.items() for part in (" ", Strong(f"{h}. "), text)]
    if len(set(texts.values())) == 1:
        states = [f" For both models, {in_sentence(next(iter(texts.values())))}"]
    yield Paragraph(
        ["The parameter estimates are compared in ", Ref("tbl-parameters"), ".", *states]
    )
    paired = cells.paired_parameters(rows, tables)
    for side, run in zip(("base", "final"), pair.values(), strict=True):
        if (column := f"Meaning, {side}") in paired:
            paired[column] = [_with_reference_in_words(run, text) for text in paired[column]]
    values = {
        f"{side}_{column}": table[column].reindex(rows[side]).to_numpy()
        for side, table in zip(("base", "final"), tables.values(), strict=True)
        for column in ("value", "rse")
    }
    yield Table(
        "parameters",
        paired,
        _caption("Parameter estimates", project),
        notes=[
            sentences(
                "Relative standard errors are given in parentheses. Typical values refer to each "
                "model's own reference values of its covariates. Change: relative change in the "
                "variance from the base to the final model.",
                "† Untransformed." if any(t["note"].any() for t in tables.values()) else "",
            )
        ],
        align=alignment(paired, left=("Parameter", "Meaning, base", "Meaning, final")),
        groups=rows["panel"].map(PANELS).tolist(),
        data=rows.assign(**values),
        row_labels=[relabelled(project.final, title) for title in paired["Parameter"]],
        heads={"Meaning, base": "Note, base", "Meaning, final": "Note, final"} | PANEL_WORDING,
    )


def _with_reference_in_words(run: Run, text: str) -> str:
    """Turn "reference WT 70" into "reference: 70 kg", if the covariate has a unit."""
    found = re.fullmatch(r"reference (\w+) ([\d.]+)", text)
    unit = found and run.settings.column(found[1]).unit
    return f"reference: {found[2]} {unit}" if found and unit else text


@section("fits side by side")
def fits(project: Project) -> Iterator[Block]:
    """Goodness-of-fit plots of the base and final runs side by side, for each endpoint."""
    for endpoints in base_and_final.shared_endpoints(project.pair):
        yield from with_introduction(
            "the goodness of fit of both models", _fit_figures(project, endpoints)
        )


@section("random effects side by side")
def effects(project: Project) -> list[Block]:
    """The EBEs of the base and final runs against each covariate of the final model."""
    figures = [
        Figure(
            f"eta-covariate-{n}",
            plots.effects(replace(found, x_label=name))
            if isinstance(found, Scatter)
            else plots.boxes(found),
            _caption(
                f"Individual random effects versus {in_sentence(name.partition(' (')[0])}", project
            ),
            f"Points: subjects. {SMOOTHER}"
            if isinstance(found, Scatter)
            else "Boxes: median and quartiles. n: number of subjects.",
            data=found.points if isinstance(found, Scatter) else found.boxes,
        )
        for n, (name, found) in enumerate(base_and_final.effects(project.pair), start=1)
    ]
    has_any = covariates(project.final).in_model
    lack = "The two models had no random effect or covariate in common."
    none = Paragraph(lack if has_any else "The final model contained no covariate effects.")
    what = "the random effects of both models versus the covariates of the final model"
    return with_introduction(what, figures) or [none]


@section("predictive checks side by side")
def checks(project: Project) -> Iterator[Block]:
    """The VPCs of the base and final runs on the same axes, for each endpoint."""
    for endpoints in base_and_final.shared_endpoints(project.pair):
        both, each = base_and_final.checks(project.pair, endpoints)
        log_y = both.prefers_log_axis
        made = {heading: _vpc_method_note(one) for heading, one in each.items()}
        shared = set(made.values()) if len(set(made.values())) == 1 else None
        figure = Figure(
            file_name("vpc", list(endpoints.values())[-1]),
            without_footnote(plots.vpc(both, log_y=log_y)),
            _caption(f"{both.title}{', log scale' if log_y else ''}", project),
            sentences(
                f"Dashed lines: observed {listed(both.percentile_names)} percentiles. Shaded "
                f"areas: their {plain(both.ci)}% prediction intervals.",
                "Prediction correction used each model's own predictions."
                if both.corrected
                else "",
                *(shared or (f"{heading}. {how}" for heading, how in made.items())),
                UNVERIFIED if any(one.origin.unverified for one in each.values()) else "",
            ),
            data=both.exported,
        )
        yield from with_introduction("the visual predictive checks of both models", [figure])


def _vpc_method_note(check: Vpc) -> str:
    """A caption's sentences on the replicates and bins of one VPC."""
    n_bins = len(check.bands) // len(check.percentiles)
    return sentences(
        f"Based on {check.replicates}.",
        "" if check.is_binless else describe_bins(check.options, n_bins),
        *check.notes,
    )


def _fit_figures(project: Project, endpoints: dict[str, Endpoint]) -> Iterator[Block]:
    observed = base_and_final.observed_in(project.pair, endpoints)
    *_, endpoint = endpoints.values()
    of = f" of {in_sentence(endpoint.title)}" if endpoint.key else ""
    left_out = sentences(*dict.fromkeys(each.left_out for each in observed.values()))
    found = base_and_final.agreement(observed)
    n_hidden = max(each.n_not_positive("PRED", "IPRED") for each in observed.values())
    yield Figure(
        file_name("predictions", endpoint),
        plots.agreement(found),
        _caption(
            f"Observations{of} versus predictions{', log scale' if found.log else ''}", project
        ),
        sentences(
            f"Solid line: identity. {SMOOTHER}",
            "PRED: population prediction; IPRED: individual prediction.",
            hidden_on_log_axis(n_hidden) if found.log else "",
            left_out,
        ),
        data=found.points,
    )
    found = base_and_final.residuals(observed, project.final)
    yield Figure(
        file_name("residuals", endpoint),
        plots.effects(found, same_y=True),
        _caption(f"{found.y_label}{of} versus population prediction and time", project),
        sentences(SMOOTHER, left_out),
        data=found.points,
    )


def _caption(text: str, project: Project) -> str:
    return f"{text} (base model: {project.base.title}; final model: {project.final.title})."
