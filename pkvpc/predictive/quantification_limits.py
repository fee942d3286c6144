"""Finding an endpoint's LLOQ and ULOQ, and which of its samples lie outside them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pkvpc.formatting import counted, rounded
from pkvpc.nonmem.dataset.events import LIMIT_ITEMS
from pkvpc.nonmem.inputs import study_item
from pkvpc.stats.bins import Floats, Indices
from pkvpc.stats.censoring import ROUNDING, Censoring, holds_logarithms, nearest_limit, on_dv_scale

SETTINGS = "from the settings"
CODE = "from the model's code"
_INFERRED = "inferred"
UPPER_ITEMS = ("ULOQ", "ULQ")
_UPPER_FLAG = re.compile("(IS)?(ALQ|AQL|ALOQ|AULOQ)_?(FL|FLG|FLAG|FN|N)?")
_SAME = 1e-9  # relative tolerance between a value and a log-transformed limit
_TELLING_FRACTION, _TELLING_COUNT = 0.02, 10  # of simulated values under the lowest observed one
_LEAST_PILE = 5
_LOWEST_FEW = 6
_LEAST_RATIO = 1.5  # the smallest ratio at which two studies' limits count as different
_PILED = "; values that equal it recurred as if imputed, and were counted as {} it"
_LEAST_CUT_SHORT = 3
_CUT_SHORT = (
    "Profiles ended early at their first BLQ sample, so later ones seem to have been removed (M6)."
)


@dataclass(frozen=True, eq=False)
class Limit:
    """A lower or an upper limit of quantification of an endpoint's samples.

    Attributes
    ----------
    censoring
        Each sample's limit on the scale of DV, and whether the sample is censored.
    levels
        The distinct limits in the units of measurement, in ascending order.
    source
        Where the limit came from, in words: "from the settings".
    flagged
        For each sample, whether a flag in the data or the model's code marks it as censored.
    n_missing
        The number of censored samples that are known to exist, but cannot be simulated.
    doubt
        A sentence with any other reason not to trust the fraction of censored samples.
    """

    censoring: Censoring
    levels: tuple[float, ...]
    source: str
    flagged: NDArray[np.bool_]
    n_missing: int
    doubt: str = ""

    @property
    def name(self) -> str:
        return "ULOQ" if self.censoring.upper else "LLOQ"

    @property
    def mark(self) -> str:
        """The abbreviation for a sample outside the limit: BLQ or ALQ."""
        return "ALQ" if self.censoring.upper else "BLQ"

    @property
    def side(self) -> str:
        return "above" if self.censoring.upper else "below"

    @property
    def sign(self) -> str:
        return ">" if self.censoring.upper else "<"

    @property
    def is_given(self) -> bool:
        """Whether the limit was stated somewhere, and not inferred from the observed values."""
        return not self.source.startswith(_INFERRED)

    def sentence(self, unit: str | None) -> str:
        """Word the limit and its source as a sentence for a caption."""
        kind = "upper" if self.censoring.upper else "lower"
        source = self.source.removeprefix(SETTINGS)
        source = f", {source}" if source == self.source else source
        return f"The {kind} limit of quantification ({self.name}) was {self.amount(unit)}{source}."

    def amount(self, unit: str | None) -> str:
        """Word the limit with its unit, as in "2 ng/mL"."""
        return f"{self.value} {unit or ''}".strip()

    def take(self, positions: Indices) -> "Limit":
        """Return the limit for only the samples at these `positions`."""
        censoring = self.censoring.take(positions)
        kept = np.isin(np.unique(self.censoring.limit), censoring.limit)
        levels = tuple(np.array(self.levels)[kept].tolist())
        return replace(self, censoring=censoring, levels=levels, flagged=self.flagged[positions])

    def with_blq_samples_kept(self) -> "Limit":
        """Return the limit, marked as having all its BLQ samples unless some are known to lack.

        This is for data whose pre-dose BLQ samples show that BLQ samples were not removed.
        """
        complete = not (self.n_missing or self.doubt)
        return replace(self, censoring=replace(self.censoring, complete=complete))

    def doubted(self, why: str) -> "Limit":
        """Return the limit, marked as lacking censored samples for the reason `why`.

        A VPC then compares only the quantified values, and not the fraction censored.
        """
        return replace(self, censoring=replace(self.censoring, complete=False), doubt=why)

    @property
    def value(self) -> str:
        """The limit as text, or the range of the limits."""
        ends = (self.levels[0], self.levels[-1])
        return " to ".join(dict.fromkeys(f"{rounded(end, 4):g}" for end in ends))

    @property
    def gap(self) -> str:
        """A sentence on the censored samples that the data lack; empty if they lack none."""
        if self.doubt:
            return self.doubt
        if self.n_missing:
            return (
                f"{counted(self.n_missing, f'dropped {self.mark} sample')} could not be simulated."
            )
        if not self.censoring.complete:
            return "The data held no sample below it; any may have been removed beforehand."
        return ""


def find_limit(
    samples: pd.DataFrame,
    *,
    flagged: NDArray[np.bool_],
    stated: tuple[Floats | float, str] | None,
    log_base: float | None,
    n_missing: int = 0,
    suspected: bool = False,
    drug_free: NDArray[np.bool_] | None = None,
    in_code: Sequence[Floats] = (),
) -> Limit | None:
    """Find the lower limit of quantification (LLOQ) of an endpoint, or None if nothing shows one.

    A `stated` limit comes first, then a data item such as LLOQ. Without either, there must be
    evidence of censoring: BLQ samples, or a lowest value that repeats as if it were imputed. The
    limit is then a value `in_code` that fits the data, or else the lowest quantified value.

    Parameters
    ----------
    samples
        The endpoint's observation records.
    flagged
        For each sample, whether it is marked as BLQ.
    stated
        The limit in measured units, for all samples or for each, and words for its source.
    log_base
        The base of the logarithm, if DV is the logarithm of the measured value.
    n_missing
        The number of BLQ samples that are known to exist, but are not among `samples`.
    suspected
        Whether to infer a limit even without evidence of censoring in `samples`.
    drug_free
        For each sample, whether it precedes any dose. Such a sample is no evidence of censoring.
    in_code
        Each sample's value of every variable in the model's code that may hold the limit.
    """
    dv = samples["DV"].to_numpy(dtype=float)
    if not (quantified := ~flagged & np.isfinite(dv)).any():
        return None
    exposed = np.ones(len(dv), dtype=bool) if drug_free is None else ~drug_free
    lloq: Floats | float
    if stated:
        lloq, source = on_dv_scale(stated[0], log_base), stated[1]
    elif column := next(_columns(samples, LIMIT_ITEMS, quantified, log_base), None):
        lloq, source = column
    elif (pile := _imputed_value(samples, dv, quantified & exposed)) is not None:
        lloq = dv[quantified & (dv > pile)].min()
        piled_at = log_base**pile if log_base else pile
        source = (
            f"{_INFERRED} as the lowest value above {piled_at:.4g}, which recurred as if imputed"
        )
    elif (flagged & exposed).any() or n_missing or suspected:
        measured = quantified & exposed & ((dv > 0) | bool(log_base))
        lloq = dv[measured if measured.any() else quantified].min()
        source = f"{_INFERRED} as the lowest quantified value"
        by_study = _by_study(samples, measured, flagged & exposed, log_base)
        if (by_study > lloq).any():
            lloq, source = (
                np.fmax(lloq, by_study),
                f"{source} of each assay, which differed by study",
            )
    else:
        return None
    if source.startswith(_INFERRED):
        coded = nearest_limit(in_code, dv, quantified & (dv >= lloq), log_base)
        if coded is not None and (np.ptp(coded) > 0 or np.ndim(lloq) == 0):
            lloq, source = coded, CODE
        elif np.ndim(lloq) == 0 and (just_under := _round(dv[quantified & (dv >= lloq)], log_base)):
            lloq = on_dv_scale(just_under, log_base)
            source = source.replace(" as the lowest", " by rounding down the lowest")
    limits = np.broadcast_to(lloq, dv.shape)
    if not np.isfinite(limits).all():
        return None
    below, piled = _under(samples, dv, limits, flagged, log_base)
    if piled:
        source += _PILED.format("below")
    levels = _levels(limits, log_base)
    censoring = Censoring(limits, below, complete=bool(below.any()) and not n_missing)
    limit = Limit(censoring, levels, source, flagged, n_missing)
    return limit.doubted(_CUT_SHORT) if censoring.complete and _cut_short(samples, below) else limit


def find_upper_limit(
    samples: pd.DataFrame,
    *,
    flagged: NDArray[np.bool_],
    stated: tuple[Floats | float, str] | None,
    log_base: float | None,
    n_missing: int = 0,
) -> Limit | None:
    """Find the upper limit of quantification (ULOQ) of an endpoint, or None if nothing shows one.

    A `stated` limit comes first, then a data item such as ULOQ. Otherwise it is the highest
    quantified value, provided that some samples are `flagged` as above the limit. The parameters
    are those of `find_limit`.
    """
    dv = samples["DV"].to_numpy(dtype=float)
    if not (quantified := ~flagged & np.isfinite(dv)).any():
        return None
    uloq: Floats | float
    if stated:
        uloq, source = on_dv_scale(stated[0], log_base), stated[1]
    elif column := next(_columns(samples, UPPER_ITEMS, quantified, log_base), None):
        uloq, source = column
    elif flagged.any() or n_missing:
        uloq, source = dv[quantified].max(), f"{_INFERRED} as the highest quantified value"
    else:
        return None
    limits = np.broadcast_to(uloq, dv.shape)
    if not np.isfinite(limits).all():
        return None
    above, piled = _under(samples, -dv, -limits, flagged, log_base)
    censoring = Censoring(limits, above, complete=not n_missing, upper=True)
    if piled:
        source += _PILED.format("above")
    return Limit(censoring, _levels(limits, log_base), source, flagged, n_missing)


def flagged_above(records: pd.DataFrame) -> NDArray[np.bool_]:
    """The records that a data item such as ``ALQ`` flags as above the upper limit."""
    flags = records[list(filter(_UPPER_FLAG.fullmatch, records.columns))]
    flags = flags.apply(pd.to_numeric, errors="coerce").fillna(0)
    return (flags.loc[:, flags.isin([0, 1]).all() & (flags == 0).any()] > 0).any(axis=1).to_numpy()


def is_telling(fraction: float, n: int) -> bool:
    """Whether too many simulated values lie below the lowest of `n` observations for chance.

    `fraction` is the fraction of the simulated values that do. It must reach 2% and 10 / `n`.
    """
    return fraction >= max(_TELLING_FRACTION, _TELLING_COUNT / n)


def _under(
    samples: pd.DataFrame,
    dv: Floats,
    limits: Floats,
    flagged: NDArray[np.bool_],
    log_base: float | None,
) -> tuple[NDArray[np.bool_], bool]:
    """Mark the BLQ samples: those flagged, below their limit, or imputed at the limit.

    Also returns whether any were imputed, which shows as many values exactly at the limit.
    """
    under = flagged | (dv < limits - _SAME * np.abs(limits))
    at_limit = np.abs(dv - limits) <= ROUNDING * (1 if log_base else np.abs(limits))
    rest = ~flagged & np.isfinite(dv) & (at_limit | ~under)
    piled = _imputed_value(samples, np.where(at_limit, 0, dv - limits), rest) == 0
    return under | (at_limit & piled), piled


def _levels(limits: Floats, log_base: float | None) -> tuple[float, ...]:
    """List the distinct limits in the units of measurement."""
    distinct = np.unique(limits)
    return tuple((log_base**distinct if log_base else distinct).tolist())


def _cut_short(samples: pd.DataFrame, below: NDArray[np.bool_]) -> bool:
    """Whether all but the first of consecutive BLQ samples seem to have been removed (method M6).

    The sign is that no profile ends in two BLQ samples, though several end early in one.
    """
    clocks = samples.select_dtypes("number").filter(["TAD", "TIME"])
    if "subject" not in samples or clocks.empty:
        return False
    time = clocks.iloc[:, 0]
    last = ~(time.groupby(samples["subject"]).shift(-1) >= time).to_numpy()
    if (below & last)[1:][(below & ~last)[:-1]].any():
        return False
    typical_end = time[last & ~below].median() if (last & ~below).any() else time.max()
    return bool((time[last & below] < 0.8 * typical_end).sum() >= _LEAST_CUT_SHORT)


def _columns(
    samples: pd.DataFrame,
    names: Sequence[str],
    quantified: NDArray[np.bool_],
    log_base: float | None,
) -> Iterator[tuple[Floats, str]]:
    """Yield the limits, on the scale of DV, and their source from each data item among `names`.

    An item counts only if most of the quantified values lie within it.
    """
    dv = samples["DV"].to_numpy(dtype=float)[quantified]
    for name in samples.select_dtypes("number").columns.intersection(names):
        column = samples[name]  # a single limit may be written only on the censored samples
        given = column.fillna(column.max() if column.nunique() == 1 else np.nan).to_numpy(float)
        if holds_logarithms(given, dv, log_base):
            limits = given
        elif (given > 0).all():
            limits = np.asarray(on_dv_scale(given, log_base))
        else:
            continue
        within = dv <= limits[quantified] if name in UPPER_ITEMS else dv >= limits[quantified]
        if within.mean() > 0.5:
            yield limits, f"from the data item {name}"


def _by_study(
    samples: pd.DataFrame,
    measured: NDArray[np.bool_],
    flagged: NDArray[np.bool_],
    log_base: float | None,
) -> Floats:
    """Infer a separate LLOQ for each study whose assay had a higher limit; NaN for other samples.

    Such a study has BLQ samples, and below its values a gap that is wider on the log scale than the
    span of its lowest six. With one limit for all studies, the chance of that is 1 in 32. Its limit
    is taken as its lowest value.
    """
    limits = np.full(len(samples), np.nan)
    if not (name := study_item(samples.columns)) or not measured.any():
        return limits
    dv = samples["DV"].to_numpy(dtype=float)
    logs = dv * np.log(log_base) if log_base else np.log(np.where(measured, dv, np.nan))
    for study in samples.loc[flagged, name].unique():
        in_study = (samples[name] == study).to_numpy()
        lowest = np.sort(logs[in_study & measured])[:_LOWEST_FEW]
        if len(lowest) == _LOWEST_FEW:
            gap = lowest[0] - logs[measured].min()
            if gap > max(np.ptp(lowest), np.log(_LEAST_RATIO)):
                limits[in_study] = dv[in_study & measured].min()
    return limits


def _round(quantified: Floats, log_base: float | None) -> float | None:
    """Guess the LLOQ as a round number just under the lowest quantified value, or return None.

    The number is in measured units, and has one significant digit or is 25 times a power of ten.
    The lowest value must exceed it by at most 5%, and by no more than the six lowest values
    span.
    """
    lowest = np.unique(quantified)[:_LOWEST_FEW]
    lowest = log_base**lowest if log_base else lowest
    if lowest[0] <= 0:
        return None
    steps = 10 ** np.floor(np.log10(lowest[0])) * np.array([2.5, *range(1, 10)])
    limit = rounded(steps[steps <= lowest[0] * (1 + _SAME)].max(), 2)
    return limit if _SAME * limit < lowest[0] - limit <= min(limit / 20, np.ptp(lowest)) else None


def _imputed_value(
    samples: pd.DataFrame, dv: Floats, quantified: NDArray[np.bool_]
) -> float | None:
    """Return the lowest DV if it repeats as an imputed value would, such as LLOQ/2; else None."""
    if "PRED" in samples:
        quantified = quantified & (samples["PRED"] != 0).to_numpy()
    values, counts = np.unique(dv[quantified], return_counts=True)
    continuous = len(values) > max(20, counts[1:].sum() / 10)
    if continuous and counts[0] >= max(_LEAST_PILE, 4 * counts[1:6].max()):
        return float(values[0])
    return None
