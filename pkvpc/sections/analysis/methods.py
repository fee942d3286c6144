"""Methods text of an analysis report: software, model selection, evaluation and simulation."""

from collections.abc import Iterator
from contextlib import suppress

from pkvpc.analyses.population import PopulationAnalysis
from pkvpc.blocks import Block, Cite, Inline, Paragraph, Ref
from pkvpc.errors import REFUSALS
from pkvpc.evaluation.resampled_precision import ResampledPrecision, precisions
from pkvpc.evaluation.verification.engine_check import verify
from pkvpc.formatting import capitalised, counted, listed, plain, sentences
from pkvpc.run.case_deletions import find_case_deletions
from pkvpc.run.profiles import find_profiles
from pkvpc.run.resamples import find_resamples
from pkvpc.run.run import Run
from pkvpc.run.searches import CovariateSearch
from pkvpc.sections.common import as_blocks, section
from pkvpc.sections.dosing import reported_exposures, reported_forest
from pkvpc.sections.methods import diagnostic_methods, uncertainty_methods
from pkvpc.sections.resampling import stratified_by
from pkvpc.simulation.trials.special_populations import SimulatedPopulations
from pkvpc.simulation.trials.trial import Trials
from pkvpc.version import __version__

_SCENARIOS = (
    "Dosing regimens were compared by simulating them from the final model in the same virtual "
    "subjects."
)
_TRIALS = "Clinical trials were simulated repeatedly from the final model, and each was analysed."
_POPULATIONS = (
    "Exposure in special populations was simulated from the final model, and compared with that of "
    "a reference group by the ratio of geometric means and by the reference group's 90% range."
)
_SIMULATED: dict[type, str] = {Trials: _TRIALS, SimulatedPopulations: _POPULATIONS}


@as_blocks
def software(project: PopulationAnalysis) -> list[Block]:
    """The programs that fitted the models and made the diagnostics and simulations."""
    run = project.final
    refits: dict[str, list[str]] = {"PsN": [], "pkvpc": []}
    with suppress(*REFUSALS):
        for each in find_resamples(run).results:
            refits[each.made_by].append(f"the {each.kind}")
        for name, find in (("profiling", find_profiles), ("case deletion", find_case_deletions)):
            if found := find(run)[0]:
                refits[found.made_by].append(f"the {name}")
    for maker in dict.fromkeys(search.made_by for search in project.searches):
        refits[maker].append("the covariate search")
    makers = {each.made_by for each in project.runs if each.listing}
    text: list[Inline] = []
    if "NONMEM" in makers:
        version = f" {project.software['NONMEM']}" if "NONMEM" in project.software else ""
        text += [
            "Nonlinear mixed-effects models were fitted with NONMEM",
            version,
            " ",
            Cite("nonmem"),
            ". ",
        ]
    if refits["PsN"]:
        text += ["Perl-speaks-NONMEM (PsN) ", Cite("lindbom2005")]
        text += [f" was used for {listed(refits['PsN'])}. "]
    own = [each.title for each in project.runs if each.listing and each.made_by == "pkvpc"]
    fits = (
        ["model fitting" if makers == {"pkvpc"} else f"the fitting of {listed(own)}"] if own else []
    )
    tasks = listed([*fits, *refits["pkvpc"], "diagnostics", "simulations", "reporting"])
    text += [f"{capitalised(tasks)} were performed with pkvpc {__version__}. "]
    if run.made_by == "NONMEM":
        verb = "agreed" if verify(run).verdict == "agrees" else "was compared"
        text += [
            f"Its recomputation of the final model's results {verb} with the NONMEM output (",
            Ref("sec-engine"),
            "). ",
        ]
    return [
        Paragraph(
            [*text, "Software versions and input files are listed in ", Ref("sec-provenance"), "."]
        )
    ]


