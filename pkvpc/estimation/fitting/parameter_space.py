"""The transformation between the estimated parameters and the optimiser's unbounded coordinates.

The distance to a bound is the square of a hyperbolic sine. Near the initial value that acts like a
log transformation, but it reaches the bound at a finite coordinate and then turns back. An estimate
that belongs on its bound is therefore an ordinary minimum, and a variance that shrank too early can
grow again. A block of OMEGA or SIGMA is represented by its Cholesky factor, which keeps the zeros
of a band matrix.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pkvpc.engine.compiled_model import CompiledModel
from pkvpc.engine.values import ParameterValues
from pkvpc.errors import InputError
from pkvpc.model.parameter import Parameter
from pkvpc.nonmem.parameters import read_parameters
from pkvpc.nonmem.parameters.thetas import read_thetas

_START = math.asinh(10.0)  # log-like down to a hundredth of the initial distance to the bound
_FLOOR = 1e-8  # this fraction of each initial variance is added, to keep the matrices invertible
_INSIDE = 1e-6  # a start on a bound is moved inside by this fraction of the initial distance
_NEAR = 1e-3  # an estimate is at its bound within this fraction of the initial distance...
_APART = 0.1  # ...unless it is more than this many standard errors from the bound
_SINGULAR = 5e-4  # a block's correlation matrix is singular if an eigenvalue is below this
_COMPLEX_STEP = 1e-30


@dataclass(frozen=True, eq=False)
class _Block:
    """The estimated elements of one block of OMEGA or SIGMA.

    `positions` are their places among the estimated parameters, and `rows` and `columns` their
    places in the block.
    """

    positions: np.ndarray
    rows: np.ndarray
    columns: np.ndarray
    variances: np.ndarray  # the initial ones

    def matrix(self, free: np.ndarray) -> np.ndarray:
        """The block as a symmetric matrix, in units of its initial standard deviations."""
        matrix = np.zeros((len(self.variances),) * 2)
        scaled = free[self.positions] / self.units
        matrix[self.rows, self.columns] = matrix[self.columns, self.rows] = scaled
        return matrix

    @property
    def units(self) -> np.ndarray:
        return np.sqrt(self.variances[self.rows] * self.variances[self.columns])

    def natural(self, x: np.ndarray) -> np.ndarray:
        """The block's elements for each row of coordinates in `x`."""
        root = np.zeros((len(x), *(len(self.variances),) * 2), dtype=x.dtype)
        root[:, self.rows, self.columns] = np.sinh(x[:, self.positions] / 2) * self._stretch
        matrix = root @ root.transpose(0, 2, 1) + _FLOOR * np.eye(len(self.variances))
        return matrix[:, self.rows, self.columns] * self.units

    def coordinates(self, free: np.ndarray) -> np.ndarray:
        """The optimiser's coordinates for the block's elements in `free`."""
        matrix, unit = self.matrix(free), np.eye(len(self.variances))
        lowest = np.linalg.eigvalsh(matrix)[0]
        root = np.linalg.cholesky(matrix + (max(_INSIDE - lowest, 0) - _FLOOR) * unit)
        return 2 * np.arcsinh(root[self.rows, self.columns] / self._stretch)

    @property
    def _stretch(self) -> np.ndarray:
        return np.where(self.rows == self.columns, 1 / math.sinh(_START), 1.0)


