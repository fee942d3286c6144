"""Forest plots of covariate effects, and the spread of individual exposures in subgroups."""

from typing import Literal

import numpy as np
import pandas as pd
from plotnine import (
    aes,
    annotate,
    coord_cartesian,
    element_blank,
    element_text,
    facet_wrap,
    geom_point,
    geom_rect,
    geom_segment,
    geom_text,
    geom_vline,
    ggplot,
    labs,
    scale_fill_identity,
    scale_x_continuous,
    scale_y_reverse,
    theme,
)

from pkvpc.formatting import plain, ratio, significant, with_unit
from pkvpc.plots.scales import log_axis
from pkvpc.plots.theme import BLUE, GREY, Components, literal, report_theme
from pkvpc.simulation.exposure.exposures import ALL, Exposures
from pkvpc.simulation.exposure.forest import Forest
from pkvpc.simulation.extrapolation import MARK

_ROW = 0.165  # inches
_LONGEST_LABEL = 48
_FOR_NUMBERS = 0.4  # of the width that the ratios take
_BAND, _HEAD = "#e3e9e0", "#eef1f5"
_SPAN = aes("start", xend="end", yend="y")
# Tick positions, by the greatest width of axis (in natural logarithms) that they suit.
_STEPS = {
    0.8: np.array([0.5, 0.6, 0.7, 0.8, 0.9, 1.1, 1.25, 1.5, 1.75]),
    2.0: np.array([0.2, 0.33, 0.5, 0.67, 0.8, 1.25, 1.5, 2, 3, 5]),
    4.2: 2.0 ** np.arange(-6, 7),
}


def forest(
    result: Forest,
    kind: Literal["parameter", "exposure"] = "exposure",
    *,
    rows: pd.Index | None = None,
) -> ggplot:
    """Draw a forest plot of covariate effects, as ratios to the reference subject.

    The axis is logarithmic, and each ratio and its confidence interval are printed on the right.
    An extrapolated row has an open point, and a mark after its label.

    Parameters
    ----------
    result
        The result of `pkvpc.forest`.
    kind
        Whether to draw the effects on the parameters or on exposure.
    rows
        The index of the rows of `result.table` to draw, such as one page of them. The axis still
        covers all rows of the `kind`, so that pages can be compared.
    """
    all_rows, limits = result.table[result.table["kind"] == kind], result.options.limits
    ends = [*all_rows[["estimate", "lower", "upper"]].stack().dropna(), *(limits or (0.9, 1.1))]
    low, high = np.log([min(ends), max(ends)])
    low, high = low - 0.05 * (high - low), high + 0.05 * (high - low)
    right = high + _FOR_NUMBERS * (high - low)
    drawn = all_rows if rows is None else all_rows.loc[rows]
    drawn = drawn.assign(quantity=[result.label(kind, name) for name in drawn["quantity"]])
    points, heads = _positions(drawn, has_draws=result.has_draws)
    top, bottom, margin = -0.5, points["y"].max() + 0.7, 0.01 * (right - low)
    breaks, spans = _ratio_breaks(low, high), points.dropna(subset="start")
    bar = aes(xmin=low, xmax=right, ymin="y - 0.5", ymax="y + 0.5")
    what = f"Median ({result.options.ci:g}% CI)" if result.has_draws else "Estimate"

    def column(start: float, end: float, fill: str) -> annotate:
        return annotate("rect", xmin=start, xmax=end, ymin=top, ymax=bottom, fill=fill)

    # One list, since each + copies the plot.
    parts: Components = [
        *([column(np.log(limits[0]), np.log(limits[1]), _BAND)] if limits else []),
        column(high, right, "white"),
        geom_vline(xintercept=0, color=GREY, size=0.5),
        geom_rect(bar, heads, fill=_HEAD, color="#b5b5b5", size=0.3, inherit_aes=False),
        geom_text(aes(label="text"), heads, x=low + margin, ha="left", size=9, fontweight="bold"),
        geom_text(data=heads[:1], label=what, x=right - margin, ha="right", size=9),
        *([geom_segment(_SPAN, spans, color=BLUE, size=0.9)] if len(spans) else []),
        geom_point(aes(x="x", fill="fill"), color=BLUE, size=1.8),
        scale_fill_identity(),
        geom_text(aes(label="text"), x=right - margin, ha="right", size=9),
        scale_x_continuous(breaks=np.log(breaks).tolist(), labels=list(map(plain, breaks))),
        scale_y_reverse(breaks=points["y"].tolist(), labels=points["label"].tolist()),
        coord_cartesian(xlim=(low, right), ylim=(bottom, top), expand=False),
        labs(x="Ratio to the reference subject (log scale)", y=""),
        report_theme(0.6 + _ROW * (bottom - top)),
        theme(axis_ticks_major_y=element_blank()),
    ]
    return ggplot(points, aes(y="y")) + parts


