"""Write a listing in NONMEM's layout, so that other tools can read it, marked as pkvpc's."""

import textwrap
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count

from pkvpc.nonmem.listing.numbers import DOTS
from pkvpc.nonmem.listing.preamble import PKVPC_BANNER
from pkvpc.nonmem.listing.results import in_listing_order
from pkvpc.nonmem.written.values import WrittenProblem, WrittenStep, indices
from pkvpc.version import __version__

_STATISTICS = {
    "etabar": "ETABAR:",
    "etabar_se": "SE:",
    "n": "N:",
    "etabar_p": "P VAL.:",
    "shrinkage_sd": "ETASHRINKSD(%)",
    "shrinkage_var": "ETASHRINKVR(%)",
    "ebv_shrinkage_sd": "EBVSHRINKSD(%)",
    "ebv_shrinkage_var": "EBVSHRINKVR(%)",
    "eps_shrinkage_sd": "EPSSHRINKSD(%)",
    "eps_shrinkage_var": "EPSSHRINKVR(%)",
}
_EFFECTS = {"OMEGA": ("ETA", "ETAS"), "SIGMA": ("EPS", "EPSILONS")}
_PER_LINE = 10


def listing_text(control_text: str, problems: Sequence[WrittenProblem], seconds: float) -> str:
    """Return the text of a fit's listing, including its copy of the control stream."""
    lines = [
        f"Made by pkvpc {__version__}. NONMEM had no part in these results.",
        control_text.rstrip(),
        "",
        f"{PKVPC_BANNER} VERSION {__version__}",
    ]
    numbers = count(1)
    for problem in problems:
        lines += _heading(problem)
        subproblem = 0
        for step in problem.steps:
            if step.subproblem != subproblem:
                subproblem = step.subproblem
                lines += ["1", f" PROBLEM NO.: {step.problem:9d}  SUBPROBLEM NO.: {subproblem:9d}"]
            lines += [
                *_search(step, next(numbers)),
                *(_results(step) if step.has_estimates else ()),
            ]
    lines += ["1", f" #CPUT: Total CPU Time in Seconds, {seconds:12.3f}"]
    return "\n".join([*lines, "Stop Time:", time.asctime(), ""])


def _heading(problem: WrittenProblem) -> Iterator[str]:
    yield from ("", f" PROBLEM NO.: {problem.number:9d}")
    for label, value in {
        "NO. OF DATA RECS IN DATA SET": problem.n_records,
        "TOT. NO. OF OBS RECS": problem.n_observations,
        "TOT. NO. OF INDIVIDUALS": problem.n_subjects,
        "SIMULATION STEP OMITTED": "NO" if problem.n_subproblems else "YES",
        "NUMBER OF SUBPROBLEMS": problem.n_subproblems or 1,
        "COVARIANCE STEP OMITTED": "NO" if problem.covariance_requested else "YES",
    }.items():
        yield f" {label + ':':<30}{value:>9}"
    for note in problem.notes:
        yield from _message(f"NOTE: {note}")


def _search(step: WrittenStep, number: int) -> Iterator[str]:
    yield from ("1", f" #TBLN: {number:6d}", f" #METH: {step.title}", "")
    if step.is_em:
        yield " MONITORING OF SEARCH (NEGATIVE ITERATIONS ARE BY FOCE OR LAPLACE):"
        yield from (
            f" iteration {i:12d} OBJ= {ofv:.15G}" for i, ofv in step.iterations["OBJ"].items()
        )
    elif not step.evaluation:
        names = in_listing_order(step.estimated)
        values, gradients = step.iterations[names].to_numpy(), step.gradients[names].to_numpy()
        yield " MONITORING OF SEARCH (GRADIENTS ARE BY THE PARAMETERS AS PRINTED):"
        for i, ofv in enumerate(step.iterations["OBJ"]):
            yield from ("", f"0ITERATION NO.: {i:4d}    OBJECTIVE VALUE:   {ofv:.15G}")
            yield from _vector("NPARAMETR:", values[i])
            yield from _vector("GRADIENT:", gradients[i])
    yield from ("", " #TERM:")
    for message in step.messages:
        yield from _message(message)
    yield ""
    if not step.has_estimates:
        yield from (" #TERE:", f" Elapsed estimation  time in seconds: {step.seconds:8.2f}")
        return
    if step.statistics:
        yield " ETABAR IS THE MEAN OF THE ETA ESTIMATES, AND P VAL. TESTS WHETHER IT IS 0."
    for name, label in _STATISTICS.items():
        yield from _vector(label, step.statistics.get(name, ()), "12.0f" if name == "n" else "")
    yield ""
    yield f" OBJECTIVE FUNCTION VALUE WITHOUT CONSTANT:    {step.ofv - step.constant:.17G}"
    verb = "CONTAINS" if step.constant else "DOES NOT CONTAIN"
    yield f" REPORTED OBJECTIVE FUNCTION {verb} CONSTANT"
    yield from ("", " #TERE:", f" Elapsed estimation  time in seconds: {step.seconds:8.2f}")
    for message in step.covariance_messages:
        yield from _message(message)
    if step.covariance_seconds is not None:
        yield f" Elapsed covariance  time in seconds: {step.covariance_seconds:8.2f}"


