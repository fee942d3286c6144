"""The parameter table: labelled, back-transformed estimates with their RSE, interval and CV%."""

import math
from dataclasses import replace
from typing import get_args

import numpy as np
import pandas as pd
from pandas.api.typing import NAType

from pkvpc.errors import REFUSALS, SettingsError
from pkvpc.evaluation.chain_diagnostics import chain_diagnostics
from pkvpc.evaluation.implied_measures import (
    WITH_INTERVAL,
    around_typical,
    correlation,
    correlation_interval,
    implied_measures,
    lognormal_cv,
)
from pkvpc.formatting import listed, plain, significant
from pkvpc.model.operations import Values
from pkvpc.model.parameter import Panel, Parameter
from pkvpc.model.thetas import natural_value
from pkvpc.names import parameter_name
from pkvpc.run.memo import once_per_run
from pkvpc.run.run import Run
from pkvpc.settings.schema import ParameterSettings

Z = 1.96
MAX_CV = 1000  # percent: a log-normal parameter then spans over three orders of magnitude
OVERFLOW_NOTE = "Its transformed value is too large to compute."
_MAX_LOGIT_SD = 10
_WHOLE_RANGE = 0.99
_PERCENTILES = (0.025, 0.5, 0.975)
_MAX_ESTIMATE = 1e50  # beyond any quantity in any unit, and beyond its square
_DERIVED = ["value", "rse", "lower", "upper", "cv", "sd", "p5", "p95", "r", "r_se", "ratio"]
_LIMITS = [f"{measure}_{end}" for measure in WITH_INTERVAL for end in ("lower", "upper")]


@once_per_run
def parameters(run: Run) -> pd.DataFrame:
    """Build the table of final parameter estimates, indexed by their names in the ``.ext`` file.

    Rows are ordered by `panel`, the section of the report's table. A SAME block appears once, and
    OMEGA and SIGMA elements that are zero are left out. The main columns are these:

    `estimate` and `se` are as NONMEM reports them. `value`, its `rse` in percent and its 95% Wald
    interval from `lower` to `upper` are back-transformed if the code takes the exponential or the
    inverse logit of a THETA.

    Where they apply, `cv` (percent), `sd` and the 5th and 95th percentiles `p5` and `p95` describe
    a variability, `r` is the correlation that a covariance implies, and `ratio` is exp(θ) for a
    categorical covariate. Any of these that is too large to compute is missing, and `overflows`
    marks its row. Their 95% intervals are in `cv_lower`, `cv_upper`, `sd_lower` and so on.

    For a Bayesian run, `estimate` and `se` are the posterior mean and SD. `value` is the posterior
    median, and all intervals are credible intervals. Further columns give the `median` on NONMEM's
    scale, `rhat`, `ess_bulk` and `ess_tail`.
    """
    estimates, declared = run.require_estimates(), declared_with_settings(run)
    shrinkage = {
        f"{kind}({n},{n})": value
        for kind, table in (("OMEGA", run.fit.etas), ("SIGMA", run.fit.epsilons))
        for n, value in table["shrinkage_sd"].items()
    }
    rows = {}
    for name, parameter in declared.items():
        if name not in estimates.index or parameter.same_as:
            continue
        raw, each = estimates.loc[name], parameter
        if each.kind != "THETA" and raw["estimate"] == 0:
            continue
        if math.isinf(_shown(each, raw["estimate"])):
            each = replace(each, note=OVERFLOW_NOTE)
        fixed = _is_fixed(run, each, raw)
        se = math.nan if fixed is True else raw["se"]
        repeated = any(other.same_as == name for other in declared.values())
        shown = _value_and_interval(each, raw["estimate"], se)
        shown |= _from_posterior(run, each, raw["estimate"], se) if fixed is not True else {}
        rows[name] = (
            _described(each)
            | {"estimate": raw["estimate"], "se": se, "fixed": fixed}
            | {"shrinkage": math.nan if repeated else shrinkage.get(name, math.nan)}
            | dict.fromkeys(_DERIVED, math.nan)
            | shown
            | _implied(run, each, shown, declared)
        )
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("name")
    is_infinite = np.isinf(table[_DERIVED])
    table[_DERIVED] = table[_DERIVED].mask(is_infinite)
    table["overflows"] = is_infinite.any(axis="columns") | (table["note"] == OVERFLOW_NOTE)
    prefix = table["panel"].map({"between-subject": "IIV ", "between-occasion": "IOV "})
    bare = table["label"].isin(table.loc[table["kind"] == "THETA", "label"])
    bare |= table["label"] == table.index.map(lambda name: declared[name].variable)
    table["label"] = prefix.where(bare & (table["kind"] == "OMEGA")).fillna("") + table["label"]
    repeated_label = table["label"].duplicated(keep=False)
    table["title"] = table["label"].mask(repeated_label, table["label"] + ", " + table.index)
    order = table["panel"].map(get_args(Panel).index).argsort(kind="stable")
    last = table.reindex(columns=[*_LIMITS, "remark"])
    last[_LIMITS] = last[_LIMITS].mask(np.isinf(last[_LIMITS]))
    table = table.drop(columns=last.columns, errors="ignore").join(last)
    if run.fit.posterior:
        table = table.assign(median=run.fit.posterior.samples.median()).join(chain_diagnostics(run))
    return table.iloc[order].astype({"fixed": "boolean"})


