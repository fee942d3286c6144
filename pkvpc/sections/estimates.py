"""Sections with the tables of parameter estimates."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from pkvpc.blocks import Block, Cite, Hint, Paragraph, Ref, Table, Text
from pkvpc.evaluation import parameters as results
from pkvpc.evaluation.chains import basis, unmixed
from pkvpc.evaluation.convergence import missing_precision
from pkvpc.evaluation.explain.parameter_words import (
    HELPER_COLUMNS,
    constants_note,
    equation_note,
    parameter_words,
)
from pkvpc.evaluation.flags import outcome_sentences, status_sentence
from pkvpc.evaluation.labels import relabelled, with_labels
from pkvpc.evaluation.resampled_precision import (
    ResampledPrecision,
    main_precision,
    resampled_measures,
)
from pkvpc.evaluation.units import unit_warning
from pkvpc.formatting import first_few, in_sentence, listed, sentences, with_unit
from pkvpc.run.covariance_step import CovarianceStatus
from pkvpc.run.run import Run
from pkvpc.sections import common
from pkvpc.sections.common import section
from pkvpc.tables import parameters as cells
from pkvpc.tables.cells import alignment
from pkvpc.tables.unprinted_parameters import is_idle, is_printed, unprinted_note

_TEXT_COLUMNS = ("Parameter", "Explanation", "Symbol", "Index", "Label", "Label from", "Form")
# The columns that are not printed remain as placeholders.
_HEADS = {
    **dict.fromkeys(("Description", "Index", "Meaning")),
    "Explanation": "Description",
    **{title: title.partition(" (")[0] for title in cells.PANELS.values()},
    **{name: words.partition(" (")[0] for name, words in cells.PANEL_WORDING.items()},
}
_POSTERIOR_HEADS = {"Estimate": "Median", "RSE (%)": None}
_FEWEST_OTHERS = 6  # rows that the summary has beside the covariate effects and the residual error


def estimation_outcome(run: Run) -> str:
    """Sentences on how the estimation ended, its warnings, and why any SEs are missing."""
    step = run.fit.step
    lacks_precision = step and not run.fit.covariance_step.has_errors and not step.method.samples
    why = missing_precision(run) if lacks_precision else ""
    is_done = run.fit.covariance_step is CovarianceStatus.DONE
    status = outcome_sentences(run) if is_done else status_sentence(run)
    return sentences(status, *run.fit.warnings, why, *(unmixed(run) if run.fit.posterior else ()))


@section("parameter estimates")
def parameters(
    run: Run, *, name: str = "parameters", caption: str | None = None, resampled: bool = True
) -> Iterator[Block]:
    """How the estimation ended, and the `parameter_table`, whose arguments these are."""
    table = _table(run, name, caption, resampled)
    yield Paragraph(
        [
            f"{estimation_outcome(run)} The parameter {_values(run)} are given in ",
            Ref(f"tbl-{name}"),
            ".",
        ]
    )
    yield table
    yield Hint(
        "Labels and units come from the control stream's comments, and descriptions and scales "
        "from its code. The setting `parameters` overrides them, and `columns` names the "
        "covariates and their categories."
    )


@section("parameter estimates")
def parameter_table(
    run: Run, *, name: str = "parameters", caption: str | None = None, resampled: bool = True
) -> Iterator[Block]:
    """The table of all parameter estimates, with symbols, descriptions, RSE, CI and shrinkage.

    Each CV, SD, correlation or ratio has a row with its own interval. The notes give their
    formulas and the covariate equations.

    Parameters
    ----------
    name
        The name of the table and its placeholders, which must differ between two runs' tables.
    resampled
        Whether to add the median and interval of a bootstrap or SIR, if the run has one.
    """
    yield _table(run, name, caption, resampled)


def _table(run: Run, name: str, caption: str | None, with_resampled: bool) -> Table:
    table = results.parameters(run).join(parameter_words(run))
    resampled = main_precision(run) if with_resampled else None
    measures = resampled_measures(run, resampled) if resampled else None
    formatted = cells.for_report(table, resampled, measures)
    rows = formatted.index.to_frame()
    # The further rows of a parameter, which have no name, go with its own.
    kept = is_printed(table)[rows["name"].mask(rows["name"] == "").ffill()].to_numpy()
    return Table(
        name,
        formatted.reset_index(drop=True),
        caption or common.caption(f"Parameter {_values(run)}", run),
        notes=list(filter(None, _notes(run, with_labels(run, table), name, resampled))),
        align=alignment(formatted, left=_TEXT_COLUMNS),
        groups=[cells.PANELS[panel] for panel in rows["panel"]],
        data=_for_csv(table.join(resampled.columns) if resampled else table),
        heads=_heads(run, formatted[kept])
        | ({cells.SHRINKAGE: None} if resampled or run.fit.posterior else {}),
        row_labels=[
            relabelled(run, label) if is_kept else None
            for label, is_kept in zip(rows["label"], kept, strict=True)
        ],
        values=cells.single_values(table, resampled).reindex(rows["name"]),
    )


@section("parameter estimates")
def main_parameters(run: Run, *, most: int, with_equations: bool = False) -> Iterator[Block]:
    """A short table of about `most` parameter estimates, for the summary page.

    It has all covariate effects and the residual error, even if they need more rows. The others
    are taken in this order: structural parameters, variances, covariances, fixed parameters.
    A text can also quote those that are not printed. `with_equations` adds a note that gives the
    covariate equations.
    """
    table = whole = results.parameters(run).join(parameter_words(run))
    fixed = table["fixed"].fillna(False)
    table = table[~is_idle(table)]
    is_main = table["panel"].isin(["covariate", "residual"])
    rank = table["panel"].map({"structural": 0, "between-subject": 1, "correlation": 2.5}).fillna(2)
    rank += 6 * table["of_covariate"]
    others = (rank + 3 * fixed[table.index])[~is_main].sort_values(kind="stable").index
    is_main |= table.index.isin(others[: max(most - is_main.sum(), _FEWEST_OTHERS)])
    is_covariance = table["panel"] == "correlation"
    # Show all of the covariances or none, since a reader would take a few for the whole set.
    main = table[is_main & (is_main[is_covariance].all() | ~is_covariance)]
    # Resampled intervals stand in where the covariance step gave none.
    resampled = main_precision(run) if main["se"].isna().all() else None
    formatted = cells.for_summary(whole, resampled)
    in_main = whole.index.isin(main.index)
    printed = formatted[in_main]
    part = "Main parameter" if len(main) < len(table) else "Parameter"
    rse = "RSE: relative standard error; " if main["rse"].notna().any() else ""
    rse = "Posterior medians. R-hat: convergence statistic; " if run.fit.posterior else rse
    cv = "; CV: coefficient of variation" if main["cv"].notna().any() else ""
    r = "; r: correlation" if main["r"].notna().any() else ""
    raw = sentences(
        "†: shown untransformed." if main["note"].any() else "",
        "‡: the control stream's comment differs from its code." if main["remark"].any() else "",
    )
    ci = "credible" if run.fit.step and run.fit.step.method.samples else "confidence"
    has_interval = main["lower"].notna().any()
    source = ", from the standard error" if ci == "confidence" and has_interval else ""
    equations = equation_note(run, with_estimates=True) if with_equations else ""
    kinds = {"CV%": cv, "r": r}
    derived = listed((name for name, is_shown in kinds.items() if is_shown), "or")
    if not printed.get("Derived", pd.Series(dtype=str)).str.fullmatch(r"((CV%|r) .*)?").all():
        derived = "Derived"
    yield Table(
        "main-parameters",
        formatted,
        common.caption(f"{part} {_values(run)}", run),
        notes=[
            *filter(None, [equations]),
            sentences(f"{rse}CI: {ci} interval{source}{cv}{r}.", raw),
        ],
        align=alignment(formatted, left=_TEXT_COLUMNS),
        data=_for_csv(main),
        row_labels=[
            relabelled(run, label) if is_kept else None
            for label, is_kept in zip(formatted["Parameter"], in_main, strict=True)
        ],
        values=cells.single_values(whole, resampled),
        heads={"Derived": with_unit(derived, "95% CI" if has_interval else None)}
        | _heads(run, printed),
    )


def _values(run: Run) -> str:
    return "estimates" if run.fit.estimated else "values (not estimated)"


def _heads(run: Run, formatted: pd.DataFrame) -> dict[str, str | None]:
    """The printed headings, without the columns that have nothing to say."""
    empty = (name for name in formatted if set(formatted[name]) <= {"", "not available"})
    return _HEADS | (_POSTERIOR_HEADS if run.fit.posterior else {}) | dict.fromkeys(empty)


@section("the untransformed estimates")
def raw_estimates(run: Run) -> Iterator[Block]:
    """A table of the untransformed THETA, OMEGA and SIGMA estimates and standard errors."""
    table, fit = results.parameters(run), run.fit
    formatted = cells.raw_estimates(table, digits=fit.digits)
    formatted["Label"] = [relabelled(run, label) for label in formatted["Label"]]
    sources = [each.fit.source for each in run.chains or [run]]
    source = first_few(path.name if path else "listing" for path in sources)
    se = "Estimate and SE: posterior mean and SD" if fit.posterior else "SE: standard error"
    yield Paragraph([Ref("tbl-raw-estimates"), " gives the values on the scale of the estimation."])
    yield Table(
        "raw-estimates",
        formatted,
        common.caption("Untransformed parameter estimates", run),
        notes=[
            "OMEGA and SIGMA are variances and covariances. Form: the scale of a THETA (natural: "
            "untransformed), or the distribution or role of a random effect; "
            f"{se}. Source: {source}."
        ],
        align=alignment(formatted, left=_TEXT_COLUMNS),
        data=run.require_estimates().reset_index(),
        heads={"Label from": None},
    )


def _for_csv(table: pd.DataFrame) -> pd.DataFrame:
    """The parameter table as saved to CSV, with an empty cell for an infinite bound."""
    bounds = {
        name: table[name].mask(np.isinf(table[name])) for name in ("lower_bound", "upper_bound")
    }
    return table.drop(columns=HELPER_COLUMNS).assign(**bounds).reset_index()


def _notes(
    run: Run, whole: pd.DataFrame, name: str, resampled: ResampledPrecision | None
) -> list[Text]:
    """The parameter table's footnotes, with only the formulas that its rows use."""
    table = whole[is_printed(whole)]
    doubts = (
        f"{mark} {first_few(titles, 8)}: {lead}{in_sentence(note)}"
        for mark, kind, lead in (("†", "note", "shown untransformed; "), ("‡", "remark", ""))
        for note, titles in table[table[kind] != ""].groupby(kind, sort=False)["title"]
    )
    return [
        unit_warning(run),
        equation_note(run),
        constants_note(run),
        sentences(
            _precision_note(run, table),
            _without_errors(table),
            _scales_note(run, table),
            _variability_note(run, table),
        ),
        _resampling_note(resampled) if resampled else "",
        unprinted_note(whole, name),
        *doubts,
    ]


