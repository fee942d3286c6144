"""Insert the analyst's Markdown files into a report: sections, remarks and the ICH M15 table."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from pkvpc.blocks import Notice, Paragraph, Ref, Strong
from pkvpc.errors import InputError, SettingsError, suggest
from pkvpc.jobs.progress import announce
from pkvpc.rendering import markup, outline
from pkvpc.rendering.analyst_inlines import Node
from pkvpc.rendering.analyst_markdown import AnalystMarkdown
from pkvpc.rendering.analyst_source import AnalystSource, picture_paths
from pkvpc.rendering.pictures import copy_picture
from pkvpc.rendering.quoting import Quoting
from pkvpc.rendering.slots import WRITTEN_HERE
from pkvpc.run.folders import entry

M15 = "m15"
_TEXT_FILE = re.compile(r"(?![._~]|readme\.)(.+?)\.(?:md|markdown)(?:\.txt)?", re.IGNORECASE)
_OTHER_TEXT_FILE = re.compile(
    r"(?![._~]|readme\.)(.+)\.(?:txt|qmd|rmd|docx?|odt|rtf)", re.IGNORECASE
)
_M15_ITEMS = (
    "Question of interest",
    "Context of use",
    "Model influence",
    "Consequence of wrong decision",
    "Model risk",
    "Model impact",
    "Technical criteria",
    "Appropriateness",
    "Evaluation",
    "Outcome",
)


def text_files(folder: Path | None, run: str, *, only: str | None = None) -> dict[str, Path]:
    """Find the analyst's Markdown files, by the name of the section, figure or table of each.

    They are in `folder`, or in its subfolder `only` if that is given. Files in a further subfolder
    that is named after the `run` take precedence.
    """
    if folder is None:
        return {}
    if not folder.is_dir():
        raise SettingsError(
            "The setting `text` names a folder that does not exist.",
            remedy="Make it, or correct the setting.",
            file=folder,
        )
    top = folder / (only or "")
    named = _by_name(top)
    if run and (run_folder := entry(top, run)):
        named |= _by_name(run_folder)
    return {name: _inside(path, folder) for name, path in named.items()}


def _by_name(folder: Path) -> dict[str, Path]:
    """Find a folder's Markdown files by lower-case stem, and warn of text in other formats."""
    found: dict[str, Path] = {}
    for path in sorted(folder.glob("*.*")):
        named = _TEXT_FILE.fullmatch(path.name)
        if named and (first := found.setdefault(named[1].lower(), path)) != path:
            raise InputError(
                f"This and {first.name} are both the text for `{named[1].lower()}`.",
                remedy="Keep one. A file whose name starts with _ is passed over.",
                file=path,
            )
    for path in sorted(folder.glob("*.*")):
        named = _OTHER_TEXT_FILE.fullmatch(path.name)
        if named and named[1].lower() not in found and not _TEXT_FILE.fullmatch(path.name):
            announce(f"{path} is not in the report. To have it there, save it as {named[1]}.md.")
    return found


def pictures_in(files: Iterable[Path]) -> list[Path]:
    """List the pictures that the analyst's Markdown files may show."""
    typed = [(file, unquote(path)) for file in files for path in picture_paths(file)]
    near = [file.parent / path for file, path in typed if not path.startswith(("/", "\\"))]
    return [path for path in near if os.path.isfile(path)]  # noqa: PTH113  (any text is a path)