def _results(step: WrittenStep) -> Iterator[str]:
    sd_corr, sd_corr_errors = step.sd_corr
    yield from _title(step, "MINIMUM VALUE OF OBJECTIVE FUNCTION")
    yield f" #OBJV:{'*' * 44} {step.ofv:12.3f}       {'*' * 50}"
    yield from _title(step, "FINAL PARAMETER ESTIMATE")
    yield from _parameters(list(step.estimates), step.estimates, sd_corr)
    if step.covariance is None:
        return
    yield from _title(step, "STANDARD ERROR OF ESTIMATE")
    yield from _parameters(list(step.estimates), step.errors, sd_corr_errors)
    yield from _title(step, "CORRELATION MATRIX OF ESTIMATE")
    names = in_listing_order(step.errors)
    matrix = step.correlation.loc[names, names].to_numpy()
    rows = [[*matrix[i, :i], step.errors[name]] for i, name in enumerate(names)]
    yield from _triangle(list(map(_label, names)), rows)
    yield from _title(step, "EIGENVALUES OF COR MATRIX OF ESTIMATE")
    yield from _row(map(str, range(1, len(names) + 1)))
    yield from _row(map(_rounded, step.eigenvalues))


def _parameters(
    names: list[str], values: Mapping[str, float], sd_corr: Mapping[str, float]
) -> Iterator[str]:
    if thetas := [name for name in names if name.startswith("THETA")]:
        yield from ("", " THETA - VECTOR OF FIXED EFFECTS PARAMETERS   *********", "")
        yield from _row(map(_label, thetas))
        yield from _row(_rounded(values.get(name)) for name in thetas)
    for form, given in (("COV", values), ("CORR", sd_corr)):
        for kind, (effect, plural) in _EFFECTS.items():
            size = max((indices(name)[0] for name in names if name.startswith(kind)), default=0)
            if numbers := range(1, size + 1):
                yield from ("", f" {kind} - {form} MATRIX FOR RANDOM EFFECTS - {plural}  ****", "")
                rows = [[given.get(f"{kind}({i},{j})") for j in numbers[:i]] for i in numbers]
                yield from _triangle([f"{effect}{n}" for n in numbers], rows)


def _triangle(labels: list[str], rows: Sequence[Sequence[float | None]]) -> Iterator[str]:
    yield from _row(labels)
    for label, row in zip(labels, rows, strict=True):
        yield from ("", f" {label}", *_row(map(_rounded, row), start="+"))


def _title(step: WrittenStep, title: str) -> Iterator[str]:
    yield from ("1", " " + "*" * 120)
    for text in (f"{step.title.upper()}, BY PKVPC", title):
        yield f" {'*' * 20} {text:^78} {'*' * 20}"
    yield from (" " + "*" * 120, "")


def _message(text: str) -> Iterator[str]:
    """Wrap a message into lines, the first with the printer control character ``0``."""
    lines = (part for line in text.split("\n") for part in textwrap.wrap(line, 118))
    return (("0" if i == 0 else " ") + line for i, line in enumerate(lines))


def _vector(label: str, values: Iterable[float], form: str = "") -> Iterator[str]:
    cells = [format(value, form or "12.4E").replace("NAN", "NaN") for value in values]
    return _row(cells, start=f" {label:<14}", width=12)


def _row(cells: Iterable[str], *, start: str = "", width: int = 10) -> Iterator[str]:
    padded, indent = [f" {cell.strip():>{width - 1}}" for cell in cells], max(len(start), 7)
    for first in range(0, len(padded), _PER_LINE):
        yield f"{'' if first else start:<{indent}}{''.join(padded[first : first + _PER_LINE])}"


def _rounded(value: float | None) -> str:
    return DOTS if value is None else f"{value:.2E}"


def _label(name: str) -> str:
    """Return a parameter's label in a listing: ``TH 1`` for THETA1, ``OM12`` for OMEGA(2,1)."""
    numbers = indices(name)[::-1]
    if name.startswith("THETA"):
        return f"TH{numbers[0]:2d}"
    digits = len(str(max(numbers)))
    return ("OM" if name[0] == "O" else "SG") + "".join(f"{n:0{digits}d}" for n in numbers)
