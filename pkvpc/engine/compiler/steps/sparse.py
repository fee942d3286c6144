"""The LU factorisation of a sparse matrix, written out as instructions for its nonzero elements.

The pivots are the diagonal elements, in an order that is fixed beforehand. That suits the matrix
``I/(h GAMMA) - J`` of a Rosenbrock step: should a pivot be small, the step fails its test of error,
and a shorter step makes the diagonal larger.
"""

from collections.abc import Collection, Mapping, Sequence

from llvmlite import ir

from pkvpc.engine.compiler.arithmetic import add_product, number, times

Position = tuple[int, int]


def pivot_order(n: int, positions: Collection[Position]) -> list[int]:
    """An order of elimination that makes few zeros nonzero, by the rule of Markowitz (1957)."""
    left, filled, order = set(range(n)), {(i, j) for i, j in positions if i != j}, []
    while left:
        below = {k: [i for i in left if (i, k) in filled] for k in left}
        beside = {k: [j for j in left if (k, j) in filled] for k in left}
        _, pivot = min((len(below[k]) * len(beside[k]), k) for k in left)
        filled |= {(i, j) for i in below[pivot] for j in beside[pivot] if i != j}
        left.remove(pivot)
        order.append(pivot)
    return order


class ShiftedFactors:
    """The factors of ``shift I - matrix``, whose instructions are emitted on construction."""

    def __init__(
        self, builder: ir.IRBuilder, n: int, shift: ir.Value, matrix: Mapping[Position, ir.Value]
    ) -> None:
        self._builder, self._order = builder, pivot_order(n, matrix.keys())
        pivots = [builder.fsub(shift, matrix.get((k, k), number(0))) for k in range(n)]
        # The elements off the diagonal keep the sign that they have in `matrix`.
        rest = {(i, j): value for (i, j), value in matrix.items() if i != j}
        self._reciprocals: dict[int, ir.Value] = {}
        self._lower: dict[int, dict[int, ir.Value]] = {}  # by column, then by row
        self._upper: dict[int, dict[int, ir.Value]] = {}  # by row, then by column
        for k in self._order:
            self._reciprocals[k] = reciprocal = builder.fdiv(number(1), pivots[k])
            column = {i: rest.pop((i, k)) for i in self._order if (i, k) in rest}
            row = {j: rest.pop((k, j)) for j in reversed(self._order) if (k, j) in rest}
            self._lower[k] = {i: builder.fmul(value, reciprocal) for i, value in column.items()}
            self._upper[k] = {j: builder.fmul(value, reciprocal) for j, value in row.items()}
            for i, factor in self._lower[k].items():
                for j, value in row.items():
                    if i == j:
                        pivots[i] = add_product(builder, pivots[i], builder.fneg(factor), value)
                    else:
                        rest[i, j] = add_product(
                            builder, rest.get((i, j), number(0)), factor, value
                        )

    def solve(self, sides: Sequence[ir.Value]) -> list[ir.Value]:
        """Emit the solution for the right-hand `sides`, which are numbers or SIMD vectors."""
        builder, x = self._builder, list(sides)
        for k in self._order:
            for i, factor in self._lower[k].items():
                x[i] = add_product(builder, x[i], factor, x[k])
        for k in reversed(self._order):
            x[k] = times(builder, self._reciprocals[k], x[k])
            for j, factor in self._upper[k].items():
                x[k] = add_product(builder, x[k], factor, x[j])
        return x
