"""The title page and the synopsis of an analysis report."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from pkvpc import plots
from pkvpc.analyses.population import PopulationAnalysis
from pkvpc.blocks import Block, Figure, Inline, Paragraph, Ref, Table, TitlePage
from pkvpc.errors import REFUSALS
from pkvpc.evaluation.explain.description import describe_model, structure_sentence
from pkvpc.evaluation.flags import status_sentence
from pkvpc.evaluation.studies import study_samples
from pkvpc.evaluation.verification.engine_check import engine_doubt
from pkvpc.formatting import capitalised, counted, in_sentence, listed, sentences
from pkvpc.run.run import Run
from pkvpc.sections import front
from pkvpc.sections.checks import main_check
from pkvpc.sections.common import as_blocks, caption, section
from pkvpc.sections.dosing import FIXED_NOTE, exposure_note, reported_forest
from pkvpc.sections.estimates import main_parameters
from pkvpc.simulation.extrapolation import footnote
from pkvpc.version import __version__

_KIND = "Population analysis report"
_MOST_ENDPOINTS = 3  # that the sentence on the data names
_MOST_FOREST_ROWS = 16  # that fit on a page with the VPC


def title_page(project: PopulationAnalysis) -> TitlePage:
    """The title page, which is about the compound and names no run."""
    page = front.title_page(replace(project, run=None), kind=_KIND)
    run = project.final
    title = run.name if run.title == run.name else capitalised(run.title)
    facts = {"Final model": title, "Made with": f"pkvpc {__version__}"}
    return replace(page, facts={**page.facts, **facts})


@section("summary of the data")
def data_summary(project: PopulationAnalysis) -> Iterator[Block]:
    """A sentence on the numbers of observations, subjects and studies in the analysis."""
    yield Paragraph(data_sentence(project.final))


def data_sentence(run: Run) -> str:
    """Say how many observations of each endpoint were analysed, from how many subjects."""
    counts = {endpoint.title: study_samples(run, endpoint) for endpoint in run.endpoints}
    observations = [
        counted(int(rows["observations"].iloc[-1]), "observation")
        + (f" ({in_sentence(title)})" if len(counts) > 1 else "")
        for title, rows in counts.items()
    ]
    if len(counts) > _MOST_ENDPOINTS:
        total = sum(int(rows["observations"].iloc[-1]) for rows in counts.values())
        observations = [f"{total:,} observations of {len(counts)} endpoints"]
    n_studies = len({study for rows in counts.values() for study in rows["study"][:-1]})
    records = run.dataset.records
    n_subjects = records.loc[records["MDV"] == 0, "subject"].nunique()
    return (
        f"The analysis included {listed(observations) or 'no observations'} from "
        f"{counted(n_subjects, 'subject')}{f' in {n_studies} studies' if n_studies > 1 else ''}."
    )


@as_blocks
def results_summary(project: PopulationAnalysis) -> Iterator[Block]:
    """The final model in words, all its parameters, and its main VPC and forest plot."""
    run = project.final
    yield from front.mismatches(run)
    yield from _model_summary(run)
    estimates = main_parameters(run, most=len(run.declared), with_equations=True)
    check, forests = main_check(project), list[Figure]()
    with suppress(*REFUSALS):  # the chapter on the final model says why there is none
        forests += _main_forest(run)
    pointers: list[Inline] = []
    for table in (block for block in estimates if isinstance(block, Table)):
        pointers += ["The parameter estimates are given in ", Ref(table.target), ". "]
    if check:
        pointers += [Ref(check.target), " shows the main visual predictive check (VPC). "]
    for forest in forests:
        pointers += [Ref(forest.target), " shows the size of the covariate effects."]
    if pointers:
        yield Paragraph(pointers)
    yield from (*estimates, *filter(None, [check]), *forests)


@section("summary of the model")
def _model_summary(run: Run) -> Iterator[Block]:
    yield Paragraph(sentences(structure_sentence(run), *describe_model(run)))
    caveats = sentences(
        status_sentence(run) if run.fit.minimization != "successful" else "",
        engine_doubt(run),
    )
    if caveats:
        yield Paragraph(caveats)


def _main_forest(run: Run) -> Iterator[Figure]:
    """The forest plot of the first measure of exposure, or else of the first parameter."""
    result = reported_forest(run)
    table = result.table.sort_values("kind", kind="stable")  # exposures before parameters
    if table.empty:
        return
    kind, quantity = table.iloc[0][["kind", "quantity"]]
    rows = table[(table["kind"] == kind) & (table["quantity"] == quantity)]
    if len(rows) > _MOST_FOREST_ROWS:
        return
    limits = result.options.limits
    yield Figure(
        "forest-summary",
        plots.forest(result, kind, rows=rows.index),
        caption(f"Covariate effects on {result.label(kind, quantity)}", run),
        sentences(
            f"Ratios to a reference subject with {result.subject}.",
            exposure_note(result, auc_only=quantity == "AUC") if kind == "exposure" else "",
            FIXED_NOTE if result.has_draws and rows["fixed"].any() else "",
            f"Points and lines: median and {result.options.ci:g}% {result.draws.interval} interval."
            if result.draws is not None
            else "",
            f"Shaded: {limits[0]:.2f} to {limits[1]:.2f}." if limits else "",
            footnote([result.beyond_data(rows)]),
        ),
        data=rows.drop(columns="kind"),
    )
