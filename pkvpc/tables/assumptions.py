"""The table of assumptions of a simulated trial or of dosing scenarios, from the protocol."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import pandas as pd

from pkvpc.formatting import capitalised, counted, in_sentence, listed, plain
from pkvpc.settings.trial import AT_ONE_TIME, Distribution, Metric, Test, Threshold, Trial
from pkvpc.simulation.label_words import category_phrase
from pkvpc.simulation.trials.planning import PlannedTrial
from pkvpc.simulation.vocabulary import Vocabulary
from pkvpc.tables.group_words import criteria_phrase

Row = tuple[str, str, str]  # group, item, assumption
STATISTICS = {
    "cmax": "Cmax",
    "tmax": "Tmax",
    "auc_last": "AUC to the last measurable sample",
    "auc_inf": "AUC to infinity",
    "half_life": "Terminal half-life",
    "area": "Area under the curve",
    "mean": "Average",
    "max": "Maximum",
    "time_of_max": "Time of the maximum",
    "min": "Minimum",
    "value": "Value",
    "change": "Change from baseline",
    "percent_change": "Change from baseline (%)",
    "rate": "Rate",
    "time_to_event": "Time to the first event",
}
_TESTS = {
    "rate_ratio": "Rate ratio of {}: Poisson regression, offset for follow-up, robust variance",
    "log_rank": "Hazard ratio of {}: log-rank test, with the ratio from Cox regression",
}
_OF_MEASURE = {
    "auc_last": "AUC of {} to the last quantifiable sample",
    "auc_inf": "AUC of {} to infinity",
    "area": "Area under the {}–time curve",
    "mean": "Average {}",
    "max": "Maximum {}",
    "time_of_max": "Time of maximum {}",
    "min": "Minimum {}",
    "change": "Change from baseline in {}",
    "percent_change": "Percentage change from baseline in {}",
    "time_to_event": "Time to the first event ({})",
}
_ROLES = {
    "dose": "the latest prescribed dose",
    "time": "the time since the start of the study",
    "time_after_dose": "the time after the latest dose",
    "occasion": "the occasion",
}
_MISSING = {
    "omit": "",
    "locf": "; last observation carried forward",
    "failure": "; missing values counted as failures",
}


def scenario_assumptions(planned: PlannedTrial) -> pd.DataFrame:
    """The changes to the model, the population and the regimens, with one row for each.

    The columns are ``group``, ``Item`` and ``Assumption``.
    """
    return pd.DataFrame(_scenario_rows(planned), columns=["group", "Item", "Assumption"])


def trial_assumptions(planned: PlannedTrial) -> pd.DataFrame:
    """The rows of `scenario_assumptions`, then those of the design, conduct and analysis."""
    trial = planned.plan.trial
    rows = [*_scenario_rows(planned), *_design_rows(planned), *_conduct_rows(planned)]
    rows += [("Analysis", name, metric_text(planned, m)) for name, m in trial.metrics.items()]
    rows += [("Analysis", name, _test_text(trial, test)) for name, test in trial.analyses.items()]
    return pd.DataFrame(rows, columns=["group", "Item", "Assumption"])


def metric_text(planned: PlannedTrial, metric: Metric) -> str:
    """Describe a metric in words, such as "Maximum concentration from 0 to 24 h"."""
    measure = planned.labels[metric.measure or next(iter(planned.labels))]
    when = _when(metric, lambda times: planned.vocabulary.times(times, "to"))
    limit = f" {_threshold(metric)}" if metric.has_limit else ""
    if metric.statistic == "rate":
        when = f" {rate_unit(planned, metric)}{when}"
    elif metric.statistic != "time_to_event" and planned.plan.kind(metric.measure) == "event":
        measure = f"Number of events so far ({in_sentence(measure)})"
    return f"{statistic_phrase(metric.statistic, measure)}{when}{limit}{_MISSING[metric.missing]}"


def rate_unit(planned: PlannedTrial, metric: Metric) -> str:
    """The unit of a rate: "per visit" for a count, and for events "per h" or the like."""
    is_event = planned.plan.kind(metric.measure) == "event"
    unit = (planned.vocabulary.time or "time unit") if is_event else "visit"
    return f"per {unit.removesuffix('s') if len(unit) > 2 else unit}"


def metric_name(planned: PlannedTrial, metric: Metric) -> str:
    """Name a metric without units, for the CSV files and placeholders, whose names must last."""
    measure = planned.labels[metric.measure or next(iter(planned.labels))]
    when = _when(metric, lambda times: listed(map(plain, times), "to"))
    limit = f" is {_threshold(metric)}" if metric.has_limit else ""
    missing = {"locf": "; last value carried forward", "failure": "; missing is failure"}
    name = f"{STATISTICS[metric.statistic]} of {measure}{when}{limit}"
    return name[0].lower() + name[1:] + missing.get(metric.missing, "")


def statistic_phrase(statistic: str, measure: str) -> str:
    """Name a statistic of a measure, as in "Maximum concentration" or "Tmax of DV".

    >>> statistic_phrase("max", "Concentration"), statistic_phrase("change", "QTc")
    ('Maximum concentration', 'Change from baseline in QTc')
    """
    words = _OF_MEASURE.get(statistic, f"{STATISTICS[statistic]} of {{}}")
    return measure if statistic == "value" else words.format(in_sentence(measure))


def _when(metric: Metric, written: Callable[[Sequence[float]], str]) -> str:
    """Word when a metric is taken, as in " from 0 to 24 h" or " at the last sample".

    `written` formats one time, or two as a range.
    """
    if metric.statistic not in AT_ONE_TIME:
        return f" from {written(metric.between)}" if metric.between else ""
    start, end = metric.between or (None, None)
    at = end if metric.at is None else metric.at
    when = " at the last sample" if at is None else f" at {written([at])}"
    has_baseline = start and metric.statistic != "value"
    return f"{when}, with the baseline at {written([start or 0])}" if has_baseline else when


def _scenario_rows(planned: PlannedTrial) -> Iterator[Row]:
    plan, trial, words = planned.plan, planned.plan.trial, planned.vocabulary
    for name, value in trial.parameters.items():
        yield "Model", name, f"{plain(value)}, in place of the estimate"
    for name, role in {**plan.coding.roles, **trial.items}.items():
        if name in plan.coding.dosing:
            rule = plan.coding.dosing[name].words
            text = f"Derived from each regimen, as in the analysis data set, where it {rule}"
        else:
            text = _ROLES[role].capitalize() if isinstance(role, str) else plain(role)
        codes = listed(plain(float(code)) for code in plan.coding.occasions.get(name, ()))
        yield "Model", name, f"{text}: {codes}" if codes else text
    for name, measure in trial.measures.items():
        details = [f"{item} = {plain(value)}" for item, value in measure.set.items()]
        if measure.variable:
            details.append(f"{measure.variable} in the model code")
        if name in plan.log_bases:
            details.append("Modelled on the logarithmic scale and back-transformed")
        details += _outcome_details(planned, name)
        if details:
            yield "Model", planned.labels[name], "; ".join(details)
    if planned.population:
        yield "Population", "Covariates", planned.population
    for name, stated in trial.population.covariates.items():
        scale = "".join(f", multiplied by {size}/{plain(x)}" for size, x in stated.per.items())
        yield (
            "Population",
            name,
            _distribution(stated, words.settings.column(name).categories) + scale,
        )
    if trial.population.include:
        yield "Population", "Inclusion", criteria_text(words, trial.population.include)
    for name, regimen in trial.regimens.items():
        routes = zip(regimen.parts, plan.coding.routes[name], strict=True)
        parts = [
            words.dosing(part, route.compartment, has_modelled_rate=bool(route.rate))
            for part, route in routes
            if part.is_given
        ]
        parts += [_item_value(words, item, value) for item, value in regimen.set.items()]
        yield "Regimens", name, capitalised("; ".join(parts)) or "No treatment"


def _item_value(words: Vocabulary, item: str, value: float) -> str:
    """A data item's value: "body weight 70 kg", "female sex" or "FORM = 1"."""
    column = words.settings.column(item)
    label = in_sentence(column.label or item)
    if value in column.categories:
        return category_phrase(label, [column.categories[value]])
    return f"{label} {'' if column.label else '= '}{plain(value)} {column.unit or ''}".strip()


