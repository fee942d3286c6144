"""A balanced one-way random-effects study, whose likelihood is known in closed form.

With `N` subjects of `K` observations, the OFV is N (K − 1) log σ² + SSW/σ² + N log τ +
(SSB + N K (mean − θ)²)/τ, where τ = σ² + K ω².
"""

import numpy as np
import pandas as pd

from pkvpc.estimation.fitting.api import fit

N, K = 20, 4
MODEL = """$PROBLEM A mean
$INPUT ID DV SITE
$DATA means.csv IGNORE=@
$PRED
Y = THETA(1) + ETA(1) + EPS(1)
$THETA 9 ; mean
$OMEGA 1
$SIGMA 1
$ESTIMATION METHOD=1
$COVARIANCE MATRIX=R
"""
KNOWN_VARIANCES = MODEL.replace("$OMEGA 1", "$OMEGA 1 FIX").replace("$SIGMA 1", "$SIGMA 1 FIX")


def observations(sd=1.2):
    random = np.random.default_rng(3)
    noise = random.normal(0, 1, (N, K))
    noise -= noise.mean(axis=1, keepdims=True) / 2  # so that with sd=0, OMEGA is estimated as 0
    return (10 + random.normal(0, 1, (N, 1)) * sd + noise).round(4)


def fitted(folder, model=MODEL, y=None):
    """Fit `model` to the observations `y`, and give the run's folder."""
    y, ids = observations() if y is None else y, np.repeat(np.arange(1, N + 1), K)
    folder.mkdir(exist_ok=True)
    pd.DataFrame({"ID": ids, "DV": y.ravel(), "SITE": ids % 3}).to_csv(
        folder / "means.csv", index=False
    )
    (folder / "means.mod").write_text(model)
    fit(folder / "means.mod", folder / "run", jobs=1)
    return folder / "run"


def sums_of_squares(y):
    """Those within and between the subjects."""
    means = y.mean(axis=1)
    return ((y - means[:, None]) ** 2).sum(), K * ((means - y.mean()) ** 2).sum()


def ofv(y, theta, omega, sigma):
    (within, between), tau, n = sums_of_squares(y), sigma + K * omega, len(y)
    spread = between + n * K * (y.mean() - theta) ** 2
    return n * (K - 1) * np.log(sigma) + within / sigma + n * np.log(tau) + spread / tau


def estimates(y):
    within, between = sums_of_squares(y)
    sigma = within / len(y) / (K - 1)
    return np.array([y.mean(), (between / len(y) - sigma) / K, sigma])
