"""Axes with plain numbers on them."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
from matplotlib.ticker import MaxNLocator
from plotnine import (
    scale_x_continuous,
    scale_x_log10,
    scale_x_sqrt,
    scale_y_continuous,
    scale_y_log10,
)


def log_axis(
    axis: Literal["x", "y"], *, sparse: bool = False, **options: Any
) -> scale_x_log10 | scale_y_log10:
    """A log axis labelled 0.1, 1, 10 rather than in powers; a `sparse` one suits a small panel."""
    scale = scale_x_log10 if axis == "x" else scale_y_log10
    options |= {"breaks": _sparse_log_breaks if sparse else _log_breaks, "labels": _labels}
    return scale(minor_breaks=[], **options)


def linear_axes(*, sparse: bool = False) -> list[Any]:
    """Linear x and y axes; `sparse` ones suit small panels."""
    options: dict[str, Any] = {"minor_breaks": [], "labels": _labels}
    x, y = (_sparse_breaks, partial(_breaks, most=5)) if sparse else (_breaks, _breaks)
    return [scale_x_continuous(breaks=x, **options), scale_y_continuous(breaks=y, **options)]


def time_axes(*, log: bool, sparse: bool) -> list[Any]:
    """A linear x axis, and a y axis that is linear or `log`."""
    x, y = linear_axes(sparse=sparse)
    return [x, log_axis("y") if log else y]


def root_x_axis() -> scale_x_sqrt:
    """An x axis that spreads the early values out, and still has a place for 0."""
    options: dict[str, Any] = {"breaks": _root_breaks, "labels": _labels}
    return scale_x_sqrt(minor_breaks=[], expand=(0.02, 0), **options)


def _root_breaks(limits: tuple[float, float]) -> list[float]:
    top = limits[1]
    breaks = [0.0]
    for value in np.outer(10.0 ** (np.floor(np.log10(top)) + np.arange(-2, 1)), [1, 2, 5]).flat:
        if np.sqrt(value) - np.sqrt(breaks[-1]) > np.sqrt(top) / 12:
            breaks.append(float(value))
    return breaks


def _labels(breaks: Sequence[float]) -> list[str]:
    return [f"{round(value, 12) + 0.0:.6g}" if abs(value) > 1e-12 else "0" for value in breaks]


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
    return inside[:: 1 + (len(inside) > 2) + (len(inside) > 5)]


def _log_breaks(limits: tuple[float, float]) -> list[float]:
    low, high = np.log10(limits)
    decades = np.arange(np.floor(low), np.ceil(high) + 1)
    if high - low < 0.7:
        return _sparse_breaks(limits)
    if high - low < 2.5:
        return np.outer(10.0**decades, [1, 3] if high - low > 1.3 else [1, 2, 5]).ravel().tolist()
    return list(10.0 ** decades[decades % np.ceil((high - low) / 5) == 0])
