"""The individual random effects, with NONMEM's statistics of them."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd

from pkvpc.errors import DataError, PkvpcError, UnsupportedError, attempt
from pkvpc.evaluation.panels import (
    Boxes,
    Distributions,
    Panel,
    Scatter,
    boxes,
    distributions,
    scatter,
)
from pkvpc.evaluation.parameters import parameters
from pkvpc.formatting import listed
from pkvpc.run.etas import individual_etas, observed_occasions
from pkvpc.run.frem import covariate_etas
from pkvpc.run.run import Run

# In a mixture, NONMEM gives this shrinkage to an ETA in a subpopulation that does not use it.
_UNUSED = 99


@dataclass(frozen=True, eq=False)
class RandomEffects:
    """By title: each effect's `values`, pooled over occasions, its `sd` and its `shrinkage`.

    `by_subject` has the between-subject effects, a row per `subject`. The shrinkage of a
    between-occasion effect is the highest of its occasions.
    """

    values: dict[str, pd.Series]
    sd: dict[str, float]
    shrinkage: dict[str, float]
    by_subject: pd.DataFrame
    origin: str


def eta_statistics(run: Run) -> pd.DataFrame:
    """NONMEM's shrinkage and ETABAR: a row per ETA and EPS with a variance, by subpopulation."""
    table, fit = parameters(run), run.fit
    same = _same_as(run)
    sets = [("ETA", "OMEGA", fit.etas, "")] if not fit.subpopulations else []
    sets += [("ETA", "OMEGA", t, f", group {n}") for n, t in enumerate(fit.subpopulations, start=1)]
    rows = [
        {"title": table.at[first, "label"] + group, "effect": f"{effect}({n})", **values}
        for effect, kind, statistics, group in [*sets, ("EPS", "SIGMA", fit.epsilons, "")]
        for n, values in statistics.iterrows()
        if (first := same.get(name := f"{kind}({n},{n})", name)) in table.index
    ]
    found = pd.DataFrame(rows, columns=["title", "effect", *fit.etas.columns])
    if fit.subpopulations:
        found = found[~(found["shrinkage_sd"] > _UNUSED)]
    repeated = found["title"].duplicated(keep=False)
    return found.assign(
        title=found["title"].mask(repeated, found["title"] + ", " + found["effect"])
    )


@lru_cache(maxsize=1)
def random_effects(run: Run) -> RandomEffects:
    """The individual estimates of each effect that has a variance."""
    table, same = parameters(run), _same_as(run)
    etas, origin = individual_etas(run)
    partial = {n for t in run.fit.subpopulations for n in t.index[t["shrinkage_sd"] > _UNUSED]}
    if partial:
        raise UnsupportedError(
            f"In this mixture model, {listed(f'ETA({n})' for n in sorted(partial))} act in some "
            "subpopulations only, and pkvpc does not know each subject's subpopulation.",
            remedy="Plot the ETAs of the .phm file by subpopulation.",
        )
    of_covariates = attempt(lambda: covariate_etas(run.model, run.records, run.thetas))
    if not isinstance(of_covariates, PkvpcError):
        etas = etas.drop(columns=of_covariates, errors="ignore")
    occasions: dict[str, list[str]] = {}
    for column in etas:
        name = f"OMEGA({column[3:]},{column[3:]})"
        if (first := same.get(name, name)) in table.index and table.at[
            first, "panel"
        ] != "residual":
            occasions.setdefault(first, []).append(column)
    pooled = {
        n for n in occasions if table.at[n, "panel"] == "between-occasion" or occasions[n][1:]
    }
    had = etas.where(observed_occasions(run, etas)) if pooled else etas
    values = {
        n: (had if n in pooled else etas)[columns].stack().dropna()
        for n, columns in occasions.items()
    }
    names = [n for n in occasions if values[n].nunique() > 1 and table.at[n, "estimate"] > 0]
    if not names:
        raise DataError(
            "No random effect has individual estimates that differ between subjects.",
            remedy="These plots need an ETA with a variance above zero.",
        )
    titles, shrinkage = table["title"], run.fit.etas["shrinkage_sd"].rename(lambda n: f"ETA{n}")
    return RandomEffects(
        values={titles[name]: values[name] for name in names},
        sd={titles[name]: float(np.sqrt(table.at[name, "estimate"])) for name in names},
        shrinkage={titles[name]: shrinkage.reindex(occasions[name]).max() for name in names},
        by_subject=pd.DataFrame(
            {titles[n]: etas[occasions[n][0]] for n in names if n not in pooled}
        ),
        origin=f"A value per subject{', or per occasion that a subject has' if pooled else ''}, "
        f"read from {origin}.",
    )


def eta_distributions(effects: RandomEffects, titles: list[str]) -> Distributions:
    """The effects against their estimated normal distributions, titled with their shrinkage."""

    def heading(title: str) -> str:
        shrinkage = effects.shrinkage[title]
        return title if np.isnan(shrinkage) else f"{title}\nshrinkage {shrinkage:.1f}%"

    return distributions({heading(t): (effects.values[t], effects.sd[t]) for t in titles})


def against_continuous(etas: pd.DataFrame, covariates: pd.DataFrame) -> Scatter:
    """A row per effect and a column per covariate."""
    return scatter(_grid(etas, covariates))


def against_categories(etas: pd.DataFrame, covariates: pd.DataFrame) -> Boxes:
    """A row per effect and a column per covariate."""
    return boxes(_grid(etas, covariates))


def _grid(etas: pd.DataFrame, covariates: pd.DataFrame) -> dict[Panel, tuple[pd.Series, pd.Series]]:
    return {(eta, name): (covariates[name], etas[eta]) for eta in etas for name in covariates}


def _same_as(run: Run) -> dict[str, str]:
    return {each.name: each.same_as for each in run.declared.values() if each.same_as}
