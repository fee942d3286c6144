"""W2 to W4: simulating a population, beside rxode2. And the wait for a first prediction."""

import re
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from benchmarks.environments import with_compilers
from benchmarks.measure import SCRIPTS, SEED, Command, measure, verdict

TIMES = [0.5, 1, 2, 4, 6, 8, 12, 23.5, 71.5, 167.5, 239.5, 311.5, 312.5, 313, 314, 316, 320, 324]
TIMES += [336, 360]
CHECK_TIMES = [1, 23.5, 167.5, 314, 336, 360]
WEIGHTS = np.linspace(50, 100, 500)
TOLERANCE = 1e-6
TWO_THREADS = 1.7  # times as fast as one
VARIANT = 1.5  # times as long as its workload, at most
FIRST_PREDICTION = 1.5  # times as long as rxode2, at most
FIRST_USE = 60  # seconds, at most
#: Each tool's last argument: pkvpc's threads, or the style of rxode2's script.
TOOLS = {"pkvpc": "1", "pkvpc, 2 threads": "2", "rxode2": "usual", "rxode2, tuned": "tuned"}


@dataclass(frozen=True)
class Workload:
    replicates: int
    target: float  # times as fast as rxode2, in computing on one thread
    #: Each output at CHECK_TIMES, for 70 kg and no random effects, by rxode2 and mrgsolve alike.
    expected: dict[str, list[float]]
    max_megabytes: float | None = None


WORKLOADS = {
    "W2": Workload(
        1000, 30, {"Y": [1.202963, 0.2134916, 0.4592318, 1.740418, 0.4595543, 0.2489809]}, 500
    ),
    "W3": Workload(
        100,
        10,
        {
            "Y": [1.198895, 0.1465789, 0.3612456, 1.716261, 0.3669887, 0.1445677],
            "R": [96.88924, 85.14777, 72.15076, 68.65173, 71.90338, 85.40885],
        },
    ),
    "W4": Workload(100, 8, {"Y": [0.1399483, 0.2122364, 6.220554, 10.97252, 6.729299, 0.05275386]}),
}
#: Another form of a workload's model: its name, its control stream, and what is changed in that.
VARIANTS = {
    "W2": ("as $DES", "w2-des", ("", "")),
    "W3": ("KA = 100", "w3", ("$THETA 10 50 1.2", "$THETA 10 50 100")),
}


@dataclass(frozen=True)
class Study:
    """A workload's model and subjects, in a folder. With 0 replicates, nothing is random."""

    name: str
    folder: Path
    replicates: int
    rscript: Path

    def write(self, weights: Sequence[float], *, variant: bool = False) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)
        _, stem, change = VARIANTS[self.name] if variant else ("", self.name.lower(), ("", ""))
        model = (Path(__file__).parent / "models" / f"{stem}.mod").read_text().replace(*change)
        if not self.replicates:
            model = re.sub(r"\b(ETA|EPS)\(", r"0*\1(", model)
        (self.folder / "model.mod").write_text(model)
        events = [(0, 100, 1, 24, 13, 0, 1), *((time, 0, 2, 0, 0, 1, 0) for time in TIMES)]
        records = pd.DataFrame(
            [(i, *event, weight) for i, weight in enumerate(weights, 1) for event in events],
            columns=["ID", "TIME", "AMT", "CMT", "II", "ADDL", "DV", "MDV", "WT"],
        )
        records.to_csv(self.folder / "data.csv", index=False)
        records.head(2).to_csv(self.folder / "first.csv", index=False)

    def command(self, tool: str, tolerance: float = TOLERANCE) -> Command:
        program = [*with_compilers(self.rscript), SCRIPTS / "simulation_rxode2.R"]
        if tool.startswith("pkvpc"):
            program = [sys.executable, SCRIPTS / "simulation_pkvpc.py"]
        numbers = map(str, (self.replicates, SEED, tolerance))
        return [*program, self.name, self.folder, *numbers, self.folder / tool, TOOLS[tool]]

    def values(self, tool: str) -> np.ndarray:
        """The tool's last results, as outputs by subjects by times; at most 10,000 subjects."""
        shape = (len(WORKLOADS[self.name].expected), -1, len(TIMES))
        return np.fromfile(self.folder / f"{tool}.values").reshape(shape)

    def seconds(self, tool: str) -> np.ndarray:
        """The tool's median times for start-up, reading, compiling the model and computing."""
        return np.median(np.loadtxt(self.folder / f"{tool}.seconds", ndmin=2), axis=0)


