"""Figures of exposure in several populations beside a reference group, and of dose selection."""

import numpy as np
import pandas as pd
import plotnine as p9

from pkvpc.plots.facets import layout
from pkvpc.plots.scales import linear_x_axis, log_axis, time_axes
from pkvpc.plots.theme import BLUE, GREY, PALE_BLUE, parts, report_theme
from pkvpc.plots.trials import COLOURS, SHAPES, TALLEST, cycled, in_order

_RANGE = "#dcdcdc"
_HALF_BOX = 0.28


def exposures(rows: pd.DataFrame, reference: pd.DataFrame) -> p9.ggplot:
    """Draw each group's exposure as a box over the reference group's 90% range, by metric.

    `rows` has the columns ``metric``, its ``title``, ``label``, ``series`` (the colour),
    ``is_marked`` (an open box), ``p5``, ``p25``, ``median``, ``p75`` and ``p95``. `reference` has a
    row for each metric.
    """
    n_panels = rows["title"].nunique()
    titles, labels = (
        in_order(rows["title"], 66 // n_panels - 2),
        in_order(_broken(rows["label"], 36), 36),
    )
    wrapped = dict(zip(rows["title"], titles, strict=True))
    reference = reference.assign(
        title=pd.Categorical(reference["title"].map(wrapped), titles.categories)
    ).dropna(subset="title")
    series = in_order(rows["series"], 30)
    colours = cycled(COLOURS, len(series.categories))
    rows = rows.assign(title=titles, series=series, y=-labels.codes.astype(float))
    rows = rows.assign(low=rows["y"] - _HALF_BOX, high=rows["y"] + _HALF_BOX)
    rows["fill"] = np.where(rows["is_marked"], "white", np.array(colours)[series.codes] + "66")
    is_log = is_positive(rows, reference)
    n_rows, n_lines = len(labels.categories), 1 + max(x.count("\n") for x in labels.categories)
    has_legend = len(colours) > 1
    box = p9.aes(xmin="p25", xmax="p75", ymin="low", ymax="high")
    whole = {"ymin": -np.inf, "ymax": np.inf, "inherit_aes": False}
    return p9.ggplot(rows, p9.aes(color="series")) + parts(
        p9.geom_rect(p9.aes(xmin="p5", xmax="p95"), reference, fill=_RANGE, alpha=0.7, **whole),
        p9.geom_vline(p9.aes(xintercept="median"), reference, color=GREY, linetype="dashed"),
        p9.geom_segment(p9.aes(x="p5", xend="p95", y="y", yend="y"), size=0.6),
        p9.geom_rect(box, fill="white", show_legend=False),
        p9.geom_rect(p9.aes(**box, fill="fill"), size=0.5, show_legend=False),
        p9.geom_segment(p9.aes(x="median", xend="median", y="low", yend="high"), size=1),
        p9.scale_color_manual(colours),
        p9.scale_fill_identity(),
        p9.scale_y_continuous(
            breaks=list(range(0, -n_rows, -1)), labels=list(labels.categories), expand=(0, 0.4)
        ),
        p9.facet_wrap("title", nrow=1, scales="free_x"),
        log_axis("x", sparse=True) if is_log else linear_x_axis(sparse=True),
        p9.guides(color=p9.guide_legend(ncol=3)),
        p9.labs(x="", y=""),
        report_theme(min(1 + 0.4 * has_legend + n_rows * (0.13 + 0.12 * n_lines), TALLEST)),
        p9.theme(
            legend_position="bottom" if has_legend else "none",
            panel_grid_major_y=p9.element_blank(),
        ),
    )


def is_positive(rows: pd.DataFrame, reference: pd.DataFrame) -> bool:
    """Whether `exposures` draws these rows on logarithmic axes."""
    shown = reference[reference["metric"].isin(rows["metric"])]
    return bool((rows["p5"] > 0).all() and (shown["p5"] > 0).all())


def strengths(rows: pd.DataFrame, goals: pd.DataFrame, *, x: str) -> p9.ggplot:
    """Draw a ratio or a percentage against the dose, with a line for each band.

    `rows` has the columns ``panel``, ``series``, ``amount``, ``value`` and ``selected``. `goals`
    has each ``panel`` with the ``value`` that is aimed at. `x` is the title of the x axis.
    """
    panels = in_order(rows["panel"], 44)
    wrapped = dict(zip(rows["panel"], panels, strict=True))
    goals = goals.assign(panel=pd.Categorical(goals["panel"].map(wrapped), panels.categories))
    rows = rows.assign(panel=panels, series=in_order(rows["series"], 30))
    n_rows, n_columns = layout(len(panels.categories), 2)
    n_series, amounts = rows["series"].nunique(), sorted(set(rows["amount"]))
    ticks = p9.scale_x_log10(breaks=amounts, labels=[f"{x:g}" for x in amounts], minor_breaks=[])
    return p9.ggplot(rows, p9.aes("amount", "value")) + parts(
        p9.geom_hline(p9.aes(yintercept="value"), goals, color=GREY, linetype="dashed"),
        p9.geom_line(p9.aes(color="series"), size=0.6),
        p9.geom_point(p9.aes(color="series", shape="series"), size=1.6),
        p9.geom_point(data=rows[rows["selected"]], size=4.5, fill="none", stroke=0.6),
        p9.scale_color_manual(cycled(COLOURS, n_series)),
        p9.scale_shape_manual(cycled(SHAPES, n_series)),
        p9.facet_wrap("panel", ncol=n_columns, scales="free_y"),
        ticks if len(amounts) <= 8 else log_axis("x", sparse=True),
        p9.guides(color=p9.guide_legend(ncol=4), shape=p9.guide_legend(ncol=4)),
        p9.labs(x=x, y=""),
        report_theme(min(1.1 + 2.1 * n_rows, TALLEST)),
        p9.theme(legend_position="bottom" if n_series > 1 else "none"),
    )


def profiles(rows: pd.DataFrame, reference: pd.DataFrame, *, x: str, y: str) -> p9.ggplot:
    """Draw each group's median and 90% range over time, over those of the reference group.

    Both frames have the columns ``time``, ``p5``, ``median`` and ``p95``, and `rows` has each
    panel's ``label``. `x` and `y` are the axes' titles.
    """
    rows = rows.assign(label=in_order(_broken(rows["label"], 0), 32))
    n_rows, n_columns = layout(rows["label"].nunique(), 3)
    band, behind = p9.aes(ymin="p5", ymax="p95"), reference[["time", "p5", "median", "p95"]]
    return p9.ggplot(rows, p9.aes("time")) + parts(
        p9.geom_ribbon(band, behind, fill=_RANGE),
        p9.geom_ribbon(band, fill=PALE_BLUE, alpha=0.45, color=BLUE, size=0.2),
        p9.geom_line(p9.aes(y="median"), behind, color=GREY, linetype="dashed", size=0.5),
        p9.geom_line(p9.aes(y="median"), color=BLUE, size=0.7),
        p9.facet_wrap("label", ncol=n_columns),
        time_axes(log=False, sparse=n_columns > 1),
        p9.labs(x=x, y=y),
        report_theme(min(0.7 + 1.6 * n_rows, TALLEST)),
    )


def _broken(labels: pd.Series, longest: int) -> list[str]:
    """Put the dose on a line of its own, in each label of a group that is over `longest`."""
    return [x if len(x) <= longest else "\n".join(x.rsplit(": ", 1)) for x in labels]
