"""Draw the predictive checks of categorical, count and time-to-event endpoints."""

import math
from typing import Literal

import numpy as np
import pandas as pd
from plotnine import (
    aes,
    expand_limits,
    facet_grid,
    facet_wrap,
    geom_abline,
    geom_blank,
    geom_hline,
    geom_line,
    geom_linerange,
    geom_point,
    geom_rect,
    geom_ribbon,
    geom_step,
    geom_text,
    ggplot,
    guide_legend,
    guides,
    labs,
    scale_fill_manual,
    scale_linetype_manual,
    scale_x_continuous,
    scale_y_continuous,
)

from pkvpc.formatting import counted, plain
from pkvpc.plots import bands as band_style
from pkvpc.plots.scales import linear_axes, linear_y_axis, log_axis, percent_y_axis
from pkvpc.plots.theme import BLUE, GREY, Components, parts
from pkvpc.predictive.discrete.endpoints import EventObservations
from pkvpc.predictive.discrete.result import ObservedCurves, OutcomeCheck
from pkvpc.predictive.result import simulation_notes
from pkvpc.stats.events import round_times
from pkvpc.stats.vpc import LEVELS, outside

_TALLEST = 7.5
_LEAST_TOP = 4  # percent, on the axis of a level that hardly occurs


def check(result: OutcomeCheck, *, height: float | None = None) -> ggplot:
    """Draw a discrete endpoint's observed statistics over their simulated bands.

    The figure shows event curves, a calibration plot or binned statistics, according to the check.
    `height` is in inches; by default it grows with the number of panels.
    """
    if result.curves:
        return _curves(result, result.curves, height)
    return (_calibration if result.statistic == "calibration" else _binned)(result, height)


def _binned(result: OutcomeCheck, height: float | None) -> ggplot:
    """Draw proportions, transitions, or the mean and variance by bin, with a panel for each."""
    bands = _labelled(result.drawn_bands, result)
    tops = bands.groupby("stat")[["obs", "sim_hi"]].max().max(axis=1)
    free = not result.are_proportions or tops.min() < tops.max() / 4
    facets, n_rows = _facets(bands, result, free_y=free)
    drawn, n_panels = bands.dropna(subset="sim_hi"), bands.groupby(["stratum", "stat"]).ngroups
    return ggplot(bands, aes("x", group="stat")) + parts(
        band_style.area(drawn, result.options),
        band_style.line(bands, aes(y="sim_mid"), color=BLUE, size=0.4),
        band_style.line(bands, aes(y="obs", linetype="line"), size=0.7),
        band_style.marks(bands, outside(bands)),
        facets,
        band_style.x_axis(
            result.x_label, root=result.is_crowded_at_start, n_columns=1 + (n_panels > 2)
        ),
        percent_y_axis(n_rows) if result.are_proportions else linear_y_axis(sparse=n_rows > 2),
        expand_limits(y=[0, _LEAST_TOP if result.are_proportions else 0]),
        scale_linetype_manual([band_style.DASHED]),
        _legend_and_theme(result, height or _height(n_rows)),
    )


def _curves(result: OutcomeCheck, observed: ObservedCurves, height: float | None) -> ggplot:
    """Draw Kaplan-Meier curves or the mean number of events, above the numbers at risk."""
    bands, steps, at_risk = (
        _labelled(frame, result) for frame in (result.bands, observed.steps, observed.at_risk)
    )
    steps = steps[steps["x"] <= bands["x"].max()]
    facets, n_rows = _facets(bands, result, free_y=False)
    height = height or _height(n_rows, row=2.0)
    breaks = _curve_breaks(
        pd.concat([bands[LEVELS], steps[["obs"]]]), result.are_proportions, n_rows
    )
    top = max(breaks[-1], bands["sim_hi"].max(), steps["obs"].max())
    line = (top - breaks[0]) * 0.17 / max((height - 1.1) / n_rows - 0.5, 0.5)  # of text
    times = at_risk["x"].unique()
    return ggplot(bands.dropna(subset="sim_hi"), aes("x")) + parts(
        geom_rect(
            pd.DataFrame({"x": [0.0]}),
            xmin=-np.inf,
            xmax=np.inf,
            ymin=-np.inf,
            ymax=breaks[0] - 0.4 * line,
            fill="white",
            inherit_aes=False,
        ),
        geom_hline(yintercept=breaks[0] - 0.4 * line, color=GREY, size=0.3),
        geom_ribbon(aes(ymin="sim_lo", ymax="sim_hi", fill="band")),
        geom_line(aes(y="sim_mid"), color=BLUE, size=0.4),
        geom_step(aes(y="obs", linetype="line"), steps, size=0.7),
        _censoring_ticks(steps[steps["censored"]]),
        geom_text(aes(label="n"), at_risk.astype({"n": str}), y=breaks[0] - line, size=8.5),
        facets,
        scale_x_continuous(
            breaks=times,
            labels=[plain(t) for t in times.tolist()],
            minor_breaks=[],
            expand=(0.06, 0),
        ),
        scale_y_continuous(
            breaks=[breaks[0] - line, *breaks],
            labels=["At risk", *map(plain, breaks)],
            limits=(breaks[0] - 1.6 * line, top + 0.3 * line),
            expand=(0, 0),
        ),
        scale_linetype_manual(["solid"]),
        labs(x=result.x_label),
        _legend_and_theme(result, height),
    )


