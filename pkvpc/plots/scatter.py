"""Scatter plots with a LOESS smoother: predictions, residuals, EBEs and pairs plots."""

from __future__ import annotations

import math

import numpy as np
import pandas as pd
from plotnine import (
    aes,
    element_blank,
    facet_grid,
    facet_wrap,
    geom_abline,
    geom_blank,
    geom_hline,
    geom_line,
    geom_point,
    ggplot,
    labs,
    theme,
)

from pkvpc.evaluation.panels import Scatter
from pkvpc.plots.facets import grid_height, layout
from pkvpc.plots.scales import linear_axes, log_axis
from pkvpc.plots.theme import BLUE, RED, WIDTH, Components, parts, report_theme


def agreement(result: Scatter) -> ggplot:
    """Draw observations against predictions, on equal axes with the line of identity."""
    values = result.points[["x", "y"]].to_numpy()
    ends = pd.DataFrame({"x": [values.min(), values.max()], "y": [values.min(), values.max()]})
    n_rows, n_columns = layout(result.points["panel"].nunique(), 4)
    is_grid = "row" in result.points
    n_rows = result.points["row"].nunique() if is_grid else n_rows
    height = 0.25 + n_rows * (min(2.7, (WIDTH - 0.6) / n_columns) + 0.25)
    return _scatter(result, geom_abline(size=0.5), sparse_ticks=n_columns > 2) + parts(
        geom_blank(data=ends),
        facet_grid("row", "panel") if is_grid else facet_wrap("panel", ncol=n_columns),
        report_theme(height) + theme(aspect_ratio=1),
    )


def residuals(result: Scatter, *, signed: bool = True) -> ggplot:
    """Draw residuals against predictions or time, with a LOESS smoother.

    With `signed`, the y axis is symmetric about a line at zero. Turn it off for absolute residuals.
    """
    titled = any(result.points["panel"].cat.categories)
    reach = result.points["y"].abs().max()
    ends = pd.DataFrame({"y": [-reach if signed else 0, reach]})
    n_rows, n_columns = layout(result.points["panel"].nunique())
    return _scatter(result, _zero() if signed else None, sparse_ticks=n_columns > 2) + parts(
        geom_blank(aes(y="y"), ends, inherit_aes=False),
        facet_wrap("panel", ncol=n_columns, scales="free_x") if titled else None,
        report_theme(0.9 + 1.45 * n_rows),
    )


def effects(result: Scatter, *, same_y: bool = False) -> ggplot:
    """Draw a grid of scatter plots, such as EBEs (rows) against covariates (columns).

    Each panel has a line at zero and a LOESS smoother. With `same_y`, all rows have one y scale.
    """
    return (
        _scatter(result, _zero(), sparse_ticks=True)
        + facet_grid("row", "panel", scales="free_x" if same_y else "free")
        + report_theme(grid_height(result.points))
    )


def pairs(result: Scatter) -> ggplot:
    """Draw a scatter plot with a LOESS smoother for each pair of covariates or of EBEs."""
    titles = result.points["panel"].unique()
    n_rows, n_columns = layout(len(titles), 4)
    row = 1.3 + 0.135 * max((str(title).count("\n") + 1 for title in titles), default=1)
    return (
        _scatter(result, None, sparse_ticks=n_columns > 1)
        + facet_wrap("panel", ncol=n_columns, scales="free")
        + report_theme(max(2.6, 0.2 + row * n_rows))
    )


def composite(result: Scatter, *, identity: tuple[str, ...]) -> ggplot:
    """Draw goodness-of-fit panels, each on its own axes and with a reference line.

    The panels named in `identity` have equal axes and the line of identity. The others have a y
    axis that is symmetric about a line at zero.
    """
    points = result.points
    equal = points["panel"].isin(identity)
    mirrored = points.assign(
        x=points["y"].where(equal, points["x"]), y=points["x"].where(equal, -points["y"])
    )
    lines = points[["panel"]].assign(slope=equal.astype(float), intercept=0.0).drop_duplicates()
    n_rows, n_columns = layout(len(lines), 2)
    reference = geom_abline(aes(slope="slope", intercept="intercept"), lines, size=0.5)
    return _scatter(result, reference, sparse_ticks=True) + parts(
        geom_blank(data=mirrored),
        facet_wrap("panel", ncol=n_columns, scales="free"),
        report_theme(0.1 + 2.2 * n_rows),
        theme(axis_title=element_blank()),
    )


def dots(points: pd.DataFrame) -> geom_point:
    """A layer of points, which are smaller and paler the more there are in the fullest panel."""
    crowd = math.log10(points.groupby(["panel"], observed=True).size().max())
    size, alpha = (np.interp(crowd, [1.5, 4], ends) for ends in ([1.4, 0.6], [0.75, 0.25]))
    return geom_point(data=points, color=BLUE, size=size, alpha=alpha, stroke=0.2)


def _zero() -> geom_hline:
    return geom_hline(yintercept=0, size=0.5)


def _trend(trend: pd.DataFrame) -> Components:
    """Layers for the smoother: a dashed line per stretch of x, or a dash for a single visit."""
    is_line = trend.duplicated(list(trend.filter(["row", "panel", "stretch"])), keep=False)
    layers: Components = []
    if is_line.any():
        layers.append(
            geom_line(aes(group="stretch"), trend[is_line], color=RED, size=0.9, linetype="dashed")
        )
    if not is_line.all():
        layers.append(geom_point(data=trend[~is_line], color=RED, shape="_", size=3.5, stroke=0.9))
    return layers


def _scatter(
    result: Scatter, reference: geom_abline | geom_hline | None, *, sparse_ticks: bool
) -> ggplot:
    axes: Components = (
        [log_axis("x"), log_axis("y")] if result.log else linear_axes(sparse=sparse_ticks)
    )
    layers = [dots(result.points), *filter(None, [reference]), *_trend(result.trend)]
    # plotnine copies the whole plot at each `+`, so a list is quicker.
    parts: Components = [*layers, *axes, labs(x=result.x_label, y=result.y_label)]
    return ggplot(mapping=aes("x", "y")) + parts
