import ctypes
import functools
import itertools
import math

import numpy as np
import pytest
from llvmlite import ir
from scipy.integrate import quad, solve_ivp
from scipy.linalg import expm
from scipy.stats import gamma

from pkvpc.engine.compiler.steps import write_steps
from pkvpc.engine.compiler.steps.function import System
from pkvpc.engine.solvers import interpolation, ode
from pkvpc.engine.solvers import layout as at
from pkvpc.engine.solvers.calls import call, kernel, pointer
from pkvpc.engine.solvers.workspace import evaluate, linearise, vector
from pkvpc.native.machine_code import assemble

DOUBLES = ctypes.POINTER(ctypes.c_double)
RHS = ctypes.CFUNCTYPE(None, ctypes.c_double, *[DOUBLES] * 3)
JACOBIAN = ctypes.CFUNCTYPE(None, ctypes.c_double, *[DOUBLES] * 4)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@functools.cache
def compiled_steps(n):
    """The steps for `n` equations, whose function's address is the first of the variables."""
    module, doubles = ir.Module(), ir.DoubleType().as_pointer()
    kind = ir.FunctionType(ir.VoidType(), [ir.DoubleType(), *[doubles] * 3])
    rhs = ir.Function(module, kind, "rhs")
    builder = ir.IRBuilder(rhs.append_basic_block())
    address = builder.load(builder.bitcast(rhs.args[3], kind.as_pointer().as_pointer()))
    builder.call(address, rhs.args)
    builder.ret_void()
    system = System(n, False, [*itertools.product(range(n), repeat=2)], is_timed=True)
    names = write_steps(module, system)
    code = assemble(module)
    return code, tuple(map(code.get_function_address, names))


class Solver:
    """The solver on equations written in Python. Their Jacobian is by complex steps."""

    def __init__(self, equations, y, *, t=0.0, timed=False, rtol=1e-8, atol=1e-10, jacobian=None):
        self.n = n = len(y)
        self.tolerances, self.times, self.jacobians = (rtol, atol), [], 0
        self.rates, self.switches, self.halt = np.zeros(n), [], np.zeros(1, dtype=np.int64)

        def rhs(t, a, out, _):
            self.times.append(t)
            for i, value in enumerate(equations(t, np.array(a[:n]))):
                out[i] = value

        def differentiate(t, a, dfda, dfdt, _):
            self.jacobians += 1
            y = np.array(a[:n])
            columns = [np.imag(equations(t, y + 1e-50j * unit)) * 1e50 for unit in np.eye(n)]
            for i, value in enumerate(np.ravel(jacobian(y) if jacobian else np.transpose(columns))):
                dfda[i] = value
            for i, value in enumerate(np.imag(equations(t + 1e-50j, y)) * 1e50):
                dfdt[i] = value
            dfdt[n] = min((x - t for x in self.switches if x > t), default=math.inf)

        self.functions = RHS(rhs), JACOBIAN(differentiate)
        addresses = [ctypes.cast(each, ctypes.c_void_p).value for each in self.functions]
        self.addresses = (*addresses, *compiled_steps(n)[1])
        self.variables = np.array(addresses).view(float)
        self.work = np.full(ode.workspace_size(n), np.nan)
        ode.reset(self.work, n, timed)
        self.restart(t, y)

    def restart(self, t, y):
        ode.restart(self.work, self.n, float(t), np.array(y, dtype=float))

    def advance(self, t, stop):
        y, given = np.zeros(self.n), (self.variables, self.rates, float(t), float(stop))
        return ode.advance(
            self.work, self.n, self.addresses, *given, *self.tolerances, y, self.halt
        ), y

    def at(self, times, stop=None):
        statuses, values = zip(*(self.advance(t, stop or times[-1]) for t in times), strict=True)
        assert set(statuses) == {ode.OK}
        return np.array(values)

    @property
    def trials(self):
        return self.work[at.TRIALS]


def reference(equations, y, times):
    options = {"rtol": 1e-11, "atol": 1e-14, "method": "LSODA", "t_eval": times}
    return solve_ivp(equations, (0, times[-1]), y, **options).y.T


def binding(t, y):
    bound = 100 * y[1] * y[2] - 0.1 * y[3]
    return [-y[0], y[0] - 0.05 * y[1] - bound, 1 - 0.2 * y[2] - bound, bound - 0.05 * y[3]]


def robertson(t, y):
    first, second = 0.04 * y[0] - 1e4 * y[1] * y[2], 3e7 * y[1] ** 2
    return [-first, first - second, second]


