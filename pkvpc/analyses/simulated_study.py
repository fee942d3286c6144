"""The analysis behind a report of simulated dosing scenarios or clinical trials."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from pydantic.main import IncEx

from pkvpc.analyses.single_run import RESULTS_FORMAT, Analysis
from pkvpc.evaluation.provenance import refit_inputs, run_inputs
from pkvpc.simulation.trials.scenarios import SimulatedScenarios
from pkvpc.simulation.trials.special_populations import SimulatedPopulations
from pkvpc.simulation.trials.trial import Trials

Simulated = Trials | SimulatedScenarios | SimulatedPopulations
_TABLES: IncEx = {"weight_for_age", "height_for_age"}
_PATHS: IncEx = {"file": True, "growth": _TABLES}


@dataclass(frozen=True, eq=False)
class StudyAnalysis(Analysis):
    """A run, with the `result` of simulating a scenario file or a trial file from it."""

    result: Simulated

    @property
    def inputs(self) -> list[Path]:
        protocol = self.result.protocol
        files = (protocol.source.file, *(protocol.path(file) for _, file in protocol.study.files))
        run = self.result.run  # whose bootstrap or SIR may have given the parameter uncertainty
        return [*run_inputs(run), *refit_inputs(run), *filter(None, files), *self.settings_files]

    @property
    def command(self) -> str:
        protocol, files = self.result.protocol, self.result.run.files
        if not (file := protocol.source.file):
            return ""
        words = ["pkvpc", "trial", file.name]
        run_file, named = files.control or files.listing, protocol.path(protocol.study.run)
        if run_file and not (named and named.stem == run_file.stem):
            words += ["--run", run_file.name]
        for key, value in protocol.changes.items():
            words += ["-P", f"{key}={value}"]
        return shlex.join(words)

    def results(self) -> dict[str, object]:
        protocol = self.result.protocol.study.model_dump(
            mode="json",
            exclude_unset=True,
            exclude={
                "run": True,
                "data": True,
                "population": _PATHS,
                "populations": {"__all__": _PATHS},
            },
        )
        about = RESULTS_FORMAT | {"run": self.result.run.name, "protocol": protocol}
        return about | study_tables(self.result)


def study_tables(result: Simulated) -> dict[str, object]:
    """The tables of a simulation that ``results.json`` holds, by name."""
    tables = ["power", "estimates"] if isinstance(result, Trials) else ["exposures", "targets"]
    if isinstance(result, SimulatedPopulations):
        tables += ["doses", "strengths"]
    return {name: getattr(result, name) for name in tables}
