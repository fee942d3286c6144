"""Run the cells of one of pkvpc's own templates. As a script, this module is the process that does.

Those cells show nothing but through their `Document`, so they need no Jupyter kernel, which takes a
fifth of the time of a short report to start.
"""

import os
import pickle
import subprocess
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pkvpc.errors import ToolError
from pkvpc.rendering import kernel

Outputs = list[dict[str, Any]]  # of a cell, in Jupyter's form


@contextmanager
def plain_python(
    cwd: Path, environment: Mapping[str, str], progress: Callable[[dict[str, int]], None]
) -> Iterator[Callable[[str], Outputs]]:
    """Start a Python, and yield a function that runs code in it and returns the outputs."""
    pipe = subprocess.PIPE
    command = [sys.executable, "-P", "-m", __name__]
    env = {"OPENBLAS_NUM_THREADS": "1", **environment, "MPLBACKEND": "agg"}
    process = subprocess.Popen(
        command, cwd=cwd, env=env, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL
    )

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
