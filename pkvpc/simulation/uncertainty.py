"""Draw sets of THETA, OMEGA and SIGMA that reflect the uncertainty of the estimates."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from pkvpc.engine.values import ParameterValues, lower_root
from pkvpc.errors import DataError
from pkvpc.evaluation.convergence import missing_precision
from pkvpc.evaluation.resampled_precision import main_precision
from pkvpc.formatting import counted
from pkvpc.run.engine import final_values
from pkvpc.run.run import Run

Source = Literal["auto", "samples", "covariance"]
_REMEDY = "`pkvpc bootstrap` or `pkvpc sir` gives the uncertainty."
_MOST_ROUNDS = 200
# An invalid block is shrunk toward its estimate by each of these factors until it is valid.
_KEPT = (*0.9 ** np.arange(1, 40), 0.0)


@dataclass(frozen=True, eq=False)
class ParameterDraws:
    """Sets of parameter values drawn from a posterior, bootstrap, SIR or covariance matrix.

    Attributes
    ----------
    frame
        One row per draw and one column per parameter, named and scaled as in a ``.ext`` file.
    origin
        A phrase for the report that names the source of the draws.
    redrawn
        A sentence on the draws replaced because a THETA was out of bounds, or empty.
    mended
        A sentence on the OMEGA or SIGMA blocks that had to be made positive definite, or empty.
    interval
        What an interval of the draws is called: "credible" from a posterior, else "confidence".
    """

    frame: pd.DataFrame
    origin: str
    redrawn: str
    mended: str
    interval: str = "confidence"

    @property
    def changes(self) -> str:
        """The sentences on what was done to keep the draws valid, joined."""
        return f"{self.redrawn} {self.mended}".strip()

    def __len__(self) -> int:
        return len(self.frame)

    @cached_property
    def sets(self) -> list[ParameterValues]:
        """The draws as parameter values for the engine."""
        thetas = self.frame.filter(like="THETA").to_numpy()
        matrices = (_matrices(self.frame, kind) for kind in ("OMEGA", "SIGMA"))
        return list(map(ParameterValues, thetas, *matrices))

    def at(self, number: int) -> ParameterValues:
        """Return the draw with this number, counted from 0. After the last, the draws repeat."""
        return self.sets[number % len(self)]


def parameter_draws(
    run: Run, *, n: int = 1000, seed: int = 1, source: Source = "auto"
) -> ParameterDraws:
    """Draw parameter sets from a run's posterior, bootstrap or SIR samples, or its covariances.

    THETAs respect their bounds, fixed values are kept, and every OMEGA and SIGMA is a valid
    covariance matrix. A `DataError` explains why if the run has no such source.

    Parameters
    ----------
    n
        The number of draws. There are fewer if the run has fewer samples.
    source
        ``samples`` or ``covariance`` insists on one source; ``auto`` prefers samples.
    """
    run.require_estimates()
    final, random = final_values(run), np.random.default_rng(seed)
    if source != "covariance" and (found := _samples(run)):
        samples, kind = found
        drawn, redrawn = samples.iloc[random.permutation(len(samples))[:n]], ""
        origin = counted(len(samples), kind)
        if n < len(samples):
            origin = f"{n:,} of the {origin}"
    elif source == "samples" or run.fit.covariance_matrix is None:
        raise _no_source(run, source)
    else:
        drawn, redrawn = _normal(run, run.fit.covariance_matrix, n, random)
        origin = f"{counted(n, 'draw')} from the covariance matrix of the estimates (seed {seed})"
    frame = pd.DataFrame(final.by_name(), index=range(len(drawn)))
    frame.update(drawn.reset_index(drop=True))
    moved = _make_valid(frame, "OMEGA", final.omega) | _make_valid(frame, "SIGMA", final.sigma)
    for name, each in run.declared.items():
        if each.same_as and name in frame:
            frame[name] = frame[each.same_as]
    mended = (
        f"In {counted(int(moved.sum()), 'draw')}, the covariance matrix of the random effects was "
        "not positive definite, and was shrunk towards its estimate."
    )
    interval = "credible" if run.fit.posterior else "confidence"
    return ParameterDraws(frame, origin, redrawn, mended if moved.any() else "", interval)


def _samples(run: Run) -> tuple[pd.DataFrame, str] | None:
    """The run's samples of parameter values, and the word for one; None if there are too few."""
    if run.fit.posterior:
        return run.fit.posterior.samples, "posterior sample"
    found = main_precision(run)
    if not (found and found.has_interval) or found.resamples.unbounded:
        return None
    kind = "SIR resample" if found.resamples.kind == "SIR" else "bootstrap replicate"
    return found.resamples.values.loc[found.draws.index], kind


