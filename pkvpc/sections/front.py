"""The title page and the one-page summary."""

import math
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
from pkvpc.sections.page_room import PAGE, ROW, height

_LOW_FIGURE = 2.1  # inches, to which the figure is lowered to make room for the table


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
    opening = sentences(
        overview(run, endpoint_summary(analysis.checks.discrete)), engine_doubt(run)
    )
    above, below = [*mismatches(run), Paragraph(opening)], _findings(run)
    estimates: list[Block] = [_link_to_section("estimates", "parameters")] if run.fit.step else []
    check: Block = _link_to_section("visual predictive checks", "vpc")
    if not (analysis.checks.vpcs or analysis.checks.discrete):
        check = Paragraph(["No visual predictive check was performed (", Ref("sec-vpc"), ")."])
    elif figure and height([*above, *estimates, figure, *below]) <= PAGE:
        check = figure
    if run.fit.step:
        room = PAGE - height([*above, *below])
        table = _longest_table(run, room - height([check]))
        if not table and check is figure and (lower := main_check(analysis, _LOW_FIGURE)):
            table = _longest_table(run, room - height([lower]))
            check = lower if table else check
        estimates = table or estimates
    yield from (*above, *estimates, check, *below)


def _longest_table(run: Run, room: float) -> list[Block]:
    """As many of the main estimates as fit in `room` points; nothing if the fewest do not."""
    most = int(room // ROW)
    while (excess := height(table := main_parameters(run, most=most)) - room) > 0:
        if most <= 0:
            return []
        most = max(most - math.ceil(excess / ROW), 0)
    return table


def _findings(run: Run) -> list[Block]:
    raised = [
        finding_of(each) for each in flags(run, engine=verify(run)) if each not in run.mismatches
    ]
    if raised:
        lead = Paragraph([Strong("Findings flagged for review"), " (", Ref("tbl-flags"), "):"])
        return [lead, Bullets(raised)]
    other = "other " if run.mismatches else ""
    return [Paragraph([f"No {other}diagnostic criterion was flagged (", Ref("tbl-flags"), ")."])]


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
