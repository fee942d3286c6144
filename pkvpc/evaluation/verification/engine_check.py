"""The engine check: pkvpc's predictions and OFV compared with those that the run reports."""

from dataclasses import dataclass, replace
from typing import Literal

from pkvpc.display import Result
from pkvpc.errors import REFUSALS, DataError, UnsupportedError, finding_of
from pkvpc.evaluation.verification.ofv import OfvCheck, compare_ofv
from pkvpc.evaluation.verification.tables import Comparison, compare_with_tables
from pkvpc.formatting import counted, listed, plain, significant
from pkvpc.redaction import redact
from pkvpc.run.memo import once_per_run
from pkvpc.run.run import Run, RunLike, as_run

Verdict = Literal["agrees", "differs", "unverified", "unsupported"]
_TOO_SMALL = (
    "So small a difference is within the precision of the output, and would not alter a VPC."
)
_ITSELF = "The fit was made with the same software, so this was not a comparison with NONMEM."


@dataclass(frozen=True, eq=False)
class Verification(Result):
    """The result of comparing pkvpc's engine with a run's output.

    Attributes
    ----------
    verdict
        "agrees", "differs", "unverified" if there is nothing to compare with or only a small
        difference that the files cannot resolve, or "unsupported" if the engine does not implement
        the model. A report shows simulations if the engine agrees, marks them if it is unverified,
        and otherwise withholds them.
    reason
        The grounds for the verdict, in a sentence or two.
    checks
        The comparison of each variable in the output tables, such as PRED, with the engine's
        values.
    ofv
        The comparison of the objective function values, or None if there was none.
    against
        The program that made the output: "NONMEM", or "pkvpc" for a fit by `pkvpc.fit`.
    """

    verdict: Verdict
    reason: str
    checks: tuple[Comparison, ...] = ()
    ofv: OfvCheck | None = None
    against: str = "NONMEM"

    @property
    def allows_engine(self) -> bool:
        """Whether a report may use values that the engine computes for this run."""
        return self.verdict in ("agrees", "unverified")

    @property
    def tests_variances(self) -> bool:
        """Whether the OFVs agree, which also confirms the engine's use of OMEGA and SIGMA."""
        return self.ofv is not None and self.ofv.outcome == "agrees"

    @property
    def summary(self) -> str:
        """The verdict in a short sentence."""
        if self.verdict != "agrees":
            return {
                "unverified": "Results computed from the model code could not be verified against "
                "the run output.",
                "differs": "The run output was not reproduced from the model code, so no "
                "simulations are presented.",
                "unsupported": "The model code could not be re-executed.",
            }[self.verdict]
        if self.against != "NONMEM":
            return "The model was not fitted with NONMEM, and the fit was not compared with it."
        what = []
        if any(check.is_prediction for check in self.checks):
            what.append("predictions")
        if self.tests_variances:
            what.append("objective function value")
        return f"Re-execution of the model code reproduced NONMEM's {listed(what)}."

    def as_dict(self) -> dict[str, object]:
        """Return the verdict and each comparison as plain values for JSON."""
        checks = [check.as_dict() for check in self.checks]
        if self.ofv:
            checks.append(self.ofv.as_dict(self.against))
        about = {"verdict": self.verdict, "reason": self.reason, "against": self.against}
        return {**about, "checks": checks}


def verify(run: RunLike) -> Verification:
    """Check that pkvpc's engine reproduces a run's PRED, other tabled variables and OFV."""
    return _verification(as_run(run))


@once_per_run
def _verification(run: Run) -> Verification:
    if run.original:
        return verify(run.original)
    if run.chains:  # NONMEM computed the tables at one chain's own means
        return verify(run.chains[0])
    result = replace(_verify(run), against=run.made_by)
    return result if run.settings.subject_level else _without_subjects(result)


def _without_subjects(result: Verification) -> Verification:
    """Remove subject-level data from a result: the IDs and values that differ most."""
    checks = tuple(replace(check, worst=check.worst.iloc[:0]) for check in result.checks)
    ofv = result.ofv
    if ofv:
        ofv = replace(ofv, reason=redact(ofv.reason), worst=ofv.worst.iloc[:0])
    return replace(result, reason=redact(result.reason), checks=checks, ofv=ofv)


def engine_doubt(run: Run) -> str:
    """The engine check's summary for a finished run, unless it agrees; else nothing."""
    checked = verify(run)
    return checked.summary if run.fit.step and checked.verdict != "agrees" else ""


