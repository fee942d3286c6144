"""Turn executed Markdown into HTML, PDF, Word or PowerPoint, with Quarto."""

import base64
import re
import shutil
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias

import yaml

from pkvpc.errors import ToolError
from pkvpc.rendering import points
from pkvpc.rendering.extension import EXTENSION, assemble_extension, extension_files
from pkvpc.rendering.page_points import points_element
from pkvpc.rendering.quarto import Quarto
from pkvpc.rendering.template import Template
from pkvpc.settings.document import DocumentSettings

Format: TypeAlias = Literal["html", "pdf", "docx", "pptx"]

WRITERS: Mapping[Format, str] = {"html": "html", "pdf": "typst", "docx": "docx", "pptx": "pptx"}
_PANDOC_ALONE = f"--lua-filter={EXTENSION}/pandoc-alone.lua"
_PANDOC_OPTIONS: Mapping[Format, tuple[str, ...]] = {
    "html": (
        *("--output=report.html", f"--template={EXTENSION}/page.html", "--wrap=none"),
        *("--toc", "--section-divs", "--mathml"),
    ),
    "pdf": ("--output=report.typ", f"--template={EXTENSION}/pandoc-alone.typ", "--wrap=none"),
    "docx": ("--output=report.docx",),
}
_LINKED_IMAGE = re.compile(
    rb'(<img(?: [\w-]+="[^"]*")*? src=")(?:\.pkvpc/[\w/-]+?/)?'
    rb'((?:figures|pictures)/[\w-]+\.\w+)(?=")'
)
_IMAGE = re.compile(r"(?<=\]\()(?:<([^<>\n]+)>|([^\s()<>]+))")


def assets(template: Template) -> list[Path]:
    """List the files that typesetting reads: the Quarto extension, and those the template names."""
    folder, text = template.path.parent, "".join(p for p in template.parts if isinstance(p, str))
    names = [*_texts(template.front_matter), *(a or b for a, b in _IMAGE.findall(text))]
    named = [folder / name for name in names if _names_a_file(name, folder)]
    return [*extension_files(template.path), *named]


def publish(
    template: Template,
    body: str,
    settings: DocumentSettings,
    *,
    to: Format,
    work: Path,
    quarto: Quarto,
    copy_figures: Callable[[Path], None],
) -> Path:
    """Typeset the Markdown `body` in the format `to`, and return the document's path in `work`.

    ``copy_figures(work)`` must wait for the figures and copy them into that folder. It is called as
    late as the format allows, so that typesetting goes on while the figures are still being drawn.

    pkvpc's own templates hold nothing that needs Quarto, so but for slides they go straight to
    its Pandoc and Typst.
    """
    added = stage(template, settings, to=to, work=work)
    options = _copy_named_files(
        template.options(WRITERS[to]), source=template.path.parent, work=work
    )
    options |= with_relative_paths(added, work)
    body = _copy_images(body, source=template.path.parent, work=work)
    front_matter = yaml.safe_dump({**options, "format": f"pkvpc-{WRITERS[to]}"}, sort_keys=False)
    (work / "report.md").write_text(f"---\n{front_matter}---\n\n{body}", encoding="utf-8")
    # Or else Quarto would take up the settings of any project above the temporary folder.
    (work / "_quarto.yml").write_text("project:\n  type: default\n", encoding="utf-8")

    def run(*command: str) -> None:
        _run(command, to=to, work=work, quarto=quarto, template=template)

    if template.is_built_in and to in _PANDOC_OPTIONS:
        if to == "docx":
            copy_figures(work)
        look = [f"--reference-doc={options['reference-doc']}"] if "reference-doc" in options else []
        run(*quarto.pandoc, "report.md", _PANDOC_ALONE, *_PANDOC_OPTIONS[to], *look)
        if to != "docx":
            copy_figures(work)
        if to == "pdf":
            run(*quarto.typst, "compile", "report.typ")
    elif to == "html":
        run(*quarto.command, "render", "report.md")
        copy_figures(work)
    else:
        copy_figures(work)
        run(*quarto.command, "render", "report.md")
    document = work / f"report.{to}"
    company = options.get("reference-doc")
    finish(document, settings, to=to, work=work, company=company and work / company)
    return document


