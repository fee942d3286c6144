"""A sample at the time of an additional dose, in fits and in each kind of design."""

from math import exp, log

import pytest

import pkvpc

CONTROL = """$PROBLEM
$INPUT ID TIME AMT II ADDL DV
$DATA data.csv IGNORE=@
$SUBROUTINES {}
$PK
K = THETA(1)*EXP(ETA(1))
S1 = 10
MTIME(1) = 24
F1 = 1 - 0.5*MPAST(1)*{}
$ERROR
Y = F + EPS(1)
$THETA 0.1
$OMEGA 0.04
$SIGMA 1
$ESTIMATION METHOD=0 MAXEVAL=0
"""
ODE = "ADVAN13 TOL=9\n$MODEL COMP=CENTRAL\n$DES\nDADT(1) = -K*A(1)*1**A(1)"
DATA = "ID,TIME,AMT,II,ADDL,DV\n1,0,100,12,3,0\n1,24,0,0,0,11\n"
TROUGH = 10 * (exp(-1.2) + exp(-2.4))


def fitted(folder, routine="ADVAN1", *, is_halved=False):
    (folder / "data.csv").write_text(DATA)
    (folder / "model.mod").write_text(CONTROL.format(routine, int(is_halved)))
    return pkvpc.fit(folder / "model.mod", folder / "run")


@pytest.mark.parametrize("routine", ["ADVAN1", ODE], ids=["closed", "ode"])
def test_the_objective_function_has_the_dose_and_the_model_event_before_the_sample(
    tmp_path, routine
):
    slope = -10 * (1.2 * exp(-1.2) + 2.4 * exp(-2.4))
    variance = 1 + 0.04 * slope**2
    expected = log(variance) + (11 - TROUGH - 5) ** 2 / variance
    assert fitted(tmp_path, routine, is_halved=True).fit.ofv == pytest.approx(expected, abs=5e-4)


def test_a_design_file_gives_the_peak_but_trials_and_exposures_the_trough(tmp_path):
    run = fitted(tmp_path)
    peak = pkvpc.simulate(run, n=1, design=tmp_path / "data.csv").pred
    assert peak[0] == pytest.approx([TROUGH + 10])
    plan = {
        "parameters": {"OMEGA(1,1)": 0, "SIGMA(1,1)": 0},
        "regimens": {"a": {"amount": 100, "every": 12, "doses": 4}},
        "design": {"subjects": 2, "visits": [24]},
        "trials": 1,
    }
    assert pkvpc.trial(plan, run).example["DV"].tolist() == pytest.approx([TROUGH] * 2)
    found = pkvpc.exposures(run, doses=2).common.iloc[0]
    remaining = found["ctrough"] / found["cmax"]  # after one interval, at the subject's own rate
    assert found["cmax"] == pytest.approx(10 * (1 + remaining))
