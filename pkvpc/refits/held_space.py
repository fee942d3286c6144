"""The estimated parameters with one of them held, even if it is one element of a block."""

import numpy as np

from pkvpc.estimation.fitting.parameter_space import ParameterSpace

_COMPLEX_STEP = 1e-30


class HeldSpace(ParameterSpace):
    """A `ParameterSpace` in which the parameter `name` has the same `value` at all coordinates.

    An element of OMEGA or SIGMA is brought to that value by a linear change of one random effect,
    so its block stays valid. For a variance, the effect is scaled. For a covariance, a multiple of
    the other effect is added to it.
    """

    def __init__(self, space: ParameterSpace, name: str, value: float) -> None:
        super().__init__(space.parameters)
        by_name = {each.name: each for each in space.parameters}
        self._own, self._position, self._value = by_name[name], self.names.index(name), value
        self._alike = [
            i for i, each in enumerate(self.names) if by_name[each].kind == self._own.kind
        ]
        self._indices = np.array([by_name[self.names[i]].index for i in self._alike]).T - 1

    def held(self, free: np.ndarray) -> np.ndarray:
        """The parameters `free`, or each row of them, after the held one is moved to its value."""
        moved = free.copy()
        if self._own.kind != "THETA":
            (rows, columns), (i, j) = self._indices, (n - 1 for n in self._own.index)
            matrix = np.zeros((*free.shape[:-1], rows.max() + 1, rows.max() + 1), free.dtype)
            matrix[..., rows, columns] = matrix[..., columns, rows] = free[..., self._alike]
            change = np.zeros_like(matrix) + np.eye(rows.max() + 1)
            if i == j:
                change[..., i, i] = np.sqrt(self._value / matrix[..., i, i])
            else:
                change[..., i, j] = (self._value - matrix[..., i, j]) / matrix[..., j, j]
            moved[..., self._alike] = (change @ matrix @ change.mT)[..., rows, columns]
        moved[..., self._position] = self._value
        return moved

    def natural(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        free, jacobian = super().natural(x)
        moved = self.held(free + 1j * _COMPLEX_STEP * jacobian.T)
        return moved[0].real, moved.imag.T / _COMPLEX_STEP

    def at_boundary(self, free: np.ndarray, scores: np.ndarray) -> dict[str, str]:
        found = super().at_boundary(free, scores)
        return {name: how for name, how in found.items() if name != self._own.name}
