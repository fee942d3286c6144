"""Goodness-of-fit sections: predictions and residuals."""

from collections.abc import Iterator

from pkvpc import plots
from pkvpc.blocks import Block, Figure, Paragraph, Ref, Table
from pkvpc.evaluation import goodness_of_fit
from pkvpc.evaluation.goodness_of_fit import Observations
from pkvpc.formatting import capitalised, counted, in_sentence, listed, sentences
from pkvpc.run.run import Run
from pkvpc.sections.common import (
    SMOOTHER,
    caption,
    each_endpoint,
    file_name,
    hidden_on_log_axis,
    observed_quantity,
    section,
)
from pkvpc.tables import data as cells

MAX_OUTLIERS = 50
_LINES = f"Solid line: line of identity. {SMOOTHER}"
_MEANINGS = {
    "PRED": "population prediction",
    "IPRED": "individual prediction",
    "CWRES": "conditional weighted residual",
    "WRES": "first-order weighted residual",
    "IWRES": "individual weighted residual",
    "NPDE": "normalised prediction distribution error",
}


@section("observations versus predictions")
def predictions(run: Run) -> Iterator[Block]:
    """Plots of DV against PRED and IPRED, on linear and log axes and by subgroup."""
    return each_endpoint(run, "observations versus predictions", _predictions)


@section("residuals")
def residuals(run: Run) -> Iterator[Block]:
    """Plots of the residuals against predictions and time, and a table of CWRES outliers."""
    return each_endpoint(run, "residuals", _residuals)


@section("distribution of the residuals")
def residual_distributions(run: Run) -> Iterator[Block]:
    """Histograms and normal Q-Q plots of the residuals, such as CWRES and IWRES."""
    return each_endpoint(run, "distribution of the residuals", _distributions)


def agreement_figures(run: Run, observed: Observations) -> Iterator[Block]:
    """The plots of one endpoint's DV against PRED and IPRED, on linear and log axes."""
    endpoint = observed.endpoint
    names = observed.require("PRED", "IPRED")
    kinds = [_MEANINGS[name].split()[0] for name in names]
    if "IPRED" not in names:
        yield Paragraph(observed.lacking("IPRED").brief)
    for log in (False, True) if observed.suits_log else (False,):
        result = goodness_of_fit.agreement(observed, log=log)
        yield Figure(
            file_name("predictions-log" if log else "predictions", endpoint),
            plots.agreement(result),
            caption(
                f"{observed_quantity(endpoint)} versus {listed(kinds)} predictions, "
                f"{'logarithmic' if log else 'linear'} scale",
                run,
                endpoint,
            ),
            sentences(
                f"Points: {counted(len(observed.frame), 'observation')}. {_LINES}",
                _abbreviations(observed, names),
                hidden_on_log_axis(observed.n_not_positive(*names)) if log else "",
                observed.left_out,
            ),
            data=result.points,
        )


def _predictions(run: Run, observed: Observations) -> Iterator[Block]:
    yield from agreement_figures(run, observed)
    endpoint, names = observed.endpoint, observed.require("PRED", "IPRED")
    kind = _MEANINGS[names[0]].split()[0]
    for n, (label, levels) in enumerate(goodness_of_fit.splits(run, observed).items(), start=1):
        result = goodness_of_fit.agreement_by(observed, levels, prediction=names[0])
        yield Figure(
            file_name(f"predictions-by-{n}", endpoint),
            plots.agreement(result),
            caption(
                f"{observed_quantity(endpoint)} versus {kind} predictions, by {in_sentence(label)}",
                run,
                endpoint,
            ),
            sentences(
                _LINES,
                _abbreviations(observed, names[:1]),
                hidden_on_log_axis(observed.n_not_positive(names[0])) if result.log else "",
            ),
            data=result.points,
        )


