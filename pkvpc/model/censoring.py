"""Samples below a limit, as the M3 and M4 methods code them: Y is PHI((LOQ - IPRED)/W)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice, product

import numpy as np

from pkvpc.model.evaluate import Known, Leaves, active, evaluate, revise
from pkvpc.model.graph import Term, upstream
from pkvpc.model.operations import Values, close

_MOST_TRIED = 200  # pairs of a prediction and a limit


@dataclass(frozen=True, eq=False)
class Censoring:
    """On the records in `where`, Y is the chance that `prediction` plus error is past a limit.

    It is below the limit on those in `below`. The code holds `limit` against `compared`, which
    `prediction` may transform, as LOG(F) does F.
    """

    prediction: Term
    compared: Term
    limit: Term
    where: Values
    below: Values

    def limits(self, leaves: Leaves) -> Values:
        """The limit of each record, on the prediction's scale."""
        values = evaluate([self.limit, self.prediction], leaves)
        return revise(values, {self.compared: values[self.limit]})[self.prediction]


def find_censoring(
    y: Term, values: Known, *, flag: Values, fitted: list[Term]
) -> Iterator[Censoring]:
    """Each use of the normal distribution in `y` on the records where F_FLAG is `flag` > 0.

    `fitted` are the predictions of the other records.
    """
    for term, where in active({y: flag > 0}, values).items():
        if term.operation != "PHI":
            continue
        low, high = (revise(values, {term: p})[y] for p in (0.4, 0.6))
        rises = np.where(flag == 2, high < low, high > low)
        found = list(_differences(term, where, values, fitted))
        if not any(each.prediction in fitted for each in found):
            found = list(_roots(term, where, values, fitted)) or found
        # So far `below` says where PHI falls with the prediction, but Y may be 1 - PHI.
        yield from (replace(each, below=each.where & (each.below == rises)) for each in found)


def _differences(
    phi: Term, where: Values, values: Known, fitted: list[Term]
) -> Iterator[Censoring]:
    """As in LOQ - IPRED. Y may spell that prediction otherwise, or guard it."""
    for difference, there in active({phi: where}, values, within=_is_before_difference).items():
        if sides := _sides(difference):
            limit, own = sides
            same = [term for term in fitted if term.bare is own.bare]
            same += (t for t in fitted if np.all(close(values[t], values[own], 1e-4) | ~there))
            prediction = next(iter(same), own)
            level = np.nan_to_num(values[own])  # unknown for THETA(MIXNUM), say
            before, after = (_argument(phi, values, own, level + rise) for rise in (0, 1))
            yield Censoring(prediction, prediction, limit, there, after < before)


def _roots(phi: Term, where: Values, values: Known, fitted: list[Term]) -> Iterator[Censoring]:
    """Any other spelling, such as LOG(LOQ/F): PHI is of 0 once the prediction is at the limit."""
    parts = [term for term in upstream([phi], conditions=False)[::-1] if term.record != "PK"]
    limits = [term for term in parts if not term.is_modelled]
    left = where & (values[phi.arguments[0]] != 0)
    for prediction in fitted:
        within = set(upstream([prediction], conditions=False))
        shared = [term for term in parts if term in within and _is_individual(term)]
        for compared, limit in islice(product(shared, limits), _MOST_TRIED):
            level = values[limit]
            if np.any(there := left & (np.abs(_argument(phi, values, compared, level)) < 1e-9)):
                above = _argument(phi, values, compared, level + 1e-3 * np.abs(level) + 1e-12)
                left = left & ~there
                yield Censoring(prediction, compared, limit, there, above < 0)


def _argument(phi: Term, values: Known, term: Term, value: Values) -> Values:
    return revise(values, {term: value})[phi.arguments[0]]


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
