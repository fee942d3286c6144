"""Importance sampling, priors and ``$LEVEL``, against NONMEM's runs."""

import numpy as np
import pytest

import pkvpc
from pkvpc.estimation.fitting.in_memory import estimate
from pkvpc.estimation.levels import evaluate_nested
from pkvpc.estimation.method import read_method
from pkvpc.estimation.objective import Objective
from pkvpc.nonmem.control import parse_control
from pkvpc.nonmem.parameters.levels import read_nesting
from pkvpc.nonmem.parameters.priors import read_prior
from pkvpc.run.engine import engine_for, final_values
from tests.engine.test_corpus import loaded
from tests.estimation.fitting.test_corpus_fits import CPU_SECONDS, cpu_limit
from tests.shared import CORPUS, SHARED, corpus_runs, needs_shared

MAP = SHARED / "field-runs/IntroBayesNONMEM_ACoP10/model/fxaInhibitAvgMAP/fxaInhibitAvgMAP"
NESTED = CORPUS / "nonmem2rx/inst/mods/bauer_2019_cptpsp_tutorial_2/supp6/superid30_1_foce.ctl"
#: Its step has no iterations, though the listing does not call it an evaluation.
NOT_FITTED = "ddmore/261/"
TOO_SLOW = ("run31_new.mod", "r2complb_imp.ctl")


def is_usable(row):
    return row["consistent"] == "yes" and row["has_data"] == "yes" and row["methods"]


def ends_in_imp(row):
    return is_usable(row) and row["methods"].split()[-1][:3] == "IMP" and row["has_ext"] == "yes"


def is_fitted_by_sampling(row):
    is_sampled = {"SAEM", "IMP", "IMPMAP"} & set(row["methods"].split())
    return is_usable(row) and is_sampled and not row["run"].startswith(NOT_FITTED)


def refit_by_sampling(row):
    """The OFV at pkvpc's estimates less that at NONMEM's, or infinity, and how the fit ended.

    The fit starts from the stream's initial values. One sample of high precision judges both.
    """
    run = loaded(row)
    try:
        with cpu_limit(CPU_SECONDS):
            ours = estimate(run.control.text, run.dataset.records).values
    except TimeoutError:
        return np.inf, f"stopped after {CPU_SECONDS} s"
    except pkvpc.PkvpcError as error:
        return np.inf, error.cause
    engine, theirs = engine_for(run), final_values(run)
    judge = Objective(engine, read_method(engine.compiled, "IMP"))
    start = judge.precise(judge.evaluate(theirs, restarts=3), 0.1, 2048)
    return judge.evaluate(theirs.with_(ours), start=start, restarts=3).ofv - start.ofv, "converged"


@corpus_runs(ends_in_imp, every=100)
def test_the_ofv_of_importance_sampling_is_nonmems_within_monte_carlo_error(row):
    check = pkvpc.verify(loaded(row)).ofv
    assert check.outcome == "agrees"
    assert check.difference <= 0.1 + 3 * np.hypot(*check.errors)


@pytest.mark.sweep
@corpus_runs(is_fitted_by_sampling)
def test_a_refit_by_sampling_ends_no_more_than_2_above_nonmems(row):
    above, ending = refit_by_sampling(row)
    if row["run"].endswith(TOO_SLOW) and ending.startswith("stopped after"):
        pytest.xfail(ending)
    assert (ending, above <= 2) == ("converged", True)


@needs_shared
@pytest.mark.parametrize(
    ("path", "within"),
    [
        (MAP / "fxaInhibitAvgMAP.ctl", 0.001),
        pytest.param(CORPUS / "ddmore/268/Executable_PK_rats.txt", 0.05, marks=pytest.mark.sweep),
    ],
    ids=["fxaInhibitAvgMAP", "268"],
)
def test_the_ofv_with_a_prior_is_nonmems(path, within):
    assert pkvpc.verify(path).ofv.difference < within


@needs_shared
def test_a_fit_with_a_prior_gives_nonmems_estimates():
    run = pkvpc.load(MAP / "fxaInhibitAvgMAP.ctl")
    fit = estimate(run.control.text, run.dataset.records)
    assert fit.ofv == pytest.approx(run.fit.ofv, abs=1e-3)
    assert [fit.values[name] for name in fit.estimated] == pytest.approx(run.thetas, abs=2e-3)


@needs_shared
def test_the_priors_of_same_blocks_share_their_degrees_of_freedom():
    blocks = read_prior(pkvpc.load(NESTED).problem).variances
    found = [(each.first, each.mode[1, 1], each.df) for each in blocks]
    assert found == [(1, 0.03, 2), (3, 0.1, 2), (5, 0.01, 2)]


@needs_shared
def test_nested_random_effects_give_nonmems_ofv_and_etas():
    run = pkvpc.load(NESTED)
    found, theirs = evaluate_nested(engine_for(run), final_values(run)), run.fit.individuals
    assert found.ofv == pytest.approx(run.fit.ofv, abs=0.03)
    np.testing.assert_allclose(found.etas, theirs.filter(like="ETA"), atol=0.01)
    by_site = (found.subject_ofv - theirs["OBJ"].to_numpy()).reshape(20, 10).sum(axis=1)
    np.testing.assert_allclose(by_site, 0, atol=0.05)
    assert pkvpc.verify(run).ofv.outcome == "agrees"


@pytest.mark.parametrize("pairs", ["5[1],7[3]", "5 TO 7 BY 2[1]", "7:5 BY -2[3:1 BY -2]"])
def test_each_way_to_write_a_level_is_read(pairs, tmp_path):
    control = parse_control(f"$PROB\n$LEVEL sid=({pairs})", file=tmp_path / "a.mod")
    assert read_nesting(control.problems[0]) == {"SID": {5: 1, 7: 3}}
