"""SAEM with standard errors on one thread, beside nlmixr2est's, to the same likelihood."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.estimation import ONE_THREAD, nlmixr
from benchmarks.measure import SCRIPTS, measure, verdict
from pkvpc.engine.compiled_model import compile_model
from pkvpc.engine.engine import Engine, build_engine
from pkvpc.engine.values import ParameterValues
from pkvpc.estimation.method import read_method
from pkvpc.estimation.objective import Objective
from pkvpc.nonmem.control import read_control

TARGET = 10  # times as fast as nlmixr2est
SAME_OFV = 0.1
#: The study for the model with differential equations, and the values from which it is simulated.
DOSES, EACH, TIMES = (50, 150, 450), 20, (0.25, 0.5, 1, 2, 4, 6, 8, 12, 18, 24)
TRUTH = ParameterValues(np.array([0, 2.3, 3.4, 0.7, 0.15]), np.diag([0.2, 0.1, 0.1]), np.eye(1))


def run(folder: Path, *, rscript: Path, repeats: int) -> bool:
    """Time both models, print the results, and say whether they agree and meet the target."""
    shutil.rmtree(folder, ignore_errors=True)
    passed = [_model(folder / name, rscript, repeats) for name in ("theophylline", "saturable")]
    return all(passed)


def _model(folder: Path, rscript: Path, repeats: int) -> bool:
    """Each tool fits twice in a process, and the second fit is timed, so compiling is left out."""
    folder.mkdir(parents=True)
    text = (Path(__file__).parent / "models" / f"{folder.name}.mod").read_text()
    (folder / "model.mod").write_text(text.replace("METHOD=1", "METHOD=SAEM"))
    if folder.name == "saturable":
        _simulate(folder)
    else:
        measure({"data": nlmixr(rscript, folder, "data")}, repeats=1)
    ours = [*ONE_THREAD, sys.executable, SCRIPTS / "estimation_pkvpc.py", folder]
    measure({"pkvpc": ours, "nlmixr2est": nlmixr(rscript, folder, "saem")}, repeats=repeats)
    fits = {tool: np.loadtxt(folder / f"{tool}.fit", ndmin=2) for tool in ("pkvpc", "nlmixr2est")}
    seconds = {tool: np.median(rows[:, 2]) for tool, rows in fits.items()}
    ofvs = _judged(folder, {tool: rows[-1, 3:] for tool, rows in fits.items()})

    print(f"\nSAEM, {folder.name}; median of {repeats}\n{'':12}{'OFV':>10}{'compiled s':>12}")
    for tool in fits:
        print(f"{tool:12}{ofvs[tool]:10.3f}{seconds[tool]:12.3f}")
    above, ratio = ofvs["pkvpc"] - ofvs["nlmixr2est"], seconds["nlmixr2est"] / seconds["pkvpc"]
    return verdict(
        {
            f"pkvpc's estimates have an OFV {above:+.3f} from nlmixr2est's": above <= SAME_OFV,
            "pkvpc's covariance step succeeds": bool(fits["pkvpc"][:, 1].all()),
            f"compiled, pkvpc is {ratio:.1f}x as fast (target {TARGET}x)": ratio >= TARGET,
        }
    )


def _engine(folder: Path, records: pd.DataFrame) -> Engine:
    numbered = records.fillna(0).assign(
        MDV=records["EVID"], subject=records["ID"].factorize()[0] + 1
    )
    return build_engine(compile_model(read_control(folder / "model.mod")), numbered)


def _simulate(folder: Path) -> None:
    rows = [
        (subject, time, 0.0 if time else dose, 0.0, int(not time))
        for subject, dose in enumerate(np.repeat(DOSES, EACH), start=1)
        for time in (0, *TIMES)
    ]
    records = pd.DataFrame(rows, columns=["ID", "TIME", "AMT", "DV", "EVID"])
    observed = records["EVID"] == 0
    (batch,) = _engine(folder, records).simulate(TRUTH, n=1, seed=1, rows=observed.to_numpy())
    records.loc[observed, "DV"] = batch.values["DV"][0]
    records.to_csv(folder / "data.csv", index=False, float_format="%.5g")


def _judged(folder: Path, estimates: dict[str, np.ndarray]) -> dict[str, float]:
    """The OFV at each tool's THETAs and variances, by one importance sample of high precision."""
    engine = _engine(folder, pd.read_csv(folder / "data.csv", na_values="."))
    objective, n = Objective(engine, read_method(engine.compiled), jobs=None), engine.n_etas
    values = {
        tool: ParameterValues(each[:-n], np.diag(each[-n:]), np.eye(1))
        for tool, each in estimates.items()
    }
    start = objective.precise(objective.evaluate(values["pkvpc"]), 0.02, 8192)
    return {tool: objective.evaluate(each, start=start).ofv for tool, each in values.items()}
