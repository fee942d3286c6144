"""Running a problem's estimation steps in order, and the covariance step after the last."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from pkvpc.engine.engine import Engine
from pkvpc.errors import DataError
from pkvpc.estimation.fitting.covariance import Covariance, not_run
from pkvpc.estimation.fitting.estimators import ClassicalEstimator, Estimator
from pkvpc.estimation.fitting.minimisation import Minimisation
from pkvpc.estimation.fitting.optimisers import IterationCallback
from pkvpc.estimation.fitting.parameter_space import space_of
from pkvpc.estimation.fitting.plan import CovarianceStep, FitPlan, StepRequest
from pkvpc.estimation.fitting.sampled import SampledEstimator
from pkvpc.estimation.fitting.surface import ObjectiveSurface, ParameterPoint
from pkvpc.estimation.method import read_method
from pkvpc.estimation.objective import Evaluation, Objective
from pkvpc.nonmem.written.values import MONTE_CARLO_ERROR

_TOO_WIDE = 10  # a conditional ETA variance above this multiple of OMEGA is suspicious
_ENDINGS = {
    "converged": "MINIMIZATION SUCCESSFUL",
    "evaluations": "MINIMIZATION TERMINATED\nDUE TO MAX. NO. OF FUNCTION EVALUATIONS EXCEEDED",
    "stalled": "MINIMIZATION TERMINATED\nDUE TO ROUNDING ERRORS: NO STEP LOWERS THE OBJ. FUNC., "
    "BUT ITS GRADIENT IS NOT 0",
    "infinite": "MINIMIZATION TERMINATED\nDUE TO PROXIMITY OF LAST ITERATION EST. TO A VALUE\n"
    "AT WHICH THE OBJ. FUNC. IS INFINITE",
}
_EM_CAUSES = {
    "evaluations": "it used all its evaluations of the objective function",
    "stalled": "no step lowered the objective function, though its gradient was not 0",
    "infinite": "it came near values at which the objective function is infinite",
}


@dataclass(eq=False)
class StepResult:
    """The result of one estimation step. `search` is None if it only evaluated (MAXEVAL=0)."""

    surface: ObjectiveSurface
    final: ParameterPoint
    search: Minimisation | None
    evaluations: int
    seconds: float
    covariance: Covariance | None = None
    covariance_seconds: float | None = None
    #: The search that gave the estimates, if this step only evaluates them by an EM method.
    source: "StepResult | None" = None

    @property
    def estimation(self) -> "StepResult":
        """The step that searched for the estimates: its `source`, or else this one."""
        return self.source or self

    @property
    def has_estimates(self) -> bool:
        """False if an EM method did not converge. Others keep their values, as in NONMEM."""
        return self.successful or not self.estimation.surface.objective.method.em

    @property
    def values(self) -> dict[str, float]:
        """The final estimates, named as in a ``.ext`` file."""
        return self.final.evaluation.values.by_name()

    @property
    def boundary(self) -> Mapping[str, str]:
        """The parameters at a boundary, each with a description for the listing."""
        search = self.estimation.search
        return search.boundary if search else {}

    @property
    def successful(self) -> bool:
        search = self.estimation.search
        return search is None or search.ending == "converged"

    @property
    def messages(self) -> tuple[str, ...]:
        """The termination message for the listing, in NONMEM's wording where it has one."""
        final, is_em = self.final.evaluation, bool(self.surface.objective.method.em)
        precision = []
        if final.sampling:
            precision = [
                f"{MONTE_CARLO_ERROR} {final.error:.4f}",
                f"MEAN NO. OF SAMPLES PER INDIVIDUAL: {final.sampling.proposal.sizes.mean():.0f}",
            ]
        if self.search is None:
            done = "\n".join(["EXPECTATION ONLY PROCESS WAS COMPLETED", *precision])
            return (done,) if is_em else ()
        lines = [*self._em_ending(), *precision] if is_em else [_ENDINGS[self.search.ending]]
        if not final.sampling and (problems := list(_problems(final))):
            lines += ["HOWEVER, PROBLEMS OCCURRED WITH THE MINIMIZATION.", *problems]
        lines.append(f"NO. OF FUNCTION EVALUATIONS USED: {self.evaluations}")
        if np.isfinite(self.search.gain):
            lines.append(f"FURTHER DECREASE OF THE OBJ. FUNC. EXPECTED: {self.search.gain:.1E}")
        if self.boundary:
            lines.append("PARAMETER ESTIMATE IS NEAR ITS BOUNDARY")
            lines += [f"{name} {how}" for name, how in self.boundary.items()]
        return ("\n".join(lines),)

    def _em_ending(self) -> Iterator[str]:
        """How an EM method ended, and by which algorithm pkvpc sought its maximum."""
        assert self.search
        method = self.surface.objective.method
        if self.successful:
            yield "OPTIMIZATION WAS COMPLETED"
        else:
            yield "OPTIMIZATION WAS NOT COMPLETED, SO THERE ARE NO ESTIMATES:"
            yield _EM_CAUSES[self.search.ending].upper()
        what = "BY IMPORTANCE SAMPLING" if method.is_sampled else f"OF {method.name}"
        yield f"IN PLACE OF EM UPDATES, GRADIENT STEPS MINIMIZED THE OBJ. FUNC. {what}"


