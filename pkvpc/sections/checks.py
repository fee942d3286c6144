"""The report's sections on predictive checks, with a notice for each check that is missing."""

from collections.abc import Iterator

from pkvpc.analyses.single_run import Analysis
from pkvpc.blocks import Block, Figure, Heading, Notice, Paragraph, Ref
from pkvpc.formatting import first_few
from pkvpc.predictive.discrete.result import OutcomeCheck
from pkvpc.sections import outcomes, prediction_discrepancies, vpc, vpc_method
from pkvpc.sections.common import SUMMARY_HEIGHT, as_blocks, with_table_introduction
from pkvpc.tables.outcomes import outcome_check

_WHAT = "visual predictive check"


@as_blocks
def vpc_methods(analysis: Analysis) -> list[Block]:
    """Describe how the VPCs were made, with a hint on the settings for them."""
    blocks = vpc_method.methods(analysis.checks.vpcs) if analysis.checks.vpcs else []
    return [
        *blocks,
        *(outcomes.methods(analysis.checks.discrete) if analysis.checks.discrete else []),
    ]


@as_blocks
def vpc_figures(analysis: Analysis, axes: vpc.Axes = "both") -> list[Block]:
    """Show the VPCs of each endpoint, with a notice that says why any is missing.

    `axes` is ``both`` for a linear and a log axis, ``preferred`` for each VPC once, on the axis
    that suits it, or ``other`` for the figures that ``preferred`` leaves out.
    """
    if axes == "other":
        return vpc.figures(analysis.checks.vpcs, axes) if analysis.checks.vpcs else []
    return list(_figures(analysis, axes))


def _figures(analysis: Analysis, axes: vpc.Axes) -> Iterator[Block]:
    checks = analysis.checks
    results, headed = _discrete(analysis, calibration=False), _has_several_endpoints(analysis)
    if checks.vpc_refusal:
        yield Notice(f"Not shown: {_WHAT}", checks.vpc_refusal.brief)
    elif checks.vpcs:
        if results and len({result.endpoint.key for result in checks.vpcs}) == 1:
            yield Heading(checks.vpcs[0].endpoint.label)
        yield from vpc.figures(checks.vpcs, axes)
    yield from outcomes.figures(results, headed=headed)
    labels_by_reason: dict[str, list[str]] = {}
    for endpoint, error in checks.discrete_refusals:
        labels_by_reason.setdefault(error.brief, []).append(endpoint.label)
    for reason, labels in labels_by_reason.items():
        which = f" of {first_few(dict.fromkeys(labels), 3)}" if headed else ""
        yield Notice(f"Not shown: {_WHAT}{which}", reason)


@as_blocks
def calibration(analysis: Analysis) -> list[Block]:
    """Show the calibration plot (observed against predicted) of each discrete endpoint."""
    if not (results := _discrete(analysis, calibration=True)):
        return []
    lead = (
        "Endpoints that were fitted by their likelihood have no residuals, and were assessed by "
        "calibration: observed proportions, means or rates were compared with those predicted. "
        "The prediction of a record was its mean over simulated data sets, without individual "
        "estimates. The intervals came from other data sets than those that ranked the records."
    )
    return [
        Paragraph(lead),
        *outcomes.figures(results, headed=_has_several_endpoints(analysis)),
    ]


def main_check(analysis: Analysis, height: float = SUMMARY_HEIGHT) -> Figure | None:
    """Return the main VPC of the first endpoint for a one-page summary, or None if none fits."""
    if analysis.checks.vpcs:
        return vpc.main_figure(analysis.checks.vpcs[0], height)
    discrete = analysis.checks.discrete
    return outcomes.main_figure(discrete[0], height) if discrete else None


@as_blocks
def npde(analysis: Analysis) -> list[Block]:
    """Show each continuous endpoint's NPDE: their distribution and their trends."""
    checks = analysis.checks
    if not checks.npde:
        return _without_replicates(analysis)
    return prediction_discrepancies.npde(checks.npde, checks.vpcs[0].run_title)


@as_blocks
def npc(analysis: Analysis) -> list[Block]:
    """Show the table of each continuous endpoint's numerical predictive check."""
    checks = analysis.checks
    if not checks.npde:
        return _without_replicates(analysis)
    return prediction_discrepancies.npc(checks.npde, checks.vpcs[0].run_title)


@as_blocks
def vpc_tables(analysis: Analysis) -> list[Block]:
    """Show the table of observed statistics and simulated bands behind each VPC."""
    blocks = vpc.tables(analysis.checks.vpcs) if analysis.checks.vpcs else []
    tables = list(map(outcome_check, analysis.checks.discrete))
    blocks += filter(None, tables)
    if None in tables:
        text = "Long tables with every value within its interval are given only as CSV files."
        blocks.append(Paragraph(text))
    blocks = with_table_introduction("the values that the VPCs show", blocks)
    return blocks or [Paragraph(["No VPC was made; see ", Ref("sec-vpc"), "."])]


def _discrete(analysis: Analysis, *, calibration: bool) -> list[OutcomeCheck]:
    """Select either the calibration checks of the discrete endpoints, or their other checks."""
    return [
        each
        for each in analysis.checks.discrete
        if (each.statistic == "calibration") == calibration
    ]


def _has_several_endpoints(analysis: Analysis) -> bool:
    codes = {each.endpoint.code for each in analysis.checks.vpcs}
    codes |= {each.endpoint.code for each in analysis.checks.discrete}
    return len(codes | {endpoint.code for endpoint, _ in analysis.checks.discrete_refusals}) > 1


def _without_replicates(analysis: Analysis) -> list[Block]:
    """Refer to the VPC section for why there are no NPDE, unless no endpoint is continuous."""
    if not (analysis.checks.vpcs or analysis.checks.vpc_refusal):  # no endpoint is continuous
        return []
    return [Paragraph(["No simulations were available for comparison; see ", Ref("sec-vpc"), "."])]
