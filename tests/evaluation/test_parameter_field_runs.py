"""The printed parameter tables of the field runs.

The expected numbers are NONMEM's final estimates, copied from the ``.ext`` file or the listing, and
transformed here as each control stream's code requires. A Bayesian run's are the medians of the
samples in its ``.ext`` file.
"""

from math import exp, expm1, sqrt

import pytest

import pkvpc
from pkvpc import sections
from pkvpc.rendering import markup
from pkvpc.rendering.placeholders import _cells
from tests.shared import CORPUS, SHARED, needs_shared

pytestmark = needs_shared
BAYES, FERX = "IntroBayesNONMEM_ACoP10/model", "ferx-core/tests"
UNIT = "Unit variance, scaled by the error model"


def lognormal(label, variable, variance):
    return label, f"Variance of ln({variable})", variance, 100 * sqrt(expm1(variance))


def proportional(label, variance):
    return label, "Proportional error, variance", variance, 100 * sqrt(variance)


def emax_model(emax, ec50, gamma, sd):
    return [
        ("EMAX", "", 100 / (1 + exp(-emax))),
        ("EC50", "", exp(ec50)),
        ("GAMMA", "", exp(gamma)),
        ("SD", "Additive error, SD", exp(sd)),
        ("SIGMA(1,1)", UNIT, 1),
    ]


# A note stands for these rows: two covariances of large blocks, and one of many unit variances.
IN_FILE_ONLY = {
    (f"{BAYES}/friberg3/friberg3.1/friberg3.1.ctl", "CL–Q"),
    ("domino-nonmem/insulin/run649.mod", "EFBMAX–BCE0"),
    ("mbbe/tests/test_files/get_parms/model2/1/bsSamp2_1.lst", "IIV CL"),
}
# Rows of each table, in its order: the label, the description, the estimate and any CV.
EXPECTED = {
    "Modelling-project/run01.mod": [
        ("CL (L/d)", "Clearance", 1.46197),
        ("V (L)", "Volume of distribution", 4.877),
        lognormal("IIV CL", "CL", 0.584003),
        proportional("proportional", 0.294688),
        ("additive", "Additive error, variance", 5e-13),
    ],
    "Modelling-project/run16.mod": [
        ("VMAX", "", 1.37969),
        ("V2 (L)", "Peripheral volume", 0.000306981),
        ("CL_ALB", "Effect of ALB on CL", -3.73855),
        lognormal("IIV_CL", "CL", 0.365996),
    ],
    "Modelling-project/run18.mod": [
        ("V1 (L)", "Central volume", 4.42371),
        ("CLADA", "Effect of ADA = 1 on CL", -0.000171642),
        proportional("proportional", 0.327129),
    ],
    "sufentanil-epidural/model/nonmem/basic/1/1.ctl": [
        ("CL/F (L/h)", "Apparent clearance", 67.1604),
        ("KA (1/h)", "Absorption rate constant", 132.438),
        lognormal("ETA-CL/F", "CL/F", 0.600621),
        ("ADD", "Additive error, variance", 0.01),
        proportional("PROP", 0.251523),
    ],
    "qptools/inst/extdata/NONMEM/run1.mod": [
        ("BASEP", "Baseline", 1 / (1 + exp(-4.64))),
        ("TLSP (1/h)", "Time slope", exp(-10.7)),
        lognormal("IIV BASE", "BASEP", 0.557),
        proportional("Proportional error‡", 0.276),
    ],
    "qptools/inst/extdata/NONMEM/run103.mod": [
        ("CL-SEX", "Female CL Change", 0.587),
        lognormal("iiv V2", "V", 0.145),
        ("RUVp", "Proportional Error, SD", 0.0714, 7.14),
        ("RUVa (ng/mL)", "Additive Error, SD", 1.09),
    ],
    f"{BAYES}/friberg3/friberg3.1/friberg3.1.ctl": [
        ("V2", "Apparent peripheral volume", exp(4.74)),
        ("ALPHA", "", exp(-8.05)),
        lognormal("IIV MTT", "MTT", 0.0927),
        ("CL–Q", "Covariance of ln(CL) and ln(Q)", -0.034),
        ("PK Add Error", "Additive error on the log scale, SD (DVID 2)", exp(-2.3), 10.05),
    ],
    f"{BAYES}/fxaInhibitAvgMAP/fxaInhibitAvgMAP/fxaInhibitAvgMAP.ctl": emax_model(
        1.71332, 4.63128, 0.0586938, 1.78066
    ),
    f"{BAYES}/fxaInhibitAvgNUTS/fxaInhibitAvgNUTS.1/fxaInhibitAvgNUTS.1.ctl": emax_model(
        2.17, 4.72, 0.0207, 1.79
    ),
    "NMBayesTutorial/model/pk/2000/2000_1/2000_1.ctl": [
        ("TOTAL CL ATV", "Apparent clearance", exp(6.663295)),
        lognormal("v2", "V2", 1.5263),
        proportional("prop", 0.11763),
    ],
    "mbbe/tests/test_files/get_parms/model2/1/bsSamp2_1.lst": [
        ("KA REFERENCE", "Absorption rate constant (TRT = 1)", exp(1.14676)),
        ("LN(F) TEST", "Effect of TRT = 2 on F1", 0.19923),
        ("SD of IIV CL", "SD of ln(CL)", 0.51833, 100 * sqrt(expm1(0.51833**2))),
        ("IIV CL", "Unit variance, scaled by the model", 1),
        ("BOVV", "Between-occasion SD of ln(V2)", 0.3, 100 * sqrt(expm1(0.09))),
        ("PROPERROR", "Proportional error, SD", exp(-0.8), 100 * exp(-0.8)),
    ],
    "domino-nonmem/insulin/run649.mod": [
        ("Kout", "Half-life of weight cmt (days); enters as KOUT = ln(2)/θ₂", 96.9),
        ("SEFBI", "Shape of sigmoidal logistic function", -3.68999),
        ("IIV BC0", "Variance of logit(BCE0)", 1.39532),
        ("IIV EFPL", "Variance of EFPL", 40.1704),
        ("EFBMAX–BCE0", "Covariance of ln(EFBMAX) and −logit(BCE0)", -0.324005),
        ("RESFSI", "Additive error on the log scale, SD (CMT 2)", 0.262162, 26.67),
    ],
    "RNMImport/inst/examples/theoph/theoph.con": [
        ("KE", "", 0.0758),
        ("IIV CL", "Variance of CL", 0.203, 100 * sqrt(0.203) / 2.56),
        ("Additive error", "Additive error, variance", 0.456),
    ],
    "ferx-core/nonmem_anchor/results/savic_transit.ctl": [
        ("TVV (L)", "Apparent volume of distribution", 56.1691),
        ("TVKA (1/h)", "Absorption rate constant", 0.952374),
        ("TVMTT (h)", "", 0.965116),
        ("TVN", "Transit compartments (continuous)", 3.13318),
        lognormal("IIV CL", "CL", 0.0479977),
    ],
    "ferx-core/nonmem_anchor/results/mixed_zero_first.lst": [
        ("FZO", "Zero-order-pathway fraction", 0.292718),
        ("DUR (h)", "Zero-order duration", 3.04388),
        proportional("proportional residual variance", 0.0252075),
    ],
    f"{FERX}/nonmem/warfarin_bloq.ctl": [
        lognormal("ETA_KA", "KA", 0.336),
        ("PROP_ERR (proportional SD)", "Proportional error, SD", 0.0108, 1.08),
        ("SIGMA(1,1)", UNIT, 1),
    ],
    f"{FERX}/reference/rtte_exponential/nonmem.ctl": [
        ("TVLAMBDA", "Population rate", 0.140618),
        lognormal("frailty variance (var of log rate)", "LAMBDA", 0.164496),
    ],
    f"{FERX}/reference/rtte_weibull_reset/nonmem.ctl": [
        ("TVSHAPE", "", 1.52987),
        lognormal("frailty variance (var of log scale)", "SCALE", 0.132247),
    ],
    f"{FERX}/reference/tte_weibull/nonmem.ctl": [
        ("scale", "", exp(3.09887)),
        ("shape", "", exp(0.750983)),
    ],
    "pmxpartabc/inst/examples/run5.mod": [
        ("CL (L/h)", "Clearance", 0.658627),
        lognormal("nV2", "V2", 0.168979),
        ("ERRPROP", "Proportional Error, SD", 0.102064, 10.2064),
    ],
}


