"""The results of a fit that are written to NONMEM's formats. Parameters have ``.ext`` names."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from pkvpc.nonmem.listing.values import EtaStatistics

_METHODS = {
    "FO": "First Order",
    "FOI": "First Order with Interaction",
    "FOCE": "First Order Conditional Estimation",
    "FOCEI": "First Order Conditional Estimation with Interaction",
    "LAPLACE": "Laplacian Conditional Estimation",
    "LAPLACEI": "Laplacian Conditional Estimation with Interaction",
}
_EM_METHODS = {
    "ITS": "Iterative Two Stage",
    "IMP": "Importance Sampling",
    "IMPMAP": "Importance Sampling assisted by MAP Estimation",
    # Unlike NONMEM's, this step has the marginal likelihood for its OFV.
    "SAEM": "Stochastic Approximation Expectation-Maximization (Marginal Likelihood)",
}
#: Starts the line of a termination message that gives the precision of a sampled OFV.
MONTE_CARLO_ERROR = "MONTE CARLO STANDARD ERROR OF THE OBJ. FUNC.:"


@dataclass(frozen=True, eq=False)
class WrittenStep:
    """The results of one estimation or evaluation step, ready to write in NONMEM's formats."""

    method: str  # such as FOCEI
    evaluation: bool
    problem: int
    subproblem: int
    #: Every THETA, and the whole lower triangles.
    estimates: Mapping[str, float]
    estimated: tuple[str, ...]
    ofv: float
    #: The part of `ofv` that ``LNTWOPI`` adds.
    constant: float
    #: A row per iteration: every parameter and OBJ, and the gradient by those `estimated`.
    #: The index of `iterations` has their numbers, which are negative during a burn-in.
    iterations: pd.DataFrame
    gradients: pd.DataFrame
    successful: bool
    #: A message has one line or more.
    messages: tuple[str, ...]
    #: A row per subject: ID, then ``ETA(i)``, ``ETC(i,j)`` and OBJ.
    individuals: pd.DataFrame
    #: For a mixture, a row per subject and subpopulation, with SUBJECT_NO, SUBPOP and PMIX too.
    mixture: pd.DataFrame | None
    statistics: EtaStatistics
    seconds: float
    #: The covariance matrix of the estimates, over the parameters that have a standard error.
    covariance: pd.DataFrame | None = None
    covariance_messages: tuple[str, ...] = ()
    covariance_seconds: float | None = None
    #: If False, only the iterations and the messages are written.
    has_estimates: bool = True

    @property
    def is_em(self) -> bool:
        return self.method in _EM_METHODS

    @property
    def title(self) -> str:
        name = (_METHODS | _EM_METHODS)[self.method]
        if self.evaluation and self.method in ("IMP", "IMPMAP"):
            return f"Objective Function Evaluation by {name}"
        return name + (" (Evaluation)" if self.evaluation else "")

    @cached_property
    def errors(self) -> dict[str, float]:
        """The standard errors of the estimates by name; empty without a covariance step."""
        if self.covariance is None:
            return {}
        return dict(zip(self.covariance.index, np.sqrt(np.diag(self.covariance)), strict=True))

    @cached_property
    def correlation(self) -> pd.DataFrame:
        """The correlations of the estimates."""
        assert self.covariance is not None
        errors = list(self.errors.values())
        return self.covariance / np.outer(errors, errors)

    @cached_property
    def eigenvalues(self) -> np.ndarray:
        return np.linalg.eigvalsh(self.correlation)

    @cached_property
    def sd_corr(self) -> tuple[dict[str, float], dict[str, float]]:
        """OMEGA and SIGMA as SDs and correlations, and their SEs by the delta method."""
        values, errors = {}, {}
        for name in self.estimates:
            if not name.startswith("THETA"):
                values[name], slopes = self._sd_corr(name)
                if self.covariance is not None and name in self.errors:
                    vector = np.array([slopes.get(other, 0.0) for other in self.errors])
                    errors[name] = math.sqrt(abs(vector @ self.covariance.to_numpy() @ vector))
        return values, errors

    def _sd_corr(self, name: str) -> tuple[float, dict[str, float]]:
        """Return one element as an SD or correlation, and its derivatives by the raw elements."""
        first, second = (f"{name[:5]}({n},{n})" for n in indices(name))
        size = math.sqrt(self.estimates[first] * self.estimates[second])
        if not size:
            return 0.0, {}
        if first == second:
            return math.sqrt(size), {name: 0.5 / math.sqrt(size)}
        r = self.estimates[name] / size
        return r, {name: 1 / size} | {n: -0.5 * r / self.estimates[n] for n in (first, second)}


@dataclass(frozen=True, eq=False)
class WrittenProblem:
    """The results of one ``$PROBLEM``, ready to write. `n_subproblems` is 0 unless it simulates."""

    number: int
    n_records: int
    n_observations: int
    n_subjects: int
    n_subproblems: int
    covariance_requested: bool
    notes: list[str] = field(default_factory=list)
    steps: list[WrittenStep] = field(default_factory=list)


def indices(name: str) -> tuple[int, ...]:
    """Return the subscripts in a parameter's ``.ext`` name.

    >>> indices("THETA12"), indices("OMEGA(2,1)")
    ((12,), (2, 1))
    """
    return tuple(map(int, re.findall(r"\d+", name)))
