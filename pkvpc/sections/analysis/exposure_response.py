"""The exposure-response analyses of an analysis report, each with its own heading and names."""

from collections.abc import Iterator
from contextlib import suppress

from pkvpc.analyses.population import PopulationAnalysis
from pkvpc.blocks import Block, Heading
from pkvpc.errors import REFUSALS
from pkvpc.formatting import capitalised, slug
from pkvpc.sections import exposure_response
from pkvpc.sections.analysis.reuse import prefixed
from pkvpc.sections.common import as_blocks, section


@as_blocks
def response_methods(project: PopulationAnalysis) -> list[Block]:
    """The methods of the analyses in the setting ``analysis.exposure_response``."""
    results = []
    for name in project.settings.analysis.exposure_response:
        with suppress(*REFUSALS):  # the results say why there are none
            results.append(project.exposure_response(name))
    return exposure_response.methods(results)


@as_blocks
def responses(project: PopulationAnalysis) -> Iterator[Block]:
    """The results of each analysis in the setting ``analysis.exposure_response``.

    The figures and tables of the analysis `NAME` have names that start with ``NAME-response``.
    """
    for name, chosen in project.settings.analysis.exposure_response.items():
        prefix, label = slug(name).lower(), project.settings.column(chosen.response).label
        yield Heading(chosen.title or capitalised(label or name), 2, name=f"{prefix}-response")
        yield from prefixed(prefix, _results(project, name))


@section("exposure-response analysis")
def _results(project: PopulationAnalysis, name: str) -> Iterator[Block]:
    result = project.exposure_response(name)
    yield from exposure_response.subjects(result)
    yield from exposure_response.relationship(result)
    yield from exposure_response.regimens(result)