class ParameterSpace:
    """A model's estimated parameters, with their bounds and their unbounded coordinates.

    An array called `free` holds the estimated parameters in the order of `names`, and an array
    called `x` holds their coordinates. Invalid initial estimates raise InputError against `file`.
    """

    def __init__(self, parameters: Sequence[Parameter], file: Path | None = None) -> None:
        estimated = [each for each in parameters if not each.fixed and not each.same_as]
        self.parameters, self.names = tuple(parameters), tuple(each.name for each in estimated)
        for each in parameters:
            _check(each, file)
        self._declared = ParameterValues.from_names({p.name: p.initial or 0.0 for p in parameters})
        self.initial = np.array([each.initial for each in estimated], dtype=float)
        moved = [p for p in parameters if (p.same_as or p.name) in self.names]
        #: The estimated parameters with their SAME copies, and the position in `names` of each.
        self.moved = tuple(each.name for each in moved)
        sources = [self.names.index(each.same_as or each.name) for each in moved]
        self._copies = np.eye(len(estimated))[sources]
        self._places = [
            (p.kind, tuple(n - 1 for n in p.index), i) for p, i in zip(moved, sources, strict=True)
        ]
        self._blocks = list(_blocks(estimated, file))

        is_theta = np.array([each.kind == "THETA" for each in estimated], dtype=bool)
        self._lower = np.where(is_theta, [each.lower for each in estimated], -np.inf)
        self._upper = np.where(is_theta, [each.upper for each in estimated], np.inf)
        below, above = np.isfinite(self._lower), np.isfinite(self._upper)
        self._open = np.flatnonzero(is_theta & ~below & ~above)
        self._one_sided, self._two_sided = (
            np.flatnonzero(below ^ above),
            np.flatnonzero(below & above),
        )
        self._bound = np.where(below, self._lower, self._upper)[self._one_sided]

    def values(self, free: np.ndarray) -> ParameterValues:
        """The full THETA, OMEGA and SIGMA for the estimates `free`, with FIX and SAME values."""
        declared = self._declared
        arrays = {"THETA": declared.thetas, "OMEGA": declared.omega, "SIGMA": declared.sigma}
        arrays = {kind: array.copy() for kind, array in arrays.items()}
        for kind, index, source in self._places:
            arrays[kind][index] = arrays[kind][index[::-1]] = free[source]
        return ParameterValues(*arrays.values())

    def free(self, named: Mapping[str, float]) -> np.ndarray:
        """The vector of estimated parameters, from `named` or else from the initial estimates."""
        return np.array([named.get(n, v) for n, v in zip(self.names, self.initial, strict=True)])

    def scores(self, gradients: np.ndarray) -> np.ndarray:
        """Turn gradients with a column for each of `moved` into gradients for `names`.

        The columns of SAME copies are added to that of the parameter which they copy.
        """
        return gradients @ self._copies

    def natural(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The estimated parameters at the coordinates `x`, and their Jacobian with respect to `x`.

        The Jacobian is computed by complex-step differentiation.
        """
        with np.errstate(all="ignore"):
            moved = self._natural(x + 1j * _COMPLEX_STEP * np.eye(len(x)))
        return moved[0].real, moved.imag.T / _COMPLEX_STEP

    def coordinates(self, free: np.ndarray) -> np.ndarray:
        """The coordinates of the parameters `free`, which are first moved inside their bounds."""
        x, initial = np.zeros(len(free)), self.initial
        i = self._open
        x[i] = (free[i] - initial[i]) / np.maximum(abs(initial[i]), 1)
        i = self._one_sided
        fraction = np.maximum((free[i] - self._bound) / (initial[i] - self._bound), _INSIDE)
        x[i] = 2 * np.arcsinh(np.sqrt(fraction) * math.sinh(_START))
        i = self._two_sided
        below, above = (
            np.maximum(fraction[i], _INSIDE) for fraction in self._bound_fractions(free)
        )
        ratio, whole = np.sqrt(below / above), math.exp(2 * _START)
        x[i] = 2 * np.log((1 + ratio * whole) / (1 + ratio / whole))
        for block in self._blocks:
            x[block.positions] = block.coordinates(free)
        return x

    def inside(self, free: np.ndarray) -> np.ndarray:
        """The parameters `free` if they are within their bounds, or else nearby values that are."""
        is_inside = ((self._lower < free) & (free < self._upper)).all() and all(
            np.linalg.eigvalsh(block.matrix(free))[0] > 0 for block in self._blocks
        )
        return free if is_inside else self.natural(self.coordinates(free))[0]

    def sizes(self, free: np.ndarray) -> np.ndarray:
        """For each coordinate, the step that changes its parameter by about its current size."""
        sizes, initial = np.ones(len(free)), abs(self.initial[self._open])
        current = np.maximum(abs(free[self._open]), np.where(initial > 0, initial, 1))
        sizes[self._open] = current / np.maximum(initial, 1)
        return sizes

    def room(self, free: np.ndarray) -> np.ndarray:
        """How far each parameter can move, with the others fixed, before it reaches a bound.

        For a THETA, the result is at most the larger of 1 and its absolute value.
        """
        room = np.minimum.reduce([free - self._lower, self._upper - free, np.maximum(abs(free), 1)])
        for block in self._blocks:
            precision = np.diag(np.linalg.pinv(block.matrix(free), hermitian=True))
            room[block.positions] = block.units / np.sqrt(
                precision[block.rows] * precision[block.columns]
            )
        return room

    def at_boundary(self, free: np.ndarray, scores: np.ndarray) -> dict[str, str]:
        """The parameters that are at a boundary, each with a description for the listing.

        That includes elements of a singular block, and a parameter that has grown until it has no
        effect. A parameter does not count if the subjects' gradients (`scores`) show that it
        differs from its bound: it merely had a poor initial estimate.
        """
        found, information = dict[int, str](), np.linalg.norm(scores, axis=0) / 2
        distance = np.minimum(free - self._lower, self._upper - free)
        for block in self._blocks:
            distance[block.positions] = abs(free[block.positions])
        is_apart = np.nan_to_num(distance, posinf=0) * information > _APART
        for side, fractions in zip(("LOWER", "UPPER"), self._bound_fractions(free), strict=True):
            found |= dict.fromkeys(
                np.flatnonzero((fractions < _NEAR) & ~is_apart), f"IS AT ITS {side} BOUND"
            )
        has_grown = abs(free) * _NEAR > np.maximum(abs(self.initial), 1)
        is_lost = has_grown & (abs(free) * information <= _APART)
        found |= dict.fromkeys(np.flatnonzero(is_lost), "HAS GROWN UNTIL IT HAS NO EFFECT")
        for block in self._blocks:
            matrix = block.matrix(free)
            varies = (np.diag(matrix) >= _NEAR) | is_apart[
                block.positions[block.rows == block.columns]
            ]
            sd = np.sqrt(np.diag(matrix)[varies])
            correlations = matrix[np.ix_(varies, varies)] / np.outer(sd, sd)
            is_singular = np.linalg.eigvalsh(correlations).min(initial=1) < _SINGULAR
            for i, row, column in zip(block.positions, block.rows, block.columns, strict=True):
                if not (varies[row] and varies[column]):
                    found[i] = "IS NEAR 0" if row == column else "HAS A VARIANCE NEAR 0"
                elif is_singular:
                    found[i] = "IS IN A BLOCK WHOSE CORRELATIONS ARE SINGULAR"
        return {self.names[i]: found[i] for i in sorted(found)}

    def _bound_fractions(self, free: np.ndarray) -> Iterator[np.ndarray]:
        """The distances to the lower and to the upper bounds, as fractions of the initial
        distances.
        """
        for bound in (self._lower, self._upper):
            yield 1 + (free - self.initial) / (self.initial - bound)

    def _natural(self, x: np.ndarray) -> np.ndarray:
        """The estimated parameters for each row of coordinates in `x`, which may be complex."""
        free, initial = np.empty_like(x), self.initial
        i = self._open
        free[:, i] = initial[i] + x[:, i] * np.maximum(abs(initial[i]), 1)
        i = self._one_sided
        fraction = (np.sinh(x[:, i] / 2) / math.sinh(_START)) ** 2
        free[:, i] = self._bound + (initial[i] - self._bound) * fraction
        if (i := self._two_sided).size:
            angle = x[:, i] / 4
            angle -= 4 * _START * np.round(angle.real / (4 * _START))
            angle *= np.where(angle.real < 0, -1, 1)
            up = (initial[i] - self._lower[i]) * np.sinh(angle) ** 2
            down = (self._upper[i] - initial[i]) * np.sinh(2 * _START - angle) ** 2
            free[:, i] = self._lower[i] + (self._upper[i] - self._lower[i]) * up / (up + down)
        for block in self._blocks:
            free[:, block.positions] = block.natural(x)
        return free


def space_of(compiled: CompiledModel) -> ParameterSpace:
    """The space of a model's parameters. A THETA of a prior that the code reads is fixed."""
    given = {each.name: each.initial for each in read_thetas(compiled.problem.all("THETA"))}
    own = {each.name for each in read_parameters(compiled.problem).thetas}
    parameters = [
        replace(each, initial=given[each.name], fixed=True)
        if each.name in given.keys() - own
        else each
        for each in compiled.model.parameters
    ]
    return ParameterSpace(parameters, compiled.control.file)


def _check(parameter: Parameter, file: Path | None) -> None:
    """Raise InputError if a parameter has no initial estimate, or one outside its bounds."""
    name, value = parameter.name, parameter.initial
    if value is None or not math.isfinite(value):
        cause, remedy = (
            f"{name} has no initial value.",
            "Give it one; pkvpc does not search for it.",
        )
    elif not (parameter.fixed or parameter.lower < value < parameter.upper):
        cause = f"The initial value of {name}, {value:g}, is not inside its bounds."
        remedy = "Move it inside them, or mark it FIX."
    else:
        return
    raise InputError(cause, remedy=remedy, file=file)


def _blocks(estimated: Sequence[Parameter], file: Path | None) -> Iterator[_Block]:
    """Group the estimated elements of OMEGA and SIGMA into blocks that covariances connect."""
    groups: list[list[int]] = []
    for i, each in enumerate(estimated):
        if each.kind != "THETA":
            last = estimated[i - 1] if groups else None
            if last and last.kind == each.kind and each.index[1] <= last.index[0]:
                groups[-1].append(i)
            else:
                groups.append([i])
    initial = np.array([each.initial for each in estimated], dtype=float)
    for group in groups:
        rows, columns = (
            np.array([estimated[i].index for i in group]) - estimated[group[0]].index[0]
        ).T
        block = _Block(np.array(group), rows, columns, initial[group][rows == columns])
        if np.linalg.eigvalsh(block.matrix(initial))[0] <= 0:
            first = estimated[group[0]].name
            raise InputError(
                f"The initial block that starts at {first} is not positive definite.",
                remedy="Make its covariances smaller.",
                file=file,
            )
        yield block
