import numpy as np
import pandas as pd
import pytest
from IPython.core.interactiveshell import InteractiveShell

import pkvpc
from pkvpc.estimation.fitting import api

MEAN = "$PRED\nY = THETA(1) + ETA(1) + EPS(1)\n$THETA 1\n$OMEGA 1\n$SIGMA 1\n$EST METHOD=1"


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng()  # so that no earlier fit of it is in the cache
    values = 5 + np.repeat(np.linspace(-2, 2, 12), 3) + random.normal(0, 0.3, 36)
    return pkvpc.dataset(pd.DataFrame({"ID": np.repeat(range(12), 3), "TIME": 0, "DV": values}))


def test_an_extension_replaces_whole_records_and_keeps_the_rest(data):
    text = pkvpc.Stream("a", MEAN, data).extend("b", "$THETA 2 FIX", drop=["EST"]).control
    assert ("$THETA 2 FIX" in text, "$THETA 1" in text, "$EST" in text) == (True, False, False)
    assert text.index("$PROBLEM") < text.index("$INPUT ID TIME DV") < text.index("$PRED")


def test_only_a_changed_model_is_fitted_again(data, monkeypatch):
    fitted, fit = [], api.fit
    monkeypatch.setattr(api, "fit", lambda model, *a, **k: fitted.append(fit(model, *a, **k).name))
    base = pkvpc.Stream("base", MEAN, data)
    for stream in (base, base.extend("other", "$THETA 3"), pkvpc.Stream("base", MEAN, data)):
        estimate = stream.fit().fit.estimates.at["THETA1", "estimate"]
        assert estimate == pytest.approx(data.records["DV"].mean(), rel=1e-3)
    assert fitted == ["base", "other"]
    data.records["DV"] += 1
    assert base.fit().fit.estimates.at["THETA1", "estimate"] == pytest.approx(estimate + 1, 1e-3)


def test_a_later_problem_is_fitted_again_when_its_own_data_change(data, tmp_path):
    later = "\n$PROBLEM\n$INPUT ID TIME DV MDV\n$DATA more\\b.csv IGNORE=@\n"
    text = f"$PROBLEM\n$INPUT ID TIME DV MDV\n$DATA a.csv IGNORE=@\n{MEAN}{later}"
    stream = pkvpc.Stream("two", text + MEAN[MEAN.index("$THETA") :])
    (tmp_path / "more").mkdir()
    data.records.to_csv("a.csv", index=False)
    for shift in (1, 2):
        data.records.eval(f"DV = DV + {shift}").to_csv("more/b.csv", index=False)
        rows = (stream.fit().files.folder / "two.ext").read_text().splitlines()
        found = [float(row.split()[1]) for row in rows if "-1000000000" in row]
        assert found == pytest.approx(data.records["DV"].mean() + np.array([0, shift]), rel=1e-3)


@pytest.mark.parametrize("items", ["ID DV TIME MDV", "ID TIME DV"])
def test_an_input_record_must_list_the_columns_of_the_data(data, items):
    pkvpc.Stream("a", f"$INPUT ID DROP Y1=DV MDV\n{MEAN}", data).load()
    with pytest.raises(pkvpc.PkvpcError, match="which are ID TIME DV MDV"):
        pkvpc.Stream("a", f"$INPUT {items}\n{MEAN}", data).load()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("; more\nY = 2*Y\n$THETA 3", "line 2: `Y = 2.Y` stands before"),
        ("THETA 3", "stands before"),
        ("$THETTA 3", "Did you mean `THETA`"),
    ],
)
def test_a_change_that_would_be_lost_or_misplaced_is_refused(text, words):
    with pytest.raises(pkvpc.PkvpcError, match=words):
        pkvpc.Stream("a", MEAN).extend("b", text)


def test_cells_hand_their_streams_to_python(data):
    shell = InteractiveShell(user_ns={"data": data})
    shell.run_line_magic("load_ext", "pkvpc")
    shell.run_cell_magic("nonmem", "one --data data", MEAN)
    shell.run_cell_magic("nonmem", "two --extends one --drop EST", "$THETA 7 ; {braces} $HOME")
    assert pkvpc.predict(shell.user_ns["two"].load())["PRED"].eq(7).all()
    with pytest.raises(pkvpc.PkvpcError, match="Did you mean `one`"):
        shell.run_cell_magic("nonmem", "three --extends on", "$THETA 2")
