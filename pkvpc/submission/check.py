"""Check a package on any machine, and unpack it into a folder in which its programs run."""

import os
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from pkvpc.display import Result
from pkvpc.errors import InputError, PkvpcError, SettingsError, ToolError
from pkvpc.formatting import counted
from pkvpc.jobs.output import publish_folder
from pkvpc.jobs.scratch import scratch_folder
from pkvpc.rendering.dependencies import checksum
from pkvpc.submission import results, transport
from pkvpc.submission.contents import CONTENTS, Contents, PackedFile, read_contents
from pkvpc.version import __version__


@dataclass(frozen=True)
class PackageCheck(Result):
    """The result of `check_package`.

    Attributes
    ----------
    verified
        A sentence for each part of the check that passed.
    faults
        A sentence for each thing that is wrong. The check stops after the first part with any.
    """

    verified: tuple[str, ...]
    faults: tuple[str, ...]

    @property
    def notes(self) -> tuple[str, ...]:
        """All the sentences, with the faults marked."""
        return (*self.verified, *(f"Fault: {each}" for each in self.faults))

    @property
    def passed(self) -> bool:
        """Whether the package is whole, and gives the report's numbers."""
        return not self.faults


def check_package(folder: Path | str, *, run_template: bool = False) -> PackageCheck:
    """Check a package's checksums and transport files, and compute its report's numbers again.

    Parameters
    ----------
    run_template
        Allow the package's own template to run. It is Python code, so allow it only for a package
        that you trust. A template of pkvpc's is always taken from the installation.
    """
    study, contents = read_contents(Path(folder))
    own = [report.template for report in contents.reports if report.has_own_template]
    if own and not run_template:
        raise SettingsError(
            f"The report is made by the package's own template, {own[0]}, which is Python code.",
            remedy="If you trust the package, give --run-template.",
            file=Path(folder),
        )
    verified: list[str] = []
    for sentence, faults in _parts(study, contents):
        if faults:
            return PackageCheck(tuple(verified), tuple(faults))
        verified.append(sentence)
    return PackageCheck(tuple(verified), ())


def unpack(folder: Path, output: Path) -> None:
    """Write a package's programs and their inputs to `output`, under the names that they expect."""
    study, contents = read_contents(folder)
    if faults := _damage(study, contents):
        raise InputError(faults[0], remedy="Get a whole copy of the package.", file=folder)
    files = {place: study / each.name for each in contents.files for place in each.places}
    publish_folder(output, files, kind="unpacked package")


def lay_out(study: Path, files: Iterable[PackedFile], work: Path) -> None:
    """Copy the files to their places in the empty folder `work`, all with one age."""
    for each in files:
        for path in (work / place for place in each.places):
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(study / each.name, path)
            os.utime(path, (work.stat().st_atime,) * 2)


def transport_faults(study: Path, data_sets: Iterable[str]) -> list[str]:
    """Read each transport file back, and say where it differs from its CSV file."""
    found = {n: transport.difference(study / f"{n}.xpt", study / f"{n}.csv") for n in data_sets}
    return [f"{name}.xpt: {fault}" for name, fault in found.items() if fault]


def _parts(study: Path, contents: Contents) -> Iterator[tuple[str, list[str]]]:
    """Yield for each part of the check what to say if it passes, and its faults."""
    yield f"Checksums: {counted(len(contents.files), 'file')} unchanged.", _damage(study, contents)
    yield (
        f"Transport files: {len(contents.data_sets)} read back, equal to the CSV in every value.",
        transport_faults(study, contents.data_sets),
    )
    other = f"The package was made by pkvpc {contents.pkvpc}, and this is {__version__}."
    with scratch_folder() as work:
        lay_out(study, contents.files, work)
        for report in contents.reports:
            expected = {name: (study / at).read_bytes() for name, at in report.results.items()}
            try:
                found = results.recompute(report, work).files
                count, faults = results.differences(expected, found)
            except ToolError:
                raise
            except PkvpcError as error:
                count, faults = 0, [f"It cannot be computed. {error.brief.finding}"]
            faults += [other] if faults and contents.pkvpc != __version__ else []
            yield (
                f"Report {report.name}: {counted(count, 'number')} computed again, and equal.",
                [f"Report {report.name}: {fault}" for fault in faults],
            )


def _damage(study: Path, contents: Contents) -> list[str]:
    """Say which files are missing, changed, or not the package's."""
    present = {
        path.relative_to(study).as_posix()
        for path in study.rglob("*")
        if path.is_file() and not path.name.startswith(".")
        if path.resolve().is_relative_to(study.resolve())
    }
    listed = {each.name: each.sha256 for each in contents.files}
    needed = [f"{name}{suffix}" for name in contents.data_sets for suffix in (".xpt", ".csv")]
    needed += [name for report in contents.reports for name in report.results.values()]
    faults = [f"{name} is missing." for name in sorted({*listed, *needed} - present)]
    faults += [
        f"{name} was changed: its checksum differs."
        for name, digest in listed.items()
        if name in present and checksum(study / name) != digest
    ]
    strangers = sorted(present - {*listed, CONTENTS})
    return faults + [f"{name} is not in the list of contents." for name in strangers]
