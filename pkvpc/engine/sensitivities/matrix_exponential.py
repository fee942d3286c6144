"""Derivatives of the amounts for linear models, by the matrix exponential.

The method is the step doubling of `pkvpc.engine.solvers.matrix_exponential`. A vector here has 2n
SIMD vectors: for each compartment its amount, repeated in every lane, and then the amount's
derivatives. Each level stores the result of its step for a unit amount in each compartment, and for
a unit infusion rate into each.
"""

import math

from pkvpc.engine.kernel.memory import Row, copy, integers, lanes, reals, slots, tangents
from pkvpc.engine.solvers.calls import Pointer, inlined, inner, pointer, short_loops
from pkvpc.engine.solvers.matrix_exponential import LEVELS, TERMS
from pkvpc.engine.solvers.simd import zeros

# The first SIMD vector of `d_work` holds the shortest step, and the numbers of levels computed for
# amounts (at _KNOWN) and for rates (at _KNOWN + 1). The vectors below follow it.
_STEP, _KNOWN = 0, 1
_AMOUNTS, _RATES, _NONE, _UNIT, _TERM, _SPARE, _TABLES = range(7)


@inlined
def workspace_size(n: int) -> int:
    """The length of `d_work` for `n` compartments, counted in SIMD vectors."""
    return 1 + 2 * n * (_TABLES + 2 * n * LEVELS)


@inlined
def _vector(s: Row, which: int) -> Pointer:
    return pointer(lanes(s.d_work), 1 + 2 * s.n * which)


@inlined
def _column(s: Row, level: int, for_rates: int, j: int) -> Pointer:
    """A level's stored result for a unit amount in compartment `j`, or a unit rate into it."""
    return _vector(s, _TABLES + (2 * level + for_rates) * s.n + j)


@inlined
def _clear(vector: Pointer, n: int) -> None:
    for i in range(2 * n):
        vector[i] = zeros()


@inlined
def reset_doublings(s: Row) -> None:
    """Discard the stored levels, and choose the shortest step for new rate constants."""
    total = 1e-100
    for k in range(s.n_inputs):
        total += 2 * abs(reals(s.seen)[k])
    work = reals(s.d_work)
    work[_STEP], work[_KNOWN], work[_KNOWN + 1] = 1 / (16 * total), 0.0, 0.0
    _clear(_vector(s, _NONE), s.n)


@inner
def _series(s: Row, h: float, amounts: Pointer, rates: Pointer) -> None:
    """Advance `amounts` and their derivatives by a short time `h`, with a Taylor series."""
    short_loops()
    term, following, ends = _vector(s, _TERM), _vector(s, _SPARE), integers(s.transfers)
    copy(amounts, term, 2 * s.n)
    for order in range(1, TERMS + 1):
        copy(rates if order == 1 else _vector(s, _NONE), following, 2 * s.n)
        for k in range(s.n_inputs):
            source, target, constant = 2 * ends[2 * k], ends[2 * k + 1], reals(s.seen)[k]
            flow = constant * term[source]
            d_flow = constant * term[source + 1] + lanes(s.d_seen)[k] * term[source]
            if s.drains:
                following[source] -= flow
                following[source + 1] -= d_flow
            if target < s.n and not slots(s, s.off)[target]:
                following[2 * target] += flow
                following[2 * target + 1] += d_flow
        for i in range(2 * s.n):
            term[i] = h / order * following[i]
            amounts[i] += term[i]


@inner
def _add_product(s: Row, level: int, for_rates: int, vector: Pointer, out: Pointer) -> None:
    """Add a level's matrix times `vector` to `out`, with derivatives by the product rule."""
    short_loops()
    for j in range(s.n):
        column, value, tangent = _column(s, level, for_rates, j), vector[2 * j], vector[2 * j + 1]
        for i in range(0, 2 * s.n, 2):
            out[i] += column[i] * value
            out[i + 1] += column[i] * tangent + column[i + 1] * value


@inner
def _add_level(s: Row, level: int, for_rates: int) -> None:
    """Compute and store a level's matrix for amounts, or for infusion rates if `for_rates` is 1."""
    short_loops()
    reals(s.d_work)[_KNOWN + for_rates] = level + 1
    for j in range(s.n):
        new, none = _column(s, level, for_rates, j), _vector(s, _NONE)
        if level:
            old = _column(s, level - 1, for_rates, j)
            copy(old if for_rates else none, new, 2 * s.n)
            _add_product(s, level - 1, 0, old, new)
        else:
            unit = _vector(s, _UNIT)
            _clear(unit, s.n)
            unit[2 * j] += 1.0
            copy(none if for_rates else unit, new, 2 * s.n)
            _series(s, reals(s.d_work)[_STEP], new, unit if for_rates else none)


@inner
def advance_derivatives(s: Row, interval: float) -> bool:
    """Advance the derivatives of the amounts, but not the amounts, by the time `interval`.

    Returns False if the interval is negative, or too long for the number of levels.
    """
    short_loops()
    work, amounts, rates = reals(s.d_work), _vector(s, _AMOUNTS), _vector(s, _RATES)
    steps = interval / work[_STEP]
    if not 0 <= steps < 2.0**LEVELS:
        return False
    for i in range(s.n):
        amounts[2 * i], amounts[2 * i + 1] = (
            zeros() + slots(s, s.amounts)[i],
            tangents(s, s.amounts)[i],
        )
        rates[2 * i], rates[2 * i + 1] = zeros() + reals(s.rates)[i], lanes(s.d_rates)[i]
    whole, level, moved = math.floor(steps), 0, _vector(s, _SPARE)
    _series(s, (steps - whole) * work[_STEP], amounts, rates)
    while whole:
        kinds = 2 if s.is_infused else 1
        for for_rates in range(kinds):
            if level == work[_KNOWN + for_rates]:
                _add_level(s, level, for_rates)
        if whole & 1:
            _clear(moved, s.n)
            for for_rates in range(kinds):
                _add_product(s, level, for_rates, rates if for_rates else amounts, moved)
            copy(moved, amounts, 2 * s.n)
        whole, level = whole >> 1, level + 1
    for i in range(s.n):
        tangents(s, s.amounts)[i] = amounts[2 * i + 1]
    return True
