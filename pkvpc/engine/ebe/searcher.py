"""The Python side of the search for EBEs: it allocates the memory and runs the threads."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from pkvpc.engine.compiler.statements import assigned, inputs
from pkvpc.engine.derivatives import TangentCall, observing_job, slots_of
from pkvpc.engine.ebe import layout as at
from pkvpc.engine.ebe.layout import SEARCH, Approximation
from pkvpc.engine.engine import Engine
from pkvpc.engine.job import SolverJob, aligned_zeros, in_order
from pkvpc.engine.kernel.loading import compile_side_by_side, compiled
from pkvpc.engine.state import SolverKind
from pkvpc.engine.vectors import WIDTH

_BRIEF = 0.02  # seconds; shorter work runs on the calling thread, as it barely delays Ctrl-C
_SHARED = 0.002  # seconds; shorter work is not worth dividing among threads
# The numerical settings of `layout.SEARCH`, for exact solutions and for those of the ODE solver.
_EXACT = {"tolerance": 1e-15, "noise": 1e-12, "step": 1e-4, "long_step": 1e-3}
_SOLVED = {"tolerance": 1e-13, "noise": 1e-8, "step": 2e-3, "long_step": 2e-2}
_COARSER = 1000  # the factor on the ODE solver's tolerances for samples, whose errors average out


@dataclass(frozen=True, eq=False)
class SubjectEstimates:
    """The results of the search, as arrays whose first two axes are subject and subpopulation.

    They are in terms of z, which has q elements: ETA = L z, where LLᵀ = OMEGA.
    """

    #: The OFV; infinite where there is none.
    ofv: np.ndarray
    #: The penalised deviance at the EBEs, which is the term of `ofv` that the search minimises.
    minima: np.ndarray
    #: The term of `ofv` that is -2 log of the subpopulation's probability.
    penalties: np.ndarray
    #: The `SearchStatus`.
    outcomes: np.ndarray
    #: The position of the observation that caused a failure.
    observations: np.ndarray
    #: z at the EBEs, of shape (q,).
    points: np.ndarray
    #: Half the Hessian of the penalised deviance, of shape (q, q). It speeds up a later search.
    curvatures: np.ndarray
    #: The conditional covariance matrix of z, of shape (q, q).
    covariances: np.ndarray
    #: The inverse Hessian times the log determinant's gradient with respect to z, of shape (q,).
    #: It accounts for the movement of the EBEs in the gradient with respect to OMEGA.
    adjoints: np.ndarray
    #: The OFV's gradient: q unused elements, one for each requested parameter, and then padding.
    gradients: np.ndarray


_RESULTS = tuple(each.name for each in fields(SubjectEstimates))
#: The fields of `layout.SEARCH` that change at each evaluation.
_TASK = (
    *("approximation", "wants_gradient", "searches", "carries", "n_samples"),
    *("chosen", "n_subjects", "first", "stride", *_RESULTS),
)


@dataclass(frozen=True, eq=False)
class ObservationIndex:
    """The observation records of a data set, as arrays with an element for each observation.

    `rows` is its position among all the records, and `dv` its DV. `subjects` and `groups` number
    its subject and its L2 group, from 0.
    """

    rows: np.ndarray
    subjects: np.ndarray
    groups: np.ndarray
    dv: np.ndarray


def observations_of(engine: Engine) -> ObservationIndex:
    """Find the observation records among an engine's records, with their subjects and L2 groups."""
    events = engine.schedule.events
    rows = np.flatnonzero(events["is_observation"])
    subjects = np.searchsorted(engine.schedule.subjects["end"], rows, side="right")
    begins = np.diff([subjects, events["errors"][rows]], prepend=-1).any(axis=0)
    dv = np.nan_to_num(engine.records["DV"].to_numpy(dtype=float)[rows])
    return ObservationIndex(rows, subjects, np.cumsum(begins) - 1, dv)


