import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pkvpc.errors import PkvpcError
from pkvpc.estimation.fitting.api import fit
from pkvpc.evaluation.resampled_precision import bootstrap_findings, main_precision
from pkvpc.jobs.workers import Workers
from pkvpc.refits import single_fit
from pkvpc.refits.bootstrap import bootstrap
from pkvpc.run.run import load

N = 24
ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(__file__).resolve().parents[2])}
MEANS = """$PROBLEM A mean, and a shift for a few
$INPUT ID DV FEW
$DATA means.csv IGNORE=@
$PRED
Y = THETA(1) + THETA(2)*FEW + ETA(1) + EPS(1)
$THETA 9 1
$OMEGA 1
$SIGMA 1
$ESTIMATION METHOD=1
"""


@pytest.fixture(scope="module")
def whole(fitted):
    """The folder of a bootstrap by one process that nothing disturbed."""
    bootstrap(fitted, n=N, stratify="sex", output=fitted.parent / "boot", jobs=1)
    return fitted.parent / "boot"


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def means(folder):
    """A balanced study of 12 subjects, of whom the first is one of the FEW."""
    random, ids = np.random.default_rng(1), np.repeat(np.arange(1, 13), 3)
    dv = 10 + random.normal(0, 2, 13)[ids] + random.normal(0, 1, len(ids))
    data = pd.DataFrame({"ID": ids, "DV": dv.round(3), "FEW": (ids == 1) * 1})
    data.to_csv(folder / "means.csv", index=False)
    (folder / "means.mod").write_text(MEANS)
    return data, fit(folder / "means.mod", folder / "run", jobs=1)


def test_each_sample_has_the_closed_form_estimate_of_the_subjects_drawn(tmp_path):
    data, run = means(tmp_path)
    result = bootstrap(run, n=12, output=tmp_path / "boot", jobs=1)
    drawn = pd.read_csv(tmp_path / "boot/subjects.csv", index_col=0).to_numpy()
    by_subject, values = data.groupby("ID")["DV"], result.resamples.values
    assert set(drawn.sum(axis=1)) == {12}
    others = drawn[:, 1:]
    mean = others @ by_subject.mean().to_numpy()[1:] / others.sum(axis=1)
    np.testing.assert_allclose(values["THETA1"], mean, rtol=1e-3)
    # Copies of a subject that ran together as one would give another residual variance.
    within = 2 * drawn @ by_subject.var().to_numpy()
    between = 3 * (others * (by_subject.mean().to_numpy()[1:] - mean[:, None]) ** 2).sum(axis=1)
    variance = np.minimum(within / 24, (within + between) / 36)  # the second where OMEGA is 0
    np.testing.assert_allclose(values["SIGMA(1,1)"], variance, rtol=5e-3)
    lacking = (drawn[result.draws.index - 1, 0] == 0).sum()
    assert f"({lacking}). The corresponding interval" in bootstrap_findings(run)[-1]


def test_failed_fits_are_counted_and_left_out(tmp_path, monkeypatch):
    def estimate(text, records, **options):
        return real(text, records.assign(MDV=int(records["FEW"].sum() == 0)), **options)

    run, real = means(tmp_path)[1], single_fit.estimate
    monkeypatch.setattr(single_fit, "estimate", estimate)
    bootstrap(run, n=8, output=tmp_path / "boot", jobs=1)
    result = main_precision(run)
    lacking = (pd.read_csv(tmp_path / "boot/subjects.csv")["1"] == 0).sum()
    assert result.counts["failed"] == lacking > 0
    assert result.draws.notna().all(axis=None)
    assert result.resamples.samples["message"].str.contains("no observations").sum() == lacking


def test_a_stratum_keeps_its_size_and_the_run_finds_the_results(fitted, whole):
    drawn = pd.read_csv(whole / "subjects.csv", index_col=0).to_numpy()
    assert set(drawn[:, ::4].sum(axis=1)) == {12}
    assert len(np.unique(drawn, axis=0)) == N
    found = main_precision(load(fitted))
    assert (found.resamples.stratify, found.counts["used"]) == (("SEX",), N)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"stratify": "TIME"}, "changes within ID 1"),
        ({"stratify": "ID"}, "alone in their stratum"),
        ({"stratify": "SEXX"}, "SEX"),
        ({"method": "bayes"}, "no method"),
        ({"n": 0}, "Ask for 1"),
    ],
)
def test_what_would_give_no_sound_bootstrap_is_refused(fitted, options, words):
    with pytest.raises(PkvpcError, match=words):
        bootstrap(fitted, **options)


def test_a_killed_bootstrap_resumes_with_no_finished_fit_lost(fitted, whole, tmp_path, monkeypatch):
    def kept():
        return len(list(tmp_path.glob(".pkvpc/done/*.json")))

    def estimate(*arguments, **options):
        again.append(1)
        return real(*arguments, **options)

    script = (
        "import sys; from pkvpc.refits.bootstrap import bootstrap\n"
        "bootstrap(sys.argv[1], n=500, stratify='SEX', output=sys.argv[2], jobs=2)"
    )
    with subprocess.Popen([sys.executable, "-c", script, fitted, tmp_path], env=ENVIRONMENT) as job:
        while kept() < 6 and job.poll() is None:
            time.sleep(0.01)
        job.kill()
    finished, again, real = kept(), [], single_fit.estimate
    assert finished >= 6
    assert files(tmp_path) == {}
    monkeypatch.setattr(single_fit, "estimate", estimate)
    bootstrap(fitted, n=N, stratify="SEX", output=tmp_path, jobs=1)
    assert len(again) == max(0, 1 + N - finished)  # the original data are fitted too
    assert files(tmp_path) == files(whole)


def test_a_dask_cluster_that_loses_a_worker_gives_the_numbers_of_one_process(
    fitted, whole, tmp_path, monkeypatch
):
    distributed = pytest.importorskip("distributed")
    run, real, lost = shutil.copytree(fitted, tmp_path / "run"), Workers.map, []

    def disturbed(self, *arguments):
        shutil.rmtree(run, ignore_errors=True)  # no worker can read the client's files
        for n, result in enumerate(real(self, *arguments)):
            if n == 3:
                busy = max(cluster.scheduler.workers.values(), key=lambda w: len(w.processing))
                lost.append(len(busy.processing))
                workers[busy.name].kill()
            yield result

    with ExitStack() as stack:
        cluster = stack.enter_context(
            distributed.LocalCluster(
                n_workers=0,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
            )
        )
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        command += ["--host=127.0.0.1", "--nthreads=2", "--no-nanny", "--no-dashboard"]
        workers = {}
        for name in ("a", "b"):
            worker = subprocess.Popen([*command, f"--name={name}"], env=ENVIRONMENT, cwd=tmp_path)
            workers[name] = stack.enter_context(worker)
            stack.callback(worker.kill)
        cluster.wait_for_workers(2, timeout=300)
        monkeypatch.setattr(Workers, "map", disturbed)
        address = cluster.scheduler_address
        bootstrap(run, n=N, stratify="SEX", output=tmp_path / "boot", scheduler=address)
    assert lost[0] > 0
    assert files(tmp_path / "boot") == files(whole)
