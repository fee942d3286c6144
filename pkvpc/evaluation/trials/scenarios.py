"""`scenarios`: regimens side by side in the same virtual subjects."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pkvpc.engine.values import Values
from pkvpc.errors import PkvpcError, attempt
from pkvpc.evaluation.trials.planning import Planned, make_plan, measures_of, run_of, values_of
from pkvpc.evaluation.trials.protocol import Given, Protocol, read_protocol
from pkvpc.evaluation.uncertainty import Draws, parameter_draws
from pkvpc.jobs.progress import progress
from pkvpc.run.run import Run
from pkvpc.settings.trial import Design, Measure, Metric, Regimen, Sampled, Scenarios, Trial
from pkvpc.stats.bins import Floats
from pkvpc.stats.contrasts import wilson
from pkvpc.trials.cohort import Records, as_records, enrol
from pkvpc.trials.metrics import Series, measured
from pkvpc.trials.plan import Plan
from pkvpc.trials.timetable import dose_times

LEVELS = ("PRED", "IPRED", "DV")
EXPOSURES = ("area", "mean", "max", "time_of_max", "min")
_EVEN, _MOST_DOSES = 121, 60  # times spread evenly, and doses that get times of their own
_AFTER_DOSE = (0, 1e-6, 0.005, 0.01, 0.02, 0.03, 0.045, 0.065, 0.09, 0.125, 0.18, 0.25, 0.4, 0.65)


@dataclass(frozen=True, eq=False, repr=False)
class Simulated:
    """What each regimen gives. `p5`, `median` and `p95` are those of the subjects.

    `profiles` has them by `regimen`, `measure`, `level` and `time`. `exposures` has them for each
    `metric` of the individual predictions, and `targets` the `share` that meets each threshold. The
    `lower` and `upper` ends of the 90% interval of a median or a share come from the `draws`.
    """

    run: Run
    protocol: Protocol[Scenarios]
    planned: Planned
    window: tuple[float, ...]
    metrics: Mapping[str, Metric]
    profiles: pd.DataFrame
    subjects: pd.DataFrame
    exposures: pd.DataFrame
    targets: pd.DataFrame
    draws: Draws | PkvpcError | None

    def __repr__(self) -> str:
        tables = (each for each in (self.exposures, self.targets) if len(each))
        return "\n\n".join(t.to_string(index=False, float_format="{:.4g}".format) for t in tables)


def scenarios(
    protocol: Given,
    run: Run | Path | str | None = None,
    *,
    changes: Mapping[str, Any] | None = None,
) -> Simulated:
    """Simulate each regimen of a scenario file, or of its keys as a dictionary.

    `run` and `changes` are as for `pkvpc.trial`.
    """
    given = read_protocol(Scenarios, protocol, changes or {})
    run, study = run_of(given, run), given.study
    measures, (end, window) = measures_of(run, study, Measure), _span(given)
    metrics = _metrics(given, measures, window, end)
    draws = None
    if study.draws:
        draws = attempt(lambda: parameter_draws(run, n=study.draws, seed=study.seed))
    drawn = [draws.at(n) for n in range(len(draws))] if isinstance(draws, Draws) else []

    def planned(times: Floats) -> Planned:
        sampled = {n: Sampled(**m.model_dump(), times=tuple(times)) for n, m in measures.items()}
        shared = {name: getattr(study, name) for name in Trial.model_fields.keys() & vars(study)}
        own = {"measures": sampled, "metrics": metrics, "design": Design(subjects=study.subjects)}
        return make_plan(run, Protocol(Trial(**shared | own), given.source))

    fine = _metric_times(study, metrics, window)
    whole, lean = planned(np.union1d(fine, _times(study, 0, end))), planned(fine).plan
    profiles, subjects, repeats = [], [], []
    with progress("Simulating") as update:
        for arm, name in enumerate(study.regimens):
            found = _records(whole.plan, arm).simulate(whole.plan.values[0], LEVELS)
            profiles += [each.assign(regimen=name) for each in _percentiles(whole.plan, found)]
            records = _records(lean, arm)
            subjects.append(_each_subject(records, lean.values[0]).assign(regimen=name))
            for number, values in enumerate(drawn):
                update(f"Simulating {name}", (arm + number / len(drawn)) / len(study.regimens))
                own = _each_subject(records, values_of(given, values))
                repeats.append({"regimen": name} | _centres(own, metrics))
    people = pd.concat(subjects, ignore_index=True)
    exposures, targets = _summaries(people, pd.DataFrame(repeats), metrics)
    lines = pd.concat(profiles, ignore_index=True)
    return Simulated(run, given, whole, window, metrics, lines, people, exposures, targets, draws)


def _span(protocol: Protocol[Scenarios]) -> tuple[float, tuple[float, ...]]:
    """By default the last doses are followed for an interval, and the longest is the window."""
    study = protocol.study
    parts = [part for regimen in study.regimens.values() for part in regimen.parts]
    ends = [dose_times(part)[-1] + part.every for part in parts if part.every]
    if not (
        end := study.end or (study.window[1] if study.window and not ends else max([0, *ends]))
    ):
        raise protocol.error("end", "is missing", "Give the time up to which to simulate.")
    if study.window:
        return max(end, study.window[1]), study.window
    if not ends:
        return end, (0.0, end)
    if not np.allclose(ends, ends[0]):
        remedy = "The regimens end at different times; give the two between which to compare them."
        raise protocol.error("window", "is missing", remedy)
    longest = max(part.every or 0 for part in parts)
    return max(end, ends[0]), (round(ends[0] - longest, 9), round(ends[0], 9))


def _metrics(
    protocol: Protocol[Scenarios],
    measures: Mapping[str, Any],
    window: tuple[float, ...],
    end: float,
) -> dict[str, Metric]:
    """The usual exposures of each measure, and then the file's own."""
    start, stop = window
    given = map(_doses, protocol.study.regimens.values())
    has_two_peaks = any(((times >= start) & (times < stop)).sum() > 1 for times in given)
    usual = {
        f"{statistic} of {name}": Metric(measure=name, statistic=statistic)
        for name in measures
        for statistic in EXPOSURES
        if not (has_two_peaks and statistic == "time_of_max")
    }
    found = {}
    for name, metric in (usual | protocol.study.metrics).items():
        is_change = metric.statistic.endswith("change")
        between = metric.between or ((0, max(end, metric.at or 0)) if is_change else window)
        at = window[1] if metric.at is None and is_change and not metric.between else metric.at
        found[name] = metric.model_copy(update={"between": between, "at": at})
    return found


