"""Code as definitions by cases, which is how a paper would write it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from pkvpc.model.expressions import Variable, choice, read, written
from pkvpc.nonmem.code import tree
from pkvpc.nonmem.code.printer import format_expression

Statements = tuple[tree.Statement, ...]
Case = tuple[tree.Expression | None, tree.Expression]

_OPPOSITE = {"==": "/=", "/=": "==", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}
_NOT_ANALYSIS = [tree.Operation((tree.Name("ICALL"), tree.Number(n)), ("==",)) for n in (3, 4)]


@dataclass(frozen=True)
class Definition:
    """`target` has the value of the first case whose condition holds; None always holds."""

    target: Variable
    cases: tuple[Case, ...]

    @property
    def inputs(self) -> set[Variable]:
        return set(read(part for case in self.cases for part in case if part))

    def as_code(self) -> tree.Statement:
        """One assignment, or one IF."""
        (test, value), *_ = self.cases
        return choice(self.target, *self.cases) if test else tree.Assignment(self.target, value)


def for_analysis(statements: Iterable[tree.Statement]) -> Statements:
    """`statements` without the branches that only a simulation, or the run's end, takes."""
    kept: list[tree.Statement] = []
    for each in statements:
        if isinstance(each, tree.If):
            arms = [arm for arm in each.branches if not _is_never(arm.condition)]
            arms = [replace(arm, body=for_analysis(arm.body)) for arm in arms]
            if arms:
                kept += [tree.If(tuple(arms))] if arms[0].condition else arms[0].body
        else:
            kept.append(each)
    return tuple(kept)


def bearing_on(statements: Statements, needed: set[str]) -> Statements:
    """The assignments on which the names `needed` depend. Those that they read join `needed`."""
    while True:
        kept = tuple(_assigning(statements, needed))
        if (names := {each.name for each in read(kept)}) <= needed:
            return kept
        needed |= names


def definitions(statements: Statements) -> list[Definition | tree.Statement]:
    """In the order of the code. A loop, or an IF whose lines need their order, stays as it is."""
    found: list[Definition | tree.Statement] = []
    for statement in statements:
        if not (own := _in_order(statement) if _is_declarative(statement) else []):
            found.append(statement)
        for new in own:
            at = _continued(found, new)
            earlier = () if at is None else found.pop(at).cases  # type: ignore[union-attr]
            found.append(Definition(new.target, _overriding(new.cases, earlier)))
    return found


def _is_never(condition: tree.Expression | None) -> bool:
    is_conjunction = isinstance(condition, tree.Operation) and condition.operators[0] == ".AND."
    parts = tree.children(condition) if condition and is_conjunction else [condition]
    return any(part in _NOT_ANALYSIS for part in parts)


def _assigning(statements: Statements, needed: set[str]) -> Iterator[tree.Statement]:
    for each in statements:
        match each:
            case tree.Assignment(target) if target.name in needed:
                yield each
            case tree.Return():
                yield each
            case tree.While(_, body) if inside := tuple(_assigning(body, needed)):
                yield replace(each, body=inside)
            case tree.If(branches):
                arms = [replace(b, body=tuple(_assigning(b.body, needed))) for b in branches]
                while arms and not arms[-1].body:
                    arms.pop()
                yield from [tree.If(tuple(arms))] if arms else []


def _is_declarative(statement: tree.Statement) -> bool:
    """Whether nothing that it reads is written afterwards, but by the one line that reads it."""
    if any(isinstance(node, tree.While | tree.Return) for node in tree.walk([statement])):
        return False
    is_single = len(set(written([statement]))) == 1
    return (is_single and _most_writes([statement]) == 1) or _reads_last([statement], set())


def _in_order(statement: tree.Statement) -> list[Definition]:
    """What it defines, each after those that it reads; nothing if there is no such order."""
    targets = dict.fromkeys(written([statement]))
    pending = [Definition(target, _cases([statement], target)) for target in targets]
    ordered: list[Definition] = []
    while pending:
        later = {each.target for each in pending}
        ready = next((each for each in pending if each.inputs & later <= {each.target}), None)
        if ready is None:
            return []
        pending.remove(ready)
        ordered.append(ready)
    return ordered


def _most_writes(statements: Iterable[tree.Statement]) -> int:
    return sum(
        max(_most_writes(arm.body) for arm in each.branches) if isinstance(each, tree.If) else 1
        for each in statements
    )


def _reads_last(statements: Iterable[tree.Statement], seen: set[Variable]) -> bool:
    for each in statements:
        if isinstance(each, tree.If):
            seen |= set(read(arm.condition for arm in each.branches if arm.condition))
            arms = [set(seen) for _ in each.branches]
            if not all(_reads_last(a.body, s) for a, s in zip(each.branches, arms, strict=True)):
                return False
            seen.update(*arms)
        elif isinstance(each, tree.Assignment):
            seen |= set(read([each]))
            if each.target in seen:
                return False
    return True


def _cases(statements: Iterable[tree.Statement], target: Variable) -> tuple[Case, ...]:
    cases: tuple[Case, ...] = ()
    for each in statements:
        if isinstance(each, tree.Assignment) and each.target == target:
            cases = ((None, each.value),)
        elif isinstance(each, tree.If):
            new: list[Case] = []
            passed: list[tree.Expression] = []  # branches that may leave the target as it is
            for arm in each.branches:
                inner = _cases(arm.body, target)
                new += [(_all_of(*passed, arm.condition, test), value) for test, value in inner]
                if arm.condition and (not inner or inner[-1][0]):
                    passed.append(_negated(arm.condition))
            cases = _overriding(tuple(new), cases)
    return cases


def _overriding(new: tuple[Case, ...], old: tuple[Case, ...]) -> tuple[Case, ...]:
    """Later cases come first, unless all test one item for different values."""
    if new and new[-1][0] is None:
        return new
    tests = [test for test, _ in (*old, *new) if test]
    sides = [t.operands for t in tests if isinstance(t, tree.Operation) and t.operators == ("==",)]
    values = {right for _, right in sides if isinstance(right, tree.Number)}
    if len(values) == len(tests) and len({left for left, _ in sides}) == 1:
        return tuple(sorted((*old, *new), key=lambda case: case[0] is None))
    return (*new, *old)


def _continued(found: list[Definition | tree.Statement], new: Definition) -> int | None:
    """The place of an earlier definition that `new` amends, if it can move down to join it."""
    between: set[Variable] = set()
    for at, each in reversed(list(enumerate(found))):
        if not isinstance(each, Definition) or new.target in new.inputs:
            return None
        if each.target == new.target:
            return at if between.isdisjoint(each.inputs) else None
        if new.target in each.inputs:
            return None
        between.add(each.target)
    return None


def _all_of(*conditions: tree.Expression | None) -> tree.Expression | None:
    parts = tuple({format_expression(each): each for each in conditions if each}.values())
    if len(parts) < 2:
        return parts[0] if parts else None
    return tree.Operation(parts, (".AND.",) * (len(parts) - 1))


def _negated(condition: tree.Expression) -> tree.Expression:
    if isinstance(condition, tree.Operation) and condition.operators[0] in _OPPOSITE:
        return replace(condition, operators=(_OPPOSITE[condition.operators[0]],))
    return tree.Unary(".NOT.", condition)
