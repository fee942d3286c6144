"""Each subject's exposure at their EBEs, summarised by dose and by subgroup."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd

from pkvpc.display import Result
from pkvpc.errors import DataError
from pkvpc.evaluation.ebe import checked_ebes
from pkvpc.evaluation.groups import MAX_GROUPS, MISSING, known_columns, levels
from pkvpc.formatting import plain, rounded, with_unit
from pkvpc.run.endpoints import Endpoint
from pkvpc.run.roles.columns import baseline, column_entry, column_roles, is_categorical
from pkvpc.run.run import Run, RunLike, as_run
from pkvpc.simulation.exposure import regimen
from pkvpc.simulation.exposure.courses import Courses
from pkvpc.simulation.exposure.items import short_name
from pkvpc.simulation.exposure.profiles import DenseProfiles, measures
from pkvpc.simulation.exposure.setup import ExposureSetup, set_up
from pkvpc.simulation.extrapolation import Extrapolation, extrapolation
from pkvpc.stats.nca import geometric

MAX_REGIMENS = 24
MAX_SUBGROUPS = 8
ALL = "All subjects"
_SPREAD = {"min": 0, "p5": 0.05, "p25": 0.25, "median": 0.5, "p75": 0.75, "p95": 0.95, "max": 1}
_TIMES = 100
_FEWEST_IN_RANGE, _FEWEST_AT_DOSE = 10, 3
_RARE = 0.05  # a schedule that a smaller fraction of subjects had may be left out


@dataclass(frozen=True, eq=False)
class Exposures(Result):
    """Individual exposures and their summaries, as returned by `pkvpc.exposures`.

    Attributes
    ----------
    own
        Each subject's `auc`, `cmax`, `tmax`, `ctrough` and `half_life` at their usual dose, with
        NaN where there is none.
    common
        The same metrics under one `regimen`, for all subjects who were dosed by its route.
    by_dose, by_subgroup
        Summaries of `own` and of `common`. Each has one row per `group`, `level` and `measure`,
        with `n`, `geometric_mean`, `cv` (in percent), `min`, `max` and percentiles.
    notes
        Sentences on the assumptions.
    mark
        The words on the engine check that follow "computed by pkvpc" in a caption.
    extrapolation
        How the common `regimen` lies beyond the observed doses. It is false if it does not.
    """

    own: pd.DataFrame
    common: pd.DataFrame
    by_dose: pd.DataFrame
    by_subgroup: pd.DataFrame
    endpoint: Endpoint
    regimen: str
    #: The display name and the unit of each metric.
    measures: dict[str, tuple[str, str]]
    #: A short label for each covariate, by its full label.
    short: dict[str, str]
    #: Where the ETAs came from, as words that follow "the ETAs were".
    origin: str
    notes: tuple[str, ...]
    mark: str
    extrapolation: Extrapolation
    #: What to print for the AUC of `own` and of `common`: its name with its interval.
    own_auc_label: str
    common_auc_label: str

    def labelled(self, auc_label: str) -> dict[str, tuple[str, str]]:
        """The `measures`, with one of the two labels of the AUC as its name."""
        return self.measures | {"auc": (auc_label, self.measures["auc"][1])}


def exposures(run: RunLike, **options: object) -> Exposures:
    """Compute each subject's AUC, Cmax, Tmax, trough and half-life from a profile at their EBEs.

    `options` override the ``dosing`` settings of the same names, such as ``amount``, ``interval``,
    ``doses``, ``subgroups`` and ``cuts``.
    """
    run = as_run(run)
    setup = set_up(run, options)
    dosed = setup.dosed

    def measure(courses: Courses, subjects: pd.Index) -> pd.DataFrame:
        profiles = individual_profiles(setup, courses, subjects)
        found = profiles.exposures([setup.values], n=_TIMES)
        found["half_life"] = profiles.half_lives(setup.values, found["cmax"].to_numpy())
        return courses.items.filter(["ID"]).join(found).set_axis(subjects)

    held = {name: setup.options.reference[name] for name in setup.items.held}
    clocks = {name: x for name, x in held.items() if column_roles(run)[name].kind == "time"}
    courses = replace(dosed.usual_courses, items=dosed.usual_courses.items.assign(**clocks))
    plans = courses.plans.set_index("subject")[["amount", "interval", "n_doses"]]
    is_peer = plans.index.isin(dosed.same_route.index)
    items = courses.items.loc[is_peer].drop(columns=list(setup.items.of_dose)).assign(**held)
    both = measure(courses + dosed.common_for(items), plans.index.append(plans.index[is_peer]))
    own, common = plans.join(both.iloc[: len(plans)]), both.iloc[len(plans) :]
    if own["auc"].isna().all() or common["auc"].isna().all():
        raise DataError(
            f"No subject's profile of {dosed.endpoint.title} is a positive number throughout.",
            remedy="Check `dosing.endpoint`.",
        )
    names = measures(run, dosed.endpoint, pd.concat([plans, dosed.common.plans])["n_doses"])
    notes = setup.notes
    if of_occasions(run):
        notes.append("Interoccasion random effects were set to zero.")
    notes += [f"{name} was held at {plain(value)}." for name, value in held.items()]
    return Exposures(
        own,
        common,
        _summarise(own[list(names)], _dose_groups(setup, courses)),
        _summarise(common[list(names)], _subgroups(setup, common.index)),
        dosed.endpoint,
        setup.regimen,
        names,
        {run.settings.column_label(n): _short_label(run, n) for n in run.data_items},
        checked_ebes(run).origin,
        tuple(notes),
        setup.mark,
        setup.regimen_extrapolation(items) | extrapolation(run, held),
        regimen.auc_label(run, plans),
        regimen.auc_label(run, dosed.common.plans),
    )


def of_occasions(run: Run) -> list[int]:
    """Return the positions of the ETAs that vary between occasions."""
    return [p.index[0] - 1 for p in run.model.parameters if p.panel == "between-occasion"]


def individual_profiles(
    setup: ExposureSetup, courses: Courses, subjects: pd.Index
) -> DenseProfiles:
    """Give each course the EBEs of its subject, with the effects of occasions at 0."""
    individual = checked_ebes(setup.run)
    etas = individual.etas * ~np.isin(np.arange(individual.etas.shape[1]), of_occasions(setup.run))
    mixture = np.ones(len(etas), dtype=int) if individual.mixture is None else individual.mixture
    return DenseProfiles(
        setup.engine, setup.dosed.endpoint, courses, etas[subjects - 1], mixture[subjects - 1]
    )


def _short_label(run: Run, name: str) -> str:
    return with_unit(short_name(run, name), run.settings.column(name).unit)


def _summarise(values: pd.DataFrame, groups: Iterator[tuple[str, str, pd.Index]]) -> pd.DataFrame:
    """Tabulate the geometric mean, CV% and percentiles of each metric in each group."""
    rows, numbers = [], values.to_numpy()
    for group, level, subjects in groups:
        for name, column in zip(values, numbers[values.index.isin(subjects)].T, strict=True):
            if len(known := column[~np.isnan(column)]):
                spread = np.quantile(known, list(_SPREAD.values()))
                rows.append([group, level, name, len(known), *geometric(known), *spread])
    columns = ["group", "level", "measure", "n", "geometric_mean", "cv", *_SPREAD]
    return pd.DataFrame(rows, columns=columns)


def _dose_groups(setup: ExposureSetup, courses: Courses) -> Iterator[tuple[str, str, pd.Index]]:
    """Yield the title, dose label and subjects of each dose group.

    Subjects are grouped by route and schedule, and then by amount or by range of amounts.
    """
    run, plans = setup.run, courses.plans
    keys = ["route", "n_doses", "interval"]
    schedules = sorted(plans.groupby(keys), key=lambda pair: -len(pair[1]))[:MAX_GROUPS]
    fewest = min(_FEWEST_AT_DOSE, _RARE * len(plans), len(schedules[0][1]))
    schedules = [pair for pair in schedules if len(pair[1]) >= fewest]
    is_few = sum(rows["amount"].nunique() for _, rows in schedules) <= MAX_REGIMENS
    for _, rows in sorted(schedules, key=lambda pair: (pair[0][1] != 1, pair[0])):
        first = rows.iloc[0]
        schedule = regimen.schedule_in_words(run, first["interval"], int(first["n_doses"]))
        route = regimen.route_in_words(run, courses.doses.loc[[rows.index[0]]], duration=False)
        title = f"Dosed {route} {schedule}" if plans["route"].nunique() > 1 else f"Dosed {schedule}"
        amounts = rows["amount"]
        is_shared = is_few and len(rows) >= _FEWEST_AT_DOSE * amounts.nunique()
        if not (is_shared or amounts.nunique() <= 3):
            amounts = pd.Series(np.searchsorted(_cuts(amounts), amounts, "right"), rows.index)
        for _, part in rows.groupby(amounts):
            low, high = part["amount"].agg(["min", "max"])
            start = f"{plain(rounded(low, 4))} to " if high > low else ""
            yield title, start + regimen.amount_in_words(run, high), pd.Index(part["subject"])


def _subgroups(setup: ExposureSetup, subjects: pd.Index) -> Iterator[tuple[str, str, pd.Index]]:
    """Yield the covariate label, level and subjects of each subgroup, starting with everyone."""
    run, options = setup.run, setup.options
    known_columns(run, tuple(options.cuts), setting="dosing.cuts")
    in_model = [name for name in setup.items.covariates if column_roles(run)[name].has_baseline]
    described = [name.upper() for name in run.settings.covariates or in_model]
    differing = [
        name
        for name in described
        if name in run.records and baseline(run, name)[subjects].nunique() > 1
    ]
    usual = dict.fromkeys([*differing[:MAX_SUBGROUPS], *options.cuts])
    names = usual if options.subgroups is None else options.subgroups
    yield ALL, ALL, subjects
    for name in known_columns(run, tuple(names), setting="dosing.subgroups"):
        values = baseline(run, name)[subjects]
        if is_categorical(run, name) and name not in options.cuts:
            named = levels(values, column_entry(run, name))
            if named.nunique() > MAX_GROUPS and options.subgroups is None:
                continue
        else:
            named = _ranges(values, sorted(set(options.cuts.get(name) or _cuts(values))))
        for level, part in named.groupby(named, observed=True):
            yield run.settings.column_label(name), str(level), part.index


def _cuts(values: pd.Series) -> list[float]:
    """Return the rounded quartiles as cut points, or only the median if there are few values."""
    known = values.dropna()
    fractions = [0.25, 0.5, 0.75] if len(known) >= 4 * _FEWEST_IN_RANGE else [0.5]
    return sorted({rounded(cut) for cut in known.quantile(fractions).dropna()})


def _ranges(values: pd.Series, cuts: list[float]) -> pd.Series:
    """Label each value with the range between `cuts` that it falls in."""
    ends = [plain(float(cut)) for cut in cuts]
    names = [f"< {end}" for end in ends[:1]] + [f"{a} to < {b}" for a, b in pairwise(ends)]
    names += [f"≥ {end}" for end in ends[-1:]]
    codes = np.where(values.isna(), len(names), np.searchsorted(cuts, values, side="right"))
    return pd.Series(pd.Categorical.from_codes(codes, pd.Index([*names, MISSING])), values.index)
