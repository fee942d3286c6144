"""Dosing scenarios: `scenarios` compares regimens in the same virtual subjects."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from pkvpc.display import Displayed
from pkvpc.engine.values import ParameterValues
from pkvpc.errors import PkvpcError
from pkvpc.jobs.progress import progress
from pkvpc.run.run import Run
from pkvpc.settings.populations import Populations
from pkvpc.settings.trial import (
    Metric,
    SampledQuantity,
    Scenarios,
)
from pkvpc.simulation.extrapolation import Extrapolation
from pkvpc.simulation.trials.beyond_data import regimen_extrapolation
from pkvpc.simulation.trials.cohort import CohortRecords
from pkvpc.simulation.trials.planning import (
    PlannedTrial,
    check_size,
    measures_of,
    run_of,
    values_of,
)
from pkvpc.simulation.trials.protocol import ProtocolInput, StudyProtocol, read_protocol
from pkvpc.simulation.trials.scenario_plan import (
    for_many_draws,
    percentiles,
    plan_scenarios,
    subject_metrics,
    time_span,
    uncertainty_of,
    with_times,
)
from pkvpc.simulation.trials.special_populations import SimulatedPopulations, compare_populations
from pkvpc.simulation.trials.time_grid import (
    all_doses,
    common_subjects,
    first_times,
    needed,
    refined,
    sampled_at,
)
from pkvpc.simulation.uncertainty import ParameterDraws
from pkvpc.stats.contrasts import wilson

LEVELS = ("PRED", "IPRED", "DV")
EXPOSURES = ("area", "mean", "max", "time_of_max", "min")


@dataclass(frozen=True, eq=False, repr=False)
class SimulatedScenarios(Displayed):
    """The results of simulating several regimens, as returned by `pkvpc.scenarios`.

    Attributes
    ----------
    window
        The start and end of the time over which exposures are measured by default.
    profiles
        The `p5`, `median` and `p95` over subjects, by `regimen`, `measure`, `level` and `time`.
    subjects
        Each subject's metrics under each regimen, computed from the individual predictions.
    exposures
        The same percentiles of each `metric`. `lower` and `upper` are the 90% confidence interval
        of the median.
    targets
        For each metric with a threshold, the fraction of subjects who meet it (`share`), with its
        90% confidence interval.
    draws, why_no_draws
        The parameter draws behind the intervals, or the reason that the run gave none.
    extrapolations
        For each regimen, what lies outside the covariates and doses that were observed.
    """

    run: Run
    protocol: StudyProtocol[Scenarios]
    planned: PlannedTrial
    window: tuple[float, ...]
    metrics: Mapping[str, Metric]
    profiles: pd.DataFrame
    subjects: pd.DataFrame
    exposures: pd.DataFrame
    targets: pd.DataFrame
    draws: ParameterDraws | None
    why_no_draws: PkvpcError | None
    extrapolations: Mapping[str, Extrapolation]

    def __repr__(self) -> str:
        tables = (each for each in (self.exposures, self.targets) if len(each))
        return "\n\n".join(t.to_string(index=False, float_format="{:.4g}".format) for t in tables)


def scenarios(
    protocol: ProtocolInput,
    run: Run | Path | str | None = None,
    *,
    changes: Mapping[str, object] | None = None,
) -> SimulatedScenarios | SimulatedPopulations:
    """Simulate each regimen of a scenario file in the same virtual subjects.

    A file with `populations` compares each of them with a reference group, and can select doses.

    Parameters
    ----------
    protocol
        A scenario file, or its keys as a dictionary or a `pkvpc.Scenarios`.
    run
        The run to simulate from, in place of the one that the protocol names.
    changes
        Single keys that override the protocol: ``{"subjects": 500}``.
    """
    given = read_protocol(Scenarios, protocol, changes or {})
    run, study = run_of(given, run), given.study
    if isinstance(study, Populations):
        return compare_populations(run, StudyProtocol(study, given.source, given.changes))
    end, window = time_span(given)
    metrics = with_times(_usual_metrics(run, study, window) | study.metrics, window, end)
    draws, why_no_draws = uncertainty_of(run, study)
    drawn = [] if draws is None else draws.sets
    first = first_times(study.regimens.values(), metrics, end)
    planned = plan_scenarios(run, given, metrics, first)
    times = refined(planned.plan, metrics)
    whole, lean = (sampled_at(planned.plan, each) for each in (times, needed(times, metrics)))
    check_size(given, whole)
    profiles, subjects, repeats, outside = [], [], [], {}
    with progress("Simulating") as update:
        for arm, name in enumerate(study.regimens):
            found = common_subjects(whole, arm, study.subjects).simulate(whole.values[0], LEVELS)
            profiles += [each.assign(regimen=name) for each in percentiles(whole, found)]
            records = for_many_draws(common_subjects(lean, arm, study.subjects))
            outside[name] = regimen_extrapolation(run, records.cohort)
            subjects.append(_each_subject(records, lean.values[0]).assign(regimen=name))
            for number, values in enumerate(drawn):
                update(f"Simulating {name}", (arm + number / len(drawn)) / len(study.regimens))
                drawn_subjects = _each_subject(records, values_of(run, given, values))
                repeats.append({"regimen": name} | _medians_or_fractions(drawn_subjects, metrics))
    people = pd.concat(subjects, ignore_index=True)
    exposures, targets = _summaries(people, pd.DataFrame(repeats), metrics)
    lines = pd.concat(profiles, ignore_index=True)
    return SimulatedScenarios(
        run,
        given,
        planned,
        window,
        metrics,
        lines,
        people,
        exposures,
        targets,
        draws,
        why_no_draws,
        outside,
    )


def _usual_metrics(run: Run, study: Scenarios, window: tuple[float, ...]) -> dict[str, Metric]:
    """Return the default exposure metrics of each measure."""
    start, stop = window
    given = map(all_doses, study.regimens.values())
    has_two_peaks = any(((times >= start) & (times < stop)).sum() > 1 for times in given)
    return {
        f"{statistic} of {name}": Metric(measure=name, statistic=statistic)
        for name in measures_of(run, study, SampledQuantity)
        for statistic in EXPOSURES
        if not (has_two_peaks and statistic == "time_of_max")
    }


def _each_subject(records: CohortRecords, values: ParameterValues) -> pd.DataFrame:
    return pd.DataFrame({"ID": records.cohort.numbers} | subject_metrics(records, values))


def _medians_or_fractions(
    subjects: pd.DataFrame, metrics: Mapping[str, Metric]
) -> dict[str, float]:
    """Return each metric's median over subjects or, with a threshold, the fraction meeting it."""
    return {
        n: subjects[n].mean() if m.has_limit else subjects[n].median() for n, m in metrics.items()
    }


def _summaries(
    subjects: pd.DataFrame, repeats: pd.DataFrame, metrics: Mapping[str, Metric]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Build the exposure and target tables. `repeats` has a row per regimen and parameter draw."""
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
