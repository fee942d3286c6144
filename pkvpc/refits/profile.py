"""Likelihood profiles of a run's parameters."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from pkvpc.errors import SettingsError, suggest
from pkvpc.evaluation.parameters import parameters as parameter_table
from pkvpc.evaluation.profile_intervals import ProfileIntervals, profile_intervals
from pkvpc.names import parameter_name
from pkvpc.refits.job import JobOutput, RefitJob
from pkvpc.refits.profile_search import walk_to_limit
from pkvpc.run.profiles import COLUMNS, FILE, SIDES, Profiles
from pkvpc.run.run import Run, as_run

_OUTPUT = JobOutput(Profiles.kind, "profile.folder", (FILE, "points.csv", "summary.csv"))


def profile(
    run: Run | Path | str,
    *,
    parameters: str | Sequence[str] = (),
    output: Path | str | None = None,
    method: str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> ProfileIntervals:
    """Profile a run's likelihood: refit the model with each parameter held at other values.

    The 95% confidence interval of a parameter holds the values at which the OFV rises by less than
    3.84. The result has those intervals, and the curves behind them.

    Parameters
    ----------
    run
        A fitted run, or its path.
    parameters
        Those to profile, by name (``THETA1``, ``OMEGA(2,1)``) or by their label in the parameter
        table. By default, all that are estimated.
    output
        A folder for the results. The run's report finds it if it is next to the run. Each limit is
        saved as it is found, so the same call resumes an interrupted job.
    method
        An estimation method, as for `pkvpc.fit`, in place of the run's.
    jobs, scheduler
        The number of local processes (by default one per core), or a Dask scheduler's address.
    """
    job = RefitJob(as_run(run), _OUTPUT, output, method)
    shared = job.refitting
    names = _chosen(job.run, [each.name for each in shared.estimated], parameters)
    with job.running(jobs, scheduler) as tasks:
        optimum, limits = job.optimum(tasks), [(name, side) for name in names for side in SIDES]
        walks = tasks.run(
            "Confidence limits", walk_to_limit, shared, limits, content=shared.content
        )
    points = [point for walk in walks for point in walk]
    found = Profiles(
        fits=pd.DataFrame(points)[list(COLUMNS)].astype(COLUMNS), **job.fields(optimum, points)
    )
    result = profile_intervals(job.run, found)
    fits = found.fits.assign(delta_ofv=found.fits["ofv"] - found.centre_ofv).join(found.values)
    file = job.publish(found.as_bytes(), fits, result.table.reset_index())
    return replace(result, profiles=replace(found, file=file))


def _chosen(run: Run, estimated: list[str], given: str | Sequence[str]) -> list[str]:
    """The `estimated` parameters that the user has named, or all of them."""
    titles = parameter_table(run)["title"]
    known = {title: name for name, title in titles.items() if name in estimated}
    known |= {name: name for name in estimated}
    by_key = {parameter_name(key): name for key, name in known.items()}
    texts = [given] if isinstance(given, str) else given
    words = [
        word
        for text in texts
        for word in ([text] if parameter_name(text) in by_key else re.split(r",(?![^(]*\))", text))
        if word.strip()
    ]
    for word in words:
        if parameter_name(word) not in by_key:
            raise SettingsError(
                f"{word.strip()} is not an estimated parameter of {run.title}.",
                remedy=suggest(word.strip(), known),
            )
    wanted = {by_key[parameter_name(word)] for word in words}
    return [name for name in estimated if name in wanted or not words]
