"""Data for plots of individual fits: the subjects of each page, their samples and curves."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from pkvpc.evaluation import sampled_occasions
from pkvpc.evaluation.blq_marks import blq_marks
from pkvpc.evaluation.goodness_of_fit import Observations
from pkvpc.evaluation.prediction_curves import curves
from pkvpc.evaluation.shown import SHOWN
from pkvpc.evaluation.strokes import log_floors, strokes
from pkvpc.formatting import plain, with_unit
from pkvpc.model.doses import additional_doses, courses, is_dose, periods, restarts
from pkvpc.run.measured_quantity import measured_quantity
from pkvpc.run.memo import once_per_run
from pkvpc.run.run import Run
from pkvpc.stats.axes import needs_log_axis

MAX_INDIVIDUALS = 300
_MOST_TIMES = 24  # sampling times that a panel of a third of the page can show
_MOST_CYCLES = 120  # across the page: dosing intervals that lie closer merge into a block of ink
_PER_PAGE = {3: 12, 2: 10, 1: 6}  # panels, by the number of columns
_MOST_SEGMENTS = {3: 5, 2: 7, 1: 12}  # in one panel, likewise
_EARLY = 1 / 14  # of a stretch of time: five sampling times in this first part cannot be told apart
_CROWD = 5
_MOST_COUNTS, _GROUPS = 60, 12  # a subject's counts or categories, and the means that replace more
_MOST_DECADES = 7  # on a log axis


@dataclass(frozen=True)
class FitLayout:
    """How the individual fits of an endpoint are drawn, alike on all pages.

    Attributes
    ----------
    log
        Whether the y axis is logarithmic.
    broken
        Whether a time axis may be cut into the sampled occasions.
    n_columns
        The panels in a row: three, or fewer if the subjects have many occasions or samples.
    sparingly
        Whether few subjects would gain by a cut, so that only those who need one get it.
    root
        Whether time has a square-root scale, from the start of each segment.
    """

    log: bool = False
    broken: bool = True
    n_columns: int = 3
    sparingly: bool = False
    root: bool = False

    @property
    def per_page(self) -> int:
        return _PER_PAGE[self.n_columns]


@dataclass(frozen=True, eq=False)
class Individuals:
    """The data of a page of individual fits, with a `panel` for each subject.

    Attributes
    ----------
    points, lines, doses
        The observations, the PRED and IPRED curves, and the times of the doses. Each names its
        `segment`, a row of `segments`.
    blq
        The BLQ samples, each at its `lloq` or, if that is not known, at the lowest observation.
    averaged
        Whether each of `points` is the mean of several consecutive counts or categories.
    marks
        The predictions at the samples of those segments in which curves would be too crowded.
    segments
        The stretches of time that each panel shows side by side (see `sampled_occasions`).
    smooth
        Whether the engine computed the curves. If not, they join the predictions at the sample
        times.
    at_records
        Whether the engine computed them only at the times of the records, and not on a fine grid.
    """

    points: pd.DataFrame
    lines: pd.DataFrame
    marks: pd.DataFrame
    smooth: bool
    doses: pd.DataFrame
    segments: pd.DataFrame
    x_label: str
    y_label: str
    lloq: float | None
    layout: FitLayout
    blq: pd.DataFrame
    at_records: bool = False
    averaged: bool = False

    @property
    def strokes(self) -> pd.DataFrame:
        """The `lines` and `marks` as drawn, broken where they are unknown or leave a log axis."""
        # Each mark is a course of its own, so that it is joined to nothing.
        marks = self.marks.assign(course=-1 - np.arange(len(self.marks)))
        floors = log_floors(pd.concat([self.shown, self.blq])) if self.layout.log else None
        return strokes(pd.concat([self.lines, marks]) if len(marks) else self.lines, floors)

    @property
    def shown(self) -> pd.DataFrame:
        """The `points` that the y axis can show. A log axis spans seven decades at most."""
        if not self.layout.log:
            return self.points
        highest = self.points.groupby("panel", observed=True)["DV"].transform("max")
        return self.points[self.points["DV"] > highest.clip(lower=0) / 10**_MOST_DECADES]

    @property
    def ends(self) -> pd.DataFrame:
        """The first and last TIME of each `panel` whose axis is wider than its lone sample."""
        times = self.points.groupby("segment")["TIME"].nunique()
        lone = self.segments.loc[times.index[times == 1]]
        return lone.melt("panel", ["start", "end"], value_name="TIME")

    @property
    def has_plain_axis(self) -> bool:
        """Whether time is linear and uncut in every panel, and spans more than one instant."""
        has_lone_time = self.layout.broken and self.segments["start"].eq(self.segments["end"]).any()
        return not (self.is_broken or self.layout.root or has_lone_time)

    @property
    def is_broken(self) -> bool:
        """Whether any panel's time axis is cut."""
        return self.layout.broken and bool(self.segments["panel"].duplicated().any())

    @property
    def n_hidden(self) -> int:
        """The number of observations that a log axis cannot show, as they are not positive."""
        return int((self.points["DV"] <= 0).sum()) if self.layout.log else 0

    @property
    def n_far_below(self) -> int:
        """The number of positive observations that lie under the end of a log axis."""
        return len(self.points) - len(self.shown) - self.n_hidden


