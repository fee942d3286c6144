"""The analyst's bibliography and style, and the chapter that lists every work that is cited."""

import base64
import json
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from pkvpc.errors import InputError
from pkvpc.formatting import first_few
from pkvpc.jobs.progress import announce
from pkvpc.rendering import markup, outline
from pkvpc.rendering.pandoc_reader import PandocInput
from pkvpc.rendering.quoting import line_of
from pkvpc.rendering.template import Template
from pkvpc.settings.document import DocumentSettings
from pkvpc.text import read_text

REFERENCES = "references"
MAX_MEGABYTES, MAX_STYLE_MEGABYTES = 5, 1

_READERS = {".bib": "biblatex", ".bibtex": "bibtex", ".json": "csljson", ".ris": "ris"}
_READERS |= {".yaml": "csl-yaml", ".yml": "csl-yaml"}
_RIS_TAG = re.compile(r"^[ \t]*([A-Z][A-Z\d])[ \t]+[-–](?!\S)", re.MULTILINE)
_RIS_DATES = ("PY", "Y1", "DA")
_OWN_PLACE = re.compile(r"::: *\{#refs\}\s*:::+\s*")


@dataclass(frozen=True)
class Bibliography:
    """The analyst's `files` of works and citation `style`, with the template's `front_matter`."""

    files: list[Path]
    style: Path | None
    front_matter: Mapping[str, Any]

    @classmethod
    def named_by(cls, settings: DocumentSettings, template: Template | None) -> "Bibliography":
        """Collect the files of the settings and of the template. The settings' style goes first."""
        front, folder = (template.front_matter, template.path.parent) if template else ({}, Path())
        named = front.get("bibliography") or []
        files = [folder / str(name) for name in (named if isinstance(named, list) else [named])]
        csl = str(front.get("csl") or "")
        style = settings.csl or (folder / csl if csl and "://" not in csl else None)
        both = [*settings.bibliography, *(file.resolve() for file in files)]
        return cls(list(dict.fromkeys(both)), style, front)

    @property
    def paths(self) -> list[Path]:
        """All the files that are read."""
        return [*self.files, *filter(None, [self.style])]

    def for_pandoc(self) -> Iterator[PandocInput]:
        """The files of works, and then the style, for Pandoc to read and check."""
        for file in self.files:
            if file.suffix.lower() not in _READERS:
                raise InputError(
                    "A bibliography must be BibTeX, RIS, CSL JSON or CSL YAML.",
                    remedy=f"Export it as one of {', '.join(_READERS)}.",
                    file=file,
                )
            text = read_text(file, megabytes=MAX_MEGABYTES, what="bibliography")
            text = text.replace("\xa0", " ")  # or a pasted "and" would not part two authors
            reader = _READERS[file.suffix.lower()]
            yield PandocInput(file, _plain_ris(text) if reader == "ris" else text, reader)
        if self.style:
            yield PandocInput(self.style, _style_as_address(self.style), "csl")

    def works(self, read: list[Any]) -> dict[str, dict[str, Any]]:
        """Collect the works by their keys, from what Pandoc has `read` of `for_pandoc`."""
        found: dict[str, dict[str, Any]] = {}
        for file, works in zip(self.files, read, strict=False):
            for work in works:
                key = str(work.get("id", ""))
                if isinstance(work.get("DOI"), str):  # styles put the address in front themselves
                    work["DOI"] = re.sub(r"^(?:https?://[\w.]*doi\.org/|doi: *)", "", work["DOI"])
                if key.startswith(markup.OWN_KEY) or found.setdefault(key, work) != work:
                    text = read_text(file, megabytes=MAX_MEGABYTES, what="bibliography")
                    raise InputError(
                        f"The key `{key}` is that of another work too, or starts with "
                        f"`{markup.OWN_KEY}`.",
                        remedy="Give each work a key of its own.",
                        file=file,
                        line=line_of(key, text),
                    )
        return found

    def keys(self, works: Collection[str]) -> frozenset[str]:
        """The keys that can be cited: of the `works`, of the front matter, and pkvpc's own."""
        inline = self.front_matter.get("references") or ()
        ids = (str(work.get("id")) for work in inline if isinstance(work, dict))
        return frozenset([*works, *ids, *markup.own_keys()])

    def list_works(
        self,
        root: outline.Section,
        chapter: outline.Section,
        works: Mapping[str, Mapping[str, Any]],
        cited: set[str],
    ) -> None:
        """Put the list of references into `chapter`, or remove that if nothing is cited.

        `cited` are the keys in the template's prose. Those of blocks and texts are found in `root`.
        """
        uncited = str(self.front_matter.get("nocite") or "")
        cited = cited | {
            work["key"] for each in markup.contents("pk-cite", root.markdown()) for work in each
        }
        if undated := sorted(key for key in cited & works.keys() if not _has_date(works[key])):
            announce(
                f"The bibliography has no date that can be read for {first_few(undated)}, which "
                "the report cites as undated. Write a date as 2011 or 2011-03-01."
            )
        is_kept = chapter in root.walk()
        chapter.chunks = [chunk for chunk in chapter.chunks if not _OWN_PLACE.fullmatch(chunk)]
        value = {
            "listed": is_kept and bool(cited or uncited),
            "works": json.dumps([work for key, work in works.items() if uncited or key in cited]),
        }
        if self.style:
            value["style"] = _style_as_address(self.style)
        if cited or uncited or self.files:
            (chapter if value["listed"] else root).chunks.append(
                markup.data("pk-bibliography", value)
            )
        if is_kept and chapter.parent and not chapter.chunks and not chapter.children:
            chapter.parent.children.remove(chapter)