def _resampling_note(resampled: ResampledPrecision) -> Text:
    interval = " and 2.5th to 97.5th percentile" if resampled.has_interval else ""
    return [
        f"{resampled.title}: median{interval} of {resampled.basis} ",
        Cite("dosne2016" if resampled.title == "SIR" else "efron1993"),
        ".",
    ]


def _precision_note(run: Run, table: pd.DataFrame) -> str:
    if run.fit.posterior:
        return (
            f"Median and CI (credible interval): 50th, and 2.5th to 97.5th percentile of "
            f"{basis(run.fit.posterior)}. R-hat: rank-normalised split R-hat; ESS: effective "
            "sample size."
        )
    if table["se"].isna().all():
        return missing_precision(run)
    if run.fit.step is None or not run.fit.step.method.samples:
        return "RSE: relative standard error (SE); CI: confidence interval, estimate ± 1.96 SE."
    return (
        "Estimates and standard errors (SE) are the means and SDs of the posterior samples. "
        "RSE: relative SE; CI: credible interval, mean ± 1.96 SD, and for a variance from a "
        "log-normal distribution of that mean and SD."
    )


def _without_errors(table: pd.DataFrame) -> str:
    """Name the estimated parameters that lack a standard error or an RSE, if others have one."""
    lacking = table["title"][table["se"].isna() & ~table["fixed"].fillna(False).astype(bool)]
    vague = table["title"][table["se"].notna() & table["rse"].isna() & (table["scale"] == "logit")]
    return sentences(
        f"The covariance step gave no SE for {first_few(lacking, 8)}."
        if len(lacking) and table["se"].notna().any()
        else "",
        f"No RSE is given where the CI spans the whole range: {first_few(vague, 8)}."
        if len(vague)
        else "",
    )


