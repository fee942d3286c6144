"""Grouping a run's subjects by a data item, for strata and for cases."""

import pandas as pd

from pkvpc.errors import DataError, SettingsError, suggest
from pkvpc.formatting import plain
from pkvpc.run.run import Run


def require_subjects(run: Run, done: str) -> int:
    """Return the number of subjects. Refuses the data of one, which cannot be `done` to."""
    n = run.dataset.records["subject"].nunique()
    if run.model.is_single_subject or n < 2:
        raise DataError(
            f"The data are those of one subject, so subjects cannot be {done}.",
            remedy="Take the precision from the covariance step.",
        )
    return n


def subject_values(run: Run, name: str, *, option: str, gives: str) -> pd.Series:
    """Each subject's value of the data item `name`. Refuses one that changes within a subject.

    `option` is the argument that named the item, and `gives` what one of its values stands for.
    """
    records = run.dataset.records
    if name not in records or not name.isupper():
        raise SettingsError(
            f"`{option}` names {name}, which is not in $INPUT, or is dropped there.",
            remedy=suggest(name, run.data_items),
        )
    values = records.groupby("subject")[name]
    if (changes := values.nunique() > 1).any():
        first = records.loc[records["subject"] == changes.idxmax()].iloc[0]
        raise DataError(
            f"{name} changes within ID {plain(first['ID'])}, so it gives no {gives}.",
            remedy="Choose an item that has one value for each subject.",
            file=run.dataset.file,
            line=int(first["line"]),
        )
    return values.first()
