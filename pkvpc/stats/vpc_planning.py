"""Bin the observations of a continuous VPC and set up its correction, before any simulation."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pkvpc.errors import DataError
from pkvpc.formatting import listed, plain
from pkvpc.settings.vpc import VpcOptions
from pkvpc.stats.binning import sort_into_bins
from pkvpc.stats.bins import ENOUGH, Floats, Indices
from pkvpc.stats.censoring import Censoring
from pkvpc.stats.conventions import CONVENTIONS
from pkvpc.stats.correction import Correction, is_at_bound
from pkvpc.stats.vpc_plan import VpcPlan

INCOMPLETE = "with no value of DV, x or a stratifier"
NO_DOSE = "with no preceding dose"
GIVEN = "that the model took as baselines, and did not predict"
OUTSIDE = "outside the bins"
NO_PREDICTION = "with no finite prediction"
AT_BOUND = "with a prediction of {}, which could not be corrected"


@dataclass(frozen=True, eq=False)
class ReferenceValues:
    """Each record's PRED and SD across replicates under a reference design.

    Reference correction maps values to these. The SD is that of `correction.spread_of`.
    """

    pred: Floats
    spread: Floats


@dataclass
class _RecordFilter:
    """Tracks the records to `keep`, and counts the observations left out by reason."""

    keep: NDArray[np.bool_]
    present: NDArray[np.bool_]
    left_out: dict[str, int] = field(default_factory=dict)

    def leave_out(self, reason: str, which: NDArray[np.bool_]) -> None:
        """Drop the records marked in `which`; raise a `DataError` if no observation remains."""
        if count := int((which & self.keep & self.present).sum()):
            self.left_out[reason] = self.left_out.get(reason, 0) + count
        self.keep &= ~which
        if not (self.keep & self.present).any():
            reasons = listed(f"{count:,} {why}" for why, count in self.left_out.items())
            raise DataError(
                f"No observation is left for a VPC: {reasons or 'there are none'}.",
                remedy="Check the bins and the columns used.",
            )


def plan_vpc(
    x: Floats,
    dv: Floats,
    *,
    options: VpcOptions,
    pred: Floats | None = None,
    profile: Floats | None = None,
    occasions: Indices | None = None,
    given: NDArray[np.bool_] | None = None,
    bound: Floats | None = None,
    reference: ReferenceValues | None = None,
    strata: pd.Categorical | None = None,
    nominal: Floats | None = None,
    censorings: Sequence[Censoring] = (),
    present: NDArray[np.bool_] | None = None,
    thinned: bool = False,
) -> VpcPlan:
    """Bin the observations of a VPC, and compute their prediction correction.

    Observations that cannot be used are counted, and left out of both the observed and the
    simulated percentiles. By pkvpc's convention, censored values keep their rank if there is no
    correction and no censored sample is missing; otherwise they are left out too. Every array has
    shape (n_records,).

    Parameters
    ----------
    x, dv
        Each record's value on the x axis, and its observation on the scale of DV.
    options
        The binning, correction, percentiles and convention.
    pred
        Each record's population prediction, which any correction needs.
    profile
        If x is time after dose, each record's PRED in measured units, to guide automatic bins.
    occasions
        As for `sort_into_bins`.
    given
        True for an observation that the model takes as its input, and so does not predict.
    bound, nominal
        Each record's lower bound and nominal time, where the options name a column for them.
    reference
        The predictions and SDs to correct to, for reference correction.
    strata
        Each record's stratum; by default there is one stratum.
    censorings
        The censoring at the lower and the upper limit of quantification, if any.
    present
        False for a record that is simulated but has no observation.
    thinned
        Whether a simulated NaN means that the replicate lacks the record, and is not an error.
    """
    if strata is None:
        strata = pd.Categorical.from_codes(np.zeros(len(x), int), [""])
    present = np.ones(len(x), bool) if present is None else present
    records = _RecordFilter(np.ones(len(x), bool), present)
    known = np.isfinite(x) & (np.isfinite(dv) | ~present) & (strata.codes >= 0)
    if profile is not None:
        records.leave_out(NO_DOSE, np.isnan(x))
    records.leave_out(INCOMPLETE, ~known if nominal is None else ~known | np.isnan(nominal))
    if given is not None:
        records.leave_out(GIVEN, given)
    if options.shared_edges:
        records.leave_out(OUTSIDE, (x < options.shared_edges[0]) | (x > options.shared_edges[-1]))
    corrected = options.correction != "none"
    if options.correction != "pred":
        bound = None
    elif bound is None:
        bound = np.full(len(x), float(options.lower_bound))
    if corrected:
        if pred is None:
            raise ValueError("Prediction correction needs `pred`.")
        for each in [pred, reference.pred] if reference else [pred]:
            _drop_uncorrectable(records, each, bound, options)

    members, bins = sort_into_bins(
        x, strata, records.keep, present, options, nominal, profile, occasions
    )
    used = np.concatenate([np.zeros(0, np.intp), *members])
    records.leave_out(OUTSIDE, np.bincount(used, minlength=len(x)) == 0)
    censorings = [each.take(used) for each in censorings]
    whole = options.convention != "pkvpc" or all(each.complete for each in censorings)
    plan = VpcPlan(
        options=options,
        used=used,
        bins=bins,
        bounds=np.cumsum([0, *map(len, members)]),
        x=x[used],
        dv=np.where(present, dv, np.nan)[used],
        censorings=censorings,
        ranked=not censorings or options.convention == "tidyvpc" or (whole and not corrected),
        percentiles=(),
        thinned=thinned,
        left_out=records.left_out,
    )
    if not plan.quantified.any():
        raise DataError(
            f"Every observation is {listed((_past(each) for each in censorings), 'or')} on the "
            "scale of DV.",
            remedy="Check the settings `lloq` and `uloq`, which are in the units of measurement.",
        )
    plan = replace(plan, percentiles=_percentiles(plan))
    if not corrected or pred is None:
        return plan
    bound = None if bound is None else bound[used]
    if reference:
        correction = Correction.towards(reference.pred[used], pred[used], bound)
        return replace(plan, correction=correction, reference_spread=reference.spread[used])
    return _with_prediction_correction(plan, pred[used], bound)


def _past(censoring: Censoring) -> str:
    side = "above" if censoring.upper else "below"
    return f"{side} the limit of quantification, {censoring.outermost:g}"


def _drop_uncorrectable(
    records: _RecordFilter, pred: Floats, bound: Floats | None, options: VpcOptions
) -> None:
    """Leave out the records whose PRED or lower bound does not allow a correction."""
    records.leave_out(NO_PREDICTION, ~np.isfinite(pred))
    if bound is None:
        return
    records.leave_out("with no lower bound", ~np.isfinite(bound))
    at_bound = is_at_bound(np.where(records.keep, pred, np.nan), bound)
    if CONVENTIONS[options.convention].at_bound == "left out" or options.reference:
        if not (records.keep & records.present & ~at_bound).any():
            raise DataError(
                f"Every population prediction was {plain(options.lower_bound)}.",
                remedy="Use `correction: none`.",
            )
        records.leave_out(AT_BOUND.format(plain(options.lower_bound)), at_bound)


def _percentiles(plan: VpcPlan) -> tuple[float, ...]:
    """The percentiles set by the options; by default 5, 50, 95, or 10, 50, 90 for thin bins."""
    sizes = plan.bins["n"] if plan.ranked else plan.count(plan.quantified[None])[0]
    tail = (100 - (plan.options.pi or (90 if np.median(sizes) >= ENOUGH else 80))) / 2
    return plan.options.percentiles or (tail, 50.0, 100 - tail)


def _with_prediction_correction(plan: VpcPlan, pred: Floats, bound: Floats | None) -> VpcPlan:
    """Add the correction to each bin's median PRED, or to the LOESS of PRED if binless."""
    is_smooth = plan.options.method == "binless" and plan.options.convention != "tidyvpc"
    if bound is not None and is_smooth:  # where a LOESS of PRED itself can dip under the bound
        height, spans = plan.typical(pred - bound, log=True)
        centre = bound + height
    else:
        centre, spans = plan.typical(pred, log=False)
    if bound is not None and np.ptp(bound) and (centre <= bound).any():
        raise DataError(
            f"The lower bound of observation {plan.used[(centre <= bound).argmax()] + 1} is not "
            "below the median PRED of its bin, so the correction would turn it over.",
            remedy="Stratify by the bound, or use `correction: pred-additive`.",
        )
    correction = Correction.towards(centre, pred, bound)
    if bound is not None and plan.convention.at_bound == "bound":
        scale = np.where(is_at_bound(pred, bound), 0, correction.scale)
        correction = replace(correction, scale=scale, shift=bound * (1 - scale))
    return replace(plan, correction=correction, spans=spans)
