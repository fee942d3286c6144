"""Logistic, linear, Emax and Cox regression on exposure, with predictions and their intervals.

In every design matrix `x`, of shape (subjects, terms), the first column is the exposure and there
is no intercept. statsmodels is imported only when a model is fitted.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse, special

from pkvpc.errors import DataError
from pkvpc.stats.bins import Floats
from pkvpc.stats.survival import Flags

Model: TypeAlias = Literal["logistic", "linear", "emax", "cox"]
_EC50_REACH = 100  # an EC50 this many times beyond the exposures is not determined by them
_TOLERANCE = 1e-12


class Prediction(NamedTuple):
    """Predicted mean responses with their confidence limits, each of shape (designs,)."""

    estimate: Floats
    lower: Floats
    upper: Floats


@dataclass(frozen=True, eq=False)
class Regression:
    """A fitted model.

    Attributes
    ----------
    estimates, covariance
        Of the intercept, unless the model is Cox's, and then of each column of the design. The
        Emax model has E0, Emax and EC50 in place of the intercept and the slope.
    df
        The residual degrees of freedom; infinite where intervals use the normal distribution.
    mean
        Gives the mean predicted response of the rows of a design, and its variance.
    """

    model: Model
    estimates: Floats
    covariance: Floats
    df: float
    aic: float
    mean: Callable[[Floats], tuple[float, float]]

    @property
    def se(self) -> Floats:
        return np.sqrt(np.diag(self.covariance))

    @property
    def p(self) -> Floats:
        """The two-sided p-value of Wald's test that each coefficient is 0."""
        return 2 * special.stdtr(self.df, -np.abs(self.estimates / self.se))

    def quantile(self, ci: float) -> float:
        """The number of standard errors from an estimate to the ends of its `ci`% interval."""
        return float(special.stdtrit(self.df, 0.5 + ci / 200))

    def predict(self, designs: list[Floats], *, ci: float) -> Prediction:
        """Predict the mean response of the subjects in each design, with its `ci`% interval.

        The interval is the delta method's, on the scale on which the model is linear: the logit of
        a probability, or the logarithm of the cumulative hazard.
        """
        mean, variance = np.array([self.mean(x) for x in designs]).T
        half = np.outer([-1, 1], self.quantile(ci) * np.sqrt(variance))
        if self.model in ("linear", "emax"):
            return Prediction(mean, *(mean + half))
        mean = mean.clip(1e-300, 1 - 1e-16)
        if self.model == "logistic":
            return Prediction(mean, *special.expit(special.logit(mean) + half / mean / (1 - mean)))
        hazard = -np.log1p(-mean)
        with np.errstate(over="ignore"):
            return Prediction(mean, *-np.expm1(-hazard * np.exp(half / hazard / (1 - mean))))


def logistic(x: Floats, event: Flags) -> Regression:
    """Fit a logistic regression by maximum likelihood. Raise if the events are separated."""
    from statsmodels.discrete.discrete_model import Logit

    design, back = _standardised(x)
    signed = design * np.where(event, 1, -1)[:, None]
    _refuse_separation(signed.sum(axis=0), sparse.csr_array(-signed), len(back))
    fit = Logit(event.astype(float), design).fit(tol=_TOLERANCE, maxiter=100, disp=False)
    estimates, covariance = back @ fit.params, back @ fit.cov_params() @ back.T

    def mean(new: Floats) -> tuple[float, float]:
        rows = _with_intercept(new)
        p = special.expit(rows @ estimates)
        gradient = (p * (1 - p)) @ rows / len(rows)
        return p.mean(), gradient @ covariance @ gradient

    return Regression("logistic", estimates, covariance, np.inf, fit.aic, mean)


def linear(x: Floats, y: Floats) -> Regression:
    """Fit a linear regression by least squares."""
    from statsmodels.regression.linear_model import OLS

    design, back = _standardised(x)
    fit = OLS(y, design).fit()
    estimates, covariance = back @ fit.params, back @ fit.cov_params() @ back.T

    def mean(new: Floats) -> tuple[float, float]:
        row = _with_intercept(new).mean(axis=0)
        return row @ estimates, row @ covariance @ row

    aic = _normal_aic(fit.resid, len(estimates))
    return Regression("linear", estimates, covariance, fit.df_resid, aic, mean)


