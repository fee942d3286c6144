"""Substitute helper variables, such as TVCL, MU_1 and S2, into the equations that read them.

A definition is substituted only where it has the same value as where it stood, and only if every
equation that reads it stays short. A variable that is carried from one record to the next, or that
a loop reads, keeps its name. So do those of the differential equations, which the diagram prints.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from pkvpc.engine.compiler.statements import assigned, mentioned
from pkvpc.evaluation.explain.algebra import (
    INDICATOR,
    as_product,
    factors,
    multiplied,
    simplified,
    summed,
    terms,
)
from pkvpc.evaluation.explain.typeset import is_short, replaced
from pkvpc.model.definitions import Definition
from pkvpc.model.expressions import ONE, ZERO, apply, binary, read
from pkvpc.nonmem.code import tree

Line = Definition | tree.Statement

# Sizes count the nodes of an expression: V/1000 has 3, and (WT/70)**0.75 has 5.
_TINY, _REPEATABLE = 3, 6
_STATES = frozenset({"A", "DADT", "T"})


@dataclass(frozen=True)
class _Step:
    """A line of the code in its record, with the names that it reads and writes."""

    record: str
    line: Line

    @cached_property
    def reads(self) -> set[str]:
        if isinstance(self.line, Definition):
            return {each.name for each in read([self.line.as_code()])}
        return mentioned([self.line])

    @cached_property
    def writes(self) -> Collection[str]:
        return assigned([as_code(self.line)])

    @property
    def is_complete(self) -> bool:
        """Whether it gives its variable a value whatever the conditions."""
        return isinstance(self.line, Definition) and self.line.cases[-1][0] is None


def as_code(line: Line) -> tree.Statement:
    """Return a line as a statement of abbreviated code."""
    return line.as_code() if isinstance(line, Definition) else line


def condensed(
    records: Mapping[str, list[Line]], kept: Collection[str], items: Collection[str]
) -> dict[str, list[Line]]:
    """Simplify the lines of each record, and substitute the helper variables in them.

    The records are in the order in which they run. The variables in `kept` keep an equation of
    their own, and `items` are the data items.
    """
    steps = [
        _Step(record, line.changed(simplified) if isinstance(line, Definition) else line)
        for record, lines in records.items()
        for line in lines
    ]
    code = _Code(steps, kept, items)
    code.write_indicators()
    code.substitute_helpers()
    found: dict[str, list[Line]] = {record: [] for record in records}
    for step in code.steps:
        line = step.line
        is_parameter = isinstance(line, Definition) and line.target.name in kept
        if isinstance(line, Definition) and is_parameter and line.target.name != "Y":
            split = line.changed(as_product)
            line = split if is_short(split) else line
        found[step.record].append(line)
    return found


class _Code:
    """The steps of all records, which its methods rewrite."""

    def __init__(self, steps: list[_Step], kept: Collection[str], items: Collection[str]) -> None:
        self.steps, self._kept, self._items = steps, kept, set(items)
        self._untouchable = self._items | _carried(steps)
        self._dynamic = set(_STATES)
        for step in steps:
            if step.reads & self._dynamic:
                self._dynamic.update(step.writes)

    def write_indicators(self) -> None:
        """Write an IF that scales or shifts a variable with an indicator, and so with no cases."""
        for at, step in enumerate(self.steps):
            line = step.line
            if not isinstance(line, Definition) or line.target.name in self._untouchable:
                continue
            if value := _with_indicator(line):
                self.steps[at] = _Step(step.record, replace(line, cases=((None, value),)))

    def substitute_helpers(self) -> None:
        at = 0
        while at < len(self.steps):
            if changes := self._without(at):
                for place, line in changes.items():
                    self.steps[place] = _Step(self.steps[place].record, line)
                del self.steps[at]
            else:
                at += 1

    def _without(self, at: int) -> dict[int, Definition]:
        """Rewrite the steps that read step `at` so that it can go; none if it should stay."""
        step = self.steps[at]
        helper = step.line
        if not isinstance(helper, Definition) or not isinstance(helper.target, tree.Name):
            return {}
        if helper.target.name in self._untouchable or not step.is_complete:
            return {}
        readers = self._readers(at, helper.target)
        (test, value), *_ = helper.cases
        if len(readers) == 1:
            ((place, only),) = readers.items()
            is_near = self.steps[place].record == step.record and only.target.name != "Y"
            if only.cases == ((None, helper.target),) and is_near and step.record != "DES":
                return {place: replace(only, cases=helper.cases)}
        if test or not self._is_helper(step, value, readers):
            return {}
        changes = {place: replaced(line, {helper.target: value}) for place, line in readers.items()}
        changes = {place: line.changed(simplified) for place, line in changes.items()}
        return changes if _size(value) == 1 or all(map(is_short, changes.values())) else {}

    def _readers(self, at: int, variable: tree.Name) -> dict[int, Definition]:
        """Find the steps that read the value which step `at` gives; none if one cannot take it."""
        source, name = self.steps[at], variable.name
        readers, is_stale = {}, False
        for place, step in enumerate(self.steps[at + 1 :], at + 1):
            line, overwrites = step.line, name in step.writes
            if name in step.reads or (overwrites and not step.is_complete):
                if is_stale or not isinstance(line, Definition) or _is_index(variable, line):
                    return {}
                if overwrites and not step.is_complete:
                    line = replace(line, cases=(*line.cases, (None, variable)))
                readers[place] = line
            if overwrites:
                return readers
            is_stale = is_stale or not source.reads.isdisjoint(step.writes)
        return {} if name in self._kept else readers

    def _is_helper(
        self, step: _Step, value: tree.Expression, readers: Mapping[int, Definition]
    ) -> bool:
        """Whether the equations read better with `value` in place of the variable of `step`."""
        (name,), size = step.writes, _size(value)
        others = {self.steps[place].record for place in readers} - {step.record}
        if others:  # data items and amounts can have other values by the time that these run
            is_constant = step.reads.isdisjoint({*self._items, *_STATES, "THETA", "ETA"})
            is_scale = is_constant and bool(step.reads) and size <= _TINY
            return is_scale and step.record == "PK" and others == {"ERROR"}
        if step.record == "DES":
            return size == 1 and name in self._dynamic
        if size == 1:
            return True
        uses = sum(
            node == tree.Name(name) for line in readers.values() for node in read([line.as_code()])
        )
        if any("EPS" in self.steps[at].reads or "Y" in self.steps[at].writes for at in readers):
            return uses == 1 and size <= _TINY and "A" not in step.reads and name != "F"
        if name in self._dynamic:
            return uses == 1 and name == "F"
        return uses == 1 or size <= _REPEATABLE


def _carried(steps: list[_Step]) -> set[str]:
    """Name the variables whose value may come from an earlier data record or from other code."""
    returning = {
        step.record
        for step in steps
        if not isinstance(step.line, Definition)
        if any(isinstance(node, tree.Return) for node in tree.walk([step.line]))
    }
    carried: set[str] = set()
    homes: dict[str, str] = {}
    for step in steps:
        carried |= step.reads - homes.keys()
        for name in step.writes:
            is_unset = name not in homes and not step.is_complete
            home = homes.setdefault(name, step.record)
            if is_unset or home != step.record or home in returning:
                carried.add(name)
    return carried


def _with_indicator(line: Definition) -> tree.Expression | None:
    """Write a definition by cases as one expression with an indicator, if it has such a form."""
    match line.cases:
        case ((test, chosen), (None, other)) if test and (chosen, other) == (ONE, ZERO):
            return apply(INDICATOR, test)
        case ((test, value),) if test:
            own, flag = (1, line.target), apply(INDICATOR, test)
            scaled, shifted = factors(value), terms(value)
            if own in scaled:
                scaled.remove(own)
                if _is_estimate(factor := multiplied(scaled)):
                    return multiplied([own, (1, binary(factor, "**", flag))])
            elif own in shifted:
                shifted.remove(own)
                if _is_estimate(shift := summed(shifted)):
                    return summed([own, (1, multiplied([(1, shift), (1, flag)]))])
    return None


def _is_estimate(node: tree.Expression) -> bool:
    """Whether an expression reads THETAs alone, and so is defined where its condition fails."""
    return {each.name for each in read([node])} == {"THETA"}


def _is_index(variable: tree.Name, line: Definition) -> bool:
    """Whether `variable` selects an element of an array in `line`."""
    code = [line.as_code()]
    selections = (node for node in tree.walk(code) if isinstance(node, tree.Selection))
    arrays = (each for each in (line.target, *read(code)) if each.name != INDICATOR)
    indices = read(index for each in arrays for index in tree.children(each))
    return variable in indices or any(each.item == variable.name for each in selections)


def _size(node: tree.Expression) -> int:
    """Count the nodes of an expression, with an element such as THETA(1) as one."""
    if isinstance(node, tree.Subscripted) and isinstance(node.arguments[0], tree.Number):
        return len(node.arguments)
    return 1 + sum(map(_size, tree.children(node)))  # type: ignore[arg-type]
