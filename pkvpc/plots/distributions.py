"""Histograms, Q-Q plots and box plots."""

import textwrap
from typing import Literal

import pandas as pd
from plotnine import (
    aes,
    element_text,
    facet_grid,
    facet_wrap,
    geom_abline,
    geom_hline,
    geom_line,
    geom_point,
    geom_rect,
    geom_segment,
    geom_tile,
    ggplot,
    labs,
    scale_x_discrete,
    theme,
)

from pkvpc.evaluation.panels import Boxes, Distributions
from pkvpc.plots.facets import grid_height, layout
from pkvpc.plots.scales import linear_axes, linear_y_axis
from pkvpc.plots.scatter import dots
from pkvpc.plots.theme import BLUE, PALE_BLUE, parts, report_theme

_CHARACTERS_ACROSS = 84  # of tick labels that fit beside each other on a page
_OUTLINE = "#333333"


def histograms(result: Distributions) -> ggplot:
    """Draw histograms of residuals or EBEs, each with the normal density that is expected."""
    bars = aes(xmin="left", xmax="right", ymin=0, ymax="density")
    return _faceted_base(result.bars, scales="free") + parts(
        geom_rect(bars, result.bars, fill=PALE_BLUE, color=BLUE, size=0.2, inherit_aes=False),
        geom_line(data=result.curve, size=0.7),
        labs(x="Value", y="Density"),
    )


def quantiles(result: Distributions) -> ggplot:
    """Draw normal Q-Q plots of standardised residuals or EBEs, with the line of identity."""
    return _faceted_base(result.quantiles, scales="fixed") + parts(
        dots(result.quantiles),
        geom_abline(size=0.5),
        labs(x="Standard normal quantile", y="Standardised value"),
    )


def boxes(result: Boxes, *, zero: bool = True) -> ggplot:
    """Draw box plots of EBEs (rows) by categorical covariates (columns), with subject counts."""
    # Two covariates may have levels of the same name, so each box gets a unique key.
    places = result.boxes.drop_duplicates(["panel", "level"])[["panel", "level", "n"]]
    keys = [str(number) for number in range(len(places))]
    across = places["panel"].value_counts().max() * places["panel"].nunique()
    crowded = across > 14
    width = 12 if crowded else min(12, _CHARACTERS_ACROSS // across)
    labels = {
        key: f"{textwrap.fill(level, width, break_long_words=False)}\nn={n}"
        for key, level, n in zip(keys, places["level"], places["n"], strict=True)
    }
    places = places.drop(columns="n").assign(place=pd.Categorical(keys, keys))
    # These layers draw a panel's boxes at once, whereas geom_boxplot draws each by itself.
    whiskers = aes(xend="place", y="ymin", yend="ymax", group=1)
    box = aes(y="(lower + upper) / 2", height="upper - lower", width=0.6, group=1)
    median = aes(y="middle", height=0, width=0.6, group=1)
    beyond = geom_point(aes(y="y"), result.beyond.merge(places), size=0.8)
    return ggplot(result.boxes.merge(places), aes("place")) + parts(
        geom_hline(yintercept=0, size=0.5) if zero else None,
        geom_segment(whiskers, color=_OUTLINE, size=0.4),
        geom_tile(box, color=_OUTLINE, fill=PALE_BLUE, size=0.4),
        geom_tile(median, color=_OUTLINE, size=0.8),
        beyond if len(result.beyond) else None,
        facet_grid("row", "panel", scales="free"),
        scale_x_discrete(labels=lambda shown: [labels[str(key)] for key in shown]),
        linear_y_axis(sparse=True),
        labs(x="", y=""),
        report_theme(grid_height(result.boxes) + 0.2),
        theme(axis_text_x=element_text(size=8 if crowded else 9, rotation=90 if crowded else 0)),
    )


def _faceted_base(frame: pd.DataFrame, *, scales: Literal["free", "fixed"]) -> ggplot:
    n_rows, n_columns = layout(frame["panel"].nunique(), 3)
    return ggplot(mapping=aes("x", "y")) + parts(
        facet_wrap("panel", ncol=n_columns, scales=scales),
        linear_axes(sparse=True),
        report_theme(min(7.5, 0.6 + 1.7 * n_rows)),
    )
