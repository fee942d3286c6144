"""Exposure in several populations beside a reference group, and the selection of their doses.

All groups have the same random effects, and each ratio has one set of parameters above and below
the line. A draw's subjects are reduced to a few numbers at once, which keeps memory small.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np
import pandas as pd

from pkvpc.display import Displayed
from pkvpc.engine.values import ParameterValues
from pkvpc.errors import PkvpcError
from pkvpc.jobs.progress import progress
from pkvpc.jobs.workers import available_cores
from pkvpc.run.run import Run
from pkvpc.settings.populations import Populations
from pkvpc.settings.trial import Metric, Regimen
from pkvpc.simulation.extrapolation import Extrapolation
from pkvpc.simulation.trials.beyond_data import regimen_extrapolation
from pkvpc.simulation.trials.cohort import CohortRecords
from pkvpc.simulation.trials.dose_selection import Criterion, matching_dose
from pkvpc.simulation.trials.group_plans import GroupPlan, Protocol, plan_groups
from pkvpc.simulation.trials.planning import values_of
from pkvpc.simulation.trials.protocol import StudyProtocol
from pkvpc.simulation.trials.scenario_plan import (
    percentiles,
    subject_metrics,
    uncertainty_of,
)
from pkvpc.simulation.uncertainty import ParameterDraws
from pkvpc.simulation.vocabulary import Vocabulary
from pkvpc.stats.bins import Floats
from pkvpc.stats.contrasts import wilson

#: The columns that tell the rows of the results apart.
KEYS = ["population", "band", "regimen"]
_MATCHED = ("ratio", "lower", "upper", "within")  # what a selected dose's row repeats
Reduced = TypeVar("Reduced")
Row = dict[str, object]
Summary = dict[str, tuple[float, float]]  # by metric: a ratio or a share, and the share in range


@dataclass(frozen=True, eq=False, repr=False)
class SimulatedPopulations(Displayed):
    """The results of a scenario file with `populations`, as returned by `pkvpc.scenarios`.

    Rows are told apart by `population`, `band` and `regimen`. Fractions run from 0 to 1, and
    `lower` and `upper` are 90% confidence intervals from parameter uncertainty.

    Attributes
    ----------
    groups
        The plan of each population or band.
    reference
        The population, band and regimen of the reference group.
    exposures
        Each `metric`'s `geometric_mean` and percentiles, its `ratio` to the reference group's with
        its interval, and the fractions `below`, `within` and `above` that group's 90% range.
    targets
        For each metric with a threshold, the fraction of subjects who meet it (`share`).
    doses
        For each regimen with strengths, the selected `amount` (NaN if none qualifies), with the
        ratio of the matched `metric`. `matching` is the dose that gives a ratio of 1. `stability`
        is the fraction of draws in which the selected strength is preferred to its neighbours,
        and `runner_up` the neighbour that is preferred most often, in `runner_up_share` of them.
    strengths
        The ratio or the share (`value`) of each `metric` at every strength that was tried.
    subjects
        Each subject's covariates and metrics.
    profiles
        The `p5`, `median` and `p95` of the individual predictions, by `measure` and `time`, within
        the window and wherever else a metric needs them.
    regimens, extrapolations
        For each row, its regimen as simulated, and what lies outside the analysis data.
    """

    run: Run
    protocol: StudyProtocol[Populations]
    groups: Sequence[GroupPlan]
    reference: tuple[str, str, str]
    window: tuple[float, ...]
    metrics: Mapping[str, Metric]
    exposures: pd.DataFrame
    targets: pd.DataFrame
    doses: pd.DataFrame
    strengths: pd.DataFrame
    subjects: pd.DataFrame
    profiles: pd.DataFrame
    regimens: Mapping[tuple[str, str, str], Regimen]
    extrapolations: Mapping[tuple[str, str, str], Extrapolation]
    draws: ParameterDraws | None
    why_no_draws: PkvpcError | None

    @property
    def vocabulary(self) -> Vocabulary:
        return self.groups[0].planned.vocabulary

    @cached_property
    def covariates(self) -> pd.DataFrame:
        """Each group's percentiles of a `covariate`, or for a category the `share` of a `level`."""
        rows: list[tuple[object, ...]] = []
        columns = [*KEYS[:2], "covariate", "level", "share", "p5", "median", "p95"]
        for plan in self.groups:
            criteria = plan.planned.plan.pool.include
            only_selecting = {test.column for test in criteria} - set(self.run.model.covariates)
            for name, values in plan.people.items():
                about = (plan.group.population, plan.group.band, name)
                levels, counts = np.unique(values, return_counts=True)
                if len(levels) == 1 and name in only_selecting:
                    continue
                if len(levels) == 2 or self.run.settings.column(name).categories:
                    shares = zip(levels, counts / len(values), strict=True)
                    rows += [(*about, *each, np.nan, np.nan, np.nan) for each in shares]
                else:
                    rows.append((*about, np.nan, np.nan, *_percentiles(values, 5, 50, 95)))
        return pd.DataFrame(rows, columns=columns)

    def __repr__(self) -> str:
        shown = ["metric", *KEYS, "amount", "ratio", "share", "lower", "upper", "within"]
        tables = [self.doses, self.exposures.filter(shown), self.targets.filter(shown)]
        form = "{:.4g}".format
        return "\n\n".join(t.to_string(index=False, float_format=form) for t in tables if len(t))


