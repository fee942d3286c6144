"""Values as the text of a table's cells."""

from collections.abc import Callable, Container

import pandas as pd

from pkvpc.formatting import significant


def cells(values: pd.Series, form: str | Callable[[float], str] = significant) -> list[str]:
    """Each value through a format string or a function; a missing one is blank."""
    write = form.format if isinstance(form, str) else form
    return ["" if pd.isna(value) else write(value) for value in values]


def span(low: float, high: float, form: Callable[[float], str] = significant) -> str:
    """A range or an interval.

    >>> span(-0.5, 12.0)
    '-0.500 to 12.0'
    """
    return "" if pd.isna(low) or pd.isna(high) else f"{form(low)} to {form(high)}"


def alignment(table: pd.DataFrame, *, left: Container[str]) -> str:
    """A `Table`'s ``align``: the columns of text to the `left`, and the others to the right."""
    return "".join("l" if name in left else "r" for name in table)


def without_blank_columns(table: pd.DataFrame) -> pd.DataFrame:
    """The columns that hold any text."""
    return table.loc[:, (table != "").any()]
