"""The objective functions against their formulas, worked out with NumPy and SciPy."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy import linalg, optimize, special, stats

from pkvpc.engine.values import ParameterValues
from pkvpc.errors import DataError, UnsupportedError
from pkvpc.estimation.method import read_method
from pkvpc.estimation.objective import Objective
from pkvpc.estimation.residuals import residuals
from tests.engine.made_model import dose, made, samples, simulated, subjects

TIMES = np.array([1.0, 2.0, 4.0, 5.0, 9.0, 15.0])
TOGETHER = TIMES[:, None] // 3 == TIMES // 3
SECOND = ~np.isin(TIMES, (1, 4))
DV = np.array([[8.1, 9.9, 6.2, 7.4, 3.1, 1.5], [12, 13.1, 5.5, 6.4, 2.9, 0.7], [7, 6, 6, 5, 5, 3]])
OMEGA, SIGMA = np.array([[0.1, 0.03], [0.03, 0.05]]), np.array([[0.02, 0.01], [0.01, 0.3]])
PK = "$SUB ADVAN1\n$PK\nK = THETA(1)*EXP(ETA(1))\nS1 = THETA(2)*EXP(ETA(2))\n"
ERROR = "$ERROR\nY = F + F*EPS(1) + EPS(2)\n"
VALUES = "$THETA 0.12 10 0.3\n$OMEGA BLOCK(2) 0.1 0.03 0.05\n$SIGMA BLOCK(2) 0.02 0.01 0.3\n"
MODELS = {
    "plain": PK + ERROR,
    "L2": PK + ERROR + "IF (TIME == 1 .OR. TIME == 4) Y = F + EPS(2)\n",
    "mixture": "$MIX\nNSPOP = 2\nP(1) = THETA(3)\nP(2) = 1 - THETA(3)\n"
    + (PK + "IF (MIXNUM == 2) K = 2*K\n" + ERROR),
    "M3": PK
    + ERROR
    + "W = SQRT(F*F*SIGMA(1,1) + 2*F*SIGMA(2,1) + SIGMA(2,2))\n"
    + "IF (DV < 2) THEN\nF_FLAG = 1\nY = PHI((2 - F)/W)\nENDIF\n",
    "truncated": PK + ERROR + "YLO = 0.5\n",
    "carried": PK
    + "IF (NEWIND == 0) N = 0\nIF (NEWIND == 1) N = N + THETA(3)\nK = K*(1 + N)\n"
    + ERROR,
}
NAMES = ["THETA1", "THETA2", "THETA3"]
NAMES += [f"{kind}({at})" for kind in ("OMEGA", "SIGMA") for at in ("1,1", "2,1", "2,2")]
METHODS = ["FO", "FOCE", "FOCEI", "LAPLACE", "LAPLACEI"]
CASES = [(name, method) for name in ("plain", "L2", "mixture", "carried") for method in METHODS]
CASES += [("M3", "LAPLACEI"), ("truncated", "LAPLACEI")]


@cache
def model(name):
    rows = []
    for number, values in enumerate(DV, start=1):
        own = [{"TIME": time, "DV": dv} for time, dv in zip(TIMES, values, strict=True)]
        rows += [row | {"ID": number} for row in (dose(), *own)]
    if name == "L2":
        rows = [row | {"L2": row["TIME"] // 3} for row in rows]
    return made(MODELS[name] + VALUES, rows)


def to_fit(code, rows):
    def initial(run):
        return ParameterValues.from_names(
            {each.name: each.initial for each in run.model.parameters}
        )

    return made(code, rows, values=initial)


def objective(name, method, **options):
    engine, values = model(name)
    return Objective(engine, read_method(engine.compiled, method), **options), values


def differences(function, x, h=1e-4):
    steps = h * np.eye(len(x))
    return np.stack([(function(x + s) - function(x - s)) / (2 * h) for s in steps], axis=-1)


def by_hand(name, method, dv, speed):
    """A subject's OFV, ETAs and their covariance."""
    zero, precision = np.zeros(2), np.linalg.inv(OMEGA)

    def mean(eta):
        return 10 * np.exp(-eta[1] - 0.12 * speed * np.exp(eta[0]) * TIMES)

    def variance(eta):
        h = np.c_[mean(eta if method.endswith("I") else zero), np.ones(6)]
        h[:, 0] *= SECOND | (name != "L2")
        return h @ SIGMA @ h.T * (TOGETHER if name == "L2" else np.eye(6))

    def deviance(eta):
        f, v, kept = mean(eta), variance(eta), (dv >= 2) | (name != "M3")
        each, both = stats.norm(f, np.sqrt(np.diag(v))), np.ix_(kept, kept)
        total = np.linalg.slogdet(v[both])[1] - 2 * each.logcdf(2)[~kept].sum()
        total += (dv - f)[kept] @ np.linalg.solve(v[both], (dv - f)[kept])
        return total + eta @ precision @ eta + 2 * each.logsf(0.5).sum() * (name == "truncated")

    if method == "FO":
        g, r = differences(mean, zero), dv - mean(zero)
        c = g @ OMEGA @ g.T + variance(zero)
        return np.linalg.slogdet(c)[1] + r @ np.linalg.solve(c, r), zero, np.zeros((2, 2))
    eta = optimize.minimize(deviance, zero, jac=lambda x: differences(deviance, x, 1e-5)).x
    if method.startswith("LAPLACE"):
        m = differences(lambda x: differences(deviance, x), eta) / 2
    else:
        g, w = differences(mean, eta), np.linalg.inv(variance(eta))
        d = np.einsum("ij,jka->ika", w, differences(variance, eta))
        m = precision + g.T @ w @ g + np.einsum("ija,jib->ab", d, d) / 2
    return deviance(eta) + np.linalg.slogdet(OMEGA @ m)[1], eta, np.linalg.inv(m)


