"""The syntax common to $THETA, $OMEGA and $SIGMA: options, repeats, labels and comments."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from pkvpc.errors import InputError
from pkvpc.nonmem.control import Record, expand

MAX_VALUES = 100_000  # in the records of one name

_TOKEN = re.compile(
    r"""(?P<number>[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[ED][-+]?[0-9]+)?|INF(?:INITY)?\b))
      | X\s*(?P<repeat>[0-9]{1,9})\b(?!\s*=)
      | (?P<label>[A-Z]\w*)\s*=
      | (?P<word>[A-Z]+)
      | (?P<mark>[^\s&])""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
_SETTINGS = ("BLOCK", "DIAGONAL", "SAME", "VALUES", "NAMES")
_SEARCH_POINTS = ("NUMBERPOINTS", "NUMBERPTS", "NUMPOINTS", "NUMPTS")
_FLAGS = ("FIXED", "UNINT", "SD", "STANDARD", "VARIANCE", "COVARIANCE", "CORRELATION", "CHOLESKY")
_FLAG_ALIASES = {"STANDARD": "SD", "CORRELATON": "CORRELATION"}
_IGNORED = ("ABORT", "NOABORT", "NOABORTFIRST")


@dataclass(frozen=True)
class Declared:
    """One parameter as declared: a THETA, or a variance or covariance of OMEGA or SIGMA."""

    kind: str  # THETA, OMEGA or SIGMA
    index: tuple[int, ...]  # (n,) or (row, column)
    initial: float | None = None  # None where NONMEM is left to find one
    lower: float = -math.inf
    upper: float = math.inf
    fixed: bool = False
    same_as: str | None = None  # the element of the first block, if this block is SAME
    block: int = 0  # the first row of the element's block
    symbol: str | None = None  # the label of NONMEM 7.5
    comment: str = field(default="", compare=False)
    line: int = field(default=0, compare=False)

    @property
    def name(self) -> str:
        """The parameter's column name in ``.ext``, such as ``THETA1`` or ``OMEGA(2,1)``."""
        subscripts = ",".join(map(str, self.index))
        return f"THETA{subscripts}" if self.kind == "THETA" else f"{self.kind}({subscripts})"

    @property
    def is_covariance(self) -> bool:
        return self.index[0] != self.index[-1]


@dataclass
class ValueGroup:
    """A single number, or the numbers in one pair of parentheses, such as ``(0, 1, 10)``.

    An omitted number, as in ``(0,,10)``, is None.
    """

    numbers: list[float | None]
    line: int  # where it ends, and so where its comment is
    flags: set[str] = field(default_factory=set)
    symbol: str | None = None


@dataclass
class RecordContents:
    """The parsed contents of a $THETA, $OMEGA or $SIGMA record.

    `groups` are its values, with repeats such as ``x3`` written out. `settings` are options with
    arguments, such as ``BLOCK(2)``, and `flags` the words such as FIXED that precede the first
    value.
    """

    groups: list[ValueGroup] = field(default_factory=list)
    settings: dict[str, list[str]] = field(default_factory=dict)
    flags: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class _Token:
    kind: str
    text: str
    line: int


def read_contents(record: Record) -> RecordContents:
    """Split a parameter record into groups of numbers and the options around them."""
    tokens = [
        _Token(kind, match[kind], line.number)
        for line in record.lines
        for match in _TOKEN.finditer(line.code)
        if (kind := match.lastgroup)
    ][::-1]
    contents, symbol = RecordContents(), None
    groups = contents.groups
    while tokens:
        token = tokens.pop()
        named = token.kind in ("word", "label")
        if named and expand(token.text, _SEARCH_POINTS) and tokens and tokens[-1].text.isdigit():
            tokens.pop()
        elif token.kind == "word" and (setting := expand(token.text, _SETTINGS)):
            contents.settings[setting] = _arguments(tokens, token, record)
        elif token.kind == "label":
            symbol = token.text
        elif token.kind == "word":
            if not expand(token.text, _IGNORED):
                (groups[-1].flags if groups else contents.flags).add(_flag(token, record))
        elif token.kind == "repeat" and groups and int(token.text):
            check_count(len(groups) + int(token.text), record)
            last = groups[-1]
            groups += [replace(last, symbol=None) for _ in range(int(token.text) - 1)]
        elif token.kind == "number" or token.text == "(":
            inside = [token] if token.kind == "number" else _enclosed(tokens, token, record)
            groups.append(replace(_group(inside, record), symbol=symbol))
            symbol = None
        elif token.text != ",":
            raise _unexpected(token, record)
    return contents


