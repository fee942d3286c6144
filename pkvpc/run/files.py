"""Where a run's files are: its control stream, its listing, its other output and its data."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath

from pkvpc.errors import InputError
from pkvpc.formatting import counted, first_few
from pkvpc.nonmem.control import ControlStream
from pkvpc.nonmem.estimation import is_chain
from pkvpc.run.chain_files import find_chains
from pkvpc.run.folders import entries, entry, is_listing, locate
from pkvpc.run.pairing import Pair, Pairing

_PSN_RUN = re.compile(r"NM_run\d+")
_OTHER_SUFFIXES = (".ext", ".phi", ".cov", ".cor", ".coi", ".shk", ".grd", ".xml", ".yaml")
_MAX_NAMED = 30


@dataclass(frozen=True)
class RunFiles:
    """The location of a run: its name, the folder of its output, its control stream and listing.

    Either the control stream or the listing may be missing, but not both. A folder of Bayesian
    chains has the files of its first chain, and those of all in `chains`.
    """

    name: str
    folder: Path
    control: Path | None
    listing: Path | None
    chains: tuple["RunFiles", ...] = ()

    @property
    def folders(self) -> list[Path]:
        """The folders from which relative paths in the control stream may start."""
        return [self.folder, *([self.control.parent] if self.control else [])]

    def output(self, suffix: str) -> Path | None:
        """Find the run's output file with a suffix such as ``.phi``; None if there is none."""
        stems = (path.stem for path in (self.listing, self.control) if path)
        return next(filter(None, (entry(self.folder, stem + suffix) for stem in stems)), None)

    def ext_files(self, control: ControlStream | None) -> tuple[Path, ...]:
        """Find the raw output files: any that ``$ESTIMATION FILE=`` names, then the ``.ext``."""
        named = [
            locate(file.value, [self.folder])
            for problem in (control.problems if control else ())
            for record in problem.all("ESTIMATION")
            if (file := record.option("FILE")) and file.value
            if not is_chain(record)
        ]
        return tuple(dict.fromkeys(filter(None, [*named, self.output(".ext")])))


def find_run(path: Path | str) -> RunFiles:
    """Find a run's files from its folder, control stream or listing, or their shared stem."""
    path = Path(os.path.abspath(path))  # noqa: PTH100 (drops ".." but keeps a link's name)
    beside = Pairing(path.parent)
    is_file = os.path.isfile(path)  # noqa: PTH113 (never raises)
    if is_file and is_listing(path):
        return _run(beside.control_of(path), path)
    if is_file and path.suffix.lower() not in _OTHER_SUFFIXES:
        return _run(path, beside.listing_of(path))
    if chains := chains_in(path):
        return chains
    stem = path.stem if is_file else path.name
    runs = Pairing(path).runs() or beside.runs(stem) or _runs_below(path)
    if len(runs) == 1:
        return _run(*runs[0])
    if runs:
        base = path if path.is_dir() else path.parent
        names = [_relative(control or listing, base) for control, listing in runs]
        raise InputError(
            f"There are {counted(len(runs), 'run')} here: {first_few(names, _MAX_NAMED)}.",
            remedy="Name one of them.",
            file=path,
        )
    exists = os.path.exists(path)  # noqa: PTH110 (never raises)
    raise InputError(
        "There is no NONMEM run here." if exists else "There is no such file or folder.",
        remedy="Give a run's folder, its control stream (such as .mod or .ctl) or its listing "
        "(.lst, .res or .out).",
        file=path,
    )


def chains_in(folder: Path) -> RunFiles | None:
    """The files of the Bayesian run whose chains are in `folder`, or None if it holds no chains."""
    chains = tuple(_run(*pair) for pair in find_chains(folder))
    return replace(chains[0], name=folder.name, chains=chains) if chains else None


def find_data(name: str, files: RunFiles) -> Path | None:
    """Find the data set that ``$DATA`` names, from the output's or the control stream's folder.

    It may have been gzipped since the run.
    """
    return locate(name, files.folders) or locate(f"{name}.gz", files.folders)


def find_moved_data(name: str, files: RunFiles) -> Path | None:
    """Find a likely data set where the path in ``$DATA`` leads nowhere; the caller must check it.

    The project may have moved, so the end of the path is tried from each folder above the run that
    the path names. Or the data set was put beside the run when that was shared.
    """
    *folders, file = PureWindowsPath(name).parts or ("",)
    for above in (files.folder, *files.folder.parents):
        for depth, folder in enumerate(folders, start=1):
            tail = "/".join([*folders[depth:], file])
            if folder.casefold() == above.name.casefold() and (found := locate(tail, [above])):
                return found
    return locate(file.lstrip("."), files.folders)


def find_output(name: str, files: RunFiles) -> Path | None:
    """Find the file that ``$TABLE FILE=`` names, or its zipped or gzipped form.

    Only the output's folder is searched: NONMEM writes where it runs, so a file of that name in
    another folder belongs to another run.
    """
    found = (locate(name + suffix, [files.folder]) for suffix in ("", ".zip", ".gz"))
    return next(filter(None, found), None)


def _run(control: Path | None, listing: Path | None) -> RunFiles:
    named = control or listing
    assert named
    folder = listing.parent if listing else named.parent
    in_psn_folder = named.stem == "psn" and _PSN_RUN.fullmatch(folder.name)
    return RunFiles(folder.parent.name if in_psn_folder else named.stem, folder, control, listing)


def _runs_below(folder: Path) -> list[Pair]:
    return [run for child in entries(folder) for run in Pairing(child).runs()]


def _relative(path: Path | None, base: Path) -> str:
    assert path
    return path.relative_to(base).as_posix() if path.is_relative_to(base) else path.name
