"""What a run did not table, against the formulas of `tests.made_run` and NONMEM's own files."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

import pkvpc
from pkvpc.blocks import Figure, Notice, Table
from pkvpc.evaluation.influence import influence
from pkvpc.evaluation.random_effects import random_effects
from pkvpc.evaluation.shrinkage import eta_statistics
from pkvpc.stats.influence import one_step_cook
from tests.made_run import CONTROL, ESTIMATES, make_run, subject_ofvs, true_ofv
from tests.shared import CORPUS, needs_shared

COMPUTING = ("predictions", "residuals", "shrinkage", "eta_distributions", "influential_subjects")


def listing_only(folder, **step):
    """The made-up run without tables, ETAs or shrinkage."""
    lacking = {"etas": (), "shrinkage": (), "eps_shrinkage": ()}
    path = make_run(folder, **{"ofv": true_ofv()} | lacking | step)
    for name in ("sdtab1", "patab1"):
        (folder / name).unlink()
    return path


def copied(run, folder, *, without):
    """A corpus run's folder, less some files."""
    shutil.copytree((CORPUS / run).parent, folder / "run", ignore=shutil.ignore_patterns(*without))
    return folder / "run" / (CORPUS / run).name


def test_the_ofv_verifies_a_run_that_has_only_a_listing(tmp_path):
    result = pkvpc.verify(pkvpc.load(listing_only(tmp_path)))
    (check,) = result.as_dict()["checks"]
    assert (result.verdict, check["name"], check["nonmem"]) == ("agrees", "OFV", true_ofv())
    assert check["pkvpc"] == pytest.approx(true_ofv(), abs=1e-3)


@pytest.mark.parametrize("name", ["OMEGA(1,1)", "SIGMA(1,1)"])
def test_a_wrong_variance_fails_the_check_though_every_prediction_agrees(tmp_path, name):
    estimates = ESTIMATES | {name: 2 * ESTIMATES[name]}
    run = pkvpc.load(make_run(tmp_path, ofv=true_ofv(), estimates=estimates))
    result = pkvpc.verify(run)
    assert (result.verdict, any(check.n_outside for check in result.checks)) == ("differs", False)
    assert result.ofv.outcome == "differs"
    with pytest.raises(pkvpc.PkvpcError, match="objective function value"):
        pkvpc.vpc(run)


@pytest.mark.parametrize(
    "step",
    [
        {"method": "Direct Sampling"},
        {"control": CONTROL.replace("$PK", "$PRIOR NWPRI\n$PK")},
    ],
    ids=["sampling", "prior"],
)
def test_another_kind_of_ofv_is_not_comparable(tmp_path, step):
    result = pkvpc.verify(pkvpc.load(make_run(tmp_path, ofv=true_ofv() + 50, **step)))
    assert (result.verdict, result.ofv.outcome) == ("agrees", "not comparable")


@pytest.mark.parametrize(
    ("factor", "outcome"), [(1, "agrees"), (0.2, "differs")], ids=["right", "wrong OMEGA"]
)
def test_an_ofv_by_importance_sampling_is_compared_within_both_errors(tmp_path, factor, outcome):
    estimates = ESTIMATES | {"OMEGA(2,2)": factor * ESTIMATES["OMEGA(2,2)"]}
    step = {"method": "Importance Sampling", "ofv": true_ofv(), "estimates": estimates}
    control = CONTROL.replace("METHOD=1", "METHOD=IMP")
    check = pkvpc.verify(pkvpc.load(make_run(tmp_path, control=control, **step))).ofv
    assert check.outcome == outcome
    assert check.tolerance == pytest.approx(0.1 + 3 * np.hypot(*check.errors), abs=0.01)


