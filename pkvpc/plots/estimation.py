"""Trace plots of the estimation, and the heat map of the estimates' correlations."""

import pandas as pd
from plotnine import (
    aes,
    element_blank,
    element_text,
    facet_wrap,
    geom_line,
    geom_point,
    geom_text,
    geom_tile,
    geom_vline,
    ggplot,
    guide_colorbar,
    guides,
    labs,
    scale_fill_gradient2,
    scale_y_discrete,
    theme,
)

from pkvpc.plots.facets import layout
from pkvpc.plots.scales import linear_axes
from pkvpc.plots.theme import BLUE, GREY, parts, report_theme

_MOST_PRINTED = 22


def trace(points: pd.DataFrame) -> ggplot:
    """Draw the OFV and each parameter against iteration, with any burn-in left of zero.

    `points` has the columns ``panel`` (the quantity's name), ``iteration`` and ``value``.
    """
    n_rows, n_columns = layout(points["panel"].nunique(), 4)
    burn_in = geom_vline(xintercept=0, color=GREY, linetype="dotted")
    return ggplot(points, aes("iteration", "value")) + parts(
        burn_in if (points["iteration"] < 0).any() else None,
        geom_line(color=BLUE, size=0.6),
        geom_point(color=BLUE, size=0.8) if points["iteration"].nunique() < 10 else None,
        facet_wrap("panel", ncol=n_columns, scales="free_y"),
        linear_axes(sparse=True),
        labs(x="Iteration", y=""),
        report_theme(max(2.4, 0.5 + 1.15 * n_rows)),
        theme(axis_text=element_text(size=8.5), strip_text=element_text(size=8.5)),
    )


def correlations(cells: pd.DataFrame) -> ggplot:
    """Draw the lower triangle of a correlation matrix as a heat map.

    `cells` has a row per pair of parameters: their names ``first`` and ``second``, as categoricals,
    and their correlation ``r``.
    """
    n = cells["first"].nunique()
    text = cells["r"].round(2).add(0.0).map("{:.2f}".format)
    numbers = geom_text(aes(label="text"), size=min(8, 105 / n))
    return (
        ggplot(cells.assign(text=text), aes("first", "second", fill="r"))
        + geom_tile(color="white")
        + (numbers if n <= _MOST_PRINTED else None)
        + scale_fill_gradient2(low="#e8896d", mid="#f7f7f7", high="#5c9fcc", limits=(-1, 1))
        + guides(fill=guide_colorbar(display="rectangles"))  # a gradient garbles a vector PDF
        + scale_y_discrete(limits=list(cells["second"].cat.categories)[::-1])
        + labs(x="", y="")
        + report_theme(min(6.8, 1.6 + 0.26 * n))
        + theme(
            axis_text_x=element_text(rotation=45, ha="right", size=min(8, 300 / n)),
            axis_text_y=element_text(size=min(8, 300 / n)),
            panel_grid_major=element_blank(),
            legend_position="none" if n <= _MOST_PRINTED else "right",
        )
    )
