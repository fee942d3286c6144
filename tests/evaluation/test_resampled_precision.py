import json
import math
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pkvpc.blocks import Figure, Table
from pkvpc.errors import InputError
from pkvpc.evaluation.refit_summaries import other_optimum
from pkvpc.evaluation.resampled_precision import bootstrap_findings, precisions
from pkvpc.evaluation.summary import summary
from pkvpc.nonmem.listing.values import EstimationMethod
from pkvpc.run.resamples import find_resamples, read_bootstrap
from pkvpc.run.run import load
from pkvpc.sections import estimates, resampling
from pkvpc.sections.refit_wording import refit_check
from tests.made_run import ESTIMATES, edit, make_run
from tests.sections.everything import check_references
from tests.shared import CORPUS, needs_shared

SIMVAL = CORPUS / "PMXForest/inst/extdata/SimVal"
OFV = 512.3
# A file of the first release. It stays as it is: every later release must open it.
VERSION_1 = """{"format": "pkvpc bootstrap", "version": 1, "pkvpc": "0.1.0", "run": "run1",
"method": "FOCEI", "seed": 7, "stratify": ["SEX"], "requested": 3, "original_ofv": 512.3,
"refit_ofv": 509.0, "original": [1.2, 40, 0.75, 0.09, 0.5, 0.04],
"parameters": ["THETA1", "THETA2", "THETA3", "OMEGA(1,1)", "OMEGA(2,2)", "SIGMA(1,1)"],
"samples": [
{"sample": 1, "status": "successful", "ofv": 500, "message": "", "values": [1, 41, 1, 1, 1, 1]},
{"sample": 2, "status": "terminated", "ofv": 501, "message": "", "values": [1, 45, 1, 1, 1, 1]},
{"sample": 3, "status": "failed", "ofv": null, "message": "No OFV.",
 "values": [null, null, null, null, null, null]}]}"""


def write_psn(folder, *, ofv=OFV, original=ESTIMATES, n=39):
    """Sample k has THETA1 = k/10; then come a terminated, a boundary and a crashed fit."""
    names = ["CL", "V", "X", "sex", "OMEGA(2,2)", "SIGMA(1,1)"]
    header = ["model", "problem", "minimization_successful", "estimate_near_boundary", "ofv"]
    rows = [[0, 1, 1, 0, ofv, *original.values()]]
    rows += [[k, 1, 1, 0, 500, k / 10, 41, 1, 0.1, 0.6, 0.05] for k in range(1, n + 1)]
    rows += [[n + 1, 1, 0, 0, 500, *[9] * 6], [n + 2, 1, 1, 1, 500, *[9] * 6]]
    table = pd.DataFrame(rows, columns=header + names).assign(**{f"se{n}": "NA" for n in names})
    folder.mkdir()
    crashed = f"{n + 3},run failed: NMtran failed\n"
    (folder / "raw_results_run1.csv").write_text(table.to_csv(index=False) + crashed)
    (folder / "command.txt").write_text("/opt/psn/bootstrap-5.3.1 run1.mod -samples=50")


def tables(blocks):
    return {block.name: block for block in blocks if isinstance(block, Table)}


def test_psns_bootstrap_enters_the_parameter_table_on_its_scales(tmp_path):
    path = make_run(tmp_path, ofv=OFV)
    write_psn(tmp_path / "anything")
    run = load(path)
    (result,) = precisions(run)
    assert list(result.counts.values()) == [50, 39, 1, 1, 1, 8, 39]
    # With 39 values, (n + 1)p picks the first, the 20th and the last.
    row = result.table.loc["THETA1", ["lower", "median", "upper"]]
    np.testing.assert_allclose(row.astype(float), np.exp([0.1, 2.0, 3.9]))
    cells = tables(estimates.parameters(run))["parameters"].cells
    assert cells["Bootstrap median (95% CI)"].iloc[0] == "7.39 (1.11 to 49.4)"
    assert bootstrap_findings(run) == ["The bootstrap was based on 39 of 50 planned runs (78.0%)."]
    blocks = resampling.bootstrap(run)
    check_references(blocks)
    (figure,) = (block for block in blocks if isinstance(block, Figure))
    assert set(figure.data.groupby("panel", observed=True)["count"].sum()) == {39}
    json.dumps(summary(run).as_dict(), allow_nan=False)
    (lenient,) = precisions(load(path, settings={"bootstrap.keep_terminated": True}))
    assert lenient.table.at["THETA1", "upper"] > math.exp(3.9)


@pytest.mark.parametrize("change", [{"ofv": OFV + 1}, {"original": ESTIMATES | {"THETA2": 42}}])
def test_a_bootstrap_of_another_fit_is_named_and_not_used(tmp_path, change):
    path = make_run(tmp_path, ofv=OFV)
    write_psn(tmp_path / "bootstrap_dir1", **change)
    found = find_resamples(load(path))
    assert found.results == ()
    assert "bootstrap_dir1" in found.passed_over[0]


