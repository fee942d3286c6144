"""Forest ratios and exposures of linear models, against their closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import pkvpc
from pkvpc.blocks import Figure, Notice, Paragraph, Table
from pkvpc.errors import PkvpcError, SettingsError
from pkvpc.opening import open_analysis
from pkvpc.sections.analysis.synopsis import _main_forest
from pkvpc.sections.dosing import covariate_effects, individual_exposures
from pkvpc.sections.sources import provenance
from pkvpc.simulation.exposure.exposures import exposures
from pkvpc.simulation.exposure.forest import forest
from pkvpc.simulation.exposure.items import sort_items
from tests.evaluation.test_resampled_precision import write_psn
from tests.made_run import ETAS, data, edit, kept, make_run, true_ofv
from tests.nonmem.made_output import MadeStep, write_run
from tests.sections.everything import check_references
from tests.shared import CORPUS, needs_shared

N = 20
OWN = np.random.default_rng(4).normal(0, 0.3, (N, 2)).round(4)
PEOPLE = pd.DataFrame(
    {"ID": range(1, N + 1), "WT": np.linspace(51, 89, N), "SEX": np.arange(N) % 3 // 2}
)
CL = 4 * (PEOPLE["WT"] / 70) ** 0.75 * 0.6 ** PEOPLE["SEX"] * np.exp(OWN[:, 0])
V = 30 * PEOPLE["WT"] / 70 * np.exp(OWN[:, 1])
ORAL = "$SUBROUTINES ADVAN2 TRANS2"
EQUATIONS = "$SUBROUTINES ADVAN13 TOL=9\n$MODEL COMP=DEPOT COMP=CENTRAL"
DES = "$DES\nDADT(1) = -KA*A(1)\nDADT(2) = KA*A(1) - CL/V*A(2)"


def study(
    folder, *, model=ORAL, pk="", y="A(2)/V*(1 + EPS(1))", doses=({},), more=None, **settings
):
    """A dose of 100 or 200 every 12 h, unless `doses` change its records."""
    rows = [
        {"TIME": 0, "AMT": 100, "II": 12, "ADDL": 3, "CMT": 1, "EVID": 1} | each for each in doses
    ]
    rows += [{"TIME": time, "DV": time, "CMT": 2, "EVID": 0} for time in (50, 53, 60)]
    table = PEOPLE.merge(pd.DataFrame(rows).fillna(0), how="cross")
    table["AMT"] *= 1 + (table["ID"] > 12)
    table = table.assign(**more or {})
    folder.mkdir(exist_ok=True)
    table.to_csv(folder / "data.csv", index=False)
    control = f"""$PROBLEM Oral
