"""The parameter table against what the code computes, by formula or by simulation."""

import numpy as np
import pytest
from scipy import stats

import pkvpc
from pkvpc import sections
from pkvpc.evaluation.explain.covariate_equations import covariate_equations
from pkvpc.evaluation.explain.parameter_words import equation_note, parameter_words
from pkvpc.evaluation.parameters import parameters
from tests.evaluation.test_parameters import table
from tests.made_run import CONTROL, make_run
from tests.model.streams import model, named
from tests.nonmem.made_output import MadeStep, write_run
from tests.shared import CORPUS, needs_shared

NORMAL = stats.norm.ppf((np.arange(200_000) + 0.5) / 200_000)


def cv(values):
    return 100 * values.std() / values.mean()


@pytest.mark.parametrize(("size", "raw"), [("THETA(2)", -0.4), ("EXP(THETA(2))", np.log(0.4))])
def test_a_theta_that_multiplies_a_standard_normal_eta_gives_the_cv(tmp_path, size, raw):
    found = table(
        tmp_path,
        f"CL=EXP(THETA(1)+{size}*ETA(1))\nY=CL+EPS(1)",
        "$THETA 1 1\n$OMEGA 1 FIX\n$SIGMA 1",
        {"THETA1": 1, "THETA2": raw, "OMEGA(1,1)": 1, "SIGMA(1,1)": 1},
    )
    expected = [0.4, cv(np.exp(0.4 * NORMAL))]
    assert found.loc["THETA2", ["value", "cv"]].tolist() == pytest.approx(expected, rel=1e-3)
    assert found.loc["OMEGA(1,1)", ["cv", "sd"]].isna().all()


def test_the_factors_of_a_cholesky_decomposition_are_no_sds():
    pk = "V=THETA(4)*EXP(THETA(2)*ETA(1)+THETA(3)*ETA(2)) | CL=THETA(5)*EXP(THETA(1)*ETA(1))"
    thetas = model(pk, rest="$OMEGA 1 FIX 1 FIX").parameters[:3]
    assert [each.eta_scale for each in thetas] == ["lognormal", None, None]


def test_a_logit_between_other_limits(tmp_path):
    found = table(
        tmp_path,
        "L=THETA(1)+ETA(1)\nE=20+80/(1+EXP(-L))\nY=E+EPS(1)",
        "$THETA 1\n$OMEGA 1\n$SIGMA 1",
        {"THETA1": 0.7, "OMEGA(1,1)": 0.25, "SIGMA(1,1)": 4},
        se={"THETA1": 0.01, "OMEGA(1,1)": 0.1, "SIGMA(1,1)": 1},
    )
    drawn, subjects = (20 + 80 / (1 + np.exp(-0.7 - sd * NORMAL)) for sd in (0.01, 0.5))
    expected = [*np.percentile(drawn, [50, 2.5, 97.5]), cv(drawn)]
    shown = found.loc["THETA1", ["value", "lower", "upper", "rse"]].tolist()
    assert shown == pytest.approx(expected, rel=1e-3)
    percentiles = found.loc["OMEGA(1,1)", ["p5", "p95"]].tolist()
    assert percentiles == pytest.approx(np.percentile(subjects, [5, 95]), rel=1e-3)


@pytest.mark.parametrize(
    ("effect", "covariate"),
    [
        ("W=W*(WT/70)**THETA(2)", "WT"),
        ("W=W*THETA(2)**SEX", "SEX"),
        ("W=W*EXP(THETA(2)*(AGE-40))", "AGE"),
        ("W=W*(1+THETA(2)*SEX)", "SEX"),
        ("IF (STUDY==2) W=W*THETA(2)", "STUDY"),
    ],
)
def test_a_residual_sd_that_depends_on_a_covariate(effect, covariate):
    built = named(model(error=f"W=THETA(1)*F | {effect} | Y=F+W*EPS(1)", rest="$SIGMA 1 FIX"))
    size, change = built["THETA1"], built["THETA2"]
    assert (size.residual, size.meaning) == ("proportional SD", f"before the effect of {covariate}")
    assert (change.panel, change.covariates, change.residual) == ("residual", (covariate,), None)
    sigma = named(model(error=f"W=F | {effect} | Y=F+W*EPS(1)", rest="$SIGMA 0.1"))["SIGMA(1,1)"]
    assert (sigma.scale, sigma.meaning) == ("proportional", size.meaning)


def test_the_interval_of_a_cv_is_that_of_its_variance(tmp_path):
    found = table(
        tmp_path,
        "Y=THETA(1)*EXP(ETA(1))*(1+EPS(1))",
        "$THETA 1\n$OMEGA 1\n$SIGMA 1",
        {"THETA1": 1, "OMEGA(1,1)": 0.2, "SIGMA(1,1)": 0.04},
        se={"THETA1": 0.1, "OMEGA(1,1)": 0.05, "SIGMA(1,1)": 0.03},
    )
    ends = [cv(np.exp(np.sqrt(variance) * NORMAL)) for variance in (0.102, 0.298)]
    assert found.loc["OMEGA(1,1)", ["cv_lower", "cv_upper"]].tolist() == pytest.approx(ends, 1e-3)
    assert found.at["SIGMA(1,1)", "cv_lower"] == 0


