"""Find the records whose data items contradict each other, which NM-TRAN refuses."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from pkvpc.errors import InputError
from pkvpc.formatting import counted
from pkvpc.nonmem.dataset.events import item

_DOSE_ITEMS = ["AMT", "RATE", "II", "ADDL", "SS"]
_COLUMN_ORDER = "Check also that $INPUT names the columns in their order."


def invalid_records(records: pd.DataFrame, file: Path, *, predpp: bool) -> Iterator[InputError]:
    """Yield an error for each NM-TRAN rule that `records` break, at the first offending line."""
    for is_invalid, cause, remedy in broken_rules(records, predpp=predpp):
        if is_invalid.any():
            yield InputError(
                f"{cause}, which NM-TRAN refuses ({counted(int(is_invalid.sum()), 'record')}).",
                remedy=f"{remedy} {_COLUMN_ORDER}",
                file=file,
                line=int(records.loc[is_invalid, "line"].iloc[0]),
            )


def broken_rules(records: pd.DataFrame, *, predpp: bool) -> Iterator[tuple[pd.Series, str, str]]:
    """Yield, for each rule, the mask of the records that break it, the cause and the remedy."""
    evid, mdv = records["EVID"], records["MDV"]
    yield ~mdv.isin([0, 1, 100, 101]), "MDV is not 0, 1, 100 or 101", "Correct it."
    if not predpp:
        return
    is_dose, given = evid.isin([1, 4]), item(records, _DOSE_ITEMS) != 0
    for name in ("RATE", "II", "ADDL", "SS"):  # the engine refuses such an AMT, listing or not
        yield (
            given[name] & evid.isin([0, 2, 3]),
            f"{name} is given on a record that is no dose",
            f"Leave {name} empty or 0 wherever EVID is not 1 or 4.",
        )
    yield (
        is_dose & given["RATE"] & ~given["AMT"] & ~given["SS"],
        "RATE is given without AMT or SS",
        "Leave RATE empty or 0 on observations, and give an infusion its AMT.",
    )
    yield (
        is_dose & given["II"] & ~given["ADDL"] & ~given["SS"],
        "II is given without ADDL or SS",
        "Give the number of further doses in ADDL, or set II to 0 for a single dose.",
    )
    yield (
        is_dose & given["SS"] & ~given["AMT"] & (given["II"] | given["ADDL"]),
        "SS is given with II or ADDL but without AMT",
        "Leave SS empty or 0 on observations. A constant infusion has neither II nor ADDL.",
    )
    yield item(records, "ADDL") % 1 != 0, "ADDL is not a whole number", "Correct it."
    yield (
        evid.isin([1, 2, 3, 4]) & mdv.isin([0, 100]),
        "MDV is 0 on a dose or another record that is no observation",
        "Set MDV to 1 wherever EVID is not 0, and give a dose and a sample a record each.",
    )
