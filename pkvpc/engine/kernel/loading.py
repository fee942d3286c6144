"""Loading the engine's compiled functions from the cache, and compiling them on first use."""

import functools
import importlib
import threading
from collections.abc import Callable
from pathlib import Path

import numpy as np

from pkvpc.engine import state
from pkvpc.errors import ToolError
from pkvpc.jobs.progress import announce
from pkvpc.native.compiled_cache import Entry, kept, version_of

#: The functions that are compiled separately, each with its module in `pkvpc.engine`.
_ENTRIES = {
    "run": "kernel.subjects",
    "draw": "kernel.random_numbers",
    "solve_linear": "kernel.solving",
    "solve_equations": "kernel.solving",
    "follow_derivatives": "sensitivities.solver",
    "estimate": "ebe.subjects",
}


def _version(name: str) -> str:
    """The cache key of a compiled function, which changes whenever its source files do."""
    package = _ENTRIES[name].partition(".")[0]
    patterns = {"kernel/*.py", "solvers/*.py", "state.py", f"{package}/*.py"}
    patterns |= {"vectors.py", "exponential.py"}
    files = sorted(path for each in patterns for path in Path(__file__).parents[1].glob(each))
    # The key includes the layouts as this process imported them, since code that was compiled for
    # other layouts would read and write at wrong addresses.
    layouts = [state.HEADER, *(x for x in vars(state).values() if isinstance(x, np.dtype))]
    return version_of(files, layouts)


_VERSIONS = {name: _version(name) for name in _ENTRIES}
_LOCK = threading.Lock()


def compiled(name: str) -> Entry:
    """The machine code of one of the engine's functions, such as ``"run"`` for the event loop.

    It is loaded from the cache, or compiled if it is not there. Any thread may call this.
    """
    with _LOCK:
        return _compiled(name)


@functools.cache
def _compiled(name: str) -> Entry:
    return kept(name, _VERSIONS[name], functools.partial(_source, name))


def _source(name: str) -> Callable[[int, int], int]:
    """Import the Python function that must be compiled, and tell the user about the wait."""
    function = getattr(importlib.import_module(f"pkvpc.engine.{_ENTRIES[name]}"), name)
    if _version(name) != _VERSIONS[name]:
        raise ToolError("pkvpc was changed while it was running.", remedy="Start it again.")
    _announce_once("simulation" if _ENTRIES[name].startswith("kernel.") else "estimation")
    return function


@functools.cache
def _announce_once(part: str) -> None:
    announce(f"Compiling the {part} engine. This happens once, and takes under a minute.")
