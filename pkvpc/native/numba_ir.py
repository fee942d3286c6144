"""Translating a Python function into LLVM's intermediate representation (IR) with Numba."""

import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numba
from numba.core import event


def translate(function: Callable[[int, int], int]) -> tuple[str, str]:
    """Compile a function of two integers. Returns the optimised IR and the C function's name."""
    options: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
    with (
        kept_interrupts() as check,
        event.install_listener("numba:compile", _Watcher(check)),
        _rare_collections(),
    ):
        made = numba.cfunc("int64(int64, int64)", **options)(function)
    return made.inspect_llvm(), made.native_name


@contextmanager
def _rare_collections() -> Iterator[None]:
    """Collect garbage rarely, since Numba keeps most of what it makes."""
    usual = gc.get_threshold()
    gc.set_threshold(200_000)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@dataclass
class _Watcher(event.Listener):
    """Checks for a Ctrl-C each time that Numba starts to compile a function."""

    check_interrupt: Callable[[], None]

    def on_start(self, event: event.Event) -> None:
        self.check_interrupt()

    def on_end(self, event: event.Event) -> None:
        pass


@contextmanager
def kept_interrupts() -> Iterator[Callable[[], None]]:
    """Remember a Ctrl-C that arrives in a destructor or a C callback, where it cannot be raised.

    The context manager yields a function that raises the remembered KeyboardInterrupt. If that is
    never called, the interrupt is raised on leaving the context.
    """
    previous_hook, was_interrupted = sys.unraisablehook, False

    def keep(unraisable: "sys.UnraisableHookArgs") -> None:
        nonlocal was_interrupted
        if unraisable.exc_type is KeyboardInterrupt:
            was_interrupted = True
        else:
            previous_hook(unraisable)

    def check() -> None:
        if was_interrupted:
            raise KeyboardInterrupt

    sys.unraisablehook = keep
    try:
        yield check
    finally:
        sys.unraisablehook = previous_hook
        check()
