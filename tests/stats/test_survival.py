"""Kaplan-Meier curves and mean numbers of events, against SciPy and hand calculation."""

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from pkvpc.stats.events import Curves
from pkvpc.stats.survival import Histories, kaplan_meier, mean_events

# Three subjects: events at 1 and 3, followed to 5; none, to 2; an event at 4, to 6.
STUDY = Histories(np.array([5.0, 2, 6]), np.array([0, 0, 2]), np.array([1.0, 3, 4]))
ONE_STRATUM = pd.Categorical([""] * 3)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(1, 8), st.booleans()), min_size=1, max_size=30))
def test_the_curve_is_scipys_whatever_the_ties(records):
    time, event = (np.array(each) for each in zip(*records, strict=True))
    theirs = stats.ecdf(stats.CensoredData.right_censored(time, ~event)).sf
    times = np.arange(0, 9, 0.5)
    ours = kaplan_meier(time.astype(float), event).at(times)
    np.testing.assert_allclose(ours, theirs.evaluate(times), atol=1e-11)


def test_each_event_adds_one_over_the_number_still_followed():
    found = mean_events(STUDY.end, STUDY.time).at(np.array([0.0, 1, 3, 4]))
    np.testing.assert_allclose(found, np.cumsum([0, 1 / 3, 1 / 2, 1 / 2]))


def test_the_curve_of_the_second_event_is_of_those_who_had_a_first():
    rows = Curves(STUDY, ONE_STRATUM, numbers=2, ci=95).at_risk(np.array([0.0, 3, 4]))
    assert rows["n"].tolist() == [3, 1, 1, 2, 2, 1]
    np.testing.assert_allclose(rows["obs"], [1, 2 / 3, 0, 1, 1 / 2, 1 / 2])


def test_follow_up_ends_at_the_first_event_of_a_single_event_check():
    first = STUDY.to_first_event()
    assert (first.end.tolist(), first.time.tolist()) == ([1, 2, 4], [1, 4])


def test_only_censoring_is_marked_on_the_observed_curve():
    steps = Curves(STUDY, ONE_STRATUM, numbers=1, ci=95).observed_steps()
    assert steps.loc[steps["censored"], "x"].tolist() == [2]
