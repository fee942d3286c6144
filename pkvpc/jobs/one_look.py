"""Read each file and folder only once, during a step that looks at many runs and writes nothing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_seen: ContextVar[dict[object, Any] | None] = ContextVar("seen", default=None)


@contextmanager
def one_look() -> Iterator[None]:
    """Within this, a function marked `once_per_look` answers as it first did."""
    token = _seen.set({} if (seen := _seen.get()) is None else seen)
    try:
        yield
    finally:
        _seen.reset(token)


def once_per_look(function: Callable[P, T]) -> Callable[P, T]:
    """Mark a function that reads files. Its callers must not change what it returns."""

    @wraps(function)
    def remembering(*args: P.args, **kwargs: P.kwargs) -> T:
        if (seen := _seen.get()) is None:
            return function(*args, **kwargs)
        if (key := (function, *args, *kwargs.items())) not in seen:
            seen[key] = function(*args, **kwargs)
        return seen[key]

    return remembering
