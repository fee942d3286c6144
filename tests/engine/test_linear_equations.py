"""What is linear in $DES is solved exactly, and nothing else is taken for linear."""

import ctypes

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from llvmlite import ir
from scipy.integrate import solve_ivp
from scipy.linalg import expm

from pkvpc.engine.exponential import exponential
from pkvpc.engine.state import SolverKind
from pkvpc.native.machine_code import assemble
from tests.engine.made_model import dose, made, predicted, samples, simulated

HEAD = "$SUB ADVAN13 TOL=6\n$MODEL COMP=(A DEFDOSE) COMP=(B DEFOBS) COMP=C\n"
PK = "$PK\nKA = 1.2\nCL = 5\nQ = 8\nV = 50\nVP = 100\nK = CL/V\n"
ORAL = (
    "C = A(2)/V\nDADT(1) = -KA*A(1)\nDADT(2) = KA*A(1) - CL*C - Q*(C - A(3)/VP)\n"
    "DADT(3) = Q*C - Q/VP*A(3)\n"
)


@pytest.mark.parametrize(
    ("more", "method"),
    [
        ("", "CLOSED"),
        ("DADT(2) = DADT(2) - (K*AMT + EXP(K))*A(2)/24", "CLOSED"),
        ("$PK\nA_0(2) = 0", "CLOSED"),
        ("DADT(2) = DADT(2) - 0.5*KA*A(1)", "MATRIX"),  # half of the dose is lost
        ("DADT(2) = KA*A(1) - CL*C\nDADT(3) = C", "MATRIX"),
        ("IF (AMT > 1) DADT(3) = DADT(3) - K*A(3)", "MATRIX"),
        ("DADT(3) = DADT(3) + K", "ODE"),
        ("DADT(3) = DADT(3)*T", "ODE"),
        ("DADT(3) = DADT(3) + INT(C)", "ODE"),
        ("DADT(3) = MAX(DADT(3), 0)", "ODE"),
        ("DADT(3) = A(2)/A(1)", "ODE"),
        ("X = 1\nIF (C > 1) X = 2\nDADT(3) = X*DADT(3)", "ODE"),
        ("IF (T > 5) DADT(3) = 2*DADT(3)", "ODE"),
        ("IF (AMT > 1) DADT(3) = C*C", "ODE"),
        ("IF (AMT > 1) X = T\nDADT(3) = DADT(3)*X", "ODE"),
        ("IF (C > 1) LAST = T", "ODE"),  # LAST is left from a call between the records
        ("PEAK = MAX(PEAK, C)", "ODE"),
        ("LAST = 0\nIF (C > 1) LAST = T", "CLOSED"),
        ("I = 3\nDADT(I) = C*C", "ODE"),
        ("DADT(3) = 0", "ODE"),  # a constant that feeds A(2)
        ("$PK\nA_0(2) = 3", "ODE"),
    ],
)
def test_only_a_linear_system_is_solved_as_one(more, method):
    engine, _ = made(f"{HEAD}{PK}$DES\n{ORAL}{more}", [dose(), *samples(1)])
    assert engine.program.method == SolverKind[method]
    assert engine.tolerance == 1e-6  # the engine check still allows for NONMEM's solver


TERMS = st.lists(
    st.tuples(
        st.integers(1, 3), st.integers(1, 3), st.sampled_from(["K", "-K", "Q/VP", "(1 - K)"])
    ),
    max_size=5,
)


@settings(max_examples=10)
@given(TERMS, st.sampled_from([1, 1e-9, 1e9]))
def test_any_linear_system_in_any_units_is_its_matrix_exponential(terms, unit):
    """Terms of any sign are added under a condition, and the third amount is in another unit."""
    matrix, units = np.array([[-1.2, 0, 0], [1.2, -0.26, 0.08], [0, 0.16, -0.08]]), [1, 1, unit]
    code = ORAL.replace("A(3)", f"A(3)/{unit}") + f"DADT(3) = {unit}*DADT(3)\nIF (K > 0) THEN\n"
    for i, j, factor in terms:
        code += f"DADT({i}) = DADT({i}) + ({factor})*A({j})*{units[i - 1] / units[j - 1]}\n"
        matrix[i - 1, j - 1] += {"K": 0.1, "-K": -0.1, "Q/VP": 0.08, "(1 - K)": 0.9}[factor]
    found = predicted(f"{HEAD}{PK}$DES\n{code}ENDIF", [dose(), *samples(0.5, 7)])
    assert found == pytest.approx([100 * expm(t * matrix)[1, 0] for t in (0.5, 7)], rel=1e-11)


def test_a_negative_rate_constant_is_solved_as_nonmem_solves_it_in_des():
    code = f"{HEAD}{PK}CL = -5\n$DES\n{ORAL}"
    matrix = np.array([[-1.2, 0, 0], [1.2, -0.06, 0.08], [0, 0.16, -0.08]])
    assert predicted(code, [dose(), *samples(9)]) == pytest.approx(100 * expm(9 * matrix)[1, 0])


