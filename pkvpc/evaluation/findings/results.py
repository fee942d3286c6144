"""Results that are a decimal point or a unit away, or at odds with their limit or their time."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from pkvpc.evaluation.findings.kinds import findings_at, is_design, shown, times_apart
from pkvpc.evaluation.findings.slips import find_slips
from pkvpc.evaluation.sampling import NominalTimes, all_assays, assays, dosing_context, has_baseline
from pkvpc.formatting import counted, rounded
from pkvpc.run.data_only import DataRun

_RARE = 0.02  # of the samples; more than this is how the data set is made


def slipped_values(run: DataRun) -> Iterator[pd.DataFrame]:
    """Find single results, and whole subjects, that are about tenfold or more from the rest."""
    for endpoint in run.continuous_endpoints if "TIME" in run.records else ():
        assayed = assays(run, endpoint)
        if assayed["value"].lt(0).mean() > 0.1:  # a difference or a logarithm has no ratios
            continue
        follows_doses = not has_baseline(assayed)
        rows = assayed[assayed["value"] > 0]
        if follows_doses:
            rows = rows[~rows["predose"] & (rows["amount"] > 0) & (rows["TAD"] >= 0)]
            is_first = rows["dose_number"].eq(1) & ~rows["is_steady"]
            rows = rows.assign(
                x=rows["TAD"],
                stratum=2 * rows["route"] + is_first,
                scale=rows["amount"],
                interval=rows["dose_number"],
            )
        else:
            rows = rows.assign(x=rows["elapsed"], stratum=0, scale=1.0, interval=0)
        if len(rows) < 3:
            continue
        slips = find_slips(rows)
        suspects = rows.join(slips.samples.rename("ratio"), how="inner")
        if follows_doses:
            is_lagging = suspects["TAD"] <= _end_of_lag(all_assays(run, endpoint))
            suspects = suspects[~(is_lagging & (suspects["ratio"] < 1))]
        yield findings_at(
            "sample-value",
            "DV",
            suspects,
            lambda row: (
                f"The result is {shown(row.value)}, or {times_apart(row.ratio)} what the "
                f"neighbouring samples suggest ({shown(rounded(row.value / row.ratio, 2))})."
            ),
        )
        firsts = rows.assign(
            n=rows.groupby("subject")["line"].transform("size"),
            per_dose=" for the dose" if follows_doses else "",
        ).drop_duplicates("subject")
        yield findings_at(
            "subject-level",
            "DV",
            firsts.join(slips.subjects.rename("ratio"), on="subject", how="inner"),
            lambda row: (
                f"The subject's {counted(row.n, 'result')} {'is' if row.n == 1 else 'are'} "
                f"{times_apart(row.ratio)} those of other subjects{row.per_dose}."
            ),
        )


def _end_of_lag(assayed: pd.DataFrame) -> float:
    """Return the time after dose until which a low result may be due to a lag in absorption.

    That is three times the latest time at which two subjects still had no measurable drug.
    """
    later = assayed[assayed["TAD"] > 0]
    is_seen = later["value"].gt(0).groupby([later["period"], later["dose_number"]])
    is_early = is_seen.transform("cumsum").eq(0) & is_seen.transform("sum").gt(1)
    latest = later["TAD"][is_early].groupby(later["subject"]).max().nlargest(2)
    return 3 * float(latest.min()) if len(latest) == 2 else -np.inf


def limits(run: DataRun) -> Iterator[pd.DataFrame]:
    """Find results that contradict their BLQ flag, and a stray zero or negative result."""
    for endpoint in run.continuous_endpoints:
        assayed = assays(run, endpoint)
        assayed = assayed.assign(written=endpoint.measured(run.values["DV"][assayed.index]))
        is_under = assayed["value"].gt(0) & assayed["value"].lt(assayed["lloq"] * (1 - 1e-6))
        if assayed["blq"].any() and _is_rare(is_under):
            yield findings_at(
                "blq",
                "DV",
                assayed[is_under],
                lambda row: (
                    f"The result is {shown(row.value)}, which is below the limit of "
                    f"{shown(row.lloq)}, but is not flagged as BLQ."
                ),
            )
        flagged = assayed[assayed["blq"] & (run.records["DV"][assayed.index] != 0)]
        limit = flagged["lloq"].fillna(assayed["value"].median())
        is_over = flagged["written"] > 1.001 * limit
        if is_over.sum() <= max(2, 0.2 * assayed["blq"].sum()):
            yield findings_at(
                "blq",
                "DV",
                flagged[is_over],
                lambda row: (
                    f"The sample is flagged as BLQ, but its result is {shown(row.written)}."
                ),
            )
        yield _not_positive(assayed)


def _not_positive(assayed: pd.DataFrame) -> pd.DataFrame:
    """Find results of 0 or less amid a subject's high ones, which no assay's noise explains."""
    later = assayed[~assayed["predose"]]
    value = later["value"]
    own = value.fillna(0).groupby(later["period"])
    around = pd.concat([own.shift(), own.shift(-1)], axis="columns")
    is_clear = around.min(axis="columns") > value[value > 0].quantile(0.25)
    is_stray = (value <= 0) & is_clear & around.notna().all(axis="columns")
    is_stray |= value < -value[value > 0].quantile(0.25)
    is_stray &= _is_rare(is_stray)
    return findings_at(
        "sample-value",
        "DV",
        later[is_stray],
        lambda row: f"The result is {shown(row.value)}, which is unlike the others.",
    )


def _is_rare(marked: pd.Series) -> bool:
    return bool(marked.sum() <= max(3, _RARE * len(marked)))


def sample_times(run: DataRun, nominal: NominalTimes | None) -> Iterator[pd.DataFrame]:
    """Find times far from their plan, and a column TAD that the dose records contradict."""
    records = run.records
    if nominal:
        pairs = nominal.frame
        plan, late = pairs["nominal"], pairs["actual"] - pairs["nominal"]
        late = (
            late
            - late.groupby(plan)
            .transform("median")
            .where(plan.groupby(plan).transform("size") > 2, 0)
        ).abs()
        spread = np.maximum(
            late.groupby(plan)
            .transform("quantile", 0.75)
            .where(plan.groupby(plan).transform("size") > 7, 0),
            late.quantile(0.75),
        )
        limit = np.maximum(8 * spread, np.maximum(0.25 * plan.abs(), plan[plan > 0].min()))
        is_far = (late > limit) & ~((plan <= 0) & (pairs["actual"] <= 0))
        if not is_design(is_far, records["subject"][pairs.index]):
            words = "time" if nominal.clock == "TIME" else "time after dose"
            yield findings_at(
                "sample-time",
                nominal.column,
                pairs[is_far],
                lambda row: (
                    f"The {words} is {shown(row.actual)}, where {nominal.column} plans "
                    f"{shown(row.nominal)}."
                ),
            )
    if "TAD" in run.data_items and not (nominal and nominal.column == "TAD"):
        times = pd.DataFrame(
            {
                "given": run.values["TAD"],
                "derived": dosing_context(run)["TAD"].reindex(records.index),
            }
        )[records["MDV"] == 0]
        times = times[(times > 0).all(axis="columns")]
        is_off = (times["given"] - times["derived"]).abs() > 0.05 * times["derived"] + 0.1
        if is_off.mean() <= 0.05:
            yield findings_at(
                "sample-time",
                "TAD",
                times[is_off],
                lambda row: (
                    f"TAD is {shown(row.given)}, where the dose records give {shown(row.derived)}."
                ),
            )
