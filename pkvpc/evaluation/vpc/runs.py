"""A study from a run: its endpoints with their BLQ samples, and their simulations."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd

from pkvpc.errors import DataError, PkvpcError, UnsupportedError, attempt
from pkvpc.evaluation.groups import groups
from pkvpc.evaluation.vpc import design
from pkvpc.evaluation.vpc.limits import (
    SETTINGS,
    Limit,
    find_limit,
    find_upper_limit,
    flagged_above,
)
from pkvpc.evaluation.vpc.source import Source, choose_source, simulates_flags
from pkvpc.evaluation.vpc.study import EngineError, Measure, Simulations, Study
from pkvpc.evaluation.vpc.wording import is_telling
from pkvpc.formatting import counted
from pkvpc.model.endpoints import observation_kinds
from pkvpc.model.graph import items_read
from pkvpc.nonmem.inputs import RESERVED
from pkvpc.nonmem.structure import uses_predpp
from pkvpc.run.endpoints import Endpoint
from pkvpc.run.frem import holds_covariate
from pkvpc.run.restored import dropped_blq
from pkvpc.run.run import Run
from pkvpc.run.samples import filtered_limit, samples
from pkvpc.run.simulations_checks import require_final_values
from pkvpc.stats.bins import Floats, Indices

T = TypeVar("T")
_NO_OBSERVATIONS = "Make the VPC of a run whose data set holds the observations."
_CODE = "from the model's code"
_PILOT = 20  # replicates that show whether values are missing from the low end
_LEAST_LOWER = 3  # values per replicate under the lowest observation, where chance gives one
_FLAGS_KNOWN = (
    "The model's code reads the BLQ flag, and NONMEM simulated with the observed flags, which "
    "distorts the low end."
)


def on_run(check: Callable[[Study], T], run: Run, sim: Path | None = None) -> T:
    """The result of `check` on a run's study, which starts over should the engine fail."""
    try:
        return check(study_from_run(run, sim))
    except EngineError as failure:
        return check(study_from_run(run, sim, failure))


def study_from_run(run: Run, sim: Path | None, failure: EngineError | None = None) -> Study:
    """The run's records and continuous endpoints.

    After the engine's `failure`, the simulations are NONMEM's, or it is raised.
    """
    _require_observations(run)
    if not sim:
        require_final_values(run)
    has_data = not isinstance(attempt(lambda: run.dataset), PkvpcError)
    dropped = dropped_blq(run) if has_data else pd.DataFrame(columns=["subject", "endpoint"])
    source = choose_source(run, sim, dropped, failure)
    measures = tuple(
        _measure(run, endpoint, source, dropped.index[dropped["endpoint"] == n], has_data=has_data)
        for n, endpoint in enumerate(run.endpoints)
        if not (endpoint.likelihood or holds_covariate(run.records.loc[endpoint.rows]).all())
    )
    return study_of(run, source, measures)


def study_of(run: Run, source: Source, measures: tuple[Measure, ...]) -> Study:
    """The run's design, with the records and simulations of `source`."""
    # A group's column goes by its label, which must not hide one of the data's columns.
    named = groups(run)
    if run.settings.group_by is None:
        named = design.with_pooled_doses(named, source.records)
    named = named.rename(columns=lambda name: f"{name} group" if name in run.records else name)
    return Study(
        records=source.records.join(named, on="subject"),
        measures=measures,
        simulations=source.simulations,
        origin=source.origin,
        settings=run.settings,
        inputs=source.inputs,
        groups=tuple(name.upper() for name in run.settings.group_by or ()) or tuple(named),
        run_title=run.title,
        is_mixture=run.is_mixture,
        predictors=_predictors(run),
        thinning=source.thinning,
        reference=partial(_reference, run, source.records),
    )


def _reference(
    run: Run, records: pd.DataFrame, wanted: Mapping[str, float | str]
) -> tuple[Floats, Simulations, dict[str, float]]:
    from pkvpc.evaluation.vpc.reference import simulate_reference

    return simulate_reference(run, records, wanted)


def _require_observations(run: Run) -> None:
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
    """Why an endpoint can have no VPC, whoever simulates it."""
    others = endpoint.censored.difference(endpoint.blq)
    if len(others) and endpoint.uloq is None and _coded(run, endpoint, "uloq")[others].isna().any():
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


