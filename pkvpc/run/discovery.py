"""Finding the bootstraps and other refits near a run, and storing them as versioned JSON."""

import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pkvpc.errors import InputError, SettingsError
from pkvpc.jobs.progress import announce
from pkvpc.jobs.strict_json import for_json
from pkvpc.run.folders import entries
from pkvpc.run.run import Run
from pkvpc.text import read_text
from pkvpc.version import __version__

T = TypeVar("T")

_SAME_OFV = 0.01
_MAX_MEGABYTES = 500


def result_folders(run: Run, named: str | None, *, setting: str) -> list[Path]:
    """List the folders in which to look for results that were made from a run.

    If the `setting` has `named` a folder, that is the only one. Otherwise they are the folders of
    the run's output and control stream, the parent of the first, and the subfolders of these.
    """
    own = run.files.folder
    if named is not None:
        if not os.path.isdir(own / named):  # noqa: PTH112 (never raises)
            exists_here = os.path.isdir(named)  # noqa: PTH112
            here = f": {_from_run(run, Path(named))}" if exists_here else ""
            raise SettingsError(
                f"`{setting}` is {named}, which is not a folder.",
                remedy=f"Give its path from the run's folder{here}.",
            )
        return [own / named]
    places = [own, *([run.files.control.parent] if run.files.control else []), own.parent]
    found = (path for place in places for path in (place, *entries(place)))
    return [
        path
        for path in dict.fromkeys(found)
        if os.access(path, os.R_OK | os.X_OK) and path.is_dir()
    ]


def warn_if_not_near_run(run: Run, folder: Path, *, setting: str) -> None:
    """Tell the user if the run's report will not find the results in `folder`, and what to do."""
    if not any(map(folder.samefile, result_folders(run, None, setting=setting))):
        how = f"`-P {setting}={_from_run(run, folder)}`"
        announce(f"{folder} is not beside the run. For its report, move it there or give {how}.")


def _from_run(run: Run, folder: Path) -> str:
    """Write the path of `folder` relative to the run's folder, if both are on one drive."""
    own, folder = run.files.folder.resolve(), folder.resolve()
    return os.path.relpath(folder, own) if folder.drive == own.drive else str(folder)


def has_ofv(run: Run, ofv: float) -> bool:
    """Whether `ofv` is within 0.01 of the OFV of the run's reported fit."""
    own = run.fit.step.ofv if run.fit.step else None
    return own is not None and abs(own - ofv) <= _SAME_OFV


def versioned_json(kind: str, version: int, content: Mapping[str, object]) -> bytes:
    """Encode `content` as JSON, with its `kind` and format `version`. NaN and infinity are null."""
    about = {"format": f"pkvpc {kind}", "version": version, "pkvpc": __version__}
    return json.dumps(for_json(about | dict(content)), indent=1, allow_nan=False).encode()


def read_versioned_json(path: Path, kind: str, readers: Mapping[int, Callable[[Any], T]]) -> T:
    """Read a file that `versioned_json` wrote, using the function in `readers` for its version.

    Readers of old versions are kept, so that files from every release still open.
    """
    if path.is_file() and path.stat().st_size > _MAX_MEGABYTES * 10**6:
        raise InputError(
            f"The file is larger than {_MAX_MEGABYTES} MB.",
            remedy="Run the command again with fewer samples.",
            file=path,
        )
    try:
        content = json.loads(read_text(path))
        if content["format"] != f"pkvpc {kind}":
            raise ValueError(kind)
        if content["version"] > max(readers):
            raise InputError(
                f"A later pkvpc wrote this {kind}, in format {content['version']}.",
                remedy="Upgrade pkvpc.",
                file=path,
            )
        return readers[content["version"]](content)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(
            f"This cannot be read as a {kind} by pkvpc.",
            remedy="Delete the file and run the command again: finished fits are kept.",
            file=path,
        ) from error
