from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

from pkvpc import sections
from pkvpc.blocks import Table
from pkvpc.errors import SettingsError
from pkvpc.evaluation.flags import flags
from pkvpc.evaluation.profile_intervals import found_profiles, profile_intervals
from pkvpc.refits.profile import profile
from pkvpc.refits.refitting import Refitting
from pkvpc.run.run import load
from tests.refits import linear
from tests.refits.linear import K, N

RISE = 3.841458820694124
NAMES = ["THETA1", "OMEGA(1,1)", "SIGMA(1,1)"]


@pytest.fixture(scope="module")
def profiled(tmp_path_factory):
    run = linear.fitted(tmp_path_factory.mktemp("profiled"))
    return run, profile(run, output=run.parent / "profile", jobs=1)


def rise(ofv, best, position, value):
    """How far a known `ofv` rises over its minimum at `best` if one parameter is held."""
    others = np.delete(best, position)
    found = optimize.minimize(
        lambda x: ofv(np.insert(x, position, value)), others, method="Nelder-Mead", tol=1e-9
    )
    return found.fun - ofv(best)


def test_the_limits_are_those_of_the_exact_likelihood(profiled):
    y, table = linear.observations(), profiled[1].table
    half = np.sqrt(linear.sums_of_squares(y)[1] / (N * K) * np.expm1(RISE / N))
    limits = table[["lower", "upper"]]
    assert limits.loc["THETA1"].tolist() == pytest.approx(
        [y.mean() - half, y.mean() + half], abs=1e-3
    )
    for position, name in enumerate(NAMES):
        for limit in limits.loc[name]:
            found = rise(lambda x: linear.ofv(y, *x), linear.estimates(y), position, limit)
            assert found == pytest.approx(RISE, abs=0.01)


@pytest.mark.sweep
def test_the_elements_of_a_block_are_profiled_one_by_one(tmp_path):
    random, slope = np.random.default_rng(5), np.arange(K) - 1.5
    effects = random.multivariate_normal([0, 0], [[2, 0.8], [0.8, 1]], N)
    y = (effects @ [np.ones(K), slope] + random.normal(0, 1, (N, K))).round(4)
    model = linear.KNOWN_VARIANCES.replace("$THETA 9", "$THETA 0 FIX")
    model = model.replace("$OMEGA 1 FIX", "$OMEGA BLOCK(2) 1 0.1 1").replace(
        "Y = ", "IF (NEWIND.LT.2) T = -2.5\nT = T + 1\nY = T*ETA(2) + "
    )
    result, design = (
        profile(linear.fitted(tmp_path, model, y), jobs=1),
        np.array([np.ones(K), slope]),
    )

    def ofv(x):
        variance = design.T @ np.array([x[:2], x[1:]]) @ design + np.eye(K)
        return N * np.linalg.slogdet(variance)[1] + np.trace(y @ np.linalg.solve(variance, y.T))

    names = ["OMEGA(1,1)", "OMEGA(2,1)", "OMEGA(2,2)"]
    best = optimize.minimize(ofv, [2, 0.8, 1], method="Nelder-Mead", tol=1e-9).x
    for position, name in enumerate(names):
        for limit in result.table.loc[name, ["lower", "upper"]]:
            assert rise(ofv, best, position, limit) == pytest.approx(RISE, abs=0.01)


@pytest.mark.sweep
def test_an_interval_ends_at_a_bound_and_a_flat_profile_has_no_limit(tmp_path):
    y = linear.observations(0)
    model = linear.MODEL.replace("THETA(1)", "THETA(1) + 0*THETA(2)")
    run = linear.fitted(tmp_path, model.replace("$OMEGA", "$THETA 1 ; idle\n$OMEGA"), y)
    result = profile(run, parameters="idle, omega(1,1)", output=tmp_path / "profile", jobs=1)
    assert result.endings.to_numpy().tolist() == [["not reached"] * 2, ["bound", "found"]]
    assert result.table.loc["THETA2", ["lower", "upper"]].isna().all()
    lower, upper = result.table.loc["OMEGA(1,1)", ["lower", "upper"]]
    best = np.array([y.mean(), 0, y.var()])
    assert lower == 0
    assert rise(lambda x: linear.ofv(y, *x), best, 1, upper) == pytest.approx(RISE, abs=0.02)
    assert "did not establish a confidence limit: idle (lower)" in " ".join(flags(load(run)))


def test_fits_that_did_not_converge_give_no_limit(profiled):
    run, found = load(profiled[0]), profiled[1].profiles
    fits = found.fits.copy()
    fits.loc[(fits["side"] == "upper") & (fits["ofv"] > found.centre_ofv + 3), "status"] = (
        "terminated"
    )
    result = profile_intervals(run, replace(found, fits=fits))
    assert result.table["upper"].isna().all()
    assert set(result.endings["upper"]) == {"not converged"}
    assert result.table["lower"].equals(profiled[1].table["lower"])

    lenient = load(profiled[0], settings={"bootstrap.keep_terminated": True})
    for method, has_limit in {"FOCEI": True, "SAEM": False}.items():
        table = profile_intervals(lenient, replace(found, fits=fits, method=method)).table
        assert set(table["upper"].notna()) == {has_limit}


def test_profiles_show_their_intervals_in_jupyter(profiled):
    assert "THETA1" in profiled[1]._repr_html_()
    assert "Likelihood profiles by pkvpc" in repr(profiled[1])


def test_the_folder_holds_the_bootstraps_columns_and_the_report_finds_it(profiled):
    folder, result = profiled
    summary = pd.read_csv(folder.parent / "profile/summary.csv")
    assert list(summary) == ["name", "label", "estimate", "median", "lower", "upper", "se", "rse"]
    pd.testing.assert_frame_equal(found_profiles(load(folder)).table, result.table)
    table = next(x for x in sections.likelihood_profiles(load(folder)) if isinstance(x, Table))
    assert table.data["upper"].tolist() == result.table["upper"].tolist()


def test_the_same_call_again_fits_nothing(profiled, monkeypatch):
    folder, result = profiled
    monkeypatch.delattr(Refitting, "fit")
    again = profile(folder, output=folder.parent / "profile", jobs=1)
    pd.testing.assert_frame_equal(again.table, result.table)


def test_an_unknown_parameter_is_refused(profiled):
    with pytest.raises(SettingsError, match=r"THETA9 is not an estimated parameter.*`THETA1`"):
        profile(profiled[0], parameters=["mean", "THETA9"])
