"""Advancing the compartment amounts between events, with the infusions that are running."""

import math

from pkvpc.engine.kernel.closed_forms import advance_closed_form, split_into_modes
from pkvpc.engine.kernel.memory import (
    Row,
    ask_solver,
    clear,
    compartment_at,
    fail,
    infusion_at,
    integers,
    out_of_line,
    rarely,
    reals,
    run_block,
    slots,
    update_sensitivities,
)
from pkvpc.engine.solvers.calls import inlined, inner
from pkvpc.engine.state import Fault, SensitivityTask, SolverKind, Task


@inlined
def parameter(s: Row, slot: int, may_be_zero: bool) -> float:
    """The value of the PK parameter in `slot`.

    A fault is recorded if it is negative or not finite, or if it is 0 and `may_be_zero` is False.
    """
    value = reals(s.variables)[slot]
    if not abs(value) < math.inf:
        fail(s, Fault.NOT_FINITE.value, slot)
    elif value < 0 or (value == 0 and not may_be_zero):
        fail(s, Fault.PARAMETER.value, slot)
    return value


@inner
def refresh_parameters(s: Row) -> None:
    """Check the PK parameters, and prepare the solver again if any of its inputs has changed."""
    out_of_line()
    v, seen, changed = reals(s.variables), reals(s.seen), s.is_new != 0
    for i in range(s.n_positive):
        parameter(s, integers(s.positive)[i], False)
    if s.has_equations:
        run_block(s, s.invariant)
    may_be_negative = s.has_equations or s.method == SolverKind.MATRIX
    for i in range(s.n_inputs):
        slot = integers(s.inputs)[i]
        if s.method != SolverKind.ODE and not (may_be_negative and v[slot] <= 0):
            parameter(s, slot, True)
        changed |= not (seen[i] == v[slot] or (seen[i] != seen[i] and v[slot] != v[slot]))
        seen[i] = v[slot]
    changed |= update_sensitivities(s, SensitivityTask.PARAMETERS.value, 0) != 0
    if s.method == SolverKind.ODE:
        s.is_broken |= changed
        if s.is_new:
            ask_solver(s.solver, s.address, Task.PREPARE.value)
    elif changed:
        s.is_spectral = s.method == SolverKind.CLOSED and not s.follows and split_into_modes(s)
        if not s.is_spectral:
            ask_solver(s.solver, s.address, Task.PREPARE.value)
    s.is_stale = s.is_new = 0


@inlined
def solve_interval(s: Row, until: float, limit: float) -> None:
    """Advance the amounts to `until` at constant infusion rates.

    The ODE solver may step beyond `until` and interpolate, but not beyond `limit`.
    """
    if until > s.now:
        if s.is_stale:
            refresh_parameters(s)
        if s.is_spectral:
            advance_closed_form(s, until - s.now)
        elif not s.fault:
            s.until, s.limit = until, max(limit, until)
            if ask_solver(s.solver, s.address, Task.ADVANCE.value):
                fail(s, Fault.SOLVER.value, 0)
            s.is_broken = 0
        s.now = until


@inner
def shift_event_time(s: Row, task: int, argument: int) -> None:
    """Tell the sensitivity solver that the loop reaches or leaves a parameter-dependent time.

    The parameters are brought up to date first, since that solver then needs DADT.
    """
    out_of_line()
    if s.is_stale:
        refresh_parameters(s)
    update_sensitivities(s, task, argument)


@inlined
def is_running(s: Row, infusion: Row) -> bool:
    """Whether an infusion has not yet ended, and its compartment is on."""
    return infusion.end > s.now and not slots(s, s.off)[infusion.compartment]


@inner
def sum_infusions(s: Row) -> None:
    """Drop the infusions that have ended, and sum the others' rates for each compartment."""
    out_of_line()
    update_sensitivities(s, SensitivityTask.END_INFUSIONS.value, 0)
    rates, kept = reals(s.rates), 0
    clear(rates, s.n)
    s.first_end = math.inf
    for i in range(s.n_infusions):
        old, new = infusion_at(s.infusions, i), infusion_at(s.infusions, kept)
        if is_running(s, old):
            new.compartment, new.is_modelled = old.compartment, old.is_modelled
            new.rate, new.end = old.rate, old.end
            rates[new.compartment] += new.rate
            s.first_end = min(s.first_end, new.end)
            kept += 1
    s.n_infusions = s.is_infused = kept
    s.is_broken = 1


@inner
def update_modelled_rates(s: Row) -> None:
    """Let the remainder of each RATE = -1 infusion run at the rate that ``$PK`` has just set."""
    out_of_line()
    changed = update_sensitivities(s, SensitivityTask.MODELLED_RATES.value, 0) != 0
    for i in range(s.n_infusions):
        infusion = infusion_at(s.infusions, i)
        slot = compartment_at(s.compartments, infusion.compartment).rate
        if infusion.is_modelled and reals(s.variables)[slot] != infusion.rate:
            left = (infusion.end - s.now) * infusion.rate
            infusion.rate = parameter(s, slot, False)
            infusion.end, changed = s.now + left / infusion.rate, True
    if changed:
        sum_infusions(s)


@inlined
def total_amount(s: Row, span: float) -> float:
    """The total amount in the system, plus what the infusions deliver in the time `span`.

    Compartments with the attribute EXCLUDE are not counted.
    """
    total = 0.0
    for i in range(s.n):
        if not compartment_at(s.compartments, i).is_excluded:
            total += slots(s, s.amounts)[i] + span * reals(s.rates)[i]
    return total


@inlined
def advance(s: Row, until: float, limit: float) -> None:
    """Advance the amounts to `until`, ending infusions on the way as they run out."""
    if rarely(s.is_shifted):
        shift_event_time(s, SensitivityTask.ONWARD.value, 0)
    if until < s.first_end and slots(s, s.off)[s.n]:
        solve_interval(s, until, min(limit, s.first_end))
    else:
        _advance_in_parts(s, until, limit)


@inner
def _advance_in_parts(s: Row, until: float, limit: float) -> None:
    """Advance to `until` in segments that end where infusions do.

    If the output compartment is on, it gains the output fraction of what leaves the system.
    """
    out_of_line()
    collects = not slots(s, s.off)[s.n]
    while s.now < until and not s.fault:
        stop = min(until, s.first_end)
        before = total_amount(s, stop - s.now) if collects else 0.0
        solve_interval(s, stop, min(limit, s.first_end))
        if collects:
            output_fraction = parameter(s, compartment_at(s.compartments, s.n).fraction, True)
            slots(s, s.amounts)[s.n] += output_fraction * (before - total_amount(s, 0.0))
        if stop == s.first_end:
            sum_infusions(s)
