"""Sections on the findings in a data set."""

from collections.abc import Iterator

from pkvpc.analyses.data_review import DataReview
from pkvpc.blocks import Block, Hint, Paragraph, Ref, Table
from pkvpc.evaluation.findings.api import DataCheck
from pkvpc.evaluation.findings.kinds import KINDS
from pkvpc.formatting import counted, listed, sentences
from pkvpc.sections.common import section
from pkvpc.tables import data_overview as cells
from pkvpc.tables.cells import alignment

MAX_OF_A_KIND = 25
_SEVERITIES = (
    "Error: NONMEM would refuse or misread the record. Query: it may be right, but should be "
    "compared with the source data."
)


@section("findings")
def findings(review: DataReview) -> Iterator[Block]:
    """The size of the data set, and a table of its findings, each with its subject and line."""
    return findings_of(review.check)


def findings_of(result: DataCheck) -> Iterator[Block]:
    """Yield the blocks of `findings`."""
    run, found = result.run, result.findings
    records, n_errors = run.records, int((found["severity"] == "error").sum())
    read = f"As {run.files.control.name} reads it, the" if run.files.control else "The"
    size = (
        f"{read} data set {run.dataset.file.name} held {counted(len(records), 'record')} from "
        f"{counted(len(run.ids), 'subject')}, with "
        f"{counted(int((records['MDV'] == 0).sum()), 'observation')}."
    )
    taken = listed(f"{column} for {name}" for name, column in run.renamed.items())
    outcome = "The checks gave no finding."
    if len(found):
        n_queries = len(found) - n_errors
        outcome = (
            f"The checks gave {counted(n_errors, 'error') if n_errors else 'no error'} and "
            f"{f'{n_queries:,}' if n_queries else 'no'} {'queries' if n_queries > 1 else 'query'}, "
            f"in {counted(found['ID'].nunique(), 'subject')}."
        )
    yield Paragraph(sentences(size, taken and f"The report took {taken}.", outcome))
    if remarks := run.unchecked.remarks:
        yield Paragraph(f"The file has {listed(remarks)}, which NM-TRAN does not read.")
        yield Hint(
            "pkvpc.dataset makes a NONMEM data set of such a table. A column of text can also be "
            "dropped in $INPUT."
        )
    shown = found.groupby("kind").head(MAX_OF_A_KIND)
    shown = shown.sort_values("kind", key=lambda kinds: kinds.map(list(KINDS).index), kind="stable")
    table = cells.findings(shown)
    more = (
        f"The first {MAX_OF_A_KIND} of each kind are shown; data-findings.csv has all "
        f"{len(found):,}."
    )
    yield Table(
        "data-findings",
        table,
        "Findings in the data set.",
        notes=[
            sentences(
                f"Line: line of {run.dataset.file.name}.",
                _SEVERITIES,
                more if len(shown) < len(found) else "",
            )
        ]
        if len(found)
        else [],
        align=alignment(table, left=("ID", "Severity", "Finding")),
        groups=[KINDS[kind].title for kind in shown["kind"]],
        data=found,
        subject_level=True,
    )


@section("checks of the data")
def checks(review: DataReview) -> Iterator[Block]:
    """A table of every check that was made, with its number of findings."""
    counts = review.check.counts
    yield Paragraph(
        [
            Ref("tbl-data-checks"),
            " lists the checks that were made. Records that were commented out or removed by a "
            "filter were not checked.",
        ]
    )
    yield Table(
        "data-checks",
        cells.checks(counts),
        "Checks of the data set.",
        notes=[_SEVERITIES],
        align="llrr",
        data=counts,
    )
