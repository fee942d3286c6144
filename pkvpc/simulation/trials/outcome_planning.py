"""Plan a trial's categories, counts and events, and refuse what could not be drawn rightly."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from pkvpc.engine.likelihoods.inversion import grid
from pkvpc.engine.likelihoods.probe import typical_and_drawn
from pkvpc.engine.likelihoods.recipe import DrawingRecipe
from pkvpc.model.doses import is_dose
from pkvpc.run.endpoints import Endpoint
from pkvpc.run.likelihoods import simulator_for
from pkvpc.settings.trial import Trial
from pkvpc.simulation.trials.cohort import Cohort
from pkvpc.simulation.trials.outcome_coding import OutcomeCoding
from pkvpc.simulation.trials.outcome_plan import EventMeasure, OutcomePlan
from pkvpc.simulation.trials.outcome_records import outcome_records
from pkvpc.simulation.trials.protocol import StudyProtocol

_TESTED = np.r_[0, 1e-13, np.linspace(0, 1, 201)[1:]]  # fractions of the follow-up
_FEWEST_TIMES = 17  # evenly spaced, for the subjects who are unlike those of the pilot
_NOISE = 1e-3  # in the log of the survival function


def plan_outcomes(
    coding: OutcomeCoding, protocol: StudyProtocol[Trial], endpoints: Mapping[str, Endpoint | None]
) -> OutcomePlan:
    """Describe how each measure is drawn. The events have no grid yet; see `with_grids`."""
    known, risks = coding.known, simulator_for(coding.run).study.risks
    numbers = {
        name: 0 if end is None or (end.likelihood and measure.variable) else coding.number(end)
        for (name, measure), end in zip(
            protocol.study.measures.items(), endpoints.values(), strict=True
        )
    }
    discrete = {
        name: replace(known.discrete[n], observed=np.zeros(0))
        for name, n in numbers.items()
        if n in known.discrete
    }
    events = {
        name: EventMeasure(
            repeated=risk.events.repeated,
            restarts=risk.events.restarts,
            interval=risk.events.since is not None,
            ends_study=risk.ends_study,
            seen_at_event=risk.seen_at_event,
        )
        for name, n in numbers.items()
        if (risk := risks.get(n))
    }
    outcomes = OutcomePlan(DrawingRecipe.of(known), numbers, discrete, events)
    _check_history(coding, protocol, outcomes)
    if events:
        _check_events(coding, protocol, outcomes)
    return outcomes


def with_grids(protocol: StudyProtocol[Trial], pilot: Cohort, outcomes: OutcomePlan) -> OutcomePlan:
    """Check each event's survival function on the `pilot` subjects, and choose its grid."""
    records, values, events = outcome_records(pilot, outcomes), pilot.plan.values[0], {}
    subjects = typical_and_drawn(records.engine, values, len(pilot.arm))
    for name, measure in outcomes.events.items():
        line, end = records.survival(name, values), records.follow_up(name)
        logs = line.logs(end[:, None] * _TESTED, subjects[0])
        starts = (np.abs(logs[:, :2]) < _NOISE).any(axis=1)
        if not (starts.all() and (np.diff(np.exp(logs[:, 1:])) < _NOISE).all()):
            raise protocol.error(
                f"measures.{name}",
                "is an event, but on the trial's records Y does not fall steadily from 1",
                "Give the items of a record without an event under its `set`, and check that no "
                "dose goes into the hazard's compartment.",
            )
        slots = pilot.plan.table.samples[name].ravel()
        longest = (pilot.plan.table.slots["time"] + pilot.plan.table.slots["late"])[:, slots].max()
        runs_on = measure.repeated and not measure.restarts
        times = grid(line, np.zeros(len(end)), end, subjects, runs_on).max(axis=0)
        times = np.union1d(times, np.linspace(0, longest, _FEWEST_TIMES))
        events[name] = replace(measure, grid=tuple(times.tolist()))
    return replace(outcomes, events=events)


def _check_history(
    coding: OutcomeCoding, protocol: StudyProtocol[Trial], outcomes: OutcomePlan
) -> None:
    """Raise if the code reads earlier outcomes, and the trial would not give it the right ones."""
    known, numbers = coding.known, list(outcomes.numbers.values())
    for name, number in outcomes.numbers.items():
        if numbers.count(number) > 1 and (name in outcomes.discrete or name in outcomes.events):
            remedy = "Keep one, with all its times."
            raise protocol.error(f"measures.{name}", "has the endpoint of another measure", remedy)
    if not known.probe.parts.has_memory:
        return
    if variables := [name for name, number in outcomes.numbers.items() if not number]:
        remedy = "The model reads earlier outcomes, and would take its records for such."
        raise protocol.error(f"measures.{variables[0]}.variable", "cannot be measured", remedy)
    if unmeasured := {*known.continuous, *known.discrete} - {*numbers}:
        lacking = known.endpoints[min(unmeasured) - 1].name
        raise protocol.error(
            "measures",
            f"lack {lacking}, whose earlier values the model may read",
            "Add it as a measure, with the visits at which it is recorded.",
        )


def _check_events(
    coding: OutcomeCoding, protocol: StudyProtocol[Trial], outcomes: OutcomePlan
) -> None:
    """Raise if the design does not suit the trial's time-to-event measures."""
    trial, run = protocol.study, coding.run
    has_compartments = bool(run.model.structure.compartments)
    for name, measure in outcomes.events.items():
        if trial.n_periods > 1:
            remedy = "Give each arm one regimen."
            raise protocol.error(f"measures.{name}", "is an event in a crossover", remedy)
        if not trial.times(name)[-1]:
            remedy = "End them at the end of follow-up."
            raise protocol.error(f"measures.{name}.times", "give no time at risk", remedy)
        changing = [
            n for n, each in trial.regimens.items() if each.also or each.loading is not None
        ]
        if measure.restarts and changing:
            cause = f"changes its dose, but the hazard of {name} starts anew at each event"
            raise protocol.error(f"regimens.{changing[0]}", cause, "Give one dose throughout.")
        if trial.adaptation and (measure.restarts or not has_compartments):
            cause = f"cannot change the hazard of {name}, which the model does not add up over time"
            raise protocol.error("adaptation", cause, "Leave it out.")
    if has_compartments and not is_dose(run.dataset.records).any():
        for name, regimen in trial.regimens.items():
            for key, part in regimen.by_key(name).items():
                if part.is_given and not part.compartment:
                    raise protocol.error(
                        f"{key}.amount",
                        f"has no compartment to go into, since {run.title} has no dose records",
                        "Give the items that the model reads under `set`, as in `{DOSE: 10}`.",
                    )
