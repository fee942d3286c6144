"""The SIMD vector of `WIDTH` doubles that the solvers and a model's machine code both use.

Each element is called a lane. With derivatives, each lane holds the derivative with respect to a
different ETA or parameter.
"""

from collections.abc import Sequence

from llvmlite import ir

WIDTH = 8
VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)


def spread(builder: ir.IRBuilder, value: ir.Value, kind: ir.VectorType = VECTOR) -> ir.Value:
    """Emit the LLVM instructions for a vector that has `value` in every lane."""
    index = ir.IntType(32)
    first = builder.insert_element(kind(ir.Undefined), value, index(0))
    return builder.shuffle_vector(first, first, ir.VectorType(index, kind.count)(None))


def intrinsic(builder: ir.IRBuilder, name: str, *arguments: ir.Value) -> ir.Value:
    """Emit a call to one of LLVM's functions, such as ``fabs``, on numbers or SIMD vectors."""
    kind = arguments[0].type
    lanes = f"v{kind.count}" if isinstance(kind, ir.VectorType) else ""
    return call_function(builder, f"llvm.{name}.{lanes}f64", arguments)


def call_function(builder: ir.IRBuilder, name: str, arguments: Sequence[ir.Value]) -> ir.Value:
    """Emit a call to a function of LLVM or the C library whose values are all of one type."""
    kind = ir.FunctionType(arguments[0].type, [each.type for each in arguments])
    function = builder.module.globals.get(name) or ir.Function(builder.module, kind, name)
    return builder.call(function, arguments)
