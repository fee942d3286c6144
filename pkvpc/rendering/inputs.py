"""What a template read while it ran, so that a later render can tell whether any of it changed.

Python's audit events name every file that is opened and every folder that is listed, so a
template need not declare its inputs and cannot forget one.
"""

import hashlib
import os
import site
import stat
import sys
import sysconfig
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pkvpc.jobs.cache import cache_folder
from pkvpc.settings.load import settings_files

Inputs = Mapping[str, Mapping[str, Any]]  # a checksum for each file, the names in each folder

_PACKAGE = Path(__file__).parents[1]


class Watch:
    """Notes what this process reads from now on, apart from libraries and the `ignored` folders."""

    def __init__(self, ignored: Iterable[Path]) -> None:
        own = [cache_folder() / "pkvpc-", cache_folder() / "quarto-"]
        folders = [*ignored, *_libraries(), sysconfig.get_path("stdlib"), "/proc", "/sys", "/dev"]
        self._ignored = (*map(str, own), *(f"{folder}{os.sep}" for folder in folders))
        self._files: dict[str, object] = {}
        self._folders: dict[str, list[str]] = {}
        self._watching = True
        sys.addaudithook(self._hear)

    def finish(self) -> Inputs | None:
        """The inputs, or nothing if a file changed after it was first read."""
        self._watching = False
        for module in list(sys.modules.values()):  # only their compiled copies were opened
            file = getattr(module, "__dict__", {}).get("__file__")
            if isinstance(file, str) and not file.startswith(
                (*self._ignored, f"{_PACKAGE}{os.sep}")
            ):
                self._files.setdefault(file, _state(file))
        files = {path: checksum(path) for path in self._files}
        if any(_state(path) != state for path, state in self._files.items()):
            return None
        return {"files": files, "folders": self._folders}

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in ("open", "os.listdir", "os.scandir") or not self._watching:
            return
        if isinstance(arguments[0], int) or (event == "open" and arguments[2] & os.O_CREAT):
            return
        path = os.path.abspath(os.fsdecode(arguments[0] or "."))  # noqa: PTH100 (keeps links)
        if f"{path}{os.sep}".startswith(self._ignored) or "__pycache__" in path:
            return
        if event == "open":
            self._files.setdefault(path, _state(path))
            path = str(Path(path).parent)  # where a file that was looked for in vain would be
        if path not in self._folders:
            self._folders[path] = []  # since listing it comes back here
            self._folders[path] = _names(path)


def unchanged(inputs: Inputs, *, unread: Iterable[Path]) -> bool:
    """Whether all is as it was. The way to an `unread` path may have come or gone."""
    ways = {way for path in unread for way in (path.resolve(), *path.resolve().parents)}
    return all(
        Path(folder, name).resolve() in ways
        for folder, names in inputs["folders"].items()
        for name in set(names) ^ set(_names(folder))
    ) and all(checksum(path) == digest for path, digest in inputs["files"].items())


def software() -> bytes:
    """What changes with pkvpc's own code, and with the version of any library."""
    code = [
        checksum(path) for path in sorted(_PACKAGE.rglob("*")) if path.suffix in (".py", ".lark")
    ]
    versions = [path.name for folder in _libraries() for path in Path(folder).glob("*.dist-info")]
    return repr([sys.version, code, sorted(versions)]).encode()


def checksum(path: Path | str) -> str | None:
    """The SHA-256 of a file, if it is one that can be read."""
    with suppress(OSError, ValueError):
        if Path(path).is_file():
            with Path(path).open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    return None


def _libraries() -> list[str]:
    folders = [sysconfig.get_path("purelib"), sysconfig.get_path("platlib")]
    return list(dict.fromkeys([*folders, site.getusersitepackages()]))


def _state(path: str) -> object:
    with suppress(OSError, ValueError):
        if stat.S_ISREG((status := Path(path).stat()).st_mode):
            return status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return None


def _names(folder: str) -> list[str]:
    """What a folder holds, less hidden files, and the settings files that apply in it."""
    with suppress(OSError, ValueError):
        names = [path.name for path in Path(folder).iterdir()]
        shown = [name for name in names if not name.startswith((".", "__pycache__"))]
        return sorted([*shown, *map(str, settings_files(Path(folder)))])
    return []