def criteria_text(words: Vocabulary, criteria: Sequence[str]) -> str:
    """Word criteria such as ``AGE >= 18``, with the labels and units of the settings."""
    text = criteria_phrase(words.settings, criteria)
    return text if text[1:2].isupper() else capitalised(text)


def _outcome_details(planned: PlannedTrial, name: str) -> list[str]:
    """Say how a category, a count or an event was drawn; nothing for a continuous measure."""
    if not (outcomes := planned.plan.outcomes):
        return []
    if found := outcomes.discrete.get(name):
        levels = f" ({'; '.join(found.labels)})" if found.labels else ""
        kind = found.family if found.levels or found.family == "count" else f"{found.family} count"
        how = (
            "by the model's simulation code"
            if outcomes.is_own(name)
            else "from the model's likelihood"
        )
        steps = "Each visit was one step of the model's Markov chain, whatever its interval"
        span = "each visit counted over the same interval as a record of the analysis data set"
        return [
            f"{capitalised(kind)}{levels}, drawn {how}",
            *([in_sentence(steps)] if found.markov else []),
            *([span] if found.kind == "count" else []),
        ]
    if not (event := outcomes.events.get(name)):
        return []
    kind = "Repeated events" if event.repeated else "A single event"
    facts = {
        f"{kind}, drawn by inverting the model's survival function": True,
        "the hazard started anew at each": event.restarts,
        "the event ended all other observations": event.ends_study,
    }
    return [text for text, holds in facts.items() if holds]


