"""Sets up the memory for a call of the compiled event loop, and runs such calls on threads."""

from collections import deque
from collections.abc import Generator, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace

import numpy as np

from pkvpc.engine.compiler.program import Program
from pkvpc.engine.events import EventSchedule
from pkvpc.engine.kernel.loading import compiled
from pkvpc.engine.state import INFUSION, MAX_OVERLAPS, POINT, STATE, TRAIN, SolverKind, Task
from pkvpc.engine.vectors import WIDTH

_ARRAYS = {"etas": "ETA", "epsilons": "EPS", "amounts": "A", "initial_amounts": "A_0"} | {
    "slopes": "DADT",
    "off": "#OFF",
    "mtimes": "MTIME",
    "past": "MPAST",
    "upcoming": "MNEXT",
    "shares": "MIXP",
}
_MODES = 136  # numbers in the array that `pkvpc.engine.kernel.closed_forms` lays out
_MARGIN = 16  # numbers after each array, so that two threads never write to one cache line


@dataclass(frozen=True, eq=False)
class SolverJob:
    """Everything that a call of the event loop needs, apart from its working memory.

    Attributes
    ----------
    given
        The initial values of variables of the code, such as THETA and ICALL.
    settings
        Values for fields of the kernel's state, such as the tolerances and the seed.
    outputs
        The variables to keep, on each record whose event has a `column` of the results.
    points
        Times between the records at which Y is also computed.
    """

    program: Program
    schedule: EventSchedule
    given: Mapping[str, np.ndarray | float]
    settings: Mapping[str, np.ndarray | float]
    outputs: Sequence[str]
    points: np.ndarray = field(default_factory=lambda: np.zeros(0, dtype=POINT))


