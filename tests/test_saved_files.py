"""Files as people save them give the result of the clean file, or a message with their line."""

import pandas as pd
import pytest

import pkvpc
from pkvpc.errors import DataError, InputError
from pkvpc.evaluation.vpc.files import read_tables


@pytest.fixture
def write(tmp_path):
    def write(text, name="data.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write


def profile(dose, sample, header="TIME"):
    return f"ID,{header},AMT,DV\n1,{dose},100,\n1,{sample},,5\n"


@pytest.mark.parametrize(
    "text",
    [
        profile("31.01.2026 23:00", "01.02.2026 0:30"),
        profile("31/01/26 23:00", "01/02/26 00:30"),
        profile("1/31/2026 11:00 PM", "2/1/2026 12:30 AM"),
        profile("31JAN2026:23:00:00", "01FEB2026:00:30:00"),
        profile("2026/01/31 23:00", "2026/02/01 00:30"),
        profile("01/02/2026 8:00", "01/02/2026 9:30"),  # either order gives the same time
        profile("8:00", "9:30"),
        profile("31-Jan-26,23:00", "01-Feb-26,0:30", "DATE,TIME"),
        profile("20260131,23:00", "20260201,0:30", "DATE,TIME"),
        profile("01/02/2026,23:00", "02/02/2026,0:30", "DAT1,TIME"),
        "C,ID,TIME,AMT,DV\n.,1,0,100,.\nC,1,1,.,99\n.,1,1.5,.,5\n",
    ],
    ids=range(11),
)
def test_a_sample_is_an_hour_and_a_half_after_its_dose(write, text):
    assert pkvpc.nca(write(text))["tmax"].tolist() == [1.5]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (profile("01/02/2026 8:00", "02/02/2026 8:00"), "line 3: The date could have its day or"),
        (profile("30.01.2026 8:00", "32.01.2026 8:00"), "line 3: The date cannot be read"),
        (profile("46093.33", "46093.5"), "line 2: TIME looks like a spreadsheet's number"),
        ("Study 1\nID,TIME,DV\n1,1,5\n2,1,lost\n1,2,4\n", "line 4: DV has 'lost'"),
        ("ID,TIME,DV\n1,1,5\n2,1,5\n2,1,6\n1,2,4\n", "line 4: A subject has two samples"),
    ],
    ids=range(5),
)
def test_an_analysis_names_the_line_of_the_file(write, text, message):
    with pytest.raises(DataError, match=message):
        pkvpc.nca(write(text))


def test_an_analysis_names_the_row_of_a_frame():
    frame = pd.DataFrame({"ID": [1, 2, 1], "TIME": [1, 1, 2], "DV": [5, "lost", 4]}, [7, 8, 9])
    with pytest.raises(DataError, match="in row 2 "):
        pkvpc.nca(frame)


def test_observations_at_clock_times_are_hours_since_the_first_record(write):
    obs = write(profile("8:00", "9:30"))
    assert read_tables(obs, obs).records["TIME"].tolist() == [0, 1.5]


def test_text_among_the_observed_times_is_blamed_on_the_observations(write):
    obs, sim = write("ID,TIME,DV\n1,5,1\n2,lost,0\n"), write("ID,TIME,DV\n1,4,1\n", "sim.csv")
    with pytest.raises(InputError, match=r"data\.csv, line 3: TIME is `lost`"):
        pkvpc.vpc(obs=obs, sim=sim)


MODEL = "$PROB\n$INPUT ID TIME DV\n$DATA data.csv IGNORE=@\n$PRED Y=THETA(1)\n$THETA 1\n"


@pytest.mark.parametrize(
    ("rows", "message"),
    [("1,2,3\n,,\n", "line 3: This row holds no value"), ("1,2,3\n1\t2,5\t3\n", "line 3: .* more")],
)
def test_a_data_set_that_never_ran_is_not_taken_for_what_it_cannot_mean(write, rows, message):
    write("ID,TIME,DV\n" + rows)
    with pytest.raises(InputError, match=message):
        _ = pkvpc.load(write(MODEL, "run1.mod")).dataset


def test_columns_in_another_order_go_by_position_with_a_warning(write, capsys):
    write("ID,DV,TIME\n1,2,3\n")
    assert pkvpc.load(write(MODEL, "run1.mod")).dataset.records["DV"].tolist() == [3]
    assert "headed DV in data.csv is read as TIME" in capsys.readouterr().err


def test_blanks_pasted_into_a_control_stream_are_blanks(write):
    run = pkvpc.load(write(MODEL.replace("$THETA 1", "\xa0$THETA\xa02"), "run1.mod"))
    assert [each.initial for each in run.declared.values()] == [2]
