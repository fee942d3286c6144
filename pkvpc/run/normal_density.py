"""A run whose code writes out a normal density, restated so that Y is a prediction plus an error.

The two are one model, but only the second says how to simulate DV and what its PRED is.
"""

from dataclasses import replace

import pandas as pd

from pkvpc.errors import REFUSALS
from pkvpc.model.normal_density import NormalDensity, find_normal_density
from pkvpc.nonmem.control import ControlStream
from pkvpc.nonmem.editing import Edits
from pkvpc.nonmem.estimation import is_minus_two_log
from pkvpc.run.memo import once_per_run
from pkvpc.run.run import Run


@once_per_run
def as_predicting(run: Run) -> Run:
    """Rewrite a run whose code spells out a normal likelihood, so that it can be simulated.

    The copy has ``Y = mean + sd*EPS`` instead, and keeps other likelihoods, such as that of a
    BLQ sample, under F_FLAG. It serves for simulation alone: it has no tables, and its engine
    check is that of its `original`. Any other run is returned unchanged.
    """
    try:
        model, records, estimates = run.model, run.dataset.records, run.require_estimates()
    except REFUSALS:
        return run
    if run.original or not (model.is_likelihood or "F_FLAG" in model.graph.variables):
        return run
    flag = 0
    if model.is_likelihood:
        flag = 2 if is_minus_two_log(run.problem) else 1
    density = find_normal_density(model, records[records["MDV"] == 0], run.thetas, flag=flag)
    if density is None:
        return run
    number = 1 + max((x.index[0] for x in model.parameters if x.kind == "SIGMA"), default=0)
    names = [f"SIGMA({number},{column})" for column in range(1, number + 1)]
    added = pd.DataFrame({"estimate": [0.0] * (number - 1) + [1.0]}, index=names)
    estimates = pd.concat([estimates.drop(index=names, errors="ignore"), added])
    return replace(
        run,
        streams=replace(run.streams, ran=_restated(run, density, flag, number)),
        fit=replace(run.fit, estimates=estimates),
        original=run,
    )


def _restated(run: Run, density: NormalDensity, flag: int, number: int) -> ControlStream:
    """Return the run's control stream with ``Y = mean + sd*EPS(number)`` added for `density`.

    The new EPS has a variance fixed to 1. `flag` is 1 or 2 if ``$ESTIMATION`` has LIKELIHOOD or
    -2LL, which is then replaced by F_FLAG, and otherwise 0.
    """
    edits, first = Edits(run.control), run.control.problems[0]
    lines = ["F_FLAG = 0", f"Y = {density.mean} + {density.sd}*EPS({number})"]
    if density.condition:
        otherwise = [f"F_FLAG = {flag}"] if flag else []
        lines = [*otherwise, f"IF ({density.condition}) THEN", *lines, "ENDIF"]
    edits.add(first.all("ERROR", "PRED")[-1], lines)
    declaring = run.problem if run.problem.first("THETA", "OMEGA", "SIGMA") else first
    last = declaring.all("SIGMA") or declaring.records
    edits.add(last[-1], ["$SIGMA 1 FIX"])
    if flag and (steps := run.problem.all("ESTIMATION")):
        edits.add(steps[-1], ["$ESTIMATION PREDICTION"])
    return edits.control
