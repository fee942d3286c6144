"""The exponential function as LLVM instructions, for a number or for all lanes of a SIMD vector.

The solvers use it where a call to the C library would take longer than the rest of their work. It
differs from the exact value by about one unit in the last place.
"""

import math

from llvmlite import ir

from pkvpc.engine.vectors import intrinsic

_LOG_2 = (0.6931471803691238, 1.9082149292705877e-10)  # the first has few enough bits to be exact
_ROUNDER = 1.5 * 2**52  # adding this rounds to an integer, which then is in the lowest bits
_LOWEST, _HIGHEST = -709.0, 709.5  # where the bits of 2**k become those of 0 and of infinity
_TERMS = 14


def exponential(builder: ir.IRBuilder, x: ir.Value) -> tuple[ir.Value, ir.Value]:
    """Emit ``exp(x)``, and ``exp(x) - 1`` with all its digits near 0.

    The exponential is 0 below -708.7, infinite (or NaN) above 709.4, and NaN for NaN.
    """
    kind, word = x.type, ir.IntType(64)
    integers = ir.VectorType(word, kind.count) if isinstance(kind, ir.VectorType) else word

    def constant(value: float, of: ir.Type = kind) -> ir.Constant:
        return of([value] * of.count if isinstance(of, ir.VectorType) else value)

    def fused(a: ir.Value, b: ir.Value, c: ir.Value) -> ir.Value:
        return intrinsic(builder, "fmuladd", a, b, c)

    for test, limit in (("<", _LOWEST), (">", _HIGHEST)):
        x = builder.select(builder.fcmp_ordered(test, x, constant(limit)), constant(limit), x)
    # x = k log(2) + rest, where k is an integer and the rest is between -0.35 and 0.35.
    rounded = fused(x, constant(1 / math.log(2)), constant(_ROUNDER))
    k, rest = builder.fsub(rounded, constant(_ROUNDER)), x
    for part in _LOG_2:
        rest = fused(k, constant(-part), rest)
    # Estrin's scheme sums the Taylor series in pairs, which need not wait for each other.
    terms, power = [constant(1 / math.factorial(i)) for i in range(1, _TERMS)], rest
    while len(terms) > 1:
        pairs = (terms[i : i + 2] for i in range(0, len(terms), 2))
        terms = [fused(x[1], power, x[0]) if len(x) == 2 else x[0] for x in pairs]
        power = builder.fmul(power, power)
    bits = builder.add(builder.bitcast(rounded, integers), constant(1023, integers))
    scale = builder.bitcast(builder.shl(bits, constant(52, integers)), kind)
    series = builder.fmul(terms[0], rest)
    return fused(series, scale, scale), fused(series, scale, builder.fsub(scale, constant(1.0)))