@dataclass(frozen=True)
class AnalystText:
    """The analyst's text, ready to be inserted into a report.

    Attributes
    ----------
    texts
        Each file and its blocks as Pandoc read them, by the name of its section, figure or table.
    source
        The folder of the analyst's text. Pictures must lie within it.
    work
        The folder in which the document is assembled.
    place
        Where this report's text files go, in words.
    """

    texts: dict[str, tuple[AnalystSource, list[Node]]]
    source: Path
    quoting: Quoting
    work: Path
    place: str
    _pictures: dict[Path, tuple[str, tuple[float, float]]] = field(default_factory=dict)

    def fill(self, root: outline.Section) -> Iterator[str]:
        """Insert each text into the outline, and yield the names of the texts still missing."""
        sections, floats = outline.named_sections(root), outline.floats(root)
        levels = {name: section.level for name, section in sections.items() if name != M15}
        levels |= {name.lower(): 3 for name in floats}
        # A text may refer to what a later one labels, so a first pass only collects the labels.
        labels = dict(self.quoting.labels)
        self._converted(levels, Quoting(self.quoting.values), self.quoting.labels)
        converted = self._converted(levels, self.quoting, labels)
        filled = set()
        for name, section in sections.items():
            if blocks := converted.get(name):
                section.chunks += blocks
                filled.add(section)
        for name, (section, chunk) in floats.items():
            if blocks := converted.get(name.lower()):
                after = section.chunks.index(chunk) + 1
                section.chunks.insert(after, _remark(blocks, landscape="pk-landscape" in chunk))
        for section in root.walk():
            if section.identifier == f"sec-{M15}":
                yield from self._assessment(section)
            elif ".slot" in section.marks and section not in filled:
                file = f"{section.names[0]}.md"
                how = f"Write it in {file}, in {self.place}."
                if WRITTEN_HERE in section.marks:
                    file = f"the heading “{section.title}” ({section.names[0]})"
                    how = "Write it under this heading, in the .qmd file of the chapter."
                yield file
                optional = " (optional)" if ".if-any" in section.marks else ""
                notice = Notice(f"For the analyst to write{optional}", how)
                section.chunks.append(markup.markdown(notice))

    def _converted(
        self, levels: dict[str, int], quoting: Quoting, labels: dict[str, str]
    ) -> dict[str, list[str]]:
        """Convert each text that has a place among `levels`, and add its labels to `labels`."""
        return {
            name: AnalystMarkdown(source, quoting, level, self._picture, labels).blocks(nodes)
            for name, level in levels.items()
            if name in self.texts
            for source, nodes in [self.texts[name]]
        }

    def _picture(self, text: AnalystSource, typed: str) -> tuple[str, tuple[float, float]]:
        """Copy a picture into the work folder, and return the copy's path and size in inches."""
        path = text.file.parent / typed
        if path not in self._pictures:
            copy = f"pictures/text-{len(self._pictures) + 1}.png"
            try:
                size = copy_picture(_inside(path, self.source), self.work / copy)
            except InputError as error:
                file, line = text.place(typed, "![")()
                cause = f"The picture `{typed}`: {error.cause}"
                raise InputError(cause, remedy=error.remedy, file=file, line=line) from None
            self._pictures[path] = copy, size
        return self._pictures[path]

    def _assessment(self, section: outline.Section) -> Iterator[str]:
        """Fill the ICH M15 assessment table from ``m15.md``, and yield the items left empty."""
        entries = dict.fromkeys(_M15_ITEMS, "")
        if M15 in self.texts:
            source, nodes = self.texts[M15]
            items = {item.lower(): item for item in _M15_ITEMS}
            parts = AnalystMarkdown(source, self.quoting, 1, self._picture).parts(nodes)
            for title, words in parts.items():
                item = items.get(" ".join(re.findall(r"[^\W\d]+", title.lower())))
                if item:
                    entries[item] = words
                elif words:
                    stray = title or markup.words(words)[:30]
                    cause = f"`{stray}` is not the heading of an item of the table."
                    self.quoting.refuse(cause, suggest(title, _M15_ITEMS), source.place(stray))
        yield from (f"“{item}” in {M15}.md" for item, words in entries.items() if not words)
        head = [markup.styled("Item"), markup.styled("Entry")]
        rows = [[markup.styled(item), words] for item, words in entries.items()]
        table = markup.formatted_table(head, rows, align="ll", widths=(1, 3))
        caption = "The analyst's assessment of the model's evidence, by the items of ICH M15."
        section.chunks += [
            markup.div(".pk-lead", markup.inline([Ref("tbl-m15"), " is the analyst's own entry."])),
            markup.div("#tbl-m15", table, markup.inline(caption)),
        ]


def _remark(blocks: list[str], *, landscape: bool) -> str:
    """Label the analyst's remark on a figure or table, to set it apart from generated text."""
    label = markup.markdown(Paragraph(Strong("Analyst's remark. ")))
    first, *rest = blocks
    opening = [label + first] if first.startswith("[") else [label, first]
    return markup.div(".pk-landscape" if landscape else ".pk-blocks", *opening, *rest)


def _inside(path: Path, folder: Path) -> Path:
    """Return `path`, or refuse it if it lies outside `folder`."""
    # The first test needs no access to the path, which may be that of another machine.
    is_near = Path(os.path.normpath(path)).is_relative_to(os.path.normpath(folder))
    if "\0" in str(path) or not is_near or not path.resolve().is_relative_to(folder.resolve()):
        raise InputError(
            "This file lies outside the folder of the analyst's text.",
            remedy="Copy it into that folder.",
            file=path,
        )
    return path
