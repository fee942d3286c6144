"""Covariate effects as ratios to a reference subject, with the uncertainty of the parameters."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pkvpc.engine.repeated import on_records, solve_each
from pkvpc.engine.state import Method
from pkvpc.engine.values import Values
from pkvpc.errors import DataError, PkvpcError, attempt
from pkvpc.evaluation.dosing.measures import measures
from pkvpc.evaluation.dosing.setup import Setup, set_up
from pkvpc.evaluation.dosing.usual import given_doses
from pkvpc.evaluation.dosing.variants import Variants, in_words, variants
from pkvpc.evaluation.parameters import parameters
from pkvpc.evaluation.uncertainty import Draws, parameter_draws
from pkvpc.formatting import listed
from pkvpc.model.quantities import individual_parameters
from pkvpc.run.run import Run
from pkvpc.settings.dosing import DosingOptions
from pkvpc.stats.bins import Floats

MOST_LOST = 0.05  # of the draws, for an interval to be given
_DRAWS, _DRAWS_OF_EQUATIONS = 1000, 300
_TIMES = 50
# Ratios this near are equal: of parameters, and of exposures, which a solver and a grid blur.
_SAME = {"parameter": 1e-9, "exposure": 1e-4}
_COLUMNS = ["kind", "quantity", "unit", "reference", "item", "value", "label", "unseen", "estimate"]


@dataclass(frozen=True, eq=False)
class Forest:
    """A row of `table` per `quantity` and covariate value, of the `kind` parameter or exposure.

    A row has the quantity's `reference` value and its ratio to that: the `estimate`, and the
    `median`, `lower` and `upper` of the `draws`, less those `lost`. A ratio that is `fixed` is the
    same in all. `reference` here has the reference subject's covariates, in `subject` as words.
    """

    table: pd.DataFrame
    reference: dict[str, float]
    subject: str
    draws: Draws | PkvpcError
    #: The endpoint and regimen of the exposures, or why there are none.
    exposure: str | PkvpcError
    notes: tuple[str, ...]
    options: DosingOptions
    mark: str

    @property
    def has_draws(self) -> bool:
        return isinstance(self.draws, Draws)

    def _repr_html_(self) -> str:
        shown = self.table[["quantity", "label", "estimate", "median", "lower", "upper"]]
        return shown.to_html(index=False, float_format="{:.3g}".format, na_rep="")


def forest(run: Run, **options: Any) -> Forest:
    """The effect of each covariate on the parameters and on exposure, one at a time.

    `options` are those of the ``dosing`` settings, such as ``reference={"WT": 70}``, ``values``,
    ``amount``, ``interval`` and ``limits``, and override them.
    """
    setup = set_up(run, options)
    dosed = attempt(lambda: setup.dosed)
    everyone = pd.Index(run.records["subject"].unique())
    found = variants(setup, everyone if isinstance(dosed, PkvpcError) else dosed.peers.index)
    if found.rows.empty:
        raise _no_effects()
    usual = _DRAWS_OF_EQUATIONS if setup.engine.program.method == Method.ODE else _DRAWS
    n, seed, source = (
        setup.options.draws or usual,
        run.settings.simulation.seed,
        setup.options.uncertainty,
    )
    draws = attempt(lambda: parameter_draws(run, n=n, seed=seed, source=source))
    sets = [setup.values, *([] if isinstance(draws, PkvpcError) else draws.sets)]
    quantities = _parameters(setup, found, sets)
    if not isinstance(dosed, PkvpcError):
        quantities |= _exposures(setup, found, sets)
    parts = [_ratios(key, values, found, setup.options.ci) for key, values in quantities.items()]
    table = pd.concat(parts or [pd.DataFrame(columns=_COLUMNS)], ignore_index=True)
    table = _with_effects(table)
    no_ratio = table.loc[table["estimate"].isna(), "quantity"].unique()
    if not table["estimate"].notna().any():
        raise _no_effects()
    reference = {name: float(found.subjects.at[0, name]) for name in table["item"].unique()}
    notes = [
        f"A ratio of {listed(no_ratio)} is left out where it is not a positive number."
        * bool(len(no_ratio)),
        f"Only the commonest categories of {listed(found.left_out)} are shown."
        * bool(reference.keys() & found.left_out),
        "" if isinstance(dosed, PkvpcError) else setup.no_steady_state,
        f"The subjects are of subpopulation {setup.options.subpopulation}."
        * (setup.engine.n_subpopulations > 1),
    ]
    return Forest(
        table.dropna(subset="estimate").reset_index(drop=True),
        reference,
        listed(in_words(run, name, value) for name, value in reference.items()),
        draws,
        dosed if isinstance(dosed, PkvpcError) else f"{dosed.endpoint.title} with {setup.regimen}",
        tuple(filter(None, notes)),
        setup.options,
        setup.mark,
    )


def _no_effects() -> DataError:
    return DataError(
        "No covariate that differs between subjects acts on a parameter of the model.",
        remedy="A forest plot needs one.",
    )


def _parameters(
    setup: Setup, found: Variants, sets: Sequence[Values]
) -> dict[tuple[str, str, str], Floats]:
    """As sets by subjects: those of ``$PK`` on a dose record, and others on an observation."""
    run, engine, n = setup.run, setup.engine, len(found.subjects)
    names = [name for name in individual_parameters(run.model) if name in engine.variables]
    if setup.options.parameters is not None:
        names = list(dict.fromkeys(name.upper() for name in setup.options.parameters))
    records = _moment(setup)
    size = len(records)
    records = records.loc[np.tile(records.index, n)].reset_index(drop=True)
    records[found.subjects.columns] = found.subjects.to_numpy().repeat(size, axis=0)
    records["subject"] = np.arange(1, n + 1).repeat(size)
    values = solve_each(
        on_records(engine, records),
        sets,
        names,
        rows=np.arange(len(records)),
        mixture=setup.options.subpopulation,
    ).reshape(len(sets), len(names), n, size)
    table, terms = parameters(run), run.model.graph.variables
    units = table[table.index.str.startswith("THETA")].set_index("label")["unit"].dropna().to_dict()
    return {
        ("parameter", name, units.get(name, "")): values[:, i, :, -(terms[name].record != "PK")]
        for i, name in enumerate(names)
    }


def _moment(setup: Setup) -> pd.DataFrame:
    """A dose if there are any, then an observation, with no time for anything to be solved."""
    run, dosed = setup.run, attempt(lambda: setup.dosed)
    if not isinstance(dosed, PkvpcError):
        return dosed.common.once().records(np.zeros((1, 1)))
    records = run.dataset.records
    sample = records[records["MDV"] == 0][:1]
    doses = attempt(lambda: given_doses(records))
    if isinstance(doses, PkvpcError) or not run.model.structure.compartments:
        return sample
    dose = doses[:1].assign(ADDL=0, SS=0, II=0)
    return pd.concat([dose, sample.assign(TIME=dose["TIME"].iloc[0])], ignore_index=True).fillna(0)


def _exposures(
    setup: Setup, found: Variants, sets: Sequence[Values]
) -> dict[tuple[str, str, str], Floats]:
    dosed = setup.dosed
    profiles = setup.typical(dosed.endpoint, dosed.common_for(found.subjects))
    values = profiles.exposures(sets, n=_TIMES)
    named = measures(setup.run, dosed.endpoint, dosed.common.plans["n_doses"])
    return {
        ("exposure", *named[name]): values[name].to_numpy().reshape(len(sets), -1)
        for name in ("auc", "cmax", "ctrough")
    }


def _ratios(key: tuple[str, str, str], values: Floats, found: Variants, ci: float) -> pd.DataFrame:
    """Each subject over the reference in the same set. The first set has the estimates."""
    with np.errstate(all="ignore"):
        is_same = (values == values[:, :1]) & (key[0] == "parameter")  # 0 among them
        ratios = pd.DataFrame(np.where(is_same, 1, values / values[:, :1])[:, 1:])
    ratios = ratios.where((ratios > 0) & np.isfinite(ratios))
    drawn = ratios[1:]
    spread = drawn.quantile([0.5, 0.5 - ci / 200, 0.5 + ci / 200]).T.set_axis(
        ["median", "lower", "upper"], axis="columns"
    )
    spread = spread.where(drawn.isna().mean() <= MOST_LOST, axis="index")
    named = dict(zip(_COLUMNS, key, strict=False))
    table = found.rows.assign(**named, reference=values[0, 0], estimate=ratios.iloc[0])[_COLUMNS]
    is_fixed = spread["upper"] / spread["lower"] < 1 + _SAME[key[0]]
    return table.join(spread).assign(fixed=is_fixed, lost=drawn.isna().sum())


def _with_effects(table: pd.DataFrame) -> pd.DataFrame:
    """A covariate's rows for each parameter that it moves, and for all exposures if for one."""
    ends = table.reindex(columns=["estimate", "lower", "upper"]).astype(float)
    moves = (ends - 1).abs().max(axis="columns") > table["kind"].map(_SAME)
    moves |= table["estimate"].isna()
    scope = table["quantity"].where(table["kind"] == "parameter", "")
    return table[moves.groupby([table["item"], scope]).transform("any")]
