"""Fits of real control streams from their own initial values, against NONMEM's."""

import signal
from contextlib import contextmanager

import numpy as np
import pytest

import pkvpc
from tests.shared import CORPUS, corpus_index, corpus_runs, needs_shared

pytestmark = needs_shared
CPU_SECONDS = 300  # for each run; one that takes longer is a miss
CLASSICAL = ("FO", "FOCE", "FOCEI", "LAPLACE")


def is_successful(row):
    return (
        "pred" in row["checks"].split()
        and row["minimization"] == "successful"
        and row["methods"].split()[-1] in CLASSICAL
    )


def successful_runs():
    """Smallest first, and differential equations last."""
    rows = filter(is_successful, corpus_index())
    return sorted(
        rows, key=lambda row: (row["advan"] in ("ADVAN6", "ADVAN13"), int(row["n_observations"]))
    )


def both_fits(row, folder):
    """pkvpc's run and NONMEM's, of the control stream that the listing shows."""
    theirs = pkvpc.load(CORPUS / row["listing"], data=CORPUS / row["data"])
    folder.mkdir(exist_ok=True)
    (folder / "model.mod").write_text(theirs.control.text, encoding="utf-8")
    options = {"data": CORPUS / row["data"], "jobs": 1}
    return pkvpc.fit(folder / "model.mod", folder / "run", **options), theirs


def errors_agree(ours, theirs):
    """For each of NONMEM's standard errors, whether pkvpc has one within 10%."""
    given = theirs.fit.estimates["se"].dropna()
    return (abs(ours.fit.estimates["se"].reindex(given.index) / given - 1) <= 0.1).tolist()


@pytest.mark.parametrize(
    "name",
    [
        "pharmpy/src/pharmpy/internals/example_models/pheno.mod",  # FOCE-I, sandwich
        "THEO-FO.CTL",  # FO, BLOCK, G and H in a table
        "supp1/402.ctl",  # MATRIX=R, synonyms in a table
    ],
)
def test_a_fit_gives_nonmems_estimates_errors_and_tables(name, tmp_path):
    (row,) = (row for row in successful_runs() if row["run"].endswith(name))
    ours, theirs = both_fits(row, tmp_path)
    assert (ours.fit.minimization, ours.made_by, ours.mismatches) == ("successful", "pkvpc", ())
    assert ours.fit.ofv == pytest.approx(theirs.fit.ofv, abs=0.002)
    mine, given = ours.fit.estimates, theirs.fit.estimates
    assert mine["fixed"].equals(given["fixed"])
    assert (abs(mine["estimate"] - given["estimate"]) / given["se"]).max() < 0.02
    np.testing.assert_allclose(mine["se"], given["se"], rtol=0.01)
    np.testing.assert_allclose(ours.fit.correlation, theirs.fit.correlation, atol=0.02)
    assert theirs.tables.usable
    for table, expected in zip(ours.tables.usable, theirs.tables.usable, strict=True):
        assert list(table.frame) == list(expected.frame)
        for label in expected.frame.columns.difference(["NPD", "NPDE"]):
            column = expected.frame[label]
            slack = 0.01 * column.std() + 1e-6
            np.testing.assert_allclose(table.frame[label], column, 0.01, slack, err_msg=label)


@contextmanager
def cpu_limit(seconds):
    def expire(*_):
        raise TimeoutError

    usual = signal.signal(signal.SIGPROF, expire)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, usual)


def refit(row, folder):
    """pkvpc's OFV less NONMEM's, `errors_agree` at the same optimum, and how the fit ended."""
    try:
        with cpu_limit(CPU_SECONDS):
            ours, theirs = both_fits(row, folder)
    except TimeoutError:
        return np.inf, [], f"stopped after {CPU_SECONDS} s"
    except pkvpc.PkvpcError as error:
        return np.inf, [], error.cause
    above = ours.fit.step.ofv - theirs.fit.step.ofv
    return above, errors_agree(ours, theirs) if abs(above) <= 0.1 else [], ours.fit.minimization


#: The runs in which pkvpc is known to fall short. Every other run must reach NONMEM's OFV within
#: 0.1 and, where the optimum is the same, all of its standard errors within 10%.
OFV_ABOVE = {"2complag/A4403.mod": 0.84}
ERRORS_THAT_DIFFER = {
    "nmw-nonmem/docs-japan/1-THEO-NONMEM-OUT/THEO-LAPLI.R74/THEO-LAPLI.CTL": 4,
    "babelmixr2/tests/testthat/wbc2-nonmem/wbc2.nmctl": 3,
    "nlmixr2test/nonmem/ode/runODE068.ctl": 1,
}
#: The search passes below NONMEM's OFV, to where one subject's Laplace approximation is singular,
#: and ends as terminated. A slow machine runs out of time before that.
SINGULAR = {"xpose.xtras/inst/pkpd_m3/pkpd_m3/run.mod"}


@pytest.mark.sweep
@pytest.mark.skipif(not hasattr(signal, "SIGPROF"), reason="there is no timer of CPU time")
@corpus_runs(is_successful)
def test_each_run_reaches_nonmems_optimum_and_standard_errors(row, tmp_path):
    above, errors, ending = refit(row, tmp_path)
    if row["run"] in SINGULAR and ending.startswith(("stopped after", "terminated")):
        pytest.xfail(ending)
    assert ending == "successful"
    assert above <= OFV_ABOVE.get(row["run"], 0.1)
    assert errors.count(False) <= ERRORS_THAT_DIFFER.get(row["run"], 0)
