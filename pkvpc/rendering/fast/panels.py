"""Panels whose axes have no ticks of their own.

Matplotlib makes five artists for each tick, and plotnine styles and measures each several times,
which was half the work of a figure. Here the theme styles one tick for all the panels that look
alike, each axis draws that tick at all its breaks, and the layout sees an axis's labels as one.
"""

from copy import copy
from functools import cached_property
from types import SimpleNamespace
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis, Tick, XAxis, YAxis
from matplotlib.backend_bases import RendererBase
from matplotlib.collections import Collection
from matplotlib.text import Text
from matplotlib.ticker import FixedLocator
from matplotlib.transforms import Bbox, IdentityTransform
from plotnine import ggplot, theme

_JUSTIFIED = {"left": 0.0, "bottom": 0.0, "center": 0.5, "right": 1.0, "top": 1.0}
_extents: dict[object, np.ndarray] = {}  # of the labels that this process has measured


def hides_minor_ticks(look: theme) -> bool:
    """Whether a theme shows neither minor ticks nor a minor grid."""
    parts = ("panel_grid_minor", "axis_ticks_minor")
    return all(look.T.is_blank(f"{part}_{axis}") for part in parts for axis in "xy")


def suits(plot: ggplot) -> bool:
    """Whether a plot's theme has no axis lines and no minor ticks, and styles all ticks alike."""
    look = plot.theme
    styles = [
        each.properties
        for name, each in look.T.items()
        if name in ("text", "line") or name.startswith(("axis_text", "axis_ticks"))
    ]
    values = (value for style in styles for value in style.values())
    return (
        hides_minor_ticks(look)
        and all(look.T.is_blank(f"axis_line_{axis}") for axis in "xy")
        and not any(isinstance(value, list | tuple | np.ndarray) for value in values)
        and not any("rotation_mode" in style for style in styles)
        and all(each in _JUSTIFIED for each in _justification(look))
    )


def _justification(look: theme) -> tuple[str, str]:
    return look.getp(("axis_text_x", "va"), "top"), look.getp(("axis_text_y", "ha"), "right")


class SharedTheme(theme):
    """A theme that styles one of each kind of `Panel`, from which the others take their look."""

    def apply(self) -> None:
        if self is not cast("Any", self).plot.theme:  # a legend's copy
            self.axs = []
            super().apply()
            return
        panels = cast("list[Panel]", self.axs)
        kinds = [repr([axis.kind for axis in panel.both]) for panel in panels]
        models = dict(zip(kinds, panels, strict=True))
        for model in models.values():
            for axis in model.both:
                axis.become_model()
        self.axs = list(models.values())
        super().apply()
        for kind, panel in zip(kinds, panels, strict=True):
            panel.look_like(models[kind], self)


class Panel(Axes):
    """Axes with a `_LightAxis` for x and for y."""

    @property
    def both(self) -> tuple["_LightAxis", "_LightAxis"]:
        return cast("Any", (self.xaxis, self.yaxis))

    def clear(self) -> None:
        self.xaxis.__class__, self.yaxis.__class__ = _LightX, _LightY
        for axis in self.both:
            axis.start()
        super().clear()

    def add_collection(self, collection: Collection, autolim: Any = False) -> Collection:
        return super().add_collection(collection, autolim=False)  # plotnine sets the limits

    def look_like(self, model: "Panel", look: theme) -> None:
        self.patch.update_from(model.patch)
        self.patch.set_transform(self.transAxes)
        for spine in self.spines.values():
            spine.set_visible(False)
        for axis, other, side in zip(self.both, model.both, _justification(look), strict=True):
            spacing = look.getp((f"axis_text_{axis.axis_name}", "linespacing"))
            axis.look_like(other, _JUSTIFIED[side], spacing)