class Searcher:
    """Computes every subject's EBEs and OFV on an engine's records, one evaluation at a time.

    `interacts` is NONMEM's INTERACTION. `flag`, if it is not 0, is the F_FLAG of every record. The
    subjects are divided among at most `threads` threads.
    """

    def __init__(self, engine: Engine, *, interacts: bool, flag: int, threads: int) -> None:
        seen = self.observations = observations_of(engine)
        starts = np.searchsorted(seen.subjects, np.arange(engine.n_subjects + 1))
        columns = np.arange(len(seen.rows)) - starts[seen.subjects]
        self._job = observing_job(engine, engine.schedule, columns)
        program = self._job.program
        compile_side_by_side(_needed(program.method), cores=threads)
        self._data = {
            "subjects": engine.schedule.subjects,
            "starts": starts,
            "dv": seen.dv,
            "group_starts": columns[np.searchsorted(seen.groups, seen.groups)],
            "group_sizes": np.bincount(seen.groups)[seen.groups],
        }
        self._facts = {
            "interacts": interacts,
            "flag": flag,
            "is_truncated": not {"YLO", "YUP"}.isdisjoint(assigned(program.source.statements)),
            "width": self._data["group_sizes"].max(initial=1),
            "error_variances": program.slots.first[
                "OMEGA" if program.source.is_single_subject else "SIGMA"
            ],
            **(_SOLVED if program.method == SolverKind.ODE else _EXACT),
        }
        self._threads, self._seconds = min(threads, engine.n_subjects), np.inf
        self._everyone = np.arange(engine.n_subjects, dtype=np.int64)
        self._seconds_per_sample = np.inf
        self._workers: dict[tuple[int, tuple[str, ...]], list[_Worker]] = {}
        statements = program.source.statements
        self._carries = None if inputs(statements) & assigned(statements).keys() else False

    def find(
        self,
        approximation: Approximation,
        given: np.ndarray,
        root: np.ndarray,
        *,
        by: tuple[str, ...] | None = None,
        start: tuple[np.ndarray, np.ndarray | float] = (np.zeros(1), 0.0),
        searches: bool = True,
    ) -> SubjectEstimates:
        """Compute each subject's EBEs and OFV at one set of parameter values.

        Parameters
        ----------
        given
            The THETAs, OMEGA and SIGMA, flattened and joined into one vector.
        root : shape (n_etas, q)
            The matrix L with LLᵀ = OMEGA.
        by
            The parameters for the gradient, named as in a ``.ext`` file; None for no gradient.
        start
            The `points` and `curvatures` of `SubjectEstimates` from which to start.
        searches
            If False, the OFV is evaluated at the starting points.
        """
        if self._carries is None:
            # If a subject uses a value that the one before leaves, they must be solved in order.
            plain = (Approximation.NONE, given, root, None, start, False)
            each = [self._find(*plain, carries).ofv for carries in (False, True)]
            self._seconds, carries = np.inf, not np.array_equal(each[0], each[1])
            self._carries = carries if carries or np.isfinite(each[0]).any(axis=1).all() else None
        return self._find(approximation, given, root, by, start, searches, bool(self._carries))

    @property
    def carries(self) -> bool:
        """Whether `find` has shown that a subject uses a value which the one before leaves."""
        return bool(self._carries)

    def sample(
        self,
        given: np.ndarray,
        root: np.ndarray,
        subjects: np.ndarray,
        points: np.ndarray,
        by: tuple[str, ...] | None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Compute the deviance of some `subjects` at many values of z, and its gradient.

        `points` has the shape (subjects, subpopulations, samples, q). The other arguments are as
        for `find`. The deviance is infinite where z is NaN, and where there is no likelihood. The
        gradient is with respect to z and then `by`, and is empty if `by` is None.
        """
        *shape, q = points.shape
        points, subjects = np.ascontiguousarray(points), np.ascontiguousarray(subjects, np.int64)
        deviances = np.empty(shape)
        gradients = np.empty((*shape, 0 if by is None else WIDTH * _passes(q, by)))
        arrays = {"chosen": subjects, "points": points, "ofv": deviances, "gradients": gradients}
        task = {name: array.ctypes.data for name, array in arrays.items()}
        task |= {"n_samples": shape[-1], "n_subjects": len(subjects)}
        seconds = self._run(given, root, by, task, self._seconds_per_sample * deviances.size)
        self._seconds_per_sample = seconds / deviances.size
        return deviances, gradients[..., : q + len(by or ())]

    def _find(
        self,
        approximation: Approximation,
        given: np.ndarray,
        root: np.ndarray,
        by: tuple[str, ...] | None,
        start: tuple[np.ndarray, np.ndarray | float],
        searches: bool,
        carries: bool,
    ) -> SubjectEstimates:
        q = root.shape[1]
        shape = (len(self._everyone), self._job.program.slots.shapes["MIXP"][0])
        numbers = (np.zeros(shape, dtype=np.int64) for _ in range(2))
        tails = ((q,), (q, q), (q, q), (q,), (WIDTH * _passes(q, by or ()),))
        found = SubjectEstimates(
            *np.zeros((3, *shape)), *numbers, *(np.zeros(shape + tail) for tail in tails)
        )
        found.points[:], found.curvatures[:] = start
        task = {name: getattr(found, name).ctypes.data for name in _RESULTS}
        task |= {"approximation": approximation, "searches": searches, "carries": carries}
        task |= {"chosen": self._everyone.ctypes.data, "n_subjects": shape[0]}
        self._seconds = self._run(given, root, by, task, self._seconds)
        return found

    def _run(
        self,
        given: np.ndarray,
        root: np.ndarray,
        by: tuple[str, ...] | None,
        task: dict[str, int],
        expected: float,
    ) -> float:
        """Do a `task` that is `expected` to take so many seconds, and return how long it took."""
        q, began = root.shape[1], time.perf_counter()
        threads = 1 if task.get("carries") or expected < _SHARED else self._threads
        if len(self._workers) > 8:
            self._workers.clear()
        workers = self._workers.setdefault((q, by or ()), [])
        while len(workers) < threads:
            workers.append(_Worker(self._job, {**self._data, **self._facts}, q, by or ()))
        for first, worker in enumerate(workers[:threads]):
            share = {"first": first, "stride": threads, "wants_gradient": by is not None}
            worker.prepare(given, root, task | share)
        if threads == 1 and expected < _BRIEF:
            workers[0].run(None)
        else:
            list(in_order(workers[:threads], threads))
        return time.perf_counter() - began


def _needed(method: SolverKind) -> list[str]:
    """The compiled functions that a search calls, in the order in which it loads them."""
    solver = "solve_equations" if method == SolverKind.ODE else "solve_linear"
    solvers = [] if method == SolverKind.NONE else [solver, "follow_derivatives"]
    return ["run", *solvers, "estimate"]


def _passes(q: int, by: Sequence[str]) -> int:
    """The number of passes of the event loop that give the derivatives by z and by `by`."""
    return max(-(-(q + len(by)) // WIDTH), 1)


class _Worker(TangentCall):
    """One thread's memory for the search: an event loop with derivatives, and a SEARCH state."""

    def __init__(self, job: SolverJob, facts: dict, q: int, by: Sequence[str]) -> None:
        super().__init__(job)
        self._slots, self._q = job.program.slots, q
        self.passes = _passes(q, by)
        size, directions = self._slots.size, WIDTH * self.passes
        self._seeds = np.zeros((size, directions))
        for direction, name in enumerate(by, start=q):
            self._seeds[slots_of(self._slots, name), direction] = 1.0
        self._start, self._root = self.initial.copy(), np.zeros((self.etas.shape[-1], q))
        self._d_initial = aligned_zeros(size * directions).reshape(self.passes, size, WIDTH)
        entries = 1 + self.results.shape[-1] * (at.VARIANCE + facts["width"])
        square = max(q, facts["width"]) ** 2
        sizes = {
            "masks": directions,
            "values": at.SOLUTIONS * entries,
            "weights": at.SOLUTIONS * entries,
            "derivatives": at.SOLUTIONS * entries * directions,
            "coefficients": entries,
            "spare": entries,
            "vectors": (at.GRADIENT_SLOPES + q) * directions,
            "matrices": at.MATRICES * square,
        }
        room = {name: aligned_zeros(size) for name, size in sizes.items()}
        room["masks"][q:] = 1.0
        self._idle = np.zeros(1, dtype=np.int64)
        self._set(n_subjects=1)
        self._search = np.zeros(2, dtype=SEARCH)
        self._task = self._search[list(_TASK)]
        self._tolerances = float(self.state["rtol"]), float(self.state["atol"])
        self._estimate = compiled("estimate").ctypes
        self._fill(
            self._search,
            **facts,
            **room,
            state=self._state,
            run=compiled("run").address,
            q=q,
            n_passes=self.passes,
            n_search_passes=_passes(q, ()),
            root=self._root,
            d_initial=self._d_initial,
            n_entries=entries,
            matrix_size=square,
        )

    def prepare(self, given: np.ndarray, root: np.ndarray, task: dict[str, int]) -> None:
        """Load the parameter values, and the `task`, in which a missing field of `_TASK` is 0."""
        slots, first = self._slots, self._slots.first["ETA"]
        self.initial[:], self._task[0] = self._start, tuple(task.get(name, 0) for name in _TASK)
        is_coarse = task.get("n_samples") and self.job.program.method == SolverKind.ODE
        rtol, atol = (each * (_COARSER if is_coarse else 1) for each in self._tolerances)
        self._state["rtol"][0], self._search["atol"][0] = rtol, atol
        self.initial[slots.n_mutable :] = given
        self._root[:] = self._seeds[first : first + len(root), : self._q] = root
        self._d_initial[:] = self._seeds.reshape(slots.size, -1, WIDTH).swapaxes(0, 1)
        if task.get("n_samples") and not task["wants_gradient"]:
            self._d_initial[:] = 0.0  # so that no derivative limits the ODE solver's steps

    def run(self, stop: np.ndarray | None) -> "_Worker":
        """Compute this thread's subjects. Another thread can cancel that by setting ``stop[0]``."""
        self._state["stop"][0] = (self._idle if stop is None else stop).ctypes.data
        self._estimate(self._search.ctypes.data, 0)
        return self
