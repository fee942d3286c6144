"""Hand a manuscript to a Quarto that the user started, and finish the document that it makes.

`pkvpc.rendering.publish` takes the same steps around a Quarto that pkvpc starts.
"""

import hashlib
import os
import pickle
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pkvpc.errors import SettingsError
from pkvpc.jobs import cache
from pkvpc.jobs.manifest import MANIFEST
from pkvpc.jobs.output import check_folder, publish_folder
from pkvpc.jobs.progress import progress
from pkvpc.jobs.scratch import scratch_folder
from pkvpc.jobs.workers import available_cores
from pkvpc.rendering.extension import extension_filters
from pkvpc.rendering.kernel import RESULTS
from pkvpc.rendering.manuscript import Manuscript
from pkvpc.rendering.publish import WRITERS, Format, finish, stage, with_relative_paths
from pkvpc.rendering.quarto import ensure_quarto
from pkvpc.rendering.render import check_parameters, kind_of, shaping_files
from pkvpc.rendering.revisions import check_previous
from pkvpc.rendering.template import Template
from pkvpc.settings.load import settings_files
from pkvpc.settings.schema import Settings

_FORMATS = {f"pkvpc-{writer}": to for to, writer in WRITERS.items()}
_QUARTO_LEAVES = (".html", ".pdf", ".docx", ".pptx", ".typ", "_files")
_PANDOC_OPTIONS = ("reference-doc",)  # which Quarto takes from an engine apart from the metadata
_UNFINISHED, _FILES = "unfinished.pickle", "files"


@dataclass(frozen=True)
class _Unfinished:
    """What must be known to finish a document, once Quarto has typeset it."""

    settings: Settings
    to: Format
    company: Path | None
    kind: str


def hand_over(
    template: Template,
    *,
    parameters: Mapping[str, object],
    settings: Settings,
    run: str,
    quarto_format: str,
    output: Path,
) -> dict[str, object]:
    """Execute and compose a template, and return what the engine passes on to Quarto.

    The figures wait in a hidden folder next to the template, since Typst reads nothing outside its
    project. `output` is the folder into which Quarto will put the document.
    """
    if not (to := _FORMATS.get(quarto_format)):
        raise SettingsError(
            f"A template cannot be rendered to `{quarto_format}`.",
            remedy=f"Give `--to` one of {', '.join(_FORMATS)}.",
            file=template.path,
        )
    check_parameters(template, parameters)
    check_previous(settings, output=output)
    check_folder(output, [RESULTS], kind=(kind := kind_of(template)))
    folder, stem = template.path.parent, template.path.stem
    staged = folder / MANIFEST.parent / f"{to}-{hashlib.sha256(stem.encode()).hexdigest()[:8]}"
    with scratch_folder() as scratch, progress("Starting") as update:
        # Quarto asks for one format at a time, and all of them are to share one execution.
        manuscript = Manuscript(
            template, parameters, settings, run, ensure_quarto(), scratch, vector=True
        )
        by_products = [folder / f"{stem}{ending}" for ending in _QUARTO_LEAVES]
        by_products += [output, *output.parents]
        recalled = manuscript.recall(output=output, by_products=tuple(by_products))
        manuscript.execute(recalled, jobs=available_cores(), update=update)
        body = manuscript.body(to)
        shutil.rmtree(staged, ignore_errors=True)  # left by a render that failed
        added = stage(template, settings, to=to, work=staged)
        manuscript.copy_figures(staged)
        for name, path in manuscript.files().items():
            (staged / _FILES / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, staged / _FILES / name)
    options = with_relative_paths({**added, "pkvpc-staged": staged}, folder)
    company = (template.options(WRITERS[to]) | options).get("reference-doc")
    unfinished = _Unfinished(settings, to, company and folder / company, kind)
    (staged / _UNFINISHED).write_bytes(pickle.dumps(unfinished))
    return {
        "markdown": body,
        "pandoc": {key: options.pop(key) for key in _PANDOC_OPTIONS if key in options},
        "metadata": options,
        "filters": extension_filters(staged),
        "staged": str(staged),
        "sources": [os.path.relpath(path, folder) for path in _sources(manuscript)],
    }


def _sources(manuscript: Manuscript) -> list[Path]:
    """List the files that a writer edits, so that a preview follows them."""
    template = manuscript.template
    files = [*template.included, *shaping_files(manuscript), *settings_files(template.path.parent)]
    return [path for path in files if path.anchor == template.path.anchor]


def take_back(document: Path, staged: Path) -> None:
    """Finish the document, and put its figures, tables and results next to it."""
    left: _Unfinished = pickle.loads((staged / _UNFINISHED).read_bytes())
    finish(document, left.settings, to=left.to, work=staged, company=left.company)
    waiting = filter(Path.is_file, (staged / _FILES).rglob("*"))
    files = {path.relative_to(staged / _FILES).as_posix(): path for path in waiting}
    publish_folder(document.parent, files, kind=left.kind)
    shutil.rmtree(staged)
    with suppress(OSError):  # a folder is removed only if it is empty
        staged.parent.rmdir()
    cache.prune()
