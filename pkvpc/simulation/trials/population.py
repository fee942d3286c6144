"""The virtual subjects of a trial: their covariates, eligibility and randomisation."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from pkvpc.errors import REFUSALS
from pkvpc.formatting import counted, in_sentence, listed
from pkvpc.nonmem.tables import TableSource, finite_numbers, read_rows
from pkvpc.run.roles.columns import filled_values, is_categorical
from pkvpc.run.roles.names import MEASUREMENT
from pkvpc.run.run import Run
from pkvpc.settings.conditions import COMPARISONS, Condition
from pkvpc.settings.trial import Distribution, Trial
from pkvpc.simulation.trials.children import Children, children
from pkvpc.simulation.trials.protocol import StudyProtocol
from pkvpc.stats.bins import Floats
from pkvpc.stats.copula import Copula, fit_copula

People = dict[str, Floats]
MAX_BYTES = 250_000_000  # of a file of subjects
_BATCH = 4096  # fixed, so that the first subjects do not depend on how many are asked for
_TRIED, _FEWEST_ELIGIBLE = 50_000, 0.001
_SURPLUS, _MOST_DRAWN = 16, 40_000  # of the subjects from whom a balanced sample is taken
_STATE = "State the covariates under `population.covariates`."


@dataclass(frozen=True, eq=False)
class CovariatePool:
    """The population from which the covariates of virtual subjects are drawn.

    Attributes
    ----------
    names
        The covariates that are taken from real subjects.
    sample
        The real subjects' values, of shape (subjects, names), whose rows are resampled.
    copula
        A Gaussian copula fitted to `sample`, which is drawn from instead if it is given.
    stated
        The other covariates, each with the distribution that the file states.
    include
        The inclusion criteria.
    children
        The growth reference that gives age, sex and size, in place of real subjects.
    """

    names: tuple[str, ...]
    sample: Floats
    copula: Copula | None
    stated: Mapping[str, Distribution]
    include: tuple[Condition, ...]
    children: Children | None = None

    def draw(self, n: int, random: np.random.Generator) -> People:
        """Draw the covariates of `n` subjects who meet the inclusion criteria."""
        batches, found = [], 0
        while found < n:
            people = self.candidates(_BATCH, random)
            eligible = np.all([np.ones(_BATCH), *(meets(people, c) for c in self.include)], axis=0)
            batches.append({name: values[eligible] for name, values in people.items()})
            found += eligible.sum()
        return {name: np.concatenate([each[name] for each in batches])[:n] for name in batches[0]}

    def balanced(self, n: int, random: np.random.Generator) -> People:
        """Draw `n` eligible subjects who represent the population more evenly than `draw`'s.

        Many more are drawn, and halved again and again by each covariate in turn. The subjects are
        taken at even steps through those strata, which removes most of the sampling error.
        """
        many = self.draw(size := max(min(_SURPLUS * n, _MOST_DRAWN), n), random)
        varying = [values for _, values in sorted(many.items()) if np.ptp(values)]
        stratum, place = np.zeros(size, dtype=int), np.arange(size)
        for level in range(int(np.log2(n)) if varying else 0):
            stratum[np.lexsort((varying[level % len(varying)], stratum))] = (
                place << level + 1
            ) // size
        chosen = stratum.argsort(kind="stable")[np.arange(n) * size // n]
        return {name: values[chosen] for name, values in many.items()}

    def candidates(self, n: int, random: np.random.Generator) -> People:
        """Draw the covariates of `n` subjects without applying the inclusion criteria."""
        people: People = self.children.draw(n, random) if self.children else {}
        if self.names:
            rows = self.copula.draw(n, random) if self.copula else random.choice(self.sample, n)
            people = dict(zip(self.names, rows.T, strict=True))
        for name, each in sorted(self.stated.items(), key=lambda item: _turn(item[1])):
            people[name] = _drawn(each, n, random, people)
            for size, standard in each.per.items():
                people[name] = people[name] * people[size] / standard
        return people


def meets(people: People, test: Condition) -> np.ndarray:
    """Mark the subjects who meet one inclusion criterion."""
    if test.sign in COMPARISONS:
        return COMPARISONS[test.sign](people[test.column], test.numbers[0])
    return np.isin(people[test.column], test.numbers, invert=test.sign != "=")


def randomise(trial: Trial, people: People, n: int, random: np.random.Generator) -> np.ndarray:
    """Assign an arm number to each subject of `n` consecutive trials.

    Randomisation is simple or in permuted blocks. With stratification, the blocks are filled in the
    order of the stratifying covariate.
    """
    size, ratio = trial.design.subjects, [trial.design.ratio.get(arm, 1) for arm in trial.arms]
    block = np.repeat(np.arange(len(ratio)), ratio)
    if trial.design.randomisation == "simple":
        return block[(random.random(n * size) * len(block)).astype(int)]
    shuffled = random.random((n, -(-size // len(block)), len(block))).argsort(axis=-1)
    arms = block[shuffled].reshape(n, -1)[:, :size]
    if name := trial.design.stratify:
        ranks = people[name].reshape(n, size).argsort(axis=1, kind="stable").argsort(axis=1)
        arms = np.take_along_axis(arms, ranks, axis=1)
    return arms.ravel()


def _turn(each: Distribution) -> int:
    """The order in which stated covariates are drawn, since the later ones use the earlier."""
    return 2 if each.per else 1 if each.mosteller else 0


def _drawn(each: Distribution, n: int, random: np.random.Generator, people: People) -> Floats:
    """Draw `n` values of one covariate. Mosteller's BSA is computed from those of `people`."""
    if each.normal:
        return random.normal(each.normal[0], each.normal[1], n)
    if each.lognormal:
        median, cv = each.lognormal
        return median * random.lognormal(0, np.sqrt(np.log1p((cv / 100) ** 2)), n)
    if each.uniform:
        return random.uniform(each.uniform[0], each.uniform[1], n)
    if each.levels:
        fractions = np.array(list(each.levels.values()))
        return random.choice(list(each.levels), n, p=fractions / fractions.sum())
    if each.mosteller:
        with np.errstate(invalid="ignore"):
            return np.sqrt(people[each.mosteller[0]] * people[each.mosteller[1]] / 3600)
    return np.full(n, each.value)