ODE = """$SUBROUTINES ADVAN13 TOL=6
$MODEL COMP=(A DEFDOSE) COMP=(B) COMP=(C)
$PK
P1=EXP(THETA(1))
P2=THETA(2)*EXP(ETA(1))
P3=THETA(3)
P4=THETA(4)
P5=THETA(5)
$DES
DADT(1)=-P3*A(1)
DADT(2)=P3*A(1)-(P1+P4)*A(2)/P2+P4*A(3)/P5
DADT(3)=P4*(A(2)/P2-A(3)/P5)
$ERROR
Y=1000*A(2)/P2+EPS(1)"""
TWO_ODE = ["apparent clearance", "apparent central volume", "absorption rate constant"]
TWO_ODE += ["apparent intercompartmental clearance", "apparent peripheral volume"]
ADVAN = "$SUBROUTINES ADVAN1\n$PK\n{}\nS1=V*EXP(ETA(1))\n$ERROR\nY=F+EPS(1)"


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (ODE, TWO_ODE),
        (ADVAN.format("V=THETA(2)\nK=THETA(1)/V"), ["clearance", "volume of distribution"]),
        (
            ADVAN.format("V=THETA(2)\nK=THETA(1)"),
            ["elimination rate constant", "volume of distribution"],
        ),
        (ADVAN.format("K=THETA(1)\nV=THETA(2)/K"), ["", "enters as v = θ₂/k"]),
        (
            ADVAN.format("V=THETA(3)\nK=THETA(1)*THETA(2)/V"),
            ["enters as k = θ₁ · θ₂/v"] * 2 + ["volume of distribution"],
        ),
    ],
)
def test_descriptions_come_from_what_a_theta_does_and_not_from_names(tmp_path, code, expected):
    records = f"$THETA {'1 ' * len(expected)}\n$OMEGA 1\n$SIGMA 1\n$EST METH=1"
    control = f"$PROB\n$INPUT ID TIME AMT DV\n$DATA d.csv\n{code}\n{records}"
    estimates = {f"THETA{n + 1}": 1.0 for n in range(len(expected))}
    step = MadeStep(estimates | {"OMEGA(1,1)": 1, "SIGMA(1,1)": 1})
    words = parameter_words(pkvpc.load(write_run(tmp_path, "run1", control, [step])))
    assert words["explanation"].filter(like="THETA").str.lower().tolist() == expected


@pytest.mark.parametrize(("term", "category"), [("SEX", "female"), ("(1-SEX)", "male")])
def test_an_effect_names_the_category_in_which_it_acts(tmp_path, term, category):
    settings = {
        "columns.SEX": {"label": "Sex", "categories": {0: "Male", 1: "Female"}},
        "parameters.THETA1.label": "CL/F",
    }
    path = make_run(tmp_path, control=CONTROL.replace("LOG(WT/70)", term))
    run = pkvpc.load(path, settings=settings)
    assert parameter_words(run).at["THETA3", "explanation"] == f"Effect of {category} sex on CL/F"
    assert "SEX: sex (0 = Male, 1 = Female)" in equation_note(run)


@pytest.mark.parametrize(
    ("pk", "equation"),
    [
        ("MU_1=LOG(THETA(1)*(WT/70)**0.75) | CL=EXP(MU_1+ETA(1))", "θ₁ · (WT/70)^0.75"),
        ("CL=THETA(1) | IF (SEX==2) CL=CL*THETA(2)", "θ₁ · [θ₂ if SEX = 2; otherwise 1]"),
        ("M=0 | IF (AGE>65) M=1 | CL=THETA(1)/(1-THETA(2)*M)", "θ₁/(1 − θ₂ · I(AGE > 65))"),
        ("CL=THETA(1)-(AGE-40)*THETA(2)+ETA(1)", "θ₁ − (AGE − 40) · θ₂"),
        ("K=ETA(1) | IF (OCC==2) K=ETA(2) | CL=THETA(1)*EXP(K)", None),
    ],
)
def test_the_equation_of_a_typical_value(pk, equation):
    assert covariate_equations(model(pk)).get("CL") == equation


@needs_shared
def test_the_summary_keeps_every_covariate_effect_and_the_residual_error():
    (shown,) = sections.main_parameters(pkvpc.load(CORPUS / "expo1/model/pk/106"), most=2)
    assert {"THETA6", "THETA7", "THETA8", "SIGMA(1,1)"} <= set(shown.data["name"])


@needs_shared
def test_a_bayesian_interval_is_from_the_samples():
    path = CORPUS / "expo3/model/pk/1000/1000-1/1000-1"
    header, *rows = (line.split() for line in path.with_suffix(".ext").read_text().splitlines()[1:])
    samples = [float(r[header.index("OMEGA(1,1)")]) for r in rows if r[0].isdigit() and int(r[0])]
    shown = parameters(pkvpc.load(path.with_suffix(".ctl"))).loc["OMEGA(1,1)", ["lower", "upper"]]
    assert shown.tolist() == pytest.approx(np.percentile(samples, [2.5, 97.5]))


def test_a_fraction_at_its_bound_does_not_look_precise(tmp_path):
    found = table(
        tmp_path,
        "E=1/(1+EXP(-THETA(1)))\nY=E+ETA(1)+EPS(1)",
        "$THETA 1\n$OMEGA 1\n$SIGMA 1",
        {"THETA1": 10, "OMEGA(1,1)": 1, "SIGMA(1,1)": 1},
        se={"THETA1": 28, "OMEGA(1,1)": 0.1, "SIGMA(1,1)": 1},
    )
    assert np.isnan(found.at["THETA1", "rse"])
