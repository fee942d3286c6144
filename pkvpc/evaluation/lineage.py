"""The family tree of a set of runs: which run each one was based on."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PureWindowsPath

from pkvpc.errors import REFUSALS
from pkvpc.nonmem.run_record import RunRecord, from_comments, from_yaml
from pkvpc.run.folders import entry
from pkvpc.run.memo import once_per_run
from pkvpc.run.run import Run, load


def run_record(run: Run) -> RunRecord:
    """Find a run's description, and the name of the run that it was based on.

    Each is taken from the settings, or else from bbr's YAML file, or else from PsN's comments in
    the control stream.
    """
    control = run.streams.on_disk or run.streams.ran
    found = [RunRecord(run.settings.based_on or "", run.settings.description or "")]
    for path in record_files(run):
        with suppress(*REFUSALS):
            found.append(from_yaml(path))
    if control:
        found.append(from_comments(control.text))
    return RunRecord(
        next((each.based_on for each in found if each.based_on), ""),
        next((each.description for each in found if each.description), ""),
    )


def record_files(run: Run) -> list[Path]:
    """List bbr's YAML files of a run."""
    folders = run.files.folder, run.files.folder.parent
    return [path for folder in folders if (path := entry(folder, f"{run.name}.yaml"))]


@once_per_run
def find_parent(run: Run) -> Run | None:
    """Load the run that this one was based on, if it lies beside it, or in a folder beside its own.

    PsN's comment gives only a number, which then takes the place of that in the run's own name.
    """
    if not (name := run_record(run).based_on) or PureWindowsPath(name).name != name:
        return None
    names = [name]
    if (own := re.fullmatch(r"(.*?)(\d+)", run.name)) and name.isdigit():
        number = name.lstrip("0") or "0"
        names += [own[1] + number.zfill(len(own[2])), own[1] + number]
    suffixes = [path.suffix for path in (run.files.listing, run.files.control) if path]
    places = [
        place
        for each in dict.fromkeys(names)
        for place in (
            *(folder / f"{each}{suffix}" for folder in run.files.folders for suffix in suffixes),
            run.files.folder.parent / each,
        )
    ]
    of_this_run = ("based_on", "description", "nested")
    shared = {key: value for key, value in run.overrides.items() if key not in of_this_run}
    for place in filter(os.path.exists, places):
        sys.audit("pkvpc.parent", str(place))  # a cached report follows this run's files too
        with suppress(*REFUSALS):
            parent = load(place, config=run.config, settings=shared)
            if parent.files != run.files:
                return parent
    return None


def parents(runs: Sequence[str], named: Sequence[str]) -> list[int | None]:
    """Find the position among the names `runs` of each run's parent, which `named` names.

    The position is None if the name matches no run or several, or if it would close a loop.
    """
    found: list[int | None] = [None] * len(runs)
    for at, name in enumerate(named):
        same = [i for i, run in enumerate(runs) if run.lower() == name.lower()]
        fitting = same or [i for i, run in enumerate(runs) if _number(run) == _number(name)]
        if name and len(fitting) == 1 and at not in _ancestry(fitting[0], found):
            found[at] = fitting[0]
    return found


def in_tree_order(parent_of: Sequence[int | None]) -> list[tuple[int, int]]:
    """Order runs as in a tree, each followed by its descendants; return (position, depth) pairs."""
    lines = sorted(list(_ancestry(at, parent_of))[::-1] for at in range(len(parent_of)))
    return [(line[-1], len(line) - 1) for line in lines]


def _ancestry(at: int | None, parent_of: Sequence[int | None]) -> Iterator[int]:
    """Yield the position of a run, then that of its parent, and so on up to the root."""
    while at is not None:
        yield at
        at = parent_of[at]


def _number(name: str) -> str:
    """Reduce a run's name to the number by which PsN refers to it: ``run003`` becomes ``3``."""
    return re.sub(r"^(?:run)?_?0*", "", name.lower())
