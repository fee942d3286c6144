"""Plots of parameter uncertainty: bootstrap and SIR histograms, ΔOFV curves and profiles."""

import pandas as pd
from plotnine import (
    aes,
    coord_cartesian,
    facet_wrap,
    geom_hline,
    geom_line,
    geom_point,
    geom_rect,
    geom_vline,
    ggplot,
    labs,
    scale_color_manual,
    scale_linetype_manual,
    scale_shape_manual,
)

from pkvpc.plots.facets import layout
from pkvpc.plots.parameter_panels import parameter_panels
from pkvpc.plots.scales import linear_axes
from pkvpc.plots.theme import BLUE, GREY, PALE_BLUE, RED, parts, report_theme
from pkvpc.run.profiles import LIMIT_OFV

_MARKS = {"Estimate": (RED, "solid"), "Median": ("black", "dotted"), "95% CI": ("black", "dashed")}
_CURVES = {
    "Proposal": (BLUE, "dashed"),
    "Resamples": (RED, "solid"),
    "χ² reference": ("black", "dotted"),
}


def resampled(bars: pd.DataFrame, marks: pd.DataFrame) -> ggplot:
    """Draw each parameter's bootstrap or SIR histogram, with its estimate, median and 95% CI.

    `bars` has the columns ``panel, left, right, count``. `marks` has ``panel, mark, x`` for the
    vertical lines, where ``mark`` is "Estimate", "Median" or "95% CI".
    """
    colours, lines = ({name: style[n] for name, style in _MARKS.items()} for n in (0, 1))
    marks = marks.assign(
        mark=pd.Categorical(marks["mark"], list(_MARKS)).remove_unused_categories()
    )
    corners = aes(xmin="left", xmax="right", ymin=0, ymax="count")
    return ggplot(bars) + parts(
        geom_rect(corners, fill=PALE_BLUE, color=BLUE, size=0.2),
        geom_vline(aes(xintercept="x", color="mark", linetype="mark"), marks, size=0.6),
        scale_color_manual(values=colours),
        scale_linetype_manual(values=lines),
        labs(x="Parameter value", y="Count"),
        parameter_panels(bars["panel"].nunique()),
    )


def ofv_curves(curves: pd.DataFrame) -> ggplot:
    """Draw the ΔOFV of a SIR's proposal and resamples against χ², in a panel for each iteration.

    `curves` has the columns ``iteration, kind, quantile, delta_ofv, reference``, where ``kind`` is
    "Proposal" or "Resamples".
    """
    reference = curves.drop_duplicates(["iteration", "quantile"]).eval("delta_ofv = reference")
    lines = pd.concat([curves, reference.assign(kind="χ² reference")]).sort_values("iteration")
    titles = "Iteration " + lines["iteration"].astype(str)
    lines["panel"] = pd.Categorical(titles, titles.unique())
    n_rows, n_columns = layout(titles.nunique())
    colours, kinds = ({name: style[n] for name, style in _CURVES.items()} for n in (0, 1))
    return ggplot(lines, aes("quantile", "delta_ofv", color="kind", linetype="kind")) + parts(
        geom_line(size=0.6),
        facet_wrap("panel", ncol=n_columns),
        coord_cartesian(ylim=(min(0, lines["delta_ofv"].min()), 1.6 * curves["reference"].max())),
        scale_color_manual(values=colours),
        scale_linetype_manual(values=kinds),
        linear_axes(sparse=True),
        labs(x="Quantile", y="ΔOFV"),
        report_theme(max(3.0, 1.0 + 1.4 * n_rows)),
    )


def likelihood_profiles(curves: pd.DataFrame, limits: pd.DataFrame) -> ggplot:
    """Draw each parameter's rise in OFV against its value, with its 95% confidence limits.

    `curves` has the columns ``panel, value, delta_ofv, converged``, and `limits` has ``panel, x``.
    """
    return ggplot(curves, aes("value", "delta_ofv")) + parts(
        geom_hline(yintercept=LIMIT_OFV, color=RED, linetype="dashed", size=0.5),
        geom_vline(aes(xintercept="x"), limits, color=GREY, linetype="dotted", size=0.5),
        geom_line(data=curves[curves["converged"]], color=BLUE, size=0.6),
        geom_point(aes(shape="converged"), color=BLUE, size=1.2, show_legend=False),
        scale_shape_manual(values={True: "o", False: "x"}),
        labs(x="Parameter value", y="ΔOFV"),
        parameter_panels(curves["panel"].nunique()),
    )
