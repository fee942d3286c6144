"""How long each subject would have been followed, and when seen, had there been no event."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from pkvpc.stats.survival import kaplan_meier


@dataclass(frozen=True, eq=False)
class FollowUp:
    """Each subject's `last` time in the data, and whether an event `cut` the follow-up there."""

    last: np.ndarray = field(repr=False)
    cut: np.ndarray = field(repr=False)

    @property
    def longest(self) -> np.ndarray:
        return np.where(self.cut, self.last.max(), self.last)

    @cached_property
    def _curve(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The reverse Kaplan-Meier curve, with its value just before each event."""
        curve = kaplan_meier(self.last, ~self.cut)
        before = np.append(1, curve.values)[curve.times.searchsorted(self.last[self.cut])]
        return np.append(curve.times, self.last.max()), -curve.values, before

    def draw(self, random: np.random.Generator) -> np.ndarray:
        """The ends. After an event, one from that curve given the event's time, or the longest."""
        times, falling, before = self._curve
        end = self.last.copy()
        end[self.cut] = times[
            falling.searchsorted(-before * (1 - random.random(len(before))), "right")
        ]
        return end


@dataclass(frozen=True, eq=False)
class Visits:
    """The `times` of all visits. The sorted `keys` add `offset` for each subject before."""

    times: np.ndarray = field(repr=False)
    keys: np.ndarray = field(repr=False)
    offset: float

    def next(self, subject: np.ndarray, time: np.ndarray) -> np.ndarray:
        """The visit at which each event is found."""
        return self.times[self.keys.searchsorted(subject * self.offset + time)]


def visits(subject: np.ndarray, time: np.ndarray, longest: np.ndarray, gaps: np.ndarray) -> Visits:
    """The known visits, and more at the usual gap wherever those are further apart than any `gaps`.

    The `gaps` are those of the observed events. After the last known visit they run on.
    """
    usual, offset = float(np.median(gaps)), 2 * (longest.max() + gaps.max())
    n = len(longest)
    last = np.zeros(n)
    np.maximum.at(last, subject, time)
    beyond = last + usual * np.ceil((longest - last) / usual)
    subject = np.r_[subject, np.arange(n), np.arange(n)]
    time = np.r_[time, np.zeros(n), beyond]
    order = np.lexsort((time, subject))
    subject, time = subject[order], time[order]
    width = np.diff(time, prepend=0).clip(min=0)
    pieces = np.where(width > gaps.max() * (1 + 1e-9), np.round(width / usual), 1).astype(int)
    back = np.repeat(np.cumsum(pieces), pieces) - 1 - np.arange(pieces.sum())
    times = np.repeat(time, pieces) - back * np.repeat(width / pieces, pieces)
    return Visits(times, np.repeat(subject, pieces) * offset + times, offset)