def _scales_note(run: Run, table: pd.DataFrame) -> str:
    has_se = table["se"].notna().any() and not run.fit.posterior
    links = set(table["symbol"].str.extract(r"(exp|expit)\(")[0])
    return sentences(
        "Parameters estimated on the log scale were back-transformed"
        + (" with their CI, and RSE = 100 √(exp(SE²) − 1)." if has_se else ".")
        if "exp" in links
        else "",
        "Parameters estimated on the logit scale were back-transformed by expit(θ) = "
        "1/(1 + exp(−θ))" + (" with their CI, and RSE is by the delta method." if has_se else ".")
        if "expit" in links
        else "",
        "Ratio: exp(θ), relative to the reference category."
        if table["ratio"].notna().any()
        else "",
    )


def _variability_note(run: Run, table: pd.DataFrame) -> str:
    forms = table["scale"].str.partition(" ")[0]
    scales, etas = set(forms), set(forms[table["panel"].str.startswith("between")])
    exact = "100 √(exp(v) − 1)" if run.settings.cv == "exact" else "approximately 100 √v"
    formulas = {
        f"{exact} for a log-normal effect": scales & {"lognormal", "log-additive"},
        "100 √v for a proportional effect": "proportional" in scales,
        "100 SD/typical value for an additive effect": table.loc[forms == "additive", "cv"].any(),
    }
    used = [formula for formula, is_used in formulas.items() if is_used]
    has_interval = table[["cv_lower", "sd_lower"]].notna().any(axis=None)
    is_cut = (table[["cv_lower", "sd_lower"]] == 0).any(axis=None)
    return sentences(
        f"CV: coefficient of variation, {listed(used)}, where v is the variance." if used else "",
        "A variance in log₁₀ units was multiplied by ln(10)² for its CV."
        if any(each.in_log10 for each in run.declared.values())
        else "",
        "The CI of a CV or SD was transformed from that of the estimate"
        + (", and cut off at 0." if is_cut else ".")
        if has_interval
        else "",
        "The CI of a correlation was computed on Fisher's z scale."
        if table["r_lower"].notna().any() and not run.fit.posterior
        else "",
        "The SD of a logit or Box-Cox effect is on that scale."
        if etas & {"logit", "boxcox"}
        else "",
        "Shrinkage is on the SD scale." if table["shrinkage"].notna().any() else "",
    )