class _LightAxis(Axis):
    """An axis that keeps its breaks as numbers, and draws a model's tick at each."""

    ALONG: int  # the coordinate that changes along the axis
    axes: Axes
    axis_name: str

    def start(self) -> None:
        self.breaks = np.empty(0)
        self.wanted: dict[str, Any] | None = {}  # the ticks' parameters, unless this is a model
        self.tick: Tick | None = None
        self.labels: dict[int, Text] = {}  # by the number of their break

    @property
    def kind(self) -> object:
        """All that decides what a theme makes of this axis."""
        return self.wanted, len(self.breaks) > 0

    def become_model(self) -> None:
        wanted, self.wanted = self.wanted, None
        self.set_tick_params(**wanted or {})

    def look_like(self, model: "_LightAxis", justification: float, spacing: object) -> None:
        self.set_zorder(model.get_zorder())
        if not len(self.breaks):
            return
        self.tick, self.justification = model.majorTicks[0], justification
        self.tick.tick1line.set_linestyle("none")  # or it would join the marks
        label = self.tick.label1
        sides = label.get_horizontalalignment(), label.get_verticalalignment()
        self.style = *sides, spacing, label.get_rotation(), label.get_parse_math()
        place = label.get_transform().transform((0, 0))
        edge = model.axes.bbox.min
        self.pad = (edge - place)[1 - self.ALONG] / self.axes.figure.dpi  # in inches
        for number, text in enumerate(self.get_major_formatter().format_ticks([*self.breaks])):
            if label.get_visible() and str(text):
                self.labels[number] = own = copy(label)
                own.set_fontproperties(label.get_fontproperties())  # a copy
                own.set_transform(IdentityTransform())
                own.set_text(text)

    def set_ticks(self, ticks: Any, labels: Any = None, *, minor: bool = False, **_: Any) -> Any:
        if not minor and len(ticks):
            self.breaks = np.asarray(ticks, float)
            self.set_view_interval(min(ticks), max(ticks))
        if not minor:
            self.set_major_locator(FixedLocator(self.breaks.tolist()))

    def set_tick_params(self, which: Any = "major", reset: bool = False, **params: Any) -> None:
        if which != "minor" and self.wanted is not None:
            self.wanted |= params
        elif which != "minor":
            super().set_tick_params("major", reset, **params)

    def set_clip_path(self, path: Any, transform: Any = None) -> None:
        pass  # `draw` clips the grid

    def get_major_ticks(self, numticks: int | None = None) -> Any:
        """For the theme, the model's one tick. For the layout, one that has all the labels."""
        if self.tick is None:
            return super().get_major_ticks(min(len(self.breaks), 1)) if len(self.breaks) else []
        return [SimpleNamespace(tick1line=self.tick.tick1line, label1=self._row)]

    def get_minor_ticks(self, numticks: int | None = None) -> list[Tick]:
        return []

    def get_children(self) -> Any:
        return list(self.labels.values())

    def get_tightbbox(self, renderer: Any = None, *, for_layout_only: bool = False) -> Bbox | None:
        if not self.labels:
            return None
        along, across = self.ALONG, 1 - self.ALONG
        places = self._places()[list(self.labels)]
        points = np.empty((2, 2))
        points[0, along] = (places + self._boxes[:, 0, along]).min()
        points[1, along] = (places + self._boxes[:, 1, along]).max()
        points[1, across] = self.axes.bbox.min[across] - self.pad * self.axes.figure.dpi
        points[0, across] = points[1, across] - self._depths.max()
        return Bbox(points)

    def draw(self, renderer: RendererBase) -> None:
        if self.tick is None:
            return
        places, (low, high) = self._places(), self.axes.bbox.get_points()[:, 1 - self.ALONG]
        grid = np.repeat(places, 3), np.tile([low, high, np.nan], len(places))
        marks = places, np.full(len(places), low)
        for line, data in ((self.tick.gridline, grid), (self.tick.tick1line, marks)):
            if line.get_visible():
                line.set_data(*self._as_xy(*data))
                line.set_transform(IdentityTransform())
                line.set_clip_box(self.axes.bbox if data is grid else None)
                line.draw(renderer)
        if self.labels:
            self._draw_labels(renderer, places, edge=low)

    def _draw_labels(self, renderer: RendererBase, places: np.ndarray, *, edge: float) -> None:
        """Justify the labels within their row or column, as plotnine's layout would."""
        depths, dpi = self._depths, self.axes.figure.dpi
        outsets = depths.max() - self.justification * (depths.max() - depths)
        starts = edge - self.pad * dpi - outsets * dpi / self._measured_dpi
        for (number, label), start in zip(self.labels.items(), starts, strict=True):
            label.set_position(self._as_xy(places[number], start))
            if self.ALONG == 0:
                label.set_verticalalignment("bottom")
            else:
                label.set_horizontalalignment("left")
            label.draw(renderer)

    def _as_xy(self, along: Any, across: Any) -> tuple[Any, Any]:
        return (along, across) if self.ALONG == 0 else (across, along)

    def _places(self) -> np.ndarray:
        """Where the breaks lie along the axis, in pixels."""
        points = np.stack([self.breaks, self.breaks], axis=1)
        return self.axes.transData.transform(points)[:, self.ALONG]

    @cached_property
    def _row(self) -> Text:
        return _AllLabels(self)

    @cached_property
    def _boxes(self) -> np.ndarray:
        """The corners of each label, in pixels from its anchor."""
        self._measured_dpi = self.axes.figure.dpi
        style = *self.style, self._measured_dpi
        return np.array([_extent(label, style) for label in self.labels.values()])

    @property
    def _depths(self) -> np.ndarray:
        """The size of each label across the axis."""
        return self._boxes[:, 1, 1 - self.ALONG] - self._boxes[:, 0, 1 - self.ALONG]


def _extent(label: Text, style: object) -> np.ndarray:
    key = label.get_text(), hash(label.get_fontproperties()), style
    if key not in _extents:
        label.set_position((0, 0))
        _extents[key] = label.get_window_extent().get_points()
    return _extents[key]


class _AllLabels(Text):
    """The labels of an axis as one text, for the layout to measure."""

    def __init__(self, axis: _LightAxis) -> None:
        super().__init__(text="labels", visible=bool(axis.labels))
        self.axis = axis

    def get_window_extent(self, renderer: Any = None, dpi: float | None = None) -> Bbox:
        return self.axis.get_tightbbox() or Bbox.null()


class _LightX(_LightAxis, XAxis):
    ALONG = 0


class _LightY(_LightAxis, YAxis):
    ALONG = 1
