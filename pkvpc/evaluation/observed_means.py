"""Mean and individual profiles of the observations, before any model."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pkvpc.errors import DataError
from pkvpc.evaluation.data_overview import study_day
from pkvpc.evaluation.groups import MAX_GROUPS, groups, titled
from pkvpc.evaluation.observed_subjects import per_dose
from pkvpc.evaluation.sampling import NominalTimes, all_assays, follows_doses, visit_times
from pkvpc.formatting import plain, with_unit
from pkvpc.run.data_only import DataRun
from pkvpc.run.endpoints import Endpoint

_FEWEST = 3  # samples in a mean
_MOST_PANELS = 12


@dataclass(frozen=True, eq=False)
class MeanProfiles:
    """The mean observation at each visit, by dose group.

    Attributes
    ----------
    points
        The `mean` of `n` samples at time `x`, with one standard error to its `lower` and `upper`
        side, by `panel` and `group`.
    """

    points: pd.DataFrame
    x_label: str
    y_label: str
    group_label: str


def mean_profiles(
    run: DataRun, endpoint: Endpoint, nominal: NominalTimes | None, *, normalised: bool = False
) -> MeanProfiles:
    """Average an endpoint's samples by visit and dose group, with BLQ samples as 0.

    A drug's concentration is against the time after dose, with a panel for each study and dosing
    occasion, and may be `normalised` by the last dose. Anything else is against time. A mean needs
    three samples, of which at least half are quantified.
    """
    frame, by, settings = all_assays(run, endpoint), groups(run), run.settings
    is_drug = follows_doses(frame)
    if is_drug:
        frame = frame[frame["amount"] > 0]
    clock = "TAD" if is_drug else "TIME"
    x = frame["TAD"].clip(lower=0) if is_drug else frame["TIME"]
    planned = _planned(run, frame, nominal, clock)
    study, dose = _study_and_dose(by)
    group = (
        frame["subject"].map(dose)
        if dose is not None
        else pd.Series("All subjects", frame.index, dtype="category")
    )
    group_label = str(dose.name) if dose is not None else ""
    if is_drug and 1 < frame["amount"].nunique() <= MAX_GROUPS and settings.group_by is None:
        amounts = np.sort(frame["amount"].unique())
        group = (
            frame["amount"]
            .astype(pd.CategoricalDtype(amounts))
            .cat.rename_categories([plain(float(a)) for a in amounts])
        )
        group_label = with_unit("Dose", settings.column("AMT").unit)
    parts = [_occasions(run, frame)] if is_drug else []
    if (
        study is not None
        and study.nunique() * max([p.nunique() for p in parts] or [1]) <= _MOST_PANELS
    ):
        parts.insert(0, frame["subject"].map(titled(study)))
    y = frame["value"].fillna(0) / (frame["amount"] if normalised else 1)
    rows = pd.DataFrame(
        {"panel": _joined(parts, frame.index), "group": group, "y": y, "blq": frame["blq"]}
    )
    rows["x"] = (
        planned
        if planned is not None
        else x.groupby(rows["panel"], observed=True).transform(visit_times)
    )
    points = rows.groupby(["panel", "group", "x"], observed=True).agg(
        n=("y", "size"), mean=("y", "mean"), se=("y", "sem"), blq=("blq", "mean")
    )
    points = points[(points["n"] >= _FEWEST) & (points["blq"] <= 0.5)].reset_index()
    if points.empty:
        raise DataError(
            f"No dose group had {_FEWEST} samples at a common time.",
            remedy="See the individual profiles.",
        )
    points = points.assign(lower=points["mean"] - points["se"], upper=points["mean"] + points["se"])
    for name in ("panel", "group"):
        points[name] = points[name].cat.remove_unused_categories()
    label = settings.column_label(clock)
    return MeanProfiles(
        points.drop(columns=["se", "blq"]),
        label if planned is None else f"Nominal {label[0].lower()}{label[1:]}",
        per_dose(run, endpoint).axis_label if normalised else endpoint.axis_label,
        group_label,
    )


def _planned(
    run: DataRun, frame: pd.DataFrame, nominal: NominalTimes | None, clock: str
) -> pd.Series | None:
    """Return the samples' planned times on the `clock`, if nearly all have one."""
    if nominal is None:
        return None
    written = frame["line"].map(run.dataset.rows[nominal.column])
    planned = nominal.frame["nominal"].reindex(frame.index).mask(frame.index < 0, written)
    is_same_clock = nominal.clock == clock or np.allclose(frame["TIME"], frame["TAD"])
    # A trough is often planned as time 0 of the next dose.
    is_far = (planned - frame[clock]).abs() > 0.5 * frame[clock].abs() + 1
    if not is_same_clock or (planned.isna() | is_far).mean() > 0.02:
        return None
    return planned.clip(lower=0) if clock == "TAD" else planned


def _study_and_dose(by: pd.DataFrame) -> tuple[pd.Series | None, pd.Series | None]:
    """Return the grouping for the panels, and the one for the colours."""
    columns = [by[name] for name in by]
    return (columns[0] if len(columns) > 1 else None), (columns[-1] if columns else None)


def _occasions(run: DataRun, frame: pd.DataFrame) -> pd.Series:
    """Name the dose that each sample follows: the first, one of a well-sampled day, or another."""
    day = study_day(run, frame["dose_day"])
    is_later = (frame["dose_number"] > 1) & ~frame["is_steady"]
    per_dose = frame[is_later].groupby([day, "period"]).size().groupby(level=0).median()
    share = day[is_later].value_counts(normalize=True)
    rich = sorted(share.index[(share >= 0.2) & (per_dose.reindex(share.index) >= 3)])
    others = "other doses" if rich else "later doses"
    names = ["first dose", *(f"day {each:.0f}" for each in rich), others, "steady state"]
    named = day.map(dict(zip(rich, names[1:], strict=False))).astype(object).fillna(others)
    named = named.where(is_later, "first dose").mask(frame["is_steady"], "steady state")
    return named.astype(pd.CategoricalDtype(names)).cat.remove_unused_categories()


def _joined(parts: list[pd.Series], index: pd.Index) -> pd.Series:
    """Join the groupings that vary into one title for each sample's panel."""
    if not (parts := [part for part in parts if part.nunique() > 1]):
        return pd.Series("All subjects", index, dtype="category")
    panels = pd.Series(0, index).groupby(parts, observed=True)
    titles = [", ".join(map(str, key)) for key, _ in panels]
    codes = panels.ngroup().fillna(-1).astype(int)
    return pd.Series(
        pd.Categorical.from_codes(codes, [t[0].upper() + t[1:] for t in titles]), index
    )
