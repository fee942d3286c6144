"""Bayesian chains as one run, on made-up output whose samples are known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import signal

import pkvpc
from pkvpc import sections
from pkvpc.blocks import Figure, Table
from pkvpc.errors import InputError
from pkvpc.evaluation.parameters import parameters
from pkvpc.run.engine import final_values
from pkvpc.run.patterns import find_runs
from pkvpc.run.posterior import Posterior
from pkvpc.simulation.uncertainty import parameter_draws
from tests import outcome_models
from tests.nonmem.made_output import MadeStep, write_run
from tests.shared import SHARED, needs_shared

CONTROL = """$PROBLEM A level
$INPUT ID TIME DV
$DATA ../../data.csv IGNORE=@
$PRED
LEVEL = EXP(THETA(1))
Y = LEVEL + ETA(1) + EPS(1)
$THETA {start} ; level
$OMEGA 0.01
$SIGMA 0.01
$PRIOR NWPRI
$THETAP 0 FIX
$THETAPV 10 FIX
$ESTIMATION METHOD=BAYES SEED={start} NBURN=5 NITER=500
"""
NAMES, LENGTH, SUBJECTS = ["THETA1", "SIGMA(1,1)", "OMEGA(1,1)"], 500, 30


def samples(number, shift=0.0, memory=0.0):
    """Log-normal variances and a normal THETA, with this autocorrelation at lag 1."""
    noise = np.random.default_rng(number).normal(size=(LENGTH, 3))
    z = signal.lfilter([np.sqrt(1 - memory**2)], [1, -memory], noise, axis=0)
    values = np.column_stack([2 + shift + 0.2 * z[:, 0], 0.01 * np.exp(0.8 * z[:, 1:])])
    return pd.DataFrame(values, range(1, LENGTH + 1), NAMES).map(lambda x: float(f"{x:.5E}"))


def write_chain(folder, number, drawn, control=CONTROL):
    name, means, sds = f"{folder.name}-{number}", drawn.mean(), drawn.std()
    ending = " STATISTICAL PORTION WAS COMPLETED"
    step = MadeStep(means.to_dict(), sds.to_dict(), 50.0, "MCMC Bayesian Analysis", ending)
    counts = {"n_records": 2 * SUBJECTS, "n_observations": 2 * SUBJECTS, "n_subjects": SUBJECTS}
    model = write_run(
        folder / name, name, control.format(start=number), [step], raw=False, **counts
    )
    burn_in = pd.DataFrame(99.0, range(-5, 1), NAMES)
    last = pd.DataFrame([means, sds], [-1000000000, -1000000001])
    rows = pd.concat([burn_in, drawn, last]).assign(MCMCOBJ=50.0)
    text = rows.to_csv(sep=" ", index_label="ITERATION", float_format="%.5E")
    model.with_suffix(".ext").write_text(f"TABLE NO.     1: MCMC Bayesian Analysis\n{text}")
    return model


def write_chains(root, chains):
    rows = pd.DataFrame({"ID": np.repeat(range(1, SUBJECTS + 1), 2), "TIME": [1, 2] * SUBJECTS})
    rows.assign(DV=np.linspace(7, 8, len(rows))).to_csv(root / "data.csv", index=False)
    for number, drawn in enumerate(chains, start=1):
        write_chain(root / "10", number, drawn)
    return root / "10"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return pkvpc.load(write_chains(tmp_path_factory.mktemp("chains"), map(samples, range(4))))


def test_the_table_has_the_percentiles_of_all_samples_after_burn_in(run):
    drawn, table = pd.concat(map(samples, range(4))), parameters(run)
    assert (run.name, run.fit.posterior.chains) == ("10", ["10-1", "10-2", "10-3", "10-4"])
    shown = drawn.assign(THETA1=np.exp(drawn["THETA1"])).quantile([0.025, 0.5, 0.975]).T
    assert table.loc[NAMES, ["lower", "value", "upper"]].to_numpy() == pytest.approx(
        shown.to_numpy()
    )
    assert table.loc[NAMES, "estimate"].tolist() == pytest.approx(drawn.mean().tolist())
    assert table["ess_bulk"].to_numpy() == pytest.approx(len(drawn), rel=0.15)
    summary = pkvpc.summary(run).as_dict()
    assert [row["rhat"] for row in summary["parameters"]] == pytest.approx([1] * 3, abs=0.005)
    assert not [flag for flag in summary["flags"] if "R-hat" in flag or "sample size" in flag]
    printed = next(each for each in sections.parameters(run) if isinstance(each, Table))
    assert {"R-hat", "Bulk ESS", "Tail ESS"} <= set(printed.cells)
    figures = [each for each in sections.convergence(run) if isinstance(each, Figure)]
    assert [each.data["chain"].nunique() for each in figures] == [4, 4]


def test_chains_that_disagree_or_move_slowly_are_flagged(tmp_path):
    chains = [samples(number, shift=number % 2, memory=0.5) for number in range(8)]
    run = pkvpc.load(write_chains(tmp_path, chains))
    table, text = parameters(run), " ".join(pkvpc.summary(run).flags)
    assert table.at["THETA1", "rhat"] > 1.4
    assert table.loc[NAMES[1:], "ess_bulk"].mean() == pytest.approx(
        8 * LENGTH * 0.5 / 1.5, rel=0.25
    )
    assert "R-hat exceeded 1.01: level" in text
    assert "effective sample size was below 400" in text
    assert "Convergence was not established" in sections.parameters(run)[0].text[0]


def test_each_replicate_has_its_own_draw_from_the_posterior(run):
    drawn = pd.concat(map(samples, range(4)))
    simulation = pkvpc.simulate(run, n=100, variables=["LEVEL"], jobs=2)
    levels = np.log(simulation.values["LEVEL"][:, 0])
    assert levels == pytest.approx(parameter_draws(run, n=100).frame["THETA1"].to_numpy())
    assert np.isin(levels.round(5), drawn["THETA1"]).all()
    assert levels.std() == pytest.approx(0.2, rel=0.25)
    assert (pkvpc.simulate(run, n=3, jobs=1).dv == simulation.dv[:3]).all()
    spreads = simulation.etas[..., 0].var(axis=1)
    assert np.corrcoef(spreads, parameter_draws(run, n=100).frame["OMEGA(1,1)"])[0, 1] > 0.8


@pytest.mark.sweep
def test_the_bands_of_a_vpc_hold_the_posterior_uncertainty(run):
    quick = pkvpc.load(run.files.folder.parent, settings={"simulation.replicates": 200})
    table = pkvpc.vpc(quick, correction="none").table
    median = table[table["stat"] == "p50"].iloc[0]
    limits = np.log([median["sim_lo"], median["sim_hi"]])
    assert limits == pytest.approx([2 - 1.96 * 0.2, 2 + 1.96 * 0.2], abs=0.1)


@pytest.mark.sweep
@pytest.mark.parametrize("name", ["markov", "rtte", "dropout"])
def test_categories_and_events_are_simulated_from_the_posterior_too(tmp_path, name):
    """With every sample at one set of values, the replicates are like those of that set."""
    outcome_models.make(tmp_path, name, subjects=40)
    fixed = pkvpc.load(tmp_path / f"{name}.mod")
    values = pd.Series(final_values(fixed).by_name())
    index = pd.MultiIndex.from_product([["a"], range(50)], names=["chain", "iteration"])
    posterior = Posterior(pd.DataFrame([values] * 50, index))
    fit = replace(fixed.fit, posterior=posterior, estimates=values.to_frame("estimate"))
    means = []
    for run in (fixed, replace(fixed, fit=fit)):
        frame = pd.concat(pkvpc.simulate(run, n=100).frames())
        means.append(frame[frame["MDV"] == 0].groupby("REP")["DV"].sum())
    assert means[1].index.tolist() == list(range(1, 101))
    assert means[1].mean() == pytest.approx(means[0].mean(), abs=0.6 * means[0].std())
    assert means[1].std() == pytest.approx(means[0].std(), rel=0.35)


def test_unfinished_and_copied_chains_are_left_out_and_a_template_stands_for_the_rest(tmp_path):
    folder = write_chains(
        tmp_path, [samples(0), samples(1), samples(1), samples(2)[:300], samples(3)]
    )
    for suffix in ("lst", "ext"):
        (folder / f"10-5/10-5.{suffix}").unlink()
    (tmp_path / "10.ctl").write_text(CONTROL.format(start=1))
    run = pkvpc.load(tmp_path / "10.ctl")
    assert len(run.fit.posterior.samples) == 2 * LENGTH + 300
    assert parameters(run)["rhat"].max() < 1.02
    assert {
        "The chain 10-3 was not used, as its samples were those of 10-2.",
        "The chain 10-5 was not used, as it did not finish.",
    } <= set(pkvpc.summary(run).flags)
    assert list(find_runs([tmp_path / "1*"])) == [folder]


@pytest.mark.parametrize(
    ("old", "new", "aspect"),
    [
        ("THETAPV 10", "THETAPV 1", "priors"),
        ("$OMEGA 0.01", "$OMEGA 0.01 FIX", "fixed values"),
        ("NBURN", "OLKJDF=2 NBURN", "priors"),
        ("+ ETA(1)", "* EXP(ETA(1))", "model code"),
    ],
)
def test_runs_of_different_posteriors_are_not_pooled(tmp_path, old, new, aspect):
    folder = write_chains(tmp_path, [samples(0)])
    write_chain(folder, 2, samples(1), CONTROL.replace(old, new))
    with pytest.raises(InputError, match=f"10-1 and 10-2 differ in their .*{aspect}"):
        pkvpc.load(folder)


def test_one_chain_has_medians_and_a_flag(run):
    single = pkvpc.load(run.files.folder)
    assert parameters(single).at["OMEGA(1,1)", "value"] == samples(0)["OMEGA(1,1)"].median()
    assert any("single chain" in flag for flag in pkvpc.summary(single).flags)


@needs_shared
@pytest.mark.sweep
@pytest.mark.parametrize(
    "name", ["NMBayesTutorial/model/pk/2000", "expo3-nonmem-bayes/model/pk/1000"]
)
def test_real_chains_pool_to_nonmems_means(name):
    run = pkvpc.load(SHARED / "field-runs" / name)
    own = pd.concat([chain.fit.estimates["estimate"] for chain in run.chains], axis=1)
    assert own.shape[1] == 4
    assert run.fit.estimates["estimate"].to_numpy() == pytest.approx(own.mean(axis=1), rel=1e-3)
    assert pkvpc.verify(run).allows_engine
