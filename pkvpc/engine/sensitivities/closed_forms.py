"""Derivatives of the amounts for the closed-form models (ADVAN1 to 4, 11 and 12).

The derivative of the rate matrix, transformed to the modes, couples each mode to the others.
`s.d_work` holds these couplings as a 4 by 4 matrix, followed by the derivatives of the modes.
"""

from pkvpc.engine.kernel.closed_forms import (
    ADDED,
    FED,
    HELD,
    LEFT,
    RATE,
    TO_AMOUNTS,
    TO_MODES,
    advance_closed_form,
    are_apart,
    split_into_modes,
)
from pkvpc.engine.kernel.memory import Row, integers, lanes, reals, tangents
from pkvpc.engine.solvers.calls import inlined, inner, short_loops
from pkvpc.engine.solvers.simd import zeros

_MODES = 16
_APART = 3e-3  # derivatives lose three times the digits that the amounts do


@inner
def couple_modes(s: Row) -> bool:
    """Compute the modes and their couplings. False if two rates are too close for precision."""
    short_loops()
    if not split_into_modes(s):
        return False
    modes, ends, couplings = reals(s.modes), integers(s.transfers), lanes(s.d_work)
    for i in range(s.n):
        for j in range(s.n):
            if j > i and not are_apart(modes[RATE + i], modes[RATE + j], _APART):
                return False
            total = zeros()
            for k in range(s.n_inputs):
                source, target = ends[2 * k], ends[2 * k + 1]
                gain = modes[TO_MODES + 4 * target + i] if target < s.n else 0.0
                gain -= modes[TO_MODES + 4 * source + i]
                total += gain * modes[TO_AMOUNTS + 4 * j + source] * lanes(s.d_seen)[k]
            couplings[4 * i + j] = total
    return True


@inlined
def _second_integral(rate: float, step: float, left: float, added: float) -> float:
    """The integral of ``t exp(-rate t)`` from 0 to `step`.

    `left` is ``exp(-rate step)``, and `added` is the integral of ``exp(-rate t)`` over the step.
    """
    x = rate * step
    if x > 1e-3:
        return (added - step * left) / rate
    return step * step * (1 / 2 - x * (1 / 3 - x * (1 / 8 - x / 30)))


@inlined
def decay_modes(s: Row, step: float) -> None:
    """Advance the amounts and their derivatives by the time `step`, with the closed form."""
    modes, work, d_amounts = reals(s.modes), lanes(s.d_work), tangents(s, s.amounts)
    advance_closed_form(s, step)
    for i in range(s.n):
        rate, left, added = modes[RATE + i], modes[LEFT + i], modes[ADDED + i]
        total = zeros()
        for j in range(s.n):
            share = modes[TO_MODES + 4 * j + i]
            total += left * share * d_amounts[j]
            per_gap = 1 / (rate - modes[RATE + j]) if j != i else 0.0
            held, fed = modes[HELD + j], modes[FED + j]
            passed = held * ((modes[LEFT + j] - left) * per_gap if j != i else step * left)
            if s.is_infused:
                total += added * share * lanes(s.d_rates)[j]
                if j != i:
                    passed += fed * (modes[ADDED + j] - added) * per_gap
                else:
                    passed += fed * _second_integral(rate, step, left, added)
            total += passed * work[4 * i + j]
        work[_MODES + i] = total
    for i in range(s.n):
        total = zeros()
        for j in range(s.n):
            total += modes[TO_AMOUNTS + 4 * j + i] * work[_MODES + j]
        d_amounts[i] = total
