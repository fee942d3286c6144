"""The observations of single subjects, before any model."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pkvpc.errors import DataError
from pkvpc.evaluation.goodness_of_fit import BACK_TRANSFORMED, Observations
from pkvpc.evaluation.individual_fits import titles_of
from pkvpc.evaluation.sampling import assays, follows_doses
from pkvpc.formatting import sentences
from pkvpc.run.data_only import DataRun
from pkvpc.run.endpoints import Endpoint

_PER_PAGE = 16
_SAMPLED, _MOST_WITH_FINDINGS = 16, 48


def measured_observations(
    run: DataRun, endpoint: Endpoint, *, normalised: bool = False
) -> Observations:
    """Collect an endpoint's quantified samples, each divided by its last dose if `normalised`."""
    assayed = assays(run, endpoint)
    frame = assayed.assign(
        DV=assayed["value"] / (assayed["amount"].replace(0, np.nan) if normalised else 1)
    )
    frame = frame.dropna(subset="DV").dropna(axis="columns", how="all")
    if frame.empty:
        raise DataError("No sample was quantified.", remedy="There is nothing to plot.")
    n_below = int(assayed["blq"].sum())
    left_out = sentences(
        "Each sample was divided by the last dose before it." if normalised else "",
        BACK_TRANSFORMED if endpoint.log_base else "",
        f"BLQ samples ({n_below:,}) are not shown." if n_below else "",
    )
    return Observations(
        per_dose(run, endpoint) if normalised else endpoint, frame, {}, left_out, "", None
    )


def per_dose(run: DataRun, endpoint: Endpoint) -> Endpoint:
    """Give an endpoint the unit of its values divided by the dose, and no limit."""
    unit = f"per {run.settings.column('AMT').unit or 'unit of dose'}"
    return replace(endpoint, unit=sentences(endpoint.unit, unit), lloq=None)


def subject_pages(
    run: DataRun, endpoint: Endpoint, flagged: pd.Series, *, log: bool
) -> list[pd.DataFrame]:
    """Choose subjects for a panel each, and return their samples page by page.

    Those with a finding on one of the `flagged` lines come first, and then an even sample of the
    others, or all of them under the setting ``individuals: all``.
    """
    assayed, records = assays(run, endpoint), run.records
    is_drawn = assayed["value"] > 0 if log else assayed["value"].notna()
    everyone = assayed["subject"][is_drawn].unique()
    has_finding = np.isin(everyone, records["subject"][records["line"].isin(flagged)])
    first, others = everyone[has_finding], everyone[~has_finding]
    if run.settings.individuals != "all":
        first = first[:_MOST_WITH_FINDINGS]
        n_others = min(
            len(others),
            _SAMPLED - len(first) % _PER_PAGE if len(first) < _MOST_WITH_FINDINGS else 0,
        )
        others = others[np.linspace(0, len(others) - 1, n_others).astype(int)]
    chosen = np.concatenate([first, others])
    frame = assayed.assign(
        DV=assayed["value"],
        curve=assayed.groupby(
            ["period", assayed["dose_number"].fillna(0) * follows_doses(assayed)]
        ).ngroup(),
        is_flagged=assayed["line"].isin(flagged),
    )[["subject", "ID", "curve", "TIME", "DV", "is_flagged"]]
    pages, all_titles = [], titles_of(run.ids)
    for start in range(0, len(chosen), _PER_PAGE):
        titles = all_titles[chosen[start : start + _PER_PAGE]]
        page = frame[frame["subject"].isin(titles.index)]
        pages.append(
            page.assign(panel=pd.Categorical(page["subject"].map(titles), titles.tolist()))
        )
    return pages
