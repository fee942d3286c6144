"""Rank tests of whether one variable goes with another, and their adjustment for multiplicity."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

MIN_PAIRS = 10  # below this, the large-sample p-values are too rough to show


class Association(NamedTuple):
    """A correlation `r` of the ranks of `n` pairs, and its p-value. Both are NaN without a test."""

    n: int
    r: float
    p: float


def with_values(y: pd.Series, x: pd.Series) -> Association:
    """Spearman's correlation, with the p-value of its t statistic."""
    from scipy.special import betainc

    if (pairs := _testable(y, x)) is None:
        return _untested(y, x)
    n, r = len(pairs), float(np.corrcoef(pairs["y"].rank(), pairs["x"].rank())[0, 1])
    return Association(n, r, float(betainc((n - 2) / 2, 0.5, max(1 - r * r, 0.0))))


def with_levels(y: pd.Series, levels: pd.Series) -> Association:
    """The Kruskal-Wallis test. `r` is the root of the share of the ranks' variance between levels.

    With two levels that is Spearman's correlation, and is positive if the second level is higher.
    """
    from scipy.special import chdtrc

    if (pairs := _testable(y, levels)) is None:
        return _untested(y, levels)
    n, ranks = len(pairs), pairs["y"].rank()
    groups = ranks.groupby(pairs["x"], observed=True)
    share, means = groups.transform("mean").var() / ranks.var(), groups.mean()
    sign = -1 if len(means) == 2 and means.iloc[1] < means.iloc[0] else 1
    return Association(n, sign * math.sqrt(share), float(chdtrc(len(means) - 1, (n - 1) * share)))


def holm(p: pd.Series) -> pd.Series:
    """P-values adjusted for their number by Holm's step-down method; NaN is no test.

    >>> holm(pd.Series([0.04, 0.01, None, 0.03])).round(2).tolist()
    [0.06, 0.03, nan, 0.06]
    """
    ordered = p.dropna().sort_values()
    return (ordered * np.arange(len(ordered), 0, -1)).cummax().clip(upper=1).reindex(p.index)


def _testable(y: pd.Series, x: pd.Series) -> pd.DataFrame | None:
    pairs = pd.DataFrame({"y": y, "x": x}).dropna()
    return pairs if len(pairs) >= MIN_PAIRS and pairs.nunique().min() > 1 else None


def _untested(y: pd.Series, x: pd.Series) -> Association:
    return Association(len(y.dropna().index.intersection(x.dropna().index)), math.nan, math.nan)
