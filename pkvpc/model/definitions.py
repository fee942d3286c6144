"""Rewrite abbreviated code as one definition per variable, for a report's model equations."""

from collections.abc import Callable, Iterable, Iterator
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
    """A variable defined piecewise, as in a paper.

    Each of `cases` is a condition and a value. `target` takes the value of the first case whose
    condition holds; a condition of None means "otherwise".
    """

    target: Variable
    cases: tuple[Case, ...]

    @property
    def inputs(self) -> set[Variable]:
        return set(read(part for case in self.cases for part in case if part))

    def changed(self, change: Callable[[tree.Expression], tree.Expression]) -> "Definition":
        """Return a copy with `change` applied to each condition and each value."""
        cases = tuple((test and change(test), change(value)) for test, value in self.cases)
        return replace(self, cases=cases)

    def as_code(self) -> tree.Statement:
        """Return the definition as one assignment, or as one IF block."""
        (test, value), *_ = self.cases
        return choice(self.target, *self.cases) if test else tree.Assignment(self.target, value)


def for_analysis(statements: Iterable[tree.Statement]) -> Statements:
    """Return `statements` without the branches for ICALL = 4 (simulation) and 3 (finalisation)."""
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


def statements_needed_for(statements: Statements, needed: set[str]) -> Statements:
    """Return only the statements that are required to compute the variables in `needed`.

    `needed` is modified: the names that those statements read are added to it.
    """
    while True:
        kept = tuple(_assigning(statements, needed))
        if (names := {each.name for each in read(kept)}) <= needed:
            return kept
        needed |= names


def definitions(statements: Statements) -> list[Definition | tree.Statement]:
    """Convert statements to piecewise definitions, in the order of the code.

    A loop, or an IF whose result depends on the order of its lines, is returned unchanged.
    """
    found: list[Definition | tree.Statement] = []
    for statement in statements:
        if not (defined := _in_order(statement) if _is_declarative(statement) else []):
            found.append(statement)
        for new in defined:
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
                if arms:
                    yield tree.If(tuple(arms))


def _is_declarative(statement: tree.Statement) -> bool:
    """Whether `statement` can be written as definitions: no variable changes after it is read.

    A single assignment that reads its own target, such as ``CL = CL*2``, is allowed.
    """
    if any(isinstance(node, tree.While | tree.Return) for node in tree.walk([statement])):
        return False
    is_single = len(set(written([statement]))) == 1
    return (is_single and _most_writes([statement]) == 1) or _reads_last([statement], set())


def _in_order(statement: tree.Statement) -> list[Definition]:
    """Return a statement's definitions, each after those it reads; none if they are circular."""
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
    """Count the assignments on the longest path through `statements`."""
    return sum(
        max(_most_writes(arm.body) for arm in each.branches) if isinstance(each, tree.If) else 1
        for each in statements
    )


def _reads_last(statements: Iterable[tree.Statement], seen: set[Variable]) -> bool:
    """Whether no variable is assigned after being read. `seen` collects the variables read."""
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
    """Merge the cases of a later assignment (`new`) with those of an earlier one (`old`).

    The later cases come first, since they override. If all cases compare one item with different
    values they exclude each other, and keep the order of the code.
    """
    if new and new[-1][0] is None:
        return new
    tests = [test for test, _ in (*old, *new) if test]
    sides = [t.operands for t in tests if isinstance(t, tree.Operation) and t.operators == ("==",)]
    values = {right for _, right in sides if isinstance(right, tree.Number)}
    if len(values) == len(tests) and len({left for left, _ in sides}) == 1:
        return tuple(sorted((*old, *new), key=lambda case: case[0] is None))
    return (*new, *old)


def _continued(found: list[Definition | tree.Statement], new: Definition) -> int | None:
    """Return the index of an earlier definition of the same variable that `new` can merge with."""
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
