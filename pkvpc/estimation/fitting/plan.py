"""Reading a problem's simulation, estimation and covariance steps."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from pkvpc.errors import SettingsError, UnsupportedError, suggest
from pkvpc.estimation.fitting.spelling import check_spelling
from pkvpc.nonmem.control import ControlStream, Option, Problem, Record, expand, last_option
from pkvpc.nonmem.editing import Edits
from pkvpc.nonmem.estimation import (
    CLASSICAL,
    EM_METHODS,
    LIKELIHOODS,
    WITH_VALUE,
    estimation_options,
    exact_option,
    samples_asked,
    skips_prior,
    switched_on,
    whole_number,
)

METHODS = {
    "fo": "METHOD=0 POSTHOC",
    "foce": "METHOD=1",
    "focei": "METHOD=1 INTERACTION",
    "laplace": "METHOD=1 LAPLACIAN",
    "laplacei": "METHOD=1 LAPLACIAN INTERACTION",
    **{name.lower(): f"METHOD={name} INTERACTION" for name in EM_METHODS},
}
MAX_EVALUATIONS = 9999

_MAX_RESTARTS = 100
_MAX_SAMPLES = 2**16
_COUNTS = ("SUBPROBLEMS", "SUBPROBS", "NSUBPROBLEMS", "NSUBPROBS")
_UNSUPPORTED = (
    *("NONPARAMETRIC", "DESIGN", "CHAIN", "SUPER", "ANNEAL", "ETAS", "PHIS", "OMIT", "RCOV"),
    "RCOVI",
)
_OWN_METHOD = f"Choose a method with --method ({', '.join(METHODS)}), or run NONMEM with --nonmem."
_MARK = "; set by pkvpc"
_REMOVE = "Remove it, or run NONMEM with --nonmem."


@dataclass(frozen=True)
class StepRequest:
    """The settings of one ``$ESTIMATION`` record."""

    #: The record's position among the problem's ``$ESTIMATION`` records, from 0.
    position: int
    #: MAXEVAL. With 0, as for EONLY=1, the OFV is only evaluated at the initial estimates.
    max_evaluations: int
    #: Those of THETA, OMEGA and SIGMA whose boundary test can prevent the covariance step.
    tested: frozenset[str]
    #: MCETA: the number of extra starting points in the first search for the EBEs.
    restarts: int
    #: ISAMPLE: importance sampling may take this many samples of a subject for the final OFV.
    samples: int = 0


@dataclass(frozen=True)
class CovarianceStep:
    """The settings of ``$COVARIANCE``: MATRIX and UNCONDITIONAL."""

    matrix: Literal["sandwich", "R", "S"] = "sandwich"
    unconditional: bool = False


@dataclass(frozen=True)
class SimulationStep:
    """The settings of ``$SIMULATION``: the seed, and the number `n` of subproblems."""

    seed: int
    n: int
    #: Whether to simulate from the final estimates of the problem that ``$MSFI`` names.
    from_final: bool


@dataclass(frozen=True)
class FitPlan:
    """The steps that one problem requests, in the order in which they run."""

    simulation: SimulationStep | None
    steps: tuple[StepRequest, ...]
    covariance: CovarianceStep | None


def read_plan(problem: Problem) -> FitPlan:
    """Read the steps that a problem requests. Raises UnsupportedError for any that pkvpc lacks."""
    problem.require_whole()
    if (level := problem.first("LEVEL")) and problem.first("ESTIMATION"):
        raise _refusal("nested random effects ($LEVEL)", level, "Run NONMEM with --nonmem.")
    if unsupported := problem.first(*_UNSUPPORTED):
        raise _refusal(f"${unsupported.name}", unsupported, _REMOVE)
    for record in problem.all("TABLE"):
        if any(option.key.upper() == "FIXEDETAS" for option in record.options):
            raise _refusal("ETAs held in the population's predictions (FIXEDETAS)", record, _REMOVE)
    steps = tuple(_steps(problem))
    check_spelling(problem)
    has_covariance = steps and not _no_covariance(problem)
    return FitPlan(_simulation(problem), steps, _covariance(problem) if has_covariance else None)


def with_fit_options(
    control: ControlStream, method: str | None, covariance: bool | None
) -> ControlStream:
    """Edit a control stream to use the estimation `method`, and to run or skip the covariance step.

    An argument that is None leaves that aspect of the control stream as it is.
    """
    if method and method.lower() not in METHODS:
        raise SettingsError(f"There is no method `{method}`.", remedy=suggest(method, METHODS))
    edits = Edits(control)
    for problem in control.problems:
        estimations, end = problem.all("ESTIMATION"), problem.records[-1]
        estimates = bool(estimations or (method and not problem.first("SIMULATION")))
        is_changed = covariance is False or (covariance and not _covariance(problem))
        if is_changed:
            edits.comment_out(problem.all("COVARIANCE"))
        if covariance and not method and (switch := _no_covariance(problem)):
            edits.rename(switch, "1", "0")
        if method and estimations:
            new = _estimation_record(problem, method)
            edits.comment_out(estimations, f"{new} {_MARK}, in place of")
        elif method and estimates:
            edits.add(end, [f"{_estimation_record(problem, method)} {_MARK}"])
        if is_changed and covariance and estimates:
            edits.add(end, [f"$COVARIANCE {_MARK}"])
    return edits.control


def _estimation_record(problem: Problem, method: str) -> str:
    """The text of a ``$ESTIMATION`` record for `method`, to replace the problem's records.

    It keeps their LIKELIHOOD or -2LL option, their MSFO file and NOPRIOR.
    """
    options = estimation_options(problem)
    words = ["$ESTIMATION", METHODS[method.lower()], f"MAXEVAL={MAX_EVALUATIONS}"]
    if kind := last_option(options, *LIKELIHOODS, "PREDICTION"):
        words.append(kind.key)
    if (saved := last_option(options, "MSFOUTFILE")) and saved.value:
        words.append(f'MSFO="{saved.value}"')
    if skips_prior(problem):
        words.append("NOPRIOR=1")
    return " ".join(words)


def _steps(problem: Problem) -> Iterator[StepRequest]:
    for position, record in enumerate(problem.all("ESTIMATION")):
        if record.option("OMITTED"):
            continue
        options = estimation_options(problem, position)
        method = last_option(options, "METHOD")
        name = expand(method.value or "", [*CLASSICAL, *EM_METHODS]) if method else "0"
        if method and not name:
            raise _refusal(f"METHOD={(method.value or '').upper()}", record, _OWN_METHOD)
        if (given := last_option(options, "FNLETA")) and given.value == "2":
            raise _refusal("ETAs from elsewhere in place of a search (FNLETA=2)", record, _REMOVE)
        limit = whole_number(record, last_option(options, "MAXEVALS"), MAX_EVALUATIONS)
        samples = min(samples_asked(problem, position), _MAX_SAMPLES) if name in EM_METHODS else 0
        if name in EM_METHODS:
            limit = MAX_EVALUATIONS if _iterates(record, options, name) else 0
        tested = (kind for kind in ("THETA", "OMEGA", "SIGMA") if _is_tested(kind, options))
        restarts = whole_number(record, last_option(options, "MCETA"), 0)
        yield StepRequest(position, limit, frozenset(tested), min(restarts, _MAX_RESTARTS), samples)


def _iterates(record: Record, options: tuple[Option, ...], method: str) -> bool:
    """Whether a step by an EM `method` estimates: it has iterations, and no EONLY=1.

    AUTO sets the numbers of iterations that the record itself does not give.
    """
    own = options[len(options) - len(record.options_taking(*WITH_VALUE)) :]
    counted = own if whole_number(record, exact_option(own, "AUTO"), 0) else options
    names = ("NITER", "NBURN") if method == "SAEM" else ("NITER",)
    counts = [whole_number(record, last_option(counted, name), 1) for name in names]
    return any(counts) and not whole_number(record, last_option(options, "EONLY"), 0)


def _is_tested(kind: str, options: Iterable[Option]) -> bool:
    """Whether the boundary test is on for THETA, OMEGA or SIGMA, as it is by default."""
    names = (f"{kind}BOUNDTEST", f"{kind[0]}BOUNDTEST", f"{kind[0]}BT")
    said = [o.key.upper() for o in options if expand(o.key.upper().removeprefix("NO"), names)]
    return not (said and said[-1].startswith("NO"))


def _no_covariance(problem: Problem) -> Option | None:
    """Return the last step's option NOCOV=1, which skips the covariance step, or else None.

    It must be spelt NOCO or NOCOV, since a shorter form could mean NOCENTERING.
    """
    given = [o for o in estimation_options(problem) if o.key.upper() in ("NOCO", "NOCOV")]
    return given[-1] if given and given[-1].value == "1" else None


def _covariance(problem: Problem) -> CovarianceStep | None:
    record, options = problem.first("COVARIANCE"), problem.options("COVARIANCE", "MATRIX")
    if record is None or last_option(options, "OMITTED", "NOFCOV"):
        return None
    if (sir := last_option(options, "SIRSAMPLE")) and sir.value not in ("0", "-1"):
        raise _refusal("importance resampling (SIRSAMPLE)", record, _REMOVE)
    unconditional = last_option(options, "UNCONDITIONAL") is not None
    given = last_option(options, "MATRIX")
    match given and (given.value or "").upper():
        case None:
            return CovarianceStep("sandwich", unconditional)
        case "R" | "S" as matrix:
            return CovarianceStep(matrix, unconditional)
    raise record.error("MATRIX is neither R nor S.", remedy="Leave it out for the sandwich.")


def _simulation(problem: Problem) -> SimulationStep | None:
    record = problem.first("SIMULATION")
    options = problem.options("SIMULATION", "TRUE", "CLOCKSEED", *_COUNTS)
    if record is None or last_option(options, "OMITTED"):
        return None
    true = (given.value or "").upper() if (given := last_option(options, "TRUE")) else "INITIAL"
    for what, is_used in {
        "BOOTSTRAP in $SIMULATION": last_option(options, "BOOTSTRAP"),
        "CLOCKSEED": switched_on(options, "CLOCKSEED"),
        "TRUE=PRIOR": true.startswith("PRI"),
        "nonparametric ETAs": re.search(r"(?i)\bNONP", record.code),
    }.items():
        if is_used:
            raise _refusal(what, record, _REMOVE)
    seed = re.search(r"\(\s*(-?\d{1,18})", record.code)
    if not seed:
        raise record.error("$SIMULATION has no seed.", remedy="Write one, as in (12345).")
    n = whole_number(record, last_option(options, *_COUNTS), 1) or 1
    # A seed of -1 continues the previous problem's stream, so it must not repeat those numbers.
    chosen_seed = int(seed[1]) if int(seed[1]) >= 0 else -problem.number
    return SimulationStep(chosen_seed, n, from_final=true.startswith("FIN") or n > 1)


def _refusal(what: str, record: Record, remedy: str) -> UnsupportedError:
    return UnsupportedError(
        f"pkvpc fit does not implement {what}.", remedy=remedy, file=record.file, line=record.line
    )
