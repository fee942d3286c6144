"""The data of the composite goodness-of-fit figure of an analysis report."""

from dataclasses import dataclass

import pandas as pd

from pkvpc.evaluation.goodness_of_fit import RESIDUALS, Observations, time_axes
from pkvpc.evaluation.panels import Panel, Scatter, indexed_quantiles, scatter
from pkvpc.formatting import in_sentence, with_unit
from pkvpc.run.run import Run


@dataclass(frozen=True, eq=False)
class CompositeFit:
    """The panels of one goodness-of-fit figure.

    Attributes
    ----------
    scatter
        The points and smoothers of all panels, whose titles say what is on each axis.
    identity
        The titles of the panels with a line of identity. The others have a line at zero.
    columns
        The predictions and the residual that are shown, such as PRED and CWRES.
    """

    scatter: Scatter
    identity: tuple[str, ...]
    columns: tuple[str, ...]


def composite_fit(run: Run, observed: Observations) -> CompositeFit:
    """Lay out DV against PRED and IPRED, a residual against PRED and time, and its Q-Q plot.

    The residual is the first of CWRES, WRES, NPDE and IWRES that is known. A panel whose values are
    unknown is left out.
    """
    frame, unit = observed.frame, observed.endpoint.unit
    predictions = observed.require("PRED", "IPRED")
    residual = next((name for name in RESIDUALS if name in frame), None)
    panels: dict[Panel, tuple[pd.Series, pd.Series]] = {
        with_unit(f"Observed versus {name}", unit): (frame[name], frame["DV"])
        for name in predictions
    }
    qq = f"Normal Q-Q plot of {residual}"
    identity = (*map(str, panels), qq)
    if residual:
        axes = {predictions[0]: with_unit(predictions[0], unit)}
        axes |= {x: in_sentence(run.settings.column_label(x)) for x in time_axes(observed)}
        panels |= {f"{residual} versus {at}": (frame[x], frame[residual]) for x, at in axes.items()}
        quantiles = indexed_quantiles(frame[residual].dropna())
        panels[qq] = (quantiles["x"], quantiles["y"])
    found = scatter({title: (x, y, observed.subjects) for title, (x, y) in panels.items()})
    smoothed = Scatter(found.points, found.trend[found.trend["panel"] != qq])
    return CompositeFit(smoothed, identity, (*predictions, *filter(None, [residual])))
