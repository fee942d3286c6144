"""The estimator of IMP, IMPMAP and SAEM, which all seek the maximum of the marginal likelihood.

EM updates need hundreds of iterations to get there. Here FOCE or Laplace first finds the
neighbourhood (the burn-in), and trust-region steps then follow the gradient that importance
sampling gives. Each round of steps keeps its random numbers. The estimates have converged when new
and more numerous samples show no useful decrease of the OFV from them.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from pkvpc.estimation.fitting.covariance import Covariance, covariance
from pkvpc.estimation.fitting.minimisation import Ending, Minimisation, approach
from pkvpc.estimation.fitting.optimisers import IterationCallback, Minimiser
from pkvpc.estimation.fitting.plan import StepRequest
from pkvpc.estimation.fitting.surface import RESTARTS, ObjectiveSurface, ParameterPoint
from pkvpc.estimation.importance import few_samples

_ERROR = 0.1  # the Monte Carlo error to which the final OFV is computed...
_MOST = 2048  # ...unless a subject would need more samples than this, or than ISAMPLE
_MOST_IN_SEARCH = 1024
_ERROR_FOR_R = 0.3  # the Monte Carlo error of the OFV that the covariance step can bear
_SUBJECTS_FOR_R = 100  # beyond these, R outgrows its error, so each needs no more samples
_MAX_ROUNDS = 10
_BURN_IN_ROUNDS = 5
_DOUBT = 4  # a Hessian is dropped if the subjects' gradients promise this multiple of its decrease
_SPARE = 3  # subjects beyond one for each parameter, for their gradients to give a Hessian
_ROUGH = 0.01  # the least decrease of the OFV that the burn-in seeks
_SETTLED = 1.0  # the burn-in ends with a round that lowers the OFV by less than this
_MOST_DIFFERENCED = 60  # with more parameters, a Hessian by differences costs more than it saves
# The decrease of the OFV that may be left: in all and for each parameter, or if that is more, as a
# share of the OFV's Monte Carlo error. With the most samples, it is `_LEFT_AT_MOST`.
_LEFT, _LEFT_EACH, _LEFT_SHARE, _LEFT_AT_MOST = 0.02, 0.002, 0.25, 0.5


@dataclass(frozen=True)
class SampledEstimator:
    """Maximises the marginal likelihood, which `surface` computes by importance sampling."""

    surface: ObjectiveSurface
    step: StepRequest

    def evaluate(self, free: np.ndarray, earlier: ParameterPoint | None) -> ParameterPoint:
        if earlier and earlier.evaluation.sampling:
            same = self.surface.objective.evaluate(
                earlier.evaluation.values, start=earlier.evaluation, strict=False
            )
            return self._precise(replace(earlier, evaluation=same))
        return self._precise(self._first(free, earlier))

    def minimise(
        self, free: np.ndarray, earlier: ParameterPoint | None, watch: IterationCallback | None
    ) -> Minimisation | None:
        """Search from the end of the burn-in, and if that fails, from the initial estimates."""
        guide, attempts = self._guide(), []
        if burn_in := self._burn_in(guide, free, watch):
            end, hessian = burn_in[-1], None
            if len(free) <= _MOST_DIFFERENCED:
                hessian = Minimiser.starting(guide, end, 0, None).curvature()
            if found := self._search(self._first(end.free, end), hessian, watch):
                iterations = (*burn_in, *found.iterations)
                attempts.append(replace(found, iterations=iterations, burn_in=len(burn_in)))
        # The approximation may have led astray, or onto a boundary that the likelihood lacks.
        if not attempts or attempts[0].ending != "converged" or attempts[0].boundary:
            attempts += filter(None, [self._search(self._first(free, earlier), None, watch)])
        self.surface.evaluations += guide.evaluations
        if not attempts:
            return None
        return min(attempts, key=_rank)

    def covariance(self, point: ParameterPoint, form: str, held: Collection[str]) -> Covariance:
        """Run the covariance step by importance sampling, unless FOCE or Laplace rules it out."""
        if not (sampling := point.evaluation.sampling):
            return covariance(self.surface, point, form, held)
        # Monte Carlo noise would hide that the data cannot tell some parameters apart.
        guide = self._guide()
        exact = guide.point(point.free, point.evaluation.etas)
        if exact.ofv < np.inf and covariance(guide, exact, "S", held).matrix is None:
            found = covariance(guide, exact, "R", held)
            if found.matrix is None:
                return found
        # Standard errors need fewer samples than the estimates, unless that makes R indefinite.
        wanted = sampling.proposal.n * (point.evaluation.error / _ERROR_FOR_R) ** 2
        wanted /= max(len(sampling.ofv) / _SUBJECTS_FOR_R, 1)
        few = few_samples(sampling.shifts.shape[-1], wanted)
        found = covariance(self.surface, self.surface.resampled(point, few), form, held)
        if found.matrix is None:
            return covariance(self.surface, self.surface.resampled(point, 4 * few), form, held)
        return found

    def _guide(self) -> ObjectiveSurface:
        """The surface of FOCE or Laplace, which approximates this one without noise."""
        return replace(self.surface, objective=self.surface.objective.approximate, evaluations=0)

    def _burn_in(
        self, guide: ObjectiveSurface, free: np.ndarray, watch: IterationCallback | None
    ) -> list[ParameterPoint]:
        """The iterations that lead near the minimum of the approximation `guide`, if it has any."""
        start = guide.at(free, restarts=min(self.step.restarts, RESTARTS))
        minimiser = approach(guide, start, self.step.max_evaluations, watch)
        for _ in range(_BURN_IN_ROUNDS if minimiser.iterations else 0):
            before = minimiser.here.point.ofv
            minimiser.trust_region_round(None, _ROUGH)
            minimiser.try_other_etas()
            if before - minimiser.here.point.ofv < _SETTLED:
                break
        return minimiser.iterations

    def _first(self, free: np.ndarray, near: ParameterPoint | None) -> ParameterPoint:
        """Evaluate at `free`, with the best EBEs that can be found and a proposal adapted once."""
        surface, start = self.surface, near.evaluation.etas if near else None
        values = surface.space.values(free)
        pilot = surface.objective.evaluate(values, start=start, strict=False, restarts=RESTARTS)
        return surface.point(free, pilot.renewed())

    def _precise(self, point: ParameterPoint) -> ParameterPoint:
        """`point` with an OFV from enough samples to be reported."""
        most = max(self.step.samples, _MOST)
        return replace(
            point, evaluation=self.surface.objective.precise(point.evaluation, _ERROR, most)
        )

    def _search(
        self, start: ParameterPoint, hessian: np.ndarray | None, watch: IterationCallback | None
    ) -> Minimisation | None:
        """Minimise from `start`, where the Hessian is about `hessian` if that is given."""
        surface = self.surface
        minimiser = approach(surface, start, surface.evaluations + self.step.max_evaluations, watch)
        if not minimiser.iterations:
            return None
        ending, gain = self._rounds(minimiser, hessian)
        *earlier, final = minimiser.iterations
        boundary = surface.space.at_boundary(final.free, final.scores)
        final = self._precise(final) if ending == "converged" else final
        return Minimisation(ending, (*earlier, final), gain, boundary)

    def _rounds(self, minimiser: Minimiser, hessian: np.ndarray | None) -> tuple[Ending, float]:
        """Alternate rounds of steps with new samples. Returns the ending, and the decrease left."""
        gain, least = np.nan, _LEFT + _LEFT_EACH * len(minimiser.here.x)
        for _ in range(_MAX_ROUNDS):
            before = minimiser.here.point
            hessian = minimiser.trust_region_round(hessian, least / 4)
            if minimiser.is_out_of_evaluations:
                return "evaluations", np.nan
            point, sampling = minimiser.here.point, minimiser.here.point.evaluation.sampling
            n = sampling.proposal.n if sampling else _MOST_IN_SEARCH
            # After a long way, the proposal is adapted and the steps go on with as few samples.
            is_near = before.ofv - point.ofv < 10 + 4 * point.evaluation.error
            fresh = self.surface.resampled(point, min(4 * n, _MOST_IN_SEARCH) if is_near else n)
            if fresh.ofv == np.inf:
                return "infinite", np.nan
            minimiser.stay(fresh)
            left = _LEFT_AT_MOST if n >= _MOST_IN_SEARCH else _LEFT_SHARE * fresh.evaluation.error
            left = max(least, min(left, _LEFT_AT_MOST))
            hessian = _trusted(minimiser, hessian, left) if is_near else hessian
            gain = minimiser.here.gain(minimiser.here.positive(hessian))
            if is_near and gain < left:
                return "converged", gain
        return "infinite" if minimiser.met_infinity else "stalled", gain


def _trusted(minimiser: Minimiser, hessian: np.ndarray, left: float) -> np.ndarray:
    """`hessian`, or a better one if it may hide a decrease of the OFV by more than `left`.

    One that began as that of a poor approximation can be far too steep. The scatter of the
    subjects' gradients shows that, and replaces it if there are enough subjects.
    """
    here = minimiser.here
    if here.gain(here.outer_product) <= _DOUBT * max(here.gain(here.positive(hessian)), left):
        return hessian
    n_subjects, n_parameters = here.scores.shape
    by_differences = minimiser.curvature() if n_subjects < n_parameters + _SPARE else None
    return here.outer_product if by_differences is None else by_differences


def _rank(attempt: Minimisation) -> float:
    """The final OFV, plus what Monte Carlo error could explain if the attempt did not converge."""
    final = attempt.iterations[-1]
    if attempt.ending == "converged":
        return final.ofv
    return final.ofv + 1 + 3 * final.evaluation.error
