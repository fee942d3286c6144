"""The first maintenance regimen is the protocol's, whatever befell a subject afterwards."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pkvpc.run.maintenance_regimens import maintenance_regimens
from tests.response.studies import daily, records

N = 12


def regimens(histories, *, steady=False, study=()):
    data = records(histories)
    data = data.assign(subject=data["ID"], EVID=data["MDV"], SS=steady * (data["II"] > 0))
    found = maintenance_regimens(data, pd.Series(study, range(1, len(study) + 1), dtype=float))
    return found[["amount", "interval"]].to_numpy()


PROTOCOLS = {
    "daily": (daily(100), (100, 24)),
    "loading dose": ([(0, 300), *daily(100, start=24)], (100, 24)),
    "two loading doses": ([(0, 400), (12, 400), *daily(200, every=12, start=24)], (200, 12)),
    "weekly loading": (
        [*daily(300, 4, every=168), *daily(300, 6, every=672, start=672)],
        (300, 672),
    ),
    "titration": ([*daily(25, 7), *daily(50, 7, start=168), *daily(100, start=336)], (100, 24)),
    "planned reduction": ([*daily(100, 14), *daily(50, 28, start=336)], (100, 24)),
    "washout after the first dose": ([(0, 100), *daily(100, start=96)], (100, 24)),
    "three weeks of four": ([*daily(100, 21), *daily(100, 21, start=672)], (100, 24)),
    "five days a week": ([dose for n, dose in enumerate(daily(60, 28)) if n % 7 < 5], (60, 33.6)),
    "uneven twice daily": (sorted(daily(50) + daily(50, start=10)), (50, 12)),
    "more in the morning": (sorted(daily(100) + daily(50, start=12)), (75, 12)),
}


@pytest.mark.parametrize(("doses", "expected"), PROTOCOLS.values(), ids=PROTOCOLS)
@settings(max_examples=4, derandomize=True, deadline=None)
@given(changes=st.lists(st.tuples(st.integers(1, 9), st.sampled_from([0, 0.5])), max_size=2))
def test_reductions_and_dropout_change_nothing(doses, expected, changes):
    changes = [*changes, (1, 0)]  # one leaves after the first dose
    changed = [doses[:k] + [(t, x * f) for t, x in doses[k:] if f] for k, f in changes]
    found = regimens([doses] * N + changed)
    np.testing.assert_allclose(found, [expected] * len(found))


def test_addl_and_steady_state_records_are_series():
    assert (regimens([[(0, 200), (12, 100, 13, 12)]] * N) == (100, 12)).all()
    assert (regimens([[(0, 50, 9, 24), (12, 50, 9, 24)]] * N) == (50, 12)).all()
    reduced = [(0, 100), (336, 50, 0, 12)]
    assert (
        regimens([[(0, 100), (336, 100, 0, 12)]] * N + [reduced], steady=True) == (100, 12)
    ).all()


def test_doses_by_weight_and_scattered_times():
    rng = np.random.default_rng(3)
    weights = rng.uniform(40, 110, 40).round(1)
    planned = [[(0, 4 * w), *daily(2 * w, start=24)] for w in weights]
    histories = [[(t + rng.uniform(-1.5, 1.5), x) for t, x in doses] for doses in planned]
    histories[0], histories[1] = histories[0][:1], histories[1][:1] + histories[1][2:]
    np.testing.assert_allclose(regimens(histories), np.c_[2 * weights, np.full(40, 24)])


def test_arms_that_start_alike_keep_their_own_regimens_and_an_early_leaver_has_none():
    once, twice = daily(100), daily(100, every=12)
    found = regimens([once] * N + [twice] * N + [twice[:2], once[:1]])
    np.testing.assert_array_equal(found[:, 1], [24] * N + [12] * (N + 1) + [np.nan])
    low, high = ([(0, 400), *daily(amount, start=24)] for amount in (100, 200))
    found = regimens([low] * N + [high] * N + [low[:1]])
    np.testing.assert_array_equal(found[:, 0], [100] * N + [200] * N + [np.nan])


def test_single_doses_are_told_from_dropout_by_the_study():
    histories = [daily(100, 1)] * N + [daily(100)] * N + [daily(100, 1)]
    found = regimens(histories, study=[1] * N + [2] * (N + 1))
    np.testing.assert_array_equal(found[:, 1], [np.inf] * N + [24] * (N + 1))
    assert (regimens([[(0, 100), (168, 200)]] * N) == (100, np.inf)).all()
