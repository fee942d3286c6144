"""The descriptive statistics behind diagnostic plots."""

from statistics import NormalDist

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pkvpc.stats.loess import local_weights

SPAN = 0.75
MIN_POINTS = 20
_GRID = 50


def smooth(x: ArrayLike, y: ArrayLike) -> pd.DataFrame:
    """A LOESS curve `x`, `y`: local lines with tricube weights on the nearest 75% of the points.

    It is empty where there are too few points, or too few distinct `x`, to show a trend.
    """
    x, y = np.asarray(x, dtype=float), np.asarray(y, dtype=float)
    if len(x) < MIN_POINTS or len(np.unique(x)) < 4:
        return pd.DataFrame({"x": [], "y": []})
    # Half the grid follows the data, so that a long thin tail does not take all of it.
    steps = np.linspace(0, 1, _GRID // 2)
    grid = np.union1d(np.quantile(x, steps), x.min() + np.ptp(x) * steps)
    fitted = [local_weights(x - at, SPAN, degree=1)[0] @ y for at in grid]
    return pd.DataFrame({"x": grid, "y": fitted})


def normal_quantiles(values: ArrayLike) -> pd.DataFrame:
    """The sorted values `y` against standard normal quantiles `x` at (i − 0.5)/n."""
    ordered = np.sort(np.asarray(values, dtype=float))
    positions = (np.arange(len(ordered)) + 0.5) / len(ordered)
    return pd.DataFrame({"x": list(map(NormalDist().inv_cdf, positions)), "y": ordered})


def histogram(values: ArrayLike, *, reach: float) -> pd.DataFrame:
    """Densities in equal bins, centred on zero, that cover the values and at least ±`reach`."""
    values = np.asarray(values, dtype=float)
    half = max(float(np.abs(values).max()), reach) or 1.0
    n_bins = int(np.clip(1.5 * np.sqrt(len(values)), 9, 45)) | 1
    density, edges = np.histogram(values, n_bins, range=(-half, half), density=True)
    return pd.DataFrame({"left": edges[:-1], "right": edges[1:], "density": density})


def normal_curve(sd: float) -> pd.DataFrame:
    """The density `y` of N(0, `sd`²) over `x` within 3.5 standard deviations."""
    x = np.linspace(-3.5 * sd, 3.5 * sd, 2 * _GRID + 1)
    return pd.DataFrame({"x": x, "y": list(map(NormalDist(0, sd).pdf, x))})


def box(values: ArrayLike) -> dict[str, float]:
    """Tukey's box: the quartiles, and the furthest values within 1.5 interquartile ranges.

    >>> box([1, 2, 3, 4, 100])
    {'ymin': 1.0, 'lower': 2.0, 'middle': 3.0, 'upper': 4.0, 'ymax': 4.0}
    """
    values = np.asarray(values, dtype=float)
    lower, middle, upper = np.quantile(values, [0.25, 0.5, 0.75])
    fence = 1.5 * (upper - lower)
    near = values[(values >= lower - fence) & (values <= upper + fence)]
    ends = min(near.min(), lower), lower, middle, upper, max(near.max(), upper)
    return dict(zip(("ymin", "lower", "middle", "upper", "ymax"), map(float, ends), strict=True))
