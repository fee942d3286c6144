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
        (r"; in \\fs01.corp\PK Share\x\run0.mod", "; in run0.mod"),
        (r"; in H:\Projects\ABC (old)\Client X\run0.mod, or not", "; in run0.mod, or not"),
        (r"; C:\Users\kim\OneDrive - Firm, Inc\pk.csv by KIM", "; pk.csv by (removed)"),
        (r"1,C:\a\b.csv,2,x\y", r"1,b.csv,2,x\y"),
        (r"C:\a\b.csv and ..\c\d.csv", r"b.csv and ..\c\d.csv"),
        ('setwd("C:/Users/bjones") # bjones', 'setwd("(removed)") # (removed)'),
        ('f("P:/ABC", "//srv/pk/a.csv", "/mnt/PK Share/b c.csv")', 'f("ABC", "a.csv", "b c.csv")'),
        (r"f('C:\\Users\\bo\\a.csv', '\\\\srv\\pk\\b.csv')", "f('a.csv', 'b.csv')"),
        (r'1,"C:\a\b.csv is in mg/L"', '1,"b.csv is in mg/L"'),
        (";; Model author: Kim Dao", ";; Model author: (removed)"),
        ("; Modeller - Pat Roe", "; Modeller - (removed)"),
        ("## Author(s): Jones, Bo", "## Author(s): (removed)"),
        ("#' @author Bo Jones", "#' @author (removed)"),
        ("* Programmed by: Bo Jones", "* Programmed by: (removed)"),
        ("C,Run by nurse,1,2,3", "C,Run by (removed),1,2,3"),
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
        "k <- (a + b) /V/WT/70",
        "     & /V/WT/70",
        "lm(y ~a/b) + jdoe(x)",
        "1,JDOE,0",
        "; Modified by adding WT on CL",
        "; https://example.org/home/about/ is about",
        f'<image href="data:image/jpeg;base64,/9j/4AAQ/{"Sk" * 40}"/>',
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
        "\" OPEN(50,FILE='C:\\Users\\jdoe\\a.txt')": "\" OPEN(50,FILE='a.txt')",
        "  /data/WT/70": None,
        "$EST FILE=/dev/null": None,
        "PARAFILE=/home/jdoe/mpi.pnm": "PARAFILE=mpi.pnm",
        "$TABLE ID FILE=../out/sdtab": "$TABLE ID FILE=sdtab",
        "License Registered to: A Company": f"{'*' * 20} (removed)",
        "1NONLINEAR MIXED EFFECTS MODEL PROGRAM (NONMEM) VERSION 7.5.1": None,
    }
    data = {"pk.csv": "../datasets/pk-input.txt"}
    text, edits = edited_stream(
        "\n".join(lines), Path("a.lst"), is_listing=True, data=data, privacy=PRIVACY
    )
    assert text.split("\n") == [new or old for old, new in lines.items()]
    assert [edit.line for edit in edits] == [2, 3, 5, 6, 7, 10, 11, 12]
    assert "Company" not in str(edits)
