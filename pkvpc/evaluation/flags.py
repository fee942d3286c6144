"""Checks that raise flags. A flag is a prompt for review, never a verdict."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Literal

import pandas as pd

from pkvpc.errors import REFUSALS, DataError
from pkvpc.evaluation.case_influence import RULE, found_case_influence, influence_findings
from pkvpc.evaluation.chains import chain_findings
from pkvpc.evaluation.convergence import correlations, missing_precision
from pkvpc.evaluation.goodness_of_fit import observations, outliers
from pkvpc.evaluation.labels import with_labels
from pkvpc.evaluation.parameters import MAX_CV, OVERFLOW_NOTE, implausible, near_bound, parameters
from pkvpc.evaluation.profile_intervals import found_profiles, profile_findings
from pkvpc.evaluation.resampled_precision import (
    AMPLE_EFFECTIVE,
    bootstrap_findings,
    findings,
    precisions,
)
from pkvpc.evaluation.shrinkage import eta_statistics
from pkvpc.evaluation.units import unit_conflicts
from pkvpc.evaluation.verification.engine_check import Verification
from pkvpc.formatting import counted, first_few, p_value, sentences, significant
from pkvpc.nonmem.dataset.data_errors import find_data_errors
from pkvpc.run.covariance_step import CovarianceStatus
from pkvpc.run.run import Run
from pkvpc.run.samples import samples

_SUCCESSFUL = "Minimisation was successful."
#: A check's name, its condition in words, and the function that gives its findings.
_Rule = tuple[str, str, Callable[[Run], Iterable[str]]]


@dataclass(frozen=True)
class Check:
    """The result of one check of a run, such as that for high shrinkage.

    Attributes
    ----------
    name, rule
        What is checked, and the condition that raises a flag, in words.
    state
        It is "not checked" if the run's files lack what the check needs.
    findings
        A sentence for each flag raised.
    """

    name: str
    rule: str
    state: Literal["flag", "clear", "not checked"]
    findings: tuple[str, ...] = ()


def flags(run: Run, *, engine: Verification | None = None) -> list[str]:
    """Return a sentence for each flag that the run's checks raise, mismatched files first."""
    return [
        text
        for check in checks(run, engine=engine)
        if check.state == "flag"
        for text in check.findings
    ]


def checks(run: Run, *, engine: Verification | None = None) -> list[Check]:
    """Run every check on a run, with the thresholds in its settings.

    If `engine`, the result of the engine check, is given, it is listed as a check too, and pkvpc
    computes any shrinkage, ETABAR and CWRES that the run's files lack.
    """
    limits = run.settings.thresholds
    rse = "{0.rse_theta:g}% (THETA), {0.rse_omega:g}% (OMEGA), {0.rse_sigma:g}% (SIGMA)"

    computes = engine is not None
    bound = f"Same {limits.bound_digits} digits as a bound, or within {limits.bound_zero:g} of zero"
    used = f"< {limits.bootstrap_used:g}% of runs included"
    rules: list[_Rule] = [
        ("Files", "Files from different runs", _files),
        ("Rows of the data set", "Empty rows, or rows longer than the header", _rows),
        ("Declared units", "Units inconsistent with the model code", _units),
        ("Run status", "Unsuccessful estimation or covariance step, or a warning", _status),
        ("Significant digits", f"< {limits.significant_digits:g}", _digits),
        ("Condition number", f"> {limits.condition_number:g}", _condition),
        ("Correlation of estimates", f"|r| > {limits.correlation:g}", _correlation),
        ("Relative standard error", f"> {rse.format(limits)}", _rse),
        ("Interval of a variance", "Lower 95% confidence limit < 0", _negative_interval),
        ("Estimate near a bound", bound, _bounds),
        (
            "Implausible estimate",
            f"CV > {MAX_CV:,}%, or numerical overflow",
            implausible_estimates,
        ),
        ("Form of a parameter", "Scale not identifiable from the model code", _forms),
        ("Shrinkage, SD scale", f"> {limits.shrinkage:g}%", partial(_shrinkage, computes)),
        ("ETABAR", f"p < {limits.etabar_p:g}", partial(_etabar, computes)),
        ("Correlation in OMEGA", f"|r| > {limits.eta_correlation:g}", _eta_correlation),
        ("Outliers", f"|CWRES| > {limits.outlier:g}", partial(_outliers, computes)),
        ("BLQ samples left out", f"> {limits.blq_percent:g}% of post-dose samples", _blq),
        ("Bootstrap", f"{used}, or a different optimum", bootstrap_findings),
    ]
    if run.fit.step and run.fit.step.method.samples:
        rule = f"R-hat > {limits.rhat:g}, effective sample size < {limits.ess:g}, or a single chain"
        rules.insert(4, ("Chains", rule, chain_findings))
    with suppress(*REFUSALS):
        rules += _refit_rules(run)
    if engine:
        rule = "Recomputed values differ from the run output"
        rules.insert(1, ("Engine", rule, partial(_engine, engine)))
    return [_check(run, *rule) for rule in rules]


