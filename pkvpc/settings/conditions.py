"""A test of one column against values, such as ``DOSE>=100``. It is data, and is never run."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_SPELLINGS = {"==": "=", "/=": "!=", ".EQ.": "=", ".NE.": "!=", ".EQN.": "=", ".NEN.": "!="}
_SPELLINGS |= {".LT.": "<", ".LE.": "<=", ".GT.": ">", ".GE.": ">="}
_SPELLINGS |= {"≤": "<=", "≥": ">=", "≠": "!="}
_SIGNS = sorted([*_SPELLINGS, *COMPARISONS, "=", "!="], key=len, reverse=True)
_FORM = re.compile(rf"\s*([\w.]+?)\s*({'|'.join(map(re.escape, _SIGNS))})([\w.+/ -]+)", re.I)
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")


@dataclass(frozen=True)
class Condition:
    """`sign` is ``=`` or ``!=``, which take one or more `values`, or one of the `COMPARISONS`."""

    column: str
    sign: str
    values: tuple[str, ...]

    @classmethod
    def read(cls, text: str) -> "Condition":
        """From Python's or NONMEM's spelling. A slash separates values.

        >>> str(Condition.read("STUDY.EQ.1/2")), str(Condition.read("TIME <= 24"))
        ('STUDY=1/2', 'TIME<=24')
        """
        if match := _FORM.fullmatch(text):
            sign = _SPELLINGS.get(match[2].upper(), match[2])
            found = cls(match[1], sign, tuple(value.strip() for value in match[3].split("/")))
            one_number = len(found.values) == 1 and found.numbers
            if all(found.values) and (one_number or sign not in COMPARISONS):
                return found
        raise ValueError("give tests such as DOSE=100, STUDY=1/2 or TIME<=24, between commas")

    @property
    def numbers(self) -> list[float]:
        """Those of the values that are numbers."""
        return [float(value) for value in self.values if _NUMBER.fullmatch(value)]

    def __str__(self) -> str:
        return f"{self.column}{self.sign}{'/'.join(self.values)}"
