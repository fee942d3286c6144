"""One column of a data frame as numbers."""

import numpy as np
import pandas as pd
from pandas.api import types

from pkvpc.errors import DataError
from pkvpc.nonmem.inputs import DATE_ORDERS

_EMPTY = ("", ".", "NA", "N/A", "NAN")
_BELOW = r"(?i)<.*|(B[LQ][LQO]Q?|BLLOQ)( *\(?<.*)?"
_STATED = r"(?i)<=? *(\d*\.?\d+(?:E[+-]?\d+)?)(?![\d.,])"
_MEASURED = r"^[+-]?\d[\d.,]* *(\D*)$"  # its unit is the group
_ANSWERS = dict.fromkeys(("Y", "YES", "TRUE"), "1") | dict.fromkeys(("N", "NO", "FALSE"), "0")
_LONGEST_ID = 1e14  # NONMEM tells IDs apart by 14 digits
_NUMERIC = ("TIME", "AMT", "RATE", "II", "ADDL", "SS", "EVID", "MDV", "CMT", "LLOQ", "BLQ")


def as_numbers(frame: pd.DataFrame, name: str) -> tuple[pd.Series, dict[int, str]]:
    """The column, with NaN where a value is missing, and the text of each code that it was given.

    Codes follow the order of a categorical, the order of the subjects, or else the alphabet. They
    count from 1, but from 0 in DV.
    """
    column = frame[name]
    if types.is_timedelta64_dtype(column):
        return column / pd.Timedelta(hours=1), {}
    if types.is_datetime64_any_dtype(column):
        raise DataError(f"{name} holds dates.", remedy="Drop it, or turn it into a number.")
    text = _text(column)
    if types.is_numeric_dtype(column) or types.infer_dtype(column) == "boolean":
        values = column.astype("Float64").astype(float)
    else:
        text = text.str.upper().map(_ANSWERS).fillna(text) if name == "BLQ" else text
        values = pd.to_numeric(text, errors="coerce").astype(float)
    refuse_rows(np.isinf(values), f"{name} is infinite", "Correct it.")
    is_word = text.notna() & values.isna()
    if name == "ID" and (
        is_word.any() or values.nunique() < text.nunique() or values.abs().max() >= _LONGEST_ID
    ):
        levels = list(text.dropna().unique())
    elif not is_word.any():
        return values, {}
    elif isinstance(column.dtype, pd.CategoricalDtype) and name not in _NUMERIC:
        levels = list(_text(column.cat.categories.to_series()).dropna().unique())
    else:
        _check_categories(name, text, is_word)
        levels = sorted(text.dropna().unique())
    codes = dict(enumerate(levels, start=name != "DV"))
    return text.map({level: code for code, level in codes.items()}).astype(float), codes


def _check_categories(name: str, text: pd.Series, is_word: pd.Series) -> None:
    """Refuse words that are more likely numbers, or one category in two spellings."""
    known, units = text.dropna(), text.dropna().str.extract(_MEASURED)[0]
    is_measured = units.eq("").any() or (units.notna().all() and units.nunique() == 1)
    refuse_rows(
        is_word & bool(name in _NUMERIC or is_measured or not is_word[known.index].all()),
        f"{name} has {text[is_word].iloc[0]!r} where a number belongs",
        "Write numbers with a decimal point and no unit."
        + " If the values are categories, make the column categorical." * (name not in _NUMERIC),
    )
    first = text.groupby(text.str.upper()).transform("first")
    if (is_other := text.ne(first).fillna(False).astype(bool)).any():
        spellings = f"{first[is_other].iloc[0]!r}, and {text[is_other].iloc[0]!r}"
        refuse_rows(is_other, f"{name} has {spellings}", "Spell a category in one way.")


def with_hours(frame: pd.DataFrame) -> pd.DataFrame:
    """Dates, in TIME or in DATE beside a clock time, as the time since a subject's first."""
    if "TIME" not in frame:
        return frame
    moments, text = frame["TIME"], _text(frame["TIME"])
    is_clock = text.str.fullmatch(r"\d+:\d\d(:[\d.]+)?").fillna(False).astype(bool)
    for name in frame.columns.intersection(list(DATE_ORDERS)):
        if not is_clock.any():
            raise DataError(
                f"NONMEM would add {name} to TIME, which is no clock time.",
                remedy=f"Drop or rename {name}, or give TIME as in 08:30.",
            )
        text = _text(frame[name]) + " " + text.str.replace(r"^(?=\d:)", "0", regex=True)
        frame = frame.drop(columns=name)
    if not types.is_datetime64_any_dtype(moments):
        if types.is_timedelta64_dtype(moments) or not text.str.contains(":").any():
            return frame
        moments = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)
        refuse_rows(
            moments.isna(),
            "TIME is neither a number nor a date and time",
            "Give hours, or write 2026-01-30 08:30, in TIME alone or in DATE and TIME.",
        )
    return frame.assign(TIME=moments - moments.groupby(_text(frame["ID"])).transform("first"))


def read_dv(column: pd.Series) -> tuple[pd.Series, pd.Series, pd.Series]:
    """DV without entries such as ``BLQ`` and ``<0.5``, their places, and the limit they give."""
    text = _text(column)
    is_below = text.str.fullmatch(_BELOW).fillna(False).astype(bool)
    limit = pd.to_numeric(text.where(is_below).str.extract(_STATED)[0])
    return column.mask(is_below), is_below, limit.astype(float)


def refuse_rows(is_wrong: pd.Series, cause: str, remedy: str) -> None:
    """Raise an error that names the first wrong row, counted from 1."""
    if (rows := np.flatnonzero(is_wrong)).size:
        raise DataError(f"{cause} in row {rows[0] + 1} ({rows.size} in all).", remedy=remedy)


def _text(column: pd.Series) -> pd.Series:
    text = column.astype("string").str.strip()
    return text.mask(text.str.upper().isin(_EMPTY))
