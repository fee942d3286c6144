"""The function `exposure_response`: join, fit, and predict along exposure and at each regimen."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from pkvpc.errors import DataError, SettingsError
from pkvpc.formatting import counted
from pkvpc.response import observed
from pkvpc.response.design import ModelTerms, design
from pkvpc.response.responses import read_responses
from pkvpc.response.result import ExposureResponse
from pkvpc.response.subjects import PLACEBO, Subjects, join, regimen_in_words
from pkvpc.run.roles.columns import baseline
from pkvpc.run.run import Run, RunLike, as_run
from pkvpc.settings.load import validate
from pkvpc.settings.response import FurtherRegimen, ResponseOptions
from pkvpc.simulation.extrapolation import Doses, Extrapolation, extrapolation
from pkvpc.stats import regression
from pkvpc.stats.regression import Regression

FEWEST_EVENTS, AMPLE_EVENTS = 5, 10  # for each term of the model
_POINTS = 101
_FEW_VALUES = 7
_COEFFICIENTS = ["term", "estimate", "se", "lower", "upper", "p", "model"]
_CURVE = ["model", "exposure", "estimate", "lower", "upper"]


def exposure_response(
    run: RunLike,
    responses: pd.DataFrame | Path | str | None = None,
    response: str = "AE",
    time: str | None = None,
    exposure: str = "auc",
    covariates: Sequence[str] | str = (),
    **options: object,
) -> ExposureResponse:
    """Regress a response on each subject's exposure, and predict it at each regimen.

    A binary response gets logistic regression, a continuous one a linear and an Emax model, and a
    time to event Cox regression and Kaplan-Meier curves. Separation and too few events raise an
    error.

    Parameters
    ----------
    responses
        A file or a data frame with a row for each subject, which is joined to the run by ID.
    response
        The column with the response or, with a `time`, with whether the event occurred.
    time
        The column with the time of the event or of censoring.
    exposure
        ``"auc"``, ``"cavg"``, ``"cmax"`` or ``"ctrough"``, at steady state under the subject's
        first maintenance dose and interval; or the name of a column of the responses.
    covariates
        Columns of the responses, or else of the data set, for which to adjust.
    options
        ``event``, ``id``, ``placebo``, ``dose``, ``interval``, ``regimens``, ``model``, ``at`` and
        ``ci``, as under the setting ``analysis.exposure_response``.
    """
    run = as_run(run)
    if responses is None:
        raise SettingsError("There are no responses.", remedy="Give a file or a data frame.")
    given = {"response": response, "time": time, "exposure": exposure, "covariates": covariates}
    result = analyse(run, responses, validate(ResponseOptions, given | options))
    if result.refusal and not result.model:
        raise result.refusal
    return result


def analyse(
    run: Run, given: pd.DataFrame | Path | str, options: ResponseOptions
) -> ExposureResponse:
    """Do the analysis. If no model can be estimated, the result has the observed data and why."""
    responses = read_responses(given, options, run.settings)
    subjects = join(run, responses)
    rows = subjects.rows.assign(quartile=observed.quartile_of(subjects.rows))
    terms = design(run, responses, rows["exposure"], subjects.covariates)
    at, ci = observed.landmark(rows, options.at) if options.time else np.nan, options.ci
    fits, refusal = _fits(subjects, terms, options, at)
    wanted = [fit for fit in fits if options.model in ("auto", fit.model)]
    if not wanted and not refusal:
        cause = f"`model` is {options.model}, but the response is not continuous."
        raise SettingsError(cause, remedy="Leave `model` out.")
    best = min(wanted, key=lambda fit: fit.aic, default=None)
    regimens, outside = _regimens(run, subjects, terms, best, options, at)
    names = {"response": options.response, "time": options.time}
    shown = pd.concat([rows.filter(["ID", "exposure", *names]), subjects.covariates], axis=1)
    shown = shown.join(rows[["regimen", "quartile"]]).rename(columns=names)
    planned, column = subjects.planned, run.settings.column(options.exposure)
    return ExposureResponse(
        subjects=_with_whole_ids(shown),
        coefficients=_stacked([_coefficients(fit, terms, ci) for fit in fits], _COEFFICIENTS),
        curve=_stacked([_curve(fit, terms, ci) for fit in fits], _CURVE),
        quartiles=observed.by_group(rows, "quartile", subjects.kind, at=at, ci=ci),
        regimens=regimens,
        unmatched=_with_whole_ids(subjects.unmatched),
        survival=observed.survival(rows, ci=ci) if options.time else pd.DataFrame(),
        at_risk=observed.at_risk(rows) if options.time else pd.DataFrame(),
        kind=subjects.kind,
        model=best.model if best else None,
        notes=(*subjects.notes, *(_cautions(subjects, terms) if best else ())),
        at=at,
        aic={fit.model: fit.aic for fit in fits},
        refusal=refusal,
        extrapolations=outside,
        run=run,
        options=options,
        file=responses.file,
        exposure_name=planned.name if planned else column.label or options.exposure,
        exposure_unit=planned.unit if planned else column.unit or "",
        definition=planned.definition if planned else "",
        term_labels=terms.labels,
        reference=terms.reference_words,
    )


def _fits(
    subjects: Subjects, terms: ModelTerms, options: ResponseOptions, at: float
) -> tuple[list[Regression], DataError | None]:
    """Fit the models that suit the response, and return them with the reason why one failed."""
    x, y, fits = terms.terms.to_numpy(), subjects.rows["response"].to_numpy(), []
    try:
        _check_size(subjects, x.shape[1])
        terms.check()
        if subjects.kind == "binary":
            fits.append(regression.logistic(x, y == 1))
        elif options.time:
            fits.append(regression.cox(x, subjects.rows["time"].to_numpy(), y == 1, at=at))
        else:
            fits.append(regression.linear(x, y))
            fits.append(regression.emax(x, y))
    except DataError as error:
        return fits, error
    return fits, None


def _information(subjects: Subjects) -> tuple[int, str]:
    """Count what limits the number of terms: events, subjects without one, or subjects."""
    y = subjects.rows["response"]
    if subjects.kind == "continuous":
        return len(y), counted(len(y), "subject")
    events, others = int(y.sum()), int((1 - y).sum())
    if subjects.kind == "binary" and others < events:
        return others, f"{counted(others, 'subject')} without the event"
    return events, counted(events, "event")


def _check_size(subjects: Subjects, n_terms: int) -> None:
    n, words = _information(subjects)
    if n < FEWEST_EVENTS * n_terms:
        what = "subjects" if subjects.kind == "continuous" else "events"
        raise DataError(
            f"The model was not estimated: there were too few {what}. With {words}, there were "
            f"fewer than {FEWEST_EVENTS} for each of its {counted(n_terms, 'term')}.".replace(
                "each of its 1 term", "the exposure"
            ),
            remedy="Leave out covariates." if n >= FEWEST_EVENTS else "Pool studies or responses.",
        )
    if subjects.rows["response"].nunique() < 2 and subjects.kind == "continuous":
        cause = "The model was not estimated: the response did not vary."
        raise DataError(cause, remedy="Check `response`.")


def _cautions(subjects: Subjects, terms: ModelTerms) -> list[str]:
    (n, words), y, notes = _information(subjects), subjects.rows["response"], []
    if subjects.kind != "continuous" and n < AMPLE_EVENTS * terms.terms.shape[1]:
        notes.append(
            f"With {words}, there were fewer than {AMPLE_EVENTS} for each term, so the confidence "
            "intervals are approximate."
        )
    if subjects.kind == "continuous" and y.nunique() <= _FEW_VALUES:
        notes.append(f"The response had {y.nunique()} values, and was treated as continuous.")
    return notes


def _coefficients(fit: Regression, terms: ModelTerms, ci: float) -> pd.DataFrame:
    names = [*([] if fit.model == "cox" else ["intercept"]), *terms.terms]
    if fit.model == "emax":
        names = ["e0", "emax", "ec50", *(f"{name} (Emax)" for name in names[2:])]
    half = fit.quantile(ci) * fit.se
    table = pd.DataFrame({"term": names, "estimate": fit.estimates, "se": fit.se}).assign(
        lower=fit.estimates - half, upper=fit.estimates + half, p=fit.p, model=fit.model
    )
    if fit.model == "emax":  # EC50 is positive, so its interval is that of its logarithm
        with np.errstate(over="ignore"):
            ends = fit.estimates[2] * np.exp(np.array([-1, 1]) * half[2] / fit.estimates[2])
        table.loc[2, ["lower", "upper", "p"]] = [*ends, np.nan]
    return table


def _curve(fit: Regression, terms: ModelTerms, ci: float) -> pd.DataFrame:
    exposure = terms.terms["exposure"]
    grid = np.linspace(exposure.min(), exposure.max(), _POINTS)
    found = fit.predict([np.r_[x, terms.reference][None] for x in grid], ci=ci)
    return pd.DataFrame({"model": fit.model, "exposure": grid, **found._asdict()})


def _regimens(
    run: Run,
    subjects: Subjects,
    terms: ModelTerms,
    fit: Regression | None,
    options: ResponseOptions,
    at: float,
) -> tuple[pd.DataFrame, dict[str, Extrapolation]]:
    """Tabulate each studied regimen in its own subjects, and each further one in all treated."""
    rows = subjects.rows
    table = observed.by_group(rows, "regimen", subjects.kind, at=at, ci=options.ci)
    designs = [terms.terms[rows["regimen"] == name] for name in table["regimen"]]
    further, outside = [], {}
    for regimen in options.regimens:
        name, exposure, found = _further(run, subjects, regimen)
        name += " (all subjects)" if name in set(table["regimen"]) else ""
        designs.append(terms.terms.loc[exposure.index].assign(exposure=exposure))
        further.append({"regimen": name, "n": len(exposure), **observed.spread(exposure)})
        outside[name] = found
    table = table.assign(studied=True)
    if further:
        table = pd.concat([table, pd.DataFrame(further).assign(studied=False)], ignore_index=True)
    table["extrapolated"] = [bool(outside.get(name)) for name in table["regimen"]]
    predicted = fit.predict([x.to_numpy() for x in designs], ci=options.ci) if fit else [np.nan] * 3
    columns = dict(zip(("predicted", "lower", "upper"), predicted, strict=True))
    return table.assign(**columns), outside


def _further(
    run: Run, subjects: Subjects, regimen: FurtherRegimen
) -> tuple[str, pd.Series, Extrapolation]:
    """Give a regimen to all treated subjects, and return its name, exposures and extrapolation."""
    if not (planned := subjects.planned):
        raise SettingsError(
            "`regimens` needs an exposure that is computed from the model, not read from a column.",
            remedy="Leave out `regimens` or `exposure`.",
        )
    treated = subjects.rows["subject"][subjects.rows["regimen"] != PLACEBO].astype(int)
    own, per = planned.regimens.loc[treated], regimen.per and regimen.per.upper()
    if per and per not in run.records:
        cause = f"`regimens` has a dose per {per}, which is not in the data set."
        raise SettingsError(cause, remedy="Name a column such as WT.")
    sizes = {per: baseline(run, per)[own.index]} if per else {}
    interval = regimen.every or planned.span
    # All get the route of the commonest regimen, whatever their own was.
    common = planned.setup.dosed.common
    given = own.assign(
        amount=regimen.amount * (sizes[per] if per else 1),
        interval=interval,
        occasion=common.plans["occasion"].iloc[0],
    ).query("amount > 0")
    exposure = treated.map(planned.under(given)).dropna()
    if exposure.empty:
        raise DataError("No exposure could be predicted at a regimen.", remedy="Check `regimens`.")
    every, n_doses = (1, 1) if np.isinf(interval) else (interval, 0)
    compartment = int(common.doses["CMT"].iloc[0])
    doses = Doses.repeated(given["amount"], every, n_doses, compartment, per or None)
    found = extrapolation(run, {name: x[given.index] for name, x in sizes.items()}, [doses])
    return regimen_in_words(run, regimen.amount, interval, per), exposure, found


def _stacked(frames: list[pd.DataFrame], columns: list[str]) -> pd.DataFrame:
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=columns)


def _with_whole_ids(frame: pd.DataFrame) -> pd.DataFrame:
    """Renumber the rows, and write the IDs that are whole numbers as such."""
    ids = [int(x) if isinstance(x, float) and x.is_integer() else x for x in frame["ID"]]
    return frame.reset_index(drop=True).assign(ID=ids)
