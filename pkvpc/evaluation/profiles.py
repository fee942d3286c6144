"""Data for plots of the observations of all subjects over time."""

from dataclasses import dataclass

import pandas as pd

from pkvpc.evaluation.goodness_of_fit import Observations
from pkvpc.evaluation.groups import groups, titled
from pkvpc.run.run import Run


@dataclass(frozen=True, eq=False)
class ObservedProfiles:
    """The data of a spaghetti plot of the observations over time.

    Attributes
    ----------
    points
        The time `x` and the observation `y`, by `panel`. Points with the same `curve` are joined:
        they are of one subject or, against the time after dose, of one dosing interval.
    log, n_hidden
        Whether the y axis is logarithmic, and the number of points that it then cannot show.
    """

    points: pd.DataFrame
    x_label: str
    y_label: str
    lloq: float | None
    log: bool
    n_hidden: int


def profiles(run: Run, observed: Observations, *, x: str, log: bool) -> ObservedProfiles:
    """Build the spaghetti plot of DV against `x` (TIME or TAD), by dose group or else by study."""
    frame, by = observed.frame.dropna(subset=[x]), groups(run)
    panel = pd.Series("All subjects", index=by.index, dtype="category")
    if len(by.columns):
        panel = titled(by.iloc[:, -1])
    since = (frame["TIME"] - frame[x]).round(2) if x == "TAD" else 0
    points = pd.DataFrame(
        {
            "panel": panel[frame["subject"]].cat.remove_unused_categories().set_axis(frame.index),
            "curve": frame.assign(since=since).groupby(["period", "since"]).ngroup(),
            "x": frame[x],
            "y": frame["DV"],
        }
    ).join(observed.subjects)
    shown = points[points["y"] > 0] if log else points
    endpoint = observed.endpoint
    label = run.settings.column_label(x)
    return ObservedProfiles(
        shown, label, endpoint.axis_label, endpoint.lloq, log, len(points) - len(shown)
    )
