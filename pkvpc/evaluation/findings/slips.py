"""Find results that are a decimal point or a unit away from where they belong, with no PK model.

All is on the scale of log10. A result is the typical curve of all subjects, plus its own subject's
smooth departure from that curve, plus noise. A slip is a result that is far from what this predicts
without it, both in itself and against the scatter of comparable samples.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pkvpc.evaluation.sampling import visit_times
from pkvpc.stats.random_curves import RandomCurves, fit_random_curves

_SLIP = np.log10(5)  # a slip of ten, less the error of the sample and of its prediction
_SUBJECT_SLIP = np.log10(6)
_UNIT_SLIP = 2.5
_NEAR_DECADE = 0.2
_SDS = 4.5
_SUBJECT_SDS = 5
# Times the 99th percentile of the scatter on the same side. An assay's error has a long low tail.
_TAIL_ABOVE, _TAIL_BELOW = 1.6, 2.2
_ROUNDS = 4  # each sets aside at most one more result of a subject
_FEWEST = 3  # subjects at a visit, for it to be part of the typical curve
_FEWEST_COMPARED = 6  # subjects, or samples of a class, from which to judge a spread


@dataclass(frozen=True, eq=False)
class Slips:
    """The ratio of each suspect value to what was expected, by record and by subject."""

    samples: pd.Series
    subjects: pd.Series


def find_slips(rows: pd.DataFrame) -> Slips:
    """Find the slips among the positive results of one endpoint, which are in the file's order.

    A row has the `value`, its `subject`, `period` and dosing `interval`, the time `x` and the
    `stratum` on which the typical curve depends, and the dose to `scale` by.
    """
    rows = rows.assign(y=np.log10(rows["value"] / rows["scale"]))
    rows["visit"] = rows.groupby("stratum")["x"].transform(visit_times)
    has_curve = _typical_curve(rows, rows["y"]).notna()
    lone = _spikes(rows)[~has_curve].dropna()
    if not has_curve.any():
        return Slips(10**lone, pd.Series(dtype=float))
    errors, levels = _against_others(rows[has_curve])
    return Slips(10 ** pd.concat([errors, lone]), 10**levels)


def _against_others(rows: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """Return the log errors of the slips, by record and by subject."""
    shapes, unit = _shapes(rows), pd.factorize(rows["period"])[0]
    level = rows["y"].groupby(unit).transform("median")
    own = (level - level.median()).round()  # to start with, only what another unit would explain
    is_slip, distant = _suspects(rows, unit), pd.Series(dtype=float)
    for _ in range(_ROUNDS):
        residual = rows["y"] - _typical_curve(rows, rows["y"] - own)
        is_usual = ~rows["subject"].isin(distant.index)
        fit = fit_random_curves(
            residual.to_numpy(), shapes, unit, used=~is_slip.to_numpy(), usual=is_usual.to_numpy()
        )
        own, error = pd.Series(fit.fitted, rows.index), pd.Series(fit.left_out, rows.index)
        distant = _distant_subjects(rows.assign(residual=residual)[~is_slip], fit, ~is_slip)
        z = error / fit.sd
        is_far = (error.abs() > _SLIP) & (z.abs() > _threshold(rows, z, error))
        is_far &= ~rows["subject"].isin(distant.index)
        is_worst = z.abs() == z.abs().where(is_far & ~is_slip).groupby(unit).transform("max")
        is_slip = is_far & (is_slip | is_worst)
    return _without_long_tails(rows, error[is_slip]), distant


def _without_long_tails(rows: pd.DataFrame, errors: pd.Series) -> pd.Series:
    """Drop the large errors that are alike in several subjects, but are no powers of ten.

    They are the drug's own, as when absorption is sometimes late.
    """
    is_rising = (rows.groupby(["period", "interval"])["y"].diff(-1) < 0) & ~rows.duplicated(
        ["period", "interval"]
    )
    is_decade = (errors - errors.round()).abs() < _NEAR_DECADE
    alike = is_decade.groupby([errors > 0, is_rising[errors.index] & (errors < 0)])
    is_tail = (alike.transform("size") >= _FEWEST) & (alike.transform("mean") < 0.6)
    return errors[~is_tail | (is_decade & ~is_rising[errors.index]) | (errors > _UNIT_SLIP)]


def _suspects(rows: pd.DataFrame, unit: np.ndarray) -> pd.Series:
    """Mark the results to leave out of the first fit, which a few of them could bend their way.

    They are those well above the samples beside them, and those well below both. A low last result
    is usual in a subject who clears the drug quickly.
    """
    residual = rows["y"] - _typical_curve(rows, rows["y"])
    steps = pd.concat([residual.groupby(unit).diff(step) for step in (1, -1)], axis="columns")
    is_low = steps.lt(-_SLIP).all(axis="columns")
    is_beside_low = is_low.groupby(unit).shift(1).eq(True) | is_low.groupby(unit).shift(-1).eq(True)
    is_high = (steps.min(axis="columns") > _SLIP) & (residual > 0.5 * _SLIP) & ~is_beside_low
    return is_low | is_high


def _typical_curve(rows: pd.DataFrame, y: pd.Series) -> pd.Series:
    """Join the medians of `y` at the visits of each stratum; NaN beyond the well-attended ones."""
    typical = pd.Series(np.nan, rows.index)
    for _, part in rows.assign(y=y).groupby("stratum"):
        visits = part.groupby("visit").agg(y=("y", "median"), n=("subject", "nunique"))
        if len(visits := visits[visits["n"] >= _FEWEST]):
            curve = np.interp(part["x"], visits.index, visits["y"])
            is_within = part["visit"].between(visits.index[0], visits.index[-1])
            typical[part.index] = np.where(is_within, curve, np.nan)
    return typical


def _shapes(rows: pd.DataFrame) -> np.ndarray:
    """Return the ways in which a subject may depart from the typical curve, a column for each.

    They are a level, a slope as from another half-life, early departures as from another rate of
    absorption or distribution, and a level for each further stratum, as from accumulation. Where
    doses change, a result may also follow the last dose only in part.
    """
    x = rows["x"].clip(lower=0).to_numpy()
    later = x[x > 0] if x.max() > 0 else np.ones(1)
    early = [np.exp(-x / time) for time in np.unique(np.quantile(later, [0.1, 0.35, 0.7]))]
    strata = [rows["stratum"] == each for each in rows["stratum"].value_counts().index[1:4]]
    dose = np.log10(rows["scale"])
    change = dose - dose.groupby(rows["period"]).transform("median")
    changes = [change] if change.abs().max() > 0.1 else []
    return np.column_stack(
        [np.ones(len(x)), x / np.quantile(later, 0.9), *early, *strata, *changes]
    )


def _threshold(rows: pd.DataFrame, z: pd.Series, error: pd.Series) -> pd.Series:
    """Return the `z` beyond which each sample is a slip, given how much such samples scatter.

    Scatter is greater during absorption and near the assay's limit, so it is judged among the
    samples of the same visit and among those of the same expected size.
    """
    size = z.abs()
    expected = np.log10(rows["value"]) - error
    spreads = [pd.Series(size.quantile(0.8), size.index)]
    for classes in ([rows["stratum"], rows["visit"]], np.ceil(10 * expected.rank(pct=True))):
        alike = size.groupby(classes)
        spread = alike.transform("quantile", 0.8, interpolation="lower")
        spreads.append(spread.where(alike.transform("count") >= _FEWEST_COMPARED))
    sd = pd.concat(spreads, axis="columns").max(axis="columns").clip(lower=0.01) / 1.28
    ordinary = (z / sd)[error.abs().groupby(rows["period"]).transform("max") < _SLIP]
    tail = np.where(
        z > 0, _TAIL_ABOVE * ordinary.quantile(0.99), -_TAIL_BELOW * ordinary.quantile(0.01)
    )
    return sd * np.fmax(_SDS, tail)


def _distant_subjects(rows: pd.DataFrame, fit: RandomCurves, used: pd.Series) -> pd.Series:
    """Return the log ratio of each subject whose results are all far to one side of the rest."""
    own = rows.assign(shift=fit.shift[used], sd=fit.shift_sd[used]).groupby("subject")
    shift = own["shift"].median() - own["shift"].median().median()
    if len(shift) < _FEWEST_COMPARED:
        return shift[:0]
    z = shift / own["sd"].median()
    lowest, highest = own["residual"].quantile(0.1), own["residual"].quantile(0.9)
    is_far = (shift.abs() > _SUBJECT_SLIP) & (z.abs() > _SUBJECT_SDS * 1.4826 * z.abs().median())
    is_far &= (np.where(shift > 0, lowest, -highest) > 0.4 * shift.abs()) & (own.size() > 1)
    return shift[is_far]


def _spikes(rows: pd.DataFrame) -> pd.Series:
    """Return the log ratio to its two neighbours of each result that is far beyond both; else NaN.

    This needs no other subjects, and compares only samples within one dosing interval.
    """
    own = rows.groupby(["period", "interval"])["y"]
    above, below = rows["y"] - own.shift(), rows["y"] - own.shift(-1)
    is_spike = (above * below > 0) & (np.minimum(above.abs(), below.abs()) > _SLIP)
    is_smooth = (above - below).abs() < np.minimum(above.abs(), below.abs())
    return ((above + below) / 2).where(is_spike & is_smooth)
