"""Gather the files of a run, and of the simulations, bootstraps and searches made from it."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from pkvpc.errors import REFUSALS, InputError, finding_of
from pkvpc.estimation.fitting.file_names import FileMention, file_mentions
from pkvpc.formatting import capitalised, listed, sentences
from pkvpc.nonmem.dataset import read_dataset
from pkvpc.nonmem.dataset.spec import data_name
from pkvpc.nonmem.psn import VpcFolder, read_vpc_folder
from pkvpc.nonmem.tables import TableSource
from pkvpc.nonmem.written.raw import SUFFIXES
from pkvpc.run.case_deletions import CaseDeletions
from pkvpc.run.files import find_data, find_output
from pkvpc.run.folders import Folder, entry
from pkvpc.run.profiles import Profiles
from pkvpc.run.resamples import Resamples
from pkvpc.run.run import Run, load
from pkvpc.run.searches import CovariateSearch
from pkvpc.run.simulations import find_simulations
from pkvpc.submission.data_files import DataFiles
from pkvpc.submission.datasets import Reading
from pkvpc.submission.staging import Editor, StagedFile, Staging, unpacked_name
from pkvpc.submission.streams import NOWHERE, base_name, edited_stream
from pkvpc.text import read_text

_RAW_OUTPUT = {
    ".ext": "Estimates by iteration",
    ".phi": "Individual ETAs and OFVs",
    ".phm": "Individual ETAs by subpopulation",
    ".shk": "Shrinkage",
    ".cov": "Covariance matrix of the estimates",
    ".cor": "Correlation matrix of the estimates",
    ".coi": "Inverse covariance matrix of the estimates",
    ".grd": "Gradients",
}
# What goes with the file that the report reads: summaries, and what tells PsN's tools apart.
_BESIDE_RESULTS = {
    "summary.csv": "Summary",
    "samples.csv": "Estimates of each sample",
    "subjects.csv": "Subjects of each sample",
    "iterations.csv": "Iterations",
    "points.csv": "Estimates of each fit",
    "cases.csv": "Estimates without each case",
    "parameters.csv": "Summary",
    "steps.csv": "Tests",
    "command.txt": "Command",
    "*.scm": "Configuration",
    "*_results.csv": "Summary",
    "bootstraplog.csv": "Log",
    "included_individuals1.csv": "Subjects of each sample",
    "summary_iterations.csv": "Iterations",
    "raw_results_sir_iteration*.csv": "Samples of an earlier iteration",
    "llplog.csv": "Log",
    "skipped_individuals1.csv": "Subjects of each case",
}


@dataclass(eq=False)
class AnalysisStep:
    """A step of the analysis, for the reviewer's guide. `inputs` and `outputs` are file names."""

    title: str
    program: str
    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    psn_version: str = ""


@dataclass(eq=False)
class PackedRun:
    """A run's `folder` and `place` in the working folder, the place of its data, and its step."""

    folder: str
    place: str
    data: str
    step: AnalysisStep


def require_consistent(run: Run) -> None:
    """Refuse a run whose files do not belong together, or that has no data set."""
    if run.conflict:
        raise run.conflict
    if run.chains:
        raise InputError(
            f"The chains of {run.title} cannot be packaged as one run.",
            remedy="Package each chain, by its own folder or control stream.",
            file=run.files.control or run.files.listing,
        )
    if run.mismatches:
        raise InputError(
            sentences(
                f"The files of {run.title} do not belong together.",
                *map(finding_of, run.mismatches),
            ),
            remedy="Restore the files of that run, move those of another away, or run it again.",
            file=run.files.control or run.files.listing,
        )
    run.dataset  # noqa: B018 (raises if it is missing)


