"""Figures of simulated dosing scenarios and clinical trials."""

import math
import textwrap
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd
import plotnine as p9
from matplotlib import colormaps, colors

from pkvpc.formatting import plain
from pkvpc.plots.curves import event_curves
from pkvpc.plots.facets import layout
from pkvpc.plots.scales import linear_axes, linear_x_axis, time_axes
from pkvpc.plots.theme import BLUE, GREY, PALE_BLUE, RED, parts, report_theme

# Okabe and Ito's colours, which most colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_LINES, SHAPES = ("solid", "dashed", "dashdot", "dotted"), "o^sDvP"
_BANDS = {"DV": "90% range with residual error", "IPRED": "90% range without residual error"}
_MEDIANS = {"IPRED": "Median individual prediction", "PRED": "Median population prediction"}
TALLEST = 7.0


def regimen_profiles(rows: pd.DataFrame, *, x: str, y: str, log: bool = False) -> p9.ggplot:
    """Draw simulated medians and 90% prediction intervals over time, in a panel per regimen.

    `rows` are one measure's `SimulatedScenarios.profiles`. `x` and `y` are the axes' titles.
    """
    rows = rows.assign(regimen=in_order(rows["regimen"], 28))
    if log:
        floor = rows["p95"].max() / 1e4
        rows = rows[rows["median"] > floor].assign(p5=lambda kept: kept["p5"].clip(floor))
    rows = rows.assign(p95=rows["p95"].clip(upper=ceiling(rows)))
    bands, lines = (
        rows.assign(key=pd.Categorical(rows["level"].map(names), list(names.values()))).dropna()
        for names in (_BANDS, _MEDIANS)
    )
    n_rows, n_columns = layout(rows["regimen"].nunique(), 3)
    return p9.ggplot(mapping=p9.aes("time")) + parts(
        p9.geom_ribbon(p9.aes(ymin="p5", ymax="p95", fill="key"), bands),
        p9.geom_line(p9.aes(y="median", linetype="key", color="key"), lines, size=0.55),
        p9.scale_fill_manual(dict(zip(_BANDS.values(), ("#dde8f3", "#a3c2e0"), strict=True))),
        p9.scale_color_manual(["black", RED]),
        p9.scale_linetype_manual(["solid", "dashed"]),
        p9.guides(
            fill=p9.guide_legend(ncol=1),
            color=p9.guide_legend(ncol=1),
            linetype=p9.guide_legend(ncol=1),
        ),
        p9.facet_wrap("regimen", ncol=n_columns),
        time_axes(log=log, sparse=n_columns > 1),
        p9.labs(x=x, y=y),
        report_theme(min(1.3 + 1.9 * n_rows, TALLEST)),
        p9.theme(legend_box="horizontal"),
    )


def ceiling(rows: pd.DataFrame) -> float:
    """The height at which `regimen_profiles` cuts off its bands; infinite if there is none.

    It is ten times the highest 95th percentile of IPRED, since a log-scale residual error can make
    the observations' band far higher than that. Measures that can be negative are not cut off.
    """
    highest = rows.loc[rows["level"] == "IPRED", "p95"].max()
    return float(10 * highest if highest > 0 and (rows["p5"] >= 0).all() else math.inf)


def ranges(rows: pd.DataFrame) -> p9.ggplot:
    """Draw each regimen's median exposure and 5th to 95th percentile, in a panel per metric.

    `rows` has the columns ``title`` (the metric), ``regimen``, ``median``, ``p5`` and ``p95``.
    """
    regimens = in_order(rows["regimen"], 24)
    rows = rows.assign(
        regimen=regimens.reorder_categories(regimens.categories[::-1]),
        title=in_order(rows["title"], 34),
    )
    n_rows, n_columns = layout(rows["title"].nunique(), 2)
    return p9.ggplot(rows, p9.aes("median", "regimen")) + parts(
        p9.geom_segment(p9.aes(x="p5", xend="p95", yend="regimen"), color=BLUE, size=1),
        p9.geom_point(size=2),
        p9.facet_wrap("title", ncol=n_columns, scales="free_x"),
        linear_x_axis(sparse=True),
        p9.labs(x="", y=""),
        report_theme(min(0.2 + n_rows * (0.8 + 0.22 * len(regimens.categories)), TALLEST)),
    )


