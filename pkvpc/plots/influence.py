"""Each subject's objective function value, and their pull on the estimates."""

import pandas as pd
from plotnine import aes, facet_wrap, geom_point, geom_text, ggplot, labs

from pkvpc.evaluation.influence import Influence
from pkvpc.formatting import plain
from pkvpc.plots.scales import linear_axes
from pkvpc.plots.theme import BLUE, RED, report_theme


def influence(result: Influence) -> ggplot:
    """A panel per measure, the subjects in the order of the data, and the highest named by ID."""
    rows = result.subjects
    panels = {"OFV per observation": rows["ofv"] / rows["n"]}
    panels |= {"Cook score": rows["cook"]} if "cook" in rows else {}
    points = pd.DataFrame(panels).melt(var_name="panel", ignore_index=False).reset_index()
    points["panel"] = pd.Categorical(points["panel"], list(panels))
    ids = result.highest["ID"].map(lambda value: f" {plain(float(value))} ")
    named = points.assign(ID=points["subject"].map(ids)).dropna()
    named["side"] = (named["subject"] > 0.85 * rows.index.max()).map({True: "right", False: "left"})
    return (
        ggplot(points, aes("subject", "value"))
        + geom_point(color=BLUE, size=1.2, alpha=0.6, stroke=0.2)
        + geom_point(data=named, color=RED, size=1.6, shape="D")
        + geom_text(aes(label="ID", ha="side"), named, size=7)
        + facet_wrap("panel", ncol=1, scales="free_y")
        + linear_axes()
        + labs(x="Subject, in the order of the data set", y="")
        + report_theme(0.6 + 1.6 * len(panels))
    )
