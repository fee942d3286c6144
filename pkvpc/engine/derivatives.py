"""Exact derivatives of a model's predictions with respect to its ETAs and parameters."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from pkvpc.engine.compiler.program import Program
from pkvpc.engine.compiler.sensitivities import TangentProgram, first_tangent
from pkvpc.engine.compiler.slots import Slots
from pkvpc.engine.ebe.layout import F_FLAG, SLOPES, Y
from pkvpc.engine.engine import Engine
from pkvpc.engine.events import EventSchedule, can_skip_error
from pkvpc.engine.faults import fault_error
from pkvpc.engine.job import KernelCall, SolverJob, aligned_zeros, in_order
from pkvpc.engine.kernel.loading import compiled
from pkvpc.engine.state import SolverKind, Task
from pkvpc.engine.values import ParameterValues
from pkvpc.engine.vectors import WIDTH

TOLERANCE = 1e-8  # the ODE solver's relative tolerance when derivatives are computed
_PROGRAMS: WeakKeyDictionary[Program, TangentProgram] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Slopes:
    """Predictions at EPS = 0 on the observation records, with their first derivatives.

    Attributes
    ----------
    y, f_flag : shape (n_obs,)
        The values of Y and F_FLAG.
    d_y : shape (n_obs, n_by)
        The derivatives of Y with respect to the requested ETAs and parameters.
    h : shape (n_obs, n_eps)
        The derivatives of Y with respect to each EPS, which NONMEM calls H.
    d_h : shape (n_obs, n_eps, n_by)
        The derivatives of `h` with respect to the requested ETAs and parameters.
    """

    y: np.ndarray
    d_y: np.ndarray
    h: np.ndarray
    d_h: np.ndarray
    f_flag: np.ndarray


def slopes(
    engine: Engine,
    values: ParameterValues,
    by: Sequence[str],
    *,
    etas: ArrayLike = 0.0,
    mixture: ArrayLike = 1,
) -> Slopes:
    """Compute Y on the observation records, and its derivatives by forward differentiation.

    Parameters
    ----------
    by
        What to differentiate by: ``ETA1`` and the like, and parameters named as in a ``.ext`` file.
    etas : shape (n_subjects, n_etas)
        The ETAs at which to do so.
    mixture : shape (n_subjects,)
        Each subject's subpopulation, from 1.
    """
    columns = np.arange(engine.schedule.events["is_observation"].sum())
    job = observing_job(engine, engine.schedule, columns)
    job = replace(job, given={**job.given, **engine.parameter_arrays(values)})
    parts = []
    for first in range(0, max(len(by), 1), WIDTH):
        call = TangentCall(job)
        call.etas[0], call.subpopulations[0] = etas, mixture
        for lane, name in enumerate(by[first : first + WIDTH]):
            call.tangents[slots_of(job.program.slots, name), lane] = 1.0
        (done,) = in_order([call])
        if done.state["fault"]:
            raise fault_error(call, engine.records)
        parts.append(call.d_results)
    found, d = call.results[:, 0], np.concatenate(parts, axis=-1)[..., : len(by)]
    return Slopes(found[Y], d[Y], found[SLOPES:].T, d[SLOPES:].swapaxes(0, 1), found[F_FLAG])


def observing_job(engine: Engine, schedule: EventSchedule, columns: np.ndarray) -> SolverJob:
    """The solver job that gives Y, F_FLAG, YLO, YUP and H on each observation, with derivatives.

    `columns` says in which column of the results each observation goes. The caller has to add the
    parameter values.
    """
    plain = engine.program
    if plain not in _PROGRAMS:
        _PROGRAMS[plain] = TangentProgram(**{x.name: getattr(plain, x.name) for x in fields(plain)})
    program, events = _PROGRAMS[plain], schedule.events.copy()
    is_observation = events["is_observation"] == 1
    events["column"][is_observation] = columns
    if can_skip_error(plain, ["Y"]):
        events["calls_error"] = 0
    events["calls_error"] |= is_observation
    start = {"ICALL": 2, "MIXNUM": 1, "I_SS": program.source.initial_steady_state, "#QUIET": 1}
    settings = {
        "strict": 1,
        **(engine.solver_tolerances(TOLERANCE) if program.method == SolverKind.ODE else {}),
    }
    outputs = ["Y", "F_FLAG", "YLO", "YUP", *program.error_slopes]
    return SolverJob(program, replace(schedule, events=events), start, settings, outputs)


def slots_of(slots: Slots, name: str) -> list[int]:
    """The positions of ``ETA2``, ``THETA1`` or ``SIGMA(2,1)`` among the program's variables.

    An off-diagonal element of a matrix has two positions.
    """
    array, *numbers = re.findall(r"[A-Z]+|\d+", name)
    index, shape = [int(number) - 1 for number in numbers], slots.shapes[array]
    places = {int(np.ravel_multi_index(each, shape)) for each in (index, index[::-1])}
    return [slots.first[array] + place for place in places]


class TangentCall(KernelCall):
    """A call of the event loop that also computes the derivative of every variable.

    `tangents` has a row for each variable and a column for each direction of differentiation.
    Before the call runs, set it to 1 for each input to differentiate by. `d_results` then gets the
    derivatives of the outputs, with the shape (n_outputs, n_columns, WIDTH).
    """

    def __init__(self, job: SolverJob) -> None:
        super().__init__(job)
        program, n = job.program, job.program.n
        self.tangents = self.variables[first_tangent(program.slots) :].reshape(-1, WIDTH)
        outputs, _, columns = self.results.shape
        self.d_results = aligned_zeros(WIDTH * outputs * columns).reshape(outputs, columns, WIDTH)
        sizes = {
            "d_rates": n,
            "d_seen": self.state["n_inputs"],
            "d_lags": len(job.schedule.events),
            "d_infusions": 2 * self.state["capacity"],
            "d_held": n + 1,
            "d_slopes": 2 * n,
            "states": 2 * n,
            "inflows": 2 * n,
        }
        if program.method != SolverKind.NONE:
            solver = compiled("follow_derivatives")
            self._set(plain_solver=self.state["solver"], solver=solver.address)
            for name, task in (("d_work", Task.SIZE), ("d_search", Task.SEARCH_SIZE)):
                sizes[name] = solver.ctypes(self._state.ctypes.data, task)
        self._set(**{name: aligned_zeros(WIDTH * int(size)) for name, size in sizes.items()})
        self._set(follows=1, d_variables=self.tangents, d_results=self.d_results)