def fit_layout(run: Run, observed: Observations, *, zoomed: bool = False) -> FitLayout:
    """Choose the axes and the size of the panels from the samples.

    If the user has `zoomed` the figures with limits of their own, the axes are left plain.
    """
    frame, is_logged = _quantified(run, observed), observed.endpoint.log_base is not None
    if zoomed:
        return FitLayout(log=is_logged, broken=False)
    frame = frame[frame["subject"].isin(_evenly_spaced(subject_titles(observed)).index)]
    divide = partial(sampled_occasions.segments, frame, _doses(run), most=_MOST_SEGMENTS[1])
    found = divide()
    # Panels of like designs should have like axes, so a cut that few would get is the exception.
    is_cut = found.duplicated(["subject", "clock"]).groupby(found["subject"]).any()
    if sparingly := bool(is_cut.mean() < 0.5):
        found = divide(sparingly=True)
    n_segments = found.groupby("subject").size()
    is_crowded = (n_segments > 2) | (frame.groupby("subject")["TIME"].nunique() > _MOST_TIMES)
    needs_a_row = n_segments > _MOST_SEGMENTS[3]
    n_columns = 1 if needs_a_row.mean() > 0.2 else 2 if is_crowded.mean() > 0.2 else 3
    return FitLayout(
        log=is_logged or _suits_log_axis(frame),
        n_columns=n_columns,
        sparingly=sparingly,
        root=_starts_crowded(frame, _doses(run), found),
    )


def _quantified(run: Run, observed: Observations) -> pd.DataFrame:
    """The observations, without those that are marked as BLQ."""
    return observed.frame[~observed.frame.index.isin(blq_marks(run, observed)["record"])]


def _starts_crowded(frame: pd.DataFrame, doses: pd.DataFrame, segments: pd.DataFrame) -> bool:
    """Whether the segments are single-dose profiles, whose early samples a linear axis stacks."""
    clocks = sampled_occasions.clocks(frame)
    number, dosed = (sampled_occasions.segment_of(r, segments, clocks) for r in (frame, doses))
    if (dosed[dosed >= 0].value_counts() > 1).sum() > len(segments) / 5:
        return False
    times = frame[["subject", "TIME"]].assign(segment=number).drop_duplicates()
    times = times.join(segments[["start", "end", "share"]], on="segment")
    room = _EARLY / times["share"].clip(lower=0.5)
    is_early = times["TIME"] - times["start"] <= room * (times["end"] - times["start"])
    early = is_early.groupby([times["subject"], times["segment"]]).agg(["sum", "mean"])
    is_crowded = (early["sum"] >= _CROWD) & (early["mean"] >= 1 / 3)
    return bool(is_crowded.groupby("subject").any().mean() > 0.5)


def _suits_log_axis(frame: pd.DataFrame) -> bool:
    """Whether a linear axis would flatten the profiles of over a third of the subjects.

    A log axis is not worth hiding measured values: only zeros, such as those before the first dose,
    may be lost, and a few others.
    """
    if (frame["DV"] < 0).mean() > 0.01 or (frame["DV"] <= 0).mean() > 0.2:
        return False
    flat = [
        needs_log_axis(rows["TIME"].to_numpy(), rows["DV"].to_numpy(), rows["DV"].max())
        for _, rows in frame[["subject", "TIME", "DV"]].groupby("subject")
    ]
    return bool(np.mean(flat) > 1 / 3)


