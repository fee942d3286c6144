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
    """Inches for a grid with a `row` per random effect, each as high as its title if all fit."""
    titles = frame["row"].astype(str).unique()
    longest = max(len(line) for title in titles for line in title.split("\n"))
    row = max(1.05, min(0.2 + 0.068 * longest, 1.7, 6 / len(titles)))
    return max(2.2, 0.45 + row * len(titles))
