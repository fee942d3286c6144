"""Find the stretches of a subject's time axis that hold samples, for plots of individual fits.

A profile on day 1 and another on day 15 are two vertical stacks on an unbroken axis. The axis is
therefore cut into segments: one for each sampled occasion, and one for each run of single samples,
such as troughs, between them.
"""

from dataclasses import dataclass
from itertools import groupby, pairwise

import numpy as np
import pandas as pd

MOST_SEGMENTS = 7
_PROFILE = 3  # sampling times in one dosing interval that make it an occasion of its own
_RICH = 12  # sampling times in an occasion, which need room however busy the axis is
_STACKED = 0.15  # of the whole axis: an occasion that is shorter cannot be read on it
_ONE_STACK = 0.03  # of the whole axis: about the width of a point
_SAMPLED_THROUGHOUT = 0.85  # of the whole axis: occasions that cover this leave little to cut
_MOSTLY_BLANK = 0.6  # of the whole axis: occasions that cover less leave too much between curves
_MOST_CYCLES = 25  # doses whose peaks and troughs can still be told apart in one panel


@dataclass(frozen=True)
class _Stretch:
    """A range of time that holds `n` sampling times."""

    start: float
    end: float
    n: int

    @property
    def span(self) -> float:
        return self.end - self.start


def segments(
    samples: pd.DataFrame,
    doses: pd.DataFrame,
    *,
    most: int = MOST_SEGMENTS,
    sparingly: bool = False,
) -> pd.DataFrame:
    """Divide each subject's time axis into the segments that its panel shows side by side.

    Parameters
    ----------
    samples, doses
        The observations and doses, each with `subject`, `period` and TIME. A dose may have
        `restarts`, which says that no curve leads up to it.
    most
        The most segments that a panel has room for. If a subject needs more, the axis is cut only
        where TIME goes back.
    sparingly
        Whether to cut only if a profile, or most samples, would otherwise be stacks of points.

    Returns
    -------
    DataFrame
        A row per segment, in order: its `subject`, its `clock` (see `clocks`), the `start` and
        `end` of its TIME, and its `share` of the panel's width.
    """
    clock = clocks(samples)
    dosed = doses.groupby(doses["period"].map(clock))["TIME"].unique()
    restarting = doses[doses["restarts"]] if "restarts" in doses else doses.iloc[:0]
    last_restart = restarting.groupby(restarting["period"].map(clock))["TIME"].max()
    n_clocks = samples["period"].map(clock).groupby(samples["subject"]).nunique()
    rows = []
    for (subject, number), times in samples.groupby(["subject", samples["period"].map(clock)])[
        "TIME"
    ]:
        at, given = np.unique(times), np.sort(dosed.get(number, []))
        # Doses long before the first sample would squeeze the samples into a corner.
        given = given[(given >= at[0] - (at[-1] - at[0] or at[0])) & (given <= at[-1])]
        span = _Stretch(given.min(initial=at[0]), at[-1], len(at))
        has_blanks = last_restart.get(number, -np.inf) > at[0]
        parts = (
            _divide(span, _occasions(at, given), len(given), has_blanks=has_blanks)
            if len(given)
            else []
        )
        stacks = [p.n for p, _ in parts if p.n > 1 and p.span < _ONE_STACK * span.span]
        is_needless = sparingly and max(stacks, default=0) <= _PROFILE and sum(stacks) < span.n / 2
        if is_needless or not 0 < len(parts) <= most / n_clocks[subject]:
            parts = [(span, 1.0)]
        rows += [
            (subject, number, part.start, part.end, weight if part.span else 0.25)
            for part, weight in parts
        ]
    found = pd.DataFrame(rows, columns=["subject", "clock", "start", "end", "share"])
    found["share"] /= found.groupby("subject")["share"].transform("sum")
    return found


