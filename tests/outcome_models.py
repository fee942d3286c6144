"""Small models whose Y is a likelihood, as run folders. NumPy draws their data, not the engine.

    path = make(tmp_path, "poisson", subjects=100, seed=1, truth={2: -1.0})

`truth` changes THETAs, by number, for the data alone, which makes the model a wrong one. Each study
has two arms, DOSE 0 and 1, and each model one ETA.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

from tests.nonmem.made_output import MadeStep, write_run

VISITS = np.arange(8.0)
END = 100.0  # of the studies of events
HAZARD = "$SUBROUTINES ADVAN13 TOL=6\n$MODEL COMP=(HAZARD)\n"


@dataclass(frozen=True)
class Made:
    """`draw` gives one subject's records from a generator, the THETAs (from 1), DOSE and ETA."""

    code: str
    thetas: tuple[float, ...]
    omega: float
    draw: Callable[..., dict]
    scale: str = "LIKELIHOOD"
    sigma: float = 0.0


def _linear(theta, dose, eta):
    return theta[1] + theta[2] * dose * VISITS / 7 + eta


def _binary(random, theta, dose, eta):
    return {"TIME": VISITS, "DV": random.binomial(1, expit(_linear(theta, dose, eta)))}


def _binomial(random, theta, dose, eta):
    return {"TIME": VISITS, "DV": random.binomial(12, expit(_linear(theta, dose, eta))), "N": 12}


def _poisson(random, theta, dose, eta):
    return {"TIME": VISITS, "DV": random.poisson(np.exp(_linear(theta, dose, eta)))}


def _negative_binomial(random, theta, dose, eta):
    p = 1 / (1 + theta[3] * np.exp(_linear(theta, dose, eta)))
    return {"TIME": VISITS, "DV": random.negative_binomial(1 / theta[3], p)}


def _ordered(random, theta, dose, eta):
    latent = _linear(theta, dose, eta) + random.logistic(size=len(VISITS))
    return {"TIME": VISITS, "DV": np.searchsorted([0, theta[3], theta[3] + theta[4]], latent)}


def _markov(random, theta, dose, eta):
    states = [0]
    for logit in _linear(theta, dose, eta):
        states.append(random.binomial(1, expit(logit + theta[3] * states[-1])))
    return {"TIME": VISITS, "DV": states[1:], "PDV": states[:-1]}


def _hidden_markov(random, theta, dose, eta):
    states = [0]
    for logit in _linear(theta, dose, eta):
        states.append(random.binomial(1, theta[3] if states[-1] else expit(logit)))
    return {"TIME": VISITS, "DV": random.poisson(np.where(states[1:], theta[5], theta[4]))}


def _weibull_times(random, theta, dose, eta, size):
    totals = np.cumsum(random.exponential(size=size))
    return (totals / np.exp(theta[2] * dose + eta)) ** (1 / theta[3]) / theta[1]


def _tte(random, theta, dose, eta):
    (time,), end = _weibull_times(random, theta, dose, eta, 1), min(random.uniform(40, 200), END)
    return {"TIME": [0, min(time, end)], "DV": [0, int(time < end)], "EVID": [2, 0]}


def _interval_tte(random, theta, dose, eta):
    (time,) = _weibull_times(random, theta, dose, eta, 1)
    if time > END:
        return {"TIME": [0, END], "DV": [0, 0], "EVID": [2, 0]}
    found = 10 * np.ceil(time / 10)
    return {"TIME": [0, found - 10, found], "DV": [0, 2, 1], "EVID": [2, 2, 0]}


def _rtte(random, theta, dose, eta):
    times = _weibull_times(random, theta, dose, eta, 200)
    ones = [1] * np.sum(times < END)
    evid = [2] + [0] * (len(ones) + 1)
    return {"TIME": [0, *times[times < END], END], "DV": [0, *ones, 0], "EVID": evid}


def _dropout(random, theta, dose, eta):
    level = theta[1] + theta[2] * dose + eta
    time = random.exponential(1 / (theta[3] * np.exp(theta[4] * (level - 10))))
    visits = np.arange(0, END + 1, 20)
    seen = visits[visits < time]
    return {
        "TIME": [*seen, min(time, END)],
        "DV": [*random.normal(level, 0.5, len(seen)), int(time < END)],
        "DVID": [1] * len(seen) + [2],
    }