def power(rows: pd.DataFrame, *, x: str) -> p9.ggplot:
    """Draw power and its Monte Carlo interval against a varied setting, such as sample size.

    `rows` has the columns ``panel``, ``series`` (one line each), ``setting``, and the fractions
    ``power``, ``lower`` and ``upper``. A point is open if it is ``extrapolated``. `x` is the
    title of the x axis.
    """
    numbers = pd.to_numeric(rows["setting"], errors="coerce")
    is_numeric = numbers.notna().all()
    rows = rows.assign(
        setting=numbers if is_numeric else in_order(rows["setting"], 14),
        series=in_order(rows["series"], 40),
        panel=in_order(rows["panel"], 38),
        **{name: 100 * rows[name] for name in ("power", "lower", "upper")},
    )
    n_rows, n_columns = layout(rows["panel"].nunique(), 2)
    n_series, beyond = rows["series"].nunique(), rows[rows["extrapolated"]]
    return p9.ggplot(
        rows, p9.aes("setting", "power", color="series", shape="series", group="series")
    ) + parts(
        p9.geom_hline(yintercept=[80, 90], color=GREY, linetype="dotted", size=0.4),
        p9.geom_line(p9.aes(linetype="series"), size=0.6),
        p9.geom_linerange(p9.aes(ymin="lower", ymax="upper"), size=0.6, show_legend=False),
        p9.geom_point(size=1.8),
        p9.geom_point(data=beyond, size=1.8, fill="white", show_legend=False)
        if len(beyond)
        else None,
        p9.scale_color_manual(cycled(COLOURS, n_series)),
        p9.scale_linetype_manual(cycled(_LINES, n_series)),
        p9.scale_shape_manual(cycled(SHAPES, n_series)),
        p9.facet_wrap("panel", ncol=n_columns),
        linear_x_axis() if is_numeric else None,
        p9.scale_y_continuous(limits=(0, 100), breaks=range(0, 101, 20)),
        p9.labs(x=x, y="Power (%)"),
        report_theme(min(1.1 + 2.1 * n_rows, TALLEST)),
        p9.theme(legend_position="bottom" if n_series > 1 else "none"),
    )


def spread(rows: pd.DataFrame, marks: pd.DataFrame) -> p9.ggplot:
    """Draw histograms of an estimate across simulated trials, with dashed reference lines.

    `rows` has the columns ``panel`` and ``estimate``, and `marks` has ``panel`` and the lines'
    ``x``.
    """
    rows = rows.assign(panel=in_order(rows["panel"], 30))
    wrapped = marks["panel"].map(lambda text: _wrapped(text, 30))
    marks = marks.assign(panel=pd.Categorical(wrapped, rows["panel"].cat.categories)).dropna()
    n_rows, n_columns = layout(rows["panel"].nunique(), 3)
    return p9.ggplot(rows, p9.aes("estimate")) + parts(
        p9.geom_histogram(bins=25, fill=PALE_BLUE, color=BLUE, size=0.2),
        p9.geom_vline(p9.aes(xintercept="x"), marks, linetype="dashed") if len(marks) else None,
        p9.facet_wrap("panel", ncol=n_columns, scales="free"),
        linear_axes(sparse=True),
        p9.labs(x="Estimate", y="Number of trials"),
        report_theme(min(0.7 + 1.8 * n_rows, TALLEST)),
    )


def example(
    rows: pd.DataFrame, medians: pd.DataFrame, *, x: str, y: str, log: bool = False
) -> p9.ggplot:
    """Draw one simulated trial's individual profiles and their medians, by regimen.

    `rows` and `medians` are one measure's rows of `Trials.example` and `Trials.example_medians`.
    `x` and `y` are the axes' titles.
    """
    rows, medians = (each[each["DV"] > 0] if log else each for each in (rows, medians))
    rows = rows.assign(
        regimen=in_order(rows["REGIMEN"], 28), profile=rows.groupby(["ID", "PERIOD"]).ngroup()
    )
    medians = medians.assign(
        regimen=in_order(medians["REGIMEN"], 28).set_categories(rows["regimen"].cat.categories)
    )
    n_rows, n_columns = layout(rows["regimen"].nunique(), 3)
    joined = rows[rows.duplicated("profile", keep=False)]
    return p9.ggplot(rows, p9.aes("TIME", "DV")) + parts(
        p9.geom_line(p9.aes(group="profile"), joined, color=BLUE, alpha=0.3, size=0.3)
        if len(joined)
        else None,
        p9.geom_point(color=BLUE, alpha=0.4, size=0.6, stroke=0),
        p9.geom_path(p9.aes("NOMINAL"), medians, size=0.9),
        p9.facet_wrap("regimen", ncol=n_columns),
        time_axes(log=log, sparse=n_columns > 1),
        p9.labs(x=x, y=y),
        report_theme(min(0.8 + 2.0 * n_rows, TALLEST)),
    )