def _measure(
    run: Run, endpoint: Endpoint, source: Source, dropped: pd.Index, *, has_data: bool
) -> Measure:
    """An endpoint among the source's records. `dropped` are the lines of dropped BLQ samples."""
    records, refusal = source.records, _refusal(run, endpoint)
    if len(endpoint.censored) and not source.origin.by_engine:
        refusal = refusal or UnsupportedError(
            f"{endpoint.title} has {counted(len(endpoint.censored), 'censored record')} (F_FLAG, "
            "the M3 method), whose DV and PRED in NONMEM's tables are likelihoods. "
            f"{source.origin.why}".strip(),
            remedy="Only pkvpc's engine simulates them from the model as it was fitted.",
        )
    # Lines tell records apart before and after samples are put back.
    line, own = (
        each["line"] if has_data else each.index.to_series() for each in (records, run.records)
    )
    restored = (line.isin(dropped) & (records["MDV"] == 0)).to_numpy()
    rows = np.flatnonzero(line.isin(own[endpoint.rows]) | restored)
    present = None
    if source.planned:
        rows = source.planned[endpoint.code]
        present = ~records["missed"].to_numpy()[rows]
    flagged = restored | line.isin(own[endpoint.blq]).to_numpy()
    n_missing, unexplained = 0, pd.Series(dtype=float)
    if has_data and not refusal:
        found = samples(run.dataset, endpoint)
        flagged = flagged | line.isin(found.frame.index[found.frame["blq"]]).to_numpy()
        n_missing = found.blq_left_out - int(restored.sum())
        unexplained = found.unexplained
    limit = upper = None
    if not refusal:
        above = line.isin(own[endpoint.censored.difference(endpoint.blq)]).to_numpy()
        above = above | flagged_above(records)
        flagged = flagged & ~above  # as where BLQ is 1 below the lower limit and 2 above the upper
        upper = find_upper_limit(
            records.iloc[rows],
            flagged=above[rows],
            stated=_stated_upper_limit(run, endpoint, line.iloc[rows], own),
            log_base=endpoint.log_base,
        )
        find = partial(
            find_limit,
            records.iloc[rows],
            flagged=flagged[rows],
            stated=_stated_limit(run, endpoint, line.iloc[rows], own, has_data=has_data),
            log_base=endpoint.log_base,
            n_missing=n_missing,
        )
        limit = find()
        if not limit and len(unexplained) and (suspected := find(suspected=True)):
            limit = _borne_out(suspected, source, rows, unexplained)
        if limit and flagged[rows].any() and not source.origin.by_engine and simulates_flags(run):
            limit = limit.doubted(_FLAGS_KNOWN)
    measure = measure_of(endpoint, rows)
    return replace(measure, limit=limit, upper=upper, refusal=refusal, present=present)


def measure_of(endpoint: Endpoint, rows: Indices) -> Measure:
    """An endpoint, whose observations have the positions `rows`."""
    return Measure(
        rows=rows,
        label=endpoint.label,
        unit=endpoint.unit,
        column=", ".join(endpoint.columns),
        code=endpoint.code,
        log_base=endpoint.log_base,
    )


def _borne_out(limit: Limit, source: Source, rows: Indices, dropped: pd.Series) -> Limit | None:
    """The suspected `limit`, if samples `dropped` with no flag can be the low values that lack."""
    below = limit.censoring.past
    if source.records["DV"].iloc[rows[below]].any():  # negative values are no concentrations
        return None
    counts: list[int] = []
    for batch in source.simulations.values(rows[~below]):
        counts += (batch < limit.censoring.limit[~below]).sum(axis=1).tolist()
        if len(counts) >= _PILOT:
            break
    lower, n = float(np.mean(counts[:_PILOT])), int((~below).sum())
    clear = is_telling(lower / n, n) or ((dropped == 0).any() and lower >= _LEAST_LOWER)
    if not clear or len(dropped) < lower / 2:
        return None
    return limit.doubted(
        f"The run dropped {counted(len(dropped), 'sample')} with no BLQ flag, and {lower / n:.1%} "
        "of the simulated values lie under the lowest observation, so a limit is assumed. If there "
        "was none, this hides a misfit."
    )


def _stated_limit(
    run: Run, endpoint: Endpoint, lines: pd.Series, own: pd.Series, *, has_data: bool
) -> tuple[Floats | float, str] | None:
    """The limit of the samples on `lines` that the settings, the code or a filter gives."""
    entries = (run.settings.dv, *run.settings.endpoints.values())
    if endpoint.lloq is not None:
        given = any(entry.lloq == endpoint.lloq for entry in entries)
        return endpoint.lloq, SETTINGS if given else _CODE
    if len(endpoint.blq) and (coded := _coded(run, endpoint, "lloq")).notna().any():
        return _on_lines(coded, own, lines), _CODE
    limit = filtered_limit(run.dataset, endpoint) if has_data else None
    return None if limit is None else (limit, "from the filter in $DATA")


def _stated_upper_limit(
    run: Run, endpoint: Endpoint, lines: pd.Series, own: pd.Series
) -> tuple[Floats | float, str] | None:
    if endpoint.uloq is not None:
        return endpoint.uloq, SETTINGS
    if len(endpoint.censored) > len(endpoint.blq):
        return _on_lines(_coded(run, endpoint, "uloq"), own, lines), _CODE
    return None


def _coded(run: Run, endpoint: Endpoint, name: str) -> pd.Series:
    """The ``lloq`` or ``uloq`` of an endpoint's rows in measured units, where the code shows it."""
    kinds = observation_kinds(run.model, run.records[run.records["MDV"] == 0], run.thetas)
    return endpoint.measured(kinds.records.loc[endpoint.rows, name])


def _on_lines(limits: pd.Series, own: pd.Series, lines: pd.Series) -> Floats:
    """A sample without a limit takes that of the one before it, or else after it."""
    return limits.set_axis(own[limits.index]).reindex(lines).ffill().bfill().to_numpy()


def _predictors(run: Run) -> tuple[str, ...]:
    """The data items that a ``$PRED`` model reads, where time is not one of them."""
    if uses_predpp(run.control.problems[0]):
        return ()
    read = items_read(term for term in run.model.graph.terms if term.is_live)
    return () if "TIME" in read else tuple(n for n in run.data_items if n in read - RESERVED)
