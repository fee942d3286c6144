"""What counts as a prediction beyond the observed covariates and doses."""

import numpy as np
import pandas as pd
import pytest

import pkvpc
from pkvpc.rendering.template import read_template
from pkvpc.reporting.report import find_template
from pkvpc.reporting.subject import find_subject
from pkvpc.run.observed_doses import observed_doses
from pkvpc.sections.dosing import covariate_effects
from pkvpc.simulation.extrapolation import Doses, extrapolation, footnote
from tests.made_run import make_run

COLUMNS = {
    "TIME": {"unit": "h"},
    "AMT": {"unit": "mg"},
    "WT": {"label": "Body weight", "unit": "kg"},
    "AGE": {"label": "Age", "unit": "years"},
    "SEX": {"label": "Sex", "categories": {0: "male", 1: "female"}},
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Single doses of 100 or 200 mg, in subjects of 50 to 94 kg and 20 to 53 years."""
    return pkvpc.load(make_run(tmp_path_factory.mktemp("run")), settings={"columns": COLUMNS})


@pytest.mark.parametrize(
    ("covariates", "words"),
    [
        ({"WT": 50, "AGE": 53, "SEX": 1}, ""),
        ({"WT": 48}, "body weight 48 kg (observed: 50 to 94 kg)"),
        ({"AGE": [2, 4, 6]}, "age 2 to 6 years (observed: 20 to 53 years)"),  # not in the model
        ({"SEX": [0, 1, 1, 2]}, "sex 2 in 25% of subjects (observed: male and female)"),
        ({"WT": [48] * 10 + [70] * 87 + [120] * 3}, ""),
        (
            {"WT": [70] * 80 + [120] * 20},
            "body weight more than 94 kg in 20% of subjects (observed: 50 to 94 kg)",
        ),
    ],
)
def test_covariates(run, covariates, words):
    assert str(extrapolation(run, covariates)) == words


@pytest.mark.parametrize(
    ("doses", "words"),
    [
        (Doses.repeated(150, 24, 1), ""),
        (Doses.repeated(0, 24), ""),
        (Doses.repeated(400, 24, 1), "a dose of 400 mg (observed: 100 to 200 mg)"),
        (Doses.repeated(50, 24, 1), "a dose of 50 mg (observed: 100 to 200 mg)"),
        (Doses.repeated(100, 24), "repeated dosing (observed: single doses)"),
        (
            Doses.repeated(100, 24, 1, compartment=2),
            "dosing into compartment 2 (observed: dosing into the central compartment)",
        ),
    ],
)
def test_doses(run, doses, words):
    assert str(extrapolation(run, doses=[doses])) == words


def test_a_dose_per_kg_is_compared_both_per_kg_and_as_an_amount(run):
    def kinds(per_kg, weight):
        doses = [Doses.repeated(per_kg * weight, 24, 1, per="WT")]
        return [each.planned for each in extrapolation(run, {"WT": weight}, doses).outside]

    assert kinds(2, 20) == ["body weight 20 kg"]
    assert kinds(8, 20) == ["body weight 20 kg", "a dose of 8 mg/kg"]
    assert kinds(2.5, 90) == ["a dose of 225 mg"]


def test_words_for_a_sentence_and_a_footnote(run):
    child, adult = (extrapolation(run, {"WT": weight}) for weight in (20, 70))
    assert [child.marked("Child"), adult.marked("Adult")] == ["Child ‡", "Adult"]
    assert adult.sentence() == footnote([adult]) == ""
    assert footnote({"Child": child, "Adult": adult}) == (
        "‡ Extrapolated beyond the analysis data: for Child, body weight 20 kg "
        "(observed: 50 to 94 kg)."
    )
    unknown = extrapolation(run, {"PMA": 30})
    assert not unknown
    assert "PMA was not compared" in unknown.sentence()


@pytest.mark.parametrize(
    ("doses", "daily"),
    [
        ([{"TIME": 0, "AMT": 100, "II": 12, "ADDL": 500}], 200),
        ([{"TIME": 0, "AMT": 900}, {"TIME": 24, "AMT": 100, "II": 24, "ADDL": 5}], 100),
        ([{"TIME": t, "AMT": 100} for t in (0, 23, 49, 71.5, 96)], 100),
        ([{"TIME": d + t, "AMT": 50} for d in (0, 24, 48) for t in (0, 4, 8)], 150),
        ([{"TIME": t, "AMT": t, "II": 24, "SS": ss} for t, ss in ((8, 1), (20, 2))], 28),
        ([{"TIME": 0, "AMT": 700, "II": 168, "ADDL": 3}], 100),
    ],
)
def test_the_highest_daily_dose_is_the_one_that_was_kept_up(doses, daily):
    rows = [*({"EVID": 1, "MDV": 1} | each for each in doses), {"TIME": 999}]
    records = pd.DataFrame(rows).fillna(0).assign(subject=1)
    np.testing.assert_allclose(24 * observed_doses(records, 1, 24)[1].highest_rate, daily)


def test_a_forest_row_beyond_the_data_is_marked_in_figure_table_and_text(tmp_path):
    settings = {"columns": COLUMNS, "dosing": {"values": {"WT": [20, 60]}, "draws": 40}}
    blocks = list(covariate_effects(pkvpc.load(make_run(tmp_path), settings=settings)))
    named = {getattr(block, "name", ""): block for block in blocks}
    figure, table = named["forest-exposures"], named["exposure-ratios"]
    labels = ["Body weight 20 kg ‡", "Body weight 60 kg"]
    assert list(table.cells["Covariate"]) == list(figure.plot.data["label"][:2]) == labels
    reason = "body weight 20 kg (observed: 50 to 94 kg)"
    assert all(reason in str(text) for text in (figure.note, table.notes, vars(blocks[-3])))
    assert "at body weight 20 kg (by extrapolation)" in str(blocks[-1])


def test_a_regimen_beyond_the_data_marks_exposures_and_no_parameter(run):
    table = pkvpc.forest(run, amount=500, draws=40).table
    assert table["extrapolated"].equals(table["kind"] == "exposure")
    assert not pkvpc.exposures(run).extrapolation
    repeated = pkvpc.exposures(run, interval=12, doses=5).extrapolation
    assert str(repeated) == "repeated dosing (observed: single doses)"


@pytest.mark.parametrize(("own", "status"), [("", "draft"), ("status: final", "final")])
def test_only_its_own_file_makes_a_simulation_final(tmp_path, own, status):
    name = make_run(tmp_path).name
    (tmp_path / "pkvpc.yml").write_text("status: final")
    (tmp_path / "s.yml").write_text(f"run: {name}\nregimens: {{a: {{amount: 1}}}}\n{own}")
    template = read_template(find_template("simulation"))
    assert (
        find_subject(template, [], {}, {"protocol": tmp_path / "s.yml"}).settings.status == status
    )


def test_a_trial_marks_the_regimens_and_settings_that_go_beyond_the_data(run):
    protocol = {
        "regimens": {"low": {"amount": 100}, "high": {"amount": 200}},
        "design": {"subjects": 8, "visits": [1, 8]},
        "metrics": {"peak": {"statistic": "max"}},
        "analyses": {"main": {"test": "ratio", "metrics": "peak", "reference": "low"}},
        "vary": {"regimens.high.amount": [200, 400]},
        "trials": 2,
    }
    assert list(pkvpc.trial(protocol, run).power["extrapolated"]) == [False, True]
    children = {"vary": {}, "population": {"covariates": {"WT": 60, "AGE": {"uniform": [2, 6]}}}}
    (found,) = pkvpc.trial(protocol | children, run).extrapolations
    assert str(found["low"]) == "age 2 to 6 years (observed: 20 to 53 years)"


def test_a_trial_is_compared_at_its_adapted_doses(run):
    protocol = {
        "regimens": {"a": {"amount": 100, "doses": 2, "every": 24}},
        "design": {"subjects": 8, "visits": [1, 25]},
        "adaptation": [{"at": 1, "below": 1000, "factor": 3}],
        "trials": 1,
    }
    assert "a dose of 300 mg" in str(pkvpc.trial(protocol, run).extrapolations[0]["a"])
