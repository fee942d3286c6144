"""The criteria of virtual populations and of their bands, and the groups themselves, in words."""

import math
from collections.abc import Iterable, Sequence
from itertools import groupby

from pkvpc.formatting import in_sentence, listed, plain
from pkvpc.settings.conditions import COMPARISONS, Condition
from pkvpc.settings.schema import Settings
from pkvpc.simulation.label_words import (
    are_people,
    category_phrase,
    is_condition,
    is_grade,
    uncapitalised,
)
from pkvpc.simulation.trials.groups import limits_of
from pkvpc.simulation.trials.special_populations import SimulatedPopulations

#: The words of a group: those that it may share with others before and after its own.
Phrase = tuple[str, str, str]


def criteria_phrase(settings: Settings, criteria: Iterable[str]) -> str:
    """Word criteria such as ``AGE >= 18`` with the settings' labels, and one range for an item."""
    tests = [Condition.read(each.upper()) for each in criteria]
    phrases = dict[str, None]()
    for test in tests:
        column = settings.column(test.column)
        label, unit = in_sentence(column.label or test.column), column.unit or ""
        names = [column.categories.get(x, plain(x)) for x in test.numbers]
        if test.sign in COMPARISONS:
            own = [each for each in tests if each.column == test.column]
            phrases[f"{label} {_range(own)} {unit}".strip()] = None
        elif test.sign == "=" and column.categories:
            phrases[category_phrase(label, names)] = None
        else:
            sign = "=" if test.sign == "=" else "other than"
            phrases[f"{label} {sign} {listed(names, 'or')} {unit}".strip()] = None
    return listed(phrases)


def _range(tests: Sequence[Condition]) -> str:
    """Word the values that pass all the comparisons among `tests`, as "30 to <60" or "≥60"."""
    lows = [(each.numbers[0], each.sign == ">") for each in tests if each.sign in (">", ">=")]
    highs = [(each.numbers[0], each.sign == "<=") for each in tests if each.sign in ("<", "<=")]
    (low, is_open), (high, is_closed) = max(lows or [(0.0, False)]), min(highs or [(0.0, False)])
    if not highs:
        return f"{'>' if is_open else '≥'}{plain(low)}"
    if not lows:
        return f"{'≤' if is_closed else '<'}{plain(high)}"
    return f"{'>' if is_open else ''}{plain(low)} to {'' if is_closed else '<'}{plain(high)}"


def band_criteria(result: SimulatedPopulations, population: str, band: str) -> str:
    """Word what puts a subject in a band, within the range that its population covers."""
    given, settings = result.protocol.study.populations[population], result.run.settings
    groups = (plan.group for plan in result.groups)
    criteria = list(
        next(g.criteria for g in groups if (g.population, g.band) == (population, band))
    )
    tests = [Condition.read(each.upper()) for each in criteria]
    columns = dict(settings.columns)
    for name in dict.fromkeys(test.column for test in tests if test.sign in COMPARISONS):
        low, high, unit = limits_of(result.run, given, name)
        included = (Condition.read(each.upper()) for each in given.include)
        criteria += [str(t) for t in included if t.column == name and t.sign in COMPARISONS]
        ends = {">=": low, "<": high}
        criteria += [f"{name}{sign}{end!r}" for sign, end in ends.items() if math.isfinite(end)]
        columns[name] = settings.column(name).model_copy(update={"unit": unit or None})
    return criteria_phrase(settings.model_copy(update={"columns": columns}), criteria)


def groups_phrase(result: SimulatedPopulations, groups: Iterable[Sequence[str]]) -> str:
    """Name groups, each a population and a band, within a sentence.

    Two bands read "subjects with mild or moderate renal impairment", or "children with body weight
    <20 kg or 20 to <40 kg". Names that tell nothing of their grammar are quoted.
    """
    phrases = (_phrase(result, population, band) for population, band in groups)
    return listed(
        f"{before}{listed((own for _, own, _ in alike), 'or')}{after}"
        for (before, after), alike in groupby(phrases, key=lambda each: (each[0], each[2]))
    )


def _phrase(result: SimulatedPopulations, population: str, band: str) -> Phrase:
    name = uncapitalised(population)
    people = name if are_people(name) else f"subjects with {name}" if is_condition(name) else ""
    if not band:
        return (people or f"the group “{population}”"), "", ""
    if is_grade(band) and is_condition(name):
        return "subjects with ", uncapitalised(band), f" {name}"
    given = result.protocol.study.populations[population].bands
    if band in given:
        if are_people(band) and are_people(name):
            return "", uncapitalised(band), ""
        return "the group ", f"“{band}”", f" of {people or f'“{population}”'}"
    column = next(iter(given)).upper()
    label = in_sentence(result.run.settings.column(column).label or column)
    values = band_criteria(result, population, band).removeprefix(f"{label} ")
    joint = "and" if " with " in people else "with"
    return f"{people or f'the group “{population}”'} {joint} {label} ", values, ""
