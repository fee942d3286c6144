"""The closed forms against SciPy's matrix exponential, the ODE solver, and other simulators."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import expm

from pkvpc.engine.engine import build_engine
from tests.engine.made_model import DISGUISE, dose, frame, made, predicted, samples

ADVANS = {1: (0, 1), 2: (1, 1), 3: (0, 2), 4: (1, 2), 11: (0, 3), 12: (1, 3)}  # depot, the rest
TIMES = (0.01, 0.5, 3, 20, 100)


def flows(depot, count, ka, k10, k12, k21, k13, k31):
    """The rate constants by compartments, numbered from 1."""
    c = depot + 1
    found = {(1, 2): ka} if depot else {}
    pairs = {(c, 0): k10, (c, c + 1): k12, (c + 1, c): k21, (c, c + 2): k13, (c + 2, c): k31}
    return found | dict(list(pairs.items())[: 2 * count - 1])


def rate_matrix(constants):
    matrix = np.zeros((5, 5))
    for (source, target), k in constants.items():
        matrix[source, source] -= k
        matrix[target, source] += k
    return matrix


def named(constants, depot):
    special = {(depot + 1, 0): "K"} | ({(1, 2): "KA"} if depot else {})
    return {special.get(key, "K{}{}".format(*key)): k for key, k in constants.items()}


def parameters(depot, count, trans):
    """One set of rate constants, in the terms of each TRANS."""
    k10, k12, k21, k13, k31 = rates = (0.2, 0.7, 0.4, 0.15, 0.03)
    constants, c = flows(depot, count, 1.3, *rates), depot + 1
    central = rate_matrix(constants)[c : c + count, c : c + count]
    roots = sorted(-np.linalg.eigvals(central).real, reverse=True)
    exponents = dict(zip(("ALPHA", "BETA", "GAMMA"), roots, strict=False))
    volumes = {f"V{c}": 5, f"V{c + 1}": 5 * k12 / k21, f"V{c + 2}": 5 * k13 / k31}
    return constants, {"KA": 1.3} | {
        1: named(constants, depot),
        2: {"CL": 5 * k10, "V": 5},
        3: {"CL": 5 * k10, "V": 5, "Q": 5 * k12, "VSS": 5 + 5 * k12 / k21},
        4: {"CL": 5 * k10, "Q": 5 * k12, f"Q{c + 1}": 5 * k12, f"Q{c + 2}": 5 * k13, **volumes},
        5: {"AOB": (roots[0] - k21) / (k21 - roots[-1]), **exponents},
        6: {f"K{c + 1}{c}": k21, f"K{c + 2}{c}": k31, **exponents},
    }[trans]


def check(advan, trans, constants, given_as):
    code = f"$SUB ADVAN{advan} TRANS{trans}\n$PK\n"
    code += "\n".join(f"{name} = {float(value)!r}" for name, value in given_as.items())
    expected = [100 * expm(rate_matrix(constants) * t)[ADVANS[advan][0] + 1, 1] for t in TIMES]
    assert predicted(code, [dose(), *samples(*TIMES)]) == pytest.approx(
        expected, rel=1e-7, abs=1e-12
    )


@pytest.mark.parametrize(
    ("advan", "trans"),
    [
        (advan, trans)
        for advan, (_, count) in ADVANS.items()
        for trans in {1: (1, 2), 2: (1, 3, 4, 5, 6), 3: (1, 4, 6)}[count]
    ],
)
def test_every_trans_gives_the_matrix_exponential(advan, trans):
    check(advan, trans, *parameters(*ADVANS[advan], trans))


@pytest.mark.parametrize("gap", [0, 1e-12, 1e-7, 3e-4, 5e-3])
@pytest.mark.parametrize(
    ("advan", "rates"),
    [
        (2, (0.3, 0.3, 0, 0, 0, 0)),  # KA = K
        (4, (2, 1, 1 / 3, 1.5, 0, 0)),
        (4, (2, 1.5, 1 / 6, 4 / 3, 0, 0)),  # KA is a root: 2 and 1
        (4, (0.3, 0.3, 0, 0.3, 0, 0)),
        (4, (1, 0.3, 0, 0, 0, 0)),  # Q = 0
        (3, (0, 0, 0.3, 0.2, 0, 0)),  # no elimination
        (12, (0.2, 0.1, 0.5, 0.2, 0.3, 0.2)),  # K32 = K42 = KA
        (12, (0.2, 0.2, 1e-7, 0.2, 1e-7, 0.201)),
        (11, (0, 1e-3, 500, 800, 1e-2, 1e-4)),
    ],
)
def test_rates_may_coincide_or_vanish(advan, rates, gap):
    depot, count = ADVANS[advan]
    constants = flows(depot, count, rates[0] * (1 + gap), *rates[1:5], rates[5] * (1 - gap))
    check(advan, 1, constants, named(constants, depot))


@cache
def every_way(advan):
    """The runs of a model whose rate constants are data items, by each method."""
    depot, count = ADVANS[advan]
    constants, n = flows(depot, count, *(f"X{i}" for i in range(6))), depot + count
    rest = "F1 = BIO\nALAG1 = LAG\nD1 = 3\nR1 = 20*BIO\nS1 = 1\n"
    model = "$MODEL " + " ".join("COMP=CENTRAL" if i == depot else f"COMP=(C{i})" for i in range(n))
    terms = {
        i: "".join(f" {'-+'[b == i]} {k}*A({a})" for (a, b), k in constants.items() if i in (a, b))
        for i in range(1, n + 1)
    }
    equations = f"$SUB ADVAN13 TOL=9\n{model}\n$DES\n"
    equations += "".join(f"DADT({i}) = {sum_}\n" for i, sum_ in terms.items())
    codes = (
        f"$SUB ADVAN{advan}\n$PK\n"
        + "".join(f"{name} = {k}\n" for name, k in named(constants, depot).items()),
        f"$SUB ADVAN7\n{model}\n$PK\n"
        + "".join(f"K{a}T{b} = {k}\n" for (a, b), k in constants.items()),
        f"{equations}$PK\n",
        f"{equations}DADT({n}) = DADT({n}){DISGUISE}\n$PK\n",
    )
    items = dict.fromkeys(["BIO", "LAG", *(f"X{i}" for i in range(6))], 1)
    return [made(code + rest, [items]) for code in codes]


RATES = st.lists(st.sampled_from([0.05, 0.3, 2]) | st.floats(0.02, 5), min_size=6, max_size=6)
DOSES = st.fixed_dictionaries(
    {
        "EVID": st.sampled_from([1, 1, 1, 4]),
        "AMT": st.floats(1, 100),
        "RATE": st.sampled_from([0, 0, 4, 50, -1, -2]),
        "II": st.sampled_from([4, 12]),
        "ADDL": st.integers(0, 3),
        "SS": st.sampled_from([0, 0, 1, 2]),
        "CMT": st.just(1),
    }
)
STEPS = st.tuples(st.sampled_from([0, 0.5, 4, 7]), DOSES | st.just({}), st.sampled_from([0, 0, 1]))


@given(
    advan=st.sampled_from(list(ADVANS)),
    rates=st.tuples(RATES, RATES),
    lag=st.sampled_from([0, 0.5, 3]),
    steps=st.lists(STEPS, min_size=1, max_size=8),
)
def test_the_methods_agree_over_any_dosing_history(advan, rates, lag, steps):
    rows, time = [], 0
    for wait, event, which in [(0, {"EVID": 1, "AMT": 50}, 0), *steps, (5, {}, 1)]:
        items = {f"X{i}": k for i, k in enumerate(rates[which])}
        items |= {"TIME": (time := time + wait), "BIO": 1 - 0.4 * which, "LAG": lag}
        rows += [items | event, *(items | {"CMT": i + 1} for i in range(sum(ADVANS[advan])))]
    records = frame(rows).assign(subject=1, MDV=lambda rows: rows["EVID"].ne(0) * 1)
    closed, *others = (
        build_engine(engine.compiled, records).predict(values)["Y"][records["MDV"] == 0].to_numpy()
        for engine, values in every_way(advan)
    )
    for other in others:
        assert other == pytest.approx(closed, rel=1e-6, abs=1e-7)


SIZES = "Q = 8\nV2 = 50\nV3 = 100\nKA = 1.2\n"
CHECKED = {
    "linear": (
        f"$SUB ADVAN4 TRANS4\n$PK\n{SIZES}CL = 5\nS2 = V2",
        [1.202963, 0.2134916, 0.4592318, 1.740418, 0.4595543, 0.2489809],
    ),
    "saturable": (
        f"""$SUB ADVAN13 TOL=9\n$MODEL COMP=DEPOT COMP=CENTRAL COMP=P COMP=R
        $PK\n{SIZES}S2 = V2\nA_0(4) = 100
        $DES
        C = A(2)/V2
        DADT(1) = -KA*A(1)
        DADT(2) = KA*A(1) - 10*C/(1 + C) - Q*(C - A(3)/V3)
        DADT(3) = Q*(C - A(3)/V3)
        DADT(4) = 10*(1 - 0.8*C/(1 + C)) - 0.1*A(4)""",
        [1.198895, 0.1465789, 0.3612456, 1.716261, 0.3669887, 0.1445677],
    ),
    "target-mediated": (
        """$SUB ADVAN13 TOL=9\n$MODEL COMP=DEPOT COMP=CENTRAL COMP=P COMP=R COMP=RC
        $PK\nS2 = 3\nA_0(4) = 5
        $DES
        C = A(2)/3
        DADT(1) = -0.1*A(1)
        DADT(2) = 0.1*A(1) - 0.1*C - 0.2*(C - A(3)/3) - 10*A(2)*A(4) + 0.1*A(5)*3
        DADT(3) = 0.2*(C - A(3)/3)
        DADT(4) = 1 - 0.2*A(4) - 10*C*A(4) + 0.1*A(5)
        DADT(5) = 10*C*A(4) - 0.15*A(5)""",
        [0.1399483, 0.2122364, 6.220554, 10.97252, 6.729299, 0.05275386],
    ),
}
DAILY = [dose(ADDL=13, II=24), *samples(1, 23.5, 167.5, 314, 336, 360)]


@pytest.mark.parametrize("name", CHECKED)
def test_concentrations_are_those_of_rxode2_and_mrgsolve(name):
    code, expected = CHECKED[name]
    assert predicted(code, DAILY) == pytest.approx(expected, rel=5e-7)


def test_a_turnover_response_is_that_of_rxode2_and_mrgsolve():
    found = predicted(CHECKED["saturable"][0] + "\n$ERROR\nY = A(4)", DAILY)
    assert found == pytest.approx(
        [96.88924, 85.14777, 72.15076, 68.65173, 71.90338, 85.40885], rel=5e-7
    )
