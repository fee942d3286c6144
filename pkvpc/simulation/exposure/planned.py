"""Each subject's exposure under the regimen that was planned for them, or under another."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from pkvpc.errors import DataError
from pkvpc.evaluation.studies import studies
from pkvpc.formatting import plain, rounded, with_unit
from pkvpc.run.maintenance_regimens import FEWEST_ALIKE, maintenance_regimens
from pkvpc.run.memo import once_per_run
from pkvpc.run.regimens import given_doses
from pkvpc.run.roles.columns import column_roles
from pkvpc.run.run import Run
from pkvpc.simulation.exposure.courses import STEADY, Courses
from pkvpc.simulation.exposure.exposures import individual_profiles, of_occasions
from pkvpc.simulation.exposure.items import values_at
from pkvpc.simulation.exposure.profiles import measures
from pkvpc.simulation.exposure.setup import ExposureSetup
from pkvpc.simulation.vocabulary import vocabulary

METRICS = ("auc", "cavg", "cmax", "ctrough")
_TIMES = 100
_AT_ONCE = 1000  # subjects, which bounds the memory
_RARE = 0.1  # an interval that fewer of the subjects had is not the one to which AUCs are scaled


@once_per_run
def planned_regimens(run: Run) -> pd.DataFrame:
    """Return the `maintenance_regimens` of a run's subjects, each compared within their study.

    A column of the dosing that divides the subjects at their first dose, such as a daily dose or a
    flag of single doses, sets its groups apart too.
    """
    records, roles = run.dataset.records, column_roles(run)
    first = given_doses(records).groupby("subject").first()
    arms = [first["line"].map(studies(run).cat.codes).fillna(-1)]
    for name in first.columns.intersection(list(roles)):
        if roles[name].dosing and first[name].value_counts().min() >= FEWEST_ALIKE:
            arms.append(first[name])
    return maintenance_regimens(records, first.groupby(arms).ngroup())


@dataclass(frozen=True, eq=False)
class PlannedExposure:
    """One of the `METRICS` of exposure, for the subjects who have `regimens`.

    Those are rows of `planned_regimens`. The covariates are those at the first dose.
    """

    setup: ExposureSetup
    metric: str
    regimens: pd.DataFrame

    @cached_property
    def span(self) -> float:
        """The longest of the common intervals, to which AUCs are scaled; infinite if none."""
        intervals = self.regimens["interval"]
        shares = intervals[np.isfinite(intervals)].value_counts(normalize=True)
        return (
            float(shares.index[shares >= min(_RARE, shares.max())].max()) if len(shares) else np.inf
        )

    @property
    def name(self) -> str:
        """The metric's short name, such as ``AUCss``."""
        if np.isinf(self.span):
            return {"auc": "AUCinf", "cmax": "Cmax", "ctrough": "Cend"}[self.metric]
        name = {"auc": "AUC", "cavg": "Cavg", "cmax": "Cmax", "ctrough": "Ctrough"}[self.metric]
        return name if self._horizon else name + ("ss" if self.metric == "auc" else ",ss")

    @property
    def unit(self) -> str:
        names = measures(self.setup.run, self.setup.dosed.endpoint, pd.Series([STEADY]))
        return names["auc" if self.metric == "auc" else "cmax"][1]

    @property
    def definition(self) -> str:
        """The metric in words, which follow "The exposure was"."""
        words, is_single = vocabulary(self.setup.run), np.isinf(self.regimens["interval"])
        end = words.duration(self._follow_up)
        single, repeated = {
            "auc": ("AUC to infinity", f"AUC over {words.duration(self.span)}"),
            "cavg": ("", "average concentration"),
            "cmax": ("maximum concentration",) * 2,
            "ctrough": (f"concentration at {end}", "trough concentration"),
        }[self.metric]
        if is_single.all():
            return f"the {single} after the subject's first dose ({self.name})"
        when = "at steady state"
        if self._horizon:
            when = f"after {words.duration(self._horizon)} of dosing"
        text = f"the {with_unit(f'{repeated} {when}', self.name)}"
        text += " under the subject's first maintenance dose and interval"
        return text + (f", or the {single} after a single dose" if is_single.any() else "")

    @property
    def notes(self) -> list[str]:
        """Sentences on the assumptions behind the exposures."""
        setup, intervals = self.setup, self.regimens["interval"]
        notes = setup.notes
        if self.metric == "auc" and intervals[np.isfinite(intervals)].nunique() > 1:
            span = vocabulary(setup.run).duration(self.span)
            notes.append(f"AUCs over other dosing intervals were scaled to {span}.")
        if of_occasions(setup.run):
            notes.append("Interoccasion random effects were set to zero.")
        return notes + [f"{name} was held at {plain(x)}." for name, x in self._held.items()]

    def own(self) -> pd.Series:
        """Compute each subject's exposure under their own regimen; NaN where there is none."""
        if self.metric in ("cmax", "ctrough") and self.regimens["cycle"].any():
            raise DataError(
                "The doses repeat in a pattern of unequal amounts or intervals, which has no one "
                "peak or trough.",
                remedy="Set `exposure` to `auc` or `cavg`, or give `dose` and `interval`.",
            )
        key = (
            PlannedExposure.own,
            self.metric,
            self.regimens.to_numpy(float).tobytes(),
            *self.regimens.index,
        )
        return self.setup.run.memo.get(key, lambda: self.under(self.regimens))

    def under(self, regimens: pd.DataFrame) -> pd.Series:
        """Compute the exposures under `regimens`, whose amounts and intervals may be new."""
        if self.metric == "cavg" and np.isinf(regimens["interval"]).any():
            raise DataError(
                "A single dose has no average concentration.", remedy="Set `exposure` to `auc`."
            )
        starts = range(0, len(regimens), _AT_ONCE)
        return pd.concat([self._measure(regimens.iloc[at : at + _AT_ONCE]) for at in starts])

    def _measure(self, regimens: pd.DataFrame) -> pd.Series:
        """Solve the subjects' profiles, and compute the metric. An AUC is scaled to `span`."""
        values, intervals = self.setup.values, regimens["interval"].to_numpy()
        profiles = individual_profiles(self.setup, self._courses(regimens), regimens.index)
        found = profiles.exposures([values], n=_TIMES).set_axis(regimens.index)
        if self.metric == "cavg":
            return found["auc"] / intervals
        if self.metric != "auc":
            return found[self.metric]
        is_single = np.isinf(intervals)
        auc = found["auc"].to_numpy().copy()
        if np.isfinite(self.span):
            auc[~is_single] *= self.span / intervals[~is_single]
        if len(once := np.flatnonzero(is_single)):
            auc[once] += profiles.take(once).later_auc(values, found["cmax"].to_numpy()[once])
        return pd.Series(auc, regimens.index)

    def _courses(self, regimens: pd.DataFrame) -> Courses:
        """Build each subject's course from the dose record that their regimen points to."""
        setup, run = self.setup, self.setup.run
        numbers, occasions = pd.factorize(regimens["occasion"])
        is_single = np.isinf(regimens["interval"])
        n_doses = np.maximum((self._horizon / regimens["interval"]).round(), 1)
        plans = regimens[["start"]].assign(
            interval=regimens["interval"].mask(is_single, self._follow_up),
            n_doses=n_doses.where(is_single | bool(self._horizon), STEADY),
        )
        courses = setup.dosed.courses(pd.DataFrame({"occasion": occasions})).take(numbers)
        doses = courses.doses
        is_alike = doses["CMT"] == doses["CMT"].groupby(level=0).transform("first")
        given = (doses["AMT"] * is_alike).groupby(level=0).sum().to_numpy()
        own = [name for name in courses.items if name not in setup.items.of_dose]
        at_start = values_at(run, own, pd.Index(regimens["first"])).assign(**self._held)
        courses = replace(courses, plans=plans.reset_index()).with_items(at_start)
        courses = courses.scaled(regimens["amount"].to_numpy() / given)
        derived = courses.dosing_items(run.model.structure.default_dose)
        is_new = ~np.isclose(regimens["amount"], given, rtol=0.05)
        if len(unknown := derived.columns[derived[is_new].isna().any()]):
            name = unknown[0]
            raise DataError(
                f"{name} {setup.items.of_dose[name].words}, and the data do not show which value "
                "it has under each regimen.",
                remedy=f"If it describes subjects, set `columns.{name}.role` to `covariate`.",
            )
        return courses.with_items(derived.fillna(courses.items))

    @property
    def _held(self) -> dict[str, float]:
        """The items that keep time, and that ``dosing.reference`` holds at one value."""
        roles, reference = column_roles(self.setup.run), self.setup.options.reference
        return {n: reference[n] for n in self.setup.items.held if roles[n].kind == "time"}

    @property
    def _follow_up(self) -> float:
        """The time over which the profile of a single dose is searched for its peak."""
        return float(self.setup.dosed.common.plans["interval"].iloc[0])

    @property
    def _horizon(self) -> float:
        """The one length of dosing that stands in for a steady state, or 0 if there is one."""
        plan = self.setup.dosed.common.plans.iloc[0]
        if not self.setup.dosed.why_not_steady or plan["n_doses"] == STEADY:
            return 0
        return rounded(float(plan["interval"] * plan["n_doses"]), 6)
