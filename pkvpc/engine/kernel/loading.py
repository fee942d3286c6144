"""Loading the engine's compiled functions from the cache, and compiling them on first use.

Run as a script, this module compiles the functions that its arguments name into the cache.
"""

import atexit
import functools
import importlib
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from pkvpc.engine import state
from pkvpc.errors import ToolError
from pkvpc.jobs.progress import announce
from pkvpc.native.compiled_cache import Entry, is_kept, kept, version_of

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
#: The functions that `compile_side_by_side` has seen, each with any process that compiles it.
_ORDERED: dict[str, subprocess.Popen[bytes] | None] = {}


def compiled(name: str) -> Entry:
    """The machine code of one of the engine's functions, such as ``"run"`` for the event loop.

    It is loaded from the cache, or compiled if it is not there. Any thread may call this.
    """
    with _LOCK:
        return _compiled(name)


def compile_side_by_side(names: Sequence[str], *, cores: int) -> None:
    """Share out the compiling of those functions that the cache lacks, and return at once.

    `names` are in the order of their use. The first share is left to `compiled`, and each other
    goes to a process of its own. What such a process fails to store is compiled here after all.
    """
    with _LOCK:
        new = [name for name in names if name not in _ORDERED]
        _ORDERED.update(dict.fromkeys(new))
        missing = [name for name in new if not is_kept(name, _VERSIONS[name])]
        for share in np.array_split(missing, max(min(cores, len(missing)), 1))[1:]:
            helper = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, *share],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            atexit.register(helper.kill)
            _ORDERED.update(dict.fromkeys(share.tolist(), helper))
        for name in missing:
            _announce(name)


@functools.cache
def _compiled(name: str) -> Entry:
    if helper := _ORDERED.get(name):
        helper.wait()
    return kept(name, _VERSIONS[name], functools.partial(_source, name))


def _source(name: str) -> Callable[[int, int], int]:
    """Import the Python function that must be compiled, and tell the user about the wait."""
    function = getattr(importlib.import_module(f"pkvpc.engine.{_ENTRIES[name]}"), name)
    if _version(name) != _VERSIONS[name]:
        raise ToolError("pkvpc was changed while it was running.", remedy="Start it again.")
    _announce(name)
    return function


def _announce(name: str) -> None:
    _announce_once("simulation" if _ENTRIES[name].startswith("kernel.") else "estimation")


@functools.cache
def _announce_once(part: str) -> None:
    announce(f"Compiling the {part} engine. This happens once, and takes under a minute.")


if __name__ == "__main__":
    for each in sys.argv[1:]:
        compiled(each)
