"""Several populations beside a reference, and their doses, against closed forms.

In the made run, CL is exp(1.2)*(WT/70)**THETA3 with THETA3 = 0.75 (SE 0.1), and ETA1 has SD 0.3.
"""

import math
from statistics import NormalDist

import matplotlib.pyplot as plt
import numpy as np
import pytest
import yaml

import pkvpc
from pkvpc import sections
from pkvpc.blocks import Figure, Paragraph, Table
from tests.made_run import make_run
from tests.simulation.trials.studies import model

NORMAL = NormalDist()
SATURABLE = """$PROBLEM Saturable elimination: the area of a bolus is D*(KM + D/(2*V))/VMAX
$INPUT ID TIME AMT DV WT
$DATA none.csv
$SUBROUTINES ADVAN13 TOL=8
$MODEL COMP=(CENTRAL)
$PK
VMAX = THETA(1)*(WT/70)**0.75*EXP(ETA(1))
V = 50*WT/70
S1 = V
$DES
DADT(1) = -VMAX*A(1)/V/(1 + A(1)/V)
$ERROR
Y = F + EPS(1)
$THETA 20
$OMEGA 0.01
$SIGMA 1
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return pkvpc.load(make_run(tmp_path_factory.mktemp("run")))


def weighing(weight, **keys):
    return {"covariates": {"WT": weight}, **keys}


def study(**keys):
    """Adults of 70 kg on 100 mg at steady state, with any other `populations`."""
    populations = {"Adults": weighing(70)} | keys.pop("populations", {})
    return {
        "schedule": {"every": 24, "doses": 12},
        "parameters": {"THETA2": 8, "OMEGA(2,2)": 0.01},
        "regimens": {"adult": {"amount": 100}},
        "populations": populations,
        "subjects": 100,
        "draws": 0,
    } | keys


def auc(result, column="ratio"):
    rows = result.exposures.query("metric == 'auc'")
    return rows.set_index(["population", "band", "regimen"])[column].sort_index()


def test_ratios_their_intervals_and_the_fraction_in_range_have_closed_forms(run):
    populations = {"Small": weighing(35), "Twins": weighing(70)}
    result = pkvpc.scenarios(study(populations=populations, subjects=600, draws=40), run)
    small, twins = ("Small", "", "adult"), ("Twins", "", "adult")
    assert auc(result)[small] == pytest.approx(2**0.75, rel=0.002)
    # THETA1 and OMEGA cancel only if both groups have the same draw and the same ETAs.
    limits = np.percentile(2 ** result.draws.frame["THETA3"], [5, 95])
    assert [auc(result, end)[small] for end in ("lower", "upper")] == pytest.approx(limits, 0.003)
    assert [auc(result, name)[twins] for name in ("ratio", "lower", "upper")] == [1, 1, 1]
    shift = 0.75 * math.log(2) / 0.3
    inside = NORMAL.cdf(1.645 - shift) - NORMAL.cdf(-1.645 - shift)
    assert auc(result, "within")[small] == pytest.approx(inside, abs=0.05)
    assert auc(result, "above")[small] == pytest.approx(1 - inside, abs=0.05)
    assert auc(result, "within")[twins] == pytest.approx(0.9, abs=0.004)


def test_bands_take_their_own_doses_up_to_the_cap(run):
    regimens = {"label": {"amounts": ["3 per WT", "2 per WT", 90], "cap": 70}}
    children = weighing({"uniform": [10, 60]}, bands={"WT": [20, 40]}, regimens=regimens)
    result = pkvpc.scenarios(study(populations={"Children": children}), run)
    doses = {"WT 10 to <20": lambda w: 3 * w, "WT 20 to <40": lambda w: np.minimum(2 * w, 70)}
    doses["WT 40 to <60"] = lambda w: 90
    for (band, dose), ends in zip(doses.items(), [(10, 20), (20, 40), (40, 60)], strict=True):
        weights = np.linspace(*ends, 10_001)
        expected = np.exp(np.log(dose(weights) / 100 * (70 / weights) ** 0.75).mean())
        # Independent draws of 100 weights would be off by up to 2%.
        assert auc(result)["Children", band, "label"] == pytest.approx(expected, rel=0.005)
        assert result.subjects.query("band == @band")["WT"].between(*ends).all()


def test_the_window_holds_whole_intervals_of_every_regimen(run):
    regimens = {"twice": {"amount": 60, "every": 12, "doses": 8}}
    regimens["thrice"] = {"amount": 40, "every": 8, "doses": 12}
    result = pkvpc.scenarios(study(regimens=regimens, subjects=20), run)
    assert result.window == (72, 96)
    assert auc(result)["Adults", "", "thrice"] == pytest.approx(1, rel=0.003)


def test_a_trial_enrols_children_and_caps_their_doses(run):
    regimen = {"amount": 2, "per": "WT", "cap": 50, "loading": 4, "loading_cap": 120}
    protocol = {
        "population": {"growth": {"ages": [2, 12], "weight": "WT"}},
        "regimens": {"a": regimen | {"every": 1000, "doses": 2}},
        "parameters": {"THETA2": 8, "OMEGA(2,2)": 0, "SIGMA(1,1)": 0},
        "design": {"subjects": 30, "visits": [1e-6, 1000.000001]},
        "trials": 1,
    }
    samples = pkvpc.trial(protocol, run, jobs=1).example.dropna(subset="DV")
    first, weight = samples["NOMINAL"] < 1, samples["WT"]
    doses = np.where(first, np.minimum(4 * weight, 120), np.minimum(2 * weight, 50))
    assert weight.min() < 25 < 30 < weight.max()
    assert samples["DV"].tolist() == pytest.approx(doses / 8, rel=1e-4)


def test_selected_doses_have_closed_forms(run):
    strengths = [20, 30, 40, 60, 80]
    regimens = {
        "matched": {"strengths": strengths},
        "effective": {"strengths": strengths, "attain": {"enough": 0.9}},
        "safe": {"strengths": strengths, "match": "AUC", "attain": {"low": 0.9}},
        "close": {"strengths": [36, 39, 44]},
        "impossible": {"strengths": [1, 2], "attain": {"enough": 0.9}},
    }
    metrics = {"enough": {"statistic": "area", "above": 26}}
    metrics["low"] = {"statistic": "area", "below": 38}
    populations = {"Children": weighing(20, regimens=regimens)}
    result = pkvpc.scenarios(study(populations=populations, metrics=metrics, draws=12), run)
    doses, clearance = result.doses.set_index("regimen"), math.exp(1.2) * (20 / 70) ** 0.75
    assert doses["matching"]["matched"] == pytest.approx(100 * (20 / 70) ** 0.75, rel=0.002)
    assert 40 < 26 * clearance * math.exp(1.28 * 0.3) < 60
    assert 30 < 38 * clearance * math.exp(-1.28 * 0.3) < 40
    assert doses["amount"].fillna(0).tolist() == [40, 60, 30, 39, 0]
    matching = 100 * (20 / 70) ** result.draws.frame["THETA3"]
    is_nearest = matching.between(math.sqrt(30 * 40), math.sqrt(40 * 60))
    assert doses["stability"]["matched"] == pytest.approx(is_nearest.mean())
    lower, higher = (matching < math.sqrt(36 * 39)).mean(), (matching > math.sqrt(39 * 44)).mean()
    second, share = 36 if lower >= higher else 44, max(lower, higher)
    assert doses.loc["close", ["runner_up", "runner_up_share"]].tolist() == [second, share]
    assert "impossible" not in set(result.exposures["regimen"])
    text = str([each for each in sections.scenarios.exposures(result) if type(each) is Paragraph])
    assert "No strength met the criterion for children." in text
    assert f"and {second} dose units in {share:.0%} of the simulations" in text


def test_a_saturable_drug_is_matched_by_simulating_each_strength(tmp_path):
    def area(dose, weight):
        return dose * (1 + dose / (100 * weight / 70)) / (weight / 70) ** 0.75

    strengths = np.array([100, 150, 200, 300])
    children = weighing(20, regimens={"matched": {"strengths": strengths.tolist()}})
    protocol = study(populations={"Children": children}, regimens={"adult": {"amount": 500}})
    protocol |= {"schedule": {}, "parameters": {}, "window": [0, 100], "subjects": 20}
    result = pkvpc.scenarios(protocol, model(tmp_path, SATURABLE))
    tried = result.strengths.query("metric == 'auc'")["value"]
    assert tried.tolist() == pytest.approx(area(strengths, 20) / area(500, 70), rel=0.005)
    root = max(np.roots([0.035, 1, -area(500, 70) * (20 / 70) ** 0.75]))
    assert result.doses["matching"].item() == pytest.approx(root, rel=0.005)
    assert result.doses["amount"].item() == 150  # in proportion to clearance it would be 195
    assert set(result.exposures["metric"]) == {"auc", "cmax"}  # a single dose has no trough


def test_the_report_marks_what_is_extrapolated_and_names_its_values(run):
    bands = {"Light": "WT < 70", "Heavy": "WT >= 70"}
    children = weighing({"uniform": [10, 30]}, bands={"WT": [20]})
    children["regimens"] = {"matched": {"strengths": [25, 50]}}
    protocol = study(populations={"Adults": {"bands": bands}, "Children": children}, subjects=20)
    protocol |= {"schedule": {}, "window": [0, 48]}
    protocol["reference"] = {"population": "Adults", "band": "Heavy"}
    protocol["metrics"] = {"low": {"statistic": "max", "below": 10}}
    result = pkvpc.scenarios(protocol, run)
    parts = ("assumptions", "profiles", "exposures", "targets")
    blocks = [block for part in parts for block in getattr(sections.scenarios, part)(result)]
    tables = {block.name: block for block in blocks if isinstance(block, Table)}
    ratios = tables["ratios"]
    assert [dose.endswith("‡") for dose in ratios.cells["Dose"][:4]] == [False, False, True, True]
    assert ratios.cells["Ratio"][1] == "Reference"
    assert ratios.values["name"][2] == "auc Children WT 10 to under 20 matched"
    assert tables["doses"].values["amount"].tolist() == ["25", "50"]
    assert "observed: 50 to 94" in tables["extrapolation"].cells.iloc[0, -1]
    assert "The results that are marked ‡ extrapolate" in str(
        [block for block in blocks if isinstance(block, Paragraph)]
    )
    (figure,) = (b for b in blocks if isinstance(b, Figure) and b.name == "ratios-1")
    drawn = figure.plot.draw()
    assert sum("‡" in label.get_text() for label in drawn.axes[0].get_yticklabels()) == 2
    plt.close(drawn)


def test_groups_are_named_in_plain_words_and_bands_are_cut_to_their_population(tmp_path):
    columns = {"WT": {"label": "Body weight", "unit": "kg"}, "AMT": {"unit": "mg"}}
    columns["SEX"] = {"label": "Sex", "categories": {0: "Male", 1: "Female"}}
    run = pkvpc.load(make_run(tmp_path), settings={"columns": columns})
    tablets = {"tablets": {"strengths": [30, 60, 100]}}
    grades = {"Mild": "WT >= 35", "Moderate": ["WT >= 30", "WT < 35"], "Severe": "WT < 20"}
    populations = {
        "Women": {"include": ["SEX = 1", "WT > 40", "WT <= 120"]},
        "Heart failure": weighing({"uniform": [12, 45]}, bands=grades, regimens=tablets),
        "Japanese children": weighing({"uniform": [10, 45]}, bands={"WT": [20]}, regimens=tablets),
    }
    protocol = study(populations=populations, subjects=20) | {"schedule": {}, "window": [0, 99]}
    result = pkvpc.scenarios(protocol, run)
    text = str([each for each in sections.scenarios.exposures(result) if type(each) is Paragraph])
    assert "reference group (adults given 100 mg)" in text
    # The matching dose is 100*(WT/70)**0.75: 66, 56 and 33 mg in the middle of the three bands.
    assert (
        "The selected dose was 60 mg for subjects with mild or moderate heart failure, and 30 mg "
        "for subjects with severe heart failure."
    ) in text
    assert "30 mg for Japanese children with body weight 10 to <20 kg, and 60 mg for" in text
    table = next(each for each in sections.scenarios.assumptions(result) if type(each) is Table)
    assert {
        "Female sex and body weight >40 to 120 kg",
        "Mild: body weight 35 to <45 kg; Moderate: body weight 30 to <35 kg; "
        "Severe: body weight 12 to <20 kg",
    } <= set(table.cells["Assumption"])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"bands": {"WT": [20]}, "regimens": {"a": {"amounts": [1]}}}, "has 1 dose, but B has 2"),
        ({"bands": {"WT": [30, 20]}}, "cut points that do not rise"),
        ({"bands": {"WT": [5]}}, "at or beyond the population's limits"),
        ({"bands": {"Huge": "WT > 500"}}, r"`populations.B.bands` has criteria that nobody meets"),
        ({"regimens": {"a": {"amount": 1, "strengths": [1]}}}, "both `amount` and `strengths`"),
        ({"regimens": {"a": {"strengths": [1], "match": "aux"}}}, "B.regimens.a.match` names aux"),
        ({"regimens": {"a": {"strengths": [1], "attain": {"auc": 1}}}}, "no metric with a thresh"),
        ({"regimens": {"a": {"amount": 1, "cap": 5}}}, "`populations.B.regimens.a.per` is missing"),
        ({"regimens": {"a": {"amount": 1, "every": 12}}}, "`window` is missing"),
        ({"include": "AGE > 0"}, "below that of every subject of the run, who would give AGE"),
    ],
)
def test_mistakes_are_refused_in_the_files_own_terms(run, tmp_path, keys, message):
    protocol = study(populations={"B": weighing({"uniform": [10, 40]}, **keys)}, subjects=20)
    (file := tmp_path / "s.yml").write_text(yaml.safe_dump(protocol, sort_keys=False))
    with pytest.raises(pkvpc.PkvpcError, match=message) as refusal:
        pkvpc.scenarios(file, run)
    assert refusal.value.file == file
