"""One of the analyst's Markdown files, made ready for Pandoc.

Each placeholder is exchanged for a private character, so that its value is never read as Markdown.
"""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pkvpc.errors import InputError
from pkvpc.rendering.pandoc_reader import PandocInput
from pkvpc.rendering.quoting import CODE, COMMENT, MATH, PLACEHOLDER, Place, line_of
from pkvpc.text import read_text

MAX_MEGABYTES = 0.25
MAX_NESTING = 50

_FIRST, _FILLER = 0x100000, "\U0010fffd"
#: Stands for a placeholder, and is as long, so that the columns of a table stay in line.
STAND_IN = re.compile(f"([\U00100000-\U0010fffc]){_FILLER}*")
_PRIVATE = re.compile("[\x00\U000f0000-\U0010ffff]")
_FRONT_MATTER = re.compile(r"\A---\n(?:[\w-]+:.*\n(?:[ -].*\n)*?)+?---\n")
# What starts a line, and a table's rule. Between words, a no-break space stays.
_MARKS = re.compile(r"(?m)^(?:[ \t\xa0|:#>*•-]|\d{1,9}[.)])++")
_PASTED = str.maketrans("\xa0•", " -")
# Pandoc wants an empty line between a paragraph and a list or a table, which people leave out.
_LIST_START = r"(?P<list>\n(?=[-*+][ \t]|1[.)][ \t]|\|.*\n\|[ :]*-))"
_NO_PARAGRAPH = re.compile(r"$|[\s|+>-]|\*\s|\d+[.)]")
_PARTS = re.compile("|".join([CODE, COMMENT, MATH, _LIST_START]), re.MULTILINE)
_NESTED = re.compile(
    rf"^(?:[ \t]*+(?:>|[-+*][ \t](?![-* \t]*$))){{{MAX_NESTING + 1}}}"
    rf"|(?<![*_])[*_]{{{MAX_NESTING + 1},}}+\w",
    re.MULTILINE,
)
_MOST_BRACKETS = 8  # Pandoc's time doubles with each further one
_PICTURE = re.compile(r"\][(:]\s*<?([^<>:\n\[\]]{1,500}?\.(?:png|jpe?g))", re.IGNORECASE)


@dataclass(frozen=True)
class AnalystSource:
    """The `text` of a Markdown `file`."""

    file: Path
    text: str

    @classmethod
    def read(cls, file: Path) -> "AnalystSource":
        """Read a file, without its front matter and the marks that a word processor adds."""
        text = read_text(file, megabytes=MAX_MEGABYTES, what="text file")
        text = _FRONT_MATTER.sub(lambda found: "\n" * found[0].count("\n"), text)
        text = _MARKS.sub(lambda found: found[0].translate(_PASTED), _PRIVATE.sub("\ufffd", text))
        return cls(file, text)

    def for_pandoc(self) -> PandocInput:
        """The text without its placeholders and comments."""
        self._check_nesting()
        numbers = iter(range(len(self._placeholders)))
        text = re.sub(
            PLACEHOLDER,
            lambda found: chr(_FIRST + next(numbers)).ljust(len(found[0]), _FILLER),
            self.text,
        )
        return PandocInput(self.file, _PARTS.sub(_tidied, text), "markdown")

    def placeholder(self, character: str) -> tuple[str, Place]:
        """The name of the placeholder for which a character stands, and where it is."""
        found = self._found(character)
        name, start = (found["name"], found.start()) if found else (character, 0)
        return name, lambda: (self.file, self.text.count("\n", 0, start) + 1)

    def typed(self, text: str) -> str:
        """Put the placeholders back into a part of the text, as they were typed."""
        return STAND_IN.sub(lambda at: (self._found(at[1]) or at)[0], text)

    def place(self, *sought: str) -> Place:
        """Where the first of these parts of the text is."""
        lines = (line_of(self.typed(each).strip().split("\n")[0], self.text) for each in sought)
        return lambda: (self.file, next(filter(None, lines), None))

    def too_deep(self, start: int | None = None) -> InputError:
        """The error for nesting that no report needs, at the character `start`."""
        return InputError(
            f"Lists, quotations or emphasis are nested more than {MAX_NESTING} deep, or brackets "
            f"more than {_MOST_BRACKETS}.",
            remedy="Look for a long run of `*`, `_`, `-`, `>` or `[`.",
            file=self.file,
            line=None if start is None else self.text.count("\n", 0, start) + 1,
        )

    @cached_property
    def _placeholders(self) -> list[re.Match[str]]:
        return list(re.finditer(PLACEHOLDER, self.text))

    def _found(self, character: str) -> re.Match[str] | None:
        number = ord(character) - _FIRST  # an entity such as &#x100000; can be any character
        return self._placeholders[number] if number < len(self._placeholders) else None

    def _check_nesting(self) -> None:
        if nested := _NESTED.search(self.text):
            raise self.too_deep(nested.start())
        depth = 0
        for mark in re.finditer(rf"{CODE}|{MATH}|[\[\]]|\n\n", self.text, re.MULTILINE):
            depth = {"[": depth + 1, "]": max(depth - 1, 0), "\n\n": 0}.get(mark[0], depth)
            if depth > _MOST_BRACKETS:
                raise self.too_deep(mark.start())


def picture_paths(file: Path) -> list[str]:
    """List what may be the paths of pictures in a Markdown file, without waiting for Pandoc."""
    return _PICTURE.findall(AnalystSource.read(file).text)


def _tidied(part: re.Match[str]) -> str:
    if part["list"]:
        start = part.string.rfind("\n", 0, part.start()) + 1
        return "\n" if _NO_PARAGRAPH.match(part.string[start : part.start()]) else "\n\n"
    return "" if part["comment"] else part[0]
