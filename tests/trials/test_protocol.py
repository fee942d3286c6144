"""What a trial file may not say, and how a run's own data fill in the rest."""

import math

import numpy as np
import pytest

import pkvpc
from pkvpc.errors import SettingsError
from tests.made_run import CONTROL, data, make_run
from tests.trials.studies import bolus, crossover, model

TEST = {"test": "difference", "metrics": "auc", "reference": "R"}


@pytest.mark.parametrize(
    ("protocol", "message"),
    [
        (bolus(items={"FORM": 0}), "`population.covariates` lacks WT, which the model needs"),
        (bolus(items={"WT": 70, "FROM": 0}), "`items` names FROM.*Did you mean `FORM`"),
        (bolus(regimens={"a": {"amount": 1, "compartment": 3}}), "a.compartment` names 3"),
        (bolus(regimens={"a": {"amount": 1, "per": "BSA"}}), "a.per` names BSA"),
        (bolus(regimens={"a": {"amont": 1}}), "no setting `regimens.a.amont`.*`amount`"),
        (bolus(regimens={"a": {"amount": 1, "every": 24}}), "a.doses` is missing"),
        (bolus(regimens={"a": {"also": [{"stat": 1}]}}), "Did you mean `start`"),
        (bolus(regimens={"a": {"doses": 3, "every": 2, "cycles": 2, "cycle_length": 4}}), "cycles"),
        (bolus(regimens={"a": {"set": {"TIME": 1}}}), "has TIME, which pkvpc writes"),
        (bolus(population={"covariates": {"SEX": 1}, "include": "SEX = 0"}), "nobody meets: SEX=0"),
        (bolus(population={"include": "AGE > 18"}), "`population.include` names AGE"),
        (bolus(population={"include": "__import__('os')"}), "`population.include` cannot be"),
        (bolus(population={"covariates": {"SEX": {"normel": [0, 1]}}}), "Did you mean `normal`"),
        (bolus(parameters={"THETA9": 1}), "`parameters` names THETA9"),
        (bolus(measures={"c": {"variable": "CONC"}}), "c.variable` names CONC"),
        (bolus(metrics={"m": {"statistic": "value", "at": 2}}), "m.at` has 2, with no sample"),
        (bolus(design={"visits": [1]}), "`design.subjects` is missing"),
        (bolus(design={"subjects": 4}), "times` is missing"),
        (bolus(design={"subjects": 4, "arms": {"x": "b"}}), "arms.x` names b"),
        (
            bolus(design={"subjects": 2, "visits": 1, "occasions": [0, 2, 4]}),
            "knows 2 values of OCC",
        ),
        (bolus(vary={"design.subject": [2, 4]}), "no setting `design.subject`"),
        (crossover(analyses={"x": TEST | {"metrics": "cmax"}}), "x.metrics` names cmax"),
        (crossover(analyses={"x": TEST | {"widen": "auc"}}), "x.widen` does not apply"),
    ],
)
def test_mistakes_are_refused_by_their_key(tmp_path, protocol, message):
    with pytest.raises(SettingsError, match=message):
        pkvpc.trial(protocol, model(tmp_path))


def test_a_mistake_in_a_file_names_its_line(tmp_path):
    model(tmp_path)
    lines = ["run: model.mod", "items: {WT: 70, FORM: 0}", "design: {subjects: 2, visits: 1}"]
    lines += ["regimens:", "  a:", "    compartment: gut"]
    (tmp_path / "t.yml").write_text("\n".join(lines))
    with pytest.raises(SettingsError, match=r"t\.yml, line 6: .*CENTRAL"):
        pkvpc.trial(tmp_path / "t.yml")


def with_item(tmp_path, name, values):
    """The made run, with a data item that its volume is multiplied by 0 + 1 times."""
    control = CONTROL.replace("AGE SEX", f"{name} SEX").replace("S1 = V", f"S1 = V + 0*{name}")
    rows = data()
    return make_run(tmp_path, control=control, rows=rows.assign(**{name: values(rows)}))


STUDY = {"regimens": {"a": {"amount": 30}}, "design": {"subjects": 50, "visits": 1}, "trials": 1}


def test_the_runs_subjects_are_resampled(tmp_path):
    protocol = STUDY | {"population": {"include": ["WT < 80", "SEX.EQ.1"]}}
    found = pkvpc.trial(protocol, make_run(tmp_path)).example
    own = data().query("WT < 80 and SEX == 1 and ID < 12")
    assert set(found["WT"]) == set(own["WT"])


