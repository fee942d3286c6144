"""NPDE, the numerical predictive check, and the spool that feeds them."""

import json

import numpy as np
import pandas as pd
import pytest

from pkvpc.stats import npc, npde
from pkvpc.stats.censoring import Censoring, impute
from pkvpc.stats.spool import spool
from tests.shared import VPC_REFERENCE, needs_shared


def subjects(n, size, replicates):
    """Correlated, skewed values in which the observed column is one more replicate."""
    random = np.random.default_rng(3)
    shared = random.normal(0, 0.4, (n, 1, replicates + 1))
    return np.exp(shared + random.normal(0, 0.2, (n, size, replicates + 1)))


@needs_shared
def test_npde_and_their_tests_are_those_of_the_npde_package():
    obs, sim = (pd.read_csv(path) for path in sorted((VPC_REFERENCE / "data/oral").iterdir()))
    values = np.column_stack([obs["DV"], sim["DV"].to_numpy().reshape(-1, len(obs)).T])
    found = np.concatenate([npde.npde(values[obs["ID"] == n]) for n in obs["ID"].unique()])
    expected = pd.read_csv(VPC_REFERENCE / "npde/expected.csv")
    np.testing.assert_allclose(npde.discrepancies(values), expected["pd"], rtol=1e-9)
    np.testing.assert_allclose(found, expected["npde_cholesky"], rtol=1e-9, atol=1e-12)
    settings = json.loads((VPC_REFERENCE / "npde/settings.json").read_text())
    summary, own = settings["summary_of_npde_cholesky"], npde.moments(found)
    assert [own.mean, own.se_mean, own.variance, own.se_variance] == pytest.approx(
        [summary[name] for name in ("mean", "se.mean", "var", "se.var")]
    )
    tripled = 3 * np.array([own.p_mean, own.p_variance, own.p_normal])
    assert tripled == pytest.approx(list(summary["p.value"].values())[:3], rel=1e-4)


@pytest.mark.parametrize(
    ("n", "size"), [(600, 5), (75, 40), pytest.param(150, 300, marks=pytest.mark.sweep)]
)
def test_npde_of_the_true_model_are_standard_normal_however_long_the_subject(n, size):
    found = np.array([npde.npde(values) for values in subjects(n, size, 200)])
    assert abs(found.mean()) < 0.07
    assert found.var() == pytest.approx(1, abs=0.1)
    assert abs(np.mean(found[:, 1:] * found[:, :-1])) < 0.1


def test_an_observation_that_earlier_ones_determine_has_none():
    (values,) = subjects(1, 3, 200)
    found = npde.npde(np.insert(values, 1, 2 * values[0], axis=0))
    np.testing.assert_allclose(found, np.insert(npde.npde(values), 1, np.nan))


def test_imputed_censored_values_leave_the_npde_standard_normal():
    found, random = [], np.random.default_rng(1)
    for values in subjects(600, 4, 200):
        below = values[:, 0] < 0.9
        values[below, 0] = 0
        impute(values, Censoring(np.full(4, 0.9), below), random)
        found.append(npde.npde(values))
    assert (np.mean(found), np.var(found)) == pytest.approx((0, 1), abs=0.08)


def test_the_numerical_check_counts_each_side():
    simulated = np.tile(np.arange(1.0, 200), (4, 1))
    counts = npc.count_outside(np.column_stack([[0, 15.5, 100.5, 160.5], simulated]))
    table = npc.coverage(counts, 4, ci=95).set_index(["side", "interval"])
    assert table.loc["below", "count"].tolist() == [2, 2, 1, 1]
    assert table.loc["above", "count"].tolist() == [1, 0, 0, 0]
    assert table.loc["outside", "obs"].tolist() == [75, 50, 25, 25]
    assert table.loc["outside", "expected"].tolist() == [50, 20, 10, 5]
    np.testing.assert_allclose(counts.sum(axis=1).mean(axis=1) / 4, [0.5, 0.2, 0.1, 0.05])


def test_a_spool_gives_back_any_observations_of_uneven_batches():
    values = np.arange(42.0).reshape(6, 7)
    with spool() as kept:
        for batch in np.split(values, [1, 4]):
            kept.add(batch)
        assert kept.n_replicates == 6
        np.testing.assert_array_equal(kept.read(2, 5), values.T[2:5])