def _distribution(stated: Distribution, names: Mapping[float, str]) -> str:
    if stated.normal:
        return "Normal, mean {} and SD {}".format(*map(plain, stated.normal))
    if stated.lognormal:
        return "Log-normal, median {} and CV {}%".format(*map(plain, stated.lognormal))
    if stated.uniform:
        return "Uniform from {} to {}".format(*map(plain, stated.uniform))
    if stated.levels:
        whole = sum(stated.levels.values())
        return listed(
            f"{names.get(k, plain(k))} in {100 * v / whole:.3g}%" for k, v in stated.levels.items()
        )
    if stated.mosteller:
        return "Body surface area (Mosteller), from {} in kg and {} in cm".format(*stated.mosteller)
    return (
        plain(stated.value)
        if stated.value is None
        else names.get(stated.value, plain(stated.value))
    )


def _design_rows(planned: PlannedTrial) -> Iterator[Row]:
    trial, design = planned.plan.trial, planned.plan.trial.design
    times = planned.vocabulary.times
    ratio = ":".join(str(design.ratio.get(arm, 1)) for arm in trial.arms)
    how = "in permuted blocks" if design.randomisation == "blocks" else "by simple randomisation"
    by = f", stratified by {design.stratify}" if design.stratify else ""
    randomised = f", randomised {ratio} {how}{by}" if len(trial.arms) > 1 else ""
    yield "Design", "Subjects", f"{design.subjects:,}{randomised}"
    for arm, names in design.arms.items():
        yield "Design", f"Arm {arm}", ", then ".join(names)
    if trial.n_periods > 1:
        starts = times(planned.plan.table.starts)
        yield "Design", "Periods", f"Starting at {starts}, with carry-over between periods"
    if design.occasions[1:]:
        yield "Design", "Occasions", f"Starting at {times(design.occasions)}"
    for name, measure in trial.measures.items():
        window = f"; window ± {times(measure.window)}" if any(measure.window) else ""
        limit = f"; LLOQ {plain(measure.lloq)} {planned.units[name] or ''}" if measure.lloq else ""
        text = f"Sampled at {times(trial.times(name))}{window}{limit}".strip()
        if (kind := planned.plan.kind(name)) == "event":
            text = _follow_up(planned, name) + window
        elif kind != "continuous":
            text = text.replace("Sampled", "Assessed", 1)
        yield "Design", planned.axis_label(name), text
    for rule in trial.adaptation:
        label = in_sentence(planned.labels[rule.measure or next(iter(planned.labels))])
        bounds = {"at least": rule.lowest, "at most": rule.highest}
        text = (
            f"If {label} at {times(rule.at, 'or')} was {_threshold(rule)}, subsequent "
            f"doses{f' of {listed(rule.regimens)}' if rule.regimens else ''} were multiplied by "
            f"{plain(rule.factor)}"
        )
        more = [f"to {word} {plain(value)}" for word, value in bounds.items() if value]
        if rule.delay:
            more.append(f"after a delay of {planned.vocabulary.duration(rule.delay)}")
        yield "Design", "Dose adaptation", ", ".join([text, *more])


