"""The sections of a report.

Each function returns the paragraphs, figures and tables of one section, as blocks to pass to
`Document.show`. A section that the run's files cannot support gives a notice with the reason.
"""

from pkvpc.sections import comparison, exposure_response, scenarios, trials
from pkvpc.sections.checks import calibration, npc, npde, vpc_figures, vpc_methods, vpc_tables
from pkvpc.sections.data import column_roles, covariates, disposition, profiles
from pkvpc.sections.dosing import covariate_effects, individual_exposures
from pkvpc.sections.engine import engine_check
from pkvpc.sections.estimates import main_parameters, parameter_table, parameters, raw_estimates
from pkvpc.sections.estimation import convergence, correlations, flags, status
from pkvpc.sections.fit import predictions, residual_distributions, residuals
from pkvpc.sections.front import mismatches, summary, title_page
from pkvpc.sections.individuals import individual_examples, individual_fits
from pkvpc.sections.influence import case_deletion, influential_subjects
from pkvpc.sections.methods import data_methods, estimation_methods, evaluation_methods
from pkvpc.sections.mixture import subpopulations
from pkvpc.sections.model import equations, model
from pkvpc.sections.priors import priors
from pkvpc.sections.profile_likelihood import likelihood_profiles
from pkvpc.sections.random_effects import eta_covariates, eta_distributions, shrinkage
from pkvpc.sections.resampling import bootstrap, covariate_search, search_candidates
from pkvpc.sections.screen import covariate_screen
from pkvpc.sections.sources import control_stream, messages, origins, provenance

__all__ = [
    "bootstrap",
    "calibration",
    "case_deletion",
    "column_roles",
    "comparison",
    "control_stream",
    "convergence",
    "correlations",
    "covariate_effects",
    "covariate_screen",
    "covariate_search",
    "covariates",
    "data_methods",
    "disposition",
    "engine_check",
    "equations",
    "estimation_methods",
    "eta_covariates",
    "eta_distributions",
    "evaluation_methods",
    "exposure_response",
    "flags",
    "individual_examples",
    "individual_exposures",
    "individual_fits",
    "influential_subjects",
    "likelihood_profiles",
    "main_parameters",
    "messages",
    "mismatches",
    "model",
    "npc",
    "npde",
    "origins",
    "parameter_table",
    "parameters",
    "predictions",
    "priors",
    "profiles",
    "provenance",
    "raw_estimates",
    "residual_distributions",
    "residuals",
    "scenarios",
    "search_candidates",
    "shrinkage",
    "status",
    "subpopulations",
    "summary",
    "title_page",
    "trials",
    "vpc_figures",
    "vpc_methods",
    "vpc_tables",
]
