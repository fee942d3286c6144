"""Sections on the final model: its composite goodness of fit, covariate effects and code."""

from collections.abc import Iterator

from pkvpc.analyses.population import PopulationAnalysis
from pkvpc.blocks import Block, Figure, Heading, Inline, Paragraph, Ref
from pkvpc.evaluation.composite_fit import composite_fit
from pkvpc.evaluation.goodness_of_fit import Observations
from pkvpc.formatting import counted, sentences
from pkvpc.plots.scatter import composite
from pkvpc.run.memo import once_per_run
from pkvpc.run.run import Run
from pkvpc.sections import dosing
from pkvpc.sections.analysis.reuse import divided
from pkvpc.sections.common import as_blocks, caption, each_endpoint, file_name, section
from pkvpc.sections.sources import control_stream


@section("goodness of fit")
def goodness_of_fit(project: PopulationAnalysis) -> Iterator[Block]:
    """One figure of predictions and residuals for each continuous endpoint of the final model."""
    yield from each_endpoint(project.final, "goodness of fit of the final model", _composite)


@as_blocks
def covariate_effects(project: PopulationAnalysis) -> list[Block]:
    """The forest plot and table of the effects on exposure, or else of those on the parameters."""
    blocks, further = _covariate_effects(project.final)
    link: list[Inline] = [
        "The effects on the model's parameters are given in ",
        Ref("sec-parameter-effects"),
        ".",
    ]
    return [*blocks, Paragraph(link)] if further else blocks


@as_blocks
def parameter_effects(project: PopulationAnalysis) -> list[Block]:
    """The covariate effects on the parameters, unless `covariate_effects` shows them."""
    return _covariate_effects(project.final)[1]


@as_blocks
def control_streams(project: PopulationAnalysis) -> Iterator[Block]:
    """The control streams of the base and the final model, each under a heading."""
    runs = {"Base model": project.base} if project.has_base else {}
    for title, run in (runs | {"Final model": project.final}).items():
        yield Heading(f"{title} ({run.title})", level=2)
        yield from control_stream(run)


@once_per_run
def _covariate_effects(run: Run) -> tuple[list[Block], list[Block]]:
    """Divide the section on covariate effects between the body and the appendix."""
    blocks = dosing.covariate_effects(run)
    if not divided(blocks, "fig-forest-exposures*")[1]:
        return blocks, []
    return divided(blocks, "fig-forest-parameters*", "tbl-parameter-ratios")


def _composite(run: Run, observed: Observations) -> Iterator[Block]:
    result = composite_fit(run, observed)
    yield Figure(
        file_name("goodness-of-fit", observed.endpoint),
        composite(result.scatter, identity=result.identity),
        caption("Goodness of fit of the final model", run, observed.endpoint),
        sentences(
            f"Points: {counted(len(observed.frame), 'observation')}. Solid lines: identity or "
            "zero. Dashed lines: LOESS smooths.",
            "Panel titles give the y axis versus the x axis.",
            *(f"{n} was {observed.origins[n]}." for n in result.columns if n in observed.origins),
            observed.left_out,
        ),
        data=result.scatter.points,
    )
    if "CWRES" in observed.frame:
        values, limit = observed.frame["CWRES"].dropna(), run.settings.thresholds.outlier
        n = int((values.abs() > limit).sum())
        outliers = f"{counted(n, 'observation')} had" if n else "No observation had"
        yield Paragraph(
            [
                f"CWRES had a mean of {values.mean():z.2f} and a standard deviation of "
                f"{values.std():.2f}. {outliers} |CWRES| above {limit:g}. Further diagnostics are "
                "shown in ",
                Ref("sec-diagnostics"),
                ".",
            ]
        )
