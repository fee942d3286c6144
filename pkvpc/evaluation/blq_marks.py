"""The BLQ samples that plots of individual fits mark, and the limit at which each is drawn."""

import numpy as np
import pandas as pd

from pkvpc.errors import REFUSALS
from pkvpc.evaluation.goodness_of_fit import Observations
from pkvpc.model.doses import periods
from pkvpc.nonmem.dataset.events import LIMIT_ITEMS
from pkvpc.run.coded_limits import m3_limits, named_limits
from pkvpc.run.endpoints import Endpoint
from pkvpc.run.memo import once_per_run
from pkvpc.run.run import Run
from pkvpc.run.samples import rows_with_times, samples
from pkvpc.stats.censoring import nearest_limit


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
    rows = records.loc[observed.frame.index]
    try:
        found = samples(run.dataset, endpoint).frame
    except REFUSALS:  # the records come from the tables, since the data set is missing
        marks = fitted
    else:
        rows = rows[~rows["line"].isin(found.index[found["blq"] | found["drug_free"]])]
        others = _not_fitted(run, observed, found, rows["DV"])
        marks = pd.concat([fitted, others], ignore_index=True)
    if marks.empty:
        return marks
    if endpoint.lloq:
        return marks.assign(lloq=endpoint.lloq)
    in_code = marks["subject"].map(_limits_in_code(run, endpoint, rows))
    return marks.assign(lloq=marks["lloq"].fillna(in_code))


def _limits_in_code(run: Run, endpoint: Endpoint, quantified: pd.DataFrame) -> pd.Series:
    """Each subject's LLOQ from a variable of the code, such as ``LLOQ = 1``; NaN if unknown.

    The variable is chosen to fit the `quantified` records, as for a VPC.
    """
    dv, subjects = quantified["DV"].to_numpy(float), run.records["subject"].unique()
    is_positive = (endpoint.measured(quantified["DV"]) > 0).to_numpy()
    candidates = named_limits(run, quantified) if is_positive.any() else []
    chosen = nearest_limit(candidates, dv, is_positive, endpoint.log_base)
    if chosen is None:
        return pd.Series(np.nan, subjects)
    limits = endpoint.measured(pd.Series(chosen, quantified["subject"]))
    if limits.nunique() == 1:
        return pd.Series(limits.iloc[0], subjects)
    by_subject = limits.groupby("subject")
    return by_subject.first().where(by_subject.nunique() == 1)


def _not_fitted(
    run: Run, observed: Observations, found: pd.DataFrame, quantified: pd.Series
) -> pd.DataFrame:
    """The BLQ samples among those `found` that the run left out, or kept as zero or less.

    `quantified` are the values of DV in the samples that are not BLQ.
    """
    endpoint = observed.endpoint
    records = run.records.assign(period=periods(run.records))
    shown = records["line"][observed.frame.index[observed.frame["DV"] > 0].union(endpoint.blq)]
    found = found[found["blq"] & ~found["drug_free"] & ~found.index.isin(shown)]
    rows = rows_with_times(run.dataset).loc[found.index]
    stated = rows.filter(LIMIT_ITEMS).max(axis="columns").astype(float)
    # A sample that is no record lies in the period of the record before it.
    before = (np.searchsorted(records["line"], found.index, side="right") - 1).clip(0)
    marks = found[["subject"]].assign(
        TIME=rows["TIME"],
        record=pd.Series(records.index, index=records["line"])
        .reindex(found.index)
        .where(found["analysed"]),
        period=records["period"].to_numpy()[before],
        lloq=endpoint.stated_limits(stated, quantified),
    )
    return marks[marks["subject"] == records["subject"].to_numpy()[before]].dropna(subset="TIME")
