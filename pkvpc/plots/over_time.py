"""Plots against time: observed profiles and individual fits."""

from plotnine import (
    aes,
    facet_wrap,
    geom_blank,
    geom_hline,
    geom_path,
    geom_point,
    geom_rug,
    geom_segment,
    geom_vline,
    ggplot,
    labs,
    scale_color_manual,
    scale_linetype_manual,
)

from pkvpc.evaluation.individual_fits import Individuals
from pkvpc.evaluation.profiles import ObservedProfiles
from pkvpc.plots.broken_axis import BrokenAxis
from pkvpc.plots.facets import layout
from pkvpc.plots.scales import time_axes
from pkvpc.plots.scatter import dots
from pkvpc.plots.theme import BLUE, GREY, RED, WIDTH, parts, report_theme

_LINES = {"IPRED": "Individual prediction", "PRED": "Population prediction"}


def profiles(result: ObservedProfiles) -> ggplot:
    """Draw a spaghetti plot of the observations, with a thin line for each subject."""
    points = result.points
    n_rows, n_columns = layout(points["panel"].nunique())
    # Segments are drawn as one collection, whereas each group of a line is drawn by itself.
    ordered = points.sort_values(["curve", "x"], kind="stable")
    ends = ordered.groupby("curve")[["x", "y"]].shift(-1).add_suffix("end")
    joins = ordered.join(ends).dropna()
    alpha = 0.7 if len(joins) < 300 else 0.35
    lines = geom_segment(aes(xend="xend", yend="yend"), joins, color=GREY, size=0.25, alpha=alpha)
    panels = facet_wrap("panel", ncol=n_columns, scales="fixed" if result.log else "free_y")
    return ggplot(points, aes("x", "y")) + parts(
        lines if len(joins) else None,
        dots(points),
        _lloq_line(result.lloq),
        panels if n_rows * n_columns > 1 else None,
        time_axes(log=result.log, sparse=n_columns > 2),
        labs(x=result.x_label, y=result.y_label),
        report_theme(max(3.0, 0.5 + 1.45 * n_rows)),
    )


def individuals(result: Individuals) -> ggplot:
    """Draw DV, PRED, IPRED and the dose times against time, with a panel for each subject."""
    points, blq, lines, doses = result.shown, result.blq, result.strokes, result.doses
    log, n_columns = result.layout.log, result.layout.n_columns
    x_axis, y_axis = time_axes(log=log, sparse=True)
    cuts = ends = None
    if result.has_plain_axis:
        wider = result.ends
        ends = geom_blank(aes("TIME"), wider, inherit_aes=False) if len(wider) else None
    else:
        inches = 0.85 * WIDTH / n_columns - 0.3
        axis = BrokenAxis(result.segments, inches=inches, root=result.layout.root)
        points, blq, lines, doses = (
            rows.assign(TIME=axis.place(rows)) for rows in (points, blq, lines, doses)
        )
        x_axis = axis.scale()
        cuts = (
            geom_vline(aes(xintercept="x"), axis.cuts, color="#bdbdbd", size=1.6)
            if result.is_broken
            else None
        )
    lines = lines.assign(kind=lines["kind"].map(_LINES))
    joined = lines.duplicated("stroke", keep=False)
    style = aes(y="y", color="kind", linetype="kind", group="stroke")
    ticks = geom_rug(aes("TIME"), doses, inherit_aes=False, size=0.5, length=0.05)
    marks = geom_point(
        aes(y="y", color="kind"), lines[~joined], shape="_", size=4, show_legend=not joined.any()
    )
    linetypes = scale_linetype_manual(dict(zip(_LINES.values(), ("solid", "dashed"), strict=True)))
    n_rows = layout(result.segments["panel"].nunique(), n_columns)[0]
    return ggplot(points, aes("TIME", "DV")) + parts(
        ends,
        cuts,
        geom_path(style, lines[joined], size=0.6) if joined.any() else None,
        None if joined.all() else marks,
        geom_point(size=1.5, fill="white", stroke=0.5),
        geom_point(data=blq, shape="x", size=1.6, stroke=0.5) if len(blq) else None,
        ticks if len(doses) else None,
        _lloq_line(result.lloq),
        facet_wrap("panel", ncol=n_columns, scales="free"),
        scale_color_manual(dict(zip(_LINES.values(), (BLUE, RED), strict=True))),
        linetypes if joined.any() else None,
        [x_axis, y_axis],
        labs(x=result.x_label + ", square-root scale" * result.layout.root, y=result.y_label),
        report_theme(0.8 + min(1.55 * n_rows, 6.5)),
    )


def _lloq_line(lloq: float | None) -> geom_hline | None:
    return geom_hline(yintercept=lloq, linetype="dotted", size=0.5) if lloq else None
