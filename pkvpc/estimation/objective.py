"""NONMEM's objective function value (OFV) at given parameter values, with EBEs and gradients."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial

import numpy as np
from numpy.typing import ArrayLike

from pkvpc.engine.compiler.statements import mentioned
from pkvpc.engine.derivatives import slopes
from pkvpc.engine.ebe.layout import Approximation, SearchStatus
from pkvpc.engine.ebe.searcher import Searcher, SubjectEstimates, observations_of
from pkvpc.engine.engine import Engine, build_engine
from pkvpc.engine.values import ParameterValues, lower_root
from pkvpc.errors import DataError, UnsupportedError
from pkvpc.estimation.failures import raise_failure
from pkvpc.estimation.first_order_interaction import interaction_gradients, interaction_terms
from pkvpc.estimation.importance import EtaProposal, Sampling, integrate
from pkvpc.estimation.method import ObjectiveMethod
from pkvpc.estimation.prior import Penalty, penalty
from pkvpc.jobs.workers import available_cores

_DEEPER = 1e-4  # a minimum must be lower by this much to count as a different one
_ROUNDING = 5e-5  # the rounding error of an ETA in a NONMEM table


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The OFV, the EBEs and any gradients at one set of parameter values.

    The first axis of each array is the subject. Where there are values for each subpopulation of a
    mixture, that is the second axis; a model without ``$MIX`` has one subpopulation.
    """

    values: ParameterValues
    #: Each subject's contribution to the OFV; infinite if the subject has no likelihood.
    subject_ofv: np.ndarray
    #: The derivatives of `subject_ofv`, with a column for each requested parameter.
    gradients: np.ndarray
    #: The OFV in each subpopulation, including -2 log of the subpopulation's probability.
    weighted_ofv: np.ndarray = field(repr=False)
    #: The posterior probability of each subpopulation, given the subject's data.
    probabilities: np.ndarray = field(repr=False)
    #: The raw results of the search for the EBEs, in terms of z.
    estimates: SubjectEstimates = field(repr=False)
    #: The matrix L with LLᵀ = OMEGA, for which ETA = L z.
    omega_root: np.ndarray = field(repr=False)
    #: False after FO without POSTHOC, when the ETAs and their covariances are given as 0.
    has_etas: bool = field(repr=False)
    #: The prior's term of the OFV, which belongs to no subject; 0 without a prior.
    prior: Penalty = field(repr=False)
    #: The details of importance sampling, if that gave the OFV.
    sampling: Sampling | None = field(default=None, repr=False)

    @property
    def ofv(self) -> float:
        """The total OFV of all the subjects, with the penalty of any prior."""
        return float(self.subject_ofv.sum()) + self.prior.value

    @property
    def error(self) -> float:
        """The Monte Carlo standard error of the OFV; 0 if nothing was sampled."""
        if self.sampling is None:
            return 0.0
        return float(np.linalg.norm((self.probabilities * self.sampling.errors).sum(axis=1)))

    @property
    def gradient(self) -> np.ndarray:
        """The derivative of the total OFV with respect to each requested parameter."""
        return self.gradients.sum(axis=0) + self.prior.gradient

    @property
    def mixture_ofv(self) -> np.ndarray:
        """Each subject's OFV in each subpopulation, as if it were known to belong to that one."""
        return self.weighted_ofv - self.estimates.penalties

    @cached_property
    def mixest(self) -> np.ndarray:
        """Each subject's most probable subpopulation (NONMEM's MIXEST), numbered from 1."""
        return self.weighted_ofv.argmin(axis=1) + 1

    @cached_property
    def mixture_etas(self) -> np.ndarray:
        """The EBEs in each subpopulation, of shape (n_subjects, n_subpopulations, n_etas)."""
        return self.estimates.points @ self.omega_root.T * self.has_etas

    @cached_property
    def mixture_etc(self) -> np.ndarray:
        """The conditional covariance matrix of each subject's ETAs in each subpopulation."""
        return self.omega_root @ self.estimates.covariances @ self.omega_root.T * self.has_etas

    @property
    def etas(self) -> np.ndarray:
        """The EBEs in each subject's most probable subpopulation, of shape (n_subjects, n_etas)."""
        return self._likeliest(self.mixture_etas)

    @property
    def etc(self) -> np.ndarray:
        """The ETAs' conditional covariances (ETC), of shape (n_subjects, n_etas, n_etas)."""
        return self._likeliest(self.mixture_etc)

    @property
    def converged(self) -> np.ndarray:
        """For each subject, whether the search for its EBEs converged."""
        return self._likeliest(self.estimates.outcomes) == SearchStatus.CONVERGED

    def renewed(self, n: int | None = None) -> "Evaluation":
        """A start for evaluations with new samples, from a proposal adapted to the present ones.

        `n` is the usual number of samples for a subject; by default, as many as now.
        """
        if self.sampling is None:
            return self
        proposal = self.sampling.adapted(n or self.sampling.proposal.n, self.probabilities)
        return replace(self, sampling=replace(self.sampling, proposal=proposal))

    def _likeliest(self, array: np.ndarray) -> np.ndarray:
        """Select from `array` each subject's entry for its most probable subpopulation."""
        return array[np.arange(len(array)), self.mixest - 1]


