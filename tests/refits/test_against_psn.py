"""SIR, profiles and case deletion of the phenobarbital model, beside PsN's own."""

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