def compare_populations(run: Run, protocol: Protocol) -> SimulatedPopulations:
    """Simulate every group of a file, and compare it with the reference group."""
    groups, (standard, regimen), window, metrics = plan_groups(run, protocol)
    draws, why_no_draws = uncertainty_of(run, protocol.study)
    drawn = [values_of(run, protocol, values) for values in (draws.sets if draws else ())]
    tables, regimens, outside = defaultdict[str, list[pd.DataFrame]](list), {}, {}
    with progress("Simulating") as update, ThreadPoolExecutor(available_cores()) as threads:
        (arm,) = standard.group.arms[regimen]
        comparison = _Comparison(standard.records(arm), metrics, drawn, threads)
        for number, (plan, name) in enumerate(cases := _cases(groups)):
            update(f"Simulating {plan.group.name}", number / len(cases))
            key = (plan.group.population, plan.group.band, name)
            found, chosen = _simulate(comparison, plan, name)
            if chosen:
                regimens[key] = plan.group.dosing(chosen.number)
                outside[key] = regimen_extrapolation(run, chosen.records.cohort)
                found |= _arm_tables(comparison, plan, chosen)
            about = dict(zip(KEYS, key, strict=True))
            for table, rows in found.items():
                tables[table].append(pd.DataFrame(about, index=rows.index).join(rows))
                if table in ("exposures", "targets", "doses"):
                    tables[table][-1]["extrapolation"] = str(outside.get(key, ""))
    frames = {
        name: pd.concat(tables[name] or [pd.DataFrame()], ignore_index=True)
        for name in ("exposures", "targets", "doses", "strengths", "subjects", "profiles")
    }
    for name in ("exposures", "targets"):
        if len(rows := frames[name]):
            order = rows["metric"].map(list(metrics).index).argsort(kind="stable")
            frames[name] = rows.iloc[order].reset_index(drop=True)
    return SimulatedPopulations(
        run,
        protocol,
        groups,
        (standard.group.population, standard.group.band, regimen),
        window,
        metrics,
        **frames,
        regimens=regimens,
        extrapolations=outside,
        draws=draws,
        why_no_draws=why_no_draws,
    )


def _cases(groups: Sequence[GroupPlan]) -> list[tuple[GroupPlan, str]]:
    """List each group with each of its regimens, by population, then by regimen, then by band."""
    cases = defaultdict[tuple[str, str], list[tuple[GroupPlan, str]]](list)
    for plan in groups:
        for name in plan.group.regimens:
            cases[plan.group.population, name].append((plan, name))
    return [case for each in cases.values() for case in each]


