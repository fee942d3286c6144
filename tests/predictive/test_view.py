import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pkvpc.predictive.continuous.correction_form import inflates_error
from pkvpc.predictive.continuous.x_axis import (
    broken_at_gaps,
    joined,
    start_of,
    up_to_last_quantified,
    windows,
)
from pkvpc.predictive.continuous.y_axis import (
    fill_a_shared_axis,
    stratum_by_stratum,
    suits_log_best,
    view_of,
)


def bands_of(medians, spread=2.0):
    """Bands that agree with the observed percentiles, which lie a factor `spread` apart."""
    obs = np.outer(medians, [1 / spread, 1, spread]).ravel()
    place = np.repeat(np.arange(len(medians)), 3) + 1
    levels = {"obs": obs, "sim_lo": 0.8 * obs, "sim_mid": obs, "sim_hi": 1.2 * obs}
    stats = ["p5", "p50", "p95"] * len(medians)
    return pd.DataFrame({"stratum": "", "bin": place, "x": place, "stat": stats, **levels})


def view(bands, *, log_y):
    points = pd.DataFrame({"x": [1], "y": [3.0]})
    return view_of(bands, points, lloq=None, uloq=None, log_y=log_y, x_ends=(0, 9))


@pytest.mark.parametrize("log_y", [False, True])
def test_one_wild_band_is_cut_off_and_counted(log_y):
    bands = bands_of([10.0, 6, 4])
    tame = view(bands, log_y=log_y)
    bands.loc[8, "sim_hi"] = 1e9
    wild = view(bands, log_y=log_y)
    assert (tame.n_cut, wild.n_cut, wild.ends) == (0, 1, tame.ends)
    assert wild.notes(points=True) == ["Beyond the axes: part of 1 interval."]


def test_a_model_that_predicts_far_too_much_stays_in_view():
    bands = bands_of([10.0, 6, 4])
    bands[["sim_lo", "sim_mid", "sim_hi"]] *= 4
    assert view(bands, log_y=False).ends[1] > bands.loc[bands["stat"] == "p50", "sim_hi"].max()


@given(
    st.lists(st.floats(-1e4, 1e4).map(lambda y: round(y, 3)), min_size=1, max_size=6), st.booleans()
)
@settings(max_examples=25, deadline=None)
def test_an_observed_percentile_is_on_the_axis_or_counted(medians, log_y):
    bands = bands_of(medians)
    found = view(bands, log_y=log_y)
    assert (~bands["obs"].between(*found.ends)).sum() == found.n_lines_off


@pytest.mark.parametrize(
    ("medians", "expected"),
    [
        ([5, 10, 8, 6, 4], False),
        ([0.01, 10, 9, 8, 6], False),
        ([5, 10, 8, 6, 0.2], True),
        ([9, 0.3, 8, 9, 10], True),
        ([5, 10, 0.2, -1, -1], False),
    ],
    ids=["shallow", "lag time", "tail", "nadir", "negative"],
)
def test_a_log_axis_is_chosen_where_troughs_would_be_flat(medians, expected):
    assert suits_log_best(bands_of(medians)) == expected


def test_only_late_bins_of_censored_samples_are_left_undrawn():
    fractions = pd.DataFrame({"stratum": "", "bin": [1, 2, 3, 4], "n": 10, "obs": [1, 0, 0.7, 0.8]})
    assert up_to_last_quantified(bands_of([1] * 4), fractions).tolist() == [True] * 9 + [False] * 3


def test_no_line_joins_the_profiles_of_two_days():
    bands = pd.DataFrame({"stratum": "", "stat": "p50", "x": [1.0, 4, 24, 313, 316, 336]})
    assert joined(bands, by_profile=True).groupby("curve").size().tolist() == [3, 3]


def test_a_binless_curve_ends_at_a_gap_and_a_lone_visit_can_be_seen():
    knots = pd.DataFrame({"stratum": "", "stat": "p50", "x": [0.0, 4, 12, 24, 200]})
    curves = broken_at_gaps(knots).groupby("curve")["x"].agg(["min", "max"])
    assert curves.to_numpy().tolist() == [[0, 24], [198, 202]]


def test_a_sample_long_before_the_dose_does_not_stretch_the_x_axis():
    bands = bands_of([8, 6, 4, 2, 1])
    assert start_of(bands, pd.Series([-300, 0, 1, 5])) == 0


def test_a_band_that_correction_drives_far_below_zero_shows_an_inflated_error():
    uncorrected = bands_of([8, 6, 4, 2, 1])
    assert not inflates_error(uncorrected.assign(sim_lo=-1.0), uncorrected)
    assert inflates_error(uncorrected.assign(sim_lo=-17.0), uncorrected)


def test_a_stratum_that_a_shared_log_axis_would_flatten_gets_its_own():
    flat, steep = bands_of([10.0, 6, 4]), bands_of([10, 1e-2, 1e-4]).assign(stratum="steep")
    assert fill_a_shared_axis(pd.concat([flat, flat.assign(stratum="alike")]), log_y=True)
    assert not fill_a_shared_axis(pd.concat([flat, steep], ignore_index=True), log_y=True)
    both = stratum_by_stratum([view(each, log_y=True) for each in (flat, steep)], log_y=True)
    lowest = both.own_ends.groupby("stratum")["y"].min()
    assert 1 < lowest[""] < 2
    assert lowest["steep"] < 5e-5


def test_two_profiles_far_apart_get_a_panel_each():
    x = np.array([1, 4, 12, 24, 313, 316, 324, 336.0])
    bands = bands_of(np.ones(8)).assign(x=np.repeat(x, 3))
    assert windows(bands, pd.Series([0.5, *x, 150])) == [(0.5, 24), (313, 336)]
    assert windows(bands[:12], pd.Series(x[:4])) == []


def test_a_log_axis_gives_up_a_tail_far_below_any_assay_and_says_so():
    found = view(bands_of([10.0, 1, 1e-9]), log_y=True)
    assert np.log10(found.ends[1] / found.ends[0]) == pytest.approx(6, abs=0.1)
    assert "3 observed percentiles" in found.notes(points=False)[0]
