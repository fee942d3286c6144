"""The chapter on model development: the key runs, the base model and the covariate search."""

from collections.abc import Iterator

from pkvpc.analyses.population import PopulationAnalysis
from pkvpc.blocks import Block, Hint, Paragraph, Ref, Table
from pkvpc.evaluation.explain.description import describe_model, structure_phrase
from pkvpc.formatting import capitalised, sentences
from pkvpc.run.discovery import has_ofv
from pkvpc.sections import comparison, resampling
from pkvpc.sections.analysis.reuse import prefixed
from pkvpc.sections.common import as_blocks, caption, section
from pkvpc.sections.estimates import parameters
from pkvpc.tables import comparison as cells
from pkvpc.tables.cells import alignment


@as_blocks
def key_runs(project: PopulationAnalysis) -> Iterator[Block]:
    """The log of the key runs and the tree of all runs; nothing for a single run."""
    if len(project.runs) < 2:
        return
    rows = project.log[[run in project.key_runs for run in project.runs]]
    base = f"{project.base.title} was the base model, and " if project.has_base else ""
    yield Paragraph(
        [
            "The key runs of the model development are summarised in ",
            Ref("tbl-key-runs"),
            f". {capitalised(f'{base}{project.final.title}')} was the final model. The full run "
            "log is given in ",
            Ref("sec-run-log"),
            ".",
        ]
    )
    formatted = cells.key_runs(rows)
    yield Table(
        "key-runs",
        formatted,
        "Key runs of the model development.",
        notes=[
            sentences(
                "p: number of estimated parameters; OFV: objective function value; "
                "ΔOFV: difference from the reference run; AIC: Akaike information criterion.",
                comparison.not_compared(rows),
            )
        ],
        align=alignment(
            formatted, left=("Run", "Description", "Reference", "Minimisation", "Covariance step")
        ),
        data=rows.drop(columns="parent"),
    )
    if project.log["parent"].notna().any():
        yield from comparison.tree(project)
    else:
        yield Hint(
            "The settings based_on and description give each run its place in a tree of runs."
        )


@as_blocks
def full_log(project: PopulationAnalysis) -> list[Block]:
    """The log of all runs, with how each ended; nothing for a single run that could be read."""
    return comparison.log(project) if project.runs[1:] or project.unread else []


@section("base model")
def base_model(project: PopulationAnalysis) -> Iterator[Block]:
    """The base model in words, and its estimates; nothing if it is the final model."""
    if project.has_base:
        base = project.base
        structure = f"The base model ({base.title}) was a {structure_phrase(base)}."
        yield Paragraph(sentences(structure, *describe_model(base)))
        yield from parameters(
            base,
            name="base-parameters",
            caption=caption("Parameter estimates of the base model", base),
            resampled=False,
        )


@as_blocks
def base_and_final(project: PopulationAnalysis) -> list[Block]:
    """The estimates, fits and random effects of the base and the final model, side by side."""
    if not project.has_base:
        return []
    parts = (comparison.parameters, comparison.fits, comparison.effects)
    return prefixed("comparison", *(part(project) for part in parts))


@section("covariate search")
def covariate_search(project: PopulationAnalysis) -> Iterator[Block]:
    """The steps of each covariate search, whether or not it ended at the final model."""
    final = project.final
    yield from resampling.search_steps(project.searches, [final, project.base, *project.runs])
    if project.searches and not any(has_ofv(final, each.final_ofv) for each in project.searches):
        ofv = final.fit.step and final.fit.step.ofv
        yield Paragraph(
            f"The final model ({final.title}) differed from the model at the end of the search"
            f"{f'; its OFV was {ofv:.2f}' if ofv else ''}."
        )


@section("models of the covariate search")
def search_candidates(project: PopulationAnalysis) -> Iterator[Block]:
    """Every model that the covariate searches tested."""
    yield from resampling.tested_models(project.searches)