def _calibration(result: OutcomeCheck, height: float | None) -> ggplot:
    """Draw what was observed in each group against what the model predicts for it."""
    bands = _labelled(result.bands, result)
    bands["x"] *= 100 if result.are_proportions else 1
    several = bands["stat"].nunique() > 1
    n_rows, n_columns = band_style.grid(bands["stat"].nunique())
    values = bands[["x", "obs", "sim_lo", "sim_hi"]]
    wide = not result.are_proportions and bool(
        0 < 30 * values.min(axis=None) < values.max(axis=None)
    )
    # Both axes get the same range, so that the identity is the diagonal.
    corners = bands.melt("title", values.columns.tolist(), value_name="end").dropna()
    least = [] if wide else [0.0]
    if result.are_proportions:
        least.append(_LEAST_TOP)
    corners = pd.concat([corners.assign(x=x) for x in (corners["end"], *least)])
    return ggplot(bands, aes("x")) + parts(
        geom_abline(color=GREY, size=0.4),
        geom_linerange(aes(ymin="sim_lo", ymax="sim_hi"), color=band_style.OUTER_FILL, size=3),
        band_style.marks(bands, outside(bands), size=2.2),
        facet_wrap("title", ncol=n_columns, scales="free") if several else None,
        [log_axis("x"), log_axis("y")] if wide else linear_axes(sparse=several),
        geom_blank(aes(y="x"), corners),
        labs(x=f"Predicted {result.quantity}{', log scale' if wide else ''}"),
        _legend_and_theme(result, height or _height(n_rows, row=2.0), filled=False),
    )


def _labelled(frame: pd.DataFrame, result: OutcomeCheck) -> pd.DataFrame:
    """Convert fractions to percentages, and add the columns of panel and legend titles."""
    frame = band_style.in_panels(frame, result.panels)
    if result.are_proportions:
        frame[frame.columns.intersection(LEVELS)] *= 100
    titles = {
        stat: result.panel_title(stat) for stat in result.titles if stat in set(frame["stat"])
    }
    return frame.assign(
        title=pd.Categorical(frame["stat"].map(titles), list(dict.fromkeys(titles.values()))),
        band=f"Simulated median and {plain(result.options.ci)}% PI",
        line="Observed",
    )


def _censoring_ticks(steps: pd.DataFrame) -> geom_point | None:
    """Ticks at the censoring times; None if there are so many that they would hide a curve."""
    few = 0 < len(steps) <= 150 * steps.groupby(["stratum", "stat"]).ngroups
    return geom_point(aes(y="obs"), steps, shape="|", size=2, stroke=0.4) if few else None


def _curve_breaks(values: pd.DataFrame, are_proportions: bool, n_rows: int) -> list[float]:
    """Round y breaks from 0 upward or, for percentages, from below the lowest value to 100."""
    most = 5 if n_rows < 3 else 3
    if not are_proportions:
        return round_times(values.max(axis=None) or 1, most=most + 1).tolist()
    drop = max(100 - values.min(axis=None), 1)
    step = next(step for step in (0.5, 1, 2, 5, 10, 20, 25, 50) if step * most >= drop)
    return [100.0 - step * n for n in range(math.ceil(drop / step), -1, -1)]


def _facets(
    bands: pd.DataFrame, result: OutcomeCheck, *, free_y: bool
) -> tuple[facet_wrap | facet_grid | None, int]:
    """The facets by stratum and statistic (None for one panel), and their number of rows."""
    n_stats, n_strata = bands["title"].nunique(), len(result.panels)
    scales: Literal["free_y", "fixed"] = "free_y" if free_y else "fixed"
    if n_stats == 1:
        n_rows, n_columns = band_style.grid(n_strata)
        return facet_wrap("panel", ncol=n_columns) if result.strata_label else None, n_rows
    if not result.strata_label:
        n_rows, n_columns = band_style.grid(n_stats)
        return facet_wrap("title", ncol=n_columns, scales=scales), n_rows
    if n_strata > 4 >= n_stats and not free_y:
        return facet_grid("panel", "title"), n_strata
    return facet_grid("title", "panel", scales=scales), n_stats


def _height(n_rows: int, row: float = 1.6) -> float:
    return min(max(3.4, 1.2 + row * n_rows), _TALLEST)


def _legend_and_theme(result: OutcomeCheck, height: float, *, filled: bool = True) -> Components:
    """The legend, y title, theme and warnings that every discrete check's figure has."""
    outcome = result.outcome
    flags = [*filter(None, [outcome.remark]), *simulation_notes(result.origin, result.n_replicates)]
    if isinstance(outcome, EventObservations) and outcome.event_code is not None:
        flags.append(f"DV = {plain(outcome.event_code)} is taken for an event: {outcome.count}.")
    if n := sum(result.left_out.values()):
        flags.append(f"{counted(n, result.unit)} left out of both sides.")
    order = {name: guide_legend(order=n) for n, name in enumerate(["linetype", "fill", "color"], 1)}
    return [
        *([scale_fill_manual([band_style.OUTER_FILL])] if filled else []),
        guides(**order),
        band_style.y_title(result.y_label, height),
        band_style.band_theme(height),
        *band_style.flagged(flags),
    ]
