"""Minimising the OFV over the population parameters, and testing for convergence.

A point counts as a minimum if the Hessian there predicts no useful further decrease, and if EBEs
from other starting points are no better. A minimisation that fails or ends at a boundary has often
gone astray, so it is repeated with a different optimiser first, and the better result is kept.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from pkvpc.estimation.fitting.optimisers import OFV_TOLERANCE, IterationCallback, Minimiser
from pkvpc.estimation.fitting.surface import ObjectiveSurface, ParameterPoint

Ending = Literal["converged", "evaluations", "stalled", "infinite"]

_MAX_ROUNDS = 12
_MAX_LINE_SEARCH_ROUNDS = 3
_NOISE = 0.01  # a predicted decrease of the OFV (0.1 SE) that is ignored if no step achieves it


@dataclass(frozen=True, eq=False)
class Minimisation:
    """The result of a minimisation: how it ended, and its iterations from first to last."""

    ending: Ending
    iterations: tuple[ParameterPoint, ...]
    #: The further decrease of the OFV that its local quadratic model predicts; NaN if unknown.
    gain: float
    #: The parameters at a boundary, each with a description for the listing.
    boundary: dict[str, str]
    #: How many of the first `iterations` are those of an approximation to the objective function.
    burn_in: int = 0

    @property
    def rank(self) -> float:
        """The final OFV, plus a small penalty without convergence, for choosing between results."""
        return self.iterations[-1].ofv + _NOISE * (self.ending != "converged")


def search(
    surface: ObjectiveSurface,
    start: ParameterPoint,
    limit: int,
    watch: IterationCallback | None = None,
) -> Minimisation | None:
    """Minimise the OFV from `start`, with at most about `limit` evaluations.

    `watch` is called after each iteration. Returns None if no point with a finite OFV is found.
    """
    minimiser = approach(surface, start, limit, watch)
    if not minimiser.iterations:
        return None
    first = _minimise_to_end(minimiser)
    if minimiser.is_out_of_evaluations or (first.ending == "converged" and not first.boundary):
        return first
    minimiser = Minimiser.starting(surface, first.iterations[0], limit, watch)
    minimiser.line_search_round(while_far=False)
    if not minimiser.iterations:
        return first
    second = _minimise_to_end(minimiser)
    return second if second.rank < first.rank - OFV_TOLERANCE else first


def approach(
    surface: ObjectiveSurface, start: ParameterPoint, limit: int, watch: IterationCallback | None
) -> Minimiser:
    """Begin a minimisation, and bring the model near the data. See `search` for the arguments."""
    minimiser = Minimiser.starting(surface, start, limit, watch)
    for _ in range(_MAX_LINE_SEARCH_ROUNDS):
        if minimiser.is_far and not minimiser.is_out_of_evaluations:
            minimiser.line_search_round(while_far=True)
    return minimiser


def _minimise_to_end(minimiser: Minimiser) -> Minimisation:
    """Run the trust-region rounds to their end, and check the result for boundaries."""
    ending, gain = _rounds(minimiser)
    final = minimiser.here.point
    boundary = minimiser.surface.space.at_boundary(final.free, final.scores)
    return Minimisation(ending, tuple(minimiser.iterations), gain, boundary)


def _rounds(minimiser: Minimiser) -> tuple[Ending, float]:
    """Alternate trust-region rounds with tests of convergence.

    Returns how the minimisation ended, and the further decrease of the OFV that is predicted.
    """
    hessian, gain, stalls, was_still = None, np.nan, 0, False
    for _ in range(_MAX_ROUNDS):
        before, was_known = minimiser.here, hessian is not None
        minimiser.trust_region_round(hessian)
        is_blocked = minimiser.met_infinity
        if minimiser.is_out_of_evaluations:
            return "evaluations", np.nan
        is_still = was_known and minimiser.here is before  # so its ETAs and curvature were tried
        if not is_still and minimiser.try_other_etas():
            hessian, gain, was_still = None, np.nan, False
            continue
        stalls = stalls + 1 if before.point.ofv - minimiser.here.point.ofv < OFV_TOLERANCE else 0
        hessian = hessian if is_still else minimiser.curvature()
        if hessian is not None and stalls and was_known:
            # Near a curved ridge of equal OFV, the Hessian predicts a decrease that no step finds.
            hessian = minimiser.here.positive(hessian)
        gain = np.nan if hessian is None else minimiser.here.gain(hessian)
        left = _NOISE if stalls and was_known else OFV_TOLERANCE
        if gain < left + minimiser.here.point.evaluation.error / 4:
            return "converged", gain
        if stalls == 3 or (is_still and was_still):
            break
        was_still = is_still
    return "infinite" if is_blocked or minimiser.met_infinity else "stalled", gain
