"""What each result shows of itself in Jupyter, as the blocks of a report.

A result's class has only to inherit from `pkvpc.display.Result`. Without a view here, it shows
each of its data frames and its notes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import pandas as pd

from pkvpc.blocks import Block, Bullets, Figure, Notice, Paragraph, Strong, Table, Verbatim
from pkvpc.errors import PkvpcError
from pkvpc.formatting import capitalised, counted, plain, sentences

if TYPE_CHECKING:
    from pkvpc.evaluation.case_influence import CaseInfluence
    from pkvpc.evaluation.covariate_screen import Screen
    from pkvpc.evaluation.findings.api import DataCheck
    from pkvpc.evaluation.profile_intervals import ProfileIntervals
    from pkvpc.evaluation.resampled_precision import ResampledPrecision
    from pkvpc.evaluation.summary import Summary
    from pkvpc.evaluation.verification.engine_check import Verification
    from pkvpc.nonmem.dataset import Dataset
    from pkvpc.predictive.continuous.result import Vpc
    from pkvpc.predictive.discrete.result import OutcomeCheck
    from pkvpc.response.result import ExposureResponse
    from pkvpc.run.fit import Fit
    from pkvpc.run.from_frame import DataTable
    from pkvpc.run.run import Run
    from pkvpc.run.searches import CovariateSearch
    from pkvpc.simulation.exposure.exposures import Exposures
    from pkvpc.simulation.exposure.forest import Forest
    from pkvpc.simulation.replicates import Simulation
    from pkvpc.simulation.trials.scenarios import SimulatedScenarios
    from pkvpc.simulation.trials.trial import Trials

View = TypeVar("View", bound=Callable[[Any], Iterable[Block]])
_VIEWS: dict[str, Callable[[Any], Iterable[Block]]] = {}
_PREVIEW = 10  # rows of a long frame
_MOST_ROWS = 60


def view(value: object) -> Iterable[Block]:
    """Return the blocks that show a block, a section's list of blocks, or a result."""
    if isinstance(value, Block):
        return [value]
    if isinstance(value, list):
        return value
    # By name, so that showing one result does not import all the others.
    names = (kind.__name__ for kind in type(value).__mro__)
    return next((_VIEWS[name] for name in names if name in _VIEWS), _attributes)(value)


def _view_of(*classes: str) -> Callable[[View], View]:
    def register(function: View) -> View:
        _VIEWS.update(dict.fromkeys(classes, function))
        return function

    return register


def _frame(frame: pd.DataFrame, caption: str = "", *, most: int = _MOST_ROWS) -> Table:
    """Make a table of the first rows of a frame, with its numbers rounded."""

    def cell(value: object) -> str:
        if isinstance(value, float):
            return (
                "" if pd.isna(value) else plain(value if value % 1 == 0 else float(f"{value:.4g}"))
            )
        return "" if value is None else str(value)

    rows = (frame.reset_index() if frame.index.name else frame).head(most)
    align = "".join("r" if kind.kind in "iuf" else "l" for kind in rows.dtypes)
    notes = [f"The first {most} of {len(frame):,} rows are shown."] if len(frame) > most else []
    return Table("", rows.astype(object).map(cell), caption, notes, align)


def _cells(cells: pd.DataFrame, caption: str = "") -> list[Table]:
    """Make a table of formatted cells, unless there are none."""
    return [Table("", cells, caption)] if len(cells) else []


def _notes(notes: Iterable[str]) -> list[Paragraph]:
    return [Paragraph(note) for note in notes if note]


def _attributes(result: object) -> Iterator[Block]:
    yield Paragraph(Strong(type(result).__name__))
    for name, value in vars(result).items():
        if isinstance(value, pd.DataFrame) and len(value) and not name.startswith("_"):
            yield _frame(value, name, most=_MOST_ROWS if len(value) <= _MOST_ROWS else _PREVIEW)
    yield from _notes(getattr(result, "notes", ()))


def _status(result: Summary | Fit) -> str:
    counts = ""
    if result.n_subjects is not None and result.n_observations is not None:
        counts = (
            f"{counted(result.n_observations, 'observation')} from "
            f"{counted(result.n_subjects, 'subject')}."
        )
    ended = f"Minimisation: {result.minimization}. Covariance step: {result.covariance}."
    return sentences(
        f"{capitalised(result.status)}.",
        counts,
        ended if result.minimization != "none" else "",
        ""
        if result.ofv is None
        else f"OFV {sentences(f'{result.ofv:.3f}', result.ofv_note).rstrip('.')}.",
    )


