"""The code that runs inside a template's Jupyter kernel on behalf of `pkvpc.rendering.execute`.

In a notebook, or a page that Quarto runs with Jupyter, nothing calls `begin`, and `session`
stays None.
"""

from __future__ import annotations

import json
import os
import pickle
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from pkvpc.errors import PkvpcError

if TYPE_CHECKING:
    from pkvpc.rendering.dependencies import DependencyWatcher
    from pkvpc.settings.document import DocumentSettings

PROGRESS = "application/vnd.pkvpc.progress+json"
RESULTS = "results.json"
# What the executor and the kernel hand to each other, in the session's folder.
ERROR_FILE, SETTINGS_FILE, DEPENDENCIES_FILE = "error.pickle", "settings.pickle", "inputs.json"


@dataclass(frozen=True)
class Session:
    """The state of one execution of a template, shared by all its `Document` objects.

    Attributes
    ----------
    folder
        Where the figures, tables and results are written.
    jobs
        The number of cores for drawing figures.
    vector
        Whether figures are also drawn as vector graphics, for a PDF.
    closers
        The function of each document that finishes its figures.
    names
        The names of figures and tables that are already taken.
    results
        The contents of ``results.json`` so far.
    """

    folder: Path
    jobs: int
    vector: bool = False
    closers: list[Callable[[], None]] = field(default_factory=list)
    names: set[str] = field(default_factory=set)
    results: dict[str, object] = field(default_factory=dict)


session: Session | None = None
settings: DocumentSettings | None = None
#: What takes the cells' outputs, where they run without Jupyter.
receiver: Callable[[dict[str, object]], None] | None = None
_watcher: DependencyWatcher | None = None


def begin(folder: str, jobs: int, *, vector: bool = False) -> None:
    """Start a session that writes into `folder`, load its settings, and start watching files."""
    from pkvpc.rendering.dependencies import DependencyWatcher

    global session, settings, _watcher
    session = Session(Path(folder), jobs, vector)
    settings = pickle.loads((session.folder / SETTINGS_FILE).read_bytes())
    private = [] if receiver else [Path(os.environ["IPYTHONDIR"])]
    _watcher = DependencyWatcher(ignored=[session.folder, *private])


def set_default_settings(default: DocumentSettings) -> None:
    """Apply these settings to the document, unless it already has settings.

    A report gets its settings in `begin`. Those of a notebook are the settings of the first run
    that it opens.
    """
    global settings
    if settings is None:
        settings = default


def end() -> None:
    """Finish drawing the figures, and save the list of files that the template read."""
    assert session
    assert _watcher
    for close in session.closers:
        close()
    (session.folder / DEPENDENCIES_FILE).write_text(json.dumps(_watcher.finish()))


def display(data: dict[str, object]) -> None:
    """Add an output to the current cell. `data` holds it under its media type."""
    if receiver:
        receiver(data)
    else:
        from IPython.display import display

        display(data, raw=True)


def show_inline(value: object) -> None:
    """Display the value of an inline expression: as literal text, unless it is Markdown."""
    from IPython.display import Markdown

    from pkvpc.blocks import Cite, Math, Ref, Strong
    from pkvpc.rendering.markup import inline

    if isinstance(value, Markdown):
        text = value.data
    elif isinstance(value, int | float) and value >= 0:
        text = str(value)  # as it stands, so that it can be part of an equation
    else:
        text = inline(value if isinstance(value, Ref | Cite | Strong | Math) else str(value))
    display({"text/markdown": text})


def report_figures(done: int, total: int) -> None:
    """Send the number of figures drawn so far to the progress bar of the rendering process."""
    if session:
        display({PROGRESS: {"done": done, "total": total}})


def save_error() -> None:
    """Save the last cell's error, if it is a `PkvpcError`, for the rendering process to raise."""
    error = getattr(sys, "last_value", None)
    if session and isinstance(error, PkvpcError):
        (session.folder / ERROR_FILE).write_bytes(pickle.dumps(error))
