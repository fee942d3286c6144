"""Fits with ``$PRIOR NWPRI``, against the modes of conjugate posteriors."""

import numpy as np
import pytest
from scipy import stats

import pkvpc
from pkvpc.blocks import Table
from pkvpc.engine.values import ParameterValues
from pkvpc.errors import InputError, UnsupportedError
from pkvpc.estimation.prior import penalty
from pkvpc.nonmem.parameters.priors import Prior, VariancePrior
from tests.estimation.one_way import DV, EACH, MEANS, OFV, SIGMA, N, estimates, ofv

KNOWN = {"$OMEGA 1": "$OMEGA 4 FIX", "$SIGMA 3": "$SIGMA 1 FIX"}
NAMED = "$PRIOR NWPRI\n$THETAP 8 FIX\n$THETAPV 0.25 FIX\n"
COUNTED = "$PRIOR NWPRI NTHETA=1 NETA=1 NTHP=1\n$THETA 8 FIX\n$OMEGA 0.25 FIX\n"


@pytest.mark.parametrize(
    ("prior", "method"), [(NAMED, None), (COUNTED, None), (NAMED, "fo"), (NAMED, "saem")]
)
def test_a_mean_with_a_normal_prior_gets_its_posterior(fitted, prior, method):
    run = fitted(KNOWN | {"$COVARIANCE": "$COV MATRIX=R"}, more=prior, method=method)
    own = N / (4 + 1 / EACH)
    mean, sd = (own * DV.mean() + 4 * 8) / (own + 4), (own + 4) ** -0.5
    assert run.fit.estimates.loc["THETA1", ["estimate", "se"]].tolist() == pytest.approx(
        [mean, sd], rel=1e-3
    )
    assert run.fit.ofv == pytest.approx(ofv(mean, 4, 1) + 4 * (mean - 8) ** 2, abs=1e-3)
    assert (run.has_prior, pkvpc.verify(run).ofv.outcome) == (True, "agrees")
    (table,) = (each for each in pkvpc.sections.priors(run) if isinstance(each, Table))
    shown = table.data.loc[0, ["prior", "sd", "shift", "ratio"]].tolist()
    assert shown == pytest.approx([8, 0.5, 2 * (mean - 8), 2 * sd], rel=1e-3)


def test_a_parameter_that_only_the_prior_determines_has_its_sd_for_standard_error(fitted):
    prior = "$PRIOR NWPRI\n$THETAP 10 FIX 2 FIX\n$THETAPV 1E4 FIX 0.09 FIX\n"
    run = fitted({"$THETA 5": "$THETA 5 7", "Y = ": "IDLE = THETA(2)\nY = "}, more=prior)
    found = run.fit.estimates.loc["THETA2", ["estimate", "se"]].tolist()
    assert found == pytest.approx([2, 0.3], rel=2e-3)


@pytest.mark.parametrize(
    "prior",
    [
        "$PRIOR NWPRI\n$OMEGAP 0.5 FIX\n$OMEGAPD 12 FIX\n",
        "$PRIOR NWPRI NTHETA=1 NETA=1 NETP=1\n$THETA 12 FIX\n$OMEGA 0.5 FIX\n",
    ],
)
@pytest.mark.parametrize("method", ["foce", "imp"])
def test_a_variance_with_an_inverse_wishart_prior_gets_the_mode(fitted, prior, method):
    # The ETAs are all but known, since each subject has one observation with next to no error.
    changes = {"IGNORE=@": "IGNORE=@ IGNORE=(TIME.GT.0)", "$SIGMA 3": "$SIGMA 1E-6 FIX"}
    run = fitted(changes, more=prior, method=method)
    assert estimates(run)[1] == pytest.approx((N * DV[:, 0].var() + 12 * 0.5) / (N + 12), rel=2e-3)


def test_a_prior_on_sigma_is_pooled_with_the_residuals(fitted):
    run = fitted(more="$PRIOR NWPRI\n$SIGMAP 3 FIX\n$SIGMAPD 20 FIX\n")
    pooled = (N * (EACH - 1) * SIGMA + 20 * 3) / (N * (EACH - 1) + 20)
    assert estimates(run)[1:] == pytest.approx([MEANS.var() - pooled / EACH, pooled], rel=2e-3)