def test_a_column_that_repeats_the_dose_follows_the_new_one(tmp_path):
    run = with_item(tmp_path, "DOSE", lambda rows: rows.groupby("ID")["AMT"].transform("max"))
    assert pkvpc.trial(STUDY, run).planned[0].plan.coding.roles == {"DOSE": "dose"}


@pytest.mark.parametrize(
    ("name", "values", "cause"),
    [
        ("DOSE", lambda rows: 0.1 + rows["ID"] % 2 / 10, "it may follow the treatment"),
        ("GRP", lambda rows: rows["ID"] % 2, "it goes with the dose"),
        ("PDV", lambda rows: rows["DV"].shift(fill_value=0), "it changes within subjects"),
    ],
)
def test_an_item_that_may_not_be_a_covariate_is_not_resampled(tmp_path, name, values, cause):
    run = with_item(tmp_path, name, values)
    with pytest.raises(SettingsError, match=f"`items` lacks {name}.*{cause}"):
        pkvpc.trial(STUDY, run)
    assert len(pkvpc.trial(STUDY | {"items": {name: 1}}, run).example) == 50


def test_a_file_gives_the_covariates(tmp_path):
    (tmp_path / "people.csv").write_text("id;wt\n1;51,5\n1;60\n2;-99\n3;90\n")
    protocol = STUDY | {"population": {"file": tmp_path / "people.csv"}}
    result = pkvpc.trial(protocol, make_run(tmp_path / "run"))
    assert set(result.example["WT"]) == {51.5, 90}
    assert "leaves out 1 with a missing value" in result.planned[0].population


def test_each_trial_can_have_parameters_of_its_own(tmp_path):
    protocol = {
        "regimens": {"a": {"amount": 40}},
        "design": {"subjects": 2, "visits": 1e-9},
        "parameters": {"OMEGA(2,2)": 0, "SIGMA(1,1)": 0},
        "metrics": {"c0": {"statistic": "value"}},
        "uncertainty": True,
        "trials": 200,
    }
    volumes = 40 / pkvpc.trial(protocol, make_run(tmp_path), jobs=1).trials["estimate"]
    assert (volumes.mean(), volumes.std()) == pytest.approx((40, 2), abs=0.4)


def test_scenarios_have_their_analytic_exposures_and_targets(tmp_path):
    protocol = {
        "items": {"WT": 70},
        "regimens": {
            "daily": {"amount": 100, "every": 24, "doses": 20},
            "twice": {"amount": 50, "every": 12, "doses": 40},
        },
        "metrics": {"high": {"statistic": "area", "above": 40}},
        "subjects": 3000,
        "draws": 0,
    }
    result = pkvpc.scenarios(protocol, make_run(tmp_path))
    assert result.window == (456, 480)
    areas = result.subjects.pivot(index="ID", columns="regimen", values="area of DV")
    assert np.quantile(abs(areas["daily"] / areas["twice"] - 1), 0.95) < 0.003
    row = result.exposures.set_index(["metric", "regimen"]).loc["area of DV", "daily"]
    typical = 100 / math.exp(1.2)
    expected = [typical * math.exp(z * 0.3) for z in (-1.645, 0, 1.645)]
    assert row[["p5", "median", "p95"]].tolist() == pytest.approx(expected, rel=0.03)
    share = 0.5 * math.erfc(math.log(40 / typical) / 0.3 / math.sqrt(2))
    assert result.targets["share"].tolist() == pytest.approx([share] * 2, abs=0.02)
    pred = result.profiles.query("level == 'PRED' and regimen == 'daily' and time == 24")
    assert pred["median"].item() == pytest.approx(2.5 * math.exp(-math.exp(1.2) / 40 * 24))


def test_a_scenarios_interval_is_that_of_the_estimates(tmp_path):
    protocol = {"items": {"WT": 70}, "regimens": {"a": {"amount": 100, "every": 24, "doses": 20}}}
    result = pkvpc.scenarios(protocol | {"subjects": 40, "draws": 400}, make_run(tmp_path))
    row = result.exposures.iloc[0]
    assert math.log(row["upper"] / row["lower"]) == pytest.approx(2 * 1.645 * 0.1, rel=0.12)