def parameters_if_known(run: Run) -> pd.DataFrame | None:
    """The table of `parameters`, or None if the run's files do not give final estimates."""
    try:
        return parameters(run)
    except REFUSALS:
        return None


def near_bound(run: Run) -> pd.DataFrame:
    """Return the rows of `parameters` that were estimated at or near a bound."""
    table, limits = parameters(run), run.settings.thresholds

    def is_near(estimate: float, bound: float) -> bool:
        if bound == 0:
            return abs(estimate) < limits.bound_zero
        return significant(estimate, limits.bound_digits) == significant(bound, limits.bound_digits)

    near = [
        is_near(row.estimate, row.lower_bound) or is_near(row.estimate, row.upper_bound)
        for row in table.itertuples()
    ]
    return table[~table["fixed"].fillna(False) & np.array(near, dtype=bool)]


def implausible(run: Run) -> pd.DataFrame:
    """Return the rows of `parameters` whose estimate or standard error is implausibly large."""
    table = parameters(run)
    is_large = (
        table["overflows"]
        | (table["estimate"].abs() > _MAX_ESTIMATE)
        | (table["cv"] > MAX_CV)
        | ((table["sd"] > _MAX_LOGIT_SD) & (table["scale"] == "logit"))
    )
    return table[is_large & ~table["fixed"].fillna(False)]


def back_transformed(run: Run, values: pd.DataFrame) -> pd.DataFrame:
    """Back-transform parameter values, such as bootstrap estimates, as the parameter table does.

    `values` has a column per parameter, named as in the ``.ext`` file and on NONMEM's scale.
    """
    declared = declared_with_settings(run)
    shown = values.apply(lambda column: _shown(declared[str(column.name)], column))
    return shown.replace([np.inf, -np.inf], np.nan)


@once_per_run
def declared_with_settings(run: Run) -> dict[str, Parameter]:
    """Return the model's parameters by name, after applying the setting `parameters`."""
    declared = dict(run.declared)
    for key, own in run.settings.parameters.items():
        if (name := parameter_name(key)) not in declared:
            raise SettingsError(
                f"`parameters` names {key}, which {run.title} does not have.",
                remedy="If it is meant for other runs, put it under `runs`, as in `runs: {run12: "
                "{parameters: ...}}`, or give the label and unit in their control streams' "
                "comments, as in `; CL/F (L/h)`.",
            )
        declared[name] = _overridden(declared[name], own)
    return declared


def _overridden(each: Parameter, own: ParameterSettings) -> Parameter:
    """Replace a parameter's label, unit, scale and so on by those that the settings give."""
    changes = own.model_dump(exclude_none=True)
    if each.kind != "THETA" and (own.scale or own.panel):
        raise SettingsError(
            f"`parameters` sets the scale or panel of {each.name}.",
            remedy="Only those of a THETA can be set.",
        )
    if own.label:
        changes["label_source"] = "settings"
    if own.scale:
        changes |= {"note": "", "remark": "", "ratio": None}
        changes |= {} if own.scale == each.scale else {"limits": (0.0, 1.0)}
    return replace(each, **changes)


def _is_fixed(run: Run, each: Parameter, raw: pd.Series) -> bool | NAType:
    """Whether a parameter is fixed; NA if neither the control stream nor the output shows it.

    With ``$MSFI`` or without initial values, the control stream cannot show that it is estimated.
    """
    if run.streams.ran and each.initial is not None and not run.problem.first("MSFI"):
        return each.fixed or raw["fixed"] is np.True_ or raw["fixed"] is True
    return each.fixed or (pd.NA if pd.isna(raw["fixed"]) else bool(raw["fixed"]))


def _described(each: Parameter) -> dict[str, object]:
    """Return the columns of the parameter table that do not depend on the estimate."""
    sized = each.eta_scale and f"{each.eta_scale} SD"
    has_reference = each.reference is not None and each.covariates and not each.note
    return {
        "kind": each.kind,
        "label": each.label,
        "label_source": each.label_source,
        # A comment's unit on a variance is that of the parameter, not of the variance.
        "unit": (each.unit if each.kind == "THETA" else None) or "",
        "description": each.description,
        "panel": each.panel,
        "scale": "unknown" if each.note else each.residual or sized or each.scale,
        "reference": f"reference {listed(each.covariates)} {plain(each.reference)}"
        if has_reference
        else each.meaning,
        "note": each.note,
        "remark": each.remark,
        "is_variance": each.is_variance,
        "initial": math.nan if each.initial is None else each.initial,
        "lower_bound": 0.0 if each.is_variance else each.lower,
        "upper_bound": each.upper,
    }


