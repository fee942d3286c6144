"""Checks event records as PREDPP does, and turns them into the arrays that the event loop reads."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from pkvpc.engine.compiler.program import Program
from pkvpc.engine.compiler.statements import assigned, has_effects, inputs
from pkvpc.engine.state import EVENT, SUBJECT, ZERO, Binding, SolverKind
from pkvpc.errors import DataError, PkvpcError, UnsupportedError
from pkvpc.nonmem.inputs import RESERVED

#: A column that marks the records on which rewritten code does not run ``$ERROR``.
SKIPPED = "#SKIPPED"
MAX_DOSES = 1_000_000  # the largest ADDL of one record
# Data items that the engine does not implement, with the value at which each has no effect.
_UNSUPPORTED_ITEMS = {"MRG_": 0, "RAW_": 0, "RPT_": 0, "XVID1": -1}
_OUTPUT = (100, 1000)  # other numbers of the output compartment
# What can differ between two calls of $PK with the same data items.
_MOVING = {"A", "DADT", "F", "EPS", "TSTATE", "DOSTIM", "MNOW", "MPAST", "MNEXT"}


@dataclass(frozen=True, eq=False)
class EventSchedule:
    """Event records as the arrays that the event loop reads.

    Attributes
    ----------
    events : shape (n_records,), of `EVENT`
        Each record's time, dose and compartments, and whether it calls ``$PK`` and ``$ERROR``.
    items : shape (n_records, n_items)
        The values of the data items that the code reads.
    bindings : shape (n_items,)
        For each item, whether ``$PK`` at a lagged or ADDL dose sees the dose record's value or the
        next record's.
    subjects : shape (n_subjects,), of `SUBJECT`
        Where each subject's records start and end, and the subject's random stream.
    owners : shape (n_subjects, n_etas)
        For an ETA of ``$LEVEL``, a negative number that identifies the subject's group; else 0.
    """

    events: np.ndarray
    items: np.ndarray
    bindings: np.ndarray
    subjects: np.ndarray
    owners: np.ndarray


class _RecordArrays:
    """Gives the columns of the records as arrays. An absent column is 0, as it is to NONMEM."""

    def __init__(self, frame: pd.DataFrame, file: Path | None) -> None:
        self.frame, self._file = frame, file
        subject = frame["subject"].to_numpy()
        self.is_first = np.r_[True, subject[1:] != subject[:-1]]
        self.firsts = np.flatnonzero(self.is_first)
        self.subject = np.cumsum(self.is_first) - 1
        self.position = np.arange(len(frame)) - self.firsts[self.subject]
        self.starts = self.is_first | np.isin(self["EVID"], (3, 4))

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self.frame:
            return np.zeros(len(self.frame))
        values = self.frame[name].to_numpy(dtype=float)
        values = np.nan_to_num(values) if name == "DV" else values  # text, such as <0.1
        self.refuse(~np.isfinite(values), f"{name} is not a number")
        return values

    def item(self, name: str) -> np.ndarray:
        """The value on each record of a data item, or of a counter such as NEWIND."""
        counters = {
            "NEWIND": np.where(self.is_first, np.minimum(self.subject, 1), 2),
            "NEWL2": self.is_first | (_changes(self["L2"]) if "L2" in self.frame else True),
            "A_0FLG": self.starts,
            "NIREC": self.subject + 1,
            "NDREC": self.position + 1,
            "LIREC": np.bincount(self.subject)[self.subject],
            "MDV": self["MDV"] % 100,
        }
        if name not in (*counters, *self.frame, "TIME"):
            raise DataError(
                f"The records have no {name}, which the model's code uses.",
                remedy="Add the column.",
                file=self._file,
            )
        return counters[name] if name in counters else self[name]

    def refuse(self, where: np.ndarray, cause: str, kind: type[PkvpcError] = DataError) -> None:
        """Raise an error of this `kind` at the first record marked in `where`, if any is."""
        if where.any():
            row = int(where.argmax())
            raise kind(
                f"On record {row + 1}, {cause}.",
                remedy="Simulate the model with NONMEM, and give pkvpc the tables."
                if kind is UnsupportedError
                else "Correct the record, and check that $INPUT names the columns in their order.",
                file=self._file,
                line=int(self.frame["line"].iloc[row]) if "line" in self.frame else None,
            )


def make_schedule(program: Program, frame: pd.DataFrame, file: Path | None) -> EventSchedule:
    """Turn the records in `frame` into the event loop's arrays, refusing any that PREDPP rejects.

    `file` is the data file to which the records' `line` column refers, for error messages.
    """
    if frame.empty:
        raise DataError("There are no records.", remedy="Give at least one.", file=file)
    records, names = _RecordArrays(frame, file), program.source.items
    for name in frame.columns.intersection(list(_UNSUPPORTED_ITEMS)):
        cause = f"{name} is used, which the engine lacks"
        records.refuse(records[name] != _UNSUPPORTED_ITEMS[name], cause, UnsupportedError)
    items = np.zeros((len(frame), len(names)))
    for column, name in enumerate(names):
        items[:, column] = records.item(name.upper().removeprefix("DOSREC(").removesuffix(")"))
    events = np.zeros(len(frame), dtype=EVENT)
    for name in ("observed", "switch_on", "switch_off", "column"):
        events[name] = -1
    events["number"] = np.arange(len(frame))
    events["time"], events["is_observation"] = records["TIME"], records["MDV"] % 100 == 0
    events["calls_error"] = (records["EVID"] == 0) | (program.source.calls["ERROR"] != 0)
    events["calls_error"] |= np.isin(records["CALL"] % 10, (1, 3))
    new_errors = records.item("NEWL2")
    events["errors"] = (count := np.cumsum(new_errors)) - count[records.firsts][records.subject]
    if program.method != SolverKind.NONE:
        _add_doses(events, records)
        _add_compartments(events, records, program)
        events["calls_pk"] = _calls_pk(records, program, items)
        _add_horizons(events, records, items[:, np.isin(names, program.solver_inputs)])
    bindings = np.array([_binding(name) for name in names], dtype=np.int64)
    return EventSchedule(
        events, items, bindings, _subjects(records, events), _level_groups(records, program)
    )


def rewritten_schedule(program: Program, frame: pd.DataFrame) -> EventSchedule:
    """The schedule for rewritten code, which leaves out ``$ERROR`` on the `SKIPPED` records."""
    schedule = make_schedule(program, frame, None)
    if SKIPPED in frame:
        schedule.events["calls_error"][frame[SKIPPED].to_numpy(dtype=bool)] = 0
    return schedule


def with_items(
    schedule: EventSchedule, program: Program, frame: pd.DataFrame, changed: Collection[str]
) -> EventSchedule:
    """Update `schedule` for records that differ from its own only in the `changed` data items.

    It is rebuilt in full only if those items can affect dosing or the compartment amounts.
    """
    blocks, names = program.source.blocks, program.source.items
    if not ((RESERVED - {"DV"}) | inputs(blocks["PK"] + blocks["DES"])).isdisjoint(changed):
        return make_schedule(program, frame, None)
    records, items = _RecordArrays(frame, None), schedule.items.copy()
    for name in set(names).intersection(changed):
        items[:, names.index(name)] = records.item(name)
    return replace(schedule, items=items)


def can_skip_error(program: Program, outputs: Collection[str]) -> bool:
    """Whether ``$ERROR`` or ``$PRED`` need not run on records whose `outputs` are not wanted.

    That is so if it sets no variable that a later record reads, and has no other side effect.
    """
    blocks, certain = program.source.blocks, {"F_FLAG"}
    read = inputs(blocks["ERROR"], certain) | inputs(blocks["PK"] + blocks["DES"])
    kept = (read | (set(outputs) - certain)) - set(program.source.items)
    return kept.isdisjoint(assigned(blocks["ERROR"])) and not has_effects(blocks["ERROR"])


def _changes(values: np.ndarray) -> np.ndarray:
    """Marks each value or row that differs from the one before, and the first."""
    differs = values[1:] != values[:-1]
    return np.r_[True, differs.any(axis=1) if differs.ndim > 1 else differs]


def _binding(name: str) -> Binding:
    is_dose_item = name in RESERVED - {"TIME"}
    return Binding.DOSE if is_dose_item or name.startswith("DOSREC(") else Binding.NEXT


def _add_doses(events: np.ndarray, records: _RecordArrays) -> None:
    """Check the dose items (AMT, RATE, II, SS, ADDL), and copy them into `events`."""
    evid, time = records["EVID"], events["time"]
    records.refuse(~np.isin(evid, range(5)), "EVID is not 0, 1, 2, 3 or 4")
    records.refuse(
        ~records.starts & (time < np.roll(time, 1)), "TIME is less than on the one before"
    )
    records.refuse(records["CONT"] != 0, "CONT is used, which the engine lacks", UnsupportedError)
    events["starts"], events["doses"] = records.starts, np.isin(evid, (1, 4))
    records.refuse(
        (records["AMT"] != 0) & (events["doses"] == 0), "AMT is given, but EVID is not 1 or 4"
    )
    amount, rate, interval, steady, additional = (
        records[name] * events["doses"] for name in ("AMT", "RATE", "II", "SS", "ADDL")
    )
    cause = "a negative ADDL asks for an empirical steady state, which the engine lacks"
    records.refuse(additional < 0, cause, UnsupportedError)
    records.refuse(additional > MAX_DOSES, f"ADDL is over {MAX_DOSES:,}")
    records.refuse(amount < 0, "AMT is negative")
    records.refuse((rate < 0) & ~np.isin(rate, (-1, -2)), "RATE is negative, but not -1 or -2")
    records.refuse(~np.isin(steady, range(4)), "SS is not 0, 1, 2 or 3")
    records.refuse(
        (steady > 0) & (amount == 0) & (rate == -2),
        "RATE is -2, but a constant infusion (SS with AMT 0) has no duration",
    )
    repeats = (amount > 0) & ((additional > 0) | (steady > 0))
    records.refuse(repeats & (interval <= 0), "a dose with ADDL or SS has no positive II")
    events["amount"], events["rate"], events["interval"] = amount, rate, interval * repeats
    events["steady"], events["additional"] = steady, additional


def _add_compartments(events: np.ndarray, records: _RecordArrays, program: Program) -> None:
    """Set the compartment that each event doses, observes, or turns on or off, counted from 0."""
    structure, n, evid = program.model.structure, program.n, records["EVID"]
    doses, cmt = events["doses"] == 1, records["CMT"]

    def numbered(name: str, default: int, used: np.ndarray) -> np.ndarray:
        number = np.abs(records[name]) * used
        number = np.where(np.isin(number, _OUTPUT) & (number > n), n + 1, number)
        records.refuse((number > n + 1) | (number % 1 != 0), f"{name} is no compartment's number")
        return np.where(number == 0, default, number).astype(int) - 1

    named = numbered("CMT", 0, evid != 3)
    dosed = events["compartment"] = numbered("CMT", structure.default_dose, doses)
    events["observed"] = np.where(
        evid == 0,
        numbered("CMT", structure.default_observation, evid == 0),
        numbered("PCMT", structure.default_observation, evid != 0),
    )
    events["switch_on"] = np.where((evid == 2) & (cmt > 0), named, -1)
    events["switch_off"] = np.where(np.isin(evid, (0, 2)) & (cmt < 0), named, -1)
    nowhere = (dosed < 0) | (dosed >= n) | (cmt < 0)
    records.refuse(doses & nowhere, "CMT names no compartment that takes doses")
    if program.method == SolverKind.CLOSED:
        stay = [each.number - 1 for each in structure.compartments if each.name != "DEPOT"]
        cause = "CMT turns off a compartment other than the depot or the output"
        records.refuse(np.isin(events["switch_off"], stay), cause, UnsupportedError)
    for code, field, letter in ((-1, "rate", "R"), (-2, "duration", "D")):
        lacking = (events["rate"] == code) & (program.compartments[field][dosed] == ZERO)
        name = f"{letter}{dosed[lacking.argmax()] + 1}"
        records.refuse(lacking, f"RATE is {code}, but $PK does not define {name}")


def _calls_pk(records: _RecordArrays, program: Program, items: np.ndarray) -> np.ndarray:
    """Mark the records on which the engine runs ``$PK``.

    They are those on which NONMEM calls it, without any on which it would give the same result
    as on the call before.
    """
    source = program.source
    pk, flag = source.blocks["PK"], source.calls["PK"]
    calls = records.starts | np.isin(records["CALL"] % 10, (2, 3))
    calls |= _changes(records["TIME"]) if flag == 0 else flag < 0
    read, own = inputs(pk), assigned(pk).keys()
    later = assigned(source.blocks["DES"] + source.blocks["ERROR"]).keys()
    moving = _MOVING | own | later
    if flag == -2 or has_effects(pk) or read & moving or own & {*later, *source.items}:
        return calls
    calls[calls] = _changes(items[calls][:, np.isin(source.items, list(read))])
    return calls | records.starts


def _add_horizons(events: np.ndarray, records: _RecordArrays, solver_items: np.ndarray) -> None:
    """Set each event's ``horizon``: the time beyond which the ODE solver must not step.

    That is the time of the next record that doses, turns a compartment off, or is the last
    before a new subject, a reset or a change in the `solver_items`.
    """
    is_last = np.roll(records.starts | _changes(solver_items), -1)
    breaks = np.flatnonzero(is_last | (events["doses"] == 1) | (events["switch_off"] >= 0))
    events["horizon"] = events["time"][breaks[np.searchsorted(breaks, np.arange(len(events)))]]


def _subjects(records: _RecordArrays, events: np.ndarray) -> np.ndarray:
    subjects = np.zeros(len(records.firsts), dtype=SUBJECT)
    subjects["start"], subjects["end"] = records.firsts, [*records.firsts[1:], len(events)]
    subjects["stream"] = records["subject"][records.firsts]
    subjects["first_observation"] = records.firsts
    observations = np.flatnonzero(events["is_observation"])
    having, first = np.unique(records.subject[observations], return_index=True)
    subjects["first_observation"][having] = observations[first]
    return subjects


def _level_groups(records: _RecordArrays, program: Program) -> np.ndarray:
    """Return the key of each subject's ``$LEVEL`` group, with the shape (n_subjects, n_etas).

    Subjects with the same key, which is negative, share that ETA in a simulation. The key is 0
    for an ordinary ETA.
    """
    owners = np.zeros((len(records.firsts), program.slots.shapes["ETA"][0]), dtype=np.int64)
    for number, name in program.source.levels.items():
        if number <= owners.shape[1]:
            bits = pd.util.hash_array(records.item(name)[records.firsts] + 0.0)
            owners[:, number - 1] = -1 - (bits >> np.uint64(2)).astype(np.int64)
    return owners
