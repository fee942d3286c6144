"""Run a template's code cells in a fresh process, and write the result as Markdown.

A user's template gets a Jupyter kernel. pkvpc's own need only `pkvpc.rendering.runner`.
"""

import json
import math
import os
import pickle
import subprocess
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any

from pkvpc.jobs.progress import Update
from pkvpc.jobs.scratch import scratch_folder
from pkvpc.rendering import kernel
from pkvpc.rendering.cell_outputs import cell_markdown, traceback_text
from pkvpc.rendering.dependencies import Dependencies
from pkvpc.rendering.runner import Outputs, cell_environment, plain_python
from pkvpc.rendering.template import Template
from pkvpc.settings.document import DocumentSettings

if TYPE_CHECKING:
    from jupyter_client.manager import AsyncKernelManager

BODY = "executed.md"
_OUTPUTS = "cells.json"
_KERNEL = f"__import__('importlib').import_module({kernel.__name__!r})"
# Completion and debugging are of no use here, and would take half of the kernel's start.
_LAUNCH = (
    "import sys; sys.modules.update(jedi=None, debugpy=None); "
    "from ipykernel.kernelapp import launch_new_instance; launch_new_instance()"
)
_CAN_ENCRYPT = {"supported_encryption": "curve"}


class TemplateError(Exception):
    """A template's code raised an unexpected error. The message is the kernel's traceback."""


def execute(
    template: Template,
    parameters: Mapping[str, object],
    settings: DocumentSettings,
    *,
    folder: Path,
    jobs: int,
    vector: bool = False,
    update: Update,
    written: Callable[[], None] = lambda: None,
) -> Dependencies | None:
    """Run a template, and write its Markdown, figures, tables and results into `folder`.

    `vector` asks for vector figures too. `update` receives the progress. `written` is called as
    soon as the Markdown is complete, while figures may still be drawing. Returns the files and
    folders that the cells read, or None if those are not fully known or changed meanwhile.
    """
    (folder / kernel.SETTINGS_FILE).write_bytes(pickle.dumps(settings))
    (folder / kernel.RESULTS).write_bytes(b"{}\n")
    injected = "\n".join(f"{name} = {literal(value)}" for name, value in parameters.items())
    defaults = template.front_matter.get("execute") or {}
    cells = template.execution_order()
    markdown = [""] * len(cells)
    with _cell_runner(template, folder=folder, update=update) as run:
        run(f"{_KERNEL}.begin({str(folder)!r}, {jobs}, vector={vector})", "the start of the kernel")
        for done, (index, part) in enumerate(cells):
            update("Running the analysis", 0.4 * done / len(cells))
            place = f"{part.file.name}, line {part.line}"
            if part.inline:
                displayed = run(f"{_KERNEL}.show_inline(({part.code}))", place)
                markdown[index] = displayed[-1]["data"]["text/markdown"]
                continue
            options = {**defaults, **part.options}
            outputs = []
            if options.get("eval", True):
                outputs = run(part.code, place, may_fail=options.get("error", False))
            if part.declares_parameters:
                run(injected, place)
            name = f"{part.file.stem}-cell-{index + 1}"
            markdown[index] = cell_markdown(
                part.code, outputs, options=options, folder=folder, name=name
            )
        (folder / _OUTPUTS).write_bytes(json.dumps(markdown).encode())
        write_body(template, folder)
        written()
        run(f"{_KERNEL}.end()", "the drawing of the figures")
    return json.loads((folder / kernel.DEPENDENCIES_FILE).read_bytes())


def write_body(template: Template, folder: Path) -> None:
    """Join the template's prose and its cells' outputs in `folder` into one Markdown file there."""
    outputs = iter(json.loads((folder / _OUTPUTS).read_bytes()))
    parts = (part if isinstance(part, str) else next(outputs) for part in template.parts)
    (folder / BODY).write_bytes("".join(parts).encode())


def literal(value: object) -> str:
    """Write a value as Python source code. A path becomes a string with the absolute path.

    >>> literal({"run": "001", "limits": [1.5, float("inf")]})
    "{'run': '001', 'limits': [1.5, float('inf')]}"
    """
    match value:
        case None | bool():
            return repr(value)
        case str():
            return str.__repr__(value)
        case int():
            return repr(int(value))
        case float():
            return repr(float(value)) if math.isfinite(value) else f"float('{value}')"
        case PurePath():
            return repr(str(Path(value).absolute()))
        case Mapping():
            return "{" + ", ".join(f"{literal(k)}: {literal(v)}" for k, v in value.items()) + "}"
        case list() | tuple():
            return "[" + ", ".join(map(literal, value)) + "]"
        case _ if hasattr(value, "tolist"):  # NumPy's and pandas' numbers and arrays
            return literal(value.tolist())
    raise TypeError(f"A template's parameter cannot be a {type(value).__name__}.")


