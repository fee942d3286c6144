"""Closed-form solutions for one to three compartments, with or without a depot.

These are ADVAN1 to 4, 11 and 12. The amounts are transformed into modes (the eigenvectors of the
rate matrix), each of which decays exponentially at a single rate. If two rates are so close that
the transformation would lose precision, the matrix exponential is used instead.
"""

import math

import numpy as np

from pkvpc.engine.kernel.memory import Row, clear, copy, out_of_line, reals, slots
from pkvpc.engine.solvers.calls import Pointer, inlined, inner, pointer
from pkvpc.engine.solvers.simd import four_exponentials

# Offsets in the array `modes`. For each mode: its rate, the fraction that is left after a time
# step, and what a unit infusion adds in that step. Then the 4 by 4 matrices that turn amounts into
# modes, and modes into amounts. Since intervals recur, 16 earlier steps and their LEFT follow.
RATE, LEFT, ADDED, TO_MODES, TO_AMOUNTS, _STEPS, _KEPT = 0, 4, 8, 12, 28, 44, 60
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
        modes[TO_MODES + 4 * count] = modes[TO_AMOUNTS + count] = 1.0
    for i in range(count):
        rate, weight = modes[RATE + i], 1.0
        for j in range(i + 1, s.n):
            if not are_apart(rate, modes[RATE + j], _APART if count < 3 else 20 * _APART):
                return False
        row, column = TO_MODES + 4 * i + depot, TO_AMOUNTS + 4 * depot + i
        modes[row] = modes[column] = 1.0
        for j in range(1, count):
            if not are_apart(rate, k[2 * j], 0.1 * _APART):
                return False
            gap = 1 / (k[2 * j] - rate)
            modes[row + j], modes[column + 4 * j] = k[2 * j] * gap, k[2 * j - 1] * gap
            weight += modes[row + j] * modes[column + 4 * j]
        absorbed = ka / (ka - rate) if depot else 0.0
        if depot:
            modes[row - 1] = absorbed
        weight = 1 / weight
        for j in range(count):
            modes[column + 4 * j] *= weight
            if depot:
                modes[column + 4 * j + count - i] -= absorbed * modes[column + 4 * j]
    return True


@inlined
def _row_times(matrix: Pointer, at: int, a: float, b: float, c: float, d: float) -> float:
    """The product of the matrix row that starts at offset `at` with the vector (a, b, c, d)."""
    return (matrix[at] * a + matrix[at + 1] * b) + (matrix[at + 2] * c + matrix[at + 3] * d)


@inlined
def to_modes(modes: Pointer, x: Pointer) -> tuple[float, float, float, float]:
    """Transform amounts or infusion rates `x` from the four compartments to the four modes."""
    return (
        _row_times(modes, TO_MODES, x[0], x[1], x[2], x[3]),
        _row_times(modes, TO_MODES + 4, x[0], x[1], x[2], x[3]),
        _row_times(modes, TO_MODES + 8, x[0], x[1], x[2], x[3]),
        _row_times(modes, TO_MODES + 12, x[0], x[1], x[2], x[3]),
    )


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
    a, b, c, d = to_modes(modes, amounts)
    a, b = a * modes[LEFT], b * modes[LEFT + 1]
    c, d = c * modes[LEFT + 2], d * modes[LEFT + 3]
    if s.is_infused:
        for i in range(n):
            lost = modes[RATE + i] * step
            kept = modes[LEFT + i] - 1 if lost > 0.1 else math.expm1(-lost)
            modes[ADDED + i] = -kept / modes[RATE + i] if lost else step
        e, f, g, h = to_modes(modes, reals(s.rates))
        a, b = a + e * modes[ADDED], b + f * modes[ADDED + 1]
        c, d = c + g * modes[ADDED + 2], d + h * modes[ADDED + 3]
    for i in range(4):
        if i < n:
            amounts[i] = _row_times(modes, TO_AMOUNTS + 4 * i, a, b, c, d)
