"""The plot of each subject's OFV and Cook score, and that of a case deletion."""

import pandas as pd
from plotnine import (
    aes,
    expand_limits,
    facet_wrap,
    geom_point,
    geom_segment,
    geom_text,
    ggplot,
    labs,
)

from pkvpc.evaluation.case_influence import CaseInfluence
from pkvpc.evaluation.influence import Influence
from pkvpc.formatting import plain
from pkvpc.plots.scales import linear_axes
from pkvpc.plots.theme import BLUE, RED, literal, parts, report_theme


def influence(result: Influence) -> ggplot:
    """Draw each subject's OFV per observation and Cook score, and label the highest by ID."""
    rows = result.subjects
    panels = {"OFV per observation": rows["ofv_each"]}
    if "cook" in rows:
        panels["Cook score"] = rows["cook"]
    ids = result.highest["ID"].map(lambda value: plain(float(value)))
    return _by_subject(panels, ids, "Subject (in data set order)")


def case_deletion(result: CaseInfluence) -> ggplot:
    """Draw each case's ΔOFV, Cook score and covariance ratio, and label the most influential."""
    order = result.deletions.fits.index.get_indexer
    rows, highest = (
        each.set_axis(order(each.index) + 1) for each in (result.cases, result.highest)
    )
    titles = {"delta_ofv": "ΔOFV", "cook": "Cook score", "covariance_ratio": "Covariance ratio"}
    panels = {title: rows[name] for name, title in titles.items() if rows[name].notna().any()}
    return _by_subject(panels, highest["case"], f"Deleted {result.noun} (in order)")


def _by_subject(panels: dict[str, pd.Series], labels: pd.Series, x_label: str) -> ggplot:
    """Draw each panel's values against their index, and write `labels` beside those it has."""
    rows = pd.DataFrame(panels).rename_axis("subject")
    points = rows.melt(var_name="panel", ignore_index=False).reset_index().dropna()
    points["panel"] = pd.Categorical(points["panel"], list(panels))
    ids = labels.map(lambda label: f" {literal(label)} ")
    named = points.assign(ID=points["subject"].map(ids)).dropna()
    width = rows.index.max()
    # The last subjects' IDs stand in the margin, where they cover no point.
    named["at"] = named["subject"].mask(named["subject"] > 0.9 * width, width) + 0.025 * width
    for _, panel_points in points.groupby("panel", observed=True):
        own = named[named.index.isin(panel_points.index)]
        height = panel_points["value"].max() - panel_points["value"].min()
        named.loc[own.index, "level"] = _label_heights(own, dx=0.1 * width, dy=0.11 * height)
    return ggplot(points, aes("subject", "value")) + parts(
        geom_point(color=BLUE, size=1.2, alpha=0.6, stroke=0.2),
        geom_point(data=named, color=RED, size=1.6, shape="D"),
        geom_segment(aes(xend="at", yend="level"), named, color=RED, size=0.3),
        geom_text(aes("at", "level", label="ID"), named, ha="left", size=8.5),
        expand_limits(x=width * (1.02 + 0.008 * named["ID"].str.len().max())),
        facet_wrap("panel", ncol=1, scales="free_y"),
        linear_axes(),
        labs(x=x_label, y=""),
        report_theme(0.6 + 1.6 * len(panels)),
    )


def _label_heights(labels: pd.DataFrame, *, dx: float, dy: float) -> pd.Series:
    """Move labels down until any two that are within `dx` in x are at least `dy` apart in y."""
    levels: dict[object, float] = {}
    for row, value in labels["value"].sort_values(ascending=False).items():
        near = (labels["at"] - labels.at[row, "at"]).abs() < dx
        levels[row] = min([value, *(level - dy for other, level in levels.items() if near[other])])
    return pd.Series(levels, dtype=float)
