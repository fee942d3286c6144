"""Read ``$PRIOR NWPRI``: a normal prior on THETAs, and inverse-Wishart priors on variances.

The values are in ``$THETAP``, ``$THETAPV``, ``$OMEGAP``, ``$OMEGAPD``, ``$SIGMAP`` and
``$SIGMAPD``, or else follow the model's own in ``$THETA``, ``$OMEGA`` and ``$SIGMA``. There, the
THETAs go on with the means, the degrees of freedom for OMEGA, and those for SIGMA. OMEGA goes on
with the means' covariance matrix and then its own prior, and SIGMA with its prior.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from pkvpc.errors import InputError, UnsupportedError
from pkvpc.nonmem.control import Problem, Record
from pkvpc.nonmem.estimation import estimation_options, exact_option
from pkvpc.nonmem.parameters import prior_count, read_parameters
from pkvpc.nonmem.parameters.matrices import read_matrix
from pkvpc.nonmem.parameters.thetas import read_thetas
from pkvpc.nonmem.parameters.values import Declared
from pkvpc.nonmem.structure import has_prior

_REMEDY = "Write NOPRIOR=1 in $ESTIMATION to do without the prior, or fit the model with NONMEM."
#: Options of ``$ESTIMATION``, or records, that give a prior another form, unless they are 0.
_OTHER_FORMS = {
    "THETA": ("TTDF",),
    "OMEGA": ("OLKJDF", "WISHTYPE"),
    "SIGMA": ("SLKJDF", "WISHTYPE"),
}
_MOST = 1000  # the rows of a prior's matrix


@dataclass(frozen=True, eq=False)
class VariancePrior:
    """The inverse-Wishart prior of one block of OMEGA or SIGMA (`kind`), from row `first` on.

    `mode` is the block's likeliest value, and `df` the degrees of freedom.
    """

    kind: str
    first: int
    mode: np.ndarray
    df: float

    def names(self) -> Iterator[tuple[str, int, int]]:
        """Yield the name of each element of the lower triangle, with its place in `mode`."""
        for i in range(len(self.mode)):
            for j in range(i + 1):
                yield f"{self.kind}({self.first + i},{self.first + j})", i, j


@dataclass(frozen=True, eq=False)
class Prior:
    """The priors of a problem. `means` and their `covariance` are those of the first THETAs."""

    means: np.ndarray
    covariance: np.ndarray
    variances: tuple[VariancePrior, ...]


def read_prior(problem: Problem, step: int | None = None) -> Prior | None:
    """Read the prior of a problem; None if it has none.

    Raises UnsupportedError for a prior of another form than NWPRI's, including one that the options
    of the ``$ESTIMATION`` record at position `step` give another form.
    """
    if not has_prior(problem):
        return None
    record = _checked_record(problem)
    own = read_parameters(problem)
    thetas = read_thetas(problem.all("THETA"))[len(own.thetas) :]
    omegas = read_matrix(problem.all("OMEGA"))[len(own.omegas) :]
    sigmas = read_matrix(problem.all("SIGMA"))[len(own.sigmas) :]

    means = read_thetas(problem.all("THETAP")) or _take(thetas, prior_count(problem, "NTHP"))
    spread = read_matrix(problem.all("THETAPV")) or _take(omegas, len(means))
    covariance = _matrix(spread, record, "covariance matrix of the THETAs")
    if not len(covariance) == len(means) <= len(own.thetas):
        raise _mismatch(
            record,
            f"The prior has {len(means)} means and {len(covariance)} variances, for a model with "
            f"{len(own.thetas)} THETAs.",
        )
    variances = list[VariancePrior]()
    for kind, count, rest, elements in (
        ("OMEGA", "NETP", omegas, own.omegas),
        ("SIGMA", "NEPP", sigmas, own.sigmas),
    ):
        given = read_matrix(problem.all(f"{kind}P")) or _take(rest, prior_count(problem, count))
        new = (each for each in given if not each.same_as)
        blocks = [list(block) for _, block in groupby(new, lambda each: each.block)]
        dfs = _values(read_thetas(problem.all(f"{kind}PD")) or _take(thetas, len(blocks)))
        if len(dfs) != len(blocks) or not (dfs > 0).all():
            raise _mismatch(
                record,
                f"The prior of {kind} has {len(blocks)} blocks, and needs one positive number of "
                "degrees of freedom for each.",
            )
        if _rows(given) > _rows(elements):
            raise _mismatch(record, f"The prior of {kind} has more rows than {kind} itself.")
        absent = {each.index for each in elements if each.fixed and each.initial == 0}
        for block, df in zip(blocks, dfs, strict=True):
            first = block[0].block - given[0].block + 1
            if (first, first) not in absent:  # a variance that is fixed at 0 may have a prior of 0
                variances.append(
                    VariancePrior(kind, first, _matrix(block, record, kind), float(df))
                )
    if thetas or omegas or sigmas or not (means or variances):
        raise _mismatch(record, "The values given for the prior are not those that $PRIOR counts.")
    prior = Prior(_values(means), covariance, tuple(variances))
    if step is not None and (option := other_form(problem, step, prior)):
        raise _refusal(f"a prior with {option}", record)
    return prior


def _checked_record(problem: Problem) -> Record:
    """The ``$PRIOR`` record, if it asks for one NWPRI prior that always applies."""
    record = problem.first("PRIOR")
    if record is None:
        raise _refusal("a prior from a Fortran routine", problem.records[0])
    if not re.search(r"(?i)\bNWPRI\b", record.code):
        raise _refusal("a prior other than NWPRI", record)
    if "(" in record.code or len(problem.all("PRIOR")) > 1:
        raise _refusal("a prior that applies to some problems or tasks only", record)
    if prior_count(problem, "NPEXP") > 1:
        raise _refusal("priors from several experiments (NPEXP)", record)
    if transform := problem.first("THETAI", "THETAR"):
        raise _refusal(f"a prior together with ${transform.name}", transform)
    return record


def other_form(problem: Problem, step: int, prior: Prior) -> str:
    """The option or record, such as OLKJDF, that changes the `prior` in a step; "" if none does."""
    kinds = {each.kind for each in prior.variances} | ({"THETA"} if len(prior.means) else set())
    options = estimation_options(problem, step)
    for name in (name for kind in sorted(kinds) for name in _OTHER_FORMS[kind]):
        option = exact_option(options, name)
        if problem.first(name) or (option and (option.value or "").strip("0.")):
            return name
    return ""


def _take(values: list[Declared], n_rows: int) -> list[Declared]:
    """Remove from `values` the first `n_rows` THETAs, or rows of a matrix, and return them."""
    taken = [each for each in values if each.index[0] < values[0].index[0] + n_rows]
    del values[: len(taken)]
    return taken


def _rows(elements: Sequence[Declared]) -> int:
    return elements[-1].index[0] - elements[0].index[0] + 1 if elements else 0


def _values(thetas: Sequence[Declared]) -> np.ndarray:
    return np.array([each.initial for each in thetas], dtype=float)


def _matrix(elements: Sequence[Declared], record: Record, what: str) -> np.ndarray:
    """The symmetric matrix that `elements` make up, which must be positive definite."""
    if (size := _rows(elements)) > _MOST:
        raise _mismatch(record, f"The prior's {what} has more than {_MOST:,} rows.")
    matrix = np.zeros((size, size))
    for each in elements:
        i, j = (number - elements[0].index[0] for number in each.index)
        if j < 0:
            raise _mismatch(record, f"The prior's {what} starts within a block.")
        matrix[i, j] = matrix[j, i] = np.nan if each.initial is None else each.initial
    if not (np.isfinite(matrix).all() and (np.linalg.eigvalsh(matrix) > 0).all()):
        raise record.error(
            f"The prior's {what} is not positive definite.",
            remedy="Give it variances above 0, and covariances that these allow.",
            line=elements[0].line,
        )
    return matrix


def _mismatch(record: Record, cause: str) -> InputError:
    return record.error(cause, remedy="Check the prior's records, and the counts in $PRIOR.")


def _refusal(what: str, record: Record) -> UnsupportedError:
    cause = f"pkvpc does not implement {what}."
    return UnsupportedError(cause, remedy=_REMEDY, file=record.file, line=record.line)
