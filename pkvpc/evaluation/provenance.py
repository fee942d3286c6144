"""What a report was made from: its input files, with checksums, and its software."""

import hashlib
import os
import platform
from collections.abc import Iterable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import pandas as pd

from pkvpc.errors import REFUSALS
from pkvpc.run.case_deletions import find_case_deletions
from pkvpc.run.profiles import find_profiles
from pkvpc.run.resamples import find_resamples
from pkvpc.run.run import Run
from pkvpc.run.searches import find_searches
from pkvpc.settings.specification import read_specification
from pkvpc.version import __version__

_LIBRARIES = ("numpy", "pandas", "numba", "llvmlite", "plotnine", "matplotlib")
_MAX_LEVELS_UP = 4


def run_inputs(run: Run) -> list[Path]:
    """List a run's input files: its control stream, output, data, tables and specification."""
    files = [run.files.control] if run.files.control else []
    if run.streams.ran:
        files += run.streams.ran.included
    files += run.fit.used
    with suppress(*REFUSALS):
        files.append(run.dataset.file)
    with suppress(*REFUSALS):
        files += [table.file for table in run.tables.usable]
    return [*files, *read_specification(run.settings.specification).files]


def refit_inputs(run: Run) -> list[Path]:
    """List the result files of the run's bootstrap, SIR, profiles and other refits."""
    files: list[Path] = []
    with suppress(*REFUSALS):
        files += [each.file for each in find_resamples(run).results if each.file]
    with suppress(*REFUSALS):
        files += [each.file for each in find_searches(run)[0] if each.file]
    with suppress(*REFUSALS):
        found = (find_profiles(run)[0], find_case_deletions(run)[0])
        files += [each.file for each in found if each and each.file]
    return files


def checksums(paths: Iterable[Path], *, base: Path) -> pd.DataFrame:
    """Tabulate each `file`, as a path from the folder `base`, with its `bytes` and `sha256`."""
    rows = []
    for path in dict.fromkeys(path.resolve() for path in paths):
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        rows.append((_relative(path, base.resolve()), path.stat().st_size, digest))
    return pd.DataFrame(rows, columns=["file", "bytes", "sha256"])


def software(run: Run | None) -> dict[str, str]:
    """Return the versions of NONMEM (if the listing gives it), pkvpc, Python and its libraries."""
    listing = run.listing if run else None
    label = "NONMEM" if run and run.made_by == "NONMEM" else "pkvpc, for the fit"
    nonmem = {label: listing.version} if listing and listing.version else {}
    own = {"pkvpc": __version__, "Python": platform.python_version()}
    return nonmem | own | {name: version(name) for name in _LIBRARIES}


def _relative(path: Path, base: Path) -> str:
    """Write `path` relative to `base`, or only its name if that would show private folders."""
    shared = next((folder for folder in (base, *base.parents) if path.is_relative_to(folder)), None)
    near = shared and len(base.parts) - len(shared.parts) <= _MAX_LEVELS_UP
    if shared and near and len(shared.parts) > 2:
        return Path(os.path.relpath(path, base)).as_posix()
    return path.name if path.parent == base else f"…/{path.name}"
