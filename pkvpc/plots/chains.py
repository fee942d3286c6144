"""Trace and density plots of the chains of a Bayesian run."""

from itertools import cycle

import pandas as pd
from plotnine import (
    aes,
    element_blank,
    geom_line,
    ggplot,
    guide_legend,
    guides,
    labs,
    scale_color_manual,
    theme,
)

from pkvpc.plots.parameter_panels import parameter_panels
from pkvpc.plots.theme import BLUE, GREY, RED, Components, parts

_COLOURS = (BLUE, RED, "#e69f00", "#009e73", "#56b4e9", "#cc79a7", "#8c510a", GREY)


def chain_traces(points: pd.DataFrame) -> ggplot:
    """Draw each chain's samples against iteration, with a panel for each parameter.

    `points` has the columns ``panel, chain, iteration, value``.
    """
    return ggplot(points, aes("iteration", "value", color="chain")) + parts(
        geom_line(size=0.2, alpha=0.55), labs(x="Iteration", y=""), _by_chain(points)
    )


def chain_densities(curves: pd.DataFrame) -> ggplot:
    """Draw each chain's posterior density, with a panel for each parameter.

    `curves` has the columns ``panel, chain, value, density``.
    """
    return ggplot(curves, aes("value", "density", color="chain")) + parts(
        geom_line(size=0.5),
        labs(x="Parameter value", y="Density"),
        _by_chain(curves),
        theme(axis_text_y=element_blank(), axis_ticks_major_y=element_blank()),
        theme(panel_spacing_x=0.04),
    )


def _by_chain(frame: pd.DataFrame) -> Components:
    chains = frame["chain"].unique().tolist()
    legend = guide_legend(ncol=4, byrow=True, override_aes={"size": 1, "alpha": 1})
    return [
        *parameter_panels(frame["panel"].nunique()),
        scale_color_manual(values=dict(zip(chains, cycle(_COLOURS))), breaks=chains),
        guides(color=legend if 1 < len(chains) <= len(_COLOURS) else "none"),
    ]
