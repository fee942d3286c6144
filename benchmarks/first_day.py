"""The first day: `pkvpc demo` with an empty cache, against the same with Quarto and the engine."""

import compileall
import shutil
import statistics
import sys
from pathlib import Path

import pkvpc
from benchmarks.measure import Cost, measure, verdict

TARGET = 2.5  # times as long, at most


def run(folder: Path, *, repeats: int) -> bool:
    """Time both cases in turn, print the results, and say whether they meet the target."""
    compileall.compile_dir(Path(pkvpc.__file__).parent, quiet=1)  # as pip does
    rounds = [_round(folder.absolute()) for _ in range(repeats)]
    print(f"\nThe first day: pkvpc demo; median of {repeats}")
    print(f"{'':26}{'wall s':>8}{'CPU s':>8}{'peak MB':>9}")
    for name in rounds[0]:
        cost = sorted((each[name] for each in rounds), key=lambda cost: cost.wall)[repeats // 2]
        print(f"{name:26}{cost.wall:8.2f}{cost.cpu:8.2f}{cost.megabytes:9.0f}")
    if not any((folder / "cache").glob("quarto-*")):
        print("pkvpc found a Quarto on this machine, so the times hold no installation.")
    pairs = (each.values() for each in rounds)
    ratio = statistics.median(first.wall / later.wall for first, later in pairs)
    return verdict({f"empty cache: {ratio:.2f} times as long (at most {TARGET})": ratio <= TARGET})


def _round(folder: Path) -> dict[str, Cost]:
    """Run the demo twice. The second time, it finds no figure or result of the first."""
    cache, output = folder / "cache", folder / "out"
    command = ["env", f"PKVPC_CACHE={cache}", sys.executable, "-m", "pkvpc", "demo", "-o", output]
    stale = {"empty cache": cache, "Quarto and engine cached": cache / "pkvpc-results"}
    costs: dict[str, Cost] = {}
    for name, removed in stale.items():
        for each in (removed, output):
            shutil.rmtree(each, ignore_errors=True)
        costs |= measure({name: command}, repeats=1)
    return costs
