"""Choose the regimen at which exposures are compared, and describe regimens in words."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from pkvpc.engine.compiler.statements import mentioned
from pkvpc.engine.engine import Engine
from pkvpc.errors import DataError, SettingsError
from pkvpc.formatting import listed, plain, rounded
from pkvpc.nonmem.inputs import RESERVED
from pkvpc.run.endpoints import Endpoint
from pkvpc.run.regimens import given_doses, main_regimens
from pkvpc.run.restored_blq import dropped_blq, restored_records, with_tabled_columns
from pkvpc.run.roles.columns import baseline
from pkvpc.run.run import Run
from pkvpc.settings.dosing import DosingOptions
from pkvpc.simulation.exposure.courses import STEADY, Courses
from pkvpc.simulation.exposure.items import ModelItems, typical_record, values_at
from pkvpc.simulation.vocabulary import vocabulary

NO_STEADY_STATE = "the search for one fails in this model"
_MOST_DEFAULT_DOSES = 50  # the most doses given by default in place of a steady state
_OF_TIME = {"TIME", "T", "DOSTIM", "TSTATE"}
_COMMON = 0.1  # the fraction of subjects from which an amount or repeated dosing is typical


@dataclass(frozen=True, eq=False)
class DosedSubjects:
    """The dosed subjects with samples of an `endpoint`, and the regimens to simulate for them.

    Each subject has a usual regimen. All are also compared at one common regimen, which `options`
    sets or which is the study's commonest. If `why_not_steady` gives a reason, a number of repeated
    doses stands in for steady state.
    """

    run: Run
    engine: Engine
    endpoint: Endpoint
    items: ModelItems
    options: DosingOptions
    why_not_steady: str = ""

    @cached_property
    def usual(self) -> pd.DataFrame:
        """Each subject's most frequent dose, with its route and interval, indexed by subject."""
        records = self.run.dataset.records
        usual = main_regimens(records)
        usual = usual[usual.index.isin(records.loc[self.endpoint.rows, "subject"])]
        if usual.empty:
            cause = f"No subject with samples of {self.endpoint.title} was dosed."
            raise DataError(cause, remedy="An exposure needs a dose.")
        return usual

    @cached_property
    def same_route(self) -> pd.DataFrame:
        """The rows of `usual` for the subjects who were dosed by the common regimen's route."""
        usual, wanted = self.usual, self.options.compartment
        if wanted is not None:
            default = self.run.model.structure.default_dose
            into = usual["CMT"].replace(0, default)
            if wanted not in into.to_numpy():
                raise SettingsError(
                    f"`dosing.compartment` is {wanted}, where no subject's usual dose goes.",
                    remedy=f"Choose {listed(map(plain, sorted(set(into))), 'or')}.",
                )
            usual = usual[into == wanted]
        return usual[usual["route"] == usual["route"].mode()[0]]

    @cached_property
    def usual_courses(self) -> Courses:
        """One course per subject at that subject's usual dose.

        A single dose is followed for as long as the common regimen's interval.
        """
        usual, common = self.usual, self.common.plans.iloc[0]
        n_doses = usual["interval"].map(usual.groupby("interval")["n_doses"].agg(self._n_doses))
        n_doses = n_doses.mask(usual["is_steady"] & self._may_reach_steady_state, STEADY).fillna(1)
        interval = usual["interval"].fillna(common["interval"])
        return self.courses(usual.assign(interval=interval, n_doses=n_doses))

    @cached_property
    def common(self) -> Courses:
        """The common regimen as one course, with the covariates of a similarly dosed subject.

        Its dose-derived items are provisional: `common_for` raises if they are not known.
        """
        options, like = self.options, self.same_route
        if like["interval"].notna().mean() >= _COMMON:
            like = like[like["interval"] == like["interval"].mode()[0]]
        else:
            like = like.assign(interval=np.nan)
        fractions = like["amount"].value_counts(normalize=True).sort_index(ascending=False)
        amount = (
            fractions.idxmax()
            if fractions.max() >= _COMMON
            else rounded(like["amount"].median(), 2)
        )
        if options.per and not options.amount:
            cause = f"`dosing.per` is {options.per}, but there is no amount per unit of it."
            raise SettingsError(cause, remedy="Give `dosing.amount` too.")
        amount = options.amount or amount
        distance = np.abs(np.log(like["amount"] / amount)) * (not options.per)
        nearest = like[distance <= distance.quantile(_COMMON)].sort_values(
            ["duration", "amount", "start"]
        )
        chosen = nearest.iloc[[len(nearest) // 2]]
        courses = self.courses(chosen.assign(**self._schedule(like)))
        courses = courses.scaled(amount / chosen["amount"].to_numpy())
        doses = courses.doses
        lasts = (doses["AMT"] / doses["RATE"]).where(doses["RATE"] > 0).map(rounded)
        if options.duration is not None:
            lasts = pd.Series(options.duration, doses.index)
        rate = (doses["AMT"] / lasts).replace(np.inf, 0).where(lasts.notna(), doses["RATE"])
        courses = replace(
            courses, doses=doses.assign(RATE=rate), plans=courses.plans.assign(amount=amount)
        )
        sizes = {name: [baseline(self.run, name).median()] for name in self._sizes}
        return self.following(courses.with_items(pd.DataFrame(sizes)))

    def common_for(self, covariates: pd.DataFrame) -> Courses:
        """Return the common regimen as one course for each row of `covariates`.

        Dose-derived items are computed unless `covariates` sets them. Raise if the data do not show
        the value of one under this regimen.
        """
        courses = self.common.take(np.zeros(len(covariates), dtype=int)).with_items(covariates)
        if per := (self.options.per or "").upper():
            self.items.require_covariates([per], setting="per")
            courses = courses.scaled(courses.items[per].to_numpy())
        values = self._dosing_items(courses).drop(columns=covariates.columns, errors="ignore")
        for name in values:
            if values[name].isna().any():
                raise DataError(
                    f"{name} {self.items.of_dose[name].words}, and the data do not show which "
                    "value it has under the regimen at which exposures are compared.",
                    remedy=f"Give it as `dosing.reference.{name}`. If it describes subjects, set "
                    f"`columns.{name}.role` to `covariate`.",
                )
        return courses.with_items(values)

    def following(self, courses: Courses) -> Courses:
        """Recompute the courses' dose-derived items, keeping the old value where none is known."""
        return courses.with_items(self._dosing_items(courses).fillna(courses.items))

    def _dosing_items(self, courses: Courses) -> pd.DataFrame:
        """Compute the dose-derived items of the courses, with NaN where they are unknown.

        An item without a rule gets the value of the subjects who had that regimen, if they agree.
        """
        sizes = courses.items[self._sizes]
        usual = {name: baseline(self.run, name).median() for name in sizes}
        known = courses.with_items(sizes.where(sizes > 0).fillna(usual))
        values = known.dosing_items(self.run.model.structure.default_dose)
        lacking = [name for name, function in self.items.of_dose.items() if not function.rules]
        if lacking and not self.options.per and self.options.duration is None:
            plan, same_route = courses.plans.iloc[0], self.same_route
            interval = plan["interval"] if plan["n_doses"] != 1 else 0
            is_same = (same_route["amount"] == plan["amount"]) & (
                same_route["interval"].fillna(0) == interval
            )
            observed = values_at(self.run, lacking, pd.Index(same_route.loc[is_same, "occasion"]))
            values = values.fillna(observed.min().where(observed.nunique() == 1))
        return values

    @property
    def _sizes(self) -> list[str]:
        """The body-size columns, such as weight, that the dose-derived items need."""
        return list(dict.fromkeys(n for each in self.items.of_dose.values() for n in each.sizes))

    def _schedule(self, like: pd.DataFrame) -> dict[str, float]:
        """Choose the common regimen's interval and number of doses, from the options or `like`."""
        interval, wanted = self.options.interval or like["interval"].iloc[0], self.options.doses
        if np.isnan(interval) and wanted not in (None, 1):
            cause = "The study has no repeated doses from which to take their interval."
            raise SettingsError(cause, remedy="Give `dosing.interval`.")
        if np.isnan(interval):
            return {"interval": self._follow_up, "n_doses": 1}
        if isinstance(wanted, int):
            return {"interval": interval, "n_doses": wanted}
        if self._may_reach_steady_state and like["is_steady"].any():
            return {"interval": interval, "n_doses": STEADY}
        if wanted and self.why_not_steady:
            raise DataError(
                f"There is no steady state to compute, because {self.why_not_steady}.",
                remedy="Give a number as `dosing.doses`.",
            )
        return {"interval": interval, "n_doses": self._n_doses(like["n_doses"])}

    @property
    def _may_reach_steady_state(self) -> bool:
        return self.why_not_steady != NO_STEADY_STATE

    def _n_doses(self, given: pd.Series) -> int:
        """Return `STEADY` or, without a steady state, the median number of doses `given`."""
        return min(round(given.median()), _MOST_DEFAULT_DOSES) if self.why_not_steady else STEADY

    @property
    def _follow_up(self) -> float:
        """The median time after dose of the subjects' last samples, dropped BLQ ones included."""
        run = self.run
        samples = run.records.loc[self.endpoint.rows]
        dropped = dropped_blq(run)
        if len(blq := dropped[dropped["endpoint"] == run.endpoints.index(self.endpoint)]):
            records = with_tabled_columns(run, restored_records(run, blq, neutral=pd.Index([])))
            samples = pd.concat([samples, records[records["line"].isin(blq.index)]])
        last = samples["TAD"].groupby(samples["subject"]).max().reindex(self.same_route.index)
        if not (span := last[last > 0].quantile(0.5, interpolation="higher")) > 0:
            raise DataError("No sample follows a dose.", remedy="Give `dosing.interval`.")
        return span if span % 1 == 0 else rounded(span, 2)

    def courses(self, plans: pd.DataFrame) -> Courses:
        """Build a course from each row of `plans`, using the real dose record that it points to."""
        records, endpoint = self.run.dataset.records, self.endpoint
        given = given_doses(records)
        numbers = pd.Series(range(len(plans)), plans["occasion"])
        doses = given[given["occasion"].isin(numbers.index)]
        names = dict.fromkeys([*self.items.covariates, *self.items.of_dose, *self._sizes])
        measured = endpoint.uncensored
        source = self.engine.program.source
        read = " ".join([*source.items, *source.levels.values()])
        columns = [name for name in given if name in RESERVED or name in read]
        sample = typical_record(self.run, records.loc[measured if len(measured) else endpoint.rows])
        # A logarithm of 0 is a fault only on an observation.
        sample["MDV"] = int("MDV" not in self.run.model.graph.leaves("data"))
        return Courses(
            doses[columns].assign(ADDL=0, EVID=1).set_axis(numbers[doses["occasion"]].to_numpy()),
            sample.reindex(columns).fillna(0),
            plans.reset_index(),
            values_at(self.run, names, numbers.index)
            .assign(**records.loc[numbers.index].filter(["ID"]))
            .reset_index(drop=True),
            self.items.of_dose,
        )


def why_not_steady(engine: Engine) -> str:
    """Return why the model's code rules out a steady state, or an empty string if it does not."""
    live = [term for term in engine.compiled.model.graph.terms if term.is_live]
    reads = {term.detail for term in live if term.operation in ("data", "state")}
    if reads & _OF_TIME or "MTIME" in mentioned(engine.program.source.statements):
        return "the code reads the time"
    if any(term.operation == "previous" for term in live):
        return "the code carries values from record to record"
    return ""


def schedule_in_words(run: Run, interval: float, n_doses: int) -> str:
    """Describe a dosing schedule, as in ``every 24 h, at steady state``."""
    span = with_time_unit(run, interval)
    if n_doses == 1:
        return f"once, over {span}"
    return f"every {span}, " + ("at steady state" if n_doses == STEADY else f"after dose {n_doses}")


def auc_label(run: Run, plans: pd.DataFrame) -> str:
    """Name the AUC of the `plans` with its interval, as in ``AUC0–8 h`` or ``AUCss,0–24 h``.

    The interval ends at ``t`` if it differs between the plans.
    """
    start = "AUCss,0" if (plans["n_doses"] == STEADY).all() else "AUC0"
    if plans["interval"].nunique() > 1:
        return f"{start}–t"
    return f"{start}–{plain(float(plans['interval'].iloc[0]))} {vocabulary(run).time or ''}".strip()


def amount_in_words(run: Run, amount: float) -> str:
    """Format an amount, with its unit if the settings give one."""
    return f"{plain(rounded(amount, 4))} {run.settings.column('AMT').unit or ''}".strip()


def route_in_words(run: Run, doses: pd.DataFrame, *, duration: bool = True) -> str:
    """Describe the route of one dose's records, as in ``into CENTRAL as an infusion of 0.5 h``."""
    structure = run.model.structure
    names = {each.number: each.name for each in structure.compartments}

    def way(amount: float, rate: float, cmt: float) -> str:
        into = f"into {names.get(int(cmt) or structure.default_dose, plain(cmt))}"
        if rate > 0:
            lasts = f" of {with_time_unit(run, rounded(amount / rate))}"
            return f"{into} as an infusion{lasts if duration else ''}"
        return f"{into} at the model's rate" if rate else into

    return listed(dict.fromkeys(way(*row) for row in doses[["AMT", "RATE", "CMT"]].to_numpy(float)))


def with_time_unit(run: Run, time: float) -> str:
    """Format a span of time with its unit, or with "time units" if the settings give none."""
    return vocabulary(run).duration(time)