@pytest.mark.parametrize("name", EXPECTED)
def test_the_table_of_a_field_run(name):
    (table,) = sections.parameter_table(pkvpc.load(SHARED / "field-runs" / name))
    printed = []
    for label, row in zip(table.row_labels, table.cells.itertuples(), strict=True):
        if label is None and (name, row.Parameter) in IN_FILE_ONLY:
            printed.append([row.Parameter, row.Explanation, float(row.Estimate.split()[0])])
        elif label:
            printed.append([label, row.Explanation, float(row.Estimate.split()[0])])
        elif label == "" and row.Explanation == "CV (%)":
            printed[-1].append(float(row.Estimate))
    wanted = [row[:2] for row in EXPECTED[name]]
    found = [row for row in printed if tuple(row[:2]) in wanted]
    assert [tuple(row[:2]) for row in found] == wanted
    for row, expected in zip(found, EXPECTED[name], strict=True):
        assert row[2:] == pytest.approx(expected[2:], rel=5e-3, abs=0)


def quotable(table):
    (layout,) = markup.contents("pk-table", markup.markdown(table))
    return _cells(table.name, layout)


def test_rows_that_the_summary_leaves_out_or_renames_can_be_quoted():
    (table,) = sections.main_parameters(pkvpc.load(CORPUS / "PsN/test/test_files/mox1.mod"), most=2)
    assert "IOV_CL" not in table.row_labels
    assert "IIV V" in table.row_labels
    values = quotable(table)
    assert values["main-parameters.iov_cl.estimate"] == "1.47e-06"
    assert values["main-parameters.iiv_cl_v.estimate"] == "0.579"


def test_every_row_has_a_description_and_single_values_to_quote():
    (table,) = sections.parameter_table(
        pkvpc.load(SHARED / "field-runs/Modelling-project/run16.mod")
    )
    values = quotable(table)
    # THETA(1) is 0.942919, with an SE of 0.00546806.
    quoted = [values[f"parameters.cl.{part}"] for part in ("value", "lower", "upper", "unit")]
    assert quoted == ["0.943", "0.932", "0.954", "L/d"]
    assert values["parameters.vmax.description"] == "VMAX"


def test_a_theta_that_multiplies_weight_is_per_unit_of_it():
    path = CORPUS / "pharmpy/tests/testdata/nonmem/pheno_real.mod"
    run = pkvpc.load(path, settings={"columns": {"WGT": {"label": "Body weight", "unit": "kg"}}})
    (table,) = sections.parameter_table(run)
    assert table.cells["Explanation"][0] == "Clearance per kg of body weight"