def _times(study: Scenarios, start: float, end: float) -> Floats:
    """Evenly spread, and close together after each dose, where a profile is steep."""
    found = [np.linspace(start, end, _EVEN)]
    for regimen in study.regimens.values():
        doses = _doses(regimen)
        doses = doses[(doses >= start) & (doses < end)]
        steps = _AFTER_DOSE if len(doses) <= _MOST_DOSES else _AFTER_DOSE[:2] + _AFTER_DOSE[6::4]
        found += [(doses + np.outer(steps, np.diff(doses, append=end))).ravel(), *_stops(regimen)]
    times = np.unique(np.concatenate(found).round(9))
    return times[(times >= start) & (times <= end)]


def _doses(regimen: Regimen) -> Floats:
    return np.unique(np.concatenate([dose_times(part) for part in regimen.parts]))


def _stops(regimen: Regimen) -> Iterator[Floats]:
    return (dose_times(part) + part.duration for part in regimen.parts if part.duration)


def _metric_times(
    study: Scenarios, metrics: Mapping[str, Metric], window: tuple[float, ...]
) -> Floats:
    at_points = ("value", "change", "percent_change")
    spans = {m.between or window for m in metrics.values() if m.statistic not in at_points}
    points = [t for m in metrics.values() for t in (*(m.between or ()), m.at) if t is not None]
    return np.unique(np.concatenate([points, *(_times(study, *span) for span in spans)]))


def _records(plan: Plan, arm: int) -> Records:
    n = plan.trial.design.subjects
    people = plan.pool.draw(n, plan.random("people", 0))
    return as_records(enrol(plan, people, np.full(n, arm), np.arange(1, n + 1), 0))


def _percentiles(plan: Plan, found: Mapping[str, Mapping[str, Floats]]) -> Iterator[pd.DataFrame]:
    for level, by_measure in found.items():
        for name, values in by_measure.items():
            p5, median, p95 = np.percentile(values[:, 0], [5, 50, 95], axis=0)
            keys = {"measure": name, "level": level, "time": plan.trial.times(name)}
            yield pd.DataFrame(keys | {"p5": p5, "median": median, "p95": p95})


def _each_subject(records: Records, values: Values) -> pd.DataFrame:
    trial, series = records.plan.trial, {}
    for name, found in records.simulate(values, ("IPRED",))["IPRED"].items():
        times = np.array(trial.times(name))
        series[name] = Series(times, np.broadcast_to(times, found.shape), found)
    own = {name: each[:, 0] for name, each in measured(trial.metrics, series).items()}
    return pd.DataFrame({"ID": np.arange(1, trial.design.subjects + 1)} | own)


def _centres(subjects: pd.DataFrame, metrics: Mapping[str, Metric]) -> dict[str, float]:
    return {
        n: subjects[n].mean() if m.has_limit else subjects[n].median() for n, m in metrics.items()
    }


def _summaries(
    subjects: pd.DataFrame, repeats: pd.DataFrame, metrics: Mapping[str, Metric]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    exposures, targets = [], []
    for name, metric in metrics.items():
        for regimen, values in subjects.groupby("regimen", sort=False)[name]:
            drawn = repeats[repeats["regimen"] == regimen][name] if len(repeats) else pd.Series()
            row = {"metric": name, "regimen": regimen}
            interval = dict(zip(("lower", "upper"), drawn.quantile([0.05, 0.95]), strict=True))
            if metric.has_limit:
                low, high = wilson(values.mean(), values.count())
                share = {"share": values.mean(), "monte_carlo_error": (high - low) / 2}
                targets.append(row | share | interval)
            else:
                spread = zip(
                    ("p5", "median", "p95"), values.quantile([0.05, 0.5, 0.95]), strict=True
                )
                exposures.append(row | dict(spread) | interval)
    return pd.DataFrame(exposures), pd.DataFrame(targets)
