"""Samples below a limit, as the M3 and M4 methods code them: Y is PHI((LOQ - IPRED)/W)."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pkvpc.model.evaluate import Known, active, revise
from pkvpc.model.graph import Term
from pkvpc.model.operations import Values


@dataclass(frozen=True, eq=False)
class Censoring:
    """On the records in `where`, Y is the chance that `prediction` plus error is past `limit`.

    It is below the limit on those in `below`.
    """

    prediction: Term
    limit: Term
    where: Values
    below: Values


def find_censoring(y: Term, values: Known, *, flag: Values) -> Iterator[Censoring]:
    """Each use of the normal distribution in `y` on the records where F_FLAG is `flag` > 0."""
    for term, where in active({y: flag > 0}, values).items():
        if term.operation != "PHI":
            continue
        low, high = (revise(values, {term: p})[y] for p in (0.4, 0.6))
        rises = np.where(flag == 2, high < low, high > low)
        on_the_way = active({term: where}, values, within=_is_before_difference)
        for difference, there in on_the_way.items():
            if sides := _sides(difference):
                limit, prediction = sides
                level = np.nan_to_num(values[prediction])  # unknown for THETA(MIXNUM), say
                before, after = (
                    revise(values, {prediction: level + rise})[term.arguments[0]] for rise in (0, 1)
                )
                falls = after < before
                yield Censoring(prediction, limit, there, there & (rises == falls))


def _is_before_difference(term: Term) -> bool:
    passes = term.operation in ("PHI", "variable", "choice", "product", "MIN", "MAX")
    return passes or term.detail == (-1,)


def _sides(term: Term) -> tuple[Term, Term] | None:
    """The limit and the prediction, if `term` is their difference."""
    if term.operation != "sum" or len(term.arguments) != 2:
        return None
    limit, prediction = sorted(term.arguments, key=_is_individual)
    is_negated = prediction.detail == (-1,)  # as in -IPRED + LOQ
    if (sum(term.detail) == 0) == is_negated or _is_individual(prediction) <= _is_individual(limit):
        return None
    return limit, prediction.arguments[0] if is_negated else prediction


def _is_individual(term: Term) -> bool:
    return not term.kinds.isdisjoint(("ETA", "state"))
