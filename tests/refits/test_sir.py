import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from pkvpc import sections
from pkvpc.blocks import Figure, Table
from pkvpc.errors import DataError, SettingsError
from pkvpc.evaluation.flags import flags
from pkvpc.evaluation.resampled_precision import main_precision
from pkvpc.model.model import build_model
from pkvpc.nonmem.control import parse_control
from pkvpc.refits.profile import profile
from pkvpc.refits.refitting import Refitting
from pkvpc.refits.sir import sir
from pkvpc.refits.sir_scale import UnboundedScale
from pkvpc.run.resamples import find_resamples
from pkvpc.run.run import load
from pkvpc.simulation.uncertainty import parameter_draws
from pkvpc.stats.importance import Proposal, effective_size, importance_weights, resample
from tests.refits import linear
from tests.refits.linear import K, N

LEVELS = [0.025, 0.5, 0.975]
QUICK = {"n": 200, "iterations": 3, "jobs": 1}


@pytest.fixture(scope="module")
def known(tmp_path_factory):
    """A run whose only estimate is a mean, and its SIR."""
    run = linear.fitted(tmp_path_factory.mktemp("known"), linear.KNOWN_VARIANCES)
    return run, sir(run, output=run.parent / "sir", **QUICK)


def assert_at_levels(result, name, cdf):
    """The limits and the median are at their exact levels, within four Monte Carlo errors."""
    levels, size = np.array(LEVELS), min(result.effective, len(result.draws))
    found = cdf(result.table.loc[name, ["lower", "median", "upper"]].to_numpy(float))
    assert (abs(found - levels) < 4 * np.sqrt(levels * (1 - levels) / size)).all()


def test_a_mean_with_known_variances_is_normal(known):
    _, result = known
    exact = stats.norm(linear.observations().mean(), np.sqrt((1 + K) / (N * K)))
    assert_at_levels(result, "THETA1", exact.cdf)
    assert result.table.at["THETA1", "se"] == pytest.approx(exact.std(), rel=0.08)
    assert result.iterations["resampled_dofv"].iloc[-1] == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize(
    ("sd", "sizes"),
    [
        (0, {"n": 300, "iterations": 3}),
        pytest.param(0, {}, marks=pytest.mark.sweep),
        pytest.param(1.2, {}, marks=pytest.mark.sweep),
    ],
)
def test_variances_have_the_distribution_that_quadrature_gives(tmp_path, sd, sizes):
    y = linear.observations(sd)
    run = load(linear.fitted(tmp_path, y=y))
    assert run.fit.covariance == ("ok" if sd else "failed")  # without it, OMEGA is at its bound
    result = sir(run, jobs=1, **sizes)
    # The grid is even in the mean and the SDs, and each point stands for the cell around it.
    edges = [y.mean() + np.linspace(-1, 1, 121) * (0.6 + sd), np.linspace(0, 0.6 + 2 * sd, 201)]
    edges.append(np.linspace(0.5, 1.8, 121))
    theta, omega, sigma = np.meshgrid(*((x[1:] + x[:-1]) / 2 for x in edges), indexing="ij")
    ofv = linear.ofv(y, theta, omega**2, sigma**2)
    density = np.exp((ofv.min() - ofv) / 2)
    for axis, name in enumerate(["THETA1", "OMEGA(1,1)", "SIGMA(1,1)"]):
        mass = np.cumsum([0, *density.sum(axis=tuple({0, 1, 2} - {axis}))]) / density.sum()
        at = edges[axis] ** (2 if axis else 1)
        assert_at_levels(result, name, lambda x, at=at, mass=mass: np.interp(x, at, mass))


def test_the_folder_holds_the_bootstraps_columns_and_the_report_finds_it(known):
    folder, result = known
    summary = pd.read_csv(folder.parent / "sir/summary.csv")
    assert list(summary) == ["name", "label", "estimate", "median", "lower", "upper", "se", "rse"]
    run = load(folder)
    pd.testing.assert_frame_equal(main_precision(run).table, result.table)
    assert "SIR resamples" in parameter_draws(run, n=10).origin
    curves = next(x for x in sections.bootstrap(run) if isinstance(x, Figure)).data
    assert curves["iteration"].unique().tolist() == [1, 2, 3]
    assert curves["reference"].to_numpy() == pytest.approx(stats.chi2.ppf(curves["quantile"], 1))


def test_more_iterations_reuse_the_ofvs_of_the_earlier_ones(known, tmp_path, monkeypatch):
    folder, whole = known
    sir(folder, output=tmp_path, **QUICK | {"iterations": 2})
    real, calls = Refitting.ofv, []
    monkeypatch.setattr(Refitting, "ofv", lambda *given: calls.append(1) or real(*given))
    resumed = sir(folder, output=tmp_path, **QUICK)
    assert len(calls) == QUICK["n"]
    pd.testing.assert_frame_equal(resumed.table, whole.table)


