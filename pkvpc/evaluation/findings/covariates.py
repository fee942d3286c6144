"""Covariates that are impossible, far from everyone else's, missing, or that jump in a subject."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from pkvpc.evaluation.findings.isolation import isolated
from pkvpc.evaluation.findings.kinds import findings_at, shown, times_apart
from pkvpc.formatting import counted
from pkvpc.run.data_only import DataRun
from pkvpc.run.roles import names
from pkvpc.run.roles.columns import column_roles, filled_values

_HEIGHT = re.compile(r"B{0,2}(HT|HGT|HEIGHT)(B|BL|0)?")
_SIZE = re.compile(
    rf"{names.WEIGHT.pattern}|{_HEIGHT.pattern}|B?(BMI|BSA|FFM|LBW|LBM|IBW)(B|BL|0)?"
)
_FIXED = re.compile(r"(SEX|GEND|MALE|FEM|RACE|ETH|GENO|STUD|STDY)\w*")
# The most that a person can have, if the median is in the range that shows the usual unit.
_HIGHEST = (
    (names.WEIGHT, (2, 110), 350),
    (names.WEIGHT, (110, 250), 770),
    (_HEIGHT, (80, 200), 250),
    (_HEIGHT, (0.8, 2), 2.5),
    (re.compile(r"B?AGE(B|BL|0|Y)?"), (18, 90), 120),
    (re.compile(r"B?BMI(B|BL|0)?"), (12, 50), 100),
    (re.compile(r"B?(CRCL|CLCR|E?GFR)(B|BL|0)?"), (20, 150), 500),
)


def covariate_values(run: DataRun) -> Iterator[pd.DataFrame]:
    """Check each covariate's values, between subjects and within them."""
    records, roles = run.records, column_roles(run)
    for name, role in roles.items():
        is_trait = bool(names.MEASUREMENT.fullmatch(name) or _FIXED.fullmatch(name))
        if name == "ID" or not (
            role.kind == "covariate" or (is_trait and not run.settings.column(name).role)
        ):
            continue
        rows = records[["subject", "line"]].assign(value=filled_values(run, name), column=name)
        if name in roles.uses or not run.model_if_known:
            yield _gaps(rows.assign(is_null=run.dataset.absent[name] & rows["value"].isna()))
        rows = rows.dropna()
        if rows["value"].nunique() < 2:
            continue
        words = run.settings.column(name).categories
        if role.is_categorical and not names.MEASUREMENT.fullmatch(name):
            yield _changes(rows, words, name)
            yield _stray_codes(
                rows, words, is_coded=bool(run.table and name in run.table.categories)
            )
            continue
        odd = pd.concat(_odd_values(rows, name))
        yield odd[~rows["subject"][odd.index].duplicated().to_numpy()]
        yield _jumps(rows.drop(odd.index), name)


def _gaps(rows: pd.DataFrame) -> pd.DataFrame:
    """Find null fields in a column that is otherwise filled in on every record."""
    subjects = rows.groupby("subject")["is_null"]
    rows = rows.assign(n=subjects.transform("sum"), size=subjects.transform("size"))
    is_gap = rows["is_null"] & ((rows["n"] == 0).mean() > 0.5)
    return findings_at(
        "covariate-missing",
        rows["column"].iloc[0],
        rows[is_gap].drop_duplicates("subject"),
        lambda row: (
            f"{row.column} is missing on {row.n} of the subject's {counted(row.size, 'record')}, "
            "and is read as 0."
        ),
    )


def _odd_values(rows: pd.DataFrame, name: str) -> Iterator[pd.DataFrame]:
    """Find values that no subject can have, and those that a wide gap parts from the rest."""
    value = rows["value"]
    by_subject = value.groupby(rows["subject"]).median()
    median, is_measured = by_subject.median(), bool(names.MEASUREMENT.fullmatch(name))
    is_impossible = pd.Series(False, rows.index)
    if is_measured and (by_subject >= 0).mean() > 0.75 and median > 0:  # it is not centred
        is_impossible = (value < 0) | (
            (value == 0) & (not names.AGE.fullmatch(name) or by_subject.quantile(0.1) > 15)
        )
        for pattern, (low, high), highest in _HIGHEST:
            # Ages in days or months spread far more widely than those of adults in years.
            if (
                pattern.fullmatch(name)
                and low <= median < high
                and by_subject.quantile(0.9) < 0.8 * highest
            ):
                is_impossible |= value > highest
    yield findings_at(
        "covariate-value",
        name,
        rows[is_impossible],
        lambda row: f"{name} is {shown(row.value)}, which is not possible.",
    )
    rows = rows[~is_impossible]
    if (rows["value"] <= 0).mean() > 0.1:
        return
    rows = rows[rows["value"] > 0]
    logs = np.log(rows["value"].groupby(rows["subject"]).median())
    spread = logs.quantile(0.9) - logs.quantile(0.1)
    fold = max(2.5 if _SIZE.fullmatch(name) else 3, np.exp(min(1.3 * spread, 20)))
    nearest = isolated(rows["value"], rows["subject"], fold=fold)
    if is_measured:  # nothing but another unit puts a whole group this far away
        nearest = nearest.combine_first(
            isolated(rows["value"], rows["subject"], fold=30, share=0.5)
        )
    yield findings_at(
        "covariate-value",
        name,
        rows.loc[nearest.index].assign(nearest=nearest),
        lambda row: (
            f"{name} is {shown(row.value)}, or {times_apart(row.value / row.nearest)} the nearest "
            f"other value ({shown(row.nearest)})."
        ),
    )


