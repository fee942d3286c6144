"""Quicker ways through the steps of plotnine that cost most in a figure of many panels.

plotnine goes through pandas for each panel, layer and column. These work on arrays and give the
same pixels, which a test holds. They are in place only while pkvpc draws.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partialmethod
from typing import Any

import numpy as np
import pandas as pd
from plotnine import coord_cartesian
from plotnine.facets.facet import facet
from plotnine.guides.guides import guides
from plotnine.mapping.aes import X_AESTHETICS, Y_AESTHETICS
from plotnine.scales.scale_xy import scale_position_continuous
from plotnine.scales.scales import Scales

_Usual = Callable[..., Any]
_POSITIONS = X_AESTHETICS | Y_AESTHETICS


@contextmanager
def shortcuts() -> Iterator[None]:
    """Take them within this block."""
    with ExitStack() as undo:
        if pd.__version__.startswith("3."):  # whose columns' names, held by Arrow, are slow to find
            undo.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", ".*infer_string")
            undo.enter_context(pd.option_context("future.infer_string", False))
        for owner, name, quicker in [
            (coord_cartesian, "transform", _transform),
            (Scales, "train", _train),
            (Scales, "map", _map),
            (facet, "set_limits_breaks_and_labels", _set_breaks),
            (guides, "_apply_guide_themes", _theme_legends),
        ]:
            usual = vars(owner)[name]
            undo.callback(setattr, owner, name, usual)
            setattr(owner, name, partialmethod(quicker, usual))
        yield


def _transform(coord: Any, usual: _Usual, data: pd.DataFrame, *args: Any, **kwargs: Any) -> Any:
    """It only moves infinite values to the panel's edge, and mostly there are none."""
    columns = (data[name].to_numpy() for name in data.columns if name in _POSITIONS)
    if all(column.dtype.kind in "fi" and not np.isinf(column).any() for column in columns):
        return data
    return usual(coord, data, *args, **kwargs)


def _train(scales: Any, usual: _Usual, data: pd.DataFrame, names: Any, panels: Any) -> None:
    panels = np.asarray(panels)
    for name in names:
        if not _is_plain(scales, data[name]):
            usual(scales, data, [name], panels)
            continue
        values = data[name].to_numpy()
        for number, scale in enumerate(scales, start=1):
            scale.train(values[panels == number])


def _map(scales: Any, usual: _Usual, data: pd.DataFrame, names: Any, panels: Any) -> None:
    panels = np.asarray(panels)
    for name in names:
        if not _is_plain(scales, data[name]):
            usual(scales, data, [name], panels)
            continue
        values = data[name].to_numpy(copy=True)
        for number, scale in enumerate(scales, start=1):
            values[panels == number] = scale.map(values[panels == number])
        data[name] = values


def _is_plain(scales: Any, column: pd.Series) -> bool:
    continuous = all(isinstance(scale, scale_position_continuous) for scale in scales)
    return continuous and column.dtype == np.float64


def _theme_legends(legends: Any, usual: _Usual, drawn: list[Any]) -> None:
    """A legend's theme would also style every panel, which the plot's own does afterwards."""
    for legend in drawn:
        legend.theme.axs = []
    usual(legends, drawn)


def _set_breaks(panels: Any, usual: _Usual, view: Any, axes: Any) -> None:
    """Minor ticks that the theme hides need not be made."""
    parts = ("panel_grid_minor", "axis_ticks_minor")
    if all(panels.theme.T.is_blank(f"{part}_{axis}") for part in parts for axis in "xy"):
        view = replace(view, x=replace(view.x, minor_breaks=[]), y=replace(view.y, minor_breaks=[]))
    usual(panels, view, axes)
