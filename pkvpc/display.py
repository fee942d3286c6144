"""The base classes of everything that shows itself in Jupyter.

What each result shows is in `pkvpc.notebook.views`, which is loaded when it is first needed.
"""

from importlib import import_module
from typing import Any


class Displayed:
    """Something that Jupyter shows as text, tables and pictures."""

    def _repr_html_(self) -> str:
        return import_module("pkvpc.notebook.showing").as_html(self)

    def _repr_pretty_(self, printer: Any, _is_cycle: bool) -> None:
        printer.text(_as_text(self))


class Result(Displayed):
    """A result that also prints as it is shown, in place of a list of all its attributes."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # Set on each class, because `dataclass` replaces a ``__repr__`` that is only inherited.
        cls.__repr__ = _as_text  # type: ignore[method-assign, assignment]


def _as_text(value: Displayed) -> str:
    return import_module("pkvpc.notebook.showing").as_text(value)
