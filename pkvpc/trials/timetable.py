"""The protocol as a table with a row per arm and a slot for each planned record."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pkvpc.settings.trial import Dosing, Regimen, Trial
from pkvpc.stats.bins import Floats

# At one time, an occasion ends first, and samples come before doses.
END, SAMPLE, DOSE = 0, 1, 2
_DIGITS = 9  # so that 3 × 0.1 is the time of a sample at 0.3


@dataclass(frozen=True)
class Route:
    """Where doses go, and NONMEM's RATE if it is the model that gives their duration."""

    compartment: int
    rate: float = 0


@dataclass(frozen=True)
class Coding:
    """How a model's records are written.

    `dose` and `samples` have the data items of those kinds of record, `routes` an entry for each
    part of each regimen, and `occasions` the codes of the occasions in turn.
    """

    dose: Mapping[str, float]
    samples: Mapping[str, Mapping[str, float]]
    routes: Mapping[str, tuple[Route, ...]]
    roles: Mapping[str, str]
    occasions: Mapping[str, tuple[float, ...]]


@dataclass(frozen=True, eq=False)
class Timetable:
    """`slots` and `items` have arrays of arms by slots; an item is NaN where a subject gives it.

    `samples` has each measure's slots, as periods by times, which are the same in all arms.
    `per` names the covariates by which amounts are multiplied, numbered from 1 in the slot `per`.
    """

    slots: Mapping[str, np.ndarray]
    items: Mapping[str, Floats]
    samples: Mapping[str, np.ndarray]
    per: tuple[str, ...]
    starts: Floats
    end: float


def dose_times(part: Dosing) -> Floats:
    """From the start of a period."""
    within = part.start + (part.every or 0) * np.arange(part.doses)
    cycles = (part.cycle_length or 0) * np.arange(part.cycles)
    return np.add.outer(cycles, within).ravel().round(_DIGITS)


def period_span(trial: Trial) -> float:
    """The time of a period's last dose or sample."""
    used = {name for names in trial.arms.values() for name in names}
    doses = [dose_times(part)[-1] for name in used for part in trial.regimens[name].parts]
    return float(max(*doses, *(trial.times(name)[-1] for name in trial.measures)))


def timetable(trial: Trial, coding: Coding) -> Timetable:
    """Periods follow each other on one clock, so that what remains of one carries over."""
    span = period_span(trial)
    starts: Floats = np.arange(0.0, trial.n_periods) * (span + (trial.design.washout or 0))
    per = tuple(dict.fromkeys(p.per for r in trial.regimens.values() for p in r.parts if p.per))
    arms = [_arm(trial, coding, names, starts, per) for names in trial.arms.values()]
    size = max(map(len, arms))
    arms = [arm.assign(present=True).reindex(range(size)) for arm in arms]
    columns = list(dict.fromkeys(name for arm in arms for name in arm))
    arrays = np.stack([arm.reindex(columns=columns).to_numpy(float).T for arm in arms], axis=1)
    table = dict(zip(columns, arrays, strict=True))
    slots = {name: np.nan_to_num(table.pop(name)) for name in columns if name.islower()}
    slots["time"][slots["present"] == 0] = np.inf
    samples = {
        name: np.flatnonzero(slots["measure"][0] == n).reshape(len(starts), -1)
        for n, name in enumerate(trial.measures, start=1)
    }
    return Timetable(slots, table, samples, per, starts, starts[-1] + span)


def _arm(
    trial: Trial, coding: Coding, regimens: tuple[str, ...], starts: Floats, per: tuple[str, ...]
) -> pd.DataFrame:
    """Samples first, so that they have the same slots in every arm."""
    periods = []
    marks = np.array(trial.design.occasions)
    for number, (name, start) in enumerate(zip(regimens, starts, strict=True)):
        doses = _doses(trial.regimens[name], coding.routes[name], per).assign(**coding.dose)
        given = np.unique(doses["time"])
        samples = [_samples(trial, coding, measure, given) for measure in trial.measures]
        last = [starts[number + 1] - start] if starts[number + 1 :].size else []
        ends = pd.DataFrame({"time": [*marks[1:], *last], "kind": END}, dtype=float)
        ends = ends.assign(**{**next(iter(coding.samples.values())), "CMT": 0})
        rows = pd.concat([*samples, ends, _supervised(doses, samples)], ignore_index=True)
        within = np.searchsorted(marks, rows["time"], side="right") - 1
        within -= (rows["kind"] == END).to_numpy() & np.isin(rows["time"], marks[1:])
        occasion = number * len(marks) + within
        codes = {item: np.take(own, occasion) for item, own in coding.occasions.items()}
        rows = rows.assign(**{**codes, **trial.regimens[name].set}, period=number)
        rows["regimen"] = list(trial.regimens).index(name)
        periods.append(rows.assign(time=(rows["time"] + start).round(_DIGITS)))
    rows = pd.concat(periods, ignore_index=True)
    rows["turn"] = rows["time"].where(rows["kind"] == DOSE).rank(method="dense")
    return rows.sort_values("measure", kind="stable", ignore_index=True)


def _doses(regimen: Regimen, routes: tuple[Route, ...], per: tuple[str, ...]) -> pd.DataFrame:
    frames = []
    for part, route in zip(regimen.parts, routes, strict=True):
        frame = pd.DataFrame({"time": dose_times(part), "amount": float(part.amount)})
        frame.loc[0, "amount"] = part.amount if part.loading is None else part.loading
        scale = per.index(part.per) + 1 if part.per else 0
        how = {"duration": part.duration or 0, "rate": route.rate, "CMT": route.compartment}
        frames.append(frame.assign(kind=DOSE, per=scale, **how))
    return pd.concat(frames, ignore_index=True)


def _samples(trial: Trial, coding: Coding, measure: str, doses: Floats) -> pd.DataFrame:
    """A window reaches neither across a dose nor out of its occasion or period."""
    times, window = np.array(trial.times(measure)), np.array(trial.measures[measure].window)
    marks = np.array([*trial.design.occasions, np.inf])
    within = np.searchsorted(marks, times, side="right")
    around = np.r_[-np.inf, doses, np.inf]
    following = np.searchsorted(around, times)
    room = (period_span(trial) + (trial.design.washout or np.inf)) - times
    early = [times - marks[within - 1], times - around[following - 1]]
    late = [marks[within] - times, around[following] - times, room]
    sides = {
        name: np.minimum(window, 0.999 * np.min(gaps, axis=0))
        for name, gaps in (("early", early), ("late", late))
    }
    number = list(trial.measures).index(measure) + 1
    frame = pd.DataFrame({"time": times, "kind": SAMPLE, "measure": number, **sides})
    return frame.assign(**coding.samples[measure])


def _supervised(doses: pd.DataFrame, samples: list[pd.DataFrame]) -> pd.DataFrame:
    """A period's first dose is taken. It and those at a visit are on time; none passes another."""
    times = np.unique(doses["time"])
    gaps = np.diff(times, prepend=-np.inf, append=np.inf)
    leeway = 0.499 * np.minimum(gaps[:-1], gaps[1:])
    leeway[np.isin(times, [times[0], *pd.concat(samples)["time"]])] = 0
    return doses.assign(
        leeway=leeway[np.searchsorted(times, doses["time"])], optional=doses["time"] > times[0]
    )
