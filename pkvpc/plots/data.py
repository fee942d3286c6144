"""Plots of the data before any model: means, single subjects, doses, exposures and times."""

import numpy as np
import pandas as pd
from plotnine import (
    aes,
    element_text,
    facet_wrap,
    geom_abline,
    geom_blank,
    geom_line,
    geom_linerange,
    geom_point,
    geom_rug,
    geom_segment,
    ggplot,
    guide_legend,
    guides,
    labs,
    scale_color_cmap,
    scale_color_manual,
    scale_y_continuous,
    theme,
)

from pkvpc.evaluation.groups import MAX_GROUPS
from pkvpc.evaluation.nca.proportionality import Proportionality
from pkvpc.evaluation.observed_means import MeanProfiles
from pkvpc.formatting import plain
from pkvpc.plots.facets import layout
from pkvpc.plots.scales import linear_axes, linear_x_axis, log_axis, time_axes
from pkvpc.plots.scatter import dots
from pkvpc.plots.theme import BLUE, GREY, RED, Components, parts, report_theme

_LEGEND_TITLE = element_text(size=9, margin={"r": 8})


def mean_profiles(result: MeanProfiles, *, log: bool = False) -> ggplot:
    """Draw the mean and its standard error against time, with a colour for each dose group."""
    points = result.points
    if log:
        points = points[points["mean"] > 0]
        points = points.assign(
            lower=points["lower"].where(points["lower"] > 1e-3 * points["mean"], points["mean"])
        )
    n_rows, n_columns = layout(points["panel"].nunique(), 3)
    is_joined = points.duplicated(["panel", "group"], keep=False)
    return ggplot(points, aes("x", "mean", color="group")) + parts(
        geom_line(data=points[is_joined], size=0.6) if is_joined.any() else None,
        geom_linerange(aes(ymin="lower", ymax="upper"), size=0.4),
        geom_point(size=1.3),
        geom_blank(data=points.assign(x=0.0)),
        facet_wrap("panel", ncol=n_columns, scales="free_x") if n_rows * n_columns > 1 else None,
        time_axes(log=log, sparse=n_columns > 1),
        labs(x=result.x_label, y=result.y_label),
        report_theme(max(3.4, 1.1 + 1.6 * n_rows)),
        _ordered_colours(points["group"], result.group_label),
    )


def subject_profiles(
    points: pd.DataFrame, doses: pd.DataFrame, *, x_label: str, y_label: str, log: bool
) -> ggplot:
    """Draw DV against TIME with a `panel` for each subject, and a ring where it `is_flagged`.

    Points of one `curve` are joined. BLQ samples, which have no DV, and `doses` are ticks.
    """
    measured = points[points["DV"] > 0] if log else points[points["DV"].notna()]
    ends = measured.groupby("curve")[["TIME", "DV"]].shift(-1).add_suffix("_next")
    joins, flagged = measured.join(ends).dropna(subset="DV_next"), measured[measured["is_flagged"]]
    below = points[points["DV"].isna()]
    n_rows, n_columns = layout(points["panel"].nunique(), 4)
    return ggplot(measured, aes("TIME", "DV")) + parts(
        geom_segment(aes(xend="TIME_next", yend="DV_next"), joins, color=GREY, size=0.3)
        if len(joins)
        else None,
        geom_point(color=BLUE, size=1.1, stroke=0.2),
        geom_point(data=flagged, color=RED, fill="none", size=3.5, stroke=0.7)
        if len(flagged)
        else None,
        geom_rug(aes("TIME"), doses, inherit_aes=False, sides="t", size=0.4, length=0.05)
        if len(doses)
        else None,
        geom_rug(aes("TIME"), below, inherit_aes=False, color=RED, size=0.6, length=0.05)
        if len(below)
        else None,
        facet_wrap("panel", ncol=n_columns, scales="free_x" if log else "free"),
        time_axes(log=log, sparse=True),
        labs(x=x_label, y=y_label),
        report_theme(max(2.6, 0.5 + 1.35 * n_rows)),
    )


