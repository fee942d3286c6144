"""SIR, profiles and case deletion of the phenobarbital model, beside PsN's own."""

from itertools import combinations_with_replacement, product

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

import pkvpc
from pkvpc.evaluation.case_influence import found_case_influence
from pkvpc.evaluation.profile_intervals import found_profiles
from pkvpc.evaluation.provenance import refit_inputs
from pkvpc.evaluation.resampled_precision import main_precision
from tests.shared import SHARED, needs_shared

pytestmark = needs_shared
PSN = SHARED / "field-runs/PsN"
#: The limits in llp_results.csv. PsN stopped at the last, near a bound, where the OFV rose by 4.06.
LLP = [[0.00557566, 0.00681981], [1.22711, 1.49645], [0.897334, 1.39955]]


@pytest.fixture(scope="module")
def run():
    folders = {"sir.folder": "sir", "influence.folder": "cdd"}
    settings = {key: str(PSN / tool / "run3/rundir") for key, tool in folders.items()}
    return pkvpc.load(PSN / "llp/run3/run3.mod", settings=settings)


def raw_results(tool):
    return pd.read_csv(PSN / tool / "run3/rundir/raw_results_run3.csv").iloc[1:]


def assert_psns_limits(table):
    limits = table[["lower", "upper"]].to_numpy()[:3].ravel()
    assert limits[:-1] == pytest.approx(np.ravel(LLP)[:-1], rel=2e-4)
    assert limits[-1] == pytest.approx(LLP[-1][-1], rel=0.006)


def test_psns_results_are_read(run):
    assert_psns_limits(found_profiles(run).table)
    cases = found_case_influence(run).cases
    assert cases["cook"].tolist() == raw_results("cdd")["cook.scores"].tolist()
    assert cases.loc[cases["influential"], "case"].tolist() == ["18", "48"]
    assert main_precision(run).iterations[["samples", "resamples"]].loc[5].tolist() == [1999, 1000]
    assert len(refit_inputs(run)) == 3


def test_cases_are_numbered_if_a_line_of_their_ids_is_lost(tmp_path):
    folder = PSN / "cdd/run3/rundir"
    (tmp_path / "raw_results_run3.csv").write_bytes((folder / "raw_results_run3.csv").read_bytes())
    (tmp_path / "skipped_individuals1.csv").write_text("".join(f"{n}\n" for n in range(2, 60)))
    run = pkvpc.load(PSN / "llp/run3/run3.mod", settings={"influence.folder": str(tmp_path)})
    result = found_case_influence(run)
    assert (result.heading, result.highest["case"].iloc[0]) == ("Group", "48")


@pytest.mark.sweep
def test_profiles_are_psns(run):
    assert_psns_limits(pkvpc.profile(run, jobs=1).table)


@pytest.mark.sweep
def test_case_deletion_is_psns(run):
    own, psn = pkvpc.influence(run, jobs=1).deletions, found_case_influence(run).deletions
    for name, tolerance in {"ofv": 1e-3, "delta_ofv": 1e-3, "cook": 0.02}.items():
        assert own.fits[name].to_numpy() == pytest.approx(psn.fits[name].to_numpy(), abs=tolerance)
    assert own.values[psn.values.columns].to_numpy() == pytest.approx(
        psn.values.to_numpy(), rel=5e-3
    )


def subject_ofvs(data, x):
    """Each subject's FOCE objective function of the phenobarbital model, written out by hand."""
    samples = data[data["AMT"] == 0].reset_index(names="sample")
    doses = samples[["sample", "ID", "TIME"]].merge(data, on="ID", suffixes=("", "_dose"))
    doses = doses[(doses["TIME_dose"] <= doses["TIME"]) & (doses["AMT"] > 0)]
    subject, sample = samples["ID"].factorize()[0], doses["sample"].factorize()[0]
    amount, elapsed = doses["AMT"].to_numpy(), (doses["TIME"] - doses["TIME_dose"]).to_numpy()
    typical_cl = x[0] * (1 + x[2] * (samples["WGT"].to_numpy() - 1.3))
    of_subject = np.eye(subject.max() + 1)[subject].T

    def predicted(eta):
        volume = x[1] * np.exp(eta[subject, 1])
        decay = (typical_cl * np.exp(eta[subject, 0]) / volume)[sample] * elapsed
        parts = amount / volume[sample] * np.exp(-decay)
        f, by_cl = np.bincount(sample, parts), -np.bincount(sample, parts * decay)
        return f, np.column_stack([by_cl, -f - by_cl])

    eta, dv = np.zeros((len(of_subject), 2)), samples["DV"].to_numpy()
    variance = x[5] * predicted(eta)[0] ** 2  # without INTERACTION, at ETA = 0
    for _ in range(60):
        f, slopes = predicted(eta)
        weighted = slopes / variance[:, None]
        information = np.einsum("so,oi,oj->sij", of_subject, weighted, slopes) + np.diag(1 / x[3:5])
        pull = of_subject @ (weighted * (dv - f)[:, None]) - eta / x[3:5]
        eta += np.linalg.solve(information, pull[..., None])[..., 0]
    ofv = of_subject @ (np.log(variance) + (dv - f) ** 2 / variance) + eta**2 @ (1 / x[3:5])
    return ofv + np.log(x[3:5].prod() * np.linalg.det(information))


