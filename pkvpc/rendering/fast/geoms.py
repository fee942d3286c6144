"""Draw points, lines and segments from arrays. plotnine makes a data frame for each group."""

import functools
import math
import re
from collections.abc import Iterator
from typing import Any, ClassVar, TypeAlias

import numpy as np
import pandas as pd
import plotnine as p9
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.colors import to_rgba
from matplotlib.lines import Line2D
from matplotlib.markers import MarkerStyle
from matplotlib.transforms import Affine2D, IdentityTransform
from plotnine.coords.coord import coord
from plotnine.facets.layout import Layout
from plotnine.geoms.geom import geom
from plotnine.iapi import panel_view
from plotnine.scales.scale_shape import FILLED_SHAPES

from pkvpc.rendering.vector import MOST_MARKS

Columns: TypeAlias = dict[str, np.ndarray]

_POINTS = math.sqrt(math.pi)  # in one of plotnine's units of size
_PLAIN_COLOUR = re.compile(r"#[0-9a-fA-F]{6}(?:[0-9a-fA-F]{2})?|black|white|none")


class _ArrayGeom(geom):
    """A geom that draws each group in a panel from arrays, if the group has a single look."""

    LOOK: ClassVar[tuple[str, ...]] = ("color", "alpha", "size", "linetype")
    PLACE: ClassVar[tuple[str, ...]] = ("x", "y")
    UNIT = "group"

    def draw_layer(self, data: pd.DataFrame, layout: Layout, coord: coord) -> None:
        if (groups := self._groups(data) if len(data) else []) is None:
            super().draw_layer(data, layout, coord)
            return
        for panel, place, look in groups:
            self.draw_arrays(place, look, layout.axs[panel], layout.panel_params[panel])

    def draw_arrays(self, place: Columns, look: dict[str, Any], ax: Axes, view: panel_view) -> None:
        raise NotImplementedError

    def handle_na(self, data: pd.DataFrame) -> pd.DataFrame:
        needed = (name for name in (*self.PLACE, *self.LOOK) if name in data and name != "fill")
        if len(data) and not any(data[name].hasnans for name in needed):
            return data.reset_index(drop=True)
        return super().handle_na(data)

    def is_usual(self, look: dict[str, Any]) -> bool:
        colours = (look[name] for name in ("color", "fill") if look.get(name) is not None)
        return all(isinstance(each, str) and _PLAIN_COLOUR.fullmatch(each) for each in colours)

    @property
    def layering(self) -> dict[str, Any]:
        return {"zorder": self.params["zorder"], "rasterized": self.params["raster"]}

    def _groups(self, data: pd.DataFrame) -> list[tuple[int, Columns, dict[str, Any]]] | None:
        """List each group's panel, coordinates and look, or return None for an unusual layer."""
        places = {name: data[name].to_numpy() for name in self.PLACE if name in data}
        if self.params.get("arrow") or any(p.dtype.kind not in "fi" for p in places.values()):
            return None
        looks = {name: data[name].to_numpy() for name in self.LOOK}
        panels, groups = data["PANEL"].to_numpy(int) - 1, []
        for rows in _split(panels, data[self.UNIT].factorize(sort=True)[0]):
            look = {name: values[rows[0]] for name, values in looks.items()}
            if any(len(set(values[rows].tolist())) > 1 for values in looks.values()):
                return None
            if not self.is_usual(look):
                return None
            place = {name: values[rows].astype(float) for name, values in places.items()}
            groups.append((panels[rows[0]], place, look))
        return groups