class NotConverged(DataError):
    """An EM method did not converge, so there are no estimates. `result` has its iterations."""

    result: StepResult


def _problems(final: Evaluation) -> Iterator[str]:
    """Warnings for the listing about EBEs that did not converge or are barely determined."""
    if unsettled := int((~final.converged).sum()):
        yield f"NO. OF INDIVIDUALS WHOSE ETA SEARCH DID NOT CONVERGE: {unsettled}"
    # Where a mode is about to vanish, Laplace's log determinant falls without limit.
    variances = np.einsum("sii->si", final.etc)
    limits = _TOO_WIDE * np.diag(final.values.omega)[: variances.shape[1]]
    if wide := (np.flatnonzero((variances > limits).any(axis=1)) + 1).tolist():
        numbers = " ".join(map(str, wide[:10]))
        if len(wide) > 10:
            numbers += " ..."
        yield f"THE LAPLACE APPROXIMATION IS NEARLY SINGULAR FOR INDIVIDUAL NO. {numbers}"
        yield "SO THE OBJ. FUNC. MAY BE TOO LOW."


def run_steps(
    engine: Engine,
    plan: FitPlan,
    *,
    start: Mapping[str, float],
    jobs: int | None,
    watch: IterationCallback | None = None,
) -> Iterator[StepResult]:
    """Run the estimation steps of `plan`, and yield the result of each.

    The first starts from the initial estimates, replaced by any in `start`. Each later step starts
    where the one before ended. The last result includes the covariance step, if there is one.

    Raises `NotConverged` if an EM method does not converge, unless the next step estimates anew.
    """
    compiled = engine.compiled
    space = space_of(compiled)
    methods = [read_method(compiled, step=step.position) for step in plan.steps]
    if not engine.records["MDV"].eq(0).any():
        raise DataError("There are no observations to fit.", remedy="Check MDV, EVID and IGNORE.")
    free, outcome = space.inside(space.free(start)), None
    for step, method, following in zip(plan.steps, methods, (*plan.steps[1:], None), strict=False):
        surface = ObjectiveSurface(Objective(engine, method, jobs=jobs), space)
        estimator = (SampledEstimator if method.is_sampled else ClassicalEstimator)(surface, step)
        outcome = _run_step(estimator, surface, free, step, outcome, watch)
        if not (outcome.has_estimates or (following and following.max_evaluations)):
            raise _not_converged(outcome)
        if plan.covariance and not following:
            started = time.perf_counter()
            outcome.covariance = _covariance(estimator, outcome, step, plan.covariance)
            outcome.covariance_seconds = time.perf_counter() - started
        free = outcome.final.free
        yield outcome


def _run_step(
    estimator: Estimator,
    surface: ObjectiveSurface,
    free: np.ndarray,
    step: StepRequest,
    before: StepResult | None,
    watch: IterationCallback | None,
) -> StepResult:
    """Minimise the OFV from the parameter values `free`, or only evaluate it if `step` says so.

    Raises an error that gives the cause if no finite OFV is found.
    """
    started, earlier = time.perf_counter(), before.final if before else None
    if not (step.max_evaluations and len(free)):
        point = estimator.evaluate(free, earlier)
        if np.isfinite(point.evaluation.ofv):
            source = before.estimation if before and surface.objective.method.em else None
            return StepResult(surface, point, None, 1, time.perf_counter() - started, source=source)
    elif found := estimator.minimise(free, earlier, watch):
        seconds = time.perf_counter() - started
        return StepResult(surface, found.iterations[-1], found, surface.evaluations, seconds)
    raise _no_value(surface, free)


def _not_converged(outcome: StepResult) -> NotConverged:
    assert outcome.search
    label, why = outcome.surface.objective.method.label, _EM_CAUSES[outcome.search.ending]
    error = NotConverged(
        f"The {label} estimation did not converge: {why}.",
        remedy="Try other initial values, or a simpler model.",
    )
    error.result = outcome
    return error


def _no_value(surface: ObjectiveSurface, free: np.ndarray) -> DataError:
    """The error that explains why the OFV cannot be computed at the initial estimates."""
    cause = "The objective function has no value at the initial estimates."
    try:
        surface.objective.evaluate(surface.space.values(free), by=surface.space.moved)
    except DataError as error:
        cause = f"{cause} {error.cause}"
        return DataError(cause, remedy=error.remedy, file=error.file, line=error.line)
    return DataError(cause, remedy="Try other initial values.")


def _covariance(
    estimator: Estimator, outcome: StepResult, step: StepRequest, requested: CovarianceStep
) -> Covariance:
    """Run the covariance step, unless a failed minimisation or a boundary rules it out."""
    if outcome.final.ofv == np.inf:
        return not_run("THE OBJ. FUNC. HAS NO GRADIENT")
    if not requested.unconditional:
        if not outcome.successful:
            return not_run("THE MINIMIZATION WAS TERMINATED. UNCONDITIONAL WOULD TRY IT.")
        if any(name[:5] in step.tested for name in outcome.boundary):
            return not_run("AN ESTIMATE IS NEAR ITS BOUNDARY. UNCONDITIONAL WOULD TRY IT.")
    return estimator.covariance(outcome.final, requested.matrix, outcome.boundary)
