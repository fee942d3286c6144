"""Write the package that goes with a report."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pkvpc.errors import InputError, PkvpcError, SettingsError, ToolError
from pkvpc.formatting import first_few, listed
from pkvpc.jobs.output import check_folder, publish_folder
from pkvpc.jobs.progress import announce
from pkvpc.jobs.scratch import scratch_folder
from pkvpc.rendering.execute import TemplateError
from pkvpc.rendering.template import Template, read_template
from pkvpc.reporting.report import find_template
from pkvpc.reporting.subject import ReportSubject, find_subject
from pkvpc.run.patterns import find_runs
from pkvpc.run.run import Run, RunLike
from pkvpc.settings.load import merged
from pkvpc.submission import documents, results
from pkvpc.submission.check import lay_out, transport_faults
from pkvpc.submission.collection import CollectedReport, Collection, ReportSources, load_sources
from pkvpc.submission.contents import CONTENTS, DATASETS, RESULTS, STUDY, Contents
from pkvpc.submission.datasets import DataSet
from pkvpc.submission.privacy import Privacy
from pkvpc.submission.staging import Staging
from pkvpc.text import read_text
from pkvpc.version import __version__

KIND = "package"


def package(
    run: RunLike | Sequence[RunLike] | None = None,
    output: Path | str = "package",
    *,
    template: Path | str = "evaluation",
    data: Path | str | None = None,
    sim: Path | str | None = None,
    config: Path | str | None = None,
    settings: Mapping[str, Any] | None = None,
    include: Sequence[Path | str] = (),
) -> Path:
    """Write the data sets, programs, define file and reviewer's guide that go with a report.

    Give the arguments with which `pkvpc.report` made the report; several runs of a template for one
    run get a report each. `include` names further files, such as the script that built the data
    set. The package is written only if its copies give the report's numbers. Returns the study's
    folder within `output`.
    """
    folder, source = Path(output), read_template(find_template(template).absolute())
    check_folder(folder, [f"{STUDY}/{CONTENTS}"], kind=KIND)
    subjects = list(_subjects(source, run, {"data": data, "sim": sim, "config": config}, settings))
    with subjects[-1].redacting(), scratch_folder() as study:
        sources = [load_sources(source, subject) for subject in subjects]
        staging = Staging(study, _privacy(sources))
        collection = Collection(staging, source)
        reports = [collection.add_report(each) for each in sources]
        collection.add_further(map(Path, include))
        collection.write_settings()
        data_sets = {data_set: file.copy.short for file, data_set in collection.data.write()}
        is_final = all(subject.settings.status == "final" for subject in subjects)
        _require_labels(list(data_sets), final=any(s.settings.status == "final" for s in subjects))
        names = [f"{DATASETS}/{each.name}" for each in data_sets]
        if faults := transport_faults(study, names):
            raise ToolError(faults[0], remedy="Upgrade pyreadstat, which wrote the file.")
        exhibits = {
            report: _add_results(staging, source, subject, report, several=len(reports) > 1)
            for subject, report in zip(subjects, reports, strict=True)
        }
        documents.write(collection, sources, data_sets, exhibits, final=is_final)
        recipes = [report.recipe for report in reports]
        contents = Contents(
            pkvpc=__version__, files=staging.packed(), data_sets=names, reports=recipes
        )
        (study / CONTENTS).write_bytes(contents.model_dump_json(indent=1).encode())
        publish_folder(
            folder, {f"{STUDY}/{name}": study / name for name in staging.files}, kind=KIND
        )
    for note in collection.collector.notes:
        announce(note)
    if binary := [file.short for file in staging.files.values() if file.is_binary]:
        announce(f"Binary files are not searched for names and paths. Check {listed(binary)}.")
    return folder / STUDY


def _subjects(
    template: Template,
    run: RunLike | Sequence[RunLike] | None,
    given: Mapping[str, Path | str | None],
    settings: Mapping[str, Any] | None,
) -> Iterator[ReportSubject]:
    """Yield the subject of each report: one for all the runs, or one for each."""
    runs = [run] if isinstance(run, Run | Path | str) else list(run or ())
    overrides, named = dict(settings or {}), dict(given)
    if runs and isinstance(last := runs[-1], Run):
        named |= {
            "data": given["data"] or last.moved_data,
            "config": given["config"] or last.config,
        }
        overrides = merged(dict(last.overrides), overrides)
    files = {name: Path(path) for name, path in named.items() if path}
    paths = [Path(each.control.file if isinstance(each, Run) else each) for each in runs]
    groups = [paths] if "runs" in template.parameters else [[path] for path in find_runs(paths)]
    if "sim" in files and groups[1:]:
        raise SettingsError("Simulations belong to one run.", remedy="Give one run with --sim.")
    for group in groups or [[]]:
        yield find_subject(template, group, files, overrides)


def _privacy(sources: Sequence[ReportSources]) -> Privacy:
    """Learn the users' names from the runs."""
    runs = [run for each in sources for run in each.runs]
    files = [path for run in runs for path in (run.files.control, run.files.listing) if path]
    paths = [*files, *(run.dataset.file.absolute() for run in runs)]
    return Privacy.learned_from(paths, map(read_text, files))


def _require_labels(data_sets: Sequence[DataSet], *, final: bool) -> None:
    lacking = "; ".join(
        f"{listed(each.unlabelled)} in {each.name}" for each in data_sets if each.unlabelled
    )
    remedy = "Give each a `label` under `columns`, or name a data `specification` that has it."
    if lacking and final:
        cause = f"The status is final, but these variables have no label: {lacking}."
        raise SettingsError(cause, remedy=remedy)
    if lacking:
        announce(f"A final package needs labels for {lacking}. {remedy}")


def _add_results(
    staging: Staging,
    template: Template,
    subject: ReportSubject,
    report: CollectedReport,
    *,
    several: bool,
) -> list[results.Exhibit]:
    """Add a report's numbers, once the package's copies have given the same as the originals."""
    original = results.compute(template, subject, reuse=True)
    with scratch_folder() as work:
        lay_out(staging.study, staging.packed(), work)
        try:
            copied = results.recompute(report.recipe, work).files
            faults = results.differences(original.files, copied)[1]
        except ToolError:
            raise
        except PkvpcError as error:
            faults = [error.brief.finding]
        except TemplateError as error:
            faults = [str(error).strip().rpartition("\n")[2]]
    if faults:
        raise InputError(
            f"The package alone does not give the report's numbers. {first_few(faults, 3)}",
            remedy="If the template reads further files, keep them in its folder and name each "
            "with --include.",
            file=template.path,
        )
    prefix = f"{subject.name}-" if several else ""
    for name, content in copied.items():
        kind, _, rest = name.rpartition("/")
        wanted = prefix + {"tables": "tbl-", "figures": "fig-", "": ""}[kind] + rest
        about = "" if kind else f"Estimates, checks and simulations of report {report.recipe.name}"
        file = staging.written(content.decode(), staging.new(wanted, about, folder=RESULTS))
        report.recipe.results[name] = file.name
    summary = Path(report.recipe.results["results.json"]).name
    report.step.outputs += [summary, f"the CSV files in {RESULTS}"]
    for step in (step for steps in report.steps.values() for step in steps if not step.outputs):
        step.outputs += [summary] if step.program == report.step.program else []
    return original.exhibits
