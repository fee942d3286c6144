"""Several runs side by side. An OFV is set against another only where that means something."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from pkvpc.errors import PkvpcError, attempt
from pkvpc.evaluation.estimation import criteria
from pkvpc.run.run import Run, load


def compare(runs: Iterable[Run | Path | str]) -> pd.DataFrame:
    """A row per run, each set against the first in `delta_ofv` and `delta_df`.

    Those are empty where the two cannot be compared, and `note` then says why.
    """
    loaded = [run if isinstance(run, Run) else load(run) for run in runs]
    return pd.DataFrame([_row(run, loaded[0]) for run in loaded])


def _row(run: Run, reference: Run) -> dict[str, object]:
    fit, own, base = run.fit, criteria(run), criteria(reference)
    note = "" if run is reference else why_not_comparable(run, reference)

    def difference(value: float | None, other: float | None) -> float:
        is_known = not note and run is not reference and value is not None and other is not None
        return (value or 0) - (other or 0) if is_known else np.nan

    return {
        "run": run.name,
        "subjects": fit.n_subjects,
        "observations": fit.n_observations,
        "parameters": own.n_estimated,
        "method": fit.step.method.code if fit.step else "",
        "ofv": own.ofv,
        "delta_ofv": difference(own.ofv, base.ofv),
        "delta_df": difference(own.n_estimated, base.n_estimated),
        "aic": own.aic,
        "bic": own.bic,
        "minimization": fit.minimization if fit.step else fit.status,
        "covariance": fit.covariance,
        "condition_number": fit.condition_number,
        "note": note,
    }


def why_not_comparable(run: Run, other: Run) -> str:
    """Why the difference of two runs' OFVs means nothing; empty if it does mean something."""
    for each in (run, other):
        if each.fit.step is None:
            return f"{each.title} has no result"
        if each.fit.ofv_note or each.problem.first("PRIOR"):
            return f"the OFV of {each.title} is no likelihood"
    if len({each.fit.step and each.fit.step.method.code for each in (run, other)}) > 1:
        return "the methods differ"
    own, others = attempt(lambda: _observed(run)), attempt(lambda: _observed(other))
    if isinstance(own, PkvpcError) or isinstance(others, PkvpcError):
        return "the observations are unknown"
    return "" if np.array_equal(own, others) else "the observations differ"


def _observed(run: Run) -> np.ndarray:
    records = run.dataset.records
    return records.loc[records["MDV"] == 0, ["subject", "DV"]].to_numpy()