class _Comparison:
    """Compares subjects with the reference group's, at the estimates and at each parameter draw."""

    def __init__(
        self,
        reference: CohortRecords,
        metrics: Mapping[str, Metric],
        drawn: Sequence[ParameterValues],
        threads: ThreadPoolExecutor,
    ) -> None:
        self.metrics, self._drawn, self._threads = metrics, drawn, threads
        self.estimates = reference.cohort.plan.values[0]
        self.subjects = subject_metrics(reference, self.estimates)
        self.ranges = self._ranges(self.subjects)
        self._drawn_ranges = self._each_draw(reference, lambda _, found: self._ranges(found))

    def summary(self, subjects: Mapping[str, Floats], draw: int | None = None) -> Summary:
        """Summarise subjects who were simulated at the estimates, or at the `draw` of a number."""
        ranges, found = self.ranges if draw is None else self._drawn_ranges[draw], {}
        for name, values in subjects.items():
            if self.metrics[name].has_limit:
                found[name] = (_mean(values), np.nan)
                continue
            centre, low, high = ranges[name]
            is_within = np.where(np.isnan(values), np.nan, (values >= low) & (values <= high))
            found[name] = (_geometric_mean(values) / centre, _mean(is_within))
        return found

    def draws(self, records: CohortRecords) -> dict[str, Floats]:
        """Return each metric's `summary` at every draw, with the shape (draws, 2)."""
        found = self._each_draw(records, lambda draw, subjects: self.summary(subjects, draw))
        return {n: np.reshape([each[n] for each in found], (-1, 2)) for n in self.metrics}

    def _ranges(self, subjects: Mapping[str, Floats]) -> dict[str, tuple[float, ...]]:
        """Return the geometric mean, and the 5th and 95th percentiles, of each metric."""
        return {n: (_geometric_mean(x), *_percentiles(x, 5, 95)) for n, x in subjects.items()}

    def _each_draw(
        self, records: CohortRecords, reduce: Callable[[int, dict[str, Floats]], Reduced]
    ) -> list[Reduced]:
        def one(draw: int) -> Reduced:
            return reduce(draw, subject_metrics(records, self._drawn[draw]))

        return list(self._threads.map(one, range(len(self._drawn))))


@dataclass(frozen=True, eq=False)
class _Arm:
    """One group on one dose. Its parameter draws are simulated only if they are asked for."""

    comparison: _Comparison
    plan: GroupPlan
    number: int

    @cached_property
    def records(self) -> CohortRecords:
        return self.plan.records(self.number)

    @cached_property
    def subjects(self) -> dict[str, Floats]:
        """The metrics at the estimates. The records are not kept, since most strengths end here."""
        return subject_metrics(self.plan.records(self.number), self.comparison.estimates)

    @cached_property
    def summary(self) -> Summary:
        return self.comparison.summary(self.subjects)

    @cached_property
    def draws(self) -> dict[str, Floats]:
        return self.comparison.draws(self.records)


def _simulate(
    comparison: _Comparison, plan: GroupPlan, regimen: str
) -> tuple[dict[str, pd.DataFrame], _Arm | None]:
    """Return the tables of a regimen's dose selection, if it has one, and the arm to report."""
    arms = [_Arm(comparison, plan, n) for n in plan.group.arms[regimen]]
    if not (criterion := plan.criteria.get(regimen)):
        return {}, arms[0]
    strengths = np.array(plan.group.regimens[regimen].strengths)
    results = {n: np.array([arm.summary[n][0] for arm in arms]) for n in comparison.metrics}
    if criterion.match and np.isnan(results[criterion.match]).any():
        cause = f"is {criterion.match}, which is not positive in every subject, and so has no ratio"
        key = f"regimens.{regimen}.match"
        raise plan.group.protocol.error(key, cause, "Match another metric, or `attain` a target.")
    best = int(criterion.select(results))
    tried = [
        {"amount": amount, "metric": name, "value": value, "within": within, "selected": n == best}
        for n, (amount, arm) in enumerate(zip(strengths, arms, strict=True))
        for name, (value, within) in arm.summary.items()
    ]
    dose: Row = {
        "amount": strengths[best] if best >= 0 else np.nan,
        "metric": criterion.match or "",
        **dict.fromkeys(_MATCHED, np.nan),
        "matching": matching_dose(strengths, results[criterion.match])
        if criterion.match
        else np.nan,
        **_stability(criterion, arms, strengths, best),
    }
    if criterion.match and best >= 0:
        rows = _exposure_rows(comparison, arms[best])
        matched = next(row for row in rows if row["metric"] == criterion.match)
        dose |= {name: matched[name] for name in _MATCHED}
    tables = {"doses": pd.DataFrame([dose]), "strengths": pd.DataFrame(tried)}
    return tables, arms[best] if best >= 0 else None


