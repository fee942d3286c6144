"""The compiled parts of the engine, kept in pkvpc's cache from one process to the next.

They are kept as object code, which loads without Numba: that would take a second to start.
"""

import ctypes
import functools
import hashlib
import importlib
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import llvmlite
import numpy as np

from pkvpc.engine import state
from pkvpc.engine.compiler import machine
from pkvpc.errors import ToolError
from pkvpc.jobs.cache import cache_folder
from pkvpc.jobs.output import write_file

_ENTRIES = {
    "run": "kernel.subjects",
    "draw": "kernel.draws",
    "solve_linear": "kernel.solving",
    "solve_equations": "kernel.solving",
    "follow_derivatives": "tangents.moves",
    "estimate": "conditional.subjects",
}
_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)
_DIGEST_SIZE = hashlib.sha256().digest_size


@dataclass(frozen=True)
class Entry:
    """``int64 f(int64 state, int64 what)``. `code` keeps it alive."""

    address: int
    code: Any

    @functools.cached_property
    def ctypes(self) -> Any:
        return _SIGNATURE(self.address)


def _version(name: str) -> str:
    package = _ENTRIES[name].partition(".")[0]
    patterns = {"kernel/*.py", "solvers/*.py", "state.py", "vectors.py", f"{package}/*.py"}
    files = sorted(path for each in patterns for path in Path(__file__).parents[1].glob(each))
    # The layouts count as they were imported: code made for others would follow wild addresses.
    layouts = [state.HEADER, *(x for x in vars(state).values() if isinstance(x, np.dtype))]
    facts = repr([layouts, llvmlite.__version__, machine.processor()]).encode()
    return hashlib.sha256(b"".join(map(Path.read_bytes, files)) + facts).hexdigest()[:16]


_VERSIONS = {name: _version(name) for name in _ENTRIES}
_LOCK = threading.Lock()


def compiled(name: str) -> Entry:
    """One of the kernel's entries."""
    with _LOCK:
        return _compiled(name)


@functools.cache
def _compiled(name: str) -> Entry:
    path, stored = cache_folder() / "pkvpc-engine" / _VERSIONS[name] / f"{name}.bin", b""
    with suppress(OSError):
        stored = path.read_bytes()
    content = stored[_DIGEST_SIZE:]
    if stored[:_DIGEST_SIZE] != hashlib.sha256(content).digest():  # damage only costs time
        content = _build(name)
        with suppress(ToolError):
            write_file(path, hashlib.sha256(content).digest() + content)
    if b"numba_" in content:  # it calls Numba's own library, which a first compilation links
        importlib.import_module("numba").njit(lambda: 0)()
    code = machine.load(content)
    return Entry(code.get_function_address(f"pkvpc_{name}"), code)


def _build(name: str) -> bytes:
    from pkvpc.engine.kernel.building import translate

    function = getattr(importlib.import_module(f"pkvpc.engine.{_ENTRIES[name]}"), name)
    if _version(name) != _VERSIONS[name]:
        raise ToolError("pkvpc was changed while it was running.", remedy="Start it again.")
    return machine.object_code(*translate(function), f"pkvpc_{name}")
