"""Layers and styles that all predictive checks use: observed lines over simulated bands."""

import math
import re
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from plotnine import (
    aes,
    element_blank,
    element_text,
    geom_line,
    geom_point,
    geom_rect,
    geom_ribbon,
    ggplot,
    labs,
    scale_color_manual,
    theme,
)

from pkvpc.plots.scales import linear_x_axis, root_x_axis
from pkvpc.plots.theme import RED, Components, report_theme
from pkvpc.settings.vpc import VpcOptions

# The median's band is the darker one, so that the two kinds differ in greyscale too.
MEDIAN_FILL, OUTER_FILL = "#d6604d99", "#4393c347"
DASHED, SHORT_DASHED = (0, (4, 1.6)), (0, (3, 2))
_LINE = 108  # characters in a line of a footnote


def in_panels(frame: pd.DataFrame, panels: Mapping[str, str]) -> pd.DataFrame:
    """Add the facet column ``panel``, the title that `panels` gives each row's ``stratum``."""
    titles = list(dict.fromkeys(panels.values()))
    return frame.assign(panel=pd.Categorical(frame["stratum"].map(panels), titles))


def grid(n: int) -> tuple[int, int]:
    """The numbers of rows and columns in which a predictive check lays out `n` panels."""
    columns = n if n <= 3 else min(math.ceil(math.sqrt(n)), 4)
    return math.ceil(n / columns), columns


def line(bands: pd.DataFrame, mapping: aes, **style: Any) -> geom_line:
    """A layer of lines that join the bins; a panel with one bin gets a line across that bin."""
    return geom_line(mapping, across_lone_bins(bands.dropna(subset=mapping["y"])), **style)


def across_lone_bins(bands: pd.DataFrame) -> pd.DataFrame:
    """Return `bands` with a panel's only bin repeated at its two edges, so that it has a width."""
    joined = bands.duplicated(["panel", "stat"], keep=False)
    ends = (bands[~joined].assign(x=bands.loc[~joined, edge]) for edge in ("bin_lo", "bin_hi"))
    return pd.concat([bands[joined], *ends])


def area(bands: pd.DataFrame, options: VpcOptions) -> geom_ribbon | geom_rect:
    """A layer of bands: ribbons that follow the curve, or boxes for bins that the user has set."""
    ends = {"ymin": "sim_lo", "ymax": "sim_hi", "fill": "band"}
    if options.has_fixed_bins:
        return geom_rect(aes(xmin="bin_lo", xmax="bin_hi", **ends), bands)
    return geom_ribbon(aes(**ends), across_lone_bins(bands))


def marks(bands: pd.DataFrame, outside: pd.Series, size: float = 1.6) -> Components:
    """Layers with a point at each observed statistic, and a red diamond where `outside`."""
    points = geom_point(aes(y="obs"), bands.dropna(subset="obs"), size=size, stroke=0)
    beyond = bands[outside].dropna(subset="obs").assign(where="Outside")
    diamonds = geom_point(aes(y="obs", color="where"), beyond, size=size + 0.5, stroke=0, shape="D")
    return [points, diamonds, scale_color_manual([RED])] if len(beyond) else [points]


def x_axis(label: str, *, root: bool, n_columns: int = 1) -> Components:
    """The x scale and its title: square-root if `root`, to spread early samples, else linear.

    The more columns of panels there are, the fewer breaks each gets.
    """
    if root:
        return [root_x_axis(n_columns), labs(x=f"{label}, square-root scale")]
    return [linear_x_axis(sparse=n_columns > 1), labs(x=label)]


def y_title(label: str, height: float) -> labs:
    """The title of the y axis, wrapped to fit a figure that is `height` inches high.

    No line ends within parentheses.
    """
    whole = re.sub(r"\(.*?\)", lambda part: part[0].replace(" ", "\xa0"), label)
    lines = textwrap.fill(whole, max(int(14 * (height - 1.2)), 16), break_on_hyphens=False)
    return labs(y=lines.replace("\xa0", " "))


def band_theme(height: float) -> theme:
    """The report's theme with a compact legend, for a figure that is `height` inches high."""
    return report_theme(height) + theme(
        legend_key_width=20,
        legend_key_height=10,
        legend_box="horizontal",
        legend_box_spacing=0.005,
        legend_text=element_text(size=9),
    )


def flagged(flags: Sequence[str]) -> Components:
    """Return the plot components that print the sentences `flags` as a footnote."""
    style = element_text(size=9, color="#444444", ha="left", ma="left", linespacing=1.3)
    return [labs(caption=textwrap.fill(" ".join(flags), _LINE) or None), theme(plot_caption=style)]


def footnote_height(flags: Sequence[str]) -> float:
    """The inches to add to a figure for the footnote of `flagged`."""
    return 0.35 + 0.16 * len(textwrap.wrap(" ".join(flags), _LINE)) if flags else 0


def without_footnote(plot: ggplot) -> ggplot:
    """Remove the footnote of a figure whose caption says the same, as in a report."""
    return plot + labs(caption="") + theme(plot_caption=element_blank())
