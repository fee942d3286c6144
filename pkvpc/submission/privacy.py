"""Take licence lines, user names and absolute paths out of the copy of a file, line by line."""

import getpass
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

REMOVED = "(removed)"  # which is plain text in YAML, Markdown and CSV
LICENCE, USER, PATH, LOG = "Licence", "User name", "Absolute path", "Installation log"

# A row of asterisks ends a listing's copy of the control stream, as the licence line did.
_NO_LICENCE = f"{'*' * 20} {REMOVED}"
_LICENSEE = re.compile(r"Licen[sc]e Registered to|^\s*Licen[sc]e (?:file|key|number)\b", re.I)
_LICENCE_TERMS = re.compile(
    r"\s*(?:Expiration Date:|Days until program expires|\*+ .*(?:EXPIRE|FOR RENEWAL))", re.I
)
_PERSON = re.compile(
    r"^(\s*(?:[;#@!]|C\b)[;#@,'\s]*(?:x?\d+\.\s*)?|\s*(?=[\w ]+:))"
    r"((?:authors?|analyst|model+er|programmer|user ?(?:name|id)?|login|host(?: ?name)?)\s*[:=]"
    r"|(?:created|written|modified|prepared|run|submitted) by\b:?)\s*\S.*",
    re.I,
)
_EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]++@[\w-]+(?:\.[\w-]+)*\.[A-Za-z]{2,}\b")
_PART = r"""[^\s/\\"'<>|,;:=()\[\]{}]++"""
_WORDS = rf"{_PART}(?:[ ](?!-){_PART}){{0,4}}"  # a folder's name with blanks
_HOMES = "home|Users|Volumes"
_ROOTS = f"{_HOMES}|root|usr|opt|data|tmp|mnt|var|srv|net|nfs|scratch|work|export|apps|projects?"
_PATH = re.compile(
    rf"""(?:file://|(?<![\w./\\<)\]}}*~-]))(?:
        (?:[A-Za-z]:|\\\\[\w.$-]+(?=\\[\w$]+\\))[\\/]++(?:{_WORDS}[\\/]++)+(?:{_PART})?
      | [A-Za-z]:[\\/]++(?=\w+\.\w){_PART}
      | /(?:{_HOMES})/(?:(?<!/bin/){_WORDS}/+)*(?:{_PART})?
      | (?:/(?:{_ROOTS})|~\w*)(?:/+{_PART})+/?
      | (?:/{_PART}){{3,}}/?
      | /{_PART}/[\w-]+\.[A-Za-z]\w*
    )""",
    re.VERBOSE,
)
_HOME = re.compile(rf"[\\/](?:home|Users|user-homes|Documents and Settings)[\\/]+({_WORDS})[\\/]")
# Accounts that are no person's, and whose names are ordinary words in a model or a report.
_IMPERSONAL = {"root", "user", "users", "admin", "shared", "public", "nonmem", "data", "test"}
_IMPERSONAL |= {"work", "model", "models", "project", "projects", "analyst", "runner", "default"}


@dataclass(frozen=True)
class Edit:
    """A change to the copy of a file: its `line` there, what was taken out, and what is left."""

    line: int
    kind: str
    result: str


@dataclass(frozen=True)
class Privacy:
    """Edits text so that it names no licensee, none of the `users`, and no folder of a machine."""

    users: frozenset[str]

    @classmethod
    def learned_from(cls, paths: Iterable[Path], texts: Iterable[str]) -> "Privacy":
        """Take the users to be the current one, and all whose home folders are in sight."""
        names = {name for text in (*map(str, paths), *texts) for name in _HOME.findall(text)}
        with suppress(OSError, KeyError):  # a container's user may have no name
            names.add(getpass.getuser())
        return cls(frozenset(n for n in names if len(n) > 2 and n.lower() not in _IMPERSONAL))

    def names_user(self, text: str) -> bool:
        """Whether a user's name is a word of the text."""
        return self._user.search(text) is not None

    def edited(
        self, text: str, *, program: bool = False, code: dict[int, int] | None = None
    ) -> tuple[str, list[Edit]]:
        """Return the text without what is private, and the edits.

        In a `program` or its output, licence lines, authors' lines and e-mail addresses go too.
        `code` gives, by line number, the length of the model code that a line starts with, which
        is never touched: there ``/WT/70`` is a division.
        """
        lines, edits = text.split("\n"), []
        if program and (log := _installation_log(lines)):
            edits.append(Edit(log, LOG, "Removed, from here to the end"))
            lines[log - 1 :] = [REMOVED, ""]
        for number in self._suspects("\n".join(lines), program=program):
            line = lines[number - 1]
            length = (code or {}).get(number, 0)
            rest, kinds = self._line(line[length:], program=program)
            lines[number - 1] = line[:length] + rest
            result = "Removed" if kinds == [LICENCE] else lines[number - 1].strip()
            edits += [Edit(number, " and ".join(kinds).capitalize(), result)] if kinds else []
        return "\n".join(lines), sorted(edits, key=lambda edit: edit.line)

    def _suspects(self, text: str, *, program: bool) -> Iterator[int]:
        """Yield the numbers of the lines worth a look, which in a large table are none."""
        signs = ["/", "\\", *self.users, *([":", "=", "@", " by", " BY", " By"] if program else [])]
        if signs := [sign for sign in signs if sign in text]:
            sign = re.compile("|".join(map(re.escape, signs)))
            yield from (n for n, line in enumerate(text.split("\n"), 1) if sign.search(line))

    def _line(self, line: str, *, program: bool) -> tuple[str, list[str]]:
        if program and _LICENSEE.search(line):
            return _NO_LICENCE, [LICENCE]
        if program and _LICENCE_TERMS.match(line):
            return "", [LICENCE]
        short = _PATH.sub(_last_part, line)
        nameless = self._user.sub(REMOVED, short)
        if program:
            nameless = _EMAIL.sub(REMOVED, _PERSON.sub(rf"\1\2 {REMOVED}", nameless))
        return nameless, [PATH] * (short != line) + [USER] * (nameless != short)

    @cached_property
    def _user(self) -> re.Pattern[str]:
        names = "|".join(map(re.escape, sorted(self.users, key=len, reverse=True))) or "(?!)"
        return re.compile(rf"(?<![^\W_])(?:{names})(?![^\W_])")


def _last_part(path: re.Match[str]) -> str:
    return re.split(r"[\\/]", path[0].rstrip("\\/"))[-1]


def _installation_log(lines: list[str]) -> int | None:
    """Find the line at which NMQual appends its log of the machine, its users and its folders."""
    return next((n for n, line in enumerate(lines, 1) if line.startswith("<nmqual>")), None)
