"""A run's continuous endpoints: their observations, BLQ samples and limits of quantification."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from pkvpc.errors import DataError, PkvpcError, UnsupportedError
from pkvpc.formatting import counted
from pkvpc.predictive.inputs.replicate_source import ReplicateSource, simulates_flags
from pkvpc.predictive.inputs.unflagged_blq import confirmed_by_simulations, follow_low_values
from pkvpc.predictive.quantification_limits import (
    CODE,
    SETTINGS,
    find_limit,
    find_upper_limit,
    flagged_above,
)
from pkvpc.predictive.study import (
    CheckedEndpoint,
)
from pkvpc.run.coded_limits import m3_limits, named_limits, unused_m3_limits
from pkvpc.run.endpoints import Endpoint
from pkvpc.run.measured_quantity import measured_quantity
from pkvpc.run.predose import drug_free_rows
from pkvpc.run.run import Run
from pkvpc.run.samples import filtered_limit, samples
from pkvpc.stats.bins import Floats, Indices

_NO_OBSERVATIONS = "Make the VPC of a run whose data set holds the observations."
_FLAGS_KNOWN = (
    "The model's code reads the BLQ flag, and NONMEM simulated with the observed flags, which "
    "distorts the low end."
)


def require_observations(run: Run) -> None:
    """Raise an error unless the run has a continuous endpoint with observed values to check."""
    if run.problem.first("DESIGN"):
        raise DataError(
            "The run evaluates a design, so its DV holds no observations.", remedy=_NO_OBSERVATIONS
        )
    refusals = [_refusal(run, endpoint) for endpoint in run.endpoints if not endpoint.likelihood]
    if all(refusals):
        raise next(filter(None, refusals), None) or DataError(
            "The run has no observed values to compare with simulations.", remedy=_NO_OBSERVATIONS
        )


def _refusal(run: Run, endpoint: Endpoint) -> PkvpcError | None:
    """Return the reason, if any, why an endpoint can have no VPC from any source of replicates."""
    others = endpoint.censored.difference(endpoint.blq)
    if (
        len(others)
        and endpoint.uloq is None
        and m3_limits(run, endpoint, "uloq")[others].isna().any()
    ):
        return UnsupportedError(
            f"{endpoint.title} has {counted(len(others), 'censored record')} for which the code "
            "shows neither a lower nor an upper limit.",
            remedy="If they lie above an upper limit, give it as `uloq` under `dv` or `endpoints`.",
        )
    if run.records.loc[endpoint.rows, "DV"].nunique() < 2:
        return DataError(
            f"{endpoint.title} has one value throughout, so there are no observed values to "
            "compare with simulations.",
            remedy=_NO_OBSERVATIONS,
        )
    return None


def continuous_endpoint(
    run: Run, endpoint: Endpoint, source: ReplicateSource, dropped: pd.DataFrame, *, has_data: bool
) -> CheckedEndpoint:
    """Locate an endpoint among the records of `source`, and find its limits of quantification.

    Parameters
    ----------
    source
        The records and their replicates. Dropped BLQ samples may have been put back among them.
    dropped
        The endpoint's BLQ samples that the run left out, indexed by their line in the data set.
    has_data
        Whether the data set can be read, and not only the run's tables.
    """
    records, refusal = source.records, _refusal(run, endpoint)
    if len(endpoint.censored) and not source.origin.by_engine:
        refusal = refusal or UnsupportedError(
            f"{endpoint.title} has {counted(len(endpoint.censored), 'censored record')} (F_FLAG, "
            "the M3 method), whose DV and PRED in NONMEM's tables are likelihoods. "
            f"{source.origin.why}".strip(),
            remedy="Only pkvpc's engine simulates them from the model as it was fitted.",
        )
    # Records are matched by their line in the data set, as restored samples shift positions.
    line, run_lines = (
        each["line"] if has_data else each.index.to_series() for each in (records, run.records)
    )
    restored = (line.isin(dropped.index) & (records["MDV"] == 0)).to_numpy()
    rows = np.flatnonzero(line.isin(run_lines[endpoint.rows]) | restored)
    present = None
    if source.planned:
        rows = source.planned[endpoint.code]
        present = ~records["missed"].to_numpy()[rows]
    flagged = restored | line.isin(run_lines[endpoint.blq]).to_numpy()
    found = samples(run.dataset, endpoint) if has_data and not refusal else None
    if found:
        flagged = flagged | line.isin(found.frame.index[found.frame["blq"]]).to_numpy()
        free = line.isin(found.frame.index[found.frame["drug_free"]]).to_numpy()
        n_missing = len(found.dropped_blq) - int(restored.sum())
    else:
        free, n_missing = drug_free_rows(records, rows, flagged), 0
    limit = upper = None
    if not refusal:
        above = line.isin(run_lines[endpoint.censored.difference(endpoint.blq)]).to_numpy()
        above = above | flagged_above(records)
        flagged = flagged & ~above  # as where BLQ is 1 below the lower limit and 2 above the upper
        upper = find_upper_limit(
            records.iloc[rows],
            flagged=above[rows],
            stated=_stated_upper_limit(run, endpoint, line.iloc[rows], run_lines),
            log_base=endpoint.log_base,
        )
        find = partial(
            find_limit,
            records.iloc[rows],
            flagged=flagged[rows],
            stated=_stated_limit(
                run, endpoint, line.iloc[rows], run_lines, dropped, has_data=has_data
            ),
            log_base=endpoint.log_base,
            n_missing=n_missing,
            drug_free=free[rows],
            in_code=named_limits(run, records.iloc[rows]),
        )
        limit = find()
        if found and not limit and len(found.unexplained) and follow_low_values(run.dataset, found):
            suspected = find(suspected=True)
            limit = suspected and confirmed_by_simulations(
                suspected, source, rows, found.unexplained
            )
        elif found and limit and (found.frame["blq"] & found.frame["drug_free"]).any():
            limit = limit.with_blq_samples_kept()
        if limit and flagged[rows].any() and not source.origin.by_engine and simulates_flags(run):
            limit = limit.doubted(_FLAGS_KNOWN)
    checked = checked_endpoint(endpoint, rows)
    quantity, is_concentration = measured_quantity(run, endpoint)
    return replace(
        checked,
        limit=limit,
        upper=upper,
        refusal=refusal,
        present=present,
        quantity=quantity,
        is_concentration=is_concentration,
    )


def checked_endpoint(endpoint: Endpoint, rows: Indices) -> CheckedEndpoint:
    """Describe a run's endpoint for the checks; `rows` are the positions of its observations."""
    return CheckedEndpoint(
        rows=rows,
        label=endpoint.label,
        unit=endpoint.unit,
        column=", ".join(endpoint.columns),
        code=endpoint.code,
        log_base=endpoint.log_base,
    )


