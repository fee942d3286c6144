"""The comparison of the engine's OFV with the run's, which also tests OMEGA and SIGMA."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from itertools import product
from math import hypot
from typing import Literal

import numpy as np
import pandas as pd

from pkvpc.errors import PkvpcError
from pkvpc.evaluation.final_objective import FinalObjective, final_objective, ofv_tolerance
from pkvpc.evaluation.verification.sampled_ofv import (
    SAMPLED_METHODS,
    STANDARD_ERRORS,
    marginal_likelihood,
    reported_error,
)
from pkvpc.evaluation.verification.tables import N_WORST
from pkvpc.formatting import significant
from pkvpc.nonmem.tables.fields import WrittenDigits
from pkvpc.run.run import Run

_STARTS = 12
_RESTARTS = 3  # searches for other modes to sample around, if the first samples disagree
_ITERATIONS = 6  # the most earlier iterations of the search at which the OFV is compared
_VAGUE = 3.84  # a tolerance that would hide a significant change in one parameter
# What three-digit estimates or a loose TOL may add to the OFV: for each observation, and in all.
_OPEN_EACH, _OPEN_AT_MOST = 0.01, 5.0
_LOOSE_TOLERANCE = 1e-3
_SAME_OFV = 1e-3  # a listing prints the final OFV with three decimals
_MOVES = (0.02, 0.05, 0.1, 0.2)  # relative changes of an estimate, well beyond its rounding


@dataclass(frozen=True, eq=False)
class OfvCheck:
    """The comparison of a run's objective function value with pkvpc's.

    Attributes
    ----------
    reported, pkvpc
        The two values. `pkvpc` is None if they are not comparable, and `reason` then says why.
    tolerance
        The largest absolute difference that counts as agreement.
    worst
        If they differ, the subjects whose OFVs differ most from those in the ``.phi`` file.
    is_unresolved
        Whether the values are a few points apart, for a cause that the run's files cannot settle.
    errors
        After importance sampling, the Monte Carlo standard errors of `reported` and of `pkvpc`.
    """

    reported: float
    pkvpc: float | None = None
    tolerance: float | None = None
    reason: str = ""
    worst: pd.DataFrame = field(default_factory=pd.DataFrame)
    is_unresolved: bool = False
    errors: tuple[float, float] | None = None

    @property
    def difference(self) -> float | None:
        return None if self.pkvpc is None else abs(self.pkvpc - self.reported)

    @property
    def outcome(self) -> Literal["agrees", "differs", "not comparable"]:
        if self.difference is None or self.tolerance is None:
            return "not comparable"
        return "agrees" if self.difference <= self.tolerance else "differs"

    def as_dict(self, made_by: str) -> dict[str, object]:
        """Return plain values for JSON. The key "nonmem" is null unless NONMEM made the fit."""
        errors = dict(zip(("reported_error", "pkvpc_error"), self.errors or (), strict=False))
        return errors | {
            "name": "OFV",
            "outcome": self.outcome,
            "difference": self.difference,
            "tolerance": self.tolerance,
            "nonmem": self.reported if made_by == "NONMEM" else None,
            "reported": self.reported,
            "pkvpc": self.pkvpc,
            "reason": self.reason,
        }


def compare_ofv(run: Run) -> OfvCheck | None:
    """Compare the run's final OFV with pkvpc's; return None if the run reports no OFV."""
    step = run.fit.step
    if step is None or step.ofv is None:
        return None
    if reason := why_ofv_not_reproducible(run):
        return OfvCheck(step.ofv, reason=reason)
    try:
        return _compare_by_method(run, step.method.code, step.ofv)
    except PkvpcError as error:
        return OfvCheck(step.ofv, reason=error.brief)


def _compare_by_method(run: Run, code: str, reported: float) -> OfvCheck:
    """Compare the OFVs by the run's method, whose `code` is one such as FOCEI.

    Where pkvpc's formula rests on too little of NONMEM's output, a difference proves nothing.
    """
    from pkvpc.estimation.levels import evaluate_nested
    from pkvpc.estimation.method import read_method
    from pkvpc.run.engine import engine_for, final_values

    engine, is_sampled, doubt = engine_for(run), code in SAMPLED_METHODS, ""
    is_nested = bool(run.control.problems[0].first("LEVEL")) and not is_sampled
    prior = read_method(engine.compiled, with_levels=is_nested).prior
    if is_nested:
        own = evaluate_nested(engine, final_values(run)).ofv
        check = OfvCheck(reported, own, ofv_tolerance(reported))
        doubt = "nested random effects ($LEVEL) have been validated against one NONMEM run only"
    elif is_sampled:
        check = _compare_sampled(run, reported)
    else:
        check = _compare(run, final_objective(run), reported)
    if code == "FO" and read_method(engine.compiled, with_levels=is_nested).interaction:
        doubt = "the first-order method with INTERACTION has not been validated against NONMEM"
    elif run.made_by == "NONMEM" and prior and prior.variances:
        doubt = "the penalty of a prior on a variance has not been validated against NONMEM"
    elif run.made_by == "NONMEM" and code == "ITS":
        doubt = doubt or "ITS may report the value from before its last update of the estimates"
    if check.outcome != "differs" or not doubt:
        return check
    reason = f"The recomputed value was {check.pkvpc:.3f} and the reported {reported:.3f}"
    return OfvCheck(reported, reason=f"{reason}, but {doubt}.")


def _compare_sampled(run: Run, reported: float) -> OfvCheck:
    """Compare two OFVs from importance sampling, within their Monte Carlo errors."""
    theirs = reported_error(run)
    for restarts in (0, _RESTARTS):
        found = marginal_likelihood(run, theirs, restarts=restarts)
        own, errors = found.evaluation.ofv, (theirs, found.evaluation.error)
        tolerance = ofv_tolerance(reported) + STANDARD_ERRORS * hypot(*errors)
        check = OfvCheck(reported, own, tolerance, errors=errors)
        if check.outcome == "agrees":
            return check
    rounding = _rounding(run, found, _slopes(run, found))
    check = replace(check, tolerance=tolerance + rounding, worst=_worst(run, found))
    if check.outcome == "agrees":
        return _unless_vague(check, rounding)
    if abs(own - reported) > tolerance + rounding + _left_open(found):
        return check
    reason = (
        f"The recomputed value was {own:.3f} and the reported {reported:.3f}. A few subjects that "
        "are hard to sample can move either value by more than its Monte Carlo error shows."
    )
    return OfvCheck(reported, reason=reason)


def _compare(run: Run, found: FinalObjective, reported: float) -> OfvCheck:
    """Compare two OFVs, allowing if need be for rounded estimates and then for other ETAs."""
    own = found.evaluation.ofv
    tolerance = ofv_tolerance(reported)
    if abs(own - reported) <= tolerance:
        return OfvCheck(reported, own, tolerance)
    slopes = _slopes(run, found)
    estimates = pd.Series(found.evaluation.values.by_name())[slopes.index]
    rounding = _rounding(run, found, slopes)
    tolerance += rounding
    if abs(own - reported) > tolerance:
        check = OfvCheck(reported, own, tolerance, worst=_worst(run, found))
        if found.objective.method.label == "FOI":
            return check
        explained = _at_other_etas(run, found, reported, tolerance)
        return explained or _unresolved(run, found, check, slopes * estimates) or check
    return _unless_vague(OfvCheck(reported, own, tolerance), rounding)


def _rounding(run: Run, found: FinalObjective, slopes: pd.Series) -> float:
    """How far the rounding of the printed estimates can move the OFV, given its `slopes`."""
    estimates = pd.Series(found.evaluation.values.by_name())[slopes.index]
    return float(slopes.abs() @ WrittenDigits(run.fit.digits).rounding(estimates))


def _unless_vague(check: OfvCheck, rounding: float) -> OfvCheck:
    """A `check` that agrees, unless it does so only by a large allowance for `rounding`."""
    if rounding <= _VAGUE:
        return check
    reason = (
        f"The rounding of the estimates left it uncertain by {significant(rounding, 2)}. "
        f"The recomputed value was {check.pkvpc:.3f}, and the reported {check.reported:.3f}."
    )
    return OfvCheck(check.reported, reason=reason)


def _left_open(found: FinalObjective) -> float:
    """The largest difference beyond the tolerance that may still have a harmless cause."""
    return min(_OPEN_EACH * len(found.objective.observations.rows), _OPEN_AT_MOST)


def why_ofv_not_reproducible(run: Run) -> str:
    """Return the reason why pkvpc cannot reproduce the run's OFV, or else ""."""
    step = run.fit.step
    if run.simulates or step is None or step.method.code == "DESIGN":
        return "The reported value was not that of the observations in the data set."
    code = step.method.code
    if code == "SAEM" and run.made_by == "NONMEM":
        return "It was SAEM's own function of its samples, and not the likelihood."
    if step.method.follows_gradient or code in ("ITS", *SAMPLED_METHODS):
        return ""
    return f"It was obtained by the {code} method, which was not re-executed."