def check_count(count: int, record: Record) -> None:
    """Raise `InputError` if `count`, the number of values declared, exceeds `MAX_VALUES`."""
    if count > MAX_VALUES:
        raise record.error(
            f"${record.name} declares more than {MAX_VALUES:,} values.",
            remedy="Check its sizes and repeat counts.",
        )


def number(text: str) -> float:
    """Convert a Fortran constant, such as ``1D-3``, to a float."""
    return float(text.upper().replace("D", "E"))


def with_comments(values: Sequence[Declared], record: Record) -> list[Declared]:
    """Attach to each of a record's values the comment that clearly belongs to it.

    A value gets its line's comment if it is alone on the line or ends a row of a block. A comment
    that is a list is divided among the line's values. A comment on a line without values is a
    heading and is ignored, unless it follows the record's name and the record has one value.
    """
    comments = {line.number: line.comment.strip() for line in record.lines}
    by_line = defaultdict(list)
    for value in values:
        by_line[value.line].append(value)
    found = {}
    for line, together in by_line.items():
        comment = comments[line] or (comments[record.line] if len(values) == 1 else "")
        main = [value for value in together if not value.is_covariance]
        pieces = [piece.strip() for piece in re.split("[;,]", comment)]
        if len(together) == 1 or main == together[-1:]:
            found[together[-1].index] = comment
        elif len(pieces) in (len(main), len(together)) and len(pieces) > 1:
            owners = main if len(pieces) == len(main) else together
            found |= {value.index: piece for value, piece in zip(owners, pieces, strict=True)}
    return [replace(value, comment=found.get(value.index, "")) for value in values]


def _enclosed(tokens: list[_Token], opening: _Token, record: Record) -> list[_Token]:
    """Pop and return the tokens up to and including the next closing parenthesis."""
    inside = []
    while tokens:
        inside.append(tokens.pop())
        if inside[-1].text == ")":
            return inside
    raise record.error(
        f"A parenthesis in ${record.name} is not closed.",
        remedy="Close it, or check that the file is whole.",
        line=opening.line,
    )


def _arguments(tokens: list[_Token], setting: _Token, record: Record) -> list[str]:
    """Pop and return the words in the parentheses after a setting such as BLOCK, if any."""
    if not tokens or tokens[-1].text != "(":
        return []
    last = _enclosed(tokens, setting, record)[-1].line
    text = " ".join(line.code for line in record.lines if setting.line <= line.number <= last)
    match = re.search(rf"{setting.text}[\s&]*\(([^)]*)\)", text)
    return re.findall(r"[^\s,&]+", match[1]) if match else []


def _group(tokens: list[_Token], record: Record) -> ValueGroup:
    group, previous = ValueGroup([], tokens[-1].line), ""
    for token in tokens:
        if token.kind == "number":
            group.numbers.append(number(token.text))
        elif token.kind == "word":
            group.flags.add(_flag(token, record))
        elif token.text == previous == ",":
            group.numbers.append(None)
        elif token.text not in (",", ")"):
            raise _unexpected(token, record)
        previous = token.text
    if not group.numbers:
        raise _unexpected(tokens[-1], record)
    return group


def _flag(token: _Token, record: Record) -> str:
    if (flag := expand(token.text, [*_FLAGS, *_FLAG_ALIASES])) is None:
        raise _unexpected(token, record)
    return _FLAG_ALIASES.get(flag, flag)


def _unexpected(token: _Token, record: Record) -> InputError:
    return record.error(
        f"`{token.text[:30]}` is not expected here in ${record.name}.",
        remedy="Start a comment with a semicolon, and check the record's parentheses.",
        line=token.line,
    )
