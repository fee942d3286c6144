"""Divide a file's populations into groups: each band, with the doses that it is given or offered.

Each group becomes a scenario of one population, whose errors point at the keys of the file.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from pkvpc.formatting import counted, in_sentence, listed, plain
from pkvpc.run.run import Run
from pkvpc.settings.conditions import Condition
from pkvpc.settings.growth import YEARS, age_unit, in_years
from pkvpc.settings.populations import (
    MAX_REGIMENS,
    ComparedPopulation,
    GroupRegimen,
    Populations,
    amount_and_size,
)
from pkvpc.settings.trial import Population, Regimen, Scenarios
from pkvpc.simulation.trials.children import TERM
from pkvpc.simulation.trials.protocol import StudyProtocol, check_regimens

MAX_GROUPS = 60
Protocol = StudyProtocol[Populations]


@dataclass(frozen=True, eq=False)
class Group:
    """A population, or one of its bands, as scenarios of its own.

    Attributes
    ----------
    band
        The band's name, which is empty if the population has none.
    criteria
        What puts a subject in the band.
    regimens
        The regimens as the file gives them.
    arms
        For each of those, the numbers of its regimens in `protocol`: one, or one for each strength.
    """

    population: str
    band: str
    criteria: tuple[str, ...]
    regimens: Mapping[str, GroupRegimen]
    arms: Mapping[str, tuple[int, ...]]
    protocol: StudyProtocol[Scenarios]

    @property
    def name(self) -> str:
        return f"{self.population}, {self.band}" if self.band else self.population

    def dosing(self, arm: int) -> Regimen:
        """The complete regimen of one arm."""
        return list(self.protocol.study.regimens.values())[arm]

    def key(self, regimen: str) -> str:
        """The dotted key under which the file has a regimen."""
        return self.protocol.keys[f"regimens.{regimen}"]


def groups_of(run: Run, protocol: Protocol) -> list[Group]:
    """Return the file's groups in its order."""
    study = protocol.study
    if "population" in study.model_fields_set:
        remedy = "Describe each under `populations`, so that none takes another's covariates."
        raise protocol.error("population", "cannot be given with `populations`", remedy)
    bands = {name: _bands(run, protocol, name) for name in study.populations}
    if sum(map(len, bands.values())) > MAX_GROUPS:
        cause = f"has over {MAX_GROUPS} populations and bands"
        raise protocol.error("populations", cause, "Divide them among several files.")
    return [
        _group(protocol, name, each, number)
        for name, each in bands.items()
        for number in range(len(each))
    ]


def reference_of(protocol: Protocol, groups: list[Group]) -> tuple[Group, str]:
    """Return the reference group, and the name of its regimen."""
    study, given = protocol.study, protocol.study.reference
    protocol.require_known("reference", given.population, study.populations, "population")
    name = given.population or next(iter(study.populations))
    bands = {group.band: group for group in groups if group.population == name}
    protocol.require_known("reference.band", given.band, [*filter(None, bands)], f"band of {name}")
    if given.band is None and len(bands) > 1:
        remedy = f"Give it as `{{population: {name}, band: BAND}}`, from: {', '.join(bands)}."
        raise protocol.error("reference", f"does not say which band of {name} it is", remedy)
    group = bands[given.band or next(iter(bands))]
    protocol.require_known("reference.regimen", given.regimen, group.regimens, f"regimen of {name}")
    regimen = given.regimen or next(iter(group.regimens))
    if group.regimens[regimen].strengths:
        cause = f"is {regimen} in {group.name}, whose dose is still to be found"
        raise protocol.error("reference", cause, "Name a regimen with an `amount`.")
    return group, regimen


