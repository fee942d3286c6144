"""Gather all that a report is made from, and note the steps that lead to it."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from typing import Any

from pkvpc.analyses.population import PopulationAnalysis, load_population_analysis
from pkvpc.errors import REFUSALS, InputError, SettingsError
from pkvpc.formatting import slug
from pkvpc.rendering.analyst_text import pictures_in, text_files
from pkvpc.rendering.publish import assets
from pkvpc.rendering.revisions import CHANGES
from pkvpc.rendering.template import Template
from pkvpc.reporting.subject import FILE_PARAMETERS, ReportSubject
from pkvpc.resources import TEMPLATES
from pkvpc.run.case_deletions import CaseDeletions, find_case_deletions
from pkvpc.run.profiles import Profiles, find_profiles
from pkvpc.run.resamples import Resamples, find_resamples
from pkvpc.run.run import Run, load
from pkvpc.run.searches import CovariateSearch, find_searches
from pkvpc.settings.specification import read_specification
from pkvpc.simulation.trials.protocol import StudyProtocol
from pkvpc.submission.contents import SETTINGS, PackedReport
from pkvpc.submission.data_files import DataFiles
from pkvpc.submission.privacy import Edit
from pkvpc.submission.run_files import (
    AnalysisStep,
    PackedRun,
    RunFilesCollector,
    require_consistent,
)
from pkvpc.submission.settings_file import LEFT_OUT, settings_text, settings_values
from pkvpc.submission.staging import StagedFile, Staging
from pkvpc.submission.streams import FILE_NAME
from pkvpc.version import __version__

PKVPC = f"pkvpc {__version__}"


@dataclass(frozen=True, eq=False)
class ReportSources:
    """A report's `subject` and runs. `project` is known if its template takes several runs."""

    subject: ReportSubject
    runs: tuple[Run, ...]
    final: Run
    project: PopulationAnalysis | None


def load_sources(template: Template, subject: ReportSubject) -> ReportSources:
    """Load a report's runs as its template will, and refuse any that cannot be packaged."""
    given: dict[str, Any] = {**template.defaults, **subject.parameters}
    if {"protocol", "responses"} & set(given) or not (given.get("runs") or given.get("run")):
        raise SettingsError(
            "A package goes with the report of one run or of several.",
            remedy="Give the runs. Simulations and exposure-response go with `-t analysis`.",
            file=template.path,
        )
    options = {name: subject.parameters.get(name) for name in ("data", "config", "settings")}
    if "runs" in given:
        pair = {name: given.get(name) for name in ("base", "final")}
        project = load_population_analysis(given["runs"], software={}, **pair, **options)
        if project.unread:
            raise project.unread[0]
        sources = ReportSources(subject, project.runs, project.final, project)
    else:
        run = load(given["run"], **options)  # type: ignore[arg-type]
        sources = ReportSources(subject, (run,), run, None)
    for run in sources.runs:
        require_consistent(run)
    return sources


@dataclass(eq=False)
class CollectedReport:
    """A report's `recipe`, and the `steps` that it draws on by their part in it."""

    recipe: PackedReport
    step: AnalysisStep
    steps: dict[str, list[AnalysisStep]]
    data: str


