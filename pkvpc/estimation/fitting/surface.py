"""The objective function over a model's estimated parameters."""

from dataclasses import dataclass
from functools import cached_property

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
    def subject_ofv(self) -> np.ndarray:
        return self.evaluation.subject_ofv

    @cached_property
    def known(self) -> np.ndarray:
        """Whether each subject has a value, and a gradient that can be squared."""
        return np.isfinite(self.subject_ofv) & (abs(self.scores) < 1e100).all(axis=1)

    @cached_property
    def ofv(self) -> float:
        """Infinite unless every subject is `known`."""
        return self.evaluation.ofv if self.known.all() else np.inf

    @property
    def gradient(self) -> np.ndarray:
        return self.scores.sum(axis=0)


@dataclass
class Surface:
    """It counts its `evaluations`, each of which gives the value and the gradient."""

    objective: Objective
    space: Space
    evaluations: int = 0

    @property
    def has_modes(self) -> bool:
        """Whether the value depends on a search for ETAs."""
        return self.objective.method.name != "FO" and self.objective.engine.n_etas > 0

    def at(self, free: np.ndarray, near: Point | None = None, *, restarts: int = 0) -> Point:
        """The search for the ETAs starts from those of `near`, or else from 0."""
        self.evaluations += 1
        evaluation = self.objective.evaluate(
            self.space.values(free),
            start=near.evaluation if near and near.known.all() else None,
            by=self.space.moved,
            strict=False,
            restarts=restarts,
        )
        with np.errstate(all="ignore"):
            return Point(free, evaluation, self.space.scores(evaluation.gradients))
