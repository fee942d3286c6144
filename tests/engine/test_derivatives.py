"""Exact derivatives against central differences of the plain engine's predictions."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pkvpc.engine.derivatives import slopes
from pkvpc.engine.engine import build_engine
from pkvpc.estimation.method import read_method
from pkvpc.estimation.objective import Objective
from tests.engine.made_model import dose, frame, made, samples

# Each dose's timing has an ETA, and so has each of the rate constants.
PK = """$PK
K = THETA(1)*EXP(ETA(1))*WT
KA = THETA(2)*EXP(ETA(2))
K23 = 0.3*EXP(ETA(3))
K32 = 0.2*EXP(-ETA(1))
K12 = KA
K20 = K
S2 = 10*EXP(ETA(3))
F1 = 1/(1 + EXP(ETA(4)))
F2 = 0.9 + 0.1*ETA(4)
ALAG1 = THETA(3)*EXP(ETA(5))
D1 = 3.1*EXP(ETA(6))
D2 = 13.3*EXP(ETA(6))
R1 = 17*EXP(ETA(7))*WT
R2 = 7*EXP(ETA(7))
"""
REST = """$ERROR
Y = F + SQRT(1 + F**2)*THETA(4)*EPS(1)
$THETA 0.21 1.3 0.77 0.2
$OMEGA 1 1 1 1 1 1 1
$SIGMA 1
"""
COMPARTMENTS = "$MODEL COMP=DEPOT COMP=CENTRAL COMP=PERIPH\n"
EQUATIONS = """$DES
DADT(1) = -KA*A(1)
DADT(2) = KA*A(1) - (K + K23)*A(2) + K32*A(3) - {extra}
DADT(3) = {speed}*(K23*A(2) - K32*A(3))
"""
SOLVED = "$SUB ADVAN13 TOL=9\n" + COMPARTMENTS + PK
MODELS = {
    "closed": "$SUB ADVAN4\n" + PK,
    "equal rates": "$SUB ADVAN2\n" + PK + "KA = 0.4*EXP(ETA(2))\nK = 0.4*EXP(ETA(2))\n",
    "matrix": "$SUB ADVAN5\n" + COMPARTMENTS + PK,
    "saturable": SOLVED + EQUATIONS.format(extra="THETA(2)*A(2)/(S2 + A(2))", speed=1),
    "linear equations": SOLVED + EQUATIONS.format(extra="0", speed=1),
    "linear, in other units": SOLVED + EQUATIONS.format(extra="0", speed="THETA(2)"),
    "stiff": SOLVED + EQUATIONS.format(extra="0.001*A(2)**2", speed=3000),
}
ITEMS = {"CMT": 0, "RATE": 0, "SS": 0, "II": 0, "ADDL": 0, "WT": 1}
STEP = 1e-4


@cache
def model(name):
    return made(MODELS[name] + REST, [dose(**ITEMS)])


@st.composite
def regimens(draw):
    rows = []
    for start in (0, 17)[: draw(st.integers(1, 2))]:
        items = {
            "CMT": draw(st.integers(1, 2)),
            "RATE": draw(st.sampled_from([0, 23, -1, -2])),
            "SS": draw(st.integers(0, 2)),
            "ADDL": draw(st.sampled_from([0, 2])),
            "EVID": draw(st.sampled_from([1, 1, 4])),
            "WT": draw(st.sampled_from([1, 1.4])),
        }
        rows += [dose(start, II=8, **items), *samples(start + 0.31, start + 2.53, WT=1)]
        rows += samples(start + 7.19, start + 14.47, WT=items["WT"])
    return rows


def assert_exact(engine, values, etas, by):
    """A sample within a step of a corner, such as a lag's end, is passed over."""
    observed = engine.records["EVID"] == 0

    def at(name, step):
        if name.startswith("ETA"):
            moved = etas + step * (np.arange(len(etas)) == int(name[3:]) - 1)
            found = engine.predict(values, etas=[moved])
        else:
            moved = values.with_({name: values.by_name()[name] + step})
            found = engine.predict(moved, etas=[etas])
        return found.loc[observed, ["Y", "SD"]].to_numpy()

    exact, here = slopes(engine, values, by, etas=etas), at(by[0], 0)
    size = 1 + np.abs(here).max()
    assert np.c_[exact.y, exact.h] == pytest.approx(here, abs=1e-6 * size)
    for k, name in enumerate(by):
        ahead, behind = at(name, STEP), at(name, -STEP)
        smooth = np.abs(ahead + behind - 2 * here).max(axis=1) < 1e-6 * size
        assert smooth.mean() > 0.5
        expected = (ahead - behind)[smooth] / (2 * STEP)
        found = np.c_[exact.d_y[:, k], exact.d_h[:, 0, k]][smooth]
        assert found == pytest.approx(expected, rel=1e-4, abs=2e-5 * size), name