@kernel
def one_step(work, n, functions, variables, zeros, h, is_stiff, out):
    """A step from time 0, giving the amounts 0.4 of the way through, at its end, and its error."""
    space, given = pointer(work, 0), pointer(variables, 0)
    state, trial = vector(space, n, at.STATE), vector(space, n, at.TRIAL)
    space[at.LATEST] = space[at.LAST_STEP] = h
    space[at.ATOL] = 1.0
    evaluate(space, functions[0], given, 0.0, state, vector(space, n, at.SLOPE))
    linearise(space, n, functions[1], given, 0.0)
    call(functions[4] if is_stiff else functions[3], (0.0, h, space, state, given, zeros))
    for i in range(n):
        vector(space, n, at.PREVIOUS)[i], state[i] = state[i], trial[i]
        out[1, i], out[2, i] = trial[i], math.sqrt(space[at.ERROR])
    if is_stiff:
        interpolation.after_rosenbrock_step(space, n, 0.4, pointer(out, 0))
    else:
        interpolation.after_explicit_step(space, n, 0.4, pointer(out, 0))


@pytest.mark.parametrize("is_stiff", [False, True])
def test_steps_are_of_order_five_and_their_estimates_and_interpolants_of_four(is_stiff):
    def equations(t, y):
        return [y[0] * y[1] + np.sin(t + 1), np.exp(t) - y[0] ** 2]

    def errors(h):
        solver, found = Solver(equations, [1, 0.5]), np.zeros((3, 2))
        one_step(
            solver.work, 2, solver.addresses, solver.variables, np.zeros(2), h, is_stiff, found
        )
        options = {"rtol": 3e-14, "atol": 1e-16, "method": "DOP853", "max_step": h / 10}
        exact = solve_ivp(equations, (0, h), [1, 0.5], t_eval=[0.4 * h, h], **options).y.T
        found[:2] -= exact
        return np.linalg.norm(found, axis=1)

    orders = np.log2(errors(0.03) / errors(0.015)) - 1
    assert orders[1] > 4.7
    np.testing.assert_allclose(orders[::2], 4, atol=0.3)


@pytest.mark.parametrize("rtol", [1e-4, 1e-7, 1e-10])
@pytest.mark.parametrize(
    ("equations", "y", "times"),
    [
        (binding, [300, 0, 5, 0], [0.01, 0.5, 3, 24, 80, 200]),
        (robertson, [1, 0, 0], [1e-3, 1, 1e3, 1e6]),
    ],
)
def test_stiff_equations_agree_with_scipy_in_few_steps(equations, y, times, rtol):
    solver = Solver(equations, y, rtol=rtol, atol=rtol * 1e-3)
    expected = reference(equations, y, times)
    np.testing.assert_allclose(solver.at(times), expected, rtol=20 * rtol, atol=rtol / 50)
    assert solver.trials < 100 * rtol**-0.2  # explicit steps alone would be over 100,000


def test_mild_equations_with_an_infusion_stay_with_the_explicit_method():
    solver, times = Solver(lambda t, y: -0.3 * y, [2]), np.linspace(0, 12, 9)
    solver.rates[0] = 3
    np.testing.assert_allclose(solver.at(times)[:, 0], 10 - 8 * np.exp(-0.3 * times), rtol=1e-7)
    assert solver.jacobians <= 1


@pytest.mark.parametrize("n", [1, 8, 9, 19])
def test_any_number_of_stiff_compartments_on_any_scales_agree_with_the_exponential(n):
    random = np.random.default_rng(n)
    flows = 10 ** random.uniform(-2, 5, (n, n)) * (random.random((n, n)) < 0.3)
    rates, units = flows - np.diag(flows.sum(axis=0) + 0.1), 10 ** random.uniform(0, 6, n)
    solver = Solver(lambda t, y: units * (rates @ (y / units)), units, rtol=1e-7)
    np.testing.assert_allclose(solver.at([9])[0], units * expm(9 * rates).sum(axis=1), 1e-5, 1e-8)
    assert solver.trials < 1000


def test_the_explicit_method_returns_when_stiffness_ends():
    def equations(t, y):
        return [-1e5 * np.exp(-3 * t) * (y[0] - np.cos(t)) - np.sin(t)]

    solver = Solver(equations, [1], timed=True)
    np.testing.assert_allclose(solver.at([1, 10], 30)[:, 0], np.cos([1, 10]), atol=1e-6)
    used = solver.jacobians
    np.testing.assert_allclose(solver.at([30])[0], np.cos(30), atol=1e-6)
    assert solver.jacobians - used < 3 < used