def individuals(
    run: Run, observed: Observations, titles: pd.Series, layout: FitLayout | None = None
) -> Individuals:
    """Build the individual fits of some subjects. `titles` maps each subject to a panel title."""
    layout, endpoint = layout or fit_layout(run, observed), observed.endpoint
    points, doses, blq = (
        rows[rows["subject"].isin(titles.index)]
        for rows in (_quantified(run, observed), _doses(run), blq_marks(run, observed))
    )
    # The censored samples that the model fits belong on the time axis, with curves up to them.
    fitted = (
        _up_to_the_first_late(blq, points)
        .dropna(subset="record")
        .astype({"record": int})
        .set_index("record")
    )
    sampled = pd.concat([points, fitted.drop(columns="lloq")]) if len(fitted) else points
    sampled = sampled.sort_index().assign(course=courses(run.records))
    most = _MOST_SEGMENTS[layout.n_columns] if layout.broken else 1
    segments = sampled_occasions.segments(sampled, doses, most=most, sparingly=layout.sparingly)
    segments = _with_room_for_lone_times(segments)
    clocks = sampled_occasions.clocks(sampled)
    sampled, doses, blq = (
        rows.assign(segment=sampled_occasions.segment_of(rows, segments, clocks))
        for rows in (sampled, doses, blq)
    )
    points, doses, blq = sampled.loc[points.index], *(r[r["segment"] >= 0] for r in (doses, blq))

    def with_panel(rows: pd.DataFrame) -> pd.DataFrame:
        return rows.assign(panel=pd.Categorical(rows["subject"].map(titles), titles))

    dense = curves(run, endpoint, sampled, doses)
    if dense and "IPRED" in points and "IPRED" not in dense.values:
        dense = None  # the tabled individual predictions are worth more than a smooth PRED
    lines = points if dense is None else dense.values
    crowded = _crowded(segments, doses, lines, layout) if dense else []
    marks = points[points["segment"].isin(crowded)]
    lines = lines[~lines["segment"].isin(crowded)]
    columns = ["panel", "period", "TIME", "DV", "PRED", "IPRED", "segment"]
    averaged = observed.frame["DV"].nunique() <= _GROUPS and (
        observed.frame.groupby("subject").size().median() > _MOST_COUNTS
    )
    limits = blq["lloq"].unique()
    return Individuals(
        points=with_panel(_means(points) if averaged else points).filter(
            [*columns, "ID", "subject"]
        ),
        blq=_crosses(with_panel(blq), observed, columns),
        averaged=bool(averaged),
        lines=with_panel(lines).filter([*columns, "course"]),
        marks=with_panel(marks).filter(columns),
        smooth=dense is not None,
        doses=with_panel(doses)[["panel", "TIME", "segment"]],
        segments=with_panel(segments),
        x_label=run.settings.column_label("TIME"),
        y_label=with_unit(measured_quantity(run, endpoint)[0] or endpoint.label, endpoint.unit),
        lloq=endpoint.lloq or (limits[0] if len(limits) == 1 and limits[0] > 0 else None),
        layout=layout,
        at_records=dense is not None and dense.at_records,
    )


def _crosses(blq: pd.DataFrame, observed: Observations, columns: list[str]) -> pd.DataFrame:
    """Give each BLQ sample the height of its cross, its ID, and what a page says of it."""
    on_a_page = {"x": blq["TIME"], "y": np.nan, "BLQ, limit": blq["lloq"]}  # a limit is no result
    return (
        blq.assign(DV=blq["lloq"].fillna(observed.lowest_positive))
        .filter([*columns, "lloq", "subject"])
        .assign(ID=blq["subject"].map(observed.frame.groupby("subject")["ID"].first()))
        .assign(**{f"{SHOWN}{name}": values for name, values in on_a_page.items()})
    )


def _up_to_the_first_late(blq: pd.DataFrame, points: pd.DataFrame) -> pd.DataFrame:
    """Keep only the first of the BLQ samples that follow a period's last quantified one."""
    late = blq[blq["TIME"] > blq["period"].map(points.groupby("period")["TIME"].max())]
    return blq.drop(late.index[late.duplicated("period")])


