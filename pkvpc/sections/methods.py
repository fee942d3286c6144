"""The Methods sections, written from the run's control stream, data and output."""

from collections.abc import Iterator

from pkvpc.blocks import Block, Cite, Hint, Inline, Paragraph, Ref, Strong
from pkvpc.errors import REFUSALS
from pkvpc.evaluation.chains import basis
from pkvpc.evaluation.convergence import missing_precision
from pkvpc.formatting import capitalised, counted, listed, plain, sentences, were
from pkvpc.nonmem.listing import Step
from pkvpc.run.case_deletions import find_case_deletions
from pkvpc.run.endpoints import Endpoint
from pkvpc.run.profiles import LIMIT_OFV, find_profiles
from pkvpc.run.run import Run
from pkvpc.run.samples import samples
from pkvpc.sections.common import as_blocks, section
from pkvpc.version import __version__

_METHODS = {
    "FO": "the first-order method",
    "FOCE": "first-order conditional estimation",
    "FOCEI": "first-order conditional estimation with interaction",
    "LAPLACE": "the Laplacian method",
    "ITS": "the iterative two-stage method",
    "IMP": "importance sampling",
    "IMPMAP": "importance sampling assisted by the posterior mode",
    "SAEM": "stochastic approximation expectation-maximisation",
    "BAYES": "Markov chain Monte Carlo sampling",
    "NUTS": "the no-U-turn sampler",
}


@section("handling of the data")
def data_methods(run: Run) -> Iterator[Block]:
    """Methods text on excluded records, log-transformed DV and the handling of BLQ samples."""
    dataset = run.dataset
    n_removed = int((dataset.rows["rule"] >= 0).sum())
    lead = "The records that were analysed are accounted for in "
    if n_removed:
        lead = (
            f"In all, {counted(n_removed, 'record')} of the data set {were(n_removed)} excluded, "
        )
        lead += "as detailed in "
    yield Paragraph([lead, Ref("tbl-disposition"), "."])
    yield Hint("Describe any exclusions and imputations made before the data set was written.")
    titles_by_text: dict[tuple[Inline, ...], list[str]] = {}
    for endpoint in run.endpoints:
        titles_by_text.setdefault(_dv_handling(run, endpoint), []).append(endpoint.title)
    for text, titles in titles_by_text.items():
        each = "All endpoints" if len(titles_by_text) == 1 else "; ".join(titles)
        yield Paragraph([Strong(f"{each}. "), *text] if len(run.endpoints) > 1 else list(text))


@section("methods of estimation")
def estimation_methods(run: Run) -> Iterator[Block]:
    """Methods text on the software, the estimation steps and the source of standard errors."""
    fit = run.fit
    if fit.step is None:
        yield Paragraph("No final parameter estimates were obtained.")
        return
    steps = dict.fromkeys(_step_phrase(step) for step in fit.steps if step.problem == fit.problem)
    first, *later = steps
    version = f" {run.listing.version}" if run.listing and run.listing.version else ""
    in_nonmem: list[Inline] = [f" in NONMEM{version} ", Cite("nonmem")]
    yield Paragraph(
        [
            capitalised(first),
            *(in_nonmem if run.made_by == "NONMEM" else [f" in {run.made_by}{version}"]),
            sentences(
                ".",
                *(f"Then {step}." for step in later),
                "The objective function included a prior." if run.has_prior else "",
                _standard_error_source(run, fit.step),
            ),
        ]
    )


@as_blocks
def evaluation_methods(run: Run) -> list[Block]:
    """Methods text on the report's diagnostics, and the thresholds at which it raises flags."""
    limits = run.settings.thresholds
    checks: list[Inline] = [
        f"Shrinkage above {plain(limits.shrinkage)}% and a condition number above "
        f"{plain(limits.condition_number)} were flagged for review. All criteria are listed in ",
        Ref("tbl-flags"),
        f". Diagnostics and simulations were produced with pkvpc {__version__}. Its recomputation "
        "of the results was compared with the output of the fit (",
        Ref("sec-engine"),
        ").",
    ]
    return [*diagnostic_methods(run), Paragraph(checks)]


def uncertainty_methods(run: Run) -> list[Block]:
    """Methods text on the run's posterior samples, likelihood profiles and case deletion."""
    text = sentences(
        _posterior_methods(run),
        "Confidence intervals were also derived by log-likelihood profiling, as the values at "
        f"which the OFV increased by {LIMIT_OFV:.2f}."
        if find_profiles(run)[0]
        else "",
        "The influence of subjects on the estimates was assessed by case deletion."
        if find_case_deletions(run)[0]
        else "",
    )
    return [Paragraph(text)] if text else []


