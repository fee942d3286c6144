"""A canvas that draws each number once in a process, and copies its image from then on.

The same few numbers label most axes. A copy lies on whole pixels, so up to half a pixel from where
Matplotlib would draw it.
"""

import functools
import math
import re
from typing import Any

import numpy as np
from matplotlib.backend_bases import GraphicsContextBase
from matplotlib.backends.backend_agg import FigureCanvasAgg, RendererAgg
from matplotlib.font_manager import FontProperties

_NUMBER = re.compile(r"[-−\d.,% ]+")


class Canvas(FigureCanvasAgg):
    def get_renderer(self) -> RendererAgg:
        renderer = super().get_renderer()
        renderer.__class__ = _Renderer
        return renderer


class _Renderer(RendererAgg):
    def draw_text(  # type: ignore[override]
        self,
        gc: GraphicsContextBase,
        x: float,
        y: float,
        s: str,
        prop: FontProperties,
        angle: float,
        ismath: bool = False,
        mtext: Any = None,
    ) -> None:
        is_clipped = gc.get_clip_rectangle() is not None or gc.get_clip_path()[0] is not None
        if ismath or angle or is_clipped or not _NUMBER.fullmatch(s):
            super().draw_text(gc, x, y, s, prop, angle, ismath, mtext)
            return
        image, margin = _image(s, prop.copy(), gc.get_rgb(), self.dpi)
        self.draw_image(self.new_gc(), round(x) - margin, round(self.height - y) - margin, image)


@functools.lru_cache(2000)
def _image(text: str, font: FontProperties, colour: Any, dpi: float) -> tuple[np.ndarray, int]:
    """Draw a text, and return its rows from the bottom up, and the margin around its origin."""
    em = math.ceil(font.get_size_in_points() * dpi / 72)
    margin = math.ceil(em / 3)
    renderer = RendererAgg(em * len(text) + 2 * margin, em + 2 * margin, dpi)
    gc = renderer.new_gc()
    gc.set_foreground(colour, isRGBA=True)
    renderer.draw_text(gc, margin, em + margin, text, font, 0)
    image = np.asarray(renderer.buffer_rgba())[::-1]
    inked = np.flatnonzero(image[..., 3].any(axis=0))
    return image[:, : inked.max(initial=0) + 1].copy(), margin
