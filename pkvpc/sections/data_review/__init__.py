"""The sections of the report on a data set before any model. Each takes the `DataReview`."""

from pkvpc.sections.data_review.contents import columns, covariates, provenance, samples, title_page
from pkvpc.sections.data_review.design import dosing, sampling_times
from pkvpc.sections.data_review.findings import checks, findings
from pkvpc.sections.data_review.profiles import (
    dose_proportionality,
    individual_profiles,
    mean_profiles,
    overlaid_profiles,
)

__all__ = [
    "checks",
    "columns",
    "covariates",
    "dose_proportionality",
    "dosing",
    "findings",
    "individual_profiles",
    "mean_profiles",
    "overlaid_profiles",
    "provenance",
    "samples",
    "sampling_times",
    "title_page",
]
