"""Expanding paths and wildcard patterns, such as ``models/*.mod``, into runs."""

import glob
import re
from collections.abc import Iterable
from pathlib import Path

from pkvpc.errors import REFUSALS, InputError
from pkvpc.run.files import RunFiles, chains_in, find_run
from pkvpc.run.pairing import Pairing


def is_pattern(path: Path | str) -> bool:
    """Whether `path` has wildcards, and is not itself the name of a file."""
    return any(sign in str(path) for sign in "*?[") and not Path(path).exists()


def find_runs(paths: Iterable[Path | str]) -> dict[Path, RunFiles | None]:
    """Find the runs at some paths and patterns, each once, under the first path that leads to it.

    A path that leads to no run has the value None. A pattern's runs are in the order of their
    numbers, and other files that it matches are ignored.
    """
    found: dict[Path, RunFiles | None] = {}
    seen = set()
    for path in (each for given in paths for each in expand_pattern(given)):
        try:
            files = find_run(path)
        except REFUSALS:
            files = None
        key = path if files is None else files.listing or files.control
        if key not in seen:
            seen.add(key)
            found[path] = files
    return found


def expand_pattern(given: Path | str) -> list[Path]:
    """List a path for each run that a wildcard pattern matches. A plain path is returned alone."""
    if not is_pattern(given):
        return [Path(given)]
    matches = {Path(name) for name in glob.glob(str(given), recursive=True)}  # noqa: PTH207
    chains = {path for path in matches if chains_in(path)}
    runs: list[Path | None] = [*chains]
    runs += [
        listing or control
        for folder in {path if path.is_dir() else path.parent for path in matches} - chains
        for control, listing in Pairing(folder).runs()
        if not matches.isdisjoint((folder, control, listing))
        if listing or not control or control.with_suffix("") not in chains  # their template
    ]
    if not runs:
        raise InputError("No run matches this pattern.", remedy="Check it.", file=Path(given))
    return sorted(filter(None, runs), key=_natural)


def _natural(path: Path) -> list[str]:
    """Return a sort key that orders numbers by value, so that run9 comes before run10."""
    return [re.sub(r"\d+", lambda n: n[0].zfill(20), part.lower()) for part in path.parts]
