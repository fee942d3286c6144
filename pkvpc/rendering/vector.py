"""Write a figure that has been laid out as SVG, which a PDF holds as lines and searchable text."""

import io
import re

import matplotlib as mpl
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.cbook import is_math_text
from matplotlib.collections import Collection, PathCollection
from matplotlib.figure import Figure
from matplotlib.text import Text

from pkvpc.plots.theme import FONT

MOST_MARKS = 600  # points and segments in a figure, above which they become a raster layer
_FEW_MARKS = 20  # in one layer of a panel, which stay vector even then
# The fonts of the PDF's text, in which Typst then sets the labels. They have the widths of `FONT`.
_TEXT_FONTS = b"'Times New Roman', 'Liberation Serif', 'Libertinus Serif'"
_FONT_FAMILY = re.compile(rb'(<text [^>]*?font-family: )([^;"]*)')
_NOT_IN_XML = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]|\xef\xbf[\xbe\xbf]")


def as_svg(figure: Figure) -> bytes:
    """Write a figure that has been drawn once as SVG, keeping its layout.

    Labels stay text, except in a figure with a Matplotlib formula, whose fonts Typst lacks.
    """
    figure.set_layout_engine("none")
    layers = [layer for axes in figure.axes for layer in axes.collections]
    if sum(map(_n_marks, layers)) > MOST_MARKS:
        for layer in layers:
            layer.set_rasterized(_n_marks(layer) > _FEW_MARKS)
    for layer in layers:
        # With one size, the file defines a layer's mark once, and not for each point.
        is_dots = isinstance(layer, PathCollection) and not layer.get_rasterized()
        if is_dots and len(set(sizes := layer.get_sizes())) == 1:  # type: ignore[attr-defined]
            layer.set_sizes(sizes[:1])  # type: ignore[attr-defined]
    formulas = any(
        text.get_parse_math() and is_math_text(text.get_text()) for text in figure.findobj(Text)
    )
    with mpl.rc_context({"svg.fonttype": "path" if formulas else "none", "svg.hashsalt": "pkvpc"}):
        FigureCanvasSVG(figure).print_svg(svg := io.BytesIO(), metadata={"Date": None})
    return _FONT_FAMILY.sub(_with_text_fonts, _NOT_IN_XML.sub("\ufffd".encode(), svg.getvalue()))


def _n_marks(layer: Collection) -> int:
    return max(len(layer.get_paths()), len(layer.get_offsets()))  # type: ignore[arg-type]


def _with_text_fonts(match: re.Match[bytes]) -> bytes:
    """Replace the theme's font by the text's. Any other font gets those as a fallback."""
    is_own = FONT.encode() in match[2]
    return match[1] + (_TEXT_FONTS if is_own else match[2] + b", " + _TEXT_FONTS)
