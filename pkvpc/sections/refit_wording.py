"""Sentences that the sections on a bootstrap, SIR, profiles and case deletion share."""

from pathlib import Path


def read_from(file: Path | None) -> str:
    """A hint that names the folder of the results."""
    place = f"the folder “{file.parent.name}”" if file else "memory"
    return f"The results are read from {place}."


def refit_check(ofv: float | None, reported: float) -> str:
    """A sentence that compares the OFV of pkvpc's fit of the original data with the run's."""
    return (
        "As a check, the original data were refitted by the same method, which gave an OFV of "
        f"{ofv:.2f} (reported: {reported:.2f})."
    )
