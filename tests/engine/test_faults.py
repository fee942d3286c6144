"""Models that go wrong while they run."""

import numpy as np
import pytest

from pkvpc.errors import DataError, UnsupportedError
from tests.engine.made_model import (
    BOLUS,
    BOLUS_LINEAR,
    BOLUS_ODE,
    dose,
    made,
    predicted,
    samples,
    simulated,
)

# X is 0 on the second subject's records, which start at the third.
ROWS = [row | {"ID": 7 + n, "X": 1 - n} for n in (0, 1) for row in (dose(), *samples(5))]
RANDOM = "\n$OMEGA 1\n$SIGMA 1"
CLEARANCE = "$SUB ADVAN1 TRANS2\n$PK\nCL = 1\n"


@pytest.mark.parametrize(
    ("code", "what", "record", "line"),
    [
        (BOLUS + "Z = 1/X\nW = 2*Z\n$ERROR\nY = F + W", "Y is infinite", 4, 8),
        (BOLUS + "$ERROR\nZ = EXP(1000 - 999*X)\nY = Z - Z", "Y is not a number", 4, 9),
        (BOLUS + "$ERROR\nZ = SQRT(X - 1)\nY = MAX(Z, 1)", "Y is not a number", 4, 9),
        (BOLUS.replace("10", "X") + "$ERROR\nY = F", "S1 is 0", 4, 7),
        (BOLUS.replace("10", "2*X - 1"), "S1 is -1", 4, 7),
        (BOLUS.replace("0.1", "X - 1E-3"), "K10 is -0.001", 4, 6),
        (CLEARANCE.replace("1\n", "2*X - 1\n") + "V = CL", "CL is -1", 4, 6),
        ("$SUB ADVAN10\n$PK\nVM = 2*X - 1\nKM = 1", "VM is -1", 4, 6),
        ("$SUB ADVAN10\n$PK\nVM = 1\nKM = 2*X - 1", "KM is -1", 4, 7),
        (BOLUS + "Z = A(3 - 2*X)", "subscript 3", 3, 8),
        (CLEARANCE + "V = X", "V is 0", 4, 7),
        (CLEARANCE + "V = 2*X - 1", "V is -1", 4, 7),
        (BOLUS + "F1 = X - 0.5", "F1 is -0.5", 3, 8),
        (BOLUS + "A_0(1) = LOG(X)", r"A_0\(1\) is infinite", 3, 8),
        (BOLUS + "DO WHILE (X == 0)\nZ = 1\nENDDO", "DO WHILE has not ended", 3, 8),
        (BOLUS + "IF (X == 0) EXIT 1 23", "EXIT with the code 23", 3, 8),
        (BOLUS + "IF (X == 0) EXIT 2", "EXIT 2", 3, 8),
        (BOLUS + "Z = THETA(X)\n$THETA 1", "subscript 0", 3, 8),
        (BOLUS_ODE.replace("K*A(1)", "Z*A(1)") + "Z = 1/X", "cannot be solved", 4, 11),
        (BOLUS_LINEAR.replace("K*A(1)", "Z*A(1)") + "Z = 1/X", "K10 is infinite", 4, 11),
        (BOLUS_ODE.replace("-K*A(1)", "(1 - X)*A(1)**2"), "cannot be solved", 4, (6, 7)),
        (BOLUS_ODE + "$DES\nDO WHILE (X*A(1) == 0)\nZ = 1\nENDDO", "DO WHILE", 4, 12),
    ],
)
def test_a_fault_names_the_subject_the_record_and_the_line(code, what, record, line):
    engine, values = made(code, ROWS)
    for solve in (engine.predict, lambda values: simulated(engine, values, n=3)):
        with pytest.raises(DataError, match=f"ID 8, on record {record} .*{what}") as caught:
            solve(values)
        assert caught.value.line in np.atleast_1d(line)


@pytest.mark.parametrize("model", [BOLUS, BOLUS_ODE])
def test_a_drug_that_is_never_eliminated_has_no_steady_state(model):
    with pytest.raises(DataError, match="no steady state"):
        predicted(model.replace("0.1", "0"), [dose(SS=1, II=12), *samples(1)])


def test_too_many_infusions_at_once_are_refused():
    with pytest.raises(DataError, match="infusions run at once"):
        predicted(BOLUS, [dose(SS=1, II=1, RATE=1e-6), *samples(1)])


