"""Building the study of a run: its records, its groups and the source of its replicates."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from pathlib import Path
from typing import TypeVar

import pandas as pd

from pkvpc.evaluation.groups import groups
from pkvpc.model.graph import items_read
from pkvpc.nonmem.dataset.fields import number
from pkvpc.nonmem.dataset.text_columns import column_positions, text_column
from pkvpc.nonmem.inputs import RESERVED
from pkvpc.nonmem.structure import uses_predpp
from pkvpc.predictive import defaults
from pkvpc.predictive.inputs.replicate_source import (
    ReplicateSource,
    choose_source,
    has_dataset,
)
from pkvpc.predictive.inputs.run_endpoints import continuous_endpoint, require_observations
from pkvpc.predictive.study import (
    CheckedEndpoint,
    EngineError,
    ObservedStudy,
    ReplicateStream,
)
from pkvpc.run.restored_blq import dropped_blq
from pkvpc.run.roles.columns import column_roles
from pkvpc.run.run import Run
from pkvpc.run.simulation_checks import require_final_values
from pkvpc.stats.bins import Floats

T = TypeVar("T")


def with_continuous_study(
    check: Callable[[ObservedStudy], T], run: Run, sim: Path | None = None
) -> T:
    """Call `check` on the study of a run's continuous endpoints, and return its result.

    If the engine fails while simulating, `check` is called again with NONMEM's simulations,
    provided that the run has any.
    """
    try:
        return check(study_from_run(run, sim))
    except EngineError as failure:
        return check(study_from_run(run, sim, failure))


def study_from_run(run: Run, sim: Path | None, failure: EngineError | None = None) -> ObservedStudy:
    """Build the study of a run's continuous endpoints, with their limits of quantification.

    `sim` names simulations to use in place of the run's. If the engine's `failure` is given,
    NONMEM's simulations are used, and the failure is raised if there are none.
    """
    require_observations(run)
    if not sim:
        require_final_values(run)
    has_data = has_dataset(run)
    dropped = dropped_blq(run) if has_data else pd.DataFrame(columns=["subject", "endpoint"])
    source = choose_source(run, sim, dropped, failure)
    endpoints = tuple(
        continuous_endpoint(
            run, endpoint, source, dropped[dropped["endpoint"] == n], has_data=has_data
        )
        for n, endpoint in enumerate(run.endpoints)
        if not endpoint.likelihood
    )
    return study_of(run, source, endpoints)


def study_of(
    run: Run, source: ReplicateSource, endpoints: tuple[CheckedEndpoint, ...]
) -> ObservedStudy:
    """Combine the records and replicates of `source` with the run's groups, settings and title."""
    # A group's column goes by its label, which must not hide one of the data's columns.
    named = groups(run)
    if run.settings.group_by is None:
        named = defaults.with_pooled_doses(named, source.records)
    named = named.rename(columns=lambda name: f"{name} group" if name in run.records else name)
    predictors = _predictors(run)
    return ObservedStudy(
        records=source.records.join(named, on="subject"),
        endpoints=endpoints,
        replicates=source.replicates,
        origin=source.origin,
        settings=run.settings,
        inputs=source.inputs,
        groups=tuple(name.upper() for name in run.settings.group_by or ()) or tuple(named),
        run_title=run.title,
        is_mixture=run.is_mixture,
        predictors=predictors,
        roles=column_roles(run) if predictors else {},
        thinning=source.thinning,
        reference=partial(_reference, run, source.records),
        unread_columns=_unread_columns(run, source.records),
    )


def _unread_columns(run: Run, records: pd.DataFrame) -> dict[str, Callable[[], pd.Series]]:
    """Map the names that only the data file has to functions that read them on `records`."""
    if not has_dataset(run) or "line" not in records:
        return {}

    @cache
    def read(name: str, position: int) -> pd.Series:
        texts = text_column(run.dataset, position).replace("", None).dropna()
        values = texts.map({text: number(text) for text in texts.unique()})
        return records["line"].map(texts if values.isna().any() else values).rename(name)

    positions = column_positions(run.dataset)
    return {name: partial(read, name, at) for name, at in positions.items() if name not in records}


def _reference(
    run: Run, records: pd.DataFrame, wanted: Mapping[str, float | str]
) -> tuple[Floats, ReplicateStream, dict[str, float]]:
    from pkvpc.predictive.inputs.reference_replicates import simulate_reference

    return simulate_reference(run, records, wanted)


def _predictors(run: Run) -> tuple[str, ...]:
    """List the data items that a ``$PRED`` model reads; none if it reads TIME or uses PREDPP.

    Nor has a model without THETAs any: it is linearised, and its items come from another fit.
    """
    if uses_predpp(run.control.problems[0]) or not run.model.graph.leaves("THETA"):
        return ()
    read = items_read(term for term in run.model.graph.terms if term.is_live)
    if "TIME" in read:
        return ()
    roles = column_roles(run)
    return tuple(
        name
        for name in roles
        if name in read - RESERVED and roles[name].kind not in ("flag", "previous_dv")
    )
