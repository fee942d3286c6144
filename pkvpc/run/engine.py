"""What the engine needs of a run: its compiled model, its records and its final estimates."""

from contextlib import suppress
from functools import partial
from pathlib import Path

import pandas as pd

from pkvpc.engine.compiled_model import CompiledModel, initial_tuning_values
from pkvpc.engine.dv_columns import PreviousColumns, previous_dv_followers
from pkvpc.engine.engine import Engine, build_engine
from pkvpc.engine.likelihoods.derived_columns import sums_up_dv
from pkvpc.engine.state import SolverKind
from pkvpc.engine.values import ParameterValues
from pkvpc.errors import REFUSALS, DataError, PkvpcError, UnsupportedError
from pkvpc.model.previous_dv import variables_following_dv
from pkvpc.model.rescaling import best_rescaling
from pkvpc.nonmem.dataset.events import item
from pkvpc.nonmem.parameters.thetas import read_thetas
from pkvpc.nonmem.structure import has_prior
from pkvpc.nonmem.tables.fields import WrittenDigits
from pkvpc.run.endpoints import Endpoint
from pkvpc.run.memo import once_per_run
from pkvpc.run.roles.columns import previous_dv_items
from pkvpc.run.run import Run

_FEW = 10  # distinct values of DV, up to which a column may agree with it by chance


@once_per_run
def compiled_model(run: Run) -> CompiledModel:
    """Return the run's model in the form that the engine takes.

    It carries the data set if that can be read, and the final estimates or else any initial
    ones.
    """
    model, data = run.model, None
    with suppress(*REFUSALS):
        data = run.dataset.records
    values: ParameterValues | None
    try:
        values = final_values(run)
    except REFUSALS:
        values = initial_tuning_values(run.control, model)
    previous, has_run = partial(previous_columns, run), run.listing is not None
    return CompiledModel(
        run.control, run.problem, model, run.thetas, values, data, previous, has_run
    )


def engine_for(run: Run, records: pd.DataFrame | None = None, file: Path | None = None) -> Engine:
    """The engine for a run's model, on the run's data set or on other `records`.

    `records` and `file` are as for `pkvpc.engine.engine.build_engine`. A model that the engine does
    not implement raises an `UnsupportedError`.
    """
    return _own_engine(run) if records is None else build_engine(compiled_model(run), records, file)


@once_per_run
def _own_engine(run: Run) -> Engine:
    """The engine on the run's data set. It is kept, since its tolerance takes long to tune."""
    compiled = compiled_model(run)
    has_compartments = compiled.program().method != SolverKind.NONE
    records, file = run.dataset.records, run.dataset.file
    if has_compartments and compiled.ignores_id:
        records = _as_one_subject(records, file, has_run=run.counts is not None)
    return build_engine(compiled, records, file)


def _as_one_subject(records: pd.DataFrame, file: Path, *, has_run: bool) -> pd.DataFrame:
    """Join the records into one subject, as NM-TRAN does for a model without EPS.

    A new ID then empties no compartment unless it has a reset. If TIME goes back at a new ID, the
    records are refused, or left as they are if NONMEM has run them (`has_run`).
    """
    goes_on = records["subject"].diff().gt(0) & ~records["EVID"].isin([3, 4])
    goes_back = goes_on & item(records, "TIME").diff().lt(0)
    if not goes_back.any():
        return records.assign(subject=1) if goes_on.any() else records
    if has_run:
        return records
    raise DataError(
        "TIME starts again with a new ID. But a model without EPS has single-subject data, whose "
        "IDs NM-TRAN ignores.",
        remedy="Start each subject with EVID 3 or 4, or write the residual error with EPS.",
        file=file,
        line=int(records.loc[goes_back, "line"].iloc[0]),
    )


