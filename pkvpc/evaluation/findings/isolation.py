"""Find positive values that a wide gap parts from those of most subjects."""

import numpy as np
import pandas as pd

_FEWEST_SUBJECTS = 5


def isolated(
    values: pd.Series, subjects: pd.Series, *, fold: float, share: float = 0.05
) -> pd.Series:
    """Select the `values` beyond a gap of `fold` times, and return the nearest value across it.

    They must be of at most two subjects, or else of a `share` of them; more are a group of their
    own, as children are among adults.
    """
    n_subjects, nearest = subjects.nunique(), pd.Series(np.nan, values.index)
    if n_subjects < _FEWEST_SUBJECTS:
        return nearest.dropna()
    most = max(1 if n_subjects < 12 else 2, share * n_subjects)
    levels, middle = np.unique(values), values.median()
    gaps = np.flatnonzero(levels[1:] >= fold * levels[:-1])
    # From the outside in, so that each value is compared with the main group.
    for at in sorted(gaps, key=lambda at: -abs(np.log(levels[at] / middle))):
        is_above = levels[at] >= middle
        is_beyond = values > levels[at] if is_above else values <= levels[at]
        if subjects[is_beyond].nunique() <= most:
            nearest[is_beyond] = levels[at] if is_above else levels[at + 1]
    return nearest.dropna()
