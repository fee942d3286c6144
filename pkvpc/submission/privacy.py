"""Take licence lines, user names and absolute paths out of the copy of a file, line by line."""

import getpass
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

REMOVED = "(removed)"  # which is plain text in YAML, Markdown and CSV
LICENCE, USER, PATH, LOG = "Licence", "User name", "Absolute path", "Installation log"

# A row of asterisks ends a listing's copy of the control stream, as the licence line did.
_NO_LICENCE = f"{'*' * 20} {REMOVED}"
_LICENSEE = re.compile(r"Licen[sc]e Registered to|^\s*Licen[sc]e (?:file|key|number)\b", re.I)
_LICENCE_TERMS = re.compile(
    r"\s*(?:Expiration Date:|Days until program expires|\*+ .*(?:EXPIRE|FOR RENEWAL))", re.I
)
_PERSON = re.compile(
    r"""^(\s*(?:[;#@!*%]|/[/*]|C\b)[;#@!*%,'\s]*(?:x?\d+\.\s*)?|\s*(?=[\w ()]+:))
    ((?:[a-z]+[ ])?(?:authors?|analysts?|model+ers?|programmers?|pharmacometricians?|reviewers?
        |user[ ]?(?:name|id)?|login|host(?:[ ]?name)?)(?:\(s\))?\s*(?:[:=]|-(?=\s))
      | (?<=@)author\b
      | (?:last[ ])?(?:created|written|modified|prepared|run|submitted|programmed|reviewed
        |edited|updated|developed)[ ]by\b(?![ ](?-i:[a-z]+ing)[ ]):?  # but "by adding WT"
    )\s*\S.*?(?=$|[,\t][-\d.]+[,\t])  # up to the numbers of a data record
    """,
    re.I | re.VERBOSE,
)
_EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]++@[\w-]+(?:\.[\w-]+)*\.[A-Za-z]{2,}\b")
_PART = r"""[^\s/\\"'<>|,;:=()\[\]{}]++"""
_WORDS = rf"{_PART}(?:[ ](?!-){_PART}){{0,4}}"  # a folder's name with blanks
_HOMES = "home|Users|Volumes"
_ROOTS = f"{_HOMES}|root|usr|opt|data|tmp|mnt|var|srv|net|nfs|scratch|work|export|apps|projects?"
_GOES_ON = r"(?!\.[A-Za-z]\w{0,3}[ ,]|[ ]-\w|,\S)"  # as no file's name, option or field ends a path
_FOLDER = rf"""(?:{_GOES_ON}[^\t/\\"<>|;:=*?]){{1,80}}+"""  # such as "OneDrive - Firm, Inc (old)"
_SERVER = r"\\\\(?:\\\\)?[\w.$-]+(?=\\+[\w$][\w$ .-]*\\)"
_PATH = re.compile(
    rf"""(?<=["'])(?:[A-Za-z]:[\\/]|{_SERVER}|//[\w.-]+/|/(?:{_ROOTS})/)
      (?:{_GOES_ON}[^"'<>|\t]|(?<=\w)'(?=\w))*+(?=["'])
    | (?:file://|(?<![\w./\\<)\]}}*~-]))(?:
        (?:[A-Za-z]:|{_SERVER})[\\/]++(?:{_FOLDER}[\\/]++)+(?:{_PART})?
      | [A-Za-z]:[\\/]++(?=\w+\.\w){_PART}
      | /(?:{_HOMES})/(?:(?<!/bin/){_WORDS}/+)*(?:{_PART})?
      | (?:/(?:{_ROOTS})|~|~\w+/{_PART})(?:/+{_PART})+/?
      | (?<!\+)(?![A-Za-z\d+/]{{60}})(?P<bare>(?:/{_PART}){{3,}}/?)  # but no picture in base64
      | /{_PART}/[\w-]+\.[A-Za-z]\w*
    )""",
    re.VERBOSE,
)
# What stands before ``/V/WT/70`` where that is a division, and before any path in model code.
_DIVIDEND = re.compile(r"""[^#;!"']*(?:<-|=)[^#;!"']*[\w)\]]\s+|\s*(?:&|COMMON)\s*""", re.I)
_BEFORE_PATH = re.compile(r"""(?:\S\s*["']|=\s*)\Z""")
_HOME = re.compile(
    rf"[\\/](?:home|Users|user-homes|Documents and Settings)[\\/]+({_WORDS}(?=[\\/\"'])|{_PART})"
)
_WEB_ADDRESS = re.compile(r"https?://\S+")
_COMMENT = re.compile(r"(?:^|\s)[;#]")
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
        names = {name for text in (*map(str, paths), *texts) for name in _home_owners(text)}
        with suppress(OSError, KeyError):  # a container's user may have no name
            names.add(getpass.getuser())
        return cls(_personal(names))

    def cleaned(self, value: Any) -> Any:
        """Edit all the texts within nested lists and dictionaries."""
        if isinstance(value, dict):
            return {key: self.cleaned(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.cleaned(item) for item in value]
        return self.edited(value)[0] if isinstance(value, str) else value

    def names_user(self, text: str) -> bool:
        """Whether a user's name is a word of the text."""
        return self._user.search(text) is not None

    def edited(
        self, text: str, *, program: bool = False, code: dict[int, int] | None = None
    ) -> tuple[str, list[Edit]]:
        """Return the text without what is private, and the edits.

        In a `program` or its output, licence lines, authors' lines and e-mail addresses go too.
        `code` gives, by line number, the length of the model code that a line starts with. That
        loses only the folders of the files that it names.
        """
        if others := _personal(_home_owners(text)) - self.users:
            return Privacy(self.users | others).edited(text, program=program, code=code)
        lines, edits = text.split("\n"), []
        if program and (log := _installation_log(lines)):
            edits.append(Edit(log, LOG, "Removed, from here to the end"))
            lines[log - 1 :] = [REMOVED, ""]
        for number in self._suspects("\n".join(lines), program=program):
            line = lines[number - 1]
            length = (code or {}).get(number, 0)
            start = _PATH.sub(_last_part_in_code, line[:length])
            rest, kinds = self._line(line[length:], program=program)
            kinds = [PATH] * (start != line[:length] and PATH not in kinds) + kinds
            lines[number - 1] = start + rest
            result = "Removed" if kinds == [LICENCE] else lines[number - 1].strip()
            edits += [Edit(number, " and ".join(kinds).capitalize(), result)] if kinds else []
        return "\n".join(lines), sorted(edits, key=lambda edit: edit.line)

    def _suspects(self, text: str, *, program: bool) -> Iterator[int]:
        """Yield the numbers of the lines worth a look, which in a large table are none."""
        marks = [":", "=", "@", ";", "#", " - ", " by", " BY", " By"] if program else []
        if signs := [sign for sign in ("/", "\\", *self.users, *marks) if sign in text]:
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
            # Only in a comment is any case the user's: White may be a race, and MAX a variable.
            if comment := _COMMENT.search(nameless):
                at = comment.start()
                nameless = nameless[:at] + re.sub(
                    f"(?i){self._user.pattern}", REMOVED, nameless[at:]
                )
            nameless = _EMAIL.sub(REMOVED, _PERSON.sub(rf"\1\2 {REMOVED}", nameless))
        return nameless, [PATH] * (short != line) + [USER] * (nameless != short)

    @cached_property
    def _user(self) -> re.Pattern[str]:
        names = "|".join(map(re.escape, sorted(self.users, key=len, reverse=True))) or "(?!)"
        return re.compile(rf"(?<![^\W_])(?:{names})(?![^\W_]|\()")  # max( is a function


def _home_owners(text: str) -> list[str]:
    return _HOME.findall(_WEB_ADDRESS.sub("", text))


def _personal(names: Iterable[str]) -> frozenset[str]:
    return frozenset(n for n in names if len(n) > 2 and n.lower() not in _IMPERSONAL)


def _last_part(path: re.Match[str]) -> str:
    if path["bare"] and _DIVIDEND.fullmatch(path.string, 0, path.start()):
        return path[0]
    return re.split(r"[\\/]", path[0].rstrip("\\/"))[-1]


def _last_part_in_code(path: re.Match[str]) -> str:
    is_path = not path[0].startswith("/") or _BEFORE_PATH.search(path.string, 0, path.start())
    return _last_part(path) if is_path else path[0]


def _installation_log(lines: list[str]) -> int | None:
    """Find the line at which NMQual appends its log of the machine, its users and its folders."""
    return next((n for n, line in enumerate(lines, 1) if line.startswith("<nmqual>")), None)
