"""The curves of individual fits, against the closed form of a bolus into one compartment."""

import re
from itertools import product
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

import pkvpc
from pkvpc import plots
from pkvpc.blocks import Figure
from pkvpc.engine import engine
from pkvpc.evaluation import individual_fits as fits
from pkvpc.evaluation.goodness_of_fit import observations
from pkvpc.evaluation.strokes import strokes
from tests.rendering.identified import identified

CONTROL = """$PROBLEM Bolus
$INPUT ID TIME AMT SS II DV MDV
$DATA data.csv IGNORE=@
$SUBROUTINES ADVAN1
$PK
K = THETA(1)*EXP(ETA(1))
V = THETA(2)
S1 = V
$ERROR
Y = F*(1 + EPS(1))
$THETA 0.25 10
$OMEGA 0.04
$SIGMA 0.01
$ESTIMATION METHOD=1 INTERACTION MAXEVAL=0
"""
AFTER_DOSE = np.array([1, 2, 4, 8, 12.0])


def drawn_pred(folder, *, second_dose_at, steady):
    """The PRED strokes of a subject with two doses of 100, each followed by a profile."""
    rows = []
    for subject in (1, 2, 3):
        for time, ss in ((0, 0), (second_dose_at, int(steady))):
            rows.append((subject, time, 100, ss, 24 * ss, 0, 1))
            rows += [(subject, time + t, 0, 0, 0, 10 * np.exp(-t / 4), 0) for t in AFTER_DOSE]
    columns = ["ID", "TIME", "AMT", "SS", "II", "DV", "MDV"]
    pd.DataFrame(rows, columns=columns).to_csv(folder / "data.csv", index=False)
    (folder / "run1.mod").write_text(CONTROL)
    run = pkvpc.fit(folder / "run1.mod", folder / "fit")
    observed = observations(run, run.endpoints[0])
    layout = fits.FitLayout(log=True, broken=False)
    drawn = fits.individuals(run, observed, fits.subject_titles(observed)[:1], layout).strokes
    return drawn[drawn["kind"] == "PRED"]


@pytest.mark.parametrize("steady", [False, True], ids=["washout", "steady state"])
def test_no_curve_rises_before_its_dose(tmp_path, steady):
    drawn = drawn_pred(tmp_path, second_dose_at=72, steady=steady)
    assert drawn["stroke"].nunique() == 2
    first, second = (rows for _, rows in drawn.groupby("stroke"))
    assert first["TIME"].max() < 24
    assert second["TIME"].min() == pytest.approx(72, abs=1e-3)
    accumulation = 1 / (1 - np.exp(-24 / 4)) if steady else 1
    for rows, dosed, peak in ((first, 0, 10), (second, 72, 10 * accumulation)):
        rows = rows[rows["TIME"] > dosed + 1e-3]
        expected = peak * np.exp(-(rows["TIME"] - dosed) / 4)
        assert rows["y"].tolist() == pytest.approx(expected.tolist(), rel=1e-5)


def test_the_solvers_tolerance_is_tuned_once_for_all_pages(tmp_path, monkeypatch):
    drawn_pred(tmp_path, second_dose_at=72, steady=False)
    equations = "ADVAN13 TOL=6\n$MODEL COMP=(CENTRAL)\n$DES\nDADT(1) = -K*A(1)/(1 + A(1)/1000)"
    (tmp_path / "run2.mod").write_text(CONTROL.replace("ADVAN1", equations))
    run = pkvpc.fit(tmp_path / "run2.mod", tmp_path / "ode")
    monkeypatch.setattr(engine, "tuned_amount", tune := Mock(wraps=engine.tuned_amount))
    observed, layout = observations(run, run.endpoints[0]), fits.FitLayout(log=True, broken=False)
    for n in range(3):
        fits.individuals(run, observed, fits.subject_titles(observed)[n : n + 1], layout)
    assert tune.call_count == 1


def curve(times, values):
    return pd.DataFrame({"panel": "a", "course": 1, "segment": 0, "TIME": times, "PRED": values})


def test_a_stroke_ends_where_the_curve_crosses_the_foot_of_a_log_axis():
    drawn = strokes(curve([0.0, 2, 4, 6], [100, 0.01, 0.01, 100]), pd.Series({"a": 1.0}))
    found = [rows[["TIME", "y"]].to_numpy() for _, rows in drawn.groupby("stroke")]
    np.testing.assert_allclose(found, [[[0, 100], [1, 1]], [[5, 1], [6, 100]]])


def test_nothing_is_drawn_across_a_missing_prediction():
    drawn = strokes(curve([0.0, 1, 2, 3, 4], [5, 4, np.nan, 2, 1]))
    assert drawn.groupby("stroke")["TIME"].agg(list).tolist() == [[0, 1], [3, 4]]


