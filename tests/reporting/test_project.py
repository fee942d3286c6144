"""A project's page, and which of its reports are made again."""

import os
import shutil
from pathlib import Path

import pandas as pd
import pytest

import pkvpc
from pkvpc.rendering import dependencies
from pkvpc.rendering.index import index_page
from pkvpc.run import case_deletions, profiles, resamples, searches
from tests.made_run import CONTROL, edit, make_run, true_ofv
from tests.rendering.browser import chromium, column

SIMULATION = CONTROL.partition("$ESTIMATION")[0] + "$SIMULATION (1) ONLYSIM\n$TABLE DV FILE=sim\n"
STORED = (resamples.FILE, resamples.SIR_FILE, profiles.FILE, case_deletions.FILE, searches.FILE)


def add_run(folder, number, parent="", change=0.0):
    """Put run `number` into a folder that all runs share, with tables of its own."""
    control = f";; 1. Based on: {parent}\n" + CONTROL.replace("tab1", f"tab{number}")
    made = make_run(folder.parent / "made", control=control, ofv=true_ofv() + change).parent
    folder.mkdir(exist_ok=True)
    for path in made.iterdir():
        shutil.move(path, folder / path.name.replace("1", str(number)))
    return folder / f"run{number}.mod"


@pytest.mark.parametrize(
    ("files", "matters"),
    [
        ({"run4.mod": CONTROL.replace("tab1", "tab4"), "run4.lst": "", "sdtab4": ""}, False),
        ({"run3.mod": CONTROL.replace("tab1", "tab3"), "run3.lst": "again", "run3.cov": ""}, False),
        ({"run4.mod": "$PROBLEM\n", "run4/run4.lst": "", "modelfit_dir4/command.txt": ""}, False),
        ({"other/run1.mod": CONTROL, "data2.csv": ""}, False),
        ({"plots.R": "", "run2.pdf": "", "Notes.DOCX": ""}, False),
        ({"boot.R/raw_results_run2.csv": ""}, True),
        ({"run1.lst": "the parent has run again"}, True),
        ({"run2.mod": CONTROL}, True),
        ({"run2.cov": ""}, True),
        ({"sim.mod": SIMULATION}, True),
        ({"run3.mod": SIMULATION}, True),
        ({"vpc_dir1/vpc_results.csv": ""}, True),
        ({"run3.boot/raw_results_run2.csv": "", "run3.boot/run3.mod": CONTROL}, True),
        *(({f"run3.refits/{name}": "{}"}, True) for name in STORED),
        *(({f"refits/{name}": "{}", "refits/model.mod": CONTROL}, True) for name in STORED),
        ({"MOVED.csv": ""}, True),
        ({"unknown": ""}, True),
    ],
)
def test_only_what_a_report_could_use_puts_it_out_of_date(tmp_path, files, matters):
    for number in "123":
        (tmp_path / f"run{number}.mod").write_text(CONTROL.replace("tab1", f"tab{number}") + ";")
        (tmp_path / f"run{number}.lst").write_text(number)
    read = {
        "files": {str(path): dependencies.checksum(path) for path in tmp_path.iterdir()},
        "folders": {str(tmp_path): sorted(os.listdir(tmp_path))},  # noqa: PTH208
        "missing": [str(tmp_path / "moved.csv")],
        "parents": [str(tmp_path / "run1.lst")],
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    options = {"output": tmp_path.parent / "out", "by_products": ()}
    assert dependencies.unchanged(read, run=tmp_path / "run2.mod", **options) != matters
    assert not dependencies.unchanged(read, **options)


@pytest.mark.sweep
def test_the_log_is_in_the_order_of_the_tree_and_sorts_and_filters(tmp_path):
    parents = {1: "", 2: 1, 3: 1, 4: 2, 5: 3, 6: 5, 7: 5, 10: 4}
    runs = [add_run(tmp_path / "runs", n, parent, -(n**2)) for n, parent in parents.items()]
    edit(runs[-1], ";;", ";; 2. Description: <b>=1+1\n;;")
    documents = {run.stem: [Path(run.stem, "page.html")] for run in runs}
    file = tmp_path / "index.html"
    file.write_text(index_page(pkvpc.compare(runs), documents, {"run3": ["A flag."]}, {}), "utf-8")
    with chromium() as open_page:
        page, table = open_page(file, 400), "#tbl-run-log"
        assert page.evaluate("document.documentElement.scrollWidth") <= 400
        assert column(page, table, "Run") == [f"run{n}" for n in (1, 2, 4, 10, 3, 5, 6, 7)]
        page.get_by_role("button", name="ΔOFV").click()
        changes = ["-84.00", "-24.00", "-16.00", "-12.00", "-11.00", "-8.00", "-3.00", ""]
        assert column(page, table, "ΔOFV") == changes
        page.get_by_role("button", name="Flags").dblclick()
        assert column(page, table, "Run")[0] == "run3"
        page.fill(f"{table} input", "<b>")
        assert column(page, table, "Description") == ["<b>=1+1"]
        assert page.get_attribute("tbody tr:visible a", "href") == "run10/page.html"


@pytest.mark.sweep
def test_only_new_and_changed_runs_and_their_children_are_rendered_again(tmp_path):
    models, output = tmp_path / "models", tmp_path / "reports"
    options = {"template": "diagnostics", "settings": {"simulation.replicates": 20}, "jobs": 1}

    def rendered():
        def times():
            return {path.stem: path.stat().st_mtime_ns for path in output.glob("*/*.html")}

        before = times()
        assert not pkvpc.report_all(str(models / "run*.mod"), output=output, **options).failed
        return sorted(name[:4] for name, time in times().items() if before.get(name) != time)

    add_run(models, 2, parent=1, change=-4)
    add_run(models, 3)
    assert rendered() == ["run2", "run3"]
    assert rendered() == []
    add_run(models, 1)
    assert rendered() == ["run1", "run2"]
    add_run(models, 1, change=2)
    assert rendered() == ["run1", "run2"]
    log = pd.read_csv(output / "run-log.csv", index_col="run")
    assert log.at["run2", "delta_ofv"] == pytest.approx(-6)
    assert "ΔOFV −6.00" in (output / "run2-diagnostics/run2-diagnostics.html").read_text("utf-8")
