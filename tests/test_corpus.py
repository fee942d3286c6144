"""pkvpc against real NONMEM runs. `make sweep` renders them all; CI renders a sample."""

import json
import re

import numpy as np
import pytest
from pypdf import PdfReader

import pkvpc
from pkvpc.cli import main
from pkvpc.evaluation.goodness_of_fit import observations
from pkvpc.nonmem.dataset import read_dataset
from pkvpc.opening import open_analysis
from pkvpc.predictive.api import vpc_of_each_endpoint
from tests.sections.everything import all_blocks, check_references
from tests.shared import CORPUS, corpus_runs

WITH_VPC = (
    "userzetsu/test_nonmem/test_model.mod",
    "xpose/inst/extdata/run001.mod",
    "xpose.xtras/inst/pkpd_m3/pkpd_m3/run.mod",
)
NO_PCVPC = ("xgxr054.mod",)  # every PRED is 0, so its VPC is plain
SAMPLE = ("objv_infinity.lst",)
QUICK = {"simulation.replicates": 100}


def paths(row):
    moved = "data-unresolved" in row["tags"]
    return {"run": CORPUS / row["run"], "data": CORPUS / row["data"] if moved else None}


@corpus_runs()
def test_summary_agrees_with_the_index(row, capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["summary", str(CORPUS / row["run"]), "--json"])
    found = json.loads(capsys.readouterr().out)
    for name in ("ofv", "n_subjects", "n_observations"):
        assert found[name] == (pytest.approx(float(row[name]), abs=6e-4) if row[name] else None)
    assert (found["minimization"], found["covariance"]) == (row["minimization"], row["covariance"])


@corpus_runs(lambda row: "counts" in row["checks"].split())
def test_the_data_set_gives_the_listings_counts(row):
    run = pkvpc.load(CORPUS / row["run"])
    problem = run.control.problems[0] if row["consistent"] == "yes" else None
    records = read_dataset(CORPUS / row["data"], problem or run.streams.on_disk.problems[0]).records
    counts = records["subject"].max(), (records["MDV"] == 0).sum(), len(records)
    assert counts == (int(row["n_subjects"]), int(row["n_observations"]), run.fit.n_records)


@corpus_runs(lambda row: row["consistent"] != "unknown")
def test_stale_files_are_noticed_and_sound_ones_are_not(row):
    run = pkvpc.load(**paths(row))
    is_damaged = run.files.control and run.streams.on_disk is None
    assert bool(run.mismatches) == (row["consistent"] == "no" or bool(is_damaged))


@corpus_runs(lambda row: row["methods"] == "FOCEI" and "pred" in row["checks"].split())
def test_iwres_gives_nonmems_epsilon_shrinkage(row):
    run = pkvpc.load(**paths(row))
    (shrinkage, *others) = run.fit.epsilons["shrinkage_sd"].dropna().unique().tolist() or [None]
    frame = observations(run, run.endpoints[0]).frame
    everyone = frame["subject"].nunique() == run.fit.n_subjects
    if others or not (shrinkage and everyone) or len(run.endpoints) > 1 or "IWRES" not in frame:
        pytest.skip("the run has no single IWRES, from all of its subjects, with a shrinkage")
    own = 100 * (1 - np.sqrt((frame["IWRES"] ** 2).mean()))
    assert max(own, 0) == pytest.approx(shrinkage, abs=0.1)


@corpus_runs(every=40)
def test_every_section_is_made_or_says_why_not(row):
    analysis = open_analysis(**paths(row), settings=QUICK)
    check_references(all_blocks(analysis))
    run = analysis.run
    if row["consistent"] == "yes" and run.fit.step and not run.simulates and _is_measured(run):
        corrected = bool(analysis.checks.vpcs) and analysis.checks.vpcs[0].corrected
        assert corrected != row["run"].endswith(NO_PCVPC)


@pytest.mark.sweep
@corpus_runs(
    lambda row: row["consistent"] == "yes" and row["ofv"] and "DESIGN" not in row["methods"]
)
def test_every_endpoint_with_observations_has_a_vpc_without_settings(row):
    run = pkvpc.load(**paths(row), settings={"simulation.replicates": 20})
    if run.records.loc[run.records["MDV"] == 0, "DV"].nunique() < 2:
        pytest.skip("DV is a placeholder")
    made, refused = vpc_of_each_endpoint(run)
    assert made
    assert all(run.records["DV"].iloc[each.rows].nunique() == 1 for each, _ in refused)


def _is_measured(run):
    """Whether a continuous endpoint has real observations, which a $DESIGN run's do not."""
    return any(run.records.loc[each.rows, "DV"].nunique() > 1 for each in run.continuous_endpoints)


def render(row, folder):
    html, pdf, docx = pkvpc.report(
        **paths(row), to="html,pdf,docx", output=folder, jobs=1, settings=QUICK
    )
    text = html.read_text(encoding="utf-8")
    assert not any(part in text for part in ("?@", "Traceback", str(CORPUS), ">nan<"))
    pages = [page.extract_text() for page in PdfReader(pdf).pages[:30]]
    (summary,) = (n for n, page in enumerate(pages) if re.search(r"^\W*1?\W*Summary$", page, re.M))
    assert "Disposition" in pages[summary + 1], "the summary takes more than one page"
    assert docx.stat().st_size > 10_000
    assert row["run"] not in WITH_VPC or (folder / "figures" / "vpc-summary.png").is_file()


@corpus_runs(lambda row: row["run"].endswith(SAMPLE))
def test_a_sample_renders(row, tmp_path):
    render(row, tmp_path)


@pytest.mark.sweep
@corpus_runs()
def test_every_run_renders(row, tmp_path):
    render(row, tmp_path)
