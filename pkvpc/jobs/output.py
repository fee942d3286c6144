"""Write output so that it appears completely or not at all, and never destroys another file.

Several jobs can share a folder. Its manifest says which kind of job wrote each file, and a job
replaces or removes only the files of its own kind that nobody has edited since.
"""

import hashlib
import os
import shutil
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from pkvpc.errors import ToolError
from pkvpc.jobs.manifest import MANIFEST, ManifestEntry, manifest_bytes, read_manifest

_PRIVATE = MANIFEST.parent
_DRAFT = ".pkvpc-part"
_DOCUMENT_SUFFIXES = (".html", ".pdf", ".docx", ".pptx")
_MOVE_IT = "Rename, move or delete it, or choose another output folder with `-o`."


def write_file(path: Path, content: bytes) -> None:
    """Write a file atomically, creating its folders. No reader ever sees it half written."""
    with drafting(path) as draft:
        draft.write_bytes(content)


@contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """Yield a temporary file to write, which replaces `path` if the block raises no error.

    The new file takes over the permissions of the one that it replaces.
    """
    with _writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.parent / f".{uuid.uuid4().hex}{_DRAFT}"
        try:
            if path.is_file():
                draft.touch(mode=0o600)  # the file that it replaces may be private
            yield draft
            _copy_permissions(path, draft)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def clear_drafts(folder: Path) -> None:
    """Delete the temporary files, over a day old, that killed jobs left in `folder`."""
    for draft in folder.glob(f".{'[0-9a-f]' * 32}{_DRAFT}"):
        with suppress(OSError):
            if time.time() - draft.stat().st_mtime > 24 * 3600:
                draft.unlink()


def check_writable(folder: Path) -> None:
    """Raise a `ToolError` if the folder cannot be created or written to."""
    with _writing(folder):
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise ToolError(
                "This is not a folder that can be written to.",
                remedy="Choose another output folder with `-o`.",
                file=nearest,
            )


def check_folder(folder: Path, names: Iterable[str], *, kind: str) -> list[str]:
    """Check, before any work is done, that a job could write the files `names` into `folder`.

    Returns the names of the earlier files that this `kind` of job would replace or remove. Raises a
    `ToolError` if a file of the user's, or of another kind of job, would be lost.
    """
    check_writable(folder)
    with _writing(folder), ExitStack() as stack:
        if (folder / _PRIVATE).is_dir():
            stack.enter_context(_locked(folder))
        return [entry.name for entry in _plan(folder, names, kind)[0]]


def publish_folder(folder: Path, files: Mapping[str, Path | bytes], *, kind: str) -> None:
    """Replace the earlier output of this `kind` of job in `folder`, completely or not at all.

    `files` maps each path within the folder to its content, or to a file to copy. An earlier
    document, such as a PDF, is kept unless one of the same name replaces it: see `other_documents`.
    """
    with _writing(folder), _locked(folder):
        replaced, kept = _plan(folder, files, kind)
        staging = folder / _PRIVATE / "staging"
        shutil.rmtree(staging, ignore_errors=True)
        # Files are hidden until they have their permissions. On Windows they would stay so.
        staging.mkdir(mode=0o700 if os.name == "posix" else 0o777, exist_ok=True)
        try:
            written = []
            for name, source in sorted(files.items()):
                (new := staging / "new" / name).parent.mkdir(parents=True, exist_ok=True)
                if isinstance(source, bytes):
                    new.write_bytes(source)
                else:
                    shutil.copyfile(source, new)
                written.append(ManifestEntry(name, _checksum(new), kind))
                _copy_permissions(folder / name, new)
            # List both old and new files first, in case the process is killed while moving them.
            write_file(folder / MANIFEST, manifest_bytes(kept + replaced + written))
            _move_all(
                [(folder / entry.name, staging / "old" / entry.name) for entry in replaced]
                + [(staging / "new" / name, folder / name) for name in files]
            )
            write_file(folder / MANIFEST, manifest_bytes(kept + written))
        finally:
            shutil.rmtree(staging, ignore_errors=True)
        for subfolder in {(folder / entry.name).parent for entry in replaced}:
            with suppress(OSError):  # a folder is removed only if it is empty
                subfolder.rmdir()


def other_documents(folder: Path, names: Iterable[str], *, kind: str) -> list[Path]:
    """List the HTML, PDF and Word files that this `kind` of job wrote earlier, except `names`."""
    earlier = {entry.name for entry in read_manifest(folder) if entry.kind == kind}
    paths = [folder / name for name in sorted(earlier - set(names)) if _is_document(name)]
    return [path for path in paths if path.is_file()]


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    """Turn an `OSError` from writing at or below `path` into a `ToolError` for the user."""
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


def _plan(
    folder: Path, names: Iterable[str], kind: str
) -> tuple[list[ManifestEntry], list[ManifestEntry]]:
    """Split the manifest's entries into those that writing `names` replaces and those that stay.

    Raises a `ToolError` if a file of the user's, or of another kind of job, would be lost.
    """
    entries = [entry for entry in read_manifest(folder) if os.path.lexists(folder / entry.name)]
    overwritten = set()
    for name in names:
        path = folder / name
        if not os.path.lexists(path):
            continue
        owners = [entry for entry in entries if _is_same_file(folder, name, entry.name)]
        if not owners:
            cause = "The output would replace this file, which pkvpc has no record of writing."
            raise ToolError(cause, remedy=_MOVE_IT, file=path)
        if owners[0].kind != kind:
            raise ToolError(
                f"The {kind} would replace this file, which belongs to other output of pkvpc, "
                f"the {owners[0].kind}.",
                remedy="Choose another output folder with `-o`.",
                file=path,
            )
        overwritten.add(owners[0].name)
    of_this_kind = {entry.name for entry in entries if entry.kind == kind}
    outgoing = {name for name in of_this_kind if name in overwritten or not _is_document(name)}
    replaced = []
    for name in sorted(outgoing):
        path = folder / name
        found = ManifestEntry(name, _checksum(path), kind) if path.is_file() else None
        if found is None or found not in entries:
            cause = "This file was changed after pkvpc wrote it, and the changes would be lost."
            raise ToolError(cause, remedy=_MOVE_IT, file=path)
        replaced.append(found)
    return replaced, [entry for entry in entries if entry.name not in outgoing]


def _is_document(name: str) -> bool:
    return name.endswith(_DOCUMENT_SUFFIXES)


def _is_same_file(folder: Path, name: str, other: str) -> bool:
    """Whether two names mean one file, which they can where the file system ignores letter case."""
    return name == other or (
        name.lower() == other.lower() and (folder / name).samefile(folder / other)
    )


def _copy_permissions(old: Path, new: Path) -> None:
    """Give a new file the mode, group and access control list of the one that it will replace."""
    if not old.is_file():
        return
    if hasattr(os, "chown"):
        with suppress(OSError):  # the user may not be a member of the group
            os.chown(new, -1, old.stat().st_gid)
    written = new.stat()
    with suppress(OSError):  # some file systems have no permissions
        shutil.copystat(old, new)
    with suppress(OSError):
        os.utime(new, ns=(written.st_atime_ns, written.st_mtime_ns))


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    """Move each source file to its target. If one move fails, undo those already made."""
    with ExitStack() as undo:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            source.replace(target)
            undo.callback(target.replace, source)
        undo.pop_all()


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
