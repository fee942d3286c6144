"""SIR of run 106, five iterations of 1,000 samples, beside 200 bootstrap fits of it."""

import shutil
import sys
from pathlib import Path

import pandas as pd

from benchmarks.estimation import LARGE
from benchmarks.measure import measure, verdict

_JOBS = {"sir": ["-n", "1000", "--iterations", "5"], "bootstrap": ["-n", "200"]}


def run(folder: Path, *, corpus: Path) -> bool:
    """Time both on one process, print the results, and say whether SIR takes no longer."""
    if not (corpus / LARGE).is_file():
        print(f"\nSIR: left out, since run 106 is not in {corpus}")
        return True
    shutil.rmtree(folder, ignore_errors=True)
    pkvpc = [sys.executable, "-m", "pkvpc"]
    measure({"compile": [*pkvpc, "verify", corpus / LARGE]}, repeats=1)
    commands = {
        name: [*pkvpc, name, corpus / LARGE, *sizes, "-j", "1", "-o", folder / name]
        for name, sizes in _JOBS.items()
    }
    costs = measure(commands, repeats=1)  # a second run would only resume the first
    print(f"\nSIR, run 106, once\n{'':12}{'wall s':>8}{'CPU s':>8}{'peak MB':>9}")
    for name, cost in costs.items():
        print(f"{name:12}{cost.wall:8.1f}{cost.cpu:8.1f}{cost.megabytes:9.0f}")
    sir, bootstrap = (pd.read_csv(folder / name / "summary.csv")["se"] for name in _JOBS)
    effective = pd.read_csv(folder / "sir" / "iterations.csv")["effective"].iloc[-1]
    ratios, share = sir / bootstrap, costs["sir"].cpu / costs["bootstrap"].cpu
    print(f"Standard errors: {ratios.min():.2f} to {ratios.max():.2f} times the bootstrap's")
    return verdict(
        {
            f"SIR converges, with an effective sample size of {effective:,.0f}": sir.notna().all(),
            f"SIR takes {share:.2f} of the bootstrap's CPU time (target 1)": share <= 1,
        }
    )
