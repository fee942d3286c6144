"""Clinical trial simulation: `trial` simulates and analyses a study many times."""

import base64
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from operator import or_
from pathlib import Path

import cloudpickle
import numpy as np
import pandas as pd

from pkvpc.display import Displayed
from pkvpc.jobs.resumable import ResumableJob
from pkvpc.jobs.workers import Workers
from pkvpc.run.run import Run
from pkvpc.settings.trial import Sampled, Trial
from pkvpc.simulation.extrapolation import Extrapolation
from pkvpc.simulation.trials.analyses import ALL, COLUMNS, Analyse, Finding, findings
from pkvpc.simulation.trials.beyond_data import trial_extrapolations
from pkvpc.simulation.trials.execution import RecordedTrials, conduct_trials
from pkvpc.simulation.trials.plan import TrialPlan
from pkvpc.simulation.trials.planning import PlannedTrial, make_plan, measures_of, run_of, values_of
from pkvpc.simulation.trials.protocol import (
    CONDUCT,
    OWN,
    ProtocolInput,
    StudyProtocol,
    read_protocol,
    settings_of,
)
from pkvpc.simulation.uncertainty import ParameterDraws, parameter_draws
from pkvpc.stats.contrasts import wilson

_MOST_DRAWS = 2000
_WORTH_PROCESSES = 5_000_000  # fewer records take less time than starting worker processes


@dataclass(frozen=True, eq=False, repr=False)
class Trials(Displayed):
    """The results of a clinical trial simulation, as returned by `pkvpc.trial`.

    Attributes
    ----------
    settings
        Each combination of the values under ``vary``. Without ``vary`` there is one, which is
        empty.
    planned
        The plan that was simulated for each setting.
    found
        For each setting and finding, an array of shape (`analyses.COLUMNS`, trials).
    draws
        The parameter draws, if the trials include the uncertainty of the estimates.
    """

    run: Run
    protocol: StudyProtocol[Trial]
    settings: tuple[Mapping[str, str], ...]
    planned: tuple[PlannedTrial, ...]
    found: tuple[Mapping[Finding, np.ndarray], ...] = field(repr=False)
    draws: ParameterDraws | None

    @property
    def trials(self) -> pd.DataFrame:
        """By setting, finding and trial: the `estimate`, `lower`, `upper`, `p` and `success`."""
        frames = [
            pd.DataFrame(keys | {"trial": np.arange(1, rows.shape[1] + 1)}).assign(
                **dict(zip(COLUMNS, rows, strict=True))
            )
            for keys, rows in self._findings()
        ]
        return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()

    @cached_property
    def power(self) -> pd.DataFrame:
        """The fraction of trials that succeed, with its 95% Wilson interval for Monte Carlo error.

        `undecided` counts the trials whose data gave neither a confidence interval nor a p-value.
        They count as failures. `extrapolated` marks a comparison that lies beyond the data.
        """
        found = []
        for keys, (_, lower, _, p, success) in self._findings():
            if np.isfinite(success).all():
                low, high = wilson(success.mean(), len(success))
                has_interval = keys["analysis"] != OWN and keys["metric"] != ALL
                undecided = (np.isnan(lower) & np.isnan(p)).sum() if has_interval else 0
                values = {"power": success.mean(), "lower": low, "upper": high}
                found.append(keys | values | {"undecided": undecided} | self._marked(keys))
        return pd.DataFrame(found)

    @cached_property
    def estimates(self) -> pd.DataFrame:
        """The `mean`, `median`, `p5` and `p95` of each estimate in the `n` trials with one."""
        found = []
        for keys, (estimate, *_) in self._findings():
            if len(known := estimate[np.isfinite(estimate)]):
                p5, median, p95 = np.percentile(known, [5, 50, 95])
                values = {"mean": known.mean(), "median": median, "p5": p5, "p95": p95}
                found.append(keys | {"n": len(known)} | values | self._marked(keys))
        return pd.DataFrame(found)

    @cached_property
    def main(self) -> int:
        """The position of the setting that equals the file without ``vary``, or 0 if none does."""
        trials = [each.plan.trial for each in self.planned]
        base = self.protocol.study.model_dump(exclude={"measures"})
        return next(
            (n for n, t in enumerate(trials) if t.model_dump(exclude={"measures"}) == base), 0
        )

    @cached_property
    def extrapolations(self) -> tuple[dict[str, Extrapolation], ...]:
        """For each setting and regimen, what lies beyond the observed covariates and doses."""
        return tuple(trial_extrapolations(self.run, each.plan) for each in self.planned)

    @cached_property
    def first_trial(self) -> RecordedTrials:
        """All that was recorded in the first trial of the `main` setting."""
        return conduct_trials(self.planned[self.main].plan, 0, 1)

    @cached_property
    def example(self) -> pd.DataFrame:
        """The data set of the first trial of the `main` setting, as the analysis sees it."""
        return self.first_trial.frame()

    @cached_property
    def example_medians(self) -> pd.DataFrame:
        """The median DV in the `example` trial, by MEASURE, REGIMEN and NOMINAL time."""
        return self.example.groupby(["MEASURE", "REGIMEN", "NOMINAL"], as_index=False)[
            "DV"
        ].median()

    def _marked(self, row: Mapping[str, object]) -> dict[str, bool]:
        return {"extrapolated": bool(self.beyond_data(row))}

    def _findings(self) -> list[tuple[dict[str, object], np.ndarray]]:
        return [
            ({**setting, **finding._asdict()}, rows)
            for setting, results in zip(self.settings, self.found, strict=True)
            for finding, rows in results.items()
        ]

    def beyond_data(self, row: Mapping[str, object]) -> Extrapolation:
        """What lies beyond the data in a `row` of `power`, `estimates` or `trials`."""
        number = self.settings.index({key: str(row[key]) for key in self.settings[0]})
        trial, beyond = self.planned[number].plan.trial, self.extrapolations[number]
        analysis, metric, name = (str(row[key]) for key in Finding._fields)
        if analysis in trial.analyses:
            regimens: Iterable[str] = (name, trial.analyses[analysis].reference)
        elif analysis == CONDUCT and not _counts_events(trial, metric):
            regimens = trial.arms[name]
        else:
            regimens = beyond if analysis == OWN else [name]
        return reduce(or_, (beyond[each] for each in regimens))

    def __repr__(self) -> str:
        table = self.power if len(self.power) else self.estimates
        return table.to_string(index=False, float_format="{:.3f}".format)


