"""PREDPP's rules, each against a hand calculation, by closed form, matrix and equations."""

from math import exp

import numpy as np
import pandas as pd
import pytest

from pkvpc.errors import DataError, UnsupportedError
from tests.engine.made_model import (
    BOLUS,
    BOLUS_LINEAR,
    BOLUS_MATRIX,
    BOLUS_ODE,
    DISGUISE,
    dose,
    made,
    predicted,
    samples,
)

every_method = pytest.mark.parametrize(
    "model",
    [BOLUS, BOLUS_MATRIX, BOLUS_LINEAR, BOLUS_ODE],
    ids=["closed", "matrix", "linear", "ode"],
)
ORAL = "$SUB ADVAN2\n$PK\nK = 0.1\nKA = 1\nS2 = 10\n"
PEAK = 10 / (1 - exp(-1.2))  # at steady state on 100 every 12
# In binary, 3 × 0.1 is above 0.3 and 3 × 0.3 is below 0.9.
THIRD_INTERVALS = [(12, 36), (0.1, 0.3), (0.3, 0.9)]


def infused(rate, duration, time):
    return rate * (1 - exp(-0.1 * min(time, duration))) * exp(-0.1 * max(time - duration, 0))


def with_k(model, expression):
    return model.replace("= 0.1", f"= {expression}")


@every_method
def test_bioavailability_shortens_an_infusion_of_given_rate(model):
    found = predicted(model + "F1 = 0.5", [dose(RATE=10), *samples(2, 5, 8)])
    assert found == pytest.approx([infused(10, 5, t) for t in (2, 5, 8)])


@every_method
def test_bioavailability_slows_an_infusion_of_given_duration(model):
    found = predicted(model + "F1 = 0.5\nD1 = 10", [dose(RATE=-2), *samples(2, 10, 12)])
    assert found == pytest.approx([infused(5, 10, t) for t in (2, 10, 12)])


@every_method
def test_a_modelled_rate_is_read_again_on_each_interval(model):
    rows = [dose(RATE=-1, R=10), *samples(4, R=10), *samples(9, R=20)]
    expected = infused(10, 4, 9) + infused(20, 3, 5)
    assert predicted(model + "R1 = R", rows)[1] == pytest.approx(expected)


@every_method
def test_an_interval_has_the_covariates_of_the_record_that_ends_it(model):
    found = predicted(with_k(model, "CLR/10"), [dose(CLR=1), *samples(10, CLR=2)])
    assert found == pytest.approx([1.353], abs=5e-4)


@every_method
def test_a_lag_delays_the_earlier_doses_of_a_steady_state_too(model):
    found = predicted(model + "ALAG1 = 2", [dose(SS=1, II=12), *samples(0, 1, 3)])
    assert found == pytest.approx([5.264, 4.763, 12.948], abs=5e-4)


@every_method
def test_a_lag_beyond_the_interval_starts_from_the_steady_peak(model):
    found = predicted(model + "ALAG1 = 15", [dose(SS=1, II=12), *samples(0, 16)])
    assert found == pytest.approx([PEAK, PEAK * exp(-1.6) + 10 * exp(-0.1)])


def test_overlapping_infusions_into_any_compartment_reach_their_steady_state():
    code = "$SUB ADVAN5\n$MODEL COMP=DEPOT COMP=CENTRAL\n$PK\nK12 = 1\nK20 = 0.1\nS2 = 10\n"
    found = predicted(code, [dose(CMT=2, SS=1, II=5, RATE=10), *samples(3)])
    assert found == pytest.approx([20])


@every_method
def test_steady_state_1_replaces_all_before_it_and_2_adds_to_it(model):
    def after(kind):
        return predicted(model, [dose(ADDL=1, II=8), dose(5, SS=kind, II=12), *samples(9)])

    assert after(1) == pytest.approx([PEAK * exp(-0.4)])
    assert after(2) == pytest.approx([PEAK * exp(-0.4) + 10 * exp(-0.9) + 10 * exp(-0.1)])


@every_method
def test_steady_infusions_longer_than_the_interval_overlap_and_run_on(model):
    found = predicted(model, [dose(SS=1, II=4, RATE=10), *samples(0, 3, 9, 15)])
    expected = [sum(infused(10, 10, t + 4 * k) for k in range(99)) for t in (0, 3, 9, 15)]
    assert found == pytest.approx(expected)


@every_method
def test_a_constant_infusion_stops_at_its_record_and_ignores_bioavailability(model):
    found = predicted(model + "F1 = 0.5", [dose(0, 0, SS=1, RATE=7), *samples(0, 5)])
    assert found == pytest.approx([7, 7 * exp(-0.5)])


@every_method
@pytest.mark.parametrize(("interval", "time"), THIRD_INTERVALS)
def test_an_additional_or_lagged_dose_comes_before_a_record_at_its_time(model, interval, time):
    peak = sum(10 * exp(-0.1 * interval * n) for n in range(4))
    assert predicted(model, [dose(ADDL=5, II=interval), *samples(time)]) == pytest.approx([peak])
    lagged = model + f"ALAG1 = 3*{interval}"
    assert predicted(lagged, [dose(), *samples(interval, time)]) == pytest.approx([0, 10])


