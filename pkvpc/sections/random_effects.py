"""Sections on the random effects: shrinkage, and the EBEs' distributions and covariate trends."""

from collections.abc import Iterator

import pandas as pd

from pkvpc import plots
from pkvpc.blocks import Block, Cite, Figure, Paragraph, Ref, Table
from pkvpc.errors import DataError
from pkvpc.evaluation import random_effects as results
from pkvpc.evaluation.covariates import covariates
from pkvpc.evaluation.labels import relabelled
from pkvpc.evaluation.panels import pairs
from pkvpc.evaluation.shrinkage import eta_statistics
from pkvpc.formatting import counted, listed, part_of, sentences
from pkvpc.plots.facets import layout
from pkvpc.run.run import Run
from pkvpc.sections.common import SMOOTHER, caption, pairs_key, section, with_introduction
from pkvpc.tables import estimation as cells
from pkvpc.tables.cells import alignment

MAX_ROWS = 5
MAX_COLUMNS = 4
MAX_PAIRED = 6
MAX_PANELS = 12
MAX_AGAINST_COVARIATES = 10


@section("shrinkage")
def shrinkage(run: Run) -> Iterator[Block]:
    """A table of ETA and EPS shrinkage and ETABAR, computed where the run printed none."""
    found = eta_statistics(run)
    if (table := found.table).empty:
        raise DataError(
            "The model had no random effect with a non-zero variance.",
            remedy="Shrinkage needs one.",
        )
    if table.drop(columns=["title", "effect"]).isna().all(axis=None):
        raise DataError(
            "Shrinkage and ETABAR were not reported for this run, and could not be recomputed.",
            remedy="NONMEM prints them from version 7 on, for conditional and EM methods.",
        )
    whose = ""
    if "etabar" in found.computed:
        whose = f"The values were not in the run output, and were {found.how}."
    elif found.computed:
        whose = f"Shrinkage was not in the run output, and was {found.how}."
    formatted = cells.shrinkage(table)
    yield Paragraph(
        [
            Ref("tbl-shrinkage"),
            " gives the shrinkage of the random effects. Where individual data are uninformative, "
            "empirical Bayes estimates shrink towards zero, and diagnostics based on them can mask "
            "or induce relationships ",
            Cite("savic2009"),
            ".",
        ]
    )
    yield Table(
        "shrinkage",
        formatted,
        caption("Shrinkage and mean of the individual random effects", run),
        notes=[
            sentences(
                "Shrinkage s on the SD scale is 1 − SD(η)/ω, or 1 − SD(IWRES) for residual error; "
                "on the variance scale it is 1 − (1 − s)². EBV: shrinkage based on the empirical "
                "Bayes variances. ETABAR: mean of the empirical Bayes estimates, with its standard "
                "error (SE) and the p-value for a mean of zero.",
                whose,
            )
        ],
        heads={"Effect": "Random effect", "p": "p-value"},
        row_labels=[relabelled(run, title) for title in table["title"]],
        align=alignment(formatted, left=("Effect", "Index")),
        data=table,
    )


@section("distribution of the random effects")
def eta_distributions(run: Run) -> Iterator[Block]:
    """Histograms, normal Q-Q plots and a pairs plot of the EBEs of the ETAs."""
    yield from with_introduction(
        "the distributions of the individual random effects", _distributions(run)
    )


@section("distribution of the random effects")
def eta_overview(run: Run) -> Iterator[Block]:
    """The Q-Q and pairs plots of `eta_distributions`, in which each point is a subject."""
    return (each for each in _distributions(run) if not each.name.startswith("eta-histograms"))


@section("random effects versus covariates")
def eta_covariates(run: Run) -> Iterator[Block]:
    """Scatter and box plots of the EBEs of the ETAs against each baseline covariate."""
    yield from with_introduction(
        "the individual random effects versus baseline covariates", _against_covariates(run)
    )