def _bands(run: Run, protocol: Protocol, name: str) -> dict[str, tuple[str, ...]]:
    """Return the criteria of each of a population's bands, or of one band without a name."""
    population, key = protocol.study.populations[name], f"populations.{name}.bands"
    if not population.bands:
        return {"": ()}
    (column, values), *others = population.bands.items()
    try:
        cuts = [float(value) for value in values]
    except ValueError:
        try:
            bands = population.bands.items()
            return {band: tuple(str(Condition.read(t)) for t in tests) for band, tests in bands}
        except ValueError:
            remedy = "Give cut points, as `{WT: [20, 40]}`, or names, as `{Severe: CRCL < 30}`."
            raise protocol.error(key, "has neither cut points nor criteria", remedy) from None
    if others:
        remedy = "For bands of two covariates, give each a name and its criteria."
        raise protocol.error(key, "has cut points and something else", remedy)
    if cuts != sorted(set(cuts)) or not np.isfinite(cuts).all():
        raise protocol.error(key, "has cut points that do not rise", "Put them in rising order.")
    return dict(_cut_bands(run, protocol, name, column.upper(), cuts))


def _cut_bands(
    run: Run, protocol: Protocol, name: str, column: str, cuts: list[float]
) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Yield the bands below, between and above cut points. Each includes its lower end."""
    lowest, highest, unit = limits_of(run, protocol.study.populations[name], column)
    if cuts[0] <= lowest or cuts[-1] >= highest:
        cause = f"has a cut point at or beyond the population's limits of {column}"
        remedy = "Give only the points between the bands."
        raise protocol.error(f"populations.{name}.bands", cause, remedy)
    label = "" if unit else f"{in_sentence(run.settings.column(column).label or column)} "
    label = label if unit in ("", "kg", *YEARS) else f"{column} "
    for low, high in pairwise([lowest, *cuts, highest]):
        start, end = (plain(float(f"{x:.6g}")) for x in (low, high))
        text = (
            f"<{end}" if np.isinf(low) else f"≥{start}" if np.isinf(high) else f"{start} to <{end}"
        )
        tests = {f"{column}>={low!r}": low in cuts, f"{column}<{high!r}": high in cuts}
        criteria = tuple(test.removesuffix(".0") for test, is_cut in tests.items() if is_cut)
        yield f"{label}{text} {unit}".strip(), criteria


def limits_of(run: Run, population: ComparedPopulation, column: str) -> tuple[float, float, str]:
    """Return the range to which a population confines a covariate, and the covariate's unit."""
    tests = [Condition.read(text.upper()) for text in population.include]
    lows, highs = (
        [test.numbers[0] for test in tests if test.column == column and test.sign == sign]
        for sign in (">=", "<")
    )
    unit, stated = run.settings.column(column).unit, population.covariates.get(column)
    if stated and stated.uniform and not stated.per:
        lows, highs = [*lows, stated.uniform[0]], [*highs, stated.uniform[1]]
    if growth := population.growth:
        ages = growth.age | growth.postmenstrual_age
        if column in ages and (unit := ages[column] or age_unit(unit or "")):
            before_birth = 0 if column in growth.age else TERM * YEARS["weeks"]
            low, high = (round((in_years(x) + before_birth) / YEARS[unit], 2) for x in growth.ages)
            lows, highs = [*lows, low], [*highs, high]
        elif column in growth.weight:
            unit = growth.weight[column] or unit or "kg"
    return max(lows, default=-np.inf), min(highs, default=np.inf), unit or ""


