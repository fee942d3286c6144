"""The cells of the summaries of exposure."""

from typing import Any

import pandas as pd

from pkvpc.formatting import significant, with_unit
from pkvpc.tables.cells import without_blank_columns

_WIDEST = 500  # CV%: beyond it, the range says more


def exposures(summary: pd.DataFrame, measures: dict[str, tuple[str, str]]) -> pd.DataFrame:
    """A row per `group` and `level` of a summary. A measure that some lack gets its own count."""

    def text(row: dict[Any, Any], n: int) -> str:
        if row["measure"] == "tmax" or pd.isna(row["geometric_mean"]) or row["cv"] > _WIDEST:
            low, high = (significant(row[end]) for end in ("min", "max"))
            value = significant(row["median"]) + f" [{low}–{high}]" * (low != high)
        else:
            value = significant(row["geometric_mean"]) + f" ({row['cv']:.0f})" * (row["n"] > 1)
        return value + f", n={row['n']}" * (row["n"] < n)

    rows: dict[tuple[str, str], dict[str, str]] = {}
    sizes = summary.groupby(["group", "level"])["n"].transform("max").tolist()
    for row, n in zip(summary.to_dict("records"), sizes, strict=True):
        own = rows.setdefault((row["group"], row["level"]), {"n": f"{n:,}"})
        own[with_unit(*measures[row["measure"]])] = text(row, n)
    columns = ["n", *(with_unit(*named) for named in measures.values())]
    table = pd.DataFrame(rows.values(), pd.MultiIndex.from_tuples(rows), columns, object).fillna("")
    return without_blank_columns(table).rename_axis(["group", "level"]).reset_index()