@dataclass
class RunFilesCollector:
    """Adds runs and what was made from them to a package. `notes` are for the reviewer."""

    staging: Staging
    data: DataFiles
    notes: list[str] = field(default_factory=list)

    def add_run(self, run: Run, title: str, *, folder: str | None = None) -> PackedRun:
        """Add a run's control stream, data, listing and output, in a folder of its own."""
        folder = folder or self.staging.folder(run.title)
        version = run.listing.version if run.listing else ""
        step = AnalysisStep(title, f"{run.made_by} {version}".strip())
        paths = self._data(run, step)
        editor = self._editor(run.control.file, paths)

        def new(path: Path | str, description: str) -> StagedFile:
            name = unpacked_name(path)
            if Path(name).stem == "psn":  # as in the folder NM_run1, which the copy is not in
                name = run.name + Path(name).suffix
            wanted = name if run.name.lower() in name.lower() else f"{run.name}-{name}"
            about = f"{description}, {run.title}"
            return self.staging.new(wanted, about, places=[f"{folder}/{name}"])

        if run.files.control:
            control = new(run.files.control, "Control stream")
            self.staging.edited(run.files.control, control, editor)
        else:
            control = new(f"{run.name}.mod", "Control stream, from the listing")
            self.staging.written(run.control.text, control, editor)
        step.inputs.insert(0, control.short)
        if run.files.listing:
            # If the listing names another data file than the control stream, that stays visible.
            data = {} if "data file name" in run.streams.edited else paths
            listing = new(run.files.listing, "Listing")
            self.staging.edited(
                run.files.listing, listing, self._editor(run.control.file, data, is_listing=True)
            )
            step.outputs.append(listing.short)
        for path, description in dict(_outputs(run)).items():
            if not self.staging.at(f"{folder}/{unpacked_name(path)}"):
                step.outputs.append(
                    self.staging.copy(TableSource(path), new(path, description)).short
                )
        for path in _further_inputs(run):
            if not (file := self.staging.at(f"{folder}/{path.name}")):
                is_included = path in run.control.included
                file = self.staging.edited(
                    path,
                    new(path, "Further input"),
                    editor if is_included else self.staging.as_program,
                )
            step.inputs += [file.short] if file.short not in step.outputs else []
        self._note_gaps(run)
        own = paths[base_name(data_name(run.data_problem) or "")].removeprefix("../")
        return PackedRun(folder, control.places[0], own, step)

    def add_simulations(self, run: Run, packed: PackedRun) -> AnalysisStep | None:
        """Add the simulations by NONMEM or PsN that the run's predictive checks use, if any."""
        if run.settings.simulation.source == "engine":
            return None
        try:
            table = find_simulations(run).replicates.sources[0].path
        except REFUSALS:
            return None
        if self.staging.at(f"{packed.folder}/{unpacked_name(table)}"):  # a problem of the run
            return None
        title = f"Simulations for the predictive checks of {run.title}"
        for folder in dict.fromkeys(run.files.folders):
            for control in Folder(folder).controls():
                with suppress(*REFUSALS):
                    other = load(control, data=run.dataset.file)
                    if other.simulates and table in dict(_outputs(other)):
                        return self.add_run(other, title, folder=packed.folder).step
        psn = table.parent.parent if table.parent.name == "m1" else table.parent
        return self.add_given_simulations(psn, run, packed, f"{packed.folder}/{psn.name}")

    def add_given_simulations(
        self, path: Path, run: Run, packed: PackedRun, place: str
    ) -> AnalysisStep:
        """Add a table of simulations, or the folder of a PsN vpc, at a `place`."""
        title = f"Simulations for the predictive checks of {run.title}"
        psn: VpcFolder | None = read_vpc_folder(path)
        step = AnalysisStep(title, "PsN and NONMEM" if psn else "NONMEM", packed.step.inputs[:2])

        def new(source: TableSource, description: str) -> StagedFile:
            name = unpacked_name(source.location)
            at = f"{place}/m1/{name}" if psn else place
            return self.staging.new(
                f"{run.name}-{name}", f"{description}, {run.title}", places=[at]
            )

        if psn:
            folder = path.parent if path.name in ("m1", "m1.zip") else path
            step.psn_version = _psn_version(folder)
            if command := entry(folder, "command.txt"):
                file = self.staging.new(f"{run.name}-vpc-command.txt", f"Command, {run.title}")
                step.inputs.append(self.staging.edited(command, file).short)
            names = (data_name(each) for control in psn.controls() for each in control.problems)
            data = "../" * (place.count("/") + 2) + packed.data
            editor = self._editor(path, {base_name(name): data for name in names if name})
            for model in psn.models:
                file = self.staging.edited(model, new(model, "Simulation model"), editor)
                step.inputs.append(file.short)
        tables = dict.fromkeys(psn.tables if psn else [TableSource(path)], "Simulation table")
        tables |= {psn.original: "Observations for the VPC"} if psn and psn.original else {}
        step.outputs += [self.staging.copy(each, new(each, tables[each])).short for each in tables]
        if not (psn and psn.models):
            self.notes.append(
                f"The simulations in {step.outputs[0]} were supplied as a table. The control "
                "stream that made them was not identified."
            )
        return step

    def add_results(
        self, found: Resamples | Profiles | CaseDeletions | CovariateSearch, inputs: list[str]
    ) -> tuple[str, AnalysisStep]:
        """Add a bootstrap, a search or other refits. Returns their folder, and their step."""
        assert found.file
        kind = "covariate search" if isinstance(found, CovariateSearch) else found.kind
        folder = self.staging.folder(kind)
        step = AnalysisStep(capitalised(kind), found.made_by, inputs)
        if isinstance(found, Resamples):
            seed = "" if found.seed is None else f", seed {found.seed}"
            strata = f", stratified by {listed(found.stratify)}" if found.stratify else ""
            step.title += f" ({found.requested:,} samples{strata}{seed})"
        source = found.file.parent
        step.psn_version = _psn_version(source)
        patterns = dict(_BESIDE_RESULTS)
        if found.made_by == "PsN" and not entry(source, "command.txt"):
            patterns["version_and_option_info.txt"] = "Options"
        beside = {p: what for name, what in patterns.items() for p in sorted(source.glob(name))}
        for path, what in ({found.file: "Results"} | beside).items():
            wanted = path.name if path.name.startswith(folder[:3]) else f"{folder}-{path.name}"
            about = f"{what}, {kind}"
            file = self.staging.new(wanted, about, places=[f"{folder}/{path.name}"])
            step.outputs.append(self.staging.edited(path, file, self.staging.as_program).short)
        return folder, step

    def _data(self, run: Run, step: AnalysisStep) -> dict[str, str]:
        """Add the data of each problem, and return the new path by the name in ``$DATA``."""
        paths, problems = dict[str, str](), run.control.problems
        written = {base_name(each.name) for each in file_mentions(run.control) if not each.is_input}
        for problem in (each for each in problems if data_name(each)):
            name = data_name(problem) or ""
            is_reported = name == data_name(run.data_problem)
            path = run.dataset.file if is_reported else find_data(name, run.files)
            if not is_reported and base_name(name) in written:
                continue  # an earlier problem's table
            if path is None:
                self.notes.append(
                    f"The data set of problem {problem.number} of {run.title}, {base_name(name)}, "
                    "was not available. The report does not use that problem."
                )
                continue
            dataset = (
                run.dataset
                if problem.number == run.data_problem.number
                else read_dataset(path, problem, problems[: problem.number - 1])
            )
            found = self.data.add_reading(Reading(run, dataset))
            paths |= {base_name(n): f"../{found.place}" for n in run.streams.data_names(problem)}
            step.inputs += [found.copy.short] if found.copy.short not in step.inputs else []
        return paths

    def _editor(self, file: Path, data: Mapping[str, str], *, is_listing: bool = False) -> Editor:
        privacy = self.staging.privacy
        return partial(edited_stream, file=file, is_listing=is_listing, data=data, privacy=privacy)

    def _note_gaps(self, run: Run) -> None:
        title = capitalised(run.title) if run.title != run.name else run.name
        if run.fit.status not in ("finished", "simulation"):
            self.notes.append(f"{title} has no final estimates (status: {run.fit.status}).")
        if run.streams.edited:
            self.notes.append(f"{title}: {run.streams.note}")
        absent = dict.fromkeys(
            base_name(each.name)
            for each in _mentions(run)
            if (each.is_input or each.record.name == "TABLE") and not _found(each, run)
        )
        if absent:
            self.notes.append(f"{title} names files that were not available: {listed(absent)}.")