def test_more_output_times_change_nothing_and_the_stop_is_never_passed():
    few, many = Solver(binding, [300, 0, 5, 0]), Solver(binding, [300, 0, 5, 0])
    assert few.at([6, 24]).tolist() == many.at(np.arange(97) / 4)[[24, 96]].tolist()
    assert few.times == many.times
    assert max(few.times) <= 24


def test_a_later_stop_carries_on_from_the_last():
    solver = Solver(lambda t, y: -y, [1])
    found = [solver.at([t])[0, 0] for t in (1e-9, 1, 1, 3)]
    np.testing.assert_allclose(found, np.exp([-1e-9, -1, -1, -3]), rtol=1e-7)


def test_a_reset_forgets_the_subject_before():
    used, fresh = Solver(binding, [900, 50, 5, 0]), Solver(binding, [3, 0, 5, 0])
    used.at([24])
    ode.reset(used.work, 4, False)
    used.restart(0, [3, 0, 5, 0])
    assert used.at([1, 24]).tolist() == fresh.at([1, 24]).tolist()


@pytest.mark.parametrize("start", [0, 1e4])
@pytest.mark.parametrize(("shape", "mean", "span"), [(3, 1, 24), (100, 2, 5000), (300, 0.02, 28)])
def test_a_narrow_pulse_after_a_dose_is_not_stepped_over(shape, mean, span, start):
    def equations(t, y):
        x = shape / mean * (t - start)
        return [100 * shape / mean * np.exp((shape - 1) * np.log(x) - x - math.lgamma(shape))]

    solver = Solver(equations, [0], t=start, timed=True, rtol=1e-6, atol=1e-6)
    found = solver.at([start + mean, start + span])[:, 0]
    np.testing.assert_allclose(found, [100 * gamma.cdf(shape, shape), 100], rtol=1e-4)


@pytest.mark.parametrize("start", [0, 240])
def test_an_input_that_is_infinite_at_the_dose_is_integrated(start):
    solver = Solver(lambda t, y: -0.6 * (t - start) ** -0.4 * y, [100], t=start, timed=True)
    np.testing.assert_allclose(solver.at([start + 2])[0], 100 * np.exp(-(2**0.6)), rtol=1e-5)


@pytest.mark.parametrize(("start", "atol"), [(0, 1e-8), (1e5, 1e-14)])
def test_a_jump_in_time_is_found(start, atol):
    def equations(t, y):
        return [50 * (start + 3.3 < t.real <= start + 9) - 0.1 * y[0]]

    found = Solver(equations, [0], t=start, timed=True, atol=atol).at([start + 24])[0]
    np.testing.assert_allclose(found, 500 * (1 - np.exp(-0.57)) * np.exp(-1.5), rtol=1e-5)


def test_a_state_may_pass_through_zero():
    found = Solver(lambda t, y: [y[1], -y[0]], [0, -1]).at([2, 20])[:, 0]
    np.testing.assert_allclose(found, -np.sin([2, 20]), rtol=1e-6)


def test_a_jump_when_an_amount_runs_out_is_found():
    def equations(t, y):
        return [-7.0 * (y[0].real > 0), 7.0 * (y[0].real > 0) - y[1]]

    found = Solver(equations, [21, 0]).at([5])[0]
    np.testing.assert_allclose(found, [0, 7 * (1 - np.exp(-3)) * np.exp(-2)], atol=1e-5)


def test_a_root_of_an_amount_that_reaches_zero_is_survived():
    solver = Solver(lambda t, y: -np.sqrt(y), [4])
    np.testing.assert_allclose(solver.at([2, 3.9, 10])[:, 0], [1, 0.0025, 0], atol=1e-7)
    assert solver.trials < 300


def test_a_root_of_an_amount_that_dies_away_costs_little():
    solver = Solver(lambda t, y: [-y[0], 1 - y[1] * (1 + y[0] ** 0.5)], [100, 1])
    np.testing.assert_allclose(solver.at([1e5])[0], [0, 1], atol=1e-7)
    assert solver.trials < 1500