def _means(points: pd.DataFrame) -> pd.DataFrame:
    """Replace each segment's observations by the means of a dozen groups of consecutive ones."""
    rank = points.groupby("segment")["TIME"].rank(method="first", pct=True)
    keys = ["subject", "ID", "period", "segment", np.ceil(rank * _GROUPS).rename("group")]
    return points.groupby(keys)[["TIME", "DV"]].mean().reset_index()


def _with_room_for_lone_times(segments: pd.DataFrame) -> pd.DataFrame:
    """Give a subject who has one sampling time, and no dose before it, the others' time axis."""
    is_lone = (segments["share"] == 1) & (segments["start"] == segments["end"])
    return segments.assign(
        start=segments["start"].mask(is_lone, min(segments["start"].min(), 0)),
        end=segments["end"].mask(is_lone, segments["end"].max()),
    )


def _crowded(
    segments: pd.DataFrame, doses: pd.DataFrame, lines: pd.DataFrame, layout: FitLayout
) -> list[int]:
    """List the parts of cut axes in which doses make more peaks than curves can show.

    The many steps of a controlled infusion make none.
    """
    pred = lines.groupby("segment")["PRED"]
    travelled = pred.diff().abs().groupby(lines["segment"]).sum() / (pred.max() - pred.min())
    n_doses = doses["segment"].value_counts().reindex(segments.index, fill_value=0)
    n_peaks = np.fmin(n_doses, 2 * travelled.reindex(segments.index))
    has_room = n_peaks <= _MOST_CYCLES * segments["share"] / layout.n_columns
    return segments.index[~has_room & (segments["share"] < 1) & layout.broken].tolist()


@once_per_run
def _doses(run: Run) -> pd.DataFrame:
    """The `subject`, `period` and TIME of every dose, additional ones included.

    `restarts` marks those that come with a reset or at steady state.
    """
    records = run.records
    recorded = records.assign(period=periods(records), restarts=restarts(records))
    given = pd.concat(
        [recorded[is_dose(records)], additional_doses(records).assign(restarts=False)]
    )
    return given.groupby(["subject", "period", "TIME"], as_index=False)[["restarts"]].any()


def subject_titles(observed: Observations) -> pd.Series:
    """Title each subject who has observations."""
    return titles_of(observed.frame.groupby("subject")["ID"].first().astype(float).map(plain))


def titles_of(ids: pd.Series) -> pd.Series:
    """Title each subject, as ``ID 7``. A repeated ID also gets the subject's number in the file."""
    titles = ids.map("ID {}".format)
    return titles.mask(titles.duplicated(keep=False), titles + ", no. " + ids.index.astype(str))


def pages(titles: pd.Series, *, everyone: bool, per_page: int) -> list[pd.Series]:
    """Divide the subjects' `titles` into pages of individual fits.

    Unless `everyone` is set, at most `MAX_INDIVIDUALS` are kept, evenly spaced through the data
    set.
    """
    titles = titles if everyone else _evenly_spaced(titles)
    return [titles.iloc[start : start + per_page] for start in range(0, len(titles), per_page)]


def _evenly_spaced(titles: pd.Series) -> pd.Series:
    n = min(len(titles), MAX_INDIVIDUALS)
    return titles.iloc[np.linspace(0, len(titles) - 1, n).round().astype(int)]


def ranked_subjects(observed: Observations, *, residual: str, each: int) -> dict[str, pd.Series]:
    """Pick `each` of the "best", "median" and "worst" fitted subjects, and return their titles.

    Subjects are ranked by the root mean square of the column `residual`, the best first. Those with
    under half the median number of observations are left out, since a single sample is fitted best
    or worst by chance.
    """
    values = observed.frame.dropna(subset=[residual])
    squares = (values[residual] ** 2).groupby(values["subject"])
    order = squares.mean()[squares.size() >= squares.size().median() / 2].sort_values().index
    n = min(each, len(order) // 3)
    middle, titles = (len(order) - n) // 2, subject_titles(observed)
    return {
        "best": titles[order[:n]],
        "median": titles[order[middle : middle + n]],
        "worst": titles[order[len(order) - n :]],
    }
