"""Planning the VPC of a continuous endpoint: its bins, prediction correction and censoring.

The correction is chosen in `correction_form`, and computed in `pkvpc.stats.correction`.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pkvpc.errors import DataError, SettingsError
from pkvpc.formatting import slug
from pkvpc.predictive import defaults
from pkvpc.predictive.continuous.correction_form import (
    ASKING_FOR_CORRECTION,
    correcting_predictions,
    inflates_error,
    settle_correction,
)
from pkvpc.predictive.continuous.result import Vpc
from pkvpc.predictive.strata import stratify_observations
from pkvpc.predictive.stream import CheckGroup, ReplicateBatch
from pkvpc.predictive.study import CheckedEndpoint, ObservedStudy, Origin
from pkvpc.settings.vpc import VpcOptions
from pkvpc.stats.bins import Floats, Indices
from pkvpc.stats.correction import spread_of
from pkvpc.stats.spool import spool
from pkvpc.stats.vpc import tally
from pkvpc.stats.vpc_plan import VpcPlan
from pkvpc.stats.vpc_planning import ReferenceValues, plan_vpc

NO_CORRECTION = {
    "correction": "none",
    "variability": False,
    "reference": None,
    "side_by_side": False,
}
_LARGE_FACTOR = 10
_AMPLIFIED = (
    "Some predictions were so far below their bin's median that correction would have multiplied "
    "their additive error until it hid everything else."
)


class PlannedVpc:
    """A VPC whose observations are binned and corrected, and which has yet to see the replicates.

    Parameters
    ----------
    plan
        The bins, the correction and the censoring of the observations.
    records, columns
        As for `PlannedCheck`.
    origin
        Where the replicates come from, for the error if they do not vary.
    make_result
        Builds the `Vpc` from the statistics of the replicates.
    files
        Closes the temporary files that hold replicates for a variability correction or for
        pooled percentiles. It must stay open until the check is finished.
    """

    def __init__(
        self,
        plan: VpcPlan,
        records: Indices,
        columns: Sequence[str],
        origin: Origin,
        make_result: Callable[..., Vpc],
        files: ExitStack,
    ) -> None:
        self.plan, self.records, self.columns = plan, records, columns
        self._origin, self._make_result = origin, make_result
        self._tally = files.enter_context(tally(plan))
        self._lowest = float(np.nanmin(plan.dv))
        self._n_values = self._n_below_lowest = 0

    def add(self, batch: ReplicateBatch) -> None:
        """Take the percentiles of the next replicates, and count values below all observations."""
        if batch.dv is not None:
            self._tally.add(batch.dv)
            self._n_values += batch.dv.size
            self._n_below_lowest += int(np.count_nonzero(batch.dv < self._lowest))

    def finish(self) -> Vpc:
        """Return the VPC of the replicates added, with a band around each simulated percentile.

        Raises a `DataError` if no band has any width, since the replicates are then all the
        same.
        """
        fraction = self._n_below_lowest / self._n_values
        statistics = self._tally.result()
        if (statistics.bands["sim_lo"] == statistics.bands["sim_hi"]).all():
            raise DataError(
                f"The replicates {self._origin} are all the same, so they are not simulations.",
                remedy="Check that their DV column is simulated, with OMEGA and SIGMA above zero.",
            )
        return self._make_result(
            **vars(statistics), lowest=self._lowest, fraction_below_lowest=fraction
        )


class PlannedVpcPair(CheckGroup):
    """A corrected VPC, planned together with the uncorrected VPC of the same observations.

    With `side_by_side`, the result holds both. Otherwise the uncorrected VPC is a fallback, which
    is returned only if the correction turns out to inflate the additive error beyond use.
    """

    def __init__(
        self, corrected: PlannedVpc, uncorrected: PlannedVpc, *, side_by_side: bool
    ) -> None:
        super().__init__([corrected, uncorrected])
        self._corrected, self._uncorrected = corrected, uncorrected
        self._side_by_side = side_by_side

    def finish(self) -> Vpc:
        """Finish the corrected and the uncorrected VPC, and return the one to show.

        With ``side_by_side`` that is the corrected one, with the other attached. Otherwise it is
        the corrected one unless correction blew up an additive error.
        """
        corrected, uncorrected = self._corrected.finish(), self._uncorrected.finish()
        if self._side_by_side:
            return replace(corrected, uncorrected=uncorrected)
        if inflates_error(corrected.bands, uncorrected.bands):
            return replace(uncorrected, chosen=corrected.chosen, why_uncorrected=_AMPLIFIED)
        return corrected


def plan_continuous_check(
    study: ObservedStudy,
    endpoint: CheckedEndpoint,
    options: VpcOptions,
    files: ExitStack,
    *,
    chosen: frozenset[str] = frozenset(),
    with_fallback: bool = False,
    why_uncorrected: str = "",
) -> PlannedVpc | PlannedVpcPair:
    """Plan the VPC of a continuous endpoint, before any replicate is read.

    Parameters
    ----------
    options
        The x axis, the bins, the percentiles and the correction get defaults if they are not set.
    files
        Closes the check's temporary files, and must stay open until the check is finished.
    chosen
        The names of the `options` that pkvpc chose, and not the user.
    with_fallback
        Whether to plan an uncorrected VPC too, in case the default correction fails. That is done
        only if some value would be multiplied by 10 or more.
    why_uncorrected
        The reason, for the caption, why the default correction was given up.
    """
    main, endpoint_used = _plan_one(study, endpoint, options, files, chosen, why_uncorrected)
    if options.side_by_side:
        alike = options.model_copy(update=NO_CORRECTION | {"percentiles": main.plan.percentiles})
        uncorrected, _ = _plan_one(study, endpoint_used, alike, files)
        return PlannedVpcPair(main, uncorrected, side_by_side=True)
    correction = main.plan.correction
    is_default = not options.model_fields_set & {"correction", *ASKING_FOR_CORRECTION}
    if not (with_fallback and is_default and correction) or correction.scale.max() < _LARGE_FACTOR:
        return main
    fallback, _ = _plan_one(study, endpoint, options.model_copy(update=NO_CORRECTION), files)
    return PlannedVpcPair(main, fallback, side_by_side=False)


def plan_corrected_if_possible(
    study: ObservedStudy,
    endpoint: CheckedEndpoint,
    options: VpcOptions,
    files: ExitStack,
    *,
    chosen: frozenset[str] = frozenset(),
) -> PlannedVpc | PlannedVpcPair:
    """Plan a VPC, without correction if the data do not allow the default one, and say why."""
    plan = partial(plan_continuous_check, study, endpoint, files=files, chosen=chosen)
    try:
        return plan(options, with_fallback=True)
    except DataError as error:
        if options.model_fields_set & {"correction", *ASKING_FOR_CORRECTION}:
            raise
        return plan(options.model_copy(update=NO_CORRECTION), why_uncorrected=error.cause)


def _plan_one(
    study: ObservedStudy,
    endpoint: CheckedEndpoint,
    options: VpcOptions,
    files: ExitStack,
    chosen: frozenset[str] = frozenset(),
    why_uncorrected: str = "",
) -> tuple[PlannedVpc, CheckedEndpoint]:
    """Bin and correct the observations of one VPC; return it and the endpoint within the subset."""
    if endpoint.refusal:
        raise endpoint.refusal
    left_open = {"x": not options.x, "bins": options.method == "auto"}
    left_open["pi"] = not (options.pi or options.percentiles)
    layout = stratify_observations(study, endpoint.rows, options)
    used, settled = settle_correction(study, endpoint.take(np.flatnonzero(layout.kept)), options)
    left_open["correction"] = settled.correction == "pred-additive" != options.correction
    rows, corrected = used.rows, settled.correction != "none"
    bound = None
    if settled.correction == "pred":
        bound = study.number_or_column(settled.lower_bound, rows, setting="lower_bound")
    reference, values = _reference(study, rows, settled, bound)
    pred, floor = (
        correcting_predictions(study, used, options, settled.correction)
        if corrected
        else (None, None)
    )
    has_profile = layout.x_name == "TAD" and "PRED" in study.records and not study.file
    profile = study.numbers("PRED", rows) if has_profile else None
    plan = plan_vpc(
        layout.x,
        study.numbers("DV", rows),
        options=settled,
        pred=pred,
        profile=used.log_base**profile if used.log_base and profile is not None else profile,
        occasions=defaults.dosing_occasions(study, rows, layout.x),
        given=defaults.given_baselines(study, rows) if options.convention == "pkvpc" else None,
        bound=bound,
        reference=reference,
        strata=layout.groups,
        nominal=layout.nominal,
        censorings=[limit.censoring for limit in used.limits],
        present=used.present,
        thinned=bool(study.thinning),
    )
    in_force: dict[str, object] = {
        "x": layout.x_name,
        "stratify": layout.names,
        "bin_by": layout.bin_by,
    }
    in_force |= {"pi": plan.percentiles[-1] - plan.percentiles[0], "reference": values}
    words = ["vpc", study.endpoint_slug(used), layout.x_name, *layout.names]
    make_result = partial(
        _with_subjects,
        study.records.filter(["ID", "subject", "TIME"]).iloc[rows[plan.used][plan.quantified]],
        name=slug(" ".join(words)).lower(),
        options=settled.model_copy(update=in_force),
        chosen=chosen | {name for name, is_open in left_open.items() if is_open},
        endpoint=used,
        x_label=layout.x_label,
        strata_label=layout.strata_label,
        panels={key: layout.panels[key] for key in plan.bins["stratum"].unique()},
        doses=defaults.dose_marks(study, rows, layout.groups, layout.x_name, plan.bins),
        origin=study.origin,
        is_mixture=study.is_mixture,
        thinning=study.thinning,
        run_title=study.run_title,
        inputs=tuple(dict.fromkeys(study.inputs)),
        why_uncorrected=why_uncorrected,
        pred_floor=floor,
    )
    columns = (*layout.columns, *(["PRED"] if corrected else []))
    return PlannedVpc(plan, rows[plan.used], columns, study.origin, make_result, files), used


def _with_subjects(subjects: pd.DataFrame, *, points: pd.DataFrame, **fields: Any) -> Vpc:
    """Make the result, with the columns that say whose each of its `points` is."""
    return Vpc(points=points.join(subjects.set_axis(points.index)), **fields)


def _reference(
    study: ObservedStudy, rows: Indices, options: VpcOptions, bound: Floats | None
) -> tuple[ReferenceValues | None, dict[str, float] | None]:
    """Simulate the reference design of a reference-corrected VPC; (None, None) for any other.

    Returns PRED and the SD of each of `rows` under that design, and the values given to its data
    items.
    """
    if not options.reference:
        return None, None
    if study.reference is None:
        raise SettingsError(
            "Reference correction simulates the model anew, so it needs a run.",
            remedy="Give the run in place of the observations.",
        )
    pred, replicates, values = study.reference(options.reference)
    with spool() as kept:
        for batch in replicates.values(rows):
            kept.add(batch)
        return ReferenceValues(pred[rows], spread_of(kept, len(rows), log_above=bound)), values
