"""The marginal likelihood by importance sampling, against quadrature of the joint density."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats

from pkvpc.errors import UnsupportedError
from pkvpc.estimation.method import read_method
from pkvpc.estimation.objective import Objective
from tests.engine.made_model import dose
from tests.estimation import one_way
from tests.estimation.test_objective import DV, NAMES, TIMES, objective, to_fit

GRID = np.linspace(-6, 6, 121)
Z = np.stack(np.meshgrid(GRID, GRID), axis=-1).reshape(-1, 2)


def by_quadrature(name, values):
    """The OFV of one of the models of `test_objective`, by the trapezoidal rule."""
    (rate, volume, share), sigma = values.thetas, values.sigma
    etas = Z @ np.linalg.cholesky(values.omega).T
    density = stats.norm.logpdf(Z).sum(axis=1) + 2 * np.log(GRID[1] - GRID[0])
    parts = []
    for factor, weight in {1: share, 2: 1 - share}.items() if name == "mixture" else [(1, 1)]:
        k, v = factor * rate * np.exp(etas[:, :1]), volume * np.exp(etas[:, 1:])
        f = dose()["AMT"] / v * np.exp(-k * TIMES)
        sd = np.sqrt(f * f * sigma[0, 0] + 2 * f * sigma[1, 0] + sigma[1, 1])
        terms = -((DV[:, None] - f) ** 2) / (2 * sd**2) - np.log(sd)
        if name == "M3":
            terms = np.where(DV[:, None] < 2, stats.norm.logcdf((2 - f) / sd), terms)
        parts.append(terms.sum(axis=-1) + density + np.log(weight))
    return -2 * special.logsumexp(parts, axis=(0, 2)).sum()


@pytest.mark.parametrize("name", ["plain", "mixture", "M3"])
def test_the_ofv_and_its_gradient_are_those_of_the_integral(name):
    function, values = objective(name, "IMP")
    found = function.precise(function.evaluate(values), 0.002, 2**14)
    assert 0 < found.error < 0.003
    assert found.ofv == pytest.approx(by_quadrature(name, values), abs=4 * found.error)
    named, slopes = values.by_name(), []
    for each in NAMES:
        up, down = (values.with_({each: named[each] * (1 + step)}) for step in (1e-4, -1e-4))
        slopes.append((by_quadrature(name, up) - by_quadrature(name, down)) / 2e-4)
    gradient = function.evaluate(values, start=found, by=NAMES).gradient
    np.testing.assert_allclose(gradient * [named[each] for each in NAMES], slopes, 0.01, 0.01)


def test_the_stated_error_is_the_scatter_between_seeds():
    function, values = objective("M3", "IMP")
    methods = (replace(function.method, seed=seed) for seed in range(60))
    found = [Objective(function.engine, method).evaluate(values) for method in methods]
    gaps = np.array([each.ofv for each in found]) - by_quadrature("M3", values)
    stated = np.sqrt(np.mean([each.error**2 for each in found]))
    assert np.sqrt(np.mean(gaps**2)) == pytest.approx(stated, rel=0.3)


def test_a_linear_gaussian_model_is_exact_with_the_fewest_samples():
    code = "$PRED\nY = THETA(1) + ETA(1) + EPS(1)\n$THETA 9\n$OMEGA 2\n$SIGMA 3\n$EST METHOD=IMP"
    engine, values = to_fit(code, one_way.ROWS.to_dict("records"))
    by, at = ["THETA1", "OMEGA(1,1)", "SIGMA(1,1)"], np.array([9.0, 2, 3])
    found = Objective(engine, read_method(engine.compiled)).evaluate(values, by=by)
    assert (found.ofv, found.error) == pytest.approx((one_way.ofv(*at), 0), abs=1e-6)
    slopes = [one_way.ofv(*(at + step)).imag / 1e-20 for step in 1e-20j * np.eye(3)]
    np.testing.assert_allclose(found.gradient, slopes, rtol=1e-6)


def test_the_number_of_threads_changes_no_digit():
    results = []
    for jobs in (1, 3):
        function, values = objective("mixture", "SAEM", jobs=jobs)
        found = function.evaluate(values, start=function.evaluate(values).renewed(4096), by=NAMES)
        results.append([found.ofv, found.error, *found.gradient])
    assert results[0] == results[1]


def test_subjects_that_depend_on_one_another_are_refused():
    function, values = objective("carried", "IMP")
    with pytest.raises(UnsupportedError, match="subject before"):
        function.evaluate(values)
