"""Sort observations into strata and bins, by the binning method that the VPC options name."""

import math
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pkvpc.errors import DataError, SettingsError
from pkvpc.formatting import counted, plain
from pkvpc.settings.vpc import MOST_BINS, VpcOptions
from pkvpc.stats.bins import (
    ENOUGH,
    Floats,
    Indices,
    assign_bins,
    automatic_edges,
    round_edges,
    with_whole_visits,
    with_whole_windows,
    without_zigzag,
)
from pkvpc.stats.conventions import CONVENTIONS

COLUMNS = ["stratum", "bin", "bin_lo", "bin_hi", "n", "x"]
_METHODS = {
    "count": "of about equal counts",
    "width": "of equal width",
    "cluster": "with the least spread of x within them",
    "density": "by PsN's automatic method",
}


def sort_into_bins(
    x: Floats,
    strata: pd.Categorical,
    keep: NDArray[np.bool_],
    present: NDArray[np.bool_],
    options: VpcOptions,
    nominal: Floats | None = None,
    profile: Floats | None = None,
    occasions: Indices | None = None,
) -> tuple[list[Indices], pd.DataFrame]:
    """Assign records to bins within each stratum.

    Parameters
    ----------
    x, strata : shape (n_records,)
        Each record's value on the x axis, and its stratum.
    keep : shape (n_records,)
        The records to assign.
    present : shape (n_records,)
        The records that have an observation. Only these determine the edges and count in ``n``.
    options
        The binning method, any given edges, and the convention to follow.
    nominal : shape (n_records,)
        Each record's nominal time, for one bin per nominal value; `x` serves by default.
    profile : shape (n_records,)
        Predictions that rise and fall once along `x`. Automatic bins do not make them zigzag.
    occasions : shape (n_records,)
        If `x` is the time after dose, a number for each subject's dose. Automatic bins then keep
        each sampling window whole.

    Returns
    -------
    members
        For each bin that holds an observation, the positions of its records.
    bins
        A row for each of those bins: ``stratum``, its number ``bin`` from 1, its edges ``bin_lo``
        and ``bin_hi``, ``n``, its median or mean ``x``, and any ``nominal`` value.
    """
    convention, given = CONVENTIONS[options.convention], _given_edges(options, strata)
    by_stratum = options.bins_by_stratum
    pooled = not (convention.bins_by_stratum if by_stratum is None else by_stratum)
    by_value = options.method == "nominal"
    key = nominal if by_value and nominal is not None else x
    shaping = keep & present
    pooled = pooled and bool(shaping.any()) and not by_value and not options.shared_edges
    shared = _edges(x[shaping], options) if pooled else None
    members, rows = [], []
    for code, stratum in enumerate(strata.categories):
        records = np.flatnonzero(keep & (strata.codes == code))
        if not (seen := records[present[records]]).size:
            continue
        if by_value:
            values, edges = _nominal_bins(x[seen], key[seen])
            bins = pd.Index(values).get_indexer(key[records])
        else:
            fixed = given.get(stratum, shared)
            edges = _edges(x[seen], options) if fixed is None else fixed
            is_automatic = fixed is None and options.method == "auto"
            if occasions is not None and is_automatic:
                edges = with_whole_windows(edges, x[seen], occasions[seen])
                edges = with_whole_visits(edges, x[seen], occasions[seen])
            if profile is not None and is_automatic:
                edges = without_zigzag(edges, x[seen], profile[seen])
            bins = assign_bins(x[records], edges, closed=options.closed)
        for index in np.unique(bins[present[records] & (bins >= 0)]):
            members.append(inside := records[bins == index])
            at = x[inside[present[inside]]]
            place = at.mean() if convention.mean_x else np.median(at)
            row = (stratum, index + 1, *edges[index : index + 2], len(at), place)
            rows.append((*row, values[index]) if by_value else row)
    return members, pd.DataFrame(rows, columns=[*COLUMNS, "nominal"] if by_value else COLUMNS)