def test_linear_equations_read_a_data_item_that_pk_does_not():
    code = f"{HEAD}$PK\nCALLFL = 1\n$DES\nDADT(1) = -RATIO*A(1)\nDADT(2) = RATIO*A(1)\n"
    rows = [dose(), *samples(1, RATIO=0.5), *samples(3, RATIO=2)]
    assert predicted(code, rows) == pytest.approx(100 * (1 - np.exp([-0.5, -4.5])), rel=1e-12)


def test_linear_equations_that_track_cmax_run_between_the_records():
    des = "DADT(1) = -KA*A(1)\nDADT(2) = KA*A(1) - K*A(2)\nIF (A(2) > COM(1)) COM(1) = A(2)"
    code = f"$ABBR COMRES=1\n{HEAD}{PK}$DES\n{des}\n$ERROR\nY = COM(1)"
    cmax = 100 * (0.1 / 1.2) ** (0.1 / 1.1)  # as in NONMEM, only the solver's points are seen
    assert predicted(code, [dose(), *samples(12)]) == pytest.approx(cmax, rel=2e-3)


def test_an_integer_variable_is_not_linear_in_the_amounts():
    des = "N = A(1)/30\nDADT(1) = -K*A(1)\nDADT(2) = N"
    found = predicted(f"$ABBR DECLARE INTEGER N\n{HEAD}{PK}$DES\n{des}", [dose(), *samples(20)])
    times_above = np.log(100 / np.array([30, 60, 90])) / 0.1
    assert found == pytest.approx(times_above.sum(), rel=1e-3)


def test_a_huge_rate_constant_that_a_flag_turns_off_leaves_no_trace():
    des = "DADT(1) = -(IV*K + (1 - IV)*KA)*A(1)\nDADT(2) = K*A(1) - K*A(2)"
    found = predicted(f"{HEAD}{PK}IV = 1\nKA = 1E20\n$DES\n{des}", [dose(), *samples(12)])
    assert found == pytest.approx(100 * 1.2 * np.exp(-1.2), rel=1e-12)


def test_a_depot_follows_a_rate_constant_of_pk_that_des_may_replace():
    des = "IF (K > 5) KA = 5\nDADT(1) = -KA*A(1)\nDADT(2) = KA*A(1)*1**A(2)"
    rows = [dose(W=0.1), *samples(1, W=0.1), *samples(2, W=1)]
    found = predicted(f"{HEAD}{PK}KA = W\n$DES\n{des}", rows)
    assert found == pytest.approx(100 * (1 - np.exp([-0.1, -1.1])), rel=1e-6)


@pytest.mark.parametrize("rate", [0, 40])
@pytest.mark.parametrize("ka", [0, 1e-9, 1.2, 100, 1e6])
def test_a_depot_of_any_speed_feeds_a_nonlinear_system(ka, rate):
    des = "DADT(1) = -KA*A(1)\nDADT(2) = KA*A(1) - 10*A(2)/(30 + A(2))\nDADT(3) = A(2)"
    code = f"{HEAD}{PK}KA = {ka}*EXP(0*ETA(1))\n$DES\n{des}\n$ERROR\nY = F + 0*EPS(1)\n"
    times = [0.003, 0.5, 2, 2.4]
    engine, values = made(code + "$OMEGA 1\n$SIGMA 1", [dose(RATE=rate), *samples(*times)])

    def slopes(_, a):
        return [rate - ka * a[0], ka * a[0] - 10 * a[1] / (30 + a[1])]

    options = {"rtol": 1e-11, "atol": 1e-13, "method": "LSODA", "t_eval": times}
    expected = solve_ivp(slopes, (0, 2.4), [0 if rate else 100, 0], **options).y[1]
    assert engine.program.equations.linear.depots == {1}
    assert simulated(engine, values)[0] == pytest.approx(expected, rel=5e-6, abs=2e-7)


def test_the_exponential_keeps_its_digits_over_the_whole_range():
    module, double = ir.Module(), ir.DoubleType()
    for which in range(2):
        function = ir.Function(module, ir.FunctionType(double, [double]), f"f{which}")
        builder = ir.IRBuilder(function.append_basic_block())
        builder.ret(exponential(builder, function.args[0])[which])
    code, kind = assemble(module), ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)
    exp, expm1 = (np.vectorize(kind(code.get_function_address(f"f{i}"))) for i in range(2))
    small = np.geomspace(1e-30, 3, 999)
    x = np.r_[np.linspace(-708, 709, 5001), small, -small, 0]
    np.testing.assert_allclose(exp(x), np.exp(x), rtol=5e-16)
    np.testing.assert_allclose(expm1(x), np.expm1(x), rtol=1e-15)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(exp([-710, -np.inf, np.nan]), [0, 0, np.nan])
        assert not np.isfinite(exp([710, 1e300])).any()