def add_chapter(root: outline.Section) -> outline.Section:
    """Find the template's place for the references, or add a chapter before the appendices."""
    holders = (each for each in root.walk() if any(map(_OWN_PLACE.fullmatch, each.chunks)))
    if chapter := next(holders, None) or outline.named_sections(root).get(REFERENCES):
        return chapter
    chapter = outline.Section(1, "References", [f"#sec-{REFERENCES}"], parent=root)
    appendices = (n for n, each in enumerate(root.children) if ".appendix" in each.marks)
    root.children.insert(next(appendices, len(root.children)), chapter)
    return chapter


def _has_date(work: Mapping[str, Any]) -> bool:
    issued = work.get("issued", {})
    return bool(issued.get("date-parts") or issued.get("literal"))


def _plain_ris(text: str) -> str:
    r"""Write RIS as Pandoc needs it: a line for each tag, and the date as a year.

    Publishers put a title above the records, wrap long values, and write dates as 2011/03/01/.

    >>> _plain_ris("Provider: X\n\nTY  - BOOK\nTI  - Two\n lines\nY1  - 2011///\nER  -")
    'TY  - BOOK\nTI  - Two lines\nPY  - 2011\nER  - \n'
    """
    _, *parts = _RIS_TAG.split(text)
    records: list[list[tuple[str, str]]] = []
    for tag, value in zip(parts[::2], parts[1::2], strict=True):
        records += [[]] if tag == "TY" else []
        if records and tag != "ER":
            records[-1].append((tag, " ".join(value.split())))
    lines = []
    for record in records:
        dates = " ".join(dict(record).get(tag, "") for tag in _RIS_DATES)
        lines += [(tag, value) for tag, value in record if tag not in _RIS_DATES]
        lines += [*(("PY", year) for year in re.findall(r"\d{4}", dates)[:1]), ("ER", "")]
    return "".join(f"{tag}  - {value}\n" for tag, value in lines) or text


def _style_as_address(file: Path) -> str:
    """Check that a CSL style stands alone, and write it as a ``data:`` address for Pandoc."""
    text = read_text(file, megabytes=MAX_STYLE_MEGABYTES, what="citation style").lstrip()
    text = re.sub(r"\A<\?xml[^<>]*\?>", "", text)  # it may name another encoding
    remedy = "Take the style from the repository of CSL styles again."
    if "<!DOCTYPE" in text:
        cause = "A citation style cannot have a DOCTYPE."
        raise InputError(cause, remedy=remedy, file=file, line=line_of("<!DOCTYPE", text))
    try:
        style = ElementTree.fromstring(text)
    except ElementTree.ParseError as error:
        cause = "This citation style is not valid XML."
        raise InputError(cause, remedy=remedy, file=file, line=error.position[0]) from None
    if any(
        "independent-parent" in value for each in style.iter() for value in each.attrib.values()
    ):
        raise InputError(
            "This citation style only points to another, which would have to be downloaded.",
            remedy="Save the style that its `independent-parent` link names, and use that file.",
            file=file,
            line=line_of("independent-parent", text),
        )
    return f"data:application/xml;base64,{base64.b64encode(text.encode()).decode()}"