@contextmanager
def _cell_runner(
    template: Template, *, folder: Path, update: Update
) -> Iterator[Callable[..., Outputs]]:
    """Yield a function that runs code at a place of a template, and raises the errors in it."""

    def progress(figures: dict[str, int]) -> None:
        done, total = figures["done"], figures["total"]
        update(f"Drawing figures ({done} of {total})", 0.4 + 0.35 * done / total)

    def run(code: str, place: str, *, may_fail: bool = False) -> Outputs:
        outputs = outputs_of(code)
        errors = [output for output in outputs if output["output_type"] == "error"]
        if errors and not may_fail:
            outputs_of(f"{_KERNEL}.save_error()")
            if (folder / kernel.ERROR_FILE).exists():
                raise pickle.loads((folder / kernel.ERROR_FILE).read_bytes())
            raise TemplateError(f"The template failed at {place}.\n{traceback_text(errors[0])}")
        return outputs

    with (
        plain_python(progress) if template.is_built_in else _kernel(template.path.parent, progress)
    ) as outputs_of:
        yield run


@contextmanager
def _kernel(
    cwd: Path, progress: Callable[[dict[str, int]], None]
) -> Iterator[Callable[[str], Outputs]]:
    """Start a kernel, and yield a function that runs code in it and returns the outputs."""
    from nbclient import NotebookClient
    from nbformat import NotebookNode
    from nbformat.v4 import new_code_cell, new_notebook

    class Client(NotebookClient):
        def output(
            self,
            outs: list[NotebookNode],
            msg: dict[str, Any],
            display_id: str | None,
            cell_index: int,
        ) -> NotebookNode | None:
            if figures := msg["content"].get("data", {}).get(kernel.PROGRESS):
                progress(figures)
                return None
            return super().output(outs, msg, display_id, cell_index)

    def run(code: str) -> Outputs:
        cell = new_code_cell(code)
        client.nb.cells = [cell]
        client.execute_cell(cell, 0)
        return cell.outputs

    with scratch_folder() as private, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Proactor event loop")  # ZeroMQ copes, on Windows
        client = Client(
            new_notebook(),
            km=_manager(private),
            allow_errors=True,
            coalesce_streams=True,
            record_timing=False,
            iopub_timeout=120,
            raise_on_iopub_timeout=True,  # or a busy machine would silently lose a cell's output
            shutdown_kernel="immediate",
        )
        client.reset_execution_trackers()
        env = cell_environment() | {"IPYTHONDIR": str(private)}
        env.pop("MPLBACKEND", None)  # the kernel's own backend puts plots in the document
        with client.setup_kernel(cleanup_kc=True, cwd=str(cwd), env=env, stdout=subprocess.DEVNULL):
            yield run


def _manager(private: Path) -> "AsyncKernelManager":
    """Configure a kernel that uses this Python and imports nothing from its working folder."""
    from jupyter_client.kernelspec import KernelSpec, KernelSpecManager
    from jupyter_client.manager import AsyncKernelManager

    command = [sys.executable, "-P", "-c", _LAUNCH, "-f", "{connection_file}"]
    command += ["--IPKernelApp.ignore_cwd=True", "--HistoryManager.enabled=False"]

    class ThisPython(KernelSpecManager):
        def get_kernel_spec(self, kernel_name: str) -> KernelSpec:
            return KernelSpec(argv=command, language="python", metadata=_CAN_ENCRYPT)

    # Socket files cannot clash as ports can, but their paths must be short. Any user of the
    # machine could listen at a port, so what goes there is encrypted.
    sockets = {"transport": "ipc", "ip": str(private / "k")}
    usable = os.name == "posix" and len(os.fsencode(private)) < 90
    return AsyncKernelManager(
        kernel_spec_manager=ThisPython(),
        connection_file=str(private / "kernel.json"),
        **(sockets if usable else {"transport_encryption": "required"}),
    )
