"""The vector of doubles that the kernel and a model's machine code both work with."""

from llvmlite import ir

WIDTH = 8
VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)


def spread(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    """A vector with `value` in every lane."""
    index = ir.IntType(32)
    first = builder.insert_element(VECTOR(ir.Undefined), value, index(0))
    return builder.shuffle_vector(first, first, ir.VectorType(index, WIDTH)(None))
