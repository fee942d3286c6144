"""Parse one estimation step of a listing: its iterations, termination and results."""

import math
import re

from pkvpc.nonmem.listing import messages
from pkvpc.nonmem.listing.methods import described_method, is_set, named_method
from pkvpc.nonmem.listing.numbers import labelled_vector, number, value_after, vector
from pkvpc.nonmem.listing.results import pages, read_correlations, read_parameters
from pkvpc.nonmem.listing.values import EtaStatistics, Iteration, Parameters, Step

_ITERATION = re.compile(
    r"\n(?:0ITERATION NO\.: *(\d{1,10}) +OBJECTIVE VALUE:| iteration +(-?\d{1,10}) +[A-Z]*OBJ=)"
    r" *(\S+)"
)
_OFV = r"\n(?: #OBJV:| )\*{44,50}(?= )"
# Before NONMEM 7.4 there is one shrinkage of each kind, on the standard-deviation scale.
_STATISTICS = {
    "etabar": "ETABAR:",
    "etabar_se": "SE:",
    "etabar_p": r"P VAL\.:",
    "shrinkage_sd": "ETAshrink|ETASHRINKSD",
    "shrinkage_var": "ETASHRINKVR",
    "ebv_shrinkage_sd": "EBVshrink|EBVSHRINKSD",
    "eps_shrinkage_sd": "EPSshrink|EPSSHRINKSD",
    "eps_shrinkage_var": "EPSSHRINKVR",
}


def read_step(text: str, *, header: str, problem: int, subproblem: int) -> Step:
    """Parse the `text` of one estimation step. `header` holds its problem's printed settings."""
    named = re.search(r"#METH: *(.*)", text)
    method = named_method(named[1]) if named else described_method(header + text)
    search = text.partition("\n " + "*" * 60)[0]
    results = pages(text)
    errors = messages.errors(text)
    termination = messages.termination(search) or "\n".join(_estimation_errors(search))
    covariance_messages = messages.covariance_messages(text)
    iterations = _iterations(search)

    kinds = _parameter_kinds(header)
    estimates = read_parameters(results.get("FINAL PARAMETER ESTIMATE", ""), expected=kinds)
    standard_errors = read_parameters(results.get("STANDARD ERROR OF ESTIMATE", ""), expected=kinds)
    aborted = _aborted(termination, estimates)
    printed_ofv = value_after(_OFV, text)
    with_constant = re.search("REPORTED OBJECTIVE FUNCTION (?!DOES NOT)", search)
    table = value_after("#TBLN:", search)
    covariance_due = (
        is_set("COVARIANCE STEP OMITTED", header, "NO")
        and not is_set("NOCOV SETTING (NOCOV)", search, "ON")
        and printed_ofv is not None
    )
    return Step(
        method=method,
        problem=problem,
        subproblem=subproblem,
        table=None if table is None else int(table),
        minimization=messages.minimization(termination) if method.estimates else "none",
        termination=termination,
        aborted=aborted,
        is_idle=all(is_set(f"({name})", text, r"0\b") for name in ("NBURN", "NITER")),
        errors=errors,
        warnings=messages.warnings("\n".join([termination, *covariance_messages]), iterations),
        significant_digits=value_after(r"DIGITS IN FINAL EST\.:", termination + "\n"),
        ofv=value_after("WITHOUT CONSTANT:", search) if with_constant else printed_ofv,
        printed_ofv=printed_ofv,
        nonparametric_ofv=value_after(
            r"OBJECTIVE FUNCTION +\*+\s+", results.get("NONPARAMETRIC ESTIMATE", "")
        ),
        covariance="ok" if standard_errors else "failed" if covariance_due else "none",
        covariance_messages=covariance_messages,
        estimates=None if aborted else estimates,
        standard_errors=standard_errors,
        correlations=read_correlations(
            results.get("CORRELATION MATRIX OF ESTIMATE", ""), estimates.values if estimates else ()
        ),
        eigenvalues=_eigenvalues(results.get("EIGENVALUES OF COR MATRIX OF ESTIMATE", "")),
        eta_statistics=_eta_statistics(search),
        iterations=iterations,
        seconds=value_after(r"Elapsed (?:estimation|evaluation) +time in seconds:", text),
        covariance_seconds=value_after(r"Elapsed covariance +time in seconds:", text),
    )


def _parameter_kinds(header: str) -> list[str]:
    """List which of THETA, OMEGA and SIGMA the problem has, from its printed settings."""
    return re.findall(r"\n0(?:LENGTH OF )?(THETA|OMEGA|SIGMA)(?:: *[1-9]| HAS)", header)


def _estimation_errors(search: str) -> list[str]:
    """Return the errors that ended the estimation, not those of the covariance or table step."""
    return [
        error
        for error in messages.errors(search.partition("#TERE")[0])
        if not re.search("ISSUED FROM (?!ESTIMATION)", error)
    ]


def _aborted(termination: str, estimates: Parameters | None) -> bool:
    # NONMEM prints NaN as dots, which only off the diagonal can stand for a zero.
    if estimates and any(
        not math.isfinite(value) and re.fullmatch(r"THETA\d+|\w+\((\d+),\1\)", name)
        for name, value in estimates.values.items()
    ):
        return True
    if termination.startswith("MINIMIZATION"):
        return re.search("AT (THE )?INITIAL (PARAMETER|OBJ)", termination) is not None
    return re.search("PROBLEM ENDED|PROGRAM TERMINATED|HESSIAN OF POST", termination) is not None


def _iterations(search: str) -> tuple[Iteration, ...]:
    found = _ITERATION.split(search)
    return tuple(
        Iteration(
            int(classical),
            number(ofv),
            labelled_vector("NPARAMETR:", rest),
            labelled_vector("GRADIENT:", rest),
        )
        if classical
        else Iteration(int(other), number(ofv))
        for classical, other, ofv, rest in zip(*(found[i::4] for i in range(1, 5)), strict=True)
    )


def _eigenvalues(page: str) -> tuple[float, ...]:
    """Parse the page of eigenvalues; return none if the page is cut short."""
    values = vector(page)
    return values if len(values) >= len(re.findall(r"(?<= )\d+(?=\s)", page)) else ()


def _eta_statistics(search: str) -> tuple[EtaStatistics, ...]:
    subpopulations = re.split(r"\n.SUBMODEL +\d+", search[max(search.rfind("ETABAR IS"), 0) :])
    found = (
        {
            name: values
            for name, label in _STATISTICS.items()
            if (values := labelled_vector(label, text))
        }
        for text in subpopulations[1:] or subpopulations
    )
    statistics = tuple(found)
    return statistics if any(statistics) else ()
