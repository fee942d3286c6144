"""How many rows and columns a figure's panels take."""

import math

import pandas as pd


def layout(n_panels: int, most: int | None = None) -> tuple[int, int]:
    """Rows and columns for panels, with at most `most` to a row and the rows evenly filled.

    >>> layout(4, 3), layout(5, 3), layout(2, 4)
    ((2, 2), (2, 3), (1, 2))
    """
    n_rows = math.ceil(n_panels / (most or (3 if n_panels <= 6 else 4)))
    return n_rows, math.ceil(n_panels / n_rows)


def grid_height(frame: pd.DataFrame) -> float:
    """Inches for a grid with a `row` per random effect."""
    return max(2.2, 0.45 + 1.05 * frame["row"].nunique())
