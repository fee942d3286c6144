"""The analysis behind the diagnostics of a run, which makes only each endpoint's main check."""

from dataclasses import dataclass
from functools import cached_property

from pkvpc.analyses.single_run import Analysis
from pkvpc.errors import REFUSALS
from pkvpc.evaluation.flags import flags
from pkvpc.evaluation.verification.engine_check import verify
from pkvpc.predictive import api
from pkvpc.predictive.continuous.result import Vpc
from pkvpc.predictive.selection import Checks


@dataclass(frozen=True, eq=False)
class QuickLook(Analysis):
    """An `Analysis` of a run without NPDE, or VPCs by group or against a second time axis."""

    @cached_property
    def checks(self) -> Checks:
        """The check that `pkvpc.vpc` makes of each endpoint, or those that the settings list."""
        if self.settings.vpc.figures:
            return super().checks
        try:
            made, refusals = api.vpc_of_each_endpoint(
                self.run, sim=self.sim, settings=self.settings
            )
        except REFUSALS as error:
            if self.sim:
                raise
            return Checks(vpc_refusal=error)
        return Checks(
            vpcs=[each for each in made if isinstance(each, Vpc)],
            discrete=[each for each in made if not isinstance(each, Vpc)],
            discrete_refusals=refusals,
        )

    @cached_property
    def flags(self) -> list[str]:
        """A sentence for each flag, including those that need the engine."""
        assert self.run
        return flags(self.run, engine=verify(self.run))

    def results(self) -> dict[str, object]:
        return super().results() | {"flags": self.flags}