@pytest.mark.parametrize(("interval", "time"), THIRD_INTERVALS)
def test_an_added_time_of_a_curve_shows_the_trough(interval, time):
    engine, values = made(BOLUS, [dose(ADDL=5, II=interval), *samples(time, 2 * time)])
    trough = sum(10 * exp(-0.1 * interval * n) for n in (1, 2, 3))
    grid = pd.DataFrame({"TIME": [time], "record": 1, "like": 1})
    assert engine.curves(values, grid) == pytest.approx([trough])
    engine, values = made(BOLUS, [dose(ADDL=5, II=interval), *samples(2 * time)])
    assert engine.curves(values, grid) == pytest.approx([trough])


@every_method
@pytest.mark.parametrize(("interval", "time"), THIRD_INTERVALS)
def test_a_model_event_time_comes_before_a_dose_or_a_record_at_its_time(model, interval, time):
    halved = model + "F1 = 1 - 0.5*MPAST(1)\n"
    rows = [dose(), dose(time), *samples(time)]
    found = predicted(halved + f"MTIME(1) = 3*{interval}", rows)
    assert found == pytest.approx([10 * exp(-0.1 * time) + 5])
    trough = sum(10 * exp(-0.1 * interval * n) for n in (1, 2, 3))
    found = predicted(
        halved + f"MTIME(1) = {time}", [dose(ADDL=3, II=interval), *samples(time + 1)]
    )
    assert found == pytest.approx([(trough + 5) * exp(-0.1)])


def test_a_model_event_time_of_zero_is_past_on_the_first_record():
    code = BOLUS + "MTIME(1) = 0\nF1 = 1 - 0.5*MPAST(1)"
    assert predicted(code, [dose(), *samples(0)]) == pytest.approx([5])


def test_records_at_one_time_run_in_the_files_order():
    assert predicted(BOLUS, [*samples(0), dose(), *samples(0)]) == pytest.approx([0, 10])


def test_a_delayed_dose_takes_its_bioavailability_from_the_next_record():
    rows = [dose(BIO=1), *samples(2, BIO=0.5)]
    assert predicted(BOLUS + "ALAG1 = 2\nF1 = BIO", rows) == pytest.approx([5])


def test_pk_is_called_for_a_delayed_dose_when_it_reads_dostim():
    code = BOLUS + "F1 = 1\nIF (DOSTIM > 0) F1 = DOSREC(BIO)*DOSTIM/AMT"
    rows = [dose(ADDL=1, II=10, BIO=3), *samples(11, BIO=7)]
    assert predicted(code, rows) == pytest.approx([10 * exp(-1.1) + 3 * exp(-0.1)])


@every_method
def test_a_reset_cancels_amounts_infusions_and_doses_to_come(model):
    start = [dose(RATE=1, ADDL=5, II=3), *samples(5)]
    assert predicted(model, [*start, {"TIME": 6, "EVID": 3}, *samples(20)])[1] == 0
    assert predicted(model, [*start, dose(0, EVID=4), *samples(20)])[1] == pytest.approx(
        10 * exp(-2)
    )


@every_method
def test_initial_amounts_hold_at_the_start_and_after_a_reset(model):
    rows = [dose(2), *samples(7), {"TIME": 8, "EVID": 3}, *samples(9)]
    assert predicted(model + "A_0(1) = 50", rows) == pytest.approx([15 * exp(-0.5), 5 * exp(-0.1)])


@every_method
def test_parameters_change_at_a_model_event_time(model):
    code = with_k(model, "0.1 + 0.2*MPAST(1)") + "MTIME(1) = 3"
    assert predicted(code, [dose(), *samples(2, 5)]) == pytest.approx(
        [10 * exp(-0.2), 10 * exp(-0.9)]
    )


@every_method
def test_the_output_compartment_collects_while_on_and_is_emptied_when_read(model):
    on = {"EVID": 2, "CMT": 2}
    rows = [dose(), {"TIME": 1, **on}, *samples(3, CMT=-2), {"TIME": 5, **on}, *samples(6, CMT=100)]
    lost = [exp(-0.1) - exp(-0.3), exp(-0.5) - exp(-0.6)]
    assert predicted(model + "F0 = 0.5\nS0 = 2", rows) == pytest.approx(25 * np.array(lost))


@pytest.mark.parametrize(
    "model",
    [
        "$SUB ADVAN5\n$PK\nK12 = 0.1\n",
        "$SUB ADVAN6 TOL=6\n$PK\nK = 0.1\n$DES\nDADT(1) = -K*A(1)\nDADT(2) = K*A(1)\n",
        f"$SUB ADVAN6 TOL=6\n$PK\nK = 0.1\n$DES\nDADT(1) = -K*A(1)\nDADT(2) = K*A(1){DISGUISE}\n",
    ],
)
def test_a_compartment_that_is_off_stays_empty(model):
    code = model + "$MODEL COMP=CENTRAL COMP=(URINE INITIALOFF)"
    rows = [dose(), *samples(1, CMT=2), {"TIME": 2, "EVID": 2, "CMT": 2}, *samples(4, CMT=2)]
    assert predicted(code, rows) == pytest.approx([0, 100 * (exp(-0.2) - exp(-0.4))])