def population(
    run: Run, protocol: StudyProtocol[Trial], covariates: tuple[str, ...]
) -> tuple[CovariatePool, str]:
    """Check the file's ``population`` and build the pool of subjects from it.

    `covariates` are those that the model needs. The second result says in words where their values
    come from.
    """
    trial, settings = protocol.study, protocol.study.population
    include = tuple(Condition.read(text.upper()) for text in settings.include)
    used = dict.fromkeys(covariates, "population.covariates")
    for name, regimen in trial.regimens.items():
        used |= {part.per: f"regimens.{name}.per" for part in regimen.parts if part.per}
    used |= {test.column: "population.include" for test in include}
    used |= {trial.design.stratify: "design.stratify"} if trial.design.stratify else {}
    for name, stated in settings.covariates.items():
        sizes = (*(stated.mosteller or ()), *stated.per)
        used |= dict.fromkeys(sizes, key := f"population.covariates.{name}")
        for size in settings.covariates.keys() & sizes:
            if _turn(settings.covariates[size]) >= _turn(stated):
                cause = f"needs {size}, which is itself worked out from others"
                raise protocol.error(key, cause, f"State {size} directly.")
    grown = settings.growth.columns if settings.growth else []
    used |= dict.fromkeys(grown, "population.growth")
    fixed = {*trial.items, *(name for regimen in trial.regimens.values() for name in regimen.set)}
    if overridden := [name for name in used if name in fixed]:
        name = overridden[0]
        remedy = "State it under `population.covariates` alone, with a file for each population."
        raise protocol.error(used[name], f"needs {name}, which `items` or `set` overrides", remedy)
    for name, stated in settings.covariates.items():
        protocol.require_known("population.covariates", name, {*run.data_items, *used}, "data item")
        _check(protocol, f"population.covariates.{name}", stated)
    if with_words := [test for test in include if len(test.numbers) < len(test.values)]:
        remedy = "Give categories as their codes."
        raise protocol.error("population.include", f"has {with_words[0]}", remedy)

    names = [name for name in used if name not in settings.given]
    if young := children(run, protocol, _from_run(run, grown) if grown else pd.DataFrame()):
        _check_children(protocol, names, covariates)
        pool = CovariatePool((), np.empty((0, 0)), None, settings.covariates, include, young)
        _check_eligible(protocol, pool)
        return pool, young.description
    file = protocol.path(settings.file)
    subjects = _from_file(run, file, names) if file else _from_run(run, names)
    where = file.name if file else "the analysis data set"
    if absent := [name for name in names if name not in subjects]:
        name = absent[0]
        if name in covariates:
            cause = f"lacks {name}, which the model needs, and which is not in {where}"
            raise protocol.error(used[name], cause, "Give its value or its distribution.")
        known = [*subjects, *run.data_items, *settings.covariates]
        protocol.require_known(used[name], name, known, f"covariate of {where}")
        raise protocol.error(used[name], f"needs {name}, which is not in {where}", "State it.")
    # Sorted, so that the order of the subjects in the file does not change who is drawn.
    complete = subjects[names].dropna().sort_values(names)
    if names and complete.empty:
        raise protocol.error(
            "population", f"finds no subject in {where} with {listed(names)}", _STATE
        )
    sample, copula = complete.to_numpy(float), None
    if names and settings.method == "copula":
        discrete = [is_categorical(run, name, complete[name] if file else None) for name in names]
        copula = fit_copula(sample, np.array(discrete))
    pool = CovariatePool(tuple(names), sample, copula, settings.covariates, include)
    _check_eligible(protocol, pool)
    how = "drawn from a Gaussian copula fitted to" if copula else "resampled jointly from"
    what = listed(in_sentence(run.settings.column(name).label or name) for name in names)
    source = f"{counted(len(complete), 'subject')} in {where}"
    if not copula and (tests := [test for test in include if test.column in names]):
        real = dict(zip(names, sample.T, strict=True))
        n = int(np.all([meets(real, test) for test in tests], axis=0).sum())
        source = f"the {n:,} of {source} who met the inclusion criteria"
    origin = f"Baseline {what}, {how} {source}"
    if len(complete) < len(subjects):
        origin += f", excluding {len(subjects) - len(complete):,} with a missing value"
    return pool, origin if names else ""


