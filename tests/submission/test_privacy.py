from pathlib import Path

import pytest

from pkvpc.submission.privacy import Privacy
from pkvpc.submission.streams import edited_stream

PRIVACY = Privacy.learned_from([Path("/home/jdoe/pk/run1.mod")], [r"C:\Users\Ann Lee\x\a.csv"])


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("created using /opt/nm75/run/nmfe75", "created using nmfe75"),
        ("#PARA: PARAFILE=/cluster/nm/mpi.pnm, NODES= 4", "#PARA: PARAFILE=mpi.pnm, NODES= 4"),
        (r"from C:\Users\Ann Lee\My Documents\pk.csv today", "from pk.csv today"),
        ("from D:/work/pk.csv", "from pk.csv"),
        (r"on \\server\share\study\pk.csv", "on pk.csv"),
        ("in /Users/Ann Lee/pk/a.csv", "in a.csv"),
        ("in ~/pk/a.csv and /home/jdoe", "in a.csv and (removed)"),
        ("/home/jdoe/bin/sir models/run1.mod", "sir models/run1.mod"),
        ("file = {:/home/jdoe/papers/a.pdf:PDF}", "file = {:a.pdf:PDF}"),
        (";; x1. Author: Somebody", ";; x1. Author: (removed)"),
        ("; checked by jdoe, ask a.b@example.org", "; checked by (removed), ask (removed)"),
        ("# Created by: Somebody", "# Created by: (removed)"),
        ("Expiration Date:    14 JUL 2025", ""),
    ],
)
def test_what_is_private_goes(line, expected):
    text, edits = PRIVACY.edited(f"first\n{line}\n", program=True)
    assert text == f"first\n{expected}\n"
    assert [edit.line for edit in edits] == [2]


@pytest.mark.parametrize(
    "line",
    [
        "; CL/F in L/h/kg, dose in mg /kg/day",
        "1,01/02/2020,12:30,../data/pk.csv",
        "see https://example.org/data/a/b.html",
        r"$$ a \\ \eta_i \\\theta\cdot\eta $$",
        "RAW OUTPUT FILE (FILE): /dev/null",
        "0USER-CHOSEN ITEMS:",
        "userid = 3",
    ],
)
def test_the_rest_stays(line):
    assert PRIVACY.edited(line, program=True) == (line, [])


def test_a_listing_loses_its_licence_and_folders_but_keeps_its_code_and_lines():
    lines = {
        "Mon Jan 1": None,
        "$PROBLEM by jdoe": "$PROBLEM by (removed)",
        "$DATA /home/jdoe/pk.csv IGNORE=@": "$DATA ../datasets/pk-input.txt IGNORE=@",
        "$PK": None,
        "INCLUDE ../code/cl.txt": "INCLUDE cl.txt",
        "K = CL /V/WT/jdoe ; as in /home/jdoe/a.R": "K = CL /V/WT/jdoe ; as in a.R",
        "$EST FILE=/dev/null": None,
        "$TABLE ID FILE=../out/sdtab": "$TABLE ID FILE=sdtab",
        "License Registered to: A Company": f"{'*' * 20} (removed)",
        "1NONLINEAR MIXED EFFECTS MODEL PROGRAM (NONMEM) VERSION 7.5.1": None,
    }
    data = {"pk.csv": "../datasets/pk-input.txt"}
    text, edits = edited_stream(
        "\n".join(lines), Path("a.lst"), is_listing=True, data=data, privacy=PRIVACY
    )
    assert text.split("\n") == [new or old for old, new in lines.items()]
    assert [edit.line for edit in edits] == [2, 3, 5, 6, 8, 9]
    assert "Company" not in str(edits)