def categories(rows: pd.DataFrame, names: Mapping[float, str], *, x: str, title: str) -> p9.ggplot:
    """Draw the percentage of subjects in each category at each visit, in a panel per regimen.

    `rows` are the `category_fractions` of one measure, and `names` label its categories in order.
    """
    visits = sorted(rows["NOMINAL"].unique().tolist())
    rows = rows.assign(
        regimen=in_order(rows["REGIMEN"], 28),
        visit=rows["NOMINAL"].map(visits.index),
        category=pd.Categorical(rows["DV"], list(names)),
        percent=100 * rows["fraction"],
    )
    n_rows, n_columns = layout(rows["regimen"].nunique(), 3)
    shown = list(range(0, len(visits), math.ceil(len(visits) * n_columns / 16)))
    fills = map(colors.to_hex, colormaps["Blues"](np.linspace(0.12, 0.95, len(names))))
    return p9.ggplot(rows, p9.aes("visit", "percent", fill="category")) + parts(
        p9.geom_col(width=0.85, color=GREY, size=0.2),
        p9.scale_fill_manual(list(fills), labels=list(names.values()), drop=False),
        p9.scale_x_continuous(breaks=shown, labels=[plain(visits[n]) for n in shown]),
        p9.facet_wrap("regimen", ncol=n_columns),
        p9.labs(x=x, y="Subjects (%)", fill=title),
        report_theme(min(1.2 + 2.0 * n_rows, TALLEST)),
        p9.theme(legend_title=p9.element_text(size=9, margin={"r": 8})),
    )


def counts(rows: pd.DataFrame, *, x: str, y: str) -> p9.ggplot:
    """Draw each regimen's mean count at each visit, with its confidence interval.

    `rows` are the `mean_counts` of one measure.
    """
    rows = rows.assign(series=in_order(rows["REGIMEN"], 40))
    n, gap = rows["series"].nunique(), np.diff(np.unique(rows["NOMINAL"])).min(initial=np.inf)
    step = 0.4 * min(gap, np.ptp(rows["NOMINAL"]) / 10 or 1) / n  # keeps the intervals apart
    rows = rows.assign(time=rows["NOMINAL"] + step * (rows["series"].cat.codes - (n - 1) / 2))
    return p9.ggplot(rows, p9.aes("time", "mean", color="series", shape="series")) + parts(
        p9.geom_line(p9.aes(linetype="series"), size=0.6) if np.isfinite(gap) else None,
        p9.geom_linerange(p9.aes(ymin="lower", ymax="upper"), rows.dropna(), show_legend=False),
        p9.geom_point(size=1.8),
        p9.scale_color_manual(cycled(COLOURS, n)),
        p9.scale_linetype_manual(cycled(_LINES, n)),
        p9.scale_shape_manual(cycled(SHAPES, n)),
        linear_axes(),
        p9.expand_limits(y=0),
        p9.labs(x=x, y=y),
        report_theme(3.4),
    )


def events(steps: pd.DataFrame, at_risk: pd.DataFrame, *, x: str, y: str) -> p9.ggplot:
    """Draw each regimen's curve of one measure's `event_curves`, above the numbers at risk."""
    names = steps["group"].unique()
    styles = zip(cycled(COLOURS, len(names)), cycled(_LINES, len(names)), strict=True)
    return event_curves(steps, at_risk, dict(zip(names, styles, strict=True)), x=x, y=y)


def in_order(labels: Iterable[str], width: int) -> pd.Categorical:
    """Wrap the labels, as a categorical that keeps their order of appearance."""
    wrapped = [_wrapped(label, width) for label in labels]
    return pd.Categorical(wrapped, list(dict.fromkeys(wrapped)))


def _wrapped(label: str, width: int) -> str:
    return "\n".join(textwrap.fill(line, width) for line in label.splitlines())


def cycled(values: Sequence[str], n: int) -> list[str]:
    return [values[i % len(values)] for i in range(n)]
