"""Find the differential equations of $DES that are linear in the amounts, and their coefficients.

A coefficient is kept as a sum of products of constants, in which equal terms cancel. That shows
whether what one compartment loses is just what another gains, however the code is written.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce
from math import isfinite

from pkvpc.model.expressions import (
    choice,
    factors_of,
    product,
    read,
    spelling,
    total,
    written,
)
from pkvpc.nonmem.code import tree
from pkvpc.nonmem.code.tree import Expression, Name, Number, Operation, Statement, Subscripted

_MOST_TERMS = 64  # in one coefficient; an equation with more is left to the ODE solver
_Product = frozenset[tuple[Expression, int]]  # each constant with its power


@dataclass(frozen=True)
class Coefficient:
    """A sum of products of constants, each with its multiplier. With no terms it is 0."""

    terms: Mapping[_Product, Fraction]

    def __bool__(self) -> bool:
        return bool(self.terms)

    def __neg__(self) -> "Coefficient":
        return Coefficient({each: -times for each, times in self.terms.items()})

    def __add__(self, other: "Coefficient") -> "Coefficient":
        return _collected([*self.terms.items(), *other.terms.items()])

    def __mul__(self, other: "Coefficient") -> "Coefficient":
        return _collected(
            (_joined(left, right), a * b)
            for left, a in self.terms.items()
            for right, b in other.terms.items()
        )

    @property
    def expression(self) -> Expression:
        """The code that computes the coefficient."""

        def term(powers: _Product, times: Fraction) -> Expression:
            ordered = sorted(powers, key=repr)
            above = [constant for constant, power in ordered for _ in range(power)]
            below = [constant for constant, power in ordered for _ in range(-power)]
            return product(Number(float(times)), *above, over=below)

        return total(term(*each) for each in self.terms.items())


NOTHING = Coefficient({})
#: The coefficient of each amount, by its compartment's number, and under 0 the constant term.
_Form = dict[int, Coefficient]


@dataclass(frozen=True)
class LinearEquations:
    """The equations ``DADT(i) = Σ rows[i][j] A(j)``, whose coefficients depend on neither A nor T.

    An equation that is not of this form, as one with a constant input, is not among the `rows`.
    """

    rows: Mapping[int, Mapping[int, Coefficient]]
    #: Must run before the coefficients are computed, to choose those that depend on an IF.
    choices: tuple[Statement, ...]

    @property
    def depots(self) -> frozenset[int]:
        """The compartments that get nothing from others, and lose a fixed share of their amount."""
        return frozenset(i for i, row in self.rows.items() if row.keys() == {i})


def linear_equations(
    invariant: Sequence[Statement],
    rhs: Sequence[Statement],
    n: int,
    *,
    prefix: str,
    integers: Collection[str],
) -> LinearEquations:
    """The linear ones among the `n` equations of $DES, which `hoist` has split with `prefix`.

    `integers` are the variables declared INTEGER. They are truncated, which is not linear.
    """
    if any(isinstance(x, tree.Return | tree.Exit | tree.Call | tree.While) for x in tree.walk(rhs)):
        return LinearEquations({}, ())
    assignments = (each for each in invariant if isinstance(each, tree.Assignment))
    hoisted = {x.target.name: x.value for x in assignments if x.target.name.startswith(prefix)}
    reader = _Reader({"A", "T", *(x.name for x in written(rhs))}, hoisted, integers)
    known = reader.after(rhs, {f"A({i})": {i: _number(1)} for i in range(1, n + 1)})
    forms = {i: known.get(f"DADT({i})") for i in range(1, n + 1)}
    rows = {i: form for i, form in forms.items() if form is not None and 0 not in form}
    return LinearEquations(rows, tuple(reader.choices))


class _Reader:
    """Follows statements, and knows the form of each variable that is linear in the amounts."""

    def __init__(
        self, changing: set[str], hoisted: Mapping[str, Expression], integers: Collection[str]
    ) -> None:
        self._changing, self._hoisted, self._integers = changing, hoisted, integers
        self.choices: list[Statement] = []

    def after(self, statements: Sequence[Statement], known: dict[str, _Form]) -> dict[str, _Form]:
        """The forms after the `statements`, by each variable's spelling, given those before."""
        for statement in statements:
            if isinstance(statement, tree.If) and self._has_constant_conditions(statement):
                known = self._after_branches(statement.branches, known)
                continue
            form = None
            if (
                isinstance(statement, tree.Assignment)
                and statement.target.name not in self._integers
            ):
                form = self._form(statement.value, known)
            for target in written([statement]):
                name = spelling(target)
                known = {
                    key: value
                    for key, value in known.items()
                    if (key != name if name else not key.startswith(f"{target.name}("))
                }
                if name and form is not None:
                    known[name] = form
        return known

    def _has_constant_conditions(self, statement: tree.If) -> bool:
        return all(self._is_constant(x.condition) for x in statement.branches if x.condition)

    def _is_constant(self, node: Expression) -> bool:
        return all(x.name not in self._changing and spelling(x) for x in read([node]))

    def _after_branches(
        self, branches: Sequence[tree.Branch], before: dict[str, _Form]
    ) -> dict[str, _Form]:
        if branches[-1].condition is not None:
            branches = [*branches, tree.Branch(None)]
        arms = [self.after(each.body, before) for each in branches]

        def chosen(coefficients: list[Coefficient]) -> Coefficient:
            if all(each == coefficients[0] for each in coefficients):
                return coefficients[0]
            name = Name(f"#chosen{len(self.choices)}")
            pairs = zip(branches, coefficients, strict=True)
            self.choices.append(choice(name, *((x.condition, y.expression) for x, y in pairs)))
            return _constant(name)

        return {
            name: {
                j: chosen([arm[name].get(j, NOTHING) for arm in arms])
                for j in sorted({j for arm in arms for j in arm[name]})
            }
            for name in arms[0]
            if all(name in arm for arm in arms)
        }

    def _form(self, node: Expression, known: Mapping[str, _Form]) -> _Form | None:
        """The form of an expression, or None if it is not linear in the amounts."""
        match node:
            case Number(value) if isfinite(value):
                return _without_zeros({0: _number(value)})
            case Name(name) if name in self._hoisted:
                return self._form(self._hoisted[name], known) or {0: _constant(node)}
            case Name() | Subscripted() if spelling(node) in known:
                return known[str(spelling(node))]
            case tree.Unary("-", operand):
                return _product(self._form(operand, known), {0: _number(-1)})
            case Operation(operands, operators) if operators[0] in ("+", "-"):
                signed = zip(("+", *operators), operands, strict=True)
                terms = (x if sign == "+" else tree.Unary("-", x) for sign, x in signed)
                return _bracketed(reduce(_sum, (self._form(term, known) for term in terms)))
            case Operation(_, operators) if operators[0] in ("*", "/"):
                above, below = factors_of(node)
                forms = [self._form(each, known) for each in above]
                return reduce(_product, forms + [self._reciprocal(each) for each in below])
        return {0: _constant(node)} if self._is_constant(node) else None

    def _reciprocal(self, node: Expression) -> _Form | None:
        if isinstance(node, Number) and node.value and isfinite(node.value):
            return {0: _number(1 / Fraction(node.value))}
        return {0: _constant(node, -1)} if self._is_constant(node) else None


