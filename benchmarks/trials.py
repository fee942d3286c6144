"""W7: a thousand crossover trials with NCA and intervals, beside rxode2, data.table and lm."""

import shutil
import sys
from pathlib import Path

import numpy as np

from benchmarks.environments import with_compilers
from benchmarks.measure import SCRIPTS, measure, verdict

TRIALS, TARGET = 1000, 10  # times as fast, in computing on one thread
FLAT = 1.1  # the memory of ten times the trials, at most


def run(folder: Path, *, rscript: Path, repeats: int) -> bool:
    """Time both tools, print the results, and say whether they agree and meet the targets."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    own = [sys.executable, SCRIPTS / "trials_pkvpc.py", Path(__file__).parent / "models/w7.yml"]
    peer = [*with_compilers(rscript), SCRIPTS / "trials_rxode2.R"]
    tools = {"pkvpc": (own, TRIALS), "pkvpc, 10x": (own, 10 * TRIALS), "rxode2": (peer, TRIALS)}
    commands = {name: [*words, str(n), folder / name] for name, (words, n) in tools.items()}
    costs = measure(commands, repeats=repeats)
    found = {name: np.median(np.loadtxt(folder / name, ndmin=2), axis=0) for name in tools}
    print(f"\nW7: {TRIALS:,} trials; median of {repeats}")
    print(f"{'':12}{'compute s':>10}{'whole s':>9}{'MB':>7}{'power, AUC':>12}{'Cmax':>7}")
    for name, (seconds, auc, cmax) in found.items():
        cost = costs[name]
        print(
            f"{name:12}{seconds:10.2f}{cost.wall:9.2f}{cost.megabytes:7.0f}{auc:12.3f}{cmax:7.3f}"
        )
    ratio = found["rxode2"][0] / found["pkvpc"][0]
    growth = costs["pkvpc, 10x"].megabytes / costs["pkvpc"].megabytes
    power = found["pkvpc, 10x"][1:]
    error = 3.3 * np.sqrt(1.1 * power * (1 - power) / TRIALS)
    return verdict(
        {
            "the powers agree": bool((abs(found["rxode2"][1:] - power) < error).all()),
            f"{ratio:.1f} times as fast as rxode2; the target is {TARGET}": ratio >= TARGET,
            f"ten times the trials take {growth:.2f} times the memory": growth <= FLAT,
        }
    )
