"""The title page and the one-page summary."""

from collections.abc import Iterator

from pkvpc.analyses.single_run import Analysis
from pkvpc.blocks import Block, Bullets, Hint, Notice, Paragraph, Ref, Strong, TitlePage
from pkvpc.errors import REFUSALS, Brief, SettingsError, finding_of
from pkvpc.evaluation.explain.description import describe_covariates, structure_sentence
from pkvpc.evaluation.flags import flags, outcome_sentences
from pkvpc.evaluation.verification.engine_check import engine_doubt, verify
from pkvpc.formatting import counted, sentences
from pkvpc.run.run import Run
from pkvpc.sections.checks import main_check
from pkvpc.sections.common import as_blocks
from pkvpc.sections.estimates import main_parameters
from pkvpc.sections.outcomes import endpoint_summary

_PAGE_LINES = 43  # lines of text on the summary's page
_FIGURE_LINES = 20
_TABLE_FRAME_LINES = 6  # a table's caption, headings and note
_CHARACTERS_PER_LINE = 90


def title_page(analysis: Analysis, *, kind: str) -> TitlePage:
    """The title page, with the sponsor, compound, study and author from the settings.

    `kind` is the type of report, such as ``Model evaluation report``.
    """
    run, settings = analysis.run, analysis.settings
    of_run, heading = (run.title, run.heading) if run else ("", "")
    facts = {
        "Sponsor": settings.sponsor,
        "Compound": settings.compound,
        "Study": settings.study,
        f"{run.made_by} run" if run else "": run and run.name,
        "Problem title": run and run.streams.ran and run.problem.title,
        "Author": settings.author,
        "Version": settings.report_version,
    }
    return TitlePage(
        title=settings.title or kind,
        subtitle=kind if settings.title else heading,
        facts={name: str(value) for name, value in facts.items() if value},
        header=" · ".join(filter(None, [settings.compound, kind, of_run])),
        signatures=settings.signatures,
    )


@as_blocks
def mismatches(run: Run | None) -> list[Block]:
    """A warning box if the run's control stream, data and output do not match; else nothing."""
    if run is None or not run.mismatches:
        return []
    findings = " ".join(map(finding_of, run.mismatches))
    remedies = [Hint(each.remedy) for each in run.mismatches if isinstance(each, Brief)]
    title = "The run's files do not belong together"
    if run.mismatches == (run.streams.note,) and not run.conflict:
        title = "The control stream was edited after the run"
    return [Notice(title, findings, "warning"), *remedies]


@as_blocks
def summary(analysis: Analysis) -> Iterator[Block]:
    """The one-page summary: model, data, status, main estimates, main VPC and raised flags.

    The table and the figure give way to links where the text leaves them too little room.
    """
    run, figure = analysis.run, main_check(analysis)
    if run is None:
        raise SettingsError("The summary needs a run.", remedy="Give one, or use the vpc template.")
    yield from mismatches(run)
    opening = sentences(
        overview(run, endpoint_summary(analysis.checks.discrete)), engine_doubt(run)
    )
    yield Paragraph(opening)
    raised = [
        finding_of(each) for each in flags(run, engine=verify(run)) if each not in run.mismatches
    ]
    texts = [opening, *raised, *run.mismatches, *run.mismatches[:1]]
    free_lines = _PAGE_LINES - sum(len(text) // _CHARACTERS_PER_LINE + 1 for text in texts)
    drawn = figure and free_lines >= _FIGURE_LINES + 2  # 2 for the link to the estimates
    free_lines -= _TABLE_FRAME_LINES + (_FIGURE_LINES if drawn else 2)
    if run.fit.step:
        yield from (
            main_parameters(run, most=free_lines)
            if free_lines >= 2
            else [_link_to_section("estimates", "parameters")]
        )
    if not (analysis.checks.vpcs or analysis.checks.discrete):
        yield Paragraph(["No visual predictive check was performed (", Ref("sec-vpc"), ")."])
    else:
        yield figure if figure and drawn else _link_to_section("visual predictive checks", "vpc")
    if raised:
        yield Paragraph([Strong("Findings flagged for review"), " (", Ref("tbl-flags"), "):"])
        yield Bullets(raised)
    else:
        other = "other " if run.mismatches else ""
        yield Paragraph([f"No {other}diagnostic criterion was flagged (", Ref("tbl-flags"), ")."])


def _link_to_section(what: str, name: str) -> Paragraph:
    return Paragraph([f"The {what} are presented in ", Ref(f"sec-{name}"), "."])


def overview(run: Run, outcomes: str = "") -> str:
    """A few sentences on the data, the model and its covariate effects, and the estimation.

    `outcomes` is a sentence on any discrete endpoints, which follows that on the data.
    """
    return sentences(*data_and_model(run, outcomes), outcome(run))


def data_and_model(run: Run, outcomes: str = "") -> list[str]:
    """The sentences of the `overview` on the data and the model."""
    counts = run.counts
    try:
        model = [structure_sentence(run), *describe_covariates(run)]
    except REFUSALS:
        model = []
    data = ""
    if counts and counts.n_observations is not None and counts.n_subjects is not None:
        data = (
            f"The analysis included {counted(counts.n_observations, 'observation')} from "
            f"{counted(counts.n_subjects, 'subject')}."
        )
    return [data, outcomes, *model]


def outcome(run: Run) -> str:
    """The sentences of the `overview` on how the estimation ended, with the OFV."""
    step = run.fit.step
    return sentences(
        outcome_sentences(run),
        f"The objective function value was {step.ofv:.3f} ({step.method.label})."
        if step and step.ofv is not None
        else "",
    )