def _slopes(run: Run, found: FinalObjective) -> pd.Series:
    """The OFV's derivative with respect to each parameter that is known only as it was printed."""
    from pkvpc.run.engine import unestimated_values

    evaluation, exact = found.evaluation, unestimated_values(run)
    values = evaluation.values.by_name()
    names = tuple(name for name in run.declared if values.get(name) and name not in exact)
    if not names:
        return pd.Series(dtype=float)
    slopes = found.objective.evaluate(evaluation.values, start=evaluation, by=names).gradient
    return pd.Series(slopes, index=names)


def _unresolved(
    run: Run, found: FinalObjective, check: OfvCheck, relative_slopes: pd.Series
) -> OfvCheck | None:
    """Return the result if a failed `check` is only a few points off, which the files leave open.

    They do if the estimates' rounding may be the cause, or NONMEM solved the equations to three
    digits. But if a larger move of one estimate gives the run's OFV back, that estimate is not the
    run's.
    """
    assert check.pkvpc is not None
    assert check.tolerance is not None
    if run.fit.digits <= 3 and _may_be_rounding(run, found, check.reported, relative_slopes.index):
        cause = "the estimates were known to three digits only"
    elif found.objective.engine.tolerance >= _LOOSE_TOLERANCE:
        cause = "the run solved its differential equations to three digits or fewer (TOL)"
    else:
        return None
    gap, evaluation = check.pkvpc - check.reported, found.evaluation
    if not abs(gap) <= check.tolerance + _left_open(found):
        return None
    values = evaluation.values.by_name()
    for name, move in product(relative_slopes.abs().nlargest(3).index, _MOVES if gap > 0 else ()):
        moved = {name: values[name] * (1 - move * np.sign(relative_slopes[name]))}
        tried = found.objective.evaluate(
            evaluation.values.with_(moved), start=evaluation, strict=False
        )
        if tried.ofv - check.reported < gap / 4:
            return None
    reason = (
        f"The recomputed objective function value was {check.pkvpc:.3f} against the run's "
        f"{check.reported:.3f}, and {cause}."
    )
    return OfvCheck(check.reported, reason=reason, is_unresolved=True)


