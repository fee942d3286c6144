"""Draw a ggplot as PNG and SVG images. Run as a script, this module is a worker that does so."""

from __future__ import annotations

import gc
import io
import os
import pickle
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure
    from plotnine import ggplot

DPI = 200
#: The files of one figure, by their suffix.
Images: TypeAlias = dict[str, bytes]


def draw(plot: ggplot) -> bytes:
    """Draw a plot as a 256-colour PNG image, which is a quarter of the size of full colour."""
    return draw_images(plot, vector=False)[".png"]


def draw_images(plot: ggplot, *, vector: bool) -> Images:
    """Lay a plot out once, and draw it as PNG and, if `vector` is set, as SVG.

    A plot whose points can be identified also gets a file that says where they are.
    """
    import matplotlib.style
    from plotnine import theme

    from pkvpc.rendering import points
    from pkvpc.rendering.fast.canvas import Canvas
    from pkvpc.rendering.fast.components import with_fast_components

    # The default style gives the same image whatever the user's matplotlibrc.
    with matplotlib.style.context("default"), _plain_column_names():
        plot = with_fast_components(plot)
        plot += theme(dpi=DPI)
        canvas = Canvas(plot.draw())
        _add_fallback_font(canvas.figure)
        canvas.draw()
        images = {".png": _as_png(canvas)}
        if points.has_records(plot):
            images[points.SUFFIX] = points.locate(plot)
        if vector:
            from pkvpc.rendering.vector import as_svg

            images[".svg"] = as_svg(canvas.figure)
    return images


def _add_fallback_font(figure: Figure) -> None:
    """Let labels take any letter that their font lacks from Matplotlib's largest font."""
    from matplotlib.text import Text

    for text in figure.findobj(Text):
        if not text.get_text().isascii():
            text.set_fontfamily([*text.get_fontfamily(), "DejaVu Sans"])


def _as_png(canvas: FigureCanvasAgg) -> bytes:
    from PIL import Image

    image = Image.frombytes("RGB", canvas.get_width_height(), canvas.buffer_rgba(), "raw", "RGBX")
    image = image.quantize(256, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE)
    # The palette holds averages, which would turn the white background grey.
    image.putpalette([255 if level > 252 else level for level in image.getpalette() or []])
    png = io.BytesIO()
    image.save(png, "PNG", dpi=(DPI, DPI))
    return png.getvalue()


@contextmanager
def _plain_column_names() -> Iterator[None]:
    """Keep column names as Python strings: pandas 3 holds them in Arrow, where look-up is slow."""
    import pandas as pd

    if not pd.__version__.startswith("3."):
        yield
        return
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*infer_string")
        with pd.option_context("future.infer_string", False):
            yield


def draw_packed(packed: bytes, vector: bool) -> Images:
    """Draw a plot that was pickled by `pkvpc.rendering.plot_pickling.pack`."""
    plot, variables = pickle.loads(packed)
    plot.environment = plot.environment.with_outer_namespace(variables)
    return draw_images(plot, vector=vector)


def collect_garbage_rarely() -> None:
    """Make garbage collection rarer, since it otherwise takes a third of Matplotlib's time."""
    gc.set_threshold(100_000)


def _serve() -> None:
    """Read pickled plots from standard input, and write each one's images to standard output."""
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # so that a stray print spoils no answer
    collect_garbage_rarely()
    import plotnine

    import pkvpc.plots  # noqa: F401 (now, while there is nothing to draw)

    # The first figure loads the fonts and the rest of Matplotlib; its image says "ready".
    images = draw_images(plotnine.ggplot() + plotnine.theme(figure_size=(1, 1)), vector=False)
    gc.freeze()
    while True:
        pickle.dump(images, answers)
        answers.flush()
        images = draw_packed(*pickle.load(sys.stdin.buffer))


if __name__ == "__main__":
    _serve()
