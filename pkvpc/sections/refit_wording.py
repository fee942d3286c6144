"""Sentences that the sections on a bootstrap, SIR, profiles and case deletion share."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from pkvpc.blocks import Hint
from pkvpc.evaluation.refit_summaries import comparable_ofv
from pkvpc.run.run import Run


def read_from(file: Path | None) -> str:
    """A hint that names the folder of the results."""
    place = f"the folder “{file.parent.name}”" if file else "memory"
    return f"The results are read from {place}."


def search_hints(run: Run, notes: Iterable[str], *, is_found: bool, remedy: str) -> Iterator[Hint]:
    """The `notes` on results that were passed over, and the `remedy` if none were found.

    A Bayesian run needs none, as its samples give the uncertainty.
    """
    yield from map(Hint, notes)
    if not is_found and not run.fit.posterior:
        yield Hint(remedy)


def refit_check(run: Run, ofv: float | None) -> str:
    """A sentence that compares the OFV of pkvpc's fit of the original data with the run's."""
    if ofv is None:
        return ""
    if (reported := comparable_ofv(run, ofv)) is None:
        return (
            f"A fit of the original data by the same method gave an OFV of {ofv:.2f}. The run's "
            "objective function was not a likelihood, and could not be compared with it."
        )
    return (
        "As a check, the original data were refitted by the same method, which gave an OFV of "
        f"{ofv:.2f} (reported: {reported:.2f})."
    )
