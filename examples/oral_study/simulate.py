"""Simulate the oral study: run this file to write source.csv beside it.

Forty-eight volunteers take one dose of 10 to 200 mg and are sampled for three days. Seventy-two
patients take 50 or 100 mg daily for two weeks and give six samples. The drug has two compartments.
Its parameters grow with weight, and its clearance with creatinine clearance; age and sex play no
part of their own. The file is written as a laboratory would send it, with text in it.
"""

from pathlib import Path

import numpy as np
import pandas as pd

SEED = 2027
LLOQ = 2  # ng/mL
RICH = np.array([0.25, 0.5, 1, 2, 3, 4, 6, 8, 12, 24, 48, 72])
SPARSE = np.array([2, 167.5, 311.5, 313, 315, 320])
TYPICAL = np.array([12, 90, 9, 140, 1.1])  # CL, V2, Q, V3 and KA, at 70 kg and 90 mL/min
SD = np.sqrt([0.09, 0.06, 0, 0, 0.2])
PROPORTIONAL = 0.18


def concentration(times: np.ndarray, dose: float, parameters: np.ndarray) -> np.ndarray:
    """In ng/mL, at `times` since one dose in mg; 0 before it."""
    cl, v2, q, v3, ka = parameters
    flows = np.array([[-ka, 0, 0], [ka, -(cl + q) / v2, q / v3], [0, q / v2, -q / v3]])
    rates, modes = np.linalg.eig(flows)
    weights = modes[1] * np.linalg.solve(modes, [dose, 0, 0])
    return 1000 / v2 * (times > 0) * (np.exp(times.clip(0)[..., None] * rates) @ weights)


def subject(number: int, dose: int, is_patient: bool, random: np.random.Generator) -> pd.DataFrame:
    """One subject's dose record and samples."""
    is_female = random.random() < 0.45
    age = round(random.uniform(40, 82) if is_patient else random.uniform(20, 50))
    weight = round((68 if is_female else 82) * random.lognormal(0, 0.17), 1)
    creatinine = random.lognormal(0.15, 0.3) if is_patient else random.lognormal(-0.1, 0.12)
    clearance = round((140 - age) * weight / (72 * creatinine) * (0.85 if is_female else 1))
    parameters = TYPICAL * (weight / 70) ** np.array([0.75, 1, 0.75, 1, 0])
    parameters *= np.exp(SD * random.normal(size=5))
    parameters[0] *= (clearance / 90) ** 0.5
    if is_patient:
        times = (SPARSE + random.uniform(-0.4, 0.4, len(SPARSE))).round(2)
    else:
        times = (RICH * random.uniform(0.96, 1.04, len(RICH))).round(2)
    since = times[:, None] - 24 * np.arange(14 if is_patient else 1)
    measured = concentration(since, dose, parameters).sum(axis=1)
    measured *= 1 + PROPORTIONAL * random.normal(size=len(times))
    blank = [""] * len(times)
    return pd.DataFrame(
        {
            "ID": f"{'P' if is_patient else 'V'}-{number:03}",
            "TIME": [0, *times],
            "AMT": [dose, *blank],
            "II": [24 if is_patient else "", *blank],
            "ADDL": [13 if is_patient else "", *blank],
            "DV": ["", *(f"{each:.4g}" if each >= LLOQ else f"<{LLOQ}" for each in measured)],
            "STUDY": "Patients" if is_patient else "Volunteers",
            "DOSE": dose,
            "SEX": "Female" if is_female else "Male",
            "AGE": age,
            "WT": weight,
            "CRCL": clearance,
        }
    )


if __name__ == "__main__":
    arms = [(dose, False) for dose in (10, 30, 100, 200) for _ in range(12)]
    arms += [(dose, True) for dose in (50, 100) for _ in range(36)]
    generator = np.random.default_rng(SEED)
    study = pd.concat(subject(i, *arm, generator) for i, arm in enumerate(arms, start=1))
    study.to_csv(Path(__file__).with_name("source.csv"), index=False, lineterminator="\n")