@as_blocks
def selection_criteria(project: PopulationAnalysis) -> Iterator[Block]:
    """The criteria by which the report compares runs, and the rules of the covariate search."""
    if len(project.runs) > 1:
        yield Paragraph(
            [
                "Models that were fitted to the same observations by the same method were compared "
                "by their objective function value (OFV) and Akaike information criterion (AIC). "
                "The outcome of the minimisation and of the covariance step, the "
                "condition number and the precision of the estimates were also examined ",
                Cite(["fda2022", "ema2007"]),
                ".",
            ]
        )
    for rule in dict.fromkeys(map(_search_rule, project.searches)):
        yield Paragraph(
            [
                "Covariates were tested stepwise by the likelihood-ratio test ",
                Cite("jonsson1998"),
                f".{rule}",
            ]
        )


@section("methods of evaluation")
def evaluation_methods(project: PopulationAnalysis) -> Iterator[Block]:
    """How goodness of fit, shrinkage and the precision of the estimates were assessed."""
    run = project.final
    yield from diagnostic_methods(run)
    if any(each.result for each in project.checks.npde):
        yield Paragraph(
            [
                "Normalised prediction distribution errors (NPDE) were computed from simulations "
                "of the analysis data set ",
                Cite(["brendel2006", "comets2008"]),
                ".",
            ]
        )
    if run.fit.estimates is not None:
        yield from (Paragraph(_resampling(run, each)) for each in precisions(run))
        yield from uncertainty_methods(run)


@section("methods of simulation")
def simulation_methods(project: PopulationAnalysis) -> Iterator[Block]:
    """How covariate effects, individual exposures, scenarios and trials were computed."""
    with suppress(*REFUSALS):  # the results say why there is no forest plot
        result = reported_forest(project.final)
        what = "the parameters" if result.why_no_exposure else "the parameters and on exposure"
        draws = result.draws
        yield Paragraph(
            [
                f"Covariate effects on {what} were expressed as ratios to a reference subject "
                "without random effects, varying one covariate at a time, and shown in forest "
                "plots ",
                Cite("marier2022"),
                f". Their {plain(result.options.ci)}% {draws.interval} intervals were obtained "
                f"from {draws.origin}."
                if draws
                else ".",
            ]
        )
    with suppress(*REFUSALS):
        reported_exposures(project.final)
        yield Paragraph(
            "Individual exposures were derived from profiles predicted at each subject's empirical "
            "Bayes estimates, without residual error."
        )
    methods = []
    for name in project.protocols:
        with suppress(*REFUSALS):
            methods.append(_SIMULATED.get(type(project.simulated(name)), _SCENARIOS))
    if methods:
        tabulated = "The assumptions of each simulation are tabulated with its results."
        yield Paragraph(sentences(*dict.fromkeys(methods), tabulated))


def _search_rule(search: CovariateSearch) -> str:
    levels = search.tests.groupby("direction")["level"].first().dropna()
    rules = {
        "forward": " In forward selection, the most significant effect was added if p < {}.",
        "backward": " In backward elimination, the least significant effect was removed if p > {}.",
    }
    return "".join(rule.format(plain(levels[way])) for way, rule in rules.items() if way in levels)


def _resampling(run: Run, result: ResampledPrecision) -> list[Inline]:
    resamples = result.resamples
    interval = (
        f" The 2.5th and 97.5th percentiles formed the {resamples.kind} 95% confidence intervals."
        if result.has_interval
        else ""
    )
    if resamples.kind == "SIR":
        return [
            "Parameter uncertainty was assessed by sampling importance resampling (SIR) ",
            Cite("dosne2016"),
            f", with {result.basis}.{interval}",
        ]
    strata = stratified_by(run, resamples)
    return [
        "Parameter uncertainty was assessed by a non-parametric bootstrap ",
        Cite("efron1993"),
        f". The final model was refitted to {counted(resamples.requested, 'data set')} of subjects "
        f"sampled with replacement{strata}; {result.basis} met the criteria for use (",
        Ref("sec-bootstrap"),
        f").{interval}",
    ]
