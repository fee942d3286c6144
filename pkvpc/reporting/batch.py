"""Make a report for each of many runs, and the project's page, with their log and tree."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pkvpc.display import Result
from pkvpc.errors import PkvpcError
from pkvpc.formatting import counted
from pkvpc.jobs.manifest import REPORT_INDEX
from pkvpc.jobs.one_look import one_look
from pkvpc.jobs.output import check_folder, publish_folder
from pkvpc.jobs.progress import announce, progress
from pkvpc.jobs.workers import Workers, available_cores
from pkvpc.names import names_in
from pkvpc.reporting import report

DEFAULT_FOLDER = "pkvpc-reports"
INDEX, LOG = "index.html", "run-log.csv"


@dataclass(frozen=True)
class Reports(Result):
    """The result of `report_all`.

    Attributes
    ----------
    index
        The path of the project's page, which has the run log and links to the reports.
    documents
        The paths of each run's documents, by run name.
    failed
        The error of each run that got no report, by run name.
    """

    index: Path
    documents: dict[str, tuple[Path, ...]]
    failed: dict[str, PkvpcError]


@dataclass(frozen=True)
class _ReportResult:
    """What a worker returns for one run: its documents' file names, or the error that it met."""

    file_names: list[str]
    error: PkvpcError | None = None


def report_all(
    runs: Iterable[Path | str] | str,
    *,
    template: Path | str = "evaluation",
    to: Sequence[str] | str = (),
    output: Path | str | None = None,
    data: Path | str | None = None,
    config: Path | str | None = None,
    settings: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    force: bool = False,
) -> Reports:
    """Make a report for each of many runs, each in a subfolder of `output`, and an index page.

    `runs` are paths, or patterns such as ``"models/*.mod"``. A run that fails is listed in the
    result's `failed`, and does not stop the others. A report that is up to date is not made again.
    The workers of a Dask `scheduler` must see the runs and `output` under the same paths. The other
    arguments are those of `pkvpc.report`.
    """
    from pkvpc.rendering.kernel import RESULTS
    from pkvpc.run.patterns import find_runs

    folder, source = Path(output or DEFAULT_FOLDER), report.find_template(template)
    check_folder(folder, [INDEX, LOG], kind=REPORT_INDEX)
    with one_look():
        found = find_runs([runs] if isinstance(runs, str) else runs)
    names = _names({path: files.name if files else path.stem for path, files in found.items()})
    folders = {path: folder / report.document_name(names[path], source) for path in found}
    options: dict[str, Any] = {
        "template": template if source.parent == report.TEMPLATES else source.absolute(),
        "to": to,
        "data": data and Path(data).absolute(),
        "config": config and Path(config).absolute(),
        "settings": dict(settings or {}),
    }
    tasks = {path: (path.absolute(), folders[path].absolute()) for path in found}
    done = _up_to_date({} if force else tasks, options)
    if done:
        announce(f"{counted(len(done), 'report')} of {len(tasks):,} needed no change.")
    stale = {path: task for path, task in tasks.items() if path not in done}
    each = 1 if scheduler else max((jobs or available_cores()) // max(len(stale), 1), 1)
    with Workers(jobs=jobs, scheduler=scheduler) as workers, progress("Reports") as update:
        for path, made in workers.map(_report_run, options | {"jobs": each, "force": force}, stale):
            done[path] = made
            update(f"Reports: {len(done):,} of {len(tasks):,}", len(done) / len(tasks))
    documents, failed, flags = {}, {}, {}
    for path, name in names.items():
        if error := done[path].error:
            failed[name] = error
        else:
            documents[name] = tuple(folders[path] / file for file in done[path].file_names)
            flags[name] = json.loads((folders[path] / RESULTS).read_bytes()).get("flags", ())

    from pkvpc.jobs.spreadsheet import csv_bytes
    from pkvpc.rendering.index import index_page
    from pkvpc.reporting.project_log import project_log

    loading = {key: options[key] for key in ("data", "config", "settings")}
    log = project_log(names, loading, template=source, changed=stale, jobs=jobs)
    files = {
        INDEX: index_page(log, documents, flags, failed).encode(),
        LOG: csv_bytes(log.drop(columns=["parent", "warnings"], errors="ignore")),
    }
    publish_folder(folder, files, kind=REPORT_INDEX)
    return Reports(folder / INDEX, documents, failed)


def _up_to_date(
    tasks: Mapping[Path, tuple[Path, Path]], options: Mapping[str, Any]
) -> dict[Path, _ReportResult]:
    """Find the runs whose reports need not be made again, without starting any process."""
    from pkvpc.rendering.quarto import ensure_quarto
    from pkvpc.rendering.render import current_documents
    from pkvpc.rendering.template import read_template
    from pkvpc.reporting.subject import find_subject

    source = read_template(report.find_template(options["template"]).absolute())
    files = {name: options[name] for name in ("data", "config") if options[name]}
    quarto, current = ensure_quarto(), {}
    with one_look():
        for path, (run, folder) in tasks.items():
            with suppress(PkvpcError):  # which its report will raise too
                subject = find_subject(source, [run], files, options["settings"])
                if documents := current_documents(
                    source,
                    parameters=subject.parameters,
                    formats=[name.lower() for name in names_in(options["to"])],
                    output=folder,
                    stem=report.document_name(subject.name, source.path),
                    settings=subject.settings,
                    run=subject.name,
                    quarto=quarto,
                ):
                    current[path] = _ReportResult([each.name for each in documents])
    return current


def _report_run(options: dict[str, Any], task: tuple[Path, Path]) -> _ReportResult:
    """Make the report of one run in a worker. `task` is the run's path and its output folder."""
    run, folder = task
    try:
        documents = report.report(run, output=folder, **options)
    except PkvpcError as error:
        return _ReportResult([], error)
    return _ReportResult([path.name for path in documents])


def _names(runs: dict[Path, str]) -> dict[Path, str]:
    """Make the runs' names unique, by prefixing a parent folder's name or else a number."""
    names = dict(runs)
    for level in range(4):
        counts = Counter(report.document_name(name, "") for name in names.values())
        for place, (path, name) in enumerate(names.items(), start=1):
            if counts[report.document_name(name, "")] > 1:
                above = [part for part in path.absolute().parts[1:-1] if part != runs[path]]
                mark = above[-1 - level] if level < min(len(above), 3) else str(place)
                names[path] = f"{mark}/{name}"
    return names