def test_a_variance_that_is_fixed_at_0_may_have_a_prior_of_0(fitted):
    prior = "$PRIOR NWPRI\n$OMEGAP 3 FIX 0 FIX\n$OMEGAPD 5 FIX 1 FIX\n"
    run = fitted({"$OMEGA 1": "$OMEGA 1 0 FIX"}, more=prior)
    (table,) = (each for each in pkvpc.sections.priors(run) if isinstance(each, Table))
    assert table.data[["parameter", "prior", "df"]].to_numpy().tolist() == [["OMEGA(1,1)", 3, 5]]


def test_the_penalty_is_minus_twice_a_log_density_with_its_derivatives():
    random = np.random.default_rng(1)
    mode, spread, *omegas = stats.wishart(5, np.eye(3)).rvs(4, random_state=random)
    means, thetas = random.normal(size=3), random.normal(size=(2, 4))
    prior = Prior(means, spread, (VariancePrior("OMEGA", 1, mode, 11),))
    points = [ParameterValues(*each, np.eye(1)) for each in zip(thetas, omegas, strict=True)]
    normal, wishart = stats.multivariate_normal(means, spread), stats.invwishart(11 - 4, 11 * mode)
    densities = [normal.logpdf(each.thetas[:3]) + wishart.logpdf(each.omega) for each in points]
    change = np.diff([penalty(prior, each, ()).value for each in points])
    assert change == pytest.approx(-2 * np.diff(densities))

    def moved(values):
        for name, value in values.by_name().items():
            yield [penalty(prior, values.with_({name: value + h}), by) for h in (1e-6, -1e-6)]

    by, top = list(points[0].by_name()), ParameterValues(thetas[0], mode, np.eye(1))
    slopes = [(up.value - down.value) / 2e-6 for up, down in moved(points[0])]
    np.testing.assert_allclose(penalty(prior, points[0], by).gradient, slopes, 1e-5, 1e-6)
    bends = [(up.gradient - down.gradient) / 4e-6 for up, down in moved(top)]
    np.testing.assert_allclose(penalty(prior, top, by).information, bends, 1e-5, 1e-6)


def test_noprior_leaves_the_prior_out_even_with_another_method(fitted):
    run = fitted({"METHOD=1": "METHOD=BAYES NOPRIOR=1"}, more=NAMED, method="foce")
    assert (run.has_prior, pkvpc.sections.priors(run)) == (False, [])
    assert run.fit.ofv == pytest.approx(OFV, abs=1e-3)


def test_the_code_may_read_a_theta_of_the_prior(fitted):
    run = fitted(KNOWN | {"+ EPS(1)": "+ EPS(1) + THETA(2) - 8"}, more=COUNTED)
    assert run.thetas[0] == pytest.approx(fitted(KNOWN, more=NAMED).thetas[0], rel=1e-4)


@pytest.mark.parametrize(
    ("prior", "error", "words"),
    [
        ("$PRIOR TNPRI (PROBLEM 2)", UnsupportedError, "other than NWPRI.*NOPRIOR=1"),
        (NAMED.replace("NWPRI", "NWPRI (SIMULATION)"), UnsupportedError, "some problems"),
        (NAMED.replace("NWPRI", "NWPRI NPEXP=2"), UnsupportedError, "NPEXP"),
        (NAMED + "$EST METHOD=1 TTDF=4", UnsupportedError, "TTDF"),
        (NAMED + "$EST METHOD=1 PRIORC NOPRIOR=0", UnsupportedError, "PRIORC"),
        (NAMED.replace("8 FIX", "8 FIX 1 FIX"), InputError, "2 means and 1 variances"),
        (NAMED.replace("0.25", "0"), InputError, "line 14.*not positive definite"),
        ("$PRIOR NWPRI\n$OMEGAP 1 FIX", InputError, "degrees of freedom"),
        (COUNTED + "$THETA 3 FIX", InputError, "not those that .PRIOR counts"),
    ],
)
def test_a_prior_that_cannot_be_computed_is_refused(fitted, tmp_path, prior, error, words):
    with pytest.raises(error, match=f"(?s){words}"):
        fitted(more=prior)
    assert not (tmp_path / "run").exists()