def _check_children(
    protocol: StudyProtocol[Trial], lacking: list[str], covariates: tuple[str, ...]
) -> None:
    """Raise if children need a covariate that they lack, or have two sources for one."""
    settings, key = protocol.study.population, "population.covariates"
    if settings.file or settings.method == "copula":
        cause = "is a source of subjects, and so is `file` or `method`"
        raise protocol.error("population.growth", cause, "Keep one of them.")
    if twice := [name for name in settings.covariates if settings.given.count(name) > 1]:
        raise protocol.error(key, f"has {twice[0]}, which `growth` gives", "Keep one of the two.")
    if lacking:
        who = "the model" if set(lacking) <= set(covariates) else "the simulation"
        raise protocol.error(
            key,
            f"lacks {listed(lacking)}, which {who} needs, and `growth` does not give",
            "Children get no value from the run's subjects. Give a value or a distribution there, "
            "or name an age, a sex or a size under `growth`.",
        )


def _check(protocol: StudyProtocol, key: str, stated: Distribution) -> None:
    """Raise unless `stated` is exactly one distribution, with possible parameters."""
    if len(stated.model_dump(exclude_none=True, exclude={"per"})) != 1:
        remedy = "Give a number, or one of normal, lognormal, uniform, levels and mosteller."
        raise protocol.error(key, "is not one distribution", remedy)
    first, second = stated.normal or stated.lognormal or stated.uniform or (1, 1)
    is_wrong = second < first if stated.uniform else second < 0 or (stated.lognormal and first <= 0)
    if is_wrong or (stated.levels is not None and not sum(stated.levels.values())):
        raise protocol.error(key, "is not a possible distribution", "Check its numbers.")


def _from_run(run: Run, names: list[str]) -> pd.DataFrame:
    """Return the baseline covariates of the run's subjects, or nothing without a data set."""
    try:
        records = run.records
    except REFUSALS:
        return pd.DataFrame()
    values = {name: filled_values(run, name) for name in names if name in run.data_items}
    return pd.DataFrame(values, index=records.index).groupby(records["subject"]).first()


def _from_file(run: Run, path: Path, names: list[str]) -> pd.DataFrame:
    """Read each subject's first covariate values from a file with one or more rows per ID."""
    source = TableSource(path, keys=("ID", *names))
    source.require_small(MAX_BYTES)
    rows = read_rows(source)
    if "ID" not in rows:
        raise source.error("The header has no ID.", remedy="Start with a line such as ID,WT,AGE.")
    values = pd.DataFrame(index=rows.index)
    for name in rows.columns.intersection(names):
        given = finite_numbers(rows[name], source)
        values[name] = given.mask(given.isin(run.settings.column(name).missing_codes))
    is_numbered = rows["ID"].astype(str).str.contains(r"\d", na=False)
    is_odd = ~is_numbered & values.notna().any(axis=1)
    if is_numbered.any() and is_odd.any():
        line = rows.index[is_odd][0]
        remedy = "Give each row its subject's ID, and remove any row of totals."
        raise source.error("This row's ID is unlike the others.", remedy=remedy, line=line)
    return values.groupby(rows["ID"], sort=False).first()


def _check_eligible(protocol: StudyProtocol[Trial], pool: CovariatePool) -> None:
    """Raise if almost nobody is eligible, or if a drawn body measurement can be negative."""
    people = pool.candidates(_TRIED, np.random.default_rng(0))
    eligible = np.ones(_TRIED, dtype=bool)
    for test in pool.include:
        eligible &= meets(people, test)
        if eligible.mean() < _FEWEST_ELIGIBLE:
            who = "fewer than 1 in 1,000 meet" if eligible.any() else "nobody meets"
            remedy = "Loosen it, or state covariates that suit it."
            raise protocol.error("population.include", f"has criteria that {who}: {test}", remedy)
    for name in filter(MEASUREMENT.fullmatch, pool.stated):
        if pool.stated[name].value is None and not (people[name][eligible] >= 0).all():
            remedy = f"Add `{name} > 0` to `population.include`, or use `lognormal`."
            raise protocol.error(f"population.covariates.{name}", "can be negative", remedy)
    for name, regimen in protocol.study.regimens.items():
        for per in (part.per for part in regimen.parts if part.per):
            if not (people[per][eligible] > 0).all():
                remedy = f"Add `{per} > 0` to `population.include`."
                raise protocol.error(
                    f"regimens.{name}.per", f"is {per}, which can be 0 or less", remedy
                )
