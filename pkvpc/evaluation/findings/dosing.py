"""Doses that are missing or unlike the others, and samples that the doses cannot explain."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from pkvpc.evaluation.findings.isolation import isolated
from pkvpc.evaluation.findings.kinds import findings_at, is_design, shown, times_apart
from pkvpc.evaluation.sampling import assays, doses, has_baseline
from pkvpc.formatting import counted, rounded
from pkvpc.model.doses import is_dose
from pkvpc.nonmem.dataset.events import item
from pkvpc.run.data_only import DataRun

_FOLD = 7.5  # a dose this far from the others is nearer a slip of ten than a step of a titration


def subjects_without_events(run: DataRun) -> Iterator[pd.DataFrame]:
    """Find subjects with no observation, and those with drug in their samples but no dose."""
    records, given = run.records, doses(run)
    starts = records.drop_duplicates("subject")
    is_unobserved = ~starts["subject"].isin(records["subject"][records["MDV"] == 0])
    for endpoint in run.endpoints:  # BLQ samples are results, as on placebo
        is_unobserved &= ~starts["subject"].isin(assays(run, endpoint)["subject"])
    is_unobserved &= ~starts["subject"].isin(_partly_filtered(run))
    yield findings_at("no-samples", "DV", starts[is_unobserved], "The subject has no observation.")
    if given.empty:
        return
    dosed = given["subject"].unique()
    on_placebo = records["subject"][
        is_dose(records) & (run.values.reindex(columns=["AMT"])["AMT"] == 0)
    ]
    if "DOSE" in records:
        on_placebo = pd.concat(
            [
                on_placebo,
                starts["subject"][
                    starts["subject"].map(records.groupby("subject")["DOSE"].max()) == 0
                ],
            ]
        )
    seen: set[int] = set()
    for endpoint in run.continuous_endpoints:
        assayed = assays(run, endpoint)
        if _is_there_without_drug(assayed, dosed):
            continue
        rows = assayed[_is_measurable(assayed) & ~assayed["subject"].isin([*dosed, *seen])]
        rows = rows.assign(
            n=rows.groupby("subject")["line"].transform("size"),
            placebo=rows["subject"].isin(on_placebo),
        )
        if rows["placebo"].any():  # a placebo arm has the assay's noise
            rows = rows[
                ~rows["placebo"]
                | (rows["value"] > 0.2 * assayed["value"][assayed["subject"].isin(dosed)].median())
            ]
        seen |= set(rows["subject"])
        yield findings_at(
            "no-dose",
            "AMT",
            rows.drop_duplicates("subject"),
            lambda row: (
                f"The subject has {counted(row.n, 'measurable sample')}, but "
                f"{'a dose of 0' if row.placebo else 'no dose'}."
            ),
        )


def _partly_filtered(run: DataRun) -> pd.Series:
    """List the subjects who have samples in the file that ``$DATA`` removes on purpose."""
    rows, records = run.dataset.rows, run.records
    with_samples = rows["subject"][(rows["rule"] >= 0) & (rows["EVID"] == 0)]
    return records["subject"][records["line"].map(rows["subject"]).isin(with_samples)]


def _is_there_without_drug(assayed: pd.DataFrame, dosed: np.ndarray) -> bool:
    """Whether the pre-dose samples, or else a whole arm without doses, show a baseline."""
    is_dosed = assayed["subject"].isin(dosed)
    if assayed["predose"][is_dosed].groupby(assayed["subject"]).any().mean() > 0.5:
        return has_baseline(assayed[is_dosed])
    n_undosed = assayed["subject"][~is_dosed].nunique()
    return (
        not is_dosed.any()
        or (has_baseline(assayed) and n_undosed > 0.15 * assayed["subject"].nunique())
        or (assayed["predose"].any() and has_baseline(assayed[is_dosed]))
    )


def _is_measurable(assayed: pd.DataFrame) -> pd.Series:
    return assayed["value"].gt(0) & ~assayed["value"].lt(assayed["lloq"])


def predose_samples(run: DataRun) -> Iterator[pd.DataFrame]:
    """Find measurable samples before the first dose, unless the endpoint has a baseline."""
    dosed = doses(run)["subject"].unique()
    for endpoint in run.continuous_endpoints:
        assayed = assays(run, endpoint)
        assayed = assayed[assayed["subject"].isin(dosed)]
        if assayed.empty or has_baseline(assayed):
            continue
        before = assayed[assayed["predose"] & ~assayed["is_steady"]]
        is_found = _is_measurable(before)
        if is_design(before["value"].fillna(0).ne(0), before["subject"]):  # the assay's noise
            is_found &= before["value"] > 10 * before["value"].abs().quantile(0.9)
        rows = before[is_found].assign(
            peak=before["subject"].map(assayed.groupby("subject")["value"].max())
        )
        yield findings_at(
            "predose",
            "DV",
            rows[rows["value"].notna()],
            lambda row: (
                f"The sample before the first dose is {shown(row.value)}, or "
                f"{shown(rounded(100 * row.value / row.peak, 2))}% of the subject's highest value."
            ),
        )


def dose_records(run: DataRun) -> Iterator[pd.DataFrame]:
    """Find doses with no amount, results on dose records, and amounts unlike the others."""
    records = run.records
    if "AMT" not in records or not run.dataset.uses_predpp:
        return
    dosed = is_dose(records)
    has_result = dosed & (records["MDV"] != 0) & (records["DV"] > 0)
    if has_result.sum() <= max(1, 0.1 * dosed.sum()):
        yield findings_at(
            "unused-value",
            "DV",
            records[has_result],
            lambda row: f"DV is {shown(row.DV)} on a dose record, where it is not used.",
        )
    is_empty = dosed & item(records, ["AMT", "RATE", "SS"]).eq(0).all(axis="columns")
    is_placebo = (records["AMT"].groupby(records["subject"]).transform("max") == 0) & run.values[
        "AMT"
    ].notna()
    if "DOSE" in records:
        is_placebo |= records["DOSE"] == 0
    is_empty &= ~is_placebo
    if not is_design(is_empty, records["subject"]) and is_empty.sum() <= max(2, 0.02 * dosed.sum()):
        yield findings_at("dose-amount", "AMT", records[is_empty], "The dose has no amount.")
    rows = records[dosed & (records["AMT"] > 0)]
    rows = rows.filter(["subject", "AMT", "DOSE"]).assign(
        route=rows.groupby([item(rows, "CMT"), item(rows, "RATE") != 0]).ngroup()
    )
    for _, given in rows.groupby("route"):
        yield from _amounts(given)


def _amounts(rows: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """Compare each amount with the column DOSE, with the subject's others, and with everyone's."""
    amount, subject = rows["AMT"], rows["subject"]
    if "DOSE" in rows:
        factor = (amount / rows["DOSE"].where(rows["DOSE"] > 0)).round(6)
        usual = factor.median()
        if (factor == usual).mean() >= 0.9:
            ratio = factor / usual
            is_off = np.log(ratio).abs() >= np.log(_FOLD)
            if subject[is_off].nunique() <= max(2, 0.05 * subject.nunique()):
                yield findings_at(
                    "dose-amount",
                    "AMT",
                    rows.assign(ratio=ratio)[is_off],
                    lambda row: (
                        f"AMT is {shown(row.AMT)}, or {times_apart(row.ratio)} what DOSE "
                        f"({shown(row.DOSE)}) gives on other records."
                    ),
                )
            rows = rows[~is_off]
            amount, subject = rows["AMT"], rows["subject"]
    logs = np.log(amount)
    own = logs.groupby(subject)
    ratio = np.exp(logs - own.transform("median"))
    is_off = (np.log(ratio).abs() >= np.log(_FOLD)) & (own.transform("size") > 2)
    is_off &= ~rows.duplicated(["subject", "AMT"], keep=False)
    # A loading dose, or a bolus beside infusions, is as far off in many subjects.
    is_varied = (own.transform("max") - own.transform("min") >= np.log(3)) & ~is_off.groupby(
        subject
    ).transform("any")
    if subject[is_off | is_varied].nunique() <= max(3, 0.1 * subject.nunique()):
        yield findings_at(
            "dose-amount",
            "AMT",
            rows.assign(ratio=ratio)[is_off],
            lambda row: (
                f"AMT is {shown(row.AMT)}, or {times_apart(row.ratio)} the subject's usual dose."
            ),
        )
    else:
        is_off[:] = False
    nearest = isolated(amount[~is_off], subject[~is_off], fold=_FOLD)
    if "DOSE" in rows:  # a dose level of its own, as of a sentinel subject, confirms the amount
        nearest = nearest[rows["DOSE"][nearest.index].isin(rows["DOSE"].drop(nearest.index))]
    yield findings_at(
        "dose-amount",
        "AMT",
        rows.loc[nearest.index].assign(nearest=nearest).drop_duplicates("subject"),
        lambda row: (
            f"AMT is {shown(row.AMT)}, or {times_apart(row.AMT / row.nearest)} the nearest other "
            f"dose ({shown(row.nearest)})."
        ),
    )
