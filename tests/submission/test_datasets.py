import math

import pytest

import pkvpc
from pkvpc.settings.schema import Settings
from pkvpc.submission.datasets import Reading, nonmem_data_set, table_data_set

MODEL = "$PROBLEM\n$INPUT {}\n$DATA data.csv {}\n$PRED Y=THETA(1)+EPS(1)\n$THETA 1\n$SIGMA 1\n"


def data_set(folder, text, *streams, **settings):
    (file := folder / "data.csv").write_text(text, encoding="utf-8")
    readings = []
    for number, stream in enumerate(streams, start=1):
        (path := folder / f"run{number}.mod").write_text(MODEL.format(*stream))
        run = pkvpc.load(path, settings=settings)
        readings.append(Reading(run, run.dataset))
    return nonmem_data_set("data", file, readings, shown=file)


def test_every_record_and_column_is_kept_and_flagged(tmp_path):
    text = (
        "# Made on Monday\n"
        "ID,DAT2,TIME,DV,FLAG,SUBJECT_CODE,COMMENT\n"
        "1,2020-01-31,8:30,1D1,0,007,.\n"
        '1,2020-01-31,9:30,BLQ,1,007,"haemolysed, 5 µL"\n'
        "#1,2020-02-01,8:00,3,0,007,late\n"
        "2,2020-02-01,8:00,.,0,101-001,\n"
    )
    stream = ("ID DAT2=DROP TIME DV FLAG", "IGNORE=@ IGNORE=(FLAG.EQ.1)")
    found = data_set(tmp_path, text, stream)
    assert found.csv().decode().split("\r\n") == [
        "ID,DAT2,TIME,DV,DV_C,FLAG,SUBJECT_,COMMENT,EXCLFL,EXCLRS",
        "1,2020-01-31,8:30,10,,0,007,,0,",
        '1,2020-01-31,9:30,,BLQ,1,007,"haemolysed, 5 uL",1,IGNORE=(FLAG.EQ.1)',
        "1,2020-02-01,8:00,3,,0,007,late,1,IGNORE=@",
        "2,2020-02-01,8:00,,,0,101-001,,0,",
        "",
    ]
    assert found.mapped == [
        ("SUBJECT_", "Name", "SUBJECT_CODE", "SUBJECT_"),
        ("COMMENT", "Value", "haemolysed, 5 µL", "haemolysed, 5 uL"),
    ]
    assert found.unlabelled == ["FLAG", "SUBJECT_CODE", "COMMENT"]
    assert "1 line of comments" in found.notes[-1]


def test_a_marked_record_with_few_numbers_is_no_comment(tmp_path):
    found = data_set(tmp_path, "ID,DV\n1,1\n#2,BLQ\n# see, above\n1,3\n", ("ID DV", "IGNORE=@"))
    assert found.table["DV_C"].tolist() == ["", "BLQ", ""]
    assert found.table["EXCLFL"].tolist() == [0, 1, 0]


def test_a_measurement_lists_only_its_special_code(tmp_path):
    (spec := tmp_path / "spec.csv").write_text("Variable,Unit,Codes\nWT,kg,-1 = Not done")
    text, stream = "1,1,70\n2,1,-1\n", ("ID DV WT", "")
    found = data_set(tmp_path, text, stream, specification=spec)
    assert found.variables[2]["codes"] == "-1 = Not done"


def test_each_selection_of_the_runs_has_its_flag(tmp_path):
    streams = [("ID DV", "RECORDS=2"), ("ID DV", "IGNORE=(ID.EQ.1)"), ("ID DV", "ACCEPT=(ID.GT.0)")]
    table = data_set(tmp_path, "1 5\n2 6\n3 7\n", *streams).table
    assert table.filter(like="EXCLFL").T.to_numpy().tolist() == [[0, 0, 0], [1, 0, 0], [0, 0, 1]]
    assert table["EXCLRS3"].tolist() == ["", "", "RECORDS in $DATA"]


def test_labels_follow_the_items_and_not_the_header(tmp_path):
    long = "Estimated glomerular filtration rate at screening"
    columns = {"GFR": {"label": long}, "SEX": {"label": "Sex", "categories": {0: "Male"}}}
    found = data_set(
        tmp_path,
        "ID,DV,LNDV,EGFR,SEX\n1,1,0,-99,0\n2,1,0,90,1\n",
        ("ID DROP DV GFR SEX", "IGNORE=@"),
        columns=columns,
        dv={"label": "Concentration", "unit": "mg/L", "scale": "log"},
    )
    entries = {each["name"]: each for each in found.variables}
    assert found.unlabelled == ["COL2"]
    assert (entries["LNDV"]["label"], entries["LNDV"]["unit"]) == ("Concentration", "log of mg/L")
    assert entries["EGFR"]["codes"] == "-99 = Missing"
    assert entries["SEX"]["codes"] == "0 = Male; not decoded: 1"
    assert found.mapped == [("EGFR", "Label", long, "Estimated glomerular filtration rate...")]


def test_fields_are_those_that_nmtran_reads(tmp_path):
    table = data_set(tmp_path, "1,0 5\n1,1 6\n", ("ID TIME DV", "")).table
    assert table[["TIME", "DV"]].to_numpy().tolist() == [[0, 5], [1, 6]]


def test_a_further_table_with_decimal_commas(tmp_path):
    (file := tmp_path / "r.csv").write_text("ID;SCORE;SITE\n1;1,5;a, b\n2;NA;c\n")
    options = {"label": "Responses", "keys": ["ID"], "settings": Settings(), "shown": file}
    table = table_data_set("r", file, **options).table
    assert table["SCORE"][0] == 1.5
    assert math.isnan(table["SCORE"][1])
    assert table["SITE"].tolist() == ["a, b", "c"]


def test_a_text_over_two_lines_is_refused_and_not_cut(tmp_path):
    stream = ("ID DV", "IGNORE=@")
    with pytest.raises(pkvpc.PkvpcError, match="goes on in the next line"):
        data_set(tmp_path, 'ID,DV,NOTE\n1,1,"late,\nand cold"\n1,3,none\n', stream)
    assert len(data_set(tmp_path, 'ID,DV,NOTE\n1,1,2" tube\n1,3,3" tube\n', stream).table) == 2
