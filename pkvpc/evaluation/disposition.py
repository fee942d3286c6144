"""Data disposition: counts of the records excluded and analysed, and of samples by group."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pkvpc.evaluation.groups import groups
from pkvpc.model.doses import additional_doses, is_dose
from pkvpc.run.endpoints import Endpoint
from pkvpc.run.frem import holds_covariate
from pkvpc.run.run import Run
from pkvpc.run.samples import is_sample, samples


@dataclass(frozen=True, eq=False)
class Inventory:
    """Counts of one endpoint's subjects and samples.

    Attributes
    ----------
    rows
        A row per study and dose group, and then the total.
    blq_rule
        How BLQ samples were recognised, in words. It is empty if they could not be.
    """

    rows: pd.DataFrame
    blq_rule: str


def disposition(run: Run) -> pd.DataFrame:
    """Count the records at each step from the data file to the observations analysed.

    A row has the `step` in words, the heading (`part`) that it comes under, and its numbers of
    `records` and `subjects`. For an IGNORE or ACCEPT filter, `lost` counts the subjects who have no
    record left after it.
    """
    dataset = run.dataset
    rows, records = dataset.rows, dataset.records
    passed = f"Records passed to {run.made_by}"
    steps = [_step("Data file", "Records in the file", rows)]
    for position, rule in enumerate(dataset.rules):
        removed = rows[rows["rule"] == position]
        remaining = rows.loc[(rows["rule"] < 0) | (rows["rule"] > position), "subject"]
        lost = len(set(removed["subject"]) - set(remaining))
        steps.append(_step("Data file", f"Removed by {rule}", removed) | {"lost": lost})
    steps.append(_step("Data file", passed, records))
    observed = records["MDV"] == 0
    dosed = is_dose(records) & ~observed
    unused = is_sample(dataset, records) & ~observed
    kinds = {"Dose records": records[dosed]}
    if dataset.uses_predpp and len(implied := additional_doses(records)):
        kinds["Doses, counting those implied by ADDL"] = pd.concat([records[dosed], implied])
    kinds["Other events"] = records[~(observed | dosed | unused)]
    kinds["Samples not analysed (MDV = 1)"] = records[unused]
    if (is_covariate := holds_covariate(run)).any():
        kinds["Covariate values, fitted as observations (FREM)"] = records[is_covariate]
    kinds["Observations analysed"] = records[observed & ~is_covariate]
    steps += [_step(passed, step, part) for step, part in kinds.items()]
    return pd.DataFrame(steps, columns=["part", "step", "records", "subjects", "lost"])


def blq_disposition(run: Run) -> pd.DataFrame:
    """Count the BLQ samples that were excluded and analysed, as further rows for `disposition`.

    The table is empty if nothing in the run shows which samples are BLQ.
    """
    found = [samples(run.dataset, endpoint) for endpoint in run.continuous_endpoints]
    known = [each.frame[each.frame["blq"]] for each in found if each.blq_rule]
    if not known:
        return pd.DataFrame()
    blq, part = pd.concat(known), "Below the limit of quantification (BLQ), counted above"
    after = blq[~blq["predose"]]
    kinds = {
        "BLQ samples not analysed": after[~after["analysed"]],
        "BLQ samples analysed": after[after["analysed"]],
    }
    if blq["predose"].any():
        kinds = {f"{step}, after the first dose": rows for step, rows in kinds.items()}
        kinds["BLQ samples before the first dose"] = blq[blq["predose"]]
    return pd.DataFrame([_step(part, step, rows) for step, rows in kinds.items()])


def inventory(run: Run, endpoint: Endpoint) -> Inventory:
    """Count an endpoint's subjects and samples by study and dose."""
    found, by = samples(run.dataset, endpoint), groups(run)
    frame = found.frame.join(by, on="subject")
    parts = frame.groupby(list(by.columns), observed=True) if len(by.columns) else []
    rows = [dict(zip(by.columns, key, strict=True)) | sample_counts(part) for key, part in parts]
    total = dict.fromkeys(by.columns, "") | {next(iter(by.columns), "Group"): "Total"}
    table = pd.DataFrame([*rows, total | sample_counts(frame)])
    if not found.blq_rule:
        table[["blq", "blq_percent", "blq_predose"]] = np.nan
    return Inventory(table, found.blq_rule)


def _step(part: str, step: str, records: pd.DataFrame) -> dict[str, object]:
    counts = {"records": len(records), "subjects": records["subject"].nunique()}
    return {"part": part, "step": step, **counts}


def sample_counts(frame: pd.DataFrame) -> dict[str, float]:
    """Count one group's subjects and samples, with the median and range of samples per subject."""
    analysed, blq, predose = frame["analysed"], frame["blq"], frame["predose"]
    each = frame[analysed].groupby("subject").size()
    return {
        "subjects": len(each),
        "observations": analysed.sum(),
        "missing": (~analysed & ~blq).sum(),
        "blq": (blq & ~predose).sum(),
        "blq_percent": 100 * blq[(analysed | blq) & ~predose].mean(),
        "blq_predose": (blq & predose).sum(),
        "median": each.median(),
        "min": each.min(),
        "max": each.max(),
    }
