"""The section on the engine check, which compares pkvpc's predictions and OFV with the run's."""

from collections.abc import Iterator

import pandas as pd

from pkvpc.blocks import Block, Hint, Paragraph, Table
from pkvpc.errors import Brief, finding_of
from pkvpc.evaluation.verification.engine_check import Verification, verify
from pkvpc.formatting import sentences
from pkvpc.run.run import Run
from pkvpc.sections.common import caption, section, with_table_introduction
from pkvpc.tables import engine as cells

_HEADS = {
    "pkvpc": "Recomputed",
    "NONMEM": "Reported",
    "The fit": "Reported",
    "OFV, pkvpc": "Recomputed OFV",
    "OFV, NONMEM": "Reported OFV",
    "OFV, The fit": "Reported OFV",
}
_CONSEQUENCES = {
    "unverified": "Results computed from the model code are marked as unverified.",
    "differs": "No results computed from the model code are presented.",
    "unsupported": "No results computed from the model code are presented.",
}


@section("engine check")
def engine_check(run: Run) -> Iterator[Block]:
    """The verdict on whether pkvpc's engine reproduces the run's predictions and OFV.

    Tables give the differences in each quantity, and the records and subjects that differ most.
    """
    result = verify(run)
    why = result.ofv.reason if result.ofv else ""
    yield Paragraph(
        sentences(
            finding_of(result.reason),
            f"The objective function value (OFV) could not be compared. {finding_of(why)}"
            if why and why not in result.reason
            else "",
            _CONSEQUENCES.get(result.verdict) or _coverage_sentence(result),
        )
    )
    remedies = (each.remedy for each in (result.reason, why) if isinstance(each, Brief))
    yield Hint(sentences(f"The verdict of “pkvpc verify” is: {result.verdict}.", *remedies))
    yield from with_table_introduction("the comparison", _tables(run, result))


def _tables(run: Run, result: Verification) -> Iterator[Table]:
    if result.checks:
        yield Table(
            "engine-check",
            cells.checks(result),
            caption("Relative differences between recomputed values and the run output", run),
            notes=[
                "PRED was computed at the final estimates, and the other quantities also at the "
                "reported ETAs. Differences are relative to the reported value, or to 0.1% of the "
                "subject's largest value if that was greater. The tolerance allowed for rounding "
                "of the output, the estimates and the ETAs, and for the error of the solver."
            ],
            data=pd.DataFrame([check.as_dict() for check in result.checks]),
        )
    if result.ofv and not result.ofv.reason:
        yield Table(
            "engine-ofv",
            cells.ofv(result),
            caption("Reported and recomputed objective function value", run),
            notes=[
                sentences(
                    "The objective function value (OFV) was recomputed at the final estimates by "
                    "the same method. The tolerance was the greater of 0.1 and 0.001% of the "
                    f"value, plus any effect of rounding the estimates to {run.fit.digits} digits.",
                    "Three Monte Carlo standard errors (SE) of the difference were added to it."
                    if result.ofv.errors
                    else "",
                )
            ],
            heads=_HEADS,
            data=pd.DataFrame([result.ofv.as_dict(result.against)]),
        )
    worst = {"records": cells.worst_records(result), "subjects": cells.worst_subjects(result)}
    for what, table in worst.items():
        if len(table) and run.settings.shows_subjects:
            title = caption(f"{what.capitalize()} with the largest differences", run)
            yield Table(f"engine-worst-{what}", table, title, heads=_HEADS)


def _coverage_sentence(result: Verification) -> str:
    """Say which parts of the model a successful comparison with NONMEM has tested."""
    if result.against != "NONMEM":
        return ""
    if result.tests_variances:
        return "The comparison covered the model code, dosing, and the fixed and random effects."
    return (
        "The comparison covered the model code, dosing and the fixed effects, but not OMEGA and "
        "SIGMA, which were read from the run output."
    )
