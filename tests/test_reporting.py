"""Whole reports, through Quarto."""

import json
import shutil
import subprocess
import sys

import pytest
from docx import Document
from pypdf import PdfReader

import pkvpc
from pkvpc.resources import EXAMPLES, TEMPLATES
from tests.made_run import make_run, true_ofv


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_every_format_has_the_same_numbers_and_a_failure_changes_nothing(tmp_path):
    run, output = (
        pkvpc.load(make_run(tmp_path / "run", ofv=true_ofv()), settings={"title": "A $b$"}),
        tmp_path / "o",
    )
    inputs = contents(tmp_path / "run")
    html, pdf, docx = pkvpc.report(run, to="html,pdf,docx", output=output)
    pages = [" ".join(page.extract_text().split()) for page in PdfReader(pdf).pages]
    word = Document(docx)
    in_word = [cell.text for table in word.tables for row in table.rows for cell in row.cells]
    in_word += [paragraph.text for paragraph in word.paragraphs]
    for text in (html.read_text(encoding="utf-8"), " ".join(pages), " ".join(in_word)):
        assert all(part in text for part in ("A $b$", "2.73 to 4.04", "1.047"))
        assert not any(part in text for part in (str(tmp_path), "Example Licensee", "?@"))
    (summary,) = (n for n, page in enumerate(pages) if "52 observations from 11" in page)
    assert "Disposition of the records" in pages[summary + 1]
    assert json.loads((output / "results.json").read_text())["n_observations"] == 52
    assert (output / "tables" / "parameters.csv").is_file()

    before = contents(output)
    with pytest.raises(pkvpc.PkvpcError, match="group_by"):
        pkvpc.report(run, output=output, settings={"group_by": "ARM"})
    assert (contents(output), contents(tmp_path / "run")) == (before, inputs)


def test_the_vpc_template_needs_no_run(tmp_path):
    files = {"obs": EXAMPLES / "two_cohort/obs.csv", "sim": EXAMPLES / "two_cohort/sim.csv.gz"}
    (html,) = pkvpc.report(**files, template="vpc", to="html", output=tmp_path)
    (check, *_) = json.loads((tmp_path / "results.json").read_text())["vpcs"]
    assert (check["replicates"], sum(row["n"] for row in check["bands"]) / 3) == (500, 400)
    assert "Prediction-corrected VPC of concentration" in html.read_text(encoding="utf-8")


def test_the_website_renders_and_its_walk_through_agrees_with_pkvpc(tmp_path):
    root = TEMPLATES.parent
    shutil.copy(root / "_quarto.yml", tmp_path)
    for name in ("reports", "templates"):
        shutil.copytree(root / name, tmp_path / name)
    command = [sys.executable, "-m", "pkvpc", "quarto", "render"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr  # the page asserts that its own steps agree
    assert len(list((tmp_path / "_site" / "reports").rglob("fig-*.png"))) == 4


def test_a_template_renders_under_plain_quarto(tmp_path):
    shutil.copytree(TEMPLATES, tmp_path / "templates")
    make_run(tmp_path / "run")
    command = [sys.executable, "-m", "pkvpc", "quarto", "render", "templates/evaluation.qmd"]
    options = ["--to", "pkvpc-html", "-P", "run:run", "-P", "settings:{compound: Examplumab}"]
    done = subprocess.run([*command, *options], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    page = (tmp_path / "templates" / "evaluation.html").read_text(encoding="utf-8")
    assert all(part in page for part in ("Examplumab", "2.73 to 4.04", "data:image/png"))
