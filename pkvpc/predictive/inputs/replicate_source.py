"""Choosing between NONMEM's simulations and the engine's for a run's predictive checks."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from pkvpc.errors import REFUSALS, DataError, PkvpcError, UnsupportedError
from pkvpc.evaluation.verification.engine_check import verify
from pkvpc.formatting import sentences
from pkvpc.model.previous_dv import variables_following_dv
from pkvpc.predictive.inputs.simulation_file_check import checked_simulations
from pkvpc.predictive.result import ENOUGH_REPLICATES
from pkvpc.predictive.study import (
    EngineError,
    Origin,
    ReplicateStream,
    with_simulated_columns,
)
from pkvpc.run import simulations as nonmem
from pkvpc.run.restored_blq import flags_read, unflagged
from pkvpc.run.roles.columns import previous_dv_items
from pkvpc.run.run import Run
from pkvpc.stats.bins import Indices

_WITHHELD = "The engine's simulations are withheld."
_UNSUPPORTED = "The engine cannot simulate this run."
_GIVEN_OBSERVED = (
    "The model reads earlier observations. Unless its simulation code replaces them, NONMEM's "
    "replicates follow the observed data and can hide a misfit."
)
_UNTRUNCATED = "YLO or YUP truncated the model's likelihood, but not its simulations."
_TRUNCATE = "Give YLO or YUP as lloq or uloq, to leave the values past it out."


@dataclass(frozen=True, eq=False)
class ReplicateSource:
    """The records of a run's continuous checks, with their replicates.

    Attributes
    ----------
    records
        The data records, with PRED if it is known, and any BLQ samples that were put back.
    inputs
        The simulation tables that are read.
    thinning
        A note on how a dropout model affects the replicates.
    """

    records: pd.DataFrame
    replicates: ReplicateStream
    origin: Origin
    inputs: tuple[Path, ...] = ()
    thinning: str = ""
    #: Each endpoint's rows by its code, where they include visits that dropouts ``missed``.
    planned: Mapping[str, Indices] | None = None


def choose_source(
    run: Run, sim: Path | None, dropped: pd.DataFrame, failure: EngineError | None = None
) -> ReplicateSource:
    """Choose whether the replicates are NONMEM's or the engine's.

    NONMEM's are used if `sim` or the settings ask for them, if they have no shortcoming, or if the
    engine cannot simulate the run. `dropped` are the BLQ samples that the run left out, which only
    the engine can simulate. After the engine's `failure`, only NONMEM's are used.
    """
    wanted = run.settings.simulation.source
    if sim:
        return _from_nonmem(run, checked_simulations(run, sim))
    if wanted == "nonmem":
        return _from_nonmem(run, nonmem.find_simulations(run), "The settings ask for NONMEM's.")
    if failure and wanted == "engine":
        raise failure
    if wanted == "engine":
        return _from_engine(run, dropped, "The settings ask for the engine's simulations.")
    try:
        found = nonmem.find_simulations(run)
    except REFUSALS as not_found:
        if failure:
            raise failure from None
        return _from_engine_alone(run, dropped, not_found)
    if failure:
        return _from_nonmem(run, found, f"The engine's simulations failed. {failure.cause}")
    if not (shortcoming := _shortcoming(run, found, dropped)):
        return _from_nonmem(run, found)
    try:
        return _from_engine(run, dropped, f"NONMEM's simulations beside the run {shortcoming}.")
    except REFUSALS as error:
        return _from_nonmem(run, found, error.cause)


def _from_engine_alone(run: Run, dropped: pd.DataFrame, not_found: PkvpcError) -> ReplicateSource:
    """Return the engine as the source of replicates, for a run with no simulations by NONMEM.

    If the engine refuses the run, the error also gives `not_found`, the reason why NONMEM's are
    lacking.
    """
    try:
        return _from_engine(run, dropped)
    except REFUSALS as error:
        raise type(error)(
            f"{error.cause} {error.remedy} {not_found.cause}",
            remedy=not_found.remedy,
            file=error.file,
            line=error.line,
        ) from None


def has_dataset(run: Run) -> bool:
    """Whether the run's data set can be read. Without it, only the run's tables are known."""
    try:
        run.dataset  # noqa: B018  # the data set is read when it is first used
    except REFUSALS:
        return False
    return True


def simulates_flags(run: Run) -> bool:
    """Whether the model reads the observed BLQ flags when it simulates, as an M7+ model does."""
    if not has_dataset(run):
        return bool((run.records.filter(flags_read(run)) > 0).any(axis=None))
    return not unflagged(run, run.dataset.records).equals(run.dataset.records)


def _shortcoming(run: Run, found: nonmem.NonmemSimulations, dropped: pd.DataFrame) -> str:
    """Word what makes NONMEM's simulations less fit than the engine's; empty if nothing does."""
    if len(dropped) or any(len(endpoint.censored) for endpoint in run.endpoints):
        return "lack the BLQ samples"
    if run.fit.posterior:
        return "are not drawn from the posterior"
    if simulates_flags(run):
        return "depend on the observed BLQ flags"
    if _reads_earlier_dv(run):
        return "depend on the observed values of DV"
    if found.n_requested < ENOUGH_REPLICATES:
        return f"hold fewer than {ENOUGH_REPLICATES} replicates"
    return "have no one PRED to correct a mixture by" if run.is_mixture else ""


def _reads_earlier_dv(run: Run) -> bool:
    """Whether the model reads earlier DVs, so that NONMEM simulates given the observed ones."""
    try:
        following = variables_following_dv(run.model.graph, run.records, run.thetas)
        return bool(following or previous_dv_items(run))
    except PkvpcError:  # code that pkvpc cannot read
        return False


def _from_nonmem(run: Run, found: nonmem.NonmemSimulations, why: str = "") -> ReplicateSource:
    """Use NONMEM's simulations, with PRED from the engine if no table has it."""
    records = with_simulated_columns(run.records, found.replicates)
    if "PRED" not in records and not run.is_mixture and verify(run).allows_engine:
        from pkvpc.predictive.inputs.engine_replicates import population_prediction
        from pkvpc.run.engine import engine_for

        with suppress(*REFUSALS):
            records = records.assign(PRED=population_prediction(run, engine_for(run)))
            why = f"{why} No table has PRED, so pkvpc's engine computed it.".strip()
    origin = Origin(found.origin, why=why, caveat=_GIVEN_OBSERVED if _reads_earlier_dv(run) else "")
    inputs = tuple(source.path for source in found.replicates.sources)
    return ReplicateSource(records, found.replicates, origin, inputs)