def engine_caveat(run: Run) -> str:
    """Return the caveat that follows "recomputed" in a report, such as " (unverified)".

    It is "" if there is none. Raises a `DataError` if the engine check fails, since no computed
    value may then be reported.
    """
    check = supported(run)
    if check.verdict == "differs":
        raise DataError(
            "The run output was not reproduced from the model code, so nothing was recomputed.",
            remedy="`pkvpc verify` has the details.",
        )
    caveats = ["unverified" if check.verdict == "unverified" else "", run.streams.caveat]
    return f" ({', '.join(filter(None, caveats))})" if any(caveats) else ""


def supported(run: Run) -> Verification:
    """Return the result of the engine check, or raise if it forbids passing over some Fortran."""
    from pkvpc.run.engine import compiled_model

    check = verify(run)
    if check.verdict == "unsupported" and (error := compiled_model(run).passed_over):
        raise error
    return check


def _verify(run: Run) -> Verification:
    """Reach the verdict. Fortran that the engine passes over is refused unless the check agrees."""
    from pkvpc.run.engine import compiled_model

    result = _compared(run)
    try:
        error = None if run.conflict else compiled_model(run).passed_over
    except REFUSALS:
        return result
    if error is None:
        return result
    if result.verdict == "agrees":
        note = f"The Fortran code from line {error.line} on was not executed."
        return replace(result, reason=f"{result.reason} {note}")
    needed = "The comparison did not show that it could be omitted."
    reason = f"{error.brief.finding} {needed} {finding_of(result.reason)}"
    return replace(result, verdict="unsupported", reason=reason)


def _compared(run: Run) -> Verification:
    """Compare the engine with the run's tables and OFV, and reach the verdict."""
    from pkvpc.run.engine import engine_for, final_values

    if run.conflict:
        return Verification("differs", run.conflict.brief)
    try:
        engine, values = engine_for(run), final_values(run)
    except UnsupportedError as error:
        return Verification("unsupported", error.brief)
    except REFUSALS as error:
        return Verification("unverified", error.brief)
    try:
        checks = compare_with_tables(run, engine, values)
    except REFUSALS as error:
        return Verification("differs", error.brief)
    whose = "NONMEM's" if run.made_by == "NONMEM" else "the fit's"
    ofv = compare_ofv(run)
    if failed := [check for check in checks if check.n_outside and not check.is_unresolved]:
        return Verification("differs", _difference(failed, whose), checks, ofv)
    if ofv and ofv.outcome == "differs":
        reason = (
            f"The recomputed objective function value was {ofv.pkvpc:.3f} against {whose} "
            f"{ofv.reported:.3f}, with a tolerance of {significant(ofv.tolerance, 2)}."
        )
        return Verification("differs", reason, checks, ofv)
    if near := next((check for check in checks if check.is_unresolved), None):
        reason = (
            f"The recomputed {near.name} was up to {significant(100 * near.difference, 2)}% from "
            f"{whose}, and the run solved its differential equations to three digits or "
            "fewer (TOL)."
        )
        return Verification("unverified", f"{reason} {_TOO_SMALL}", checks, ofv)
    if ofv and ofv.is_unresolved:
        return Verification("unverified", f"{ofv.reason} {_TOO_SMALL}", checks, ofv)
    names = [check.name for check in checks]
    names = names[:2] + ([counted(len(names) - 2, "other variable")] if names[3:] else names[2:])
    if ofv and ofv.outcome == "agrees":
        names.insert(0, "OFV")
    elif not any(check.is_prediction for check in checks):
        reason = "The run output contained no predictions for comparison"
        reason += ", and its OFV was not comparable." if ofv else "."
        return Verification("unverified", reason, checks, ofv)
    reason = f"The recomputed {listed(names)} agreed with {whose} within the tolerance."
    own = "" if run.made_by == "NONMEM" else f" {_ITSELF}"
    return Verification("agrees", reason + own, checks, ofv)


def _difference(failed: list[Comparison], whose: str) -> str:
    """Describe the worst record of the first variable that differs, and name a few others."""
    first = failed[0]
    worst = first.worst.iloc[0]
    others = f" So did {listed(check.name for check in failed[1:4])}." if failed[1:] else ""
    return (
        f"The recomputed {first.name} differed from {whose} on {first.n_outside:,} of "
        f"{counted(first.n, 'record')}: for ID {plain(worst['ID'])}, on line {worst['line']:.0f} "
        f"of the data set, it was {significant(worst['pkvpc'], 5)} against "
        f"{significant(worst['nonmem'], 5)}.{others}"
    )