def test_etas_shrinkage_and_subjects_ofvs_are_computed(tmp_path):
    run, expected = pkvpc.load(listing_only(tmp_path)), subject_ofvs()
    etas = expected[["ETA1", "ETA2"]]
    np.testing.assert_allclose(random_effects(run).by_subject, etas, atol=1e-4)
    np.testing.assert_allclose(influence(run).subjects["ofv"], expected["OFV"], atol=1e-3)
    shrinkage = 100 * (1 - etas.std(ddof=0) / np.sqrt([0.09, 0.5]))
    np.testing.assert_allclose(eta_statistics(run).table["shrinkage_sd"][:2], shrinkage, atol=0.05)
    found = pkvpc.predict(run).query("TIME == 1")
    volume = 40 * np.exp(etas["ETA2"])
    clearance = np.exp(1.2 + etas["ETA1"]) * (run.records.groupby("ID")["WT"].max() / 70) ** 0.75
    ipred = np.where(etas.index % 2, 100, 200) / volume * np.exp(-clearance / volume)
    np.testing.assert_allclose(found["IPRED"], ipred, rtol=1e-4)


def test_the_report_marks_all_that_was_computed(tmp_path):
    run = pkvpc.load(listing_only(tmp_path))
    blocks = [block for name in COMPUTING for block in getattr(pkvpc.sections, name)(run)]
    notes = {b.name: b.note for b in blocks if isinstance(b, Figure)}
    notes |= {b.name: " ".join(b.notes) for b in blocks if isinstance(b, Table)}
    assert {"predictions", "shrinkage", "eta-histograms-1", "influence"} <= notes.keys()
    assert "CWRES" in str(notes)
    assert [name for name, note in notes.items() if "recomputed" not in note] == []
    assert "unverified" not in str(notes)


def test_nothing_is_computed_for_a_run_whose_ofv_differs(tmp_path):
    run = pkvpc.load(listing_only(tmp_path, ofv=true_ofv() + 1))
    for name in COMPUTING:
        assert {type(block) for block in getattr(pkvpc.sections, name)(run)} == {Notice}, name


def test_a_fit_by_pkvpc_is_never_called_nonmems(tmp_path):
    run = pkvpc.fit(make_run(tmp_path / "model"), tmp_path / "fit", jobs=1)
    result = pkvpc.verify(run)
    assert (result.verdict, result.as_dict()["checks"][-1]["nonmem"]) == ("agrees", None)
    for name in ("engine_check", *COMPUTING):
        assert "NONMEM's" not in str(getattr(pkvpc.sections, name)(run)), name


def test_the_cook_score_of_a_mean_is_the_deletion_over_its_standard_error():
    y = np.random.default_rng(0).normal(size=400)
    moves = np.array([np.delete(y, i).mean() - y.mean() for i in range(len(y))])
    expected = np.abs(moves) / (y.std() / np.sqrt(len(y)))
    np.testing.assert_allclose(one_step_cook(2 * (y.mean() - y)[:, None]), expected, rtol=0.005)


@needs_shared
def test_computed_values_are_those_that_nonmem_tabled(tmp_path):
    name = "xpose/inst/extdata/run001.mod"
    whole = pkvpc.load(CORPUS / name)
    bare = pkvpc.load(copied(name, tmp_path, without=["*tab*", "*.phi", "*.zip"]))
    found, observed = pkvpc.predict(bare), whole.records["MDV"] == 0
    for column in ("IPRED", "CWRES"):
        np.testing.assert_allclose(
            found[column][observed], whole.records[column][observed], atol=0.01
        )
    ofvs = whole.fit.individuals["OBJ"]
    np.testing.assert_allclose(influence(bare).subjects["ofv"], ofvs, atol=0.01)


@needs_shared
def test_without_the_runs_etas_several_modes_make_the_ofv_not_comparable():
    run = pkvpc.load(CORPUS / "nonmem2rx/inst/mods/err/run002.ctl")
    assert pkvpc.verify(run).ofv.outcome == "agrees"
    bare = replace(run, fit=replace(run.fit, individuals=None))
    vars(bare)["tables"] = type(run.tables)()
    assert "several modes" in pkvpc.verify(bare).ofv.reason
