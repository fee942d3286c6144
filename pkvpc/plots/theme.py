"""The colours, width and plotnine themes of all figures."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias

from plotnine import (
    element_blank,
    element_line,
    element_rect,
    element_text,
    theme,
    theme_bw,
    theme_void,
)

if TYPE_CHECKING:
    from plotnine.ggplot import PlotAddable

#: Layers, scales, facets, labels and themes, which one ``+`` adds to a plot.
Components: TypeAlias = "list[PlotAddable]"

WIDTH = 6.5  # inches: the text width of a Letter page
FONT = "STIXGeneral"  # it comes with Matplotlib, and has the widths of Times, the report's type
BLUE = "#2166ac"
PALE_BLUE = "#bcd3e8"
RED = "#b2182b"
GREY = "#555555"


def parts(*added: "PlotAddable | Sequence[PlotAddable] | None") -> Components:
    """List what to add to a plot with one ``+``, since each ``+`` copies the whole plot."""
    lists = (each if isinstance(each, Sequence) else [each] for each in added if each is not None)
    return [part for each in lists for part in each]


def report_theme(height: float = 4.0) -> theme:
    """The report's black-on-white theme, for a figure 6.5 inches wide and `height` high."""
    changes = theme(
        figure_size=(WIDTH, height),
        text=element_text(parse_math=False),  # a label's dollar signs are text
        axis_text=element_text(color="black", size=9),
        panel_grid_major=element_line(color="#e8e8e8", size=0.4),
        panel_grid_minor=element_blank(),
        strip_background=element_rect(fill="#eef1f5", color="#7f7f7f"),
        strip_text=element_text(color="black", size=9),
        legend_text=element_text(size=9),
        panel_spacing_x=0.018,
        legend_position="bottom",
        legend_title=element_blank(),
        legend_key=element_blank(),
    )
    return theme_bw(base_size=10, base_family=FONT).add_theme(changes)


def drawing_theme(height: float) -> theme:
    """A theme with a white background and no axes, for a diagram that is `height` inches high."""
    return theme_void(base_family=FONT) + theme(
        figure_size=(WIDTH, height),
        plot_background=element_rect(fill="white", color="white"),
        plot_margin=0,
    )


def literal(text: str) -> str:
    r"""Escape dollar signs for ``geom_text``, which would read ``$...$`` as a formula.

    >>> print(literal("US$"))
    US\$
    """
    return text.replace("$", r"\$")
