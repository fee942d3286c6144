"""The inputs of a run's predictive checks, including the endpoints that it fits as likelihoods."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import pandas as pd

from pkvpc.errors import REFUSALS, DataError, PkvpcError, SettingsError, UnsupportedError
from pkvpc.nonmem import tables
from pkvpc.nonmem.psn import read_vpc_folder
from pkvpc.nonmem.tables.replicates import Replicates
from pkvpc.predictive.discrete.endpoints import (
    EVENT_KINDS,
    CheckInputs,
    DiscreteEndpoint,
    DiscreteObservations,
    EventObservations,
    observed_categories,
    require_one_endpoint_for_kind,
)
from pkvpc.predictive.inputs.from_files import inputs_from_study
from pkvpc.predictive.inputs.replicate_source import ReplicateSource, engine_origin
from pkvpc.predictive.inputs.run_endpoints import checked_endpoint
from pkvpc.predictive.inputs.run_study import study_of, with_continuous_study
from pkvpc.predictive.inputs.simulation_file_check import checked_simulations
from pkvpc.predictive.inputs.tabled_endpoints import (
    discrete_observations,
    event_observations,
    read_tabled_replicates,
)
from pkvpc.predictive.options import merged_options, named_endpoints
from pkvpc.predictive.stream import ReplicateBatch
from pkvpc.predictive.study import CheckedEndpoint, ObservedStudy, Origin
from pkvpc.run import simulations as nonmem
from pkvpc.run.normal_density import as_predicting
from pkvpc.run.run import Run, as_run
from pkvpc.run.simulation_checks import require_final_values
from pkvpc.settings.schema import Settings
from pkvpc.settings.vpc import VpcOptions
from pkvpc.stats.bins import Indices

if TYPE_CHECKING:
    from pkvpc.engine.likelihoods import kinds
    from pkvpc.predictive.inputs.joint_replicates import JointReplicates

T = TypeVar("T")
_LIKELIHOODS = ["PRED", "IPRED"]  # in NONMEM's tables, these are likelihoods of the observed DV


def with_run_inputs(
    check: Callable[[CheckInputs], T],
    run: Run | Path | str,
    sim: Path | None,
    settings: Settings | None,
    given: dict[str, object],
) -> T:
    """Call `check` on the observations and replicates of a run, and return its result.

    `check` is called a second time, with NONMEM's simulations, if the engine fails while it
    simulates continuous endpoints.

    Parameters
    ----------
    sim
        A simulation table or PsN folder, to use in place of the run's or the engine's simulations.
    settings
        Replace the run's settings.
    given
        The options of the check, which select the endpoints and may name their kind.
    """
    run = as_run(run)
    run = replace(run, settings=settings) if settings and settings != run.settings else run
    run = run if sim else as_predicting(run)
    with_continuous = partial(with_continuous_study, run=run, sim=sim)
    if not (codes := {endpoint.code for endpoint in run.endpoints if endpoint.likelihood}):
        return with_continuous(lambda study: check(inputs_from_study(study, given)))
    study = _study_without_replicates(run, run.records, Origin(""))
    options = merged_options(study, given)
    endpoints = named_endpoints(study, options)
    require_one_endpoint_for_kind(endpoints, options.kind)
    if not (wanted := [endpoint for endpoint in endpoints if endpoint.code in codes]):
        return with_continuous(lambda study: check(inputs_from_study(study, given)))
    inputs = CheckInputs(study, endpoints, {}, {}, lambda *_: iter(()), with_continuous)
    try:
        if sim or run.settings.simulation.source == "nonmem":
            inputs = _from_tables(run, inputs, wanted, options, sim=sim)
        else:
            inputs = _from_engine(run, inputs, wanted, options)
    except REFUSALS as error:
        inputs = replace(inputs, refused=dict.fromkeys(wanted, error))
    return check(inputs)


def _study_without_replicates(run: Run, records: pd.DataFrame, origin: Origin) -> ObservedStudy:
    """Build the study of all the run's endpoints, with no source of replicates yet."""
    none = Replicates((), pd.DataFrame(), np.full(len(records), -1))
    endpoints = tuple(
        checked_endpoint(endpoint, run.records.index.get_indexer(endpoint.rows))
        for endpoint in run.endpoints
    )
    records = records.drop(columns=_LIKELIHOODS, errors="ignore")
    return study_of(run, ReplicateSource(records, none, origin), endpoints)


def _from_engine(
    run: Run, inputs: CheckInputs, wanted: Sequence[CheckedEndpoint], options: VpcOptions
) -> CheckInputs:
    """Add the discrete endpoints `wanted` to `inputs`, with replicates from the engine."""
    from pkvpc.predictive.inputs.joint_replicates import JointReplicates
    from pkvpc.run.likelihoods import simulator_for

    require_final_values(run)
    origin, simulator = engine_origin(run), simulator_for(run)
    joint = JointReplicates(run, simulator, origin.redraws)
    study = replace(
        _study_without_replicates(run, simulator.records, origin), thinning=joint.thinning
    )
    study = replace(
        study, predictors=tuple(n for n in study.predictors if n not in simulator.follows)
    )
    discrete: dict[CheckedEndpoint, DiscreteEndpoint] = {}
    refused: dict[CheckedEndpoint, PkvpcError] = {}
    for endpoint in wanted:
        if (found := simulator.found.get(endpoint.code)) is None:
            refused[endpoint] = simulator.refused[endpoint.code]
            continue
        simulated = replace(endpoint, rows=simulator.rows[endpoint.code])
        try:
            discrete[endpoint] = _discrete_endpoint(study, simulated, found, options.kind)
        except REFUSALS as error:
            refused[endpoint] = error
    read = partial(_engine_batches, joint)
    return replace(inputs, study=study, discrete=discrete, refused=refused, read_replicates=read)


