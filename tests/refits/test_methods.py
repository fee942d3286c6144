"""Refits of runs that sample, that have several estimation steps, or that read their prior."""

import numpy as np
import pytest

from pkvpc.estimation.fitting.sampled import SampledEstimator
from pkvpc.refits.bootstrap import bootstrap
from pkvpc.refits.case_deletion import influence
from pkvpc.refits.profile import profile
from pkvpc.refits.sir import sir
from pkvpc.run.run import load
from tests.refits import linear
from tests.refits.linear import K, N

Z = 1.959964
STEP = "$ESTIMATION METHOD=1\n"
EVALUATION = "$ESTIMATION METHOD=IMP EONLY=1\n"
SAEM = "$ESTIMATION METHOD=SAEM NBURN=100 NITER=100\n"
PRIOR = "$PRIOR NWPRI\n$THETAP 9 FIX\n$THETAPV 0.1 FIX\n"
INFORMATION = N * K / (1 + K)  # on the mean, if both variances are known to be 1


def with_prior_limits():
    """The exact 95% interval of the mean under `PRIOR`."""
    precision = INFORMATION + 10
    centre = (INFORMATION * linear.observations().mean() + 10 * 9) / precision
    return centre + np.array([-Z, Z]) / np.sqrt(precision)


def limits(result):
    return result.table.loc["THETA1", ["lower", "upper"]].to_numpy(float)


def test_the_refits_of_a_saem_run_give_the_exact_answers(tmp_path):
    run = linear.fitted(tmp_path, linear.KNOWN_VARIANCES.replace(STEP, SAEM + EVALUATION))
    y, se = linear.observations(), INFORMATION**-0.5
    exact, profiled = y.mean() + np.array([-Z, Z]) * se, profile(run, jobs=1)
    assert profiled.profiles.method == "SAEM"
    assert limits(profiled) == pytest.approx(exact, abs=0.01 * se)
    assert limits(sir(run, n=300, iterations=2, jobs=1)) == pytest.approx(exact, abs=0.25 * se)
    rest = [y[np.arange(1, N + 1) % 3 != site] for site in range(3)]
    falls = [len(each) * K / (1 + K) * (each.mean() - y.mean()) ** 2 for each in rest]
    fits = influence(run, by="SITE", jobs=1).deletions.fits
    assert fits["delta_ofv"].tolist() == pytest.approx(falls, abs=0.01)


def test_a_profile_is_of_the_step_that_estimated(tmp_path):
    steps = STEP + "$ESTIMATION METHOD=1 MAXEVAL=0 NOPRIOR=1\n" + PRIOR
    run = linear.fitted(tmp_path, linear.KNOWN_VARIANCES.replace(STEP, steps))
    assert limits(profile(run, jobs=1)) == pytest.approx(with_prior_limits(), abs=1e-3)


def test_the_code_may_read_a_theta_of_the_prior(tmp_path):
    model = linear.KNOWN_VARIANCES.replace("Y = ", "Y = THETA(2) - 9 + ").replace(
        "$THETA 9 ; mean\n$OMEGA 1 FIX\n",
        "$THETA 9\n$THETA 9 FIX\n$OMEGA 1 FIX\n$OMEGA 0.1 FIX\n"
        "$PRIOR NWPRI NTHETA=1 NETA=1 NTHP=1 NETP=0\n",
    )
    run, exact = linear.fitted(tmp_path, model), with_prior_limits()
    assert limits(profile(run, jobs=1)) == pytest.approx(exact, abs=1e-3)
    assert limits(sir(run, n=300, iterations=2, jobs=1)) == pytest.approx(exact, abs=0.05)
    assert set(influence(run, by="SITE", jobs=1).deletions.fits["status"]) == {"successful"}


@pytest.mark.parametrize("last", [EVALUATION, "$ESTIMATION METHOD=1 MAXEVAL=0\n"])
def test_an_evaluation_does_not_hide_that_the_search_was_terminated(tmp_path, last):
    steps = "$ESTIMATION METHOD=1 MAXEVAL=1\n" + last
    run = load(linear.fitted(tmp_path, linear.MODEL.replace(STEP, steps)))
    assert run.fit.minimization == "terminated"
    assert set(bootstrap(run, n=3, jobs=1).resamples.samples["status"]) == {"terminated"}


def test_a_bootstrap_keeps_no_values_of_an_em_fit_that_did_not_converge(tmp_path, monkeypatch):
    run = linear.fitted(tmp_path, linear.KNOWN_VARIANCES.replace(STEP, SAEM + EVALUATION))
    original, rounds = linear.observations().ravel(), SampledEstimator._rounds

    def stalls_on_resamples(self, *given):
        is_original = np.allclose(self.surface.objective.engine.records["DV"], original)
        return rounds(self, *given) if is_original else ("stalled", np.nan)

    monkeypatch.setattr(SampledEstimator, "_rounds", stalls_on_resamples)
    found = bootstrap(run, n=2, jobs=1).resamples
    assert set(found.samples["status"]) == {"failed"}
    assert found.values.isna().all(axis=None)
