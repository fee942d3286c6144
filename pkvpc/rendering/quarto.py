"""Find a Quarto that pkvpc can use, and run it."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from pkvpc.errors import ToolError
from pkvpc.rendering import install

SUPPORTED = "1.9 or a later 1.x"
_SUPPORTED_VERSION = re.compile(r"1\.(9|[1-9]\d+)\.")


@dataclass(frozen=True)
class Quarto:
    """An installation of Quarto, with the command and environment variables that start it.

    `origin` says how it was found, for ``pkvpc doctor``.
    """

    program: Path
    version: str
    origin: str
    command: tuple[str, ...]
    variables: Mapping[str, str] = field(default_factory=dict)

    @property
    def environment(self) -> dict[str, str]:
        """The environment variables with which to run Quarto, so that it uses this Python."""
        return {**os.environ, **self.variables, "QUARTO_PYTHON": sys.executable}

    @property
    def pandoc(self) -> list[str]:
        """The command that starts this Quarto's Pandoc."""
        return self._tool("pandoc")

    @property
    def typst(self) -> list[str]:
        """The command that starts this Quarto's Typst."""
        return self._tool("typst")

    def _tool(self, name: str) -> list[str]:
        bundled = filter(Path.is_file, self.program.resolve().parent.glob(f"tools/**/{name}*"))
        exact = (path for path in bundled if path.stem == name)
        program = self.environment.get(f"QUARTO_{name.upper()}") or next(exact, None)
        return [os.fspath(program)] if program else [*self.command, name]


def find_quarto() -> Quarto | None:
    """Find a supported Quarto: in ``PKVPC_QUARTO``, else on the path, else in pkvpc's cache."""
    if named := os.environ.get("PKVPC_QUARTO"):
        quarto = _identify(os.path.expanduser(named), origin="named by PKVPC_QUARTO")  # noqa: PTH111
        if quarto and _SUPPORTED_VERSION.match(quarto.version):
            return quarto
        found = f"Quarto {quarto.version}" if quarto else "no Quarto program that starts"
        raise ToolError(
            f"PKVPC_QUARTO names {found}, and pkvpc needs Quarto {SUPPORTED}.",
            remedy="Set it to the path of such a `quarto` program, or unset it.",
            file=Path(named),
        )
    quarto = quarto_on_path()
    if quarto and _SUPPORTED_VERSION.match(quarto.version):
        return quarto
    return _cached_quarto() if install.is_installed() else None


def quarto_on_path() -> Quarto | None:
    """Find the Quarto on the path, whether or not its version is supported."""
    return _identify("quarto", origin="found on the path")


def ensure_quarto() -> Quarto:
    """Find a supported Quarto, or install one into pkvpc's cache if there is none."""
    if quarto := find_quarto():
        return quarto
    install.install_quarto()
    return _cached_quarto()


@contextmanager
def installing_meanwhile() -> Iterator[None]:
    """Install Quarto, if there is none, during a long job that comes before a report."""
    with ThreadPoolExecutor(1) as thread:
        found = thread.submit(ensure_quarto)
        yield
        found.result()


def run_quarto(args: Sequence[str]) -> int:
    """Run ``quarto`` with these arguments, on this terminal, and return its exit status."""
    quarto = ensure_quarto()
    # Templates take relative paths from PWD, which only a POSIX shell sets.
    environment = quarto.environment | {"PWD": str(Path.cwd())}
    return subprocess.run([*quarto.command, *args], env=environment, check=False).returncode


def _cached_quarto() -> Quarto:
    program, _ = install.layout(install.prefix())
    return Quarto(program, install.VERSION, "installed by pkvpc", *install.launch())


def _identify(command: str, *, origin: str) -> Quarto | None:
    """Ask the program `command` for its Quarto version. Returns None if it does not answer."""
    if not (found := shutil.which(command)):
        return None
    program = Path(found).absolute()
    if program.parent == Path.cwd() and command == "quarto":
        return None  # Windows looks in the current folder first, which may be someone's run
    # A conda package of Quarto starts only with its variables, which activation may not have set.
    roots = (root for root in program.parents[1:3] if any(root.glob("conda-meta/quarto-*")))
    variables = next((install.layout(root)[1] for root in roots), {})
    try:
        answer = subprocess.run(
            [program, "--version"], env=os.environ | variables, capture_output=True, timeout=60
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    version = re.match(rb"\d+\.\d+\.\d+", answer.stdout)
    return version and Quarto(program, version[0].decode(), origin, (str(program),), variables)
