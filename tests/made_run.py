"""A small complete run for tests: an intravenous bolus, with tables worked out analytically.

Twelve subjects get 100 or 200 mg and are sampled five times. The last sample of each of the first
three is flagged BLQ, and the last subject is excluded, so NONMEM would see 11 subjects, 11 doses
and 52 observations.
"""

from functools import cache

import numpy as np
import pandas as pd

from tests.nonmem.made_output import MadeStep, write_run

CONTROL = """$PROBLEM Made-up bolus study
$INPUT ID TIME AMT DV MDV WT AGE SEX BLQ
$DATA data.csv IGNORE=@ IGNORE=(ID.EQ.12,BLQ.EQ.1)
$SUBROUTINES ADVAN1 TRANS2
$PK
CL = EXP(THETA(1) + THETA(3)*LOG(WT/70) + ETA(1))
V = THETA(2)*EXP(ETA(2))
S1 = V
$ERROR
IPRED = F
Y = IPRED*(1 + EPS(1))
$THETA
1 ; CL (L/h)
(0,30) ; V (L)
0.5 ; WT on CL
$OMEGA
0.1 ; IIV CL
0.1 ; IIV V
$SIGMA 0.1 ; proportional
$ESTIMATION METHOD=1 INTERACTION
$COVARIANCE
$TABLE ID TIME IPRED CWRES ONEHEADER NOPRINT FILE=sdtab1
$TABLE ID CL ETA1 ETA2 FIRSTONLY NOAPPEND ONEHEADER NOPRINT FILE=patab1
"""
ESTIMATES = {
    "THETA1": 1.2,
    "THETA2": 40.0,
    "THETA3": 0.75,
    "OMEGA(1,1)": 0.09,
    "OMEGA(2,2)": 0.5,
    "SIGMA(1,1)": 0.04,
}
SE = dict(zip(ESTIMATES, [0.1, 2.0, 0.1, 0.02, 0.1, 0.004], strict=True))
ETAS = np.random.default_rng(1).normal(0, [0.3, 0.5], (12, 2)).round(4)


def data():
    """The data set, with the columns that NONMEM would table."""
    rows = pd.DataFrame(
        [(n + 1, time) for n in range(12) for time in (0, 1, 2, 4, 8, 24)], columns=["ID", "TIME"]
    )
    n, dose = rows["ID"] - 1, np.where(rows["ID"] % 2, 100, 200)
    rows["MDV"] = (rows["TIME"] == 0).astype(int)
    rows["AMT"] = dose * rows["MDV"]
    rows["WT"], rows["AGE"], rows["SEX"] = 50 + (7 * n) % 12 * 4, 20 + (5 * n) % 12 * 3, n // 6
    rows["BLQ"] = ((rows["ID"] <= 3) & (rows["TIME"] == 24)).astype(int)
    rows["ETA1"], rows["ETA2"] = ETAS[n].T
    for name, on in (("PRED", 0), ("IPRED", 1)):
        rows["CL"] = np.exp(1.2 + on * rows["ETA1"]) * (rows["WT"] / 70) ** 0.75
        volume = 40 * np.exp(on * rows["ETA2"])
        rows[name] = dose / volume * np.exp(-rows["CL"] / volume * rows["TIME"])
    rows["CWRES"] = np.random.default_rng(2).normal(size=len(rows)).round(3) * (1 - rows["MDV"])
    rows["DV"] = (rows["IPRED"] * (1 + 0.2 * rows["CWRES"]) * (1 - rows["MDV"])).round(5)
    return rows.assign(RES=rows["DV"] - rows["PRED"], WRES=rows["CWRES"])


def kept(rows):
    return rows[(rows["ID"] != 12) & (rows["BLQ"] == 0)]


@cache
def subject_ofvs():
    """Each subject's FOCE-I objective at `ESTIMATES` and its ETAs, from the textbook formulas."""
    from scipy.optimize import minimize

    omega, found = np.array([0.09, 0.5]), {}
    for subject, rows in kept(data()).groupby("ID"):
        dose, weight = rows["AMT"].max(), rows["WT"].max()
        time, dv = rows.loc[rows["MDV"] == 0, ["TIME", "DV"]].to_numpy().T

        def elapsed(eta, weight=weight, time=time):
            return np.exp(1.2 + eta[0] - eta[1]) * (weight / 70) ** 0.75 / 40 * time

        def deviance(eta, dose=dose, dv=dv, elapsed=elapsed):
            f = dose / 40 * np.exp(-eta[1] - elapsed(eta))
            return np.sum(np.log(0.04 * f**2) + (dv / f - 1) ** 2 / 0.04) + eta**2 @ (1 / omega)

        best = minimize(deviance, np.zeros(2))
        slopes = np.array([-elapsed(best.x), elapsed(best.x) - 1])  # of log f
        information = np.diag(1 / omega) + (1 / 0.04 + 2) * slopes @ slopes.T
        found[subject] = (best.fun + np.log(omega.prod() * np.linalg.det(information)), *best.x)
    return pd.DataFrame.from_dict(found, orient="index", columns=["OFV", "ETA1", "ETA2"])


def true_ofv():
    return round(float(subject_ofvs()["OFV"].sum()), 3)


def write_table(path, rows, columns):
    """A table in NONMEM's default format."""
    lines = ["TABLE NO.  1", " " + "".join(f"{name:<12}" for name in columns.split())]
    lines += ["".join(f"{x:12.4E}" for x in row) for row in rows[columns.split()].to_numpy()]
    path.write_text("\n".join(lines) + "\n")


def make_run(folder, *, control=CONTROL, rows=None, sdtab="ID TIME IPRED CWRES", **step):
    """Write the run into `folder`, and give its control stream. `step` changes the fit.

    The listing has an OFV only if one is given, such as `true_ofv`.
    """
    rows = data() if rows is None else rows
    used = kept(rows)
    usual = {
        "estimates": ESTIMATES,
        "se": SE,
        "shrinkage": (20.0, 5.0),
        "eps_shrinkage": (10.0,),
        "etas": tuple(map(tuple, ETAS[:11])),
    }
    counts = {"n_records": len(used), "n_observations": int((used["MDV"] == 0).sum())}
    path = write_run(folder, "run1", control, [MadeStep(**usual | step)], n_subjects=11, **counts)
    inputs = control.partition("$INPUT ")[2].partition("\n")[0].split()
    rows[inputs].to_csv(folder / "data.csv", index=False)
    write_table(folder / "sdtab1", used, f"{sdtab} DV PRED RES WRES")
    write_table(folder / "patab1", used.drop_duplicates("ID"), "ID CL ETA1 ETA2")
    return path


def edit(path, old, new):
    """Change a file after the run."""
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))
