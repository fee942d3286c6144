"""Small models with their data, written out and loaded."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from pkvpc.run.engine import engine_for, final_values
from pkvpc.run.run import load

BOLUS = "$SUB ADVAN1\n$PK\nK = 0.1\nS1 = 10\n"
BOLUS_LINEAR = (
    "$SUB ADVAN13 TOL=6\n$MODEL COMP=CENTRAL\n$DES\nDADT(1) = -K*A(1)\n$PK\nK = 0.1\nS1 = 10\n"
)
#: A factor of 1 with which an equation does not look linear, so that the ODE solver gets it.
DISGUISE = "*1**A(1)"
BOLUS_ODE = BOLUS_LINEAR.replace("A(1)", f"A(1){DISGUISE}")
BOLUS_MATRIX = "$SUB ADVAN5\n$MODEL COMP=CENTRAL\n$PK\nK10 = 0.1\nS1 = 10\n"


def dose(time=0, amount=100, **items):
    return {"TIME": time, "AMT": amount, "EVID": 1, **items}


def samples(*times, **items):
    return [{"TIME": time, **items} for time in times]


def subjects(n, rows):
    return [{"ID": number + 1, **row} for number in range(n) for row in rows]


def frame(rows):
    """Records in which whatever a row leaves out is 0, but for ID, which is 1."""
    usual = {"ID": 1, "TIME": 0, "AMT": 0, "EVID": 0, "DV": 0}
    return pd.DataFrame([usual | row for row in rows]).fillna(0)


def made(code, rows, *, rename=None, values=final_values):
    """The engine and the values of a model. `code` starts on line 4 of its control stream."""
    data = frame(rows)
    inputs = " ".join((rename or {}).get(name, name) for name in data)
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(Path(folder, "data.csv"), index=False)
        control = Path(folder, "model.ctl")
        control.write_text(f"$PROBLEM\n$INPUT {inputs}\n$DATA data.csv IGNORE=@\n{code}\n")
        run = load(control)
        return engine_for(run), values(run)


def predicted(code, rows, name="Y", **options):
    """A variable on the observation records."""
    engine, values = made(code, rows)
    result = engine.predict(values, variables=[name], **options)
    return result.loc[engine.records["EVID"] == 0, name].to_numpy()


def simulated(engine, values, name="DV", *, n=1, seed=1, rows=None, **options):
    """An output as replicates by rows, which are by default the observation records."""
    rows = np.flatnonzero(engine.records["EVID"] == 0) if rows is None else rows
    batches = engine.simulate(values, n=n, seed=seed, rows=rows, outputs=[name], **options)
    return np.concatenate([b.etas if name == "ETA" else b.values[name] for b in batches])
