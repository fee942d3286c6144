"""Data for goodness-of-fit plots: an endpoint's observations, predictions and residuals."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pkvpc.errors import REFUSALS, DataError, PkvpcError, UnsupportedError
from pkvpc.evaluation.covariates import covariates
from pkvpc.evaluation.groups import groups, titled
from pkvpc.evaluation.panels import (
    Coordinates,
    Distributions,
    Panel,
    Scatter,
    distributions,
    scatter,
)
from pkvpc.evaluation.predict import WEIGHTED, predict, predict_without_wres
from pkvpc.evaluation.verification.engine_check import engine_caveat, verify
from pkvpc.formatting import counted, listed, with_unit
from pkvpc.model.doses import periods
from pkvpc.run.endpoints import Endpoint
from pkvpc.run.etas import is_first_order
from pkvpc.run.predictions import predictions
from pkvpc.run.run import Run

MAX_COVARIATE_SPLITS = 2
BACK_TRANSFORMED = "Log-transformed data are shown back-transformed."
RESIDUALS = ("CWRES", "WRES", "NPDE", "IWRES")
_PREDICTIONS = {"PRED": "Population prediction", "IPRED": "Individual prediction"}


@dataclass(frozen=True, eq=False)
class Observations:
    """One endpoint's uncensored observations, with their predictions and residuals.

    Attributes
    ----------
    frame
        A row per observation. DV, PRED and IPRED are in the units of measurement, so a
        log-transformed DV is back-transformed. A column that is unknown is absent.
    origins
        For each column that is not NONMEM's item of that name, how it was obtained, in words.
    left_out
        A note for figures on back-transformation and on the censored observations left out.
    zeroed
        A note on the subjects whose residuals NONMEM set to zero because of censored records.
    why_not
        The reason why the endpoint can have no predictions at all, if there is one.
    """

    endpoint: Endpoint
    frame: pd.DataFrame
    origins: dict[str, str]
    left_out: str
    zeroed: str
    why_not: PkvpcError | None

    @property
    def lowest_positive(self) -> float:
        """The lowest observation above zero; NaN if there is none."""
        return float(self.frame["DV"][self.frame["DV"] > 0].min())

    @property
    def suits_log(self) -> bool:
        """Whether DV suits a log axis: at least 75% positive, and spanning more than threefold."""
        dv = self.frame["DV"]
        wide = dv.max() > 3 * self.lowest_positive
        return bool(not self.endpoint.likelihood and (dv > 0).mean() >= 0.75 and wide)

    @property
    def subjects(self) -> pd.DataFrame:
        """The columns that say whose each observation is, and when it was made."""
        return self.frame.filter(["ID", "subject", "TIME"])

    def n_not_positive(self, *predictions: str) -> int:
        """Count the observations that log axes of DV and any of these `predictions` leave out."""
        return int((self.frame.filter(["DV", *predictions]) <= 0).any(axis="columns").sum())

    def require(self, *names: str) -> list[str]:
        """Return those of the columns `names` that `frame` has, or raise if it has none."""
        if present := [name for name in names if name in self.frame]:
            return present
        raise self.why_not or self.lacking(*(name for name in names if name != "WRES"))

    def lacking(self, *names: str) -> DataError:
        """Build the error that says the columns `names` are missing, and how to table them."""
        tabled = [{"IPRED": "CIPREDI", "IWRES": "CIWRESI"}.get(name, name) for name in names]
        return DataError(
            f"The run output did not include {listed(names, 'or')}.",
            remedy=f"Add {listed(tabled)} to a $TABLE of all records"
            f"{'; the FO method also needs POSTHOC' if tabled != list(names) else ''}.",
        )


def observations(run: Run, endpoint: Endpoint, *, engine: bool = True) -> Observations:
    """Collect an endpoint's uncensored observations, with their predictions and residuals.

    These are read from the run's output tables. With `engine`, pkvpc computes those that the tables
    lack, provided that the engine check allows it.
    """
    records = run.records.assign(period=periods(run.records))
    rows = records.loc[endpoint.uncensored]
    if rows.empty:
        raise DataError("Every observation is censored.", remedy="There is nothing to plot.")
    frame = rows.filter(["subject", "period", "ID", "TIME", "TAD", "DV"])
    frame = frame.assign(ID=frame.get("ID", frame["subject"]))
    why_not, origins, n_zeroed = _why_not(run, endpoint), dict[str, str](), 0
    if why_not is None:
        tabled, origins, n_zeroed = predictions(run, rows, log_base=endpoint.log_base)
        frame = frame.join(tabled)
        if engine:
            computed, how = _from_engine(run, rows, tabled)
            frame, origins = frame.join(computed), origins | dict.fromkeys(computed, how)
    for name in frame.columns.intersection(["DV", *_PREDICTIONS]):
        frame[name] = endpoint.measured(frame[name])
    frame = frame.replace([np.inf, -np.inf], np.nan).dropna(axis="columns", how="all")
    if "CWRES" in frame and not is_first_order(run):
        frame = frame.drop(columns="WRES", errors="ignore")  # it misleads after any other method
    censored = f"Censored observations ({len(endpoint.censored):,}) are not shown."
    back = BACK_TRANSFORMED if endpoint.log_base else ""
    zeroed = f"Residuals were not available for {counted(n_zeroed, 'subject')} with censored data."
    return Observations(
        endpoint=endpoint,
        frame=frame,
        origins=origins,
        left_out=f"{back} {censored if len(endpoint.censored) else ''}".strip(),
        zeroed=zeroed if n_zeroed else "",
        why_not=why_not,
    )


def time_axes(observed: Observations) -> list[str]:
    """Name the time columns to plot against: TIME, and also TAD if it differs from TIME."""
    frame = observed.frame
    if "TIME" not in frame:
        return []
    differs = "TAD" in frame and ((frame["TIME"] - frame["TAD"]).abs() > 0.011).mean() > 0.05
    return ["TIME", "TAD"] if differs else ["TIME"]


def splits(run: Run, observed: Observations) -> dict[str, pd.Series]:
    """Return the groupings by which to stratify goodness-of-fit plots, by label.

    Each gives every observation's level: its study, its dose group, or its subject's value of a
    categorical covariate in the model. A grouping with only one level is left out.
    """
    by = groups(run)
    if run.settings.group_by is None:
        found = covariates(run)
        in_model = found.categorical.filter(found.in_model).iloc[:, :MAX_COVARIATE_SPLITS]
        # A covariate that only repeats a study or dose group adds nothing.
        new = [n for n in in_model if not any(_same_split(in_model[n], by[g]) for g in by)]
        by = by.join(in_model[new].drop(columns=by.columns, errors="ignore"))
    by = by.loc[observed.frame["subject"]].set_axis(observed.frame.index)
    return {name: by[name] for name in by if by[name].nunique() > 1}


def agreement(observed: Observations, *, log: bool) -> Scatter:
    """Build the scatter plot of DV against PRED and against IPRED, with a panel for each."""
    frame, unit = observed.frame, observed.endpoint.unit
    panels: dict[Panel, Coordinates] = {
        f"{label} ({name})": (frame[name], frame["DV"], observed.subjects)
        for name, label in _PREDICTIONS.items()
        if name in frame
    }
    y_label = with_unit("Observation", unit)
    return scatter(panels, x_label=with_unit("Prediction", unit), y_label=y_label, log=log)


def agreement_by(observed: Observations, levels: pd.Series, *, prediction: str) -> Scatter:
    """Build the scatter plot of DV against PRED or IPRED, with a panel for each of the `levels`."""
    unit = observed.endpoint.unit
    return scatter(
        _by(observed, levels, prediction, "DV"),
        x_label=with_unit(_PREDICTIONS[prediction], unit),
        y_label=with_unit("Observation", unit),
        log=observed.suits_log,
    )


def residuals(run: Run, observed: Observations, name: str) -> Scatter:
    """Build the scatter plot of the residual `name` against PRED, time and time after dose."""
    frame = observed.frame
    axes = _axes(run, observed)
    whose = observed.subjects
    return scatter({at: (frame[x], frame[name], whose) for x, at in axes.items()}, y_label=name)


def residuals_by(run: Run, observed: Observations, levels: pd.Series, *, residual: str) -> Scatter:
    """Build the scatter plot of a residual against time, with a panel for each of the `levels`.

    The x axis is the time after dose if that differs from TIME, and PRED if there is no TIME.
    """
    x, label = _axes(run, observed).popitem()
    return scatter(_by(observed, levels, x, residual), x_label=label, y_label=residual)


def residual_size(observed: Observations) -> Scatter:
    """Build the scatter plot of |IWRES| against IPRED, which checks the residual error model."""
    frame = observed.frame
    label = with_unit(_PREDICTIONS["IPRED"], observed.endpoint.unit)
    points = frame["IPRED"], frame["IWRES"].abs(), observed.subjects
    return scatter({"": points}, x_label=label, y_label="|IWRES|")


def residual_distributions(observed: Observations, names: list[str]) -> Distributions:
    """Build the histogram and Q-Q plot of each residual in `names`, against N(0, 1)."""
    values = {name: observed.frame[name].dropna() for name in names}
    return distributions(
        {f"{n}\nmean {v.mean():z.2f}, SD {v.std():.2f}": (v, 1.0) for n, v in values.items()},
        observed.subjects,
    )


def outliers(observed: Observations, *, limit: float) -> pd.DataFrame:
    """List the observations with |CWRES| over `limit`, the largest first."""
    observed.require("CWRES")
    rows = observed.frame[observed.frame["CWRES"].abs() > limit]
    ordered = rows.sort_values("CWRES", key=abs, ascending=False)
    return ordered.filter(["ID", "TIME", "DV", "PRED", "IPRED", "CWRES"])


def _from_engine(run: Run, rows: pd.DataFrame, tabled: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """Compute the predictions and residuals that `tabled` lacks, with words for their origin."""
    wanted = ["PRED", "IPRED", "IWRES", "CWRES"]
    if is_first_order(run):
        wanted.append("WRES")
    lacking = [name for name in wanted if name not in tabled]
    if lacking and verify(run).allows_engine:
        with suppress(*REFUSALS):
            computed = predict(run) if set(lacking) & set(WEIGHTED) else predict_without_wres(run)
            origin = f"recomputed from the model{engine_caveat(run)}"
            return computed.loc[rows.index, lacking], origin
    return pd.DataFrame(index=rows.index), ""


def _why_not(run: Run, endpoint: Endpoint) -> PkvpcError | None:
    """Return the reason why the endpoint has no predictions, or None if it can have them."""
    if endpoint.likelihood:
        return UnsupportedError(
            "The model gives this endpoint's likelihood, not a prediction of it.",
            remedy="Predictions and residuals have no meaning for it.",
        )
    if run.simulates:
        return DataError(
            "The run replaces the data set's DV by simulated values.",
            remedy="Report on the run that fitted the observations.",
        )
    return run.why_no_estimates


def _same_split(first: pd.Series, second: pd.Series) -> bool:
    """Whether two groupings divide the subjects into the same groups."""
    return np.array_equal(first.factorize()[0], second.factorize()[0])


def _axes(run: Run, observed: Observations) -> dict[str, str]:
    """Map each column against which residuals can be plotted to its axis label."""
    axes = {"PRED": with_unit(_PREDICTIONS["PRED"], observed.endpoint.unit)}
    axes |= {name: run.settings.column_label(name) for name in time_axes(observed)}
    return {name: axes[name] for name in observed.require(*axes)}


def _by(observed: Observations, levels: pd.Series, x: str, y: str) -> dict[Panel, Coordinates]:
    """Split the columns `x` and `y` into a panel for each level."""
    return {
        title: (rows[x], rows[y], observed.subjects)
        for title, rows in observed.frame.groupby(titled(levels), observed=True)
    }
