"""The jobs of a whole analysis, from the data check to the package, at two sizes.

The study is none of the examples': three arms of twice-daily doses for a week, at ten sites.
"""

import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import pkvpc
from benchmarks.measure import SEED, Cost, measure, verdict
from benchmarks.wide import MOST_GROWTH, command

SIZES = (100, 1000)
#: In this order, since later jobs read what earlier ones wrote. The subjects grow tenfold, but for
#: the project's runs (2 and 20) and the chains' samples (1,000 and 10,000 in each of four).
JOBS = {
    "check_data": "pkvpc.check_data('OUT/data.csv')",
    "report -t data": "report OUT/data.csv -o OUT/reports/data --force",
    "fit": "fit OUT/run1.mod -o OUT/run1",
    "fit, IMP": "fit OUT/run1.mod --method imp -o OUT/jobs/imp",
    "fit, SAEM": "fit OUT/run1.mod --method saem -o OUT/jobs/saem",
    "sir": "sir OUT/run1 -n 300 --iterations 3 -o OUT/jobs/sir",
    "profile": "profile OUT/run1 --parameters THETA4 -o OUT/jobs/profile",
    "influence --by": "influence OUT/run1 --by SITE -o OUT/jobs/influence",
    "report -t diagnostics": "report OUT/run1 -t diagnostics -o OUT/reports/look --force",
    "slides": "report OUT/run1 -t diagnostics --to pptx -o OUT/reports/slides --force",
    "project page": "report OUT/project/run*.mod -t diagnostics -o OUT/reports/project",
    "project page, again": "report OUT/project/run*.mod -t diagnostics -o OUT/reports/project",
    "scenarios, populations": "pkvpc.scenarios('OUT/populations.yml')",
    "trial, populations": "trial OUT/populations.yml -o OUT/reports/populations",
    "exposure_response": "pkvpc.exposure_response('OUT/run1', 'OUT/responses.csv', response='VAS')",
    "exposure-response": "exposure-response OUT/run1 OUT/responses.csv --response AE --time DAY "
    "-o OUT/reports/response",
    "trial, events": "pkvpc.trial('OUT/events.yml')",
    "trial, categories": "pkvpc.trial('OUT/categories.yml')",
    "report -t analysis": "report OUT/run1 -t analysis --to html -o OUT/reports/analysis --force",
    "package": "package OUT/run1 -o OUT/reports/package",
    "package --check": "package --check OUT/reports/package",
    "summary, chains": "summary OUT/bayes/model/pk/1000",
    "diagnostics, chains": "report OUT/bayes/model/pk/1000 -t diagnostics -o OUT/reports/bayes",
}
MODEL = """$PROBLEM One compartment, oral, twice daily
$INPUT ID TIME AMT DV MDV SITE DOSE SEX AGE WT CRCL
$DATA data.csv IGNORE=@
$SUBROUTINES ADVAN2 TRANS2
$PK
MU_1 = THETA(1) + THETA(4) * LOG(CRCL/95)
MU_2 = THETA(2) + LOG(WT/75)
MU_3 = THETA(3)
CL = EXP(MU_1 + ETA(1))
V = EXP(MU_2 + ETA(2))
KA = EXP(MU_3 + ETA(3))
S2 = V
$ERROR
IPRED = F
Y = IPRED * (1 + EPS(1))
$THETA 1.2 3.8 0.1 0.3
$OMEGA 0.1 0.1 0.1
$SIGMA 0.05
$ESTIMATION METHOD=1 INTERACTION MAXEVAL=9999
$COVARIANCE
$TABLE ID TIME IPRED CWRES CL V ETAS(1:LAST) NOPRINT ONEHEADER FILE=sdtab1
"""
POPULATIONS = """run: run1
schedule: {{every: 12, doses: 14}}
subjects: {subjects}
regimens: {{standard: {{amount: 40}}}}
populations:
  Adults: {{include: [CRCL >= 60]}}
  Children:
    growth: {{ages: [2 years, 12 years], weight: WT}}
    covariates: {{CRCL: {{lognormal: [60, 25]}}}}
    bands: {{WT: [20]}}
    regimens: {{tablets: {{strengths: [10, 20, 30], match: auc}}}}
"""
OUTCOME_MODEL = """$PROBLEM {name}
$INPUT ID TIME DV DOSE
$DATA {name}.csv IGNORE=@
$PRED
{code}
$OMEGA 0.3
$ESTIMATION METHOD=1 LAPLACE LIKELIHOOD MAXEVAL=0
"""
OUTCOME_TRIAL = """run: {name}
regimens: {{placebo: {{set: {{DOSE: 0}}}}, drug: {{set: {{DOSE: 40}}}}}}
design: {{subjects: {subjects}, visits: [28, 56, 84]}}
dropout: {{share: 0.1}}
metrics: {{main: {metric}}}
analyses: {{Primary: {{test: {test}, metrics: main, reference: placebo}}}}
trials: 200
"""
OUTCOMES = {
    "events": {
        "code": "H = THETA(1) * EXP(THETA(2) * DOSE + ETA(1))\nY = EXP(-H * TIME)\n"
        "IF (DV.EQ.1) Y = H * EXP(-H * TIME)\n$THETA (0, 0.01) 0.02",
        "metric": "{statistic: time_to_event}",
        "test": "log_rank",
    },
    "categories": {
        "code": "P = 1 / (1 + EXP(-THETA(1) - THETA(2) * DOSE - ETA(1)))\n"
        "Y = P * DV + (1 - P) * (1 - DV)\n$THETA -1 0.02",
        "metric": "{statistic: value, above: 0}",
        "test": "proportions",
    },
}


