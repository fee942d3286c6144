"""Every command, function and template, on studies of 500 and 5,000 subjects and on corpus runs."""

import contextlib
import csv
import os
import random
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import pkvpc
from benchmarks.measure import Cost, measure, verdict
from pkvpc.resources import EXAMPLES

SIZES = (500, 5000)
MOST_GROWTH = 12
MOST_MEGABYTES = 30
#: Commands, or after `pkvpc.` calls, that any finished run can take.
ON_ANY_RUN = {
    "summary": "summary RUN",
    "verify": "verify RUN",
    "predict": "predict RUN -o OUT/predicted.csv",
    "simulate": "simulate RUN -n 100 -o OUT/simulated.parquet",
    "vpc": "vpc RUN -o OUT/vpc.png",
    "report": "report RUN --to html,pdf,docx -o OUT/evaluation --force",
}
ON_THE_STUDY = {
    "fit": "fit OUT/run1.mod -o RUN",
    **ON_ANY_RUN,
    "report -t vpc": "report RUN -t vpc -o OUT/vpc --force",
    "report -t comparison": "report RUN OUT/twin -t comparison -o OUT/comparison --force",
    "report, two runs": "report RUN OUT/twin -t vpc --to html -o OUT/both --force",
    "nca": "nca OUT/data.csv -o OUT/nca.csv",
    "bootstrap": "bootstrap RUN -n 4 -o OUT/jobs/bootstrap",
    "covariates": "covariates RUN --test CL:AGE:power -o OUT/jobs/search",
    "trial": "trial OUT/trial.yml -o OUT/jobs/trial",
    "trial, scenarios": "trial OUT/scenarios.yml -o OUT/jobs/scenarios",
    **{name: f"pkvpc.{name}(run)" for name in ("screen", "forest", "exposures")},
    "compare": "pkvpc.compare([run, 'OUT/twin'])",
    "dataset": "pkvpc.dataset(run.dataset.records[list(run.data_items)])",
}
WITHOUT_INPUT = {
    "demo": "demo -o OUT/demo",
    "init": "init OUT/project",
    "doctor": "doctor",
    "doctor --self-test": "doctor --self-test",
}
REGIMENS = "run: run\nregimens: {low: {amount: 50}, high: {amount: 100}}\n"
TRIAL = """trials: 100
measures: {plasma: {times: [0, 1, 2, 4, 8, 24]}}
metrics: {AUC: {statistic: auc_last}}
analyses: {Exposure: {test: ratio, metrics: [AUC], reference: low}}
"""


def run(folder: Path, *, corpus: Path, n_runs: int = 3) -> bool:
    """Time each job once, print the results, and say whether they grow no faster than they may."""
    shutil.rmtree(folder := folder.absolute(), ignore_errors=True)
    small, large = (_on_study(folder / str(size), size) for size in SIZES)
    print(f"\nWide: {SIZES[0]:,} and {SIZES[1]:,} subjects\n{'':21}{'wall s':>16}{'peak MB':>16}")
    checks = {}
    for name, few in small.items():
        many = large[name]
        print(f"{name:21}{few.wall:8.1f}{many.wall:8.1f}{few.megabytes:8.0f}{many.megabytes:8.0f}")
        growth = max(many.wall / few.wall, many.megabytes / few.megabytes)
        checks[f"{name}: {growth:.1f} times (at most {MOST_GROWTH})"] = growth <= MOST_GROWTH
    for path in sorted((folder / str(SIZES[1]) / "evaluation").glob("run1-evaluation.*")):
        size = path.stat().st_size / 1e6
        checks[f"{path.suffix}: {size:.1f} MB (under {MOST_MEGABYTES})"] = size < MOST_MEGABYTES

    with contextlib.chdir(folder):  # where the self-test writes its record
        for name, cost in _timed(WITHOUT_INPUT, folder, folder).items():
            print(f"{name:21}{cost.wall:8.1f}{cost.megabytes:16.0f}")

    print(f"\nWall s on corpus runs drawn at random: {', '.join(ON_ANY_RUN)}")
    for number, name in enumerate(random.sample(_plain_runs(corpus), n_runs)):
        costs = _timed(ON_ANY_RUN, corpus / name, folder / f"corpus-{number}")
        print("".join(f"{cost.wall:6.1f}" for cost in costs.values()), name)
    return verdict(checks)


def _plain_runs(corpus: Path) -> list[str]:
    """Runs with NONMEM's predictions and one endpoint, which need no option."""
    with (corpus / "index.csv").open(encoding="utf-8", newline="") as index:
        rows = [row for row in csv.DictReader(index) if "pred" in row["checks"].split()]
    names = [row["run"] for row in rows if row["ofv"] and "data-unresolved" not in row["tags"]]
    return [name for name in names if len(pkvpc.load(corpus / name).endpoints) == 1]


def _on_study(folder: Path, size: int) -> dict[str, Cost]:
    """Subjects of the demo's study, drawn with replacement, whose samples get a further error."""
    folder.mkdir(parents=True)
    records = pkvpc.dataset(pd.read_csv(EXAMPLES / "oral_study/source.csv")).records
    subjects, rng = [each for _, each in records.groupby("ID")], np.random.default_rng(size)
    drawn = rng.integers(len(subjects), size=size)
    data = pd.concat(subjects[each].assign(ID=number + 1) for number, each in enumerate(drawn))
    data["DV"] *= rng.lognormal(0, 0.05, len(data)).round(3)
    data.to_csv(folder / "data.csv", index=False, na_rep=".", float_format="%.6g")
    shutil.copy(EXAMPLES / "oral_study/run1.mod", folder)
    pkvpc.fit(shutil.copy(folder / "run1.mod", folder / "run2.mod"), folder / "twin")
    (folder / "trial.yml").write_text(f"{REGIMENS}{TRIAL}design: {{subjects: {size}}}\n")
    (folder / "scenarios.yml").write_text(f"{REGIMENS}end: 48\nsubjects: {size}\n")
    return _timed(ON_THE_STUDY, folder / "run", folder)


def command(job: str, output: Path, run: Path | None = None) -> list[str]:
    """Python's arguments for a job, which is a command of pkvpc's or, after `pkvpc.`, a call."""
    if job.startswith("pkvpc."):
        loading = f"run = pkvpc.load({os.fspath(run)!r}); " if run else ""
        return ["-c", f"import pkvpc; {loading}{job.replace('OUT', output.as_posix())}"]
    words = [word.replace("OUT", str(output)).replace("RUN", str(run)) for word in job.split()]
    return ["-m", "pkvpc", *words]


def _timed(jobs: dict[str, str], run: Path, output: Path) -> dict[str, Cost]:
    commands = {name: [sys.executable, *command(job, output, run)] for name, job in jobs.items()}
    return measure(commands, repeats=1)
