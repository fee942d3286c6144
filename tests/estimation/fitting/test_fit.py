"""Fits of a balanced one-way layout, whose maximum likelihood estimates have a closed form."""

import numpy as np
import pytest
from scipy.stats import norm

import pkvpc
from pkvpc.cli import main
from pkvpc.errors import DataError, InputError, ToolError, UnsupportedError
from pkvpc.estimation.fitting.in_memory import estimate
from pkvpc.nonmem.tables import read_table
from pkvpc.run.etas import is_at_zero_etas
from tests import made_run
from tests.estimation.one_way import CONTROL, DV, EACH, MEANS, OFV, OMEGA, SIGMA, N, estimates

VALUES = CONTROL[CONTROL.index("$THETA") :]


@pytest.mark.parametrize("method", ["fo", "foce", "laplacei"])
def test_every_method_finds_the_exact_optimum_of_a_linear_model(fitted, method):
    run = fitted(method=method)
    assert (run.fit.minimization, run.fit.covariance) == ("successful", "ok")
    assert run.fit.ofv == pytest.approx(OFV, abs=1e-3)
    assert estimates(run) == pytest.approx([DV.mean(), OMEGA, SIGMA], rel=2e-3)
    shrunk = (MEANS - DV.mean()) * OMEGA / MEANS.var()
    np.testing.assert_allclose(run.fit.individuals["ETA1"], shrunk, atol=2e-3)


@pytest.mark.parametrize("matrix", ["", "MATRIX=R", "MATRIX=S"])
def test_each_covariance_matrix_is_that_of_its_formula(fitted, matrix):
    # The mean, the variance of a subject's mean, and SIGMA have a diagonal R.
    between, off = MEANS.var(), MEANS - DV.mean()
    within = (EACH - 1) * (DV.var(axis=1, ddof=1) - SIGMA) / (2 * SIGMA**2)
    scores = np.column_stack([off / between, (off**2 - between) / (2 * between**2), within])
    inverse_r = np.diag([between, 2 * between**2, 2 * SIGMA**2 / (EACH - 1)]) / N
    s = scores.T @ scores
    own = {"": inverse_r @ s @ inverse_r, "MATRIX=R": inverse_r, "MATRIX=S": np.linalg.inv(s)}
    to_omega = np.array([[1, 0, 0], [0, 1, -1 / EACH], [0, 0, 1]])
    names = ["THETA1", "OMEGA(1,1)", "SIGMA(1,1)"]
    found = fitted({"$COVARIANCE": f"$COVARIANCE {matrix}"}).fit.covariance_matrix
    expected = to_omega @ own[matrix] @ to_omega.T
    np.testing.assert_allclose(found.loc[names, names], expected, rtol=0.01, atol=3e-4)


def test_a_start_that_is_wrong_by_orders_of_magnitude_is_left_behind(fitted):
    run = fitted({"$THETA 5": "$THETA (0, 9000)", "$SIGMA 3": "$SIGMA 1E-6"})
    assert run.fit.ofv == pytest.approx(OFV, abs=1e-3)


def test_a_start_at_which_some_likelihoods_underflow_is_left_behind(fitted):
    changes = {
        "LEVEL = THETA(1) + ETA(1)": "LEVEL = THETA(1)*EXP(ETA(1))",
        "LEVEL + EPS(1)": "LEVEL*EXP(-LEVEL*DV)",
        "$THETA 5": "$THETA (0, 70)",
        "$OMEGA 1\n$SIGMA 3": "$OMEGA 0 FIX",
        "METHOD=1": "METHOD=0 LIKE",
    }
    assert (np.exp(-70 * DV) == 0).any()
    assert fitted(changes).thetas == pytest.approx([1 / DV.mean()], rel=1e-3)


def test_an_estimate_at_its_bound_is_named_and_stops_the_covariance_step(fitted):
    run = fitted({"$THETA 5": "$THETA (0, 5, 8)"})
    assert estimates(run)[:2] == pytest.approx([8, OMEGA + (DV.mean() - 8) ** 2], rel=2e-3)
    assert "THETA1 IS AT ITS UPPER BOUND" in run.fit.message
    assert (run.fit.minimization, run.fit.covariance) == ("successful", "failed")