def _discrete_endpoint(
    study: ObservedStudy, endpoint: CheckedEndpoint, found: kinds.Outcome, kind: str | None
) -> DiscreteEndpoint:
    """Collect the observations of a likelihood that the engine has recognised as `found`.

    A `kind` that the user gave must agree with the model's code on whether these are events.
    """
    if kind and (kind == "continuous" or (kind in EVENT_KINDS) != (found.kind == "event")):
        raise SettingsError(
            f"`kind` is {kind}, but the model's code shows {endpoint.label} to be of the kind "
            f"{_kind(found)}.",
            remedy="Leave it out.",
        )
    if found.kind == "event":
        subjects = replace(endpoint, rows=np.asarray(found.subjects))
        return EventObservations(
            subjects, kind or _kind(found), found.observed, method=found.method
        )
    categories = observed_categories(study, found.observed)
    if study.records.loc[study.records["MDV"] == 0, "DV"].nunique() < 2:
        raise DataError(
            f"{endpoint.label} has one value throughout, which may be a placeholder.",
            remedy="Make the check of a run whose data set holds the observations.",
        )
    if found.levels:
        names = dict(zip(found.levels, found.labels, strict=True)) | dict(categories.names)
        categories = replace(categories, known=found.levels, names=names)
    return DiscreteObservations(
        endpoint,
        kind or found.kind,
        found.observed,
        categories,
        markov=found.markov or kind == "markov",
        family="" if found.family == found.kind else found.family,
        method=found.method,
        remark=study.thinning,
    )


def _kind(found: kinds.Outcome) -> str:
    """Name a recognised likelihood as the option `kind` does: events are ``tte`` or ``rtte``."""
    if found.kind == "event":
        return "rtte" if found.repeated else "tte"
    return found.kind


def _engine_batches(
    joint: JointReplicates, records: Indices, same: Sequence[str]
) -> Iterator[ReplicateBatch]:
    return (
        ReplicateBatch(batch.values["DV"], batch.events)
        for batch in joint.batches(records, same=same)
    )


def _from_tables(
    run: Run,
    inputs: CheckInputs,
    wanted: Sequence[CheckedEndpoint],
    options: VpcOptions,
    *,
    sim: Path | None,
) -> CheckInputs:
    """Add the discrete endpoints `wanted` to `inputs`, with replicates from NONMEM's tables.

    The tables are those in `sim`, or else those found in the run's folder.
    """
    kinds = {endpoint: _tabled_kind(run, endpoint, options) for endpoint in wanted}
    if sim is None or any(kind not in EVENT_KINDS for kind, _ in kinds.values()):
        found = checked_simulations(run, sim) if sim else nonmem.find_simulations(run)
        sources, origin = found.replicates.sources, Origin(found.origin)
        study = replace(inputs.study, replicates=found.replicates)
    else:
        folder = read_vpc_folder(sim)
        sources = folder.tables if folder else (tables.TableSource(sim),)
        study, origin = inputs.study, Origin(f"read from {sim.resolve().name}, as given")
    study = replace(study, origin=origin, inputs=tuple(each.path for each in sources))
    discrete: dict[CheckedEndpoint, DiscreteEndpoint] = {}
    events = []
    for endpoint, (kind, markov) in kinds.items():
        if kind in EVENT_KINDS:
            observed, reader = event_observations(
                study,
                endpoint,
                kind,
                "TIME",
                tables.TableSource(run.dataset.file),
                options.event_code,
            )
            events.append((observed, reader, sources))
            discrete[endpoint] = observed
        else:
            discrete[endpoint] = replace(
                discrete_observations(study, endpoint, kind, options), markov=markov
            )
    read = partial(read_tabled_replicates, study, list(discrete.values()), events)
    return replace(inputs, study=study, discrete=discrete, read_replicates=read)


def _tabled_kind(run: Run, endpoint: CheckedEndpoint, options: VpcOptions) -> tuple[str, bool]:
    """Return an endpoint's kind, from the options or the code, and whether it is Markovian."""
    if options.kind and options.kind != "continuous":
        return options.kind, options.kind == "markov"

    from pkvpc.run.likelihoods import simulator_for

    found = None
    with suppress(*REFUSALS):
        found = simulator_for(run).found.get(endpoint.code)
    if not found:
        raise UnsupportedError(
            f"The code does not show what kind of outcome {endpoint.label} is.",
            remedy="Name it with `kind`: categorical, count, markov, tte or rtte.",
        )
    return _kind(found), found.kind != "event" and found.markov
