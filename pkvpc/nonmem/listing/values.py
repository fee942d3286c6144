"""The classes that hold a listing's contents. Parameters have their names from ``.ext``."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

Minimization = Literal["successful", "terminated", "none"]
Maker = Literal["NONMEM", "pkvpc"]
Covariance = Literal["ok", "failed", "none"]

#: ``closed``: NONMEM wrote its last line. ``killed``: it did not, but the script that ran it did.
#: ``open``: neither did, or results are still to come.
#: ``unknown``: NONMEM writes no such line before version 7.3, and nothing is seen to be missing.
Ending = Literal["closed", "killed", "open", "unknown"]

#: Per ETA: ``etabar``, ``etabar_se``, ``etabar_p``, ``shrinkage_sd``, ``shrinkage_var`` and
#: ``ebv_shrinkage_sd``. Per EPS: ``eps_shrinkage_sd`` and ``eps_shrinkage_var``. If printed.
EtaStatistics = Mapping[str, tuple[float, ...]]


@dataclass(frozen=True)
class EstimationMethod:
    """An estimation method: NONMEM's name for it, and a short code such as FOCEI or SAEM."""

    name: str
    code: str
    evaluation: bool

    @property
    def label(self) -> str:
        """The method's code, marked if the step only evaluates the OFV, as in ``IMP(eval)``."""
        return f"{self.code}(eval)" if self.evaluation else self.code

    @property
    def estimates(self) -> bool:
        """Whether the step estimates the population parameters."""
        return not self.evaluation and self.code not in ("CHAIN", "DESIGN")

    @property
    def samples(self) -> bool:
        """Whether the estimates and their errors are the means and SDs of MCMC samples."""
        return self.code in ("BAYES", "NUTS")

    @property
    def gives_likelihood(self) -> bool:
        """Whether the method's OFV is a -2 log likelihood that is a sum over the subjects."""
        if self.code == "SAEM":  # as a fit by pkvpc names its step
            return "MARGINAL LIKELIHOOD" in self.name.upper()
        return self.code not in ("BAYES", "NUTS", "DESIGN")

    @property
    def follows_gradient(self) -> bool:
        """Whether this is a classical method, rather than an EM or Bayesian one."""
        return self.code in ("FO", "FOCE", "FOCEI", "LAPLACE")


@dataclass(frozen=True)
class Iteration:
    """One printed iteration of an estimation. The vectors cover estimated parameters only."""

    number: int
    ofv: float
    parameters: tuple[float, ...] = ()
    gradient: tuple[float, ...] = ()


@dataclass(frozen=True)
class Parameters:
    """A printed set of THETAs, OMEGAs and SIGMAs, or of their standard errors.

    `sd_corr` is the standard-deviation and correlation form of OMEGA and SIGMA. `dotted` names the
    elements that NONMEM printed as dots, as it does for those that it did not estimate.
    """

    values: Mapping[str, float]
    sd_corr: Mapping[str, float] = field(default_factory=dict)
    dotted: frozenset[str] = frozenset()


@dataclass(frozen=True, eq=False)
class Step:
    """One estimation or evaluation step, with the covariance step that followed it."""

    method: EstimationMethod
    problem: int
    subproblem: int = 0
    #: The step's ``TABLE NO.`` in ``.ext`` and the like; None before NONMEM 7.2.
    table: int | None = None
    minimization: Minimization = "none"
    termination: str = ""
    #: Whether NONMEM aborted the step. Any final estimates printed after that are discarded.
    aborted: bool = False
    errors: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    significant_digits: float | None = None
    #: Without the constant N log(2π), which `printed_ofv` holds under ``LNTWOPI``.
    ofv: float | None = None
    printed_ofv: float | None = None
    nonparametric_ofv: float | None = None
    covariance: Covariance = "none"
    covariance_messages: tuple[str, ...] = ()
    estimates: Parameters | None = None
    standard_errors: Parameters | None = None
    #: The lower triangle, less its diagonal, for pairs of estimated parameters.
    correlations: Mapping[tuple[str, str], float] = field(default_factory=dict)
    eigenvalues: tuple[float, ...] = ()
    #: One entry, or one for each subpopulation of a mixture.
    eta_statistics: tuple[EtaStatistics, ...] = ()
    iterations: tuple[Iteration, ...] = ()
    seconds: float | None = None
    covariance_seconds: float | None = None
    #: Whether ``$COVARIANCE SIRSAMPLE`` went on to sample. No value here is from that sampling.
    followed_by_sir: bool = False
    #: Whether NBURN and NITER are both 0, so that the initial values were not changed.
    is_idle: bool = False

    @property
    def evaluation(self) -> bool:
        return self.method.evaluation


def without_sir(steps: Iterable[Step]) -> tuple[Step, ...]:
    """Drop the SIR rounds from `steps`, and set `followed_by_sir` on the step before them.

    NONMEM prints each round of SIR like a step, but its "objective function value" measures the fit
    of the proposal, and its "final estimates" are means of the samples.
    """
    kept: list[Step] = []
    for step in steps:
        if step.method.code != "SIR":
            kept.append(step)
        elif kept:
            kept[-1] = replace(kept[-1], followed_by_sir=True)
    return tuple(kept)


@dataclass(frozen=True)
class ListingProblem:
    """One ``$PROBLEM`` as the listing reports it. `n_subproblems` is the number requested."""

    number: int
    n_records: int | None
    n_observations: int | None
    n_subjects: int | None
    simulates: bool
    n_subproblems: int
    covariance_requested: bool
    steps: tuple[Step, ...]


@dataclass(frozen=True)
class Listing:
    """The parsed contents of a NONMEM listing, without the licence details."""

    file: Path
    made_by: Maker
    #: The program's version, such as ``7.5.1`` or ``VI.2.0``; empty if NONMEM never started.
    version: str
    control_text: str | None
    control_line: int
    problems: tuple[ListingProblem, ...]
    #: NM-TRAN's error messages and NONMEM's, verbatim.
    errors: tuple[str, ...]
    ending: Ending

    @property
    def steps(self) -> tuple[Step, ...]:
        return tuple(step for problem in self.problems for step in problem.steps)
