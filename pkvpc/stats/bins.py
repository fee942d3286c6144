"""Automatic bin edges for a VPC's x axis, and the assignment of values to bins."""

import math
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

ENOUGH = 20  # values in a bin, for its 5th and 95th percentiles to mean something
_FEWEST = 5  # the fewest values in a bin of a small study
_TARGET_BINS = 13  # sets the initial penalty for each cut
_WIDE = 1 / 4  # the fraction of the axis beyond which a bin is penalised for its width
_NARROW = 1 / 16  # the fraction of the axis below which a bin is not split further
_FEW_BINS, _MOST_BINS, _MOST_VISITS = 10, 16, 20
_DIP = 1.5  # the ratio by which a bin's median must lie under both its neighbours' to be a dip
_WINDOW = 1.35  # the largest ratio of the latest to the earliest time in a sampling window
_APART = 1.5  # how many times its width a sampling window lies from any other sample
_ONE_VISIT = 1 / 30  # the fraction of the axis over which the times of one visit may scatter
_REPEATS = 0.1  # the largest fraction of a window's samples that are a profile's second in it
# The SD of x, as a fraction of the axis, below which a bin is not worth splitting: early and late.
_FINEST = (1 / 500, 1 / 40)


def assign_bins(x: Floats, edges: Floats, *, closed: Literal["right", "left"]) -> Indices:
    """The bin number of each value, from 0, or -1 for a value outside the edges.

    `closed` is the side on which a bin includes its edge. Both outer edges are always included.

    >>> assign_bins(np.array([0.0, 4, 8, 9]), np.array([0.0, 4, 8]), closed="right").tolist()
    [0, 0, 1, -1]
    """
    bins = np.searchsorted(edges[1:-1], x, side="left" if closed == "right" else "right")
    return np.where((x >= edges[0]) & (x <= edges[-1]), bins, -1)