@dataclass
class Collection:
    """Adds reports to a package, with the runs, results, text and settings behind them."""

    staging: Staging
    template: Template
    data: DataFiles = field(init=False)
    collector: RunFilesCollector = field(init=False)
    steps: list[AnalysisStep] = field(default_factory=list)
    _places: dict[Path, str] = field(default_factory=dict)
    _settings: dict[str, dict[str, Any]] = field(default_factory=dict)
    _left_out: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.data = DataFiles(self.staging)
        self.collector = RunFilesCollector(self.staging, self.data)

    def add_report(self, sources: ReportSources) -> CollectedReport:
        """Add a report's inputs."""
        final, project, parameters = sources.final, sources.project, sources.subject.parameters
        packed = {run: self._add_run(run, sources) for run in sources.runs}
        base = project.base if project else final
        steps = {"runs": [each.step for each in packed.values()]}
        steps |= {"final": [packed[final].step], "base": [packed[base].step]}
        folders = self._add_refits(sources, packed, steps)
        paths: dict[Any, str] = {"data": packed[final].data} if "data" in parameters else {}
        sim, found = parameters.get("sim"), list[AnalysisStep]()
        if isinstance(sim, Path) and (own := self.staging.copy_of(sim)):
            paths["sim"] = own.places[0]  # a table of one of the runs
        elif isinstance(sim, Path):
            paths["sim"] = f"{self.staging.folder('simulated')}/table"
            found = [self.collector.add_given_simulations(sim, final, packed[final], paths["sim"])]
        else:
            made = (
                self.collector.add_simulations(r, packed[r]) for r in dict.fromkeys([base, final])
            )
            found = list(filter(None, made))
        steps["vpc"] = found
        self.steps += found
        if project and self.template.is_analysis_report:
            self._add_applications(project, packed[final], steps)
        for run in sources.runs:
            self._settings[run.name] = {}
        texts = self._add_text(sources)
        for run in sources.runs:
            self._add_settings(run, folders.get(run, {}))
        template = self._add_template()
        is_own = self.template.path.parent != TEMPLATES
        shared = (*FILE_PARAMETERS, "run", "runs", "settings")
        recipe = PackedReport(
            name=f"{final.name}-{self.template.path.stem}",
            template=template.places[0] if is_own else self.template.path.stem,
            runs=[each.place for each in packed.values()],
            paths=paths,
            values=self.staging.privacy.cleaned(
                {key: value for key, value in parameters.items() if key not in shared}
            ),
        )
        inputs = [template.short, "settings-yml.txt", *(["the text files"] if texts else [])]
        step = AnalysisStep(
            f"Report {recipe.name}", PKVPC, [*inputs, "the files of the steps above"]
        )
        self.steps.append(step)
        data = next(f.name for f in self.data.files.values() if f.place == packed[final].data)
        return CollectedReport(recipe, step, steps, data.upper())

    def add_further(self, paths: Iterable[Path]) -> None:
        """Add files of the sponsor's choice. Those in the template's folder stay beside it."""
        for path in paths:
            if not path.is_file():
                raise InputError("There is no such file.", remedy="Check --include.", file=path)
            if not self.staging.at(place := self._beside_template(path)):
                file = self.staging.new(path.name, "Further file of the sponsor's", places=[place])
                self.staging.edited(path, file, self.staging.as_program)

    def write_settings(self) -> None:
        """Write the settings of all the runs that were added."""
        about = "All settings in force, gathered from the settings files and the command"
        file = self.staging.new(SETTINGS, about, places=[SETTINGS])
        file.edits += [
            Edit(0, "Setting", f"{key} is left out: {LEFT_OUT[key]}")
            for key in sorted(self._left_out)
        ]
        self.staging.written(settings_text(self._settings), file)

    def _add_run(self, run: Run, sources: ReportSources) -> PackedRun:
        if run.name in self._settings or [r.name for r in sources.runs].count(run.name) > 1:
            raise InputError(
                f"Two runs are called {run.name}, and a reviewer could not tell them apart.",
                remedy="Rename one, or package them separately.",
                file=run.files.control or run.files.listing,
            )
        project, part = sources.project, ""
        if project:
            part = "key run" if run in project.key_runs else "in the run log"
            part = {project.base: "base model", project.final: "final model"}.get(run, part)
        kind = "Simulation" if run.fit.status == "simulation" else "Fit"
        title = f"{kind} of {run.title}{f' ({part})' if part else ''}"
        packed = self.collector.add_run(run, title)
        self.steps.append(packed.step)
        return packed

    def _add_refits(
        self,
        sources: ReportSources,
        packed: Mapping[Run, PackedRun],
        steps: dict[str, list[AnalysisStep]],
    ) -> dict[Run, dict[str, str]]:
        """Add the searches and bootstraps. Returns each run's folders of them, by their part."""
        found: list[tuple[Run, Resamples | Profiles | CaseDeletions | CovariateSearch]] = []
        for search in sources.project.searches if sources.project else ():
            starts = (run for run in sources.runs if search.role(run) == "base")
            found.append((next(starts, sources.final), search))
        for run in sources.runs:
            with suppress(*REFUSALS):
                found += [(run, each) for each in find_searches(run)[0]]
            with suppress(*REFUSALS):
                found += [(run, each) for each in find_resamples(run).results]
                others = (find_profiles(run)[0], find_case_deletions(run)[0])
                found += [(run, each) for each in others if each]
        folders: dict[Run, dict[str, str]] = {}
        for run, each in found:
            assert each.file
            part = "search" if isinstance(each, CovariateSearch) else each.kind
            if (file := each.file.resolve()) not in self._places:
                is_start = not isinstance(each, CovariateSearch) or each.role(run) == "base"
                inputs = packed[run].step.inputs if is_start else packed[run].step.inputs[1:]
                folder, step = self.collector.add_results(each, inputs)
                step.title += f", from {run.title}" if is_start else ""
                self._places[file] = self._places[file.parent] = folder
                is_shown = part == "search" or run is sources.final
                steps.setdefault("bootstrap" if part == "SIR" else part, []).extend(
                    [step] * is_shown
                )
                # A search comes before the runs that were built on its result.
                after = self.steps.index(packed[run].step) + 1 if is_start else len(self.steps)
                self.steps.insert(after, step)
            folders.setdefault(run, {})[part] = self._places[file]
        return folders

    def _add_applications(
        self, project: PopulationAnalysis, final: PackedRun, steps: dict[str, list[AnalysisStep]]
    ) -> None:
        """Add the simulations and the exposure-response analyses of an analysis report."""
        model = f"the files of {project.final.title}"
        for name, protocol in project.protocols.items():
            inputs = [*self._add_protocol(name, protocol, project, final), model]
            title = f"Simulation “{name}” (seed {protocol.study.seed}), as part of the report"
            steps[f"simulation-{slug(name).lower()}"] = [AnalysisStep(title, PKVPC, inputs)]
            self.steps += steps[f"simulation-{slug(name).lower()}"]
        for name, each in project.settings.analysis.exposure_response.items():
            keys = (each.id.upper(), each.response.upper())
            found = self.data.add_table(
                each.responses, f"Responses: {name}", keys, project.settings
            )
            self._places[each.responses] = found.place
            title = f"Exposure-response “{name}”, as part of the report"
            self.steps.append(AnalysisStep(title, PKVPC, [found.copy.short, model]))
            steps.setdefault("response", []).append(self.steps[-1])

    def _add_protocol(
        self, name: str, protocol: StudyProtocol[Any], project: PopulationAnalysis, final: PackedRun
    ) -> list[str]:
        """Add a scenario or trial file with the tables that it names, and return their names."""
        study, source, inputs = protocol.study, protocol.source, []
        assert source.file
        moved = {study.run: final.place, study.data: final.data}
        for key, path in study.files:
            is_growth = key.endswith("growth")
            label = f"{'Growth table' if is_growth else 'Population'} of simulation {name}"
            keys = ("L", "M", "S") if is_growth else ("ID",)
            found = self.data.add_table(source.file.parent / path, label, keys, project.settings)
            moved[path] = found.place
            inputs.append(found.copy.short)

        def editor(text: str) -> tuple[str, list[Edit]]:
            lines, edits = text.split("\n"), list[Edit]()
            for keys, line in source.lines.items():
                value = reduce(_part, keys, source.values)
                if isinstance(value, str) and Path(value) in moved and keys[-1] != "title":
                    before, found, after = lines[line - 1].rpartition(value)
                    if found:
                        lines[line - 1] = f"{before}../{moved[Path(value)]}{after}"
                        edits.append(Edit(line, FILE_NAME, lines[line - 1].strip()))
            text, private = self.staging.privacy.edited("\n".join(lines))
            return text, [*edits, *private]

        self._places[source.file] = place = f"simulations/{slug(name).lower()}.yml"
        file = self.staging.new(
            f"simulation-{name}.yml", f"Design of simulation {name}", places=[place]
        )
        return [self.staging.edited(source.file, file, editor).short, *inputs]

    def _add_text(self, sources: ReportSources) -> list[StagedFile]:
        """Add the analyst's text that is in the report, and the other files that settings name."""
        settings, added = sources.subject.settings, []
        if folder := settings.text:
            if folder not in self._places:
                taken = "text" in self._places.values()
                self._places[folder] = self.staging.folder("text") if taken else "text"
            texts = text_files(folder, sources.subject.name, only=self.template.text_folder)
            if settings.previous:  # the appendix for this text goes with that setting
                texts.pop(CHANGES, None)
            for path in (*texts.values(), *pictures_in(texts.values())):
                if (normal := Path(os.path.normpath(path))).is_relative_to(folder):
                    place = f"{self._places[folder]}/{normal.relative_to(folder).as_posix()}"
                    about = (
                        "The analyst's text" if path in texts.values() else "A picture in the text"
                    )
                    added.append(self._add_file(path, place, about, wanted=f"text-{path.name}"))
            if not added:
                del self._places[folder]
        further = {
            "Bibliography": settings.bibliography,
            "Citation style": [settings.csl],
            "Logo": [settings.logo],
            "Data specification": read_specification(settings.specification).files,
        }
        for about, paths in further.items():
            for path in (each for each in paths if each and each not in self._places):
                self._places[path] = f"{self.staging.folder(about)}/{path.name}"
                self._add_file(path, self._places[path], about)
        return added

    def _add_settings(self, run: Run, folders: Mapping[str, str]) -> None:
        values = settings_values(run.settings, self._places)
        # These are paths from the run's folder.
        for group, key, part in (
            (values.get("bootstrap", {}), "folder", "bootstrap"),
            (values.get("sir", {}), "folder", "SIR"),
            (values.get("profile", {}), "folder", Profiles.kind),
            (values.get("influence", {}), "folder", CaseDeletions.kind),
            (values, "covariate_search", "search"),
        ):
            if group.pop(key, None) and part in folders:
                group[key] = f"../{folders[part]}"
        self._settings[run.name] = values
        self._left_out |= {key for key in LEFT_OUT if getattr(run.settings, key)}

    def _add_template(self) -> StagedFile:
        """Add the template. One of the sponsor's comes with its chapters, pictures and look."""
        template = self.template
        own = [path for path in assets(template) if not path.is_relative_to(TEMPLATES)]
        for path in (*template.included, *own):
            self._add_file(path, self._beside_template(path), "Part of the template")
        about = "Template of the report, with the code that makes its tables and figures"
        return self._add_file(template.path, self._beside_template(template.path), about)

    def _beside_template(self, path: Path) -> str:
        """The place of a file, such that the template finds it by the same relative path."""
        folder, path = self.template.path.resolve().parent, path.resolve()
        if folder not in self._places:
            self._places[folder] = self.staging.folder("template")
        if path.is_relative_to(folder):
            return f"{self._places[folder]}/{path.relative_to(folder).as_posix()}"
        return self._places.setdefault(path, f"{self.staging.folder('further')}/{path.name}")

    def _add_file(self, path: Path, place: str, about: str, *, wanted: str = "") -> StagedFile:
        return self.staging.at(place) or self.staging.edited(
            path, self.staging.new(wanted or path.name, about, places=[place])
        )


def _part(values: Any, key: str) -> Any:
    return values[int(key)] if isinstance(values, Sequence) else values[key]