def clocks(samples: pd.DataFrame) -> pd.Series:
    """Number the periods by their clock, which restarts with a subject and when TIME goes back.

    A subject whose TIME restarts too often for a panel keeps one clock, so its periods overlap.
    """
    periods = samples.groupby("period").agg(
        subject=("subject", "first"), first=("TIME", "min"), last=("TIME", "max")
    )
    is_new = periods["subject"].diff().ne(0)
    goes_back = ~is_new & periods["first"].lt(periods["last"].shift())
    are_few = goes_back.groupby(periods["subject"]).transform("sum") < MOST_SEGMENTS
    return (is_new | (goes_back & are_few)).cumsum()


def segment_of(rows: pd.DataFrame, found: pd.DataFrame, clock: pd.Series) -> pd.Series:
    """The row of `found` in which each sample or dose lies, or -1 if it is in none."""
    times, own = rows["TIME"].to_numpy(), rows["period"].map(clock).to_numpy()
    number = np.full(len(rows), -1)
    for index, (its, start, end) in enumerate(found[["clock", "start", "end"]].to_numpy()):
        number[(own == its) & (times >= start) & (times <= end) & (number < 0)] = index
    return pd.Series(number, index=rows.index)


def _divide(
    whole: _Stretch, occasions: list[_Stretch], n_doses: int, *, has_blanks: bool
) -> list[tuple[_Stretch, float]]:
    """Cut the `whole` of a clock where that helps, and give each part its relative width.

    `has_blanks` says that the curves stop between occasions, before a reset or a steady state.
    """
    sampled = sum(o.span for o in occasions)
    # Where little time is idle, a cut takes its room from other samples, so it must gain more.
    is_busy = sampled >= _SAMPLED_THROUGHOUT * whole.span
    is_stacked = any(
        o.n >= _PROFILE and o.span < _STACKED * whole.span / (2 if is_busy and o.n < _RICH else 1)
        for o in occasions
    )
    is_mostly_idle = sampled < (_MOSTLY_BLANK if has_blanks else 2 * _STACKED) * whole.span
    has_pairs = any(o.n > 1 for o in occasions)
    if not (is_stacked or (is_mostly_idle and (has_pairs or n_doses > _MOST_CYCLES))):
        return [(whole, 1)]
    parts: list[tuple[_Stretch, float]] = []
    least = _PROFILE if is_stacked else 1
    for is_profile, group in groupby(occasions, lambda o: o.n >= least):
        run = list(group)
        if is_profile:
            parts += [(o, 1) for o in run]
        else:
            joined = _Stretch(run[0].start, run[-1].end, sum(o.n for o in run))
            parts.append((joined, 0.35 if joined.n == 1 else 0.7))
    return parts


def _occasions(times: np.ndarray, doses: np.ndarray) -> list[_Stretch]:
    """Group sampling times by dosing interval, each from its dose to its last sample."""
    interval = (np.searchsorted(doses, times) - 1).clip(0)  # a trough ends its interval
    groups = [times[interval == number] for number in np.unique(interval)]
    starts = [min(doses[n], at[0]) for n, at in zip(np.unique(interval), groups, strict=True)]
    # A sample just before a dose opens the profile that follows, unless it closes one of its own.
    for index, (before, after) in enumerate(pairwise(list(groups))):
        dose = starts[index + 1]
        length = after[-1] - dose
        idle = before[-1] - (before[-2] if len(before) > 1 else starts[index])
        is_predose = idle > 2 * length or (len(before) == 1 and len(after) >= _PROFILE)
        if is_predose and dose - before[-1] <= min(length, (dose - starts[index]) / 4):
            starts[index + 1] = before[-1]
            groups[index], groups[index + 1] = groups[index][:-1], np.r_[before[-1], after]
    found: list[_Stretch] = []
    for start, at in zip(starts, groups, strict=True):
        if not len(at):
            continue
        new = _Stretch(start, at[-1], len(at))
        last = found[-1] if found else None
        if last and _run_together(last, new):
            found[-1] = _Stretch(last.start, new.end, last.n + new.n)
        else:
            found.append(new)
    return found


def _run_together(first: _Stretch, second: _Stretch) -> bool:
    """Whether two profiles of like length follow so closely that one axis shows both."""
    short, long = sorted([first.span, second.span])
    are_profiles = min(first.n, second.n) >= _PROFILE
    return are_profiles and second.start - first.end <= short / 2 and long <= 4 * short
