"""Case deletion: refitting a run's model without each subject, or each group of subjects."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from pkvpc.errors import DataError
from pkvpc.estimation.fitting.plan import CovarianceStep
from pkvpc.evaluation.case_influence import CaseInfluence, case_influence
from pkvpc.formatting import plain
from pkvpc.refits.job import JobOutput, RefitJob
from pkvpc.refits.refitting import Refitting, outcome
from pkvpc.refits.single_fit import FAILED, FitOutcome
from pkvpc.refits.subject_groups import require_subjects, subject_values
from pkvpc.run.case_deletions import COLUMNS, FILE, CaseDeletions
from pkvpc.run.run import Run, as_run

_OUTPUT = JobOutput(CaseDeletions.kind, "influence.folder", (FILE, "cases.csv", "parameters.csv"))


class Deletion(FitOutcome):
    """A fit without some subjects.

    `delta_ofv` is how far the OFV of the others fell. `covariance` is the covariance matrix of the
    estimates, or None if there is none.
    """

    delta_ofv: float | None
    covariance: dict[str, dict[str, float]] | None


def influence(
    run: Run | Path | str,
    *,
    by: str = "ID",
    output: Path | str | None = None,
    method: str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> CaseInfluence:
    """Refit a run's model without each subject in turn, to find those on whom the estimates rest.

    The result has each case's ΔOFV, Cook score and covariance ratio, defined as in PsN's ``cdd``,
    and the largest change in each parameter.

    Parameters
    ----------
    run
        A fitted run, or its path.
    by
        A data item, such as the study, whose values are the cases in place of single subjects.
    output
        A folder for the results. The run's report finds it if it is next to the run. Each fit is
        saved as it finishes, so the same call resumes an interrupted job.
    method
        An estimation method, as for `pkvpc.fit`, in place of the run's.
    jobs, scheduler
        The number of local processes (by default one per core), or a Dask scheduler's address.
    """
    job, by = RefitJob(as_run(run), _OUTPUT, output, method), by.strip().upper()
    cases, shared = _cases(job.run, by), job.refitting
    with job.running(jobs, scheduler) as tasks:
        optimum, deleted = job.optimum(tasks), [[], *(subjects for _, subjects in cases)]
        whole, *fits = tasks.run("Fits", fit_without, shared, deleted, content=shared.content)
    fields = job.fields(optimum, fits)
    table = pd.DataFrame(fits).assign(
        case=[name for name, _ in cases],
        subjects=[len(subjects) for _, subjects in cases],
        cook=_cook(fields["values"] - fields["centre"], _matrix(whole)),
        covariance_ratio=[_covariance_ratio(_matrix(fit), _matrix(whole)) for fit in fits],
    )
    found = CaseDeletions(by=by, fits=table[list(COLUMNS)].astype(COLUMNS), **fields)
    result = case_influence(job.run, found)
    file = job.publish(found.as_bytes(), found.fits.join(found.values), result.table.reset_index())
    return replace(result, deletions=replace(found, file=file))


def fit_without(refitting: Refitting, subjects: list[int]) -> Deletion:
    """Fit the model without the subjects at these positions. This runs in a worker.

    The fit of all the data always tries a covariance step, and the others if the run has one.
    """
    whole, records = refitting.optimum, refitting.data.records
    positions = records.groupby("subject").ngroup()
    kept = records[~positions.isin(subjects)]
    kept = kept.assign(subject=kept.groupby("subject").ngroup() + 1)
    step = refitting.covariance_step or (None if subjects else CovarianceStep())
    try:
        fit = refitting.fit(kept, whole.values, step and replace(step, unconditional=True))
    except DataError:
        return Deletion(**FAILED, delta_ofv=None, covariance=None)
    matrix = fit.covariance.matrix if fit.covariance else None
    before = whole.final.ofv - whole.final.subject_ofv[subjects].sum()
    if fit.final.evaluation.sampling:  # with the same samples, most Monte Carlo error cancels
        values, samples = whole.final.evaluation.values, fit.final.evaluation
        same = fit.surface.objective.evaluate(values, start=samples, strict=False).ofv
        before = same if same < np.inf else before
    return Deletion(
        **outcome(fit),
        delta_ofv=float(before - fit.final.ofv),
        covariance=None if matrix is None else matrix.to_dict(),
    )


def _cases(run: Run, by: str) -> list[tuple[str, list[int]]]:
    """Each case's value of the data item `by`, with the positions of its subjects."""
    require_subjects(run, "deleted")
    values = subject_values(run, by, option="by", gives="case").reset_index(drop=True)
    if by == "ID":  # an ID that recurs later in the data set is another subject
        return [(plain(value), [position]) for position, value in enumerate(values)]
    if values.nunique() < 2:
        raise DataError(
            f"All subjects have the same {by}, so no data would be left without it.",
            remedy="Give an item with several values, or leave out `by` to delete each subject.",
        )
    return [(plain(value), at.tolist()) for value, at in values.groupby(values).indices.items()]


def _matrix(fit: Deletion) -> pd.DataFrame:
    return pd.DataFrame(fit["covariance"])


def _cook(changes: pd.DataFrame, covariance: pd.DataFrame) -> np.ndarray:
    """The length of each row of `changes` in standard errors, √(dᵀC⁻¹d); NaN without a C."""
    if not _is_regular(covariance):
        return np.full(len(changes), np.nan)
    se = np.sqrt(np.diag(covariance))
    scaled = changes[covariance.columns].to_numpy() / se
    inverse = np.linalg.inv(covariance.to_numpy() / np.outer(se, se))
    return np.sqrt(np.einsum("ci,ij,cj->c", scaled, inverse, scaled))


def _covariance_ratio(without: pd.DataFrame, whole: pd.DataFrame) -> float:
    """√(det Cᵢ / det C), if both matrices exist and are of the same parameters."""
    if not (_is_regular(whole) and _is_regular(without) and whole.columns.equals(without.columns)):
        return np.nan
    return float(np.exp((np.linalg.slogdet(without)[1] - np.linalg.slogdet(whole)[1]) / 2))


def _is_regular(covariance: pd.DataFrame) -> bool:
    """Whether there is a covariance matrix of full rank, which takes more subjects than rows."""
    if covariance.empty:
        return False
    se = np.sqrt(np.diag(covariance))
    return bool(np.linalg.eigvalsh(covariance.to_numpy() / np.outer(se, se))[0] > 1e-10)