def _stability(criterion: Criterion, arms: Sequence[_Arm], strengths: Floats, best: int) -> Row:
    """Return how often the draws select the arm `best` among its neighbours, and which is next."""
    found: Row = dict.fromkeys(("stability", "runner_up", "runner_up_share"), np.nan)
    if best < 0:
        return found
    first = max(best - 1, 0)
    near = arms[first : best + 2]
    results = {name: np.array([arm.draws[name][:, 0] for arm in near]) for name in near[0].draws}
    selected = criterion.select(results)
    shares = {first + n: _mean(1.0 * (selected == n)) for n in range(len(near))}
    found["stability"] = shares.pop(best)
    if others := {n: share for n, share in shares.items() if share > 0}:
        second = max(others, key=others.__getitem__)
        found |= {"runner_up": strengths[second], "runner_up_share": others[second]}
    return found


def _arm_tables(comparison: _Comparison, plan: GroupPlan, arm: _Arm) -> dict[str, pd.DataFrame]:
    """Return one arm's rows of the exposures, targets, subjects and profiles."""
    dosing, cohort = plan.group.dosing(arm.number), arm.records.cohort
    dose = {"amount": dosing.amount, "per": dosing.per or "", "cap": dosing.cap or np.nan}
    found = arm.records.simulate(comparison.estimates, ("IPRED",))
    tables = {
        "exposures": pd.DataFrame([dose | row for row in _exposure_rows(comparison, arm)]),
        "targets": pd.DataFrame([dose | row for row in _target_rows(comparison, arm)]),
        "subjects": pd.DataFrame({"ID": cohort.numbers} | cohort.people | arm.subjects),
        "profiles": pd.concat(percentiles(cohort.plan, found), ignore_index=True),
    }
    return {name: rows for name, rows in tables.items() if len(rows)}


def _exposure_rows(comparison: _Comparison, arm: _Arm) -> Iterator[Row]:
    for name, values in arm.subjects.items():
        if comparison.metrics[name].has_limit:
            continue
        (ratio, within), (_, low, high) = arm.summary[name], comparison.ranges[name]
        known, error = values[~np.isnan(values)], np.nan
        if not np.isnan(ratio):  # subject by subject, since the groups share their random effects
            error = 1.96 * np.nanstd(np.log(values / comparison.subjects[name])) / len(known) ** 0.5
        names = ("p5", "p25", "median", "p75", "p95")
        yield {
            "metric": name,
            "subjects": len(known),
            "geometric_mean": _geometric_mean(values),
            **dict(zip(names, _percentiles(values, 5, 25, 50, 75, 95), strict=True)),
            "ratio": ratio,
            **_interval(arm.draws[name][:, 0]),
            "monte_carlo_error": ratio * error,
            "below": _mean(np.where(known < low, 1.0, 0.0)),
            "within": within,
            "above": _mean(np.where(known > high, 1.0, 0.0)),
            **_interval(arm.draws[name][:, 1], "within_"),
        }


def _target_rows(comparison: _Comparison, arm: _Arm) -> Iterator[Row]:
    for name, values in arm.subjects.items():
        if comparison.metrics[name].has_limit:
            share = arm.summary[name][0]
            low, high = wilson(np.array(share), int(np.isfinite(values).sum()))
            row: Row = {"metric": name, "share": share, "monte_carlo_error": (high - low) / 2}
            yield row | _interval(arm.draws[name][:, 0])


def _interval(drawn: Floats, prefix: str = "") -> Row:
    """Return the 90% interval of a result, or NaN if some draw has none."""
    lower, upper = np.percentile(drawn, [5, 95]) if len(drawn) else (np.nan, np.nan)
    return {f"{prefix}lower": lower, f"{prefix}upper": upper}


def _mean(values: Floats) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else np.nan


def _geometric_mean(values: Floats) -> float:
    """The geometric mean of the known values, which is NaN unless all of them are positive."""
    return np.nan if (values <= 0).any() else float(np.exp(_mean(np.log(values))))


def _percentiles(values: Floats, *levels: float) -> Floats:
    known = values[~np.isnan(values)]
    return np.percentile(known, levels) if len(known) else np.full(len(levels), np.nan)