def status_sentence(run: Run) -> str:
    """Return a sentence on how the run ended, such as that the minimisation was successful."""
    fit = run.fit
    if why := run.why_no_estimates:
        return why.cause
    if not fit.estimated:
        return "The model was evaluated at fixed parameter values, without estimation."
    search = next(step for step in reversed(fit.steps) if step.method.estimates)
    if not search.method.follows_gradient and fit.minimization != "none":
        ending = "completed" if fit.minimization == "successful" else "not completed"
        if len(run.chains) > 1:
            ending += f" in all {len(run.chains)} chains"
        return f"The {search.method.code} estimation step was {ending}."
    return {
        "successful": _SUCCESSFUL,
        "terminated": "Minimisation was terminated.",
        "none": "The termination status of the minimisation was not available.",
    }[fit.minimization]


def outcome_sentences(run: Run) -> str:
    """Say how the estimation and the covariance step ended, in one sentence if both succeeded."""
    status, step, covariance = status_sentence(run), run.fit.step, run.fit.covariance_step
    if status == _SUCCESSFUL and covariance is CovarianceStatus.DONE:
        return "Minimisation and the covariance step were successful."
    return sentences(status, covariance.sentence if step and not step.method.samples else "")


def _refit_rules(run: Run) -> Iterator[_Rule]:
    """The checks of the run's SIR, profiles and case deletion, for those that it has."""
    for each in precisions(run):
        if each.resamples.kind == "SIR":
            rule = f"Effective sample size < {AMPLE_EFFECTIVE}, or a different optimum"
            yield "SIR", rule, partial(findings, result=each)
    if profiles := found_profiles(run):
        rule = "A limit at a bound or not found, or a different optimum"
        yield "Likelihood profiles", rule, partial(profile_findings, result=profiles)
    if deletion := found_case_influence(run):
        yield (
            "Case deletion",
            f"{RULE}, or a failed fit",
            partial(influence_findings, result=deletion),
        )


def _check(run: Run, name: str, rule: str, find: Callable[[Run], Iterable[str]]) -> Check:
    try:
        found = tuple(find(run))
    except REFUSALS:
        return Check(name, rule, "not checked")
    return Check(name, rule, "flag" if found else "clear", found)


def _finding(lead: str, items: Iterable[str]) -> list[str]:
    """Return a list with one sentence, of `lead` and the first few `items`; empty if none."""
    named = list(items)
    return [f"{lead}: {first_few(named)}."] if named else []


def _valued(table: pd.DataFrame, column: str, template: str) -> list[str]:
    """Write each row's title, followed in brackets by its value in `column`."""
    return [
        f"{t} ({template.format(v)})" for t, v in zip(table["title"], table[column], strict=True)
    ]


def _available(values: pd.Series) -> pd.Series:
    """Return `values`, or raise if all are missing, which makes the check "not checked"."""
    if values.isna().all():
        raise DataError("The run's output lacks these values.", remedy="They are not checked.")
    return values


def _files(run: Run) -> list[str]:
    found = list(run.mismatches)
    if run.streams.edited and not run.streams.changes_results:
        found.append(run.streams.note)
    for read in (lambda: run.dataset, lambda: run.model):
        try:
            read()
        except REFUSALS as error:
            found.append(error.brief)
    return list(dict.fromkeys(found))


def _rows(run: Run) -> Iterable[str]:
    return (error.brief for error in find_data_errors(run.dataset))


def _engine(engine: Verification, run: Run) -> list[str]:
    if engine.verdict in ("unverified", "unsupported") or run.conflict:
        raise DataError(engine.reason, remedy="It is not checked.")
    return [engine.reason] if engine.verdict == "differs" else []


def _units(run: Run) -> Iterable[str]:
    if (conflicts := unit_conflicts(run)) is None:
        raise DataError("Too few units are declared.", remedy="They are not checked.")
    return conflicts


def _status(run: Run) -> list[str]:
    fit = run.fit
    successful = fit.estimated and fit.minimization == "successful"
    found = [] if successful else [status_sentence(run)]
    if fit.covariance_step in (CovarianceStatus.FAILED, CovarianceStatus.NO_RESULT):
        found.append(missing_precision(run))
    return [*found, *fit.warnings]


def _digits(run: Run) -> list[str]:
    searches = [step for step in run.fit.steps if step.method.estimates and run.fit.step]
    digits = _available(pd.Series([s.significant_digits for s in searches[-1:]], dtype=float))
    few = digits[digits < run.settings.thresholds.significant_digits]
    return [f"The estimates had {value:g} significant digits." for value in few]


def _condition(run: Run) -> list[str]:
    number = _available(pd.Series([run.fit.condition_number], dtype=float))
    high = number[number > run.settings.thresholds.condition_number]
    return [f"The condition number was {significant(value)}." for value in high]


