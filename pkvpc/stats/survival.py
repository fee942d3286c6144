"""Event histories, their Kaplan-Meier curves and their mean cumulative number of events."""

from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pkvpc.stats.bins import Floats, Indices
from pkvpc.stats.tally import settled

Flags = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Histories:
    """One study, observed or simulated: when each subject's follow-up ended, and all the events.

    `end` has a value per subject. `subject` and `time` have one per event, in order of both.
    """

    end: Floats
    subject: Indices
    time: Floats

    @cached_property
    def number(self) -> Indices:
        """Each event's number within its subject, from 1."""
        first = np.cumsum(self.n_events) - self.n_events
        return np.arange(1, len(self.subject) + 1) - first[self.subject]

    @cached_property
    def n_events(self) -> Indices:
        return np.bincount(self.subject, minlength=len(self.end))

    def until(self, number: int) -> tuple[Floats, Flags]:
        """Each subject's time of event `number` or else of censoring, and which of the two."""
        time, wanted = self.end.copy(), self.number == number
        time[self.subject[wanted]] = self.time[wanted]
        return time, self.n_events >= number

    def to_first_event(self) -> "Histories":
        """The study in which follow-up ends at the first event."""
        if np.array_equal(self.end[self.subject], self.time) and np.diff(self.subject).all():
            return self
        time, event = self.until(1)
        return Histories(time, np.flatnonzero(event), time[event])


@dataclass(frozen=True, eq=False)
class Steps:
    """A curve that begins at `start` and takes a new value at each of the `times`, which may tie.

    `ends` are the sorted times at which its subjects cease to be at risk.
    """

    start: float
    times: Floats
    values: Floats
    ends: Floats

    def at(self, times: Floats) -> Floats:
        """The values just after `times`; NaN if the curve has no subjects."""
        if not len(self.ends):
            return np.full(len(times), np.nan)
        return settled(np.append(self.start, self.values)[self.times.searchsorted(times, "right")])

    def at_risk(self, times: Floats) -> Indices:
        """How many subjects are at risk just before each of the `times`."""
        return len(self.ends) - self.ends.searchsorted(times)


def kaplan_meier(time: Floats, event: Flags) -> Steps:
    """The product-limit curve. A subject censored at the time of an event is at risk of it.

    >>> curve = kaplan_meier(np.array([1.0, 2, 2, 4]), np.array([True, False, True, True]))
    >>> curve.at(np.array([0.5, 1, 3, 4])).tolist()
    [1.0, 0.75, 0.5, 0.0]
    """
    ends, times = np.sort(time), np.sort(time[event])
    return Steps(1.0, times, np.cumprod(1 - 1 / _left(ends, times), dtype=float), ends)


def mean_events(end: Floats, time: Floats) -> Steps:
    """Nelson and Aalen's mean number of events per subject, from each `end` and event `time`.

    >>> mean_events(np.array([2.0, 5]), np.array([1.0, 1, 4])).at(np.array([1.0, 5])).tolist()
    [1.0, 2.0]
    """
    ends, times = np.sort(end), np.sort(time)
    return Steps(0.0, times, np.cumsum(1 / (len(ends) - ends.searchsorted(times))), ends)


def greenwood(curve: Steps, times: Floats, *, ci: float) -> pd.DataFrame:
    """The `obs_lo` and `obs_hi` of a Kaplan-Meier curve: Greenwood's interval on the log scale."""
    left = _left(curve.ends, curve.times)
    terms = 1 / (left * np.where(left > 1, left - 1, np.nan))
    variance = np.append(0, np.cumsum(terms))[curve.times.searchsorted(times, "right")]
    factor, value = np.exp(NormalDist().inv_cdf(0.5 + ci / 200) * variance**0.5), curve.at(times)
    return pd.DataFrame({"obs_lo": value / factor, "obs_hi": np.minimum(value * factor, 1)})


def _left(ends: Floats, times: Floats) -> Indices:
    """The number at risk of each event, if tied events leave one after another."""
    tied_before = np.arange(len(times)) - times.searchsorted(times)
    return len(ends) - ends.searchsorted(times) - tied_before
