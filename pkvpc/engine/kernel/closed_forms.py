"""Closed-form solutions for one to three compartments, with or without a depot.

These are ADVAN1 to 4, 11 and 12. The amounts are transformed into modes (the eigenvectors of the
rate matrix), each of which decays exponentially at a single rate. If two rates are so close that
the transformation would lose precision, the matrix exponential is used instead.
"""

import math

import numpy as np

from pkvpc.engine.kernel.memory import Row, clear, copy, out_of_line, reals, slots
from pkvpc.engine.solvers.calls import Pointer, inlined, inner, pointer
from pkvpc.engine.solvers.simd import four_exponentials, four_products

# Offsets in the array `modes`. For each mode: its rate; the fraction that is left after a step;
# what a unit infusion adds in that step; and its amount before the step, its infusion rate, and its
# amount afterwards. Then, column by column, the 4 by 4 matrices that turn amounts into modes, and
# modes into amounts. Since intervals recur, 16 earlier steps and their LEFT follow.
RATE, LEFT, ADDED, HELD, FED, _DECAYED = range(0, 24, 4)
TO_MODES, TO_AMOUNTS, _STEPS, _KEPT = range(24, 88, 16)
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_APART = 1e-4  # two rates must differ by more than this fraction of their sum


@inlined
def are_apart(a: float, b: float, distance: float) -> bool:
    """Whether two rates differ by more than `distance` times their sum."""
    return abs(a - b) > distance * (a + b)


@inlined
def _disposition_rates(k: Pointer, count: int, rates: Pointer) -> None:
    """Write to `rates` the disposition rates (alpha, beta, gamma) of `count` compartments.

    `k` holds K10, K12, K21, K13 and K31. The rates are the roots of the characteristic polynomial,
    and are found in an order that keeps the small ones precise.
    """
    k10 = rates[0] = k[0]
    if count == 1:
        return
    k12, k21 = k[1], k[2]
    total, product = k10 + k12 + k21, k10 * k21
    if count == 3:
        k13, k31 = k[3], k[4]
        pairs = product + k31 * total + k13 * k21
        total, product = total + k13 + k31, product * k31
        radius = math.sqrt(total * total - 3 * pairs) / 3
        cosine = (total * (2 * total * total - 9 * pairs) + 27 * product) / (54 * radius**3)
        rates[2] = total / 3 + 2 * radius * math.cos(math.acos(min(max(cosine, -1.0), 1.0)) / 3)
        product /= rates[2]
        total = (pairs - product) / rates[2]
    rates[0] = (total + math.sqrt(total * total - 4 * product)) / 2
    rates[1] = product / rates[0]


@inner
def split_into_modes(s: Row) -> bool:
    """Fill `s.modes` with the eigenvalues and eigenvectors for the rate constants in `s.seen`.

    Returns False if two rates are too close for the closed form to be precise, or one is negative.
    """
    out_of_line()
    k, modes, depot = reals(s.seen), reals(s.modes), s.has_depot
    count, ka = s.n - depot, k[s.n_inputs - 1]
    for i in range(s.n_inputs):
        if k[i] < 0:
            return False
    clear(modes, _KEPT)
    _disposition_rates(k, count, modes)
    if depot:
        modes[RATE + count] = ka
        modes[TO_MODES + count] = modes[TO_AMOUNTS + 4 * count] = 1.0
    for i in range(s.n, 4):  # what lies beyond the amounts, as the output compartment does, is kept
        modes[TO_MODES + 5 * i] = modes[TO_AMOUNTS + 5 * i] = 1.0
    for i in range(count):
        rate, weight = modes[RATE + i], 1.0
        for j in range(i + 1, s.n):
            if not are_apart(rate, modes[RATE + j], _APART if count < 3 else 20 * _APART):
                return False
        row, column = TO_MODES + 4 * depot + i, TO_AMOUNTS + 4 * i + depot
        modes[row] = modes[column] = 1.0
        for j in range(1, count):
            if not are_apart(rate, k[2 * j], 0.1 * _APART):
                return False
            gap = 1 / (k[2 * j] - rate)
            modes[row + 4 * j], modes[column + j] = k[2 * j] * gap, k[2 * j - 1] * gap
            weight += modes[row + 4 * j] * modes[column + j]
        absorbed = ka / (ka - rate) if depot else 0.0
        if depot:
            modes[row - 4] = absorbed
        weight = 1 / weight
        for j in range(count):
            modes[column + j] *= weight
            if depot:
                modes[column + j + 4 * (count - i)] -= absorbed * modes[column + j]
    return True


@inlined
def advance_closed_form(s: Row, step: float) -> None:
    """Advance the amounts by a time `step` above 0 with the closed form, infusions included."""
    modes, amounts, n = reals(s.modes), slots(s, s.amounts), s.n
    place = np.int64(np.float64(step).view(np.uint64) * _MIXER >> np.uint64(60))
    kept = pointer(modes, _KEPT + 4 * place)
    if modes[_STEPS + place] != step:
        modes[_STEPS + place] = step
        four_exponentials(pointer(modes, RATE), step, kept)
    copy(kept, pointer(modes, LEFT), 4)
    four_products(pointer(modes, TO_MODES), amounts, pointer(modes, HELD))
    for i in range(4):
        modes[_DECAYED + i] = modes[HELD + i] * modes[LEFT + i]
    if s.is_infused:
        four_products(pointer(modes, TO_MODES), reals(s.rates), pointer(modes, FED))
        for i in range(n):
            lost = modes[RATE + i] * step
            change = modes[LEFT + i] - 1 if lost > 0.1 else math.expm1(-lost)
            modes[ADDED + i] = -change / modes[RATE + i] if lost else step
            modes[_DECAYED + i] += modes[FED + i] * modes[ADDED + i]
    four_products(pointer(modes, TO_AMOUNTS), pointer(modes, _DECAYED), amounts)
