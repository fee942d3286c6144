"""From a study and options to VPCs, in one pass over the simulations."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pkvpc.errors import DataError
from pkvpc.evaluation.vpc import design
from pkvpc.evaluation.vpc.result import Vpc
from pkvpc.evaluation.vpc.study import Measure, Study
from pkvpc.formatting import listed
from pkvpc.settings.vpc import VpcOptions
from pkvpc.stats.bins import Floats, Indices
from pkvpc.stats.vpc import VpcPlan, is_below_bound, plan_vpc

Reader = tuple[Indices, Callable[[Floats], None]]  # records, and what takes each batch of them


@dataclass(frozen=True, eq=False)
class Draft:
    """A VPC that waits for its simulations: of these `records`, with the `columns` it relies on."""

    plan: VpcPlan
    records: Indices
    columns: tuple[str, ...]
    finish: Callable[..., Vpc]


class _Tally:
    """What a VPC keeps of each batch of replicates."""

    def __init__(self, plan: VpcPlan) -> None:
        self._plan, self._lowest = plan, plan.dv.min()
        self._n = self._n_lower = 0
        self.reduced: list[Floats] = []

    def add(self, values: Floats) -> None:
        self.reduced.append(self._plan.reduce(values))
        self._n += values.size
        self._n_lower += int(np.count_nonzero(values < self._lowest))

    @property
    def share_lower(self) -> float:
        return self._n_lower / self._n


def draft(
    study: Study, measure: Measure, options: VpcOptions, *, chosen: frozenset[str] = frozenset()
) -> Draft:
    """Settle what `options` leave open, and bin the observations."""
    if measure.refusal:
        raise measure.refusal
    chosen |= {name for name in ("x", "bins", "pi") if getattr(options, name) is None}
    rows = measure.rows
    # Edges are meant for an axis that the user has in mind, which a guess could miss.
    usual = "TIME" if options.bins and "TIME" in study.records else None
    x = study.name_of(options.x or usual or design.x_axes(study, rows)[0], setting="x")
    names = [study.name_of(name, setting="stratify") for name in options.stratify or ()]
    names = list(dict.fromkeys(names))
    if options.correction == "pred" and measure.log_base:
        options = options.model_copy(update={"correction": "pred-log"})
    elif options.correction == "pred-log" and not measure.log_base:
        measure = replace(measure, log_base=math.e)
    corrected = options.correction != "none"
    if corrected and study.is_mixture and not study.origin.by_engine:
        raise DataError(
            "In a mixture model PRED changes with the subpopulation drawn, so there is no one PRED "
            "to correct by.",
            remedy="Use `correction: none`.",
        )
    if corrected and "PRED" not in study.records:
        raise DataError(
            "Prediction correction needs PRED, which neither the observations nor the simulations "
            "have.",
            remedy="Add PRED to a $TABLE (PsN's vpc needs -predcorr), or use `correction: none`.",
        )
    pred = study.numbers("PRED", rows) if corrected else None
    by_default = not (study.file or {"correction", "lower_bound"} & options.model_fields_set)
    if by_default and options.correction == "pred" and _reaches_below_zero(pred):
        options = options.model_copy(update={"correction": "pred-additive"})
        chosen |= {"correction"}
    groups, panels = design.strata(study, rows, names)
    plan = plan_vpc(
        study.numbers(x, rows),
        study.numbers("DV", rows),
        pred=pred,
        strata=groups,
        censoring=measure.limit.censoring if measure.limit else None,
        options=options,
    )
    interval = plan.percentiles[2] - plan.percentiles[0]
    words = ["vpc", measure.key if len(study.measures) > 1 else "", x, *names]
    finish = partial(
        Vpc,
        name=re.sub("[^a-z0-9]+", "-", " ".join(words).lower()).strip("-"),
        options=options.model_copy(update={"x": x, "stratify": tuple(names), "pi": interval}),
        chosen=chosen,
        measure=measure,
        lowest=float(plan.dv.min()),
        x_label=study.settings.column_label(x),
        strata_label=listed(study.settings.column(name).label or name for name in names),
        panels={key: panels[key] for key in plan.bins["stratum"].unique()},
        doses=design.dose_marks(study, rows, groups, x, plan.bins),
        origin=study.origin,
        is_mixture=study.is_mixture,
        run_title=study.run_title,
        inputs=tuple(dict.fromkeys(study.inputs)),
    )
    return Draft(plan, rows[plan.used], (x, *names, *(["PRED"] if corrected else [])), finish)


def _reaches_below_zero(pred: Floats | None) -> bool:
    return pred is not None and bool(is_below_bound(pred, 0).any())


def finish(study: Study, drafts: Sequence[Draft], also: Sequence[Reader] = ()) -> list[Vpc]:
    """Stream the simulations once, through every draft and to the other readers."""
    tallies = [_Tally(draft.plan) for draft in drafts]
    readers = [(d.records, tally.add) for d, tally in zip(drafts, tallies, strict=True)] + [*also]
    records, places = readers[0][0], list[Indices | slice]([slice(None)])
    if len(readers) > 1:
        records = np.unique(np.concatenate([wanted for wanted, _ in readers]))
        places = [np.searchsorted(records, wanted) for wanted, _ in readers]
    columns = [name for draft in drafts for name in draft.columns]
    for batch in study.simulations.values(records, same=columns):
        for (_, read), place in zip(readers, places, strict=True):
            read(batch[:, place])
    results = [
        draft.finish(**vars(draft.plan.summarise(tally.reduced)), share_lower=tally.share_lower)
        for draft, tally in zip(drafts, tallies, strict=True)
    ]
    if any((result.bands["sim_lo"] == result.bands["sim_hi"]).all() for result in results):
        raise DataError(
            f"The replicates {study.origin} are all the same, so they are not simulations.",
            remedy="Check that their DV column is simulated, with OMEGA and SIGMA above zero.",
        )
    return results
