"""Mistakes that are planted in generated studies are found, and clean studies give no finding."""

import numpy as np
import pandas as pd
import pytest

from pkvpc.evaluation.findings.api import check_data
from pkvpc.evaluation.findings.kinds import KINDS
from tests.made_studies import DESIGNS, Design, study, write
from tests.shared import CORPUS, corpus_index, needs_shared

_QUICK = ("placebo arm", "sparse")
_BASE = Design(n=90, dosing="listed", times=(0, 1, 2, 4, 8, 12), lloq=0.5)


def sample(rows, nth=3):
    return rows.index[rows["MDV"] == 0][nth]


def dose(rows, nth=2):
    return rows.index[rows["EVID"] == 1][nth]


def first(rows):
    return rows.index[0]


def every(rows):
    return rows.index


def put(where, **values):
    """Plant values, or functions of the old values, and expect a finding on the first such row."""

    def plant(rows):
        at = where(rows)
        for name, value in values.items():
            rows.loc[at, name] = value(rows.loc[at, name]) if callable(value) else value
        rows.loc[np.min(at), "planted"] = True
        return rows

    return plant


def copy(where, **values):
    def plant(rows):
        at = where(rows)
        again = rows.loc[[at]].assign(planted=True, **values)
        return pd.concat([rows.loc[:at], again, rows.loc[at + 1 :]])

    return plant


def keep(condition):
    return lambda rows: rows.query(condition).assign(
        planted=lambda left: left.index == left.index[0]
    )


def undosed(rows):
    rows = rows[rows["EVID"] == 0]
    return rows.assign(planted=rows.index == sample(rows, 0))


def in_other_unit(rows):
    rows["DV"] = rows["DV"] * 1000
    return put(lambda rows: sample(rows, 0))(rows)


def swapped(rows):
    at = sample(rows)
    order = [*range(first(rows), at), at + 1, at, *range(at + 2, rows.index[-1] + 1)]
    return rows.loc[order].assign(planted=lambda moved: moved.index == at)


MISTAKES = {
    "word in DV": ("unreadable", put(sample, DV="12..3")),
    "BLQ in DV": ("unreadable", put(sample, DV="BLQ")),
    "unit in AMT": ("unreadable", put(dose, AMT="100mg")),
    "no time": ("missing-item", put(sample, TIME=np.nan)),
    "no result": ("missing-item", put(sample, DV=np.nan)),
    "code for a result": ("missing-item", put(sample, DV=-99)),
    "EVID 7": ("invalid-record", put(sample, EVID=7, MDV=1)),
    "MDV 0 on a dose": ("invalid-record", put(dose, MDV=0)),
    "negative dose": ("invalid-record", put(dose, AMT=-100)),
    "amount on a sample": ("invalid-record", put(sample, AMT=100)),
    "II alone": ("invalid-record", put(dose, II=24)),
    "ADDL alone": ("invalid-record", put(dose, ADDL=2)),
    "RATE -3": ("invalid-record", put(dose, RATE=-3)),
    "half a compartment": ("invalid-record", put(dose, CMT=1.5)),
    "rows swapped": ("time-order", swapped),
    "ID used before": ("subject-id", put(every, ID=101)),
    "sample twice": ("duplicate", copy(sample)),
    "dose twice": ("duplicate", copy(dose)),
    "second result": ("same-time", copy(sample, DV=77.7)),
    "dose within ADDL": (
        "same-time",
        lambda rows: put(lambda r: dose(r, 3))(
            rows.assign(
                **{
                    name: np.where(rows.index == dose(rows), value, np.nan)
                    for name, value in (("II", 24), ("ADDL", 1))
                }
            )
        ),
    ),
    "result on a dose": ("unused-value", put(dose, DV=12.5)),
    "doses lost": ("no-dose", undosed),
    "samples lost": ("no-samples", keep("EVID == 1")),
    "drug before the dose": ("predose", put(first, DV=40.0, MDV=0, BLQ=0)),
    "tenfold dose": ("dose-amount", put(dose, AMT=lambda amount: 10 * amount)),
    "dose of nothing": ("dose-amount", put(dose, AMT=0)),
    "point to the right": ("sample-value", put(sample, DV=lambda dv: 10 * dv)),
    "point to the left": ("sample-value", put(sample, DV=lambda dv: dv / 10)),
    "result in another unit": ("sample-value", put(sample, DV=lambda dv: dv / 1000)),
    "zero near the peak": ("sample-value", put(lambda rows: sample(rows, 1), DV=0.0, DOSE=400)),
    "subject in another unit": ("subject-level", in_other_unit),
    "result flagged as BLQ": ("blq", put(sample, BLQ=1, DV=9000.0)),
    "hours late": ("sample-time", put(lambda rows: sample(rows, 4), TIME=19.0)),
    "negative weight": ("covariate-value", put(every, WT=-70)),
    "weight in grams": ("covariate-value", put(every, WT=70_000)),
    "height in metres": ("covariate-value", put(every, HT=1.71)),
    "age of 150": ("covariate-value", put(every, AGE=150)),
    "third sex code": ("covariate-value", put(every, SEX=2)),
    "weight in pounds once": ("covariate-jump", put(sample, WT=lambda weight: 2.2 * weight)),
    "sex changes": ("covariate-jump", put(sample, SEX=lambda sex: 1 - sex)),
    "no height": ("covariate-missing", put(every, HT=np.nan)),
}
# A mistake that several subjects share is taken for a convention, so these go in a second study.
_APART = ("BLQ in DV", "zero near the peak", "dose of nothing")