$INPUT {" ".join(table)}
$DATA data.csv IGNORE=@
{model}
$PK
TVCL = THETA(1)*(WT/70)**0.75
IF (SEX.EQ.1) TVCL = TVCL*THETA(4)
CL = TVCL*EXP(ETA(1))
V = THETA(2)*WT/70*EXP(ETA(2))
KA = THETA(3)
{pk}
$ERROR
Y = {y}
$THETA (0,4) (0,30) (0,1.5) (0,0.6)
$OMEGA 0.09 0.09
$SIGMA 0.04
$ESTIMATION METHOD=1 INTERACTION
$COVARIANCE
"""
    estimates = {"THETA1": 4, "THETA2": 30, "THETA3": 1.5, "THETA4": 0.6}
    estimates |= {"OMEGA(1,1)": 0.09, "OMEGA(2,2)": 0.09, "SIGMA(1,1)": 0.04}
    se = {name: value / 10 for name, value in estimates.items()}
    step = MadeStep(estimates, se, etas=tuple(map(tuple, OWN)))
    counts = {"n_subjects": N, "n_records": len(table), "n_observations": 3 * N}
    return pkvpc.load(write_run(folder, "run1", control, [step], **counts), settings=settings)


def oral(dose, cl, v, *, tau=12.0, n=np.inf, ka=1.5):
    """AUC, Cmax, Tmax and trough in the interval after the nth dose, and the half-life."""
    k = cl / v
    slow, fast = ((1 - np.exp(-n * rate * tau)) / (1 - np.exp(-rate * tau)) for rate in (k, ka))
    scale, tmax = dose * ka / v / (ka - k), np.log(ka * fast / (k * slow)) / (ka - k)
    peak, trough = (scale * (slow * np.exp(-k * t) - fast * np.exp(-ka * t)) for t in (tmax, tau))
    auc = scale * (slow * (1 - np.exp(-k * tau)) / k - fast * (1 - np.exp(-ka * tau)) / ka)
    return np.transpose([auc, peak, tmax, trough, np.log(2) / k])


def measured(frame):
    return frame[["auc", "cmax", "tmax", "ctrough", "half_life"]].to_numpy()


def ratios(result, column="estimate"):
    return result.table.set_index(["quantity", "item", "value"])[column].sort_index()


@pytest.mark.parametrize(("model", "pk"), [(ORAL, ""), (EQUATIONS, DES)], ids=["closed", "ode"])
def test_exposures_and_their_ratios_are_those_of_the_closed_form(tmp_path, model, pk):
    run = study(tmp_path, model=model, pk=pk)
    found = exposures(run)
    np.testing.assert_allclose(
        measured(found.own), oral(100 * (1 + (PEOPLE["ID"] > 12)), CL, V), 1e-3
    )
    np.testing.assert_allclose(found.common["auc"], 100 / CL, rtol=3e-4)
    assert found.regimen == "100 dose units every 12 time units at steady state"
    result = forest(run, reference={"wt": 70}, values={"WT": [50, 100]}, draws=40)
    reference, effects = oral(100, 4, 30), ratios(result)
    others = {("WT", w): oral(100, 4 * (w / 70) ** 0.75, 30 * w / 70) for w in (50, 100)}
    for key, expected in (others | {("SEX", 1): oral(100, 2.4, 30)}).items():
        own = [effects[name, *key] for name in ("AUC", "Cmax", "Ctrough")]
        np.testing.assert_allclose(own, (expected / reference)[[0, 1, 3]], rtol=2e-4)
    assert effects["V"].to_dict() == pytest.approx({("WT", 50): 50 / 70, ("WT", 100): 100 / 70})
    assert set(result.table["quantity"]) == {"CL", "V", "AUC", "Cmax", "Ctrough"}


def test_the_interval_is_the_uncertainty_of_the_effect_alone(tmp_path):
    """CL's own error cancels, since each draw has its own reference."""
    result = forest(study(tmp_path), draws=4000)
    rows = result.table.set_index(["quantity", "label"])
    ends = 0.6 + 0.06 * norm.ppf([0.5, 0.05, 0.95])
    shown = rows[["median", "lower", "upper"]]
    np.testing.assert_allclose(shown.loc[("CL", "SEX 1")], ends, rtol=0.01)
    np.testing.assert_allclose(shown.loc[("AUC", "SEX 1")], 1 / ends[[0, 2, 1]], rtol=0.01)
    assert result.reference == {"WT": 70, "SEX": 0}
    assert rows.loc["CL", "fixed"].to_dict() == {
        "WT 53 (5th)": True,
        "WT 87 (95th)": True,
        "SEX 1": False,
    }


def test_a_bootstrap_beside_the_run_gives_the_interval(tmp_path):
    path = make_run(tmp_path, ofv=true_ofv())
    write_psn(tmp_path / "boot", ofv=true_ofv())  # the exponent is 1 in every sample
    analysis = open_analysis(run=path, settings={"simulation.replicates": 100})
    result = forest(analysis.run, reference={"WT": 70}, values={"WT": 35})
    inputs = next(b for b in provenance(analysis, refits=True) if isinstance(b, Table))
    assert inputs.data["file"].str.contains("raw_results").any()
    assert ratios(result, "median")["CL", "WT", 35] == pytest.approx(0.5)
    assert ratios(result)["CL", "WT", 35] == pytest.approx(0.5**0.75)


def test_files_beside_a_failed_covariance_step_give_the_forest_no_intervals(tmp_path):
    stale = make_run(tmp_path).with_suffix(".cov").read_text()
    path = make_run(
        tmp_path, ofv=true_ofv(), se=None, covariance_message="0COVARIANCE STEP ABORTED"
    )
    for suffix in (".cov", ".coi"):
        path.with_suffix(suffix).write_text(stale)
    blocks = covariate_effects(pkvpc.load(path))
    (notice,) = (block for block in blocks if isinstance(block, Notice))
    assert "covariance step failed" in notice.text
    figures = [block for block in blocks if isinstance(block, Figure)]
    assert [each.data[["median", "lower", "upper"]].count().sum() for each in figures] == [0, 0]
    assert "no measure of their uncertainty" in figures[0].note
    figures[0].plot.draw()


