"""The data items that the code reads, sorted by what becomes of them under another regimen."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd

from pkvpc.errors import SettingsError, suggest
from pkvpc.evaluation.covariates import MAX_LEVELS, given_values, is_coded
from pkvpc.nonmem import psn_frem
from pkvpc.run.doses import is_dose, periods
from pkvpc.run.run import Run

_CLOCK = re.compile(r"\w*TIME\w*|TA[FL]?D\w*|TS[FL]?D\w*|DAYS?|WEEKS?")
_OF_DOSE = re.compile(r"[LN]?DOSE?\d?|AMT\w+")
_MOST = 0.5
_LONGEST_LABEL = 20


@dataclass(frozen=True)
class Items:
    """A subject has `covariates`; items `of_dose` follow the amount, and `clocks` the time.

    A clock that is `held` at one value counts as a covariate. Any other item marks a kind of
    record, and keeps the value that it has on such a record.
    """

    covariates: tuple[str, ...]
    of_dose: tuple[str, ...]
    clocks: tuple[str, ...]
    held: tuple[str, ...]

    def require(self, names: Collection[str], *, setting: str) -> None:
        """Refuse a setting that names another item than a covariate."""
        for name in set(names) - set(self.covariates):
            raise SettingsError(
                f"`dosing.{setting}` names {name}, which is no covariate of the model.",
                remedy=suggest(name, self.covariates) if self.covariates else "It has none.",
            )


def sort_items(run: Run, *, given: Collection[str] = ()) -> Items:
    """The model's items. A clock among those that are `given` a value is held there."""
    records, flag = run.dataset.records, run.model.graph.variables.get("F_FLAG")
    selectors = {name for each in run.endpoints for name in each.columns} | {psn_frem.ITEM}
    selectors |= flag.data_items if flag else set()
    doses, samples = records[is_dose(records)], records[records["MDV"] == 0]
    found: dict[str, list[str]] = {"covariates": [], "of_dose": [], "clocks": [], "held": []}
    for name in run.model.covariates:
        varies = (records[name].groupby(records["subject"]).nunique() > 1).mean()
        kinds = [set(rows[name]) for rows in (doses, samples)]
        marks_doses = len(kinds[0]) == len(kinds[1]) == 1 and kinds[0] != kinds[1]
        if (name in selectors and varies) or marks_doses:
            continue
        if len(doses) and _follows_amount(doses, name):
            found["of_dose"].append(name)
        elif varies > _MOST and _follows_time(records, name):
            found["held" if name in given else "clocks"].append(name)
        else:
            found["covariates"].append(name)
    found["covariates"] += found["held"]
    return Items(**{kind: tuple(names) for kind, names in found.items()})


def values_at(run: Run, names: Collection[str], rows: pd.Index) -> pd.DataFrame:
    """The items on the records `rows`; from the next sample, for one that doses do not carry."""
    records = run.dataset.records
    found = records.loc[rows, list(names)].astype(float)
    doses, subject = records[is_dose(records)], records["subject"]
    for name in names:
        on_samples = records[name].where(records["MDV"] == 0)
        if doses[name].nunique() == 1 and on_samples.nunique() > 1:
            sampled = on_samples.groupby(subject).bfill().groupby(subject).ffill()
            found[name] = sampled[rows].fillna(found[name])
    return found


@lru_cache(maxsize=64)
def baseline(run: Run, name: str) -> pd.Series:
    """Each subject's first known value of an item."""
    return given_values(run, name).groupby(run.records["subject"]).first()


def short_name(run: Run, name: str) -> str:
    """An item's label if that fits beside a row of a figure, and else its name."""
    label = run.settings.column(name).label
    return label if label and len(label) <= _LONGEST_LABEL else name


def is_categorical(run: Run, name: str) -> bool:
    """By the settings, by the code only testing it for equality, or by its few whole values."""
    leaf = run.model.graph.leaves("data").get(name)
    is_tested = leaf and all(user.operation in ("==", "/=") for user in leaf.users)
    is_few = is_coded(baseline(run, name)) and given_values(run, name).nunique() <= MAX_LEVELS
    return bool(run.settings.column(name).categories or is_tested or is_few)


def _follows_amount(doses: pd.DataFrame, name: str) -> bool:
    given = doses[doses["AMT"] > 0] if "AMT" in doses else doses[:0]
    if given.empty or _OF_DOSE.fullmatch(name):
        return len(given) > 0
    ratio = given[name] / given["AMT"]
    is_proportional = ratio.iloc[0] > 0 and np.allclose(ratio, ratio.iloc[0], rtol=1e-5, atol=0)
    # A weight is proportional to a dose per kg, but differs between most subjects.
    is_rare = given[name].nunique() > min(MAX_LEVELS, given["subject"].nunique() / 2)
    is_same = bool((ratio == 1).all())
    return is_same or (is_proportional and given["AMT"].nunique() > 1 and not is_rare)


def _follows_time(records: pd.DataFrame, name: str) -> bool:
    if _CLOCK.fullmatch(name) or "TIME" not in records:
        return bool(_CLOCK.fullmatch(name))
    steps = records[[name, "TIME"]].groupby(periods(records)).diff().query("TIME > 0")
    pace = steps[name] / steps["TIME"]
    return bool(pace.median() > 0 and np.isclose(pace, pace.median(), rtol=0.02).mean() > _MOST)
