"""Choosing the length of the ODE solver's next step, and the method that takes it."""

import numpy as np

from pkvpc.engine.solvers import layout as at
from pkvpc.engine.solvers.calls import Pointer, inlined

SAFETY = 0.9
COST = 2.0  # the time of a Rosenbrock step, in explicit steps
CRAWL = 2e-5  # a step counts as very short below about CRAWL * (elapsed time + 1)
MOST_CRAWLED = 1000  # consecutive very short steps; locating a pulse takes fewer than 100
LEAST_PATIENCE, MOST_PATIENCE = 3, 48  # steps between trials of the other method
_BITS_OF_ONE = int(1022.957 * 2**52)  # less the mean error of taking bits as a logarithm


@inlined
def longest(work: Pointer, t: float, span: float) -> float:
    """The longest step allowed at the elapsed time `t`, so that no brief input is stepped over.

    This applies only to equations that read the time. A pulse that follows a dose is about as wide
    as it is late, so a step may at most double the elapsed time, and cover an eighth of `span`.
    """
    if not work[at.TIMED]:
        return 1e300
    return min(max(t, 1e-3), span / 8)


@inlined
def stride(work: Pointer, t: float) -> float:
    """Return the longest step that cannot miss a switch or a pulse in ``$DES``; 1e300 if none.

    It is relaxed after many very short steps, which show that the solver is stuck at a switch.
    """
    if not work[at.STRIDE]:
        return 1e300
    if work[at.CRAWLED] > MOST_CRAWLED:
        return max(work[at.STRIDE], CRAWL * (t + 1))
    return work[at.STRIDE]


@inlined
def count_crawl(work: Pointer, t: float, h: float) -> None:
    """Update the count of consecutive very short steps, after an accepted step of `h` from `t`."""
    work[at.CRAWLED] = work[at.CRAWLED] + 1 if h < 2 * CRAWL * (t + 1) else 0.0


@inlined
def plan(work: Pointer, h: float, error: float, was_rejected: bool) -> None:
    """Choose the next step's length, from the length `h` and scaled `error` of an accepted step."""
    growth, before = _power(error, -0.1), max(work[at.LAST_ERROR], 1e-4)
    safety = SAFETY
    if work[at.STIFF]:
        if work[at.LAST_STIFF] and work[at.ELAPSED] > 0:
            # Steps that have had to shrink will have to again (Gustafsson 1994).
            trend = h / work[at.LAST_STEP] * growth * _power(before, 0.1)
            growth *= min(max(trend, 0.25), 1.0)
    elif h * work[at.STIFFNESS] > 2.5:  # damp the swings at the limit of stability
        growth = _power(error, -0.07) * _power(before, 0.04)
    elif h > work[at.LAST_STEP]:  # growing steps lag behind what they could be
        safety = 0.98
    work[at.NEXT_STEP] = safety * h * min(growth, 1 / safety if was_rejected else 9.0)
    work[at.LAST_ERROR] = error


@inlined
def consider_other_method(work: Pointer, room: float) -> None:
    """Score whether the other method (explicit or Rosenbrock) would be faster than this one.

    Once the score is high enough, the other method gets one trial step, long enough to make it the
    cheaper. `room` is the longest step that is possible from here.
    """
    h = work[at.NEXT_STEP]
    other = 1.2 * h * (1 / COST if work[at.STIFF] else COST)
    reach = other * work[at.STIFFNESS]  # the explicit method is stable up to 3.5
    if work[at.STIFF]:
        work[at.EVIDENCE] = work[at.EVIDENCE] + 1 if reach < 2.5 else 0.0
    elif 4 * other < room:  # the explicit method may not notice what holds it back
        work[at.EVIDENCE] += 4.0 if reach > 8 else 1.0 if reach > 2 else 0.125
    if work[at.EVIDENCE] >= work[at.PATIENCE]:
        work[at.STIFF], work[at.NEXT_STEP] = 1 - work[at.STIFF], other
        work[at.FALLBACK], work[at.EVIDENCE] = h, 0.0


@inlined
def shrink(work: Pointer, h: float, error: float) -> None:
    """Choose a shorter step, after one of length `h` was rejected with the scaled `error`."""
    work[at.NEXT_STEP] = h * (0.84 * _power(error, -0.1) if error < 1e9 else 0.1)


@inlined
def finish_method_trial(work: Pointer, has_passed: bool) -> None:
    """Keep the method on trial if its step passed; else go back, and delay the next trial."""
    if not has_passed:
        work[at.STIFF], work[at.NEXT_STEP] = 1 - work[at.STIFF], work[at.FALLBACK]
    work[at.PATIENCE] = LEAST_PATIENCE if has_passed else min(2 * work[at.PATIENCE], MOST_PATIENCE)
    work[at.FALLBACK] = 0.0


@inlined
def _power(x: float, exponent: float) -> float:
    """`x` to the power `exponent` within 4%, which is enough for choosing a step.

    It is fast because the bits of a float, read as an integer, are nearly its logarithm.
    """
    logarithm = (np.float64(x).view(np.int64) - _BITS_OF_ONE) >> 10
    return np.int64(logarithm * int(exponent * 1024) + _BITS_OF_ONE).view(np.float64)
