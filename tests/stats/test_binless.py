import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog
from scipy.stats import norm

from pkvpc.errors import DataError
from pkvpc.stats.binless import plan_binless
from pkvpc.stats.loess import loess

LEVELS = (5, 50, 95)


def program(x, knots, log_lambda):
    """The rows of the definition: interpolation, then lambda times each change of slope."""
    unit = np.eye(len(knots))
    at_x = np.column_stack([np.interp(x, knots, column) for column in unit])
    slopes = np.diff(unit, axis=0) / np.diff(knots)[:, None]
    return np.vstack([at_x, np.exp(log_lambda) * np.diff(slopes, axis=0)])


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 10_000),
    n=st.integers(4, 80),
    decimals=st.integers(0, 6),
    log_lambda=st.floats(-5, 7),
    scale=st.sampled_from([1e-6, 1, 1e6]),
    is_whole=st.booleans(),
)
def test_curves_reach_the_optimum_of_the_linear_program(
    seed, n, decimals, log_lambda, scale, is_whole
):
    random = np.random.default_rng(seed)
    x = np.append([0, 9], random.exponential(5, n - 2).round(decimals))
    y = np.exp(np.sin(x) + random.normal(size=n)).round(0 if is_whole else 9)
    plan = plan_binless(x, scale * y, percentiles=LEVELS, log_lambda=[log_lambda] * 3)
    rows = program(x, plan.knots, log_lambda)
    target = np.append(y, np.zeros(len(rows) - n))
    for percentile, curve in zip(LEVELS, plan.curves(scale * y[None])[0].T, strict=True):
        level = np.where(np.arange(len(rows)) < n, percentile / 100, 0.5)
        dual = linprog(
            -target, A_eq=rows.T, b_eq=np.zeros(len(curve)), bounds=np.c_[level - 1, level]
        )
        residual = target - rows @ curve / scale
        assert residual @ (level - (residual < 0)) == pytest.approx(-dual.fun, rel=1e-3, abs=1e-5)


def test_chosen_curves_follow_the_true_percentiles():
    random = np.random.default_rng(1)
    x = random.uniform(0, 24, 5000)
    y = np.sin(x / 4) + 0.3 * random.normal(size=len(x))
    plan = plan_binless(x, y, percentiles=LEVELS)
    true = np.sin(plan.knots / 4)[:, None] + 0.3 * norm.ppf(np.array(LEVELS) / 100)
    assert len(plan.knots) <= 100
    assert np.abs(plan.curves(y[None])[0] - true).mean() < 0.04


def test_a_missing_value_is_left_out_and_no_curve_passes_the_last_one():
    x = np.repeat([0.0, 1, 2], 5)
    y = np.array([1, 2, 3, 4, 5, 7, 8, 9, np.nan, np.nan, *[np.nan] * 5])
    plan = plan_binless(x, y, percentiles=[50], log_lambda=[-5])
    np.testing.assert_allclose(plan.curves(y[None]).ravel(), [3, 8, np.nan], atol=1e-5)


def test_a_censored_value_keeps_its_rank():
    x, low = np.repeat([0.0, 1], 5), -np.inf
    y = np.array([low, low, 2, 4, 8, low, low, low, 3, 5])
    plan = plan_binless(x, y, percentiles=[50])
    np.testing.assert_allclose(plan.curves(y[None]).ravel(), [2, np.nan], atol=1e-5)
    np.testing.assert_allclose(plan.curves(-y[None]).ravel(), [-2, np.nan], atol=1e-5)


def test_one_value_of_x_is_refused():
    with pytest.raises(DataError, match="more than one value of x"):
        plan_binless(np.ones(9), np.arange(9.0), percentiles=LEVELS)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(seed=st.integers(0, 10_000), span=st.floats(0.3, 1))
def test_loess_keeps_a_parabola(seed, span):
    x = np.random.default_rng(seed).uniform(0, 10, 60)
    np.testing.assert_allclose(loess(x, x**2 - 3 * x, span).fitted, x**2 - 3 * x, atol=1e-6)


def test_loess_of_a_few_nominal_times_keeps_close_to_their_values():
    x = np.repeat([1.0, 2, 8, 24], 30)
    np.testing.assert_allclose(loess(x, np.exp(-x / 5)).fitted, np.exp(-x / 5), atol=1e-4)


def test_loess_equals_that_of_r():
    x = np.append(1 + np.cumsum(np.arange(20.0)), 200)
    fit = loess(x, np.sin(x / 30), 0.8)  # R 4: loess(sin(x / 30) ~ x, span = 0.8)
    expected = [0.0109763063446, 0.3805087846657, 0.9709044519839, 0.3185219797895]
    np.testing.assert_allclose(fit.fitted[[0, 4, 9, 20]], expected, rtol=1e-9)
    assert fit.degrees_of_freedom == pytest.approx(4.612666938)


def test_the_chosen_median_of_a_small_study_does_not_pass_through_every_value():
    random = np.random.default_rng(1)
    x = (np.array([1, 2, 4, 8]) + np.arange(20)[:, None] / 25).ravel()
    y = 30 * np.exp(-0.3 * x.round()) * random.lognormal(0, 0.3, len(x))
    plan = plan_binless(x, y, percentiles=[50])
    curve = np.interp(x, plan.knots, plan.curves(y[None])[0, :, 0])
    assert np.isclose(curve, y, rtol=1e-4).mean() < 0.2
