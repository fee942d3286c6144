"""The cells of the results of scenarios and trials."""

from collections.abc import Mapping, Sequence

import pandas as pd

from pkvpc.formatting import p_value
from pkvpc.tables.cells import cells, span, without_blank_columns


def exposures(rows: pd.DataFrame) -> pd.DataFrame:
    """Each regimen's median, with its spread between subjects and its uncertainty."""
    columns = {
        "Regimen": rows["regimen"].tolist(),
        "Median": cells(rows["median"]),
        "90% CI of the median": list(map(span, rows["lower"], rows["upper"])),
        "5th to 95th percentile": list(map(span, rows["p5"], rows["p95"])),
    }
    return without_blank_columns(pd.DataFrame(columns))


def targets(rows: pd.DataFrame) -> pd.DataFrame:
    """The share of subjects who reach each target."""
    columns = {
        "Regimen": rows["regimen"].tolist(),
        "Subjects (%)": cells(rows["share"], _percent),
        "Monte Carlo error": cells(rows["monte_carlo_error"], lambda x: f"± {_percent(x)}"),
        "90% CI": _percent_spans(rows),
    }
    return without_blank_columns(pd.DataFrame(columns))


def power(rows: pd.DataFrame, varied: Mapping[str, str]) -> pd.DataFrame:
    """`varied` has the headings of the settings' columns."""
    columns = {heading: rows[key].tolist() for key, heading in varied.items()} | {
        "Regimen": rows["regimen"].tolist(),
        "Power (%)": cells(rows["power"], _percent),
        "95% Monte Carlo interval": _percent_spans(rows),
        "Undecided": cells(rows["undecided"], "{:,.0f}" if rows["undecided"].any() else ""),
    }
    return without_blank_columns(pd.DataFrame(columns))


def estimates(rows: pd.DataFrame) -> pd.DataFrame:
    """How each estimate spreads over the trials."""
    columns = {
        "Regimen or arm": rows["regimen"].tolist(),
        "Mean": cells(rows["mean"]),
        "Median": cells(rows["median"]),
        "5th to 95th percentile": list(map(span, rows["p5"], rows["p95"])),
    }
    return without_blank_columns(pd.DataFrame(columns))


def one_trial(rows: pd.DataFrame, ratios: Sequence[bool]) -> pd.DataFrame:
    """One trial's conclusions. A ratio in per cent has two decimals, on which it is judged."""

    def written(column: str) -> list[str]:
        both = zip(cells(rows[column], "{:.2f}"), cells(rows[column]), ratios, strict=True)
        return [fixed if is_ratio else usual for fixed, usual, is_ratio in both]

    ends = zip(written("lower"), written("upper"), strict=True)
    columns = {
        "Regimen": rows["regimen"].tolist(),
        "Estimate": written("estimate"),
        "Interval": [f"{low} to {high}" if low else "" for low, high in ends],
        "p-value": cells(rows["p"], p_value),
        "Success": ["yes" if each else "no" for each in rows["success"]],
    }
    return without_blank_columns(pd.DataFrame(columns))


def _percent(share: float) -> str:
    return f"{100 * share:.1f}"


def _percent_spans(rows: pd.DataFrame) -> list[str]:
    return [
        span(low, high, _percent) for low, high in zip(rows["lower"], rows["upper"], strict=True)
    ]
