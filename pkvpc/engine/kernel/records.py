"""Processing one data record in PREDPP's order.

That order is: ``$PK``, the advance to the record's time, its dose or other event, and ``$ERROR``.
"""

import math

from pkvpc.engine.kernel.amounts import (
    advance,
    shift_event_time,
    sum_infusions,
    update_modelled_rates,
)
from pkvpc.engine.kernel.doses import (
    give_next_dose,
    is_no_later,
    next_dose,
    process_dose_record,
    switch_compartment,
    turn_off,
)
from pkvpc.engine.kernel.memory import (
    Row,
    can_continue,
    compartment_at,
    fail,
    inlined_once,
    integers,
    out_of_line,
    point_at,
    rarely,
    reals,
    run_block,
    slots,
    train_at,
    update_sensitivities,
)
from pkvpc.engine.kernel.observations import draw_errors, load_items, observe, observe_point
from pkvpc.engine.kernel.steady_state import solve_steady_state
from pkvpc.engine.solvers.calls import call, inlined, inner
from pkvpc.engine.state import (
    DOSTIM,
    I_SS,
    MNOW,
    TSTATE,
    Binding,
    Fault,
    SensitivityTask,
    SolverKind,
)


@inlined
def _is_past(s: Row, time: float) -> bool:
    """Whether a model event time (MTIME) has already been passed."""
    return s.passed > -math.inf and (time <= s.passed or time < s.now)


@inlined
def _next_mtime(s: Row) -> float:
    """The earliest model event time (MTIME) not yet passed; infinite if there is none."""
    earliest = math.inf
    for i in range(s.n_mtimes):
        if not _is_past(s, slots(s, s.mtimes)[i]):
            earliest = min(earliest, slots(s, s.mtimes)[i])
    return earliest


@inner
def _call_pk(s: Row, mtime: float) -> None:
    """Set TSTATE, MNOW, MPAST and MNEXT, and run ``$PK``.

    `mtime` is the model event time at which the coming advance ends, or NaN if it ends elsewhere.
    """
    out_of_line()
    v = reals(s.variables)
    v[TSTATE], v[MNOW] = s.now, 0.0
    for i in range(s.n_mtimes):
        v[s.past + i], v[s.upcoming + i] = _is_past(s, v[s.mtimes + i]), v[s.mtimes + i] == mtime
        if v[s.upcoming + i] and not v[MNOW]:
            v[MNOW] = i + 1
    run_block(s, s.pk)
    s.is_stale = 1
    if s.n_infusions:
        update_modelled_rates(s)


@inner
def _call_pk_for_dose(s: Row, record: int, time: float) -> None:
    """Run ``$PK`` for a lagged or additional dose, with DOSTIM and the dose record's items."""
    out_of_line()
    v, items = reals(s.variables), reals(s.items)
    for i in range(s.n_items):
        if integers(s.item_bindings)[i] != Binding.NEXT:
            v[integers(s.item_slots)[i]] = items[record * s.n_items + i]
    v[DOSTIM] = time
    update_sensitivities(s, SensitivityTask.DOSE_TIME.value, record)
    _call_pk(s, math.nan)


@inlined
def _next_point(s: Row) -> float:
    """The time of the next curve point if it comes before the current record; else infinity."""
    if s.point < s.n_points and point_at(s.points, s.point).record == s.record:
        return point_at(s.points, s.point).time
    return math.inf


@inner
def _evaluate_des(s: Row) -> None:
    """Run ``$DES`` at the current time, so that outputs and other code can read its variables.

    Otherwise they would hold the values of the ODE solver's last trial point.
    """
    out_of_line()
    run_block(s, s.invariant)
    if update_sensitivities(s, SensitivityTask.SHOW.value, 0):
        return
    call(s.rhs, (s.now, slots(s, s.amounts), reals(s.held), reals(s.variables)))
    for i in range(s.n):
        slots(s, s.slopes)[i] = reals(s.held)[i]


@inner
def _predict_curve(s: Row, until: float, limit: float, moves: bool) -> None:
    """Predict at the curve points up to `until`, advancing the amounts to each if `moves` is set.

    A point at the time of a dose is predicted before the dose, and so shows the trough.
    """
    out_of_line()
    while is_no_later(_next_point(s), until) and _next_point(s) < math.inf and can_continue(s):
        if moves:
            advance(s, min(_next_point(s), until), limit)
        if s.shows_des:
            _evaluate_des(s)
        observe_point(s)


