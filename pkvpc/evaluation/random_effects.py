"""Data for ETA diagnostics: the distributions of the EBEs, and their relation to covariates."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pkvpc.errors import REFUSALS, DataError, UnsupportedError
from pkvpc.evaluation.ebe import checked_ebes
from pkvpc.evaluation.labels import with_labels
from pkvpc.evaluation.mixture import acts_in_subpopulation
from pkvpc.evaluation.panels import (
    Boxes,
    Coordinates,
    Distributions,
    Panel,
    Scatter,
    boxes,
    distributions,
    scatter,
)
from pkvpc.evaluation.parameters import parameters
from pkvpc.evaluation.shrinkage import UNUSED, eta_statistics, same_as
from pkvpc.formatting import listed
from pkvpc.run.etas import individual_etas, observed_occasions
from pkvpc.run.frem import covariate_etas
from pkvpc.run.memo import once_per_run
from pkvpc.run.run import Run


@dataclass(frozen=True, eq=False)
class RandomEffects:
    """The EBEs of each random effect, under the effect's title in the parameter table.

    Attributes
    ----------
    values
        The EBEs of each effect. Those of a between-occasion effect are pooled over its occasions.
    sd
        The estimated SD of each effect, which is the square root of its OMEGA.
    shrinkage
        In percent, on the SD scale. It is the highest over an effect's occasions, and in a mixture
        model over the subpopulations.
    by_subject
        The between-subject effects alone, with a row per `subject` and a column per effect.
    names
        For each effect's title, the name of its column in a CSV file.
    origin
        A note for figures on what the values are and where they come from.
    computed
        A sentence that says pkvpc computed the values. It is empty if they were read.
    subjects
        The ID and the number of each `subject`. It has no columns if the records are unknown.
    """

    values: dict[str, pd.Series]
    sd: dict[str, float]
    shrinkage: dict[str, float]
    by_subject: pd.DataFrame
    names: dict[str, str]
    origin: str
    computed: str
    subjects: pd.DataFrame


@once_per_run
def random_effects(run: Run) -> RandomEffects:
    """Collect the EBEs of each between-subject and between-occasion effect that varies."""
    table, same = parameters(run), same_as(run)
    etas, origin = _etas(run)
    with suppress(*REFUSALS):
        of_covariates = covariate_etas(run)
        etas = etas.drop(columns=of_covariates, errors="ignore")
    occasions: dict[str, list[str]] = {}
    for column in etas:
        name = f"OMEGA({column[3:]},{column[3:]})"
        first = same.get(name, name)
        if first in table.index and table.at[first, "panel"] != "residual":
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
    titles, statistics = with_labels(run, table)["title"], eta_statistics(run)
    shrinkage = statistics.table.groupby("effect")["shrinkage_sd"].max()
    shrinkage = shrinkage.rename(lambda effect: effect.replace("(", "").removesuffix(")"))
    whose = f" Shrinkage was {statistics.how}." if statistics.computed else ""
    return RandomEffects(
        values={titles[name]: values[name] for name in names},
        sd={titles[name]: float(np.sqrt(table.at[name, "estimate"])) for name in names},
        shrinkage={titles[name]: shrinkage.reindex(occasions[name]).max() for name in names},
        by_subject=pd.DataFrame(
            {titles[n]: etas[occasions[n][0]] for n in names if n not in pooled}
        ),
        names={titles[name]: table.at[name, "title"] for name in names},
        origin=f"Empirical Bayes estimates, one per subject{' or occasion' if pooled else ''}, "
        f"were {origin}.{whose}",
        computed="" if origin.startswith("read") else f"The ETAs were {origin}.",
        subjects=_subjects(run),
    )


def _subjects(run: Run) -> pd.DataFrame:
    try:
        first = run.records.drop_duplicates("subject")
    except REFUSALS:
        return pd.DataFrame()
    return first.filter(["ID", "subject"]).set_axis(first["subject"].to_numpy())


def eta_distributions(effects: RandomEffects, titles: list[str]) -> Distributions:
    """Build the histogram and Q-Q plot of each effect in `titles`, against N(0, ω²)."""

    def heading(title: str) -> str:
        shrinkage = effects.shrinkage[title]
        return title if np.isnan(shrinkage) else f"{title}\nshrinkage {shrinkage:.1f}%"

    return distributions(
        {heading(t): (effects.values[t].droplevel(-1), effects.sd[t]) for t in titles},
        effects.subjects,
    )


def against_continuous(
    etas: pd.DataFrame, covariates: pd.DataFrame, subjects: pd.DataFrame
) -> Scatter:
    """Build a grid of scatter plots of the EBEs (rows) against continuous covariates (columns)."""
    return scatter(_grid(etas, covariates, subjects))


def against_categories(
    etas: pd.DataFrame, covariates: pd.DataFrame, subjects: pd.DataFrame
) -> Boxes:
    """Build a grid of box plots of the EBEs (rows) by categorical covariates (columns)."""
    return boxes(_grid(etas, covariates, subjects))


def _grid(
    etas: pd.DataFrame, covariates: pd.DataFrame, subjects: pd.DataFrame
) -> dict[Panel, Coordinates]:
    return {
        (eta, name): (covariates[name], etas[eta], subjects) for eta in etas for name in covariates
    }


def _etas(run: Run) -> tuple[pd.DataFrame, str]:
    """Return the EBEs of each subject with observations, and words for their origin.

    In a mixture model, an ETA that does not act in the subject's subpopulation is NaN.
    """
    try:
        best, why = checked_ebes(run), ""
    except REFUSALS as error:
        best, why = None, f" {error.cause}"
    if best is not None and (best.computed or best.mixture is not None):
        etas = pd.DataFrame(best.etas, pd.RangeIndex(1, len(best.etas) + 1, name="subject"))
        if best.mixture is not None:
            etas = etas.where(acts_in_subpopulation(run, best))
        observed = run.records.loc[run.records["MDV"] == 0, "subject"].unique()
        own = "" if best.mixture is None else ", in those subpopulations where the effect acts"
        return etas.loc[observed].rename(columns=lambda n: f"ETA{n + 1}"), best.origin + own
    try:
        etas, source = individual_etas(run)
    except REFUSALS as error:
        cause = error.cause if why.strip() == error.cause else error.cause + why
        raise DataError(cause, remedy=error.remedy) from error
    if unused := {n for t in run.fit.subpopulations for n in t.index[t["shrinkage_sd"] > UNUSED]}:
        raise UnsupportedError(
            f"In this mixture model, {listed(f'ETA({n})' for n in sorted(unused))} act in some "
            f"subpopulations only, and each subject's subpopulation is not known.{why}",
            remedy="Plot the ETAs of the .phm file by subpopulation.",
        )
    return etas, f"read from {source}"
