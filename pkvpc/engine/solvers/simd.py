"""SIMD vectors of eight doubles for Numba, which hold all the amounts of most models at once.

Each element is called a lane. Arrays are padded to a multiple of `WIDTH`, and values in the padding
never affect other lanes. Vectors can be added, subtracted and multiplied, with each other or with a
float.
"""

import operator
from collections.abc import Callable, Sequence

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import lower_builtin, models, register_model, type_callable

from pkvpc.engine.exponential import exponential
from pkvpc.engine.solvers.calls import Lowering, Pointer, inlined, intrinsic
from pkvpc.engine.vectors import VECTOR, WIDTH, spread

_FUSED = ("contract",)
_FOUR = ir.VectorType(ir.DoubleType(), 4)  # for the closed forms, which have up to four modes


class _Lanes(types.Type):
    """Numba's type for a SIMD vector."""


LANES = _Lanes("lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, VECTOR))


@inlined
def padded(n: int) -> int:
    """`n` rounded up to a multiple of `WIDTH`."""
    return (n + WIDTH - 1) & -WIDTH


@intrinsic
def aligned(_: object, values: types.Type) -> Lowering:
    """The first address at or after the pointer `values` that is aligned for a SIMD vector."""

    def generate(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        arguments: Sequence[ir.Value],
    ) -> ir.Value:
        short = builder.neg(builder.ptrtoint(arguments[0], cgutils.intp_t))
        elements = builder.lshr(builder.and_(short, short.type(8 * WIDTH - 1)), short.type(3))
        return builder.gep(arguments[0], [elements])

    return values(values), generate


def _place(builder: ir.IRBuilder, values: ir.Value, offset: ir.Value) -> ir.Value:
    return builder.bitcast(builder.gep(values, [offset]), VECTOR.as_pointer())


@intrinsic
def load(_: object, values: types.Type, offset: types.Type) -> Lowering:
    """Read the SIMD vector that starts at element `offset` of the pointer `values`."""

    def generate(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        arguments: Sequence[ir.Value],
    ) -> ir.Value:
        return builder.load(_place(builder, *arguments), align=8)

    return LANES(values, types.intp), generate


@intrinsic
def store(_: object, values: types.Type, offset: types.Type, lanes: types.Type) -> Lowering:
    """Write the SIMD vector `lanes` at element `offset` of the pointer `values`."""

    def generate(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        arguments: Sequence[ir.Value],
    ) -> ir.Value:
        builder.store(arguments[2], _place(builder, *arguments[:2]), align=8)
        return context.get_dummy_value()

    return types.none(values, types.intp, LANES), generate


@intrinsic
def unit(_: object, lane: types.Type) -> Lowering:
    """A SIMD vector with 1 at position `lane` and 0 elsewhere; all 0 if `lane` is out of range."""

    def generate(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        arguments: Sequence[ir.Value],
    ) -> ir.Value:
        numbers = VECTOR([float(number) for number in range(WIDTH)])
        is_chosen = builder.fcmp_ordered("==", numbers, spread(builder, arguments[0]))
        return builder.select(is_chosen, VECTOR([1.0] * WIDTH), VECTOR(None))

    return LANES(types.float64), generate


@intrinsic
def four_exponentials(_: object, rates: types.Type, time: types.Type, out: types.Type) -> Lowering:
    """Write to the pointer `out` the values ``exp(-rate time)`` of the first four `rates`."""

    def generate(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        arguments: Sequence[ir.Value],
    ) -> ir.Value:
        source, target = (builder.bitcast(x, _FOUR.as_pointer()) for x in arguments[::2])
        times = spread(builder, builder.fneg(arguments[1]), _FOUR)
        powers = builder.fmul(builder.load(source, align=8), times)
        builder.store(exponential(builder, powers)[0], target, align=8)
        return context.get_dummy_value()

    return types.none(rates, types.float64, out), generate


@intrinsic
def four_products(_: object, matrix: types.Type, values: types.Type, out: types.Type) -> Lowering:
    """Write to `out` the product of a 4 by 4 `matrix`, stored by columns, and four `values`."""

    def generate(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        arguments: Sequence[ir.Value],
    ) -> ir.Value:
        columns, target = (builder.bitcast(x, _FOUR.as_pointer()) for x in arguments[::2])

        def term(j: int) -> ir.Value:
            index = [cgutils.intp_t(j)]
            value = spread(builder, builder.load(builder.gep(arguments[1], index)), _FOUR)
            column = builder.load(builder.gep(columns, index), align=8)
            return builder.fmul(column, value, flags=_FUSED)

        halves = (builder.fadd(term(j), term(j + 1), flags=_FUSED) for j in (0, 2))
        builder.store(builder.fadd(*halves), target, align=8)
        return context.get_dummy_value()

    return types.none(matrix, values, out), generate


@inlined
def zeros() -> Pointer:
    return unit(-1)


def _define(instruction: str, *operators: Callable[..., object]) -> None:
    """Teach Numba to compile Python `operators` on SIMD vectors as one LLVM `instruction`."""
    pairs = ((LANES, LANES), (types.float64, LANES), (LANES, types.float64))

    def typer(left: types.Type, right: types.Type) -> types.Type | None:
        return LANES if (left, right) in pairs else None

    def generate(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        arguments: Sequence[ir.Value],
    ) -> ir.Value:
        sides = (x if x.type == VECTOR else spread(builder, x) for x in arguments)
        return getattr(builder, instruction)(*sides, flags=_FUSED)

    for each in operators:
        type_callable(each)(lambda _: typer)
        for pair in pairs:
            lower_builtin(each, *pair)(generate)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub, operator.isub)
_define("fmul", operator.mul, operator.imul)
