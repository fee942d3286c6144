"""What a report on scenarios or trials is about."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pkvpc.evaluation.analysis import RESULTS_VERSION, Analysis
from pkvpc.evaluation.provenance import run_inputs
from pkvpc.evaluation.trials.scenarios import Simulated
from pkvpc.evaluation.trials.trial import Trials
from pkvpc.version import __version__


@dataclass(frozen=True, eq=False)
class Reported(Analysis):
    """A run with the `result` of a protocol."""

    result: Trials | Simulated

    @property
    def inputs(self) -> list[Path]:
        protocol = self.result.protocol
        own = (protocol.source.file, protocol.path(protocol.study.population.file))
        return [*run_inputs(self.result.run), *filter(None, own), *self.settings_files]

    @property
    def command(self) -> str:
        file = self.result.protocol.source.file
        return f"pkvpc trial {file.name}" if file else ""

    def results(self) -> dict[str, Any]:
        tables = (
            ("power", "estimates") if isinstance(self.result, Trials) else ("exposures", "targets")
        )
        protocol = self.result.protocol.study.model_dump(
            mode="json",
            exclude_unset=True,
            exclude={"run": True, "data": True, "population": {"file"}},
        )
        about = {"version": RESULTS_VERSION, "pkvpc": __version__, "run": self.result.run.name}
        return (
            about | {"protocol": protocol} | {name: getattr(self.result, name) for name in tables}
        )