def _psn_version(folder: Path) -> str:
    """The version that PsN noted in a folder of its results, or else ""."""
    file = entry(folder, "version_and_option_info.txt")
    found = re.match(r"PsN version: *([\w.-]+)", read_text(file)) if file else None
    return found[1] if found else ""


def _mentions(run: Run) -> list[FileMention]:
    """The places where the control stream names a file, other than data and NONMEM's own."""
    return [
        each
        for each in file_mentions(run.control)
        if each.record.name != "DATA" and each.name != NOWHERE
        if "nonmem_reserved" not in each.name.lower()
    ]


def _found(mention: FileMention, run: Run) -> Path | None:
    return (find_data if mention.is_input else find_output)(mention.name, run.files)


def _outputs(run: Run) -> Iterator[tuple[Path, str]]:
    """Yield each file that the run wrote, with what it holds. Binary MSF files are left out."""
    for path in (*map(run.files.output, (*SUFFIXES, ".grd")), *run.fit.used):
        if path and path != run.files.listing:
            yield path, _RAW_OUTPUT.get(path.suffix.lower(), "Raw output")
    for each in _mentions(run):
        is_text = not each.is_input and each.option.means("FILE")
        if is_text and (path := _found(each, run)) and path not in run.fit.used:
            yield path, "Table" if each.record.name == "TABLE" else "Raw output"


def _further_inputs(run: Run) -> list[Path]:
    """List the files that the run read besides its data, and bbr's record of the run."""
    named = [_found(each, run) for each in _mentions(run) if each.is_input]
    records = [entry(at, f"{run.name}.yaml") for at in (run.files.folder, run.files.folder.parent)]
    return list(dict.fromkeys(filter(None, [*run.control.included, *named, *records])))
