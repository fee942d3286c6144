"""Model-evaluation reports, with prediction-corrected VPCs, from NONMEM run folders.

Each name is imported when it is first used, so that a command starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from pkvpc.errors import PkvpcError
from pkvpc.version import __version__

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from pkvpc import plots, sections, tables
    from pkvpc.estimation.fitting.api import fit
    from pkvpc.evaluation.covariate_screen import screen
    from pkvpc.evaluation.findings.api import check_data
    from pkvpc.evaluation.nca.api import nca
    from pkvpc.evaluation.predict import predict
    from pkvpc.evaluation.run_log import compare
    from pkvpc.evaluation.summary import Summary, summary
    from pkvpc.evaluation.verification.engine_check import Verification, verify
    from pkvpc.notebook.stream import Stream
    from pkvpc.predictive.api import vpc
    from pkvpc.predictive.continuous.result import Vpc
    from pkvpc.predictive.discrete.result import OutcomeCheck
    from pkvpc.refits.bootstrap import bootstrap
    from pkvpc.refits.case_deletion import influence
    from pkvpc.refits.covariate_search.api import covariates
    from pkvpc.refits.profile import profile
    from pkvpc.refits.sir import sir
    from pkvpc.rendering.doctor import doctor
    from pkvpc.reporting.batch import report_all
    from pkvpc.reporting.report import report
    from pkvpc.reporting.scaffold import demo, init
    from pkvpc.reporting.trial_report import report_trial
    from pkvpc.response.api import exposure_response
    from pkvpc.response.result import ExposureResponse
    from pkvpc.run.from_frame import dataset
    from pkvpc.run.run import Run, load
    from pkvpc.sections.single_figure import figure
    from pkvpc.settings.trial import Scenarios, Trial
    from pkvpc.simulation.exposure.exposures import exposures
    from pkvpc.simulation.exposure.forest import forest
    from pkvpc.simulation.replicates import Simulation, simulate
    from pkvpc.simulation.trials.scenarios import scenarios
    from pkvpc.simulation.trials.trial import trial
    from pkvpc.submission.build import package
    from pkvpc.submission.check import check_package

__all__ = [
    "ExposureResponse",
    "OutcomeCheck",
    "PkvpcError",
    "Run",
    "Scenarios",
    "Simulation",
    "Stream",
    "Summary",
    "Trial",
    "Verification",
    "Vpc",
    "__version__",
    "bootstrap",
    "check_data",
    "check_package",
    "compare",
    "covariates",
    "dataset",
    "demo",
    "doctor",
    "exposure_response",
    "exposures",
    "figure",
    "fit",
    "forest",
    "influence",
    "init",
    "load",
    "nca",
    "package",
    "plots",
    "predict",
    "profile",
    "report",
    "report_all",
    "report_trial",
    "scenarios",
    "screen",
    "sections",
    "simulate",
    "sir",
    "summary",
    "tables",
    "trial",
    "verify",
    "vpc",
]

_MODULES = {
    "run.run": ("Run", "load"),
    "estimation.fitting.api": ("fit",),
    "refits.bootstrap": ("bootstrap",),
    "refits.sir": ("sir",),
    "refits.profile": ("profile",),
    "refits.case_deletion": ("influence",),
    "refits.covariate_search.api": ("covariates",),
    "simulation.exposure.exposures": ("exposures",),
    "simulation.exposure.forest": ("forest",),
    "response.api": ("exposure_response",),
    "response.result": ("ExposureResponse",),
    "evaluation.findings.api": ("check_data",),
    "evaluation.nca.api": ("nca",),
    "evaluation.predict": ("predict",),
    "simulation.replicates": ("Simulation", "simulate"),
    "evaluation.verification.engine_check": ("Verification", "verify"),
    "evaluation.summary": ("Summary", "summary"),
    "predictive.api": ("vpc",),
    "predictive.continuous.result": ("Vpc",),
    "predictive.discrete.result": ("OutcomeCheck",),
    "evaluation.run_log": ("compare",),
    "evaluation.covariate_screen": ("screen",),
    "notebook.stream": ("Stream",),
    "run.from_frame": ("dataset",),
    "sections.single_figure": ("figure",),
    "rendering.doctor": ("doctor",),
    "reporting.report": ("report",),
    "reporting.trial_report": ("report_trial",),
    "settings.trial": ("Scenarios", "Trial"),
    "simulation.trials.scenarios": ("scenarios",),
    "simulation.trials.trial": ("trial",),
    "reporting.batch": ("report_all",),
    "submission.build": ("package",),
    "submission.check": ("check_package",),
    "reporting.scaffold": ("demo", "init"),
}


def load_ipython_extension(shell: "InteractiveShell") -> None:
    """Register the ``%%nonmem`` cell magic. IPython calls this for ``%load_ext pkvpc``."""
    from pkvpc.notebook.magic import NonmemMagics

    shell.register_magics(NonmemMagics)


def __getattr__(name: str) -> object:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"pkvpc.{module}"), name)
    if name in __all__:
        return import_module(f"pkvpc.{name}")
    raise AttributeError(f"module 'pkvpc' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
