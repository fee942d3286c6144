"""Markup in a study's files stays text in the interactive pages, the slides and the define file."""

import csv
import json
import zipfile

import pandas as pd
import pptx
import pytest
from lxml import etree

import pkvpc
from pkvpc.cli import main
from pkvpc.resources import EXAMPLES
from tests.documents import lacking, squeeze
from tests.rendering.browser import chromium

pytestmark = pytest.mark.sweep

SCRIPT = "</script><img src=x onerror=alert(1)>"
MARKUP = {
    "title": f"{SCRIPT}</title></a:t>]]>&xxe;&#60;<!--",
    "weight": '"><svg onload=alert(2)>',
    "unit": "$\\frac{$_^",
    "sex": "=cmd|' /C calc'!A0",
    "male": "<b>M</b>&amp;",
    "female": '#panic("F") _x0041_',
    "dv": "[a](javascript:alert(3)) {{< env HOME >}}",
    "comment": "<iframe src=a> `c` @fig-x",
    "parameter": "<b>V</b> *a* $b$",
    "column": "<i>=1+1</i>",
    "description": "\\input{x} <!ENTITY e 'v'> ::: {.x}",
}
CONTROLS = "\x1b\x07\x0b\ufffe"
STUDY = EXAMPLES / "exposure_response"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hostile")
    data = pd.read_csv(STUDY / "data.csv").query("ID < 50")
    data = data.assign(SEX=data["ID"] % 2, **{MARKUP["column"]: data["ID"] % 3})
    data = data.assign(NOTE=f"=1+{SCRIPT}{CONTROLS}".replace(" ", "/"))
    data.to_csv(folder / "data.csv", index=False)
    named = data.assign(
        ID=data["ID"].map(lambda n: "__proto__" if n == 2 else f"{n}{SCRIPT}{CONTROLS}"),
        SEX=data["SEX"].map({0: MARKUP["male"], 1: MARKUP["female"]}),
    )
    pd.concat([named, named.tail(1)]).to_csv(folder / "source.csv", index=False)
    responses = pd.read_csv(STUDY / "responses.csv").query("ID < 50")
    responses["SEX"] = (responses["ID"] % 2).map({0: MARKUP["male"], 1: MARKUP["female"]})
    responses.loc[responses.index[-1], "ID"] = 999
    responses.rename(columns={"SEX": MARKUP["column"]}).to_csv(folder / "ae.csv", index=False)
    with (folder / "spec.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(
            [
                ["Variable", "Label", "Unit", "Description"],
                ["WT", MARKUP["weight"] + CONTROLS, MARKUP["unit"], MARKUP["description"]],
            ]
        )
    categories = {0: MARKUP["male"] + CONTROLS, 1: MARKUP["female"]}
    settings = {
        "title": MARKUP["title"] + CONTROLS,
        "compound": SCRIPT,
        "author": SCRIPT,
        "specification": "spec.csv",
        "dv": {"label": MARKUP["dv"], "unit": MARKUP["unit"]},
        "columns": {"SEX": {"label": MARKUP["sex"], "categories": categories}},
        "parameters": {"THETA2": {"label": MARKUP["parameter"]}},
        "covariates": ["WT", "SEX"],
        "simulation": {"replicates": 20},
    }
    (folder / "pkvpc.yml").write_text(json.dumps(settings))
    model = (STUDY / "run1.mod").read_text().replace("MDV WT", "MDV WT SEX GRP=DROP NOTE=DROP")
    model = model.replace("KA (1/h)", MARKUP["comment"] + CONTROLS[:2])
    for name in ("run1", "run2"):
        (folder / f"{name}.mod").write_text(f";; 2. Description: {SCRIPT}{CONTROLS[:2]}\n{model}")
        pkvpc.fit(folder / f"{name}.mod", folder / name)
    return folder


def assert_page_is_inert(file, expected):
    """Use a page in Chromium, which fails on any request, dialog or error."""
    with chromium() as open_page:
        page = open_page(file)
        for image in page.locator("main img:visible").all():
            image.evaluate("image => image.scrollIntoView({block: 'center'})")
            box = image.bounding_box()
            for step in range(2, 10):
                page.mouse.move(
                    box["x"] + box["width"] * step / 10, box["y"] + box["height"] * (1 - step / 11)
                )
        if page.locator("#pk-subject input").count():
            for subject in ("__proto__", f"3{SCRIPT}", SCRIPT):
                page.fill("#pk-subject input", subject)
                page.keyboard.press("Enter")
        for heading in page.locator("thead th:first-child button:visible").all():
            heading.click()
        assert not page.locator("[onerror], [onload], iframe, a[href^='javascript']").count()
        text = squeeze(page.evaluate("document.body.textContent"))
        assert [words for words in expected if squeeze(words) not in text] == []


def assert_deck_is_inert(file, expected):
    with zipfile.ZipFile(file) as archive:
        for name in archive.namelist():
            if name.endswith((".xml", ".rels")):
                assert not etree.fromstring(archive.read(name)).xpath("//*[@TargetMode]"), name
    runs = (slide.element.xpath(".//a:t/text()") for slide in pptx.Presentation(file).slides)
    text = squeeze("".join(each for texts in runs for each in texts))
    assert [words for words in expected if squeeze(words) not in text] == []


@pytest.mark.parametrize(
    ("source", "template", "shown"),
    [
        ("source.csv", "data", ["title", "weight", "unit", "sex", "male", "dv"]),
        ("run1", "diagnostics", ["title", "parameter"]),
    ],
)
def test_in_a_page_and_its_slides(study, source, template, shown):
    page, deck = pkvpc.report(
        study / source, template=template, to="html,pptx", output=study / template
    )
    assert_page_is_inert(page, [MARKUP[key] for key in shown])
    assert_deck_is_inert(deck, [MARKUP[key] for key in shown])


def test_in_the_page_of_a_project(study):
    runs = [study / "run1", study / "run2"]
    pkvpc.report_all(runs, template="diagnostics", output=study / "project")
    assert_page_is_inert(study / "project/index.html", [SCRIPT])


def test_in_exposure_response(study):
    arguments = ["exposure-response", study / "run1", study / "ae.csv", "--response", "SCORE"]
    arguments += ["--covariates", MARKUP["column"], "--to", "html,pptx", "-o", study / "response"]
    with pytest.raises(SystemExit, match="0"):
        main(list(map(str, arguments)))
    (page,), (deck,) = (study.glob(f"response/*.{suffix}") for suffix in ("html", "pptx"))
    assert_page_is_inert(page, [MARKUP["title"], MARKUP["column"].upper()])
    assert_deck_is_inert(deck, [MARKUP["title"], MARKUP["column"].upper()])


def test_in_the_define_file_and_the_data_sets(study):
    folder = pkvpc.package(study / "run1", study / "package", template="diagnostics")
    shown = ["weight", "unit", "sex", "male", "female", "dv", "column", "description"]
    assert lacking(folder / "analysis/datasets/define.pdf", [MARKUP[key] for key in shown]) == []
    with (folder / "analysis/datasets/data.csv").open(encoding="utf-8", newline="") as file:
        assert not [cell for row in csv.reader(file) for cell in row if cell[:1] in tuple("=+@")]
    assert pkvpc.check_package(folder).passed