def describe_bins(options: VpcOptions, n_bins: int) -> str:
    """A sentence for a caption on the number of bins and the method that made them."""
    side = f"closed on the {options.closed}"
    if options.shared_edges:
        return f"Bin edges: {', '.join(map(plain, options.shared_edges))}, {side}."
    if options.method == "edges":
        return f"{counted(n_bins, 'bin')}, with edges given by stratum, {side}."
    if options.method == "nominal":
        return f"{counted(n_bins, 'bin')}, one for each value of {options.bin_by or options.x}."
    if options.method in _METHODS:
        return f"{counted(n_bins, 'bin')} {_METHODS[options.method]}, {side}."
    return f"{counted(n_bins, 'bin')}, with edges between the sampling times."


def _given_edges(options: VpcOptions, strata: pd.Categorical) -> dict[str, Floats | None]:
    """The edges that the options give for each stratum; a stratum with none is left out."""
    if options.shared_edges:
        return dict.fromkeys(strata.categories, np.array(options.shared_edges))
    if options.method != "edges" or not isinstance(options.bins, dict):
        return {}
    known = {"".join(name.lower().split()): name for name in strata.categories}
    found: dict[str, Floats | None] = {}
    for name, edges in options.bins.items():
        if (stratum := known.get("".join(name.lower().split()).removesuffix(".0"))) is None:
            names = "; ".join(strata.categories)
            raise SettingsError(
                f"`bins` has edges for the stratum {name}, but there is no such stratum.",
                remedy=f"Choose from: {names}." if names else "Set `stratify` as well.",
            )
        found[stratum] = np.array(edges)
    return found


def _edges(x: Floats, options: VpcOptions) -> Floats:
    """Compute bin edges for `x` by the method of the options."""
    method, k = options.method, options.n_bins
    if method not in _METHODS or not np.ptp(x):
        return automatic_edges(x, most=k)

    from pkvpc.stats import clustering

    sample, by_tool = clustering.Sample.of(x), (method, options.convention)
    if method == "density":
        bounds = clustering.at_low_density(sample, k)
        return (
            automatic_edges(x, most=k)
            if bounds is None
            else _midpoint_edges(x, sample.before[bounds])
        )
    sturges = math.ceil(math.log2(len(x)) + 1)
    k = k or (sturges if options.convention == "vpc" else max(min(len(x) // ENOUGH, 10), 1))
    if method == "width":
        return np.linspace(x.min(), x.max(), k + 1)
    bounds = (clustering.equal_counts if method == "count" else clustering.least_variance)(
        sample, k
    )
    if by_tool in (("count", "psn"), ("cluster", "vpc")):  # whose edges are each group's last value
        return sample.values[np.maximum(bounds - 1, 0)]
    return round_edges(np.sort(x), sample.before[bounds[1:-1]].tolist())


def _midpoint_edges(x: Floats, cuts: Indices) -> Floats:
    """Edges midway across the gaps at `cuts`; the outer bins are symmetric about their means."""
    x = np.sort(x)
    inner, margin = (x[cuts[1:-1] - 1] + x[cuts[1:-1]]) / 2, np.ptp(x) / 1000
    low, high = 2 * x[: cuts[1]].mean() - inner[0], 2 * x[cuts[-2] :].mean() - inner[-1]
    return np.r_[
        low if low < x[0] else x[0] - margin, inner, high if high > x[-1] else x[-1] + margin
    ]


def _nominal_bins(x: Floats, nominal: Floats) -> tuple[Floats, Floats]:
    """The nominal values in the order of their median x, and edges halfway between those."""
    centres = pd.Series(x).groupby(nominal).median().sort_values(kind="stable")
    if len(centres) > MOST_BINS:
        raise DataError(
            f"A bin for each nominal value would give {len(centres):,}, and the most is "
            f"{MOST_BINS}.",
            remedy="Name the column of nominal times with `bin_by`, or choose another `binning`.",
        )
    inner = [(a + b) / 2 for a, b in pairwise(centres)]
    low, *_, high = round_edges(np.sort(x), [])
    return centres.index.to_numpy(), np.array([low, *inner, high])
