"""The main job: a run and a template in, a folder of documents out."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pkvpc.errors import InputError, SettingsError, suggest
from pkvpc.resources import EXAMPLES, TEMPLATES

if TYPE_CHECKING:
    from pkvpc.evaluation.analysis import Analysis
    from pkvpc.run.run import Run

DEFAULT_FORMATS = ("html", "pdf")
DEMO = EXAMPLES / "two_cohort"
DEMO_FOLDER = "pkvpc-demo"


def report(
    run: "Run | Path | str | None" = None,
    *,
    template: Path | str = "evaluation",
    to: Sequence[str] | str = DEFAULT_FORMATS,
    output: Path | str | None = None,
    data: Path | str | None = None,
    obs: Path | str | None = None,
    sim: Path | str | None = None,
    config: Path | str | None = None,
    settings: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    force: bool = False,
) -> tuple[Path, ...]:
    """Render the report of a run, and give the path of the document in each format.

    Parameters
    ----------
    run
        A run folder, control stream or listing, or a loaded `Run`.
    template
        ``"evaluation"``, ``"vpc"``, or the path of a ``.qmd`` file of your own.
    to
        Any of ``"html"``, ``"pdf"`` and ``"docx"``.
    output
        The folder for the documents, ``figures/``, ``tables/`` and ``results.json``. By default
        it is ``<run>-<template>`` in the current folder.
    data, config, settings
        As for `pkvpc.load`. A key of `settings` may also be a parameter of the template.
    obs, sim
        Files of observations and simulations, as for `pkvpc.vpc`.
    jobs
        The number of processes; by default, one for each core.
    force
        Make the report anew, even if nothing that it was made from has changed.
    """
    from pkvpc.rendering.render import render, template_parameters
    from pkvpc.run.files import find_run
    from pkvpc.settings.load import load_settings

    source, overrides = find_template(template), dict(settings or {})
    if run is not None and not isinstance(run, Path | str):
        data, config = data or run.moved_data, config or run.config
        overrides = {**run.overrides, **overrides}
        run = run.files.control or run.files.listing
    if run is None and not (obs and sim):
        raise SettingsError(
            "There is nothing to report on.", remedy="Give a run, or both `obs` and `sim`."
        )
    given = {"run": run, "data": data, "obs": obs, "sim": sim, "config": config}
    parameters: dict[str, object] = {name: Path(path) for name, path in given.items() if path}
    declared = template_parameters(source)
    own = set(declared) - {*given, "settings"}
    parameters |= {name: overrides.pop(name) for name in own & set(overrides)}
    if overrides and "settings" in declared:
        parameters["settings"] = overrides
    # Mistakes in the run's name or the settings are found before any process is started.
    files = find_run(run) if run else None
    name = files.name if files else Path(str(obs)).resolve().parent.name
    folder = files.folder if files else Path(str(obs)).parent
    named = Path(config) if config else None
    in_effect = load_settings(folder, run=name, config=named, overrides=overrides)
    stem = document_name(name, template)
    formats = [name.strip().lower() for name in (to.split(",") if isinstance(to, str) else to)]
    return render(
        source,
        parameters=parameters,
        formats=formats,  # type: ignore[arg-type]
        output=Path(output or stem),
        stem=stem,
        settings=in_effect,
        run=name,
        jobs=jobs,
        force=force,
    )


def demo(
    output: Path | str = DEMO_FOLDER, *, to: Sequence[str] | str = DEFAULT_FORMATS
) -> tuple[Path, ...]:
    """Render the VPC report of the embedded two-cohort study."""
    return report(
        obs=DEMO / "obs.csv", sim=DEMO / "sim.csv.gz", template="vpc", to=to, output=output
    )


def open_analysis(*, settings: Mapping[str, Any] | None = None, **paths: object) -> "Analysis":
    """Load what a template's parameters name: any of `run`, `data`, `obs`, `sim` and `config`."""
    from pkvpc.evaluation.analysis import Analysis
    from pkvpc.rendering import kernel
    from pkvpc.rendering.quarto import find_quarto
    from pkvpc.run.run import load
    from pkvpc.settings.load import load_settings, settings_files

    run, data, obs, sim, config = (
        _parameter_path(name, paths.get(name)) for name in ("run", "data", "obs", "sim", "config")
    )
    quarto = find_quarto()
    tools = {"Quarto": quarto.version} if quarto else {}
    if run:
        loaded = load(run, data=data, config=config, settings=settings)
        kernel.settings = kernel.settings or loaded.settings  # under plain Quarto
        return Analysis(loaded, obs, sim, loaded.settings, loaded.settings_files, tools)
    if not (obs and sim):
        raise SettingsError(
            "There is nothing to report on.",
            remedy="Give `-P run:PATH`, or for the vpc template `-P obs:FILE -P sim:FILE`.",
        )
    own = load_settings(obs.parent, config=config, overrides=settings)
    kernel.settings = kernel.settings or own
    return Analysis(None, obs, sim, own, settings_files(obs.parent, config), tools)


def _parameter_path(name: str, value: object) -> Path | None:
    """A template's parameter as a path. Quarto runs cells away from the folder it started in."""
    if value is None:
        return None
    if not isinstance(value, str | Path):
        raise SettingsError(
            f"Quarto read `{name}` as the value {value!r}, not as a path.",
            remedy=f"Start the path with `./`, as in `-P {name}:./001`.",
        )
    return Path(os.environ.get("PWD", "") if "QUARTO_DOCUMENT_PATH" in os.environ else "", value)


def document_name(run: str, template: Path | str) -> str:
    """The stem of a report's files, in lower case and without spaces as a submission needs it.

    >>> document_name("Run 12", "evaluation")
    'run-12-evaluation'
    """
    return re.sub(r"[^\w.]+", "-", f"{run}-{Path(template).stem}".lower()).strip("-.")


def find_template(template: Path | str) -> Path:
    """The file of a template, from its name or its path."""
    names = {path.stem: path for path in sorted(TEMPLATES.glob("*.qmd"))}
    if isinstance(template, str) and template in names:
        return names[template]
    path = Path(template)
    if path.suffix != ".qmd":
        remedy = f"{suggest(str(template), names)} A template of your own is a .qmd file."
        raise SettingsError(f"There is no template `{template}`.", remedy=remedy)
    if not path.is_file():
        raise InputError("There is no such template.", remedy="Check the path of -t.", file=path)
    return path