class Objective:
    """The objective function of a model on an engine's records.

    The formulas of FO, FOCE and Laplace are NONMEM's (Wang 2007), and ITS has one of the last two.
    For IMP, IMPMAP and SAEM it is -2 log of the marginal likelihood, by importance sampling.

    `jobs` is the number of threads among which the subjects are divided, or None for one per core;
    it does not affect the results. Only one thread at a time may use an instance.
    """

    def __init__(self, engine: Engine, method: ObjectiveMethod, *, jobs: int | None = 1) -> None:
        self.engine, self.method, self._jobs = engine, method, jobs or available_cores()
        #: The engine without the records that estimation skips (MDV = 100 or 101).
        self.fitted = _without_skipped(engine)
        searcher = partial(Searcher, self.fitted, flag=method.flag, threads=self._jobs)
        self._searcher = self._first_order = searcher(interacts=method.interaction)
        if method.name == "FO" and method.interaction:  # its term is added afterwards
            self._first_order = searcher(interacts=False)
        self._kind = Approximation.PROPOSAL if method.is_sampled else Approximation[method.name]
        self.observations, source = observations_of(engine), engine.program.source
        self._reads_omega = source.is_single_subject or "OMEGA" in mentioned(source.statements)

    def with_items(self, items: Mapping[str, ArrayLike]) -> "Objective":
        """This objective function with new values of some data items, such as a simulated DV.

        `items` maps each such data item to its value on every record.
        """
        return Objective(self.engine.with_items(items), self.method, jobs=self._jobs)

    @cached_property
    def approximate(self) -> "Objective":
        """This objective function with FOCE or Laplace in place of importance sampling."""
        if not self.method.is_sampled:
            return self
        return Objective(self.engine, replace(self.method, em=""), jobs=self._jobs)

    def evaluate(
        self,
        values: ParameterValues,
        *,
        start: "Evaluation | np.ndarray | None" = None,
        by: Sequence[str] = (),
        strict: bool = True,
        restarts: int = 0,
    ) -> Evaluation:
        """Find each subject's EBEs at the parameter `values`, and compute the OFV.

        Parameters
        ----------
        start
            Where the search for the EBEs starts: an earlier evaluation, or an array of shape
            (n_subjects, n_etas). By default it starts at ETA = 0. An earlier evaluation by
            importance sampling also passes on its proposal and random numbers, so that most of the
            Monte Carlo error cancels in the difference of the two. Without one, few samples are
            drawn; see `precise`.
        by
            The parameters for the gradient, named as in a ``.ext`` file. An off-diagonal element
            changes together with its mirror image. Derivatives with respect to OMEGA cover only
            the ETAs that have a variance.
        strict
            If False, a subject that has no likelihood gets an infinite OFV, and nothing is raised.
        restarts
            The number of extra, random starting points. Each subject keeps its best EBEs. There
            may be several modes, especially if an ETA moves a lag time or an infusion's end.
        """
        if restarts and self.method.name != "FO":
            start = self._best_of_restarts(values, start, restarts)
        return self._evaluate(self._kind, values, start, tuple(by), strict)

    def precise(self, earlier: Evaluation, error: float, most: int) -> Evaluation:
        """Repeat an evaluation with more samples, until its Monte Carlo error is at most `error`.

        The usual number of samples for a subject does not grow beyond `most`, rounded up to a power
        of 2. An evaluation that was not sampled is returned unchanged.
        """
        found = earlier
        while found.sampling and found.ofv < np.inf:
            n, is_adapted = found.sampling.proposal.n, found.sampling.proposal.seed[1] > 0
            if is_adapted and (found.error <= error or n >= most):
                break
            is_far = found.error > 1.5 * error and 2 * n < most
            start = found.renewed(n * (4 if is_far else 2 if n < most else 1))
            found = self.evaluate(found.values, start=start, strict=False)
        return found

    def at(self, values: ParameterValues, etas: np.ndarray) -> Evaluation:
        """Compute the OFV at given `etas`, of shape (n_subjects, n_etas), without searching.

        With NONMEM's EBEs, this compares the two programs' models alone. Their searches might
        otherwise end in different modes, or on different sides of a jump in the OFV.
        """
        return self._evaluate(Approximation[self.method.name], values, etas, (), True, False)

    def around(self, values: ParameterValues, etas: np.ndarray) -> np.ndarray:
        """Each subject's OFV at `etas`, and with each ETA moved up and down by its rounding error.

        The result has shape (1 + 2 n_etas, n_subjects), and is infinite where there is no OFV. The
        rows differ if the OFV jumps at the EBEs, as where a lag ends at a sample's time. The
        printed ETAs then do not show on which side of the jump NONMEM stopped.
        """
        kind, steps = Approximation[self.method.name], _ROUNDING * np.eye(etas.shape[1])
        points = [etas, *(etas + step for step in (*steps, *-steps))]
        return np.array(
            [self._evaluate(kind, values, each, (), False, False).subject_ofv for each in points]
        )

    def slopes_by_etas(self, evaluation: Evaluation) -> np.ndarray:
        """The gradient of each subject's deviance with respect to z, at the evaluation's ETAs."""
        given = _joined(self.engine.parameter_arrays(evaluation.values))
        subjects, points = (
            np.arange(self.engine.n_subjects),
            evaluation.estimates.points[:, :, None],
        )
        return self._searcher.sample(given, evaluation.omega_root, subjects, points, ())[1][:, :, 0]

    def posthoc(self, evaluation: Evaluation) -> Evaluation:
        """Add EBEs to an FO evaluation, as POSTHOC does. Any other is returned unchanged."""
        if evaluation.has_etas:
            return evaluation
        found = self._evaluate(Approximation.FOCE, evaluation.values, None, (), True).estimates
        return replace(evaluation, estimates=found, has_etas=True)

    def _best_of_restarts(
        self, values: ParameterValues, start: "Evaluation | np.ndarray | None", restarts: int
    ) -> Evaluation:
        """Search from `start` and from `restarts` random points, and keep each subject's best EBEs.

        Only the ETAs of the result are valid. All subjects use the same random points, so their
        order does not matter.
        """
        modes = partial(self._evaluate, self._kind, values, by=(), strict=False, samples=False)
        best = modes(start)
        kept, root = best.estimates, best.omega_root
        kept.minima[np.isinf(kept.ofv)] = np.inf
        for point in np.random.default_rng(0).standard_normal((restarts, root.shape[1])):
            new = modes((root @ point)[None]).estimates
            deeper = np.isfinite(new.ofv) & (new.minima < kept.minima - _DEEPER)
            for name in ("minima", "points", "curvatures"):
                getattr(kept, name)[deeper] = getattr(new, name)[deeper]
        return replace(best, sampling=start.sampling) if isinstance(start, Evaluation) else best

    def _evaluate(
        self,
        approximation: Approximation,
        values: ParameterValues,
        start: "Evaluation | np.ndarray | None",
        by: tuple[str, ...],
        strict: bool,
        searches: bool = True,
        samples: bool = True,
    ) -> Evaluation:
        given = self.engine.parameter_arrays(values)
        n = self.engine.n_etas
        root, inverse, is_valid = _roots(given["OMEGA"][:n, :n], strict)
        row = _joined(given)
        plan = _gradient_plan(by, n, self._reads_omega)
        is_first_order = approximation == Approximation.FO
        if approximation == Approximation.PROPOSAL and not root.shape[1]:
            approximation = Approximation.FOCE  # there is nothing to integrate over
        is_sampled = samples and approximation == Approximation.PROPOSAL
        direct = plan.direct if by else None
        found = (self._first_order if is_first_order else self._searcher).find(
            approximation,
            row,
            root,
            by=None if is_sampled else direct,
            start=_start(start, inverse),
            searches=searches,
        )
        sampling, moments = None, found
        if is_sampled:
            sampling = self._sample(found, start, row, root, direct)
            is_lost = np.isinf(sampling.ofv) & np.isfinite(found.ofv)
            found.outcomes[is_lost], found.ofv[:] = SearchStatus.UNSOLVED, sampling.ofv
            # The gradient of the marginal likelihood is the conditional mean of the joint one's.
            moments = replace(
                found,
                points=sampling.means,
                covariances=sampling.covariances,
                gradients=sampling.gradients,
            )
        failed = (found.outcomes >= SearchStatus.UNSOLVED) & (
            found.outcomes != SearchStatus.ZERO_PROBABILITY
        )
        failed = failed.any(axis=1) | np.isinf(found.ofv).all(axis=1) | (not is_valid)
        if (strict and failed.any()) or (found.outcomes == SearchStatus.NEEDS_LAPLACE).any():
            raise_failure(self.fitted, values, found, root, self._searcher.observations.rows)
        ofv = found.ofv + self._constants(values) if self.method.has_constant else found.ofv
        gradients = plan.gradients(moments, inverse)
        if ofv.shape[1] == 1:
            total, probabilities, gradients = ofv[:, 0].copy(), np.ones_like(ofv), gradients[:, 0]
        else:
            lowest = np.where(failed, 0.0, ofv.min(axis=1))[:, None]
            probabilities = np.exp((lowest - np.where(failed[:, None], 0.0, ofv)) / 2)
            total = lowest[:, 0] - 2 * np.log(probabilities.sum(axis=1))
            probabilities /= probabilities.sum(axis=1, keepdims=True)
            gradients = np.einsum("sm,smp->sp", probabilities, gradients)
        if is_first_order and self.method.interaction and not failed.any():
            total += interaction_terms(self.fitted, values)
            gradients = gradients + interaction_gradients(self.fitted, values, by)
        total[failed], gradients[failed], probabilities[failed] = np.inf, np.nan, np.nan
        prior, has_etas = penalty(self.method.prior, values, by), not is_first_order
        return Evaluation(
            values, total, gradients, ofv, probabilities, found, root, has_etas, prior, sampling
        )

    def _sample(
        self,
        modes: SubjectEstimates,
        start: "Evaluation | np.ndarray | None",
        given: np.ndarray,
        root: np.ndarray,
        by: tuple[str, ...] | None,
    ) -> Sampling:
        """Sample around the `modes`, with the proposal of `start` if it has one."""
        if self._searcher.carries:
            raise UnsupportedError(
                "A subject's predictions use a variable that the subject before has left, so the "
                "subjects cannot be sampled one by one.",
                remedy="Give each variable a value at the start of a subject, or use FOCE.",
                file=self.engine.program.model.code.file,
            )
        earlier = start.sampling if isinstance(start, Evaluation) else None
        if earlier and earlier.shifts.shape == modes.points.shape:
            proposal = earlier.proposal
        else:
            proposal = EtaProposal.at_modes(modes.points.shape, self.method.seed)
        return integrate(partial(self._searcher.sample, given, root, by=by), modes, proposal)

    def _constants(self, values: ParameterValues) -> np.ndarray:
        """The LNTWOPI term of each subject: log 2π times its count of continuous observations."""
        is_continuous = (slopes(self.fitted, values, ()).f_flag == 0) & (self.method.flag == 0)
        subjects = self._searcher.observations.subjects
        counts = np.bincount(subjects, is_continuous, self.engine.n_subjects)
        return np.log(2 * np.pi) * counts[:, None]


