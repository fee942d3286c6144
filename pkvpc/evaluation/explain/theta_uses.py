"""What the code says of a THETA beyond its role: comments, subpopulations and rescaling."""

import re

import numpy as np

from pkvpc.evaluation.explain.covariate_equations import first_use
from pkvpc.model.comments import Comment, read_comment
from pkvpc.model.evaluate import active, evaluate
from pkvpc.model.parameter import Parameter
from pkvpc.model.parameter_paths import trace_linear
from pkvpc.model.thetas import NOT_USED, decimal_divisor, is_threshold
from pkvpc.nonmem.code import tree
from pkvpc.nonmem.control import CODE_RECORDS
from pkvpc.run.memo import once_per_run
from pkvpc.run.run import Run

_LONGEST_COMMENT = 80  # characters
_ON_CODE = re.compile(r"(?i)[=*?]|<-|\b(?:NONMEM|etas?|thetas?|mu|fix(?:ed)?|needs?|to avoid)\b")


@once_per_run
def statement_comments(run: Run) -> dict[int, Comment]:
    """Read, by THETA, the comment on the statement that has that THETA alone and comes first.

    Many analysts describe a parameter there: ``V = THETA(2)*EXP(ETA(2)) ; central volume (L)``.
    """
    records = run.control.problems[0].all(*CODE_RECORDS)
    comments = {line.number: line.comment for record in records for line in record.lines}
    found: dict[int, Comment] = {}
    for statement in run.model.code.walk():
        if not isinstance(statement, tree.Assignment):
            continue
        numbers = {
            int(node.arguments[0].value)
            for node in tree.walk([statement.value])
            if isinstance(node, tree.Subscripted) and node.name == "THETA"
            if isinstance(node.arguments[0], tree.Number)
        }
        for number in numbers - found.keys():
            text = comments.get(statement.line, "") if len(numbers) == 1 else ""
            found[number] = _as_description(text)
    return found


def _as_description(text: str) -> Comment:
    """Keep a comment only if it is a phrase, and not a name, a formula or a remark on the code."""
    comment = read_comment(text, number=-1)  # no index precedes such a comment
    words = ": ".join(filter(None, [comment.label, comment.description]))
    is_phrase = " " in words and any(map(str.islower, words)) and not _ON_CODE.search(text)
    if not is_phrase or len(words) > _LONGEST_COMMENT or not words[0].isalpha():
        return Comment()
    return Comment(unit=comment.unit, description=words)


def how_used(run: Run, theta: Parameter, *, is_known: bool) -> str:
    """Say how a THETA enters the model, unless a variable equals it or its meaning `is_known`."""
    number = theta.index[0]
    if theta.kind != "THETA" or theta.note == NOT_USED:
        return ""
    if theta.is_signed and theta.scale == "natural" and run.thetas[number - 1] < 0:
        return "the SDs are added, not their squares, so this term lowers the error"
    is_indirect = theta.panel == "structural" and bool(theta.note or not theta.variable)
    is_indirect |= theta.panel == "structural" and _is_threshold(run, theta)
    if is_indirect and not is_known and (statement := first_use(run.model, number)):
        return f"enters as {statement}"
    is_raw = theta.scale == "natural" and not theta.note
    divisor = decimal_divisor(run.model.graph, number) if is_raw else None
    return f"divided by {divisor:,} in the model" if divisor else ""


def _is_threshold(run: Run, theta: Parameter) -> bool:
    """Whether a THETA is only ever subtracted from a variable, as an item's difficulty is."""
    leaf = run.model.graph.leaves("THETA").get(theta.index[0])
    found = trace_linear(leaf) if leaf else None
    paths = [found.paths[term] for term, _ in found.exits] if found else []
    return bool(paths) and all(map(is_threshold, paths))


def subpopulation(run: Run, each: Parameter) -> int | None:
    """Return the one subpopulation of a mixture in which a THETA or an ETA acts, if it has one."""
    graph = run.model.graph
    leaf = graph.leaves({"OMEGA": "ETA", "SIGMA": "EPS"}.get(each.kind, "THETA")).get(each.index[0])
    numbers = np.arange(1.0, 1 + sum(name.startswith("P(") for name in graph.variables))
    if leaf is None or len(numbers) < 2:
        return None
    values = evaluate(graph.outputs, lambda term: numbers if term.detail == "MIXNUM" else np.nan)
    acts = active(dict.fromkeys(graph.outputs, np.True_), values).get(leaf, False)
    own = numbers[np.broadcast_to(acts, len(numbers))]
    return int(own[0]) if len(own) == 1 else None


def constant_sd(run: Run, variance: Parameter) -> float:
    """Return the number that multiplies an EPS in Y, as in ``F + 0.03*EPS(2)``; else return 0."""
    graph = run.model.graph
    eps = graph.leaves("EPS").get(variance.index[0]) if variance.kind == "SIGMA" else None
    path = trace_linear(eps).paths.get(graph.variables["Y"]) if eps else None
    return abs(path.slope) if path and not path.factors else 0.0