def log_root_determinant(data, x):
    """Half the log determinant of R⁻¹SR⁻¹ at `x`, by central differences of `subject_ofvs`."""
    steps = 3e-4 * np.diag(x)
    scores = [
        (subject_ofvs(data, x + h) - subject_ofvs(data, x - h)) / (2 * h.sum()) for h in steps
    ]
    hessian = np.empty((6, 6))
    for i, j in combinations_with_replacement(range(6), 2):
        corners = product((1, -1), repeat=2)
        total = sum(a * b * subject_ofvs(data, x + a * steps[i] + b * steps[j]) for a, b in corners)
        hessian[i, j] = hessian[j, i] = total.sum() / (4 * steps[i, i] * steps[j, j])
    return (
        np.linalg.slogdet(np.inner(scores, scores) / 4)[1] / 2 - np.linalg.slogdet(hessian / 2)[1]
    )


@pytest.mark.sweep
def test_covariance_ratios_are_those_of_exact_derivatives(run):
    """PsN's ratios have the error of NONMEM's finite differences, so they are no reference.

    The ratios are worked out here at NONMEM's estimates, for the cases where PsN's are furthest
    from pkvpc's. The hand-written OFV is first checked against NONMEM's.
    """
    own = pkvpc.influence(run, jobs=1).deletions.fits["covariance_ratio"].to_numpy()
    raw = pd.read_csv(PSN / "cdd/run3/rundir/raw_results_run3.csv")
    estimates = raw[["CL", "V", "CLWGT", "IVCL", "IVV", "SIGMA(1,1)"]].to_numpy()
    data = pd.read_csv(PSN / "llp/run3/pheno.dta", sep=r"\s+")
    assert subject_ofvs(data, estimates[0]).sum() == pytest.approx(raw["ofv"][0], abs=1e-3)
    whole = log_root_determinant(data, estimates[0])
    for case in np.argsort(-abs(np.log(own / raw["cov.ratios"][1:].to_numpy())))[:5] + 1:
        exact = np.exp(log_root_determinant(data[data["ID"] != case], estimates[case]) - whole)
        assert own[case - 1] == pytest.approx(exact, rel=0.005)
        assert raw["cov.ratios"][case] != pytest.approx(exact, rel=0.1)


def box_cox_powers(values, log_density):
    """The powers on whose scales PsN's proposal was normal, recovered from its density."""

    def misfit(powers):
        z = np.column_stack([np.ones(len(values)), special.boxcox(values, powers)])
        terms = np.multiply(*(z[:, at] for at in np.triu_indices(z.shape[1])))
        return log_density - terms @ np.linalg.lstsq(terms, log_density)[0]

    found = optimize.least_squares(misfit, np.full(values.shape[1], 0.7))
    assert found.fun.std() < 1e-3
    return found.x


@pytest.mark.sweep
def test_sir_is_psns_within_sampling_error(run):
    """pkvpc's limits and medians are at their levels among PsN's own weighted samples.

    PsN's importance ratios count all values alike on Box-Cox scales that it fits to its samples, so
    they are moved to the scale of THETAs and SDs. Its resamples are not used: it draws half of the
    samples without replacement, which leaves them between the likelihood and its proposal.
    """
    result, raw = pkvpc.sir(run, jobs=1), raw_results("sir").dropna(subset="ofv")
    values = raw[["CL", "V", "CLWGT", "IVCL", "IVV", "SIGMA(1,1)"]].to_numpy()
    relative = values / np.median(values, axis=0)
    powers = [1, 1, 1, 0.5, 0.5, 0.5] - box_cox_powers(relative, np.log(raw["relPDF"].to_numpy()))
    weights = raw["importance_ratio"].to_numpy() * (relative**powers).prod(axis=1)
    weights /= weights.sum()
    for level, name in {0.025: "lower", 0.5: "median", 0.975: "upper"}.items():
        below = values < result.table[name].to_numpy()
        shares, spread = weights @ below, level * (1 - level)
        theirs = np.maximum(weights**2 @ (below - shares) ** 2, spread * weights @ weights)
        assert (abs(shares - level) < 3 * np.sqrt(theirs + spread / len(result.draws))).all()
