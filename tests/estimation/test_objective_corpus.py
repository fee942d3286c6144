"""The objective function, ETAs and residuals at NONMEM's estimates, against its own."""

from dataclasses import replace

import numpy as np
import pytest

from pkvpc.estimation.method import read_method
from pkvpc.estimation.objective import Objective
from pkvpc.estimation.residuals import residuals, shrinkage
from pkvpc.evaluation.verification.engine_check import verify
from pkvpc.run.engine import engine_for, final_values
from pkvpc.run.etas import individual_etas
from tests.engine.test_corpus import loaded
from tests.shared import corpus_runs

#: Where pkvpc's search for the ETAs from 0 and NONMEM's end apart.
MISSES = {
    "run004/run004.mod": "65 of 4,000 subjects end in another mode, or elsewhere in a corner",
    "err/run002.ctl": "2 of 32 subjects end in another mode",
    "ad3tr4_loqb_lap.ctl": "one subject's curvature is all but singular",
}
QUICK = ("THEO-", "example_models/pheno.mod", "106.ctl", "runN012", "err/run002", "wexample10_lap")


def is_comparable(row):
    is_fitted = row["methods"].split()[-1:] and row["methods"].split()[-1].startswith(("FO", "LAP"))
    return is_fitted and "pred" in row["checks"].split() and row["ofv"]


def is_quick(row):
    return any(part in row["run"] for part in QUICK)


def named(*endings):
    return corpus_runs(lambda row: row["run"].endswith(endings))


def evaluated(row):
    run = loaded(row)
    engine = engine_for(run)
    objective = Objective(engine, read_method(engine.compiled))
    return run, objective, objective.evaluate(final_values(run))


def assert_cwres_is_nonmems(run, objective, found):
    ours = residuals(objective, found, cholesky="WRESCHOL" in run.problem.all("TABLE")[0].code)
    for name in ours[["CWRES", "CWRESI"]].columns.intersection(run.records.columns):
        expected = run.records[name].to_numpy()
        assert ours[name].fillna(0).to_numpy() == pytest.approx(expected, abs=2e-4, rel=1e-4)


def assert_is_nonmems(row):
    run, objective, found = evaluated(row)
    phi, expected = run.fit.individuals, pytest.approx(float(row["ofv"]), abs=0.1, rel=1e-5)
    if phi is not None:
        etas = phi.filter(like="ETA").to_numpy()
        apart = np.abs(objective.around(found.values, etas) - phi["OBJ"].to_numpy()).min(axis=0)
        assert apart.max() < 0.01
    if causes := [cause for ending, cause in MISSES.items() if row["run"].endswith(ending)]:
        assert found.ofv != expected
        pytest.xfail(causes[0])
    assert found.ofv == expected
    if phi is not None:
        assert found.etas == pytest.approx(etas, abs=5e-4)
    assert_cwres_is_nonmems(run, objective, found)


@corpus_runs(lambda row: is_comparable(row) and is_quick(row))
def test_objective_etas_and_cwres_are_nonmems(row):
    assert_is_nonmems(row)


@pytest.mark.sweep
@corpus_runs(lambda row: is_comparable(row) and not is_quick(row))
def test_objective_etas_and_cwres_are_nonmems_in_all_other_runs(row):
    assert_is_nonmems(row)


@pytest.mark.sweep
@corpus_runs(lambda row: is_comparable(row) and "loqb_lap" not in row["run"])
def test_the_engine_check_finds_nonmems_ofv(row):
    found = verify(loaded(row)).ofv.pkvpc
    assert found == pytest.approx(float(row["ofv"]), abs=0.1, rel=1e-5)


@pytest.mark.sweep
@named("run004/run004.mod")
def test_the_side_of_a_corner_does_not_fail_the_engine_check(row, monkeypatch):
    # With the tolerance of a smaller study, in which the subjects' jumps would not cancel.
    for module in ("final_objective", "verification.ofv"):
        monkeypatch.setattr(f"pkvpc.evaluation.{module}.ofv_tolerance", lambda _: 0.01)
    monkeypatch.setattr("pkvpc.evaluation.verification.ofv._rounding", lambda *_: 0.0)
    run = loaded(row)
    assert verify(run).ofv.outcome == "agrees"
    tabled = individual_etas(run)
    monkeypatch.setattr("pkvpc.evaluation.final_objective.individual_etas", lambda _: tabled)
    without_phi = replace(run, fit=replace(run.fit, individuals=None))
    assert "jump within the rounding" in verify(without_phi).ofv.reason


@named("ad3tr4_loqb_lap.ctl")
def test_a_run_whose_own_values_disagree_keeps_its_simulations(row):
    result = verify(loaded(row))
    assert (result.verdict, result.ofv.outcome) == ("agrees", "not comparable")
    assert "add up to -130.415" in result.ofv.reason


@named("217/Executable_SLD.mod")
def test_an_ofv_that_rounding_leaves_wide_open_verifies_nothing(row):
    result = verify(loaded(row))
    assert (result.verdict, "rounding" in result.ofv.reason) == ("unverified", True)


@named("pmixture_foce.ctl", "iovmm.mod", "mox1.mod")
def test_mixtures_and_foce_without_interaction_are_nonmems(row):
    assert evaluated(row)[2].ofv == pytest.approx(float(row["ofv"]), abs=0.01)


@named("106.ctl")
def test_wres_and_shrinkage_are_nonmems(row):
    run, objective, found = evaluated(row)
    wres = residuals(objective, found)["WRES"].fillna(0).to_numpy()
    assert wres == pytest.approx(run.records["WRES"].to_numpy(), abs=2e-4, rel=1e-4)
    ours = shrinkage(objective, found)
    columns = ["shrinkage_sd", "shrinkage_var", "ebv_sd", "etabar", "se", "p_value"]
    assert ours.etas[columns].to_numpy() == pytest.approx(run.fit.etas.to_numpy(), rel=0.01)
    assert ours.epsilons.to_numpy() == pytest.approx(run.fit.epsilons.to_numpy(), abs=1e-3)