def _from_engine(run: Run, dropped: pd.DataFrame, why: str = "") -> ReplicateSource:
    """Use the engine's simulations, jointly with any likelihoods that affect the continuous DV."""
    from pkvpc.predictive.inputs.engine_replicates import simulate

    origin, thinning = engine_origin(run, why), ""
    if any(endpoint.likelihood for endpoint in run.endpoints):
        from pkvpc.predictive.inputs.joint_replicates import NO_DROPOUT_NOTE, joint_replicates

        joint = joint_replicates(run, origin.redraws)
        if joint and joint.is_needed:
            return ReplicateSource(
                joint.records, joint, origin, (), joint.thinning, joint.simulator.rows
            )
        thinning = "" if joint and not joint.simulator.refused else NO_DROPOUT_NOTE
    records, replicates = simulate(run, dropped)
    return ReplicateSource(
        records, replicates, replace(origin, redraws=replicates.redraws), (), thinning
    )


def engine_origin(run: Run, why: str = "") -> Origin:
    """Describe the engine's replicates of a run, or raise the reason why they must not be used.

    They are refused if the engine cannot simulate the run, if its predictions differ from NONMEM's,
    or if the run's DV may be a placeholder. `why` says why the engine was chosen.
    """
    run.dataset  # noqa: B018  # tables alone are enough for NONMEM's simulations, but not here
    only_simulates = run.fit.estimates is None and run.problem.first("SIMULATION") is not None
    if only_simulates and run.settings.simulation.source != "engine":
        raise DataError(
            "The run estimates nothing, so its DV may be a placeholder and no observation.",
            remedy="If DV is observed, set `simulation.source: engine`.",
        )
    check = verify(run)
    if not check.allows_engine:
        differs = check.verdict == "differs"
        raise (DataError if differs else UnsupportedError)(
            f"{_WITHHELD if differs else _UNSUPPORTED} {check.reason}",
            remedy="NONMEM's own simulations can serve instead.",
        )
    is_truncated = not {"YLO", "YUP"}.isdisjoint(run.model.graph.variables)
    values = "" if run.fit.estimates is not None else " from the control stream's values"
    values = ", each at a draw from the posterior" if run.fit.posterior else values
    return Origin(
        f"simulated from the model{values} (seed {run.settings.simulation.seed})",
        by_engine=True,
        unverified=check.verdict == "unverified",
        why=sentences(check.reason, why, _TRUNCATE if is_truncated else ""),
        caveat=_UNTRUNCATED if is_truncated else "",
        uses_copy=run.streams.changes_results,
    )