def residual_figures(run: Run, observed: Observations) -> Iterator[Block]:
    """The plots of one endpoint's residuals against predictions and time."""
    endpoint = observed.endpoint
    names = observed.require(*goodness_of_fit.RESIDUALS)
    yield from (Paragraph(observed.lacking(n).brief) for n in ("CWRES", "IWRES") if n not in names)
    for name in (name for name in names if name != "IWRES"):
        result = goodness_of_fit.residuals(run, observed, name)
        yield Figure(
            file_name(name.lower(), endpoint),
            plots.residuals(result),
            caption(f"{_plural(name)} versus population predictions and time", run, endpoint),
            sentences(
                SMOOTHER, _abbreviations(observed, [name]), observed.left_out, observed.zeroed
            ),
            data=result.points,
        )
    if "IWRES" in names and "IPRED" in observed.frame:
        result = goodness_of_fit.residual_size(observed)
        yield Figure(
            file_name("iwres", endpoint),
            plots.residuals(result, signed=False),
            caption(
                "Absolute individual weighted residuals versus individual predictions",
                run,
                endpoint,
            ),
            sentences(SMOOTHER, _abbreviations(observed, ["IWRES", "IPRED"]), observed.left_out),
            data=result.points,
        )


def _residuals(run: Run, observed: Observations) -> Iterator[Block]:
    yield from residual_figures(run, observed)
    endpoint, names = observed.endpoint, observed.require(*goodness_of_fit.RESIDUALS)
    if (name := names[0]) != "IWRES":
        for n, (label, levels) in enumerate(goodness_of_fit.splits(run, observed).items(), start=1):
            result = goodness_of_fit.residuals_by(run, observed, levels, residual=name)
            yield Figure(
                file_name(f"{name.lower()}-by-{n}", endpoint),
                plots.residuals(result),
                caption(f"{_plural(name)} by {in_sentence(label)}", run, endpoint),
                sentences(SMOOTHER, _abbreviations(observed, [name])),
                data=result.points,
            )
    if "CWRES" in names:
        yield from _outliers(run, observed)


def _outliers(run: Run, observed: Observations) -> Iterator[Block]:
    limit = run.settings.thresholds.outlier
    rows, name = (
        goodness_of_fit.outliers(observed, limit=limit),
        file_name("outliers", observed.endpoint),
    )
    found = f"|CWRES| exceeded {limit:g} for {counted(len(rows), 'observation')}"
    if rows.empty or not run.settings.shows_subjects:
        yield Paragraph(f"{found}." if len(rows) else f"No observation had |CWRES| > {limit:g}.")
        return
    more = f"The {MAX_OUTLIERS} largest residuals are shown."
    yield Paragraph([f"{found} (", Ref(f"tbl-{name}"), ")."])
    yield Table(
        name,
        cells.outliers(rows.head(MAX_OUTLIERS)),
        caption(f"Observations with |CWRES| > {limit:g}", run, observed.endpoint),
        notes=[
            sentences(
                _abbreviations(observed, list(rows)), more if len(rows) > MAX_OUTLIERS else ""
            )
        ],
        data=rows,
    )


def _distributions(run: Run, observed: Observations) -> Iterator[Block]:
    endpoint = observed.endpoint
    names = observed.require(*goodness_of_fit.RESIDUALS)
    result = goodness_of_fit.residual_distributions(observed, names)
    yield Figure(
        file_name("residual-histograms", endpoint),
        plots.histograms(result),
        caption(f"Distribution of {listed(names)}", run, endpoint),
        sentences(
            "Curve: standard normal density.", _abbreviations(observed, names), observed.zeroed
        ),
        data=result.bars,
    )
    yield Figure(
        file_name("residual-qq", endpoint),
        plots.quantiles(result),
        caption(f"Normal Q-Q plot of {listed(names)}", run, endpoint),
        sentences(
            "Line: standard normal distribution.", _abbreviations(observed, names), observed.zeroed
        ),
        data=result.quantiles,
    )


def _plural(name: str) -> str:
    return f"{capitalised(_MEANINGS[name])}s"


def _abbreviations(observed: Observations, names: list[str]) -> str:
    """Spell out each of `names`, such as CWRES, for a caption, with its origin where noted."""
    entries = (
        f"{name}: {_MEANINGS[name]}{f', {how}' if (how := observed.origins.get(name)) else ''}."
        for name in names
        if name in _MEANINGS
    )
    return " ".join(entries)
