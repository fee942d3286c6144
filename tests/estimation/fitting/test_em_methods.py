"""Fits by SAEM, IMP and ITS, against closed forms and against quadrature."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

import pkvpc
from pkvpc.blocks import Figure
from pkvpc.cli import main
from pkvpc.errors import DataError
from pkvpc.estimation.fitting.in_memory import estimate
from pkvpc.evaluation.convergence import criteria
from tests.estimation.one_way import DV, EACH, MEANS, OFV, OMEGA, ROWS, SIGMA, N, estimates, ofv

BINARY = """$PROBLEM Few binary outcomes a subject, for which Laplace's method is biased
$INPUT ID TIME DV
$DATA data.csv IGNORE=@
$PRED
P = 1/(1 + EXP(-THETA(1) - THETA(2)*TIME - ETA(1)))
Y = DV*P + (1 - DV)*(1 - P)
$THETA 0.1 0.1
$OMEGA 1
$ESTIMATION METHOD=SAEM LAPLACE LIKELIHOOD SEED=7
$COVARIANCE MATRIX=R
"""
TIMES = np.arange(3)
_RANDOM = np.random.default_rng(5)
OUTCOMES = _RANDOM.logistic(-1 + 0.8 * TIMES + _RANDOM.normal(0, 2, (120, 1))) > 0


def binary_ofv(values):
    """The exact OFV of `BINARY`, by Gauss-Hermite quadrature."""
    nodes, weights = special.roots_hermitenorm(80)
    logits = values[0] + values[1] * TIMES + np.sqrt(values[2]) * nodes[:, None, None]
    likelihoods = special.expit(np.where(OUTCOMES, logits, -logits)).prod(axis=-1)
    return -2 * np.log(weights @ likelihoods / weights.sum()).sum()


@pytest.fixture
def binary(tmp_path):
    ids, times = np.indices(OUTCOMES.shape).reshape(2, -1)
    rows = pd.DataFrame({"ID": ids + 1, "TIME": times, "DV": OUTCOMES.ravel().astype(int)})
    rows.to_csv(tmp_path / "data.csv", index=False)
    (tmp_path / "binary.mod").write_text(BINARY)
    return tmp_path / "binary.mod"


@pytest.mark.parametrize("method", ["SAEM", "IMP", "IMPMAP", "ITS"])
def test_a_linear_model_gets_its_exact_estimates_and_errors(fitted, method):
    run = fitted({"METHOD=1": f"METHOD={method}", "$COVARIANCE": "$COVARIANCE MATRIX=R"})
    fit, between = run.fit, MEANS.var()
    assert (fit.step.method.label, fit.minimization, run.mismatches) == (method, "successful", ())
    assert (fit.ofv, fit.ofv_note) == (pytest.approx(OFV, abs=1e-3), "")
    assert criteria(run).aic == pytest.approx(OFV + 6, abs=1e-3)
    assert estimates(run) == pytest.approx([DV.mean(), OMEGA, SIGMA], rel=2e-3)
    of_sigma = 2 * SIGMA**2 / (EACH - 1)
    variances = np.array([between, 2 * between**2 + of_sigma / EACH**2, of_sigma]) / N
    errors = fit.estimates["se"][["THETA1", "OMEGA(1,1)", "SIGMA(1,1)"]]
    np.testing.assert_allclose(errors, np.sqrt(variances), rtol=0.01)
    assert pkvpc.verify(run).ofv.outcome == "agrees"


@pytest.mark.parametrize(
    ("records", "labels"),
    [
        ("METHOD=IMP EONLY=1", ["IMP(eval)"]),
        ("METHOD=IMPMAP EONLY 1", ["IMPMAP(eval)"]),
        ("METHOD=SAEM NBURN=0 NITER=0", ["SAEM(eval)"]),
        ("METHOD=ITS NITER=0\n$EST METHOD=SAEM AUTO=1", ["ITS(eval)", "SAEM"]),
        ("METHOD=1 MAXEVAL=0\n$EST METHOD=SAEM NITER=0", ["FOCE(eval)", "SAEM"]),
        ("METHOD=SAEM ISAMPLE=2\n$EST METHOD=IMP EONLY=1", ["SAEM", "IMP(eval)"]),
    ],
)
def test_each_step_estimates_or_evaluates_as_the_stream_asks(fitted, records, labels):
    run = fitted({"METHOD=1": records}, covariance=False)
    assert [step.method.label for step in run.fit.steps] == labels
    assert run.fit.ofv == pytest.approx(OFV if "SAEM" in labels else ofv(5, 1, 3), abs=1e-3)


def test_saem_finds_the_maximum_that_laplace_misses(binary, tmp_path):
    exact = optimize.minimize(binary_ofv, [0, 0, 1], bounds=[(-9, 9), (-9, 9), (0.1, 30)])
    run = pkvpc.fit(binary, tmp_path / "run", jobs=2)
    names = ["THETA1", "THETA2", "OMEGA(1,1)"]
    found = run.fit.estimates.loc[names]
    assert binary_ofv(found["estimate"].to_numpy()) < exact.fun + 0.05
    assert run.fit.ofv == pytest.approx(exact.fun, abs=0.3)
    slope = lambda x: optimize.approx_fprime(x, binary_ofv, 1e-5)  # noqa: E731
    hessian = optimize.approx_fprime(found["estimate"].to_numpy(), slope, 1e-3)
    np.testing.assert_allclose(found["se"], np.sqrt(np.diag(2 * np.linalg.inv(hessian))), 0.05)
    laplace = estimate(BINARY, run.dataset.records, method="laplace").values
    assert binary_ofv([laplace[name] for name in names]) > exact.fun + 0.3

    (figure,) = (each for each in pkvpc.sections.convergence(run) if isinstance(each, Figure))
    assert figure.data["iteration"].min() < 0 < figure.data["iteration"].max()
    again, other = (
        estimate(BINARY.replace("SEED=7", seed), run.dataset.records, jobs=1).ofv
        for seed in ("SEED=7", "SEED=8")
    )
    assert round(again, 3) == run.fit.ofv != round(other, 3)


@pytest.mark.parametrize("method", [pytest.param("SAEM", marks=pytest.mark.sweep), "ITS"])
def test_a_fit_that_does_not_converge_gives_no_estimates(model, tmp_path, capsys, method):
    # The likelihood rises up to a wall, beyond which it has no value.
    steps = f"METHOD=1 MAXEVAL=0\n$EST METHOD={method}\n$EST METHOD=IMP EONLY=1"
    path = model({"METHOD=1": steps, "Y = LEVEL": "IF (THETA(1) > 7) EXIT 1 1\nY = LEVEL"})
    with pytest.raises(SystemExit, match="1"):
        main(["fit", str(path), "-o", str(tmp_path / "run"), "-j", "1"])
    assert "NOT COMPLETED" in "".join(capsys.readouterr())
    run = pkvpc.load(tmp_path / "run")
    assert (run.fit.minimization, run.fit.estimates) == ("terminated", None)
    assert run.fit.trace.query("step == 2")["THETA1"].max() == pytest.approx(7, abs=0.5)
    with pytest.raises(DataError, match=f"{method} estimation did not converge"):
        estimate(path.read_text(), pkvpc.load(path).dataset.records)


def test_a_bootstrap_refits_by_the_runs_own_method(fitted, tmp_path):
    run = fitted({"METHOD=1": "METHOD=SAEM\n$EST METHOD=IMP EONLY=1"}, covariance=False)
    own, classical = (pkvpc.bootstrap(run, n=3, jobs=1, method=method) for method in (None, "foce"))
    assert (own.resamples.method, classical.resamples.method) == ("SAEM", "FOCE")
    np.testing.assert_allclose(own.draws["THETA1"], classical.draws["THETA1"], rtol=1e-3)


def test_monte_carlo_noise_gives_no_standard_error_to_a_variance_without_effect(binary):
    records = pkvpc.load(binary).dataset.records
    fit = estimate(BINARY.replace("$OMEGA 1", "$OMEGA 1 0.1"), records[:120], covariance=True)
    assert (fit.successful, fit.covariance) == (True, "failed")
    assert "WEAKEST IN OMEGA(2,2)" in fit.message


@pytest.mark.sweep
def test_a_covariate_search_keeps_the_method_and_the_prior(model, tmp_path):
    rows = ROWS.assign(WT=ROWS["ID"] + 50.0, DV=ROWS["DV"] + 0.3 * ROWS["ID"])
    changes = {"TIME DV": "TIME DV WT", "METHOD=1": "METHOD=SAEM", "$THETA 5": "$THETA (0, 5)"}
    path = model(changes, more="$PRIOR NWPRI\n$THETAP 14 FIX\n$THETAPV 1 FIX\n")
    rows.to_csv(tmp_path / "data.csv", index=False)
    run = pkvpc.fit(path, tmp_path / "run")
    pkvpc.covariates(run, test="LEVEL:WT:linear", output=tmp_path / "search", jobs=1)
    final = pkvpc.load(tmp_path / "search" / "final")
    assert (final.fit.step.method.code, final.has_prior, len(final.thetas)) == ("SAEM", True, 2)
    assert final.fit.ofv < run.fit.ofv - 10
