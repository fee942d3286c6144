"""A balanced one-way layout, whose likelihood and its maximum have closed forms."""

import numpy as np
import pandas as pd

N, EACH = 30, 4
_RANDOM = np.random.default_rng(3)
DV = (10 + _RANDOM.normal(0, 2, (N, 1)) + _RANDOM.normal(0, 1, (N, EACH))).round(4)
MEANS = DV.mean(axis=1)
SIGMA = DV.var(axis=1, ddof=1).mean()
OMEGA = MEANS.var() - SIGMA / EACH
OFV = N * ((EACH - 1) * np.log(SIGMA) + np.log(EACH * MEANS.var()) + EACH)
CONTROL = """$PROBLEM One-way layout
$INPUT ID TIME DV
$DATA ../data.csv IGNORE=@
$PRED
LEVEL = THETA(1) + ETA(1)
Y = LEVEL + EPS(1)
$THETA 5
$OMEGA 1
$SIGMA 3
$ESTIMATION METHOD=1
$COVARIANCE
"""
_IDS, _TIMES = np.indices(DV.shape).reshape(2, -1)
ROWS = pd.DataFrame({"ID": _IDS + 1, "TIME": _TIMES, "DV": DV.ravel()})


def ofv(mean, omega, sigma):
    between = EACH * omega + sigma
    within = (EACH - 1) * (np.log(sigma) + SIGMA / sigma)
    return N * (within + np.log(between)) + EACH * ((MEANS - mean) ** 2).sum() / between


def estimates(run):
    return run.fit.estimates["estimate"][["THETA1", "OMEGA(1,1)", "SIGMA(1,1)"]].tolist()
