"""One column of a data frame as numbers."""

import numpy as np
import pandas as pd
from pandas.api import types

from pkvpc.errors import DataError

_EMPTY = ("", ".", "NA", "N/A", "NAN")
_BELOW = r"(?i)<.*|B[LQ][LQO]Q?|BLLOQ"
_NUMERIC = ("TIME", "AMT", "RATE", "II", "ADDL", "SS", "EVID", "MDV", "CMT", "LLOQ", "BLQ")


def as_numbers(frame: pd.DataFrame, name: str) -> tuple[pd.Series, dict[int, str]]:
    """The column, with NaN where a value is missing, and the text of each code that it was given.

    Codes follow the order of a categorical, the order of the subjects, or else the alphabet. They
    count from 1, but from 0 in DV.
    """
    column = frame[name]
    if types.is_datetime64_any_dtype(column) and name == "TIME":
        column = column - column.groupby(frame["ID"], observed=True).transform("first")
    if types.is_timedelta64_dtype(column):
        return column / pd.Timedelta(hours=1), {}
    if types.is_datetime64_any_dtype(column):
        raise DataError(f"{name} holds dates.", remedy="Drop it, or turn it into a number.")
    if types.is_numeric_dtype(column) or types.infer_dtype(column) == "boolean":
        values = column.astype("Float64").astype(float)
        refuse_rows(np.isinf(values), f"{name} is infinite", "Correct it.")
        return values, {}
    text = _text(column)
    is_word = text.notna() & (values := pd.to_numeric(text, errors="coerce").astype(float)).isna()
    if name == "ID" and (is_word.any() or values.nunique() < text.nunique()):
        levels = list(text.dropna().unique())
    elif not is_word.any():
        return values, {}
    elif isinstance(column.dtype, pd.CategoricalDtype) and name not in _NUMERIC:
        levels = list(_text(column.cat.categories.to_series()).dropna().unique())
    else:
        is_number = values.notna() | text.str.fullmatch(r"-?\d+,\d+").fillna(False)
        refuse_rows(
            is_word & (name in _NUMERIC or bool(is_number.any())),
            f"{name} has {text[is_word].iloc[0]!r} where a number belongs",
            "Correct it. Make a column categorical if its values are categories.",
        )
        levels = sorted(text.dropna().unique())
    codes = dict(enumerate(levels, start=name != "DV"))
    return text.map({level: code for code, level in codes.items()}).astype(float), codes


def read_dv(column: pd.Series) -> tuple[pd.Series, pd.Series, pd.Series]:
    """DV without entries such as ``BLQ`` and ``<0.5``, their places, and the limit they give."""
    text = _text(column)
    is_below = text.str.fullmatch(_BELOW).fillna(False).astype(bool)
    limit = pd.to_numeric(text.where(is_below).str.lstrip("<= "), errors="coerce")
    return column.mask(is_below), is_below, limit.astype(float)


def refuse_rows(is_wrong: pd.Series, cause: str, remedy: str) -> None:
    """Raise an error that names the first wrong row, counted from 1."""
    if (rows := np.flatnonzero(is_wrong)).size:
        raise DataError(f"{cause} in row {rows[0] + 1} ({rows.size} in all).", remedy=remedy)


def _text(column: pd.Series) -> pd.Series:
    text = column.astype("string").str.strip()
    return text.mask(text.str.upper().isin(_EMPTY))
