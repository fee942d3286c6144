"""Record the files that a template reads, to tell later whether its report is still up to date.

Python's audit events name every file that is opened and every folder that is listed, so a template
need not declare its inputs. A file that was looked for but did not exist is recorded too, since the
template would use it once it appears.
"""

import hashlib
import inspect
import os
import site
import stat
import sys
import sysconfig
import traceback
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypedDict

from pkvpc.errors import PkvpcError, ToolError
from pkvpc.jobs.cache import cache_folder
from pkvpc.jobs.manifest import REPORT, REPORT_INDEX, SCENARIO_REPORT, TRIAL_REPORT, read_manifest
from pkvpc.jobs.one_look import once_per_look, one_look
from pkvpc.rendering.neighbours import Neighbours
from pkvpc.run.files import find_run
from pkvpc.run.folders import entries
from pkvpc.settings.load import settings_files

_PACKAGE = Path(__file__).parents[1]
_UNWATCHED_SOURCES = ("subprocess.Popen", "os.system", "socket.connect", "sqlite3.connect")
_READINGS = ("open", "os.listdir", "os.scandir")
_EVENTS = frozenset([*_UNWATCHED_SOURCES, *_READINGS, "pkvpc.parent"])
_REPORT_KINDS = (REPORT, TRIAL_REPORT, SCENARIO_REPORT, REPORT_INDEX)


class Dependencies(TypedDict):
    """What a template read: files with checksums, folders with listings, and missing paths.

    `parents` are the paths at which it found the run that its own was based on.
    """

    files: dict[str, str | None]
    folders: dict[str, list[str]]
    missing: list[str]
    parents: list[str]


class DependencyWatcher:
    """Records the files and folders that this process reads, except libraries and `ignored`.

    It wraps `os.stat` until `finish`, because Python has no audit event or other hook for a test of
    whether a file exists. It is used only in the kernel that pkvpc starts for one report.
    """

    def __init__(self, ignored: Iterable[Path]) -> None:
        caches = [cache_folder() / "pkvpc-", cache_folder() / "quarto-"]
        folders = [*ignored, *_libraries(), sysconfig.get_path("stdlib"), "/proc", "/sys", "/dev"]
        self._ignored = (*map(str, caches), *(f"{folder}{os.sep}" for folder in folders))
        self._files: dict[str, object] = {}
        self._folders: dict[str, list[str]] = {}
        self._missing: set[str] = set()
        self._parents: list[str] = []
        self._watching, self._is_complete = True, True

        # Each call of `id` is an event too, and a plain function costs a seventh of a method.
        def hook(event: str, arguments: tuple[Any, ...]) -> None:
            if event in _EVENTS:
                self._on_audit_event(event, arguments)

        sys.addaudithook(hook)
        # Asking whether a path exists raises no audit event, so `os.stat` itself is replaced.
        self._stat = os.stat
        vars(os)["stat"] = self._recording_stat

    def finish(self) -> Dependencies | None:
        """Stop recording, and return what was read.

        Returns None if a file changed after it was read, or if the template used a source that
        cannot be watched, such as a database.
        """
        self._watching = False
        vars(os)["stat"] = self._stat
        for module in list(sys.modules.values()):  # only their compiled copies were opened
            file = getattr(module, "__dict__", {}).get("__file__")
            if isinstance(file, str) and not file.startswith(
                (*self._ignored, f"{_PACKAGE}{os.sep}")
            ):
                self._files.setdefault(file, _state(file))
        files = {path: checksum(path) for path in self._files}
        changed = any(_state(path) != state for path, state in self._files.items())
        if changed or not self._is_complete:
            return None
        return {
            "files": files,
            "folders": self._folders,
            "missing": sorted(self._missing),
            "parents": self._parents,
        }

    def _recording_stat(
        self, path: int | str | Path, *, dir_fd: int | None = None, follow_symlinks: bool = True
    ) -> os.stat_result:
        try:
            return self._stat(path, dir_fd=dir_fd, follow_symlinks=follow_symlinks)
        except FileNotFoundError:
            if dir_fd is None and (watched := self._watched(path)):
                self._missing.add(watched)
            raise

    def _watched(self, given: int | str | Path) -> str | None:
        """Make a path absolute. Returns None for a file descriptor or a path that is ignored."""
        if isinstance(given, int):
            return None
        path = os.path.abspath(os.fsdecode(given))  # noqa: PTH100 (keeps links)
        if f"{path}{os.sep}".startswith(self._ignored) or "__pycache__" in path:
            return None
        return path

    def _on_audit_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _UNWATCHED_SOURCES and not _is_called_by_pkvpc():
            self._is_complete = False  # what a program or a database gives can change unseen
        if event == "pkvpc.parent":  # from `pkvpc.evaluation.lineage.find_parent`
            self._parents.append(arguments[0])
        if event not in _READINGS or not self._watching:
            return
        path = self._watched(arguments[0] or ".")
        if path is None or (event == "open" and arguments[2] & os.O_CREAT):
            return
        if event == "open":
            self._files.setdefault(path, _state(path))
            path = str(Path(path).parent)  # where a file that was looked for in vain would be
        if path not in self._folders:
            self._folders[path] = []  # since listing it comes back here
            self._folders[path] = _names(path)


