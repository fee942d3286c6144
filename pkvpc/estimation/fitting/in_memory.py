"""Fitting a model without reading or writing files, for the bootstrap and similar refits."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from pkvpc.engine.compiled_model import CompiledModel, compile_model
from pkvpc.engine.engine import build_engine
from pkvpc.estimation.fitting.plan import FitPlan, read_plan, with_fit_options
from pkvpc.estimation.fitting.steps import run_steps
from pkvpc.nonmem.control import parse_control


@dataclass(frozen=True, eq=False)
class Estimate:
    """The result of a fit's last estimation step. Parameters are named as in a ``.ext`` file.

    If that step only evaluates, the fit's status and method are those of the last that searched.
    """

    #: Every THETA, and every element of the lower triangles of OMEGA and SIGMA.
    values: dict[str, float]
    ofv: float
    successful: bool
    message: str
    near_boundary: tuple[str, ...]
    #: The names of the parameters that are not fixed.
    estimated: tuple[str, ...]
    method: str
    iterations: int
    evaluations: int
    covariance: Literal["ok", "failed", "none"]
    se: dict[str, float]
    #: The EBEs, of shape (n_subjects, n_etas).
    etas: np.ndarray = field(repr=False)
    subject_ofv: np.ndarray = field(repr=False)


def estimate(
    text: str,
    records: pd.DataFrame,
    *,
    start: Mapping[str, float] | None = None,
    method: str | None = None,
    covariance: bool = False,
    jobs: int | None = 1,
    name: str = "model.mod",
) -> Estimate:
    """Fit the control stream `text` to `records`, which has the columns of a data set's records.

    The first problem with ``$ESTIMATION`` is fitted, and nothing is simulated. `start` replaces
    initial estimates, by parameter name. `method`, `covariance` and `jobs` are as in `fit`, and
    `name` is the file name for error messages. A fit by FO, FOCE or Laplace that does not converge
    is returned too; one by an EM method raises a `DataError`.
    """
    compiled, plan = _prepared(text, name, method, covariance)
    engine = build_engine(compiled, records.reset_index(drop=True))
    steps = list(run_steps(engine, plan, start=start or {}, jobs=jobs))
    last = steps[-1]
    searched = next((step for step in reversed(steps) if step.search), last.estimation)
    matrix = last.covariance.matrix if last.covariance else None
    errors = {} if matrix is None else dict(zip(matrix, np.diag(matrix) ** 0.5, strict=True))
    return Estimate(
        values=last.values,
        ofv=float(last.final.evaluation.ofv),
        successful=searched.successful,
        message="\n".join(
            searched.messages + (last.covariance.messages if last.covariance else ())
        ),
        near_boundary=tuple(searched.boundary),
        estimated=last.surface.space.names,
        method=searched.surface.objective.method.label,
        iterations=len(searched.search.iterations) - 1 if searched.search else 0,
        evaluations=searched.evaluations,
        covariance="ok" if errors else "failed" if last.covariance else "none",
        se={str(name): float(value) for name, value in errors.items()},
        etas=last.final.evaluation.etas,
        subject_ofv=last.final.evaluation.subject_ofv,
    )


@lru_cache(maxsize=8)
def _prepared(
    text: str, name: str, method: str | None, covariance: bool
) -> tuple[CompiledModel, FitPlan]:
    """The compiled model and the plan of the first problem that estimates, cached across refits."""
    control = with_fit_options(parse_control(text, file=Path(name)), method, covariance)
    for problem in control.problems:
        if (plan := read_plan(problem)).steps:
            return compile_model(control, problem.number), plan
    first = control.problems[0].records[0]
    raise first.error(
        "The control stream estimates nothing.", remedy="Add $ESTIMATION, or give --method."
    )
