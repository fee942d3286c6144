"""Helpers that format numbers as table cells, and lay out a table's columns."""

from collections.abc import Callable, Container

import pandas as pd

from pkvpc.formatting import plain, significant


def cells(values: pd.Series, form: str | Callable[[float], str] = significant) -> list[str]:
    """Format each value with `form`, a format string or a function; a missing one is blank."""
    write = form.format if isinstance(form, str) else form
    return ["" if pd.isna(value) else write(value) for value in values]


def span(low: float, high: float, form: Callable[[float], str] = significant) -> str:
    """Format a range or an interval as "low to high"; blank if either end is missing.

    >>> span(-0.5, 12.0)
    '-0.500 to 12.0'
    """
    return "" if pd.isna(low) or pd.isna(high) else f"{form(low)} to {form(high)}"


def median_and_range(counts: pd.DataFrame) -> list[str]:
    """Format the `median`, `min` and `max` of each row of counts, as in "5 (2 to 12)"."""
    return [
        "" if pd.isna(median) else f"{median:g} ({span(low, high, plain)})"
        for median, low, high in counts[["median", "min", "max"]].itertuples(index=False)
    ]


def alignment(table: pd.DataFrame, *, left: Container[str]) -> str:
    """The ``align`` string of a `Table`: the columns named in `left` left, the others right."""
    return "".join("l" if name in left else "r" for name in table)


def without_blank_columns(table: pd.DataFrame) -> pd.DataFrame:
    """Drop the columns in which every cell is empty."""
    return table.loc[:, (table != "").any()]
