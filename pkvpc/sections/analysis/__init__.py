"""The sections that only an analysis report has. Each takes the `PopulationAnalysis`."""

from pkvpc.sections.analysis.application import simulations
from pkvpc.sections.analysis.data import (
    blq_samples,
    covariates_by_study,
    excluded_records,
    exclusions,
    further_data,
    profiles,
    studies,
)
from pkvpc.sections.analysis.development import (
    base_and_final,
    base_model,
    covariate_search,
    full_log,
    key_runs,
    search_candidates,
)
from pkvpc.sections.analysis.evaluation import (
    control_streams,
    covariate_effects,
    goodness_of_fit,
    parameter_effects,
)
from pkvpc.sections.analysis.exposure_response import response_methods, responses
from pkvpc.sections.analysis.forms import covariate_forms, variability_forms
from pkvpc.sections.analysis.methods import (
    evaluation_methods,
    selection_criteria,
    simulation_methods,
    software,
)
from pkvpc.sections.analysis.synopsis import data_summary, results_summary, title_page

__all__ = [
    "base_and_final",
    "base_model",
    "blq_samples",
    "control_streams",
    "covariate_effects",
    "covariate_forms",
    "covariate_search",
    "covariates_by_study",
    "data_summary",
    "evaluation_methods",
    "excluded_records",
    "exclusions",
    "full_log",
    "further_data",
    "goodness_of_fit",
    "key_runs",
    "parameter_effects",
    "profiles",
    "response_methods",
    "responses",
    "results_summary",
    "search_candidates",
    "selection_criteria",
    "simulation_methods",
    "simulations",
    "software",
    "studies",
    "title_page",
    "variability_forms",
]
