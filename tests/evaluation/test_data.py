import numpy as np
import pytest

import pkvpc
from pkvpc import sections
from pkvpc.blocks import Figure
from pkvpc.errors import SettingsError
from pkvpc.evaluation.covariates import count_categories, covariates, describe_continuous
from pkvpc.evaluation.data_overview import days_per_unit
from pkvpc.evaluation.disposition import disposition, inventory
from pkvpc.evaluation.goodness_of_fit import observations
from pkvpc.evaluation.individual_fits import pages, ranked_subjects, subject_titles
from pkvpc.evaluation.provenance import checksums
from pkvpc.run.data_only import load_data
from tests.made_run import CONTROL, data, kept, make_run


def observed(path, **settings):
    run = pkvpc.load(path, settings=settings)
    return [observations(run, endpoint) for endpoint in run.endpoints]


def test_disposition_follows_each_filter_in_order(tmp_path):
    steps = disposition(pkvpc.load(make_run(tmp_path))).set_index("step").drop(columns="part")
    assert steps.iloc[:4].fillna(0).to_numpy().tolist() == [
        [72, 12, 0],
        [6, 1, 1],
        [3, 3, 0],
        [63, 11, 0],
    ]
    assert steps.loc[["Dose records", "Observations analysed"], "records"].tolist() == [11, 52]


def test_inventory_by_dose_counts_the_dropped_blq_samples(tmp_path):
    run = pkvpc.load(make_run(tmp_path))
    rows = inventory(run, run.endpoints[0]).rows
    assert rows[["First dose", "subjects", "observations", "blq"]].to_numpy().tolist() == [
        ["100", 6, 28, 2],
        ["200", 5, 24, 1],
        ["Total", 11, 52, 3],
    ]
    assert rows["blq_percent"].tolist() == pytest.approx([200 / 30, 100 / 25, 300 / 55])


def test_samples_with_mdv_are_missing_and_a_lost_subjects_blq_samples_count(tmp_path):
    rows = data()
    rows.loc[[20, 26], ["MDV", "DV"]] = 1, 0
    rows.loc[rows["ID"] == 12, "BLQ"] = 1
    control = CONTROL.replace("ID.EQ.12,", "")
    run = pkvpc.load(make_run(tmp_path, control=control, rows=rows))
    total = inventory(run, run.endpoints[0]).rows.iloc[-1]
    assert total[["observations", "missing", "blq"]].tolist() == [50, 2, 8]


def test_covariates_count_each_subject_once_and_codes_as_missing(tmp_path):
    rows = data().astype({"AGE": object})
    rows.loc[rows["ID"] == 1, ["AGE", "SEX"]] = -99
    rows.loc[rows["ID"] == 2, "AGE"] = "."
    names = {"SEX": {"label": "Sex", "categories": {1: "Female", 0: "Male"}}}
    found = covariates(pkvpc.load(make_run(tmp_path, rows=rows), settings={"columns": names}))
    described = describe_continuous(found.continuous).set_index("covariate")
    assert described[["n", "missing"]].to_numpy().tolist() == [[11, 0], [9, 2]]
    assert described.at["AGE", "mean"] == np.mean([20 + (5 * n) % 12 * 3 for n in range(2, 11)])
    levels = count_categories(found.categorical)[["level", "n"]].to_numpy().tolist()
    assert levels == [["Female", 5], ["Male", 5], ["Missing", 1]]
    assert found.in_model == ("WT",)


def test_a_covariate_that_the_run_lacks_is_a_wrong_setting(tmp_path):
    with pytest.raises(SettingsError, match="Did you mean `WT`"):
        covariates(pkvpc.load(make_run(tmp_path), settings={"covariates": "WTT"}))


def test_iwres_is_computed_from_the_error_model(tmp_path):
    (found,) = observed(make_run(tmp_path))
    # The made-up DV is IPRED (1 + 0.2 CWRES), and SIGMA is 0.04.
    np.testing.assert_allclose(found.frame["IWRES"], found.frame["CWRES"], atol=2e-3)
    assert "WRES" not in found.frame


def test_a_tabled_iwres_gets_the_usual_sign_and_scale(tmp_path):
    control = CONTROL.replace("Y = IPRED", "IWRES = (IPRED - DV)/IPRED\nY = IPRED")
    rows = data().assign(IWRES=lambda rows: -0.2 * rows["CWRES"])
    columns = "ID TIME IPRED CWRES IWRES"
    control = control.replace("ID TIME IPRED CWRES", columns)
    (found,) = observed(make_run(tmp_path, control=control, rows=rows, sdtab=columns))
    np.testing.assert_allclose(found.frame["IWRES"], found.frame["CWRES"], atol=1e-3)
    assert "sign reversed" in found.origins["IWRES"]


def test_wres_is_never_passed_off_as_cwres(tmp_path):
    control = CONTROL.replace("IPRED CWRES", "IPRED")
    (found,) = observed(path := make_run(tmp_path, control=control, sdtab="ID TIME IPRED"))
    run = pkvpc.load(path)
    assert "recomputed" in found.origins["CWRES"]
    assert not np.allclose(found.frame["CWRES"], run.records.loc[found.frame.index, "WRES"])


def test_log_scale_data_come_back_in_concentration_units(tmp_path):
    control = CONTROL.replace("Y = IPRED*(1 + EPS(1))", "Y = LOG(IPRED) + EPS(1)")
    linear = data()
    rows = linear.assign(DV=np.log(linear["DV"].clip(1e-9)).round(6), PRED=np.log(linear["PRED"]))
    (found,) = observed(make_run(tmp_path, control=control, rows=rows))
    names, expected = ["DV", "PRED", "IPRED"], kept(linear).query("MDV == 0")
    np.testing.assert_allclose(found.frame[names], expected[names], rtol=1e-3)


