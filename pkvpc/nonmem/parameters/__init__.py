"""Read ``$THETA``, ``$OMEGA`` and ``$SIGMA``: initial estimates, bounds and comments."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from pkvpc.nonmem.control import Problem
from pkvpc.nonmem.parameters.matrices import read_matrix
from pkvpc.nonmem.parameters.thetas import read_thetas
from pkvpc.nonmem.parameters.values import Declared

__all__ = [
    "Declared",
    "DeclaredParameters",
    "prior_count",
    "read_parameters",
    "suspected_decimal_commas",
]

# Two whole numbers that touch a comma: alone, or in a list whose other commas have a blank.
_DECIMAL_COMMA = re.compile(r"(?:^ *+|, ++)(-?\d++,\d++)(?![.,])|\((-?\d++,\d++), ")


@dataclass(frozen=True)
class DeclaredParameters:
    """The parameters that a problem declares.

    `omegas` and `sigmas` hold the elements of each block's lower triangle, row by row.
    """

    thetas: tuple[Declared, ...]
    omegas: tuple[Declared, ...]
    sigmas: tuple[Declared, ...]

    @property
    def all(self) -> tuple[Declared, ...]:
        return self.thetas + self.omegas + self.sigmas


def read_parameters(problem: Problem) -> DeclaredParameters:
    """Read the parameters that `problem` declares, without those that only specify a $PRIOR."""

    def real(values: list[Declared], count: str) -> tuple[Declared, ...]:
        given = prior_count(problem, count)
        return tuple(value for value in values if not given or value.index[0] <= given)

    return DeclaredParameters(
        real(read_thetas(problem.all("THETA")), "NTHETA"),
        real(read_matrix(problem.all("OMEGA")), "NETA"),
        real(read_matrix(problem.all("SIGMA")), "NEPS"),
    )


def prior_count(problem: Problem, name: str) -> int:
    """One of the counts in ``$PRIOR``, such as NTHETA; 0 if it is not given."""
    prior = " ".join(record.code for record in problem.all("PRIOR")).upper()
    given = re.search(rf"\b{name}[\s=]*([1-9][0-9]{{0,8}})", prior)
    return int(given[1]) if given else 0


def suspected_decimal_commas(problem: Problem) -> Iterator[tuple[int, str]]:
    """Yield the line and text of each pair of values that may be one number, such as ``1,5``."""
    for record in problem.all("THETA", "OMEGA", "SIGMA"):
        for line in record.lines:
            if found := _DECIMAL_COMMA.search(line.code):
                yield line.number, found[1] or found[2]
