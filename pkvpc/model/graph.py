"""A model's code as a graph of values: what each is computed from, and what it feeds."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from pkvpc.nonmem.code import tree

#: What a graph starts from. A ``state`` is anything that only NONMEM or a solver knows, such as
#: ``A(1)``; a ``variance`` is an element of OMEGA or SIGMA; ``previous`` is a variable's value on
#: the record before, and ``kept`` the same where every IF that assigns it has failed.
LEAVES = frozenset({"THETA", "ETA", "EPS", "data", "state", "variance", "previous", "kept"})


@dataclass(eq=False, repr=False)
class Term:
    """One value. Equal expressions are the same term, but each assignment is a new ``variable``.

    A ``choice`` has a condition and two alternatives. ``unset`` is the 0 of a random variable that
    no IF assigns, and ``opaque`` a value that comes from its arguments in a way not followed.
    """

    operation: str
    detail: Any  # a leaf's number or name, a variable's name, or the signs of a sum or product
    arguments: tuple[Term, ...]
    order: int  # after all its arguments
    record: str
    constant: float | None = None
    is_indicator: bool = False  # only ever 0 or 1
    inputs: frozenset[Term] = frozenset()  # the leaves that its value is made of
    controls: frozenset[Term] = frozenset()  # those, and the leaves of the conditions on the way
    kinds: frozenset[str] = frozenset()  # the operations of `inputs`
    source: tree.Expression | None = None  # how a condition was written
    is_live: bool = False  # whether it bears on what NONMEM or PREDPP reads
    users: list[Term] = field(default_factory=list)

    @property
    def operands(self) -> tuple[Term, ...]:
        """The arguments that can pass their value on: all but a choice's condition."""
        return self.arguments[1:] if self.operation == "choice" else self.arguments

    @property
    def bare(self) -> Term:
        """The term without the variables that only name it."""
        term = self
        while term.operation == "variable":
            term = term.arguments[0]
        return term

    @property
    def is_modelled(self) -> bool:
        """Whether it takes more than the data to know it."""
        return not self.kinds.isdisjoint(("THETA", "ETA", "state"))

    @property
    def is_amount(self) -> bool:
        return self.operation == "state" and self.detail.startswith("A(")

    def leaves(self, kind: str) -> frozenset[Term]:
        return frozenset(leaf for leaf in self.inputs if leaf.operation == kind)

    @property
    def data_items(self) -> frozenset[str]:
        """The data items that it depends on, through conditions too."""
        return frozenset(leaf.detail for leaf in self.controls if leaf.operation == "data")


@dataclass(frozen=True, eq=False)
class Graph:
    """The code as it runs on one record during estimation."""

    terms: tuple[Term, ...]
    variables: Mapping[str, Term]  # by name, as they are when all the code has run
    outputs: frozenset[Term]  # those that NONMEM, PREDPP or the next record reads

    def leaves(self, kind: str) -> dict[Any, Term]:
        """The leaves of one kind, by number or name."""
        return {term.detail: term for term in self.terms if term.operation == kind}


def items_read(terms: Iterable[Term]) -> set[str]:
    """The data items that any of `terms` is computed from."""
    return {name for term in terms for name in term.data_items}


def upstream(
    targets: Iterable[Term], *, conditions: bool = True, since: Term | None = None
) -> list[Term]:
    """`targets` and all that they are computed from, arguments first.

    With `since`, a leaf, only the terms that take its value in.
    """
    found = set(targets)
    pending = list(found)
    while pending:
        term = pending.pop()
        for argument in term.arguments if conditions else term.operands:
            if argument not in found and (since is None or since in argument.inputs):
                found.add(argument)
                pending.append(argument)
    return sorted(found, key=lambda term: term.order)


def downstream(starts: Iterable[Term], follows: Callable[[Term], bool]) -> Iterator[Term]:
    """The users of `starts`, and theirs in turn, that `follows` accepts, arguments first."""
    pending = [(user.order, user) for user in {user for start in starts for user in start.users}]
    seen = {user for _, user in pending}
    heapq.heapify(pending)
    while pending:
        _, term = heapq.heappop(pending)
        if follows(term):
            yield term
            for user in term.users:
                if user not in seen:
                    seen.add(user)
                    heapq.heappush(pending, (user.order, user))


def variables_after(term: Term, *, until: Callable[[Term], bool] | None = None) -> Iterator[Term]:
    """The live variables that take `term`'s value in, and none beyond one that `until` accepts."""
    reached = {term}

    def follows(user: Term) -> bool:
        return user.is_live and not reached.isdisjoint(user.operands)

    for user in downstream([term], follows):
        if user.operation == "variable":
            yield user
        if not (until and user.operation == "variable" and until(user)):
            reached.add(user)


def alternatives(term: Term) -> list[Term]:
    """The values among which the IFs that lead to `term` choose."""
    found: dict[Term, None] = {}
    pending = [term]
    while pending:
        if (term := pending.pop().bare) not in found:
            found[term] = None
            pending += term.operands if term.operation == "choice" else ()
    return [term for term in found if term.operation != "choice"]
