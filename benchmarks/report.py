"""W5: reports and a project's page, against the clock of rxode2's W2 on one thread."""

import compileall
import re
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
TARGETS = {"small": 0.4, "large": 0.9, "large, unchanged": 0.1, "large, prose edited": 0.25}
TARGETS |= {"diagnostics": 0.25, "project, one changed": 0.5}
PROJECT_RUNS = 100


def run(folder: Path, *, corpus: Path, rscript: Path, repeats: int) -> bool:
    """Time the cases, print the results, and say whether they meet the targets."""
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
        for cache in (folder / "cache", folder / "project-cache"):
            cache.mkdir()
            for path in [*cache_folder().glob("quarto-*"), cache_folder() / "pkvpc-engine"]:
                (cache / path.name).symlink_to(path)
        for number in range(1, PROJECT_RUNS + 1):
            copy_run(corpus / SMALL, folder / "models", number, parent=number * 3 // 4)

    def round(self) -> dict[str, Cost]:
        small = self._command(SMALL, "--to", "html")
        large = self._command(LARGE, "--to", "html,pdf,docx", "-P", f"text={self.folder / 'text'}")
        costs = {}
        quick = self._command(SMALL, "-t", "diagnostics")
        for name, command in {"diagnostics": quick, "small": small, "large": large}.items():
            for stale in ("out", "cache/pkvpc-results"):
                shutil.rmtree(self.folder / stale, ignore_errors=True)
            costs |= measure({name: command}, repeats=1)
        costs |= measure({"large, unchanged": large}, repeats=1)
        with (self.folder / "text" / "discussion.md").open("a") as text:
            text.write("The objective function value is {{ofv}}.\n")
        return costs | measure({"large, prose edited": large}, repeats=1) | self.project()

    def project(self) -> dict[str, Cost]:
        """Render the project, if that is not done yet, and then time it with one run changed.

        The runs are copies of one, so their figures are first taken out of the cache.
        """
        runs, output = self.folder / "models" / "run*.mod", self.folder / "project"
        command = [*self._program("project-cache"), runs, "-t", "diagnostics", "-o", output]
        measure({"project": command}, repeats=1)
        with runs.with_name(f"run{PROJECT_RUNS:03}.mod").open("a") as control:
            control.write("; changed\n")
        for entry in (self.folder / "project-cache" / "pkvpc-results").iterdir():
            with entry.open("rb") as file:
                is_figure = file.read(36).endswith(b"\x89PNG")  # after the entry's checksum
            if is_figure:
                entry.unlink()
        return measure({"project, one changed": command}, repeats=1)

    def _command(self, run: str, *options: str) -> Command:
        return [*self._program("cache"), self.corpus / run, *options, "-o", self.folder / "out"]

    def _program(self, cache: str) -> Command:
        variable = f"PKVPC_CACHE={self.folder / cache}"
        return ["env", variable, sys.executable, "-m", "pkvpc", "report"]


def copy_run(source: Path, folder: Path, number: int, *, parent: int) -> None:
    """Copy xpose's run001 into `folder` as another run, with its tables and PsN's run record."""
    folder.mkdir(exist_ok=True)
    shutil.copyfile(source.with_name("mx19_2.csv"), folder / "mx19_2.csv")
    for path in source.parent.glob("*001*"):
        content = path.read_bytes()
        if path.suffix in (".mod", ".lst"):
            content = re.sub(rb"(?<=tab|msf)001", b"%03d" % number, content)
            based_on = b"Based on: %s" % (b"%d" % parent if parent else b"")
            content = re.sub(rb"Based on:.*", based_on, content)
        (folder / path.name.replace("001", f"{number:03}")).write_bytes(content)
