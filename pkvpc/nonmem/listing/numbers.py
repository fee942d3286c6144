"""Numbers as a listing prints them."""

import math
import re

DOTS = "........."
# Always with an exponent, which tells a value from the numbers in labels such as ``TH 1``.
_VALUE = r"-?\d?\.\d+E?[-+]\d{2,3}|(?<!\.)\.{9}(?!\.)|\bNaN\b|[-+]?\bInf(?:inity)?\b"
_VALUES = re.compile(_VALUE)


def number(token: str) -> float:
    """A Fortran number; NaN for the dots or asterisks that stand in for one.

    >>> number("1.2236-102"), number("*********")
    (1.2236e-102, nan)
    """
    try:
        return float(token)
    except ValueError:
        from pkvpc.nonmem.tables import fields  # which brings pandas

        value = fields.number(token)
        return math.nan if value is None else value


def tokens(text: str) -> list[str]:
    """The values in `text`, as printed, whatever labels and line breaks lie between."""
    return _VALUES.findall(text)


def vector(text: str) -> tuple[float, ...]:
    """The values in `text`."""
    return tuple(map(number, tokens(text)))


def labelled_vector(label: str, text: str) -> tuple[float, ...]:
    """The values after the pattern `label` at the start of a line, wrapped lines included."""
    found = re.search(rf"\n (?:{label})(.*(?:\n {{3,}}\S.*)*)", text)
    return vector(found[1]) if found else ()


def value_after(label: str, text: str) -> float | None:
    """The finite number that follows the pattern `label`, if there is one."""
    found = re.search(rf"{label} *(-?[\d.][-+.\dE]*)(?=[\s*])", text)
    return value if found and math.isfinite(value := number(found[1])) else None