def _shown(each: Parameter, raw: Values) -> Values:
    """Back-transform a THETA's `raw` values for the table, taking the absolute value of an SD.

    Those of an OMEGA, a SIGMA, or a THETA that is shown raw with a note are returned unchanged.
    """
    if each.note or each.kind != "THETA":
        return raw
    with np.errstate(over="ignore"):
        value = natural_value(each.scale, raw, each.limits)
    is_size = each.eta_scale or ((each.residual or "").endswith("SD") and not each.is_signed)
    return np.abs(value) if is_size else value


def _value_and_interval(each: Parameter, estimate: float, se: float) -> dict[str, float]:
    """Compute a parameter's back-transformed value, its RSE in percent and its 95% Wald interval.

    For a THETA on the log scale the RSE is 100 √(exp(SE²) − 1), and on the logit scale it follows
    from the delta method: 100 (1 − value) SE for a fraction. That method fails, and there is no
    RSE, if the interval takes in nearly all of the range.
    """
    value = float(_shown(each, estimate))
    if each.note or each.kind != "THETA" or each.scale == "natural":
        rse = 100 * se / abs(value) if value else math.nan
        return {"value": value, "rse": rse, "lower": value - Z * se, "upper": value + Z * se}
    lower, upper = _shown(each, np.array([estimate - Z * se, estimate + Z * se])).tolist()
    if each.scale == "log":
        rse = float(lognormal_cv(float(se) * float(se)))
    else:
        low, high = each.limits
        slope = (value - low) * (high - value) / (high - low)
        is_unknown = upper - lower > _WHOLE_RANGE * (high - low)
        rse = 100 * slope * se / abs(value) if value and not is_unknown else math.nan
    return {"value": value, "rse": rse, "lower": lower, "upper": upper}


def _from_posterior(run: Run, each: Parameter, mean: float, sd: float) -> dict[str, float]:
    """Compute a Bayesian run's median and 95% credible interval, where mean ± 1.96 SD would not do.

    They are percentiles of the samples. Without those, a variance gets the interval of the
    log-normal distribution that has its posterior mean and SD.
    """
    if run.fit.posterior and each.name in run.fit.posterior.samples:
        values = np.asarray(_shown(each, run.fit.posterior.samples[each.name]))
        if not np.isfinite(values).all():
            return {}
        lower, value, upper = np.quantile(values, _PERCENTILES)
        rse = 100 * values.std(ddof=1) / abs(value) if value else math.nan
        return {"value": value, "rse": rse, "lower": lower, "upper": upper}
    if not (each.is_variance and mean > 0 and run.fit.step and run.fit.step.method.samples):
        return {}
    spread = math.sqrt(math.log1p((sd / mean) * (sd / mean)))
    lower, upper = mean * np.exp(np.array([-Z, Z]) * spread - spread**2 / 2)
    return {"lower": lower, "upper": upper}


def _implied(
    run: Run, each: Parameter, shown: dict[str, float], declared: dict[str, Parameter]
) -> dict[str, float]:
    """Compute the measures that a parameter's `shown` value implies, with their intervals."""
    estimates = run.require_estimates()
    if each.scale == "covariance" and run.fit.posterior:
        drawn = pd.Series(correlation(each, {**estimates["estimate"], **run.fit.posterior.samples}))
        lower, r, upper = drawn.quantile(_PERCENTILES)
        return {"r": r, "r_se": drawn.std(), "r_lower": lower, "r_upper": upper}
    if each.scale == "covariance":
        r = float(correlation(each, estimates["estimate"]))
        se = estimates.at[each.name, "sd_corr_se"]
        lower, upper = correlation_interval(r, Z * se)
        return {"r": r, "r_se": se, "r_lower": lower, "r_upper": upper}
    found: dict[str, float] = {}
    values = np.array([shown["value"], shown["lower"], shown["upper"]])
    for measure, numbers in implied_measures(run, each, values).items():
        if measure == "ratio" or shown["value"] > 0:
            found |= zip([measure, f"{measure}_lower", f"{measure}_upper"], numbers, strict=True)
    typical = declared.get(each.typical or "")
    if "sd" in found and typical and not typical.note and typical.name in estimates.index:
        found |= around_typical(each, found["sd"], typical, estimates.at[typical.name, "estimate"])
    return found
