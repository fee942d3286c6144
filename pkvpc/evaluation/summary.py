"""A run's status, estimates and flags in one value."""

from dataclasses import dataclass

import pandas as pd

from pkvpc.display import Result
from pkvpc.evaluation.chain_diagnostics import DIAGNOSTICS
from pkvpc.evaluation.flags import flags
from pkvpc.evaluation.parameters import parameters_if_known
from pkvpc.evaluation.resampled_precision import ResampledPrecision, main_precision
from pkvpc.jobs.strict_json import for_json
from pkvpc.redaction import redact
from pkvpc.run.run import RunLike, as_run
from pkvpc.run.searches import CovariateSearch, find_searches

_RAW = ["name", "label", "estimate", "se", "fixed"]
_POSTERIOR = ["median", *DIAGNOSTICS]
_FIRST, _LAST = ["label", "value", "unit"], ["rse", "lower", "upper"]


@dataclass(frozen=True, eq=False)
class Summary(Result):
    """A run's status, estimates and flags, as ``pkvpc summary`` prints them.

    Attributes
    ----------
    run
        The run's name.
    status
        "finished", "incomplete", "crashed", "simulation" or "not run".
    message
        NONMEM's message on how the estimation ended, or the error that stopped the run.
    ofv
        The last objective function value in the listing, or None.
    ofv_note
        Why `ofv` cannot be compared with that of other runs. It is empty if it can.
    n_subjects, n_observations
        The counts in the listing, or None if it has none.
    minimization
        How the last estimation step ended: "successful", "terminated" or "none".
    covariance
        The outcome of the covariance step: "ok", "failed" or "none".
    covariance_step
        The same in the words of the report, such as "requested, not run".
    parameters
        The parameter table, with a row per parameter. It is empty without final estimates.
    flags
        A sentence for each finding that prompts review, such as high shrinkage.
    resampled
        The results of a bootstrap or SIR of this run that was found near it, or None.
    searches
        The covariate searches found near the run that have it as their base or final model.
    chains
        The names of a Bayesian run's chains. Its `parameters` then also have the posterior
        `median`, `rhat`, `ess_bulk` and `ess_tail`.
    """

    run: str
    status: str
    message: str
    ofv: float | None
    ofv_note: str
    n_subjects: int | None
    n_observations: int | None
    minimization: str
    covariance: str
    covariance_step: str
    parameters: pd.DataFrame
    flags: tuple[str, ...]
    resampled: ResampledPrecision | None
    searches: tuple[CovariateSearch, ...]
    chains: tuple[str, ...] = ()

    def as_dict(self) -> dict[str, object]:
        """Return the summary as plain values for JSON, with the estimates on NONMEM's scale."""
        columns = _RAW + _POSTERIOR if self.chains else _RAW
        parts = {
            "parameters": self.parameters.reset_index().reindex(columns=columns),
            "resampled": self.resampled and self.resampled.as_dict(),
            "searches": [search.as_dict() for search in self.searches],
        }
        found = for_json(vars(self) | parts)
        return {key: value for key, value in found.items() if key != "chains" or value}


def summary(run: RunLike) -> Summary:
    """Summarise a run: its status, OFV, parameter estimates and flags."""
    run = as_run(run)
    fit, table = run.fit, parameters_if_known(run)
    message, raised = fit.message, tuple(flags(run))
    if not run.settings.subject_level:
        message, raised = redact(message), tuple(map(redact, raised))
    return Summary(
        run=run.name,
        status=fit.status,
        message=message,
        ofv=fit.ofv,
        ofv_note=fit.ofv_note,
        n_subjects=fit.n_subjects,
        n_observations=fit.n_observations,
        minimization=fit.minimization,
        covariance=fit.covariance,
        covariance_step=fit.covariance_step.label,
        parameters=pd.DataFrame() if table is None else _readable(table),
        flags=raised,
        resampled=main_precision(run),
        searches=find_searches(run)[0],
        chains=tuple(fit.posterior.chains) if fit.posterior else (),
    )


def _readable(table: pd.DataFrame) -> pd.DataFrame:
    """Move the main results to the first and last columns, which pandas prints of a wide table."""
    return table[[*_FIRST, *table.columns.drop([*_FIRST, *_LAST]), *_LAST]]