def emax(x: Floats, y: Floats) -> Regression:
    """Fit E0 + Emax × exposure / (EC50 + exposure), plus linear covariates, by least squares.

    The other parameters are linear at any one EC50, so that is searched over its whole range.
    Raise if the best value lies far beyond the exposures.
    """
    exposure = x[:, 0]
    if exposure.min() < 0 or len(np.unique(exposure)) < 3 or len(y) <= x.shape[1] + 2:
        raise DataError(
            "The Emax model was not fitted, as it needs exposures of zero or more, three distinct "
            "values of them, and more subjects than parameters.",
            remedy="Use the linear model.",
        )

    def at(log_ec50: float) -> tuple[Floats, Floats]:
        design, back = _standardised(np.c_[exposure / (np.exp(log_ec50) + exposure), x[:, 1:]])
        found = np.linalg.lstsq(design, y)[0]
        return back @ found, (y - design @ found) / y.std()

    ends = exposure[exposure > 0].min() / _EC50_REACH, exposure.max() * _EC50_REACH
    grid = np.linspace(np.log(ends[0]), np.log(ends[1]), 81)
    best = int(np.argmin([np.sum(at(each)[1] ** 2) for each in grid]))
    if best in (0, len(grid) - 1):
        shape = "did not level off" if best else "was at its plateau"
        raise DataError(
            f"The Emax model could not be estimated: the response {shape} over the observed "
            "exposures, so EC50 was not determined.",
            remedy="Use the linear model.",
        )
    from scipy.optimize import least_squares

    log_ec50 = least_squares(
        lambda each: at(each[0])[1],
        grid[best],
        jac="3-point",
        bounds=(grid[best - 1], grid[best + 1]),
        xtol=_TOLERANCE,
        ftol=None,
        gtol=None,
    ).x[0]
    coefficients, residuals = at(log_ec50)
    residuals, ec50 = residuals * y.std(), np.exp(log_ec50)

    def derivatives(new: Floats) -> Floats:
        effect = new[:, 0] / (ec50 + new[:, 0])
        by_ec50 = -coefficients[1] * effect / (ec50 + new[:, 0])
        return _with_intercept(np.c_[effect, by_ec50, new[:, 1:]])

    df = len(y) - len(coefficients) - 1
    sizes = np.linalg.norm(jacobian := derivatives(x), axis=0)
    inverse = np.linalg.pinv(jacobian / sizes) / sizes[:, None]
    covariance = inverse @ inverse.T * (residuals @ residuals) / df

    def mean(new: Floats) -> tuple[float, float]:
        gradient = derivatives(new).mean(axis=0)
        return np.delete(gradient, 2) @ coefficients, gradient @ covariance @ gradient

    estimates = np.insert(coefficients, 2, ec50)
    return Regression(
        "emax", estimates, covariance, df, _normal_aic(residuals, len(estimates)), mean
    )


def cox(x: Floats, time: Floats, event: Flags, *, at: float) -> Regression:
    """Fit Cox's model with Efron's method for ties. Raise if the likelihood has no maximum.

    The prediction is the probability of the event by the time `at`. Its variance includes that of
    the baseline hazard, which also follows Efron's method.
    """
    from statsmodels.duration.hazard_regression import PHReg

    centre, scale = x.mean(axis=0), x.std(axis=0)
    order = np.argsort(time)
    design, time, event = ((x - centre) / scale)[order], time[order], event[order]
    _refuse_monotone_likelihood(design, time, event)
    fit = PHReg(time, design, status=event, ties="efron").fit(tol=1e-10, maxiter=100)
    beta, variance = fit.params, fit.cov_params()
    weighted = _with_intercept(design) * np.exp(design @ beta)[:, None]
    sums = _efron_sums(weighted, time, event)[time[event] <= at]
    hazard, own_variance = np.sum(1 / sums[:, 0]), np.sum(1 / sums[:, 0] ** 2)
    drift = (sums[:, 1:] / sums[:, :1] ** 2).sum(axis=0)

    def mean(new: Floats) -> tuple[float, float]:
        rows = (new - centre) / scale
        risk = np.exp(rows @ beta)
        by_hazard = risk * np.exp(-risk * hazard)
        gradient = by_hazard @ (rows * hazard - drift) / len(rows)
        total = by_hazard.mean() ** 2 * own_variance + gradient @ variance @ gradient
        return -np.expm1(-risk * hazard).mean(), total

    aic = 2 * (len(beta) - fit.llf)
    return Regression("cox", beta / scale, variance / np.outer(scale, scale), np.inf, aic, mean)