def _run(
    command: Sequence[str], *, to: Format, work: Path, quarto: Quarto, template: Template
) -> None:
    """Run Quarto, or one of its programs, which must write the document or its Typst source."""
    result = subprocess.run(
        command,
        cwd=work,
        env=quarto.environment | {"NO_COLOR": "1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    )
    written = "report.typ" if "--output=report.typ" in command else f"report.{to}"
    if result.returncode or not (work / written).exists():
        raise ToolError(
            f"Quarto could not make the {to} document:\n{_error_in_log(result.stdout)}\n",
            remedy="Check the template's front matter and Markdown, and run `pkvpc doctor`.",
            file=template.path,
        )


def stage(
    template: Template, settings: DocumentSettings, *, to: Format, work: Path
) -> dict[str, object]:
    """Put the extension, and the files that the settings name, into `work` for Quarto.

    Returns the options that the settings add to the template's. A file in them is a `Path`.
    """
    assemble_extension(template.path, work)
    options: dict[str, object] = {}
    if to == "docx" and settings.word_template:
        from pkvpc.rendering.word_template import copy_template

        copy_template(settings.word_template, work / "company.docx")
        options["reference-doc"] = work / "company.docx"
    if to == "pptx" and settings.powerpoint_template:
        from pkvpc.rendering import powerpoint

        powerpoint.copy_template(settings.powerpoint_template, work / "company.pptx")
        options["reference-doc"] = work / "company.pptx"
    return options


def with_relative_paths(value: Any, folder: Path) -> Any:
    """Write each `Path` in Quarto's options as text, relative to the document's `folder`."""
    match value:
        case dict():
            return {key: with_relative_paths(item, folder) for key, item in value.items()}
        case list():
            return [with_relative_paths(item, folder) for item in value]
        case Path():
            return value.relative_to(folder).as_posix()
    return value


def finish(
    document: Path, settings: DocumentSettings, *, to: Format, work: Path, company: Path | None
) -> None:
    """Complete in place a document that Quarto wrote, with the figures in the folder `work`.

    `company` is the Word template that Quarto was given, if any.
    """
    if to == "html":
        _embed_figures(document, work)
    if to == "docx":
        from pkvpc.rendering.word import finish_word

        finish_word(document, settings, company=company)
    if to == "pptx":
        from pkvpc.rendering.powerpoint import finish_slides

        finish_slides(document)
    if to == "pdf":
        from pkvpc.rendering.pdf import finish_pdf

        finish_pdf(document)


def _embed_figures(page: Path, work: Path) -> None:
    """Embed an HTML page's images in the page, with their points, so that it is a single file."""
    located: dict[str, bytes] = {}

    def embed(image: re.Match[bytes]) -> bytes:
        file = work / image[2].decode()
        if file.with_suffix(points.SUFFIX).exists():
            located[file.stem] = file.with_suffix(points.SUFFIX).read_bytes()
        kind = {".jpg": b"jpeg", ".svg": b"svg+xml"}.get(file.suffix, b"png")
        return b"%sdata:image/%s;base64,%s" % (image[1], kind, base64.b64encode(file.read_bytes()))

    body, end, rest = _LINKED_IMAGE.sub(embed, page.read_bytes()).rpartition(b"</body>")
    added = points_element(located, page_bytes=len(body)) if located and end else b""
    page.write_bytes(body + added + end + rest)


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    elif isinstance(value, str):
        yield value


def _names_a_file(text: str, folder: Path) -> bool:
    return bool(re.fullmatch(r"[^\n\0]{1,200}\.\w+", text)) and (folder / text).is_file()


def _copy_named_files(value: Any, *, source: Path, work: Path) -> Any:
    """Copy into the work folder each file that an option names, such as a bibliography."""
    match value:
        case dict():
            return {
                k: _copy_named_files(item, source=source, work=work) for k, item in value.items()
            }
        case list():
            return [_copy_named_files(item, source=source, work=work) for item in value]
        case str() if _names_a_file(value, source):
            copy = Path("resources", value.replace(":", "").replace("..", "up").lstrip("/\\"))
            (work / copy).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source / value, work / copy)
            return copy.as_posix()
    return value


def _copy_images(body: str, *, source: Path, work: Path) -> str:
    """Copy the images in the template's own text into `work`, and point `body` at the copies."""

    def bring(match: re.Match[str]) -> str:
        path = match[1] or match[2]
        drawn = re.compile(r"\)\{[^{}]*pk-alt=").match(body, match.end())
        if drawn or not re.search(r"\.(png|jpe?g|gif|svg)$", path, re.I):
            return match[0]
        return f"<{_copy_named_files(path, source=source, work=work)}>"

    return _IMAGE.sub(bring, body)


def _error_in_log(log: str) -> str:
    """Extract the error message from Quarto's log, without the stack trace."""
    start = re.search(r"^.*\berror\b", log, re.I | re.M)
    return log[start.start() if start else 0 :].split("Stack trace:")[0].strip()[:2000]
