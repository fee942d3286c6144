"""What an estimation method must do, and how FO, FOCE, Laplace and ITS do it."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from pkvpc.estimation.fitting.covariance import Covariance, covariance
from pkvpc.estimation.fitting.minimisation import Minimisation, search
from pkvpc.estimation.fitting.optimisers import IterationCallback
from pkvpc.estimation.fitting.plan import StepRequest
from pkvpc.estimation.fitting.surface import ObjectiveSurface, ParameterPoint


class Estimator(Protocol):
    """One step of an estimation method. Every fit, bootstrap and covariate search goes through it.

    `free` holds the estimated parameters at the start of the step, and `earlier` is the point at
    which the step before ended, if there was one.
    """

    def evaluate(self, free: np.ndarray, earlier: ParameterPoint | None) -> ParameterPoint:
        """Compute the OFV, without estimating."""

    def minimise(
        self, free: np.ndarray, earlier: ParameterPoint | None, watch: IterationCallback | None
    ) -> Minimisation | None:
        """Search for the estimates. Returns None if no point has a finite OFV."""

    def covariance(self, point: ParameterPoint, form: str, held: Collection[str]) -> Covariance:
        """Run the covariance step at the estimates, as `covariance.covariance` describes."""


@dataclass(frozen=True)
class ClassicalEstimator:
    """Minimises the OFV of FO, FOCE or Laplace with its exact gradient.

    ITS reports the OFV of FOCE or Laplace, and its updates approach that minimum. Here it goes
    straight to the minimum.
    """

    surface: ObjectiveSurface
    step: StepRequest

    def evaluate(self, free: np.ndarray, earlier: ParameterPoint | None) -> ParameterPoint:
        return self.surface.at(free, restarts=self.step.restarts)

    def minimise(
        self, free: np.ndarray, earlier: ParameterPoint | None, watch: IterationCallback | None
    ) -> Minimisation | None:
        return search(self.surface, self.evaluate(free, earlier), self.step.max_evaluations, watch)

    def covariance(self, point: ParameterPoint, form: str, held: Collection[str]) -> Covariance:
        return covariance(self.surface, point, form, held)
