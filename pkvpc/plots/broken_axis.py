"""A time axis that is cut into segments, differently in each panel of a figure."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator
from plotnine import scale_x_continuous

_GAP = 0.05  # between segments, as a fraction of the panel's width
_STRIDE = 10  # panel k lies from 10 k to 10 k + 1, so that one scale can label them all
_EXTENT = ["start", "end", "left", "width"]  # of a segment, in time and on the axis
_DIGIT, _SPACE = 0.063, 0.07  # inches: the width of a digit, and the least between two labels


class BrokenAxis:
    """Places times on an axis whose segments each have a scale of their own.

    `segments` has a row for each, in order, with its `panel`, the `start` and `end` of its time and
    its `share` of the panel. `inches` is the width of a panel. With `root`, each scale is that of
    the square root of the time since the segment's start, and otherwise it is linear.
    """

    def __init__(self, segments: pd.DataFrame, *, inches: float, root: bool = False) -> None:
        panels = segments.groupby("panel", observed=True)
        width = segments["share"] * (1 - _GAP * (panels["share"].transform("size") - 1))
        right = (width + _GAP).groupby(segments["panel"], observed=True).cumsum() - _GAP
        left = right - width + _STRIDE * panels.ngroup()
        self._segments = segments.assign(left=left, width=width, is_first=panels.cumcount() == 0)
        self._inches, self._root = inches, root

    def place(self, rows: pd.DataFrame) -> np.ndarray:
        """Return the position on the broken axis of each row's TIME, within the row's `segment`."""
        own = self._segments.loc[rows["segment"]]
        return self._placed(rows["TIME"].to_numpy(), own[_EXTENT].to_numpy(float).T)

    def _placed(self, times: np.ndarray, extent: np.ndarray) -> np.ndarray:
        start, end, left, width = extent
        span = end - start
        fraction = np.divide(times - start, span, out=np.full(len(times), 0.5), where=span > 0)
        return left + width * (np.sqrt(fraction.clip(0)) if self._root else fraction)

    @property
    def cuts(self) -> pd.DataFrame:
        """The `panel` and the position `x` of each cut."""
        later = self._segments[~self._segments["is_first"]]
        return later[["panel"]].assign(x=later["left"] - _GAP / 2)

    def scale(self) -> scale_x_continuous:
        """The x scale, labelled with round times wherever there is room."""
        ticks: dict[float, str] = {}
        # Every segment gets its first label before any gets a second.
        for *_, at, label in sorted(self._candidates()):
            room = ((abs(at - x) * self._inches, len(label + text)) for x, text in ticks.items())
            if all(apart >= _SPACE + _DIGIT * digits / 2 for apart, digits in room):
                ticks[at] = label
        return scale_x_continuous(
            breaks=partial(_within, sorted(ticks)), labels=partial(_labels, ticks), minor_breaks=[]
        )

    def _candidates(self) -> list[tuple[int, float, float, str]]:
        """List the possible ticks, at round times, as (priority, −width, position, label).

        Sorting them puts first the outer ticks of the widest segments.
        """
        found = []
        for extent in self._segments[_EXTENT].to_numpy(float):
            start, end, _, width = extent
            label = len(f"{end:.0f}") * _DIGIT + _SPACE
            most = int(np.clip(width * self._inches / label, 2, 6))
            times = _round_times(start, end, most)
            if self._root and end > start:
                early = _round_times(start, start + (end - start) / 7, 2)
                times = np.union1d(times, early)
            places = self._placed(times, extent)
            order = sorted(range(len(times)), key=lambda i: (i > 0, -i))  # the outer two first
            found += [
                (
                    min(rank, 2) + 3 * (width < 0.2),
                    -width,
                    float(places[i]),
                    _label(times[i], start, end),
                )
                for rank, i in enumerate(order)
            ]
        return found


def _round_times(start: float, end: float, most: int) -> np.ndarray:
    times = np.round(MaxNLocator(most, steps=[1, 2, 4, 5, 10]).tick_values(start, end), 9)
    return times[(times >= start) & (times <= end)] if end > start else np.array([start])


def _label(time: float, start: float, end: float) -> str:
    """Write a round time in full, and a lone sampling time to three digits or a whole number."""
    return f"{time + 0:.7g}" if end > start else f"{time:.0f}" if time >= 100 else f"{time + 0:.3g}"


def _within(places: Sequence[float], limits: tuple[float, float]) -> list[float]:
    return [at for at in places if limits[0] <= at <= limits[1]]


def _labels(ticks: dict[float, str], places: Sequence[float] | Sequence[str]) -> list[str]:
    return [ticks[float(at)] for at in places]
