"""Simulating a run's records with the engine, including the samples that it dropped as BLQ."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from pkvpc.engine.engine import Engine
from pkvpc.engine.values import ParameterValues
from pkvpc.errors import REFUSALS, PkvpcError, SettingsError, UnsupportedError
from pkvpc.formatting import listed
from pkvpc.predictive.study import EngineError, Redraws
from pkvpc.run.engine import engine_for, final_values, previous_columns
from pkvpc.run.restored_blq import restored_records, unflagged, with_tabled_columns
from pkvpc.run.run import Run
from pkvpc.simulation.posterior_replicates import from_posterior
from pkvpc.stats.bins import Floats, Indices

_UNCHANGED = 1e-3  # relative change in PRED: above a solver's noise, below any assay's
_MIXTURE_DRAWS = 20


@dataclass(frozen=True, eq=False)
class EngineReplicates:
    """`n` replicates that the engine simulates at the parameter values `at`, batch by batch.

    Those of a Bayesian run are simulated at draws from its posterior.
    """

    run: Run
    engine: Engine
    at: ParameterValues
    n: int
    seed: int
    redraws: Redraws = field(default_factory=Redraws)

    def values(self, records: Indices, *, same: Sequence[str] = ()) -> Iterator[Floats]:
        """Yield the simulated DV of `records`, as `ReplicateStream.values` does."""
        check_unchanging(same, previous_columns(self.run).names)
        self.redraws.restart(self.n * self.engine.n_subjects)
        try:
            for batch in from_posterior(self.run, self.engine.simulate)(
                values=self.at, n=self.n, seed=self.seed, rows=records, replaces_unsolved=True
            ):
                self.redraws.add(batch.redraws, batch.unsolved)
                yield batch.values["DV"]
        except PkvpcError as error:
            raise error.recast(EngineError) from error


def check_unchanging(names: Sequence[str], followers: Collection[str]) -> None:
    """Raise a `SettingsError` if a column in `names`, used to bin or stratify, follows the DV.

    `followers` are the columns that are recomputed from the simulated DV, and so differ between
    replicates.
    """
    if name := next((name for name in names if name in followers), None):
        raise SettingsError(
            f"{name} follows the simulated DV, so it differs from replicate to replicate.",
            remedy="Choose a column of the design or, for categories, `statistic: transitions`.",
        )


def population_prediction(run: Run, engine: Engine) -> Floats:
    """Compute PRED of each of the engine's records; in a mixture, its mean over subpopulations.

    A model that reads the previous DV is given the previous PRED, so that no observation enters.
    """
    engine, values, fractions = engine.with_feedback, final_values(run), np.ones(1)
    # One PRED for both sides: a real subject's subpopulation is estimated, a simulated one's known.
    if engine.n_subpopulations > 1:
        batches = engine.simulate(
            values, n=_MIXTURE_DRAWS, seed=0, rows=[], outputs=(), replaces_unsolved=True
        )
        drawn = np.concatenate([batch.subpopulations.ravel() for batch in batches])
        fractions = np.bincount(drawn - 1) / len(drawn)
    typical = (
        engine.predict(values, mixture=n + 1, continuous=True) for n in range(len(fractions))
    )
    return fractions @ np.array([each["Y"] for each in typical])


def simulate(run: Run, dropped: pd.DataFrame) -> tuple[pd.DataFrame, EngineReplicates]:
    """Return the run's records with the engine's PRED, and the source of their replicates.

    The `dropped` BLQ samples are put back among the records, except in subjects for whom that would
    change PRED of the analysed observations.
    """
    engine = engine_for(run, unflagged(run, run.dataset.records), run.dataset.file)
    _check_design(run, engine.with_feedback)
    records = run.records.assign(PRED=population_prediction(run, engine))
    if len(dropped):
        with suppress(*REFUSALS):
            records, engine = _restored(run, records, dropped)
    settings = run.settings.simulation
    return records, EngineReplicates(
        run, engine, final_values(run), settings.replicates, settings.seed
    )


def _check_design(run: Run, engine: Engine) -> None:
    """Refuse a model whose simulation code draws covariates or doses that change PRED.

    The replicates are corrected and stratified by the observed records, so must have their PRED.
    """
    if not engine.drawn_items:
        return
    values, rows = final_values(run), np.flatnonzero(engine.records["MDV"] == 0)
    (drawn,) = engine.simulate(values, n=1, seed=0, rows=rows, outputs=("PRED",))
    pred = engine.predict(values, mixture=drawn.subpopulations[0], continuous=True)["Y"]
    if not np.allclose(drawn.values["PRED"][0], pred.iloc[rows], rtol=_UNCHANGED, atol=0):
        raise UnsupportedError(
            f"The code simulates {listed(engine.drawn_items)}, so its replicates are not of the "
            "subjects that were observed.",
            remedy="Run the model without that code, or give pkvpc NONMEM's simulations.",
            file=run.model.code.file,
        )


def _restored(run: Run, known: pd.DataFrame, dropped: pd.DataFrame) -> tuple[pd.DataFrame, Engine]:
    """Put the `dropped` samples back among the `known` records; return the records and an engine.

    If that changes the PRED of a subject, the restored samples take the covariates of the next
    record. If PRED still changes, they stay out.
    """
    analysed = known[known["MDV"] == 0].set_index("line")
    noise = 1e-9 * analysed["PRED"].abs().median()

    def restore(wanted: pd.DataFrame, neutral: pd.Index) -> tuple[pd.DataFrame, Engine, pd.Index]:
        records = restored_records(run, wanted, neutral=neutral)
        engine = engine_for(run, unflagged(run, records), run.dataset.file)
        records = records.assign(PRED=population_prediction(run, engine))
        now = records.set_index("line").loc[analysed.index, "PRED"]
        same = np.isclose(now, analysed["PRED"], rtol=_UNCHANGED, atol=noise, equal_nan=True)
        return records, engine, pd.Index(analysed.loc[~same, "subject"].unique())

    records, engine, changed = restore(dropped, pd.Index([]))
    if len(neutral := changed):
        records, engine, changed = restore(dropped, neutral)
    if len(changed):
        records, engine, _ = restore(dropped[~dropped["subject"].isin(changed)], neutral)
    return with_tabled_columns(run, records), engine