@inlined
def _advance_to(s: Row, event: Row, time: float, calls_pk: bool) -> None:
    """Advance the amounts to `time`, stopping at each pending dose and model event time.

    Where times coincide, MTIME comes first, then a lagged or additional dose, then the record.
    """
    while can_continue(s):
        train, dose_time, is_dose = next_dose(s, time)
        mtime = _next_mtime(s)
        until = min(mtime, dose_time, time)
        is_mtime = is_no_later(mtime, until)
        if is_mtime:
            _call_pk(s, mtime)
            calls_pk = True
        elif is_dose and s.calls_between:
            _call_pk_for_dose(s, train_at(s.trains, train).record, dose_time)
            calls_pk = True
        elif calls_pk:
            _call_pk(s, math.nan)
            calls_pk = False
            if s.n_mtimes:
                continue  # $PK may have changed an MTIME
        limit = min(dose_time, mtime, event.horizon)
        if s.n_points:
            _predict_curve(s, until, limit, True)
        advance(s, until, limit)
        if is_mtime:
            s.passed = mtime
            if rarely(s.follows):
                shift_event_time(s, SensitivityTask.AT_MTIME.value, int(reals(s.variables)[MNOW]))
        elif is_dose:
            if rarely(s.follows) and train_at(s.trains, train).is_lagged:
                shift_event_time(s, SensitivityTask.AT_DOSE.value, train_at(s.trains, train).record)
            give_next_dose(s, train)
            if s.calls_between:
                reals(s.variables)[DOSTIM] = 0.0
                update_sensitivities(s, SensitivityTask.DOSE_TIME.value, -1)
                load_items(s, s.record)
        else:
            return


@inner
def _start(s: Row, event: Row) -> None:
    """Initialise the compartments at a subject's first record or a reset, from A_0 and I_SS."""
    out_of_line()
    v = reals(s.variables)
    s.now, s.passed = event.time, -math.inf
    s.n_trains = s.n_infusions = 0
    s.is_new = 1
    for i in range(s.n + 1):
        v[s.off + i] = compartment_at(s.compartments, i).starts_off
        v[s.amounts + i] = v[s.initial_amounts + i] = 0.0
    update_sensitivities(s, SensitivityTask.RESET.value, 0)
    _call_pk(s, math.nan)
    update_sensitivities(s, SensitivityTask.START.value, 0)
    s.passed = min(0.0, s.now)
    for i in range(s.n):
        v[s.amounts + i] = 0.0 if v[s.off + i] else v[s.initial_amounts + i]
        if not abs(v[s.amounts + i]) < math.inf:
            fail(s, Fault.NOT_FINITE.value, s.initial_amounts + i)
    if v[I_SS]:
        s.cycled = -1
        solve_steady_state(s, (0, 0.0, 0.0, 0.0, 0.0), -1.0, v[I_SS] == 2)
    sum_infusions(s)


@inner
def _finish_curve(s: Row, event: Row) -> None:
    """Predict at the curve points that lie between the previous record and a reset.

    Without such points, the amounts are never advanced to the time of a reset.
    """
    out_of_line()
    load_items(s, s.record - 1)
    while _next_point(s) < math.inf and not s.fault:
        _advance_to(s, event, _next_point(s), False)


@inlined
def _check_scale(s: Row, event: Row) -> None:
    """Report a fault if the observed compartment's scale is negative, or 0 on an observation.

    This is checked whether or not the record is output, so that the choice of outputs does not
    change which subjects a simulation draws again.
    """
    slot = compartment_at(s.compartments, event.observed).scale
    scale = reals(s.variables)[slot]
    if scale <= 0 and not event.doses and (scale < 0 or event.is_observation):
        fail(s, Fault.PARAMETER.value, slot)


@inlined_once
def process_record(s: Row, event: Row, is_first: bool) -> None:
    """Process one record: advance to its time, apply its event and store its outputs."""
    if s.n_points and event.starts and not is_first:
        _finish_curve(s, event)
    load_items(s, s.record)
    draw_errors(s, event)
    if s.method != SolverKind.NONE:
        if event.starts:
            _start(s, event)
        else:
            s.is_stale |= s.has_equations  # $DES may read any data item
            _advance_to(s, event, event.time, event.calls_pk != 0)
        if event.observed >= 0:
            _check_scale(s, event)
    if s.n_points:
        _predict_curve(s, math.inf, math.inf, False)
    if event.doses:
        process_dose_record(s, event)
    if event.switch_on >= 0:
        switch_compartment(s, event.switch_on, 0.0)
    if event.switch_off >= 0 and event.switch_off != event.observed:
        turn_off(s, event.switch_off)
    if s.shows_des:
        _evaluate_des(s)
    if (event.calls_error or event.column >= 0) and not s.fault:
        observe(s, event)
    if event.switch_off >= 0:
        turn_off(s, event.switch_off)
