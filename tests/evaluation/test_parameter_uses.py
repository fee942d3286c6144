"""What the parameter table says of how the code uses a THETA."""

import pytest

import pkvpc
from pkvpc import sections
from pkvpc.evaluation.explain.parameter_words import equation_note, parameter_words
from pkvpc.evaluation.parameters import parameters
from tests.nonmem.made_output import MadeStep, write_run
from tests.shared import CORPUS, needs_shared


def run_of(folder, code, n_thetas, *, thetas=None, omega=1.0, method="METH=1"):
    sigma = "" if "LIKE" in method else "$SIGMA 1"
    records = f"$THETA {thetas or '1 ' * n_thetas}\n$OMEGA 1\n{sigma}\n$EST {method}"
    control = f"$PROB\n$INPUT ID TIME AMT DV AGE\n$DATA d.csv\n{code}\n{records}"
    estimates = {f"THETA{n + 1}": 0.5 for n in range(n_thetas)} | {"OMEGA(1,1)": omega}
    estimates |= {"SIGMA(1,1)": 1} if sigma else {}
    return pkvpc.load(write_run(folder, "run1", control, [MadeStep(estimates)]))


def explanations(run):
    return parameter_words(run)["explanation"].filter(like="THETA").tolist()


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        (
            "K=LOG(2)/THETA(1) ; half-life of loss (d)",
            "Half-life of loss (d); enters as K = ln(2)/θ₁",
        ),
        ("K=THETA(1) ; rate of loss [1/d]", "Rate of loss (1/d)"),
        ("K=THETA(1) ; K=THETA(1)*2", ""),
        ("K=THETA(1) ; NONMEM needs an eta here", ""),
        ("K=THETA(1)/24/7", "Enters as K = θ₁/24/7"),
    ],
)
def test_a_theta_is_described_by_the_statement_that_uses_it(tmp_path, statement, expected):
    run = run_of(tmp_path, f"$PRED\n{statement}\nY=K*TIME+ETA(1)+EPS(1)", 1)
    assert explanations(run) == [expected]


def test_an_effect_on_a_hazard_gets_its_factor(tmp_path):
    code = """$SUBROUTINES ADVAN13 TOL=6\n$MODEL COMP=(H)
$PK\nLAM=THETA(1)*EXP(ETA(1))\nRISK=(AGE-50)*THETA(2)
$DES\nDADT(1)=LAM*T*EXP(RISK)
$ERROR\nNOW=LAM*TIME*EXP(RISK)\nY=EXP(-A(1))*NOW**DV"""
    run = run_of(tmp_path, code, 2, method="METH=1 LAPLACE LIKE")
    assert explanations(run)[1] == "Effect of AGE on the hazard"
    assert "the hazard ∝ exp((AGE − 50) · θ₂)" in equation_note(run)


def test_an_intercept_does_not_lend_its_name_to_the_whole(tmp_path):
    code = (
        "$SUBROUTINES ADVAN1\n$PK\nF1=THETA(1)+THETA(2)*LOG(AGE)\nK=EXP(ETA(1))\n$ERROR\nY=F+EPS(1)"
    )
    run = run_of(tmp_path, code, 2, thetas="1 ; FINT\n1 ; FD")
    assert equation_note(run) == "Typical values: F1 = θ₁ + θ₂ · ln(AGE)."


def test_a_threshold_of_a_logit_is_on_the_scale_of_its_variable(tmp_path):
    code = (
        "$PRED\nB=THETA(1)\nA=THETA(2)\nX=ETA(1)\nL=A*(X-B)\nP=1/(1+EXP(-L))\nY=P**DV*(1-P)**(1-DV)"
    )
    run = run_of(tmp_path, code, 2, method="METH=1 LAPLACE LIKE")
    assert parameters(run).loc["THETA1", ["value", "note"]].tolist() == [0.5, ""]


def test_an_unused_parameter_is_named_in_a_note_and_a_vast_cv_is_not_printed(tmp_path):
    run = run_of(tmp_path, "$PRED\nB=THETA(1)*EXP(ETA(1))\nY=B+EPS(1)", 2, omega=20.0)
    (table,) = sections.parameter_table(run)
    assert table.row_labels[1] is None
    assert "Parameters that the predictions do not use are not shown: THETA2." in table.notes
    assert "> 1000" in table.cells["Estimate"].tolist()


@needs_shared
def test_a_mixture_names_its_subpopulations():
    folder = CORPUS / "nonmem2rx/inst/mods/bauer_2019_cptpsp_tutorial_2/supp7"
    found = explanations(pkvpc.load(folder / "pmixture_saem.ctl"))
    assert found[::2] == [
        "Volume of distribution (subpopulation 1)",
        "Volume of distribution (subpopulation 2)",
        "Proportion of subjects in subpopulation 1",
    ]


@needs_shared
def test_the_covariates_of_a_frem_stand_apart():
    run = pkvpc.load(CORPUS / "PMXFrem/inst/extdata/SimNeb/run31_new.mod")
    (table,) = sections.parameter_table(run)
    groups = dict(zip(table.cells["Index"], table.groups, strict=True))
    assert groups["THETA2"] == "Structural parameters"
    assert groups["THETA8"] == groups["OMEGA(6,6)"] == table.groups[-1] != groups["OMEGA(5,5)"]


@needs_shared
def test_a_saem_step_of_no_iterations_estimates_nothing():
    run = pkvpc.load(CORPUS / "ddmore/261/Executable_simulated_KPD_CTC.count_PSA.mod")
    assert not run.fit.estimated


@pytest.mark.parametrize(
    ("w", "expected"),
    [("THETA(2)*F + THETA(3)", -0.5), ("SQRT((THETA(2)*F)**2 + THETA(3)**2)", 0.5)],
)
def test_a_negative_sd_keeps_its_sign_where_that_matters(tmp_path, w, expected):
    control = (
        f"$PROB\n$INPUT ID DV\n$DATA d.csv\n$PRED\nF=THETA(1)*EXP(ETA(1))\nW={w}\nY=F+W*EPS(1)\n"
        "$THETA 1 1 1\n$OMEGA 1\n$SIGMA 1 FIX\n$EST METH=1"
    )
    estimates = {"THETA1": 1, "THETA2": -0.5, "THETA3": 4, "OMEGA(1,1)": 1, "SIGMA(1,1)": 1}
    run = pkvpc.load(write_run(tmp_path, "run1", control, [MadeStep(estimates)]))
    assert parameters(run).at["THETA2", "value"] == expected


def test_typical_values_that_are_numbers_in_the_code_are_named(tmp_path):
    code = "$PRED\nTVB=4\nB=TVB*EXP(ETA(1))\nY=B+THETA(1)*TIME+EPS(1)"
    (table,) = sections.parameter_table(run_of(tmp_path, code, 1))
    assert "Typical values fixed in the code: B = 4." in table.notes
