"""Collecting an estimation step's results for the listing and the ``.ext`` and ``.phi`` files."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pkvpc.estimation.fitting.steps import StepResult
from pkvpc.estimation.objective import Evaluation, Objective
from pkvpc.estimation.residuals import shrinkage
from pkvpc.nonmem.listing.values import EtaStatistics
from pkvpc.nonmem.written.values import WrittenStep

_ETA_STATISTICS = {
    "etabar": "etabar",
    "etabar_se": "se",
    "n": "n",
    "etabar_p": "p_value",
    "shrinkage_sd": "shrinkage_sd",
    "shrinkage_var": "shrinkage_var",
    "ebv_shrinkage_sd": "ebv_sd",
    "ebv_shrinkage_var": "ebv_var",
}


def final_evaluation(outcome: StepResult) -> Evaluation:
    """A step's final evaluation with its EBEs. After FO, those are computed only with POSTHOC."""
    objective, final = outcome.surface.objective, outcome.final.evaluation
    return objective.posthoc(final) if objective.method.has_etas else final


def written_step(outcome: StepResult, final: Evaluation, subproblem: int) -> WrittenStep:
    """Gather all that the output files report of one estimation step.

    `final` comes from `final_evaluation`. `subproblem` is the number of the simulated data set, or
    0.
    """
    objective, names = outcome.surface.objective, outcome.surface.space.names
    records = objective.engine.records
    ids = records.groupby("subject")["ID" if "ID" in records else "subject"].first().to_numpy()
    points = outcome.search.iterations if outcome.search else (outcome.final,)
    burn_in = outcome.search.burn_in if outcome.search else 0
    individuals = _effects(final.etas, final.etc)
    return WrittenStep(
        method=objective.method.label,
        evaluation=outcome.search is None,
        problem=objective.engine.compiled.problem.number,
        subproblem=subproblem,
        estimates=outcome.values,
        estimated=names,
        ofv=final.ofv,
        constant=_constant(objective, final),
        iterations=pd.DataFrame(
            [p.evaluation.values.by_name() | {"OBJ": p.evaluation.ofv} for p in points],
            index=range(-burn_in, len(points) - burn_in),
        ),
        gradients=pd.DataFrame([point.gradient for point in points], columns=list(names)),
        successful=outcome.successful,
        messages=outcome.messages,
        individuals=pd.DataFrame({"ID": ids, **individuals, "OBJ": final.subject_ofv}),
        mixture=_mixture(final, ids) if objective.engine.n_subpopulations > 1 else None,
        statistics=_statistics(objective, final),
        seconds=outcome.seconds,
        has_estimates=outcome.has_estimates,
        covariance=outcome.covariance.matrix if outcome.covariance else None,
        covariance_messages=outcome.covariance.messages if outcome.covariance else (),
        covariance_seconds=outcome.covariance_seconds,
    )


def _constant(objective: Objective, final: Evaluation) -> float:
    """The amount that LNTWOPI adds to the OFV; 0 without that option."""
    if not objective.method.has_constant:
        return 0.0
    without = Objective(objective.engine, replace(objective.method, has_constant=False))
    return final.ofv - without.evaluate(final.values, start=final).ofv


def _effects(etas: np.ndarray, etc: np.ndarray) -> dict[str, np.ndarray]:
    """The ETA and ETC columns of a ``.phi`` file."""
    size = etas.shape[1]
    return {f"ETA({i + 1})": etas[:, i] for i in range(size)} | {
        f"ETC({i + 1},{j + 1})": etc[:, i, j] for i in range(size) for j in range(i + 1)
    }


def _mixture(final: Evaluation, ids: np.ndarray) -> pd.DataFrame:
    """The table of a ``.phm`` file, with a row for each subject and subpopulation."""
    parts = (
        pd.DataFrame(
            {"SUBJECT_NO": np.arange(len(ids)) + 1, "ID": ids, "SUBPOP": k + 1}
            | {"PMIX": final.probabilities[:, k]}
            | _effects(final.mixture_etas[:, k], final.mixture_etc[:, k])
            | {"OBJ": final.mixture_ofv[:, k]}
        )
        for k in range(final.probabilities.shape[1])
    )
    return pd.concat(parts).sort_values(["SUBJECT_NO", "SUBPOP"])


def _statistics(objective: Objective, final: Evaluation) -> EtaStatistics:
    """ETABAR and the shrinkages for the listing; empty if there are no EBEs."""
    if not (objective.method.has_etas and final.etas.size):
        return {}
    found = shrinkage(objective, final)
    columns = {name: found.etas[column] for name, column in _ETA_STATISTICS.items()}
    columns |= {f"eps_{name}": found.epsilons[name] for name in ("shrinkage_sd", "shrinkage_var")}
    return {name: tuple(map(float, column)) for name, column in columns.items()}
