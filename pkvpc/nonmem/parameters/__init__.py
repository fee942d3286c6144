"""``$THETA``, ``$OMEGA`` and ``$SIGMA``: the parameters as the control stream declares them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from pkvpc.nonmem.control import Problem
from pkvpc.nonmem.parameters.matrices import read_matrix
from pkvpc.nonmem.parameters.thetas import read_thetas
from pkvpc.nonmem.parameters.values import Declared

__all__ = ["Declared", "DeclaredParameters", "parted_numbers", "read_parameters"]

# Two whole numbers that touch a comma: alone, or in a list whose other commas have a blank.
_PARTED = re.compile(r"(?:^ *+|, ++)(-?\d++,\d++)(?![.,])|\((-?\d++,\d++), ")


@dataclass(frozen=True)
class DeclaredParameters:
    """The THETAs, and the elements of OMEGA's and SIGMA's blocks by rows of the lower triangle."""

    thetas: tuple[Declared, ...]
    omegas: tuple[Declared, ...]
    sigmas: tuple[Declared, ...]

    @property
    def all(self) -> tuple[Declared, ...]:
        return self.thetas + self.omegas + self.sigmas


def read_parameters(problem: Problem) -> DeclaredParameters:
    """The parameters of `problem`, without the values that only state a prior."""
    prior = " ".join(record.code for record in problem.all("PRIOR")).upper()

    def real(values: list[Declared], count: str) -> tuple[Declared, ...]:
        given = re.search(rf"\b{count}[\s=]*([1-9][0-9]{{0,8}})", prior)
        return tuple(value for value in values if not given or value.index[0] <= int(given[1]))

    return DeclaredParameters(
        real(read_thetas(problem.all("THETA")), "NTHETA"),
        real(read_matrix(problem.all("OMEGA")), "NETA"),
        real(read_matrix(problem.all("SIGMA")), "NEPS"),
    )


def parted_numbers(problem: Problem) -> Iterator[tuple[int, str]]:
    """The line and text of each pair of values that looks like one with a decimal comma."""
    for record in problem.all("THETA", "OMEGA", "SIGMA"):
        for line in record.lines:
            if found := _PARTED.search(line.code):
                yield line.number, found[1] or found[2]
