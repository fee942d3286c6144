"""The diagnostics and the other reports as pages on a screen."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import pkvpc
from pkvpc.rendering.template import read_template
from pkvpc.resources import TEMPLATES
from tests.evaluation.test_run_log import FIXED, run_named
from tests.made_run import CONTROL, ESTIMATES, SE, data, kept, make_run, true_ofv, write_table
from tests.nonmem.made_output import MadeStep, write_run
from tests.rendering.browser import chromium, column

QUICK = {"simulation.replicates": 50}
OBSERVED = kept(data()).query("MDV == 0")


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """The diagnostics of run2, whose parent has a lower V, one parameter fewer and a higher OFV."""
    folder = tmp_path_factory.mktemp("screen") / "models"
    parent = {"control": FIXED, "estimates": ESTIMATES | {"THETA2": 32.0}, "ofv": true_ofv() + 7.5}
    run_named(folder, "run1", se={k: v for k, v in SE.items() if k != "THETA3"}, **parent)
    run = run_named(folder, "run2", head=";; 1. Based on: 1\n", ofv=true_ofv())
    (page,) = pkvpc.report(
        run, template="diagnostics", output=folder.parent / "out", settings=QUICK
    )
    return page


@pytest.fixture(scope="module")
def open_page():
    with chromium() as opener:
        yield opener


@pytest.fixture(scope="module")
def page(open_page, report):
    opened = open_page(report)
    opened.wait_for_selector("#pk-subject")
    return opened


def highest_dot(page, report, name):
    """Where on the screen the topmost blue of a figure's left half is, by the image's pixels."""
    pixels = np.asarray(Image.open(report.parent / f"figures/{name}.png").convert("RGB"), int)
    is_blue = pixels[..., 2] - pixels[..., 0] > 60
    height, width = is_blue.shape
    row, across = np.argwhere(is_blue[:, : width // 2])[0]
    image = page.locator(f"#fig-{name} img")
    image.evaluate("image => image.scrollIntoView({block: 'center'})")
    box = image.bounding_box()
    return box["x"] + across / width * box["width"], box["y"] + (row + 4) / height * box["height"]


def tip(page, within="main"):
    return page.locator(f"{within} .pk-tip > :not(small)").all_text_contents()


def test_the_page_opens_on_the_status_and_the_change_from_the_parent(page):
    assert page.locator("#sec-status table").bounding_box()["y"] < 400
    change = "ΔOFV −7.50 from the parent, run1, with 1 more estimated parameter."
    assert change in page.inner_text("#sec-status")
    at = column(page, "#tbl-parameters", "Parameter").index("V (L)")
    found = [column(page, "#tbl-parameters", h)[at] for h in ("Estimate", "Parent", "Change (%)")]
    assert found == ["40.0", "32.0", "+25.0"]
    assert not page.locator(".pk-signatures, .pk-front").count()


@pytest.mark.parametrize(("name", "value"), [("predictions", "DV"), ("cwres", "CWRES")])
def test_pointing_shows_the_subject_of_the_csv_file_and_of_the_data(page, report, name, value):
    saved = pd.read_csv(report.parent / f"figures/{name}.csv")
    top, record = saved.loc[saved["y"].idxmax()], OBSERVED.loc[OBSERVED[value].idxmax()]
    assert (top["ID"], top["TIME"]) == (record["ID"], record["TIME"])
    page.mouse.move(*highest_dot(page, report, name))
    subject, time, x, y = tip(page)
    assert (subject, time) == (f"ID {top['ID']:g}", f"Time: {top['TIME']:g}")
    shown = [float(text.rpartition(": ")[2]) for text in (x, y)]
    assert shown == pytest.approx([record["PRED"], record[value]], rel=1e-4)


def test_a_click_marks_the_subject_in_every_figure_and_opens_its_fit(page, report):
    worst = pd.read_csv(report.parent / "figures/worst-subjects.csv")["ID"].unique()
    top = OBSERVED.loc[OBSERVED["CWRES"].idxmax(), "ID"]
    page.mouse.click(*highest_dot(page, report, "cwres"))
    assert not page.locator("#pk-viewer").is_visible()
    assert f"ID {top} is marked" in page.inner_text("#pk-subject")
    n = (OBSERVED["ID"] == top).sum()
    marks = {"predictions": 2 * n, "predictions-log": 2 * n, "cwres": 2 * n, "eta-qq-1": 2}
    marks |= {"eta-pairs": 1, "vpc-time": n}
    assert {name: page.locator(f"#fig-{name} .pk-mark").count() for name in marks} == marks
    assert page.locator("#pk-subject canvas").count() == (top in worst)

    page.fill("#pk-subject input", f"{worst[0]:g}")
    page.keyboard.press("Enter")
    assert page.get_attribute("#pk-subject a", "href") == "#fig-worst-subjects"
    page.keyboard.press("Escape")
    assert not page.locator(".pk-mark").count()


def test_the_keyboard_goes_through_the_points_also_of_an_enlarged_figure(page):
    first, second = OBSERVED.nlargest(2, "CWRES")["ID"]
    page.focus("#fig-cwres img")
    page.keyboard.press("Enter")
    page.focus("#pk-viewer img")
    page.keyboard.press("ArrowDown")
    assert tip(page, "#pk-viewer")[0] == f"ID {first}"
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    assert page.locator("#pk-viewer .pk-mark").count() == 2 * (OBSERVED["ID"] == second).sum()
    page.click("#pk-viewer button")
    assert page.input_value("#pk-subject input") == str(second)
    page.click("#pk-subject button")


def test_linear_and_log_are_tabs_and_a_link_turns_to_its_figure(page):
    def shown(name):
        return [page.locator(f"#fig-{name}{end}").is_visible() for end in ("", "-log")]

    assert shown("predictions") == [True, False]
    page.get_by_role("tab", name="Log").first.click()
    assert shown("predictions") == [False, True]
    page.keyboard.press("ArrowLeft")
    assert shown("predictions") == [True, False]
    page.click("a[href='#fig-vpc-time-log']")
    assert shown("vpc-time") == [False, True]


def test_a_table_sorts_by_number_and_downloads_as_shown(page):
    table = "#tbl-parameters"
    before = column(page, table, "Estimate")
    for expected in (sorted(before, key=float), sorted(before, key=float)[::-1], before):
        page.locator(f"{table} th button", has_text="Estimate").click()
        assert column(page, table, "Estimate") == expected
    with page.expect_download() as download:
        page.click(f"{table} .pk-tools button")
    assert download.value.suggested_filename == "parameters.csv"
    saved = pd.read_csv(io.BytesIO(download.value.path().read_bytes()), dtype=str)
    assert list(saved["Estimate"]) == before


def test_without_scripts_and_on_a_phone_everything_is_there(open_page, report):
    page = open_page(report, 400, java_script_enabled=False)
    images = page.locator("main img")
    assert images.count() == len(list(report.parent.glob("figures/*.png")))
    assert all(0 < each.bounding_box()["width"] <= 400 for each in images.all())


@pytest.mark.sweep
def test_pandoc_alone_and_quarto_make_the_same_page(open_page, report, tmp_path):
    (copy := tmp_path / "diagnostics.qmd").write_bytes((TEMPLATES / copy.name).read_bytes())
    assert not read_template(copy).is_built_in
    run = report.parents[1] / "models/run2"
    (other,) = pkvpc.report(run, template=copy, output=tmp_path / "out", settings=QUICK)
    ours, theirs = (open_page(each).inner_text("body").split() for each in (report, other))
    assert ours == theirs


@pytest.mark.sweep
def test_without_subject_level_the_page_holds_no_points(open_page, tmp_path):
    run, settings = make_run(tmp_path / "run"), QUICK | {"subject_level": False}
    (file,) = pkvpc.report(run, template="diagnostics", output=tmp_path / "out", settings=settings)
    page = open_page(file)
    assert not page.locator("#pk-points, #pk-subject, #fig-worst-subjects").count()
    assert page.locator("#fig-cwres").count()
    assert {path.suffix for path in file.parent.glob("figures/*")} == {".png"}


@pytest.mark.sweep
def test_a_report_opens_on_its_findings_and_keeps_the_rows_of_a_parameter_together(
    open_page, tmp_path
):
    run, options = make_run(tmp_path / "run", ofv=true_ofv()), {"to": "html", "settings": QUICK}
    page = open_page(pkvpc.report(run, output=tmp_path / "a", **options)[0], 400)
    chapters = page.locator("main h1").all_text_contents()
    assert (chapters[1].split()[-1], chapters[-1]) == ("Summary", "Abbreviations")
    assert page.evaluate("document.documentElement.scrollWidth") <= 400
    table = "#tbl-parameters"
    page.locator(f"{table} th button", has_text="Estimate").dblclick()
    rows = page.locator(f"{table} tbody tr").all_text_contents()
    at = next(n for n, row in enumerate(rows) if row.startswith("IIV V"))
    assert [row[:6] for row in rows[at + 1 : at + 3]] == ["CV (%)", "IIV CL"]
    page.fill("#tbl-flags input", "shrinkage")
    assert len(column(page, "#tbl-flags", "Diagnostic")) == 1

    page = open_page(pkvpc.report(run, template="vpc", output=tmp_path / "b", **options)[0])
    assert page.locator("#fig-vpc-time").bounding_box()["y"] < 500
    assert not page.locator("#method p").first.is_visible()
    page.click("#TOC a[href='#method']")
    assert page.locator("#method p").first.is_visible()


@pytest.mark.sweep
def test_the_evaluation_of_5000_subjects_stays_under_15_mb(open_page, tmp_path):
    n, times, random = (
        5000,
        np.array([0, 0.5, 1, 2, 3, 4, 6, 8, 12, 18, 24]),
        np.random.default_rng(3),
    )
    etas, at = random.normal(0, [0.3, 0.7], (n, 2)).round(4), np.repeat(np.arange(n), len(times))
    rows = pd.DataFrame({"ID": at + 101, "TIME": np.tile(times, n), "BLQ": 0, "SEX": at % 2})
    rows["TIME"] = (rows["TIME"] * random.uniform(0.95, 1.05, len(rows))).round(2)
    rows["MDV"] = (rows["TIME"] == 0).astype(int)
    rows["AMT"] = (dose := 100 * (1 + at % 3)) * rows["MDV"]
    rows["WT"], rows["AGE"] = (
        random.uniform(50, 110, n).round(1)[at],
        random.integers(18, 80, n)[at],
    )
    for name, on in (("PRED", 0), ("IPRED", 1)):
        clearance = np.exp(1.2 + on * etas[at, 0]) * (rows["WT"] / 70) ** 0.75
        volume = 40 * np.exp(on * etas[at, 1])
        rows[name] = dose / volume * np.exp(-clearance / volume * rows["TIME"])
    rows["CWRES"] = rows["WRES"] = random.normal(size=len(rows)) * (1 - rows["MDV"])
    rows["DV"] = (rows["IPRED"] * (1 + 0.2 * rows["CWRES"]) * (1 - rows["MDV"])).round(6)
    rows["RES"] = rows["DV"] - rows["PRED"]
    step = MadeStep(estimates=ESTIMATES, se=SE, etas=tuple(map(tuple, etas)))
    counts = {"n_subjects": n, "n_records": len(rows), "n_observations": 10 * n}
    run = write_run(tmp_path / "run", "run1", CONTROL.rpartition("$TABLE")[0], [step], **counts)
    (run.with_suffix(".phi")).unlink()
    inputs = "ID TIME AMT DV MDV WT AGE SEX BLQ"
    rows[inputs.split()].to_csv(run.with_name("data.csv"), index=False)
    write_table(run.with_name("sdtab1"), rows, "ID TIME IPRED CWRES DV PRED RES WRES")

    (file,) = pkvpc.report(run, to="html", output=tmp_path / "out", settings=QUICK)
    assert file.stat().st_size < 15e6
    page = open_page(file)
    figures = json.loads(page.text_content("#pk-points"))["figures"]
    assert all(figures.values())
    assert {"predictions", "cwres", "eta-qq-1", "individuals-25", "vpc-time"} <= set(figures)
    page.fill("#pk-subject input", "2500")
    page.keyboard.press("Enter")
    assert page.locator("#fig-predictions .pk-mark").count() == 20