def _joined(arrays: Mapping[str, np.ndarray]) -> np.ndarray:
    """THETA, OMEGA and SIGMA as the one vector that a `Searcher` takes."""
    return np.concatenate([each.ravel() for each in arrays.values()])


def _without_skipped(engine: Engine) -> Engine:
    """The engine without the records that estimation skips, which have MDV = 100 or 101.

    If a subject's first record is one of them, it is kept with MDV = 1.
    """
    records = engine.records
    skipped = records["MDV"] >= 100
    if not skipped.any():
        return engine
    kept = records.assign(MDV=records["MDV"].mask(skipped, 1.0))
    return build_engine(engine.compiled, kept[~skipped | records["subject"].diff().ne(0)])


@dataclass(frozen=True, eq=False)
class _GradientPlan:
    """How each requested derivative is obtained: from the engine, or by a formula for OMEGA."""

    size: int
    #: The parameters that the engine differentiates by, and their positions in the gradient.
    direct: tuple[str, ...]
    direct_places: np.ndarray
    #: Three rows, with each OMEGA element's position in the gradient, its row and its column.
    elements: np.ndarray

    def gradients(self, found: SubjectEstimates, inverse: np.ndarray) -> np.ndarray:
        """The OFV's gradient, of shape (n_subjects, n_subpopulations, size).

        `inverse` is the left inverse of OMEGA's Cholesky factor.
        """
        q, (places, i, j) = len(inverse), self.elements
        gradients = np.zeros((*found.ofv.shape, self.size))
        gradients[..., self.direct_places] = found.gradients[..., q : q + len(self.direct)]
        if len(places):
            z, adjoints = found.points @ inverse, found.adjoints @ inverse
            lost = inverse.T @ (np.eye(q) - found.covariances) @ inverse
            slope = (
                lost[..., i, j] + z[..., i] * (adjoints - z)[..., j] + z[..., j] * adjoints[..., i]
            )
            gradients[..., places] += slope * (1 + (i != j))
        return gradients


