"""W5: the default evaluation report, against the clock of rxode2's W2 on one thread."""

import compileall
import shutil
import sys
from pathlib import Path

import pkvpc
from benchmarks import simulation
from benchmarks.measure import Command, Cost, measure, verdict
from pkvpc.jobs.cache import cache_folder
from pkvpc.rendering.quarto import ensure_quarto

SMALL, LARGE = "xpose/inst/extdata/run001.mod", "expo1/model/pk/106"
#: The most that each may take, as a share of the clock.
TARGETS = {"small": 0.65, "large": 1.5, "large, unchanged": 0.1, "large, prose edited": 0.6}


def run(folder: Path, *, corpus: Path, rscript: Path, repeats: int) -> bool:
    """Time the four cases, print the results, and say whether they meet the targets."""
    folder = folder.absolute()
    clock = simulation.Study("W2", folder / "clock", simulation.WORKLOADS["W2"].replicates, rscript)
    clock.write(simulation.WEIGHTS)
    reports = _Reports(folder / "reports", corpus)
    rounds = []
    for _ in range(repeats):
        measure({"clock": clock.command("rxode2")}, repeats=1)
        rounds.append(reports.round())
    seconds = clock.seconds("rxode2")[-1]

    print(f"\nW5: the report; the clock took {seconds:.1f} s; median of {repeats}")
    print(f"{'':21}{'wall s':>8}{'CPU s':>8}{'peak MB':>9}")
    checks = {}
    for name, target in TARGETS.items():
        cost = sorted((each[name] for each in rounds), key=lambda cost: cost.wall)[repeats // 2]
        print(f"{name:21}{cost.wall:8.2f}{cost.cpu:8.2f}{cost.megabytes:9.0f}")
        ratio = cost.wall / seconds
        checks[f"{name}: {ratio:.2f} of the clock (at most {target})"] = ratio <= target
    return verdict(checks)


class _Reports:
    """An installation that has been used before, with a cache of its own."""

    def __init__(self, folder: Path, corpus: Path) -> None:
        self.folder, self.corpus = folder, corpus
        shutil.rmtree(folder, ignore_errors=True)
        (folder / "text").mkdir(parents=True)
        compileall.compile_dir(Path(pkvpc.__file__).parent, quiet=1)  # as pip does
        ensure_quarto()
        for run in (SMALL, LARGE):  # each compiles what it needs of the engine
            pkvpc.verify(pkvpc.load(corpus / run))
        (folder / "cache").mkdir()
        for path in [*cache_folder().glob("quarto-*"), cache_folder() / "pkvpc-engine"]:
            (folder / "cache" / path.name).symlink_to(path)

    def round(self) -> dict[str, Cost]:
        small = self._command(SMALL, "--to", "html")
        large = self._command(LARGE, "--to", "html,pdf,docx", "-P", f"text={self.folder / 'text'}")
        costs = {}
        for name, command in {"small": small, "large": large}.items():
            for stale in ("out", "cache/pkvpc-results"):
                shutil.rmtree(self.folder / stale, ignore_errors=True)
            costs |= measure({name: command}, repeats=1)
        costs |= measure({"large, unchanged": large}, repeats=1)
        with (self.folder / "text" / "discussion.md").open("a") as text:
            text.write("The objective function value is {{ofv}}.\n")
        return costs | measure({"large, prose edited": large}, repeats=1)

    def _command(self, run: str, *options: str) -> Command:
        program = ["env", f"PKVPC_CACHE={self.folder / 'cache'}", sys.executable, "-m", "pkvpc"]
        return [*program, "report", self.corpus / run, *options, "-o", self.folder / "out"]
