"""The kinds of finding, and the form in which a check hands its findings on."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias

import pandas as pd

from pkvpc.formatting import plain

Severity: TypeAlias = Literal["error", "query"]


class Kind(NamedTuple):
    """What a check looks for. NONMEM refuses or misreads an "error"; a "query" may be right."""

    severity: Severity
    title: str


KINDS = {
    "unreadable": Kind("error", "Field that is not a number"),
    "layout": Kind("error", "Empty or overlong row"),
    "missing-item": Kind("error", "Missing ID, time or observation"),
    "invalid-record": Kind("error", "Invalid or contradictory items"),
    "time-order": Kind("error", "Time going backwards"),
    "column-order": Kind("query", "Header in another order than $INPUT"),
    "subject-id": Kind("query", "ID that is split or shared"),
    "duplicate": Kind("query", "Duplicate row"),
    "same-time": Kind("query", "Two samples or doses at one time"),
    "unused-value": Kind("query", "Result on a dose record"),
    "no-dose": Kind("query", "Samples with no dose"),
    "no-samples": Kind("query", "Subject with no observation"),
    "predose": Kind("query", "Measurable sample before the first dose"),
    "dose-amount": Kind("query", "Dose unlike the others"),
    "sample-value": Kind("query", "Value far from its neighbours"),
    "subject-level": Kind("query", "Subject far from the others"),
    "blq": Kind("query", "Value at odds with the limit of quantification"),
    "sample-time": Kind("query", "Time at odds with the plan or the doses"),
    "covariate-value": Kind("query", "Impossible or isolated covariate"),
    "covariate-jump": Kind("query", "Covariate that jumps"),
    "covariate-missing": Kind("query", "Missing covariate"),
}


def findings_at(
    kind: str, column: str, rows: pd.DataFrame, words: str | Callable[[Any], str]
) -> pd.DataFrame:
    """Make a finding of each of `rows`, which are indexed like the records.

    `words` is its sentence, or a function that words it from the row as a named tuple.
    """
    texts = words if isinstance(words, str) else [words(row) for row in rows.itertuples()]
    return pd.DataFrame({"kind": kind, "column": column, "finding": texts}, index=rows.index)


def shown(value: float) -> str:
    """Format a value of the data for a sentence, to at most six significant digits."""
    return plain(float(f"{value:.6g}"))


def times_apart(ratio: float) -> str:
    """Word a ratio, to be followed by what it compares with.

    >>> times_apart(9.63), times_apart(0.00104)
    ('9.6 times', '1/960 of')
    """
    fold = plain(float(f"{max(ratio, 1 / ratio):.2g}"))
    return f"{fold} times" if ratio > 1 else f"1/{fold} of"


def is_design(marked: pd.Series, subjects: pd.Series) -> bool:
    """Whether so many subjects have a `marked` record that the study was meant to be so."""
    has_one = marked.groupby(subjects).any()
    is_usual = has_one.sum() >= 5 and has_one.mean() > 1 / 3
    return bool(is_usual or (has_one.all() and marked.sum() >= 5))
