"""The ways in: one VPC as asked for, or the checks that a report shows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from pkvpc.errors import DataError, PkvpcError, SettingsError, attempt
from pkvpc.evaluation.vpc import design
from pkvpc.evaluation.vpc.compute import UNCORRECTED, Draft, Reader, draft, finish, with_spare
from pkvpc.evaluation.vpc.files import study_from_files, with_time_after_dose
from pkvpc.evaluation.vpc.limits import SETTINGS, find_limit, find_upper_limit
from pkvpc.evaluation.vpc.result import Vpc
from pkvpc.evaluation.vpc.study import EngineError, Measure, Study
from pkvpc.formatting import listed
from pkvpc.names import names_endpoint
from pkvpc.settings.load import load_settings, validate
from pkvpc.settings.schema import Settings
from pkvpc.settings.vpc import VpcOptions
from pkvpc.stats.conventions import with_defaults
from pkvpc.stats.spool import spool

if TYPE_CHECKING:
    from pkvpc.evaluation.vpc.discrepancies import Checked
    from pkvpc.run.run import Run

T = TypeVar("T")
_RIVALS = ({"bins", "binning", "bin_by"}, {"pi", "percentiles"})


def vpc(
    run: Run | Path | str | None = None,
    *,
    obs: Path | str | None = None,
    sim: Path | str | None = None,
    settings: Settings | None = None,
    **options: Any,
) -> Vpc:
    """As `pkvpc.vpc`, for an endpoint that is taken to be continuous."""
    validate(VpcOptions, given := {k: v for k, v in options.items() if v is not None})
    return on_study(partial(one_vpc, given), run, obs, sim, settings)


def options_for(study: Study, given: dict[str, Any]) -> VpcOptions:
    """The settings' options, then those `given`, then their convention's for the rest.

    The settings' bins are for their own x, and not for another that is given.
    """
    settings = study.settings.vpc.model_dump(exclude_unset=True)
    if (own := settings.get("x") or "TIME").upper() != str(given.get("x", own)).upper():
        settings = {k: v for k, v in settings.items() if k not in ("bins", "bin_by")}
    for rivals in _RIVALS:
        if len(both := sorted(rivals & given.keys())) > 1 and both != ["bin_by", "binning"]:
            raise SettingsError(f"`{both[0]}` and `{both[-1]}` are both given.", remedy="Give one.")
        settings = {k: v for k, v in settings.items() if not (both and k in rivals)}
    return with_defaults(validate(VpcOptions, settings | given))


def one_vpc(given: dict[str, Any], study: Study) -> Vpc:
    """The VPC that the options `given` ask for."""
    merged = options_for(study, given)
    measure = only_measure(measures_of(study, merged))
    if "TAD" in str([merged.x, merged.subset, merged.stratify]).upper():
        study = with_time_after_dose(study)
    if study.is_mixture:
        from pkvpc.evaluation.mixture_vpc import by_subpopulation, pooled

        if pooled(merged) is not merged:
            return by_subpopulation(study, [measure], merged)[0]
    return finish(study, [draft(study, measure, merged)])[0]


def only_measure(measures: Sequence[Measure]) -> Measure:
    """The endpoint of a single check."""
    if len(measures) > 1:
        raise SettingsError(
            f"DV holds {len(measures)} endpoints, which are never pooled: "
            f"{listed(measure.key for measure in measures)}.",
            remedy=f"Choose one, as with `--endpoint {measures[0].code}`.",
        )
    return measures[0]


def vpcs(
    run: Run | Path | str | None = None,
    *,
    obs: Path | str | None = None,
    sim: Path | str | None = None,
    settings: Settings | None = None,
) -> list[Vpc]:
    """The VPCs that a report shows.

    Each endpoint's main VPC comes first. Others follow against a second time axis and by study or
    dose group, where the design calls for them. Why an endpoint has none is in each result's
    `omitted`, or is raised if there is no VPC at all.
    """
    return on_study(_all, run, obs, sim, settings)


def _all(study: Study) -> list[Vpc]:
    study = with_time_after_dose(study)
    return _finished(study, *_report_drafts(study))


def predictive_checks(
    run: Run | Path | str, *, sim: Path | str | None = None, settings: Settings | None = None
) -> tuple[list[Vpc], list[Checked]]:
    """A run's `vpcs`, and each endpoint's NPDE and numerical check or why it has none.

    One pass over the simulations serves them all.
    """
    return on_study(report_checks, run, None, sim, settings)


def report_checks(study: Study) -> tuple[list[Vpc], list[Checked]]:
    """The VPCs of a study and, if it is a run's, the discrepancies."""
    if study.file:
        return _all(study), []

    from pkvpc.evaluation.vpc.discrepancies import discrepancies, usable_rows

    drafts, measures = _report_drafts(study), measures_of(study, options_for(study, {}))
    with ExitStack() as stack:
        kept = {each: stack.enter_context(spool()) for each in measures if not each.refusal}
        readers = [(each.rows[usable_rows(study, each)], kept[each].add) for each in kept]
        return _finished(study, *drafts, also=readers), [
            (each, each.refusal or attempt(partial(discrepancies, study, each, kept[each])))
            for each in measures
        ]