def test_fo_without_posthoc_has_no_individual_predictions(tmp_path):
    control = CONTROL.replace("METHOD=1 INTERACTION", "METHOD=0")
    (found,) = observed(make_run(tmp_path, control=control, method="First Order"))
    assert not {"IPRED", "IWRES"} & set(found.frame)


def test_censored_records_stay_out_of_the_plots(tmp_path):
    m3 = (
        "IF (M3.EQ.0) THEN\nF_FLAG=0\nY = IPRED*(1 + EPS(1))\nELSE\nF_FLAG=1\n"
        "Y = PHI((0.5 - IPRED)/(IPRED*SQRT(SIGMA(1,1))))\nENDIF"
    )
    control = CONTROL.replace("Y = IPRED*(1 + EPS(1))", m3).replace("SEX BLQ", "SEX BLQ M3")
    rows = data().assign(M3=lambda rows: ((rows["ID"] == 5) & (rows["TIME"] == 24)).astype(int))
    rows.loc[rows["ID"] == 5, "CWRES"] = 0
    (found,) = observed(make_run(tmp_path, control=control, rows=rows))
    assert (len(found.frame), found.endpoint.lloq) == (51, 0.5)
    assert found.frame["CWRES"].isna().sum() == 4
    assert "1 subject" in found.zeroed


def test_endpoints_are_never_pooled(tmp_path):
    settings = {"endpoint_column": "sex", "endpoints": {1: {"label": "Effect", "unit": "%"}}}
    first, second = observed(make_run(tmp_path), **settings)
    assert (len(first.frame), len(second.frame)) == (27, 25)
    assert (first.endpoint.axis_label, second.endpoint.axis_label) == ("DV, SEX 0", "Effect (%)")


@pytest.mark.parametrize(
    "settings", [{"endpoint_column": "SEX", "dv.lloq": 1}, {"endpoints.7.unit": "mg"}]
)
def test_endpoint_settings_that_fit_nothing_are_refused(tmp_path, settings):
    with pytest.raises(SettingsError, match="fit none"):
        observed(make_run(tmp_path), **settings)


def test_the_logarithm_of_f_plus_one_is_not_back_transformed(tmp_path):
    control = CONTROL.replace("Y = IPRED*(1 + EPS(1))", "Y = LOG(IPRED + 1) + EPS(1)")
    assert observed(make_run(tmp_path, control=control))[0].endpoint.log_base is None


def test_a_flag_that_the_model_uses_is_a_covariate_whatever_its_name_or_coding(tmp_path):
    control = CONTROL.replace(" SEX ", " TYPE ").replace("V = THETA(2)", "V = (1+TYPE)*THETA(2)")
    rows = data().assign(TYPE=lambda rows: rows["SEX"].map({0: ".", 1: "1"}))
    found = covariates(pkvpc.load(make_run(tmp_path, control=control, rows=rows)))
    assert found.categorical["TYPE"].value_counts().to_dict() == {"0": 6, "1": 5}


def test_an_observation_that_both_log_panels_hide_is_counted_once(tmp_path):
    rows = data()
    rows.loc[[7, 8], "DV"] = 0.0
    blocks = sections.predictions(pkvpc.load(make_run(tmp_path, rows=rows)))
    notes = {block.name: block.note for block in blocks if isinstance(block, Figure)}
    assert "Values of zero or less (2) are not shown" in notes["predictions-log"]
    assert "zero or less" not in notes["predictions"]


def test_subjects_are_ranked_and_paged(tmp_path):
    (found,) = observed(make_run(tmp_path))
    rows = kept(data()).query("MDV == 0")
    order = (rows["CWRES"] ** 2).groupby(rows["ID"]).mean().sort_values().index
    ranked = ranked_subjects(found, residual="CWRES", each=3)
    assert ranked["best"].tolist() == [f"ID {n}" for n in order[:3]]
    assert ranked["worst"].tolist() == [f"ID {n}" for n in order[-3:]]
    many = subject_titles(found).repeat(40)
    assert [sum(map(len, pages(many, everyone=flag, per_page=12))) for flag in (False, True)] == [
        300,
        440,
    ]


def test_provenance_has_checksums_and_no_distant_folders(tmp_path):
    base, far = tmp_path / "a/b/c/d/e/run", tmp_path / "someone" / "far.csv"
    for path in (base.parent / "data.csv", far):
        path.parent.mkdir(parents=True)
        path.write_bytes(b"abc")
    files = checksums([base.parent / "data.csv", far], base=base)
    assert files["file"].tolist() == ["../data.csv", "…/far.csv"]
    assert files.at[0, "sha256"].startswith("ba7816bf8f01cfea")  # FIPS 180-2's example


@pytest.mark.parametrize(
    ("unit", "days"),
    [("h", 1 / 24), ("s", 1 / 86400), ("Days after dose", 1), ("w", 7), ("months", 365.25 / 12)],
)
def test_study_days_follow_the_declared_unit_of_time(tmp_path, unit, days):
    data().to_csv(tmp_path / "data.csv", index=False)
    run = load_data(tmp_path / "data.csv", settings={"columns": {"TIME": {"unit": unit}}})
    assert days_per_unit(run) == pytest.approx(days)