def diagnostic_methods(run: Run) -> list[Block]:
    """Methods text on the plots of goodness of fit and of the random effects, with citations."""
    try:
        is_likelihood = [endpoint.likelihood for endpoint in run.endpoints]
    except REFUSALS:
        is_likelihood = []
    text: list[Inline] = []
    if not all(is_likelihood):
        text += [
            "Goodness of fit was assessed by plots of the observations versus the population "
            "(PRED) and individual (IPRED) predictions, and of weighted residuals versus PRED and "
            "time ",
            Cite(["hooker2007", "nguyen2017"]),
            ". Trends were shown by LOESS smooths ",
            Cite("cleveland1979"),
            ". ",
        ]
    if any(is_likelihood):
        text += ["Endpoints that were fitted through their likelihood had no residuals. "]
    if any(each.panel == "between-subject" for each in run.declared.values()):
        text += [
            "The distributions of the empirical Bayes estimates of the random effects and their "
            "trends with covariates were examined. Shrinkage was expressed on the standard "
            "deviation scale ",
            Cite("savic2009"),
            ".",
        ]
    return [Paragraph(text)] if text else []


def _dv_handling(run: Run, endpoint: Endpoint) -> tuple[Inline, ...]:
    """Describe how one endpoint's observations, BLQ samples included, entered the fit."""
    if endpoint.likelihood:
        return ("The observations were fitted through their likelihood.",)
    found = samples(run.dataset, endpoint)
    blq = found.postdose[found.postdose["blq"]]
    n_predose = int((found.frame["blq"] & found.frame["predose"]).sum())
    n_censored = int(run.records.loc[endpoint.blq, "line"].isin(blq.index).sum())
    counts = {
        "included at the value in the data set": int(blq["analysed"].sum()) - n_censored,
        "excluded from the analysis": int((~blq["analysed"]).sum()),
        "treated as censored observations by the M3 method": n_censored,
    }
    fates = {fate: n for fate, n in counts.items() if n > 0}
    sample = "post-dose sample" if found.frame["predose"].any() else "sample"
    below = f"{counted(len(blq), sample)} below the lower limit of quantification (LLOQ)"
    is_every_exclusion = len(blq) == (run.dataset.rows["rule"] >= 0).sum() > 1
    if is_every_exclusion and (run.dataset.rows.loc[blq.index, "rule"] >= 0).all():
        handling = f"All excluded records were {sample}s below the lower limit of quantification"
        handling += " (LLOQ)"
    elif len(fates) > 1:
        handling = f"Of the {below}, {listed(f'{n:,} {were(n)} {f}' for f, n in fates.items())}"
    elif fates:
        which = below if len(blq) > 1 else below.replace("1", "only", 1)
        handling = f"The {which} {were(len(blq))} {next(iter(fates))}"
    else:
        verb = "was" if found.blq_rule else "was identified as"
        handling = f"No {sample} {verb} below the lower limit of quantification (LLOQ)"
    n_other, n_above = found.n_blq_excluded, len(endpoint.censored) - len(endpoint.blq)
    return (
        "The observations were log-transformed. " if endpoint.log_base else "",
        handling,
        *((" ", Cite("beal2001")) if n_censored else ()),
        sentences(
            ".",
            f"Before the first dose, {counted(n_predose, 'sample')} {were(n_predose)} below the "
            "LLOQ."
            if n_predose
            else "",
            f"A further {counted(n_other, 'sample')} below the LLOQ {were(n_other)} excluded for "
            "other reasons."
            if n_other
            else "",
            f"Above the upper limit of quantification, {counted(n_above, 'sample')} "
            f"{were(n_above)} treated as censored."
            if n_above
            else "",
        ),
    )


def _step_phrase(step: Step) -> str:
    method = step.method
    if method.code == "CHAIN":
        return "initial values were set by the CHAIN method"
    if method.code not in _METHODS:
        return f"the step “{method.name}” was run"
    done = (
        "the objective function was evaluated" if method.evaluation else "parameters were estimated"
    )
    if method.code == "SAEM" and method.gives_likelihood:  # pkvpc's algorithm is another
        return f"{done} by importance sampling (in place of SAEM, which seeks the same maximum)"
    return f"{done} by {_METHODS[method.code]} ({method.code})"


def _posterior_methods(run: Run) -> str:
    if run.fit.posterior is None:
        return ""
    return sentences(
        "Parameters were summarised by the medians and 95% credible intervals of "
        f"{basis(run.fit.posterior)} after burn-in. Predictive checks and parameter uncertainty "
        "were simulated from the posterior samples, and other predictions were made at the "
        "posterior means.",
        "Shrinkage was averaged over the chains. Tabled output and messages were those of the "
        f"chain {run.chains[0].name}, at its own means."
        if len(run.chains) > 1
        else "",
    )


def _standard_error_source(run: Run, step: Step) -> str:
    if run.fit.posterior:
        return _posterior_methods(run)
    if step.method.samples:
        return "Estimates and standard errors were the means and SDs of the posterior samples."
    if not run.fit.covariance_step.has_errors:
        return missing_precision(run)
    return "Standard errors were obtained from the covariance step."
