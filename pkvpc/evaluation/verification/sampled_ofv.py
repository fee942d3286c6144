"""The marginal likelihood at a run's estimates, and the Monte Carlo error of the run's value."""

import math
import re

from pkvpc.evaluation.final_objective import FinalObjective
from pkvpc.nonmem.estimation import samples_asked
from pkvpc.nonmem.written.values import MONTE_CARLO_ERROR
from pkvpc.run.run import Run

SAMPLED_METHODS = ("IMP", "IMPMAP", "SAEM")
STANDARD_ERRORS = 3  # by which two values from importance sampling may differ
_LAST = 10  # the iterations whose scatter shows the run's Monte Carlo error...
_FEWEST = 5  # ...if there are as many as this
_SPREAD = 1.5  # the relative variance of NONMEM's weights, at its usual acceptance rate of 0.4
_ERROR = 0.1  # no more precision than this is sought, nor than half the run's error
# The most samples of a subject, and the most records to solve in one evaluation. A record of
# differential equations counts as several.
_MOST, _WORK, _ODE = 4096, 10_000_000, 30


def reported_error(run: Run) -> float:
    """The Monte Carlo standard error of the run's OFV.

    A fit by pkvpc states it. Otherwise it is the standard deviation of the OFV over the last
    iterations, or if there are few, what the number of samples (ISAMPLE) usually leaves.
    """
    step, trace = run.fit.step, run.fit.trace
    assert step
    if stated := re.search(rf"{re.escape(MONTE_CARLO_ERROR)} *(\d+\.\d+)", step.termination):
        return float(stated[1])
    own = trace.loc[trace["step"] == run.fit.steps.index(step) + 1, "OFV"].dropna()
    # An estimation's first iterations are far from its end, and so may an evaluation's first be.
    settled = own.iloc[len(own) // 2 if step.method.estimates else 1 :].tail(_LAST)
    if len(settled) >= _FEWEST:
        return float(settled.std())
    return 2 * math.sqrt(_SPREAD * run.records["subject"].max() / samples_asked(run.problem))


def marginal_likelihood(run: Run, error: float, *, restarts: int = 0) -> FinalObjective:
    """Compute the OFV at the run's estimates by importance sampling, to compare with its own.

    `error` is the Monte Carlo error of the run's value. The number of samples is limited by the
    size of the problem, and not by time, so the result is the same on any machine. `restarts` is
    the number of further searches for each subject's mode.
    """
    from pkvpc.engine.state import SolverKind
    from pkvpc.estimation.method import read_method
    from pkvpc.estimation.objective import Objective
    from pkvpc.run.engine import engine_for, final_values

    engine = engine_for(run)
    objective = Objective(engine, read_method(engine.compiled, "IMP"), jobs=None)
    work = len(engine.records) * (_ODE if engine.program.method == SolverKind.ODE else 1)
    first = objective.evaluate(final_values(run), restarts=restarts)
    found = objective.precise(first, max(error / 2, _ERROR), min(_WORK // work, _MOST))
    return FinalObjective(objective, found, None)
