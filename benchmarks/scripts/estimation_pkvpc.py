"""W6 or SAEM with pkvpc, once the model is compiled. The argument is the workload's folder."""

import sys
from pathlib import Path
from time import process_time

import pkvpc
from pkvpc.estimation.fitting.in_memory import estimate

folder = Path(sys.argv[1])
run = pkvpc.load(folder / "model.mod")
for _ in range(2):
    started = process_time()
    fit = estimate(run.control.text, run.dataset.records, covariance=True, jobs=1)
    seconds = process_time() - started
with (folder / "pkvpc.fit").open("a") as file:
    estimates = (fit.values[name] for name in fit.estimated)
    print(fit.ofv, int(fit.covariance == "ok"), seconds, *estimates, file=file)
