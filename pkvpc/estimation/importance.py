"""Each subject's marginal likelihood and its gradient, by importance sampling.

The samples of a subject's standardised ETAs z come from a multivariate t distribution around the
EBEs. They are Sobol points in antithetic pairs, randomised in independent blocks, whose differences
give the Monte Carlo error. The same points serve at all parameter values, so the result is a smooth
function of these. Control variates (Stein's identities) take out the noise that a normal
conditional distribution would have, so the results are exact for a linear Gaussian model.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from pkvpc.engine.ebe.searcher import SubjectEstimates

#: Gets some subjects and their samples of z, and gives the deviances and their gradients.
Solver = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]

_BLOCKS = 4
_DF = 4  # of the t distribution; two uniform numbers then give its radius
_BITS = 30
_FEWEST = 32  # samples of a subject
_FEW = 64, 256  # the range of their usual number where little precision is needed
_MOST_EXTRA = 8  # a subject that is hard to sample gets up to this multiple of the usual number
_AT_ONCE = 2**15  # the samples in memory at a time
_WIDEST = 2.0  # the largest variance of z that is taken from the curvature at the EBEs
_UNLIKELY = 100.0  # a sample whose z'z exceeds that of the EBEs by this much is not solved


def few_samples(q: int, wanted: float = 0) -> int:
    """A small number of samples for `q` ETAs: a power of 2 that is at least `wanted` if it can."""
    return int(2 ** np.ceil(np.log2(np.clip(max(12 * q, wanted), *_FEW))))


@dataclass(frozen=True, eq=False)
class EtaProposal:
    """Where each subject's samples are drawn, relative to its EBEs and their standard deviations.

    Attributes
    ----------
    n
        The usual number of samples for a subject, which is a power of 2.
    seed
        The user's seed, and the number of times that the proposal has been adapted.
    sizes : shape (subjects,)
        Each subject's own number.
    shifts, stretches : shapes (subjects, subpopulations, q) and (subjects, subpopulations, q, q)
        The centre, and the Cholesky factor of the scale matrix.
    """

    n: int
    seed: tuple[int, int]
    sizes: np.ndarray
    shifts: np.ndarray
    stretches: np.ndarray

    @classmethod
    def at_modes(cls, shape: tuple[int, ...], seed: int) -> "EtaProposal":
        """The first, small proposal, for EBEs of the `shape` (subjects, subpopulations, q)."""
        n = few_samples(shape[-1])
        unit = np.broadcast_to(np.eye(shape[-1]), (*shape, shape[-1]))
        return cls(n, (seed, 0), np.full(shape[0], n), np.zeros(shape), unit)


@dataclass(frozen=True, eq=False)
class Sampling:
    """The results of importance sampling, as arrays by subject and subpopulation."""

    proposal: EtaProposal
    #: -2 log of the marginal likelihood, and its Monte Carlo standard error.
    ofv: np.ndarray
    errors: np.ndarray
    #: The χ² distance of the conditional distribution from the proposal's normal counterpart.
    misfits: np.ndarray
    #: The `shifts` and `stretches` of a proposal with the mean and covariance of these samples.
    shifts: np.ndarray
    stretches: np.ndarray
    #: The conditional mean and covariance of z, and the conditional mean of the deviance's
    #: gradient. They are computed only together with a gradient.
    means: np.ndarray
    covariances: np.ndarray
    gradients: np.ndarray

    def adapted(self, n: int, probabilities: np.ndarray) -> EtaProposal:
        """A new proposal that fits better, with new random numbers and usually `n` samples.

        Subjects that are hard to sample get more. `probabilities` are those of the subpopulations.
        """
        hardness = np.sqrt(np.nan_to_num((probabilities * self.misfits).sum(axis=1)) + 1e-3)
        shares = np.clip(hardness / hardness.mean(), 0.5, _MOST_EXTRA)
        sizes = np.maximum(n * 2 ** np.round(np.log2(shares)), _FEWEST).astype(int)
        seed, count = self.proposal.seed
        return EtaProposal(n, (seed, count + 1), sizes, self.shifts, self.stretches)


def integrate(solve: Solver, modes: SubjectEstimates, proposal: EtaProposal) -> Sampling:
    """Integrate each subject's likelihood over z, with samples around the EBEs in `modes`.

    The OFV is infinite where `modes` has none.
    """
    (*shape, q), has_mode = modes.points.shape, np.isfinite(modes.ofv)
    roots = _roots(np.where(has_mode[..., None, None], modes.covariances, np.eye(q)))
    centres = modes.points + (roots @ proposal.shifts[..., None])[..., 0]
    centres, roots = np.where(has_mode[..., None], centres, np.nan), roots @ proposal.stretches
    reach = (modes.points**2).sum(axis=-1) + q + _UNLIKELY
    masks = np.random.default_rng(proposal.seed).integers(
        2**_BITS, size=(shape[0], 1, _BLOCKS, 1, q + 2)
    )
    order, parts = [], []
    with np.errstate(all="ignore"):
        for some, n in _batches(proposal.sizes, shape[1]):
            nodes, rule = _nodes(n, masks[some])
            z = centres[some, :, None] + nodes @ roots[some].swapaxes(-1, -2)
            squares = _squares(z)
            z[squares > reach[some, :, None], 0] = np.nan
            deviances, gradients = solve(some, z)
            logs = np.nan_to_num((_squares(nodes) - deviances - squares) / 2, nan=-np.inf)
            order.append(some)
            parts.append(_summary(logs, rule, nodes, gradients, centres[some], roots[some]))
    back = np.argsort(np.concatenate(order))
    found = Sampling(proposal, *(np.concatenate(each)[back] for each in zip(*parts, strict=True)))
    shifts = proposal.shifts + (proposal.stretches @ found.shifts[..., None])[..., 0]
    return replace(found, shifts=shifts, stretches=proposal.stretches @ found.stretches)


def _roots(covariances: np.ndarray) -> np.ndarray:
    """The Cholesky factors of `covariances`, narrowed where the curvature nearly vanishes."""
    if (is_wide := (np.einsum("...ii->...i", covariances) > _WIDEST).any(axis=-1)).any():
        variances, axes = np.linalg.eigh(covariances[is_wide])
        covariances[is_wide] = axes * variances.clip(max=_WIDEST)[:, None] @ axes.swapaxes(1, 2)
    # The small addition is for rounding errors, where the data fix a combination of the ETAs.
    return np.linalg.cholesky(covariances * (1 + 1e-10 * np.eye(covariances.shape[-1])))


def _batches(sizes: np.ndarray, n_subpopulations: int) -> Iterator[tuple[np.ndarray, int]]:
    """Yield groups of subjects that have the same number of samples, with that number."""
    for n in map(int, np.unique(sizes)):
        subjects, step = np.flatnonzero(sizes == n), max(_AT_ONCE // (n * n_subpopulations), 1)
        for first in range(0, len(subjects), step):
            yield subjects[first : first + step], n


@lru_cache(maxsize=32)
def _sobol(n: int, dimensions: int) -> np.ndarray:
    """The first `n` points of a scrambled Sobol sequence, as whole numbers of `_BITS` bits."""
    from scipy.stats import qmc

    return (qmc.Sobol(dimensions, bits=_BITS, seed=0).random(n) * 2**_BITS).astype(np.int64)


def _nodes(n: int, masks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A rule for integrals over the standard normal distribution: `n` nodes and log weights.

    The nodes have a t distribution. `masks` randomise each block of each subject. The shapes are
    (subjects, 1, n, q) and (subjects, 1, n).
    """
    from scipy.special import ndtri

    q = masks.shape[-1] - 2
    uniform = ((_sobol(n // (2 * _BLOCKS), q + 2) ^ masks) + 0.5) / 2**_BITS
    chi_square = -2 * np.log(uniform[..., -1:] * uniform[..., -2:-1])
    half = ndtri(uniform[..., :q]) * np.sqrt(_DF / chi_square)
    nodes = np.concatenate([half, -half], axis=-2).reshape(len(masks), 1, n, q)
    squares = _squares(nodes)
    return nodes, (_DF + q) / 2 * np.log1p(squares / _DF) - squares / 2


def _summary(
    logs: np.ndarray,
    rule: np.ndarray,
    nodes: np.ndarray,
    gradients: np.ndarray,
    centres: np.ndarray,
    roots: np.ndarray,
) -> tuple[np.ndarray, ...]:
    """The arrays of `Sampling` for one batch, with the adaptation in the units of the `nodes`.

    `logs` is the log of the ratio of the integrand to the normal density at each node, and `rule`
    the log of its weight. A sample is its subject's centre plus its root times the node.
    """
    n, q = nodes.shape[-2:]
    logs = logs + rule
    rule = np.exp(rule)
    total = rule.sum(axis=-1, keepdims=True)
    rule = rule / total
    highest = logs.max(axis=-1, keepdims=True)
    is_lost = ~(highest > -1e300)
    weights = np.where(is_lost, rule, np.exp(logs - highest))
    mass = weights.sum(axis=-1, keepdims=True)
    weights /= mass
    ofv = np.where(is_lost, np.inf, -2 * (highest + np.log(mass / total)))[..., 0]
    ofv -= 2 * np.log(np.einsum("...ii->...i", roots)).sum(axis=-1)

    gaps = weights - rule
    by_block = gaps.reshape(*gaps.shape[:-1], _BLOCKS, -1).sum(axis=-1)
    errors = 2 * np.sqrt(_squares(by_block) * _BLOCKS / (_BLOCKS - 1))

    weighted = (weights[..., None] * nodes).swapaxes(-1, -2)
    mean, second = weighted.sum(axis=-1), weighted @ nodes
    # Measured against the rule's own second moments, a normal distribution needs no adaptation.
    whitener = np.linalg.inv(np.linalg.cholesky((rule[..., None] * nodes).swapaxes(-1, -2) @ nodes))
    spread = whitener @ (second - _outer(mean, mean)) @ whitener.swapaxes(-1, -2)
    trust = 1 / (1 + (2 * q + 4) * _squares(weights))[..., None]
    stretches = np.linalg.cholesky(np.eye(q) + trust[..., None] * (spread - np.eye(q)))
    found = (ofv, errors, n * _squares(gaps), trust * mean, stretches)
    if not gradients.shape[-1]:
        return (*found, centres, np.zeros_like(roots), np.zeros((*ofv.shape, 0)))
    centres = np.nan_to_num(centres)
    # Half the gradient of the penalised deviance by the node. Its conditional mean is 0, and that
    # of its product with the node is the identity.
    slopes = (gradients[..., :q] / 2 + centres[..., None, :]) @ roots
    slopes += nodes @ (roots.swapaxes(-1, -2) @ roots)
    excess = weighted @ slopes - np.eye(q)
    mean -= (weights[..., None, :] @ slopes)[..., 0, :]
    second -= (excess + excess.swapaxes(-1, -2)) / 2
    known = np.eye(q) - roots.swapaxes(-1, -2) @ roots  # the data's share of the precision
    square = np.einsum("...ki,...ki->...k", nodes @ known, slopes)
    square -= np.einsum("...ii->...", known)[..., None]
    controls = np.concatenate([slopes, square[..., None]], axis=-1)
    return (
        *found,
        centres + (roots @ mean[..., None])[..., 0],
        roots @ (second - _outer(mean, mean)) @ roots.swapaxes(-1, -2),
        _controlled_mean(gradients, controls, weights),
    )


def _controlled_mean(values: np.ndarray, controls: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted mean of `values`, less what regression ascribes to `controls` of mean 0."""
    offsets = weights[..., None, :] @ controls
    centred = controls - offsets
    weighted = (weights[..., None] * centred).swapaxes(-1, -2)
    normal = weighted @ centred
    normal += (1e-9 * normal + 1e-12) * np.eye(controls.shape[-1])
    corrections = np.linalg.solve(normal, offsets.swapaxes(-1, -2)).swapaxes(-1, -2) @ weighted
    return ((weights[..., None, :] - corrections) @ values)[..., 0, :]


def _squares(vectors: np.ndarray) -> np.ndarray:
    return np.einsum("...i,...i->...", vectors, vectors)


def _outer(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return left[..., :, None] * right[..., None, :]