def _finished(
    study: Study, drafts: list[Draft], omitted: tuple[str, ...], also: Sequence[Reader] = ()
) -> list[Vpc]:
    results = finish(study, drafts, also)
    if study.is_mixture:
        from pkvpc.evaluation.mixture_vpc import beside

        split = attempt(partial(beside, study, options_for(study, {}), results))
        if isinstance(split, PkvpcError):
            omitted += (split.brief,)
        else:
            results += split
    return [replace(result, omitted=omitted) for result in results]


def _report_drafts(study: Study) -> tuple[list[Draft], tuple[str, ...]]:
    """The VPCs to make, and why others are missing."""
    options = options_for(study, {})
    if study.is_mixture:
        from pkvpc.evaluation.mixture_vpc import pooled

        options = pooled(options)
    drafts = [
        item for measure in measures_of(study, options) for item in _drafts(study, measure, options)
    ]
    ready = [item for item in drafts if isinstance(item, Draft)]
    refusals = [item for item in drafts if isinstance(item, PkvpcError)]
    if not ready:
        raise refusals[0]
    return ready, tuple(dict.fromkeys(refusal.brief for refusal in refusals))


def _drafts(study: Study, measure: Measure, options: VpcOptions) -> Iterator[Draft | PkvpcError]:
    def make(options: VpcOptions, change: dict[str, Any]) -> Draft:
        options = options.model_copy(update=change)
        made = draft(study, measure, options, chosen=frozenset(change))
        return with_spare(study, measure, options, made)

    main = attempt(lambda: make(options, {}))
    why_uncorrected = ""
    if isinstance(main, DataError) and "correction" not in options.model_fields_set:
        why_uncorrected, options = main.brief, options.model_copy(update=UNCORRECTED)
        main = attempt(lambda: make(options, {}))
    if isinstance(main, SettingsError):
        raise main
    if isinstance(main, PkvpcError):
        yield main
        return
    others: list[dict[str, Any]] = []
    if options.x is None and options.method not in ("edges", "nominal"):
        others += [{"x": x} for x in design.x_axes(study, measure.rows)[1:]]
    if options.stratify is None and (names := design.default_strata(study, measure.rows)):
        others += [{"stratify": (name,)} for name in names]
    more = (attempt(partial(make, options, change)) for change in others)
    for item in (main, *more):
        if isinstance(item, PkvpcError):
            yield item
        else:
            yield replace(item, finish=partial(item.finish, why_uncorrected=why_uncorrected))


def measures_of(study: Study, options: VpcOptions) -> list[Measure]:
    """The endpoints that `options` ask for, with the limits that they give."""
    measures = named_measures(study, options)
    if len(measures) > 1 and any(isinstance(v, float) for v in (options.lloq, options.uloq)):
        raise SettingsError(
            f"DV holds {len(measures)} endpoints, which do not share a limit of quantification.",
            remedy="Choose an `endpoint`, or give each one's limit under `endpoints`.",
        )
    return [each if each.refusal else _with_limits(study, each, options) for each in measures]


def _with_limits(study: Study, measure: Measure, options: VpcOptions) -> Measure:
    rows, limits = measure.rows, {"lloq": measure.limit, "uloq": measure.upper}
    for name, find in (("lloq", find_limit), ("uloq", find_upper_limit)):
        if (value := getattr(options, name)) is None:
            continue
        old, source = limits[name], f"from {value}" if isinstance(value, str) else SETTINGS
        new = find(
            study.records.iloc[rows].assign(DV=study.numbers("DV", rows)),
            flagged=old.flagged if old else np.zeros(len(rows), dtype=bool),
            stated=(study.number_or_column(value, rows, setting=name), source),
            log_base=measure.log_base or (np.e if options.correction == "pred-log" else None),
            n_missing=old.n_missing if old else 0,
        )
        if new is None:
            raise SettingsError(
                f"`{name}` does not give every observation a limit on the scale of DV.",
                remedy="Give it in the units of measurement, on every record.",
            )
        limits[name] = new.doubted(old.doubt) if old and old.doubt and old.flagged.any() else new
    return replace(measure, limit=limits["lloq"], upper=limits["uloq"])


def named_measures(study: Study, options: VpcOptions) -> list[Measure]:
    """The endpoint that `options` name, or else all."""
    if options.endpoint is None:
        return list(study.measures)
    for measure in study.measures:
        if names_endpoint(options.endpoint, measure.code, measure.key, measure.label):
            return [measure]
    raise SettingsError(
        f"There is no endpoint {options.endpoint}.",
        remedy=f"Choose from: {', '.join(m.key or m.label for m in study.measures)}.",
    )


def on_study(
    check: Callable[[Study], T],
    run: Run | Path | str | None,
    obs: Path | str | None,
    sim: Path | str | None,
    settings: Settings | None,
) -> T:
    """The result of `check` on a run's study, or on that of two files."""
    obs, sim = (Path(path) if path else None for path in (obs, sim))
    if run is not None and obs is None:
        from pkvpc.evaluation.vpc.runs import study_from_run

        try:
            return check(study_from_run(run, sim, settings))
        except EngineError as failure:
            return check(study_from_run(run, sim, settings, failure))
    if run is not None or sim is None:
        raise SettingsError(
            "A VPC needs one set of observations and its simulations.",
            remedy="Give a run, or else both `obs` and `sim`.",
        )
    return check(study_from_files(obs, sim, settings or load_settings((obs or sim).parent)))
