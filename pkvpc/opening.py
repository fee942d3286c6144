"""Load the run, project or simulated study that a report template's parameters name."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pkvpc.analyses.project import Project, load_project
from pkvpc.analyses.single_run import Analysis
from pkvpc.errors import SettingsError
from pkvpc.rendering import kernel
from pkvpc.rendering.quarto import find_quarto
from pkvpc.run.run import load
from pkvpc.settings.load import load_settings, settings_files, validate

if TYPE_CHECKING:
    from pkvpc.analyses.data_review import DataReview
    from pkvpc.analyses.population import PopulationAnalysis
    from pkvpc.response.result import ExposureResponse


def open_project(
    runs: Sequence[object] | str,
    *,
    base: object = None,
    final: object = None,
    data: object = None,
    config: object = None,
    settings: Mapping[str, Any] | None = None,
) -> Project:
    """Load several runs for a comparison report.

    Parameters
    ----------
    runs
        Paths of runs, or patterns such as ``"models/*.mod"``.
    base, final
        The names of the base model and the final model among the runs.
    data, config, settings
        As for `pkvpc.load`.
    """
    options = _load_options(data, config, settings)
    project = load_project(_run_paths(runs), base=base, final=final, **options)
    kernel.set_default_settings(project.settings)
    return project


def open_population_analysis(
    runs: Sequence[object] | str,
    *,
    base: object = None,
    final: object = None,
    data: object = None,
    config: object = None,
    settings: Mapping[str, Any] | None = None,
) -> "PopulationAnalysis":
    """Load one run or several for an analysis report, with what the settings `analysis` name.

    The arguments are those of `open_project`.
    """
    from pkvpc.analyses.population import load_population_analysis

    analysis = load_population_analysis(
        _run_paths(runs), base=base, final=final, **_load_options(data, config, settings)
    )
    kernel.set_default_settings(analysis.settings)
    return analysis


def _run_paths(runs: Sequence[object] | str) -> list[Path]:
    given = runs if isinstance(runs, Sequence) and not isinstance(runs, str) else [runs]
    return list(filter(None, (parameter_path("runs", each) for each in given)))


def _load_options(data: object, config: object, settings: object) -> dict[str, Any]:
    paths = {"data": parameter_path("data", data), "config": parameter_path("config", config)}
    return {"software": _software_versions(), "settings": settings, **paths}


def _software_versions() -> dict[str, str]:
    """Quarto's version for the report's list of software, if Quarto is installed."""
    return {"Quarto": quarto.version} if (quarto := find_quarto()) else {}


def open_analysis(*, settings: Mapping[str, Any] | None = None, **paths: object) -> Analysis:
    """Load one run, or a pair of observation and simulation files, for a report template.

    `paths` may hold `run`, `data`, `obs`, `sim` and `config`, as for `pkvpc.report`. `settings`
    overrides the settings files.
    """
    run, data, obs, sim, config = (
        parameter_path(name, paths.get(name)) for name in ("run", "data", "obs", "sim", "config")
    )
    if run:
        loaded = load(run, data=data, config=config, settings=settings)
        kernel.set_default_settings(loaded.settings)
        return Analysis(
            loaded, obs, sim, loaded.settings, loaded.settings_files, _software_versions()
        )
    if not (obs and sim):
        raise SettingsError(
            "There is nothing to report on.",
            remedy="Give `-P run:PATH`, or for the vpc template `-P obs:FILE -P sim:FILE`.",
        )
    effective = load_settings(obs.parent, config=config, overrides=settings)
    kernel.set_default_settings(effective)
    return Analysis(
        None, obs, sim, effective, settings_files(obs.parent, config), _software_versions()
    )


def open_data(
    run: object,
    *,
    data: object = None,
    items: Mapping[str, str] | str | None = None,
    nominal: object = None,
    config: object = None,
    settings: Mapping[str, Any] | None = None,
) -> "DataReview":
    """Load a CSV file, or the data set of a control stream, for a report on the data alone.

    The arguments are those of `pkvpc.check_data`.
    """
    from pkvpc.analyses.data_review import DataReview
    from pkvpc.run.data_only import load_data

    if not (source := parameter_path("run", run)):
        raise SettingsError("There is nothing to report on.", remedy="Give `-P run:FILE`.")
    paths = {"data": parameter_path("data", data), "config": parameter_path("config", config)}
    loaded = load_data(source, items=items, settings=settings, **paths)
    kernel.set_default_settings(loaded.settings)
    # The codes that stand for a table's words, such as its IDs, are no settings of the user's.
    given = load_settings(
        loaded.files.folder, run=loaded.name, config=loaded.config, overrides=settings
    )
    files, column = loaded.settings_files, str(nominal) if nominal else None
    return DataReview(None, None, None, given, files, _software_versions(), loaded, column)


def parameter_path(name: str, value: object) -> Path | None:
    """Convert the value of the template parameter `name` to a path, or None if it is not set.

    Quarto runs cells in the template's folder, so under Quarto a relative path is taken from the
    folder in which the user gave the command.
    """
    if value is None:
        return None
    if not isinstance(value, str | Path):
        raise SettingsError(
            f"Quarto read `{name}` as the value {value!r}, not as a path.",
            remedy=f"Start the path with `./`, as in `-P {name}:./001`.",
        )
    return Path(os.environ.get("PWD", "") if "QUARTO_DOCUMENT_PATH" in os.environ else "", value)


def open_study(
    kind: str, *, protocol: object, changes: Mapping[str, Any], store: object = None, **how: Any
) -> tuple[Analysis, Any]:
    """Simulate a trial file or a scenario file, for a report template.

    Returns the analysis to report on, and the result of `pkvpc.trial` or `pkvpc.scenarios`.

    Parameters
    ----------
    kind
        ``"trial"``, or else the file holds scenarios.
    protocol
        The path of the YAML file.
    changes
        Values that override those in the file, by dotted key.
    store
        The folder in which finished trials are saved, so that they are not simulated again.
    **how
        The arguments of `open_analysis`.
    """
    from pkvpc.analyses.simulated_study import StudyAnalysis
    from pkvpc.settings.trial import Scenarios, Trial
    from pkvpc.simulation.trials.protocol import read_protocol
    from pkvpc.simulation.trials.scenarios import scenarios
    from pkvpc.simulation.trials.trial import trial

    if not (path := parameter_path("protocol", protocol)):
        remedy = "Give it with `-P protocol=FILE`, or run `pkvpc trial FILE`."
        raise SettingsError(f"The template needs a {kind} file.", remedy=remedy)
    given = read_protocol(Trial if kind == "trial" else Scenarios, path, changes)
    for name in ("run", "data"):
        how[name] = how.get(name) or given.path(getattr(given.study, name))
    opened = open_analysis(**how)
    result = (
        trial(path, opened.run, changes=changes, output=parameter_path("store", store))
        if kind == "trial"
        else scenarios(path, opened.run, changes=changes)
    )
    settings = opened.settings.model_copy(update={"title": given.study.title})
    return StudyAnalysis(**{**vars(opened), "settings": settings}, result=result), result


def open_responses(
    responses: object,
    options: Mapping[str, object],
    *,
    settings: Mapping[str, object] | None = None,
    **paths: object,
) -> tuple[Analysis, "ExposureResponse"]:
    """Analyse a file of responses against a run's exposures, for a report template.

    Returns the analysis to report on, and the result. `options` are the arguments of
    `pkvpc.exposure_response`, and the others are those of `open_analysis`. If no model can be
    estimated, the report has the observed responses and the reason.
    """
    from pkvpc.analyses.responses import ResponseAnalysis
    from pkvpc.response.api import analyse
    from pkvpc.settings.response import ResponseOptions

    file, chosen = parameter_path("responses", responses), validate(ResponseOptions, options)
    if not (file and paths.get("run")):
        remedy = "Give `-P run:PATH -P responses:FILE`, or run `pkvpc exposure-response RUN FILE`."
        raise SettingsError("The template needs a run and a file of responses.", remedy=remedy)
    opened = open_analysis(settings=settings, **paths)
    assert opened.run
    result = analyse(opened.run, file, chosen)
    return ResponseAnalysis(**vars(opened), result=result), result