def test_a_single_bolus_is_followed_as_long_as_it_was_sampled(tmp_path):
    found, people = exposures(pkvpc.load(make_run(tmp_path))).own, kept(data()).groupby("ID").max()
    volume = 40 * np.exp(ETAS[:11, 1])
    k, start = people["CL"] / volume, people["AMT"] / volume
    expected = [
        start / k * (1 - np.exp(-24 * k)),
        start,
        0 * k,
        start * np.exp(-24 * k),
        np.log(2) / k,
    ]
    np.testing.assert_allclose(measured(found), np.transpose(expected), rtol=1e-6)


@pytest.mark.parametrize(
    ("dose", "label"),
    [({"TIME": 52, "II": 0, "ADDL": 0}, "AUC0–8 h"), ({"TIME": 50}, "AUCss,0–12 h")],
)
def test_an_auc_is_named_with_its_interval(tmp_path, dose, label):
    times = {"TIME": np.tile([dose["TIME"], 53, 55, 60], N)}
    run = study(tmp_path, doses=[dose], more=times, columns={"TIME": {"unit": "h"}})
    blocks = [*covariate_effects(run), *individual_exposures(run)]
    tables = [x for x in blocks if isinstance(x, Table) and x.name.startswith("exposure")]
    for table in tables:
        assert label in [table.heads.get(name, name) for name in table.cells]
        assert "AUC" in table.cells  # which names the placeholders
        assert f"{label} and Cmax" in str(table.notes) or f"{label}, Cmax" in str(table.notes)
    assert len(tables) == 3
    assert f"The {label} ratio was" in str([x.text for x in blocks if isinstance(x, Paragraph)])
    (summary,) = _main_forest(run)
    assert f"Covariate effects on {label}" in summary.caption
    assert any(text.get_text().startswith(label) for text in summary.plot.draw().axes[0].texts)


def test_an_infusion_peaks_at_its_end_and_two_compartments_have_the_slower_half_life(tmp_path):
    pk = "V1 = V\nQ = 10\nV2 = 80"
    doses = [{"RATE": 100 / 1.7}]
    more = {"CMT": 1, "RATE": lambda rows: rows["AMT"] / 1.7}
    run = study(
        tmp_path,
        model="$SUBROUTINES ADVAN3 TRANS4",
        pk=pk,
        y="A(1)/V + EPS(1)",
        doses=doses,
        more=more,
    )
    found = exposures(run, amount=50).common
    total, product = (CL + 10) / V + 10 / 80, CL / V * 10 / 80
    beta = (total - np.sqrt(total**2 - 4 * product)) / 2
    np.testing.assert_allclose(found["half_life"], np.log(2) / beta, rtol=1e-4)
    np.testing.assert_allclose(found["auc"], 50 / CL, rtol=3e-4)
    np.testing.assert_allclose(found["tmax"], 1.7, atol=0.003)


def test_a_guarded_logarithm_gives_no_concentration_during_the_lag(tmp_path):
    y = "0\nIF (A(2).GT.0) Y = LOG(A(2)/V)\nY = Y + EPS(1)"
    run = study(tmp_path, pk="ALAG1 = 2", y=y, **{"dv.scale": "log"})
    found = exposures(run, amount=1, doses=1).common
    np.testing.assert_allclose(
        measured(found), oral(1, CL, V, tau=10, n=1) + np.eye(5)[2] * 2, rtol=2e-3
    )


def test_two_records_of_one_moment_are_one_dose_and_dose_items_follow_it(tmp_path):
    more = {"DOSE": lambda rows: 100 * (1 + (rows["ID"] > 12))}
    pk = "F1 = 30/(DOSE + 100)\nF2 = 0.2"
    run = study(tmp_path, pk=pk, doses=[{}, {"CMT": 2}], more=more)
    np.testing.assert_allclose(
        exposures(run, amount=300).common["auc"], (22.5 + 60) / CL, rtol=3e-4
    )
    assert "DOSE" not in forest(run, draws=40).reference