def _stated_limit(
    run: Run,
    endpoint: Endpoint,
    lines: pd.Series,
    run_lines: pd.Series,
    dropped: pd.DataFrame,
    *,
    has_data: bool,
) -> tuple[Floats | float, str] | None:
    """Return the LLOQ of the samples on `lines`, and its source, if the run states one.

    The settings come first, then M3 code, then a filter in ``$DATA``. `run_lines` gives the line of
    each of the run's records.
    """
    entries = (run.settings.dv, *run.settings.endpoints.values())
    if endpoint.lloq is not None:
        given = any(entry.lloq == endpoint.lloq for entry in entries)
        return endpoint.lloq, SETTINGS if given else CODE
    if len(endpoint.blq):
        coded = m3_limits(run, endpoint, "lloq")
    else:
        coded = unused_m3_limits(run, endpoint, dropped)
    if coded.notna().any():
        return _on_lines(coded, run_lines, lines), CODE
    limit = filtered_limit(run.dataset, endpoint) if has_data else None
    return None if limit is None else (limit, "from the filter in $DATA")


def _stated_upper_limit(
    run: Run, endpoint: Endpoint, lines: pd.Series, run_lines: pd.Series
) -> tuple[Floats | float, str] | None:
    """Return the ULOQ of the samples on `lines`, and its source, from the settings or M3 code."""
    if endpoint.uloq is not None:
        return endpoint.uloq, SETTINGS
    if len(endpoint.censored) > len(endpoint.blq):
        return _on_lines(m3_limits(run, endpoint, "uloq"), run_lines, lines), CODE
    return None


def _on_lines(limits: pd.Series, run_lines: pd.Series, lines: pd.Series) -> Floats:
    """Look up the limits of the samples on `lines`; one without a limit takes its neighbour's."""
    return limits.set_axis(run_lines[limits.index]).reindex(lines).ffill().bfill().to_numpy()