def _split(panels: np.ndarray, units: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the row numbers of each unit in each panel, both in rising order."""
    keys = panels * (units.max() + 2) + units
    order = keys.argsort(kind="stable")
    yield from np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)


@functools.cache
def _colour(colour: str | None, alpha: float) -> Any:
    if colour is None or colour == "none":
        return "none"
    return to_rgba(colour, round(alpha * 255) / 255 if len(colour) <= len("#rrggbb") else None)


def _vertices(x: np.ndarray, y: np.ndarray, view: panel_view) -> np.ndarray:
    """Pair coordinates, putting an infinite one at the panel's edge."""
    x, y = (
        np.nan_to_num(values, nan=np.nan, neginf=axis.range[0], posinf=axis.range[1])
        if np.isinf(values).any()
        else values
        for values, axis in ((x, view.x), (y, view.y))
    )
    return np.stack([x, y], axis=-1)


class Blank(p9.geom_blank):
    def draw_layer(self, data: pd.DataFrame, layout: Layout, coord: coord) -> None:
        pass


class Points(_ArrayGeom, p9.geom_point):
    LOOK = ("color", "fill", "alpha", "size", "stroke", "shape")
    UNIT = "shape"

    def draw_arrays(self, place: Columns, look: dict[str, Any], ax: Axes, view: panel_view) -> None:
        marker, colour = _marker(look["shape"]), _colour(look["color"], look["alpha"])
        is_filled = look["shape"] in FILLED_SHAPES and look["fill"] is not None
        # Given a single size, Matplotlib draws a mark once and copies it to the nearest pixel, and
        # half a pixel further right and down. That is worth it for a layer too dense to be vector.
        is_dense = len(place["x"]) > MOST_MARKS
        back = Affine2D().translate(-0.5, 0.5)
        points = PathCollection(
            [marker],
            np.full(
                1 if is_dense else len(place["x"]),
                (look["size"] + look["stroke"]) ** 2 * np.pi,
            ),
            facecolors=_colour(look["fill"], look["alpha"]) if is_filled else colour,
            edgecolors=colour,
            linewidths=look["stroke"] * _POINTS,
            offsets=_vertices(place["x"], place["y"], view),
            offset_transform=ax.transData + back if is_dense else ax.transData,
            transform=IdentityTransform(),
            **self.layering,
        )
        ax.add_collection(points)


@functools.cache
def _marker(shape: str) -> Any:
    style = MarkerStyle(shape)
    return style.get_path().transformed(style.get_transform())


class Paths(_ArrayGeom, p9.geom_path):
    def draw_arrays(self, place: Columns, look: dict[str, Any], ax: Axes, view: panel_view) -> None:
        if len(place["x"]) < 2:
            return
        join = {"mitre": "miter"}.get(self.params["linejoin"], self.params["linejoin"])
        cap = {"square": "projecting"}.get(self.params["lineend"], self.params["lineend"])
        kind = {"solid": "solid", "dashed": "dash"}.get(look["linetype"])
        ends: dict[str, Any] = {f"{kind}_joinstyle": join, f"{kind}_capstyle": cap} if kind else {}
        x, y = _vertices(place["x"], place["y"], view).T
        line = Line2D(
            x,
            y,
            color=_colour(look["color"], look["alpha"]),
            linewidth=look["size"] * _POINTS,
            linestyle=look["linetype"],
            **ends,
            **self.layering,
        )
        ax.add_artist(line)


class Lines(Paths, p9.geom_line):
    pass


class Ribbons(_ArrayGeom, p9.geom_ribbon):
    LOOK = ("color", "fill", "alpha", "where")
    PLACE = ("x", "ymin", "ymax")

    def is_usual(self, look: dict[str, Any]) -> bool:
        return look["color"] == "none" and bool(look["where"]) and super().is_usual(look)

    def draw_arrays(self, place: Columns, look: dict[str, Any], ax: Axes, view: panel_view) -> None:
        order = place["x"].argsort(kind="stable")
        (x, low), (_, high) = (
            _vertices(place["x"], place[edge], view)[order].T for edge in ("ymin", "ymax")
        )
        fill = _colour(look["fill"], look["alpha"])
        ax.fill_between(x, low, high, facecolor=fill, edgecolor="none", lw=0, **self.layering)


class _SegmentGeom(_ArrayGeom):
    def ends(self, place: Columns, view: panel_view) -> np.ndarray:
        """The segments, each as a row of x, x at its end, y and y at its end."""
        raise NotImplementedError

    def draw_arrays(self, place: Columns, look: dict[str, Any], ax: Axes, view: panel_view) -> None:
        ends = self.ends(place, view)
        segments = LineCollection(
            _vertices(ends[:, :2], ends[:, 2:], view),  # type: ignore[arg-type]
            edgecolor=_colour(look["color"], look["alpha"]),
            linewidth=look["size"] * _POINTS,
            linestyle=look["linetype"],
            capstyle=self.params.get("lineend"),
            **self.layering,
        )
        ax.add_collection(segments)


def _rows(*columns: Any) -> np.ndarray:
    return np.stack(np.broadcast_arrays(*columns), axis=1)


def _distinct_rows(*columns: Any) -> np.ndarray:
    return np.array(list(dict.fromkeys(map(tuple, _rows(*columns).tolist()))))


class Segments(_SegmentGeom, p9.geom_segment):
    PLACE = ("x", "xend", "y", "yend")

    def ends(self, place: Columns, view: panel_view) -> np.ndarray:
        return _rows(*place.values())


class Horizontals(_SegmentGeom, p9.geom_hline):
    PLACE = ("yintercept",)

    def ends(self, place: Columns, view: panel_view) -> np.ndarray:
        return _distinct_rows(*view.x.range, place["yintercept"], place["yintercept"])


class Verticals(_SegmentGeom, p9.geom_vline):
    PLACE = ("xintercept",)

    def ends(self, place: Columns, view: panel_view) -> np.ndarray:
        return _distinct_rows(place["xintercept"], place["xintercept"], *view.y.range)


class Diagonals(_SegmentGeom, p9.geom_abline):
    PLACE = ("slope", "intercept")

    def ends(self, place: Columns, view: panel_view) -> np.ndarray:
        heights = (x * place["slope"] + place["intercept"] for x in view.x.range)
        return _distinct_rows(*view.x.range, *heights)


class Rug(_SegmentGeom, p9.geom_rug):
    def ends(self, place: Columns, view: panel_view) -> np.ndarray:
        rows = [np.empty((0, 4))]
        for name, sides, across in (("x", "bt", view.y), ("y", "lr", view.x)):
            low, high = across.range
            length = (high - low) * self.params["length"]
            for side, span in zip(sides, [(low, low + length), (high - length, high)], strict=True):
                if name in place and side in self.params["sides"]:
                    along = place[name], place[name]
                    rows.append(_rows(*along, *span) if name == "x" else _rows(*span, *along))
        return np.concatenate(rows)
