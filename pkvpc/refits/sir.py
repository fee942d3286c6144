"""Sampling importance resampling (SIR) of a run's parameters."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from pkvpc.errors import DataError, SettingsError
from pkvpc.evaluation.resampled_precision import (
    AMPLE_EFFECTIVE,
    ResampledPrecision,
    has_drifted,
    precision,
)
from pkvpc.jobs.resumable import ResumableJob
from pkvpc.refits.bootstrap import MAX_SAMPLES
from pkvpc.refits.job import JobOutput, RefitJob
from pkvpc.refits.refitting import Optimum, Refitting
from pkvpc.refits.sir_proposal import first_proposal
from pkvpc.refits.sir_scale import Taper, UnboundedScale
from pkvpc.run.resamples import SIR_FILE, Resamples, SirIteration, sir_samples
from pkvpc.run.run import Run, as_run
from pkvpc.stats.importance import Proposal, effective_size, importance_weights, resample

_OUTPUT = JobOutput("SIR", "sir.folder", (SIR_FILE, "samples.csv", "summary.csv", "iterations.csv"))
_USUAL_ITERATIONS, _MOST_ITERATIONS = 5, 20
_BATCH = 25  # samples in one task


def sir(
    run: Run | Path | str,
    *,
    n: int = 1000,
    iterations: int | None = None,
    resamples: int = 2000,
    output: Path | str | None = None,
    seed: int = 1,
    method: str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> ResampledPrecision:
    """Find the uncertainty of a run's parameters by sampling importance resampling (SIR).

    Parameter vectors are proposed, weighted by their likelihood and resampled (Dosne and others,
    2016). Each iteration proposes from what the earlier ones found. The run needs no covariance
    step. The result holds the resamples, and their summary with percentile confidence intervals.

    Parameters
    ----------
    run
        A fitted run, or its path.
    n
        The number of samples in each iteration.
    iterations
        By default there are 5, and up to 20 while the effective sample size is under 400.
    resamples
        The number of vectors that are resampled, with replacement, from all the samples.
    output
        A folder for the results. The run's report finds it if it is next to the run. The OFVs are
        saved as they come, so the same call resumes an interrupted SIR.
    seed
        The random seed.
    method
        An estimation method, as for `pkvpc.fit`, in place of the run's.
    jobs, scheduler
        The number of local processes (by default one per core), or a Dask scheduler's address.
    """
    most = _MOST_ITERATIONS if iterations is None else iterations
    planned = n * (iterations or _USUAL_ITERATIONS)
    if min(n, most, resamples) < 1 or max(planned, resamples) > MAX_SAMPLES or seed < 0:
        raise SettingsError(
            f"`n` is {n}, `iterations` {iterations}, `resamples` {resamples} and `seed` {seed}.",
            remedy=f"Ask for 1 to {MAX_SAMPLES:,} samples in all, and as many resamples at most, "
            "with a seed of 0 or more.",
        )
    job = RefitJob(as_run(run), _OUTPUT, output, method)
    with job.running(jobs, scheduler) as tasks:
        sampler = _Sampler(job, tasks, job.optimum(tasks, must_converge=False), seed)
        for number in range(1, min(most, MAX_SAMPLES // n) + 1):
            last = sampler.iterate(n, resamples)
            is_settled = last.effective >= AMPLE_EFFECTIVE or has_drifted(last, sampler.n_sampled)
            if not iterations and number >= _USUAL_ITERATIONS and is_settled:
                break
    found = sampler.results()
    result = precision(job.run, found)
    samples = found.samples[["ofv", "weight"]].rename(columns={"weight": "resamples"})
    samples.insert(0, "iteration", (samples.index - 1) // n + 1)
    tables = [samples.join(found.values), result.table, result.iterations]
    file = job.publish(found.as_bytes(), *(table.reset_index() for table in tables))
    return replace(result, resamples=replace(found, file=file))


def evaluate_samples(refitting: Refitting, samples: list[list[float]]) -> list[float | None]:
    """The OFV of each vector of parameters, or None if it has none. This runs in a worker."""
    with np.errstate(all="ignore"):
        ofvs = [refitting.ofv(free) for free in np.array(samples)]
    return [ofv if np.isfinite(ofv) else None for ofv in ofvs]


class _Sampler:
    """The proposals and the samples of a SIR so far."""

    def __init__(self, job: RefitJob, tasks: ResumableJob, optimum: Optimum, seed: int) -> None:
        self._job, self._tasks, self._optimum, self._seed = job, tasks, optimum, seed
        shared = job.refitting
        (first,) = tasks.run(
            "The first proposal", first_proposal, shared, [0], content=shared.content
        )
        self._scale, self._centre = UnboundedScale(shared.estimated), np.array(first["centre"])
        self._sampled = ~np.isin(np.arange(len(self._centre)), first["held"])
        self._taper = Taper(*np.array(first["taper"]))
        self.n_sampled = int(self._sampled.sum())
        self._next = Proposal(self._centre[self._sampled], np.array(first["root"]))
        self._proposals, self._iterations = list[Proposal](), list[SirIteration]()
        self._x, self._ofv = np.empty((0, self.n_sampled)), np.empty(0)
        self._counts = np.empty(0, dtype=int)

    def iterate(self, n: int, n_resamples: int) -> SirIteration:
        """Draw and evaluate `n` more samples, resample from all, and adapt the proposal."""
        number = len(self._iterations) + 1
        random = np.random.default_rng([self._seed, number])
        new = self._next.draw(n, random)
        self._proposals.append(self._next)
        self._x = np.vstack([self._x, new])
        free, volume = self._natural()
        self._ofv = np.append(
            self._ofv, self._evaluated(free[-n:], f"SIR iteration {number}, batches")
        )
        rise = self._ofv - np.float64(self._optimum["ofv"])
        if np.isnan(rise).all():
            raise DataError(
                f"The OFV has no value at any of the {len(rise):,} proposed parameter vectors.",
                remedy="Give the THETAs the bounds within which the model can be solved.",
            )
        target = np.where(np.isnan(rise), -np.inf, volume - rise / 2)
        weights = importance_weights(self._x, target, self._proposals)
        self._counts, self._next = (
            resample(weights, n_resamples, random),
            self._next.adapted(self._x, weights),
        )
        proposed, resampled = rise[-n:][~np.isnan(rise[-n:])], rise.repeat(self._counts)
        done = SirIteration(number, proposed.round(3), resampled.round(3), effective_size(weights))
        self._iterations.append(done)
        return done

    def results(self) -> Resamples:
        """All the samples, each with the number of times that the last iteration resampled it."""
        job, index = self._job, pd.RangeIndex(1, len(self._x) + 1, name="sample")
        names = np.array([each.name for each in job.refitting.estimated])
        drawn = pd.DataFrame(self._natural()[0], index, names)
        is_unbounded = self._taper.unbounded(drawn.to_numpy().repeat(self._counts, axis=0))
        sources = {name: job.run.declared[name].same_as or name for name in job.original.index}
        columns = {name: drawn.get(source, job.original[name]) for name, source in sources.items()}
        return Resamples(
            "SIR",
            "pkvpc",
            requested=len(index),
            samples=sir_samples(pd.Series(self._ofv, index), pd.Series(self._counts, index)),
            values=pd.DataFrame(columns, index),
            original=job.original,
            original_ofv=job.original_ofv,
            run=job.run.name,
            method=self._optimum["method"],
            seed=self._seed,
            refit_ofv=self._optimum["ofv"],
            iterations=tuple(self._iterations),
            unbounded=tuple(names[is_unbounded & self._sampled].tolist()),
            held=tuple(names[~self._sampled].tolist()),
        )

    def _natural(self) -> tuple[np.ndarray, np.ndarray]:
        """The parameters of all samples, and their log weights apart from the likelihood."""
        x = np.tile(self._centre, (len(self._x), 1))
        x[:, self._sampled] = self._x
        with np.errstate(all="ignore"):
            free, volume = self._scale.natural(x)
            return free, volume + self._taper.log_weight(free)

    def _evaluated(self, free: np.ndarray, what: str) -> np.ndarray:
        ofvs, admitted = np.full(len(free), np.nan), self._taper.admits(free)
        rows = free[admitted].tolist()
        batches = [rows[start : start + _BATCH] for start in range(0, len(rows), _BATCH)]
        shared = self._job.refitting
        done = self._tasks.run(what, evaluate_samples, shared, batches, content=shared.content)
        ofvs[admitted] = np.array([ofv for batch in done for ofv in batch], dtype=float)
        return ofvs
