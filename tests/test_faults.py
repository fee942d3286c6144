"""A report that is killed, interrupted, short of space, given a damaged cache or run twice."""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress

import pandas as pd
import psutil
import pytest

import pkvpc
from pkvpc.rendering.quarto import ensure_quarto
from pkvpc.resources import EXAMPLES
from tests.documents import files

resource = pytest.importorskip("resource", reason="this system has other signals and no caps")


class Job:
    """The VPC report of a read-only copy of an example, with its own cache and temporary files."""

    def __init__(self, folder):
        self.given, self.out, self.temporary = (folder / name for name in ("in", "out", "tmp"))
        shutil.copytree(EXAMPLES / "two_cohort", self.given)
        self.temporary.mkdir()
        self.cache = folder / "cache"
        self.given.chmod(0o555)

    def start(self, title, **options):
        command = f"report -t vpc --obs obs.csv --sim sim.csv.gz --to html -P title={title} -j 2"
        return subprocess.Popen(
            [sys.executable, "-m", "pkvpc", *command.split(), "-o", self.out],
            cwd=self.given,
            env=os.environ
            | {"TMPDIR": str(self.temporary), "PKVPC_CACHE": str(self.cache)}
            | {"PKVPC_QUARTO": str(ensure_quarto().program)},
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            **options,
        )

    def processes(self):
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                found += [process] * (process.environ().get("TMPDIR") == str(self.temporary))
        return found

    def title(self):
        (page,) = self.out.glob("*.html")
        return page.read_text(encoding="utf-8").partition("<title>")[2].partition("<")[0]


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def finished(process):
    message = process.communicate()[1]
    assert "Traceback" not in message, message
    return process.returncode, message


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    job = Job(tmp_path_factory.mktemp("faults"))
    inputs, changed = files(job.given), job.given.stat().st_mtime_ns
    assert finished(job.start("First"))[0] == 0
    yield job
    # The time would show even a passing file, which permissions do not keep from root.
    assert (files(job.given), job.given.stat().st_mtime_ns) == (inputs, changed)
    job.given.chmod(0o755)


@pytest.mark.parametrize(
    "stop",
    [lambda pid: os.killpg(pid, signal.SIGINT), lambda pid: os.kill(pid, signal.SIGKILL)],
    ids=["ctrl-c", "kill"],
)
def test_a_stopped_report_leaves_the_earlier_one_and_no_process(job, stop):
    before, process = files(job.out), job.start("Stopped")
    until(lambda: len(job.processes()) > 2)
    stop(process.pid)
    until(lambda: not job.processes())
    assert finished(process)[0] != 0
    assert files(job.out) == before


def test_a_full_disk_gets_a_message(job):
    def fill():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    before = files(job.out)
    status, message = finished(job.start("Full", preexec_fn=fill))
    until(lambda: not job.processes())
    assert (status, "space" in message) == (1, True), message
    assert files(job.out) == before


def test_a_damaged_cache_gives_the_same_report(job):
    before, entries = files(job.out), files(job.cache)
    assert entries
    for name, content in entries.items():
        (job.cache / name).write_bytes(content[:-9] + bytes(9))
    assert finished(job.start("First"))[0] == 0
    made = [name for name in before if name.startswith(("figures", "tables"))]
    assert made
    assert [name for name in made if files(job.out)[name] != before[name]] == []


def test_two_reports_at_once_leave_one_of_them_and_nothing_of_earlier_faults(job):
    both = [job.start(title) for title in ("One", "Other")]
    assert [finished(process)[0] for process in both] == [0, 0]
    assert job.title().startswith(("One", "Other"))
    assert list(job.temporary.iterdir()) == []


def test_a_read_only_run_is_read_and_never_touched(tmp_path):
    given = shutil.copytree(EXAMPLES / "oral_study", tmp_path / "run")
    pkvpc.dataset(pd.read_csv(given / "source.csv")).write(given / "data.csv")
    inputs, changed = files(given), given.stat().st_mtime_ns
    given.chmod(0o555)
    try:
        run = pkvpc.fit(given / "run1.mod", tmp_path / "fit", covariance=False)
    finally:
        given.chmod(0o755)
    assert pkvpc.summary(run).minimization == "successful"
    assert (files(given), given.stat().st_mtime_ns) == (inputs, changed)
