"""Replace the parts of a plot by their faster subclasses."""

from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import plotnine as p9
from matplotlib.axes import Axes
from plotnine import ggplot
from plotnine.facets.facet import facet
from plotnine.iapi import panel_view
from plotnine.mapping.aes import X_AESTHETICS, Y_AESTHETICS

from pkvpc.rendering.fast import building, geoms, panels

_POSITION_AESTHETICS = X_AESTHETICS | Y_AESTHETICS


def with_fast_components(plot: ggplot) -> ggplot:
    """Copy a plot, with the faster subclass in place of each part that has one."""
    plot = deepcopy(plot)
    plot.layout = building.ArrayLayout()
    plot.scales = building.DistinctScales(plot.scales)
    plot.facet, plot.coordinates = _faster(plot.facet), _faster(plot.coordinates)
    is_cartesian = type(plot.coordinates) in (_FastCartesian, p9.coord_fixed)
    for layer in plot.layers:
        layer.stat = _faster(layer.stat)
        layer.geom = _faster(layer.geom) if is_cartesian else layer.geom
    if is_cartesian and isinstance(plot.facet, _FastFacet) and panels.suits(plot):
        plot.theme = _as(panels.SharedTheme, plot.theme)
    return plot


def _faster(part: Any) -> Any:
    return _as(_SUBCLASSES[type(part)], part) if type(part) in _SUBCLASSES else part


def _as(subclass: type, part: object) -> Any:
    fast: object = object.__new__(subclass)
    vars(fast).update(vars(part))
    return fast


class _FastFacet(facet):
    """A facet that makes light panels if it can, and no minor ticks if the theme hides them."""

    def setup(self, plot: ggplot) -> list[Axes]:
        if isinstance(plot.theme, panels.SharedTheme):
            add = partial(plot.figure.add_subplot, axes_class=panels.Panel)
            plot.figure.add_subplot = add  # type: ignore[method-assign]
        return super().setup(plot)

    def set_limits_breaks_and_labels(self, panel_params: panel_view, ax: Axes) -> None:
        if panels.hides_minor_ticks(self.theme):
            x, y = (replace(view, minor_breaks=[]) for view in (panel_params.x, panel_params.y))
            panel_params = replace(panel_params, x=x, y=y)
        super().set_limits_breaks_and_labels(panel_params, ax)


class _FastNull(_FastFacet, p9.facet_null):
    pass


class _FastWrap(_FastFacet, p9.facet_wrap):
    def map(self, data: pd.DataFrame, layout: pd.DataFrame) -> pd.DataFrame:
        """Find each row's panel, by a plain look-up if the panels are those of one column."""
        if len(self.vars) == 1 and len(data) and (name := self.vars[0]) in data:
            codes, titles = data[name].factorize()
            places = {title: place for place, title in enumerate(layout[name].tolist())}
            if codes.min() >= 0 and all(title in places for title in titles):
                of_row = np.array([places[title] for title in titles])[codes]
                numbers = layout["PANEL"].cat.categories
                data["PANEL"] = pd.Categorical.from_codes(of_row, numbers, ordered=True)
                return data.reset_index(drop=True)
        return super().map(data, layout)


class _FastGrid(_FastFacet, p9.facet_grid):
    pass


class _FastCartesian(p9.coord_cartesian):
    """Cartesian coordinates that skip plotnine's clipping of infinite values if there are none."""

    def transform(
        self, data: pd.DataFrame, panel_params: panel_view, munch: bool = False
    ) -> pd.DataFrame:
        columns = (data[name].to_numpy() for name in data.columns if name in _POSITION_AESTHETICS)
        if all(column.dtype.kind in "fi" and not np.isinf(column).any() for column in columns):
            return data
        return super().transform(data, panel_params, munch)


_SUBCLASSES: dict[type, type] = {
    p9.facet_null: _FastNull,
    p9.facet_wrap: _FastWrap,
    p9.facet_grid: _FastGrid,
    p9.coord_cartesian: _FastCartesian,
    p9.stat_identity: building.Identity,
    p9.geom_blank: geoms.Blank,
    p9.geom_point: geoms.Points,
    p9.geom_path: geoms.Paths,
    p9.geom_line: geoms.Lines,
    p9.geom_ribbon: geoms.Ribbons,
    p9.geom_segment: geoms.Segments,
    p9.geom_hline: geoms.Horizontals,
    p9.geom_vline: geoms.Verticals,
    p9.geom_abline: geoms.Diagonals,
    p9.geom_rug: geoms.Rug,
}
