"""Read the label, unit, description and scale from a comment in $THETA, $OMEGA or $SIGMA."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

_MAX_LENGTH = 500

_UNIT_WORDS = (
    "[dmunpµμ]?l|(?:[kmunpµμ]|mc)?g|[munpfµμ]?mol|[cmunpµμ]?m|[mkuµμ]?i?u|m?eq"
    "|h|hrs?|hours?|mins?|minutes?|s|secs?|ms|msec|d|days?"
    "|wks?|weeks?|mo|months?|y|yrs?|years?|lit(?:er|re)s?|%|mmhg|bpm|cells|copies|cfu|points"
)
_FACTOR = rf"(?:1|10\^\d+ ?)?(?:{_UNIT_WORDS})(?:(?:\^|\*\*)?-?\d(?:\.\d+)?)?"
_UNIT = re.compile(
    rf"(?:(?:log(?:10)?|ln) (?=.*/))?(?:1? ?/ ?|per )?\(?{_FACTOR}(?: ?[/*.·] ?\(?{_FACTOR}\)?)*",
    re.IGNORECASE,
)
_NO_UNIT = re.compile(r"|-+|none|unitless|no units?|dimensionless", re.IGNORECASE)
_SCALE_WORDS = {
    "log": "log",
    "logd": "log",
    "ln": "log",
    "exp": "log",
    "lognormal": "log",
    "log-normal": "log",
    "logit": "logit",
    "ilogit": "logit",
    "expit": "logit",
}
# A whole field that classifies the parameter, and so says nothing that the code does not.
_CLASS = re.compile(
    r"(?i)lin(?:ear)?|normal|identity|struct(?:ural)?|[IB][IOS]V(?: ?\(\w+\))?|RUV|cov(?:ariate)?"
)
# A whole field that is about the value or the distribution, and names nothing.
_REMARK = re.compile(
    r"(?i)(?:(?:EPS|ETA)\S* ?)?~? ?N ?\(0 ?,.*|placeholder|dummy|(?:not |un)used"
    r"|(?:\d+ )*fix(?:ed)?(?: (?:to|at|for|from)\b.*)?"
    r"|(?:init(?:ial)?|final|starting) (?:values?|estimates?|guess(?:es)?|[\d(]|log\().*"
)
_CODE = r"(?:\b(?:THETA|ETA|EPS|ERR) ?\(\d|[*^]|\b(?:EXP|LOG|SQRT|EXPIT) ?\(|\w ?[/+] ?\(|\) ?[/+])"
_EQUATION = re.compile(rf"(?i) ?(?<![<>=])=(?=.*{_CODE}| ?[\w.]+ ?\+).*")
_FORMULA = re.compile(r"(?i)\b(?:THETA|ETA|EPS) ?\(\d+\)")
_CITATION = re.compile(r" ?\[\d+(?: ?[,–-] ?\d+)*\]")
_ASIDE = re.compile(r" ?\((?:[~≈=][^()]*|[\d.]+ ?(?:\^|\*\*|%)[^()]*|TH(?:ETA)? ?\d+)\)| THETA\d+$")
_KEYED = re.compile(r"""(?i)(?:\b(\w+) ?= ?)?(['"])(.*?)\2|\btrans ?= ?(\w+)""")
_HAS_KEYS = re.compile(r"""(?i)(?:^|[, ]) ?(?:label|units?|trans|type) ?= ?['"]|^\w+ ?, ?['"]""")
_DIRECTIVES = {"P": "proportional", "A": "additive"}
_INDEX = re.compile(
    r"(?:THETA|TH|OMEGA|OM|SIGMA|ETA|ET|EPS|ERR) ?(?:\(\d+(?:, ?\d+)?\)|\d+)(?:[\s,._:~)=-]+|$)"
    r"|\d+(?:[\s_:~)]|\.(?!\d)|-\s|$)[\s._:~-]*",
    re.IGNORECASE,
)
_BEFORE_DESCRIPTION = re.compile(r"\s[=-]\s(?=[^\W\d_])|:\s|\s:")
_WRAPPED = re.compile(r"(?:THETA|ETA|EPS) ?\(([^()]+)\)", re.IGNORECASE)
_BRACKETS = re.compile(r"\[([^\[\]]*)\]|\(((?:[^()]|\([^()]*\))*)\)")
_STALE_VALUE = re.compile(r"(?:^|\s)(?:- +-?[\d.]+(?:e-?\d+)?|[\d.]+ ?%)$", re.IGNORECASE)
_TRANSFORMED = re.compile(r"(logit|log|ln)(?:[\s_.-]+[^(]| ?\([^()]+\))", re.IGNORECASE)
_OF = re.compile(r"(?i)(?<![a-z])(?:logit|log|ln) ?\(([^()]+)\)")
_SCALE_SAID = re.compile(
    r"(?i)[\s_.,-]*(?:\b(?:on|in) (?:the |a )?)?(?:\bnatural )?"
    r"(?<![a-z])(?:logit|log(?:arithm)?|ln)"
    r"(?:[ _-](?:scaled?|transformed|domain|space))?(?: of\b)?(?![a-z0-9]|-?normal|-?linear)"
)


@dataclass(frozen=True)
class Comment:
    """The contents of a parameter's comment in $THETA, $OMEGA or $SIGMA.

    `scale` is the scale that the comment states: log, logit, proportional or additive.
    """

    label: str = ""
    unit: str | None = None
    description: str = ""
    scale: str | None = None


def read_comment(text: str, *, number: int, is_variance: bool = False) -> Comment:
    """Split a parameter's comment into its label, unit, description and scale.

    `number` is the parameter's subscript, which is removed from the start of the comment.
    `is_variance` is True for OMEGA and SIGMA. Text counts as a unit only if it is a known unit or
    is marked as one, by square brackets or ``unit=``.

    >>> read_comment("2 : LV ; Central volume [L] ; log", number=2)
    Comment(label='LV', unit='L', description='Central volume', scale='log')
    """
    text = " ".join(text[:_MAX_LENGTH].split())
    if keyed := re.search(r"<[A-Za-z]+ ", text) or _HAS_KEYS.search(text):
        name = text[: keyed.start()] + re.match(r"\w*(?= ?,)|", keyed[0])[0]  # type: ignore[index]
        plain = read_comment(name.strip(" ,;"), number=number, is_variance=is_variance)
        return _with_keys(plain, text[len(name) :])
    text = _CITATION.sub("", text).strip()
    unit, scale, texts = None, None, list[str]()
    for field in re.split(r";|\s:(?=[A-Za-z]+$)", text):
        field = field.strip() if texts else _without_index(field, number)
        if texts and (_CLASS.fullmatch(field) or _is_equation(field)):
            continue
        field = _ASIDE.sub("", field)
        field = wrapped[1] if (wrapped := _WRAPPED.fullmatch(field)) else field
        if is_variance and (directive := re.match(r"\[([A-Za-z])\]", field)):
            scale, field = _DIRECTIVES.get(directive[1].upper()), field[3:].strip()
        if "LOGD" in field.split():
            scale, field = "log", " ".join(word for word in field.split() if word != "LOGD")
        if texts and field.lower() in _SCALE_WORDS:
            scale = _SCALE_WORDS[field.lower()]
        elif _is_unit(field) and (texts or re.search(r"/|-1", field)):
            unit = unit or field
        elif not _NO_UNIT.fullmatch(field):
            parts, found = _without_unit(_STALE_VALUE.sub("", field))
            texts += [part for part in parts if texts or re.search(r"[^\W\d_]", part)]
            unit = unit or found
    first = _EQUATION.sub("", texts[0]) if texts else ""
    label, *rest = _BEFORE_DESCRIPTION.split(first, maxsplit=1)
    label = _without_remarks(label)
    if (transformed := _TRANSFORMED.match(label)) and not is_variance:
        scale = scale or _SCALE_WORDS[transformed[1].lower()]
    rest = [part.strip() for part in rest + texts[1:] if re.search(r"[^\W\d_]", part)]
    rest = [part for part in rest if not (_REMARK.fullmatch(part) or _is_equation(part))]
    return Comment(label.strip(), unit, "; ".join(rest), _error_word(label) or scale)


def written_name(text: str, *, number: int) -> str:
    """Return the start of a comment without its index and unit, but with any remark or equation.

    >>> written_name("3 LN(ETA(CL)) [-] ; log", number=3)
    'LN(ETA(CL))'
    """
    fields = " ".join(text[:_MAX_LENGTH].split()).split(";")
    pieces = (piece for field in fields for piece in _without_unit(field.strip())[0])
    names = (_without_index(piece, number) for piece in pieces)
    return _BEFORE_DESCRIPTION.split(next(filter(None, names), ""))[0]


def _with_keys(comment: Comment, text: str) -> Comment:
    """Add what `text` gives as ``label='Clearance', units='L/h'``, or in an XML element.

    Quoted texts without a key are the description and then the unit, as in pmxpartab.
    """
    given, unnamed = {}, ["label", "unit"]
    for key, _, value, transformation in _KEYED.findall(text):
        key = "trans" if transformation or key == "trans" else key.lower().removesuffix("s")
        given[key or (unnamed.pop(0) if unnamed else "")] = (value or transformation).strip()
    content = re.search(r">([^<>]+)</", text)
    words = content[1].strip() if content else given.get("label", "")
    unit = re.sub(r"[${}]", "", given.get("unit", ""))
    return Comment(
        comment.label or given.get("label", ""),
        comment.unit if _NO_UNIT.fullmatch(unit) else unit,
        words if comment.label or content else "",
        _SCALE_WORDS.get(given.get("trans", "").lower(), comment.scale),
    )


def _is_equation(text: str) -> bool:
    return bool(_FORMULA.search(text) or re.match(rf"(?i)\w+{_EQUATION.pattern[4:]}", text))


def _without_remarks(label: str) -> str:
    """Cut off a remark that follows a name and a comma; return "" for what is no label at all."""
    label = re.sub(r"^(\w+), (?:\w+ \w+ \w.*|[A-Z]\w*$)", r"\1", label.rstrip("_ "))
    label = re.sub(r"(?i) ?\(set [^()]*\)$| set ?(?:on|as|to) .*|^\w+[-+*]\w+ or (?=\w)", "", label)
    is_none = _REMARK.fullmatch(label) or re.fullmatch(r"MU_\d+", label)
    return (
        "" if is_none or (_FORMULA.search(label) and re.search(r"[*/+]|^\w+\(", label)) else label
    )


def untransformed(label: str, variables: Iterable[str]) -> str:
    """Remove a log or logit prefix from the label of a THETA that is reported back-transformed.

    `variables` are the names of the model's parameters, which tell a prefix such as the L of LCL
    from the start of a name such as LAG. An empty string is returned if the label would still name
    a logarithm or a logit.

    >>> [untransformed(label, ["V2", "CL"]) for label in ("LN(KA)", "LTVQ", "LCLM", "LAG")]
    ['KA', 'TVQ', 'CLM', 'LAG']
    """
    if (plain := _without_scale(label)) != label:
        return plain
    names = "".join(
        f"|{re.escape(name)}" + ("(?![a-z])" if len(name) == 1 else "") for name in variables
    )
    label = re.sub(rf"(?i)^(TV_?)?(?:LOGIT|LOG|LGT|LN|L)_?(?=TV{names})", r"\1", label)
    return "" if re.match(r"(?i)(?:TV)?(?:LOG(?!IST)|LGT|LN)", label) else label


def without_transformation(comment: Comment) -> Comment:
    """Remove log and logit from the unit and description: ``log(L/h)`` becomes ``L/h``."""
    unit = _without_scale(comment.unit or "") or None
    return replace(comment, unit=unit, description=_without_scale(comment.description))


def _without_scale(text: str) -> str:
    plain = _SCALE_SAID.sub("", _OF.sub(r"\1", text))
    return text if plain == text else re.sub(r" ?(?:\(\)|\[\])", "", plain).strip(" _.,;-")


def _without_index(field: str, number: int) -> str:
    field = re.sub(r"^(?:[\s_~*#=]|-+(?=[\s-]|$))+", "", field).rstrip()
    field = re.sub(rf"^{number}-?(?!(?:st|nd|rd|th)\b)(?=[A-Za-z])", "", field)
    field = re.sub(r"^\[[\d, ]+\]\s*(?=[^\W\d])", "", field)  # as in [1] CL or [2,3] V
    for _ in range(2):
        if index := _INDEX.match(field):
            is_negated = re.match(r"(?i)\s-(?:LOG|LN)", field[max(index.end() - 2, 0) :])
            field = field[index.end() - bool(is_negated) :]
    return field


def _is_unit(text: str) -> bool:
    is_whole = len(text) < 40 and text.count("(") == text.count(")")
    return is_whole and _UNIT.fullmatch(text.strip()) is not None


def _without_unit(field: str) -> tuple[list[str], str | None]:
    """Split a comment's field into the pieces of text around its unit, and the unit (or None)."""
    if whole := re.fullmatch(r"\[([^\[\]]*)\]", field):
        is_name = len(whole[1]) > 1 and whole[1].isalpha() and whole[1].isupper()  # as [KG] is
        return ([], whole[1]) if _is_unit(whole[1]) and not is_name else ([whole[1]], None)
    if stated := re.search(r"(?i)\bunits? ?[=:] ?(\S+)$", field):
        return _pieces(field, stated), stated[1]
    for match in _BRACKETS.finditer(field):
        inside = (match[1] or match[2] or "").strip()
        if _NO_UNIT.fullmatch(inside):
            return _pieces(field, match), None
        if _is_unit(inside) or (match[1] and inside.lower() not in _SCALE_WORDS):
            return _pieces(field, match), inside
    if (last := re.search(r"(?:[\s,_](?=[^\s_]*/)|(?<=\))_)([^\s_]+)$", field)) and _is_unit(
        last[1]
    ):
        return _pieces(field, last), last[1]
    return [field.strip()], None


def _pieces(field: str, match: re.Match[str]) -> list[str]:
    around = (field[: match.start()], field[match.end() :])
    return [piece for text in around if (piece := text.strip(" ,-"))]


def _error_word(label: str) -> str | None:
    """Return ``proportional`` or ``additive`` if the label names exactly one of the two."""
    said = [
        kind
        for kind, word in (("proportional", "prop(ortional)?"), ("additive", "add(itive)?"))
        if re.search(rf"(?i)(?<![a-z]){word}(err(or)?)?(?![a-z])", label)
    ]
    return said[0] if len(said) == 1 else None
