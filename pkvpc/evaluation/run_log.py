"""The run log: a table that compares runs by their OFV, where their OFVs are comparable."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from pkvpc.errors import REFUSALS, PkvpcError, SettingsError
from pkvpc.evaluation.convergence import criteria
from pkvpc.evaluation.lineage import in_tree_order, parents, run_record
from pkvpc.evaluation.parameters import near_bound
from pkvpc.formatting import first_few
from pkvpc.run.memo import once_per_run
from pkvpc.run.patterns import expand_pattern
from pkvpc.run.run import Run, as_run


@dataclass(frozen=True)
class _Basis:
    """What two runs must share for their OFVs to be comparable, or the `lack` of such an OFV.

    The last two are checksums: of the observations, and of which are fitted as likelihoods.
    """

    lack: str
    method: tuple[str, bool] | None = None
    observations: str = ""
    likelihoods: str = ""


@dataclass(frozen=True, eq=False)
class LogEntry:
    """All that the run log needs of one run, so that it can be kept while the run is unchanged.

    `facts` are the columns that describe the run by itself, and `nested` is its setting.
    """

    facts: dict[str, Any]
    basis: _Basis
    nested: bool


def compare(runs: Iterable[Run | Path | str] | Path | str) -> pd.DataFrame:
    """Tabulate several runs, comparing each with the run it was based on, or else the first.

    A path may be a pattern, such as ``"models/*.mod"``. There is a row per run, and `against` names
    the run with which it is compared. `delta_ofv` and `delta_df` are empty if the two OFVs are not
    comparable, and `note` then says why. `p` is the p-value of the likelihood-ratio test, for a run
    whose settings say that it and its parent are `nested`.
    """
    given = [runs] if isinstance(runs, Path | str) else runs
    loaded = [
        as_run(run)
        for each in given
        for run in ([each] if isinstance(each, Run) else expand_pattern(each))
    ]
    if not loaded:
        raise SettingsError("There are no runs to compare.", remedy="Give one or more.")
    return log_of([log_entry(run) for run in loaded])


def log_entry(run: Run) -> LogEntry:
    """Collect what the run log needs of one run."""
    record = run_record(run)
    about = {"run": run.name, "based_on": record.based_on, "description": record.description}
    return LogEntry(about | _facts(run), _basis(run), run.settings.nested)


def log_of(entries: Sequence[LogEntry]) -> pd.DataFrame:
    """Make the table of `compare` from the runs' entries."""
    places = parents(*([each.facts[key] for each in entries] for key in ("run", "based_on")))
    rows = [
        entry.facts | _against(entry, entries[at or 0], is_parent=at is not None)
        for entry, at in zip(entries, places, strict=True)
    ]
    return pd.DataFrame(rows).assign(parent=pd.array(places, dtype="Int64"))


def tree(log: pd.DataFrame) -> pd.DataFrame:
    """Sort the rows of `compare` so that a run's descendants follow it, and add `depth`."""
    order = in_tree_order([None if pd.isna(at) else at for at in log["parent"]])
    return log.iloc[[at for at, _ in order]].assign(depth=[depth for _, depth in order])


def _why_not(own: _Basis, other: _Basis) -> str:
    """The reason why two runs' OFVs cannot be compared, or "" if they can."""
    if lack := own.lack or other.lack:
        return lack
    if own.method != other.method:
        return "the methods differ"
    if not (own.observations and other.observations):
        return "the observations cannot be checked"
    if own.observations != other.observations:
        return "the observations differ"
    same = own.likelihoods == other.likelihoods
    return "" if same else "other observations are fitted as likelihoods"


@once_per_run
def _basis(run: Run) -> _Basis:
    if (step := run.fit.step) is None or step.ofv is None:
        return _Basis(f"{run.title} has no result")
    if run.fit.ofv_note or run.has_prior:
        return _Basis(f"the OFV of {run.title} is no likelihood")
    method = step.method.code, "INTERACTION" in step.method.name.upper()
    try:
        observed = _observed(run) + 0.0  # so that -0 is 0
    except REFUSALS:
        return _Basis("", method)
    parts = observed[:, :2], observed[:, 2]
    return _Basis("", method, *(hashlib.sha256(part.tobytes()).hexdigest() for part in parts))


def _facts(run: Run) -> dict[str, object]:
    """Return the columns of the run log that describe one run by itself."""
    fit, own = run.fit, criteria(run)
    return {
        "subjects": fit.n_subjects,
        "observations": fit.n_observations,
        "parameters": own.n_estimated,
        "method": fit.step.method.label if fit.step else "",
        "ofv": own.ofv,
        "aic": own.aic,
        "bic": own.bic,
        "minimization": fit.minimization if fit.step else fit.status,
        "estimated": fit.estimated,
        "near_bound": _near_bound(run),
        "warnings": " ".join(fit.warnings),
        "covariance_step": fit.covariance_step.label,
        "covariance": fit.step.covariance if fit.step else "",
        "condition_number": fit.condition_number if fit.step else None,
    }


def _near_bound(run: Run) -> str:
    """Name the first few parameters that were estimated near a bound."""
    try:
        return first_few(near_bound(run)["title"], 3)
    except PkvpcError:
        return ""


def _against(entry: LogEntry, other: LogEntry, *, is_parent: bool) -> dict[str, object]:
    """Return the columns of the run log that compare a run with `other`, such as `delta_ofv`."""
    found: dict[str, object] = dict.fromkeys(("delta_ofv", "delta_df", "p"), np.nan)
    if entry is other:
        return {"against": "", **found, "note": ""}
    own, base = entry.facts, other.facts
    if not (note := _why_not(entry.basis, other.basis)):
        ofv, df = (_difference(own[key], base[key]) for key in ("ofv", "parameters"))
        found |= {"delta_ofv": ofv, "delta_df": df}
        if is_parent and entry.nested and own["estimated"] and base["estimated"] and df:
            found["p"] = float(chdtrc(abs(df), np.maximum(-np.sign(df) * ofv, 0)))
    return {"against": base["run"], **found, "note": note}


def _difference(value: float | None, other: float | None) -> float:
    return np.nan if value is None or other is None else value - other


def _observed(run: Run) -> np.ndarray:
    """Return a row per observation: subject, DV and whether it is fitted as a likelihood."""
    records = run.dataset.records
    likelihoods = [i for e in run.endpoints for i in (e.rows if e.likelihood else e.censored)]
    observed = records.loc[records["MDV"] == 0, ["subject", "DV"]]
    subject = observed["subject"].rank(method="dense")
    return np.column_stack([subject, observed["DV"], observed.index.isin(likelihoods)])