def _efron_sums(values: Floats, time: Floats, event: Flags) -> Floats:
    """Sum `values` over those at risk of each event, with tied events leaving by equal parts.

    The subjects are sorted by `time`.
    """
    at_risk = values[::-1].cumsum(axis=0)[::-1][time.searchsorted(time[event])]
    _, first, tie, n_tied = np.unique_all(time[event])
    gone = (np.arange(len(tie)) - first[tie]) / n_tied[tie]
    return at_risk - gone[:, None] * np.add.reduceat(values[event], first)[tie]


def _refuse_monotone_likelihood(design: Floats, time: Floats, event: Flags) -> None:
    """Raise if some combination of the terms is always highest in the subject who has the event.

    The linear program has one further unknown for each time of an event: a ceiling on that
    combination in all who are then at risk. The subjects are sorted by `time`.
    """
    times = np.unique(time[event])
    last = times.searchsorted(time, "right") - 1  # the last of the times at which each is at risk
    design, event, last = design[last >= 0], event[last >= 0], last[last >= 0]
    ceilings = sparse.eye_array(len(times), format="csr")
    below = sparse.hstack([sparse.csr_array(design), -ceilings[last]], format="csr")
    none = sparse.csr_array((len(times) - 1, design.shape[1]))
    falling = sparse.hstack([none, ceilings[1:] - ceilings[:-1]])
    constraints = sparse.vstack([below, -below[event], falling], format="csr")
    # Where the ceilings are met, the likelihood rises if anyone at risk lies under theirs.
    gain = -np.asarray(below.sum(axis=0) + falling.sum(axis=0)).ravel()
    _refuse_separation(gain, constraints, design.shape[1])


def _refuse_separation(gain: Floats, constraints: sparse.csr_array, n_terms: int) -> None:
    """Raise if some direction has a `gain` and keeps all `constraints` at or below 0."""
    from scipy.optimize import linprog

    bounds = [(-1, 1)] * n_terms + [(None, None)] * (len(gain) - n_terms)
    found = linprog(-gain, constraints, np.zeros(constraints.shape[0]), bounds=bounds)
    if found.success and -found.fun > 1e-6:
        raise DataError(
            "The model was not estimated: the exposure or a covariate separated the subjects with "
            "an event from the others, so that a coefficient had no finite estimate.",
            remedy="Leave out the covariate or merge its categories, if it is one.",
        )


def _with_intercept(x: Floats) -> Floats:
    return np.c_[np.ones(len(x)), x]


def _standardised(x: Floats) -> tuple[Floats, Floats]:
    """Return a well-conditioned design, and the matrix that takes its coefficients to `x`'s."""
    centre, scale = x.mean(axis=0), x.std(axis=0)
    back = np.diag(np.r_[1, 1 / scale])
    back[0, 1:] = -centre / scale
    return _with_intercept((x - centre) / scale), back


def _normal_aic(residuals: Floats, n_parameters: int) -> float:
    """Akaike's criterion of a least-squares fit, in which the variance counts as a parameter."""
    n = len(residuals)
    with np.errstate(divide="ignore"):
        return float(n * (np.log(2 * np.pi * residuals @ residuals / n) + 1) + 2 * n_parameters + 2)
