"""Simulate replicates of a study with the engine, from a run's estimates or its posterior."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pkvpc.display import Result
from pkvpc.errors import (
    REFUSALS,
    DataError,
    PkvpcError,
    SettingsError,
    UnsupportedError,
    finding_of,
)
from pkvpc.evaluation.predict import record_labels
from pkvpc.evaluation.verification.engine_check import Verification, supported
from pkvpc.formatting import counted
from pkvpc.jobs.progress import announce
from pkvpc.names import names_in
from pkvpc.run.design import read_design
from pkvpc.run.endpoints import Endpoint, find_endpoints
from pkvpc.run.normal_density import as_predicting
from pkvpc.run.run import Run, RunLike, as_run

if TYPE_CHECKING:
    from pkvpc.engine.engine import Batch
    from pkvpc.engine.likelihoods.kinds import TimeToEvent
    from pkvpc.engine.likelihoods.simulator import Simulator

MAX_REPLICATES = 1_000_000
MAX_VALUES = 1_000_000_000  # of one output held in memory: 8 GB
_LEVELS = ("PRED", "IPRED", "DV")


@dataclass(frozen=True, eq=False)
class Simulation(Result):
    """Simulated replicates of a study, as returned by `pkvpc.simulate`.

    Each array is simulated when it is first used. The seed determines every random number, so all
    arrays belong to the same replicates. Values are NaN after a simulated dropout.

    Attributes
    ----------
    n
        The number of replicates.
    seed
        The seed of the random numbers.
    verification
        The result of the engine check, which compares the engine with NONMEM's output.
    records
        The data records of one replicate, doses included.
    rows
        The positions in `records` of the simulated observations, which are the arrays' columns.
    variables
        The variables of the model's code that were requested in addition to DV.
    batches
        A function that runs the engine and yields a few replicates at a time.
    outcomes
        The simulator of the categorical, count and event endpoints, or None if there are none.
    """

    n: int
    seed: int
    verification: Verification = field(repr=False)
    records: pd.DataFrame = field(repr=False)
    rows: np.ndarray = field(repr=False)
    variables: tuple[str, ...]
    batches: Callable[..., Iterator[Batch]] = field(repr=False)
    outcomes: Simulator | None = field(default=None, repr=False)

    @cached_property
    def values(self) -> dict[str, np.ndarray]:
        """DV and each of `variables` by name, as arrays of shape (replicates, rows)."""
        return self._collect("DV", *self.variables)

    @property
    def dv(self) -> np.ndarray:
        """The simulated observations, residual error included, of shape (replicates, rows)."""
        return self.values["DV"]

    @cached_property
    def ipred(self) -> np.ndarray:
        """The individual predictions, without residual error, of shape (replicates, rows)."""
        return self._collect("IPRED")["IPRED"]

    @cached_property
    def pred(self) -> np.ndarray:
        """The population predictions, of shape (replicates, rows).

        They differ between replicates only in a mixture model, or if drawn from a posterior.
        """
        return self._collect("PRED")["PRED"]

    @cached_property
    def etas(self) -> np.ndarray:
        """The simulated ETAs, of shape (replicates, subjects, ETAs)."""
        return np.concatenate([np.asarray(b.etas) for b in self.batches(outputs=("ETA",))])

    @cached_property
    def events(self) -> pd.DataFrame:
        """The simulated events of the time-to-event endpoints, one row per event or censoring.

        The columns are REP, ID, ENDPOINT, TIME and DV. DV is 1 at an event, and 0 where follow-up
        ends without one.
        """
        found = pd.concat(map(self._events, self.batches(outputs=())), ignore_index=True)
        return found.drop(columns="subject")

    def frames(self) -> Iterator[pd.DataFrame]:
        """Yield data frames with every record of every replicate, a few replicates at a time.

        The columns are REP (from 1), ID, TIME, MDV, PRED, IPRED, DV, the ETAs and `variables`.
        Simulated values are NaN on records that are not among `rows`. Simulated events replace the
        observed ones. With several endpoints, of which one is a likelihood, the column ENDPOINT
        tells them apart.
        """
        keys, size = record_labels(self.records), len(self.records)
        if self.outcomes and len(self.outcomes.rows) > 1:
            keys["ENDPOINT"] = ""
            for code, rows in self.outcomes.rows.items():
                keys.loc[rows, "ENDPOINT"] = code
        keys["subject"] = self.records["subject"]
        for batch in self.batches(outputs=(*_LEVELS, "ETA", *self.variables)):
            count, etas = len(batch.values["DV"]), np.asarray(batch.etas)
            simulated = {name: np.full((count, size), np.nan) for name in batch.values}
            for name, values in batch.values.items():
                simulated[name][:, self.rows] = values
            frame = pd.DataFrame(
                {"REP": np.repeat(np.arange(count) + batch.first + 1, size)}
                | {name: np.tile(keys[name], count) for name in keys}
                | {name: simulated.pop(name).ravel() for name in _LEVELS}
                | {name: values.ravel() for name, values in simulated.items()},
                copy=False,
            )
            frame = self._with_events(frame, batch) if self._event_outcomes else frame
            subject_etas = etas[frame["REP"] - batch.first - 1, frame.pop("subject") - 1]
            for n, values in enumerate(subject_etas.T):
                frame.insert(frame.shape[1] - len(self.variables), f"ETA{n + 1}", values)
            yield frame

    @cached_property
    def _event_outcomes(self) -> Mapping[str, TimeToEvent]:
        found = self.outcomes.found if self.outcomes else {}
        return {code: each for code, each in found.items() if each.kind == "event"}

    def _events(self, batch: Batch) -> pd.DataFrame:
        """Tabulate the events and censoring times of one batch of replicates."""
        if not self._event_outcomes:
            raise DataError("The model has no endpoint of events.", remedy="Use `dv`.")
        keys, frames = record_labels(self.records).assign(subject=self.records["subject"]), []
        for code, outcome in self._event_outcomes.items():
            replicate, subject, time, dv = outcome.lines(batch.events[code])
            subjects = keys[["ID", "subject"]].iloc[outcome.subjects[subject]]
            frames.append(subjects.assign(ENDPOINT=code, TIME=time, DV=dv))
            frames[-1].insert(0, "REP", replicate + batch.first + 1)
        return pd.concat(frames).sort_values(["REP", "subject", "TIME"], kind="stable")

    def _with_events(self, frame: pd.DataFrame, batch: Batch) -> pd.DataFrame:
        """Put each subject's simulated events after its records, and set MDV = 1 after dropout."""
        assert self.outcomes
        position = np.arange(len(frame)) % len(self.records)
        frame["MDV"] = frame["MDV"].mask(np.isin(position, self.rows) & frame["DV"].isna(), 1)
        observed = np.concatenate([self.outcomes.rows[code] for code in self._event_outcomes])
        events = self._events(batch).assign(MDV=0).filter(frame.columns)
        both = pd.concat([frame[~np.isin(position, observed)], events])
        return both.sort_values(["REP", "subject"], kind="stable", ignore_index=True)

    def _collect(self, *names: str) -> dict[str, np.ndarray]:
        """Simulate all replicates of the named outputs into arrays of shape (replicates, rows)."""
        if self.n * len(self.rows) > MAX_VALUES:
            raise DataError(
                f"That is over {MAX_VALUES:,} values, the most that pkvpc holds in memory.",
                remedy="Go through `frames()`, or write a file with `pkvpc simulate`.",
            )
        room = np.empty((self.n, len(names), len(self.rows)))
        whole = dict(zip(names, room.swapaxes(0, 1), strict=True))
        for batch in self.batches(outputs=names, into=room):
            for (
                name,
                values,
            ) in batch.values.items():  # no copy is made if the engine wrote in place
                whole[name][batch.first : batch.first + len(values)] = values
        return whole