def test_the_results_of_psns_other_tools_are_no_bootstrap(tmp_path):
    path = make_run(tmp_path, ofv=OFV)
    write_psn(tmp_path / "boot")
    (tmp_path / "boot/command.txt").write_text("/opt/psn/cdd run1.mod -case_column=ID")
    assert find_resamples(load(path)).results == ()


def test_the_largest_bootstrap_is_used_and_a_damaged_one_is_named(tmp_path):
    path = make_run(tmp_path, ofv=OFV)
    for name, n in (("a", 5), ("b", 45), ("c", 50)):
        write_psn(tmp_path / name, n=n)
    (tmp_path / "c/raw_results_run1.csv").write_bytes(b"\0\xff")
    found = find_resamples(load(path))
    assert [each.file.parent.name for each in found.results] == ["b"]
    assert len(found.passed_over) == 2
    (chosen,) = find_resamples(load(path, settings={"bootstrap.folder": "a"})).results
    assert len(chosen.samples) == 8


def test_the_first_stored_format_opens_and_a_later_one_is_refused(tmp_path):
    path, file = make_run(tmp_path, ofv=OFV), tmp_path / "boot/bootstrap.json"
    file.parent.mkdir()
    file.write_text(VERSION_1)
    run = load(path)
    (result,) = precisions(run)
    assert (result.table.at["THETA2", "median"], result.has_interval) == (41, False)
    assert "509.00" in bootstrap_findings(run)[1]
    assert tables(resampling.bootstrap(run))["bootstrap-fits"].notes == ["Sample 3 failed: No OFV."]
    edit(file, '"version": 1', '"version": 2')
    with pytest.raises(InputError, match="Upgrade"):
        read_bootstrap(file)


def psn_rows(file, title, names):
    """Rows of the section `title` in one of PsN's result files."""
    lines = [line.replace('"', "").split(",") for line in file.read_text().splitlines()]
    lines = [[cell.strip() for cell in line] for line in lines]
    rows = lines[[line[0] for line in lines].index(title) + 2 :]
    found = (next(row for row in rows if row[0] == name) for name in names)
    return pd.DataFrame(
        [float(cell) for cell in row[1:] if cell not in ("", "NA")] for row in found
    )


@needs_shared
def test_the_intervals_are_those_that_psn_printed():
    bootstrap, sir = precisions(load(SIMVAL / "run7.mod"))
    assert (bootstrap.counts["terminated"], bootstrap.counts["near a boundary"]) == (32, 42)
    for result, file, title in (
        (bootstrap, "bs7.dir/bootstrap_results.csv", "percentile.confidence.intervals"),
        (sir, "sir7.dir/sir_results.csv", "Quantiles (R type=2)"),
    ):
        printed = psn_rows(SIMVAL / file, title, ["2.5%", "97.5%"]).iloc[:, -17:]
        own = result.table.loc[result.resamples.values.columns[3:], ["lower", "upper"]]
        np.testing.assert_allclose(own.T, printed, rtol=2e-6)


@needs_shared
def test_a_bootstrap_of_another_model_in_the_corpus_is_not_taken(tmp_path):
    for file in SIMVAL.glob("run7.*"):
        shutil.copy(file, tmp_path)
    shutil.copytree(SIMVAL.parent / "tte/bootstrap_tte_weibull_n500", tmp_path / "bootstrap_dir1")
    assert precisions(load(tmp_path / "run7.mod")) == ()


def optimum_flags(run, method, ofv):
    return list(other_optimum(run, "bootstrap", method, ofv))


def with_steps(run, *steps):
    """The run as if it had these steps, each a method's code, whether it only evaluates, an OFV."""
    made = tuple(
        replace(run.fit.step, method=EstimationMethod(code, code, evaluates), ofv=ofv)
        for code, evaluates, ofv in steps
    )
    return replace(run, fit=replace(run.fit, steps=made, step=made[-1]))


def test_a_refit_is_compared_only_with_an_ofv_of_its_own_kind(tmp_path):
    run = load(make_run(tmp_path, ofv=OFV))
    assert not optimum_flags(run, "FOCEI", OFV + 0.9)
    assert "another optimum" in optimum_flags(run, "FOCEI", OFV + 1.1)[0]

    saem = with_steps(run, ("SAEM", False, 300.0))  # NONMEM's SAEM objective is no likelihood
    assert not optimum_flags(saem, "SAEM", OFV)
    assert "not be compared" in refit_check(saem, OFV)
    assert "used FOCEI and not SAEM" in optimum_flags(saem, "FOCEI", OFV)[0]

    evaluated = with_steps(run, ("FOCEI", False, OFV), ("IMP", True, OFV - 40))
    assert not optimum_flags(evaluated, "FOCEI", OFV)
    assert "(reported: 512.30)" in refit_check(evaluated, OFV)
    # With 11 subjects and 300 samples each, the Monte Carlo error is about 0.5.
    assert not optimum_flags(evaluated, "IMP", OFV - 42)
    assert optimum_flags(evaluated, "IMP", OFV - 44)
