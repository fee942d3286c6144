"""The cache of the compiled engine, tried on its smallest part in fresh processes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import pkvpc
from pkvpc.engine.kernel.loading import compiled

LOAD = "from pkvpc.engine.kernel.loading import compiled; compiled('draw')"
ENTRIES = ("run", "solve_linear", "solve_equations", "follow_derivatives", "estimate")
START = f"""
import sys, pkvpc.estimation.objective
from pkvpc.engine.kernel.loading import compiled
list(map(compiled, {ENTRIES}))
assert "numba" not in sys.modules
"""


def test_the_engine_is_compiled_once_for_each_version_and_outside_the_package(tmp_path):
    package, cache = tmp_path / "pkvpc", tmp_path / "cache"
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(pkvpc.__file__).parent, package, ignore=ignored)

    def compiles():
        settings = os.environ | {"PKVPC_CACHE": str(cache)}
        done = subprocess.run(
            [sys.executable, "-c", LOAD], cwd=tmp_path, env=settings, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return "Compiling the simulation engine" in done.stderr

    assert compiles()
    assert not compiles()
    for damaged in cache.rglob("draw-*"):
        damaged.write_bytes(damaged.read_bytes()[:100])
    assert compiles()
    with (package / "engine" / "state.py").open("a") as file:
        file.write("\n")
    assert compiles()
    assert not list(package.rglob("*.nb?"))


SIDE_BY_SIDE = """
import sys
from pkvpc.engine.kernel import loading
loading.compile_side_by_side(["run", "draw"], cores=2)
loading.compiled("draw")
print("numba" in sys.modules)
"""


@pytest.mark.sweep
@pytest.mark.parametrize("is_writable", [True, False])
def test_another_process_compiles_a_share_unless_it_cannot_hand_it_over(tmp_path, is_writable):
    (tmp_path / "file").touch()
    settings = os.environ | {"PKVPC_CACHE": str(tmp_path / ("cache" if is_writable else "file/x"))}
    done = subprocess.run(
        [sys.executable, "-c", SIDE_BY_SIDE], env=settings, capture_output=True, text=True
    )
    assert done.stdout.split() == [str(not is_writable)], done.stderr
    assert done.stderr.count("Compiling the simulation engine") == 1
    assert not list(tmp_path.rglob("run-*"))


def test_once_compiled_the_engine_starts_without_numba():
    list(map(compiled, ENTRIES))
    subprocess.run([sys.executable, "-c", START], check=True)
