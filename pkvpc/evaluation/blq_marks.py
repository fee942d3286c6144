"""The BLQ samples that plots of individual fits mark, and the limit at which each is drawn."""

import numpy as np
import pandas as pd

from pkvpc.errors import REFUSALS
from pkvpc.evaluation.goodness_of_fit import Observations
from pkvpc.model.doses import periods
from pkvpc.nonmem.dataset.events import LIMIT_ITEMS
from pkvpc.run.coded_limits import m3_limits, named_limits
from pkvpc.run.memo import once_per_run
from pkvpc.run.run import Run
from pkvpc.run.samples import rows_with_times, samples


@once_per_run
def blq_marks(run: Run, observed: Observations) -> pd.DataFrame:
    """List the BLQ samples after a first dose for which `observed` has no positive value.

    Each has its `subject`, `period`, TIME and `lloq`, which is NaN if the run does not state it.
    One that the model fits, as censored or as zero, has the index of its `record`.
    """
    endpoint, records = observed.endpoint, run.records
    fitted = records.loc[endpoint.blq, ["subject", "TIME"]].assign(
        period=periods(records)[endpoint.blq], record=endpoint.blq, lloq=np.nan
    )
    if len(fitted):
        fitted["lloq"] = m3_limits(run, endpoint, "lloq")
    try:
        marks = pd.concat([fitted, _not_fitted(run, observed)], ignore_index=True)
    except REFUSALS:  # the records come from the tables, since the data set is missing
        marks = fitted
    if marks.empty:
        return marks
    return marks.assign(lloq=endpoint.lloq or marks["lloq"].fillna(_named_limit(run, observed)))


def _named_limit(run: Run, observed: Observations) -> float:
    """The one constant, such as ``LLOQ = 1``, that lies just under the observations; else NaN."""
    lowest = observed.lowest_positive
    values = np.unique(named_limits(run, run.records.loc[observed.frame.index]))
    near = values[(values > lowest / 3) & (values <= lowest)]
    return float(near[0]) if len(near) == 1 else np.nan


def _not_fitted(run: Run, observed: Observations) -> pd.DataFrame:
    """The BLQ samples that the run left out, or kept with a value of zero or less."""
    endpoint, found = observed.endpoint, samples(run.dataset, observed.endpoint).frame
    records = run.records.assign(period=periods(run.records))
    shown = records["line"][observed.frame.index[observed.frame["DV"] > 0].union(endpoint.blq)]
    found = found[found["blq"] & ~found["drug_free"] & ~found.index.isin(shown)]
    rows = rows_with_times(run.dataset).loc[found.index]
    stated = rows.filter(LIMIT_ITEMS).max(axis="columns")
    # A sample that is no record lies in the period of the record before it.
    before = (np.searchsorted(records["line"], found.index, side="right") - 1).clip(0)
    marks = found[["subject"]].assign(
        TIME=rows["TIME"],
        record=pd.Series(records.index, index=records["line"])
        .reindex(found.index)
        .where(found["analysed"]),
        period=records["period"].to_numpy()[before],
        lloq=endpoint.measured(stated).where(stated != 0),
    )
    return marks[marks["subject"] == records["subject"].to_numpy()[before]].dropna(subset="TIME")