def simulate(
    run: RunLike,
    *,
    n: int | None = None,
    seed: int | None = None,
    design: Path | str | None = None,
    variables: Sequence[str] = (),
    jobs: int | None = None,
    tolerance: float | None = None,
    absolute_tolerance: float | None = None,
) -> Simulation:
    """Simulate the run's observations, or those of a new `design`, from its final estimates.

    For a Bayesian run, each replicate has its own draw of the parameters from the posterior.

    Parameters
    ----------
    run
        A run, or the path of its control stream or folder.
    n, seed
        The number of replicates and the random seed. The ``simulation`` settings give the defaults.
    design
        A CSV file of records under the model's column names. Every record that is not a dose or a
        reset is simulated.
    variables
        Variables of the model's code to return as well, such as ``CL``.
    jobs
        The number of threads, by default one for each core. It does not change the results.
    tolerance, absolute_tolerance
        The relative and absolute tolerances for differential equations. The first is 1e-6 by
        default, and the second is chosen to suit the size of the amounts.
    """
    from pkvpc.run.engine import engine_for, final_values
    from pkvpc.simulation.posterior_replicates import from_posterior

    run = as_predicting(as_run(run))
    settings = run.settings.simulation
    n, seed = settings.replicates if n is None else n, settings.seed if seed is None else seed
    if not 1 <= n <= MAX_REPLICATES:
        remedy = f"Ask for 1 to {MAX_REPLICATES:,} replicates."
        raise SettingsError(f"`n` cannot be {n}.", remedy=remedy)
    checked = require_engine(run)
    path = Path(design) if design else None
    records = read_design(run, path) if path else None
    engine, outcomes = engine_for(run, records, path), _outcomes(run, records)
    if outcomes:
        records, make = outcomes.records, partial(outcomes.simulate)
        timed = {code for code, each in outcomes.found.items() if each.kind == "event"}
        kept = outcomes.rows.keys() - timed - outcomes.refused.keys()
        rows = np.sort(np.concatenate([np.zeros(0, dtype=int), *(outcomes.rows[x] for x in kept)]))
    else:
        records, make = engine.records, partial(engine.simulate, values=final_values(run))
        rows = _simulated_rows(run, records, every_sample=path is not None)
    options: dict = {"jobs": jobs, "tolerance": tolerance, "absolute_tolerance": absolute_tolerance}
    made = partial(from_posterior(run, make), n=n, seed=seed, rows=rows, **options)
    names = tuple(name for name in names_in(variables) if name not in _LEVELS)
    made(outputs=("DV", *names))  # raises any error now, not when an array is first used
    return Simulation(
        n, seed, checked, records, rows, names, partial(_warn_of_redraws, made), outcomes
    )