@_view_of("Summary")
def _summary(result: Summary) -> Iterator[Block]:
    from pkvpc.tables.cells import alignment
    from pkvpc.tables.parameters import parameters

    title = result.run if result.run.lower().startswith("run") else f"Run {result.run}"
    yield Paragraph([Strong(f"{title}. "), _status(result)])
    if result.message and result.minimization != "successful":
        yield Verbatim(result.message)
    if len(result.parameters):
        cells = parameters(result.parameters, result.resampled)
        remarks = result.parameters[["note", "remark"]].fillna("").items()
        notes = [
            f"{mark} {text}"
            for mark, (_, texts) in zip("†‡", remarks, strict=True)
            for text in texts.unique()
            if text
        ]
        align = alignment(cells, left=("Parameter", "Description", "Index", "Meaning"))
        yield Table("", cells, "", notes, align)
    if result.flags:
        yield Paragraph(Strong("Flags"))
        yield Bullets(result.flags)
    else:
        yield Paragraph("No flags.")


@_view_of("Run")
def _run(run: Run) -> Iterator[Block]:
    """Show what is read from the files; the flags of a summary would need the engine."""
    from pkvpc.evaluation.parameters import parameters_if_known
    from pkvpc.tables.parameters import parameters

    yield Paragraph([Strong(f"{run.heading}. "), _status(run.fit)])
    if (table := parameters_if_known(run)) is not None:
        yield from _cells(parameters(table).drop(columns="Description", errors="ignore"))
    yield from (Notice("Files that differ", each, "warning") for each in run.mismatches)


@_view_of("Fit")
def _fit(fit: Fit) -> Iterator[Block]:
    yield Paragraph(_status(fit))
    if fit.estimates is not None:
        yield _frame(fit.estimates.rename_axis("name"))
    yield from _notes(fit.warnings)


@_view_of("Verification")
def _verification(result: Verification) -> Iterator[Block]:
    from pkvpc.tables import engine

    yield Paragraph([Strong(f"Engine check: {result.verdict}. "), result.summary])
    if result.checks:
        yield from _cells(engine.checks(result))


def _check(result: Vpc | OutcomeCheck, figure: Figure) -> Iterator[Block]:
    yield Paragraph(result.heading)
    yield figure
    yield _frame(result.table)
    yield from _notes([*result.notes, *result.hints])


@_view_of("Vpc")
def _vpc(result: Vpc) -> Iterator[Block]:
    from pkvpc import plots

    return _check(result, Figure("", plots.vpc(result), ""))


@_view_of("OutcomeCheck")
def _outcome_check(result: OutcomeCheck) -> Iterator[Block]:
    from pkvpc.plots import outcomes

    return _check(result, Figure("", outcomes.check(result), ""))


@_view_of("Simulation")
def _simulation(result: Simulation) -> Iterator[Block]:
    """Show the size of a simulation, whose replicates are made only when they are asked for."""
    from pkvpc.tables.estimation import facts

    sizes = {
        "Replicates": f"{result.n:,}",
        "Seed": result.seed,
        "Subjects": f"{result.records['subject'].nunique():,}",
        "Simulated records": f"{len(result.rows):,}",
        "Variables": ", ".join(result.variables),
        "Engine check": result.verification.verdict,
    }
    yield Table(
        "",
        facts(sizes, ("Simulation", "")),
        "",
        ["The values are in dv, pred, etas and frames()."],
        "ll",
    )


@_view_of("Screen")
def _screen(result: Screen) -> Iterator[Block]:
    yield Paragraph(
        f"Covariate screen: {counted(result.n_tests, 'test')}, with "
        f"{counted(len(result.findings), 'finding')}."
    )
    if len(result.tests):
        yield _frame(result.tests.sort_values("p"), most=20)


@_view_of("ResampledPrecision")
def _precision(result: ResampledPrecision) -> Iterator[Block]:
    counts = ", ".join(f"{n:,} {what}" for what, n in result.counts.items() if n)
    yield Paragraph(
        sentences(f"{result.title} by {result.resamples.made_by}: {counts}.", result.shortfall)
    )
    yield _frame(result.table.rename_axis(result.table.index.name or "name"))


