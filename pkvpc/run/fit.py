"""A run's status and results, assembled from its listing and its raw output files."""

from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from pkvpc.display import Result
from pkvpc.nonmem.control import ControlStream
from pkvpc.nonmem.listing import Listing, Step
from pkvpc.nonmem.listing.values import Covariance, Maker, Minimization
from pkvpc.nonmem.structure import has_prior
from pkvpc.run.covariance_step import CovarianceStatus, covariance_status
from pkvpc.run.estimates import estimates_table, trace_table
from pkvpc.run.files import RunFiles
from pkvpc.run.missing_listing import written_outcome, written_steps
from pkvpc.run.posterior import Posterior, read_posterior
from pkvpc.run.raw_output import RawOutput
from pkvpc.run.shrinkage import epsilon_table, eta_table, read_individuals
from pkvpc.run.termination import (
    Status,
    Termination,
    last_minimization,
    last_ofv,
    listing_outcome,
)
from pkvpc.run.uncertainty import Uncertainty, read_uncertainty

_MAX_ERRORS = 3
_UNTESTED = "Convergence was not tested."  # by NONMEM; R-hat tests that of posterior samples


@dataclass(frozen=True, eq=False)
class Fit(Result):
    """The status and results of a run. Estimates, standard errors and shrinkage are from `step`.

    Attributes
    ----------
    status
        "finished", "incomplete", "crashed", "simulation" or "not run".
    made_by
        The program that wrote the output. A fit by pkvpc must never be called NONMEM's.
    message
        NONMEM's message on how the estimation ended, or the error that stopped the run.
    minimization
        How the last step that estimates parameters ended.
    ofv, ofv_note
        The last OFV in the listing, and why it cannot be compared with that of other runs, if it
        cannot. The OFV of the reported step is `step.ofv`.
    n_subjects, n_observations, n_records
        The listing's counts for the first problem.
    steps, step, problem
        All estimation steps, the one whose estimates are reported, and the number of its problem.
        Only a finished run has a `step`.
    estimated
        False if the parameters were only evaluated, with ``MAXEVAL=0``.
    estimates
        A row per parameter, named as in the ``.ext`` file: `estimate`, `se`, `fixed`, and for OMEGA
        and SIGMA the SD or correlation `sd_corr` with its `sd_corr_se`.
    source, digits
        The file from which the estimates were read, and their significant digits in it.
    correlation, covariance_matrix, eigenvalues, condition_number
        The results of the covariance step. The eigenvalues are those of the correlation matrix.
    condition_computed
        Whether pkvpc computed the eigenvalues and condition number, which NONMEM did not print.
    etas, epsilons
        Shrinkage and ETABAR by the number of the ETA, and shrinkage by that of the EPS. They are
        NaN for a mixture model, for which NONMEM reports only `subpopulations`.
    subpopulations
        A table like `etas` for each subpopulation of a mixture model.
    trace
        The `OFV` and the parameters by `step` (its position in `steps`, from 1) and `iteration`.
    individuals
        The ``.phi`` file: each subject's ID, ETAs or PHIs, and OFV (`OBJ`).
    warnings, mismatches
        Sentences on problems with the fit, and on raw files that do not match the listing.
    posterior
        The samples of a Bayesian run, whose `estimates` are their means and SDs. It is None for any
        other run, and if the ``.ext`` file lacks them.
    used
        The files from which all this was read.
    """

    status: Status
    made_by: Maker
    message: str
    minimization: Minimization
    covariance_step: CovarianceStatus
    ofv: float | None
    ofv_note: str
    n_subjects: int | None
    n_observations: int | None
    n_records: int | None
    steps: tuple[Step, ...]
    step: Step | None
    problem: int
    estimated: bool
    estimates: pd.DataFrame | None
    source: Path | None
    digits: int
    correlation: pd.DataFrame | None
    covariance_matrix: pd.DataFrame | None
    eigenvalues: tuple[float, ...]
    condition_number: float | None
    condition_computed: bool
    etas: pd.DataFrame
    epsilons: pd.DataFrame
    subpopulations: tuple[pd.DataFrame, ...]
    trace: pd.DataFrame
    individuals: pd.DataFrame | None
    warnings: tuple[str, ...]
    mismatches: tuple[str, ...]
    used: tuple[Path, ...]
    posterior: Posterior | None = None

    @property
    def covariance(self) -> Covariance:
        """The outcome of the covariance step in short: "ok", "failed" or "none"."""
        return self.covariance_step.code


