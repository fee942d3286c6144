"""Chooses the relative and absolute tolerances with which differential equations are solved."""

import re
from collections.abc import Callable
from functools import cache

import numpy as np

from pkvpc.engine.compiler.program import Program
from pkvpc.engine.compiler.statements import mentioned
from pkvpc.engine.events import EventSchedule

TOLERANCE = 1e-6  # the default relative tolerance of a simulation
_FINER = (1, 1e-3, 1e-6, 1e-9, 1e-12, 1e-18, 1e-27, 1e-40)


def stated_tolerance(program: Program) -> float:
    """The relative tolerance that the control stream asks of NONMEM; 0 without $DES."""
    if not program.has_equations:
        return 0.0
    text = " ".join(each.code for each in program.problem.all("SUBROUTINES", "TOL"))
    digits = re.findall(r"(?i)\b(?:TOL|NRD(?:\([ \d]*\))?)[\s=]*(\d{1,2})\b", text)
    return 10.0 ** -min(map(int, digits), default=4)


def untuned_amount(program: Program, schedule: EventSchedule) -> float:
    """A first guess at the amount that is negligible to the solver: far below the smallest dose."""
    amounts = schedule.events["amount"]
    amount = min(1e-3 * amounts[amounts > 0].min() if amounts.any() else 1e-3, 0.1)
    if not {"LOG", "LOG10"}.isdisjoint(mentioned(program.source.blocks["ERROR"])):
        amount *= 1e-4  # a logarithm shows the digits of the smallest amounts too
    return amount


def wide_etas(omega: np.ndarray, n_subjects: int) -> list[np.ndarray]:
    """Up to 20 fixed draws of all subjects' ETAs from twice OMEGA, for about 100 subjects in all.

    Each has the shape (n_subjects, n_etas).
    """
    shape, random = (min(-(-100 // n_subjects), 20), n_subjects), np.random.default_rng(0)
    return [
        *random.multivariate_normal(np.zeros(len(omega)), 2 * omega, shape, check_valid="ignore")
    ]


def tuned_amount(amount: float, predictions: Callable[[float], np.ndarray]) -> float:
    """Lower the negligible `amount` until the predictions agree with a far finer solution.

    A guess from the doses can be too large, since other states may be near 1, be in mol/L, or
    regrow from a far lower nadir in subjects with extreme ETAs.

    Parameters
    ----------
    predictions
        Given an absolute tolerance, returns Y with the shape (n_draws, n_observations). The first
        row has ETAs of 0, and the others the `wide_etas`.
    """
    atol = TOLERANCE * amount

    @cache
    def solved(factor: float) -> np.ndarray:
        return predictions(atol * factor)

    for i, factor in enumerate(_FINER[:-1]):
        finer = solved(_FINER[min(i + 4, len(_FINER) - 1)])
        with np.errstate(invalid="ignore"):
            error, size = np.abs(solved(factor) - finer), np.abs(finer)
        is_off = error > 1e-2 * np.maximum(size, 1e-3 * size[0])
        if np.mean(error[0] > 1e-3 * size[0]) <= 0.01 and is_off.mean() <= 0.002:
            return amount * factor
    return amount * _FINER[-1]
