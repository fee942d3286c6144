"""Finding files in a folder, in any letter case, and recognising control streams and listings."""

import os
import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path, PureWindowsPath

from pkvpc.errors import InputError
from pkvpc.formatting import listed
from pkvpc.jobs.one_look import once_per_look
from pkvpc.text import decode

_CONTROL_SUFFIXES = (".mod", ".ctl", ".nmctl", ".con")
_LISTING_SUFFIXES = (".lst", ".res", ".out")
_LISTING_SIGN = re.compile(r"^(?:1NONLINEAR MIXED EFFECTS| *NM-TRAN MESSAGES)", re.MULTILINE)
_CONTROL_SIGN = re.compile(r"^[ \t]*\$(?:PROB|INP)", re.MULTILINE | re.IGNORECASE)
_HEAD_BYTES = 2**18


@once_per_look
def entries(folder: Path) -> list[Path]:
    """List a folder's contents without hidden files; the list is empty if it cannot be read."""
    try:
        return sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except (OSError, ValueError):
        return []


def entry(folder: Path, name: str) -> Path | None:
    """Find `name` in a folder, or else a name that differs only in letter case, or else None."""
    if os.path.exists(folder / name):  # noqa: PTH110 (never raises, whatever the name)
        return folder / name
    found = [path for path in entries(folder) if path.name.casefold() == name.casefold()]
    if len(found) > 1:
        raise InputError(
            f"There is no {name}, and it could mean {listed((path.name for path in found), 'or')}.",
            remedy="Rename or remove one of them.",
            file=folder,
        )
    return found[0] if found else None


def is_listing(path: Path) -> bool:
    """Whether a file that the user named is a listing, by its suffix or else by its content."""
    suffix = path.suffix.lower()
    if suffix in _LISTING_SUFFIXES + _CONTROL_SUFFIXES:
        return suffix in _LISTING_SUFFIXES
    return _LISTING_SIGN.search(_head(path)) is not None


def locate(name: str, folders: Iterable[Path]) -> Path | None:
    """Find the file that a control stream calls `name`, in the first of `folders` that has it.

    Both kinds of slash and any letter case are accepted. An absolute path that does not exist is
    taken to be from another computer, so only its file name is looked for in `folders`.
    """
    written = PureWindowsPath(name)
    as_written = Path(written.as_posix())
    if as_written.is_absolute() and os.path.isfile(as_written):  # noqa: PTH113 (never raises)
        return as_written
    for folder in folders:
        found: Path | None = folder
        for part in (written.name,) if written.anchor else written.parts:
            found = found and (found.resolve().parent if part == ".." else entry(found, part))
        if found and found.is_file():
            return found
    return None


class Folder:
    """Finds the listings and control streams in a folder, which it reads only once.

    A method that is given a `stem` returns only the files with that name before their suffix.
    """

    def __init__(self, path: Path) -> None:
        self.path = path

    def listings(self, stem: str | None = None) -> list[Path]:
        """List the listings. A ``.out`` or ``.res`` file counts only if its content is one."""
        return [
            path
            for path in self._files(_LISTING_SUFFIXES, stem)
            if path.suffix.lower() == ".lst"
            or _LISTING_SIGN.search(head := _head(path))
            or _CONTROL_SIGN.search(head)
        ]

    def controls(self, stem: str | None = None) -> list[Path]:
        """List the control streams, checking the content of files that might be something else.

        Notes are also named ``.txt``, and Fortran modules ``.mod``.
        """
        return [
            path
            for path in self._files((*_CONTROL_SUFFIXES, ".txt"), stem)
            if (stem and path.suffix.lower() != ".txt")
            or (_CONTROL_SIGN.search(head := _head(path)) and not _LISTING_SIGN.search(head))
        ]

    def folders(self, stem: str) -> list[Path]:
        """The folders named after a run: bbr's ``106``, or with a suffix, as ``106.nm7``."""
        return [path for path in self._by_stem.get(stem.casefold(), []) if path.is_dir()]

    def _files(self, suffixes: tuple[str, ...], stem: str | None) -> list[Path]:
        paths = self._entries if stem is None else self._by_stem.get(stem.casefold(), [])
        return [
            path
            for path in paths
            if path.suffix.lower() in suffixes
            and (stem is None or path.stem.casefold() == stem.casefold())
            and path.is_file()
        ]

    @cached_property
    def _entries(self) -> list[Path]:
        return entries(self.path)

    @cached_property
    def _by_stem(self) -> dict[str, list[Path]]:
        return _by_stem(self.path)


@once_per_look
def _by_stem(folder: Path) -> dict[str, list[Path]]:
    index: dict[str, list[Path]] = {}
    for path in entries(folder):
        for key in {path.stem.casefold(), path.name.casefold()}:
            index.setdefault(key, []).append(path)
    return index


def _head(path: Path) -> str:
    """Read the beginning of a file as text, or "" if it cannot be read."""
    try:
        with path.open("rb") as file:
            return decode(file.read(_HEAD_BYTES))
    except OSError:
        return ""
