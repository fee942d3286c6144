"""Sections with the individual fits: observations and predictions against time, by subject."""

from collections.abc import Iterator

import pandas as pd

from pkvpc import plots
from pkvpc.blocks import Block, Figure, Hint, Paragraph, Ref
from pkvpc.errors import REFUSALS, DataError
from pkvpc.evaluation import individual_fits as fits
from pkvpc.evaluation.ebe import checked_ebes
from pkvpc.evaluation.goodness_of_fit import BACK_TRANSFORMED, Observations
from pkvpc.evaluation.verification.engine_check import engine_caveat
from pkvpc.formatting import counted, sentences
from pkvpc.run.run import Run
from pkvpc.sections.common import (
    caption,
    each_endpoint,
    file_name,
    hidden_on_log_axis,
    require_individuals,
    section,
)
from pkvpc.settings.document import styles_of

RANKED_BY = (
    "Subjects with at least half the median number of observations were ranked by the root mean "
    "square of"
)


@section("individual fits")
def individual_examples(run: Run) -> Iterator[Block]:
    """Plots of DV, PRED and IPRED against time for the best, median and worst fitted subjects."""
    return each_endpoint(run, "fits of selected subjects", _examples)


@section("individual fits")
def individual_fits(run: Run) -> Iterator[Block]:
    """Plots of DV, PRED and IPRED against time, with a panel per subject.

    A large study shows an evenly spaced sample of subjects, unless the setting `individuals` is
    ``all``.
    """
    return each_endpoint(run, "individual fits", _individual_pages)


def _examples(run: Run, observed: Observations) -> Iterator[Block]:
    require_fits(run, observed)
    name = file_name("individual-examples", observed.endpoint)
    layout = fits.fit_layout(run, observed, zoomed=_is_zoomed(run, name))
    residual = next((n for n in ("IWRES", "CWRES", "WRES") if n in observed.frame), None)
    ranked = {}
    if residual:
        ranked = fits.ranked_subjects(observed, residual=residual, each=layout.n_columns)
    if not any(map(len, ranked.values())):
        why = "There were too few subjects" if residual else "No weighted residuals were available"
        yield Paragraph([f"{why} to rank the individual fits (", Ref("sec-individuals"), ")."])
        return
    titles = pd.concat([own + f" ({rank})" for rank, own in ranked.items()])
    result = fits.individuals(run, observed, titles, layout)
    yield Figure(
        name,
        plots.individuals(result),
        caption(
            "Individual fits of the best, median and worst fitted subjects", run, observed.endpoint
        ),
        sentences(f"{RANKED_BY} {residual}.", fits_note(run, result, observed)),
        data=result.points,
        subject_level=True,
    )


def _individual_pages(run: Run, observed: Observations) -> Iterator[Block]:
    require_fits(run, observed)
    titles = fits.subject_titles(observed)
    names = [file_name(f"individuals-{n:02}", observed.endpoint) for n in range(1, len(titles) + 1)]
    layout = fits.fit_layout(run, observed, zoomed=any(_is_zoomed(run, name) for name in names))
    pages = fits.pages(titles, everyone=run.settings.individuals == "all", per_page=layout.per_page)
    if (n_shown := sum(map(len, pages))) < len(titles):
        yield Paragraph(
            f"Fits are shown for {n_shown} of the {len(titles):,} subjects, taken at even "
            "intervals through the data set."
        )
        yield Hint("The setting individuals: all shows the fits of all subjects.")
    for number, (name, page) in enumerate(zip(names, pages, strict=False), start=1):
        result = fits.individuals(run, observed, page, layout)
        part = f", part {number} of {len(pages)}" if len(pages) > 1 else ""
        yield Figure(
            name,
            plots.individuals(result),
            caption(f"Individual fits versus time{part}", run, observed.endpoint),
            fits_note(run, result, observed),
            data=result.points,
            subject_level=True,
        )


def _is_zoomed(run: Run, name: str) -> bool:
    """Whether either setting `figures` gives this figure limits, which are meant for plain axes."""
    styles = styles_of(name, run.settings.figures)
    styles += styles_of(name, run.settings.analysis.figures or {})
    return any(style.x_limits or style.y_limits for style in styles)


def require_fits(run: Run, observed: Observations) -> None:
    """Raise a `DataError` unless subjects may be shown, with a prediction and TIME to plot."""
    require_individuals(run)
    observed.require("PRED", "IPRED")
    if "TIME" not in observed.frame:
        raise DataError("The data have no TIME item.", remedy="These plots need one in $INPUT.")


def fits_note(run: Run, result: fits.Individuals, observed: Observations) -> str:
    """The note under a figure of individual fits."""
    return sentences(
        "Circles: means of consecutive observations."
        if result.averaged
        else "Circles: observations.",
        _on_blq(result),
        _on_lines(run, result),
        "Short dashes: predictions at the sampling times, where doses lie too close for curves."
        if len(result.marks)
        else "",
        _on_individual_predictions(run, result, observed),
        "Ticks on the time axis: doses." if len(result.doses) else "",
        "Grey bars: breaks in the time axis, each part of which has its own scale."
        if result.is_broken
        else "",
        "Dotted line: LLOQ." if result.lloq else "",
        hidden_on_log_axis(result.n_hidden),
        f"Not shown: {counted(result.n_far_below, 'observation')} over seven decades below the "
        "subject's highest."
        if result.n_far_below
        else "",
        BACK_TRANSFORMED if observed.endpoint.log_base else "",
        "Samples above the ULOQ are not shown."
        if len(observed.endpoint.censored) > len(observed.endpoint.blq)
        else "",
    )


def _on_blq(result: fits.Individuals) -> str:
    if result.blq.empty:
        return ""
    where = "the LLOQ" if result.blq["lloq"].notna().all() else "the lowest quantified value"
    return f"Crosses: BLQ samples within the time shown, drawn at {where}."


def _on_lines(run: Run, result: fits.Individuals) -> str:
    if not result.smooth:
        return "Lines join the predictions at the sampling times."
    computed = f"predictions computed from the final estimates{engine_caveat(run)}"
    if result.at_records:
        return (
            f"Lines join the {computed} at the times of the data records, as the model updates "
            "its time-dependent parameters only then."
        )
    return f"Curves: {computed}."


def _on_individual_predictions(run: Run, result: fits.Individuals, observed: Observations) -> str:
    """Say why there are no individual predictions, or that their parameters are not the run's."""
    missing = "Individual predictions are not shown"
    if not result.smooth:
        return "" if "IPRED" in result.lines else f"{missing}. {observed.lacking('IPRED').cause}"
    unrecorded = "the run's output does not hold"
    try:
        is_computed = checked_ebes(run).computed
    except REFUSALS as error:
        return (
            f"{missing}, as {unrecorded} the individual parameters and they could not be "
            f"re-estimated. {error.cause}"
        )
    return (
        f"The individual parameters were re-estimated, as {unrecorded} them." if is_computed else ""
    )
