"""The convergence of a Bayesian run's chains."""

from collections.abc import Iterator

import pandas as pd

from pkvpc.blocks import Block, Cite, Figure, Hint, Paragraph
from pkvpc.evaluation import chains as results
from pkvpc.formatting import sentences
from pkvpc.plots.chains import chain_densities, chain_traces
from pkvpc.run.posterior import Posterior
from pkvpc.run.run import Run
from pkvpc.sections.common import caption, with_introduction
from pkvpc.sections.parameter_pages import SCALE_NOTE, parameter_pages


def chains(run: Run, posterior: Posterior, step: int) -> Iterator[Block]:
    """R-hat and the effective sample sizes, and trace and density plots, of estimation `step`."""
    table, is_single = results.sampled_parameters(run), len(posterior.chains) == 1
    if table.empty:
        return
    yield Paragraph(
        [
            f"Convergence was assessed on {results.basis(posterior)} after burn-in, by the "
            "rank-normalised split R-hat and the bulk and tail effective sample sizes (ESS) ",
            Cite("vehtari2021"),
            sentences(
                f". The highest R-hat was {table['rhat'].max():.3f}, the lowest bulk ESS "
                f"{table['ess_bulk'].min():,.0f} and the lowest tail ESS "
                f"{table['ess_tail'].min():,.0f}.",
                *results.chain_findings(run),
            ),
        ]
    )
    if is_single and not run.chains:
        yield Hint("To report on several chains as one run, give the folder that holds them.")
    each = "" if is_single else "Colours: chains. "
    traces = [
        Figure(
            f"trace-{step}-{number}" if number > 1 else f"trace-{step}",
            chain_traces(points := results.traces(run, posterior, names)),
            caption(f"Trace plots of the posterior samples{part}", run),
            sentences(
                f"{each}Burn-in is not shown, and long chains are thinned for display.",
                SCALE_NOTE,
                "OFV: objective function value of the sample." if number == 1 else "",
            ),
            data=points,
        )
        for number, part, names in parameter_pages(pd.Index(["OFV", *table.index]))
    ]
    yield from with_introduction("the course of the sampling", traces)
    densities = [
        Figure(
            f"posterior-densities-{number}",
            chain_densities(curves := results.densities(run, posterior, names)),
            caption(f"Posterior densities of the parameters{part}", run),
            f"{each}Curves: kernel density estimates, without the outermost 0.2% of the samples "
            f"on each side. {SCALE_NOTE}",
            data=curves,
        )
        for number, part, names in parameter_pages(table.index)
    ]
    yield from with_introduction("the posterior distributions", densities)
