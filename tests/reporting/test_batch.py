import json
import subprocess
import sys

import pytest

import pkvpc
from pkvpc.reporting.batch import _names
from pkvpc.run.patterns import find_runs
from tests.made_run import make_run, true_ofv

TEMPLATE = """---
jupyter: python3
---

```{python}
#| tags: [parameters]
run = None
```

```{python}
import pkvpc
from pkvpc.rendering.document import Document

doc, run = Document(), pkvpc.load(run)
doc.record({"status": run.fit.status, "ofv": run.fit.ofv, "flags": [run.settings.title]})
doc.close()
```
"""


def test_a_pattern_finds_each_run_once_in_the_order_of_its_number(tmp_path):
    for name in ("m10", "m9"):
        make_run(tmp_path / name)
    (tmp_path / "notes.csv").write_text("a\n")
    found = find_runs([tmp_path / "*", tmp_path / "m9" / "run1.mod"])
    assert [files.folder.name for files in found.values()] == ["m9", "m10"]
    with pytest.raises(pkvpc.PkvpcError, match="No run matches"):
        find_runs([tmp_path / "*.ctl"])


def test_runs_of_one_name_are_told_apart(tmp_path):
    runs = {tmp_path / "a/run1.mod": "run1", tmp_path / "b/run1.mod": "run1", tmp_path / "2": "2"}
    assert list(_names(runs).values()) == ["a/run1", "b/run1", "2"]


def test_many_runs_get_their_own_settings_and_an_index_and_skip_when_unchanged(tmp_path):
    (tmp_path / "t.qmd").write_text(TEMPLATE)
    for name in "ab":
        make_run(tmp_path / "runs" / name, ofv=true_ofv())
        (tmp_path / "runs" / name / "pkvpc.yml").write_text(f"title: <i>{name}</i>")
    command = [sys.executable, "-m", "pkvpc", "report", "runs/*", "gone.mod", "-t", "t.qmd"]
    command += ["--to", "html", "-j", "2"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("pkvpc: ")) == (1, 1), done.stderr
    output = tmp_path / "pkvpc-reports"
    assert json.loads((output / "b-run1-t/results.json").read_text())["flags"] == ["<i>b</i>"]
    page = (output / "index.html").read_text(encoding="utf-8")
    for part in ('href="a-run1-t/run1-t.html"', "&lt;i&gt;a", f"{true_ofv():.2f}", "no such file"):
        assert part in page
    assert str(tmp_path) not in page

    again = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "2 reports of 3 needed no change" in again.stderr