def _outcomes(run: Run, design: pd.DataFrame | None) -> Simulator | None:
    """Return the simulator of the likelihood endpoints, or None if none can be simulated.

    Warn of each endpoint that is left blank, and raise if that would be all of them.
    """
    from pkvpc.run.likelihoods import simulator_for

    endpoints = _known_endpoints(run)
    likelihoods = [endpoint for endpoint in endpoints if endpoint.likelihood]
    if not likelihoods:
        return None
    refused: Mapping[str, PkvpcError]
    try:
        simulator = simulator_for(run)
        refused = simulator.refused
    except REFUSALS as error:
        simulator, refused = None, {endpoint.code: error for endpoint in likelihoods}
    if len(refused) == len(endpoints):
        raise refused[likelihoods[0].code]
    for endpoint in likelihoods:
        if endpoint.code in refused:
            announce(f"Warning: {endpoint.name} is left blank. {refused[endpoint.code]}")
    if simulator is None or not simulator.found:
        return None
    return simulator if design is None else simulator.on(design)


def _known_endpoints(run: Run) -> Sequence[Endpoint]:
    """Return the run's endpoints, or none if they cannot be identified."""
    try:
        return run.endpoints
    except REFUSALS:
        return ()


def require_engine(run: Run) -> Verification:
    """Return the result of the engine check, or raise if the engine disagrees with NONMEM."""
    if (checked := supported(run)).verdict == "differs":
        raise DataError(
            f"The run output was not reproduced, so nothing was simulated. "
            f"{finding_of(checked.reason)}",
            remedy="`pkvpc verify` has the details.",
        )
    if run.streams.changes_results:
        announce(f"Warning: {run.streams.note}")
    return checked


def _warn_of_redraws(made: Callable[..., Iterator[Batch]], **options: object) -> Iterator[Batch]:
    """Pass on the simulated batches, and warn at the end if any ETAs had to be redrawn."""
    redraws = subjects = 0
    for batch in made(**options):
        redraws, subjects = redraws + batch.redraws, subjects + batch.subpopulations.size
        yield batch
    if redraws:
        announce(
            f"Warning: {counted(redraws, 'draw')} for {counted(subjects, 'simulated subject')} "
            "ended in EXIT or an impossible parameter and had to be made again, as in NONMEM. "
            "That truncates the distribution of the ETAs."
        )


def _simulated_rows(run: Run, records: pd.DataFrame, *, every_sample: bool) -> np.ndarray:
    """Return the positions of the records on which a continuous endpoint is simulated.

    These are the observations. If `every_sample` is set or there are no observations, they are all
    records with EVID 0 or 2.
    """
    # MDV = 100 keeps an observation out of the estimation, but not out of a simulation.
    is_anew = every_sample or records["MDV"].eq(100).any()
    records = records.assign(MDV=records["MDV"] % 100)
    if every_sample or records["MDV"].ne(0).all():
        records = records.assign(MDV=(records["MDV"] != 0) & ~records["EVID"].isin([0, 2]))
    endpoints = () if is_anew else _known_endpoints(run)
    if not endpoints:
        endpoints = find_endpoints(run.model, records, run.thetas, run.settings)
    if not endpoints:
        raise DataError("There is no record to simulate.", remedy="Add records with EVID = 0.")
    if all(endpoint.likelihood for endpoint in endpoints):
        raise UnsupportedError(
            "Y is a likelihood, and the run has no observations to tell its outcomes by.",
            remedy="Give the run a data set with observations, and other records as a design.",
            file=run.control.file,
        )
    return np.sort(np.concatenate([each.rows for each in endpoints if not each.likelihood]))
