import contextlib

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pkvpc.errors import InputError, PkvpcError, UnsupportedError
from pkvpc.model.endpoints import observation_kinds
from pkvpc.model.model import build_model
from pkvpc.model.mu import acting_etas, mu_values
from pkvpc.nonmem.dataset import read_dataset
from tests.model.streams import as_run, control, model, named
from tests.shared import CORPUS, corpus_runs


def test_a_later_problem_takes_what_it_omits_from_the_first():
    stream = control(
        "$PRED Y=THETA(1)*EXP(ETA(1))+EPS(1) | $THETA 4 ; BASE | $OMEGA 1 | $SIGMA 1 | "
        "$PROBLEM second | $MSFI msf | $PROBLEM third | $THETA 5 | $OMEGA 1 | $SIGMA 1"
    )
    thetas = [build_model(stream, number).parameters[0] for number in (1, 2, 3)]
    assert [theta.initial for theta in thetas] == [4, 4, 5]
    assert thetas[1].label == "BASE"
    with pytest.raises(InputError, match="no problem 4"):
        build_model(stream, 4)


def test_covariates_are_the_items_that_bear_on_the_model():
    pk = "CL=BW*HRS | IF (SEX==1) CL=2 | TABLED=AGE"
    assert model(pk, inputs="ID HRS=TIME DV AGE SEX BW").covariates == ("SEX", "BW")


def test_the_structure_sees_the_code():
    built = model("cl=theta(1)*(wt/70)**.75 ; allometry | if(sex.eq.1)alag1=2")
    assert "a lag time" in built.structure.description


def test_long_chains_of_statements_are_followed():
    built = model("X=THETA(1) | " + "IF (WT>1) X=X+0 | " * 1200 + "CL=EXP(X+ETA(1))")
    assert [p.scale for p in built.parameters] == ["log", "lognormal", "proportional"]


def test_a_model_past_the_stated_size_is_refused():
    with pytest.raises(UnsupportedError, match="more than 2,000"):
        model("CL=" + "+".join(f"THETA({n})" for n in range(1, 2002)))


_VARIABLES = ["X", "W", "CL", "MU_1", "Y", "F_FLAG", "IPRED", "Z(I)", "F"]
_atoms = st.sampled_from(
    _VARIABLES
    + "THETA(1) THETA(2) THETA(0) ETA(1) ETA(2) EPS(1) A(1) SIGMA(1) WT SEX DV CMT 0 1 10".split()  # noqa: SIM905
)
_expressions = st.recursive(
    _atoms,
    lambda inner: (
        st.builds("({}{}{})".format, inner, st.sampled_from([*"+-*/*+>", "**", ".AND."]), inner)
        | st.builds(
            "{}({})".format, st.sampled_from(["EXP", "EXP", "LOG", "PHI", "-", "FN"]), inner
        )
    ),
    max_leaves=5,
)
_assignments = st.builds("{}={}".format, st.sampled_from(_VARIABLES), _expressions)
_statements = (
    _assignments
    | st.builds("IF ({}=={}) {}".format, _atoms, _atoms, _assignments)
    | st.builds("IF ({}) THEN | {} | ELSE | {} | ENDIF".format, _atoms, _assignments, _assignments)
    | st.builds("DO WHILE ({}>1) | {} | ENDDO".format, _atoms, _assignments)
    | st.just("IF (SEX==1) RETURN")
)
_code = st.lists(_statements, max_size=5).map(" | ".join)


@pytest.mark.filterwarnings("error")
@given(_code, _code, st.sampled_from(["", "Y=W*EPS(1)+X", "Y=IPRED"]), st.sampled_from([0, 4]))
def test_any_code_gives_a_model_or_a_refusal(pk, error, last, count):
    columns = {"subject": [1, 1, 2, 2], "SEX": [0, 1] * 2, "WT": 70, "DV": 1, "CMT": [1, 2] * 2}
    records = pd.DataFrame(columns)[:count]
    with contextlib.suppress(PkvpcError):
        built = model(pk, f"{error} | {last}", "$SIGMA 1 FIX" * bool(count))
        assert all(parameter.label for parameter in built.parameters)
        assert len(observation_kinds(built, records, [1, 2]).records) == count
        assert len(mu_values(built, records, [1, 2])) == count
        assert len(acting_etas(built, records, [1, 2])) == count


@corpus_runs(lambda row: not row["run"].startswith(("ddmore/245/Out", "ddmore/280/TB")))
def test_every_corpus_stream_gives_a_model_of_its_advan(row):
    advan = build_model(as_run(row)).structure.advan
    assert (f"ADVAN{advan}" if advan else "PRED") == row["advan"]


@corpus_runs(lambda row: row["run"] == "expo1/model/pk/106/106.ctl")
def test_a_submission_style_covariate_model(row):
    built = named(build_model(as_run(row)))
    assert (built["THETA3"].label, built["THETA3"].unit) == ("CL", "L/hr")
    assert [built[f"THETA{n}"].scale for n in range(1, 9)] == ["log"] * 5 + ["natural"] * 3
    assert [built[f"THETA{n}"].reference for n in (6, 7, 8)] == [90, 35, 4.5]


@corpus_runs(lambda row: "ad3tr4_loqb" in row["run"] or "pkpd_m3" in row["run"])
def test_the_records_of_real_m3_runs_are_censored_where_their_data_say(row):
    stream = as_run(row)
    built = build_model(stream)
    records = read_dataset(CORPUS / row["data"], stream.problems[0]).records.query("MDV == 0")
    found = observation_kinds(built, records, [p.initial for p in built.parameters])
    expected = records["BLQ"] == 1 if "BLQ" in records else records["DV"] < -3.5
    assert len(found.endpoints) == 1
    assert found.records["blq"].equals(expected)