def _steps(rows: pd.DataFrame) -> pd.DataFrame:
    """Select the records on which the value changes, with the one `before`, on `line_before`."""
    before = rows.groupby("subject")[["value", "line"]].shift()
    steps = rows.assign(before=before["value"], line_before=before["line"])
    return steps[steps["before"].notna() & (steps["before"] != steps["value"])]


def _are_few(steps: pd.DataFrame, rows: pd.DataFrame) -> bool:
    n_subjects = rows["subject"].nunique()
    return bool(
        steps["subject"].nunique()
        <= max(2 if n_subjects >= 20 else 1, 0.01 * n_subjects)
        < n_subjects / 4
    )


def _changes(rows: pd.DataFrame, words: dict[float, str], name: str) -> pd.DataFrame:
    """Find a category that changes in a subject, if it cannot or is a trait that hardly ever does.

    Other categories, such as a co-medication, may well change in a single subject.
    """
    steps = _steps(rows)
    is_seldom = steps["subject"].nunique() <= max(1, rows["subject"].nunique() / 3)
    is_fixed = _FIXED.fullmatch(name) and is_seldom
    is_found = is_fixed or (names.SUBJECT_TRAIT.fullmatch(name) and _are_few(steps, rows))
    return _as_jumps(steps if is_found else steps[:0], name, words)


def _stray_codes(rows: pd.DataFrame, words: dict[float, str], *, is_coded: bool) -> pd.DataFrame:
    """Find a code that the settings do not name, or a lone one that is far from the rest."""
    firsts = rows.drop_duplicates(["subject", "value"])
    code, n = firsts["value"], firsts.groupby("value")["subject"].transform("size")
    common = code[n > 1]
    is_stray = (n == 1) & (len(common) >= 10) & ((n == 1).sum() <= 2)
    if words and not is_coded:
        is_stray = ~code.isin(list(words)) & (n <= 2)
    elif re.match("SEX|GEND", rows["column"].iloc[0]):
        is_stray &= common.nunique() == 2
    else:
        is_stray &= (not is_coded) & (
            (code > 5 * max(common.max(), 1)) | ((code < 0) & (common.min() >= 0))
        )
    return findings_at(
        "covariate-value",
        rows["column"].iloc[0],
        firsts[is_stray],
        lambda row: (
            f"{row.column} is {words.get(row.value) or shown(row.value)}, which is not one of its "
            "usual categories."
        ),
    )


def _jumps(rows: pd.DataFrame, name: str) -> pd.DataFrame:
    """Find a step within a subject that is far larger than those of the other subjects."""
    steps = _steps(rows)
    steps = (
        steps[(steps["value"] > 0) & (steps["before"] > 0)]
        if (rows["value"] > 0).mean() > 0.9
        else steps[:0]
    )
    size = np.log(steps["value"] / steps["before"]).abs()
    is_steady = _SIZE.fullmatch(name) or (names.AGE.fullmatch(name) and rows["value"].median() > 18)
    least = np.log(3 if names.MEASUREMENT.fullmatch(name) else 7.5)
    if is_steady or _are_few(steps, rows):
        least = np.log(1.25)
    largest = size.groupby(steps["subject"]).max()
    # Unless few subjects have any step, theirs show how much the covariate changes naturally.
    natural = largest.quantile(0.75, interpolation="lower") if len(largest) >= 8 else 0
    return _as_jumps(steps[size > max(least, 3 * natural)], name, {})


def _as_jumps(steps: pd.DataFrame, name: str, words: dict[float, str]) -> pd.DataFrame:
    def worded(value: float) -> str:
        return words.get(value) or shown(value)

    return findings_at(
        "covariate-jump",
        name,
        steps.drop_duplicates("subject"),
        lambda row: (
            f"{name} changes to {worded(row.value)}, from {worded(row.before)} on line "
            f"{row.line_before:.0f}."
        ),
    )