@pytest.mark.parametrize(("name", "method"), CASES)
def test_each_subjects_objective_is_that_of_the_formulas(name, method):
    function, values = objective(name, method)
    found = function.evaluate(values)
    for number, dv in enumerate(DV):
        speeds = {"mixture": [1, 2], "carried": [1 + 0.3 * number]}.get(name, [1])
        each = [by_hand(name, method, dv, speed) for speed in speeds]
        logs = np.log([0.3, 0.7] if name == "mixture" else 1) - np.array([x[0] for x in each]) / 2
        assert found.subject_ofv[number] == pytest.approx(-2 * special.logsumexp(logs), abs=1e-5)
        assert found.probabilities[number] == pytest.approx(special.softmax(logs), abs=1e-5)
        assert found.etas[number] == pytest.approx(each[logs.argmax()][1], abs=1e-5)
        assert found.etc[number] == pytest.approx(each[logs.argmax()][2], abs=1e-6)


@pytest.mark.parametrize(("name", "method"), CASES)
def test_each_subjects_gradient_is_that_of_its_objective(name, method):
    function, values = objective(name, method)
    point = np.array([values.by_name()[each] for each in NAMES])

    def at(shares):
        moved = values.with_(dict(zip(NAMES, point * shares, strict=True)))
        return function.evaluate(moved).subject_ofv

    found = function.evaluate(values, by=NAMES).gradients * point
    assert found == pytest.approx(differences(at, np.ones(len(NAMES)), 3e-4), abs=5e-5)


def test_no_number_depends_on_the_threads():
    (one, values), (two, _) = (objective("mixture", "FOCEI", jobs=jobs) for jobs in (1, 2))
    first, second = (each.evaluate(values, by=NAMES) for each in (one, two))
    assert np.array_equal(first.gradients, second.gradients)
    assert np.array_equal(first.subject_ofv, second.subject_ofv)


def test_a_warm_start_ends_where_a_cold_one_does():
    function, values = objective("plain", "FOCEI")
    elsewhere = function.evaluate(values.with_({"THETA1": 0.3, "OMEGA(1,1)": 0.5}))
    warm, cold = function.evaluate(values, start=elsewhere), function.evaluate(values)
    assert warm.subject_ofv == pytest.approx(cold.subject_ofv, abs=1e-7)


