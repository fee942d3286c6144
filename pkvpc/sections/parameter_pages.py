"""Dividing the parameters among figures that have a panel for each."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from pkvpc.formatting import part_of

SCALE_NOTE = "Parameters are on the scale of the parameter table, with variability as variances."
_MOST_PANELS = 20


def parameter_pages(names: pd.Index) -> Iterator[tuple[int, str, list[str]]]:
    """Yield each figure's number, the words for its caption that give the part, and its `names`."""
    count = -(-len(names) // _MOST_PANELS)
    for number, page in enumerate(np.array_split(names.to_numpy(), count) if count else [], 1):
        yield number, part_of(number, count), page.tolist()
