"""Whole reports, through Quarto."""

import csv
import json
import re
import shutil
import subprocess
import sys

import pytest
from pypdf import PdfReader

import pkvpc
from pkvpc.resources import EXAMPLES, TEMPLATES
from tests.documents import lacking
from tests.made_run import CONTROL, make_run, true_ofv


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_every_format_has_the_same_numbers_and_a_users_words_stay_words(tmp_path):
    words = "=1+1 $a$ *b* <i> #c {{< meta d >}}"
    control = CONTROL.replace("Made-up", f"Problem {words}").replace("WT on CL", words)
    sex = {"label": f"Label {words}", "categories": {0: f"@Category {words}", 1: "-2+3"}}
    settings = {"title": f"Title {words}", "columns": {"SEX": sex}, "text": tmp_path / "text"}
    run = pkvpc.load(make_run(tmp_path / "run", control=control, ofv=true_ofv()), settings=settings)
    (tmp_path / "text").mkdir()
    (tmp_path / "text/conclusions.md").write_text("CL is {{parameters.cl.estimate}} L/h.")
    inputs, output = contents(tmp_path / "run") | contents(tmp_path / "text"), tmp_path / "o"

    documents = pkvpc.report(run, to="html,pdf,docx", output=output)
    expected = [f"{place} {words}" for place in ("Title", "Problem", "Label", "@Category", "0.5 ;")]
    for path in documents:
        assert lacking(path, [*expected, "2.73 to 4.04", "1.047", "CL is 3.32 L/h."]) == []
        assert len(lacking(path, [str(tmp_path), "Example Licensee", "?@"])) == 3
    pages = [" ".join(page.extract_text().split()) for page in PdfReader(documents[1]).pages]
    summary = next(n for n, page in enumerate(pages) if "52 observations from 11" in page)
    assert re.match(r".{0,80}2 Introduction", pages[summary + 1])
    assert json.loads((output / "results.json").read_text())["n_observations"] == 52
    texts = [path.read_text(encoding="utf-8") for path in output.rglob("*.csv")]
    cells = {cell for text in texts for row in csv.reader(text.splitlines()) for cell in row}
    assert {f"'@Category {words}", "'-2+3"} <= cells
    assert [cell for cell in cells if cell.startswith(("=", "@", "-2+"))] == []

    before = contents(output)
    assert pkvpc.report(run, to="html,pdf,docx", output=output) == documents
    with pytest.raises(pkvpc.PkvpcError, match="group_by"):
        pkvpc.report(run, output=output, settings={"group_by": "ARM"})
    assert contents(output) == before
    assert contents(tmp_path / "run") | contents(tmp_path / "text") == inputs


def test_the_vpc_template_needs_no_run(tmp_path):
    files = {"obs": EXAMPLES / "two_cohort/obs.csv", "sim": EXAMPLES / "two_cohort/sim.csv.gz"}
    (html,) = pkvpc.report(**files, template="vpc", to="html", output=tmp_path)
    (check, *_) = json.loads((tmp_path / "results.json").read_text())["vpcs"]
    assert (check["replicates"], sum(row["n"] for row in check["bands"]) / 3) == (500, 400)
    assert "Prediction-corrected VPC of concentration" in html.read_text(encoding="utf-8")


@pytest.mark.sweep
def test_a_template_renders_under_plain_quarto(tmp_path):
    shutil.copytree(TEMPLATES, tmp_path / "templates")
    make_run(tmp_path / "run")
    command = [sys.executable, "-m", "pkvpc", "quarto", "render", "templates/evaluation.qmd"]
    options = ["--to", "pkvpc-html", "-P", "run:run", "-P", "settings:{compound: Examplumab}"]
    done = subprocess.run([*command, *options], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    page = (tmp_path / "templates" / "evaluation.html").read_text(encoding="utf-8")
    assert all(part in page for part in ("Examplumab", "2.73 to 4.04", "data:image/png"))