def test_turning_the_depot_off_ends_absorption():
    rows = [dose(), {"TIME": 1, "EVID": 2, "CMT": -1}, *samples(3)]
    assert predicted(ORAL, rows) == pytest.approx([10 / 0.9 * (exp(-0.1) - exp(-1)) * exp(-0.2)])


@pytest.mark.parametrize("lag", [0, 0.5])
def test_turning_a_compartment_off_cancels_its_doses_to_come_and_no_others(lag):
    oral, bolus = dose(ADDL=5, II=12), dose(ADDL=1, II=20, CMT=2)
    rows = [oral, bolus, {"TIME": 6, "EVID": 2, "CMT": -1}, *samples(26)]
    absorbed = 10 / 0.9 * (exp(-0.1 * (6 - lag)) - exp(lag - 6)) * exp(-2)
    expected = absorbed + 10 * exp(-2.6) + 10 * exp(-0.6)
    assert predicted(ORAL + f"ALAG1 = {lag}", rows) == pytest.approx([expected])


def test_a_dropped_cmt_leaves_the_default_compartments():
    engine, values = made(ORAL, [dose(CMT=2), *samples(1, CMT=1)], rename={"CMT": "CMT=DROP"})
    assert engine.predict(values)["Y"].iloc[1] == pytest.approx(10 / 0.9 * (exp(-0.1) - exp(-1)))


def test_a_dose_record_shows_the_compartment_of_pcmt():
    engine, values = made(ORAL, [dose(PCMT=1), dose(PCMT=0)])
    assert engine.predict(values)["Y"].tolist() == pytest.approx([100, 0])


def test_an_endogenous_steady_state_needs_no_dose():
    code = BOLUS_ODE.replace("-K*A(1)", "3 - K*A(1)")
    assert predicted(code + "I_SS = 1", samples(0, 5)) == pytest.approx([3, 3])


def test_an_auc_compartment_does_not_hinder_a_steady_state():
    code = BOLUS_ODE.replace("CENTRAL", "CENTRAL COMP=AUC").replace("$PK", "DADT(2) = A(1)\n$PK")
    assert predicted(code, [dose(SS=1, II=12), *samples(12, CMT=2)]) == pytest.approx([1000])


def test_a_initial_is_another_name_of_a_0():
    assert predicted(BOLUS + "A_INITIAL(1) = 50", samples(0)).tolist() == [5]


def test_a_short_window_in_the_equations_is_not_stepped_over():
    code = BOLUS_ODE.replace(
        "DADT(1) = -K*A(1)", "DADT(1) = 0\nIF (T > 70 .AND. T < 70.1) DADT(1) = 300"
    )
    assert predicted(code, samples(0, 100)) == pytest.approx([0, 3])


def test_advan10_eliminates_by_michaelis_menten():
    time = (100 - 20 + 30 * np.log(100 / 20)) / 8  # the integrated equation, from 100 to 20
    assert predicted(
        "$SUB ADVAN10\n$PK\nVM = 8\nKM = 30", [dose(), *samples(time)]
    ) == pytest.approx([20])


def test_tscale_multiplies_the_rate_constants():
    assert predicted(BOLUS + "TSCALE = 24", [dose(), *samples(1)]) == pytest.approx(
        [10 * exp(-2.4)]
    )


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (dose(1, -5), "AMT is negative"),
        (dose(1, RATE=-3), "RATE is negative"),
        (dose(1, RATE=-2), "does not define D1"),
        (dose(1, 0, RATE=-2, SS=1), "constant infusion .* has no duration"),
        (dose(1, ADDL=2), "no positive II"),
        (dose(1, ADDL=2e6, II=1), "ADDL is over"),
        (dose(1, SS=4, II=1), "SS is not"),
        (dose(1, CMT=2), "no compartment that takes doses"),
        ({"TIME": 1, "CMT": 3}, "CMT is no compartment"),
        ({"TIME": 1, "EVID": 7}, "EVID is not"),
        *((dose(1, EVID=evid), "AMT is given, but EVID") for evid in (0, 2, 3)),
        ({"TIME": -1}, "TIME is less"),
    ],
)
def test_an_impossible_record_is_named_with_its_line(row, cause):
    with pytest.raises(DataError, match=f"line 3: On record 2, .*{cause}"):
        made(BOLUS, [dose(), row])


@pytest.mark.parametrize(
    ("row", "name"),
    [
        (dose(ADDL=-5, II=1), "ADDL"),
        (dose(CONT=1), "CONT"),
        (dose(XVID1=2), "XVID1"),
        ({"MRG_": 1, "MDV": 1}, "MRG_"),
        ({"EVID": 2, "CMT": -1}, "turns off"),
    ],
)
def test_a_record_that_the_engine_cannot_follow_is_refused(row, name):
    with pytest.raises(UnsupportedError, match=name):
        made(BOLUS, [row])
