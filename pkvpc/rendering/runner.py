"""Run the cells of one of pkvpc's own templates. As a script, this module is the process that does.

Those cells show nothing but through their `Document`, so they need no Jupyter kernel, which takes a
fifth of the time of a short report to start.
"""

import os
import pickle
import subprocess
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from pkvpc.errors import ToolError
from pkvpc.rendering import drawing, kernel
from pkvpc.resources import TEMPLATES

Outputs = list[dict[str, Any]]  # of a cell, in Jupyter's form


_spare: list[subprocess.Popen[bytes]] = []


def cell_environment() -> dict[str, str]:
    """The environment variables for a process that runs cells."""
    # Relative entries in PYTHONPATH would lead to the working folder.
    paths = filter(os.path.isabs, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    return os.environ | {"PYTHONPATH": os.pathsep.join(paths)}


@contextmanager
def started_early() -> Iterator[None]:
    """Start the process for the next template now, so that it imports its libraries meanwhile."""
    _spare.append(_start())
    try:
        yield
    finally:
        while _spare:
            with _spare.pop() as unused:
                unused.kill()


def _start() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        cwd=TEMPLATES,
        env={"OPENBLAS_NUM_THREADS": "1", **cell_environment(), "MPLBACKEND": "agg"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    )


@contextmanager
def plain_python(progress: Callable[[dict[str, int]], None]) -> Iterator[Callable[[str], Outputs]]:
    """Start a Python, and yield a function that runs code in it and returns the outputs."""
    process = _spare.pop() if _spare else _start()

    def run(code: str) -> Outputs:
        assert process.stdin
        assert process.stdout
        outputs = []
        try:
            pickle.dump(code, process.stdin)
            process.stdin.flush()
            while output := pickle.load(process.stdout):
                if figures := output.get("data", {}).get(kernel.PROGRESS):
                    progress(figures)
                else:
                    outputs.append(output)
        except (EOFError, OSError) as error:
            raise ToolError(
                "The process that ran the analysis was killed, perhaps for lack of memory.",
                remedy="Run the command again, with fewer jobs (`-j`) if memory is short.",
            ) from error
        return outputs

    with suppress(BrokenPipeError), process:
        try:
            yield run
        finally:
            process.kill()


def _serve() -> None:
    """Read code from standard input, and write its outputs, and then None, to standard output."""
    import queue
    import threading

    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # so that a stray print spoils no answer
    cells: queue.SimpleQueue[str] = queue.SimpleQueue()

    def listen() -> None:
        try:
            while True:
                cells.put(pickle.load(sys.stdin.buffer))
        finally:
            os._exit(1)  # even in the middle of a cell, once nobody waits for it

    def send(output: dict[str, Any] | None) -> None:
        pickle.dump(output, answers)
        answers.flush()

    threading.Thread(target=listen, daemon=True).start()
    kernel.receiver = lambda data: send({"output_type": "display_data", "data": data})
    drawing.collect_garbage_rarely()
    import pandas  # now, while the first cell may not have come

    # pandas 3 would hold text in Arrow, which makes each look-up of a column's name slow.
    pandas.set_option("mode.string_storage", "python")

    names: dict[str, object] = {}
    while True:
        try:
            exec(compile(cells.get(), "<cell>", "exec"), names)
        except Exception as error:
            sys.last_value = error
            send({"output_type": "error", "traceback": traceback.format_exc().splitlines()})
        send(None)


if __name__ == "__main__":
    _serve()