def automatic_edges(x: Floats, *, most: int | None = None) -> Floats:
    """Choose round bin edges in the gaps between sampling times, with enough values per bin.

    `x` has shape (n_obs,), and `most` is the largest number of bins. If there are only a few
    distinct times, each with enough values, every time gets a bin.

    Otherwise, a cut is considered only at a gap that is the widest in its neighbourhood, so that
    the samples around one protocol time stay together. Among those cuts, dynamic programming
    minimises the sum of the logarithms of the bins' SDs, weighted by their counts. This treats the
    dense start and the sparse end of a profile alike. Each cut has a penalty, which is lower at a
    clear gap and is raised until the bins are few enough. Very wide bins are penalised too. In a
    small study, bins may hold fewer values if that gives each visit a bin. Last, wide bins that are
    not one visit are split where the numbers allow.

    >>> automatic_edges(np.repeat([1.0, 2, 4, 8, 24], 20)).tolist()
    [0.5, 1.5, 3.0, 6.0, 15.0, 24.5]
    """
    x = np.sort(x)
    least = max(min(len(x) // 6, ENOUGH), _FEWEST, len(x) // 100)
    counts = np.unique(x.round(9), return_counts=True)[1]
    if len(counts) <= (most or _MOST_VISITS) and counts.min() >= least:
        return round_edges(x, counts.cumsum()[:-1].tolist())
    cuts = _cuts(x, least, most)
    for few in (n for n in (ENOUGH // 2, _FEWEST) if n < least <= ENOUGH):
        finer = _cuts(x, few, most)
        if _fraction_in_visits(x, finer) > max(_fraction_in_visits(x, cuts) + 0.15, 0.6):
            cuts = finer
    while len(cuts) + 1 < (most or _MOST_BINS) and (cut := _further_cut(x, cuts)):
        cuts = sorted([*cuts, cut])
    return round_edges(x, cuts)


def without_zigzag(edges: Floats, x: Floats, profile: Floats) -> Floats:
    """Merge bins where the median of a `profile` after a dose dips and rises again repeatedly.

    That happens where groups with different exposures were sampled in turn. Prediction correction
    can only even them out if they share a bin, so each dip is joined to the bin after it.

    >>> x = np.arange(1.0, 7)
    >>> without_zigzag(np.arange(0.5, 7), x, np.array([90.0, 20, 60, 12, 40, 8])).tolist()
    [0.5, 1.5, 3.5, 5.5, 6.5]
    """
    bins = assign_bins(x, edges, closed="right")
    medians = np.array([np.median(profile[bins == n]) for n in range(len(edges) - 1)])
    dips = 1 + np.flatnonzero(_DIP * medians[1:-1] < np.minimum(medians[:-2], medians[2:]))
    return np.delete(edges, dips + 1) if len(dips) > 1 else edges


def with_whole_windows(edges: Floats, x: Floats, occasions: Indices) -> Floats:
    """Remove the edges that cut through a sampling window, such as 1.8 to 2.2 h after a dose.

    `x` is the time after dose, and `occasions` numbers the profile to which each sample belongs.
    A window is narrow beside that time and beside the gaps around it, and a profile has one sample
    in it. Its times stand for one protocol time, so bins within it would only compare subjects.

    >>> x = np.array([1, 1.9, 2, 2.1, 5])
    >>> with_whole_windows(np.array([0, 1.5, 1.95, 2.05, 3, 6]), x, np.arange(5)).tolist()
    [0.0, 1.5, 3.0, 6.0]
    """
    times = np.unique(x)
    starts = 1 + np.flatnonzero(times[1:] > _WINDOW * times[:-1])
    gaps = np.r_[np.inf, times[starts] - times[starts - 1], np.inf]
    for n, window in enumerate(np.split(times, starts)):
        first, last = window[[0, -1]]
        sampled = occasions[(x >= first) & (x <= last)]
        is_narrow = last <= _WINDOW * first and _APART * (last - first) < gaps[n : n + 2].min()
        if len(starts) and is_narrow and len(np.unique(sampled)) >= (1 - _REPEATS) * len(sampled):
            edges = edges[(edges <= first) | (edges >= last)]
    return edges


def with_whole_visits(edges: Floats, x: Floats, subjects: Indices) -> Floats:
    """Remove the edges that cut through a visit, such as days 48 to 54 of a long study.

    Two bins are one visit if they lie close, beside both the axis and their time, and few subjects
    are in both. The samples of a late profile lie as close, but come from the same subjects.

    >>> x = np.array([0, 0, 49, 53, 300, 300.0])
    >>> with_whole_visits(np.array([0, 20, 50, 99, 310.0]), x, np.array([1, 2] * 3)).tolist()
    [0.0, 20.0, 99.0, 310.0]
    """
    bins, inner = assign_bins(x, edges, closed="right"), []
    for n in range(1, len(edges) - 1):
        early, late = bins == n - 1, bins == n
        if early.any() and late.any():
            first, second = np.median(x[early]), np.median(x[late])
            is_close = second - first < min(_ONE_VISIT * np.ptp(x), (_WINDOW - 1) * first / 2)
            if is_close and np.isin(subjects[late], subjects[early]).mean() <= _REPEATS:
                inner.append(n)
    return np.delete(edges, inner)


def _further_cut(x: Floats, cuts: list[int]) -> int | None:
    """Find where to split the widest bin that hides part of the curve; None if no bin does.

    Such a bin is no single visit. It spans over a quarter of the axis, or has many values to spare
    and either a seventh of all or a fair width among few bins. The cut leaves the least sum of
    squares, and is made only if the two parts lie clearly apart.
    """
    starts, bins, whole = [0, *cuts], np.split(x, cuts), np.ptp(x) or 1
    widths = np.array([np.ptp(each) for each in bins]) / whole
    is_visit = _are_visits(x, cuts, 0.55) & bool(cuts)
    for n in np.argsort(-widths, kind="stable"):
        values, is_wide = bins[n], widths[n] > _WIDE
        has_room = (len(bins) < _FEW_BINS and widths[n] > _NARROW) or len(values) > len(x) / 7
        if is_visit[n] or not (is_wide or has_room):
            continue
        fewest = ENOUGH // 2 if is_wide else 4 * ENOUGH
        at = np.arange(fewest, len(values) - fewest + 1)
        if len(at := at[values[at] - values[at - 1] > 1e-9 * whole]):
            sums = np.cumsum(values - values.mean())[at - 1]
            cut = int(at[(sums**2 / at / (len(values) - at)).argmax()])
            early, late = np.median(values[:cut]), np.median(values[cut:])
            if late - early > max(np.ptp(values) / 4, min((late - x[0]) / 4, _NARROW * whole)):
                return starts[n] + cut
    return None


def _are_visits(x: Floats, cuts: list[int], fraction: float) -> NDArray[np.bool_]:
    """Whether each bin is narrower than this `fraction` of the gaps around it."""
    low, high = np.array([np.percentile(each, [10, 90]) for each in np.split(x, cuts)]).T
    gaps = np.r_[np.inf, low[1:] - high[:-1], np.inf]
    return np.asarray(high - low < fraction * np.minimum(gaps[:-1], gaps[1:]))


def _fraction_in_visits(x: Floats, cuts: list[int]) -> float:
    """The fraction of the values in bins that are much narrower than the gaps around them."""
    if not cuts:
        return 0.0
    return float(np.diff([0, *cuts, len(x)])[_are_visits(x, cuts, 0.4)].sum() / len(x))


def _cuts(x: Floats, least: int, most: int | None) -> list[int]:
    """Positions at which to split the sorted `x` into bins of at least `least` values."""
    cuts, clarity = _gaps(x, reach=max(least // 2, len(x) // 50))
    penalty, most = len(x) / max(_TARGET_BINS, 2 * (most or 0)), most or _MOST_BINS
    while len(chosen := _best_cuts(x, cuts, penalty * (1.6 - 1.3 * clarity), least)) >= most:
        penalty *= 1.25
    return chosen


def round_edges(x: Floats, cuts: list[int]) -> Floats:
    """Bin edges at round numbers: around the sorted `x`, and before each position in `cuts`."""
    inner = [_roundest(*np.quantile(x[cut - 1 : cut + 1], [0.4, 0.6])) for cut in cuts]
    if x[0] == x[-1]:
        return x[0] + np.array([-0.5, 0.5])
    room = (x[-1] - x[0]) / 25
    before, after = np.minimum([inner[0] - x[0], x[-1] - inner[-1]] if inner else [room] * 2, room)
    low = _roundest(x[0] - before, x[0] - before / 4)
    high = _roundest(x[-1] + after / 4, x[-1] + after)
    return np.array([low if x[0] < 0 else max(low, 0), *inner, high])


def _gaps(x: Floats, *, reach: int) -> tuple[Indices, Floats]:
    """Find the gaps in the sorted `x` that are the widest within `reach` values on each side.

    Returns their positions, and the fraction of that neighbourhood's range which each gap takes.
    """
    gaps = np.diff(x)
    blocked = gaps <= 1e-9 * (x[-1] - x[0])
    cuts = []
    for gap in np.argsort(-gaps, kind="stable")[: np.count_nonzero(~blocked)].tolist():
        if not blocked[gap]:
            cuts.append(gap + 1)
            blocked[max(gap - reach + 1, 0) : gap + reach] = True
    at = np.sort(np.array(cuts, dtype=np.intp))
    stretch = x[np.minimum(at + reach - 1, len(x) - 1)] - x[np.maximum(at - reach, 0)]
    return at, gaps[at - 1] / stretch


def _best_cuts(x: Floats, cuts: Indices, penalties: Floats, least: int) -> list[int]:
    """Choose among `cuts` by dynamic programming, to minimise the bins' spread plus penalties."""
    if not len(cuts):
        return []
    scaled = (x - x[0]) / (x[-1] - x[0])
    at = np.array([0, *cuts, len(x)])
    sums, squares = (np.append(0, np.cumsum(scaled**power))[at] for power in (1, 2))
    best = np.append(0, np.append(penalties, 0))
    previous = np.zeros(len(at), dtype=np.intp)
    is_remote = np.append(False, scaled[cuts] - scaled[cuts - 1] > _WIDE)  # and so may be thinner
    fewest = np.where(is_remote & (len(x) - at[:-1] < least), max(least // 4, _FEWEST), least)
    for end in range(1, len(at)):
        n = at[end] - at[:end]
        mean = (sums[end] - sums[:end]) / n
        spread = np.sqrt(np.maximum((squares[end] - squares[:end]) / n - mean**2, 0))
        cost = n * np.log(spread + np.clip(mean / 10, *_FINEST))
        cost += 3 * len(x) * (scaled[at[end] - 1] - scaled[at[:end]] - _WIDE).clip(0) ** 2
        totals = np.where(n >= fewest[:end], best[:end] + cost, np.inf)
        previous[end] = totals.argmin()
        best[end] += totals.min()
    chosen, end = [], len(at) - 1
    while end := int(previous[end]):
        chosen.append(int(at[end]))
    return chosen[::-1]


def _roundest(low: float, high: float) -> float:
    """The number between `low` and `high` with the fewest digits, preferring a final 5."""
    top = math.ceil(math.log10(max(abs(low), abs(high))))
    candidates = (
        float(f"{round((low + high) / 2 / (step * 10.0**power)) * step}e{power}")
        for power in range(top, top - 17, -1)
        for step in (5, 1)
    )
    return next((value for value in candidates if low <= value <= high), (low + high) / 2)
