"""Format the tables of the engine check, which compares pkvpc's values with the run's."""

from functools import partial

import pandas as pd

from pkvpc.evaluation.verification.engine_check import Verification
from pkvpc.formatting import plain, significant
from pkvpc.tables.cells import cells, without_blank_columns

_MOST_QUANTITIES = 4


def checks(result: Verification) -> pd.DataFrame:
    """Format the median and largest relative difference of each quantity, such as PRED."""
    rows = [
        (c.name, f"{c.n:,}", f"{c.median:.1e}", f"{c.difference:.1e}", f"{c.n_outside:,}")
        for c in result.checks
    ]
    headings = [
        "Quantity",
        "Records",
        "Median difference",
        "Largest difference",
        "Beyond tolerance",
    ]
    return pd.DataFrame(rows, columns=headings)


def ofv(result: Verification) -> pd.DataFrame:
    """Format the run's OFV and pkvpc's, with their difference; empty if not comparable."""
    check = result.ofv
    if check is None or check.outcome == "not comparable":
        return pd.DataFrame()
    numbers = {_reference_name(result): check.reported, "pkvpc": check.pkvpc}
    errors = dict(zip(("Reported SE", "Recomputed SE"), check.errors or (), strict=False))
    numbers |= errors | {"Difference": check.difference, "Tolerance": check.tolerance}
    return pd.DataFrame([{"Quantity": "OFV"} | {k: f"{v:.3f}" for k, v in numbers.items()}])


def worst_subjects(result: Verification) -> pd.DataFrame:
    """Format the subjects whose OFVs differ most; empty unless the total OFVs differ."""
    if result.ofv is None or result.ofv.outcome != "differs" or result.ofv.worst.empty:
        return pd.DataFrame()
    rows = result.ofv.worst
    values = {f"OFV, {_reference_name(result)}": rows["nonmem"], "OFV, pkvpc": rows["pkvpc"]}
    table = {name: cells(column, "{:.3f}") for name, column in values.items()}
    return pd.DataFrame({"ID": cells(rows["ID"], plain), **table})


def worst_records(result: Verification) -> pd.DataFrame:
    """Format the records furthest beyond the tolerance, for the first few failed quantities."""
    failed = [c.worst.assign(name=c.name) for c in result.checks if c.n_outside][:_MOST_QUANTITIES]
    if not failed:
        return pd.DataFrame()
    rows, in_full = pd.concat(failed), partial(significant, digits=5)
    table = {
        "Quantity": rows["name"].tolist(),
        "ID": cells(rows["ID"], plain),
        "TIME": cells(rows["TIME"], plain),
        "Line of the data set": cells(rows["line"], "{:.0f}"),
        _reference_name(result): cells(rows["nonmem"], in_full),
        "pkvpc": [text or "no value" for text in cells(rows["pkvpc"], in_full)],
    }
    return without_blank_columns(pd.DataFrame(table))


def _reference_name(result: Verification) -> str:
    return "NONMEM" if result.against == "NONMEM" else "The fit"
