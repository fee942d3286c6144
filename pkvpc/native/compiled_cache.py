"""A disk cache of compiled functions, so that each is compiled only once on a machine.

They are stored as object code, which loads without importing Numba. That import takes a second.
"""

import ctypes
import functools
import hashlib
import importlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import llvmlite
from llvmlite.binding import ExecutionEngine

from pkvpc.jobs import cache
from pkvpc.native import machine_code

_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)


@dataclass(frozen=True)
class Entry:
    """A loaded C function with the signature ``int64 f(int64, int64)``.

    `address` is valid for as long as `code`, the LLVM engine that owns the function, is kept.
    """

    address: int
    code: ExecutionEngine

    @functools.cached_property
    def ctypes(self) -> Callable[[int, int], int]:
        """The function as a Python callable, which releases the GIL while it runs."""
        return _SIGNATURE(self.address)


def version_of(files: Iterable[Path], *facts: object) -> str:
    """A cache key that changes with the source `files`, the `facts`, LLVM and the processor."""
    described = repr([*facts, llvmlite.__version__, machine_code.processor()]).encode()
    return hashlib.sha256(b"".join(map(Path.read_bytes, files)) + described).hexdigest()[:16]


def is_kept(name: str, version: str) -> bool:
    """Whether the cache has this version of a compiled function."""
    return cache.load(f"{name}-{version}", "engine") is not None


def kept(name: str, version: str, source: Callable[[], Callable[[int, int], int]]) -> Entry:
    """Load the compiled function `name` from the cache, compiling it first if it is not there.

    `version` comes from `version_of`. `source` returns the Python function for Numba to compile,
    and is called only if the cache lacks that version.
    """
    key = f"{name}-{version}"
    if (content := cache.load(key, "engine")) is None:
        from pkvpc.native.numba_ir import translate

        content = machine_code.object_code(*translate(source()), f"pkvpc_{name}")
        cache.store(key, content, "engine")
        cache.prune("engine")
    if b"numba_" in content:  # it calls Numba's own library, which a first compilation links
        importlib.import_module("numba").njit(lambda: 0)()
    code = machine_code.load(content)
    return Entry(code.get_function_address(f"pkvpc_{name}"), code)
