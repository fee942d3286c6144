"""Sentences and headings that the reports of regimens and of populations have in common."""

from pkvpc.blocks import Hint
from pkvpc.formatting import capitalised, in_sentence, rounded, with_unit
from pkvpc.settings.trial import Metric
from pkvpc.simulation.trials.planning import PlannedTrial
from pkvpc.simulation.trials.scenarios import SimulatedScenarios
from pkvpc.simulation.trials.special_populations import SimulatedPopulations
from pkvpc.simulation.vocabulary import vocabulary
from pkvpc.tables.assumptions import metric_text

TIMES = ("tmax", "time_of_max", "half_life")
_AREAS = ("area", "auc_last", "auc_inf")
SYMBOLS = {"auc": "AUC", "cavg": "Cavg", "cmax": "Cmax", "cmin": "Cmin"}
UNCERTAINTY = "CI: confidence interval, which reflects parameter uncertainty."
ATTAINMENT = (
    "Based on individual predictions. Monte Carlo error: half-width of the 95% interval due to the "
    "finite number of virtual subjects."
)


def uncertainty(result: SimulatedScenarios | SimulatedPopulations) -> tuple[str, list[Hint]]:
    """Say where the confidence intervals come from, or why there are none and how to get them."""
    if result.why_no_draws and result.run.fit.step:
        refused = result.why_no_draws.brief
        return f"Parameter uncertainty was not included. {refused.finding}", [Hint(refused.remedy)]
    if (draws := result.draws) is None:
        return "Parameter uncertainty was not included.", []
    return (
        f"{draws.interval.capitalize()} intervals (CI) were derived from {draws.origin}. "
        f"{draws.changes}".strip(),
        [],
    )


def window_sentence(result: SimulatedScenarios | SimulatedPopulations) -> str:
    """Say from what, and over which period, the exposures were computed."""
    own, words = result.protocol.study.metrics, vocabulary(result.run)
    lead = "Unless stated otherwise, exposures" if own else "Exposures"
    return (
        f"{lead} were derived from individual predictions {words.period(*result.window)}, without "
        "residual error."
    )


def own_heading(planned: PlannedTrial, name: str, metric: Metric) -> str:
    """The heading of a metric that the file defines: its name, its meaning and its unit."""
    text = f"{capitalised(metric.label or name)}: {in_sentence(metric_text(planned, metric))}"
    return with_unit(text, metric_unit(planned, metric))


def over_window(result: SimulatedScenarios | SimulatedPopulations, name: str) -> str:
    """The words " over 24 h" for the default AUC, whose value depends on the window's length."""
    if name in result.protocol.study.metrics or result.metrics[name].statistic != "area":
        return ""
    start, end = result.window
    return f" over {vocabulary(result.run).duration(rounded(end - start, 6))}"


def measure_of(planned: PlannedTrial, metric: Metric) -> str:
    return metric.measure or next(iter(planned.labels))


def metric_unit(planned: PlannedTrial, metric: Metric, *, in_name: bool = False) -> str | None:
    """A metric's unit as it is printed, or `in_name` as CSV files and placeholders spell it."""
    time, unit = planned.vocabulary.time, planned.units[measure_of(planned, metric)]
    if metric.statistic in _AREAS:
        return unit and time and (f"{unit}·{time}" if in_name else f"{time}·{unit}")
    if metric.statistic == "percent_change":
        return None
    return time if metric.statistic in TIMES else unit