def test_an_estimate_that_belongs_at_infinity_is_named(fitted):
    # LEVEL stays under 8, and the data's mean is 10.
    run = fitted({"THETA(1) +": "8*THETA(1)/(1 + THETA(1)) +", "$THETA 5": "$THETA (0, 5)"})
    assert "THETA1 HAS GROWN UNTIL IT HAS NO EFFECT" in run.fit.message
    assert run.fit.covariance == "failed"


def test_a_subject_whose_laplace_approximation_is_nearly_singular_is_named(fitted):
    # Its four records take away 96% of the curvature that OMEGA gives.
    changes = {
        "Y = LEVEL + EPS(1)": "C = 1\nIF (ID.EQ.7) C = -0.24\nY = (DV - THETA(1))**2 + C*ETA(1)**2",
        "$OMEGA 1\n$SIGMA 3": "$OMEGA 1 FIX",
        "METHOD=1": "METHOD=1 LAPLACE -2LL",
    }
    assert "NEARLY SINGULAR FOR INDIVIDUAL NO. 7\n" in fitted(changes).fit.message


def test_parameters_that_cannot_be_told_apart_give_no_standard_errors(fitted):
    run = fitted({"THETA(1) +": "THETA(1)*THETA(2) +", "$THETA 5": "$THETA 5 1"})
    assert (run.fit.minimization, run.fit.covariance) == ("successful", "failed")
    listing = run.files.listing.read_text()
    assert "R MATRIX ALGORITHMICALLY SINGULAR\n AND IT IS WEAKEST IN THETA1 THETA2" in listing


def test_running_out_of_evaluations_is_reported_and_the_run_is_still_written(fitted):
    run = fitted({"METHOD=1": "METHOD=1 MAXEVAL=3"})
    assert (run.fit.minimization, run.fit.covariance) == ("terminated", "failed")
    assert "MAX. NO. OF FUNCTION EVALUATIONS" in run.fit.message


def test_no_evaluations_leave_the_initial_values(fitted):
    run = fitted({"METHOD=1": "METHOD=1 MAXEVAL=0 LNTWOPI"}, covariance=False)
    squares = ((DV - MEANS[:, None]) ** 2).sum() / 3 + EACH * ((MEANS - 5) ** 2).sum() / 7
    assert (estimates(run), run.fit.estimated) == ([5, 1, 3], False)
    assert run.fit.step.ofv == pytest.approx(N * np.log(3**3 * 7) + squares, abs=1e-3)


def test_tables_keep_their_rows_order_and_format(fitted):
    run = fitted(
        more="$TABLE ID LEVEL ETA1 FIRSTONLY NOAPPEND FORMAT=,F9.4 FILE=../out/first.csv\n"
        "$TABLE ID TIME EWRES BY TIME FORMAT=s1PE15.8 FILE=sorted\n"
    )
    first, by_time = (read_table(run.files.folder / name) for name in ("first.csv", "sorted"))
    assert list(first) == ["ID", "LEVEL", "ETA1"]
    np.testing.assert_allclose(first["LEVEL"] - first["ETA1"], [DV.mean()] * N, atol=2e-3)
    np.testing.assert_allclose(by_time["DV"], DV.T.ravel())
    assert by_time["EWRES"].isna().all()
    assert "NaN IN THE TABLES: EWRES" in run.files.listing.read_text()


def test_npde_that_would_need_imputed_values_are_not_computed(fitted):
    run = fitted({"$THETA 5": "DV_LOQ = 1\n$THETA 5"}, more="$TABLE NPDE EPRED FILE=npde\n")
    table = read_table(run.files.folder / "npde")
    assert (table["NPDE"].isna().all(), table["EPRED"].notna().all()) == (True, True)


def test_npd_counts_simulated_values_only_if_npdtype_asks(fitted):
    def npd(option):
        changes = {"$OMEGA 1": "$OMEGA 1E-12", "$THETA 5": "$THETA 10", "=1": "=1 MAX=0"}
        run = fitted(changes, more=f"$TABLE NPD {option} FILE=npd\n", covariance=False)
        return read_table(run.files.folder / "npd")["NPD"]

    np.testing.assert_allclose(npd("ESAMPLE=10"), (DV.ravel() - 10) / 3**0.5, atol=1e-3)
    tenths = norm.cdf(npd("ESAMPLE=10 NPDTYPE=1")).clip(0.1, 0.9) * 10
    np.testing.assert_allclose(tenths, tenths.round(), atol=1e-3)


