"""Find results that are a decimal point or a unit away from where they belong, with no model.

All is on the scale of log10. The typical curve of all subjects is taken off each result, which
leaves a subject's residuals smooth even across peaks and troughs. A slip is a residual that stands
well outside those of its neighbours, and well outside the scatter of comparable samples.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pkvpc.evaluation.sampling import visit_times

_SLIP = np.log10(5)  # a slip of ten, less the error of the sample and of its neighbours
_SUBJECT_SLIP = np.log10(6)
_TAIL = 2.5  # times the 99th percentile of the scatter
_SUBJECT_SDS = 5
_FEWEST = 3  # subjects at a visit, for it to be part of the typical curve
_FEWEST_COMPARED = 6  # subjects, or samples of a class, from which to judge a spread


@dataclass(frozen=True, eq=False)
class Slips:
    """The ratio of each suspect value to what was expected, by record and by subject."""

    samples: pd.Series
    subjects: pd.Series


def find_slips(rows: pd.DataFrame) -> Slips:
    """Find the slips among the positive results of one endpoint, which are in order of time.

    A row has the `value`, its `subject`, `period` and dosing `interval`, the time `x` and the
    `stratum` on which the typical curve depends, and the dose to `scale` by.
    """
    rows = rows.assign(y=np.log10(rows["value"] / rows["scale"]))
    rows["visit"] = rows.groupby("stratum")["x"].transform(visit_times)
    typical = _typical_curve(rows)
    rows = rows.assign(residual=rows["y"] - typical.fillna(0), has_curve=typical.notna())
    excess, expected = _beyond_neighbours(rows)
    is_slip = excess.abs() > _threshold(rows, excess, level=np.log10(rows["value"]) - excess)
    ratios = 10 ** (rows["residual"] - expected)[is_slip]
    return Slips(ratios, _distant_subjects(rows[rows["has_curve"] & ~is_slip]))


def _typical_curve(rows: pd.DataFrame) -> pd.Series:
    """Fit a level for each subject and a curve for each stratum, by median polish."""
    level = rows["y"].groupby(rows["subject"]).transform("median")
    level = (level - level.median()).round()  # to start with, only what other units would explain
    typical = pd.Series(np.nan, rows.index)
    for _ in range(3):
        for _, part in rows.assign(y=rows["y"] - level).groupby("stratum"):
            visits = part.groupby("visit").agg(y=("y", "median"), n=("subject", "nunique"))
            if len(visits := visits[visits["n"] >= _FEWEST]):
                curve = np.interp(part["x"], visits.index, visits["y"])
                is_within = part["visit"].between(visits.index[0], visits.index[-1])
                typical[part.index] = np.where(is_within, curve, np.nan)
        residual = (rows["y"] - typical).groupby(rows["subject"])
        level = residual.transform("median").where(residual.transform("count") > 2, 0.0)
    return typical


def _beyond_neighbours(rows: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """Return how far each residual is outside the range of its neighbours', and their median.

    The neighbours are those in time and in time after dose. At the end of a profile, the line
    through the nearest two counts too. Without a typical curve, only samples within a dosing
    interval are compared.
    """
    series = rows.groupby(
        [
            "subject",
            rows["period"].where(~rows["has_curve"], 0),
            rows["interval"].where(~rows["has_curve"], -1),
        ]
    ).ngroup()
    residual = rows["residual"]
    ordered = rows.assign(series=series).sort_values(["series", "visit"], kind="stable")
    by_x = ordered.groupby("series")[["residual", "x"]]
    found, is_end = [], pd.Series(False, rows.index)
    for step in (1, -1):
        near, far, other = by_x.shift(step), by_x.shift(2 * step), by_x.shift(-step)
        at_end = other["residual"].isna()
        reach = ((ordered["x"] - near["x"]) / (near["x"] - far["x"])).clip(0, 3)
        line = near["residual"] + reach * (near["residual"] - far["residual"])
        # With one neighbour, the typical subject shows which of the two is out of place.
        line = line.fillna(far["residual"]).fillna(0.0).where(at_end & near["residual"].notna())
        # Only a steeper fall than is typical is natural; a line would also magnify noise upwards.
        line = line.where((line < near["residual"]) | far["residual"].isna() | (step == 1))
        found += [residual.groupby(series).shift(step), near["residual"], line]
        is_end |= at_end
    around = pd.concat(found, axis="columns").reindex(rows.index)
    excess = residual - residual.clip(around.min(axis="columns"), around.max(axis="columns"))
    is_known = around.notna().any(axis="columns") & (rows["has_curve"] | ~is_end)
    return excess.where(is_known), around.median(axis="columns")


def _threshold(rows: pd.DataFrame, excess: pd.Series, *, level: pd.Series) -> pd.Series:
    """Return the excess beyond which each sample is a slip, given how much such samples scatter.

    Scatter is greater during absorption and near the assay's limit, so it is judged among the
    samples of the same visit and among those of the same expected `level`.
    """
    size = excess.abs()
    deciles = np.ceil(10 * level.rank(pct=True))
    spreads = [pd.Series(size.quantile(0.85), size.index)]
    for classes in (size.groupby([rows["stratum"], rows["visit"]]), size.groupby(deciles)):
        spread = classes.transform("quantile", 0.85, interpolation="lower")
        spreads.append(spread.where(classes.transform("count") >= _FEWEST_COMPARED))
    spread = pd.concat(spreads, axis="columns").max(axis="columns").clip(lower=0.01)
    ordinary = (excess / spread)[size < _SLIP]
    tail = np.where(excess > 0, ordinary.quantile(0.99), -ordinary.quantile(0.01))
    return np.maximum(_SLIP, _TAIL * spread * np.fmax(tail, 1))


def _distant_subjects(rows: pd.DataFrame) -> pd.Series:
    """Find the subjects all of whose results are far to one side of the other subjects'."""
    own = rows.groupby("subject")["residual"]
    level = own.median()
    if len(level) < _FEWEST_COMPARED:
        return level[:0]
    centre = level.median()
    sd = 1.4826 * (level - centre).abs().median()
    # One sample has more scatter than the median of many.
    single = 1.4826 * (rows["residual"] - centre).abs().groupby(
        [rows["stratum"], rows["visit"]]
    ).transform("median")
    sd = np.maximum(sd, single.groupby(rows["subject"]).median())
    nearest = np.where(level > centre, own.quantile(0.25) - centre, centre - own.quantile(0.75))
    distance = (level - centre).abs()
    is_far = (distance > np.maximum(_SUBJECT_SLIP, _SUBJECT_SDS * sd)) & (nearest > 0.7 * distance)
    return 10 ** (level - centre)[is_far]