def _positions(rows: pd.DataFrame, *, has_draws: bool) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The coordinates and text of a forest plot's rows, and those of each quantity's heading."""
    points = pd.DataFrame(
        {
            "y": np.arange(len(rows)) + rows["quantity"].factorize()[0] + 1,
            "x": np.log(rows["median"].fillna(rows["estimate"])),
            "start": np.log(rows["lower"]),
            "end": np.log(rows["upper"]),
            "text": _numbers(rows, has_draws=has_draws),
            "label": rows["label"].map(_shortened)
            + np.where(rows["unseen"], " †", "")
            + np.where(rows["extrapolated"], f" {MARK}", ""),
            "fill": np.where(rows["extrapolated"], "white", BLUE),
        }
    )
    firsts = rows.drop_duplicates("quantity")
    titles = [
        literal(f"{name} (reference {significant(value)} {unit}".strip() + ")")
        for name, value, unit in firsts[["quantity", "reference", "unit"]].to_numpy()
    ]
    return points, pd.DataFrame({"y": points.loc[firsts.index, "y"] - 1, "text": titles})


def exposures(result: Exposures) -> ggplot:
    """Draw each subgroup's AUC, Cmax and trough: median, quartiles, 5th and 95th percentile."""
    rows = result.by_subgroup
    rows = rows[rows["measure"].isin(["auc", "cmax", "ctrough"])]
    rows = rows[rows.groupby("measure")["p5"].transform("min") > 0]
    places = rows.drop_duplicates(["group", "level"])[["group", "level", "n"]]
    places["y"] = np.arange(len(places)) + 0.5 * places["group"].factorize()[0]
    labels = [
        ("" if group == ALL else f"{result.short.get(group, group)}: ")
        + f"{_shortened(level, 18)} (n={n})"
        for group, level, n in places[["group", "level", "n"]].to_numpy()
    ]
    measures = result.labelled(result.common_auc_label)
    titles = [with_unit(*measures[name]) for name in rows["measure"]]
    rows = rows.assign(panel=pd.Categorical(titles, pd.unique(np.array(titles))))
    rows = rows.merge(places.drop(columns="n"))
    parts: Components = [
        geom_vline(aes(xintercept="median"), rows[rows["group"] == ALL], color=GREY, size=0.4),
        geom_segment(aes("p5", xend="p95"), color=BLUE, size=0.5),
        geom_segment(aes("p25", xend="p75"), color="#7fb0d9", size=3),
        geom_point(aes(x="median"), size=1.3),
        facet_wrap("panel", nrow=1, scales="free_x"),
        log_axis("x", sparse=True),
        scale_y_reverse(breaks=places["y"].tolist(), labels=labels, expand=(0, 0.8)),
        labs(x=result.extrapolation.marked("Exposure (log scale)"), y=""),
        report_theme(min(7.5, 0.95 + _ROW * (places["y"].max() + 1.6))),
        theme(axis_text=element_text(size=9), axis_ticks_major_y=element_blank()),
        theme(panel_spacing_x=0.03),
    ]
    return ggplot(rows, aes(y="y", yend="y")) + parts


def _numbers(rows: pd.DataFrame, *, has_draws: bool) -> list[str]:
    """Format each ratio as "median (lower–upper)", or as its estimate if it has no interval."""

    def text(row: pd.Series) -> str:
        if pd.isna(row["median"]):
            return ratio(row["estimate"]) + (" (no CI)" if has_draws else "")
        ends = "fixed" if row["fixed"] else f"{ratio(row['lower'])}–{ratio(row['upper'])}"
        return f"{ratio(row['median'])} ({ends})"

    return [text(row) for _, row in rows.iterrows()]


def _ratio_breaks(low: float, high: float) -> list[float]:
    """Round ratios for the ticks of an axis from `low` to `high`, in natural logarithms."""
    decades = 10.0 ** np.arange(-12, 13, max(1, np.ceil((high - low) / 14)))
    ratios = next((steps for widest, steps in _STEPS.items() if high - low < widest), decades)
    return sorted({1.0, *(float(r) for r in ratios if low <= np.log(r) <= high)})


def _shortened(text: str, width: int = _LONGEST_LABEL) -> str:
    """Shorten a label by cutting out its middle, since its end distinguishes it from others."""
    return text if len(text) <= width else f"{text[: width // 2 - 2]}…{text[-(width // 2) :]}"
