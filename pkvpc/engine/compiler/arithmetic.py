"""The operators and functions of abbreviated code, as LLVM instructions on doubles."""

import math
from collections.abc import Iterable, Sequence
from functools import reduce

from llvmlite import ir

from pkvpc.engine.vectors import call_function, intrinsic, spread
from pkvpc.model.operations import COMPARISONS, SMALLEST

DOUBLE = ir.DoubleType()

_INSTRUCTIONS = {"+": "fadd", "-": "fsub", "*": "fmul", "/": "fdiv", "MOD": "frem"}
_INTRINSICS = {"ABS": "fabs", "INT": "trunc", "**": "pow"} | {
    name: name.lower() for name in ("EXP", "LOG", "LOG10", "SQRT", "SIN", "COS")
}
_C_LIBRARY = {"GAMLN": "lgamma", "TAN": "tan", "ASIN": "asin", "ACOS": "acos", "ATAN": "atan"}
_BOUNDS = {"PNP": ("MAX", SMALLEST), "PNG": ("MAX", 0.0), "PHE": ("MIN", 100.0)}


def number(value: float) -> ir.Constant:
    return ir.Constant(DOUBLE, float(value))


def is_true(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    """Emit the test that a value is not 0. Compiled conditions are the floats 1 and 0."""
    return builder.fcmp_ordered("!=", value, number(0))


def is_finite(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    """Emit the test that a number, or each lane of a SIMD vector, is neither infinite nor NaN."""
    size = intrinsic(builder, "fabs", value)
    return builder.fcmp_ordered("<", size, like(builder, value, number(math.inf)))


def finite_or_zero(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    """Emit a number or SIMD vector with 0 in place of whatever is infinite or NaN."""
    return builder.select(is_finite(builder, value), value, value.type(None))


def largest(builder: ir.IRBuilder, values: Iterable[ir.Value]) -> ir.Value:
    """Emit the largest of numbers, or of SIMD vectors by lane. Unlike MAX, it may drop a NaN."""
    return reduce(lambda a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b), values)


def apply(builder: ir.IRBuilder, name: str, arguments: Sequence[ir.Value]) -> ir.Value:
    """Emit the instructions for an operator or function of abbreviated code, such as + or EXP."""
    x = arguments[0]
    if name in _INSTRUCTIONS:
        return getattr(builder, _INSTRUCTIONS[name])(*arguments)
    if name in COMPARISONS:
        compare = builder.fcmp_unordered if name == "/=" else builder.fcmp_ordered
        return builder.uitofp(compare(name.replace("/", "!"), *arguments), DOUBLE)
    if name in (".AND.", ".OR."):
        join = builder.and_ if name == ".AND." else builder.or_
        return builder.uitofp(join(*(is_true(builder, each) for each in arguments)), DOUBLE)
    if name == ".NOT.":
        return apply(builder, "==", [x, number(0)])
    if name in ("MIN", "MAX"):
        return reduce(lambda a, b: _extreme(builder, name, a, b), arguments)
    if name in _BOUNDS:
        return _extreme(builder, _BOUNDS[name][0], x, number(_BOUNDS[name][1]))
    if name == "PZR":
        is_small = builder.fcmp_ordered("<", apply(builder, "ABS", [x]), number(SMALLEST))
        return builder.select(is_small, number(SMALLEST), x)
    if name == "PDZ":
        return builder.fdiv(number(1), apply(builder, "PZR", [x]))
    if name == "PHI":
        tail = call_function(builder, "erfc", [builder.fmul(x, number(-math.sqrt(0.5)))])
        return builder.fmul(tail, number(0.5))
    if name in _C_LIBRARY:
        return call_function(builder, _C_LIBRARY[name], arguments)
    return intrinsic(builder, _INTRINSICS[name], *arguments)


def like(builder: ir.IRBuilder, model: ir.Value, value: ir.Value) -> ir.Value:
    """The number `value`, repeated in every lane if `model` is a SIMD vector."""
    return value if model.type == DOUBLE else spread(builder, value)


def times(builder: ir.IRBuilder, factor: ir.Value, value: ir.Value) -> ir.Value:
    """Emit the product of the number `factor` and a number or SIMD vector."""
    return builder.fmul(like(builder, value, factor), value)


def add_product(
    builder: ir.IRBuilder, base: ir.Value, factor: ir.Value, value: ir.Value
) -> ir.Value:
    """Emit `base` plus `times` of the others, as one instruction if the processor has that."""
    return intrinsic(builder, "fmuladd", like(builder, value, factor), value, base)


def _extreme(builder: ir.IRBuilder, name: str, a: ir.Value, b: ir.Value) -> ir.Value:
    """Emit MIN or MAX of two values, which is NaN if either value is."""
    wins = builder.fcmp_ordered("<" if name == "MIN" else ">", a, b)
    return builder.select(builder.or_(wins, builder.fcmp_unordered("uno", a, a)), a, b)
