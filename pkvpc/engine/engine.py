"""`Engine` predicts and simulates from a compiled model, event records and parameter values."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pkvpc.engine.compiled_model import CompiledModel
from pkvpc.engine.compiler.implicit_code import (
    assigned_under_comact,
)
from pkvpc.engine.compiler.program import Program
from pkvpc.engine.compiler.refusals import refusal
from pkvpc.engine.compiler.statements import assigned
from pkvpc.engine.dv_columns import PreviousColumns
from pkvpc.engine.events import (
    EventSchedule,
    can_skip_error,
    make_schedule,
    rewritten_schedule,
    with_items,
)
from pkvpc.engine.faults import fault_error
from pkvpc.engine.feedback import feedback_program
from pkvpc.engine.job import KernelCall, SolverJob, in_order
from pkvpc.engine.state import EVENT, POINT, SolverKind
from pkvpc.engine.tolerances import (
    TOLERANCE,
    stated_tolerance,
    tuned_amount,
    untuned_amount,
    wide_etas,
)
from pkvpc.engine.transgeneration import (
    changed_items,
    drawn_items,
    recording_columns,
    recording_program,
)
from pkvpc.engine.uncensored import uncensored
from pkvpc.engine.unsolved import UnsolvedSubjects
from pkvpc.engine.values import ParameterValues, lower_root
from pkvpc.errors import DataError, SettingsError, suggest
from pkvpc.jobs.workers import available_cores
from pkvpc.model.doses import check_doses
from pkvpc.stats.survival import Histories

_BATCH = 200_000  # records that one batch simulates; a tenth of that for ODE models
#: Name this among the outputs of a simulation to get `Batch.items`.
ITEMS = "#ITEMS"
_INTERNAL = {"DV": "Y", "IPRED": "#IPRED"}


@dataclass(frozen=True, eq=False)
class Batch:
    """The results of consecutive simulated replicates, from number `first` (counted from 0) on."""

    first: int
    #: Each requested output, with the shape (n_replicates, n_rows).
    values: dict[str, np.ndarray]
    #: The drawn ETAs, shaped (n_replicates, n_subjects, n_etas), if ``ETA`` is among the outputs.
    etas: np.ndarray | None
    #: Each subject's MIXNUM, with the shape (n_replicates, n_subjects).
    subpopulations: np.ndarray
    #: How often a subject was drawn anew, as in NONMEM, after EXIT or an impossible parameter.
    redraws: int
    #: Y at the added times of a `RewrittenEngine`, with the shape (n_replicates, n_times).
    curves: np.ndarray = field(repr=False)
    #: The event histories of each replicate, by the code of the time-to-event endpoint.
    events: Mapping[str, Sequence[Histories]] = field(default_factory=dict, repr=False)
    #: The data items that the simulation changed, as replicates by rows, if `ITEMS` is an output.
    items: Mapping[str, np.ndarray] = field(default_factory=dict, repr=False)
    #: How many subjects could not be solved and were drawn anew; see `replaces_unsolved`.
    unsolved: int = 0


@dataclass(frozen=True, eq=False)
class Engine:
    """A compiled model with the records on which it is solved. Make one with `build_engine`.

    Subjects are in the order of the records, and subpopulations of ``$MIX`` are numbered from 1.
    `program` is the machine code, and `schedule` has the records as the event loop reads them.
    """

    compiled: CompiledModel = field(repr=False)
    records: pd.DataFrame = field(repr=False)
    program: Program = field(repr=False)
    schedule: EventSchedule = field(repr=False)
    #: The engine whose absolute tolerance this one takes over, instead of tuning one itself.
    tolerance_source: "Engine | None" = field(default=None, repr=False, kw_only=True)
    #: Whether pkvpc has rewritten the model's code, which then needs no further rewriting.
    is_rewritten: bool = field(default=False, kw_only=True)

    @property
    def n_subjects(self) -> int:
        return len(self.schedule.subjects)

    @property
    def n_etas(self) -> int:
        """The number of ETAs; 0 for single-subject data, whose ETAs are the residual errors."""
        return self.program.slots.shapes["ETA"][0]

    @property
    def n_subpopulations(self) -> int:
        return self.program.slots.shapes["MIXP"][0]

    @cached_property
    def variables(self) -> tuple[str, ...]:
        """The names of the variables of the model's code that can be requested as outputs."""
        code, slots = self.program.model.code, self.program.slots
        unlike = assigned_under_comact(code.statements("PRED", "PK", "ERROR"))
        names = assigned(self.program.source.statements).keys() - slots.shapes.keys() - unlike
        names -= self.program.source.set_elsewhere
        return tuple(sorted(name.upper() for name in names if not name.startswith("#")))

    @cached_property
    def tolerance(self) -> float:
        """The relative tolerance that TOL sets for NONMEM's ODE solver; 0 for linear models."""
        return stated_tolerance(self.program)

    @property
    def absolute_tolerance(self) -> float:
        """The ODE solver's default absolute tolerance when these records are simulated."""
        return self.solver_tolerances(TOLERANCE)["atol"]

    def with_records(self, records: pd.DataFrame) -> "Engine":
        """The same model on other records, solved to the same absolute tolerance."""
        other = build_engine(self.compiled, records.drop(columns="line", errors="ignore"))
        return replace(other, tolerance_source=self)

    def with_items(self, items: Mapping[str, ArrayLike]) -> "Engine":
        """The same records with other values of some data items, such as a simulated DV."""
        records = self.records.assign(**{name: np.asarray(new) for name, new in items.items()})
        schedule = with_items(self.schedule, self.program, records, items.keys())
        return replace(self, records=records, schedule=schedule, tolerance_source=self)

    def with_program(self, program: Program, records: pd.DataFrame) -> "Engine":
        """An engine for a rewritten form of the model's code, with the same absolute tolerance."""
        schedule = rewritten_schedule(program, records)
        return Engine(
            self.compiled, records, program, schedule, tolerance_source=self, is_rewritten=True
        )

    def predict(
        self,
        values: ParameterValues,
        *,
        etas: ArrayLike | None = None,
        mixture: ArrayLike | None = None,
        variables: Sequence[str] = (),
        continuous: bool = False,
        strict: bool = True,
        icall: int = 2,
    ) -> pd.DataFrame:
        """Predict Y without residual error (EPS = 0) on every record.

        Parameters
        ----------
        etas : shape (n_subjects, n_etas)
            Each subject's ETAs. By default they are 0, so that Y is PRED; with EBEs, Y is IPRED.
        mixture : shape (n_subjects,)
            Each subject's subpopulation; the first by default.
        variables
            Variables of the code to return too. One that is itself called SD comes as ``SD_``.
        continuous
            On the censored records of an M3 model, predict the value instead of its likelihood.
        strict
            If False, a subject that cannot be solved gets NaN instead of raising an error.
        icall
            The value of ICALL. 4 runs the code as a simulation does, but with `etas` and EPS = 0.

        Returns
        -------
        A row per record, with `Y`, its residual standard deviation `SD`, and the `variables`.
        """
        names = [name for name in dict.fromkeys(variables) if name != "Y"]
        outputs = ["Y", "#SD", *map(self.output_name, names)]
        rows = np.arange(len(self.records))
        job = self.make_job(
            values, outputs, rows, continuous=continuous, icall=icall, strict=strict
        )
        columns = ["Y", "SD", *("SD_" if name == "SD" else name for name in names)]
        results = self.run_job(job, etas, mixture).results[:, 0]
        return pd.DataFrame(results.T, index=self.records.index, columns=columns)

    def curves(
        self,
        values: ParameterValues,
        grid: pd.DataFrame,
        *,
        etas: ArrayLike | None = None,
        mixture: ArrayLike | None = None,
    ) -> np.ndarray:
        """Predict Y at times between the records, as for the smooth line of an individual plot.

        The added times do not change the solution at the records. `etas` and `mixture` are as for
        `predict`, and the result has a value for each row of `grid`.

        Parameters
        ----------
        grid
            A row per added time, with `TIME`, the position of the next `record`, and the position
            of the observation whose data items ``$ERROR`` is to see (`like`).
        """
        points = np.zeros(len(grid), dtype=POINT)
        for name in ("record", "like"):
            points[name] = self._positions(grid[name])
        points["time"] = grid["TIME"]
        if not np.isfinite(points["time"]).all():
            raise ValueError("The added times must be finite.")
        order = np.lexsort((points["time"], points["record"]))
        job = self.make_job(values, [], np.zeros(0, dtype=int), continuous=True)
        curve = self.run_job(replace(job, points=points[order]), etas, mixture).curve
        return curve[np.argsort(order)]

    def simulate(
        self,
        values: ParameterValues,
        *,
        n: int,
        seed: int,
        rows: ArrayLike,
        outputs: Sequence[str] = ("DV",),
        jobs: int | None = None,
        tolerance: float | None = None,
        absolute_tolerance: float | None = None,
        into: np.ndarray | None = None,
        replaces_unsolved: bool = False,
    ) -> Iterator[Batch]:
        """Simulate `n` replicates of the records, and yield them in order, a batch at a time.

        A replicate's random numbers depend on `seed`, and not on `n`, `rows` or `jobs`.

        Parameters
        ----------
        rows
            The positions of the records whose results are wanted, or a mask of them.
        outputs
            Any of DV, IPRED, PRED, ETA, `ITEMS` and the variables of the code.
        jobs
            The number of threads; by default, one for each core.
        tolerance, absolute_tolerance
            The ODE solver's relative and absolute tolerances, in place of the defaults.
        into : shape (n, n_outputs, n_rows)
            An array for the results, which saves a copy: the batches are then views of it. It is
            used only if `rows` are in ascending order.
        replaces_unsolved
            Whether to draw a subject again that cannot be solved. It is still an error if that
            happens often enough to bias percentiles.
        """
        if self.with_feedback is not self:
            return self.with_feedback.simulate(
                values,
                n=n,
                seed=seed,
                rows=rows,
                outputs=outputs,
                jobs=jobs,
                tolerance=tolerance,
                absolute_tolerance=absolute_tolerance,
                into=into,
                replaces_unsolved=replaces_unsolved,
            )
        model = self.program.model
        if model.is_likelihood:
            raise refusal("the simulation of a Y that is a likelihood", model.code.file, None)
        rows = self._positions(rows)
        is_sorted = (np.diff(rows) > 0).all()
        wanted, columns = (rows, slice(None)) if is_sorted else np.unique(rows, return_inverse=True)
        names = [name for name in dict.fromkeys(outputs) if name not in ("ETA", "PRED", ITEMS)]
        job = self.make_job(
            values,
            [_INTERNAL.get(name) or self.output_name(name) for name in names],
            wanted,
            continuous=True,
            icall=4,
            simulates=True,
            seed=(seed + 2**63) % 2**64 - 2**63,
            omega_root=lower_root(self._trimmed(values.omega, "OMEGA"), "OMEGA"),
            **self.solver_tolerances(tolerance or TOLERANCE, absolute_tolerance),
        )
        drawn = self.drawn_items if "PRED" in outputs else []
        changes = None
        if drawn or (ITEMS in outputs and self.changed_items):
            changes = _SimulatedItems(self)
        is_fixed = "PRED" in outputs and not drawn
        typical = self._typical(values, wanted)[:, columns] if is_fixed else None
        threads = max(jobs or available_cores(), 1)
        size = _BATCH // (10 if self.program.method == SolverKind.ODE else 1) // len(self.records)
        size = max(min(size, n // (4 * threads)), 1)
        if into is not None and not (is_sorted and into.shape == (n, len(names), len(rows))):
            into = None

        def batch(call: KernelCall) -> Batch:
            self.checked(call)
            found = dict(zip(names, call.results[:, :, columns], strict=True))
            if typical is not None:
                subject = np.searchsorted(self.schedule.subjects["end"], rows, side="right")
                found["PRED"] = typical[call.subpopulations[:, subject] - 1, np.arange(len(rows))]
            items = {}
            if changes:
                noted = changes.noted(call)
                items = {name: each[:, rows] for name, each in changes.items(noted).items()}
                if drawn:
                    pred = changes.typical(values, wanted, noted, call.subpopulations)
                    found["PRED"] = pred[:, columns]
            etas = call.etas if "ETA" in outputs else None
            redraws, curves = int(call.state["redraws"]), call.curve.reshape(len(call.etas), -1)
            return Batch(call.first, found, etas, call.subpopulations, redraws, curves, items=items)

        def call(first: int) -> KernelCall:
            room = None if into is None else into[first : first + size]
            return KernelCall(job, first, min(size, n - first), room)

        def batches() -> Iterator[Batch]:
            with closing(in_order(map(call, range(0, n, size)), threads)) as done:
                if not replaces_unsolved:
                    yield from map(batch, done)
                    return
                explain = partial(fault_error, records=self.records)
                unsolved = UnsolvedSubjects(n, self.n_subjects, explain)
                for each, count in chain.from_iterable(map(unsolved.mended, done)):
                    yield replace(batch(each), unsolved=count)

        return batches()

    def _typical(self, values: ParameterValues, rows: np.ndarray) -> np.ndarray:
        """PRED on `rows` in each subpopulation, with the shape (n_subpopulations, n_rows)."""
        job = self.make_job(values, ["Y"], rows, continuous=True, needs_all=True)
        numbers = range(1, self.n_subpopulations + 1)
        return np.array([self.run_job(job, None, number).results[0, 0] for number in numbers])

    @property
    def with_feedback(self) -> "Engine":
        """The engine to use if the model reads earlier observations, as a Markov model does.

        Its code reads its own Y in place of the observed DV. For any other model it is this engine.
        `simulate` always uses it.
        """
        return self._fed_back or self

    @cached_property
    def _fed_back(self) -> "Engine | None":
        if self.is_rewritten:
            return None
        engine = self.feed_back(self.compiled.previous_columns())
        return None if engine is self else engine

    def feed_back(self, columns: PreviousColumns) -> "Engine":
        """Build the engine of `with_feedback`, given the `columns` that hold the previous DV."""
        program = feedback_program(self.compiled, self.program, columns.followers)
        if program is None:
            return self
        added = columns.marked(self.records).drop(columns=self.records.columns)
        return self.with_program(program, self.measured_records.join(added))

    @cached_property
    def changed_items(self) -> list[str]:
        """The data items, other than DV, to which the code gives new values in a simulation."""
        return changed_items(self.program)

    @cached_property
    def drawn_items(self) -> list[str]:
        """The data items and covariate variables that the code simulates and that affect PRED."""
        return drawn_items(self.program)

    def make_job(
        self,
        values: ParameterValues,
        outputs: Sequence[str],
        rows: np.ndarray,
        *,
        continuous: bool,
        icall: int = 2,
        **settings: np.ndarray | float,
    ) -> SolverJob:
        """Describe a pass of the event loop that keeps `outputs` on the records at `rows`.

        `outputs` are names in the compiled code (see `output_name`), and `continuous` and `icall`
        are as for `predict`. `settings` set fields of the kernel's state, such as `rtol` and
        `strict`.
        """
        schedule = self._uncensored if continuous else self.schedule
        events = schedule.events.view(np.int64).copy().view(EVENT)  # faster than by field
        events["column"][rows] = np.arange(len(rows))
        if can_skip_error(self.program, outputs):
            events["calls_error"] &= events["column"] >= 0
        if icall == 4 or continuous:
            events["calls_error"][rows] = 1
        given = self.parameter_arrays(values)
        errors = "OMEGA" if self.program.source.is_single_subject else "SIGMA"
        if "rtol" not in settings:
            settings |= self.solver_tolerances(min(max(self.tolerance / 100, 1e-11), 1e-9))
        defaults = {
            "strict": True,
            "needs_all": settings.get("simulates", False),
            "sigma_root": lower_root(given[errors], errors),
        }
        start = {"ICALL": icall, "MIXNUM": 1, "I_SS": self.program.source.initial_steady_state}
        start["#QUIET"] = not settings.get("simulates")
        schedule = replace(schedule, events=events)
        return SolverJob(
            self.program, schedule, {**given, **start}, {**defaults, **settings}, outputs
        )

    def run_job(
        self, job: SolverJob, etas: ArrayLike | None, mixture: ArrayLike | None
    ) -> KernelCall:
        """Run `job` once and return the finished call, or raise an error if a subject fails.

        `etas` and `mixture` are as for `predict`.
        """
        call = KernelCall(job)
        if etas is not None and self.n_etas:
            call.etas[0] = np.asarray(etas, dtype=float)[:, : self.n_etas]
        if mixture is not None:
            call.subpopulations[0] = mixture
            if not np.isin(call.subpopulations, range(1, self.n_subpopulations + 1)).all():
                raise ValueError(f"Subpopulations are numbered 1 to {self.n_subpopulations}.")
        (done,) = in_order([call])
        return self.checked(done)

    def checked(self, call: KernelCall) -> KernelCall:
        """Return the finished `call`, or raise an error that says which subject failed and why."""
        if call.state["fault"]:
            raise fault_error(call, self.records)
        return call

    def solver_tolerances(self, relative: float, absolute: float | None = None) -> dict[str, float]:
        """Return the ODE solver's tolerances, as `rtol` and `atol`.

        Without `absolute`, `atol` is `relative` times the `negligible_amount`.
        """
        return {"rtol": relative, "atol": absolute or relative * self.negligible_amount}

    @cached_property
    def negligible_amount(self) -> float:
        """The amount below which the ODE solver needs no digits: absolute over relative tolerance.

        For differential equations it is tuned on this engine's records; see `tuned_amount`.
        """
        if self.tolerance_source is not None:
            return self.tolerance_source.negligible_amount
        amount, values = untuned_amount(self.program, self.schedule), self.compiled.tuning_values
        if self.program.method != SolverKind.ODE or values is None:
            return amount
        draws = [np.zeros((self.n_subjects, self.n_etas))]
        if self.n_etas:
            draws += wide_etas(self._trimmed(values.omega, "OMEGA"), self.n_subjects)
        rows = np.flatnonzero(self.records["MDV"].eq(0) | self.records["MDV"].ne(0).all())
        job = self.make_job(values, ["Y"], rows, continuous=False, strict=False, rtol=TOLERANCE)

        def predictions(atol: float) -> np.ndarray:
            finer = replace(job, settings={**job.settings, "atol": atol})
            return np.array([self.run_job(finer, etas, None).results[0, 0] for etas in draws])

        return tuned_amount(amount, predictions)

    def parameter_arrays(self, values: ParameterValues) -> dict[str, np.ndarray]:
        """THETA, OMEGA and SIGMA by name, cut to the sizes that the model's code uses."""
        arrays = {"THETA": values.thetas, "OMEGA": values.omega, "SIGMA": values.sigma}
        return {name: self._trimmed(array, name) for name, array in arrays.items()}

    def _trimmed(self, array: np.ndarray, name: str) -> np.ndarray:
        """Cut THETA, OMEGA or SIGMA (`name`) to the size that the code uses, dropping a prior's.

        Raises a `DataError` if `array` is too short.
        """
        shape = self.program.slots.shapes[name]
        if len(array) < shape[0]:
            raise DataError(
                f"The code uses {name} up to {shape[0]}, but the values end at {len(array)}.",
                remedy="Check that they are of one run, and that the code reads none of a prior's.",
                file=self.program.model.code.file,
            )
        return np.asarray(array, dtype=float)[tuple(map(slice, shape))]

    def output_name(self, name: str) -> str:
        """The name in the compiled code of one of the `variables`. Any other name is refused."""
        if name not in self.variables:
            cause = f"The model's code defines no variable {name}."
            raise SettingsError(cause, remedy=suggest(name, self.variables))
        return "a" if name == "A" else name

    def _positions(self, rows: ArrayLike) -> np.ndarray:
        chosen = np.asarray(rows)
        return np.arange(len(self.records))[chosen if chosen.dtype == bool else chosen.astype(int)]

    @cached_property
    def measured_records(self) -> pd.DataFrame:
        """The records, changed so that an M3 model treats its censored samples as measured ones."""
        if self.is_rewritten or "F_FLAG" not in self.variables:
            return self.records
        data = self.records if self.compiled.data is None else self.compiled.data
        observed, thetas = data[data["MDV"] == 0], self.compiled.thetas
        return uncensored(self.program.model, self.records, observed=observed, thetas=thetas)

    @cached_property
    def _uncensored(self) -> EventSchedule:
        if self.measured_records is self.records:
            return self.schedule
        return make_schedule(self.program, self.measured_records, None)


class _SimulatedItems:
    """Recovers the values that a model's simulation block gives to data items, such as a weight.

    Only values assigned under a condition on ICALL become part of the simulated data set. A change
    elsewhere in the code, such as ``WT = WT/2.2``, is made anew on every pass through the records.
    A covariate that is drawn into a variable is recovered too, since PRED depends on it.
    """

    def __init__(self, engine: Engine) -> None:
        self._names = sorted({*engine.changed_items, *engine.drawn_items})
        # For each item, whether a record's value was assigned, and then that value.
        self._columns = [column for name in self._names for column in recording_columns(name)]
        records = engine.measured_records.assign(**dict.fromkeys(self._columns, 0.0))
        self._original = engine
        self._engine = engine.with_program(recording_program(engine.program, self._names), records)

    def noted(self, done: KernelCall) -> np.ndarray:
        """Repeat the replicates of `done` with code that records each assignment to an item.

        The result has the shape (2 * n_items, n_replicates, n_records): for each item, whether it
        was assigned, and then its value.
        """
        events = done.job.schedule.events.copy()
        events["column"] = np.arange(len(events))
        again = replace(
            done.job,
            program=self._engine.program,
            schedule=replace(
                self._engine.schedule, events=events, subjects=done.job.schedule.subjects
            ),
            settings={**done.job.settings, "needs_all": False},
            outputs=self._columns,
        )
        (call,) = in_order([KernelCall(again, done.first, len(done.subpopulations))])
        return self._engine.checked(call).results

    def items(self, noted: np.ndarray) -> dict[str, np.ndarray]:
        """Each changed data item in the simulated data sets, shaped (n_replicates, n_records)."""
        records = self._original.records
        return {
            name: np.where(is_assigned, value, records[name])
            for name, is_assigned, value in zip(self._names, noted[::2], noted[1::2], strict=True)
            if name in self._original.changed_items
        }

    def typical(
        self,
        values: ParameterValues,
        rows: np.ndarray,
        noted: np.ndarray,
        subpopulations: np.ndarray,
    ) -> np.ndarray:
        """PRED at each replicate's simulated covariates, shaped (n_replicates, n_rows)."""
        engine = self._engine
        job = engine.make_job(values, ["Y"], rows, continuous=True, needs_all=True)
        places = [engine.program.source.items.index(name) for name in self._columns]
        found = []
        for replicate, mixture in enumerate(subpopulations):
            items = job.schedule.items.copy()
            items[:, places] = noted[:, replicate].T
            own = replace(job, schedule=replace(job.schedule, items=items))
            found.append(engine.run_job(own, None, mixture).results[0, 0])
        return np.array(found)


def build_engine(
    compiled: CompiledModel, records: pd.DataFrame, file: Path | None = None
) -> Engine:
    """The engine that solves a model on `records`.

    Parameters
    ----------
    records
        A row per event record, with the model's data items, EVID, MDV and `subject`, which numbers
        the subjects from 1.
    file
        The file to which the records' `line` column refers, for error messages.

    Raises
    ------
    UnsupportedError
        If the model or the records use a feature of NONMEM that the engine does not implement.
    """
    program = compiled.program(switches="CMT" in records and bool((records["CMT"] < 0).any()))
    if file:  # the records of a trial have limits of their own
        check_doses(records, file)
    return Engine(compiled, records, program, make_schedule(program, records, file))
