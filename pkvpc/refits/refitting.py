"""Fitting and evaluating a run's model around its estimates, in a worker."""

import json
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from pkvpc.engine.compiled_model import CompiledModel, compile_model
from pkvpc.engine.engine import build_engine
from pkvpc.errors import DataError
from pkvpc.estimation.fitting.minimisation import search
from pkvpc.estimation.fitting.parameter_space import ParameterSpace
from pkvpc.estimation.fitting.plan import MAX_EVALUATIONS, CovarianceStep, FitPlan, read_plan
from pkvpc.estimation.fitting.steps import StepResult, run_steps
from pkvpc.estimation.fitting.surface import ParameterPoint
from pkvpc.model.parameter import Parameter
from pkvpc.nonmem.control import parse_control
from pkvpc.refits.held_space import HeldSpace
from pkvpc.refits.single_fit import FitOutcome, RefitData, fit_status


@dataclass(frozen=True, eq=False)
class Refitting:
    """A run's `data`, the `text` of its control stream, and its estimates (`start`).

    Each worker fits the model once, and starts all its tasks from that `optimum`. So no result
    depends on the worker that gave it.
    """

    data: RefitData
    text: str
    start: Mapping[str, float]
    #: The estimated parameters as declared, in the order of `space`.
    estimated: Sequence[Parameter]
    # By thread, as the threads of a Dask worker share this object but cannot share an objective.
    _optima: dict[int, StepResult] = field(default_factory=dict, init=False, repr=False)

    @property
    def content(self) -> bytes:
        """The bytes that identify the model, data and estimates in the key of a saved task."""
        return json.dumps([self.text, dict(self.start)]).encode() + self.data.content

    @property
    def optimum(self) -> StepResult:
        """The fit of all the data, from the run's estimates."""
        try:
            if (thread := threading.get_ident()) not in self._optima:
                self._optima[thread] = self.fit(self.data.records, self.start)
        except DataError as error:
            raise DataError(
                f"The original data cannot be fitted. {error.cause}",
                remedy="Mend the model until `pkvpc fit` fits it.",
            ) from error
        return self._optima[thread]

    @property
    def space(self) -> ParameterSpace:
        """The estimated parameters, with their bounds."""
        return self.optimum.surface.space

    @property
    def covariance_step(self) -> CovarianceStep | None:
        """The covariance step that the control stream asks for."""
        return self._prepared[1].covariance

    def fit(
        self,
        records: pd.DataFrame,
        start: Mapping[str, float],
        covariance: CovarianceStep | None = None,
    ) -> StepResult:
        """Fit the model to `records` from the estimates `start`."""
        compiled, plan = self._prepared
        engine = build_engine(compiled, records.reset_index(drop=True))
        *_, last = run_steps(engine, replace(plan, covariance=covariance), start=start, jobs=1)
        return last

    def ofv(self, free: np.ndarray) -> float:
        """The OFV at other values of the estimated parameters; infinite if there is none."""
        objective, near = self.optimum.surface.objective, self.optimum.final.evaluation
        return objective.evaluate(self.space.values(free), start=near, strict=False).ofv

    def point(self, free: np.ndarray) -> ParameterPoint:
        """The OFV with its gradient, which takes longer."""
        return self.optimum.surface.at(free, self.optimum.final)

    def fit_holding(self, name: str, value: float, near: ParameterPoint) -> StepResult | None:
        """Fit the model with one parameter held at `value`, from the estimates and EBEs `near`.

        Returns None if the OFV has no value there.
        """
        space = HeldSpace(self.space, name, value)
        surface = replace(self.optimum.surface, space=space, evaluations=0)
        found = search(surface, surface.at(space.held(near.free), near), MAX_EVALUATIONS)
        if found is None:
            return None
        return StepResult(surface, found.iterations[-1], found, surface.evaluations, 0.0)

    @cached_property
    def _prepared(self) -> tuple[CompiledModel, FitPlan]:
        """The model, and its steps up to the last that estimates.

        A later one may evaluate another objective function, whose minimum is somewhere else.
        """
        control = parse_control(self.text, file=Path(self.data.name))
        plan = read_plan(control.problems[0])
        last = max(n for n, step in enumerate(plan.steps) if step.max_evaluations)
        return compile_model(control, 1), replace(plan, steps=plan.steps[: last + 1])


def outcome(fit: StepResult) -> FitOutcome:
    """Reduce a fit to its status, OFV and estimates."""
    status = fit_status(converged=fit.successful, near_boundary=bool(fit.boundary))
    return FitOutcome(status=status, ofv=fit.final.ofv, values=fit.values)


class Optimum(FitOutcome):
    """pkvpc's fit of all the data, with the name of its `method`."""

    method: str


def describe_optimum(refitting: Refitting, _: object = None) -> Optimum:
    """Fit all the data. This runs in a worker."""
    fit = refitting.optimum
    return Optimum(**outcome(fit), method=fit.surface.objective.method.label)