def read_fit(files: RunFiles, listing: Listing | None, control: ControlStream | None) -> Fit:
    """Read a run's results. Raw files give more digits, and are used if they match the listing."""
    raw = RawOutput(files, control, listing.steps if listing else ())
    steps = listing.steps if listing else written_steps(raw)
    outcome = listing_outcome(listing) if listing else written_outcome(steps, control)
    step = outcome.step
    problems = {problem.number: problem for problem in listing.problems} if listing else {}
    first = next(iter(problems.values()), None)

    ext, estimates, individuals, uncertainty = None, None, None, Uncertainty()
    if step:
        ext = raw.ext(step)
        estimates = estimates_table(step, ext)
        titled = replace(step, table=ext.table) if ext and step.table is None else step
        uncertainty = read_uncertainty(step, estimates, ext, raw)
        individuals = read_individuals(
            titled,
            raw,
            n_subjects=problems[step.problem].n_subjects if problems else None,
            additive=_is_sum_over_subjects(step, control),
        )
    statistics = step.eta_statistics if step else ()
    overall = statistics[0] if len(statistics) == 1 else {}
    ofv, ofv_note = last_ofv(steps, outcome)
    trace = trace_table(steps, raw)
    posterior = read_posterior(files.name, step, steps, trace)
    output = listing or next(iter(raw.sections(".ext")), None)
    made_by = output.made_by if output else "NONMEM"
    return Fit(
        status=outcome.status,
        made_by=made_by,
        message=outcome.message,
        minimization=last_minimization(steps),
        covariance_step=covariance_status(step, steps, listing, control),
        ofv=ofv,
        ofv_note=ofv_note,
        n_subjects=first.n_subjects if first else None,
        n_observations=first.n_observations if first else None,
        n_records=first.n_records if first else None,
        steps=steps,
        step=step,
        problem=step.problem if step else 1,
        estimated=outcome.estimated,
        estimates=estimates,
        source=ext.file if ext else listing.file if listing and step else None,
        digits=6 if ext else 3,
        correlation=uncertainty.correlation,
        covariance_matrix=uncertainty.covariance,
        eigenvalues=uncertainty.eigenvalues,
        condition_number=uncertainty.condition_number,
        condition_computed=uncertainty.computed,
        etas=eta_table(overall, estimates),
        epsilons=epsilon_table(overall, estimates),
        subpopulations=tuple(eta_table(s, estimates) for s in statistics if len(statistics) > 1),
        trace=trace,
        individuals=individuals,
        warnings=tuple(
            text
            for text in _warnings(outcome, steps, listing, uncertainty, made_by)
            if not (posterior and text == _UNTESTED)
        ),
        mismatches=tuple(raw.mismatches),
        used=(*([listing.file] if listing else []), *raw.used),
        posterior=posterior,
    )


def _is_sum_over_subjects(step: Step, control: ControlStream | None) -> bool:
    """Whether the step's OFV should equal the sum of the subjects' OFVs.

    It does not with a prior or ``$LEVEL``, which add terms, or with a method that reports an
    average.
    """
    problems = control.problems if control else ()
    has_terms = any(has_prior(problem) or problem.first("LEVEL") for problem in problems)
    return not has_terms and step.method.gives_likelihood


def _warnings(
    outcome: Termination,
    steps: tuple[Step, ...],
    listing: Listing | None,
    uncertainty: Uncertainty,
    made_by: Maker,
) -> tuple[str, ...]:
    """Collect NONMEM's warnings and errors about the reported fit, and pkvpc's notes on it."""
    step = outcome.step
    if step is None:
        return ()
    earlier = steps[: steps.index(step) + 1]
    search = next((s for s in reversed(earlier) if s.method.estimates), step)
    found = [*search.warnings, *step.warnings]
    if listing is None:
        found.append(f"There is no listing, so {made_by}'s messages about this fit are unknown.")
    else:
        errors = listing.errors[:_MAX_ERRORS]
        found += [f"{made_by} reported an error: {' '.join(error.split())}" for error in errors]
        if listing.ending == "killed":
            found.append(f"{made_by} stopped before its end, so its tables may be incomplete.")
        if any(p.simulates for p in listing.problems if p.number == step.problem):
            found.append(
                "The estimates come from the last of the data sets that the run simulated."
            )
    if step.followed_by_sir:
        found.append(
            "$COVARIANCE also ran sampling importance resampling (SIR). Its results are not "
            "shown: any standard errors are those of the covariance step before it."
        )
    if step.method.code == "DESIGN":
        found.append("The standard errors are those that $DESIGN expects; no data were fitted.")
    if len(step.eta_statistics) > 1:
        found.append(
            f"{made_by} gives the shrinkage of a mixture model for each subpopulation only."
        )
    if uncertainty.eigenvalues and uncertainty.condition_number is None:
        found.append("The correlation matrix of the estimates is not positive definite.")
    elif uncertainty.correlation is not None and not uncertainty.eigenvalues:
        found.append(
            "The correlation matrix of the estimates is too near singular for its condition "
            "number to be computed from the printed digits. $COVARIANCE PRINT=E would give it."
        )
    return tuple(dict.fromkeys(found))
