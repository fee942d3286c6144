"""The doses that were studied: their sizes, their number and how fast they followed each other."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pkvpc.model.doses import additional_doses, is_dose, periods
from pkvpc.nonmem.dataset.events import item
from pkvpc.stats.bins import Floats

FEWEST_REPEATED = 3  # two doses may be those of a crossover
_MOST_ADDL = 60  # more doses of one series add nothing to its size or rate
_NEARLY, _ON_TIME = 0.75, 0.1  # fractions of a span, which allow for actual dosing times


@dataclass(frozen=True, eq=False)
class ObservedDoses:
    """The doses into one compartment that some observation followed.

    Attributes
    ----------
    amounts
        The amount of each administration, indexed by subject.
    most_doses
        The most doses that a subject had without a reset. It is infinite with a steady state.
    highest_rate
        The highest sustained amount per unit of time, or NaN if no dose was repeated.
    span
        The time over which doses are added up for a rate: a day, or the usual interval if longer.
    """

    amounts: pd.Series
    most_doses: float
    highest_rate: float
    span: float


def observed_doses(
    records: pd.DataFrame, default_compartment: int, day: float
) -> dict[int, ObservedDoses]:
    """Describe the doses into each compartment. `day` is a day in the unit of TIME, or else 0."""
    events = item(records, ["subject", "TIME", "AMT", "RATE", "CMT", "II", "SS", "ADDL", "EVID"])
    events = events.assign(period=periods(records), ADDL=events["ADDL"].clip(upper=_MOST_ADDL))
    further = additional_doses(events)
    implied = events.iloc[further["record"]].assign(TIME=further["TIME"].to_numpy(), SS=0)
    doses = pd.concat([events[is_dose(events)], implied], ignore_index=True)
    last_sample = events[records["MDV"] == 0].groupby("period")["TIME"].max()
    doses = doses[doses["TIME"] <= doses["period"].map(last_sample)]
    doses = doses[(doses["AMT"] > 0) | ((doses["SS"] > 0) & (doses["RATE"] > 0))]
    compartments = doses["CMT"].replace(0, default_compartment)
    return {int(number): _described(rows, day) for number, rows in doses.groupby(compartments)}


def sustained_rate(times: Floats, amounts: Floats, span: float) -> Floats:
    """Return the highest amount per unit of time that a course keeps up, or NaN for one dose.

    `amounts` has the shape (subjects, times). Doses are added up over about `span`. The median of
    three successive rates is taken, so that one loading dose or one early dose does not count.

    >>> twice_daily = np.arange(0.0, 120, 12)
    >>> 24 * sustained_rate(twice_daily, np.array([[400.0] + [120.0] * 9]), 24)
    array([240.])
    """
    if len(times) < 2:
        return np.full(len(amounts), np.nan)
    first = np.arange(len(times))
    nearest = np.searchsorted((times[1:] + times[:-1]) / 2, times + span)
    after = np.max([nearest, np.searchsorted(times, times + _NEARLY * span), first + 1], axis=0)
    first, after = first[after < len(times)], after[after < len(times)]
    if not len(first):  # the whole course is shorter than the span
        return amounts.sum(axis=1) / span
    totals = np.pad(amounts.cumsum(axis=1), ((0, 0), (1, 0)))
    lengths = times[after] - times[first]
    lengths = np.where(np.abs(lengths - span) < _ON_TIME * span, span, lengths)
    rates = (totals[:, after] - totals[:, first]) / lengths
    if len(first) < FEWEST_REPEATED:
        return rates.min(axis=1)
    return np.median([rates[:, :-2], rates[:, 1:-1], rates[:, 2:]], axis=0).max(axis=1)


def _described(doses: pd.DataFrame, day: float) -> ObservedDoses:
    """Summarise the `doses` into one compartment, which include those of ADDL."""
    steady = doses[doses["SS"] > 0]
    steady_rates = (steady["AMT"] / steady["II"]).where(steady["AMT"] > 0, steady["RATE"])
    # A dose with SS = 2 adds its steady state to that of the doses before it.
    together = [steady["period"], (steady["SS"] != 2).cumsum()]
    rates = list(steady_rates.groupby(together).sum())
    given = doses[doses["AMT"] > 0].groupby(["period", "TIME", "subject"])["AMT"].sum()
    given = given.reset_index()
    courses = given.groupby("period")
    in_series = given[courses["AMT"].transform("size") >= FEWEST_REPEATED]
    repeated = in_series.groupby("period")
    intervals = pd.concat([repeated["TIME"].diff(), steady["II"][steady["II"] > 0]])
    span = float(np.fmax(day, intervals.median()))
    values = in_series[["TIME", "AMT"]].to_numpy()
    distinct = {values[rows].tobytes(): values[rows].T for rows in repeated.indices.values()}
    rates += [sustained_rate(times, amounts[None], span)[0] for times, amounts in distinct.values()]
    most = np.inf if len(steady) else courses.size().max()
    return ObservedDoses(given.set_index("subject")["AMT"], most, max(rates, default=np.nan), span)
