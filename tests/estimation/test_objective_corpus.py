"""The objective function, ETAs and residuals at NONMEM's estimates, against its own."""

import pytest

from pkvpc.engine.engine import engine_for
from pkvpc.engine.values import final_values
from pkvpc.estimation.method import read_method
from pkvpc.estimation.objective import Objective
from pkvpc.estimation.residuals import residuals, shrinkage
from tests.engine.test_corpus import loaded
from tests.shared import corpus_runs

#: The searches end apart, in other modes or along a corner, so NONMEM's ETAs are taken.
SEVERAL_MODES = ("mapbayr/nonmem output/run004/run004.mod", "nonmem2rx/inst/mods/err/run002.ctl")
#: One subject's curvature is all but singular: NONMEM's .phi and listing differ by 0.68.
SINGULAR = "ad3tr4_loqb_lap.ctl"
QUICK = ("THEO-", "example_models/pheno.mod", "106.ctl", "runN012", "err/run002", "wexample10_lap")


def is_comparable(row):
    is_fitted = row["methods"].split()[-1:] and row["methods"].split()[-1].startswith(("FO", "LAP"))
    return (
        is_fitted and "pred" in row["checks"].split() and row["ofv"] and SINGULAR not in row["run"]
    )


def is_quick(row):
    return any(part in row["run"] for part in QUICK)


def evaluated(row):
    run = loaded(row)
    objective, phi = Objective(engine_for(run), read_method(run)), run.fit.individuals
    theirs = None if phi is None else phi.filter(like="ETA").to_numpy()
    if row["run"] in SEVERAL_MODES:
        return run, objective, objective.at(final_values(run), theirs), None
    return run, objective, objective.evaluate(final_values(run)), theirs


def assert_is_nonmems(row):
    run, objective, found, theirs = evaluated(row)
    assert found.ofv == pytest.approx(float(row["ofv"]), abs=0.1, rel=1e-5)
    if theirs is not None:
        assert found.etas == pytest.approx(theirs, abs=5e-4)
    ours = residuals(objective, found, cholesky="WRESCHOL" in run.problem.all("TABLE")[0].code)
    for name in ours[["CWRES", "CWRESI"]].columns.intersection(run.records.columns):
        expected = run.records[name].to_numpy()
        assert ours[name].fillna(0).to_numpy() == pytest.approx(expected, abs=2e-4, rel=1e-4)


@corpus_runs(lambda row: is_comparable(row) and is_quick(row))
def test_objective_etas_and_cwres_are_nonmems(row):
    assert_is_nonmems(row)


@pytest.mark.sweep
@corpus_runs(lambda row: is_comparable(row) and not is_quick(row))
def test_objective_etas_and_cwres_are_nonmems_in_all_other_runs(row):
    assert_is_nonmems(row)


@corpus_runs(lambda row: row["run"].endswith(("pmixture_foce.ctl", "iovmm.mod", "mox1.mod")))
def test_mixtures_and_foce_without_interaction_are_nonmems(row):
    assert evaluated(row)[2].ofv == pytest.approx(float(row["ofv"]), abs=0.01)


@corpus_runs(lambda row: row["run"].endswith("106.ctl"))
def test_wres_and_shrinkage_are_nonmems(row):
    run, objective, found, _ = evaluated(row)
    wres = residuals(objective, found)["WRES"].fillna(0).to_numpy()
    assert wres == pytest.approx(run.records["WRES"].to_numpy(), abs=2e-4, rel=1e-4)
    ours = shrinkage(objective, found)
    columns = ["shrinkage_sd", "shrinkage_var", "ebv_sd", "etabar", "se", "p_value"]
    assert ours.etas[columns].to_numpy() == pytest.approx(run.fit.etas.to_numpy(), rel=0.01)
    assert ours.epsilons.to_numpy() == pytest.approx(run.fit.epsilons.to_numpy(), abs=1e-3)