_LINEAR = "$PRED\nX = THETA(1) + THETA(2)*DOSE*TIME/7 + ETA(1)\n"
_WEIBULL = f"""{HAZARD}$PK
RISK = EXP(THETA(2)*DOSE + ETA(1))
LAM = THETA(1)
SHAPE = THETA(3)
$DES
DADT(1) = RISK*LAM*SHAPE*(LAM*T + 1E-12)**(SHAPE - 1)
$ERROR
HAZ = RISK*LAM*SHAPE*(LAM*TIME + 1E-12)**(SHAPE - 1)
"""
MODELS = {
    "binary": Made(
        _LINEAR + "P = 1/(1 + EXP(-X))\nY = DV*P + (1 - DV)*(1 - P)", (-1, 2), 0.5, _binary
    ),
    "binomial": Made(
        _LINEAR
        + """P = 1/(1 + EXP(-X))
WAYS = GAMLN(N + 1) - GAMLN(DV + 1) - GAMLN(N - DV + 1)
Y = EXP(WAYS)*P**DV*(1 - P)**(N - DV)""",
        (-1, 1),
        0.2,
        _binomial,
    ),
    "poisson": Made(
        _LINEAR + "Y = -2*(DV*X - EXP(X) - GAMLN(DV + 1))", (1.5, -1), 0.2, _poisson, "-2LL"
    ),
    "negative_binomial": Made(
        _LINEAR
        + """R = 1/THETA(3)
Q = R/(R + EXP(X))
Y = -2*(GAMLN(DV + R) - GAMLN(R) - GAMLN(DV + 1) + R*LOG(Q) + DV*LOG(1 - Q))""",
        (1.5, -1, 0.5),
        0.2,
        _negative_binomial,
        "-2LL",
    ),
    "ordered": Made(
        _LINEAR
        + """GE1 = 1/(1 + EXP(-X))
GE2 = 1/(1 + EXP(THETA(3) - X))
GE3 = 1/(1 + EXP(THETA(3) + THETA(4) - X))
IF (DV.EQ.0) Y = 1 - GE1
IF (DV.EQ.1) Y = GE1 - GE2
IF (DV.EQ.2) Y = GE2 - GE3
IF (DV.EQ.3) Y = GE3""",
        (2, -2.5, 1.2, 1.5),
        0.8,
        _ordered,
    ),
    "markov": Made(
        _LINEAR + "P = 1/(1 + EXP(-X - THETA(3)*PDV))\nY = 1 - P\nIF (DV.EQ.1) Y = P",
        (-1.5, 1, 2.5),
        0.2,
        _markov,
    ),
    "hidden_markov": Made(
        _LINEAR
        + """IF (NEWIND.NE.2) HIGH = 0
PRIOR = HIGH*THETA(3) + (1 - HIGH)/(1 + EXP(-X))
QUIET = (1 - PRIOR)*EXP(DV*LOG(THETA(4)) - THETA(4) - GAMLN(DV + 1))
ACTIVE = PRIOR*EXP(DV*LOG(THETA(5)) - THETA(5) - GAMLN(DV + 1))
Y = QUIET + ACTIVE
HIGH = ACTIVE/Y""",
        (-1, -1, 0.8, 1, 6),
        0.2,
        _hidden_markov,
    ),
    "tte": Made(_WEIBULL + "Y = EXP(-A(1))\nIF (DV.EQ.1) Y = Y*HAZ", (0.012, -0.7, 1.4), 0.0, _tte),
    "interval_tte": Made(
        _WEIBULL
        + """SUR = EXP(-A(1))
IF (NEWIND.NE.2) LEFT = 1
IF (DV.EQ.2) LEFT = SUR
Y = SUR
IF (DV.EQ.1) Y = LEFT - SUR""",
        (0.012, -0.7, 1.4),
        0.0,
        _interval_tte,
    ),
    "rtte": Made(
        _WEIBULL
        + """IF (NEWIND.NE.2) OLD = 0
Y = EXP(OLD - A(1))
IF (DV.EQ.1) Y = Y*HAZ
IF (EVID.EQ.0) OLD = A(1)""",
        (0.03, -0.7, 1.2),
        0.3,
        _rtte,
    ),
    "dropout": Made(
        f"""{HAZARD}$PK
LEVEL = THETA(1) + THETA(2)*DOSE + ETA(1)
HAZ = THETA(3)*EXP(THETA(4)*(LEVEL - 10))
$DES
DADT(1) = HAZ
$ERROR
IF (DVID.EQ.1) THEN
  F_FLAG = 0
  Y = LEVEL + EPS(1)
ELSE
  F_FLAG = 1
  Y = EXP(-A(1))*HAZ**DV
ENDIF""",
        (10, -1, 0.008, 0.8),
        2.0,
        _dropout,
        "",
        0.25,
    ),
}


def study(model, *, subjects=100, seed=1, truth=None):
    """The records of a study."""
    random, theta = np.random.default_rng(seed), dict(enumerate(model.thetas, 1)) | (truth or {})
    drawn = []
    for n in range(subjects):
        own = model.draw(random, theta, n % 2, random.normal(0, model.omega**0.5))
        size = len(own["TIME"])
        drawn.append({k: np.broadcast_to(v, size) for k, v in {"ID": n + 1, **own}.items()})
    rows = pd.DataFrame({name: np.concatenate([each[name] for each in drawn]) for name in drawn[0]})
    return rows.assign(DOSE=(rows["ID"] - 1) % 2)


def write(folder, model, rows, name="run1"):
    """Write a run of `model` whose estimates are its own values, and give its control stream."""
    estimates = {f"THETA{n}": float(value) for n, value in enumerate(model.thetas, 1)}
    estimates["OMEGA(1,1)"] = model.omega
    if model.sigma:
        estimates["SIGMA(1,1)"] = model.sigma
    control = f"""$PROBLEM A made-up study
$INPUT {" ".join(rows)}
$DATA {name}.csv IGNORE=@
{model.code}
$THETA {" ".join(map(str, model.thetas))}
$OMEGA {model.omega or "0 FIX"}
{f"$SIGMA {model.sigma}" if model.sigma else ""}
$ESTIMATION METHOD=1 LAPLACE {model.scale}
"""
    unobserved = rows.filter(["EVID", "MDV"]).any(axis=1)
    counts = {"n_records": len(rows), "n_observations": int((~unobserved).sum())}
    step = MadeStep(estimates, method="Laplacian Conditional Estimation")
    path = write_run(folder, name, control, [step], n_subjects=rows["ID"].nunique(), **counts)
    rows.to_csv(folder / f"{name}.csv", index=False)
    return path


def make(folder, name, *, subjects=100, seed=1, truth=None):
    """Write a run of one of `MODELS` into `folder`, and give its control stream."""
    rows = study(MODELS[name], subjects=subjects, seed=seed, truth=truth)
    return write(folder, MODELS[name], rows, name)
