import numpy as np
import pandas as pd
import pytest

from pkvpc import sections
from pkvpc.blocks import Table
from pkvpc.cli import main
from pkvpc.errors import PkvpcError
from pkvpc.evaluation.case_influence import found_case_influence
from pkvpc.evaluation.flags import flags
from pkvpc.refits.case_deletion import influence
from pkvpc.refits.profile import profile
from pkvpc.refits.sir import sir
from pkvpc.run.run import load
from tests.refits import linear
from tests.refits.linear import K, N

Y = linear.observations()
Y[6] += 8  # ID 7


@pytest.fixture(scope="module")
def deleted(tmp_path_factory):
    run = linear.fitted(tmp_path_factory.mktemp("deleted"), linear.KNOWN_VARIANCES, Y)
    return run, influence(run, output=run.parent / "influence", jobs=1)


def test_the_measures_are_those_of_a_mean(deleted):
    cases, variance = deleted[1].cases, (1 + K) / K  # of one subject's mean
    moves = (Y.mean() - Y.mean(axis=1)) / (N - 1)
    assert cases["cook"].to_numpy() == pytest.approx(abs(moves) / np.sqrt(variance / N), abs=2e-3)
    assert cases["delta_ofv"].to_numpy() == pytest.approx(moves**2 * (N - 1) / variance, abs=2e-3)
    assert cases["covariance_ratio"].to_numpy() == pytest.approx(np.sqrt(N / (N - 1)), rel=1e-4)
    assert cases.loc[cases["influential"], "case"].tolist() == ["7"]
    assert deleted[1].table.at["THETA1", "change"] == pytest.approx(
        100 * moves[6] / Y.mean(), abs=0.01
    )


def test_the_report_finds_it_and_names_subjects_only_if_it_may(deleted):
    folder, result = deleted
    pd.testing.assert_frame_equal(found_case_influence(load(folder)).table, result.table)
    assert any(text.endswith("> 1): ID 7.") for text in flags(load(folder)))
    private = load(folder, settings={"subject_level": False})
    assert "ID 7" not in " ".join(flags(private))
    (table,) = (each for each in sections.case_deletion(private) if isinstance(each, Table))
    assert "ID deleted" not in table.cells
    assert "case" not in table.data
    assert "most influential" in repr(result)
    assert "most influential" not in repr(found_case_influence(private))


def test_groups_of_subjects_are_deleted_together(deleted, tmp_path, capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["influence", str(deleted[0]), "--by", "site", "-o", str(tmp_path), "-j", "1"])
    assert "SITE deleted" in capsys.readouterr().out
    expected = [Y[np.arange(1, N + 1) % 3 != site].mean() for site in range(3)]
    assert pd.read_csv(tmp_path / "cases.csv")["THETA1"].tolist() == pytest.approx(
        expected, abs=1e-3
    )


@pytest.mark.parametrize(("by", "cause"), [("DV", "changes within ID 1"), ("STUDY", "not in")])
def test_an_item_that_gives_no_cases_is_refused(deleted, by, cause):
    with pytest.raises(PkvpcError, match=cause):
        influence(deleted[0], by=by)


@pytest.mark.sweep
@pytest.mark.parametrize("make", [sir, profile, influence])
def test_processes_and_the_threads_of_a_cluster_give_the_numbers_of_one_process(fitted, make):
    distributed = pytest.importorskip("distributed")
    sizes = {"n": 200, "iterations": 2} if make is sir else {}
    alone = make(fitted, jobs=1, **sizes).table
    pd.testing.assert_frame_equal(make(fitted, jobs=2, **sizes).table, alone, check_exact=True)
    options = {"n_workers": 1, "threads_per_worker": 3, "processes": False}
    with distributed.LocalCluster(dashboard_address=None, **options) as cluster:
        found = make(fitted, scheduler=cluster.scheduler_address, **sizes)
    pd.testing.assert_frame_equal(found.table, alone, check_exact=True)
