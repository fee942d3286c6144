"""Format the table that sets each prior beside its estimate."""

import pandas as pd

from pkvpc.evaluation.labels import index_symbol
from pkvpc.formatting import plain
from pkvpc.model.parameter import unlabelled
from pkvpc.tables.cells import cells, without_blank_columns


def priors(table: pd.DataFrame) -> pd.DataFrame:
    """Format the `table` of a `PriorComparison`."""
    columns = {
        "Parameter": table["title"].tolist(),
        "Index": [index_symbol(unlabelled(name)) for name in table.index],
        "Prior": cells(table["prior"]),
        "Prior SD": cells(table["sd"]),
        "Prior df": cells(table["df"], plain),
        "Estimate": cells(table["estimate"]),
        "SE": cells(table["se"]),
        "Shift (SD)": cells(table["shift"].round(2) + 0.0, "{:.2f}"),
        "SE/prior SD": cells(table["ratio"], "{:.2f}"),
    }
    return without_blank_columns(pd.DataFrame(columns))
