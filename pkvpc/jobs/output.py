"""Output that appears whole or not at all, and never at the cost of a user's file.

A published folder keeps a manifest of the files that pkvpc wrote, with their checksums. Only
files that still match it are ever replaced or removed.
"""

import hashlib
import json
import os
import shutil
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from pkvpc.errors import ToolError

MANIFEST_VERSION = 1
_PRIVATE = ".pkvpc"
_DRAFT = ".pkvpc-part"
MANIFEST = Path(_PRIVATE, "manifest.json")

_Entries = list[tuple[str, str]]  # a file's name in the folder, and its checksum


def write_file(path: Path, content: bytes) -> None:
    """Write a file, and the folders above it, so that no reader ever sees a part of it."""
    with drafting(path) as draft:
        draft.write_bytes(content)


@contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """A file to write, which takes the place of `path` if the block ends well."""
    with _writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.parent / f".{uuid.uuid4().hex}{_DRAFT}"
        try:
            yield draft
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def clear_drafts(folder: Path) -> None:
    """Remove the drafts that killed jobs left, once nothing has been written to them for a day."""
    for draft in folder.glob(f".{'[0-9a-f]' * 32}{_DRAFT}"):
        with suppress(OSError):
            if time.time() - draft.stat().st_mtime > 24 * 3600:
                draft.unlink()


def check_folder(folder: Path, names: Iterable[str]) -> None:
    """Refuse, before any work is done, a folder in which `names` could not be published."""
    with _writing(folder):
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise ToolError(
                "This is not a folder that can be written to.",
                remedy="Choose another output folder with `-o`.",
                file=nearest,
            )
        if (folder / _PRIVATE).is_dir():
            with _locked(folder):
                _replaceable(folder, names)
        else:
            _replaceable(folder, names)


def publish_folder(folder: Path, files: Mapping[str, Path | bytes]) -> None:
    """Put `files` into `folder`, under their keys, in place of all that pkvpc put there before."""
    with _writing(folder), _locked(folder):
        earlier = _replaceable(folder, files)
        staging = folder / _PRIVATE / "staging"
        shutil.rmtree(staging, ignore_errors=True)
        try:
            for name, source in files.items():
                (new := staging / "new" / name).parent.mkdir(parents=True, exist_ok=True)
                if isinstance(source, bytes):
                    new.write_bytes(source)
                else:
                    shutil.copyfile(source, new)
            entries = [(name, _checksum(staging / "new" / name)) for name in sorted(files)]
            # Should the process be killed half way, both generations are known to be ours.
            _write_manifest(folder, earlier + entries)
            _move_all(
                [(folder / name, staging / "old" / name) for name, _ in earlier]
                + [(staging / "new" / name, folder / name) for name in files]
            )
            _write_manifest(folder, entries)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
        for subfolder in {(folder / name).parent for name, _ in earlier}:
            with suppress(OSError):  # only an empty one goes
                subfolder.rmdir()


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    """Turn the system's refusal to write at or below `path` into a message for the user."""
    try:
        yield
    except OSError as error:
        raise ToolError(
            f"pkvpc cannot write here ({error.strerror or error}).",
            remedy="Close any program that has the files open, and check the permissions and "
            "the free space.",
            file=path,
        ) from error


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    from filelock import FileLock

    (folder / _PRIVATE).mkdir(parents=True, exist_ok=True)
    with FileLock(folder / _PRIVATE / "lock"):
        yield


def _replaceable(folder: Path, names: Iterable[str]) -> _Entries:
    """pkvpc's own files in the folder, provided that no other run or user's file is at stake."""
    recorded, names = _read_manifest(folder), list(names)
    own = {}
    for name in sorted({name for name, _ in recorded}):
        path = folder / name
        if not os.path.lexists(path):
            continue
        if not path.is_file() or (name, checksum := _checksum(path)) not in recorded:
            raise ToolError(
                "This file was changed after pkvpc wrote it, and the changes would be lost.",
                remedy="Rename, move or delete it, or choose another output folder with `-o`.",
                file=path,
            )
        if path.parent == folder and path.suffix == ".lst" and name not in names:
            raise ToolError(
                f"This folder holds other output of pkvpc, the run {path.stem}.",
                remedy="Choose another output folder with `-o`.",
                file=folder,
            )
        own[name] = checksum
    for name in names:
        path = folder / name
        # Where the file system ignores letter case, one of ours can answer to another name.
        if os.path.lexists(path) and not any(
            other == name or (other.lower() == name.lower() and path.samefile(folder / other))
            for other in own
        ):
            raise ToolError(
                "The output would replace this file, which pkvpc has no record of writing.",
                remedy="Rename, move or delete it, or choose another output folder with `-o`.",
                file=path,
            )
    return list(own.items())


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    """Make every move, or else undo those that were made."""
    with ExitStack() as undo:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            source.replace(target)
            undo.callback(target.replace, source)
        undo.pop_all()


def _read_manifest(folder: Path) -> _Entries:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["version"] != MANIFEST_VERSION:
            raise ToolError(
                "Another version of pkvpc wrote this folder.",
                remedy="Upgrade pkvpc, or choose another output folder with `-o`.",
                file=folder,
            )
        inside = folder.resolve()
        return [
            (entry["name"], entry["sha256"])
            for entry in manifest["files"]
            if (folder / entry["name"]).resolve().is_relative_to(inside)
        ]
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return []  # without a sound record, every file counts as the user's


def _write_manifest(folder: Path, entries: _Entries) -> None:
    files = [{"name": name, "sha256": checksum} for name, checksum in entries]
    manifest = {"version": MANIFEST_VERSION, "files": files}
    write_file(folder / MANIFEST, json.dumps(manifest, indent=1).encode())


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
