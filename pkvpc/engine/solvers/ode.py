"""The ODE solver, which changes between an explicit and a stiff method as the problem needs.

Call `reset` for each subject, `restart` wherever the amounts or the equations jump, and `advance`
for each time wanted. The equations are two C functions, given by address, from which
`pkvpc.engine.compiler.steps` generates a step of each method:

    void rhs(double t, double* a, double* dadt, double* variables)
    void jacobian(double t, double* a, double* dfda, double* dfdt, double* variables)

Each must write all of its results, but for the elements of ``dfda`` (n by n, row-major) that are
always 0. They are called at trial points, so what they leave in ``variables`` belongs to no
particular time.

``jacobian`` may put in ``dfdt[n]`` how long it is until the equations jump; a step then ends there.
In ``dfdt[n + 1]`` it may put a limit on the next step, and must then do so at every call. For that
it finds the slopes of the amounts in ``dfdt`` on entry.
"""

import math

from pkvpc.engine.solvers import guards, interpolation, regrowth, step_control
from pkvpc.engine.solvers import layout as at
from pkvpc.engine.solvers.calls import (
    Array,
    Pointer,
    call,
    inlined,
    inner,
    kernel,
    pointer,
    short_loops,
)
from pkvpc.engine.solvers.simd import load, padded, store
from pkvpc.engine.solvers.workspace import clip_negative_amounts, evaluate, linearise, vector
from pkvpc.engine.vectors import WIDTH

#: The addresses of ``rhs``, ``jacobian``, ``depots``, ``explicit_step`` and ``rosenbrock_step``.
Functions = tuple[int, int, int, int, int]

OK, TOO_MANY_STEPS, STEP_UNDERFLOW, NOT_FINITE, STOPPED, OUT_OF_RANGE = range(6)

MOST_TRIALS = 500_000  # steps tried between two restarts
MOST_FORCED = 200  # steps accepted despite their error, because they cannot be shortened
MOST_REJECTED = 6  # consecutive rejections, after which the explicit method takes over
RESOLUTION = 1e-15  # the shortest step, as a fraction of the time
SHORTEST = 1e-40  # the shortest step at time 0
SMALLEST_SCALE = 1e-10  # initial amounts below this mostly stand for 0
MARGIN = 1e-13  # the relative rounding error allowed for in the time of a switch


@kernel
def workspace_size(n: int) -> int:
    """The length of the float64 workspace that the ODE solver needs for `n` states."""
    return at.HEADER + WIDTH + (at.JACOBIAN + n) * padded(n)


@kernel
def reset(work: Array, n: int, timed: bool = True, derivatives: int = 0) -> None:
    """Clear the workspace for a new subject, forgetting earlier step sizes and stiffness.

    Parameters
    ----------
    timed
        Whether the equations read the time. If so, steps are kept short enough not to miss a
        brief input. Passing False where they do not is faster.
    derivatives
        How many of the `n` states are sensitivities: `WIDTH` for each amount in turn, after the
        amounts. ``dfda`` then covers the amounts alone, and is followed by `WIDTH` derivatives of
        each of its elements.
    """
    short_loops()
    for i in range(at.HEADER + WIDTH + (at.JACOBIAN + n - derivatives) * padded(n)):
        work[i] = 0.0
    work[at.PATIENCE] = step_control.LEAST_PATIENCE
    work[at.TIMED] = 1.0 if timed else 0.0
    work[at.STRIDE] = math.inf
    work[at.AMOUNTS] = n - derivatives


@kernel
def restart(work: Array, n: int, t: float, y: Array) -> None:
    """Restart the integration from the states `y` at time `t`, as after a dose.

    The first step reuses the length and the method that suited the previous restart.
    """
    short_loops()
    state = vector(pointer(work, 0), n, at.STATE)
    for i in range(n):
        state[i] = y[i]
    if work[at.SCALE] == 0:
        work[at.SCALE] = math.inf
        for i in range(int(work[at.AMOUNTS])):
            if state[i] != 0:
                work[at.SCALE] = min(work[at.SCALE], max(abs(state[i]), SMALLEST_SCALE))
    _move_origin(pointer(work, 0), t, 0.4 * RESOLUTION * abs(t) + SHORTEST)
    work[at.STIFF] = work[at.FIRST_STIFF]
    work[at.TRIALS] = work[at.CRAWLED] = 0.0
    work[at.STATUS] = OK


