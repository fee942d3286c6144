"""The entry point of the solver that carries derivatives along with the amounts."""

from pkvpc.engine.kernel.memory import (
    Row,
    ask_solver,
    inlined_once,
    lanes,
    reals,
    slots,
    state_at,
    tangents,
)
from pkvpc.engine.sensitivities import amounts, dosing, matrix_exponential, steady_state
from pkvpc.engine.solvers.calls import short_loops
from pkvpc.engine.solvers.simd import zeros
from pkvpc.engine.state import DOSTIM, TSTATE, SensitivityTask, SolverKind, Task
from pkvpc.engine.vectors import WIDTH


def follow_derivatives(address: int, what: int) -> int:
    """Do the `Task` or `SensitivityTask` numbered `what`, for the loop's state at `address`.

    Tasks that do not involve derivatives are passed on to the plain solver.
    """
    short_loops()
    s = state_at(address, 0)
    if what == Task.ADVANCE:
        return amounts.advance_with_derivatives(s)
    if what == SensitivityTask.PARAMETERS:
        return int(amounts.read_input_derivatives(s))
    if what == Task.SIZE:  # both sizes are counted in SIMD vectors
        return 0 if s.method == SolverKind.ODE else matrix_exponential.workspace_size(s.n)
    if what == Task.SEARCH_SIZE:
        return steady_state.workspace_size(s.n)
    if what == Task.PREPARE:
        amounts.prepare(s)
    elif what < SensitivityTask.PARAMETERS:
        return ask_solver(s.plain_solver, address, what)
    elif what < SensitivityTask.LAG:
        _set_amounts(s, what)
    elif what == SensitivityTask.MODELLED_RATES:
        return int(dosing.change_modelled_rates(s))
    elif what < SensitivityTask.AT_DOSE:
        _dose(s, what)
    elif what < SensitivityTask.HOLD:
        _shift(s, what)
    elif what == SensitivityTask.PROBE:
        return int(steady_state.probe(s, s.argument))
    else:
        _cycle(s, what)
    return 1


@inlined_once
def _set_amounts(s: Row, task: int) -> None:
    """Do the tasks that reset, initialise or empty compartments, or evaluate ``$DES``."""
    d_amounts, d_initial = tangents(s, s.amounts), tangents(s, s.initial_amounts)
    if task == SensitivityTask.RESET:
        tangents(s, 0)[TSTATE], s.is_shifted = zeros(), 0
        for i in range(s.n + 1):
            d_amounts[i] = d_initial[i] = zeros()
    elif task == SensitivityTask.START:
        for i in range(s.n):
            d_amounts[i] = zeros() if slots(s, s.off)[i] else d_initial[i]
    elif task == SensitivityTask.EMPTY:
        d_amounts[s.argument] = zeros()
    else:
        amounts.evaluate_des(s)


@inlined_once
def _dose(s: Row, task: int) -> None:
    """Do the tasks that concern lag times, boluses and infusions."""
    record, d = s.argument, tangents(s, 0)
    if task == SensitivityTask.BOLUS:
        dosing.give_bolus(s, record)
    elif task == SensitivityTask.END_INFUSIONS:
        dosing.end_infusions(s)
    elif task == SensitivityTask.LAG:
        lanes(s.d_lags)[record] = dosing.d_lag(s, record)
    elif task == SensitivityTask.DOSE_TIME:
        d[DOSTIM] = lanes(s.d_lags)[record] if record >= 0 else zeros()
    else:
        dosing.infuse(
            s, record, d[TSTATE] if task == SensitivityTask.INFUSE else dosing.d_lag(s, record)
        )


@inlined_once
def _shift(s: Row, task: int) -> None:
    """Set the derivatives of the current time, and adjust those of the amounts to match.

    They are those of a lag time or an MTIME at such an event, and 0 once the loop moves on.
    """
    d = tangents(s, 0)
    d_before, d[TSTATE] = d[TSTATE], zeros()
    if task == SensitivityTask.AT_DOSE:
        d[TSTATE] = lanes(s.d_lags)[s.argument]
    elif task == SensitivityTask.AT_MTIME and s.argument:
        d[TSTATE] = d[s.mtimes + s.argument - 1]
    was_shifted, s.is_shifted = s.is_shifted, 0
    for k in range(WIDTH):
        s.is_shifted |= reals(s.d_variables)[WIDTH * TSTATE + k] != 0
    if was_shifted or s.is_shifted:
        amounts.add_time_shift(s, d[TSTATE] - d_before)


@inlined_once
def _cycle(s: Row, task: int) -> None:
    """Do the tasks that concern a steady-state dose."""
    if task == SensitivityTask.HOLD:
        steady_state.save_derivatives(s)
    elif task == SensitivityTask.RELEASE:
        steady_state.restore_derivatives(s, s.argument != 0)
    elif task == SensitivityTask.PHASE:
        steady_state.reach_phase(s)
    else:
        steady_state.change_inputs(
            s, s.argument, task == SensitivityTask.CYCLE, task == SensitivityTask.CUT
        )
