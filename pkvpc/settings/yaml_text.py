"""Parse YAML tolerantly, allowing for tabs, curly quotes and decimal commas."""

import re
from collections.abc import Iterator
from itertools import pairwise

import yaml

_BLANKS = str.maketrans("\xa0\u202f", "  ", "\u200b")
_FRAME = re.compile(r"(?m)^```\w*[ \t]*$|^---\s*\Z")  # a code fence; the end of a front matter
_CURLED = r"[“„]([^“”\n]*)[”“]|‘([^‘’\n]*)’"
_CURLED_VALUE = re.compile(rf"(?m)^([ \t]*(?:- )?[\w .-]+:[ \t]+)(?:{_CURLED})[ \t]*$")
_TAB_WIDTHS = (2, 4, 8)


def document(text: str) -> yaml.Node | None:
    """Parse text into YAML nodes. Tabs are accepted if their width cannot change the meaning."""
    text = _CURLED_VALUE.sub(_straight, _FRAME.sub("", text.translate(_BLANKS)))
    try:
        return yaml.compose(text, Loader=yaml.SafeLoader)
    except yaml.YAMLError:
        readings = dict(_without_tabs(text)) if "\t" in text else {}
        if len(readings) != 1:
            raise
        return readings.popitem()[1]


def scalar(node: yaml.ScalarNode) -> str:
    """Return a scalar's text, without enclosing curly quotes and with an ASCII minus sign."""
    if node.style:
        return node.value
    if curled := re.fullmatch(_CURLED, node.value):
        return curled[1] or curled[2] or ""
    return re.sub(r"^[−–](?=[\d.,]+$)", "-", node.value)


def pairs(node: yaml.MappingNode) -> Iterator[tuple[yaml.Node, yaml.Node]]:
    """Yield a mapping's keys and values, rejoining a number with a decimal comma.

    YAML reads ``{a: 0,5}`` as ``a: 0`` and a key ``5`` without a value. Here it is ``a: 0,5``.
    """
    found: list[tuple[yaml.Node, yaml.Node]] = []
    for key, value in node.value:
        if found and value.value == "" and _is_fraction(found[-1][1], key):
            found[-1][1].value += f",{key.value}"
        else:
            found.append((key, value))
    return iter(found)


def values(root: yaml.Node) -> Iterator[yaml.Node]:
    """Yield all values below `root`, each as often as aliases repeat it, which may be for ever."""
    waiting = [root]
    while waiting:
        node = waiting.pop()
        inner = node.value if isinstance(node, yaml.CollectionNode) else []
        inner = [value for _, value in inner] if isinstance(node, yaml.MappingNode) else inner
        yield from inner
        waiting += inner


def may_have_decimal_commas(node: yaml.SequenceNode) -> bool:
    """Whether a list is ambiguous, like ``[0,5, 12]`` but unlike ``[0, 5, 12]`` or ``[0,5,12]``."""
    tight = [_is_fraction(*pair) for pair in pairwise(node.value)]
    is_decimal = any("." in str(item.value) for item in node.value)
    return any(tight) and not (all(tight) or is_decimal or any(map(all, pairwise(tight))))


def _is_fraction(whole: yaml.Node, after: yaml.Node) -> bool:
    """Whether two adjacent nodes could be one number that YAML split at its decimal comma."""
    return (
        all(isinstance(node, yaml.ScalarNode) and not node.style for node in (whole, after))
        and whole.end_mark.index + 1 == after.start_mark.index
        and re.fullmatch(r"-?\d+,\d+", f"{whole.value},{after.value}") is not None
    )


def _straight(match: re.Match[str]) -> str:
    """Replace a value's curly quotes by straight ones, if YAML needs the value to be quoted."""
    words = match[2] or match[3] or ""
    return (
        match[1] + "'" + words.replace("'", "''") + "'" if re.search(": | #", words) else match[0]
    )


def _without_tabs(text: str) -> Iterator[tuple[tuple[str, ...], yaml.Node | None]]:
    """Parse the text with each common tab width, and yield each valid structure with its nodes."""
    for width in _TAB_WIDTHS:
        spaced = re.sub(r"(?<=\S) *+\t[ \t]*+", " ", text).expandtabs(width)
        try:
            events = tuple(type(event).__name__ for event in yaml.parse(spaced, yaml.SafeLoader))
            yield events, yaml.compose(spaced, Loader=yaml.SafeLoader)
        except yaml.YAMLError:
            continue
