"""The report on a data set before any model."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pkvpc
from pkvpc.blocks import Figure, Notice, Table
from pkvpc.errors import InputError, SettingsError
from pkvpc.opening import open_data
from pkvpc.rendering import kernel
from pkvpc.reporting.report import default_template
from pkvpc.resources import EXAMPLES
from pkvpc.sections import data_review
from pkvpc.stats.random_curves import fit_random_curves
from tests.documents import lacking, text_of
from tests.made_run import make_run
from tests.made_studies import Design, study, write
from tests.rendering.identified import identified
from tests.shared import CORPUS, corpus_runs


@pytest.fixture(autouse=True)
def _no_document(monkeypatch):
    monkeypatch.setattr(kernel, "settings", None)


def named(blocks):
    assert not [block for block in blocks if isinstance(block, Notice)]
    return {block.name: block for block in blocks if isinstance(block, Figure | Table)}


@pytest.fixture(scope="module")
def source():
    return study(Design(n=24, power=1.4, lloq=300, doses=(25, 50, 100)), seed=5)


@pytest.fixture(scope="module")
def review(source, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kernel, "settings", None)
        return open_data(write(source, tmp_path_factory.mktemp("data") / "study.csv"))


def test_samples_are_counted_by_study_dose_and_day(review, source):
    rows = named(data_review.samples(review))["samples-by-day"].data
    taken = source[source["EVID"] == 0]
    day = np.where(
        taken["TIME"] == 0, "Pre-dose", (taken["TIME"] // 24 + 1).astype(int).astype(str)
    )
    expected = taken.groupby(["STUDY", "DOSE", day])["BLQ"].agg(["size", "sum"])
    assert {tuple(map(str, row[:3])): list(row[4:]) for row in rows.to_numpy()} == {
        tuple(map(str, key)): counts.tolist() for key, counts in expected.iterrows()
    }


def test_means_are_at_nominal_times_with_blq_as_zero(review, source):
    figures = named(data_review.mean_profiles(review))
    values = source.query("STUDY == 2 and DOSE == 50 and NTIM == 4")["DV"].fillna(0)
    for name, divisor in (("mean-profiles", 1), ("mean-profiles-normalised-log", 50)):
        point = figures[name].data.query("panel == 'Study: 2' and group == '50' and x == 4")
        expected = np.array([values.mean(), values.mean() + values.sem()]) / divisor
        np.testing.assert_allclose(point[["mean", "upper"]].iloc[0], expected, rtol=1e-5)


def test_the_power_model_is_the_regression_of_the_observed_peaks(review, source):
    blocks = named(data_review.dose_proportionality(review))
    ids = (
        blocks["dose-proportionality"].data.query("panel == 'Cmax, single dose'")["ID"].astype(int)
    )
    peaks = source[source["ID"].isin(ids)].groupby("ID")[["DOSE", "DV"]].max()
    line = stats.linregress(np.log(peaks["DOSE"]), np.log(peaks["DV"]))
    lower = line.slope - stats.t.ppf(0.95, len(peaks) - 2) * line.stderr
    fit = blocks["power-model"].data.iloc[0]
    assert len(peaks) > 18
    assert [fit["slope"], fit["lower"]] == pytest.approx([line.slope, lower], rel=1e-4)
    assert fit["most"] == pytest.approx(1 + np.log(1.25) / np.log(4))
    assert blocks["power-model"].cells["Result"].iloc[0] == "More than proportional"


def test_nominal_times_are_found_and_figures_say_whose_each_point_is(review, source):
    blocks = named(
        [
            *data_review.sampling_times(review),
            *data_review.dosing(review),
            *data_review.individual_profiles(review),
        ]
    )
    points = blocks["sample-times"].data[["ID", "nominal", "actual"]].astype(float)
    np.testing.assert_allclose(points, source.query("EVID == 0")[["ID", "NTIM", "TIME"]])
    assert all("ID" in block.data for block in blocks.values() if block.subject_level)


def test_points_have_the_files_own_ids_and_doses(source, tmp_path):
    frame = source.assign(ID="S-" + source["ID"].astype(str))
    review = open_data(write(frame, tmp_path / "study.csv"))
    figures = named([*data_review.covariates(review), *data_review.dosing(review)])
    first = frame.groupby("ID").first()
    weights = [point for point in identified(figures["covariate-pairs"]) if "WT" in point]
    assert {point["ID"]: float(point["WT"]) for point in weights} == first["WT"].to_dict()
    events = identified(figures["dosing-histories"])
    assert {key for point in events for key in point} == {"ID", "Time", "Dose"}
    doses = {point["ID"]: float(point["Dose"]) for point in events if "Dose" in point}
    assert doses == first["DOSE"].to_dict()


def test_two_subjects_with_one_id_are_told_apart(source, tmp_path):
    ids = source["ID"].unique()
    frame = source.assign(ID=source["ID"].replace(ids[-1], ids[0]))
    review = open_data(write(frame, tmp_path / "study.csv"))
    figures = named([*data_review.sampling_times(review), *data_review.individual_profiles(review)])
    names = {f"{ids[0]}, no. 1", f"{ids[0]}, no. {len(ids)}"}
    assert names <= {point["ID"] for point in identified(figures["sample-times"])}
    assert {f"ID {name}" for name in names} <= {*figures["subject-profiles-1"].plot.data["panel"]}


def test_blq_samples_that_a_filter_removes_are_counted_too(source, review, tmp_path):
    write(source, tmp_path / "study.csv")
    (tmp_path / "run1.mod").write_text(
        f"$PROBLEM\n$INPUT {' '.join(source)}\n$DATA study.csv IGNORE=@ IGNORE=(BLQ.EQ.1)\n"
        "$SUBROUTINES ADVAN2\n"  # and no code yet
    )
    own, whole = (
        named(data_review.samples(each))["samples-by-day"].data
        for each in (open_data(tmp_path / "run1.mod"), review)
    )
    pd.testing.assert_frame_equal(own, whole)


def test_a_value_is_predicted_as_by_a_fit_of_its_unit_without_it():
    rng = np.random.default_rng(1)
    unit, x = np.repeat(np.arange(400), 6), np.tile(np.linspace(0, 1, 6), 400)
    y = rng.normal(0, 0.5, 400)[unit] + rng.normal(0, 0.3, 400)[unit] * x + rng.normal(0, 0.1, 2400)
    shapes, every = np.column_stack([np.ones(2400), x]), np.ones(2400, bool)
    fit = fit_random_curves(y, shapes, unit, used=every, usual=every)
    # The conditional normal distribution of the third value, at the true variances.
    v = shapes[:6] @ np.diag([0.25, 0.09]) @ shapes[:6].T + 0.01 * np.eye(6)
    precision = np.linalg.inv(v)[2]
    np.testing.assert_allclose(
        fit.left_out[2::6], y.reshape(-1, 6) @ precision / precision[2], atol=0.01
    )
    assert fit.sd[2] == pytest.approx(precision[2] ** -0.5, rel=0.05)


def test_the_template_is_the_default_until_there_is_a_fit(tmp_path):
    make_run(tmp_path)
    assert default_template([tmp_path]) == "evaluation"
    assert default_template([EXAMPLES / "oral_study/source.csv"]) == "data"
    assert default_template([EXAMPLES / "oral_study/run1.mod"]) == "data"
    assert default_template([EXAMPLES / "bioequivalence/run1.mod"]) == "evaluation"  # no estimation


def test_what_cannot_be_reported_is_refused_with_its_cause(tmp_path):
    (file := tmp_path / "study.csv").write_text("ID,TIME,CP\n1,0,3\n")
    with pytest.raises(InputError, match=r"no column DV.*items=DV=COLUMN"):
        pkvpc.check_data(file)
    with pytest.raises(SettingsError, match="Did you mean `CP`"):
        pkvpc.check_data(file, items="DV=CPP")
    with pytest.raises(SettingsError, match="table of data, not a run"):
        pkvpc.report(file, template="evaluation")


@pytest.mark.sweep
@pytest.mark.parametrize("subject_level", [True, False])
def test_the_report_of_a_csv_file_has_its_findings(source, tmp_path, subject_level):
    frame = source.assign(ID=source["ID"] + 987_000)
    frame.loc[frame["ID"] == 987_105, "WT"] = -70
    settings, folder = {"subject_level": subject_level}, tmp_path / "out"
    (page,) = pkvpc.report(write(frame, tmp_path / "study.csv"), output=folder, settings=settings)
    assert page.name == "study-data.html"
    assert ('id="pk-points"' in page.read_text("utf-8")) == subject_level
    assert json.loads((folder / "results.json").read_bytes())["findings"]["covariate-value"] == 1
    if subject_level:
        assert pd.read_csv(folder / "tables/data-findings.csv")[
            ["ID", "line"]
        ].to_numpy().tolist() == [[987_105, 46]]
        assert lacking(page, ["WT is -70, which is not possible."]) == []
    else:
        assert "9871" not in text_of(page).split("Provenance")[0] + "".join(
            path.read_text() for path in folder.glob("[tf]*/*.csv") if path.stem != "inputs"
        )


@pytest.mark.sweep
@corpus_runs(lambda row: row["has_data"] == "yes")
def test_every_section_is_made_for_real_data(row):
    review = open_data(CORPUS / row["run"])
    sections = (getattr(data_review, name) for name in data_review.__all__ if name != "title_page")
    tables = {
        block.name for section in sections for block in section(review) if isinstance(block, Table)
    }
    assert {"data-findings", "disposition", "columns"} <= tables
