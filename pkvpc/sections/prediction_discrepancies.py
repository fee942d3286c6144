"""Sections on the simulated NPDE and on the numerical predictive check (NPC)."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict

import pandas as pd

from pkvpc import plots
from pkvpc.blocks import Block, Cite, Figure, Heading, Inline, Notice, Paragraph, Ref, Table
from pkvpc.formatting import counted, distinct_slugs, plain, sentences
from pkvpc.predictive.npde import MOST_TRUNCATED, Discrepancies
from pkvpc.predictive.result import UNVERIFIED
from pkvpc.predictive.selection import EndpointNpde
from pkvpc.sections.common import SMOOTHER, with_introduction
from pkvpc.stats.npde import REPLICATES_PER_OBSERVATION
from pkvpc.stats.vpc import outside
from pkvpc.tables import npde as cells

_NPDE: list[Inline] = [
    "Normalised prediction distribution errors (NPDE) were computed from the simulations ",
    Cite(["brendel2006", "comets2008"]),
    ". The observed and simulated values of each subject were decorrelated with the simulated mean "
    "and the Cholesky factor of the simulated covariance, and the rank of each observation among "
    "the replicates was transformed to a standard normal quantile. Under the true model, NPDE have "
    "a mean of 0, a variance of 1 and no trend. They may differ from any NPDE in the run's tables, "
    "which the residual plots show, by Monte Carlo error, the method of decorrelation and the "
    "treatment of BLQ samples.",
]
_NPC = (
    "Prediction intervals were derived for each observation from its simulated values, without "
    "binning or prediction correction. The percentage of observations outside each interval was "
    "compared with its distribution across the replicates, which accounts for correlation within "
    "subjects."
)


def npde(checked: Sequence[EndpointNpde], run_title: str) -> list[Block]:
    """Methods text, then each endpoint's NPDE: a table of moments and tests, and plots."""
    return [Paragraph(_NPDE), *_each_endpoint(checked, run_title, "NPDE", _npde)]


def npc(checked: Sequence[EndpointNpde], run_title: str) -> list[Block]:
    """Methods text, then each endpoint's table of observations outside prediction intervals."""
    return [
        Paragraph(_NPC),
        *_each_endpoint(checked, run_title, "numerical predictive check", _npc),
    ]


def _each_endpoint(
    checked: Sequence[EndpointNpde],
    run_title: str,
    what: str,
    blocks: Callable[[Discrepancies, str, str], Iterator[Block]],
) -> Iterator[Block]:
    """Yield each endpoint's `blocks`, or a notice with the reason why it has none."""
    slugs = distinct_slugs(each.endpoint.key for each in checked)
    for each in checked:
        where, suffix = run_title, ""
        if len(checked) > 1:
            yield Heading(each.endpoint.label)
            where = f"{each.endpoint.label}, {run_title}"
            suffix = f"-{slugs[each.endpoint.key]}"
        if each.result is None:
            yield Notice(f"Not shown: {what}", each.why_missing)
        else:
            yield from blocks(each.result, where, suffix)


