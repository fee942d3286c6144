"""The estimated parameters with one of them held, even if it is one element of a block."""

from collections.abc import Sequence

import numpy as np

from pkvpc.estimation.fitting.parameter_space import ParameterSpace
from pkvpc.model.parameter import Parameter


class HeldSpace(ParameterSpace):
    """A `ParameterSpace` in which the parameter `name` has the same `value` at all coordinates.

    A variance takes its covariances along, at the same correlations, so its block stays valid.
    """

    def __init__(self, parameters: Sequence[Parameter], name: str, value: float) -> None:
        super().__init__(parameters)
        by_name = {each.name: each for each in parameters}
        own, self._position, self._value = by_name[name], self.names.index(name), value
        is_variance = own.kind != "THETA" and own.index[0] == own.index[1]
        self._covariances = [
            position
            for position, other in enumerate(by_name[each] for each in self.names)
            if is_variance and other is not own
            if other.kind == own.kind and own.index[0] in other.index
        ]

    def held(self, free: np.ndarray) -> np.ndarray:
        """The parameters `free`, after the held one is moved to its value."""
        moved = free.copy()
        if self._covariances:
            moved[self._covariances] *= np.sqrt(self._value / free[self._position])
        moved[self._position] = self._value
        return moved

    def natural(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        free, jacobian = super().natural(x)
        moved, own = self.held(free), self._position
        for k in self._covariances:
            jacobian[k] *= np.sqrt(self._value / free[own])
            jacobian[k] -= moved[k] / (2 * free[own]) * jacobian[own]
        jacobian[own] = 0
        return moved, jacobian

    def at_boundary(self, free: np.ndarray, scores: np.ndarray) -> dict[str, str]:
        found = super().at_boundary(free, scores)
        return {name: how for name, how in found.items() if name != self.names[self._position]}
