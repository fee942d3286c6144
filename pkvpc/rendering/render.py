"""Render a template into a folder of documents, figures, tables and results."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import cast

from pkvpc.errors import SettingsError, suggest
from pkvpc.jobs import cache
from pkvpc.jobs.manifest import REPORT, SCENARIO_REPORT, TRIAL_REPORT
from pkvpc.jobs.output import check_folder, other_documents, publish_folder
from pkvpc.jobs.progress import announce, progress
from pkvpc.jobs.scratch import scratch_folder
from pkvpc.jobs.workers import available_cores
from pkvpc.rendering.dependencies import checksum
from pkvpc.rendering.kernel import RESULTS
from pkvpc.rendering.manuscript import Manuscript
from pkvpc.rendering.publish import WRITERS, Format, assets
from pkvpc.rendering.quarto import Quarto, ensure_quarto
from pkvpc.rendering.reuse import Publication
from pkvpc.rendering.revisions import check_previous
from pkvpc.rendering.template import Template, read_template
from pkvpc.rendering.typesetting import Typesetter
from pkvpc.settings.schema import Settings


def render(
    template: Path,
    *,
    parameters: Mapping[str, object],
    formats: Sequence[str],
    output: Path,
    stem: str,
    settings: Settings | None = None,
    run: str = "",
    jobs: int | None = None,
    force: bool = False,
) -> tuple[Path, ...]:
    """Run a template once, typeset it in each format, and return the documents' paths.

    Parameters
    ----------
    parameters
        Values for the template's parameters. The cells run in the template's folder, so give a path
        as a `Path`: it arrives as an absolute string.
    formats
        If there are none, those that the template has as its default.
    output
        The folder for the documents, ``figures/``, ``tables/`` and ``results.json``, which replace
        those of an earlier report. Earlier documents in other formats are kept, with a warning that
        they may be out of date.
    stem
        The documents' file name, without its suffix.
    run
        The run's name, which selects its subfolder of the analyst's text.
    force
        Run the cells and typeset the documents even if none of their inputs has changed.
    """
    source, settings = read_template(template.absolute()), settings or Settings()
    check_parameters(source, parameters)
    check_previous(settings, output=output)
    documents, kind = _documents(source, stem, formats), kind_of(source)
    earlier = check_output(source, formats=formats, output=output, stem=stem)
    quarto, jobs = ensure_quarto(), jobs or available_cores()
    with scratch_folder() as scratch:
        manuscript = Manuscript(
            source, parameters, settings, run, quarto, scratch, vector="pdf" in documents.values()
        )
        execution = None if force else manuscript.recall(output=output)
        publication = _publication(manuscript, documents, output)
        if execution and publication.is_current(execution, earlier):
            announce(f"{output} is up to date.")
            _announce_kept_documents(output, documents, kind)
            return tuple(output / name for name in documents)
        with (
            progress("Starting") as update,
            Typesetter(manuscript, documents, jobs=jobs) as typesetter,
        ):
            execution = manuscript.execute(
                execution,
                jobs=jobs,
                update=update,
                written=typesetter.start,
                drawn=typesetter.go_on,
            )
            update(f"Typesetting {', '.join(documents.values())}", 0.75)
            files = typesetter.finish()
            publish_folder(output, files, kind=kind)
        if execution:
            publication.keep(execution, files)
    cache.prune()
    _announce_kept_documents(output, documents, kind)
    return tuple(output / name for name in documents)


def current_documents(
    template: Template,
    *,
    parameters: Mapping[str, object],
    formats: Sequence[str],
    output: Path,
    stem: str,
    settings: Settings,
    run: str,
    quarto: Quarto,
) -> tuple[Path, ...]:
    """Return what `render` would, if those documents are up to date, and otherwise nothing."""
    documents = _documents(template, stem, formats)
    vector = "pdf" in documents.values()
    manuscript = Manuscript(template, parameters, settings, run, quarto, Path(), vector=vector)
    if execution := manuscript.recall(output=output):
        earlier = check_output(template, formats=formats, output=output, stem=stem)
        if _publication(manuscript, documents, output).is_current(execution, earlier):
            return tuple(output / name for name in documents)
    return ()


def check_output(
    template: Template, *, formats: Sequence[str], output: Path, stem: str
) -> list[str]:
    """Check that a report can be written to `output`, and list the files that it would replace."""
    names = [*_documents(template, stem, formats), RESULTS]
    return check_folder(output, names, kind=kind_of(template))


def shaping_files(manuscript: Manuscript) -> list[Path]:
    """List the files that the documents are made from, besides the template and what it read."""
    settings = manuscript.settings
    files = [*manuscript.prose.paths(), *assets(manuscript.template)]
    return [
        *files,
        *filter(None, [settings.logo, settings.word_template, settings.powerpoint_template]),
    ]


def _publication(manuscript: Manuscript, documents: Iterable[str], output: Path) -> Publication:
    checksums = [(str(path), checksum(path)) for path in shaping_files(manuscript)]
    return Publication(output, [*documents, manuscript.template, *checksums])


def _documents(template: Template, stem: str, formats: Sequence[str]) -> dict[str, Format]:
    formats = formats or template.default_formats
    for to in formats:
        if to not in WRITERS:
            raise SettingsError(f"There is no format `{to}`.", remedy=suggest(to, WRITERS))
    return {f"{stem}.{to}": cast("Format", to) for to in formats}


def kind_of(template: Template) -> str:
    """Tell a trial, scenario or run report by the template's parameters, for the manifest."""
    if "protocol" not in template.parameters:
        return REPORT
    return TRIAL_REPORT if "store" in template.parameters else SCENARIO_REPORT


def _announce_kept_documents(output: Path, documents: Iterable[str], kind: str) -> None:
    for path in other_documents(output, documents, kind=kind):
        announce(f"{path} was kept from an earlier report, and may be out of date.")


def check_parameters(template: Template, parameters: Mapping[str, object]) -> None:
    """Refuse a parameter that the template does not declare."""
    for name in parameters:
        if name not in (known := template.parameters):
            raise SettingsError(
                f"The template has no parameter `{name}`.",
                remedy=suggest(name, known) if known else "Declare it in a `parameters` cell.",
                file=template.path,
            )
