"""The simulations of an analysis report, each under its own heading and with its own names."""

from collections.abc import Iterator
from dataclasses import replace

from pkvpc.analyses.population import PopulationAnalysis
from pkvpc.blocks import Block, Figure, Heading, Hint, Inline, Paragraph, Table
from pkvpc.formatting import capitalised, slug
from pkvpc.sections import scenarios, trials
from pkvpc.sections.analysis.reuse import prefixed
from pkvpc.sections.common import as_blocks, section
from pkvpc.simulation.trials.trial import Trials


@as_blocks
def simulations(project: PopulationAnalysis) -> Iterator[Block]:
    """The results of each scenario or trial file in the setting ``analysis.simulations``.

    The section of the simulation `NAME`, and each of its figures and tables, has a name that starts
    with ``simulation-NAME``.
    """
    if not project.protocols:
        yield Hint("The setting analysis.simulations names scenario and trial files to show here.")
    methods: list[Block] = []
    for name, protocol in project.protocols.items():
        prefix = f"simulation-{slug(name).lower()}"
        title = protocol.study.title or capitalised(name)
        yield Heading(title, level=2, name=prefix)
        first, *blocks = prefixed(prefix, _results(project, name))
        if not (isinstance(first, Paragraph) and first in methods):  # say each method once
            methods.append(first)
            yield first
        for block in blocks:
            yield _titled(block, title) if isinstance(block, Figure | Table) else block


def _titled(block: Figure | Table, title: str) -> Block:
    """Start a caption with the simulation's title, since a figure may be set on a later page."""
    parts = [block.caption] if isinstance(block.caption, Inline) else block.caption
    return replace(block, caption=[f"{title.rstrip('.')}. ", *parts])


@section("simulation")
def _results(project: PopulationAnalysis, name: str) -> Iterator[Block]:
    result = project.simulated(name)
    if isinstance(result, Trials):
        yield from (*trials.assumptions(result), *trials.power(result), *trials.estimates(result))
        return
    yield from (*scenarios.assumptions(result), *scenarios.profiles(result))
    yield from scenarios.exposures(result)
    if len(result.targets):
        yield from scenarios.targets(result)
