"""A report's Markdown as a tree of sections, which can be dropped, reordered and added to."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from pkvpc.formatting import slug
from pkvpc.rendering import markup

_HEADING = re.compile(r"(#{1,6}) +(.*?)(?: +\{([^{}]*)\})?\s*")
_FENCE = re.compile(r"\s*(`{3,}|~{3,})[^`]*")
_FLOAT = re.compile(r"\{#((?:fig|tbl)-[\w.:-]+)")
_REFERENCE = re.compile(r"\[@([\w-]+)\]\{\.pk-ref\}|(?<![\w\[])@((?:fig|tbl|sec)-[\w-]*\w)")
_LEAD = re.compile(r"::: \{?\.?pk-lead")


@dataclass(eq=False)
class Section:
    """A section of a report.

    Attributes
    ----------
    level
        The level of its heading: 1 for a chapter, and 0 for the whole document.
    marks
        The heading's Pandoc attributes, such as ``#sec-vpc`` and ``.appendix``.
    chunks
        The blocks of Markdown between the heading and the first subsection.
    """

    level: int = 0
    title: str = ""
    marks: list[str] = field(default_factory=list)
    chunks: list[str] = field(default_factory=list)
    children: list[Section] = field(default_factory=list)
    parent: Section | None = None

    @property
    def identifier(self) -> str | None:
        """The heading's cross-reference label, such as ``sec-vpc``, or None if it has none."""
        return next((mark[1:] for mark in self.marks if mark.startswith("#")), None)

    @property
    def names(self) -> list[str]:
        """The names that settings and text files can use: the label without ``sec-``, and title.

        An attribute such as ``aka="engine-check"`` gives the heading a further name.
        """
        others = [mark[4:].strip('"') for mark in self.marks if mark.startswith("aka=")]
        by_identifier = [self.identifier.removeprefix("sec-")] if self.identifier else []
        by_title = slug(markup.words(self.title)).lower()
        return list(dict.fromkeys([*by_identifier, by_title, *others]))

    def walk(self) -> Iterator[Section]:
        """Yield this section and all its subsections, in the order of the document."""
        yield self
        for child in self.children:
            yield from child.walk()

    def markdown(self) -> str:
        """Write the section and its subsections back as Markdown."""
        marks = f" {{{' '.join(self.marks)}}}" if self.marks else ""
        heading = [f"{'#' * self.level} {self.title}{marks}"] if self.level else []
        return "\n\n".join([*heading, *self.chunks, *(child.markdown() for child in self.children)])


def read_outline(body: str) -> Section:
    """Parse Markdown into a tree of sections, whose root is the whole document."""
    root = current = Section()
    for chunk in _chunks(body):
        if not (heading := _HEADING.fullmatch(chunk)):
            current.chunks.append(chunk)
            continue
        while current.parent and current.level >= len(heading[1]):
            current = current.parent
        section = Section(len(heading[1]), heading[2], (heading[3] or "").split(), parent=current)
        current.children.append(section)
        current = section
    return root


def named_sections(root: Section) -> dict[str, Section]:
    """Map each unambiguous name to its section. Repeated titles need ``chapter.section``."""
    sections = list(root.walk())[1:]
    found: dict[str, list[Section]] = {}
    for section in sections:
        above = section.parent.names if section.parent and section.parent.level else []
        for name in [*section.names, *(f"{a}.{each}" for a in above for each in section.names)]:
            found.setdefault(name, []).append(section)
    names = {}
    for name, group in found.items():
        top = min(section.level for section in group)
        if Counter(section.level for section in group)[top] == 1:
            names[name] = next(section for section in group if section.level == top)
    return names | {each.names[0]: each for each in sections if each.identifier}


def section_name(given: str) -> str:
    """Normalise a section's title or label, as a user typed it, to a key of `named_sections`."""
    return "-".join(given.lower().split()).removeprefix("sec-")


def floats(root: Section) -> dict[str, tuple[Section, str]]:
    """Map the label of each figure and table to its section and its block of Markdown."""
    return {
        name: (section, chunk)
        for section in root.walk()
        for chunk in section.chunks
        for name in _FLOAT.findall(chunk)
    }


def targets(root: Section) -> set[str]:
    """Collect the labels of all the figures, tables and sections that can be cross-referenced."""
    return {*floats(root), *filter(None, (section.identifier for section in root.walk()))}