def test_a_dose_per_kg_reverses_the_effect_of_weight(tmp_path):
    options = {"amount": 2, "per": "wt", "reference": {"WT": 70}, "values": {"WT": 35}, "draws": 40}
    result = forest(study(tmp_path), **options)
    assert ratios(result)["AUC", "WT", 35] == pytest.approx(0.5**0.25, rel=1e-4)
    assert ratios(result, "reference")["AUC", "WT", 35] == pytest.approx(140 / 4, rel=1e-3)


def test_code_that_reads_the_time_gets_the_studys_doses_and_no_steady_state(tmp_path):
    run = study(tmp_path, pk="F1 = 1\nIF (TIME.GT.1000) F1 = 0.5")
    found = exposures(run)
    assert (found.regimen.endswith("after dose 4"), "reads the time" in found.notes[0]) == (
        True,
        True,
    )
    np.testing.assert_allclose(measured(found.common), oral(100, CL, V, n=4), rtol=1e-3)
    with pytest.raises(PkvpcError, match="no steady state"):
        exposures(run, doses="steady")


def test_an_item_that_keeps_time_is_refused_unless_it_is_held(tmp_path):
    run = study(tmp_path, pk="CL = CL*(1 + DAYS/10)", more={"DAYS": lambda rows: rows["TIME"] / 24})
    with pytest.raises(PkvpcError, match="DAYS, which keeps time"):
        exposures(run)
    held = exposures(run, reference={"DAYS": 10})
    np.testing.assert_allclose(held.own["auc"][:12], 50 / CL[:12], rtol=3e-4)


def test_a_response_with_a_baseline_is_no_exposure(tmp_path):
    run = study(tmp_path, y="100 - A(2)/V + EPS(1)")
    assert "of a drug concentration" in forest(run, draws=40).why_no_exposure.cause
    assert [type(block) for block in individual_exposures(run)] == [Notice]


def test_subjects_are_summarised_by_dose_and_subgroup(tmp_path):
    settings = {"dosing.cuts": {"WT": [61]}, "dosing.draws": 40, "columns.AMT.unit": "mg"}
    run = study(tmp_path, **settings, **{"columns.SEX.categories": {0: "male", 1: "female"}})
    blocks = [*covariate_effects(run), *individual_exposures(run)]
    check_references(blocks)
    on_parameters, on_exposure, by_dose, by_subgroup = (b for b in blocks if isinstance(b, Table))
    clearance = float(on_parameters.values.set_index("name").at["CL WT 5th", "estimate"])
    auc = float(on_exposure.values.set_index("name").at["WT 5th", "auc_estimate"])
    assert auc == pytest.approx(1 / clearance, rel=0.02)  # AUC is the dose over the clearance
    assert by_dose.cells[["Dose", "n"]].to_numpy().tolist() == [["100 mg", "12"], ["200 mg", "8"]]
    assert by_subgroup.cells["Subgroup"].tolist() == [
        "All subjects",
        "< 61",
        "≥ 61",
        "male",
        "female",
    ]
    logs = np.log(100 / CL[PEOPLE["WT"] >= 61])
    row = by_subgroup.data.set_index(["level", "measure"]).loc[("≥ 61", "auc")]
    expected = [15, np.exp(logs.mean()), 100 * np.sqrt(np.exp(logs.var()) - 1)]
    np.testing.assert_allclose(
        row[["n", "geometric_mean", "cv"]].astype(float), expected, rtol=1e-3
    )
    for figure in (block for block in blocks if isinstance(block, Figure)):
        figure.plot.draw()


def test_nothing_is_computed_when_the_engine_check_fails(tmp_path):
    path = make_run(tmp_path)
    edit(tmp_path / "data.csv", "\n1,0,100,", "\n1,0,101,")
    run = pkvpc.load(path)
    assert [type(b) for b in (*covariate_effects(run), *individual_exposures(run))] == [Notice] * 2


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"reference": {"WGT": 70}}, "WT"),
        ({"limits": [1.1, 1.3]}, "limits"),
        ({"compartment": 2}, "Choose 1"),
        ({"per": "WT"}, "amount"),
        ({"parameters": "CLR"}, "CL"),
        ({"endpoint": "PD"}, "no continuous endpoint"),
        ({"subpopulation": 2}, "no subpopulation"),
    ],
)
def test_a_wrong_setting_is_refused_by_name(tmp_path, options, named):
    with pytest.raises(SettingsError, match=named):
        forest(study(tmp_path), draws=40, **options)


