"""The nonparametric bootstrap of a run's parameter estimates."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pkvpc.errors import DataError, SettingsError
from pkvpc.evaluation.resampled_precision import ResampledPrecision, precision
from pkvpc.formatting import counted, listed, plain
from pkvpc.jobs.manifest import BOOTSTRAP
from pkvpc.jobs.progress import announce
from pkvpc.names import names_in
from pkvpc.redaction import redact
from pkvpc.refits.job import JobOutput, RefitJob
from pkvpc.refits.resampling import Resampling
from pkvpc.refits.single_fit import require_fit
from pkvpc.refits.subject_groups import require_subjects, subject_values
from pkvpc.run.resamples import FILE, Resamples
from pkvpc.run.run import Run, as_run

MAX_SAMPLES = 100_000
_OUTPUT = JobOutput(
    BOOTSTRAP, "bootstrap.folder", (FILE, "samples.csv", "summary.csv", "subjects.csv")
)


def bootstrap(
    run: Run | Path | str,
    *,
    n: int = 1000,
    output: Path | str | None = None,
    stratify: str | Sequence[str] = (),
    seed: int = 1,
    method: str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> ResampledPrecision:
    """Bootstrap a run: refit its model to `n` data sets of subjects drawn with replacement.

    Each fit starts from the run's final estimates. The result holds every sample's estimates, and
    their summary with percentile confidence intervals (Efron and Tibshirani, 1993).

    Parameters
    ----------
    run
        A fitted run, or its path.
    n
        The number of bootstrap samples.
    output
        A folder for the results. The run's report finds it if it is next to the run. Each fit is
        saved as it finishes, so the same call resumes an interrupted bootstrap.
    stratify
        Data items that define strata. Each sample keeps the number of subjects in each stratum.
    seed
        The random seed, which determines the subjects of each sample.
    method
        An estimation method, as for `pkvpc.fit`, in place of the run's.
    jobs, scheduler
        The number of local processes (by default one per core), or a Dask scheduler's address.
    """
    run = as_run(run)
    if not 1 <= n <= MAX_SAMPLES or seed < 0:
        raise SettingsError(
            f"`n` is {n} and `seed` {seed}.",
            remedy=f"Ask for 1 to {MAX_SAMPLES:,} samples, with a seed of 0 or more.",
        )
    job, names = RefitJob(run, _OUTPUT, output, method), tuple(names_in(stratify))
    model = job.refitting
    plan = Resampling(model.data, model.text, model.start, _strata(run, names), seed)
    with job.running(jobs, scheduler) as tasks:
        (original_fit,) = plan.fits(tasks, range(1), what="The original data")
        refit_ofv = require_fit(original_fit, "The original data")
        fits = plan.fits(tasks, range(1, n + 1), what="Bootstrap fits")
    index = pd.RangeIndex(1, n + 1, name="sample")
    in_model = job.original.index
    samples = pd.DataFrame(fits, index)[["status", "ofv", "message"]].astype({"ofv": float})
    if not run.settings.subject_level:
        samples["message"] = samples["message"].map(redact)
    resamples = Resamples(
        "bootstrap",
        "pkvpc",
        requested=n,
        samples=samples.assign(weight=1),
        values=pd.DataFrame([fit["values"] for fit in fits], index).reindex(columns=in_model),
        original=job.original,
        original_ofv=job.original_ofv,
        run=run.name,
        method=original_fit["method"],
        seed=seed,
        stratify=names,
        refit_ofv=refit_ofv,
    )
    result = precision(run, resamples)
    tables = [samples.join(resamples.values), result.table, _draws(plan, index)]
    file = job.publish(resamples.as_bytes(), *(table.reset_index() for table in tables))
    return replace(result, resamples=replace(resamples, file=file))


def _strata(run: Run, names: tuple[str, ...]) -> NDArray[np.int64]:
    """Number each subject's stratum, from the values of the data items `names`."""
    n = require_subjects(run, "resampled")
    if not names:
        return np.zeros(n, dtype=np.int64)
    values = {name: subject_values(run, name, option="stratify", gives="stratum") for name in names}
    strata = pd.DataFrame(values).groupby(list(names)).ngroup().to_numpy()
    alone = int((np.bincount(strata) == 1).sum())
    if 2 * alone > len(strata):
        raise DataError(
            f"By {listed(names)}, {alone} of the {len(strata)} subjects are alone in their stratum "
            "and would be in every sample, which makes the intervals too narrow.",
            remedy="Stratify by an item with few values, such as the study or the dose group.",
        )
    if alone:
        announce(f"Alone in a stratum, and so in every sample: {counted(alone, 'subject')}.")
    return strata


def _draws(plan: Resampling, samples: pd.Index) -> pd.DataFrame:
    """Count how often each subject was drawn: a row per bootstrap sample, a column per ID."""
    ids = plan.data.records.groupby("subject")["ID"].first().map(plain)
    counts = [np.bincount(plan.subjects(sample), minlength=len(ids)) for sample in samples]
    return pd.DataFrame(np.array(counts), samples, ids.to_numpy())
