"""Temporary folders. Those that a killed job leaves behind are removed by a later one.

A job locks its folder, and the system frees the lock however the job ends. The lock's name holds
the machine's, since the nodes of a cluster may share temporary files and yet not see their locks.
"""

import platform
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

_PREFIX = "pkvpc-"
_FILES = "f"  # short, as the path of a socket must be


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """An empty folder that only this user can read, for the length of the block."""
    from filelock import FileLock

    with TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True) as name:
        own = Path(name)
        with FileLock(_lock(own)):
            (own / _FILES).mkdir()  # only now does the folder look like one that can be abandoned
            for folder in own.parent.glob(f"{_PREFIX}*"):
                with suppress(OSError):  # it is in use, or another job has just removed it
                    if folder.lstat().st_uid == own.stat().st_uid and _is_scratch(folder):
                        FileLock(_lock(folder)).acquire(blocking=False).lock.release()
                        shutil.rmtree(folder)
            yield own / _FILES


def _lock(folder: Path) -> Path:
    return folder / f"{platform.node()}.lock"


def _is_scratch(folder: Path) -> bool:
    return not folder.is_symlink() and {*folder.iterdir()} == {_lock(folder), folder / _FILES}
