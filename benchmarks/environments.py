"""The peers' own environments, made on first use."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

VPC = ["r-vpc=1.2.4", "r-data.table", "r-readr"]
RXODE2 = [
    "r-rxode2=5.0.1",
    "r-data.table",
    "c-compiler",
    "cxx-compiler",
    "fortran-compiler",
    "make",
]
NLMIXR2 = ["r-nlmixr2est=5.0.2", "r-nlmixr2data", *RXODE2]
PHARMPY = "pharmpy-core>=2.1,<3"


def rscript(prefix: Path, packages: list[str]) -> Path:
    """Rscript of the conda environment at `prefix`, made of `packages` if it is absent."""
    program = prefix / "bin" / "Rscript"
    if not program.exists():
        from rattler import VirtualPackage, install, solve

        async def create() -> None:
            virtual = VirtualPackage.detect()
            records = await solve(["conda-forge"], packages, virtual_packages=virtual)
            await install(records, prefix.absolute(), show_progress=False)

        print(f"Installing {packages[0]} from conda-forge into {prefix}", file=sys.stderr)
        asyncio.run(create())
    return program


def with_compilers(program: Path) -> list[str | Path]:
    """The command that runs a conda environment's program where it finds that one's compilers."""
    return ["env", f"PATH={program.parent.absolute()}{os.pathsep}{os.environ['PATH']}", program]


def pharmpy_python(prefix: Path) -> Path:
    """Python of the virtual environment at `prefix`, which gets Pharmpy if it lacks it."""
    python = prefix / "bin" / "python"
    if not (prefix / "bin" / "pharmpy").exists():
        print(f"Installing Pharmpy into {prefix}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", prefix], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", PHARMPY], check=True)
    return python