@kernel
def advance(
    work: Array,
    n: int,
    functions: Functions,
    variables: Array,
    rates: Array,
    t_out: float,
    t_stop: float,
    rtol: float,
    atol: float,
    y_out: Array,
    halt: Array,
) -> int:
    """Integrate up to `t_out`, and write the states at that time to `y_out`.

    Returns OK, or else the reason for failure, in which case `y_out` is NaN.

    Parameters
    ----------
    functions, variables
        The addresses of the equations' functions, and the array that is passed to them.
    rates : shape (n,)
        Constant infusion rates, which are added to DADT.
    t_out
        It may not decrease from one call to the next without a restart, nor exceed `t_stop`. The
        steps do not depend on it: they pass it, and the result is interpolated.
    t_stop
        The time that no step may pass, such as that of the next dose.
    rtol, atol
        The relative and absolute tolerances. `atol` must be above 0. It is lowered to suit the
        subject's initial amounts, which may be in mol/L while doses are in mg.
    halt
        Another thread may set the integer ``halt[0]`` to cancel the integration.
    """
    short_loops()
    space, out = pointer(work, 0), pointer(y_out, 0)
    space[at.RTOL], space[at.ATOL] = rtol, min(atol, 0.1 * rtol * space[at.SCALE])
    given, inputs = pointer(variables, 0), pointer(rates, 0)
    rhs, jacobian, depots, _, _ = functions
    while space[at.STATUS] == OK and t_out - space[at.ORIGIN] > space[at.ELAPSED]:
        if space[at.ELAPSED] >= space[at.SWITCH] - space[at.ORIGIN]:
            _move_origin(space, space[at.SWITCH], MARGIN * (1 + abs(space[at.SWITCH])))
        if space[at.NEXT_STEP] == 0:
            if not _begin(space, n, rhs, given, inputs):
                space[at.STATUS] = NOT_FINITE
                break
            _find_switch(space, n, jacobian, given)
        stop, switch = max(t_stop, t_out), space[at.SWITCH]
        space[at.LATEST] = min(_before(stop, 0.4 * RESOLUTION), _before(switch, MARGIN))
        span = min(stop, switch) - space[at.ORIGIN]
        wanted = min(t_out - space[at.ORIGIN], span)
        space[at.STATUS] = _integrate(
            space, n, functions, given, inputs, wanted, span, pointer(halt, 0)
        )
    wanted = t_out - space[at.ORIGIN]
    status = int(space[at.STATUS])
    if status != OK or wanted >= space[at.ELAPSED] or space[at.ELAPSED] == 0:
        state = vector(space, n, at.STATE)
        for i in range(n):
            out[i] = state[i] if status == OK else math.nan
        return status
    fraction = 1 - (space[at.ELAPSED] - wanted) / space[at.LAST_STEP]
    if space[at.LAST_STIFF]:
        interpolation.after_rosenbrock_step(space, n, fraction, out)
    else:
        spare, part = vector(space, n, at.SPARE), fraction * space[at.LAST_STEP]
        interpolation.after_explicit_step(space, n, fraction, spare)
        call(depots, (0.0, part, space, vector(space, n, 0), given, inputs))
        for i in range(n):
            out[i] = spare[i]
    clip_negative_amounts(space, out)
    return status


@inner
def _integrate(
    work: Pointer,
    n: int,
    functions: Functions,
    variables: Pointer,
    rates: Pointer,
    wanted: float,
    span: float,
    halt: Pointer,
) -> int:
    """Take adaptive steps until the elapsed time reaches `wanted`, but never beyond `span`.

    Returns OK or the reason for failure.
    """
    short_loops()
    rhs, jacobian, _, explicit_step, rosenbrock_step = functions
    t, rejected = work[at.ELAPSED], 0
    while t < wanted:
        work[at.TRIALS] += 1
        if work[at.TRIALS] > MOST_TRIALS:
            return TOO_MANY_STEPS
        if halt[0]:
            return STOPPED
        if not rejected and (work[at.STIFF] or work[at.STRIDE] or work[at.ANY_VANISHED]):
            linearise(work, n, jacobian, variables, t)
        shortest = RESOLUTION * (t + work[at.TIMED] * abs(work[at.ORIGIN])) + SHORTEST
        planned = max(min(work[at.NEXT_STEP], step_control.longest(work, t, span)), shortest)
        allowed = max(min(planned, step_control.stride(work, t)), shortest)
        is_last = t + 1.05 * allowed >= span
        h = span - t if is_last else allowed
        if work[at.ANY_REGROWS]:
            regrowth.choose_tolerances(work, n, t, h)
        step = rosenbrock_step if work[at.STIFF] else explicit_step
        call(step, (t, h, work, vector(work, n, 0), variables, rates))
        error = work[at.ERROR]

        if error <= 1 and not guards.keeps_sign(work, n, rhs, variables, rates, t + h):
            error = 1e4
        if error <= 1 and work[at.STIFF] and guards.is_stuck(work, n, rhs, variables, rates, t, h):
            error, rejected = 1e4, MOST_REJECTED
        if work[at.FALLBACK]:
            step_control.finish_method_trial(work, error <= 1)
            if not error <= 1:
                continue
        if not error <= 1:
            if not error < math.inf:  # most often a root or power of an amount just below 0
                work[at.FLOOR] = -work[at.ATOL]
            if planned > shortest:
                rejected += 1
                step_control.shrink(work, min(h, planned), error)
                # So many rejections mean a jump or a singular Jacobian, rather than stiffness.
                if rejected >= MOST_REJECTED:
                    work[at.STIFF] = 0.0
                continue
            if not error < math.inf:
                return NOT_FINITE
            work[at.FORCED] += 1  # a jump in the equations, located as well as it can be
            if work[at.FORCED] > MOST_FORCED:
                return STEP_UNDERFLOW
            error = 1.0

        step_control.plan(work, h, error, rejected > 0)
        _accept(work, n, h)
        step_control.count_crawl(work, t, h)
        if work[at.ANY_REGROWS] and not regrowth.follow_vanished(work, n, h):
            return OUT_OF_RANGE
        if h < planned:  # cut short, which says nothing of what the tolerances allow
            work[at.NEXT_STEP] = max(work[at.NEXT_STEP], planned)
        if t == 0:
            work[at.FIRST_STEP] = work[at.NEXT_STEP]
        if work[at.TRIALS] <= 8:
            work[at.FIRST_STIFF] = work[at.STIFF]
        work[at.ELAPSED] = t = span if is_last else t + h
        step_control.consider_other_method(work, min(span - t, step_control.longest(work, t, span)))
        rejected = 0
    return OK


