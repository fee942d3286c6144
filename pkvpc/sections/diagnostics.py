"""Sections for a quick look at one run: the main figures, and the change from its parent."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import pandas as pd

from pkvpc import plots
from pkvpc.analyses.base_and_final import matched
from pkvpc.analyses.quick_look import QuickLook
from pkvpc.analyses.single_run import Analysis
from pkvpc.blocks import Block, Bullets, Figure, Heading, Notice, Paragraph, Strong, Table
from pkvpc.errors import REFUSALS, finding_of
from pkvpc.evaluation import individual_fits as fits
from pkvpc.evaluation.explain.parameter_words import parameter_words
from pkvpc.evaluation.goodness_of_fit import Observations
from pkvpc.evaluation.labels import relabelled
from pkvpc.evaluation.lineage import find_parent, run_record
from pkvpc.evaluation.parameters import parameters
from pkvpc.evaluation.run_log import compare
from pkvpc.evaluation.verification.engine_check import engine_doubt
from pkvpc.formatting import counted, listed, p_value, sentences
from pkvpc.run.run import Run
from pkvpc.sections import fit, front
from pkvpc.sections.common import as_blocks, caption, each_endpoint, file_name, section
from pkvpc.sections.estimates import main_parameters
from pkvpc.sections.individuals import RANKED_BY, fits_note, require_fits
from pkvpc.sections.random_effects import eta_overview
from pkvpc.sections.screen import covariate_screen
from pkvpc.tables import parameters as parameter_cells
from pkvpc.tables.cells import cells
from pkvpc.tables.unprinted_parameters import is_idle

_WORST = 6  # subjects


def quick_look(analysis: Analysis) -> QuickLook:
    """Limit an analysis that has just been opened to each endpoint's main predictive check."""
    return QuickLook(**vars(analysis))


@section("run status")
def status(look: QuickLook) -> Iterator[Block]:
    """How the run ended, how it differs from the run that it was based on, and its flags."""
    run = look.run
    assert run
    yield from front.mismatches(run)
    if description := run_record(run).description:
        yield Paragraph(Strong(description))
    yield Paragraph(sentences(front.outcome(run), engine_doubt(run)))
    yield from _change_from_parent(run)
    raised = [finding_of(each) for each in look.flags if each not in run.mismatches]
    other = "other " if run.mismatches else ""
    yield Paragraph(Strong("Flags") if raised else f"No {other}diagnostic criterion was flagged.")
    if raised:
        yield Bullets(raised)
    yield Paragraph(sentences(*front.data_and_model(run)))


def _change_from_parent(run: Run) -> Iterator[Block]:
    if not (name := run_record(run).based_on):
        return
    if not (parent := find_parent(run)):
        yield Paragraph(f"The run was based on {name}, which could not be read beside it.")
        return
    row = compare([parent, run]).iloc[1]
    if row["note"] or pd.isna(row["delta_ofv"]):
        why = f", because {row['note']}" if row["note"] else ""
        yield Paragraph(f"The OFV was not comparable with that of the parent, {parent.title}{why}.")
    else:
        df = int(row["delta_df"]) if pd.notna(row["delta_df"]) else None
        more = f"{abs(df or 0)} {'more' if df and df > 0 else 'fewer'}" if df else "as many"
        noun = "parameter" if df in (1, -1) else "parameters"
        test = f" ({p_value(row['p'], 'p')})" if pd.notna(row["p"]) else ""
        size = "" if df is None else f", with {more} estimated {noun}"
        change = Strong(f"ΔOFV {row['delta_ofv']:+z.2f}".replace("-", "−"))
        yield Paragraph([change, f" from the parent, {parent.title}{size}{test}."])
    if parent.mismatches:
        title = f"The files of the parent, {parent.title}, do not belong together"
        yield Notice(title, " ".join(map(finding_of, parent.mismatches)), "warning")


