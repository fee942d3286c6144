"""Work out what a report is about, from its template and from what the user gave."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from pkvpc.errors import PkvpcError, SettingsError
from pkvpc.redaction import redact_error
from pkvpc.rendering.template import Template
from pkvpc.run.data_files import find_data_source, is_data_file
from pkvpc.settings.load import load_settings, merged
from pkvpc.settings.schema import Settings

FILE_PARAMETERS = ("data", "obs", "sim", "config")


@dataclass(frozen=True)
class ReportSubject:
    """The values for a template's parameters, and the name and settings of its main run."""

    parameters: Mapping[str, object]
    name: str
    settings: Settings

    @contextmanager
    def redacting(self) -> Iterator[None]:
        """Withhold subjects' data from an error's message, if the settings say so."""
        try:
            yield
        except PkvpcError as error:
            if self.settings.subject_level:
                raise
            raise redact_error(error) from None


def find_subject(
    template: Template, runs: Sequence[Path], files: Mapping[str, Path], values: Mapping[str, Any]
) -> ReportSubject:
    """Sort what the user gave into parameters and settings, and find the settings that apply.

    So a mistake in a run's name or in the settings is found before any process is started.

    Parameters
    ----------
    files
        The paths for any of the `FILE_PARAMETERS`.
    values
        Single settings, and values for the template's other parameters.
    """
    declared, defaults, folder = template.parameters, template.defaults, template.path.parent
    own = set(declared) - {*FILE_PARAMETERS, "run", "runs", "settings"}
    overrides = {key: value for key, value in values.items() if key not in own}
    overrides = merged(dict(defaults.get("settings") or {}), overrides)
    parameters: dict[str, Any] = {
        name: folder / defaults[name]
        for name in (*FILE_PARAMETERS, "protocol", "responses")
        if defaults.get(name)
    }
    parameters |= files
    parameters |= {key: _typed(values[key], defaults.get(key)) for key in sorted(own & {*values})}
    if "responses" in parameters:
        parameters["responses"] = Path(parameters["responses"])
    protocol_run = None
    if "protocol" in parameters:
        from pkvpc.simulation.trials.protocol import kind_of, read_protocol

        parameters["protocol"] = path = Path(parameters["protocol"])
        protocol = read_protocol(kind_of(path), path, parameters.get("changes", {}))
        protocol_run = protocol.path(protocol.study.run)
        # That a run's report was signed says nothing about a simulation from that run.
        overrides = merged({"status": protocol.study.status}, overrides)
    parameters |= {"settings": overrides} if overrides and "settings" in declared else {}
    named = defaults.get("runs") or defaults.get("run") or []
    runs = runs or [folder / each for each in ([named] if isinstance(named, str) else named)]
    if runs and "runs" in declared:
        from pkvpc.analyses.project import load_project

        known = ("base", "final", "data", "config")
        chosen = {name: parameters.get(name, defaults.get(name)) for name in known}
        project = load_project(runs, software={}, single=True, settings=overrides, **chosen)
        return ReportSubject({**parameters, "runs": runs}, project.final.name, project.settings)
    if runs[1:]:
        remedy = "Use `pkvpc.report_all`, or the `analysis` or `comparison` template."
        raise SettingsError("The template is for one run.", remedy=remedy)
    parameters |= {"run": runs[0]} if runs else {}
    name, folder = _name_and_folder(template, parameters, parameters.get("run") or protocol_run)
    settings = load_settings(folder, run=name, config=parameters.get("config"), overrides=overrides)
    return ReportSubject(parameters, name, settings)


def _typed(value: object, default: object) -> object:
    """Read text from a command line as YAML, if the parameter's default is not text or None."""
    if isinstance(value, str) and not isinstance(default, str | None):
        with suppress(yaml.YAMLError):
            return yaml.safe_load(value)
    return value


def _name_and_folder(
    template: Template, parameters: Mapping[str, Any], run: Path | None
) -> tuple[str, Path]:
    """Find the name of what a report is about, and the folder whose settings apply to it."""
    if run:
        if is_data_file(run) and "items" not in template.parameters:
            remedy = "Use the template `data`, or give a run."
            raise SettingsError("This is a table of data, not a run.", remedy=remedy, file=run)
        files = find_data_source(run)
        return files.name, files.folder
    if "obs" in parameters and "sim" in parameters:
        return parameters["obs"].resolve().parent.name, parameters["obs"].parent
    if "run" in template.parameters:
        raise SettingsError(
            "There is nothing to report on.",
            remedy="Give a run, to Quarto as `-P run:PATH`, or both `obs` and `sim`.",
        )
    return "", template.path.parent  # the template finds its own runs