def test_an_infinite_entry_of_the_jacobian_is_ignored():
    def equations(t, y):
        return [0 * y[0], np.sqrt(y[0]) - 1e6 * (y[1] - y[2]), -y[2]]

    def jacobian(y):
        return [[0, 0, 0], [np.inf, -1e6, 1e6], [np.nan, 0, -1]]

    solver = Solver(equations, [0, 1, 1], jacobian=jacobian)
    np.testing.assert_allclose(solver.at([2])[0, 1], np.exp(-2) / (1 - 1e-6), rtol=1e-7)
    assert solver.trials < 200


@pytest.mark.parametrize("km", [1e-3, 1e-9])
def test_an_input_above_a_sharply_saturated_elimination_is_not_lost(km):
    solver = Solver(lambda t, y: -10 * y / (km + y), [0], rtol=1e-6, atol=1e-6)
    solver.rates[0] = 5
    for day in range(3):
        solver.restart(24 * day, [km])
        np.testing.assert_allclose(solver.at([24 * day + 24])[0], km, atol=2e-6)
    solver.rates[0] = 12
    solver.restart(72, [km])
    expected = reference(lambda t, y: 12 - 10 * y / (km + y), [km], [1, 24])
    np.testing.assert_allclose(solver.at([73, 96]), expected, rtol=1e-4)


@pytest.mark.parametrize("size", [1e-12, 1e12])
def test_the_size_of_the_amounts_does_not_matter(size):
    solver = Solver(lambda t, y: [-2 * y[0], 2 * y[0] - y[1]], [size, 0], atol=1e-22)
    expected = size * np.array([np.exp(-6), 2 * (np.exp(-3) - np.exp(-6))])
    np.testing.assert_allclose(solver.at([3])[0], expected, rtol=1e-6)


def test_an_initial_amount_below_the_absolute_tolerance_keeps_its_digits():
    solver = Solver(lambda t, y: [0 * y[0], 1e-9 - 3 * y[1]], [100, 2e-9], rtol=1e-6, atol=1e-6)
    np.testing.assert_allclose(solver.at([1])[0, 1], (1 + 5 * np.exp(-3)) / 3e9, rtol=1e-5)


@pytest.mark.parametrize("stop", [1e12, math.inf])
def test_a_very_long_interval_takes_few_steps(stop):
    solver = Solver(lambda t, y: [-2 * y[0], 2 * y[0] - 0.1 * y[1] + 1], [100, 0])
    np.testing.assert_allclose(solver.at([1e12], stop)[0], [0, 10], atol=1e-7)
    assert solver.trials < 300


@pytest.mark.parametrize(
    ("equations", "statuses"),
    [
        (lambda t, y: np.log(-y), {ode.NOT_FINITE}),
        (lambda t, y: np.sqrt(2 - y) + 1, {ode.NOT_FINITE}),
        (lambda t, y: y**2, {ode.STEP_UNDERFLOW, ode.NOT_FINITE}),
        (lambda t, y: -np.sign(y.real), {ode.STEP_UNDERFLOW}),
    ],
)
def test_equations_with_no_solution_fail_soon_and_until_restarted(equations, statuses):
    solver = Solver(equations, [1], rtol=1e-6, atol=1e-25)
    for _ in range(2):
        status, y = solver.advance(5, 5)
        assert status in statuses
        assert np.isnan(y).all()
    assert solver.trials < 2500
    solver.restart(0, [1])
    assert solver.at([0], 5).tolist() == [[1]]


def test_steps_are_limited_in_number():
    solver = Solver(lambda t, y: [y[1], -y[0]], [1, 0])
    solver.work[at.TRIALS] = ode.MOST_TRIALS - 100
    assert solver.advance(1e9, 1e9)[0] == ode.TOO_MANY_STEPS


def test_a_short_daily_window_is_met_each_day():
    def rate(t):
        return 10.0 * (8 <= t.real % 24 < 9.5)

    solver = Solver(lambda t, y: [rate(t) - 0.01 * y[0]], [0], timed=True)
    solver.switches = [day + hour for day in range(0, 480, 24) for hour in (8, 9.5)]
    days = [
        quad(lambda t: 10 * np.exp(0.01 * (t - 480)), 8 + d, 9.5 + d)[0] for d in range(0, 480, 24)
    ]
    np.testing.assert_allclose(solver.at([480])[0], sum(days), rtol=1e-8)
    assert solver.trials < 41 * 25


def test_the_work_ends_within_a_step_of_being_halted():
    def equations(t, y):
        solver.halt[0] = len(solver.times) > 100
        return [y[1], -y[0]]

    solver = Solver(equations, [1, 0])
    assert solver.advance(1000, 1000)[0] == ode.STOPPED
    assert len(solver.times) < 120
