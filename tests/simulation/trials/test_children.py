"""Children from a growth reference, against the percentiles that CDC publishes."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pkvpc
from pkvpc.settings.trial import Trial
from pkvpc.simulation.trials.lms_tables import LmsTable
from pkvpc.simulation.trials.population import population
from pkvpc.simulation.trials.protocol import read_protocol
from tests.made_run import make_run

SEX = {"SEX": {"male": 1, "female": 0}}
# The columns P5, P50 and P95 of CDC's files, by age in months: boys, then girls.
WEIGHTS = {
    6.5: [(6.745993, 8.162951, 9.885436), (6.130641, 7.454854, 8.951544)],
    24.5: [(10.700513, 12.741544, 15.276296), (10.274829, 12.134555, 14.676586)],
    72.5: [(16.937039, 20.777696, 27.033076), (16.436080, 20.336360, 27.392742)],
    144.5: [(30.551616, 40.674437, 59.303566), (31.150939, 41.827980, 61.627010)],
    204.5: [(50.809711, 64.699614, 88.795279), (44.435503, 55.182168, 79.515063)],
}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return make_run(tmp_path_factory.mktemp("run"))


@pytest.fixture(scope="module")
def run(path):
    return pkvpc.load(path)


def drawn(run, growth, needed=("WT",), n=2000, **keys):
    people = {"growth": {"ages": [2, 12], "weight": "WT"} | growth, **keys}
    trial = {"population": people, "regimens": {"a": {}}, "design": {"subjects": 2}}
    pool, _ = population(run, read_protocol(Trial, trial, {}), needed)
    return pool.draw(n, np.random.default_rng(1))


@pytest.mark.parametrize("months", WEIGHTS)
def test_drawn_children_have_the_references_percentiles_of_weight(run, months):
    ages = [f"{months - 0.01} months", f"{months + 0.01} months"]
    people = drawn(run, {"ages": ages, "sex": SEX}, n=200_000)
    for code, expected in zip((1, 0), WEIGHTS[months], strict=True):
        found = np.percentile(people["WT"][people["SEX"] == code], [5, 50, 95])
        assert found == pytest.approx(expected, rel=0.005)


def test_height_goes_with_weight_and_other_covariates_with_size(run):
    covariates = {"AGE": {"value": 100, "per": {"BSA": 1.73}}, "BSA": {"mosteller": ["WT", "HT"]}}
    growth = {"ages": ["72.49 months", "72.51 months"], "height": "HT", "girls": 0}
    people = drawn(run, growth, n=50_000, covariates=covariates)
    assert np.percentile(people["HT"], [5, 50, 95]) == pytest.approx(
        [107.31, 115.66, 123.93], 0.002
    )
    ranks = [people[name].argsort().argsort() for name in ("WT", "HT")]
    assert np.corrcoef(ranks)[0, 1] == pytest.approx(6 / np.pi * np.arcsin(0.35), abs=0.01)
    assert people["AGE"] == pytest.approx(100 * np.sqrt(people["WT"] * people["HT"]) / 60 / 1.73)


def test_each_item_gets_its_own_unit_and_coding(path):
    columns = {"AGE": {"unit": "yr"}, "SEX": {"categories": {0: "Men", 1: "Women"}}}
    run = pkvpc.load(path, settings={"columns": columns})
    growth = {"ages": ["0 days", "6 months"], "age": {"AGE": None, "PNA": "days"}, "sex": "SEX"}
    growth |= {"postmenstrual_age": {"PMA": "weeks"}, "weight": {"WT": "kg", "BW": "g"}, "girls": 1}
    people = drawn(run, growth)
    assert people["AGE"].max() == pytest.approx(0.5, abs=0.002)
    assert people["PNA"] == pytest.approx(365.25 * people["AGE"])
    assert people["PMA"] == pytest.approx(40 + people["PNA"] / 7)
    assert people["BW"] == pytest.approx(1000 * people["WT"])
    assert set(people["SEX"]) == {1}
    with pytest.raises(pkvpc.PkvpcError, match="disagrees with the run's settings"):
        drawn(run, {"sex": SEX})
    with pytest.raises(pkvpc.PkvpcError, match="settings have it in yr"):
        drawn(run, {"age": {"AGE": "months"}})


@pytest.mark.parametrize(
    ("growth", "message"),
    [
        ({}, "lacks AGE, which the model needs, and `growth` does not give"),
        ({"age": "AGE"}, "does not tell the unit of AGE"),
        ({"age": {"AGE": "months"}}, "has AGE in months, but the run's median is"),
        ({"sex": "SEX"}, "does not tell how SEX is coded"),
        ({"sex": {"SEX": {"male": 1, "female": 2}}}, "does not have the run's codes of SEX"),
        ({"ages": [2, 30]}, "go beyond the reference of weight, from 0 to 20 years"),
        ({"ages": [6, "24 months"]}, "lowest and the highest age"),
        ({"ages": [1, "24 months"]}, "each of the two ages its unit"),
    ],
)
def test_nothing_is_guessed_or_taken_from_adults(run, growth, message):
    with pytest.raises(pkvpc.PkvpcError, match=message):
        drawn(run, growth, needed=("WT", "AGE"))


def median_weights(run, files):
    people = drawn(run, {"ages": [2.99, 3.01], "sex": SEX, "weight_for_age": files}, n=20_000)
    return [np.median(people["WT"][people["SEX"] == code]) for code in (1, 0)]


def test_files_are_read_as_cdc_and_who_publish_them(run, tmp_path):
    head = "Sex,Agemos,L,M,S,P3\r\n"
    cdc = f"\ufeff{head}1,24,-1,12,0.1,9\r\n1,48,-1,18,0.1,9\r\n"
    cdc += f"{head}2,24,0,11,0.1,9\r\n2,48,0,15,0.1,9\r\n"
    (tmp_path / "cdc.csv").write_bytes(cdc.encode())
    assert median_weights(run, tmp_path / "cdc.csv") == pytest.approx([15, 13], rel=0.005)
    (tmp_path / "boys.txt").write_text("Day\tL\tM\tS\n730.5\t0.1\t12\t0.1\n1461\t0.1\t18\t0.1\n")
    (tmp_path / "girls.csv").write_text("Month;L;M;S\n24;0,1;11;0,1\n48;0,1;15;0,1\n")
    who = {"boys": tmp_path / "boys.txt", "girls": tmp_path / "girls.csv"}
    assert median_weights(run, who) == pytest.approx([15, 13], rel=0.005)
    with pytest.raises(pkvpc.PkvpcError, match="The header has no SEX"):
        median_weights(run, who["boys"])
    rows = "sex age l m s\n1 730 1 12 .1\n1 1461 1 18 .1\n2 730 1 11 .1\n2 1461 1 15 .1\n"
    (file := tmp_path / "weianthro.txt").write_text(rows.replace(" ", "\t"))
    assert median_weights(run, {"both": file, "age_in": "days"}) == pytest.approx([15, 13], 0.005)
    with pytest.raises(pkvpc.PkvpcError, match="does not tell its unit"):
        median_weights(run, file)
    with pytest.raises(pkvpc.PkvpcError, match="which is no child's weight"):
        median_weights(run, {"both": file, "age_in": "weeks"})
    file.write_text("Sex,Month,L,M,S\n1,24,0.1,12,0.1\n2,24,0.1,,0.1\n")
    with pytest.raises(pkvpc.PkvpcError, match="line 3: M has no value"):
        median_weights(run, file)


@settings(max_examples=40, deadline=None)
@given(st.floats(-2, 2).filter(lambda x: abs(x) > 0.01), st.floats(0.02, 0.16), st.floats(-3, 3))
def test_a_measurement_has_the_z_score_that_it_was_drawn_with(power, spread, z):
    rows = np.array([[0, power, 10, spread], [1, power, 10, spread]])
    weight = LmsTable(rows, rows).at(np.array(0.5), np.array(True), z)
    assert ((weight / 10) ** power - 1) / (power * spread) == pytest.approx(z, abs=1e-9)
