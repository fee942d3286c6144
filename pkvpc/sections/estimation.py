"""Sections on the estimation: its status, convergence, correlations and flags."""

from collections.abc import Iterator

from pkvpc import plots
from pkvpc.blocks import Block, Figure, Hint, Inline, Paragraph, Ref, Table, Verbatim
from pkvpc.errors import Brief
from pkvpc.evaluation import convergence as results
from pkvpc.evaluation.flags import checks, outcome_sentences
from pkvpc.evaluation.verification.engine_check import verify
from pkvpc.formatting import counted, sentences
from pkvpc.nonmem.listing import Step
from pkvpc.run.run import Run
from pkvpc.sections.chains import chains
from pkvpc.sections.common import caption, section, with_introduction
from pkvpc.tables import estimation as cells


@section("run status")
def status(run: Run) -> Iterator[Block]:
    """How the run and each estimation step ended, with NONMEM's messages, OFV, AIC and BIC."""
    fit, criteria = run.fit, results.criteria(run)
    lead = "The termination message was:" if fit.message else ""
    yield Paragraph(sentences(outcome_sentences(run), lead))
    if fit.message:
        yield Verbatim(fit.message)
    if fit.step and fit.step.covariance_messages:
        yield Paragraph("The covariance step gave the following message:")
        yield Verbatim("\n".join(fit.step.covariance_messages))
    not_comparable = fit.ofv_note if fit.step and fit.ofv == fit.step.ofv else ""
    note = sentences(
        "The OFV excludes the constant term." if criteria.ofv is not None else "",
        not_comparable,
        "AIC = OFV + 2p and BIC = OFV + p ln(observations)." if criteria.aic is not None else "",
        "Condition number: ratio of the largest to the smallest eigenvalue of the correlation "
        "matrix of the estimates."
        if fit.condition_number
        else "",
    )
    table = cells.status(run, criteria)
    steps: list[Inline] = [" and ", Ref("tbl-steps")] if fit.steps else []
    yield Paragraph(["The estimation is summarised in ", Ref("tbl-status"), *steps, "."])
    yield Table(
        "status",
        table,
        caption("Summary of the estimation", run),
        row_labels=[cells.STATUS_WORDING.get(name, name) for name in table["Item"]],
        notes=[note] if note else [],
        align="ll",
    )
    if fit.steps:
        table = cells.steps(run)
        yield Table(
            "steps",
            table,
            caption("Estimation steps", run),
            notes=[
                "* Source of the reported estimates, standard errors and shrinkage."
                if fit.step
                else "No step gave final estimates.",
                sentences(
                    "OFV: objective function value.",
                    "SAEM and Bayesian values are not comparable with those of other methods."
                    if any(step.method.samples or _is_saem_function(step) for step in fit.steps)
                    else "",
                ),
            ],
            align="".join("r" if name in ("OFV", "Significant digits") else "l" for name in table),
        )


def _is_saem_function(step: Step) -> bool:
    return step.method.code == "SAEM" and not step.method.gives_likelihood


@section("convergence")
def convergence(run: Run) -> Iterator[Block]:
    """Trace plots of the OFV and the parameters against iteration, for each estimation step.

    A Bayesian run has the traces and the densities of its chains, and their R-hat.
    """
    fit = run.fit
    sampling = fit.steps.index(fit.step) + 1 if fit.step and fit.posterior else None
    yield from with_introduction("the course of the estimation", _traces(run, sampling))
    if fit.posterior and sampling:
        yield from chains(run, fit.posterior, sampling)


def _traces(run: Run, without: int | None) -> Iterator[Figure]:
    burn_in = "burn-in" + ("" if run.made_by == "NONMEM" else " by a conditional method")
    for trace in (each for each in results.traces(run) if each.step != without):
        yield Figure(
            f"trace-{trace.step}",
            plots.trace(trace.points),
            caption(f"Iteration history of estimation step {trace.step}, {trace.method}", run),
            sentences(
                "Objective function value (OFV) and parameter values at each recorded iteration. "
                "Fixed effects are shown on the scale on which they were estimated.",
                f"Negative iterations: {burn_in}." if (trace.points["iteration"] < 0).any() else "",
                f"Not shown: {counted(trace.n_hidden, 'further parameter')}."
                if trace.n_hidden
                else "",
                "" if run.fit.step else "The last iteration did not give final estimates.",
            ),
            data=trace.points,
        )


@section("correlations of the estimates")
def correlations(run: Run) -> Iterator[Block]:
    """A heat map of the correlation matrix of the estimates, from the covariance step."""
    pairs = results.correlations(run)
    first, second, r = pairs.loc[pairs["r"].abs().idxmax()]
    strongest = f"The strongest correlation was between {first} and {second}, with r = {r:.3f} ("
    yield Paragraph([strongest, Ref("fig-correlations"), ")."])
    yield Figure(
        "correlations",
        plots.correlations(pairs),
        caption("Correlation matrix of the parameter estimates", run),
        "Correlations were those of the posterior samples."
        if run.fit.step and run.fit.step.method.samples
        else "Correlations were obtained from the covariance step.",
        data=pairs,
    )


@section("flags")
def flags(run: Run) -> Iterator[Block]:
    """A table of the automatic checks of the run, such as high shrinkage, and their results."""
    results = checks(run, engine=verify(run))
    table = cells.checks(results)
    n_flagged = sum(each.state == "flag" for each in results)
    yield Paragraph(
        [
            f"Of the {len(results)} diagnostic checks in ",
            Ref("tbl-flags"),
            f", {n_flagged or 'none'} raised a flag.",
        ]
    )
    yield Table(
        "flags",
        table,
        caption("Diagnostic criteria and findings", run),
        notes=[
            sentences(
                "Not checked: the required output was not available."
                if any(each.state == "not checked" for each in results)
                else "",
                "BLQ: below the limit of quantification; CWRES: conditional weighted residual; "
                "ETABAR: mean of the individual random effects; SD: standard deviation.",
            )
        ],
        heads={"Check": "Diagnostic", "Raises a flag if": "Criterion for a flag"},
        row_labels=[cells.CHECK_WORDING.get(each.name, each.name) for each in results],
        align="l" * table.shape[1],
        widths=(2.2, 3.2, 1.2, 3.4)[: table.shape[1]],
    )
    findings = (text for each in results for text in each.findings)
    remedies = dict.fromkeys(text.remedy for text in findings if isinstance(text, Brief))
    yield Hint(sentences(*remedies, "The setting thresholds changes the criteria."))
