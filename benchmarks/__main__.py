"""Run the workloads, and exit with status 1 if a result differs or a target is missed."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from benchmarks import (
    environments,
    estimation,
    first_day,
    kinds,
    populations,
    report,
    saem,
    simulation,
    sir,
    trials,
    w1,
    whole_analysis,
    wide,
)

WORKLOADS = [
    "W1",
    "kinds",
    *simulation.WORKLOADS,
    "start",
    "W5",
    "demo",
    "W6",
    "SAEM",
    "W7",
    "W8",
    "SIR",
    "wide",
    "analysis",
]

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("--workload", action="append", choices=WORKLOADS, help="default: all")
parser.add_argument(
    "--size", action="append", choices=w1.SIZES, help="of W1 and kinds; default: small, large"
)
parser.add_argument(
    "--share",
    type=float,
    default=1.0,
    help="of W2 to W4's replicates, rxode2's W8 draws",
)
parser.add_argument("--repeats", type=int, default=3)
parser.add_argument("--work", type=Path, default=Path("benchmarks/.work"), help="for inputs, peers")
parser.add_argument("--r", type=Path, help="a conda environment with r-vpc and r-data.table")
parser.add_argument("--rxode2", type=Path, help="one with r-rxode2, r-data.table and compilers")
parser.add_argument("--nlmixr2", type=Path, help="one with r-nlmixr2est and compilers")
parser.add_argument("--pharmpy", type=Path, help="a virtual environment with pharmpy-core")
parser.add_argument("--corpus", type=Path, default=Path("../shared/corpus"), help="of W5, W6, wide")
given = parser.parse_args()


def beside_vpc(name: str) -> Iterator[bool]:
    rscript = environments.rscript(given.r or given.work / "r", environments.VPC)
    options = {"rscript": rscript, "repeats": given.repeats}
    for size in given.size or ["small", "large"]:
        if name == "W1":
            python = environments.pharmpy_python(given.pharmpy or given.work / "pharmpy")
            yield w1.run(size, given.work / f"w1-{size}", python=python, **options)
        elif size in kinds.SIZES:
            yield kinds.run(size, given.work / name, **options)


def beside_rxode2(name: str) -> Iterator[bool]:
    rscript = environments.rscript(given.rxode2 or given.work / "rxode2", environments.RXODE2)
    folder, options = given.work / name.lower(), {"rscript": rscript, "repeats": given.repeats}
    if name == "start":
        yield simulation.start(folder, **options)
    elif name == "W5":
        yield report.run(folder, corpus=given.corpus.absolute(), **options)
    elif name == "W7":
        yield trials.run(folder, **options)
    elif name == "W8":
        yield populations.run(folder, share=given.share, **options)
    else:
        yield simulation.run(name, folder, share=given.share, **options)


def beside_nlmixr2(name: str) -> Iterator[bool]:
    rscript = environments.rscript(given.nlmixr2 or given.work / "nlmixr2", environments.NLMIXR2)
    folder, corpus = given.work / name.lower(), given.corpus.absolute()
    if name == "SAEM":
        yield saem.run(folder, rscript=rscript, repeats=given.repeats)
    else:
        yield estimation.run(folder, corpus=corpus, rscript=rscript, repeats=given.repeats)


def alone(name: str) -> Iterator[bool]:
    yield wide.run(given.work / name, corpus=given.corpus.absolute())


def whole(name: str) -> Iterator[bool]:
    yield whole_analysis.run(given.work / name, field_runs=given.corpus.parent / "field-runs")


def beside_itself(name: str) -> Iterator[bool]:
    yield first_day.run(given.work / name, repeats=given.repeats)


def beside_bootstrap(name: str) -> Iterator[bool]:
    yield sir.run(given.work / name.lower(), corpus=given.corpus.absolute())


RUNNERS = {
    "SIR": beside_bootstrap,
    "W1": beside_vpc,
    "kinds": beside_vpc,
    "W6": beside_nlmixr2,
    "SAEM": beside_nlmixr2,
    "wide": alone,
    "demo": beside_itself,
    "analysis": whole,
}
passed = [
    outcome
    for name in given.workload or WORKLOADS
    for outcome in RUNNERS.get(name, beside_rxode2)(name)
]
raise SystemExit(not all(passed))
