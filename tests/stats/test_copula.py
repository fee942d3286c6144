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
