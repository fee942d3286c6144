"""Simulating a joint model's continuous and discrete endpoints together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import pandas as pd

from pkvpc.engine.engine import Batch
from pkvpc.engine.likelihoods.simulator import Simulator
from pkvpc.errors import REFUSALS, PkvpcError
from pkvpc.formatting import counted, listed
from pkvpc.predictive.inputs.engine_replicates import check_unchanging, population_prediction
from pkvpc.predictive.study import EngineError, Redraws
from pkvpc.run.likelihoods import simulator_for
from pkvpc.run.run import Run
from pkvpc.simulation.posterior_replicates import from_posterior
from pkvpc.stats.bins import Floats, Indices

NO_DROPOUT_NOTE = (
    "An endpoint that is fitted as a likelihood could not be simulated. If it is a dropout or a "
    "death, the simulated subjects lack that selection."
)


@dataclass(frozen=True, eq=False)
class JointReplicates:
    """Replicates of all a run's endpoints together, with the number and seed of its settings."""

    run: Run
    simulator: Simulator
    redraws: Redraws = field(default_factory=Redraws)

    def batches(self, records: Indices, *, same: Sequence[str] = ()) -> Iterator[Batch]:
        """Yield batches of the simulated events and DV of `records`; DV is NaN after a dropout."""
        check_unchanging(same, self.simulator.follows)
        n, seed = self.run.settings.simulation.replicates, self.run.settings.simulation.seed
        self.redraws.restart(n * self.run.records["subject"].nunique())
        simulate = from_posterior(self.run, self.simulator.simulate)
        for batch in simulate(n=n, seed=seed, rows=records, replaces_unsolved=True):
            self.redraws.add(batch.redraws, batch.unsolved)
            yield batch

    def values(self, records: Indices, *, same: Sequence[str] = ()) -> Iterator[Floats]:
        """Yield the simulated DV of `records`, as `ReplicateStream.values` does."""
        try:
            yield from (batch.values["DV"] for batch in self.batches(records, same=same))
        except PkvpcError as error:
            raise error.recast(EngineError) from error

    @property
    def is_needed(self) -> bool:
        """Whether discrete endpoints affect the continuous ones, by dropout or an earlier DV."""
        return bool(self.thinning) or self.simulator.has_memory

    @property
    def records(self) -> pd.DataFrame:
        """The records with PRED. Visits that dropouts missed are added, and marked ``missed``."""
        records = self.simulator.records
        pred = population_prediction(self.run, self.simulator.engine)
        return records.assign(PRED=pred, line=records["line"].mask(records["missed"]))

    @property
    def thinning(self) -> str:
        """A note on how simulated dropout removes observations; empty without a dropout model."""
        found = self.simulator.found.items()
        codes = [code for code, each in found if each.kind == "event" and each.ends_study]
        if not (titles := [each.title for each in self.run.endpoints if each.code in codes]):
            return ""
        text = f"A simulated subject has no observations after an event of {listed(titles, 'or')}."
        if n := int(self.simulator.records["missed"].sum()):
            total = counted(n, "record")
            text += f" One who stays has the visits that the real subject missed ({total} in all)."
        return text


def joint_replicates(run: Run, redraws: Redraws) -> JointReplicates | None:
    """Return the run's joint replicates, or None if none of its likelihoods can be simulated."""
    try:
        simulator = simulator_for(run)
        return JointReplicates(run, simulator, redraws) if simulator.found else None
    except REFUSALS:
        return None