def test_other_observations_can_take_the_place_of_the_real_ones():
    function, values = objective("M3", "LAPLACEI")
    backwards = np.c_[np.zeros(3), DV[::-1]].ravel()
    found = function.with_items({"DV": backwards}).evaluate(values).subject_ofv
    assert found == pytest.approx(function.evaluate(values).subject_ofv[::-1])


def test_records_with_an_mdv_of_100_or_101_are_passed_over():
    code, rows = PK + "K = K*WT\n" + ERROR + VALUES, [dose(MDV=1, WT=1), *samples(5, DV=6, WT=1)]
    skipped = [{"TIME": 1, "DV": 50, "MDV": 100, "WT": 3}, {"TIME": 2, "MDV": 101, "WT": 3}]
    found = []
    for records in (rows, [rows[0], *skipped, rows[1]]):
        engine, values = made(code, records)
        found.append(Objective(engine, read_method(engine.compiled, "FOCEI")).evaluate(values).ofv)
    assert found[0] == pytest.approx(found[1])


def test_an_eta_without_variance_stays_at_zero_and_adds_nothing():
    function, values = objective("plain", "FOCEI")
    none, little = (values.with_({"OMEGA(2,1)": 0, "OMEGA(2,2)": x}) for x in (0, 1e-12))
    found = function.evaluate(none)
    assert not found.etas[:, 1].any()
    assert found.ofv == pytest.approx(function.evaluate(little).ofv, abs=1e-6)


def test_lntwopi_adds_the_constant_of_each_continuous_observation():
    function, values = objective("M3", "LAPLACEI")
    whole = Objective(function.engine, replace(function.method, has_constant=True))
    added = whole.evaluate(values).ofv - function.evaluate(values).ofv
    assert added == pytest.approx(np.log(2 * np.pi) * (DV >= 2).sum())


def test_residuals_of_a_group_are_weighted_by_its_whole_covariance():
    function, values = objective("L2", "FO")
    f = 10 * np.exp(-0.12 * TIMES)
    g, h = np.c_[-0.12 * TIMES * f, -f], np.c_[f * SECOND, np.ones(6)]
    root = linalg.sqrtm(g @ OMEGA @ g.T + h @ SIGMA @ h.T * TOGETHER)
    found = residuals(function, function.evaluate(values))["WRES"].dropna().to_numpy()
    assert found == pytest.approx(np.linalg.solve(root, (DV - f).T).T.ravel())


def test_a_likelihood_without_etas_is_exact():
    code = "$PRED\nY = EXP(-THETA(1))*THETA(1)**DV/EXP(GAMLN(DV + 1))\n$THETA 2.5\n$EST LIKE"
    engine, values = to_fit(code, [{"DV": count} for count in (0, 2, 7)])
    found = Objective(engine, read_method(engine.compiled)).evaluate(values, by=["THETA1"])
    assert found.ofv == pytest.approx(-2 * stats.poisson.logpmf([0, 2, 7], 2.5).sum())
    assert found.gradient == pytest.approx([6 - 2 * 9 / 2.5])


def test_restarts_find_the_more_probable_of_two_modes():
    code = "$PRED\nY = SIN(3*ETA(1)) + ETA(1)/2 + EPS(1)\n$OMEGA 4\n$SIGMA 0.01\n$EST METHOD=1"
    engine, values = to_fit(code, [{"DV": 2}])
    function, grid = Objective(engine, read_method(engine.compiled)), np.linspace(-8, 8, 160_001)
    best = grid[np.argmin((2 - np.sin(3 * grid) - grid / 2) ** 2 / 0.01 + grid**2 / 4)]
    assert abs(function.evaluate(values).etas[0, 0] - best) > 1
    assert function.evaluate(values, restarts=30).etas[0, 0] == pytest.approx(best, abs=1e-3)


