"""`pkvpc doctor --self-test`."""

from datetime import date

import pytest

from pkvpc import selftest
from pkvpc.cli import main
from pkvpc.errors import ToolError
from pkvpc.selftest.cases import CASES, Case


def doctor(folder, monkeypatch):
    monkeypatch.chdir(folder)
    with pytest.raises(SystemExit) as ended:
        main(["doctor", "--self-test"])
    (record,) = folder.iterdir()
    return ended.value.code, record.read_text(encoding="utf-8")


def test_this_installation_passes_and_gets_a_dated_record(tmp_path, monkeypatch):
    status, record = doctor(tmp_path, monkeypatch)
    assert (status, record.count("\npassed ")) == (0, len(CASES)), record
    assert record.startswith(f"pkvpc self-test, {date.today():%Y}")


def refuses(_):
    raise ToolError("Quarto does not start.", remedy="Install it again.")


@pytest.mark.parametrize(
    "compute", [lambda _: ([1.02], [1]), lambda _: ([1, float("nan")], [1, 1]), refuses]
)
def test_a_case_that_is_wrong_or_cannot_be_made_fails(tmp_path, monkeypatch, compute):
    monkeypatch.setattr(selftest, "CASES", [Case("A case", 0.01, compute)])
    status, record = doctor(tmp_path, monkeypatch)
    assert status == 1
    assert "0 of 1 cases passed" in record
    assert "FAILED  A case" in record