@pytest.mark.parametrize(
    ("options", "has_etas"),
    [("0 POSTHOC", True), ("0 POSTHOC FNLETA=0", False), ("1 FNLETA=0", True)],
)
def test_fnleta_leaves_out_only_the_etas_that_follow_the_first_order_method(
    fitted, options, has_etas
):
    run = fitted({"=1": f"={options} MAX=0"}, more="$TABLE ETA1 FILE=tab\n", covariance=False)
    expected = (MEANS - 5) * EACH / (EACH + 3) * has_etas
    np.testing.assert_allclose(run.records["ETA1"][::EACH], expected, atol=1e-3)
    assert is_at_zero_etas(run) != has_etas


def test_a_later_problem_simulates_from_the_estimates(fitted):
    run = fitted(
        {"METHOD=1": "METHOD=1 MSFO=msf"},
        more="$PROBLEM Again\n$INPUT ID TIME DV\n$DATA ../data.csv IGNORE=@ REWIND\n$MSFI msf\n"
        "$SIMULATION (7) ONLYSIM TRUE=FINAL NSUB=100\n$TABLE ID DV NOAPPEND NOHEADER FILE=sim\n",
    )
    drawn = np.loadtxt(run.files.folder / "sim")[:, 1].reshape(100 * N, EACH)
    found = [drawn.mean(), drawn.mean(axis=1).var(), drawn.var(axis=1, ddof=1).mean()]
    assert found == pytest.approx([DV.mean(), MEANS.var(), SIGMA], rel=0.07)
    assert run.fit.ofv == pytest.approx(OFV, abs=1e-3)


def test_simulated_data_are_fitted_in_place_of_the_observed(fitted):
    run = fitted({"$EST": "$SIM (7) NSUB=2\n$EST"}, more="$TABLE ID DV NOAPPEND NOHEADER FILE=sim")
    last = np.loadtxt(run.files.folder / "sim")[-DV.size :, 1]
    assert len(run.fit.steps) == 2
    assert run.thetas == pytest.approx([last.mean()], rel=1e-3)
    assert last.mean() == pytest.approx(5, abs=1)


@pytest.mark.parametrize(
    ("new", "words"),
    [
        ("METHOD=1\n$ESTIMATION METHOD=DIRECT", "METHOD=DIRECT"),
        ("METHOD=BAYES", "METHOD=BAYES"),
    ],
)
def test_other_methods_are_refused_by_name_and_fitted_by_the_method_given(
    fitted, tmp_path, new, words
):
    with pytest.raises(UnsupportedError, match=f"{words}.*--method"):
        fitted({"METHOD=1": new})
    assert not (tmp_path / "run").exists()
    run = fitted({"METHOD=1": new}, method="foce")
    assert run.fit.ofv == pytest.approx(OFV, abs=1e-3)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("METHOD=1", "METHOD=1 INTERACTOIN PRINT 5", "line 10.*INTERACTOIN.*`INTERACTION`"),
        ("METHOD=1", "PRINT 5 MSFO msf NOAB METOHD=1", "line 10.*METOHD.*`METHOD`"),
        ("$COVARIANCE", "$COVARIANCE MATIRX=R", "line 11.*MATIRX.*`MATRIX`"),
        ("$COVARIANCE", "$COVARAINCE", "line 11.*COVARAINCE"),
    ],
)
def test_a_misspelt_option_is_refused_and_not_passed_over(fitted, old, new, words):
    with pytest.raises(InputError, match=words):
        fitted({old: new})


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("METHOD=1", "METHOD=1 FNLETA=2", "line 10.*FNLETA=2"),
        ("$EST", "$TABLE PRED FIXEDETAS=(1) FILE=tab\n$EST", "line 10.*FIXEDETAS"),
        ("$EST", "$SIM (7) CLOCKSEED=1\n$EST", "line 10.*CLOCKSEED"),
        ("Y =", "ETASXI(1) = 1\nY =", "line 6.*ETASXI"),
        ("$OMEGA 1", "$OMEGA 1.0E+06 FIX", "line 8.*unconstrained"),
        ("ID TIME", "ID REPL_", "line 3.*REPL_"),
        (
            "$COVARIANCE",
            f"$SIM (7)\n$PROBLEM\n$INPUT ID TIME DV\n{VALUES}",
            "line 12.*an earlier one simulated",
        ),
        ("=@", "=@ RECORDS=60", "line 14.*where RECORDS stopped in problem 1"),
    ],
)
def test_what_would_change_the_numbers_is_refused_by_name(fitted, old, new, words):
    with pytest.raises(UnsupportedError, match=words):
        fitted(
            {old: new}, more=f"$PROBLEM\n$INPUT ID TIME DV\n$DATA ../data.csv IGNORE=@\n{VALUES}"
        )


