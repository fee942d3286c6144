"""Dense profiles of courses of treatment, and the exposures in them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pkvpc.engine.engine import Engine
from pkvpc.engine.repeated import on_records, solve_each
from pkvpc.engine.state import Method
from pkvpc.engine.values import Values
from pkvpc.evaluation.dosing.courses import Courses
from pkvpc.run.endpoints import Endpoint
from pkvpc.stats.bins import Floats
from pkvpc.stats.nca import analyse

FLOOR = 1e-5  # of Cmax: how far a washout is followed
_NEAR_PEAK = np.linspace(0, 1, 16)[1:-1]
_SETS_AT_ONCE = 250
_WASHOUTS = (30, 500, 10_000)  # in intervals; each is tried for those who need more than the last


@dataclass(frozen=True, eq=False)
class Profiles:
    """An endpoint's predictions in measured units, for `courses` with their ETAs and `mixture`."""

    engine: Engine
    endpoint: Endpoint
    courses: Courses
    etas: Floats
    mixture: np.ndarray

    def take(self, numbers: np.ndarray) -> "Profiles":
        own = {"etas": self.etas[numbers], "mixture": self.mixture[numbers]}
        return replace(self, courses=self.courses.take(numbers), **own)

    def at(self, times: Floats, sets: Sequence[Values], *, strict: bool = False) -> Floats:
        """Sets by courses by `times` after the last dose, which rise in each row."""
        records = self.courses.records(times)
        found = solve_each(
            on_records(self.engine, records),
            sets,
            ["Y", *{"F_FLAG"}.intersection(self.engine.variables)],
            rows=np.flatnonzero(records["EVID"] != 1),
            etas=self.etas,
            mixture=self.mixture,
            strict=strict,
        )
        y = np.where(found[:, 1:].any(axis=1), np.nan, found[:, 0]).reshape(-1, *times.shape)
        if self.endpoint.log_base is None:
            return y
        # Code guards the logarithm of no drug at all by a 0, which is no concentration of 1.
        with np.errstate(over="ignore"):
            return np.where(y == 0, 0, self.endpoint.log_base**y)

    def grid(self, n: int) -> Floats:
        """Times over each course's interval, crowded after the dose."""
        return np.outer(self.courses.plans["interval"], np.linspace(0, 1, n) ** 3)

    def exposures(self, sets: Sequence[Values], *, n: int) -> pd.DataFrame:
        """`auc`, `cmax`, `tmax` and `ctrough` in the last interval, by set and then by course.

        There are `n` times, and more around the peak that the first set gives.
        """
        times, course = self.grid(n), np.arange(len(self.courses))
        for _ in range(2):
            peak = np.nan_to_num(self.at(times, sets[:1])[0]).argmax(axis=1)
            low, high = (
                times[course, (peak + step).clip(0, times.shape[1] - 1)] for step in (-1, 1)
            )
            times = np.sort(np.hstack([times, low[:, None] + np.outer(high - low, _NEAR_PEAK)]))
        parts = (
            sets[first : first + _SETS_AT_ONCE] for first in range(0, len(sets), _SETS_AT_ONCE)
        )
        found = pd.concat([_measure(times, self.at(times, p)) for p in parts], ignore_index=True)
        if self.engine.program.method == Method.ODE:  # lower values are the solver's noise
            found["ctrough"] *= found["ctrough"] > FLOOR * found["cmax"]
        return found

    def half_lives(self, values: Values, cmax: Floats) -> Floats:
        """After the last dose, where the profile reaches `FLOOR`; NaN if it does not."""
        found, left = np.full(len(cmax), np.nan), np.flatnonzero(cmax > 0)
        interval = self.courses.plans["interval"].to_numpy(float)
        for span in _WASHOUTS:
            if not len(left):
                break
            times = np.outer(interval[left], np.geomspace(span / 2000, span, 60))
            y = self.take(left).at(times, [values])[0]
            is_above = y > FLOOR * cmax[left, None]
            last = times.shape[1] - 1 - is_above[:, ::-1].argmax(axis=1)
            is_done = is_above.any(axis=1) & ~is_above[:, -1] & (last >= 3)
            tail = np.flatnonzero(is_done)[:, None], last[is_done, None] + np.arange(-3, 1)
            found[left[is_done]] = analyse(times[tail], y[tail])["half_life"]
            left = left[is_above[:, -1]]
        return found


def _measure(times: Floats, y: Floats) -> pd.DataFrame:
    times, y = np.tile(times, (len(y), 1)), y.reshape(-1, times.shape[1])
    found = analyse(times, y, terminal=False)
    found = found[["auc_last", "cmax", "tmax"]].rename(columns={"auc_last": "auc"})
    is_whole = np.isfinite(y).all(axis=1) & (found["cmax"] > 0)
    return found.assign(ctrough=y[:, -1].clip(0)).where(is_whole, axis="index")