def test_on_a_ridge_only_the_parameters_that_the_data_bound_get_an_interval(tmp_path):
    model = linear.MODEL.replace("THETA(1)", "THETA(1) + THETA(2)*SITE*0 + THETA(3)")
    model = model.replace("$OMEGA 1", "$THETA 1 ; idle\n$THETA 1 ; twin\n$OMEGA 1 FIX")
    run = load(linear.fitted(tmp_path, model))
    assert run.fit.covariance == "failed"
    result = sir(run, output=tmp_path / "sir", **QUICK)
    assert result.table["se"].dropna().index.tolist() == ["SIGMA(1,1)"]
    edges, y = np.linspace(0.5, 2, 301), linear.observations()
    sigma = ((edges[1:] + edges[:-1]) / 2) ** 2
    density = np.exp(-linear.ofv(y, y.mean(), 1, sigma) / 2) * np.sqrt(sigma + K)  # over the mean
    mass = np.cumsum([0, *density]) / density.sum()
    assert_at_levels(result, "SIGMA(1,1)", lambda x: np.interp(x, edges**2, mass))
    text = " ".join(flags(run))
    assert "with such parameters: mean and twin." in text
    assert "were not sampled by SIR: idle" in text
    assert len(next(x for x in sections.parameters(run) if isinstance(x, Table)).cells) > 3
    assert isinstance(sections.bootstrap(run)[-1], Figure)
    with pytest.raises(DataError):
        parameter_draws(run)


def test_too_few_samples_give_no_estimates(known, tmp_path):
    result = sir(known[0], output=tmp_path, n=30, iterations=1, jobs=1)
    assert result.table[["median", "lower", "upper", "se"]].isna().all(axis=None)
    run = load(known[0], settings={"sir.folder": str(tmp_path)})
    assert main_precision(run) is None
    assert "SIR did not converge" in " ".join(flags(run))


def test_a_damaged_file_is_passed_over(known, tmp_path):
    folder, _ = known
    content = json.loads((folder.parent / "sir/sir.json").read_text())
    (tmp_path / "sir.json").write_text(json.dumps(content | {"resampled": [[1.0]]}))
    found = find_resamples(load(folder, settings={"sir.folder": str(tmp_path)}))
    assert not found.results
    assert "cannot be read as a SIR" in found.passed_over[0]


@pytest.mark.parametrize("sizes", [{"n": 0}, {"iterations": 0}, {"n": 50_000}, {"seed": -1}])
def test_impossible_sizes_are_refused(known, sizes):
    with pytest.raises(SettingsError):
        sir(known[0], **sizes)


def test_the_unbounded_scale_is_one_to_one_with_the_jacobian_that_it_gives():
    text = linear.MODEL.replace("$THETA 9", "$THETA 9 (0, 1) (-INF, 1, 2) (1, 2, 5)").replace(
        "$OMEGA 1", "$OMEGA BLOCK(3) 1 .1 1 .1 .1 1\n$OMEGA 1 FIX\n$OMEGA BLOCK(3) 1 .1 1 0 .1 1"
    )
    parameters = [
        each for each in build_model(parse_control(text, file=None), 1).parameters if not each.fixed
    ]
    scale, names = UnboundedScale(parameters), [each.name for each in parameters]

    def flat(x):
        """The THETAs, SDs and correlations."""
        values = dict(zip(names, scale.natural(x[None])[0][0], strict=True))
        for each in parameters:
            sds = [np.sqrt(values.get(f"{each.kind}({n},{n})", 1)) for n in each.index]
            yield values[each.name] / np.prod(sds[: len(set(each.index))])

    for x in np.random.default_rng(0).normal(size=(5, len(names))):
        (free,), (volume,) = scale.natural(x[None])
        assert scale.unbounded(free) == pytest.approx(x, abs=1e-6)
        slopes = [np.subtract([*flat(x + h)], [*flat(x - h)]) / 2e-6 for h in 1e-6 * np.eye(len(x))]
        assert np.linalg.slogdet(slopes)[1] == pytest.approx(volume, abs=1e-5)


def test_a_poor_proposal_adapts_to_a_correlated_normal():
    random, size = np.random.default_rng(1), 8
    target = stats.multivariate_normal(np.full(size, 1.5), 0.5 * np.eye(size) + 0.5)
    proposals, x = [Proposal(np.zeros(size), np.eye(size))], np.empty((0, size))
    for _ in range(6):
        x = np.vstack([x, proposals[-1].draw(1000, random)])
        weights = importance_weights(x, target.logpdf(x), proposals)
        proposals.append(proposals[-1].adapted(x, weights))
    assert effective_size(weights) > 1500
    counts = resample(weights, 5000, random)
    assert counts.sum() == 5000
    assert abs(counts - 5000 * weights).max() < 1
    assert np.cov(x.repeat(counts, axis=0).T) == pytest.approx(target.cov, abs=0.12)


@pytest.mark.sweep
def test_with_a_prior_sir_and_the_profile_give_the_normal_posterior(tmp_path):
    prior = "$PRIOR NWPRI\n$THETAP 9 FIX\n$THETAPV 0.1 FIX\n"
    run, weight = linear.fitted(tmp_path, linear.KNOWN_VARIANCES + prior), N * K / (1 + K)
    mean = (weight * linear.observations().mean() + 10 * 9) / (weight + 10)
    exact = stats.norm(mean, (weight + 10) ** -0.5)
    assert_at_levels(sir(run, **QUICK), "THETA1", exact.cdf)
    limits = profile(run, jobs=1).table.loc["THETA1", ["lower", "upper"]]
    assert limits.tolist() == pytest.approx(exact.interval(0.95), abs=1e-3)
