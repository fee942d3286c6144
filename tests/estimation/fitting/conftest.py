"""Fits of the one-way layout of `tests.estimation.one_way`."""

import pytest

import pkvpc
from tests.estimation.one_way import CONTROL, ROWS


@pytest.fixture
def model(tmp_path):
    """Writes the control stream with some changes."""
    ROWS.to_csv(tmp_path / "data.csv", index=False)
    (tmp_path / "models").mkdir()

    def write(changes=None, more=""):
        text = CONTROL
        for old, new in (changes or {}).items():
            assert old in text
            text = text.replace(old, new)
        (path := tmp_path / "models" / "one.mod").write_text(text + more)
        return path

    return write


@pytest.fixture
def fitted(model, tmp_path):
    return lambda *changes, more="", **options: pkvpc.fit(
        model(*changes, more=more), tmp_path / "run", **{"jobs": 1} | options
    )