class KernelCall:
    """One call of the event loop, for `count` replicates of a job from number `first` on.

    Attributes
    ----------
    results : shape (n_outputs, count, n_columns)
        The job's outputs. They are a view of `into`, shaped (count, n_outputs, n_columns), if that
        is given.
    etas : shape (count, n_subjects, n_etas)
        The ETAs, which the caller sets for a prediction and a simulation draws.
    subpopulations : shape (count, n_subjects)
        Each subject's MIXNUM, set or drawn likewise.
    curve : shape (count * n_points,)
        Y at the job's `points`.
    """

    def __init__(
        self, job: SolverJob, first: int = 0, count: int = 1, into: np.ndarray | None = None
    ) -> None:
        program, schedule = job.program, job.schedule
        self.job, self.first = job, first
        self._state = np.zeros(1 + _MARGIN, dtype=STATE)
        self._held: list[np.ndarray] = []
        n_subjects, n_columns = len(schedule.subjects), schedule.events["column"].max() + 1
        shape = (count, len(job.outputs), n_columns)
        into = np.empty(shape) if into is None else into
        assert into.shape == shape
        self.results = into.swapaxes(0, 1)
        self.etas = np.zeros((count, *schedule.owners.shape))
        self.subpopulations = np.ones((count, n_subjects), dtype=np.int64)
        self.curve = np.zeros(count * len(job.points))
        self.variables = aligned_zeros(program.room)
        self._set(address=self._state, first=first, count=count, variables=self.variables)
        self._set(results=into, subject_etas=self.etas, curve=self.curve)
        self._set(subpopulations=self.subpopulations, n_subjects=n_subjects, n_columns=n_columns)
        self._describe_model()
        self._describe_data()
        self._make_room()
        self._set(**job.settings)

    @property
    def state(self) -> np.void:
        """The kernel's state, whose fields also report any fault once the call has run."""
        return self._state[0]

    def run(self, stop: np.ndarray) -> "KernelCall":
        """Run without the GIL, until the work is done, it fails, or ``stop[0]`` is set."""
        self._set(stop=stop)
        self._run(self._state.ctypes.data, 0)
        return self

    def traced(self) -> "KernelCall":
        """A new call for the replicate that failed, with code that records where a NaN arises."""
        job = replace(self.job, program=replace(self.job.program, traces=True))
        again = KernelCall(job, int(self.state["replicate"]))
        again.etas[:], again.subpopulations[:] = self.etas[0], self.subpopulations[0]
        return again

    def _set(self, **fields: np.ndarray | float) -> None:
        self._fill(self._state, **fields)

    def _fill(self, rows: np.ndarray, /, **fields: np.ndarray | float) -> None:
        """Set fields of ``rows[0]``. An array is stored as its address, and is kept alive."""
        for name, value in fields.items():
            if isinstance(value, np.ndarray):
                assert value.flags.c_contiguous
                self._held.append(value)
                value = value.ctypes.data
            rows[name][0] = value

    def _describe_model(self) -> None:
        program, outputs = self.job.program, self.job.outputs
        slots = program.slots
        initial = self.initial = np.zeros(slots.size)
        for name, value in {"#ONE": 1.0, **self.job.given}.items():
            initial[slots.of(name)] = np.ravel(value)
        read = [slot for name in program.solver_inputs for slot in slots.of(name)]
        positive = [slots.first[name] for name in program.source.kinetics.positive]
        self._set(n_positive=len(positive), positive=_integers(positive))
        self._code, addresses = program.machine_code  # held for as long as it may run
        self._set(**addresses, **{key: slots.first[x] for key, x in _ARRAYS.items()})
        self._set(
            method=program.method,
            n=program.n,
            n_states=program.n_states,
            n_etas=slots.shapes["ETA"][0],
            n_epsilons=slots.shapes["EPS"][0],
            n_subpopulations=slots.shapes["MIXP"][0],
            n_mtimes=slots.shapes["MTIME"][0],
            n_inputs=len(read),
            n_mutable=slots.n_mutable,
            n_variables=slots.size,
            n_outputs=len(outputs),
            draws_anew=program.source.draws_anew,
            has_equations=program.has_equations,
            drains=program.kinetics.drains,
            has_depot="#KA" in program.solver_inputs,
            is_timed=program.equations.timed,
            calls_between=program.source.calls["PK"] == -2,
            shows_des=program.shows_equations(outputs),
            wants_ipred="#IPRED" in outputs,
            wants_sd="#SD" in outputs,
            compartments=program.compartments,
            inputs=_integers(read),
            outputs=_integers([slots.first[name] for name in outputs]),
            transfers=_integers(list(program.kinetics.transfers.values())),
            accumulates=program.accumulating,
            regrows=program.regrowing,
            initial=initial,
        )

    def _describe_data(self) -> None:
        program, schedule = self.job.program, self.job.schedule
        self._set(
            n_items=len(program.source.items),
            subjects=schedule.subjects,
            events=schedule.events,
            items=schedule.items,
            item_slots=_integers([program.slots.first[name] for name in program.source.items]),
            item_bindings=schedule.bindings,
            owners=schedule.owners,
            n_points=len(self.job.points),
            points=self.job.points,
        )

    def _make_room(self) -> None:
        """Allocate the working arrays of the event loop and the solver."""
        program, subjects = self.job.program, self.job.schedule.subjects
        n, size, longest = (
            program.n,
            program.slots.size,
            np.max(subjects["end"] - subjects["start"]),
        )
        sizes = {"backup": size, "normals": size, "seen": size, "modes": _MODES, "matrix": n * n}
        sizes |= {"rates": n + 4, "held": n, "guess": n}
        self._run = compiled("run").ctypes
        if program.source.draws:
            self._set(draw=compiled("draw").address)
        if program.method != SolverKind.NONE:
            solver = compiled(
                "solve_equations" if program.method == SolverKind.ODE else "solve_linear"
            )
            self._set(solver=solver.address)
            for name, task in (("work", Task.SIZE), ("search", Task.SEARCH_SIZE)):
                sizes[name] = solver.ctypes(self._state.ctypes.data, task)
        self._set(**{name: np.zeros(length + _MARGIN) for name, length in sizes.items()})
        amounts = self.variables[program.slots.first["A"] :]
        self._set(states=amounts, inflows=self.state["rates"])
        self._set(
            trains=np.empty(longest + _MARGIN, dtype=TRAIN),
            infusions=np.empty(longest + MAX_OVERLAPS, dtype=INFUSION),
            capacity=longest + MAX_OVERLAPS,
        )


def aligned_zeros(length: int) -> np.ndarray:
    """An array of zeros whose address is aligned for the kernel's vectors of `WIDTH` floats."""
    wider = np.zeros(length + WIDTH + _MARGIN)
    return wider[-wider.ctypes.data // 8 % WIDTH :][:length]


def _integers(values: Sequence[int] | Sequence[Sequence[int]]) -> np.ndarray:
    return np.array(values, dtype=np.int64)


def in_order(calls: Iterable[KernelCall], threads: int = 1) -> Generator[KernelCall, None, None]:
    """Run `calls` on worker threads, and yield each in the given order once it has finished.

    Only a few run ahead of the consumer. The calling thread stays free to notice Ctrl-C.
    """
    stop, pending = np.zeros(_MARGIN, dtype=np.int64), deque[Future[KernelCall]]()

    def oldest() -> KernelCall:
        while not wait([pending[0]], timeout=0.1).done:  # Windows interrupts no endless wait
            pass
        return pending.popleft().result()

    with ThreadPoolExecutor(threads) as pool:
        try:
            for call in calls:
                pending.append(pool.submit(call.run, stop))
                if len(pending) > 2 * threads:
                    yield oldest()
            while pending:
                yield oldest()
        finally:
            stop[0] = 1