def planted(names, path, seed=1):
    """Write a study with each mistake in a subject of its own, and list what should be found."""
    frame = study(_BASE, seed).assign(planted=False, kind="").astype(object)
    subjects = [rows.copy() for _, rows in frame.groupby("ID")]
    for at, name in enumerate(names, start=1):
        kind, plant = MISTAKES[name]
        subjects[2 * at] = plant(subjects[2 * at]).assign(kind=kind)
    frame = pd.concat(subjects, ignore_index=True)
    write(frame.drop(columns=["planted", "kind"]), path)
    rows = frame[frame["planted"].eq(True)]
    return {(str(row.ID), row.Index + 2, row.kind) for row in rows.itertuples()}


def found(path, **options):
    rows = check_data(path, **options).findings
    return set(zip(rows["ID"], rows["line"], rows["kind"], strict=True))


@pytest.mark.parametrize("names", [[name for name in MISTAKES if name not in _APART], _APART])
def test_mistakes_together_are_each_found_once_with_subject_and_line(names, tmp_path):
    expected = planted(names, tmp_path / "data.csv")
    assert len(expected) == len(names)
    assert found(tmp_path / "data.csv") == expected


@pytest.mark.sweep
@pytest.mark.parametrize("name", MISTAKES)
def test_a_single_mistake_is_the_only_finding(name, tmp_path):
    expected = planted([name], tmp_path / "data.csv", seed=2)
    assert found(tmp_path / "data.csv") == expected


def test_every_kind_of_finding_is_planted_here_or_under_a_control_stream():
    assert {kind for kind, _ in MISTAKES.values()} | {"layout", "column-order"} == set(KINDS)


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[] if name in _QUICK else pytest.mark.sweep) for name in DESIGNS],
)
def test_a_clean_study_gives_no_finding(name, tmp_path):
    assert found(write(study(DESIGNS[name], seed=100), tmp_path / "data.csv")) == set()


CONTROL = """$PROBLEM
$INPUT ID TIME AMT DV CMT RATE {covariates} NOTE=DROP
$DATA data.csv IGNORE=@ IGNORE=(AGE.GT.90)
$SUBROUTINES ADVAN1 TRANS2
$PK
CL = THETA(1) * EXP(ETA(1))
V = THETA(2)
$ERROR
Y = F * (1 + EPS(1))
$THETA 1 10
$OMEGA 0.1
$SIGMA 0.1
$ESTIMATION METHOD=1
"""


def test_a_control_stream_says_which_rows_and_columns_are_read(tmp_path):
    (tmp_path / "run1.mod").write_text(CONTROL.format(covariates="WT AGE"))
    rows = [
        "ID,TIME,AMT,DV,CMT,RATE,AGE,WT,NOTE",
        "1,0,100,.,1,-2,40,70,text",  # no D1
        "1,1,.,9.1,1,.,40,70,text",
        "1,2,.,NA,1,.,40,70,text",
        "2,0,100,.,5,.,41,71,text",  # no such compartment
        "2,1,.,9,1,1,.,41,71,0",  # a decimal comma
        ",,,,,,,,",
        "3,0,oops,.,1,.,42,95,text",  # removed by the filter
        "",
        "4,0,100,.,1,.,43,72,text",
    ]
    (tmp_path / "data.csv").write_text("\n".join(rows) + "\n")
    findings = found(tmp_path / "run1.mod")
    assert findings >= {
        ("1", 2, "invalid-record"),
        ("1", 2, "column-order"),
        ("1", 4, "unreadable"),
        ("2", 5, "invalid-record"),
        ("2", 6, "layout"),
        ("2", 7, "layout"),
        ("4", 10, "layout"),
    }
    assert 8 not in {line for _, line, _ in findings}


def test_a_spreadsheets_file_with_other_names_gives_the_same_findings(tmp_path):
    frame = study(Design(n=9), seed=3)
    frame.loc[25, "DV"] *= 100
    frame = frame.assign(ID="S-" + frame["ID"].astype(str), SEX=frame["SEX"].map({0: "M", 1: "F"}))
    frame = frame.rename(columns={"ID": "Usubjid", "DV": "Cp", "TIME": "Time (h)"})
    frame.to_csv(tmp_path / "data.csv", sep=";", decimal=",", na_rep="NA", index=False)
    result = check_data(tmp_path / "data.csv", items="DV=cp")
    assert result.findings[["ID", "line", "kind"]].to_numpy().tolist() == [
        ["S-103", 27, "sample-value"]
    ]
    assert "decimal commas" in result.run.unchecked.remarks


@needs_shared
@pytest.mark.sweep
def test_no_record_that_nonmem_accepted_is_said_to_be_refused():
    runs = {
        row["data"]: row["run"]
        for row in corpus_index()
        if row["has_data"] == row["consistent"] == "yes"
    }
    refused = {
        run: kinds
        for run in runs.values()
        if (
            kinds := {kind for *_, kind in found(CORPUS / run)}
            & {"unreadable", "layout", "invalid-record", "time-order"}
        )
    }
    assert refused == {}