def _npde(found: Discrepancies, where: str, suffix: str) -> Iterator[Block]:
    trends, distribution = found.trends, found.distribution
    basis = sentences(
        _size_note(found, found.moments.n), UNVERIFIED if found.origin.unverified else ""
    )
    figures = [
        Figure(
            f"simulated-npde{suffix}",
            plots.residuals(trends),
            f"Simulation-based NPDE versus mean simulated value and time ({where}).",
            sentences(SMOOTHER, basis),
            data=trends.points,
        ),
        Figure(
            f"simulated-npde-histogram{suffix}",
            plots.histograms(distribution),
            f"Distribution of the simulation-based NPDE ({where}).",
            sentences("Curve: standard normal density.", basis),
            data=distribution.bars,
        ),
        Figure(
            f"simulated-npde-qq{suffix}",
            plots.quantiles(distribution),
            f"Normal Q-Q plot of the simulation-based NPDE ({where}).",
            sentences(
                "Line: standard normal distribution. The range of the NPDE is limited by the "
                "number of replicates.",
                basis,
            ),
            data=distribution.quantiles,
        ),
    ]
    name, is_too_many = f"npde{suffix}", found.moments.n > 5000
    yield Paragraph(
        [
            f"The NPDE had a mean of {found.moments.mean:z.2f} and a variance of "
            f"{found.moments.variance:.2f} (",
            Ref(f"tbl-{name}"),
            sentences(").", *_special_cases(found)),
        ]
    )
    yield Table(
        name,
        cells.moments(found.moments),
        f"Mean, variance and normality of the NPDE ({where}).",
        notes=[
            _source_note(found, found.moments.n),
            "The tests were descriptive: they were not adjusted for multiplicity, assumed "
            "independent NPDE, and detect small departures in large data sets. "
            + ("Normality was not tested, as there were over 5,000 values. " if is_too_many else "")
            + "SE: standard error.",
        ],
        heads={"Property": "Statistic", "Found": "Observed", "p": "p-value"},
        row_labels=["Mean", "Variance", "Distribution"],
        align="lrrrlr",
        data=pd.DataFrame([asdict(found.moments)]),
    )
    yield from with_introduction("the NPDE", figures)


def _npc(found: Discrepancies, where: str, suffix: str) -> Iterator[Block]:
    name, rows = f"npc{suffix}", found.coverage
    beyond = outside(rows[rows["side"] == "outside"])
    within = f"{(~beyond).sum()} of the" if beyond.any() else "all"
    yield Paragraph(
        [
            f"For {within} {len(beyond)} prediction intervals, the percentage of "
            f"observations outside the interval was within its simulated {plain(found.ci)}% "
            "range (",
            Ref(f"tbl-{name}"),
            ").",
        ]
    )
    yield Table(
        name,
        cells.coverage(rows),
        f"Numerical predictive check ({where}).",
        notes=[
            f"Simulated: {plain(found.ci)}% interval across replicates. *: outside that interval.",
            sentences(_source_note(found, found.n_covered), _constant_values_note(found)),
        ],
        groups=[f"{level}% prediction interval" for level in rows["interval"]],
        data=rows,
    )


def _size_note(found: Discrepancies, n: int) -> str:
    has_blq = found.endpoint.limit and found.frame["BLQ"].any()
    samples = f"{counted(n, 'sample')}, BLQ included," if has_blq else counted(n, "observation")
    return f"Based on {samples} and {counted(found.n_replicates, 'simulated data set')}."


def _source_note(found: Discrepancies, n: int) -> str:
    """State the numbers of observations and replicates, and how BLQ samples were treated."""
    limit, rule = found.endpoint.limit, ""
    if limit and (n_blq := int(found.frame["BLQ"].sum())):
        rule = (
            f"Observed (n = {n_blq:,}) and simulated BLQ values were imputed from the model's "
            "distribution below the limit, which favours the model."
        )
    gap = limit.gap if limit else ""
    return sentences(
        _size_note(found, n),
        found.endpoint.limit_sentence,
        rule,
        f"{gap} No adjustment was made, as fewer than {MOST_TRUNCATED:.0%} of the simulated "
        "values were below the limit."
        if gap
        else "",
        UNVERIFIED if found.origin.unverified else "",
    )


def _constant_values_note(found: Discrepancies) -> str:
    if not found.n_fixed:
        return ""
    return (
        f"Observations with the same simulated value in every replicate ({found.n_fixed:,}), such "
        "as those before the first dose, were excluded."
    )


def _special_cases(found: Discrepancies) -> Iterator[str]:
    """Sentences on the observations that have no NPDE, and on densely sampled subjects."""
    yield _constant_values_note(found)
    if found.n_settled:
        yield (
            f"NPDE were not defined for {counted(found.n_settled, 'observation')} fully determined "
            "by earlier observations of the same subject."
        )
    if found.n_long:
        yield (
            f"For {counted(found.n_long, 'subject')} with more than one observation per "
            f"{REPLICATES_PER_OBSERVATION} replicates, the observed values were included in the "
            "mean and covariance, and decorrelation was done in blocks of at most one observation "
            "per four replicates."
        )
