"""M3 models whose likelihood is written out, against the same model with F_FLAG and PHI."""

import numpy as np
import pandas as pd
import pytest

import pkvpc
from pkvpc.blocks import Figure
from pkvpc.errors import UnsupportedError
from pkvpc.opening import open_analysis
from pkvpc.run.normal_density import as_predicting
from tests.outcome_models import Made, write
from tests.sections.everything import all_blocks

START = "$PRED\nIPRED = THETA(1)*EXP(ETA(1) - 0.3*TIME)\nW = THETA(2)*IPRED\nLOQ = 2\n"
Z = "Z = (LOQ - IPRED)/W\n"
DEVIANCE = "LOG(W**2) + ((DV - IPRED)/W)**2"
# Abramowitz and Stegun's 26.2.16, and a logistic curve, in place of PHI.
POLYNOMIAL = """U = 1/(1 + 0.33267*ABS(Z))
CUM = EXP(-Z*Z/2)/2.506628*(0.4361836*U - 0.1201676*U**2 + 0.937298*U**3)
IF (Z.GT.0) CUM = 1 - CUM
"""
LOGISTIC = "CUM = 1/(1 + EXP(-1.702*Z))\n"
FLAGGED = "F_FLAG = 0\nY = IPRED + W*EPS(1)\nIF (BLQ.EQ.1) THEN\nF_FLAG = {}\nY = {}\nENDIF"
FORMS = {
    "-2LL": (f"Y = {DEVIANCE}\nIF (BLQ.EQ.1) Y = -2*LOG(PHI(Z))", "-2LL"),
    "-2LL by DV": (f"Y = 1.837877 + {DEVIANCE}\nIF (DV.LT.LOQ) Y = -2*LOG(PHI(Z))", "-2LL"),
    "-2LL without PHI": (f"{POLYNOMIAL}Y = (1 - BLQ)*({DEVIANCE}) - 2*BLQ*LOG(CUM)", "-2LL"),
    "likelihood": (
        "R = (DV - IPRED)/W\nY = EXP(-R*R/2)/(W*2.506628)\nIF (BLQ.EQ.1) Y = PHI(Z)",
        "LIKELIHOOD",
    ),
    "F_FLAG 2 throughout": (f"F_FLAG = 2\nY = {DEVIANCE}\nIF (BLQ.EQ.1) Y = -2*LOG(PHI(Z))", ""),
    "F_FLAG 2": (FLAGGED.format(2, "-2*LOG(PHI(Z))"), ""),
    "polynomial": (POLYNOMIAL + FLAGGED.format(1, "CUM"), ""),
    "logistic": (LOGISTIC + FLAGGED.format(2, "-2*LOG(CUM)"), ""),
}


def run_of(folder, code, scale=""):
    random = np.random.default_rng(1)
    rows = pd.DataFrame({"ID": np.repeat(np.arange(1, 31), 4), "TIME": np.tile([1, 2, 4, 6], 30)})
    ipred = 10 * np.exp(random.normal(0, 0.3, 30).repeat(4) - 0.3 * rows["TIME"])
    dv = (ipred * random.normal(1, 0.2, 120)).round(3)
    rows = rows.assign(DV=dv.where(dv >= 2, 1), BLQ=(dv < 2).astype(int))
    model = Made(START + Z + code, (10, 0.2), 0.09, None, scale, float("EPS" in code))
    return write(folder, model, rows)


@pytest.fixture(scope="module")
def usual(tmp_path_factory):
    return pkvpc.vpc(
        run_of(tmp_path_factory.mktemp("m3"), FLAGGED.format(1, "PHI(Z)")), replicates=20
    )


@pytest.mark.parametrize(
    "form", [pytest.param(x, marks=[pytest.mark.sweep] * (n % 2)) for n, x in enumerate(FORMS)]
)
def test_each_form_gives_the_vpc_of_the_usual_one(tmp_path, usual, form):
    found = pkvpc.vpc(run_of(tmp_path, *FORMS[form]), replicates=20)
    pd.testing.assert_frame_equal(found.table, usual.table)


def test_the_replicates_have_the_densitys_mean_and_sd(tmp_path):
    simulated = pkvpc.simulate(run_of(tmp_path, *FORMS["-2LL"]), n=200)
    errors = simulated.dv / simulated.ipred - 1
    assert (errors.mean(), errors.std()) == pytest.approx((0, 0.2), abs=0.004)


@pytest.mark.sweep
def test_the_report_has_the_vpc(tmp_path):
    blocks = all_blocks(open_analysis(run=run_of(tmp_path, *FORMS["-2LL"])))
    assert "vpc-summary" in [block.name for block in blocks if isinstance(block, Figure)]


@pytest.mark.parametrize(
    "deviance", ["LOG(W**2) + 5*LOG(1 + ((DV - IPRED)/W)**2/4)", "((DV - IPRED)/W)**2"]
)
def test_another_density_is_not_taken_for_a_normal_one(tmp_path, deviance):
    with pytest.raises(UnsupportedError, match="Y is a density"):
        pkvpc.vpc(run_of(tmp_path, f"Y = {deviance}", "-2LL"), replicates=20)


def test_the_mean_may_be_f_and_the_variance_a_theta(tmp_path):
    code = "$SUB ADVAN1\n$PK\nK = 0.3\nS1 = EXP(ETA(1))/THETA(1)\n$ERROR\n"
    code += "Y = LOG(THETA(2)) + (DV - F)**2/THETA(2)\n"
    code += "IF (DV.LE.1) Y = -2*LOG(PHI((1 - F)/SQRT(THETA(2))))"
    time = np.tile([0, 1, 2, 4, 8], 30)
    dv = 10 * np.exp(-0.3 * time) + np.random.default_rng(1).normal(0, 0.5, 150)
    rows = pd.DataFrame({"ID": np.repeat(np.arange(1, 31), 5), "TIME": time, "DV": dv.clip(1)})
    rows = rows.assign(AMT=(time == 0) * 1, EVID=(time == 0) * 1).round(3)
    path = write(tmp_path, Made(code, (10, 0.25), 0.01, None, "-2LL"), rows)
    simulated = pkvpc.simulate(path, n=200)
    np.testing.assert_allclose(simulated.pred[0], 10 * np.exp(-0.3 * time[time > 0]))
    assert (simulated.dv - simulated.ipred).std() == pytest.approx(0.5, abs=0.01)
    assert as_predicting(pkvpc.load(path)).endpoints[0].lloq == 1
