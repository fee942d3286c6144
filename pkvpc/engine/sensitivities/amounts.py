"""Advancing the derivatives of the amounts between events, for each kind of solver."""

from pkvpc.engine.kernel.amounts import total_amount
from pkvpc.engine.kernel.memory import (
    Row,
    ask_solver,
    compartment_at,
    copy,
    inlined_once,
    integers,
    lanes,
    reals,
    slots,
    tangents,
)
from pkvpc.engine.sensitivities.closed_forms import couple_modes, decay_modes
from pkvpc.engine.sensitivities.matrix_exponential import advance_derivatives, reset_doublings
from pkvpc.engine.solvers.calls import Pointer, call, inlined, inner, short_loops
from pkvpc.engine.solvers.simd import load, store, zeros
from pkvpc.engine.state import SolverKind, Task
from pkvpc.engine.vectors import WIDTH


@inlined
def _pack(s: Row, values: Pointer, derivatives: Pointer, states: Pointer) -> None:
    """Copy values and their derivatives into the ODE solver's single vector of `states`."""
    for i in range(s.n):
        states[i] = values[i]
        store(states, s.n + WIDTH * i, derivatives[i])


@inlined
def _unpack(s: Row, states: Pointer, values: Pointer, derivatives: Pointer) -> None:
    """Copy the ODE solver's vector of `states` back into values and their derivatives."""
    for i in range(s.n):
        values[i], derivatives[i] = states[i], load(states, s.n + WIDTH * i)


@inlined_once
def read_input_derivatives(s: Row) -> bool:
    """Store the derivatives of the solver's inputs, and return whether any has changed.

    They can change even when the inputs themselves do not.
    """
    seen, changed = reals(s.d_seen), False
    for i in range(s.n_inputs):
        new = reals(s.d_variables + 8 * WIDTH * integers(s.inputs)[i])
        for k in range(WIDTH):
            changed |= seen[WIDTH * i + k] != new[k] and new[k] == new[k]
        store(seen, WIDTH * i, load(new, 0))
    return changed


@inlined_once
def prepare(s: Row) -> None:
    """Prepare for new parameters, using the closed form if it is precise enough."""
    s.has_modes = s.method == SolverKind.CLOSED and couple_modes(s)
    if not s.has_modes:
        ask_solver(s.plain_solver, s.address, Task.PREPARE.value)
        if s.method != SolverKind.ODE:
            reset_doublings(s)


@inlined
def _d_total(s: Row, span: float) -> Pointer:
    """The derivatives of `total_amount`."""
    total = zeros()
    for i in range(s.n):
        if not compartment_at(s.compartments, i).is_excluded:
            total += tangents(s, s.amounts)[i] + span * lanes(s.d_rates)[i]
    return total


@inlined_once
def advance_with_derivatives(s: Row) -> int:
    """Advance the amounts and their derivatives to `s.until`. Returns 0 on success."""
    span, collects = s.until - s.now, not slots(s, s.off)[s.n]
    amounts, d_amounts, status = slots(s, s.amounts), tangents(s, s.amounts), 0
    before, d_before = (total_amount(s, span), _d_total(s, span)) if collects else (0.0, zeros())
    if s.has_modes:
        decay_modes(s, span)
    elif s.method == SolverKind.ODE:
        _pack(s, amounts, d_amounts, reals(s.states))
        _pack(s, reals(s.rates), lanes(s.d_rates), reals(s.inflows))
        status = ask_solver(s.plain_solver, s.address, Task.ADVANCE.value)
        _unpack(s, reals(s.states), amounts, d_amounts)
    elif advance_derivatives(s, span):
        status = ask_solver(s.plain_solver, s.address, Task.ADVANCE.value)
    else:
        status = 1
    if collects:
        share = compartment_at(s.compartments, s.n).fraction
        d_amounts[s.n] += reals(s.variables)[share] * (d_before - _d_total(s, 0.0))
        d_amounts[s.n] += (before - total_amount(s, 0.0)) * tangents(s, 0)[share]
    return status


@inner
def _run_equations(s: Row) -> Pointer:
    """Run ``$DES`` at the current time. Returns DADT and its derivatives, without infusions."""
    short_loops()
    _pack(s, slots(s, s.amounts), tangents(s, s.amounts), reals(s.states))
    call(s.rhs, (s.now, reals(s.states), reals(s.d_slopes), reals(s.variables)))
    return reals(s.d_slopes)


@inlined_once
def evaluate_des(s: Row) -> None:
    """Run ``$DES`` at the current time, and store DADT and its derivatives in the variables."""
    _unpack(s, _run_equations(s), slots(s, s.slopes), tangents(s, s.slopes))


@inner
def add_time_shift(s: Row, d_time: Pointer) -> None:
    """Add DADT times `d_time` to the derivatives of the amounts.

    This is the chain rule's term for an event time that depends on the parameters, such as the end
    of a lag. `d_time` holds the derivatives of that time.
    """
    short_loops()
    slopes, ends, d_amounts = reals(s.inflows), integers(s.transfers), tangents(s, s.amounts)
    if s.method == SolverKind.ODE:
        copy(_run_equations(s), slopes, s.n)
    else:
        for i in range(s.n):
            slopes[i] = 0.0
        for k in range(s.n_inputs):
            source, target = ends[2 * k], ends[2 * k + 1]
            flow = reals(s.seen)[k] * slots(s, s.amounts)[source]
            slopes[source] -= s.drains * flow
            if target < s.n and not slots(s, s.off)[target]:
                slopes[target] += flow
    lost = 0.0
    for i in range(s.n):
        d_amounts[i] += (slopes[i] + reals(s.rates)[i]) * d_time
        lost -= 0.0 if compartment_at(s.compartments, i).is_excluded else slopes[i]
    if not slots(s, s.off)[s.n]:
        d_amounts[s.n] += (
            lost * reals(s.variables)[compartment_at(s.compartments, s.n).fraction] * d_time
        )
    s.is_broken = 1
