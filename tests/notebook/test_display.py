"""Results, sections and blocks show themselves in Jupyter."""

import base64
import inspect
import re
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from IPython.core.formatters import DisplayFormatter

import pkvpc
from pkvpc import blocks, sections
from pkvpc.display import Result
from pkvpc.opening import open_analysis
from pkvpc.rendering import kernel
from pkvpc.resources import EXAMPLES
from pkvpc.settings.schema import Settings
from tests.documents import HOSTILE
from tests.made_run import make_run


@pytest.fixture(autouse=True)
def _no_document(monkeypatch):
    monkeypatch.setattr(kernel, "settings", None)


@pytest.fixture
def run(tmp_path):
    make_run(tmp_path)
    return pkvpc.load(tmp_path)


def shown(value):
    """What Jupyter gets for the last expression of a cell: the page, and the plain text."""
    data, _ = DisplayFormatter().format(value)
    return BeautifulSoup(data["text/html"], "html.parser"), data["text/plain"]


def rows_of(page):
    return [
        [cell.text.strip() for cell in row.find_all(["td", "th"])] for row in page.find_all("tr")
    ]


def test_a_summary_is_its_status_estimates_and_flags(run):
    result = pkvpc.summary(run)
    page, text = shown(result)
    assert len(rows_of(page)) == 1 + len(result.parameters)
    assert f"{run.name}. Finished." in page.p.text
    assert [item.text for item in page.find_all("li")] == list(result.flags)
    assert text == repr(result)
    assert len(text) < 3000


def test_a_section_is_its_text_tables_and_pictures(run):
    section = sections.covariates(run) + sections.convergence(run)
    page, text = shown(blocks.Blocks(section))
    pictures = [base64.b64decode(each["src"].partition(",")[2]) for each in page.find_all("img")]
    assert (
        [each[1:4] for each in pictures]
        == [b"PNG"] * sum(isinstance(b, blocks.Figure) for b in section)
        != []
    )
    assert len(page.find_all("table")) == sum(isinstance(b, blocks.Table) for b in section) > 0
    assert "are summarised in Table 1" in page.text
    assert not re.search(r"Paragraph\(|object at 0x", text)


def test_sections_that_are_generators_show_themselves_too(run):
    page, _ = shown(sections.provenance(open_analysis(run=run.files.control)))
    assert ["pkvpc", pkvpc.__version__] in rows_of(page)


def test_a_table_has_its_printed_headings_and_keeps_text_as_text():
    cells = pd.DataFrame({"a": ["x", "y", "z"], "b": [HOSTILE, "2", "3"], "c": "hidden"})
    table = blocks.Table(
        "t", cells, HOSTILE, heads={"b": "B", "c": None}, row_labels=["X", None, "Z"], groups="GGH"
    )
    page, text = shown(table)
    assert rows_of(page) == [["a", "B"], ["G"], ["X", HOSTILE], ["H"], ["Z", "3"]]
    assert [tag.text for tag in page.find_all("b")] == ["Table 1. "]
    assert HOSTILE in text


def test_a_document_without_subject_level_data_shows_none(monkeypatch):
    monkeypatch.setattr(kernel, "settings", Settings(subject_level=False))
    page, text = shown(blocks.Table("t", pd.DataFrame({"ID": ["4711"]}), "Subjects."))
    assert "4711" not in page.text + text


@pytest.mark.parametrize("subject_level", [True, False])
def test_a_result_follows_its_own_settings_outside_a_document(tmp_path, subject_level):
    (file := tmp_path / "data.csv").write_text("ID,TIME,AMT,DV\n4711,2,100,.\n4711,1,.,5\n")
    page, text = shown(pkvpc.check_data(file, settings={"subject_level": subject_level}))
    assert ("4711" in page.text, "4711" in text) == (subject_level, subject_level)


def test_a_result_without_a_view_shows_its_frames():
    @dataclass
    class Novel(Result):
        table: pd.DataFrame

    page, _ = shown(Novel(pd.DataFrame({"x": [1 / 3, 20000.0]})))
    assert rows_of(page) == [["x"], ["0.3333"], ["20000"]]


@pytest.mark.sweep
def test_every_public_function_gives_something_that_shows_itself():
    from pkvpc.predictive.continuous.result import Vpc
    from pkvpc.predictive.discrete.result import OutcomeCheck

    known = {"Vpc": Vpc, "OutcomeCheck": OutcomeCheck}
    unshown = []
    for name in pkvpc.__all__:
        if inspect.isfunction(function := getattr(pkvpc, name)):
            returned = inspect.signature(function).return_annotation
            if isinstance(returned, str):
                returned = eval(returned, vars(inspect.getmodule(function)) | known)
            unshown += [
                kind.__name__
                for kind in get_args(returned) or [returned]
                if getattr(kind, "__module__", "").startswith("pkvpc")
                and not hasattr(kind, "_repr_html_")
            ]
    assert unshown == []


def test_the_reports_of_many_runs_show_their_documents_and_failures():
    from pkvpc.reporting.batch import Reports

    failed = {"run2": pkvpc.PkvpcError("The listing is incomplete.", remedy="Run it again.")}
    page, text = shown(Reports(Path("index.html"), {"run1": (Path("run1.pdf"),)}, failed))
    assert rows_of(page) == [["Run", "Documents"], ["run1", "run1.pdf"]]
    assert "No report of run2" in text
    assert "The listing is incomplete." in text


def test_every_section_is_decorated_to_show_itself():
    from pkvpc import sections
    from pkvpc.sections import analysis, comparison, exposure_response, scenarios, trials

    undecorated = [
        f"{module.__name__}.{name}"
        for module in (sections, analysis, comparison, exposure_response, scenarios, trials)
        for name, function in inspect.getmembers(module, inspect.isfunction)
        if function.__module__.startswith(module.__name__) and not name.startswith("_")
        if get_args(function.__annotations__["return"])
        in [(blocks.Block,), (blocks.Table,), (blocks.Figure,)]
        if not hasattr(function, "__wrapped__")
    ]
    assert undecorated == []


@pytest.mark.sweep
def test_the_results_of_the_examples_are_short_tables_or_pictures(run):
    few = {"simulation.replicates": 20, "dosing.draws": 40}
    run = pkvpc.load(run.files.control, settings=few)
    example = EXAMPLES / "exposure_response"
    ids = run.records["ID"].unique()
    responses = pd.DataFrame({"ID": ids, "AE": np.resize([0, 1, 1, 0], len(ids))})
    results = [
        run,
        run.fit,
        run.dataset,
        pkvpc.verify(run),
        pkvpc.vpc(run),
        pkvpc.simulate(run, n=2),
        pkvpc.screen(run),
        pkvpc.forest(run),
        pkvpc.exposures(run),
        pkvpc.dataset(pd.read_csv(EXAMPLES / "oral_study/source.csv")),
        pkvpc.check_data(example / "data.csv"),
        pkvpc.exposure_response(run, responses, "AE"),
        pkvpc.scenarios(EXAMPLES / "dose_finding/scenarios.yml"),
        pkvpc.trial(EXAMPLES / "bioequivalence/trial.yml", changes={"trials": 3}),
    ]
    for result in results:
        page, text = shown(result)
        assert page.find("table") or page.find("img"), type(result)
        assert len(text) < 8000, type(result)