def test_an_option_counts_without_its_equals_sign_and_in_a_continued_record(fitted):
    assert estimates(fitted({"METHOD=1": "METHOD 1 MAXEVAL 0"})) == [5, 1, 3]
    one, two = (fitted(more=f"{name} MATRIX=S").fit.estimates["se"] for name in ("", "$COV"))
    assert one.tolist() == two.tolist()


def test_etastype_leaves_out_the_subjects_on_whom_an_eta_has_no_effect(fitted):
    code = "ON = 0\nIF (ID.LE.20) ON = 1\nLEVEL = THETA(1) + ON*ETA(1)"
    run = fitted({"LEVEL = THETA(1) + ETA(1)": code, "METHOD=1": "METHOD=1 MAX=0 ETASTYPE=1"})
    etas = (MEANS[:20] - 5) * EACH / (EACH + 3)
    found = run.listing.problems[0].steps[-1].eta_statistics[0]
    assert found["etabar"] == pytest.approx([etas.mean()], rel=1e-4)
    assert found["shrinkage_sd"] == pytest.approx([100 * (1 - etas.std())], rel=1e-3)


def test_a_misspelt_column_is_refused_with_its_line(fitted):
    with pytest.raises(InputError, match=r"one\.mod, line 12.*LEVL.*LEVEL"):
        fitted(more="$TABLE ID LEVL FILE=tab")


def test_a_failed_fit_names_its_cause_and_leaves_the_earlier_run_whole(fitted, tmp_path):
    listing = fitted().files.listing
    before = listing.read_bytes()
    with pytest.raises(DataError, match=r"initial estimates.*ID 1, the residual variance"):
        fitted({"+ EPS(1)": "+ TIME*EPS(1)"})
    assert listing.read_bytes() == before


def test_the_models_own_folder_is_not_written_over(model):
    path = model()
    with pytest.raises(ToolError, match="would replace"):
        pkvpc.fit(path, path.parent)
    assert [each.name for each in path.parent.iterdir()] == ["one.mod"]


def test_a_run_is_not_fitted_again_in_place(fitted):
    folder = fitted().files.folder
    with pytest.raises(ToolError, match="the one to fit"):
        pkvpc.fit(folder, folder, method="fo")


def test_a_fit_in_memory_starts_from_given_values(model):
    records = pkvpc.load(model()).dataset.records
    best = {"THETA1": DV.mean(), "OMEGA(1,1)": OMEGA, "SIGMA(1,1)": SIGMA}
    far, near = (estimate(CONTROL, records, start=start) for start in (None, best))
    assert (far.ofv, near.ofv) == pytest.approx((OFV, OFV), abs=1e-3)
    assert near.successful
    assert near.evaluations < far.evaluations


def test_the_command_writes_a_run_that_says_who_made_it_and_holds_together(tmp_path, capsys):
    (tmp_path / "run1.mod").write_text(made_run.CONTROL)
    columns = ["ID", "TIME", "AMT", "DV", "MDV", "WT", "AGE", "SEX", "BLQ"]
    made_run.data()[columns].to_csv(tmp_path / "data.csv", index=False)
    with pytest.raises(SystemExit) as ended:
        main(["fit", str(tmp_path / "run1.mod"), "-o", str(tmp_path / "run")])
    assert (ended.value.code, "successful" in capsys.readouterr().out) == (0, True)
    run = pkvpc.load(tmp_path / "run")
    assert (run.made_by, run.mismatches, len(run.tables.usable)) == ("pkvpc", (), 2)
    assert run.files.listing.read_text().startswith("Made by pkvpc")
    assert run.fit.ofv < made_run.true_ofv()
    assert pkvpc.verify(run).verdict == "agrees"