def unchanged(
    dependencies: Dependencies,
    *,
    output: Path,
    by_products: Iterable[Path],
    run: Path | None = None,
) -> bool:
    """Whether the recorded files and folders are unchanged, except for reports written since.

    Report files in `output`, or in new folders above it, do not count as changes. Nor do the
    `by_products` that Quarto leaves next to a template. If the report is about one `run` alone, nor
    do the files and reports of its `Neighbours`.
    """
    output = output.resolve()
    changed = [Path(p) for p, digest in dependencies["files"].items() if checksum(p) != digest]
    differing = [
        Path(folder, name)
        for folder, names in dependencies["folders"].items()
        for name in set(names) ^ set(_names(folder))
    ]
    if run and (changed or differing):
        with one_look(), suppress(PkvpcError):  # from a run that can no longer be found
            shown = [find_run(run), *map(find_run, dependencies["parents"])]
            others = Neighbours(shown, dependencies["missing"])
            changed = [path for path in changed if not others.may_change(path)]
            differing = [p for p in differing if not (_is_report(p) or others.may_come_or_go(p))]
    come_or_gone = {*differing, *(Path(path) for path in dependencies["missing"] if _exists(path))}
    written = _report_files(output)
    for path in set(map(Path.resolve, come_or_gone)) - set(map(Path.resolve, by_products)):
        leads_to_output = output.is_relative_to(path)
        if leads_to_output and not path.exists():
            continue
        if not (leads_to_output or path.is_relative_to(output)) or _has_other_files(path, written):
            return False
    return not changed


@once_per_look
def _is_report(path: Path) -> bool:
    return not _has_other_files(path, _report_files(path.parent))


@once_per_look
def _exists(path: str) -> bool:
    return os.path.exists(path)  # noqa: PTH110 (never raises)


def _has_other_files(path: Path, report_files: set[Path]) -> bool:
    """Whether `path` is or contains a file that no report wrote, such as a bootstrap's result."""
    if not os.path.isdir(path):  # noqa: PTH112 (never raises)
        return path not in report_files
    report_files = report_files | _report_files(path)
    return any(_has_other_files(child, report_files) for child in entries(path))


def _report_files(folder: Path) -> set[Path]:
    with suppress(OSError, ToolError):
        return {folder / each.name for each in read_manifest(folder) if each.kind in _REPORT_KINDS}
    return set()


@once_per_look
def software() -> bytes:
    """A fingerprint of pkvpc's source code and of the versions of Python and all its libraries."""
    code = [
        checksum(path) for path in sorted(_PACKAGE.rglob("*")) if path.suffix in (".py", ".lark")
    ]
    versions = [path.name for folder in _libraries() for path in Path(folder).glob("*.dist-info")]
    return repr([sys.version, code, sorted(versions)]).encode()


@once_per_look
def checksum(path: Path | str) -> str | None:
    """The SHA-256 checksum of a file, or None if it cannot be read."""
    with suppress(OSError, ValueError):
        if Path(path).is_file():
            with Path(path).open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    return None


def _is_called_by_pkvpc() -> bool:
    """Whether the current call comes from pkvpc, and not straight from a template's own code."""
    files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(inspect.currentframe()))
    return any(file.startswith(f"{_PACKAGE}{os.sep}") and file != __file__ for file in files)


def _libraries() -> list[str]:
    folders = [sysconfig.get_path("purelib"), sysconfig.get_path("platlib")]
    return list(dict.fromkeys([*folders, site.getusersitepackages()]))


def _state(path: str) -> object:
    """A file's size and times, by which a change is noticed, or None if it is not a file."""
    with suppress(OSError, ValueError):
        if stat.S_ISREG((status := Path(path).stat()).st_mode):
            return status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return None


@once_per_look
def _names(folder: str) -> list[str]:
    """List a folder's visible entries, and the settings files that apply in it."""
    with suppress(OSError, ValueError):
        names = [path.name for path in Path(folder).iterdir()]
        visible = [name for name in names if not name.startswith((".", "__pycache__"))]
        return sorted([*visible, *map(str, settings_files(Path(folder)))])
    return []