def _counts_events(trial: Trial, metric: str) -> bool:
    """Whether a finding on conduct is a regimen's number of events, and not an arm's fraction."""
    return metric in trial.metrics and trial.metrics[metric].statistic == "time_to_event"


def trial(
    protocol: ProtocolInput,
    run: Run | Path | str | None = None,
    *,
    changes: Mapping[str, object] | None = None,
    analyse: Analyse | None = None,
    output: Path | str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Trials:
    """Simulate and analyse a study many times. The results do not depend on `jobs`.

    Parameters
    ----------
    protocol
        A trial file, or its keys as a dictionary or a `pkvpc.Trial`.
    run
        The run to simulate from, in place of the one that the protocol names.
    changes
        Single keys that override the protocol: ``{"design.subjects": 36}``.
    analyse
        A function that takes one trial's data frame, like `Trials.example`, and returns a
        dictionary. Its numbers are summarised as estimates, and its booleans as a power.
    output
        A folder in which finished trials are kept, so that a stopped job can resume. Nothing is
        kept if `analyse` is given.
    jobs, scheduler
        The number of processes, or the address of a Dask scheduler.
    """
    given = read_protocol(Trial, protocol, changes or {})
    run = run_of(given, run)
    study, draws = given.study, None
    settings, protocols = zip(*settings_of(given), strict=True)
    if any(each.study.uncertainty for each in protocols):
        draws = parameter_draws(run, n=min(study.trials, _MOST_DRAWS), seed=study.seed)
    planned = tuple(_planned(run, each, draws) for each in protocols)
    plans = tuple(each.plan for each in planned)
    tasks = [
        (setting, batch, min(plan.batch, study.trials - first))
        for setting, plan in enumerate(plans)
        for batch, first in enumerate(range(0, study.trials, plan.batch))
    ]
    size = study.trials * sum(plan.cost for plan in plans)
    jobs = jobs or (1 if size < _WORTH_PROCESSES and not analyse else None)
    with Workers(jobs=jobs, scheduler=scheduler) as workers:
        job = ResumableJob(Path(output) if output and not analyse else None, workers)
        content = b"".join(plan.content for plan in plans)
        done = job.run(
            "Trials", _batch, (plans, cloudpickle.dumps(analyse)), tasks, content=content
        )
    found: list[dict[Finding, list[np.ndarray]]] = [{} for _ in plans]
    for (setting, *_), (names, packed) in zip(tasks, done, strict=True):
        arrays = np.frombuffer(base64.b64decode(packed)).reshape(len(names) or 1, len(COLUMNS), -1)
        for name, rows in zip(names, arrays, strict=False):
            found[setting].setdefault(Finding(*name), []).append(rows)
    joined = tuple({name: np.hstack(parts) for name, parts in batches.items()} for batches in found)
    return Trials(run, given, settings, planned, joined, draws)


def _planned(
    run: Run, protocol: StudyProtocol[Trial], draws: ParameterDraws | None
) -> PlannedTrial:
    """Plan one setting, with a parameter set per trial if it includes parameter uncertainty."""
    study = protocol.study.model_copy(
        update={"measures": measures_of(run, protocol.study, Sampled)}
    )
    planned = make_plan(run, replace(protocol, study=study), likelihoods=True)
    if not (draws and study.uncertainty):
        return planned
    values = tuple(values_of(run, protocol, draws.at(number)) for number in range(len(draws)))
    return replace(planned, plan=replace(planned.plan, values=values))


def _batch(
    shared: tuple[tuple[TrialPlan, ...], bytes], task: tuple[int, int, int]
) -> tuple[list, str]:
    """Simulate and analyse one batch in a worker, and encode the results for storage as JSON."""
    (plans, analyse), (setting, batch, n) = shared, task
    found = findings(conduct_trials(plans[setting], batch, n), cloudpickle.loads(analyse))
    return list(found), base64.b64encode(np.array(list(found.values())).tobytes()).decode()
