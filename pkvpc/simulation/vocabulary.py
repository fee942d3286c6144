"""Regimens and times in words, with the units that the settings declare."""

from collections.abc import Iterable
from dataclasses import dataclass

from pkvpc.formatting import counted, in_sentence, listed, plain
from pkvpc.model.units import hours_in
from pkvpc.nonmem.structure import Structure
from pkvpc.run.run import Run
from pkvpc.settings.schema import Settings
from pkvpc.settings.trial import Dosing

_DAY, _WEEK = 24, 168  # hours
_FREQUENCIES: dict[float, str] = {
    6: "four times daily",
    8: "three times daily",
    12: "twice daily",
    _DAY: "once daily",
    _WEEK: "once weekly",
}


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The labels, units and compartments in which to describe a simulation of a run's model."""

    settings: Settings
    structure: Structure

    @property
    def time(self) -> str | None:
        """The unit of time, if it is declared."""
        return self.settings.column("TIME").unit

    @property
    def dose(self) -> str | None:
        """The unit of doses, if it is declared."""
        return self.settings.column("AMT").unit

    @property
    def day(self) -> float | None:
        """The length of a day in the unit of time, if that is declared."""
        hours = hours_in(self.time)
        return _DAY / hours if hours else None

    def duration(self, length: float) -> str:
        """A length of time: "12 h", or "12 time units" if the unit is not declared."""
        return (
            f"{plain(float(length))} {self.time or ('time unit' if length == 1 else 'time units')}"
        )

    def moment(self, time: float) -> str:
        """A point in time: "12 h", or "time 12"."""
        return self.times([time])

    def times(self, times: Iterable[float], conjunction: str = "and") -> str:
        """Several points in time: "1, 2 and 4 h", or "time 1, 2 and 4"."""
        text = listed((plain(float(time)) for time in times), conjunction)
        return f"{text} {self.time}" if self.time else f"time {text}"

    def period(self, start: float, end: float) -> str:
        """An interval of time: "from 0 to 24 h"."""
        return f"from {self.times([start, end], 'to')}"

    def dosing(self, part: Dosing, compartment: int, *, has_modelled_rate: bool = False) -> str:
        """A series of doses into a compartment, as in "200 mg once daily for 14 days"."""
        amount, loading = self.amount(part.amount, part.per), part.loading
        if part.doses > 1 and part.every:
            words = [f"{amount} {self._schedule(part.every, part.doses)}"]
        else:
            words = [f"{'one dose' if part.cycles > 1 else 'single dose'} of {amount}"]
        if part.cap:
            words.append(f"at most {self.amount(part.cap, None)} per dose")
        if loading is not None:
            cap = part.loading_cap or part.cap
            limit = f" (at most {self.amount(cap, None)})" if cap else ""
            words.append(f"with a first dose of {self.amount(loading, part.per)}{limit}")
        if part.duration:
            words.append(f"infused over {self.duration(part.duration)}")
        if has_modelled_rate:
            words.append("with modelled zero-order input")
        if compartment and (part.compartment or compartment != self.structure.default_dose):
            words.append(f"into {self.compartment(compartment)}")
        if part.cycles > 1 and part.cycle_length:
            words.append(f"in each of {part.cycles} cycles of {self._length(part.cycle_length)}")
        if part.start:
            words.append(f"starting at {self.moment(part.start)}")
        return ", ".join(words)

    def frequency(self, every: float) -> str:
        """A dosing interval: "twice daily", "every 3 weeks" or "every 5 h"."""
        hours = self._hours(every)
        if hours in _FREQUENCIES:
            return _FREQUENCIES[hours]
        if hours % _WEEK == 0:
            return f"every {counted(int(hours // _WEEK), 'week')}"
        return f"every {self._length(every)}"

    def amount(self, amount: float, per: str | None) -> str:
        """A dose, which may be `per` unit of a covariate: "200 mg" or "2 mg/kg"."""
        text = f"{plain(amount)} {self.dose or 'dose units'}"
        if not per:
            return text
        column = self.settings.column(per)
        if self.dose and column.unit and "/" not in column.unit:
            return f"{text}/{column.unit}"
        return f"{text} per unit of {in_sentence(column.label or per)}"

    def _schedule(self, every: float, doses: int) -> str:
        """The frequency, and the length of treatment in days or weeks or else in doses."""
        hours = self._hours(every)
        if hours in _FREQUENCIES and self._hours(every * doses) % _DAY == 0:
            days = int(self._hours(every * doses) // _DAY)
            length = counted(doses, "week") if hours == _WEEK else counted(days, "day")
            return f"{_FREQUENCIES[hours]} for {length}"
        return f"{self.frequency(every)} for {counted(doses, 'dose')}"

    def _length(self, length: float) -> str:
        hours = self._hours(length)
        return counted(int(hours // _DAY), "day") if hours % _DAY == 0 else self.duration(length)

    def _hours(self, length: float) -> float:
        """A length of time in hours; NaN if the unit of time is not known."""
        hours = hours_in(self.time)
        return round(length * hours, 6) if hours else float("nan")

    def compartment(self, number: int) -> str:
        """A compartment: "the depot compartment", or "compartment 3"."""
        names = {each.number: each.name for each in self.structure.compartments}
        is_known = names.get(number) in ("DEPOT", "CENTRAL")
        return f"the {names[number].lower()} compartment" if is_known else f"compartment {number}"


def vocabulary(run: Run) -> Vocabulary:
    """The vocabulary of a run."""
    return Vocabulary(run.settings, run.model.structure)
