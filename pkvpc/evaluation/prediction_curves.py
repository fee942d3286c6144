"""PRED and IPRED on a fine grid of times, for the curves in plots of individual fits."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from pkvpc.errors import REFUSALS
from pkvpc.evaluation.ebe import checked_ebes
from pkvpc.evaluation.reported_etas import etas_behind_tables, subpopulations
from pkvpc.evaluation.verification.engine_check import verify
from pkvpc.model.doses import courses, restarts
from pkvpc.run.endpoints import Endpoint
from pkvpc.run.etas import is_at_zero_etas
from pkvpc.run.memo import once_per_run
from pkvpc.run.run import Run

_POINTS = 240
_MOST_DOSES = 200  # in one panel, the doses after which the grid has extra times
# Those extra times, as fractions of the interval to the next dose.
_AFTER_DOSE = (0, 1e-6, 0.01, 0.02, 0.04, 0.07, 0.12, 0.2, 0.35, 0.6)
_MOST_IN_STEPS = 0.1  # of all that a curve rises and falls: more makes it a staircase or a saw


class PredictionCurves(NamedTuple):
    """Predictions between the samples.

    Attributes
    ----------
    values
        PRED and IPRED, in the units of measurement, by `subject`, `course`, `segment` and TIME.
    at_records
        Whether they are given only at the times of the records. ``$PK`` sees TIME advance from
        record to record, so a prediction that follows it would move in steps on a finer grid.
    """

    values: pd.DataFrame
    at_records: bool


def curves(
    run: Run, endpoint: Endpoint, samples: pd.DataFrame, doses: pd.DataFrame
) -> PredictionCurves | None:
    """Compute PRED and IPRED curves for some subjects, over each segment of their time axes.

    Parameters
    ----------
    samples, doses
        The subjects' observations and doses, each with `subject`, `period`, `segment` and TIME.
        `samples` also has `course`, and the index of the run's records.

    Returns
    -------
    PredictionCurves or None
        It is None if the engine cannot or may not compute them, or if the prediction depends on
        data items that change from sample to sample, so that it is undefined between samples.
    """
    if not verify(run).allows_engine:
        return None
    try:
        return _curves(run, endpoint, samples, doses)
    except REFUSALS:
        return None


def _curves(
    run: Run, endpoint: Endpoint, samples: pd.DataFrame, doses: pd.DataFrame
) -> PredictionCurves | None:
    from pkvpc.run.engine import engine_for, final_values

    levels, mixture = _curve_etas(run)
    records = run.dataset.records
    own = records[records["subject"].isin(samples["subject"])]
    subjects = own["subject"].unique() - 1
    # Only these subjects are solved, so their records are counted anew.
    engine = engine_for(run).with_records(
        own.assign(subject=own["subject"].factorize()[0] + 1).reset_index(drop=True)
    )
    placed = own.assign(position=np.arange(len(own)), restarts=restarts(own))
    by_course = dict(list(placed.groupby(courses(records)[own.index])))
    dose_times = dict(list(doses.groupby(["period", "segment"])["TIME"]))
    parts = [
        _grid(by_course[course], rows.index, dose_times.get((period, segment), [])).assign(
            course=course, segment=segment
        )
        for (period, course, segment), rows in samples.groupby(["period", "course", "segment"])
    ]
    grid, values = pd.concat(parts, ignore_index=True), final_values(run)

    def solve(points: pd.DataFrame, etas: np.ndarray | None) -> np.ndarray:
        return engine.curves(
            values,
            points,
            etas=None if etas is None else etas[subjects],
            mixture=None if mixture is None else mixture[subjects],
        )

    solved = {name: solve(grid, etas) for name, etas in levels.items()}
    # A curve is defined only if the data items of the samples before and after give the same PRED.
    if not np.allclose(
        solved["PRED"], solve(grid.assign(like=grid["before"]), None), rtol=1e-6, equal_nan=True
    ):
        return None
    at_records = _reads_time(run) and any(
        _moves_in_steps(grid, solved[name], solve(grid.assign(record=grid["next"]), etas))
        for name, etas in levels.items()
    )
    measured = {name: endpoint.measured(pd.Series(curve)) for name, curve in solved.items()}
    found = grid[["subject", "course", "segment", "TIME"]].assign(**measured)
    found = found.replace([np.inf, -np.inf], np.nan)
    return PredictionCurves(found[grid["is_record"]] if at_records else found, at_records)


def _reads_time(run: Run) -> bool:
    """Whether Y depends on the data item TIME other than through the amounts."""
    y = run.model.graph.variables.get("Y")
    return y is not None and "TIME" in y.data_items


def _moves_in_steps(grid: pd.DataFrame, curve: np.ndarray, onward: np.ndarray) -> bool:
    """Whether steps make up much of a `curve`, which is `onward` just after the same times."""
    moves = pd.Series(curve).groupby([grid["course"], grid["segment"]]).diff().abs()
    return bool(np.nansum(np.abs(onward - curve)) > _MOST_IN_STEPS * moves.sum())


@once_per_run
def _curve_etas(run: Run) -> tuple[dict[str, np.ndarray | None], np.ndarray | None]:
    """Return the ETAs for each curve (None for PRED), and each subject's subpopulation, if any."""
    from pkvpc.run.engine import engine_for, final_values

    values = final_values(run)
    try:
        best = checked_ebes(run)
    except REFUSALS:
        return {"PRED": None}, subpopulations(run, engine_for(run), values)
    tabled = None if best.computed or is_at_zero_etas(run) else etas_behind_tables(run, values)
    return {"PRED": None, "IPRED": tabled.values if tabled else best.etas}, best.mixture


def _grid(
    records: pd.DataFrame, sampled: pd.Index, doses: "pd.Series | list[float]"
) -> pd.DataFrame:
    """Choose the times of a course's curves within a segment: dense after doses and near samples.

    For each time, `record` is the position of the first record at or after it, and `like` and
    `before` are the positions of the samples after and before it. `next` is the position of the
    record that takes over from that time, unless a dose is given then.
    """
    samples = records.loc[sampled].sort_values("TIME", kind="stable")
    at, given, recorded = samples["TIME"].to_numpy(), np.unique(doses), records["TIME"].cummax()
    given = given[given <= at[-1]]
    dosed = given[given >= records["TIME"].min()][:_MOST_DOSES]
    start, end = max(given.min(initial=at[0]), records["TIME"].min()), at[-1]
    # Samples crowd where the profile is steep, so points between them are worth having.
    between = np.interp(np.arange(0, len(at) - 1, 0.2), np.arange(len(at)), at)
    after_doses = dosed + np.outer(_AFTER_DOSE, np.diff(dosed, append=end))
    marks = [np.linspace(start, end, _POINTS), between, at, recorded, after_doses.ravel()]
    times = np.unique(np.concatenate(marks).clip(start, end))
    # Nothing before a restart belongs to its course, not even at the same time.
    first = int(records["restarts"].iloc[0])
    ending, onward = (
        records["position"].to_numpy()[
            np.searchsorted(recorded, times, side).clip(first, len(records) - 1)
        ]
        for side in ("left", "right")
    )
    after, positions = np.searchsorted(at, times), samples["position"].to_numpy()
    return pd.DataFrame(
        {
            "subject": records["subject"].iloc[0],
            "TIME": times,
            "is_record": np.isin(times, records["TIME"]),
            "record": ending,
            "next": np.where(np.isin(times, given), ending, onward),
            "like": positions[after],
            "before": positions[(after - 1).clip(0)],
        }
    )