def test_a_subject_that_fails_leaves_the_others_alone_when_not_strict():
    engine, values = made(BOLUS + "F1 = 1/X", [*ROWS, *(row | {"ID": 9} for row in ROWS[:2])])
    good = [10, 10 * np.exp(-0.5)]
    found = engine.predict(values, strict=False)["Y"].tolist()
    assert found == pytest.approx([*good, np.nan, np.nan, *good], nan_ok=True)


def test_what_is_not_finite_is_harmless_until_it_is_needed():
    engine, values = made(BOLUS + "ALAG1 = 1\n$ERROR\nSHOWN = 1/X\nY = LOG(F)", ROWS)
    assert engine.predict(values, variables=["SHOWN"])["SHOWN"].tolist() == [1, 1, np.inf, np.inf]
    assert simulated(engine, values)[0] == pytest.approx([np.log(10) - 0.4] * 2)
    with pytest.raises(DataError, match="SHOWN is infinite"):
        simulated(engine, values, "SHOWN")


def test_an_amount_lost_in_the_tolerance_does_not_break_a_logarithm():
    code = BOLUS_ODE.replace("0.1", "EXP(0.1*ETA(1))") + "$ERROR\nY = LOG(F)" + RANDOM
    assert simulated(*made(code, [dose(), *samples(*range(10, 50, 3))]), n=200).max() < 0


def test_exit_draws_the_subject_again_and_is_counted():
    code = "$PRED\nIF (ETA(1) < 0) EXIT 1 1000\nY = ETA(1)" + RANDOM
    engine, values = made(code, samples(1))
    batches = list(engine.simulate(values, n=4000, seed=1, rows=[0]))
    found = np.concatenate([batch.values["DV"] for batch in batches])
    assert found.min() > 0
    assert found.mean() == pytest.approx(np.sqrt(2 / np.pi), abs=0.04)
    assert sum(batch.redraws for batch in batches) == pytest.approx(4000, rel=0.1)


def test_a_likelihood_is_not_simulated_but_the_endpoint_beside_it_is():
    code = (
        "$PRED\nF_FLAG = DVID - 1\nIF (DVID == 1) Y = 3 + ETA(1) + EPS(1)\nIF (DVID == 2) Y = 0.5"
    )
    engine, values = made(code + RANDOM, [{"DVID": 1}, {"DVID": 2}])
    assert simulated(engine, values, "PRED", rows=[0]).tolist() == [[3]]
    assert simulated(engine, values, rows=[0]).shape == (1, 1)
    with pytest.raises(UnsupportedError, match="F_FLAG"):
        simulated(engine, values)


def test_a_model_that_is_all_likelihood_is_not_simulated():
    code = "$PRED\nY = PHI(ETA(1))\n$OMEGA 1\n$SIMULATION (1) ONLYSIM NOPREDICTION"
    with pytest.raises(UnsupportedError, match="likelihood"):
        simulated(*made(code, samples(1)))


@pytest.mark.parametrize("code", [BOLUS + "S1 = V", CLEARANCE + "CL = V"], ids=["scale", "both"])
def test_a_subject_with_a_negative_volume_is_drawn_again_whatever_is_asked_for(code):
    code = code.replace("$PK", "$PK\nV = 1 + ETA(1)") + RANDOM
    engine, values = made(code, [dose(), *samples(1)])
    volumes = simulated(engine, values, "V", n=4000)
    assert volumes.min() > 0
    assert volumes.mean() == pytest.approx(1.2876, abs=0.04)  # of N(1, 1) above 0
    assert np.array_equal(simulated(engine, values, "V", n=4000, rows=[0]), volumes)


@pytest.mark.parametrize("code", ["Z = A(3)", "A_0(2) = 5", "Z = A(0)", "IF (A(4) > 1) Z = 1"])
def test_a_compartment_that_the_model_lacks_is_refused(code):
    with pytest.raises(DataError, match="of no compartment") as caught:
        made(BOLUS + code, ROWS)
    assert caught.value.line == 8


def test_an_array_cannot_take_the_place_of_a_reserved_variable():
    with pytest.raises(UnsupportedError, match="an array called F"):
        made("$PRED\nF(1) = 1\nF(2) = 2\nY = F(2)", samples(1))
