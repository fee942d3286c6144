"""Axis scales with round breaks and plain decimal labels."""

from collections.abc import Sequence
from functools import partial
from typing import Literal, cast

import numpy as np
from matplotlib.ticker import MaxNLocator
from plotnine import (
    scale_x_continuous,
    scale_x_log10,
    scale_x_sqrt,
    scale_y_continuous,
    scale_y_log10,
)

from pkvpc.plots.theme import Components


def log_axis(axis: Literal["x", "y"], *, sparse: bool = False) -> scale_x_log10 | scale_y_log10:
    """A log axis labelled 0.1, 1, 10; `sparse` gives fewer breaks, for small panels."""
    scale = scale_x_log10 if axis == "x" else scale_y_log10
    breaks = _sparse_log_breaks if sparse else _log_breaks
    return scale(minor_breaks=[], breaks=breaks, labels=_labels)


def linear_axes(*, sparse: bool = False) -> Components:
    """Linear x and y axes; `sparse` gives fewer breaks, for small panels."""
    return [linear_x_axis(sparse=sparse), linear_y_axis(sparse=sparse)]


def linear_x_axis(*, sparse: bool = False) -> scale_x_continuous:
    """A linear x axis with round breaks; `sparse` gives fewer of them, for small panels."""
    breaks = _sparse_breaks if sparse else _breaks
    return scale_x_continuous(breaks=breaks, minor_breaks=[], labels=_labels)


def linear_y_axis(*, sparse: bool = False) -> scale_y_continuous:
    """A linear y axis with round breaks; `sparse` gives fewer of them, for small panels."""
    breaks = partial(_breaks, most=5 if sparse else 8)
    return scale_y_continuous(breaks=breaks, minor_breaks=[], labels=_labels)


def percent_y_axis(n_rows: int) -> scale_y_continuous:
    """A y axis for percentages in `n_rows` rows of panels, with a tick at 100 if it passes 80."""

    def breaks(limits: tuple[float, float]) -> list[float]:
        if limits[1] > 80:
            return list(range(0, 101, 50 if n_rows > 3 else 25))
        return _breaks(limits, 5 if n_rows > 2 else 8)

    return scale_y_continuous(breaks=breaks, minor_breaks=[], labels=_labels)


def time_axes(*, log: bool, sparse: bool) -> Components:
    """A linear x axis, and a y axis that is linear or `log`."""
    return [linear_x_axis(sparse=sparse), log_axis("y") if log else linear_y_axis(sparse=sparse)]


def root_x_axis(n_columns: int = 1) -> scale_x_sqrt:
    """A square-root x axis, which spreads out early times and can still show 0."""
    breaks = partial(_root_breaks, least=max(n_columns / 17, 1 / 11))
    return scale_x_sqrt(minor_breaks=[], expand=(0.02, 0), breaks=breaks, labels=_labels)


def _root_breaks(limits: tuple[float, float], least: float) -> list[float]:
    """Round numbers along a square-root axis, at `least` this fraction of it apart."""
    top = limits[1]
    decades = 10.0 ** (np.floor(np.log10(top)) + np.arange(-3, 1))
    rounds = np.outer(decades, [1, 2, 5]).ravel()
    others = np.outer(decades[-2:], [3, 4, 6, 8]).ravel()
    breaks = [0.0]
    # The roundest numbers come first, from the top, and the others fill the gaps.
    for values, apart in ((rounds, least), ([15 * decades[-2], *others], 1.4 * least)):
        for value in sorted(values, reverse=True):
            if value <= top and np.abs(np.sqrt(breaks) - np.sqrt(value)).min() > apart * top**0.5:
                breaks.append(float(value))
    return sorted(breaks)


def _labels(breaks: Sequence[float] | Sequence[str]) -> list[str]:
    values = cast("Sequence[float]", breaks)  # only a discrete axis has text for breaks
    values = [float(f"{round(value, 12):.6g}") + 0.0 for value in values]
    if all(9e-7 < abs(value) < 2e7 for value in values if value):
        return [np.format_float_positional(value, trim="-") for value in values]
    return [f"{value:.6g}" for value in values]


def _sparse_breaks(limits: tuple[float, float]) -> list[float]:
    # Long labels need more room.
    for most in (3,) if max(map(abs, limits)) >= 1000 else (4, 5):
        breaks = _breaks(limits, most)
        # A label at the right edge would run into the first one of the next panel.
        clear = [at for at in breaks if limits[0] <= at <= np.interp(0.94, [0, 1], limits)]
        if len(clear) > 2:
            break
    return clear if len(clear) > 1 else breaks


def _breaks(limits: tuple[float, float], most: int = 8) -> list[float]:
    return list(MaxNLocator(most, steps=[1, 2, 4, 5, 10]).tick_values(*limits))


def _sparse_log_breaks(limits: tuple[float, float]) -> list[float]:
    inside = [value for value in _log_breaks(limits) if limits[0] <= value <= limits[1]]
    if len(inside) > 5:
        return inside[::3]
    return inside[::2] if len(inside) > 2 else inside


def _log_breaks(limits: tuple[float, float]) -> list[float]:
    low, high = np.log10(limits)
    decades = np.arange(np.floor(low), np.ceil(high) + 1)
    if high - low < 0.7:
        return _sparse_breaks(limits)
    if high - low < 3:
        return np.outer(10.0**decades, [1, 3] if high - low > 1.3 else [1, 2, 5]).ravel().tolist()
    return list(10.0 ** decades[decades % np.ceil((high - low) / 6.5) == 0])