def _group(
    protocol: Protocol, name: str, bands: Mapping[str, tuple[str, ...]], number: int
) -> Group:
    """Build the group of one band, which is counted from 0."""
    study, key = protocol.study, f"populations.{name}"
    population, (band, criteria) = study.populations[name], list(bands.items())[number]
    if not (regimens := population.regimens or study.regimens):
        remedy = "Give them there, or for all populations as `regimens`."
        raise protocol.error(f"{key}.regimens", "is missing", remedy)
    home = f"{key}.regimens" if population.regimens else "regimens"
    keys = {"population": key, "regimens": home}
    if criteria:
        keys["population.include"] = f"{key}.bands" if not population.include else key
    complete, arms = dict[str, Regimen](), {}
    for label, regimen in regimens.items():
        _check_doses(protocol, f"{home}.{label}", regimen, name, list(bands))
        offered = dict(_regimens(study, label, regimen, number))
        arms[label] = tuple(range(len(complete), len(complete) + len(offered)))
        if complete.keys() & offered:
            raise protocol.error(home, "has a name that a strength takes", "Rename the regimen.")
        complete |= offered
        keys |= {f"regimens.{arm}": f"{home}.{label}" for arm in (label, *offered)}
    if len(complete) > MAX_REGIMENS:
        raise protocol.error(home, f"has over {MAX_REGIMENS} regimens and strengths", "Give fewer.")
    people = {field: getattr(population, field) for field in Population.model_fields}
    people["include"] = (*population.include, *criteria)
    values = {field: getattr(study, field) for field in Scenarios.model_fields}
    values |= {"population": Population.model_construct(**people), "regimens": complete}
    scenarios = StudyProtocol(Scenarios.model_construct(**values), protocol.source, keys=keys)
    check_regimens(scenarios)
    return Group(name, band, criteria, regimens, arms, scenarios)


def _check_doses(
    protocol: Protocol, key: str, regimen: GroupRegimen, population: str, bands: list[str]
) -> None:
    """Raise unless a regimen gives its dose in one way, and for every band."""
    ways = [way for way in ("amount", "amounts", "strengths") if way in regimen.model_fields_set]
    if len(ways) > 1:
        raise protocol.error(key, f"has both `{ways[0]}` and `{ways[1]}`", "Keep one of them.")
    if regimen.loadings and regimen.loading is not None:
        raise protocol.error(key, "has both `loading` and `loadings`", "Keep one of them.")
    if regimen.loading and len({amount_and_size(text)[1] for text in regimen.amounts}) > 1:
        remedy = "The bands' doses are of different kinds; give `loadings`, with one for each."
        raise protocol.error(f"{key}.loading", "cannot hold for every band", remedy)
    if (regimen.match or regimen.attain) and not regimen.strengths:
        raise protocol.error(f"{key}.strengths", "is missing", "Give the doses to choose from.")
    for field in ("amounts", "loadings"):
        if (n := len(getattr(regimen, field))) and n != len(bands):
            has = f"{counted(len(bands), 'band')}: {listed(bands)}" if bands[0] else "no bands"
            cause = f"has {counted(n, 'dose')}, but {population} has {has}"
            raise protocol.error(f"{key}.{field}", cause, "Give one for each band, in that order.")


def _regimens(
    study: Populations, name: str, regimen: GroupRegimen, band: int
) -> Iterator[tuple[str, Regimen]]:
    """Yield a regimen as one band takes it, with the file's schedule, once for each strength."""
    given = regimen.model_dump(exclude_unset=True, include=set(Regimen.model_fields))
    given = study.schedule.model_dump(exclude_unset=True) | given
    if regimen.doses == 1 and "doses" in regimen.model_fields_set:
        given["every"] = regimen.every  # a single dose has no interval
    if regimen.loadings:
        given["loading"] = regimen.loadings[band]
    if not (regimen.amounts or regimen.strengths):
        yield name, Regimen(**given)
        return
    doses = {f"{name} ({plain(x)})": (x, regimen.per) for x in regimen.strengths}
    if regimen.amounts:
        amount, per = amount_and_size(regimen.amounts[band])
        doses = {name: (amount, per or regimen.per)}
    for label, (amount, per) in doses.items():
        dose = {"amount": amount, "per": per}
        is_flat = not per and any(amount_and_size(text)[1] for text in regimen.amounts)
        caps = {"cap": regimen.cap, "loading_cap": regimen.loading_cap}
        dose |= {} if is_flat else caps
        also = [part if "amount" in part else dose | part for part in given.get("also", ())]
        yield label, Regimen(**given | dict.fromkeys(caps) | dose | {"also": also})