def test_laplace_takes_the_curvature_beside_a_corner():
    code = "$PRED\nY = 10*ABS(ETA(1) - 0.5) + 3*ETA(1)**2\n$OMEGA 1\n$EST METHOD=1 LAPLACE -2LL"
    engine, values = to_fit(code, [{"DV": 1}])
    found = Objective(engine, read_method(engine.compiled)).evaluate(values)
    assert found.ofv == pytest.approx(4 * 0.5**2 + np.log(4), abs=1e-4)


@pytest.mark.parametrize("method", ["FOCEI", "LAPLACEI"])
def test_a_minimum_where_an_infusion_ends_at_a_sample_has_one_value_and_its_gradient(method):
    rows = subjects(40, [dose(RATE=-2), *samples(0.5, 1, 1.5, 4, 8)])
    engine, values = made(
        PK + "D1 = 4*THETA(3)*EXP(ETA(3))\n" + ERROR + VALUES + "$OMEGA 0.3", rows
    )
    dv = simulated(engine, values, rows=np.arange(len(rows)))[0]
    function = Objective(engine, read_method(engine.compiled, method)).with_items({"DV": dv})
    found = function.evaluate(values, by=["THETA3"])
    cornered = np.abs(1.2 * np.exp(found.etas[:, 2:]) - [0.5, 1, 1.5]).min(axis=1) < 1e-5
    assert cornered.any()
    ahead, behind = (
        function.evaluate(values.with_({"THETA3": 0.3 + step}), start=found).subject_ofv
        for step in (1e-4, -1e-4)
    )
    assert found.gradients[:, 0] == pytest.approx((ahead - behind) / 2e-4, abs=0.05)


def test_a_likelihood_among_continuous_records_needs_laplace():
    function, values = objective("M3", "FOCEI")
    with pytest.raises(UnsupportedError, match=r"ID 1.*Laplace"):
        function.evaluate(values, strict=False)


def test_a_variance_of_zero_names_the_record_or_gives_an_infinite_objective():
    rows = [*samples(0), dose(), *samples(1, DV=9), dose(ID=2), *samples(1, DV=9, ID=2)]
    engine, values = made(PK + "$ERROR\nY = F + F*EPS(1)\n" + VALUES, rows)
    function = Objective(engine, read_method(engine.compiled, "FOCEI"))
    with pytest.raises(DataError, match=r"ID 1, the residual variance .* record 1 \(data line 2"):
        function.evaluate(values)
    assert np.isinf(function.evaluate(values, strict=False).subject_ofv).tolist() == [True, False]


def test_an_omega_that_is_no_covariance_matrix_has_no_objective():
    function, values = objective("plain", "FOCEI")
    assert function.evaluate(values.with_({"OMEGA(2,1)": 0.071}), strict=False).ofv == np.inf


@pytest.mark.parametrize(
    ("records", "label"),
    [
        ("$EST", "FO"),
        ("$EST METH=COND INTER", "FOCEI"),
        ("$EST METHOD=1 LAPLACIAN", "LAPLACE"),
        ("$EST METHOD=ITS INTER\n$EST METHOD=1 LAPLACE", "LAPLACEI"),
        ("$EST METHOD=1\n$EST METH=IMPMAP", "IMPMAP"),
        ("$EST METHOD=1 INTER LAPLACE\n$EST NOINTER NOLAPLACE", "FOCE"),
    ],
)
def test_a_step_inherits_the_options_of_those_before(records, label):
    engine, _ = to_fit(PK + ERROR + VALUES + records, [dose()])
    assert read_method(engine.compiled).label == label


@pytest.mark.parametrize("option", ["METHOD=BAYES", "METHOD=HYBRID", "CENTERING", "ETADER=3"])
def test_another_objective_function_is_refused_by_name(option):
    engine, _ = to_fit(f"{PK}{ERROR}{VALUES}$EST METHOD=1 {option}", [dose()])
    with pytest.raises(UnsupportedError, match=option):
        read_method(engine.compiled)
