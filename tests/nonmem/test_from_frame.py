import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pkvpc
from pkvpc.errors import DataError


def frame(**changes):
    columns = {
        "id": ["b", "b", "b", "a", "a", "a"],
        "Time": [0, 1, 8, 0, 1, 8],
        "AMT": [100, None, None, 50, None, None],
        "DV": [None, "4.5", "<0.5", ".", "2", ""],
    }
    return pd.DataFrame(columns | changes)


def test_a_laboratory_file_becomes_numbers_with_a_table_of_codes():
    data = pkvpc.dataset(frame(SEX=["M"] * 3 + ["F"] * 3, FED=[True] * 3 + [False] * 3))
    assert data.csv().decode().split() == [
        "ID,TIME,AMT,DV,SEX,FED,EVID,MDV,LLOQ,BLQ",
        "1,0,100,.,2,1,1,1,0.5,0",
        "1,1,.,4.5,2,1,0,0,0.5,0",
        "1,8,.,.,2,1,0,1,0.5,1",
        "2,0,50,.,1,0,1,1,0.5,0",
        "2,1,.,2,1,0,0,0,0.5,0",
        "2,8,.,.,1,0,0,1,0.5,0",
    ]
    codes = [["ID", 1, "b"], ["ID", 2, "a"], ["SEX", 1, "F"], ["SEX", 2, "M"]]
    assert data.codes.to_numpy().tolist() == codes
    assert data.settings == {"columns.SEX.categories": {1: "F", 2: "M"}}


def test_censored_samples_stay_with_the_limit_in_dv():
    records = pkvpc.dataset(
        frame(DV=[None, 4, "BLQ", None, 0.2, None]), lloq=1, blq="censor"
    ).records
    assert records["DV"].fillna(-1).tolist() == [-1, 4, 1, -1, 1, -1]
    assert records["MDV"].tolist() == [1, 0, 0, 1, 0, 1]
    assert records["BLQ"].tolist() == [0, 0, 1, 0, 1, 0]


def test_a_missing_covariate_is_never_read_as_zero():
    data = pkvpc.dataset(frame(WT=[70, *[None] * 5], AGE=[None, 40, None, 30, None, None]))
    assert data.records["WT"].tolist() == [70] * 3 + [-99] * 3
    assert data.records["AGE"].tolist() == [40] * 3 + [30] * 3
    assert "WT is missing in 1 subject, where it is -99." in data.notes


def test_clock_times_become_hours_since_each_first_record():
    times = pd.Timestamp("2026-03-01 08:00") + pd.to_timedelta([0, 1.5, 26, 50, 51, 58], unit="h")
    assert pkvpc.dataset(frame(Time=times)).records["TIME"].tolist() == [0, 1.5, 26, 0, 1, 8]


def test_ordered_scores_count_from_zero():
    scores = pd.Categorical(["mild", "none"], categories=["none", "mild", "severe"])
    assert pkvpc.dataset(pd.DataFrame({"ID": 1, "DV": scores})).records["DV"].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"WT": [70, 70, 70, "unknown", 60, 60]}, "'unknown' where a number belongs in row 4"),
        ({"WT": ["70,5"] * 6}, "WT has '70,5'"),
        ({"Time": [0, 8, 1, 0, 1, 8]}, "out of order in row 3"),
        ({"id": [1, 1, 2, 2, 1, 1]}, "out of order"),
        ({"Time": [0, None, 8, 0, 1, 8]}, "TIME is missing in row 2"),
        ({"DV": [3, 4, 5, None, 2, 1]}, "A dose has a sample in row 1"),
        ({"DV": [None, 4, "<1", None, 2, "<2"]}, "varies, and is unknown"),
        ({"body weight": 1}, "cannot name a data item"),
    ],
)
def test_what_is_ambiguous_is_refused(changes, message):
    with pytest.raises(DataError, match=message):
        pkvpc.dataset(frame(**changes))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.floats(-1e30, 1e30), min_size=1, max_size=8))
def test_the_data_reader_gives_back_the_values(tmp_path_factory, values):
    data = pkvpc.dataset(pd.DataFrame({"ID": 1, "DV": values}))
    stream = pkvpc.Stream("m", "$PRED Y = THETA(1) + ETA(1)\n$THETA 1\n$OMEGA 1", data)
    run = stream.load(folder=tmp_path_factory.mktemp("runs"))
    np.testing.assert_allclose(run.dataset.records["DV"], values, rtol=1e-14, atol=1e-300)