def test_a_number_added_before_a_logarithm_leaves_the_half_life_alone(tmp_path):
    run = study(tmp_path, y="LOG(A(2)/V + 0.0001) + EPS(1)")
    np.testing.assert_allclose(exposures(run).own["half_life"], np.log(2) * V / CL, rtol=1e-4)


def test_a_concentration_that_stands_in_during_the_lag_is_no_baseline(tmp_path):
    y = "LOG(0.1)\nIF (A(2).GT.0) Y = LOG(A(2)/V)\nY = Y + EPS(1)"
    run = study(tmp_path, pk="ALAG1 = 1", y=y, **{"dv.scale": "log"})
    found = exposures(run).common
    np.testing.assert_allclose(found[["auc", "half_life"]], oral(100, CL, V)[:, [0, 4]], rtol=1e-3)


def test_an_unbroken_infusion_has_no_tmax(tmp_path):
    more = {"CMT": 2, "RATE": lambda rows: rows["AMT"] / 12}
    found = exposures(study(tmp_path, more=more)).common
    np.testing.assert_allclose(found["cmax"], 100 / 12 / CL, rtol=1e-6)
    assert found["tmax"].isna().all()


def test_a_covariate_without_a_theta_is_shown_and_one_without_an_effect_is_named(tmp_path):
    more = {"FED": lambda rows: rows["ID"] % 2, "LAB": lambda rows: rows["ID"] // 11}
    run = study(tmp_path, pk="F1 = 1 + FED/2", y="A(2)/V + (1 + LAB)*EPS(1)", more=more)
    result = forest(run, draws=40)
    assert ratios(result)["F1", "FED", 1] == 1.5
    assert "no effect on what is shown: LAB." in " ".join(result.notes)


@needs_shared
def test_the_kinds_of_record_of_a_frem_model_are_no_covariate():
    run = pkvpc.load(CORPUS / "PMXFrem/inst/extdata/SimNeb/run31_new.mod")
    assert sort_items(run, run.settings.dosing).covariates == ("FOOD",)


@needs_shared
def test_a_real_runs_auc_is_the_dose_over_nonmems_own_clearance():
    folder = CORPUS / "expo1/model/pk/106"
    run, tabled = pkvpc.load(folder), pd.read_csv(folder / "106.tab", sep=r"\s+", skiprows=1)
    clearance = tabled["CL"].groupby(run.records["subject"].to_numpy()).first()
    found = exposures(run, amount=10).common
    np.testing.assert_allclose(found["auc"], 10 * 1000 / clearance, rtol=5e-4)


def test_a_long_label_gives_way_to_the_name_and_not_to_the_value(tmp_path):
    label = "body weight at the screening visit"
    result = forest(study(tmp_path, **{"columns.WT": {"label": label, "unit": "kg"}}), draws=40)
    assert "WT 53 kg (5th)" in set(result.table["label"])
    assert f"{label} (WT) 70 kg" in result.subject


def test_a_cumulative_amount_is_no_exposure(tmp_path):
    run = study(tmp_path, model=EQUATIONS, pk=DES.replace(" - CL/V*A(2)", ""))
    with pytest.raises(PkvpcError, match="declines after it"):
        exposures(run)


def test_a_washout_at_a_constant_rate_has_no_half_life(tmp_path):
    saturated = DES.replace("CL/V*A(2)", "10*CL*A(2)/(0.0001 + A(2))")
    found = exposures(study(tmp_path, model=EQUATIONS, pk=saturated), doses=1).common
    assert (found["auc"].count(), found["half_life"].count()) == (N, 0)


def test_a_single_dose_is_followed_to_the_last_sample_though_that_was_dropped_as_blq(tmp_path):
    rows = data()
    rows.loc[rows["TIME"] == (last := rows["TIME"].max()), "BLQ"] = 1
    (block, *_) = individual_exposures(pkvpc.load(make_run(tmp_path, rows=rows)))
    assert f", over {last:g} time units" in str(block.text)