@lru_cache(maxsize=64)
def _gradient_plan(by: tuple[str, ...], n_etas: int, reads_omega: bool) -> _GradientPlan:
    places = [k for k, name in enumerate(by) if reads_omega or not name.startswith("OMEGA")]
    elements = [
        (k, *(int(number) - 1 for number in re.findall(r"\d+", name)))
        for k, name in enumerate(by)
        if n_etas and name.startswith("OMEGA")
    ]
    direct = tuple(by[k] for k in places)
    table = np.array(elements, dtype=int).reshape(-1, 3).T
    return _GradientPlan(len(by), direct, np.array(places, dtype=int), table)


def _roots(omega: np.ndarray, strict: bool) -> tuple[np.ndarray, np.ndarray, bool]:
    """Factorise OMEGA, which may be singular, as LLᵀ with no column of zeros in L.

    Returns L, its left inverse, and whether OMEGA is a valid covariance matrix. If `strict` is set,
    an invalid OMEGA raises DataError.
    """
    try:
        root = np.linalg.cholesky(omega)
        if np.isfinite(root).all():
            return root, np.linalg.inv(root), True
    except np.linalg.LinAlgError:
        pass
    try:
        root = lower_root(omega, "OMEGA")
    except DataError:
        if strict:
            raise
        return np.zeros((len(omega), 0)), np.zeros((0, len(omega))), False
    kept = np.flatnonzero(np.diag(root))
    inverse = np.zeros((len(kept), len(omega)))
    inverse[:, kept] = np.linalg.inv(root[np.ix_(kept, kept)])
    # Rounded estimates from a listing (strict) may be slightly invalid, but an optimiser's may not.
    return root[:, kept], inverse, strict or np.allclose(root @ root.T, omega, rtol=1e-8, atol=0)


def _start(
    start: Evaluation | np.ndarray | None, inverse: np.ndarray
) -> tuple[np.ndarray, np.ndarray | float]:
    """Return where the search for the EBEs starts, and its first estimate of the curvature.

    `start` is an earlier evaluation, an array of ETAs, or None for 0. The ETAs are standardised
    by `inverse`, the left inverse of OMEGA's Cholesky factor. A curvature of 0 means unknown.
    """
    if start is None:
        return np.zeros(1), 0.0
    if not isinstance(start, Evaluation):
        return np.nan_to_num(start)[:, None, : inverse.shape[1]] @ inverse.T, 0.0
    fits = start.omega_root.shape[1] == len(inverse)
    return start.mixture_etas @ inverse.T, start.estimates.curvatures if fits else 0.0
