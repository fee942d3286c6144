"""Studies without mistakes, generated from closed forms, in the designs that analysts meet."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

RICH = (0, 0.5, 1, 2, 4, 6, 8, 12, 24, 36)


@dataclass(frozen=True)
class Design:
    """`dosing`: single, listed, addl, steady or crossover. `error`: log, proportional or both."""

    n: int = 36
    route: str = "oral"
    dosing: str = "single"
    doses: tuple[float, ...] = (25, 100, 400)
    times: tuple[float, ...] = RICH
    error: str = "log"
    cv: float = 0.15
    bsv: float = 0.3
    lloq: float = 0.0
    per_subject: int = 0  # samples, where each subject has only some of the times
    power: float = 1.0  # of the dose, to which exposure is proportional
    is_per_kg: bool = False
    has_children: bool = False
    has_biomarker: bool = False
    has_lag: bool = False


DESIGNS = {
    "ascending doses": Design(),
    "placebo arm": Design(doses=(0, 10, 100, 1000), n=40, lloq=1),
    "bolus": Design(route="bolus", times=(0.1, 0.5, 1, 2, 4, 8, 12, 24), error="proportional"),
    "infusion": Design(route="infusion", cv=0.25),
    "listed doses": Design(dosing="listed", times=RICH[:-1]),
    "additional doses": Design(dosing="addl", times=RICH[:-1], error="both", lloq=2),
    "steady state": Design(dosing="steady", times=RICH[1:-1], error="proportional", cv=0.2),
    "crossover": Design(dosing="crossover", n=18),
    "sparse": Design(n=150, dosing="addl", times=RICH[:-1], per_subject=3, cv=0.25, bsv=0.4),
    "one sample each": Design(n=200, times=RICH[1:], per_subject=1, cv=0.2),
    "much BLQ": Design(times=(*RICH, 48, 72, 96), lloq=20, error="both"),
    "doses per kg": Design(route="infusion", doses=(0.3, 3), is_per_kg=True, dosing="listed"),
    "children and adults": Design(n=60, has_children=True, is_per_kg=True, doses=(2,)),
    "biomarker": Design(has_biomarker=True, doses=(0, 50, 200)),
    "lag time": Design(has_lag=True, lloq=2, times=(0, 0.25, *RICH[1:])),
    "six subjects": Design(n=6, doses=(100,)),
    "highly variable": Design(n=80, bsv=0.6, cv=0.3, lloq=1),
    "more than proportional": Design(power=1.4, doses=(10, 30, 100, 300), n=48),
    "precise assay": Design(cv=0.03, times=(*RICH, 48, 72)),
    "large pool": Design(n=400, dosing="listed", error="both", lloq=1, times=RICH[:-1]),
}


def study(design: Design, seed: int) -> pd.DataFrame:
    """Generate a study's records, with NaN in the fields that are left empty."""
    rng = np.random.default_rng(seed)
    rows = [row for number in range(design.n) for row in _subject(design, number, rng)]
    frame = pd.DataFrame(rows)
    first = ["ID", "TIME", "NTIM", "EVID", "MDV", "AMT", "DV"]
    return frame[[*first, *frame.columns.drop(first)]]


def write(frame: pd.DataFrame, path):
    frame.to_csv(path, index=False, na_rep=".", float_format="%.6g")
    return path


def _subject(design, number, rng):
    is_child = design.has_children and number % 3 == 0
    age = rng.uniform(0.1, 3) if is_child else float(rng.integers(19, 80))
    weight = 4 + 3.5 * age if is_child else 74 * np.exp(rng.normal(0, 0.18))
    traits = {
        "STUDY": 1 + (is_child if design.has_children else 2 * number // design.n),
        "SEX": int(rng.integers(2)),
        "AGE": round(age, 1),
        "HT": round(55 + 14 * age if is_child else rng.normal(171, 9)),
        "ALT": round(24 * np.exp(rng.normal(0, 0.5))),
    }
    clearance, volume, ka = np.exp(rng.normal(0, design.bsv, 3)) * [
        5 * (weight / 70) ** 0.75,
        50 * weight / 70,
        1.2,
    ]
    lag = 0.3 * np.exp(rng.normal(0, 0.4)) if design.has_lag else 0
    baseline, crcl = 80 * np.exp(rng.normal(0, 0.3)), 95 * np.exp(rng.normal(0, 0.3))
    k = clearance / volume

    def unit(t):
        t = np.maximum(t - lag, 0)
        if design.route == "oral":
            return ka / (ka - k) * (np.exp(-k * t) - np.exp(-ka * t))
        if design.route == "bolus":
            return np.exp(-k * t) * (t > 0)
        return (1 - np.exp(-k * np.minimum(t, 1))) * np.exp(-k * np.maximum(t - 1, 0)) / k

    n_periods = len(design.doses) if design.dosing == "crossover" else 1
    for period in range(n_periods):
        level = design.doses[(number + period) % len(design.doses)]
        amount = round(level * weight, 1) if design.is_per_kg else level
        is_repeated = design.dosing in ("listed", "addl")
        given = np.arange(0, 169, 24.0) if is_repeated else np.array([0.0])
        acting = np.arange(-2400, 1, 24.0) if design.dosing == "steady" else given
        planned = [*design.times, *([72, 120, *(168 + np.array(design.times))] * is_repeated)]
        if design.per_subject:
            planned = sorted(rng.choice(planned, design.per_subject, replace=False))
        dose = {"EVID": 1, "MDV": 1, "AMT": amount, "CMT": 1}
        dose |= {"RATE": amount} if design.route == "infusion" else {}
        dose |= {"addl": {"II": 24, "ADDL": 7}, "steady": {"II": 24, "SS": 1}}.get(
            design.dosing, {}
        )
        events = [dose | {"TIME": t, "NTIM": t} for t in given[: 1 if "II" in dose else None]]
        for plan in planned:
            since = plan % 24 if plan >= 168 else plan
            is_trough = plan in given
            slip = -rng.uniform(0.02, 0.2) if is_trough else min(since, 6) * rng.normal(0, 0.03)
            time = round(plan + slip * (plan > 0), 2)
            true = 1000 * amount**design.power / volume * unit(time - acting).sum()
            value = true * np.exp(rng.normal(0, design.cv))
            if design.error != "log":
                value = true * (1 + rng.normal(0, design.cv))
                value += rng.normal(0, design.lloq / 4) * (design.error == "both")
            is_blq = value <= design.lloq
            sample = {"TIME": time, "NTIM": plan, "EVID": 0, "MDV": int(is_blq), "CMT": 2}
            events.append(sample | {"DV": np.nan if is_blq else value, "BLQ": int(is_blq)})
            if design.has_biomarker:
                effect = baseline * (1 - 0.8 * true / (true + 500)) * np.exp(rng.normal(0, 0.1))
                events.append(sample | {"DV": effect, "MDV": 0, "CMT": 3, "BLQ": 0})
        events.sort(key=lambda event: (event["TIME"], event["EVID"]))
        if period:
            events.insert(0, {"TIME": 0, "NTIM": 0, "EVID": 3, "MDV": 1, "CMT": 1})
        drift = np.exp(rng.normal(0, [0.01, 0.1], (20, 2)))
        for event in events:
            now = drift[int(event["TIME"] // 72)] * [weight, crcl]
            changing = {"WT": round(now[0], 1), "CRCL": round(now[1])}
            yield {"ID": 101 + number, "BLQ": 0} | event | {"DOSE": level} | traits | changing
