"""W6: FOCE-I with a covariance step on one thread, beside nlmixr2est."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

import pkvpc
from benchmarks.environments import with_compilers
from benchmarks.measure import SCRIPTS, Command, measure, verdict

COMPILED = 30  # times as fast as nlmixr2est
WHOLE_PROCESS = 5
SAME_OFV = 0.1
STOPS_SHORT = 0.5  # how far above the optimum nlmixr2est may end, with its default precision
#: The large model's place in the corpus, and NONMEM's objective function value for it.
LARGE = "expo1/model/pk/106/106.ctl"
LARGE_OFV = 30904.409
LARGE_SECONDS = 200  # after which nlmixr2est is stopped
ONE_THREAD = ["env", "OMP_NUM_THREADS=1", "OPENBLAS_NUM_THREADS=1"]


def run(folder: Path, *, corpus: Path, rscript: Path, repeats: int) -> bool:
    """Time each model, print the results, and say whether they agree and meet the targets."""
    shutil.rmtree(folder, ignore_errors=True)
    passed = [_small(folder / name, rscript, repeats) for name in ("theophylline", "phenobarbital")]
    if (corpus / LARGE).is_file():
        passed.append(_large(corpus / LARGE, folder / "106", rscript))
    else:
        print(f"\nW6, run 106: left out, since it is not in {corpus}")
    return all(passed)


def _small(folder: Path, rscript: Path, repeats: int) -> bool:
    folder.mkdir(parents=True)
    shutil.copy(Path(__file__).parent / "models" / f"{folder.name}.mod", folder / "model.mod")
    ours = _command(folder / "model.mod", folder / "run")
    # This also compiles pkvpc's engine, if need be.
    measure({"data": nlmixr(rscript, folder, "data"), "pkvpc": ours}, repeats=1)
    costs = measure({"pkvpc": ours, "nlmixr2est": nlmixr(rscript, folder, "once")}, repeats=repeats)
    again = [*ONE_THREAD, sys.executable, SCRIPTS / "estimation_pkvpc.py", folder]
    measure({"pkvpc": again, "nlmixr2est": nlmixr(rscript, folder, "twice")}, repeats=repeats)
    fits = {tool: _result(folder, tool) for tool in costs}

    print(f"\nW6, {folder.name}; median of {repeats}")
    print(f"{'':12}{'OFV':>10}{'compiled s':>12}{'wall s':>8}{'CPU s':>8}{'peak MB':>9}")
    for tool, cost in costs.items():
        ofv, _, seconds = fits[tool]
        print(f"{tool:12}{ofv:10.3f}{seconds:12.3f}", end="")
        print(f"{cost.wall:8.2f}{cost.cpu:8.2f}{cost.megabytes:9.0f}")
    has_errors = bool(fits["pkvpc"][1])
    compiled = fits["nlmixr2est"][2] / fits["pkvpc"][2]
    whole = costs["nlmixr2est"].wall / costs["pkvpc"].wall
    return verdict(
        {
            **_same_optimum(fits["pkvpc"][0], fits["nlmixr2est"][0]),
            "pkvpc's covariance step succeeds": has_errors,
            f"compiled, pkvpc is {compiled:.1f}x as fast (target {COMPILED}x)": compiled
            >= COMPILED,
            f"its whole process is {whole:.1f}x as fast (target {WHOLE_PROCESS}x)": (
                whole >= WHOLE_PROCESS
            ),
        }
    )


def _large(model: Path, folder: Path, rscript: Path) -> bool:
    """Once each. pkvpc's whole process, with its tables, stands against nlmixr2est's fit alone."""
    ours = measure({"pkvpc": _command(model, folder / "run")}, repeats=1)["pkvpc"]
    fitted = pkvpc.load(folder / "run")
    columns = ["ID", "TIME", "AMT", "DV", "EVID", "CMT", "WT", "EGFR", "AGE", "ALB"]
    fitted.dataset.records[columns].to_csv(folder / "data.csv", index=False)
    print(f"\nW6, run 106, once\npkvpc       OFV {fitted.fit.ofv:.3f} in {ours.cpu:.1f} CPU s")
    checks = {"pkvpc reaches NONMEM's OFV": abs(fitted.fit.ofv - LARGE_OFV) <= SAME_OFV}
    try:
        command = nlmixr(rscript, folder, "first")
        subprocess.run(command, check=True, capture_output=True, timeout=LARGE_SECONDS)
    except subprocess.TimeoutExpired:
        print(f"nlmixr2est  stopped after {LARGE_SECONDS} s")
        ratio, words = LARGE_SECONDS / ours.wall, "over "
    else:
        ofv, _, seconds = _result(folder, "nlmixr2est")
        print(f"nlmixr2est  OFV {ofv:.3f} in {seconds:.1f} CPU s")
        checks |= _same_optimum(fitted.fit.ofv, ofv)
        ratio, words = seconds / ours.cpu, ""
    checks[f"pkvpc is {words}{ratio:.0f}x as fast (target {COMPILED}x)"] = ratio >= COMPILED
    return verdict(checks)


def _same_optimum(ours: float, theirs: float) -> dict[str, bool]:
    above = ours - theirs
    return {f"pkvpc's OFV is {above:+.3f} from nlmixr2est's": -STOPS_SHORT <= above <= SAME_OFV}


def _command(model: Path, output: Path) -> Command:
    return [*ONE_THREAD, sys.executable, "-m", "pkvpc", "fit", model, "-o", output, "-j", "1"]


def nlmixr(rscript: Path, folder: Path, task: str) -> Command:
    """The command that does one of the tasks of the R script, for the workload in `folder`."""
    script = SCRIPTS / "estimation_nlmixr2.R"
    return [*ONE_THREAD, *with_compilers(rscript), script, folder.name, folder, task]


def _result(folder: Path, tool: str) -> np.ndarray:
    """The OFV, 1 if there is a covariance matrix, and the median CPU seconds."""
    return np.median(np.loadtxt(folder / f"{tool}.fit", ndmin=2), axis=0)[:3]
