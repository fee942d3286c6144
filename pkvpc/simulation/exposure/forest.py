"""Covariate effects as ratios to a reference subject, with the uncertainty of the parameters."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_

import numpy as np
import pandas as pd

from pkvpc.display import Result
from pkvpc.engine.parameter_sets import solve_each
from pkvpc.engine.state import SolverKind
from pkvpc.engine.values import ParameterValues
from pkvpc.errors import REFUSALS, DataError, PkvpcError
from pkvpc.evaluation.labels import variable_labels
from pkvpc.evaluation.parameters import parameters
from pkvpc.formatting import in_sentence, listed
from pkvpc.model.individual_parameters import individual_parameters
from pkvpc.run.regimens import given_doses
from pkvpc.run.run import RunLike, as_run
from pkvpc.settings.dosing import DosingOptions
from pkvpc.simulation.exposure.items import typical_record
from pkvpc.simulation.exposure.profiles import measures
from pkvpc.simulation.exposure.reference_subject import ForestSubjects, as_phrase, forest_subjects
from pkvpc.simulation.exposure.regimen import DosedSubjects, auc_label, why_not_steady
from pkvpc.simulation.exposure.setup import ExposureSetup, set_up
from pkvpc.simulation.extrapolation import Extrapolation, extrapolation
from pkvpc.simulation.uncertainty import ParameterDraws, parameter_draws
from pkvpc.stats.bins import Floats

MOST_LOST = 0.05  # no interval is given if a larger fraction of the draws fails
_DRAWS, _DRAWS_OF_EQUATIONS = 1000, 300
_TIMES = 50
# Ratios within this of 1 show no effect. Exposures carry the error of the solver and the grid.
_SAME = {"parameter": 1e-9, "exposure": 1e-4}
_NAME_THEM = "Name the variables of the code to plot as `dosing.parameters`."
# For each kind, name and unit, an array of shape (parameter sets, subjects).
_Quantities = dict[tuple[str, str, str], Floats]


@dataclass(frozen=True, eq=False)
class Forest(Result):
    """The data of the forest plots, as returned by `pkvpc.forest`.

    Attributes
    ----------
    table
        One row per `quantity` and covariate value. `kind` is ``parameter`` or ``exposure``, and
        `reference` is the quantity in the reference subject. The ratio to that is `estimate` at the
        final estimates, and has a `median`, `lower` and `upper` over the draws. `lost` counts the
        draws that gave no positive ratio, and `fixed` marks a ratio that is the same in all.
        `extrapolated` marks a row whose subject, reference or regimen lies beyond the data.
    reference, subject
        The reference subject's covariates, as numbers and in words.
    draws, why_no_draws
        The parameter draws behind the intervals, or else the reason that there are none.
    exposure, why_no_exposure
        The endpoint and the regimen in words, or else the reason that there are no exposures.
    notes
        Sentences on the assumptions and on anything that was left out.
    mark
        The words on the engine check that follow "computed by pkvpc" in a caption.
    labels
        What to print for the parameters whose label differs from their name in the code.
    extrapolations
        For each row of `table`, what lies beyond the observed covariates and doses.
    auc_label
        What to print for the exposure ``AUC``: its name with its interval, such as ``AUC0–8 h``.
    """

    table: pd.DataFrame
    reference: dict[str, float]
    subject: str
    draws: ParameterDraws | None
    why_no_draws: PkvpcError | None
    exposure: str | None
    why_no_exposure: PkvpcError | None
    notes: tuple[str, ...]
    options: DosingOptions
    mark: str
    labels: dict[str, str]
    extrapolations: tuple[Extrapolation, ...]
    auc_label: str

    def label(self, kind: str, quantity: str) -> str:
        """What to print for a `quantity` of `table`, which is of this `kind`."""
        if kind == "parameter":
            return self.labels.get(quantity, quantity)
        return self.auc_label if quantity == "AUC" else quantity

    def beyond_data(self, rows: pd.DataFrame) -> Extrapolation:
        """All that lies beyond the observed covariates and doses in some `rows` of `table`."""
        return reduce(or_, (self.extrapolations[n] for n in rows.index), Extrapolation())

    @property
    def has_draws(self) -> bool:
        return self.draws is not None


def forest(run: RunLike, **options: object) -> Forest:
    """Compute the effect of each covariate on the parameters and on exposure, one at a time.

    Each effect is a ratio to a reference subject, with a confidence interval from the uncertainty
    of the parameters. `options` override the ``dosing`` settings of the same names, such as
    ``reference={"WT": 70}``, ``values``, ``amount``, ``interval`` and ``limits``.
    """
    run = as_run(run)
    setup = set_up(run, options)
    try:
        dosed, why_no_exposure = setup.dosed, None
    except REFUSALS as error:
        dosed, why_no_exposure = None, error
    everyone = pd.Index(run.records["subject"].unique())
    found = forest_subjects(setup, everyone if dosed is None else dosed.same_route.index)
    if found.rows.empty:
        raise _no_covariate()
    try:
        draws, why_no_draws = _draws(setup), None
    except REFUSALS as error:
        draws, why_no_draws = None, error
    sets = [setup.values] if draws is None else [setup.values, *draws.sets]
    quantities = _parameters(setup, dosed, found, sets)
    if dosed is not None:
        quantities |= _exposures(setup, found, sets)
    table = _ratios(quantities, found, setup.options.ci)
    undefined = table[table["estimate"].isna()]
    table = _with_effects(table.dropna(subset="estimate"))
    varied, shown = list(found.rows["item"].unique()), {*table["item"], *undefined["item"]}
    varied = [name for name in varied if name in shown or name not in setup.items.incidental]
    if not varied:
        raise _no_covariate()
    if table.empty:
        raise DataError(
            f"The effects of {listed(varied)} could not be expressed as positive ratios of the "
            f"model's parameters ({', '.join(name for _, name, _ in quantities) or 'none'}).",
            remedy=_NAME_THEM,
        )
    idle = [name for name in varied if name not in shown]
    reference = {name: float(found.subjects.at[0, name]) for name in varied}
    notes = []
    if len(undefined):
        notes.append(
            f"Left out, as no positive number: ratios of {listed(undefined['quantity'].unique())} "
            f"for {listed(undefined['item'].unique())}."
        )
    if reference.keys() & found.left_out:
        notes.append(f"Only the commonest categories of {listed(found.left_out)} are shown.")
    if idle:
        notes.append(f"Read by the code, but with no effect on what is shown: {listed(idle)}.")
    if why_not_steady(setup.engine) or setup.items.clocks:
        notes.append(
            "The parameters are those at the start of treatment, and may change with time."
        )
    if dosed is not None:
        notes += setup.notes
    if setup.engine.n_subpopulations > 1:
        notes.append(f"The subjects are of subpopulation {setup.options.subpopulation}.")
    beyond = _extrapolations(setup, found, table, varied)
    return Forest(
        table.assign(extrapolated=list(map(bool, beyond))).reset_index(drop=True),
        reference,
        listed(as_phrase(run, name, value) for name, value in reference.items()),
        draws,
        why_no_draws,
        None if dosed is None else f"{in_sentence(dosed.endpoint.title)} with {setup.regimen}",
        why_no_exposure,
        tuple(notes),
        setup.options,
        setup.mark,
        variable_labels(run),
        beyond,
        "" if dosed is None else auc_label(run, dosed.common.plans),
    )


def _extrapolations(
    setup: ExposureSetup, found: ForestSubjects, table: pd.DataFrame, varied: Sequence[str]
) -> tuple[Extrapolation, ...]:
    """Compare the two subjects of each row, and for an exposure their doses, with the data."""

    def beyond(number: int, kind: str) -> Extrapolation:
        subject = found.subjects.iloc[[number]]
        own = extrapolation(setup.run, dict(subject[varied].items()))
        return own | setup.regimen_extrapolation(subject) if kind == "exposure" else own

    by_row = {}
    for kind in table["kind"].unique():
        reference = beyond(0, kind)
        for number, label in enumerate(found.rows["label"], start=1):
            by_row[kind, label] = beyond(number, kind) | reference
    return tuple(by_row[key] for key in zip(table["kind"], table["label"], strict=True))


def _no_covariate() -> DataError:
    return DataError(
        "The model included no covariate that differed between subjects.",
        remedy="A forest plot needs one.",
    )


def _draws(setup: ExposureSetup) -> ParameterDraws:
    run, options = setup.run, setup.options
    n = options.draws or (
        _DRAWS_OF_EQUATIONS if setup.engine.program.method == SolverKind.ODE else _DRAWS
    )
    return parameter_draws(run, n=n, seed=run.settings.simulation.seed, source=options.uncertainty)


def _parameters(
    setup: ExposureSetup,
    dosed: DosedSubjects | None,
    found: ForestSubjects,
    sets: Sequence[ParameterValues],
) -> _Quantities:
    """Evaluate the model's parameters for each parameter set and subject of the plot.

    Variables of ``$PK`` are read on a dose record, and the others on an observation.
    """
    run, engine, n = setup.run, setup.engine, len(found.subjects)
    names = [name for name in individual_parameters(run.model) if name in engine.variables]
    if setup.options.parameters is not None:
        names = list(dict.fromkeys(name.upper() for name in setup.options.parameters))
    records = _dose_and_sample(setup, dosed, found.subjects[:1])
    size = len(records)
    records = records.loc[np.tile(records.index, n)].reset_index(drop=True)
    records[found.subjects.columns] = found.subjects.to_numpy().repeat(size, axis=0)
    records["subject"] = np.arange(1, n + 1).repeat(size)
    values = solve_each(
        engine.with_records(records),
        sets,
        names,
        rows=np.arange(len(records)),
        mixture=setup.options.subpopulation,
    ).reshape(len(sets), len(names), n, size)
    table, terms = parameters(run), run.model.graph.variables
    units = table[table.index.str.startswith("THETA")].set_index("label")["unit"].dropna().to_dict()
    units |= {name: units[label] for name, label in variable_labels(run).items() if label in units}
    # A unit per kg or m² is that of the THETA, and not that of the subject's parameter.
    units = {name: unit for name, unit in units.items() if not re.search("(?i)kg|m\\^?[2²]", unit)}
    return {
        ("parameter", name, units.get(name, "")): values[:, i, :, -(terms[name].record != "PK")]
        for i, name in enumerate(names)
    }


def _dose_and_sample(
    setup: ExposureSetup, dosed: DosedSubjects | None, reference: pd.DataFrame
) -> pd.DataFrame:
    """Return a dose, if the model takes any, and an observation at the same time.

    These are the fewest records on which the engine evaluates all of the code.
    """
    run = setup.run
    if dosed is not None:
        return dosed.common_for(reference).once().records(np.zeros((1, 1)))
    records = run.dataset.records
    observed = records[records["MDV"] == 0].drop_duplicates("subject")
    sample = typical_record(run, observed, "TIME").to_frame().T
    if not run.model.structure.compartments:
        return sample
    try:
        doses = given_doses(records)
    except REFUSALS:
        return sample
    first = typical_record(run, doses.drop_duplicates("subject"), "AMT", "RATE", "TIME")
    dose = first.to_frame().T.assign(ADDL=0, SS=0, II=0)
    sample = sample.assign(**first.filter(["TIME", "ID", *setup.items.of_dose]))
    return pd.concat([dose, sample], ignore_index=True).fillna(0)


def _exposures(
    setup: ExposureSetup, found: ForestSubjects, sets: Sequence[ParameterValues]
) -> _Quantities:
    """Compute AUC, Cmax and trough for each parameter set and subject of the plot."""
    dosed = setup.dosed
    profiles = setup.typical(dosed.endpoint, dosed.common_for(found.subjects))
    values = profiles.exposures(sets, n=_TIMES)
    named = measures(setup.run, dosed.endpoint, dosed.common.plans["n_doses"])
    return {
        ("exposure", *named[name]): values[name].to_numpy().reshape(len(sets), -1)
        for name in ("auc", "cmax", "ctrough")
    }


def _ratios(quantities: _Quantities, found: ForestSubjects, ci: float) -> pd.DataFrame:
    """Divide each subject's values by the reference subject's, and summarise over the draws.

    The first parameter set is the final estimates. `ci` is the interval's width in percent.
    """
    if not quantities:
        raise DataError("No parameters were identified in the model code.", remedy=_NAME_THEM)
    values = np.stack(list(quantities.values()), axis=1)
    names = pd.DataFrame(list(quantities), columns=["kind", "quantity", "unit"])
    table = names.assign(reference=values[0, :, 0]).merge(found.rows, how="cross")
    reference, others = values[..., :1], values[..., 1:]
    is_same = (others == reference) & (names[["kind"]].to_numpy() == "parameter")  # even if 0
    with np.errstate(all="ignore"):
        ratios = np.where(is_same, 1, others / reference).reshape(len(values), -1)
    ratios[~((ratios > 0) & np.isfinite(ratios))] = np.nan
    drawn, spread = ratios[1:], np.full((3, len(table)), np.nan)
    lost = np.isnan(drawn).sum(axis=0)
    if len(drawn) and (is_known := lost <= MOST_LOST * len(drawn)).any():
        spread[:, is_known] = np.nanpercentile(
            drawn[:, is_known], [50, 50 - ci / 2, 50 + ci / 2], 0
        )
    median, lower, upper = spread
    fixed = upper / lower < 1 + table["kind"].map(_SAME)
    return table.assign(
        estimate=ratios[0], median=median, lower=lower, upper=upper, fixed=fixed, lost=lost
    )


def _with_effects(table: pd.DataFrame) -> pd.DataFrame:
    """Keep a covariate's rows for the parameters it changes, and all exposures if any changes."""
    ends = table[["estimate", "lower", "upper"]]
    moves = (ends - 1).abs().max(axis="columns") > table["kind"].map(_SAME)
    scope = table["quantity"].where(table["kind"] == "parameter", "")
    return table[moves.groupby([table["item"], scope]).transform("any")]
