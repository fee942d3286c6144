import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from pkvpc.stats.copula import fit_copula


@settings(max_examples=4)
@given(st.integers(0, 1000))
def test_draws_keep_the_marginals_and_the_rank_correlations(seed):
    random = np.random.default_rng(seed)
    sex = random.random(300) < 0.3
    weight = random.lognormal(4.2 + 0.2 * sex, 0.15)
    stage = np.digitize(weight + random.normal(0, 12, 300), [60, 80])
    sample = np.column_stack([sex, weight, stage, random.gamma(2, 1000 / weight), np.ones(300)])
    drawn = fit_copula(sample, np.array([True, False, True, False, True])).draw(40_000, random)
    for own, source in zip(drawn.T, sample.T, strict=True):
        assert stats.ks_2samp(own, source).statistic < 0.012
        assert source.min() <= own.min() <= own.max() <= source.max()
    assert set(drawn[:, 2]) == {0, 1, 2}
    difference = stats.spearmanr(drawn[:, :4])[0] - stats.spearmanr(sample[:, :4])[0]
    assert np.abs(difference).max() < 0.025


def test_flags_of_one_category_are_drawn_as_that_category():
    random = np.random.default_rng(1)
    race, sex = random.choice(4, 400, p=[0.3, 0.3, 0.2, 0.2]), random.random(400) < 0.5
    flags = race[:, None] == [1, 2, 3]
    sample = np.column_stack([flags, sex, random.lognormal(4.2 + 0.2 * sex, 0.15), race])
    discrete = np.array([True] * 4 + [False, True])
    alone = fit_copula(sample[:, :5], discrete[:5]).draw(40_000, random)
    assert alone[:, :3].sum(axis=1).max() == 1
    np.testing.assert_allclose(alone[:, :4].mean(axis=0), sample[:, :4].mean(axis=0), atol=0.01)
    assert abs(stats.spearmanr(alone[:, 3:])[0] - stats.spearmanr(sample[:, 3:5])[0]) < 0.025
    with_race = fit_copula(sample, discrete).draw(1000, random)
    np.testing.assert_array_equal(with_race[:, :3] @ [1, 2, 3], with_race[:, 5])
