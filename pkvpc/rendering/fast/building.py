"""Train and apply a plot's scales on whole arrays. plotnine does it by panel, or row by row."""

from functools import cached_property

import numpy as np
import pandas as pd
from mizani.bounds import censor
from plotnine import stat_identity
from plotnine.facets.layout import Layout
from plotnine.iapi import layout_details, pos_scales
from plotnine.layer import Layers
from plotnine.scales.scale import scale
from plotnine.scales.scale_discrete import scale_discrete
from plotnine.scales.scale_xy import scale_position_continuous
from plotnine.scales.scales import Scales


class Identity(stat_identity):
    """The statistic that changes nothing, without a split into panels."""

    def compute_layer(self, data: pd.DataFrame, layout: Layout) -> pd.DataFrame:
        if data["PANEL"].hasnans:
            return super().compute_layer(data, layout)
        return data.reset_index(drop=True)


class DistinctScales(Scales):
    """The scales of a plot, of which the discrete ones see each distinct label only once."""

    def non_position_scales(self) -> Scales:
        return DistinctScales(super().non_position_scales())

    def train_df(self, data: pd.DataFrame, drop: bool = False) -> None:
        for each in self if len(data) else ():
            for name in _columns(each, data):
                column = data[name]
                each.train(column.drop_duplicates() if _has_labels(each, column) else column)

    def map_df(self, data: pd.DataFrame) -> pd.DataFrame:
        for each in self if len(data) else ():
            for name in _columns(each, data):
                if _has_labels(each, column := data[name]):
                    mapped = each.map(column.drop_duplicates())
                    data[name] = pd.Series(mapped).array.take(column.factorize()[0])
                else:
                    data[name] = each.map(column)
        return data


def _has_labels(each: scale, column: pd.Series) -> bool:
    return isinstance(each, scale_discrete) and not column.hasnans


def _columns(each: scale, data: pd.DataFrame) -> list[str]:
    return sorted(set(each.aesthetics) & set(data.columns))


class ArrayLayout(Layout):
    """The panels of a plot, whose continuous x and y scales are trained and mapped on arrays."""

    def train_position(self, layers: Layers, scales: Scales) -> None:
        super().train_position(Layers(), scales)  # which makes each panel's scales
        for panel_scales, of_panel in self._axes():
            numbers, values = [], []
            for data in (layer.data for layer in layers if len(layer.data)):
                of_row = of_panel[_panel_indices(data)]
                for name in _columns(panel_scales[0], data):
                    if _is_continuous(panel_scales[0], data[name]):
                        numbers.append(of_row)
                        values.append(data[name].to_numpy())
                    else:
                        panel_scales.train(data, [name], of_row)
            if values:
                of_value, pooled = np.concatenate(numbers), np.concatenate(values)
                for number, each in enumerate(panel_scales, start=1):
                    each.train(pooled[of_value == number])

    def map_position(self, layers: Layers) -> None:
        for panel_scales, of_panel in self._axes():
            first = panel_scales[0]
            for data in (layer.data for layer in layers):
                for name in _columns(first, data):
                    # Limits that come from the data leave out none of them.
                    is_kept = _is_continuous(first, data[name]) and _has_no_limits(first)
                    if not is_kept:
                        panel_scales.map(data, [name], of_panel[_panel_indices(data)])

    def get_scales(self, i: int) -> pos_scales:
        panel = self._details[i - 1]
        x, y = self.panel_scales_x[panel.scale_x - 1], self.panel_scales_y[panel.scale_y - 1]
        return pos_scales(x=x, y=y)

    def get_details(self) -> list[layout_details]:
        return self._details

    @cached_property
    def _details(self) -> list[layout_details]:
        return super().get_details()

    def _axes(self) -> list[tuple[Scales, np.ndarray]]:
        """The scales of x and of y, each with the number, from 1, of each panel's scale."""
        both = {"SCALE_X": self.panel_scales_x, "SCALE_Y": self.panel_scales_y}
        return [(scales, self.layout[name].to_numpy()) for name, scales in both.items()]


def _panel_indices(data: pd.DataFrame) -> np.ndarray:
    return data["PANEL"].to_numpy(int) - 1


def _is_continuous(each: scale, column: pd.Series) -> bool:
    is_number = isinstance(column.dtype, np.dtype) and column.dtype.kind in "fi"
    return is_number and isinstance(each, scale_position_continuous)


def _has_no_limits(each: scale) -> bool:
    return each.limits is None and getattr(each, "oob", None) is censor