def run(name: str, folder: Path, *, rscript: Path, repeats: int, share: float) -> bool:
    """Time one workload, print the results, and say whether they agree and meet the targets."""
    workload = WORKLOADS[name]
    checks = _accuracy(Study(name, folder / "check", 0, rscript))  # compiles the engine, if need be
    study = Study(name, folder / "timed", max(round(workload.replicates * share), 1), rscript)
    study.write(WEIGHTS)
    runs = {tool: (study, tool) for tool in TOOLS}
    if name in VARIANTS:
        label, other = f"pkvpc, {VARIANTS[name][0]}", replace(study, folder=folder / "variant")
        other.write(WEIGHTS, variant=True)
        runs = {label: (other, "pkvpc"), **runs}
    costs = measure({key: x.command(tool) for key, (x, tool) in runs.items()}, repeats=repeats)
    times = {key: x.seconds(tool) for key, (x, tool) in runs.items()}
    computing = {key: seconds[-1] for key, seconds in times.items()}
    ratios = {tool: seconds / computing["pkvpc"] for tool, seconds in computing.items()}

    print(
        f"\n{name}: {len(WEIGHTS)} subjects, {study.replicates:,} replicates; median of {repeats}"
    )
    titles = [
        "start s",
        "read s",
        "compile s",
        "compute s",
        "wall s",
        "CPU s",
        "peak MB",
        "x pkvpc",
    ]
    print(f"{'':17}", *(f"{title:>9}" for title in titles))
    for tool, cost in costs.items():
        seconds = (f"{each:9.2f}" for each in (*times[tool], cost.wall, cost.cpu))
        print(f"{tool:17}", *seconds, f"{cost.megabytes:9.0f}", f"{ratios[tool]:9.2f}")

    checks |= _agreement(study)
    ratio, gain = ratios["rxode2"], 1 / ratios["pkvpc, 2 threads"]
    checks[f"pkvpc computes {ratio:.1f}x as fast as rxode2 (target {workload.target}x)"] = (
        ratio >= workload.target
    )
    checks[f"two threads are {gain:.2f}x as fast as one (target {TWO_THREADS}x)"] = (
        gain >= TWO_THREADS
    )
    if name in VARIANTS:
        text = f"{label} takes {ratios[label]:.2f}x as long (at most {VARIANT}x)"
        checks[text] = ratios[label] <= VARIANT
    if limit := workload.max_megabytes:
        checks[f"pkvpc stays under {limit} MB"] = costs["pkvpc"].megabytes < limit
    return verdict(checks)


def start(folder: Path, *, rscript: Path, repeats: int) -> bool:
    """Time a whole process that solves W3 for one subject: after installing, and from then on."""
    study = Study("W3", folder, 0, rscript)
    study.write([70])
    ours = ["env", f"PKVPC_CACHE={folder / 'cache'}", *study.command("pkvpc")]
    first = measure({"pkvpc, first use": ours}, repeats=1)
    costs = first | measure({"pkvpc": ours, "rxode2": study.command("rxode2")}, repeats=repeats)
    print(f"\nFrom the start of a process to a new model's first prediction; median of {repeats}")
    print(f"{'':17}{'wall s':>8}{'CPU s':>8}{'peak MB':>9}")
    for tool, cost in costs.items():
        print(f"{tool:17}{cost.wall:8.2f}{cost.cpu:8.2f}{cost.megabytes:9.0f}")
    ratio = costs["pkvpc"].wall / costs["rxode2"].wall
    return verdict(
        {
            f"pkvpc takes {ratio:.2f}x as long as rxode2 (at most {FIRST_PREDICTION}x)": (
                ratio <= FIRST_PREDICTION
            ),
            f"its first use takes under {FIRST_USE} s": costs["pkvpc, first use"].wall < FIRST_USE,
        }
    )


def _accuracy(study: Study) -> dict[str, bool]:
    """Both sides have the same model, and the errors of both are near the tolerance."""
    study.write([70, *WEIGHTS[::10]])
    expected = np.array(list(WORKLOADS[study.name].expected.values()))
    checks, errors = {}, {}
    for tool in ("pkvpc", "rxode2"):
        measure({tool: study.command(tool, 1e-11)}, repeats=1)
        exact = study.values(tool)
        worst = np.abs(exact[:, 0, np.isin(TIMES, CHECK_TIMES)] / expected - 1).max()
        checks[f"{tool} gives the check values within {worst:.0e}"] = worst < 5e-7
        measure({tool: study.command(tool)}, repeats=1)
        errors[tool] = np.abs(study.values(tool) / exact - 1).max()
    text = "the worst relative error is {pkvpc:.0e} for pkvpc and {rxode2:.0e} for rxode2"
    return checks | {
        text.format(**errors): errors["pkvpc"] <= max(errors["rxode2"], 10 * TOLERANCE)
    }


def _agreement(study: Study) -> dict[str, bool]:
    """Kolmogorov-Smirnov tests of each output at each time, with Bonferroni's correction."""
    ours = study.values("pkvpc")
    checks = {
        "pkvpc gives the same numbers on two threads": np.array_equal(
            ours, study.values("pkvpc, 2 threads")
        )
    }
    for tool in ("rxode2", "rxode2, tuned"):
        test = stats.ks_2samp(ours, study.values(tool), axis=1, method="asymp")
        distance, p = test.statistic.max(), min(test.pvalue.min() * test.pvalue.size, 1)
        checks[f"{tool}: distributions agree within {distance:.1%} (p = {p:.2g})"] = p > 0.001
    return checks
