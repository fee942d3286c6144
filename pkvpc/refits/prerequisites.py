"""Check that pkvpc can refit a run's model, before a bootstrap or a covariate search."""

from pkvpc.errors import DataError, UnsupportedError
from pkvpc.estimation.fitting.plan import read_plan, with_fit_options
from pkvpc.evaluation.verification.engine_check import supported
from pkvpc.nonmem.control import ControlStream
from pkvpc.nonmem.estimation import skips_prior
from pkvpc.nonmem.parameters.priors import read_prior
from pkvpc.refits.single_fit import RefitData
from pkvpc.run.run import Run


def prepare_refits(run: Run, method: str | None) -> tuple[RefitData, ControlStream]:
    """Return the data and the control stream with which to refit a run.

    Refuses a run that pkvpc would not fit as NONMEM did: for example one with a TNPRI prior, or one
    whose results the engine does not reproduce. `method` replaces the estimation method.
    """
    if run.conflict:
        raise run.conflict
    problem = run.problem
    if problem.number > 1 or run.simulates:
        raise UnsupportedError(
            "The run fits data that it has simulated."
            if run.simulates
            else f"The run's estimates are those of its problem {problem.number}.",
            remedy="Give a control stream whose first problem fits the data set.",
            file=run.control.file,
            line=(problem.first("SIMULATION") or problem.records[0]).line,
        )
    control = with_fit_options(run.control, method, None)
    steps = read_plan(control.problems[0]).steps
    if not any(step.max_evaluations for step in steps):
        raise (problem.first("ESTIMATION") or problem.records[0]).error(
            "The control stream estimates nothing.",
            remedy="Give it an $ESTIMATION record with MAXEVAL above 0, or give --method.",
        )
    for step in steps:
        if not skips_prior(control.problems[0], step.position):
            read_prior(control.problems[0], step.position)
    records = run.dataset.records
    if (check := supported(run)).verdict == "differs":
        raise DataError(
            f"pkvpc's fits would not be of the model that ran. {check.reason}",
            remedy="`pkvpc verify` gives the details.",
        )
    return RefitData(records, f"{run.name}.mod"), control
