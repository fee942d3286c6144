"""Parse units of mass, amount of substance, volume and time, to find their conversion factors."""

import re
from typing import Literal, NamedTuple

Dimension = Literal["mass", "moles", "volume", "time"]

_PREFIXES = {"k": 1e3, "": 1.0, "d": 0.1, "c": 0.01, "m": 1e-3, "n": 1e-9, "p": 1e-12, "f": 1e-15}
_PREFIXES |= dict.fromkeys(("u", "µ", "μ", "mc", "micro"), 1e-6) | {"milli": 1e-3, "nano": 1e-9}
_BASES: dict[str, Dimension] = {
    "g|grams?": "mass",
    "mol|moles?": "moles",
    "l|lit(?:er|re)s?": "volume",
}
HOURS = {
    "s|secs?|seconds?": 1 / 3600,
    "mins?|minutes?": 1 / 60,
    "h|hrs?|hours?": 1.0,
    "d|days?": 24.0,
    "wks?|weeks?": 168.0,
}


class Unit(NamedTuple):
    """A unit, or a ratio of two, such as mg/L.

    `size` is its value in grams, moles, litres and hours, and `denominator_size` that of its
    denominator alone. `dimensions` lists the numerator first.
    """

    size: float
    dimensions: tuple[Dimension, ...]
    denominator_size: float = 1.0


def read_unit(text: str | None) -> Unit | None:
    """Parse a unit or a ratio of two units; return None if it is not recognised.

    Scaling to body size, such as ``/kg``, and ``/F`` are ignored.

    >>> read_unit("mL/h/70kg")
    Unit(size=0.001, dimensions=('volume', 'time'), denominator_size=1.0)
    >>> read_unit("nM")
    Unit(size=1e-09, dimensions=('moles', 'volume'), denominator_size=1.0)
    """
    text = re.sub(r"^(\w?)M$", r"\1mol/L", (text or "").strip()).lower()
    text = re.sub(r"[ .·*]+(\w+?)(?:\^?-1|⁻¹)", r"/\1", text.replace(" per ", "/"))
    first, *others = (part.strip("() ") for part in text.split("/"))
    others = [
        part for part in others if not re.fullmatch(r"[\d. ]*(kg|m\^?2|m²)(\^[\d.]+)?|f", part)
    ]
    top = _simple(first)
    if top is None or not others:
        return top
    bottom = _simple(others[0])
    if bottom is None or len(others) > 1:
        return None
    return Unit(top.size / bottom.size, top.dimensions + bottom.dimensions, bottom.size)


def hours_in(text: str | None) -> float | None:
    """The length in hours of a unit of time; None if the text is not one.

    >>> hours_in("days"), hours_in("mg")
    (24.0, None)
    """
    unit = read_unit(text)
    return unit.size if unit and unit.dimensions == ("time",) else None


def _simple(word: str) -> Unit | None:
    for pattern, hours in HOURS.items():
        if re.fullmatch(pattern, word):
            return Unit(hours, ("time",))
    for pattern, dimension in _BASES.items():
        if (match := re.fullmatch(f"(.*?)(?:{pattern})", word)) and match[1] in _PREFIXES:
            return Unit(_PREFIXES[match[1]], (dimension,))
    return None