def page_of(folder, times, *, lloq=0.0, lost=None):
    """The individual fits of three subjects, whose values under `lloq` are flagged and left out."""
    rows = []
    for subject in (1, 2, 3):
        rows.append((subject, 0, 100, 0, 1, 0, lloq))
        for time in times:
            dv = 10 * np.exp(-time / 4) * (0.9 + subject / 20) * (time != lost)
            rows.append((subject, time, 0, dv * (dv >= lloq), int(dv < lloq), int(dv < lloq), lloq))
    columns = ["ID", "TIME", "AMT", "DV", "MDV", "BLQ", "LLOQ"]
    pd.DataFrame(rows, columns=columns).to_csv(folder / "data.csv", index=False)
    (folder / "run1.mod").write_text(CONTROL.replace("SS II DV MDV", "DV MDV BLQ LLOQ"))
    run = pkvpc.fit(folder / "run1.mod", folder / "fit")
    observed = observations(run, run.endpoints[0])
    return fits.individuals(run, observed, fits.subject_titles(observed))


def test_blq_samples_within_the_axis_are_marked_at_their_limit(tmp_path):
    page = page_of(tmp_path, [1, 2, 4, 8, 12, 30], lloq=0.4, lost=4)
    assert page.blq[["TIME", "DV"]].to_numpy().tolist() == [[4, 0.4]] * 3
    assert page.lloq == 0.4
    assert not page.layout.root


@pytest.mark.parametrize("code", ["LLOQ = 0.1", "LLOQ = 0.1\nHALFLOQ = 0.05"])
def test_crosses_and_the_vpc_take_the_same_limit_from_the_code(tmp_path, code):
    # The lowest quantified value is 0.47, and the samples at 4 h are BLQ.
    page_of(tmp_path, [1, 2, 4, 8, 12], lloq=0.1, lost=4)
    control = tmp_path / "run1.mod"
    text = (
        control.read_text().replace("BLQ LLOQ", "BLQ DROP").replace("$ERROR", f"$ERROR\n{code}\n")
    )
    control.write_text(text)
    run = pkvpc.fit(control, tmp_path / "coded")
    observed = observations(run, run.endpoints[0])
    assert fits.individuals(run, observed, fits.subject_titles(observed)).lloq == 0.1
    assert pkvpc.vpc(run, replicates=20).endpoint.limit.levels == (0.1,)


@pytest.mark.parametrize("written", [40, np.log(40).round(4)])
def test_a_column_of_limits_is_read_alike_beside_a_log_transformed_dv(tmp_path, written):
    rows = [(n, 0, 1e4, 0, 1, 0) for n in (1, 2, 3)]
    for n, time in product((1, 2, 3), (1, 2, 4, 8, 12)):
        dv = np.log(1000 * (0.9 + n / 20)) - time / 4 + 0.01 * (-1) ** (n + time // 2)
        rows.append((n, time, 0, dv * (time != 4), int(time == 4), int(time == 4)))
    frame = pd.DataFrame(rows, columns=["ID", "TIME", "AMT", "DV", "MDV", "BLQ"])
    frame.sort_values(["ID", "TIME"]).assign(LLOQ=written).to_csv(
        tmp_path / "data.csv", index=False
    )
    text = CONTROL.replace("SS II DV MDV", "DV MDV BLQ LLOQ")
    (tmp_path / "run1.mod").write_text(re.sub(r"Y ?=.*", "Y = LOG(F + 1E-9) + EPS(1)", text))
    run = pkvpc.fit(tmp_path / "run1.mod", tmp_path / "fit")
    observed = observations(run, run.endpoints[0])
    page = fits.individuals(run, observed, fits.subject_titles(observed))
    assert page.blq["DV"].tolist() == pytest.approx([40] * 3, rel=1e-4)
    assert pkvpc.vpc(run, replicates=20).endpoint.limit.levels == pytest.approx((40,), rel=1e-4)


def test_a_page_gives_a_blq_sample_its_subject_and_true_time_and_no_result(tmp_path):
    page = page_of(tmp_path, [0.1, 0.25, 0.5, 1, 1.5, 4, 12, 24], lloq=0.01, lost=4)
    assert page.layout.root  # so the crosses are not drawn at their times
    shown = identified(Figure("fits", plots.individuals(page), "", data=page.points))
    crosses = [point for point in shown if "BLQ, limit" in point]
    assert crosses == [{"ID": n, "Time": "4", "BLQ, limit": "0.01"} for n in "123"]


def test_crowded_early_samples_get_a_square_root_axis(tmp_path):
    assert page_of(tmp_path, [0.1, 0.25, 0.5, 1, 1.5, 4, 12, 24]).layout.root