def engine_of(name, rows):
    engine, values = model(name)
    records = frame([ITEMS | row for row in rows]).assign(subject=1, MDV=lambda x: x["EVID"] > 0)
    return build_engine(engine.compiled, records), values


@pytest.mark.parametrize("name", MODELS)
@settings(max_examples=12)
@given(regimens(), st.integers(0, 1000))
def test_derivatives_hold_through_lags_infusions_and_steady_states(name, rows, seed):
    by = [*(f"ETA{n}" for n in range(1, 8)), "THETA2", "THETA4"]
    etas = np.random.default_rng(seed).normal(0, 0.3, 7)
    assert_exact(*engine_of(name, rows), etas, by)


@pytest.mark.parametrize("method", ["FO", "FOCEI", "LAPLACEI"])
@settings(max_examples=12)
@given(regimens(), st.integers(0, 1000))
def test_the_objectives_gradient_holds_through_them_too(method, rows, seed):
    engine, values = engine_of("closed", rows)
    values = values.with_({f"OMEGA({n},{n})": 0.002 for n in range(1, 8)})
    typical = engine.predict(values)["Y"].to_numpy()
    dv = typical * np.random.default_rng(seed).lognormal(0, 0.1, len(typical))
    objective = Objective(engine, read_method(engine.compiled, method)).with_items({"DV": dv})
    names = ["THETA1", "THETA2", "THETA3", "THETA4", "OMEGA(5,5)", "OMEGA(6,6)"]
    for name, slope in zip(names, objective.evaluate(values, by=names).gradient, strict=True):
        x = values.by_name()[name]
        ahead, behind = (
            objective.evaluate(values.with_({name: x * (1 + step)})).ofv for step in (1e-3, -1e-3)
        )
        assert slope * x == pytest.approx((ahead - behind) / 2e-3, rel=1e-3, abs=1e-3), name


ONE = "$SUB ADVAN1\n$PK\nK = 0.1*EXP(ETA(1))\n"
ONE_SOLVED = "$SUB ADVAN13 TOL=9\n$MODEL COMP=CENTRAL\n$PK\nK = 0.1*EXP(ETA(1))\n"
FEATURES = {
    "initial amount": (ONE + "A_0(1) = 5*EXP(ETA(2))", []),
    "model event time": (ONE + "MTIME(1) = 3*EXP(ETA(2))\nK = K*(1 + MPAST(1))", []),
    "constant infusion": (ONE + "R1 = 4*EXP(ETA(2))", [dose(1, 0, SS=1, RATE=-1)]),
    "output": (
        ONE + "F0 = 0.5*EXP(ETA(2))\nALAG1 = 0.5 + ETA(2)",
        [{"TIME": 0.1, "EVID": 2, "CMT": 2}, *samples(1, CMT=-2)],
    ),
    "kept variable": (ONE + "IF (NEWIND < 2) S1 = 1\nS1 = S1 + ETA(2)*TIME/10", []),
    "time of a dose": (
        ONE_SOLVED + "ALAG1 = 1 + ETA(2)\nIF (NEWIND < 2) TD = 0\nIF (DOSTIM > 0) TD = DOSTIM\n"
        "$DES\nDADT(1) = -K*A(1)*(1 + (T - TD)/5)",
        [],
    ),
    "endogenous steady state": (
        ONE_SOLVED + "I_SS = 1\nKIN = 3*EXP(ETA(2))\n$DES\nDADT(1) = KIN - K*A(1)",
        [],
    ),
    "depot that hardly drains": (
        ONE_SOLVED + "A_0(1) = 1 + ETA(1)\nKA = 0.1*ETA(2) - 0.01\n$DES\nDADT(1) = -KA*A(1)",
        [dose(1, RATE=20)],
    ),
    "variable of linear equations": (
        ONE_SOLVED + "$DES\nC = A(1)*EXP(ETA(2))\nDADT(1) = -K*C\n$ERROR\nF = C",
        [],
    ),
    "switch in the equations": (
        ONE_SOLVED + "TS = 3*EXP(ETA(2))\n$DES\nX = 0\nIF (T > TS) X = T - TS\n"
        "DADT(1) = -K*A(1)*(1 + X)",
        [],
    ),
}


@pytest.mark.parametrize("name", FEATURES)
def test_derivatives_hold_through_the_rest_of_predpp(name):
    code, more = FEATURES[name]
    rest = "\n$ERROR\nY = F + (1 + F)*EPS(1)\n$OMEGA 1 1\n$SIGMA 1"
    engine, values = made(code + rest, [dose(), *more, *samples(2, 5, 9)])
    assert_exact(engine, values, np.array([0.2, 0.1]), ["ETA1", "ETA2"])
