"""The data of multi-panel diagnostic plots: points, trend lines, histograms and box plots."""

import math
import re
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import TypeVar

import numpy as np
import pandas as pd

from pkvpc.errors import DataError
from pkvpc.formatting import in_sentence
from pkvpc.stats.describe import box, histogram, normal_curve, normal_quantiles, smooth

T = TypeVar("T")
_STRIP = 76  # characters in the titles of a row of panels
Panel = str | tuple[str, str]  # a title, or the titles of a row and a column
#: A panel's x and y, and any columns that say whose each point is, such as ID and TIME.
Coordinates = tuple[pd.Series, pd.Series] | tuple[pd.Series, pd.Series, pd.DataFrame]


@dataclass(frozen=True, eq=False)
class Scatter:
    """The data of a scatter plot with several panels.

    Attributes
    ----------
    points
        The coordinates `x` and `y`, with each point's `panel` and, in a grid of panels, its `row`.
    trend
        The smooth trend lines, in the same columns. Each unbroken piece has a `stretch` number.
    log
        Whether both axes are logarithmic.
    """

    points: pd.DataFrame
    trend: pd.DataFrame
    x_label: str = ""
    y_label: str = ""
    log: bool = False


@dataclass(frozen=True, eq=False)
class Distributions:
    """The data of histograms and Q-Q plots, with a `panel` column in each frame.

    Attributes
    ----------
    bars, curve
        The histogram, and the normal density that the values are expected to follow.
    quantiles
        The points of the Q-Q plot, after the values are divided by their expected SD.
    """

    bars: pd.DataFrame
    curve: pd.DataFrame
    quantiles: pd.DataFrame


@dataclass(frozen=True, eq=False)
class Boxes:
    """The data of a grid of box plots.

    Attributes
    ----------
    boxes
        The statistics of a box for each `row` and `panel` of the grid, and each `level` in it.
    beyond
        The values `y` that lie outside the whiskers.
    """

    boxes: pd.DataFrame
    beyond: pd.DataFrame


def stack(panels: Mapping[Panel, T], rows_of: Callable[[T], pd.DataFrame]) -> pd.DataFrame:
    """Apply `rows_of` to the value of each panel, and concatenate the resulting frames.

    A categorical column `panel` is added, in the panels' order. If the keys are pairs, the first of
    each pair goes in a column `row`.
    """
    keys = [key if isinstance(key, tuple) else (key,) for key in panels]
    frames = [rows_of(value) for value in panels.values()]
    stacked = pd.concat(frames, ignore_index=True)
    for name, labels in zip(
        ("panel", "row"), reversed(list(zip(*keys, strict=True))), strict=False
    ):
        repeated = np.repeat(labels, [len(frame) for frame in frames])
        stacked.insert(0, name, pd.Categorical(repeated, list(dict.fromkeys(labels))))
    return stacked


def scatter(
    panels: Mapping[Panel, Coordinates],
    *,
    x_label: str = "",
    y_label: str = "",
    log: bool = False,
) -> Scatter:
    """Build a scatter plot with trend lines from the x and y values of each panel.

    Points with a missing value are dropped. With `log`, so are those that are not positive, and the
    trend is fitted to the logarithms.
    """
    pairs = {key: pd.DataFrame({"x": x, "y": y}).dropna() for key, (x, y, *_) in panels.items()}
    shown = {key: xy[(xy > 0).all(axis="columns")] if log else xy for key, xy in pairs.items()}

    def trend(xy: pd.DataFrame) -> pd.DataFrame:
        if not log:
            return smooth(xy["x"], xy["y"])
        curve = smooth(np.log(xy["x"]), np.log(xy["y"]))
        return curve.assign(x=np.exp(curve["x"]), y=np.exp(curve["y"]))

    points = stack({key: _whose(xy, *panels[key][2:]) for key, xy in shown.items()}, lambda xy: xy)
    if points.empty:
        raise DataError(
            f"No point has two {'positive' if log else 'known'} values.",
            remedy="There is nothing to plot.",
        )
    return Scatter(points, stack(shown, trend), x_label, y_label, log)


def _whose(points: pd.DataFrame, subjects: pd.DataFrame | None = None) -> pd.DataFrame:
    """Add to `points` the columns of those rows of `subjects` that have their index."""
    return points if subjects is None else points.join(subjects)


def indexed_quantiles(values: pd.Series) -> pd.DataFrame:
    """The points of a normal Q-Q plot, each with the index of its value."""
    return normal_quantiles(values).set_axis(values.sort_values().index)


def distributions(
    panels: Mapping[Panel, tuple[pd.Series, float]], subjects: pd.DataFrame | None = None
) -> Distributions:
    """Build histograms and Q-Q plots against N(0, SD²), from each panel's values and SD.

    `subjects` says whose each value is.
    """
    return Distributions(
        bars=stack(panels, lambda pair: histogram(pair[0], reach=3 * pair[1])),
        curve=stack(panels, lambda pair: normal_curve(pair[1])),
        quantiles=stack(
            panels, lambda pair: _whose(indexed_quantiles(pair[0] / pair[1]), subjects)
        ),
    )


def boxes(panels: Mapping[Panel, Coordinates]) -> Boxes:
    """Build a grid of box plots from each panel's categorical levels and numeric values."""
    pairs = {
        key: _whose(pd.DataFrame({"level": x, "y": y}).dropna(), *subjects)
        for key, (x, y, *subjects) in panels.items()
    }

    def summarise(pair: pd.DataFrame) -> pd.DataFrame:
        groups = pair.groupby("level", observed=True)["y"]
        return pd.DataFrame([{"level": level, "n": len(y), **box(y)} for level, y in groups])

    summary = stack(pairs, summarise)
    values = stack(pairs, lambda pair: pair.astype({"level": str})).merge(summary)
    beyond = values[~values["y"].between(values["ymin"], values["ymax"])]
    return Boxes(summary, beyond.filter(["row", "panel", "level", "y", "ID", "subject"]))


def pairs(values: pd.DataFrame, subjects: pd.DataFrame | None = None) -> Scatter:
    """Build a scatter plot of each pair of columns, titled with their Pearson correlation."""
    r = values.corr()
    names = {label: re.sub(r" \(.*\)$", "", label) for label in values}  # without their units
    names = names if len(set(names.values())) == len(names) else {each: each for each in names}
    versus = " versus " if max(map(len, names.values())) <= 6 else "\nversus "
    width = _STRIP // min(max(math.comb(values.shape[1], 2), 1), 4)

    def title(y: str, x: str) -> str:
        text = f"{names[y]}{versus}{in_sentence(names[x])}"
        lines = (textwrap.fill(line, width) for line in text.splitlines())
        return "\n".join([*lines, f"r = {r.at[y, x]:z.2f}"])

    return scatter(
        {
            title(y, x): (values[x], values[y], values[[]] if subjects is None else subjects)
            for x, y in combinations(values.columns, 2)
            if pd.notna(r.at[y, x])
        }
    )
