"""The likelihood endpoints of real runs."""

import numpy as np
import pytest

from pkvpc.predictive.api import checks
from pkvpc.run.frem import holds_covariate
from pkvpc.run.likelihoods import simulator_for
from pkvpc.run.run import load
from pkvpc.simulation.replicates import simulate
from pkvpc.stats.survival import kaplan_meier
from tests.engine.likelihoods.changed import studies
from tests.engine.test_corpus import loaded
from tests.shared import CORPUS, corpus_runs, needs_shared

# What each control stream's code says that its likelihood endpoints are.
KINDS = {
    "likert_pain_count": ["count"],
    "Pimasertib": ["categorical", "event"],
    "SLD_SUV_OS": ["event", "event"],
    "Novakovic": ["categorical"] * 8,
    "runCOMPEV1": ["event"],
    "runEV2": ["event"],
    "KPD_CTC": ["count"],
    "wexample10": ["categorical"],
    "tte_weibull": ["event"],
    "run30": ["categorical"],
    "run29": ["categorical"],
}


def has_outcomes(row):
    tags = {"categorical", "count", "tte"}.intersection(row["tags"].split())
    return bool(tags) and row["consistent"] == "yes"


@pytest.mark.sweep
@corpus_runs(has_outcomes)
def test_every_likelihood_endpoint_is_simulated(row):
    run = loaded(row)
    (kinds,) = (kinds for name, kinds in KINDS.items() if name in row["run"])
    result = simulate(run, n=5)
    assert [each.kind for each in result.outcomes.found.values()] == kinds
    assert not result.outcomes.refused
    n_covariates = holds_covariate(run).sum()  # the records of a FREM, which are no endpoint
    for frame in result.frames():
        blank = frame.loc[frame["MDV"] == 0, "DV"].isna().groupby(frame["REP"]).sum()
        assert blank.eq(n_covariates).all()


@pytest.mark.sweep
@corpus_runs(has_outcomes)
def test_every_likelihood_endpoint_with_observations_gets_its_check(row):
    run = loaded(row)
    few = run.settings.model_copy(
        update={"simulation": run.settings.simulation.model_copy(update={"replicates": 20})}
    )
    found = checks(run, settings=few)
    checked = {each.outcome.endpoint.code for each in found.discrete}
    refused = {endpoint.code: str(error) for endpoint, error in found.discrete_refusals}
    assert checked | refused.keys() == {each.code for each in run.endpoints if each.likelihood}
    assert all("one value throughout" in why for why in refused.values())
    assert checked or "likert_pain_count" in row["run"]  # its published DV is 5 on every record


@needs_shared
def test_the_band_of_a_weibull_model_holds_its_observed_curve():
    run = load(CORPUS / "PMXForest/inst/extdata/tte/tte_weibull.mod")
    drawn = [simulator_for(run).found[""].observed, *studies(run, n=1000)]
    observed, *curves = (kaplan_meier(*each.until(1)).at(np.array([200.0]))[0] for each in drawn)
    low, high = np.percentile(curves, [2.5, 97.5])
    assert low < observed < high
    assert (low, high) == pytest.approx((0.37, 0.43), abs=0.01)