@_view_of("ProfileIntervals")
def _profiles(result: ProfileIntervals) -> Iterator[Block]:
    yield Paragraph(f"Likelihood profiles by {result.profiles.made_by}, with 95% intervals.")
    yield _frame(result.table[["label", "estimate", "lower", "upper"]])


@_view_of("CaseInfluence")
def _case_deletion(result: CaseInfluence) -> Iterator[Block]:
    yield Paragraph(f"Case deletion by {result.deletions.made_by}.")
    yield _frame(result.table.drop(columns="case"), "The range of each estimate.")
    yield replace(
        _frame(result.highest, f"The most influential {result.noun}s."),
        subject_level=not result.deletions.has_only_groups,
    )


@_view_of("CovariateSearch")
def _search(result: CovariateSearch) -> Iterator[Block]:
    from pkvpc.tables.resampling import steps

    yield Paragraph(
        f"Covariate search by {result.made_by}: OFV {result.base_ofv:.3f} to "
        f"{result.final_ofv:.3f}."
    )
    yield from _cells(steps(result))
    if result.effects:
        yield Paragraph(Strong("Final model"))
        yield Bullets(result.effects)
    yield from _notes(result.notes)


@_view_of("Forest")
def _forest(result: Forest) -> Iterator[Block]:
    rows = result.table[["quantity", "label", "estimate", "median", "lower", "upper"]]
    labels = [
        each.marked(label) for each, label in zip(result.extrapolations, rows["label"], strict=True)
    ]
    names = list(map(result.label, result.table["kind"], rows["quantity"]))
    rows = rows.assign(quantity=names, label=labels)
    yield _frame(rows, "Ratios to the reference subject.", most=len(rows))
    yield from _notes(result.notes)


@_view_of("Exposures")
def _exposures(result: Exposures) -> Iterator[Block]:
    from pkvpc.tables.dosing import exposures

    measures = result.labelled(result.own_auc_label)
    yield from _cells(
        exposures(result.by_dose, measures).rename(columns={"level": "Dose"}),
        "Individual exposures by dose.",
    )
    yield from _notes(result.notes)


@_view_of("ExposureResponse")
def _response(result: ExposureResponse) -> Iterable[Block]:
    from pkvpc.sections import exposure_response

    return exposure_response.relationship(result)


@_view_of("SimulatedScenarios", "SimulatedPopulations")
def _scenarios(result: SimulatedScenarios) -> Iterable[Block]:
    from pkvpc.sections import scenarios

    return [*scenarios.exposures(result), *scenarios.targets(result)]


@_view_of("Trials")
def _trials(result: Trials) -> Iterable[Block]:
    from pkvpc.sections import trials

    return (trials.power if len(result.power) else trials.estimates)(result)


@_view_of("DataCheck")
def _data_check(result: DataCheck) -> Iterable[Block]:
    from pkvpc.sections.data_review.findings import findings_of

    return findings_of(result)


@_view_of("DataTable", "Dataset")
def _data(result: DataTable | Dataset) -> Iterator[Block]:
    records = result.records
    subjects = records["subject" if "subject" in records else "ID"].nunique()
    yield Paragraph(
        f"A data set of {counted(len(records), 'record')} from {counted(subjects, 'subject')}."
    )
    yield _frame(records, most=_PREVIEW)
    yield from _notes(getattr(result, "notes", ()))


class _Reports(Protocol):
    """What is shown of `pkvpc.reporting.batch.Reports`, which is in a layer above this one."""

    index: Path
    documents: Mapping[str, tuple[Path, ...]]
    failed: Mapping[str, PkvpcError]


@_view_of("Reports")
def _reports(result: _Reports) -> Iterator[Block]:
    yield Paragraph(
        f"Reports of {counted(len(result.documents), 'run')}, listed in {result.index}."
    )
    rows = [(run, ", ".join(map(str, paths))) for run, paths in result.documents.items()]
    yield from _cells(pd.DataFrame(rows, columns=["Run", "Documents"]))
    for run, error in result.failed.items():
        yield Notice(f"No report of {run}", error.brief, "warning")
