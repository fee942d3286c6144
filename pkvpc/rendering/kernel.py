"""The executor's end inside the kernel. Under plain `quarto render` there is no session."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from pkvpc.errors import PkvpcError

PROGRESS = "application/vnd.pkvpc.progress+json"
ERROR_FILE = "error.pickle"


@dataclass(frozen=True)
class Session:
    """Where the template's files go, and what all its documents share."""

    folder: Path
    jobs: int
    closers: list[Callable[[], None]] = field(default_factory=list)
    names: set[str] = field(default_factory=set)
    results: dict[str, object] = field(default_factory=dict)


session: Session | None = None


def begin(folder: str, jobs: int) -> None:
    """Start the session."""
    global session
    session = Session(Path(folder), jobs)


def end() -> None:
    """Close any document that the template left open."""
    for close in session.closers if session else []:
        close()


def show_inline(value: object) -> None:
    """Display the value of an inline expression: as literal text, unless it is Markdown."""
    from IPython.display import Markdown, display

    from pkvpc.blocks import Math, Ref, Strong
    from pkvpc.rendering.markup import inline

    if isinstance(value, Markdown):
        text = value.data
    elif isinstance(value, int | float) and value >= 0:
        text = str(value)  # as it stands, so that it can be part of an equation
    else:
        text = inline(value if isinstance(value, Ref | Strong | Math) else str(value))
    display({"text/markdown": text}, raw=True)


def report_figures(done: int, total: int) -> None:
    """Tell the executor how far the drawing has come."""
    from IPython.display import display

    if session:
        display({PROGRESS: {"done": done, "total": total}}, raw=True)


def save_error() -> None:
    """Hand the last cell's error to the executor, if it is one for the user."""
    import pickle

    error = getattr(sys, "last_value", None)
    if session and isinstance(error, PkvpcError):
        (session.folder / ERROR_FILE).write_bytes(pickle.dumps(error))