def _distributions(run: Run) -> Iterator[Figure]:
    effects = results.random_effects(run)
    groups = _chunks(list(effects.values), MAX_PANELS)
    for n, names in enumerate(groups, start=1):
        result, part = results.eta_distributions(effects, names), part_of(n, len(groups))
        notes = sentences(effects.origin, _high_shrinkage_note(run, effects, names))
        yield Figure(
            f"eta-histograms-{n}",
            plots.histograms(result),
            caption(f"Distribution of the individual random effects{part}", run),
            sentences("Curve: normal density with the estimated variance.", notes),
            data=result.bars,
        )
        yield Figure(
            f"eta-qq-{n}",
            plots.quantiles(result),
            caption(f"Normal Q-Q plots of the individual random effects{part}", run),
            sentences(
                "Values were divided by the estimated standard deviation. Line: line of identity.",
                notes,
            ),
            data=result.quantiles,
        )
    between = effects.by_subject
    plotted = between.iloc[:, :MAX_PAIRED]
    # In a mixture, two effects may have no subject in common.
    if plotted.corr().count().sum() > plotted.shape[1]:
        paired = pairs(plotted, effects.subjects)
        yield Figure(
            "eta-pairs",
            plots.pairs(paired),
            caption("Correlations between the individual random effects", run),
            sentences(
                pairs_key(paired),
                effects.computed,
                _truncation_note(plotted, between),
                _high_shrinkage_note(run, effects, list(plotted)),
            ),
            data=between.corr().rename(columns=effects.names).rename_axis("effect").reset_index(),
        )


def _against_covariates(run: Run) -> Iterator[Block]:
    effects, found = results.random_effects(run), covariates(run)
    between = effects.by_subject
    plotted = between.iloc[:, :MAX_AGAINST_COVARIATES]
    if between.empty or (found.continuous.empty and found.categorical.empty):
        raise DataError(
            "The model had no interindividual variability."
            if between.empty
            else "The data set contained no covariates.",
            remedy="These plots need both; the setting `covariates` names the covariates.",
        )
    for kind, values in (("continuous", found.continuous), ("categorical", found.categorical)):
        usable = [name for name in values if values[name].reindex(between.index).nunique() > 1]
        grids = [
            (r, c) for r in _chunks(list(plotted), MAX_ROWS) for c in _chunks(usable, MAX_COLUMNS)
        ]
        for n, (rows, columns) in enumerate(grids, start=1):
            if kind == "continuous":
                scatter = results.against_continuous(
                    between[rows], values[columns], effects.subjects
                )
                plot, data = plots.effects(scatter), scatter.points
                key = f"Points: subjects. {SMOOTHER}"
            else:
                boxes = results.against_categories(between[rows], values[columns], effects.subjects)
                plot, data = plots.boxes(boxes), boxes.boxes
                key = (
                    "Boxes: median and quartiles; whiskers: values within 1.5 interquartile "
                    "ranges of the box; n: number of subjects."
                )
            yield Figure(
                f"eta-{kind}-{n}",
                plot,
                caption(
                    f"Individual random effects versus {kind} covariates{part_of(n, len(grids))}",
                    run,
                ),
                sentences(
                    key,
                    effects.computed,
                    _truncation_note(plotted, between),
                    _high_shrinkage_note(run, effects, rows),
                ),
                data=data,
            )


def _chunks(names: list[str], most: int) -> list[list[str]]:
    """Split `names` into as few, evenly filled lists as hold at most `most` each."""
    size = layout(len(names), most)[1] if names else 1
    return [names[start : start + size] for start in range(0, len(names), size)]


def _truncation_note(plotted: pd.DataFrame, whole: pd.DataFrame) -> str:
    more = plotted.shape[1] < whole.shape[1]
    return (
        f"The first {plotted.shape[1]} of {counted(whole.shape[1], 'random effect')} are shown."
        if more
        else ""
    )


def _high_shrinkage_note(run: Run, effects: results.RandomEffects, names: list[str]) -> str:
    limit = run.settings.thresholds.shrinkage
    high = [f"{n} ({effects.shrinkage[n]:.1f}%)" for n in names if effects.shrinkage[n] > limit]
    return f"Shrinkage (SD scale) exceeded {limit:g}% for {listed(high)}." if high else ""