def _follow_up(planned: PlannedTrial, name: str) -> str:
    plan, times = planned.plan, planned.vocabulary.times
    visits = plan.trial.times(name)
    if plan.outcomes and plan.outcomes.events[name].interval:
        return f"Detected at the visits at {times(visits)}, and censored at the last one attended"
    dropout = " or at dropout" if plan.trial.dropout.share else ""
    return f"Recorded at its exact time, and censored at {times(visits[-1:])}{dropout}"


def _conduct_rows(planned: PlannedTrial) -> Iterator[Row]:
    trial, outcomes = planned.plan.trial, planned.plan.outcomes
    dropout, adherence = trial.dropout, trial.adherence
    text = f"{100 * dropout.share:.3g}% by the end of the study" if dropout.share else "None"
    if dropout.hazard_ratio != 1:
        kind = "true" if dropout.using == "truth" else "observed"
        text += (
            f" where the {kind} {dropout.measure or next(iter(trial.measures))} at the latest "
            f"sample was {plain(dropout.reference)}; hazard ratio "
            f"{plain(dropout.hazard_ratio)} per increase of {plain(dropout.per)}"
        )
    if outcomes and any(each.ends_study for each in outcomes.events.values()):
        text += ", apart from the modelled event that ended a subject's study"
    yield "Conduct", "Dropout", text
    lapses = []
    if adherence.missed:
        lapses.append(
            f"each dose after the first was missed with probability {plain(adherence.missed)}"
        )
    if adherence.holiday_start:
        lapses.append(
            f"at each dose a holiday started with probability {plain(adherence.holiday_start)} "
            f"and ended with probability {plain(adherence.holiday_end)}"
        )
    if adherence.timing_sd:
        lapses.append(f"dose times between visits varied with SD {plain(adherence.timing_sd)}")
    text = "; ".join(lapses) or "complete"
    yield "Conduct", "Adherence", capitalised(text)


def _threshold(threshold: Threshold) -> str:
    limits = {"above": threshold.above, "below": threshold.below}
    return listed(f"{word} {plain(value)}" for word, value in limits.items() if value is not None)


def _test_text(trial: Trial, test: Test) -> str:
    what = f"{listed(test.metrics)}, {listed(trial.tested(test))} versus {test.reference}"
    crossover = "analysis of variance with subject and period effects"
    how = "Welch's t test" if trial.n_periods == 1 else crossover
    if any(trial.metrics[name].has_limit for name in test.metrics):
        are_all = all(trial.metrics[name].has_limit for name in test.metrics)
        how = "χ² test" if are_all else f"{how} (responders: χ² test)"
    if test.test == "bioequivalence":
        widened = f", widened as in EMA guidance for {listed(test.widen)}" if test.widen else ""
        return (
            f"Bioequivalence of {what}: {how} on log-transformed values; {100 * test.level:g}% "
            f"confidence interval of the ratio within {plain(test.limits[0])} to "
            f"{plain(test.limits[1])}%{widened}"
        )
    logs = " on log-transformed values" if test.test == "ratio" else ""
    better = f", with a {test.better} estimate" if test.better else ""
    n_tests = len(trial.tested(test)) * len(test.metrics)
    tests = f" ({counted(n_tests, 'test')}, not adjusted for multiplicity)" if n_tests > 1 else ""
    method = f"{'Ratio of' if test.test == 'ratio' else 'Difference in'} {what}: {how}{logs}"
    method = _TESTS[test.test].format(what) if test.test in _TESTS else method
    return f"{method}; two-sided p < {plain(test.alpha)}{better}{tests}"