@section("parameter estimates")
def estimates(run: Run) -> Iterator[Block]:
    """A table of all estimates with shrinkage, and beside each that of the run's parent."""
    whole = parameters(run)
    for block in main_parameters(run, most=len(whole)):
        if not isinstance(block, Table):
            yield block
            continue
        more, notes = _from_parent(run)
        if whole["shrinkage"].notna().any():
            more = {"Shrinkage (%)": cells(whole["shrinkage"], "{:.1f}"), **more}
            notes.insert(0, "Shrinkage is on the SD scale.")
        yield replace(
            block,
            name="parameters",
            cells=block.cells.assign(**{head: list(column) for head, column in more.items()}),
            align=block.align + "r" * len(more),
            notes=[*block.notes, *filter(None, [sentences(*notes)])],
            heads={**block.heads, "Explanation": None},
        )


def _from_parent(run: Run) -> tuple[dict[str, Iterable[str]], list[str]]:
    """The columns with the parent's estimates and the change from them, and their notes."""
    try:
        if not (parent := find_parent(run)):
            return {}, []
        links = matched({"parent": parent, "run": run})
    except REFUSALS:
        return {}, []
    new, old = parameters(run), parameters(parent).join(parameter_words(parent))
    names = links.dropna(subset="final").set_index("final")["base"].reindex(new.index)
    printed = parameter_cells.parameters(old).set_axis(old.index)["Estimate"].reindex(names)
    before = old.reindex(names).set_axis(new.index)
    kinds = ["scale", "unit", "note"]
    is_alike = (before[kinds].fillna("") == new[kinds].fillna("")).all(axis="columns")
    value = before["value"].where(is_alike & (before["value"] != 0))
    change = 100 * (new["value"] - value) / value.abs()
    unmatched = links[links["final"].isna() & ~links["base"].isin(old.index[is_idle(old)])]
    gone = [relabelled(parent, title) for title in unmatched["title"]]
    return {"Parent": printed.fillna("–"), "Change (%)": cells(change, "{:+z.1f}")}, [
        f"Parent: estimate in {parent.title}, matched by label or by role in the code. "
        "–: no match. A change is given where the scale and unit were the same; typical values "
        "refer to each model's own reference values of its covariates.",
        f"Only in the parent: {listed(gone)}." if gone else "",
    ]


@section("goodness of fit")
def goodness_of_fit(run: Run) -> Iterator[Block]:
    """Observations against predictions on linear and log axes, and the residuals."""
    return _pictures(each_endpoint(run, "goodness of fit", _fit_figures))


def _fit_figures(run: Run, observed: Observations) -> Iterator[Block]:
    yield from fit.agreement_figures(run, observed)
    yield from fit.residual_figures(run, observed)


@as_blocks
def random_effects(run: Run) -> list[Block]:
    """The distributions and correlations of the EBEs, and their screen against the covariates."""
    shown = eta_overview(run)
    has_any = any(isinstance(block, Figure) for block in shown)
    return list(_pictures([*shown, *(covariate_screen(run) if has_any else ())]))


@section("worst fitted subjects")
def worst_subjects(run: Run) -> Iterator[Block]:
    """The individual fits of the subjects with the largest residuals."""
    if run.settings.shows_subjects:
        yield from _pictures(each_endpoint(run, "worst fitted subjects", _worst))


def _worst(run: Run, observed: Observations) -> Iterator[Block]:
    require_fits(run, observed)
    residual = observed.require("IWRES", "CWRES", "WRES")[0]
    titles = fits.ranked_subjects(observed, residual=residual, each=_WORST)["worst"][::-1]
    if titles.empty:
        yield Notice("Not shown: worst fitted subjects", "There were too few subjects to rank.")
        return
    result = fits.individuals(run, observed, titles)
    whose = f"Individual fits of the {counted(len(titles), 'worst fitted subject')}"
    yield Figure(
        file_name("worst-subjects", observed.endpoint),
        plots.individuals(result),
        caption(whose, run, observed.endpoint),
        sentences(f"{RANKED_BY} {residual}, the worst first.", fits_note(run, result, observed)),
        data=result.points,
        subject_level=True,
    )


def _pictures(blocks: Iterable[Block]) -> Iterator[Block]:
    """Leave out the sentences that only lead the reader of a report to a figure."""
    for block in blocks:
        if isinstance(block, Heading):
            yield replace(block, level=2)
        elif not isinstance(block, Paragraph) or isinstance(block.text, str):
            yield block
