"""What the bootstrap, SIR, profiles and case deletion all do before and after their own work."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from pkvpc.engine.compiled_model import compile_model
from pkvpc.errors import DataError
from pkvpc.estimation.fitting.parameter_space import space_of
from pkvpc.evaluation.parameters import parameters
from pkvpc.jobs.output import check_folder, publish_folder
from pkvpc.jobs.resumable import ResumableJob
from pkvpc.jobs.spreadsheet import csv_bytes
from pkvpc.jobs.workers import Workers
from pkvpc.refits.prerequisites import prepare_refits
from pkvpc.refits.refitting import Optimum, Refitting, describe_optimum
from pkvpc.refits.single_fit import FitOutcome
from pkvpc.run.discovery import warn_if_not_near_run
from pkvpc.run.run import Run


@dataclass(frozen=True)
class JobOutput:
    """The `files` that one `kind` of job writes: a JSON file for the report, then CSV files.

    `setting` is the name of the setting that tells a report their folder.
    """

    kind: str
    setting: str
    files: tuple[str, ...]


class RefitJob:
    """A job that refits a run's model many times, and writes its results to `folder`.

    The constructor raises if the run cannot be refitted, or the folder cannot be written.
    """

    def __init__(
        self, run: Run, output: JobOutput, folder: Path | str | None, method: str | None
    ) -> None:
        self.run, self._output, self._folder = run, output, Path(folder) if folder else None
        if self._folder:
            check_folder(self._folder, output.files, kind=output.kind)
        estimates, self.original_ofv = _original(run)
        self.original = estimates[[name for name in estimates.index if name in run.declared]]
        parameters(run)  # a wrong setting stops the job now, and not after its fits
        data, control = prepare_refits(run, method)
        estimated = [run.declared[name] for name in space_of(compile_model(control, 1)).names]
        self.refitting = Refitting(data, control.text, estimates.to_dict(), estimated)

    @contextmanager
    def running(self, jobs: int | None, scheduler: str | None) -> Iterator[ResumableJob]:
        """Start local processes or connect to Dask, and yield a job that saves each result."""
        with Workers(jobs=jobs, scheduler=scheduler) as workers:
            yield ResumableJob(self._folder, workers)

    def optimum(self, tasks: ResumableJob, *, must_converge: bool = True) -> Optimum:
        """Fit all the data. If it `must_converge`, a fit that does not is refused."""
        shared = self.refitting
        (found,) = tasks.run(
            "The original data", describe_optimum, shared, [0], content=shared.content
        )
        is_accepted = not must_converge or self.run.settings.bootstrap.keep_terminated
        if found["status"] == "terminated" and not is_accepted:
            raise DataError(
                "pkvpc's fit of the original data did not converge, so the minimum of the OFV is "
                "not known.",
                remedy="Mend the model until `pkvpc fit` converges, or accept terminated fits with "
                "`-P bootstrap.keep_terminated=true`.",
            )
        return found

    def fields(self, optimum: Optimum, fits: Sequence[FitOutcome]) -> dict[str, Any]:
        """The fields of the `RefitResults` of some `fits`, other than the table of those."""
        names = self.original.index
        return {
            "made_by": "pkvpc",
            "values": pd.DataFrame([fit["values"] for fit in fits], columns=names, dtype=float),
            "original": self.original,
            "original_ofv": self.original_ofv,
            "centre": pd.Series(optimum["values"])[names],
            "centre_ofv": optimum["ofv"],
            "run": self.run.name,
            "method": optimum["method"],
        }

    def publish(self, stored: bytes, *tables: pd.DataFrame) -> Path | None:
        """Write the results, if there is a folder, and return the path of the first file."""
        if self._folder is None:
            return None
        files = dict(zip(self._output.files, [stored, *map(csv_bytes, tables)], strict=True))
        publish_folder(self._folder, files, kind=self._output.kind)
        warn_if_not_near_run(self.run, self._folder, setting=self._output.setting)
        return self._folder / self._output.files[0]


def _original(run: Run) -> tuple[pd.Series, float]:
    """The run's final estimates and OFV. Refuses a run that has not estimated its parameters."""
    if run.fit.status == "not run":
        raise DataError(
            "The model has not been fitted, so there are no estimates to resample.",
            remedy="Fit it with NONMEM or `pkvpc fit`, and give that run.",
            file=run.files.control,
        )
    estimates, step = run.require_estimates()["estimate"], run.fit.step
    if not run.fit.estimated or step is None or step.ofv is None:
        raise DataError(
            "The run evaluates its parameters and does not estimate them.",
            remedy="Give the run that estimated them.",
            file=run.files.listing,
        )
    return estimates, step.ofv
