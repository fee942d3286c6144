"""Influential subjects: each subject's contribution to the OFV, and Cook score."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pkvpc.errors import REFUSALS, DataError, PkvpcError, UnsupportedError
from pkvpc.evaluation.final_objective import final_objective
from pkvpc.evaluation.parameters import parameters
from pkvpc.evaluation.predict import record_labels
from pkvpc.evaluation.verification.engine_check import engine_caveat
from pkvpc.formatting import counted
from pkvpc.run.run import Run
from pkvpc.stats.influence import one_step_cook

N_NAMED = 5


@dataclass(frozen=True, eq=False)
class Influence:
    """Measures of how much each subject influences the fit.

    Attributes
    ----------
    subjects
        A row per subject with observations: `ID`, the number `n` of observations, the individual
        `ofv`, the OFV per observation (`ofv_each`), and the Cook score (`cook`).
    ofv_origin, cook_origin
        The source of each measure, as words that complete "the values are".
    n_parameters
        The number of estimated parameters that the Cook scores cover.
    why_no_cook
        The reason why there is no `cook` column, if there is none.
    """

    subjects: pd.DataFrame
    ofv_origin: str
    cook_origin: str
    n_parameters: int
    why_no_cook: PkvpcError | None

    @property
    def highest(self) -> pd.DataFrame:
        """The few subjects with the highest Cook score, or else OFV per observation."""
        return self.subjects.nlargest(N_NAMED, "ofv_each" if self.why_no_cook else "cook")


def influence(run: Run) -> Influence:
    """Return each subject's OFV and Cook score.

    The OFVs are read from the ``.phi`` file if possible, and are otherwise computed. The Cook
    scores are approximated without refitting; see `pkvpc.stats.influence.one_step_cook`.
    """
    run.require_estimates()
    records = run.records
    rows = record_labels(records).assign(n=records["MDV"] == 0).groupby(records["subject"])
    ofv, origin = _subject_ofv(run)
    subjects = rows.agg({"ID": "first", "n": "sum"}).assign(ofv=ofv)
    subjects["ofv_each"] = subjects["ofv"] / subjects["n"]
    observed = (subjects["n"] > 0).to_numpy()
    try:
        gradients = _gradients(run, observed)
    except REFUSALS as error:
        return Influence(subjects[observed], origin, "", 0, error)
    subjects = subjects[observed].assign(cook=one_step_cook(gradients))
    how = f"computed from the model{engine_caveat(run)}"
    return Influence(subjects, origin, how, gradients.shape[1], None)


def _subject_ofv(run: Run) -> tuple[np.ndarray, str]:
    """Return each subject's OFV, read or else computed, and words for its origin."""
    step, read = run.fit.step, run.fit.individuals
    if read is not None and step and step.method.gives_likelihood and not run.simulates:
        return read["OBJ"].to_numpy(), "read from the .phi file"
    mark, found = engine_caveat(run), final_objective(run)
    return found.evaluation.subject_ofv, found.origin + mark


def _gradients(run: Run, observed: np.ndarray) -> np.ndarray:
    """Compute the gradient of each subject's OFV, with shape (subjects, estimated parameters).

    Only the subjects marked in `observed` are included. A SAME block counts as one parameter.
    """
    table = parameters(run)
    names = list(table.index[~table["fixed"].fillna(False)])
    is_classical = run.fit.step and run.fit.step.method.follows_gradient and not run.simulates
    if run.has_prior or not (is_classical and run.fit.estimated and names):
        raise UnsupportedError(
            "Cook scores were not available for this estimation.",
            remedy="They need estimates that were fitted by FO, FOCE or Laplace, without a prior.",
        )
    if observed.sum() <= len(names) + 1:
        raise DataError(
            f"Cook scores were not computed: with {counted(len(names), 'estimated parameter')} and "
            f"{counted(observed.sum(), 'subject')}, all would be equal.",
            remedy="They need more subjects than parameters.",
        )
    engine_caveat(run)
    found = final_objective(run)
    copies = {name: each.same_as for name, each in run.declared.items() if each.same_as in names}
    by, at = (*names, *copies), found.evaluation
    gradients = found.objective.evaluate(at.values, start=at, by=by).gradients[observed]
    return gradients @ np.array([[copies.get(row, row) == name for name in names] for row in by])