def add(name: str, title: str, *, after: Section) -> Section:
    """Insert an empty section for the analyst's text, following the section `after`."""
    assert after.parent
    marks = [f"#sec-{slug(name)}", ".slot"]
    marks += [".appendix", ".new-page"] if ".appendix" in after.marks else []
    section = Section(after.level, markup.inline(title), marks, parent=after.parent)
    after.parent.children.insert(after.parent.children.index(after) + 1, section)
    return section


def reorder(sections: list[Section]) -> None:
    """Put sibling sections together in the given order, where the earliest of them stood."""
    for parent in dict.fromkeys(filter(None, (section.parent for section in sections))):
        moved = [section for section in dict.fromkeys(sections) if section.parent is parent]
        start = min(map(parent.children.index, moved))
        parent.children[start:] = moved + [s for s in parent.children[start:] if s not in moved]


def drop(root: Section, pattern: str, *, names: dict[str, Section], known: list[str]) -> bool:
    """Remove the section that `pattern` names, or the figures and tables that match it.

    Returns whether it matched any of the sections in `names`, or of the labels in `known`.
    """
    pattern = pattern.lower()
    if section := names.get(section_name(pattern)):
        if section.parent and section in section.parent.children:
            section.parent.children.remove(section)
        return True
    found = {held for name, held in floats(root).items() if fnmatchcase(name.lower(), pattern)}
    for section, chunk in found:
        section.chunks.remove(chunk)
    return any(fnmatchcase(name.lower(), pattern) for name in known)


def drop_hints(root: Section) -> None:
    """Remove what only advises the analyst: hints, and the prompts of optional slots."""
    for section in root.walk():
        if ".if-any" in section.marks and ".slot" in section.marks:
            section.marks.remove(".slot")
        section.chunks = [each for each in section.chunks if not each.startswith("::: {.pk-hint}")]


def drop_empty(root: Section, *, kept: Container[str]) -> None:
    """Remove optional (``.if-any``) sections with only an introduction, unless named in `kept`."""
    names = named_sections(root)
    for section in reversed(list(root.walk())):  # subsections first, which may empty a chapter
        is_empty = not section.children and all(map(_LEAD.match, section.chunks))
        is_kept = any(name in kept for name, each in names.items() if each is section)
        is_kept |= ".slot" in section.marks
        if section.parent and ".if-any" in section.marks and is_empty and not is_kept:
            section.parent.children.remove(section)


def replace_dead_references(root: Section, gone: set[str]) -> None:
    """Empty the references to the dropped labels in `gone`; the Lua filter drops their sentences.

    A paragraph that only introduced a dropped figure or table is removed.
    """

    def mend(reference: re.Match[str]) -> str:
        return "[]{.pk-ref}" if (reference[1] or reference[2]) in gone else reference[0]

    def only_introduces(chunk: str) -> bool:
        named = {ours or theirs for ours, theirs in _REFERENCE.findall(chunk)}
        return bool(_LEAD.match(chunk) and named) and named <= gone

    for section in root.walk() if gone else ():
        kept = [chunk for chunk in section.chunks if not only_introduces(chunk)]
        section.chunks = [_REFERENCE.sub(mend, chunk) for chunk in kept]


def without_references(text: str) -> str:
    """Empty all the references in some Markdown; the Lua filter drops their sentences."""
    return _REFERENCE.sub("[]{.pk-ref}", text)


def _chunks(body: str) -> Iterator[str]:
    """Split Markdown into top-level blocks. Fenced code, comments and divs are kept whole."""
    lines: list[str] = []
    depth, closer = 0, ""
    for line in body.split("\n"):
        bare = line.strip()
        if closer:
            if closer in line if closer == "-->" else bare.startswith(closer):
                closer = ""
        elif fence := _FENCE.fullmatch(line):
            closer = fence[1]
        elif bare.startswith("<!--") and "-->" not in line:
            closer = "-->"
        elif line.startswith(":::"):
            depth = max(depth + (1 if bare.strip(":") else -1), 0)
        elif not depth and (not bare or (not lines and _HEADING.fullmatch(line))):
            yield from filter(None, ["\n".join(lines), line if bare else ""])
            lines = []
            continue
        lines.append(line)
    yield from filter(None, ["\n".join(lines)])
