import numpy as np
import pandas as pd
import pytest

from pkvpc.predictive.defaults import given_baselines, time_axes, with_pooled_doses
from pkvpc.predictive.study import ObservedStudy
from pkvpc.settings.schema import Settings

PROFILE = np.array([1.0, 2, 4, 8, 24])


@pytest.mark.parametrize(
    ("time", "tad", "expected"),
    [
        (PROFILE, PROFILE, ["TIME"]),
        (PROFILE + 312, PROFILE, ["TAD"]),
        ([*PROFILE, *PROFILE + 312], [*PROFILE, *PROFILE], ["TAD", "TIME"]),
        ([24.0, 168, 336, 504], [24.0, 23, 25, 24], ["TIME"]),
        ([*PROFILE, *PROFILE + 312], [*PROFILE * np.nan, *PROFILE], ["TIME"]),
        ([*range(1, 300, 10), 500.0], [*[1.0, 6, 11] * 10, 200], ["TIME", "TAD"]),
    ],
    ids=["single dose", "one late profile", "two profiles", "troughs", "placebo", "a straggler"],
)
def test_the_x_axis_follows_the_design(time, tad, expected):
    records = pd.DataFrame({"TIME": time, "TAD": tad})
    study = ObservedStudy(
        records, endpoints=(), replicates=None, origin="", settings=Settings(), inputs=()
    )
    assert time_axes(study, np.arange(len(records))) == expected


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ([10, 60, 60], ["0", "1", "2"]),
        ([10, 30, 30, 90, 20], ["0", "1 to 2", "3 to 4"]),
        ([0, 60, 60, *[99] * 5], ["0", "1 to 2", "3", "4", "5", "6", "7"]),
    ],
)
def test_neighbouring_doses_are_pooled_and_placebo_is_not(sizes, expected):
    doses = pd.DataFrame({"Dose (mg)": pd.Categorical([str(n) for n in range(len(sizes))])})
    records = pd.DataFrame({"subject": np.repeat(doses.index, sizes), "MDV": 0})
    assert with_pooled_doses(doses, records)["Dose (mg)"].unique().tolist() == expected


def test_a_response_that_is_sampled_after_a_course_of_doses_is_shown_against_time():
    doses = pd.DataFrame({"TIME": np.arange(5) * 24.0, "AMT": 1.0, "EVID": 1, "TAD": 0.0})
    time = np.array([12.0, 60, 168, 240, 336, 504, 672])
    samples = pd.DataFrame({"TIME": time, "AMT": 0.0, "EVID": 0, "TAD": [12, 12, *time[2:] - 96]})
    records = pd.concat([doses, samples]).sort_values("TIME", ignore_index=True).assign(subject=1)
    study = ObservedStudy(
        records, endpoints=(), replicates=None, origin="", settings=Settings(), inputs=()
    )
    assert time_axes(study, np.flatnonzero(records["EVID"] == 0)) == ["TIME"]


@pytest.mark.parametrize(("first_pred", "expected"), [(1.0, [True, False] * 12), (1.01, None)])
def test_baselines_that_the_model_takes_from_dv_are_marked(first_pred, expected):
    dv = np.arange(1.0, 25)
    pred = dv * np.tile([first_pred, 1.2], 12)
    records = pd.DataFrame({"subject": np.repeat(range(12), 2), "DV": dv, "PRED": pred})
    study = ObservedStudy(
        records, endpoints=(), replicates=None, origin="", settings=Settings(), inputs=()
    )
    found = given_baselines(study, np.arange(24))
    assert (found if found is None else found.tolist()) == expected
