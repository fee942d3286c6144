"""The compiled parts of the engine, kept in pkvpc's cache from one process to the next."""

import functools
import hashlib
import importlib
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
from pkvpc.jobs.cache import cache_folder
from pkvpc.jobs.interrupts import kept_interrupts
from pkvpc.jobs.progress import announce

_ENTRIES = {
    "run": "kernel.subjects",
    "draw": "kernel.draws",
    "solve_linear": "kernel.solving",
    "solve_equations": "kernel.solving",
    "follow_derivatives": "tangents.moves",
    "estimate": "conditional.subjects",
}


def _version(package: str) -> str:
    patterns = {"kernel/*.py", "solvers/*.py", "state.py", f"{package}/*.py"}
    files = sorted(path for each in patterns for path in Path(__file__).parents[1].glob(each))
    # The layouts count as they were imported: code made for others would follow wild addresses.
    layouts = repr([state.HEADER, *(x for x in vars(state).values() if isinstance(x, np.dtype))])
    return hashlib.sha256(b"".join(map(Path.read_bytes, files)) + layouts.encode()).hexdigest()[:16]


# Numba would notice a change in an entry's own file only, so each version has a folder. It is taken
# with the imports: an upgrade under a running process must not file old code as the new version.
_VERSIONS = {name: _version(module.partition(".")[0]) for name, module in _ENTRIES.items()}
_FUNCTIONS = {
    name: getattr(importlib.import_module(f"pkvpc.engine.{module}"), name)
    for name, module in _ENTRIES.items()
}
_LOCK = threading.Lock()


def compiled(name: str) -> Any:
    """One of the kernel's entries, ``int64 f(int64 state, int64 what)``, as a Numba C function."""
    with _LOCK:
        return _compiled(name)


@functools.cache
def _compiled(name: str) -> Any:
    function = _FUNCTIONS[name]
    folder = _folder(name)
    try:
        return _load(function, folder)
    except (EOFError, pickle.UnpicklingError):  # a damaged cache only costs time
        assert folder
        shutil.rmtree(folder, ignore_errors=True)
        return _load(function, _folder(name))


def _load(function: Any, folder: Path | None) -> Any:
    config: Any = numba.config
    usual = config.CACHE_DIR
    options: Any = {"error_model": "numpy", "_nrt": False, "cache": folder is not None}
    config.CACHE_DIR = str(folder)
    part = "simulation" if ".kernel." in function.__module__ else "estimation"
    try:
        with (
            kept_interrupts() as check,
            event.install_listener("numba:compile", _Watcher(check, part)),
        ):
            return numba.cfunc("int64(int64, int64)", **options)(function)
    finally:
        config.CACHE_DIR = usual


def _folder(name: str) -> Path | None:
    folder = cache_folder() / "pkvpc-engine" / _VERSIONS[name]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return None
    return folder


@dataclass
class _Watcher(event.Listener):
    check_interrupt: Callable[[], None]
    part: str

    def on_start(self, event: Any) -> None:
        self.check_interrupt()
        _announce_once(self.part)

    def on_end(self, event: Any) -> None:
        pass


@functools.cache
def _announce_once(part: str) -> None:
    announce(f"Compiling the {part} engine. This happens once, and takes under a minute.")
