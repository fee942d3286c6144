"""Each stated limit, passed for real: one message, under a cap on memory and on processor time."""

import gzip
import subprocess
import sys

import pytest

resource = pytest.importorskip("resource", reason="this system has no caps on a process")

MODEL = """$PROBLEM Limits
$INPUT ID TIME AMT ADDL II DV
$DATA data.csv IGNORE=@
{routine}
$PK
K = THETA(1) * EXP(ETA(1))
{code}
$ERROR
Y = F + EPS(1)
{theta}
$OMEGA 0.1
$SIGMA 1
"""
USUAL = {"routine": "$SUBROUTINES ADVAN1", "code": "", "theta": "$THETA 0.1", "addl": 0}
PREDICT = "predict run.mod -o out.csv"


def general(n):
    return "$SUBROUTINES ADVAN13 TOL=9\n$MODEL" + "\nCOMP=(C{})".join([""] * (n + 1)).format(
        *range(n)
    )


def refusal(folder, command, **parts):
    parts = USUAL | parts
    (folder / "run.mod").write_text(MODEL.format(**parts))
    if not (data := folder / "data.csv").exists():
        data.write_text(f"ID\n1,0,100,{parts['addl']},1,0\n1,1000,0,0,0,5\n")
    cap = (
        "import resource as r; r.setrlimit(r.RLIMIT_DATA, (3 << 30,) * 2); "
        "r.setrlimit(r.RLIMIT_CPU, (90, 90)); from pkvpc.cli import main; main()"
    )  # the time allows for compiling the engine
    done = subprocess.run(
        [sys.executable, "-c", cap, *command.split()], cwd=folder, capture_output=True, text=True
    )
    assert (done.returncode, "Traceback" in done.stderr) == (1, False), done.stderr
    assert not (folder / "out.csv").exists()
    return " ".join(done.stderr.split())


CASES = {
    "parentheses": ({"code": "X = " + "EXP(" * 5000 + "1" + ")" * 5000}, "nested more than 50"),
    "blocks": ({"code": "IF (K > 0) THEN\n" * 5000 + "ENDIF\n" * 5000}, "nested more than 50"),
    "characters": ({"code": f"X = {'1' * 100}\n" * 20_000}, "past 1,000,000 characters"),
    "values": ({"theta": "$THETA (1)x999999999"}, "more than 100,000 values"),
    "compartments": ({"routine": general(201), "code": "$DES\nDADT(1) = 0"}, "200 compartments"),
    "loop": ({"code": "X = 1\nDO WHILE (X > 0)\nX = X + 1\nENDDO"}, "1,000,000 passes"),
    "steps": ({"routine": general(1), "code": "$DES\nDADT(1) = 1E6*SIN(1E6*T)"}, "limit on steps"),
    "doses": ({"addl": 10**12}, "doses|ADDL"),
}


@pytest.mark.parametrize("name", CASES)
def test_a_model_past_a_limit(tmp_path, name):
    parts, words = CASES[name]
    message = refusal(tmp_path, PREDICT, **parts)
    assert any(each in message for each in words.split("|")), message


def test_a_data_set_past_the_limit(tmp_path):
    with (tmp_path / "data.csv").open("wb") as file:
        file.truncate(2 * 10**9)
    assert "larger than 1,000,000,000 bytes" in refusal(tmp_path, PREDICT)


def test_too_many_replicates(tmp_path):
    assert "1 to 1,000,000 replicates" in refusal(
        tmp_path, "simulate run.mod -n 999999999 -o out.csv"
    )


def test_settings_that_multiply(tmp_path):
    levels = [f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(12)]
    (tmp_path / "pkvpc.yml").write_text("\n".join(["a0: &a0 [1]", *levels]))
    assert "over 100,000 values" in refusal(tmp_path, PREDICT)


def test_an_archive_that_unpacks_without_end(tmp_path):
    (tmp_path / "obs.csv").write_text("ID,TIME,DV\n1,1,1\n")
    (tmp_path / "sim.gz").write_bytes(gzip.compress(b"0" * 10**7) * 3000)
    assert "not a table" in refusal(tmp_path, "vpc --obs obs.csv --sim sim.gz --csv out.csv")