def dose_proportionality(result: Proportionality, *, x_label: str) -> ggplot:
    """Draw each exposure against the dose on log axes, with the power model and a slope of 1."""
    points, fits = result.exposures, result.fits.set_index("panel")
    logs = np.log(points[["dose", "value"]]).groupby(points["panel"], observed=True).mean()
    lines = pd.concat([fits.assign(dose=fits[end]) for end in ("lowest", "highest")])
    lines = lines.assign(
        value=np.exp(lines["intercept"]) * lines["dose"] ** lines["slope"],
        proportional=lines["dose"]
        * np.exp(logs["value"] - logs["dose"]).reindex(lines.index).to_numpy(),
    ).reset_index()
    lines["panel"] = lines["panel"].astype(points["panel"].dtype)
    n_rows, n_columns = layout(len(fits), 2)
    return ggplot(points, aes("dose", "value")) + parts(
        dots(points),
        geom_line(aes(y="proportional"), lines, size=0.5),
        geom_line(data=lines, color=RED, size=0.9, linetype="dashed"),
        facet_wrap("panel", ncol=n_columns, scales="free"),
        [log_axis("x"), log_axis("y")],
        labs(x=x_label, y="Exposure"),
        report_theme(min(7.5, 0.6 + 2.2 * n_rows)),
    )


def dosing_histories(events: pd.DataFrame, *, x_label: str, dose_label: str) -> ggplot:
    """Draw a row for each subject, with a mark for each dose and a tick for each sample."""
    events = events.assign(place=-events.groupby("subject").ngroup())
    given, sampled = (events[events["event"] == kind] for kind in ("dose", "sample"))
    names = events.drop_duplicates("subject")
    amounts = np.sort(given["AMT"].unique())
    colours: Components = [
        scale_color_cmap("viridis", name=dose_label),
        theme(legend_title=_LEGEND_TITLE),
    ]
    if len(amounts) <= MAX_GROUPS:
        levels = given["AMT"].astype(pd.CategoricalDtype(amounts))
        given = given.assign(AMT=levels.cat.rename_categories([plain(float(a)) for a in amounts]))
        colours = _ordered_colours(given["AMT"], dose_label, always=True)
    return ggplot(given, aes("TIME", "place")) + parts(
        geom_point(aes(color="AMT"), shape="s", size=2.6, stroke=0),
        geom_point(aes(y="place - 0.36"), sampled, shape="|", size=1.3, stroke=0.5)
        if len(sampled)
        else None,
        scale_y_continuous(
            breaks=names["place"].tolist(), labels=names["ID"].tolist(), expand=(0, 0.8)
        ),
        linear_x_axis(),
        labs(x=x_label, y="ID"),
        report_theme(max(2.6, 1.3 + 0.15 * len(names))),
        theme(axis_text_y=element_text(size=7.5)),
        colours,
    )


def sample_times(points: pd.DataFrame, *, x_label: str) -> ggplot:
    """Draw the `actual` time against the `nominal` one, and beside it their difference."""
    titles = ["Actual time", "Actual − nominal time"]
    late = points["actual"] - points["nominal"]
    both = pd.concat(
        [
            points.assign(panel=titles[0], y=points["actual"]),
            points.assign(panel=titles[1], y=late),
        ],
        ignore_index=True,
    )
    return ggplot(both, aes("nominal", "y")) + parts(
        geom_abline(
            aes(slope="slope", intercept="zero"),
            pd.DataFrame({"panel": titles, "slope": [1, 0], "zero": 0}),
            size=0.5,
        ),
        dots(both),
        facet_wrap("panel", scales="free_y"),
        linear_axes(sparse=True),
        labs(x=x_label, y=""),
        report_theme(3.0),
    )


def _ordered_colours(levels: pd.Series, title: str, *, always: bool = False) -> Components:
    """Colours from dark to light for ordered groups, with a legend unless there is only one."""
    from matplotlib import colormaps, colors

    names = list(levels.cat.categories)
    shades = colormaps["viridis"](np.linspace(0, 0.88, len(names))) if names[1:] else [BLUE]
    return [
        scale_color_manual(dict(zip(names, map(colors.to_hex, shades), strict=True)), name=title),
        guides(color=guide_legend(nrow=1 + len(names) // 8, byrow=True)),
        theme(
            legend_title=_LEGEND_TITLE,
            legend_position="bottom" if names[1:] or always else "none",
        ),
    ]
