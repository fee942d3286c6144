"""What compiled kernels are built from: raw pointers, and calls to a function by its address."""

from typing import Any

from llvmlite import ir
from numba import extending, njit, types

Pointer = Any  # a `double*`: indexed like an array, with no check and no reference count
Array = Any  # a contiguous float64 array
intrinsic: Any = extending.intrinsic  # its stub wants the typing context from callers too

_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "fastmath": {"contract"},
    "_nrt": False,
}
_INNER: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True}
#: A function that neither allocates nor counts references.
kernel: Any = njit(**_OPTIONS)
#: The same for one that takes pointers, which only another kernel may call.
inner: Any = njit(**_INNER)
#: The same, compiled into its callers.
inlined: Any = njit(**_INNER, forceinline=True)


@inlined
def dot(left: Pointer, right: Pointer, n: int) -> float:
    total = 0.0
    for i in range(n):
        total += left[i] * right[i]
    return total


def _raw(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, types.Array):
        return context.make_array(kind)(context, builder, value).data
    return value


@intrinsic
def pointer(_: Any, values: Any, offset: Any) -> Any:
    """``pointer(values, offset)``: the address of an element of a contiguous array or pointer."""
    if isinstance(values, types.Array) and values.layout != "C":
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.gep(_raw(context, builder, values, arguments[0]), [arguments[1]])

    return types.CPointer(values.dtype)(values, types.intp), generate


@intrinsic
def call(_: Any, address: Any, arguments: Any) -> Any:
    """``call(address, (a, b, ...))``: run a C function that returns nothing.

    Numbers are passed as they are, and an array as the address of its first element.
    """

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        values = [
            _raw(context, builder, kind, builder.extract_value(given[1], index))
            for index, kind in enumerate(arguments)
        ]
        function = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        builder.call(builder.inttoptr(given[0], function.as_pointer()), values)
        return context.get_dummy_value()

    return types.none(types.intp, arguments), generate


@intrinsic
def short_loops(_: Any) -> Any:
    """Keep LLVM from vectorising and unrolling the calling kernel's loops.

    Over a handful of compartments that costs more than it saves, to run and to compile.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.function.attributes.add("optsize")
        return context.get_dummy_value()

    return types.none(), generate
