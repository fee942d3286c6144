"""The OFV as a function of the vector of estimated parameters, as the optimisers see it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pkvpc.estimation.fitting.parameter_space import ParameterSpace
from pkvpc.estimation.objective import Evaluation, Objective
from pkvpc.estimation.prior import Penalty, penalty

RESTARTS = 3  # random starts of the search for the ETAs


@dataclass(frozen=True, eq=False)
class ParameterPoint:
    """One evaluation of the OFV during a fit.

    `free` holds the estimated parameters. `scores`, of shape (n_subjects, n_parameters), holds the
    gradient of each subject's OFV with respect to them, and `prior` the derivatives of the penalty.
    """

    free: np.ndarray
    evaluation: Evaluation
    scores: np.ndarray
    prior: Penalty

    @property
    def subject_ofv(self) -> np.ndarray:
        return self.evaluation.subject_ofv

    @cached_property
    def known(self) -> np.ndarray:
        """For each subject, whether its OFV is finite and its gradient small enough to square."""
        return np.isfinite(self.subject_ofv) & (abs(self.scores) < 1e100).all(axis=1)

    @cached_property
    def ofv(self) -> float:
        """The total OFV; infinite unless every subject has a usable OFV and gradient."""
        return self.evaluation.ofv if self.known.all() else np.inf

    @property
    def gradient(self) -> np.ndarray:
        return self.scores.sum(axis=0) + self.prior.gradient


@dataclass
class ObjectiveSurface:
    """Evaluates the OFV and its gradient at vectors of parameters, and counts the evaluations."""

    objective: Objective
    space: ParameterSpace
    evaluations: int = 0

    @property
    def is_sampled(self) -> bool:
        """Whether the OFV and its gradient have Monte Carlo errors, which differ a little."""
        return self.objective.method.is_sampled

    def at(
        self, free: np.ndarray, near: ParameterPoint | None = None, *, restarts: int = 0
    ) -> ParameterPoint:
        """Evaluate at the parameters `free`, searching for EBEs from those of `near`, or from 0."""
        return self.point(free, near.evaluation if near and near.known.all() else None, restarts)

    def resampled(self, point: ParameterPoint, n: int | None = None) -> ParameterPoint:
        """Evaluate at `point` again with new samples; see `Evaluation.renewed`."""
        return self.point(point.free, point.evaluation.renewed(n))

    def with_other_etas(self, point: ParameterPoint, gain: float) -> ParameterPoint | None:
        """Search for EBEs from other starting values, and return `point` with the best of them.

        Returns None unless that lowers the OFV by at least `gain`.
        """
        objective, current = self.objective, point.evaluation
        if objective.method.name == "FO" or self.is_sampled or not objective.engine.n_etas:
            return None
        others = (
            objective.evaluate(current.values, strict=False),
            objective.evaluate(current.values, start=current, strict=False, restarts=RESTARTS),
        )
        values = np.array([each.subject_ofv for each in (current, *others)])
        if values.min(axis=0).sum() > point.ofv - gain:
            return None
        etas = np.choose(values.argmin(axis=0)[:, None], [each.etas for each in (current, *others)])
        found = self.point(point.free, etas)
        return found if found.ofv <= point.ofv - gain else None

    def point(
        self, free: np.ndarray, start: Evaluation | np.ndarray | None, restarts: int = 0
    ) -> ParameterPoint:
        """Evaluate at the parameters `free`. `start` is as for `Objective.evaluate`."""
        self.evaluations += 1
        values, by = self.space.values(free), self.space.moved
        evaluation = self.objective.evaluate(
            values, start=start, by=by, strict=False, restarts=restarts
        )
        prior = penalty(self.objective.method.prior, values, self.space.names)
        with np.errstate(all="ignore"):
            return ParameterPoint(free, evaluation, self.space.scores(evaluation.gradients), prior)