@inlined
def _move_origin(work: Pointer, t: float, margin: float) -> None:
    """Make `t` the origin of the solver's elapsed time, and forget the planned step and switch.

    The equations are not evaluated before ``t + margin``.
    """
    work[at.ORIGIN], work[at.EARLIEST], work[at.SWITCH] = t, t + margin, math.inf
    work[at.ELAPSED] = work[at.NEXT_STEP] = work[at.FALLBACK] = 0.0
    work[at.FORCED] = work[at.LAST_ERROR] = 0.0


@inlined
def _find_switch(work: Pointer, n: int, jacobian: int, variables: Pointer) -> None:
    """Store in SWITCH the time at which the equations next take another branch, if they say.

    This also evaluates the Jacobian, from which the explicit step takes the depots' rate constants.
    """
    drift = vector(work, n, at.DRIFT)
    drift[n] = math.inf
    linearise(work, n, jacobian, variables, 0.0)
    if work[at.TIMED] and drift[n] > 0:
        work[at.SWITCH] = work[at.EARLIEST] + drift[n]


@inlined
def _begin(work: Pointer, n: int, rhs: int, variables: Pointer, rates: Pointer) -> bool:
    """Compute DADT at the restart, and choose the first step. False if DADT is not finite."""
    state, slope = vector(work, n, at.STATE), vector(work, n, at.SLOPE)
    regrowth.choose_tolerances(work, n, 0.0, 0.0)
    for _ in range(2):
        evaluate(work, rhs, variables, 0.0, state, slope)
        size = speed = 0.0
        for i in range(n):
            slope[i] += rates[i]
            weight = 0.0  # of a derivative, which need only be finite
            if i < work[at.AMOUNTS]:
                absolute = work[at.ATOL] * (1 - vector(work, n, at.RELATIVE)[i])
                weight = 1 / (absolute + work[at.RTOL] * abs(state[i]))
            size += abs(state[i]) * weight
            speed += abs(slope[i]) * weight
        if size + speed < math.inf:
            doubling = max(size, 1.0) / speed
            remembered = min(work[at.FIRST_STEP], doubling)
            work[at.NEXT_STEP] = remembered if remembered else min(0.01 * doubling, 1.0)
            return True
        work[at.FLOOR] = -work[at.ATOL]
    return False


@inlined
def _accept(work: Pointer, n: int, h: float) -> None:
    """Make the end of the trial step, of length `h`, the current state."""
    state, slope = vector(work, n, at.STATE), vector(work, n, at.SLOPE)
    trial, trial_slope = vector(work, n, at.TRIAL), vector(work, n, at.TRIAL_SLOPE)
    previous = vector(work, n, at.PREVIOUS)
    for lane in range(0, n, WIDTH):
        store(previous, lane, load(state, lane))
        store(state, lane, load(trial, lane))
        store(slope, lane, load(trial_slope, lane))
    work[at.LAST_STEP], work[at.LAST_STIFF] = h, work[at.STIFF]


@inlined
def _before(time: float, part: float) -> float:
    """A time that is earlier than `time` by the fraction `part` of its size."""
    return time * (1 - math.copysign(part, time))