def _may_be_rounding(run: Run, found: FinalObjective, reported: float, rounded: pd.Index) -> bool:
    """Whether the `rounded` estimates may be why the OFV is not the `reported` one.

    A listing often has five digits for the iterations of the search. If the OFV is off at the last
    of them and at most of the earlier ones, the cause is another, such as a changed dose.
    """
    evaluation, trace = found.evaluation, run.fit.trace
    final = trace[(trace["OFV"] - reported).abs() < _SAME_OFV].tail(1)
    names = rounded.intersection(final.dropna(axis=1).columns)
    if final.empty or names.empty:
        return not rounded.empty

    def agrees(iteration: pd.Series) -> bool:
        values = evaluation.values.with_(iteration[names].to_dict())
        tried = found.objective.evaluate(values, start=evaluation, strict=False)
        return bool(abs(tried.ofv - iteration["OFV"]) <= ofv_tolerance(iteration["OFV"]))

    if agrees(final.iloc[0]):
        return True
    earlier = trace[(trace["step"] == final["step"].item()) & (trace.index < final.index[0])]
    spaced = earlier.iloc[:: len(earlier) // _ITERATIONS + 1].dropna(subset=names)
    return sum(agrees(each) for _, each in spaced.iterrows()) > len(spaced) / 2


def _at_other_etas(
    run: Run, found: FinalObjective, reported: float, tolerance: float
) -> OfvCheck | None:
    """Test whether the OFVs differ only because the run's exact ETAs are unknown.

    The ETAs may be rounded, or absent while some subjects have several modes. Returns the result of
    the check if that explains the difference, and otherwise None.
    """
    evaluation, individuals = found.evaluation, run.fit.individuals
    if found.reported_etas is None:
        ends = _at_other_modes(found)
        cause = "The run's files lack its ETAs, and some subjects' ETAs have several modes."
    else:
        ends = found.objective.around(evaluation.values, found.reported_etas)
        cause = "Some subjects' values jump within the rounding of the run's ETAs."
    ends = np.vstack([ends, evaluation.subject_ofv])
    ends = np.where(np.isfinite(ends), ends, evaluation.subject_ofv)
    penalty = evaluation.prior.value
    if found.reported_etas is None or individuals is None:
        low, high = ends.min(axis=0).sum() + penalty, ends.max(axis=0).sum() + penalty
        reason = (
            f"{cause} These give values from {low:.3f} to {high:.3f}, "
            f"and the run has {reported:.3f}."
        )
        is_between = low - tolerance <= reported <= high + tolerance
        return OfvCheck(reported, reason=reason) if is_between else None
    theirs = individuals["OBJ"].to_numpy()
    own = float(ends[np.abs(ends - theirs).argmin(axis=0), np.arange(len(theirs))].sum())
    own, total = own + penalty, theirs.sum() + penalty
    if abs(own - reported) <= tolerance:
        return OfvCheck(reported, own, tolerance)
    reason = (
        f"The run's own values disagree: it reports {reported:.3f}, but the subjects in its .phi "
        f"file add up to {total:.3f}. At their ETAs pkvpc has {own:.3f}."
    )
    return OfvCheck(reported, reason=reason) if abs(own - total) <= tolerance else None


def _at_other_modes(found: FinalObjective) -> np.ndarray:
    """Search for the EBEs from random starts; return the OFVs, with shape (starts, subjects)."""
    from pkvpc.engine.values import lower_root

    objective, values, n = found.objective, found.evaluation.values, found.objective.engine.n_etas
    starts = np.random.default_rng(0).standard_normal((_STARTS, n))
    starts = starts @ lower_root(values.omega[:n, :n], "OMEGA").T
    ends = (objective.evaluate(values, start=start[None], strict=False) for start in starts)
    return np.array([np.where(end.converged, end.subject_ofv, np.inf) for end in ends])


def _worst(run: Run, found: FinalObjective) -> pd.DataFrame:
    """List the subjects whose OFV by pkvpc differs most from that in the ``.phi`` file."""
    individuals = run.fit.individuals
    if individuals is None:
        return pd.DataFrame()
    both = individuals[["ID"]].assign(nonmem=individuals["OBJ"], pkvpc=found.evaluation.subject_ofv)
    return both.loc[(both["pkvpc"] - both["nonmem"]).abs().nlargest(N_WORST).index]
