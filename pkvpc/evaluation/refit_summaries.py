"""What the summaries of a bootstrap, a SIR, profiles and a case deletion have in common."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import pandas as pd

from pkvpc.errors import REFUSALS
from pkvpc.evaluation.parameters import parameters
from pkvpc.evaluation.verification.sampled_ofv import (
    SAMPLED_METHODS,
    STANDARD_ERRORS,
    reported_error,
)
from pkvpc.formatting import with_unit
from pkvpc.nonmem.estimation import EM_METHODS
from pkvpc.run.refit_results import RefitResults
from pkvpc.run.run import Run
from pkvpc.run.termination import last_search_onwards

_OTHER_OPTIMUM = 1.0  # in OFV


def estimated_rows(run: Run, names: Iterable[str]) -> pd.DataFrame:
    """The `label` and the `estimate`, as in the parameter table, of the estimated of `names`."""
    shown = parameters(run)
    shown = shown[~shown["fixed"].fillna(False) & shown.index.isin(list(names))]
    labels = pd.Series(list(map(with_unit, shown["title"], shown["unit"])), shown.index, dtype=str)
    labels = labels.mask(labels.duplicated(keep=False), labels + ", " + labels.index)
    return pd.DataFrame({"label": labels, "estimate": shown["value"]})


def converged(run: Run, results: RefitResults) -> pd.Series:
    """Mark the fits that reached a minimum, or were terminated and the settings keep them.

    An EM method that has not converged gives no estimates, so such fits are never kept.
    """
    kept = ["successful", "near a boundary"]
    if run.settings.bootstrap.keep_terminated and results.method not in EM_METHODS:
        kept.append("terminated")
    return results.fits["status"].isin(kept)


def comparable_ofv(run: Run, refit_ofv: float) -> float | None:
    """The run's OFV with which to compare that of pkvpc's fit of the same data.

    If the step that estimated was followed by evaluations, such as IMP with EONLY=1, it is the
    nearest of their OFVs. It is None if none is a likelihood, as after NONMEM's SAEM alone.
    """
    steps = run.fit.steps[: run.fit.steps.index(run.fit.step) + 1] if run.fit.step else ()
    ofvs = [
        step.ofv
        for step in last_search_onwards(steps)
        if step.ofv is not None and step.method.gives_likelihood
    ]
    return min(ofvs, key=lambda ofv: abs(ofv - refit_ofv), default=None)


def other_optimum(run: Run, what: str, method: str, ofv: float | None) -> Iterator[str]:
    """Yield a sentence if pkvpc's fit of the original data, for `what`, is not the run's.

    That fit used `method` and had this `ofv`. Results by PsN have neither.
    """
    step = run.fit.step
    if ofv is None or not method or step is None:
        return
    reported = comparable_ofv(run, ofv)
    if reported is None:
        if method != step.method.code:
            yield f"The {what} used {method} and not {step.method.code}, the method of the run."
        return
    tolerance = _OTHER_OPTIMUM
    if step.method.code in SAMPLED_METHODS and reported == step.ofv:
        with suppress(*REFUSALS):
            tolerance += STANDARD_ERRORS * reported_error(run)
    if abs(ofv - reported) > tolerance:
        yield (
            f"The {method} fit of the original data in the {what} had an OFV of {ofv:.2f}, "
            f"compared with the reported {reported:.2f}, so its results relate to another "
            "optimum or another method."
        )
