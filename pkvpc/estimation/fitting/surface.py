"""The objective function over a model's estimated parameters."""

from dataclasses import dataclass

import numpy as np

from pkvpc.estimation.fitting.space import Space
from pkvpc.estimation.objective import Evaluation, Objective


@dataclass(frozen=True, eq=False)
class Point:
    """The estimated parameters, and each subject's gradient by them (`scores`)."""

    free: np.ndarray
    evaluation: Evaluation
    scores: np.ndarray

    @property
    def ofv(self) -> float:
        """Infinite where the value or the gradient cannot be computed."""
        ofv = self.evaluation.ofv
        return ofv if np.isfinite(ofv) and np.isfinite(self.scores).all() else np.inf

    @property
    def gradient(self) -> np.ndarray:
        return self.scores.sum(axis=0)


@dataclass
class Surface:
    """It counts its `evaluations`, each of which gives the value and the gradient."""

    objective: Objective
    space: Space
    evaluations: int = 0

    def at(self, free: np.ndarray, near: Point | None = None, *, strict: bool = False) -> Point:
        """The search for the ETAs starts from those of `near`, or else from 0."""
        self.evaluations += 1
        evaluation = self.objective.evaluate(
            self.space.values(free),
            start=near.evaluation if near else None,
            by=self.space.moved,
            strict=strict,
        )
        with np.errstate(all="ignore"):
            return Point(free, evaluation, self.space.scores(evaluation.gradients))