def final_values(run: Run) -> ParameterValues:
    """The final estimates or, if the control stream has no ``$ESTIMATION``, its own values."""
    problems = run.control.problems
    if run.fit.estimates is not None or any(each.first("ESTIMATION") for each in problems):
        estimates = run.require_estimates()["estimate"].to_dict()
        return ParameterValues.from_names(_prior_thetas(run) | estimates | unestimated_values(run))
    named = {}
    for parameter in run.model.parameters:
        if parameter.initial is None:
            raise DataError(
                f"The control stream gives no value for {parameter.name}.",
                remedy="Write the values in $THETA, $OMEGA and $SIGMA; pkvpc reads no $MSFI file.",
                file=run.control.file,
            )
        named[parameter.name] = parameter.initial
    return ParameterValues.from_names(named)


def _prior_thetas(run: Run) -> dict[str, float]:
    """Return the fixed THETAs of a run with a prior, by name, from its control stream.

    The code may read THETAs that belong to the prior, which NONMEM's output omits. Those after
    the last that it reads are left out, and a run without a prior gives none.
    """
    if not has_prior(run.problem):
        return {}
    last = max(run.model.graph.leaves("THETA"), default=0)
    thetas = enumerate(read_thetas(run.problem.all("THETA"))[:last], start=1)
    return {f"THETA{n}": x.initial for n, x in thetas if x.fixed and x.initial is not None}


def unestimated_values(run: Run) -> dict[str, float]:
    """The control stream's values, in full precision, of parameters that were not estimated."""
    printed = run.require_estimates()["estimate"]
    allowed = dict(zip(printed.index, WrittenDigits(run.fit.digits).rounding(printed), strict=True))
    return {
        name: each.initial
        for name, each in run.declared.items()
        if (each.fixed or not run.fit.estimated) and each.initial is not None and name in allowed
        if abs(each.initial - printed[name]) <= allowed[name]
    }


@once_per_run
def previous_columns(run: Run) -> PreviousColumns:
    """The data columns that the run's code reads and that hold the previous DV of an endpoint."""
    try:
        records = run.dataset.records
        is_same_subject = records["subject"].diff().eq(0)
        changes = records[list(run.model.covariates)].diff().ne(0)[is_same_subject].any()
        continuous = run.continuous_endpoints if changes.any() else ()
    except PkvpcError:
        return PreviousColumns()
    names = previous_dv_items(run)
    for name in changes.index[changes].difference(names):
        for endpoint in continuous:
            _check_not_made_from_dv(run, name, records.loc[endpoint.uncensored])
    if not names:
        return PreviousColumns()
    endpoints = tuple(identifying_values(each, records) for each in run.endpoints)
    numbered = PreviousColumns((), endpoints).numbered(records)
    numbers = range(1, max(len(endpoints), 1) + 1)
    followers = [each for name in names for each in previous_dv_followers(numbered, name, numbers)]
    return PreviousColumns(tuple(followers), endpoints)


def _check_not_made_from_dv(run: Run, name: str, observations: pd.DataFrame) -> None:
    """Refuse a column that would carry observed values of DV into a simulation in another form."""
    if run.settings.column(name).role:
        return
    column, dv = observations[name], observations["DV"]
    if sums_up_dv(column, observations):
        cause = f"{name} sums up the observed values of DV so far"
    elif (
        variables_following_dv(run.model.graph, run.dataset.records, run.thetas, name)
        and dv.nunique() > _FEW
        and best_rescaling(column, dv, observations["subject"]).agrees(column, dv).all()
    ):
        cause = f"The code keeps {name}, which repeats the observed DV, for later records"
    else:
        return
    raise UnsupportedError(
        f"{cause}, so a simulation would follow the data.",
        remedy=f"Work out {name} from DV in the code.",
        file=run.model.code.file,
    )


def identifying_values(endpoint: Endpoint, records: pd.DataFrame) -> dict[str, list[float]]:
    """The values of the data items, such as CMT or DVID, on an endpoint's observations."""
    return {name: records.loc[endpoint.rows, name].unique().tolist() for name in endpoint.columns}