def _correlation(run: Run) -> list[str]:
    pairs, limit = correlations(run), run.settings.thresholds.correlation
    high = pairs[pairs["r"].abs() > limit].sort_values("r", key=abs, ascending=False)
    named = (f"{a} with {b} ({r:.3f})" for a, b, r in high.itertuples(index=False))
    return _finding(f"Correlations between estimates exceeded {limit:g} in absolute value", named)


def _rse(run: Run) -> list[str]:
    table, limits = with_labels(run, parameters(run)), run.settings.thresholds
    limit = {"THETA": limits.rse_theta, "OMEGA": limits.rse_omega, "SIGMA": limits.rse_sigma}
    # A covariance near zero has a large RSE however well it is known.
    high = (_available(table["rse"]) > table["kind"].map(limit)) & (table["panel"] != "correlation")
    return _finding(
        "The relative standard error exceeded its threshold",
        (f"{row.title} ({significant(row.rse)}%)" for row in table[high].itertuples()),
    )


def _negative_interval(run: Run) -> list[str]:
    table = with_labels(run, parameters(run))
    below = (_available(table["lower"]) < 0) & table["is_variance"]
    lead = "The 95% confidence interval of a variance extended below zero"
    return _finding(lead, table.loc[below, "title"])


def _bounds(run: Run) -> list[str]:
    _available(parameters(run)["lower_bound"])
    return _finding("Estimates were near a boundary", _with_estimates(run, near_bound(run)))


def implausible_estimates(run: Run) -> list[str]:
    """Return a sentence naming any implausibly large estimates, as a list of one or none."""
    lead = "Estimates or standard errors were implausibly large"
    return _finding(lead, _with_estimates(run, implausible(run)))


def _with_estimates(run: Run, table: pd.DataFrame) -> list[str]:
    rows = with_labels(run, table).itertuples()
    return [f"{row.title} ({significant(row.estimate)})" for row in rows]


def _forms(run: Run) -> list[str]:
    table = with_labels(run, parameters(run))
    lead = "Estimates are reported untransformed where the code did not establish their scale"
    untransformed = table.loc[~table["note"].isin(["", OVERFLOW_NOTE]), "title"]
    contradicted = table.loc[table["remark"] != "", "title"]
    return [
        *_finding(lead, untransformed),
        *_finding("The control stream's comment contradicted its code", contradicted),
    ]


def _shrinkage(computes: bool, run: Run) -> list[str]:
    found = eta_statistics(run, engine=computes)
    table, limit = with_labels(run, found.table), run.settings.thresholds.shrinkage
    high = table[_available(table["shrinkage_sd"]) > limit]
    lead = f"Shrinkage exceeded {limit:g}% on the SD scale{found.mark('shrinkage_sd')}"
    return _finding(lead, _valued(high, "shrinkage_sd", "{:.1f}%"))


def _etabar(computes: bool, run: Run) -> list[str]:
    found = eta_statistics(run, engine=computes)
    table, limit = with_labels(run, found.table), run.settings.thresholds.etabar_p
    low = table[_available(table["etabar_p"]) < limit]
    low = low.assign(p=[p_value(p, "p") for p in low["etabar_p"]])
    return _finding(
        f"The mean ETA differed from zero{found.mark('etabar_p')}", _valued(low, "p", "{}")
    )


def _eta_correlation(run: Run) -> list[str]:
    table, limit = with_labels(run, parameters(run)), run.settings.thresholds.eta_correlation
    high = table[(table["kind"] == "OMEGA") & (table["r"].abs() > limit)]
    lead = f"Correlations between random effects exceeded {limit:g} in absolute value"
    return _finding(lead, _valued(high, "r", "{:.3f}"))


def _outliers(computes: bool, run: Run) -> list[str]:
    limit = run.settings.thresholds.outlier
    observed = [observations(run, each, engine=computes) for each in run.continuous_endpoints]
    found = [outliers(each, limit=limit) for each in observed]
    n = int(_available(pd.Series([len(rows) for rows in found], dtype=float)).sum())
    how = observed[0].origins.get("CWRES")
    whose = f" CWRES was {how}." if how else ""
    return [f"|CWRES| exceeded {limit:g} for {counted(n, 'observation')}.{whose}"] if n else []


def _blq(run: Run) -> list[str]:
    found = {each.label: samples(run.dataset, each) for each in run.continuous_endpoints}
    shares = {
        label: 100 * (~each.postdose["analysed"]).mean()
        for label, each in found.items()
        if each.blq_rule
    }
    percent = _available(pd.Series(shares, dtype=float))
    high = percent[percent > run.settings.thresholds.blq_percent]
    named = (f"{label} ({value:.1f}%)" for label, value in high.items())
    return _finding("Samples below the limit of quantification were excluded", named)
