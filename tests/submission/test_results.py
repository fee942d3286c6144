"""A report's numbers are computed without its figures."""

from pathlib import Path

import pytest

import pkvpc
from pkvpc.rendering.manuscript import Manuscript
from pkvpc.rendering.template import read_template
from pkvpc.reporting.report import find_template
from pkvpc.reporting.subject import find_subject
from pkvpc.submission import results
from tests.made_run import make_run, true_ofv

QUICK = {"simulation.replicates": 20}


@pytest.mark.sweep
def test_no_figure_is_drawn_and_a_later_report_still_has_them(tmp_path, monkeypatch):
    made, files = set(), Manuscript.files

    def noted(manuscript):
        made.update(Path(name).suffix for name in files(manuscript))
        return files(manuscript)

    monkeypatch.setattr(Manuscript, "files", noted)
    run, template = make_run(tmp_path / "1", ofv=true_ofv()), read_template(find_template("vpc"))
    numbers = results.compute(template, find_subject(template, [run], {}, QUICK))
    assert any(name.startswith("figures/") for name in numbers.files)
    assert not made & {".png", ".svg"}
    pkvpc.report(run, template="vpc", to="html", output=tmp_path / "out", settings=QUICK)
    assert list(tmp_path.glob("out/figures/*.png"))
