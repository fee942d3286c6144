"""The compiled parts of the engine, kept in pkvpc's cache from one process to the next."""

import functools
import hashlib
import pickle
import shutil
import tempfile
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import event

from pkvpc.engine import state
from pkvpc.engine.kernel.draws import draw
from pkvpc.engine.kernel.solving import solve_equations, solve_linear
from pkvpc.engine.kernel.subjects import run
from pkvpc.jobs.cache import cache_folder
from pkvpc.jobs.interrupts import kept_interrupts
from pkvpc.jobs.progress import announce

_ENTRIES = {f.__name__: f for f in (run, draw, solve_linear, solve_equations)}
# Numba would notice a change in an entry's own file only, so each version has a folder. It is taken
# with the imports: an upgrade under a running process must not file old code as the new version.
_ENGINE = Path(__file__).parents[1]
_FILES = (
    path for part in ("kernel/*.py", "solvers/*.py", "state.py") for path in _ENGINE.glob(part)
)
_SOURCES = b"".join(path.read_bytes() for path in sorted(_FILES))
# The layouts count as they were imported: code made for others would follow wild addresses.
_LAYOUTS = repr([state.HEADER, *(x for x in vars(state).values() if isinstance(x, np.dtype))])
_VERSION = hashlib.sha256(_SOURCES + _LAYOUTS.encode()).hexdigest()[:16]
_LOCK = threading.Lock()


def compiled(name: str) -> Any:
    """One of the kernel's entries, ``int64 f(int64 state, int64 what)``, as a Numba C function."""
    with _LOCK:
        return _compiled(name)


@functools.cache
def _compiled(name: str) -> Any:
    function = _ENTRIES[name]
    folder = _folder()
    try:
        return _load(function, folder)
    except (EOFError, pickle.UnpicklingError):  # a damaged cache only costs time
        assert folder
        shutil.rmtree(folder, ignore_errors=True)
        return _load(function, _folder())


def _load(function: Any, folder: Path | None) -> Any:
    config: Any = numba.config
    usual = config.CACHE_DIR
    options: Any = {"error_model": "numpy", "_nrt": False, "cache": folder is not None}
    config.CACHE_DIR = str(folder)
    try:
        with kept_interrupts() as check, event.install_listener("numba:compile", _Watcher(check)):
            return numba.cfunc("int64(int64, int64)", **options)(function)
    finally:
        config.CACHE_DIR = usual


def _folder() -> Path | None:
    folder = cache_folder() / "pkvpc-engine" / _VERSION
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return None
    return folder


@dataclass
class _Watcher(event.Listener):
    check_interrupt: Callable[[], None]

    def on_start(self, event: Any) -> None:
        self.check_interrupt()
        _announce_once()

    def on_end(self, event: Any) -> None:
        pass


@functools.cache
def _announce_once() -> None:
    announce("Compiling the simulation engine. This happens once, and takes under a minute.")