def run(folder: Path, *, field_runs: Path) -> bool:
    """Time each job once, print the results, and say whether they grow no faster than they may."""
    shutil.rmtree(folder := folder.absolute(), ignore_errors=True)
    for size in SIZES:
        write_inputs(folder / str(size), size, field_runs)
    print(f"\nAnalysis: {SIZES[0]:,} and {SIZES[1]:,} subjects\n{'CPU s':>40}{'peak MB':>16}")
    checks = {}
    for name in JOBS:
        few, many = (timed(name, folder / str(size)) for size in SIZES)
        costs = f"{few.cpu:8.1f}{many.cpu:8.1f}{few.megabytes:8.0f}{many.megabytes:8.0f}"
        print(f"{name:24}{costs}", flush=True)
        growth = max(many.cpu / few.cpu, many.megabytes / few.megabytes)
        checks[f"{name}: {growth:.1f} times (at most {MOST_GROWTH})"] = growth <= MOST_GROWTH
    return verdict(checks)


def timed(name: str, folder: Path) -> Cost:
    return measure({name: [sys.executable, *command(JOBS[name], folder)]}, repeats=1)[name]


def write_inputs(folder: Path, size: int, field_runs: Path) -> None:
    """Write the inputs of all jobs, for a study of `size` subjects."""
    (project := folder / "project").mkdir(parents=True)
    random = np.random.default_rng([SEED, size])
    subjects = _subjects(size, random)
    data = _records(subjects, random)
    for place, records in ((folder, data), (project, data[data["ID"] <= 30])):
        records.to_csv(place / "data.csv", index=False, na_rep=".", float_format="%.5g")
    (folder / "run1.mod").write_text(MODEL)
    for number in range(1, size // 50 + 1):
        parent = f";; 1. Based on: run{number // 2}\n" * (number > 1)
        model = MODEL.replace("WT/75", f"WT/{70 + number}").replace("sdtab1", f"sdtab{number}")
        (control := project / f"run{number}.mod").write_text(parent + model)
        fitted = pkvpc.fit(control, folder / "fitted" / control.stem).files.folder
        shutil.copytree(fitted, project, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*"))
    shutil.rmtree(folder / "fitted")
    (folder / "populations.yml").write_text(POPULATIONS.format(subjects=5 * size))

    days = np.ceil(random.exponential(100 * np.exp(-0.15 * subjects["DOSE"] / subjects["CL"])))
    responses = subjects[["ID"]].assign(AE=(days <= 84).astype(int), DAY=days.clip(max=84))
    pain = random.normal(7 - 4 * subjects["DOSE"] / (subjects["DOSE"] + 5 * subjects["CL"]))
    responses.assign(VAS=pain.round(1)).to_csv(folder / "responses.csv", index=False)
    visits = subjects.merge(pd.Series([28, 56, 84], name="TIME"), how="cross")
    observed = {
        "events": subjects.assign(TIME=responses["DAY"], DV=responses["AE"]),
        "categories": visits.assign(DV=random.binomial(1, expit(0.02 * visits["DOSE"] - 1))),
    }
    for name, parts in OUTCOMES.items():
        observed[name][["ID", "TIME", "DV", "DOSE"]].to_csv(folder / f"{name}.csv", index=False)
        (folder / f"{name}.mod").write_text(OUTCOME_MODEL.format(name=name, **parts))
        pkvpc.fit(folder / f"{name}.mod", folder / name)
        (folder / f"{name}.yml").write_text(OUTCOME_TRIAL.format(name=name, subjects=size, **parts))
    _write_chains(field_runs / "expo3-nonmem-bayes", folder / "bayes", 10 * size, random)


def _subjects(size: int, random: np.random.Generator) -> pd.DataFrame:
    ids = np.arange(1, size + 1)
    weight, clearance = (median * random.lognormal(0, 0.2, size) for median in (75, 95))
    return pd.DataFrame(
        {
            "ID": ids,
            "SITE": random.permutation(ids % 10) + 1,
            "DOSE": np.array([20, 40, 80])[ids % 3],
            "SEX": random.integers(2, size=size),
            "AGE": random.integers(20, 80, size),
            "WT": weight.round(1),
            "CRCL": clearance.round(),
            "CL": 4 * (clearance / 95) ** 0.5 * random.lognormal(0, 0.3, size),
            "V": 50 * weight / 75 * random.lognormal(0, 0.2, size),
            "KA": 1.3 * random.lognormal(0, 0.4, size),
        }
    )


def _records(subjects: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    """A record for each of 14 doses, and for 10 samples at about their planned times."""
    dose_times = np.arange(14) * 12.0
    planned = pd.Series([0.5, 1, 2, 4, 8, 11.5, 71.5, 157, 160, 180], name="TIME")
    samples = subjects.merge(planned, how="cross")
    samples["TIME"] = (samples["TIME"] + random.uniform(-0.1, 0.1, len(samples))).round(2)
    since = (samples[["TIME"]].to_numpy() - dose_times).clip(0).T
    ka, k = samples["KA"].to_numpy(), (samples["CL"] / samples["V"]).to_numpy()
    shape = (np.exp(-k * since) - np.exp(-ka * since)).sum(axis=0) * ka / (ka - k)
    samples["DV"] = samples["DOSE"] / samples["V"] * shape * random.normal(1, 0.15, len(samples))
    doses = subjects.merge(pd.Series(dose_times, name="TIME"), how="cross")
    records = pd.concat([doses.assign(AMT=doses["DOSE"], MDV=1), samples.assign(AMT=0, MDV=0)])
    return records.sort_values(["ID", "TIME"])[MODEL.split("\n")[1].split()[1:]]


def _write_chains(source: Path, folder: Path, samples: int, random: np.random.Generator) -> None:
    """Copy a Bayesian run, with each chain's own samples drawn again to the number wanted."""
    shutil.copytree(source, folder, copy_function=shutil.copyfile)
    for file in folder.glob("model/pk/1000/1000-?/*.ext"):
        file.write_text("".join(_resampled(file.read_text().splitlines(True), samples, random)))


def _resampled(lines: list[str], samples: int, random: np.random.Generator) -> Iterator[str]:
    kept = [at for at, line in enumerate(lines) if line[:13].strip().isdigit() and int(line[:13])]
    yield from lines[: kept[0]]
    for number, at in enumerate(random.choice(kept, samples), start=1):
        yield f"{number:13}{lines[at][13:]}"
    yield from lines[kept[-1] + 1 :]