def _no_source(run: Run, source: Source) -> DataError:
    causes = []
    if source != "samples":
        causes.append(missing_precision(run))
    if source != "covariance":
        causes.append("No bootstrap or SIR with enough samples lies beside the run.")
    return DataError(" ".join(causes), remedy=_REMEDY)


def _normal(
    run: Run, covariance: pd.DataFrame, n: int, random: np.random.Generator
) -> tuple[pd.DataFrame, str]:
    """Draw from a multivariate normal around the estimates, rejecting THETAs out of bounds.

    Return the draws, and a sentence on how many were rejected.
    """
    names = covariance.index
    mean = run.require_estimates().loc[names, "estimate"].to_numpy()
    root = lower_root(covariance.to_numpy(), "The covariance matrix of the estimates")
    thetas = {name: each for name, each in run.declared.items() if each.kind == "THETA"}
    lower = [thetas[name].lower if name in thetas else -np.inf for name in names]
    upper = [thetas[name].upper if name in thetas else np.inf for name in names]
    drawn, wanted, n_redrawn = np.empty((n, len(names))), np.arange(n), 0
    for _ in range(_MOST_ROUNDS):
        drawn[wanted] = mean + random.standard_normal((len(wanted), len(names))) @ root.T
        outside = (drawn <= lower) | (drawn >= upper)
        wanted = np.flatnonzero(outside.any(axis=1))
        n_redrawn += len(wanted)
        if not len(wanted):
            redrawn = f"{counted(n_redrawn, 'draw')} with a THETA out of bounds had to be replaced."
            return pd.DataFrame(drawn, columns=names), redrawn if n_redrawn else ""
    raise DataError(
        f"Nearly all draws from the covariance matrix are out of bounds, most often by "
        f"{names[outside.sum(axis=0).argmax()]}, so it does not describe the uncertainty.",
        remedy=_REMEDY,
    )


def _make_valid(frame: pd.DataFrame, kind: str, estimate: np.ndarray) -> np.ndarray:
    """Shrink each block that is not positive definite toward its `estimate`, in place.

    `kind` is OMEGA or SIGMA. The result marks the draws that were changed.
    """
    drawn, moved = _matrices(frame, kind), np.zeros(len(frame), dtype=bool)
    linked = np.linalg.matrix_power(drawn.any(axis=0), max(len(estimate), 1))
    for members in np.unique(linked[linked.any(axis=1)], axis=0):
        i, j = np.ix_(members, members)
        steps = drawn[:, i, j] - estimate[i, j]
        invalid = np.flatnonzero(steps.any(axis=(1, 2)))
        for kept in _KEPT:
            invalid = invalid[np.linalg.eigvalsh(drawn[invalid][:, i, j])[:, 0] <= 0]
            drawn[invalid[:, None, None], i, j] = estimate[i, j] + kept * steps[invalid]
            moved[invalid] = True
    frame[frame.filter(like=kind).columns] = drawn[:, *np.tril_indices(len(estimate))]
    return moved


def _matrices(frame: pd.DataFrame, kind: str) -> np.ndarray:
    """Build each draw's full OMEGA or SIGMA matrix from the lower triangle in `frame`."""
    triangles = frame.filter(like=kind).to_numpy()
    size = int(np.sqrt(2 * triangles.shape[1]))
    rows, columns = np.tril_indices(size)
    matrices = np.zeros((len(frame), size, size))
    matrices[:, rows, columns] = matrices[:, columns, rows] = triangles
    return matrices
