"""The objective function at a run's final estimates, which gives each subject's ETAs and OFV."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pkvpc.errors import REFUSALS, DataError
from pkvpc.run.etas import individual_etas
from pkvpc.run.memo import once_per_run
from pkvpc.run.run import Run

if TYPE_CHECKING:
    from pkvpc.estimation.objective import Evaluation, Objective
    from pkvpc.estimation.residuals import Shrinkage


@dataclass(frozen=True, eq=False)
class FinalObjective:
    """pkvpc's evaluation of the objective function at a run's final estimates.

    It has not been compared with the run's output; the engine check does that.

    Attributes
    ----------
    objective
        The objective function, for the run's model, data and estimation method.
    evaluation
        Its value at the final estimates, with each subject's OFV and ETAs.
    reported_etas : shape (subjects, ETAs)
        The ETAs that the run reports, from which the search for the EBEs started. It is None unless
        the run's files have every ETA with a variance.
    """

    objective: Objective
    evaluation: Evaluation
    reported_etas: np.ndarray | None

    @property
    def origin(self) -> str:
        """How the values were computed, as words that complete "the values are"."""
        return f"recomputed at the final estimates by {self.objective.method.label}"

    @cached_property
    def modes(self) -> Evaluation:
        """The evaluation with each subject's EBEs; after FO, these come from a POSTHOC step."""
        return self.objective.posthoc(self.evaluation)

    @cached_property
    def residuals(self) -> pd.DataFrame:
        """The weighted residuals, such as WRES and CWRES, of the run's records."""
        from pkvpc.estimation.residuals import residuals

        return residuals(self.objective, self.evaluation)

    @cached_property
    def shrinkage(self) -> Shrinkage:
        """The ETA and EPS shrinkage, and ETABAR, at the EBEs."""
        from pkvpc.estimation.residuals import shrinkage

        return shrinkage(self.objective, self.modes)


def ofv_tolerance(ofv: float) -> float:
    """Return the largest difference from NONMEM's `ofv` that still counts as agreement.

    It allows for the inexactness of NONMEM's search for the ETAs and of its numerical derivatives.
    """
    return max(0.1, 1e-5 * abs(ofv))


@once_per_run
def final_objective(run: Run) -> FinalObjective:
    """Evaluate the objective function at the run's final estimates, with pkvpc's engine.

    The method is the run's if that is FO, FOCE, Laplace or ITS. After a method that samples, FOCE
    with interaction is used instead, or Laplace with interaction if Y can be a likelihood. A prior
    is included if pkvpc can compute it.
    """
    from pkvpc.estimation.method import conditional_label, read_method
    from pkvpc.estimation.objective import Objective
    from pkvpc.run.engine import engine_for, final_values

    step = run.fit.step
    if step is None or run.simulates or run.problem.first("DESIGN"):
        raise DataError(
            "The run did not fit the observations in its data set.",
            remedy="Individual estimates need a run that did.",
        )
    engine, is_own = engine_for(run), step.method.follows_gradient or step.method.code == "ITS"
    stand_in = None if is_own else conditional_label(engine.compiled)
    method = read_method(engine.compiled, stand_in, with_prior=False)
    with suppress(*REFUSALS):  # the ETAs do not depend on the prior
        method = read_method(engine.compiled, stand_in)
    objective, start = Objective(engine, method, jobs=None), None
    # A subject's ETAs can have several modes. Starting at the run's ETAs finds the run's mode.
    if engine.n_subpopulations < 2:
        names = [f"ETA{n + 1}" for n in range(engine.n_etas)]
        subjects = range(1, engine.n_subjects + 1)
        with suppress(*REFUSALS):
            start = individual_etas(run)[0].reindex(index=subjects, columns=names).to_numpy(float)
    values = final_values(run)
    varies = values.omega.diagonal()[: engine.n_etas] > 0
    is_guided = start is not None and np.isfinite(start[:, varies]).any(axis=0).all()
    reported_etas = np.nan_to_num(start) if is_guided and start is not None else None
    if reported_etas is not None and not stand_in and step.ofv is not None:
        # At a kink in the objective, a new search can end elsewhere. So the run's ETAs are used
        # as they are if they give the run's OFV.
        with suppress(*REFUSALS):
            at_reported = objective.at(values, reported_etas)
            if abs(at_reported.ofv - step.ofv) <= ofv_tolerance(step.ofv):
                return FinalObjective(objective, at_reported, reported_etas)
    return FinalObjective(objective, objective.evaluate(values, start=start), reported_etas)
