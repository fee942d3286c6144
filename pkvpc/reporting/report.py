"""Make the report of a run from a template."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pkvpc.errors import InputError, SettingsError, suggest
from pkvpc.names import names_in
from pkvpc.resources import TEMPLATES

if TYPE_CHECKING:
    from pkvpc.run.run import Run

DEFAULT_FORMATS = ("html", "pdf")


def report(
    run: "Run | Path | str | Sequence[Run | Path | str] | None" = None,
    *,
    template: Path | str | None = None,
    to: Sequence[str] | str = (),
    output: Path | str | None = None,
    data: Path | str | None = None,
    obs: Path | str | None = None,
    sim: Path | str | None = None,
    config: Path | str | None = None,
    settings: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    force: bool = False,
) -> tuple[Path, ...]:
    """Make the report of a run, and return the path of the document in each format.

    Parameters
    ----------
    run
        A run folder, control stream or listing, or a loaded `Run`. The analysis and comparison
        templates take several, and the data template also takes a CSV file.
    template
        A name such as ``"evaluation"``, ``"diagnostics"`` or ``"analysis"``, or the path of your
        own ``.qmd`` file. The default is ``"data"`` for a CSV file and for a control stream whose
        estimation has not run, and otherwise ``"evaluation"``.
    to
        Any of ``"html"``, ``"pdf"``, ``"docx"`` and ``"pptx"``. By default HTML and PDF, or for
        the diagnostics and the data HTML alone.
    output
        The folder for the documents, ``figures/``, ``tables/`` and ``results.json``. By default it
        is ``<run>-<template>`` in the current folder.
    data, config, settings
        As for `pkvpc.load`. A key of `settings` may also be a parameter of the template.
    obs, sim
        Files of observations and simulations, as for `pkvpc.vpc`.
    jobs
        The number of processes; by default, one for each core.
    force
        Make the report again, even if none of its inputs has changed.
    """
    from pkvpc.rendering.render import render
    from pkvpc.rendering.template import read_template
    from pkvpc.reporting.subject import find_subject
    from pkvpc.settings.load import merged

    overrides = dict(settings or {})
    runs = [run] if isinstance(run, str) or not isinstance(run, Sequence) else run
    for loaded in (each for each in runs[-1:] if not isinstance(each, Path | str | None)):
        data, config = data or loaded.moved_data, config or loaded.config
        overrides = merged(dict(loaded.overrides), overrides)
    paths = [_path_of(each) for each in runs if each is not None]
    template = template or default_template(paths)
    source = find_template(template)
    given = {"data": data, "obs": obs, "sim": sim, "config": config}
    files = {name: Path(path) for name, path in given.items() if path}
    subject = find_subject(read_template(source), paths, files, overrides)
    stem = document_name(subject.name, template)
    with subject.redacting():
        return render(
            source,
            parameters=subject.parameters,
            formats=_formats(to),
            output=Path(output or stem),
            stem=stem,
            settings=subject.settings,
            run=subject.name,
            jobs=jobs,
            force=force,
        )


def default_template(runs: Sequence[Path]) -> str:
    """Choose the template where the user named none: that of the data, if there is no fit yet."""
    from pkvpc.run.data_files import has_only_data

    return "data" if len(runs) == 1 and has_only_data(runs[0]) else "evaluation"


def check_report_folder(
    run: str, *, template: Path | str, to: Sequence[str] | str, output: Path
) -> None:
    """Check that a run's report could be written to `output`, before a long fit or simulation."""
    from pkvpc.rendering.render import check_output
    from pkvpc.rendering.template import read_template

    source = read_template(find_template(template))
    check_output(source, formats=_formats(to), output=output, stem=document_name(run, template))


def _formats(to: Sequence[str] | str) -> list[str]:
    return [name.lower() for name in names_in(to)]


def _path_of(run: "Run | Path | str") -> Path:
    path = run if isinstance(run, Path | str) else run.files.control or run.files.listing
    assert path is not None
    return Path(path)


def document_name(run: str, template: Path | str) -> str:
    """Name a report's files, in lower case and without spaces, as a submission requires.

    >>> document_name("Run 12", "evaluation")
    'run-12-evaluation'
    """
    return re.sub(r"[^\w.]+", "-", f"{run}-{Path(template).stem}".lower()).strip("-.")


def find_template(template: Path | str) -> Path:
    """Return the ``.qmd`` file of a template, given a built-in template's name or a path."""
    names = {path.stem: path for path in sorted(TEMPLATES.glob("*.qmd"))}
    if isinstance(template, str) and template in names:
        return names[template]
    path = Path(template)
    if path.suffix != ".qmd":
        remedy = f"{suggest(str(template), names)} A template of your own is a .qmd file."
        raise SettingsError(f"There is no template `{template}`.", remedy=remedy)
    if not path.is_file():
        raise InputError("There is no such template.", remedy="Check the path of -t.", file=path)
    return path
