"""The demo, a new project, and this project's own pages."""

import json
import re
import shutil
import subprocess
import sys

import pytest
from pypdf import PdfReader

import pkvpc
from pkvpc.rendering.template import read_template
from pkvpc.resources import TEMPLATES
from tests.documents import lacking

ROOT = TEMPLATES.parent


def quarto_render(folder, *arguments):
    command = [sys.executable, "-m", "pkvpc", "quarto", "render", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return folder / "_site"


@pytest.fixture
def site(tmp_path):
    for name in ("_quarto.yml", "index.qmd", "README.md"):
        shutil.copy(ROOT / name, tmp_path)
    for name in ("reports", "templates", "docs"):
        shutil.copytree(ROOT / name, tmp_path / name)
    return tmp_path


def test_the_demo_finds_the_values_that_its_study_was_simulated_with(tmp_path):
    html, pdf = pkvpc.demo(tmp_path)
    results = json.loads((tmp_path / "results.json").read_text())
    assert (results["minimization"], results["covariance"]) == ("successful", "ok")
    for found, true in zip(results["parameters"], [12, 90, 9, 140, 1.1, 0.5], strict=False):
        assert abs(found["estimate"] - true) < 3 * found["se"]
    assert "Prediction-corrected VPC of concentration" in html.read_text(encoding="utf-8")
    assert "pkvpc run" in PdfReader(pdf).pages[0].extract_text()
    assert lacking(pdf, ["DRAFT", "For the analyst"]) == ["DRAFT", "For the analyst"]
    assert lacking(pdf, ["The model described the 991 concentrations of 120 subjects"]) == []


def test_a_new_project_has_the_cells_of_the_analysis_and_keeps_what_was_there(tmp_path):
    (tmp_path / "models").mkdir()
    for name in ("README.md", "models/run1.ctl", "models/run2.ctl"):
        (tmp_path / name).write_text("Mine")
    assert tmp_path / "templates/evaluation.qmd" in pkvpc.init(tmp_path)
    assert ((tmp_path / "README.md").read_text(), pkvpc.init(tmp_path)) == ("Mine", [])
    ours, whole = (read_template(folder / "analysis.qmd") for folder in (tmp_path, TEMPLATES))
    assert ours.defaults == whole.defaults | {"runs": ["models/*.ctl"]}
    assert [cell.code for cell in ours.cells[1:]] == [cell.code for cell in whole.cells[1:]]
    assert tmp_path / "chapters/_02-introduction.qmd" in ours.included


@pytest.mark.sweep
def test_a_new_project_renders_with_what_is_written_in_a_chapter(tmp_path):
    pkvpc.init(tmp_path)
    with (tmp_path / "chapters/_02-introduction.qmd").open("a") as chapter:
        chapter.write("\nThere were {{n_subjects}} subjects.\n")
    quarto_render(tmp_path, "--to", "pkvpc-html", "-P", "compound:Examplumab")
    expected = ["Examplumab", "CL/F", "There were 120 subjects. 3 Objectives"]
    assert lacking(tmp_path / "_report/analysis.html", expected) == []


@pytest.mark.sweep
def test_the_walk_through_agrees_with_pkvpc_and_shows_the_plain_vpc_mislead(site):
    quarto_render(site, "reports/pcvpc-walkthrough.qmd", "--to", "html")  # it asserts the former
    page = " ".join((site / "_site/reports/pcvpc-walkthrough.html").read_text("utf-8").split())
    plain, corrected = re.search(r"wrong: (\d+) of 18 .*? right leaves (\d+)", page).groups()
    assert int(plain) >= 9 > 3 >= int(corrected)


@pytest.mark.sweep
def test_the_website_has_its_pages_and_downloads(site):
    reports = quarto_render(site) / "reports"
    for page in (ROOT / "reports").glob("*.qmd"):
        text = (reports / f"{page.stem}.html").read_text(encoding="utf-8")
        downloads = re.findall(r'href="([^"]+\.(?:pdf|docx))"', text)
        assert downloads
        assert all((reports / name).is_file() for name in downloads)
