"""Format the tables of the data template: findings, columns, days, regimens and exposures."""

import pandas as pd

from pkvpc.evaluation.findings.kinds import KINDS
from pkvpc.formatting import plain, significant
from pkvpc.tables.cells import cells, span, without_blank_columns

_COUNT = "{:,.0f}"
_SHORT = "{:.6g}".format


def findings(rows: pd.DataFrame) -> pd.DataFrame:
    """Format findings, each with its subject, line and time."""
    if rows.empty:
        return pd.DataFrame({"Finding": ["None."]})
    columns = {
        "ID": rows["ID"].tolist(),
        "Line": cells(rows["line"], "{:.0f}"),
        "Time": cells(rows["TIME"], _SHORT),
        "Severity": rows["severity"].str.capitalize().tolist(),
        "Finding": rows["finding"].tolist(),
    }
    return without_blank_columns(pd.DataFrame(columns))


def checks(counts: pd.DataFrame) -> pd.DataFrame:
    """Format the number of findings of each kind, and of the subjects who have them."""
    return pd.DataFrame(
        {
            "Check": [KINDS[kind].title for kind in counts["kind"]],
            "Severity": counts["severity"].str.capitalize().tolist(),
            "Findings": cells(counts["findings"], _COUNT),
            "Subjects": cells(counts["subjects"], _COUNT),
        }
    )


def column_summary(rows: pd.DataFrame) -> pd.DataFrame:
    """Format each column's counts of missing, zero, negative and distinct values, and its range."""
    counts = {
        name.capitalize(): cells(rows[name], _COUNT)
        for name in ("missing", "zero", "negative", "distinct")
    }
    ranges = list(map(_between, rows["min"], rows["max"]))
    return without_blank_columns(
        pd.DataFrame({"Column": rows["column"].tolist(), **counts, "Range": ranges})
    )


def _between(low: float, high: float) -> str:
    return _SHORT(low) if low == high else span(low, high, _SHORT)


def samples_by_day(rows: pd.DataFrame, *, with_blq: bool) -> pd.DataFrame:
    """Format the subjects, samples and BLQ samples of each group on each day."""
    by = rows.loc[:, :"day"].iloc[:, :-1].astype(str)
    counts = {
        "Day": rows["day"].astype(str),
        "Subjects": cells(rows["subjects"], _COUNT),
        "Samples": cells(rows["samples"], _COUNT),
        "BLQ, n (%)": [
            f"{n:,.0f} ({100 * n / total:.1f})" if with_blq else ""
            for n, total in zip(rows["blq"], rows["samples"], strict=True)
        ],
    }
    return without_blank_columns(by.join(pd.DataFrame(counts)))


def regimens(rows: pd.DataFrame) -> pd.DataFrame:
    """Format each group's amounts, numbers of doses and dosing interval."""
    heads = {"changed": "Amount changed", "gap": "Gap in dosing", "steady": "Steady-state record"}
    columns = {
        "Subjects": cells(rows["subjects"], _COUNT),
        "Amount": list(map(_between, rows["lowest"], rows["highest"])),
        "Doses, median (range)": [
            f"{median:g}" + ("" if low == high else f" ({span(low, high, plain)})")
            for median, low, high in rows[["median", "min", "max"]].itertuples(index=False)
        ],
        "Median interval": cells(rows["interval"], "{:.4g}"),
        **{head: cells(rows[name], _COUNT) for name, head in heads.items() if rows[name].any()},
    }
    by = rows.loc[:, :"subjects"].iloc[:, :-1].astype(str)
    return without_blank_columns(by.join(pd.DataFrame(columns)))


def proportionality(fits: pd.DataFrame) -> pd.DataFrame:
    """Format the power model of each exposure, with whether it shows dose proportionality."""
    rows, two = list(fits.itertuples()), "{:z.2f}".format

    def verdict(lower: float, upper: float, least: float, most: float) -> str:
        if least <= lower and upper <= most:
            return "Proportional"
        return (
            "More than proportional"
            if lower > most
            else "Less than proportional"
            if upper < least
            else "Inconclusive"
        )

    return pd.DataFrame(
        {
            "Exposure": fits["panel"].tolist(),
            "Doses": [span(row.lowest, row.highest, _SHORT) for row in rows],
            "Profiles": cells(fits["profiles"], _COUNT),
            "Slope (90% CI)": [f"{two(r.slope)} ({span(r.lower, r.upper, two)})" for r in rows],
            "Limits": [span(row.least, row.most, two) for row in rows],
            "Result": [verdict(row.lower, row.upper, row.least, row.most) for row in rows],
        }
    )


def time_deviations(rows: pd.DataFrame) -> pd.DataFrame:
    """Format the differences between actual and nominal time at each nominal time."""
    return pd.DataFrame(
        {
            "Nominal time": cells(rows["nominal"], _SHORT),
            "Samples": cells(rows["n"], _COUNT),
            "Median difference": cells(rows["median"].round(9), significant),
            "Range": list(map(span, rows["min"].round(9), rows["max"].round(9))),
        }
    )
