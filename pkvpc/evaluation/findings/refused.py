"""Records that NM-TRAN or PREDPP would refuse, or would read as something else."""

from collections.abc import Iterator

import pandas as pd

from pkvpc.evaluation.findings.kinds import findings_at, shown
from pkvpc.model.doses import is_dose, periods
from pkvpc.model.model import Model
from pkvpc.nonmem.dataset.data_errors import column_order_warning
from pkvpc.nonmem.dataset.events import item
from pkvpc.nonmem.dataset.invalid import broken_rules
from pkvpc.run.data_only import MAX_ADDL, DataRun
from pkvpc.run.samples import samples

_OUTPUT = (100, 1000)  # other numbers for the output compartment


def unreadable_fields(run: DataRun) -> Iterator[pd.DataFrame]:
    """Find empty and overlong rows, fields that are not numbers, and columns out of order."""
    dataset, records = run.dataset, run.records
    is_empty = records["line"].isin(dataset.empty_lines)
    fields = run.unchecked.unreadable
    fields = fields.set_axis(
        records.index[records["line"].searchsorted(fields["line"]).clip(max=len(records) - 1)]
    )
    is_blank = dataset.absent.drop(columns=["ID", "TIME"], errors="ignore").all(axis="columns")
    is_empty |= is_blank & records.index.isin(
        fields.index[fields["column"].eq("ID") & fields["text"].eq("")]
    )
    if not dataset.spec.blank_ok:
        yield findings_at(
            "layout", "", records[is_empty], "The row is empty, and is read as a record of zeros."
        )
    yield findings_at(
        "layout",
        "",
        records[records["line"].isin(dataset.heading.overlong)],
        "The row has more values than the header has names, so they may be in the wrong columns.",
    )
    blank = pd.DataFrame({"blank": run.unchecked.blank_lines}, dtype=int)
    yield findings_at(
        "layout",
        "",
        blank.set_axis(records["line"].searchsorted(blank["blank"])),
        lambda row: f"Line {row.blank}, above this record, is blank, and $DATA has no BLANKOK.",
    )
    if sentence := column_order_warning(dataset):
        yield findings_at("column-order", "", records[:1], sentence)
    for name, rows in fields[~is_empty[fields.index]].groupby("column", sort=False):
        is_null = rows["text"] == ""
        yield findings_at(
            "missing-item", name, rows[is_null], f"{name} is missing, and is read as 0."
        )
        yield findings_at(
            "unreadable",
            name,
            rows[~is_null],
            lambda row: (
                f"{row.column} is “{row.text}”, which is not a number."
                if isinstance(row.text, str)
                else f"{row.column} is not a number."
            ),
        )


def invalid_items(run: DataRun) -> Iterator[pd.DataFrame]:
    """Find data items whose values are not allowed, alone or together."""
    records, predpp = run.dataset.records, run.dataset.uses_predpp
    for is_invalid, cause, _ in broken_rules(records, predpp=predpp):
        yield findings_at("invalid-record", cause.split()[0], records[is_invalid], f"{cause}.")
    if not predpp:
        return
    rules = [
        *_dose_rules(records),
        *(_model_rules(records, model) if (model := run.model_if_known) else ()),
    ]
    for name, is_invalid, reason in rules:
        rows = pd.DataFrame({"item": name, "value": item(records, name), "reason": reason})
        yield findings_at(
            "invalid-record",
            name,
            rows[is_invalid],
            lambda row: f"{row.item} is {shown(row.value)}, {row.reason}.",
        )
    if "TIME" in records:
        steps = records[["TIME", "line"]].join(
            records[["TIME", "line"]].groupby(periods(records)).shift().add_suffix("_above")
        )
        yield findings_at(
            "time-order",
            "TIME",
            steps[steps["TIME"] < steps["TIME_above"]],
            lambda row: (
                f"TIME goes back to {shown(row.TIME)}, from {shown(row.TIME_above)} on line "
                f"{row.line_above:.0f}."
            ),
        )


def missing_observations(run: DataRun) -> Iterator[pd.DataFrame]:
    """Find observations whose DV is null or a code for a missing value."""
    records, dv = run.records, run.values["DV"]
    for endpoint in run.continuous_endpoints:
        marks = samples(run.dataset, endpoint).frame
        rows = records.loc[endpoint.uncensored]
        rows = rows[~rows["line"].isin(marks.index[marks["blq"]]) & (rows["EVID"] == 0)]
        is_null = dv[rows.index].isna()
        yield findings_at(
            "missing-item",
            "DV",
            rows[is_null],
            "DV is missing but MDV is not 1, so it is read as an observed 0.",
        )
        yield findings_at(
            "missing-item",
            "DV",
            rows[rows["DV"].isin(run.settings.column("DV").missing_codes)],
            lambda row: (
                f"DV is the code {shown(row.DV)} but MDV is not 1, so it is read as a result."
            ),
        )


def _dose_rules(records: pd.DataFrame) -> Iterator[tuple[str, pd.Series, str]]:
    """Yield the item, the mask of the records that break a rule, and the end of its sentence."""
    evid, dosed = records["EVID"], is_dose(records)
    amt, rate, ss, ii, addl, cmt = (
        item(records, name) for name in ("AMT", "RATE", "SS", "II", "ADDL", "CMT")
    )
    yield "EVID", ~evid.isin(range(5)), "which is not 0, 1, 2, 3 or 4"
    yield "AMT", amt < 0, "but a dose cannot be negative"
    yield "AMT", (amt > 0) & evid.isin([0, 2, 3]), "but EVID says that the record is no dose"
    yield "RATE", dosed & (rate < 0) & ~rate.isin([-1, -2]), "but only −1 and −2 may be negative"
    yield "SS", dosed & ~ss.isin(range(4)), "which is not 0, 1, 2 or 3"
    yield "II", dosed & (ii < 0), "but an interval cannot be negative"
    yield "ADDL", dosed & (addl != 0) & (ii == 0), "but II gives no interval"
    yield (
        "ADDL",
        dosed & (addl < 0) & ((addl < 0).sum() < (addl > 0).sum()),
        "but the other counts of doses are positive",
    )
    yield "SS", dosed & (ss > 0) & (amt > 0) & (ii == 0) & (addl == 0), "but II gives no interval"
    yield "ADDL", dosed & (addl > MAX_ADDL), "which is more doses than any study gives"
    yield "CMT", cmt % 1 != 0, "which is not a whole number"
    yield "CMT", dosed & (cmt < 0), "but a dose cannot turn a compartment off"


def _model_rules(records: pd.DataFrame, model: Model) -> Iterator[tuple[str, pd.Series, str]]:
    """Yield the rules that depend on the model's compartments and parameters."""
    structure, cmt = model.structure, item(records, "CMT")
    if not (n := len(structure.compartments)) or structure.user_routines:
        return
    is_beyond = (cmt.abs() > n + 1) & ~cmt.abs().isin(_OUTPUT) & (records["EVID"] != 3)
    yield (
        "CMT",
        is_beyond | (is_dose(records) & (cmt == n + 1)),
        "but the model has no such compartment",
    )
    target = cmt.replace(0, structure.default_dose)
    for code, letter in ((-1, "R"), (-2, "D")):
        is_modelled = is_dose(records) & (item(records, "RATE") == code) & ~is_beyond
        for number in target[is_modelled].unique():
            if (name := f"{letter}{number:.0f}") not in model.graph.variables:
                yield "RATE", is_modelled & (target == number), f"but $PK does not define {name}"