def _number(value: float | Fraction) -> Coefficient:
    return _collected([(frozenset(), Fraction(value))])


def _constant(node: Expression, power: int = 1) -> Coefficient:
    return Coefficient({frozenset({(node, power)}): Fraction(1)})


def _joined(left: _Product, right: _Product) -> _Product:
    powers = Counter(dict(left))
    powers.update(dict(right))
    return frozenset((constant, power) for constant, power in powers.items() if power)


def _collected(terms: Iterable[tuple[_Product, Fraction]]) -> Coefficient:
    found: dict[_Product, Fraction] = {}
    for powers, times in terms:
        found[powers] = found.get(powers, Fraction(0)) + times
    return Coefficient({powers: times for powers, times in found.items() if times})


def _without_zeros(form: _Form) -> _Form | None:
    if any(len(each.terms) > _MOST_TERMS for each in form.values()):
        return None
    return {j: coefficient for j, coefficient in form.items() if coefficient}


def _sum(left: _Form | None, right: _Form | None) -> _Form | None:
    if left is None or right is None:
        return None
    return _without_zeros({j: left.get(j, NOTHING) + right.get(j, NOTHING) for j in left | right})


def _bracketed(form: _Form | None) -> _Form | None:
    """Make one constant of a difference of constants, so that it is never multiplied out.

    With IV = 1, ``K + (1 - IV)*KA`` is K, but ``K + KA - IV*KA`` loses K if KA is huge.
    """
    if form and form.keys() == {0} and len({times > 0 for times in form[0].terms.values()}) > 1:
        return {0: _constant(form[0].expression)}
    return form


def _product(left: _Form | None, right: _Form | None) -> _Form | None:
    if left is None or right is None or (any(left) and any(right)):  # 0 is no compartment's number
        return None
    form, factor = (left, right) if any(left) else (right, left)
    return _without_zeros({j: each * factor.get(0, NOTHING) for j, each in form.items()})
