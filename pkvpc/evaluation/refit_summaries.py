"""What the summaries of a bootstrap, a SIR, profiles and a case deletion have in common."""

from collections.abc import Iterable, Iterator

import pandas as pd

from pkvpc.evaluation.parameters import parameters
from pkvpc.formatting import with_unit
from pkvpc.run.run import Run

_OTHER_OPTIMUM = 1.0  # in OFV


def estimated_rows(run: Run, names: Iterable[str]) -> pd.DataFrame:
    """The `label` and the `estimate`, as in the parameter table, of the estimated of `names`."""
    shown = parameters(run)
    shown = shown[~shown["fixed"].fillna(False) & shown.index.isin(list(names))]
    labels = pd.Series(list(map(with_unit, shown["title"], shown["unit"])), shown.index, dtype=str)
    labels = labels.mask(labels.duplicated(keep=False), labels + ", " + labels.index)
    return pd.DataFrame({"label": labels, "estimate": shown["value"]})


def converged(run: Run, statuses: pd.Series) -> pd.Series:
    """Mark the fits that reached a minimum, or were terminated and the settings keep them."""
    terminated = ["terminated"] if run.settings.bootstrap.keep_terminated else []
    return statuses.isin(["successful", "near a boundary", *terminated])


def other_optimum(what: str, method: str, ofv: float | None, reported: float) -> Iterator[str]:
    """Yield a sentence if pkvpc's fit of the original data, for `what`, has not the run's OFV."""
    if ofv is not None and abs(ofv - reported) > _OTHER_OPTIMUM:
        yield (
            f"The {method} fit of the original data in the {what} had an OFV of {ofv:.2f}, "
            f"compared with the reported {reported:.2f}, so its results relate to another "
            "optimum or another method."
        )
