"""A data frame as a NONMEM data set: numbers only, with a table of what the codes stand for."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from pkvpc.errors import DataError, SettingsError
from pkvpc.formatting import counted
from pkvpc.jobs.named import named_output
from pkvpc.nonmem.dataset.columns import as_numbers, read_dv, refuse_rows

MISSING = -99
_NULLABLE = ("DV", "AMT", "RATE", "II", "ADDL", "SS", "CMT", "PCMT", "LLOQ")


@dataclass(frozen=True, eq=False)
class DataTable:
    """`codes` has the `column`, `code` and `text` of each category; `notes` say what was done."""

    records: pd.DataFrame = field(repr=False)
    codes: pd.DataFrame = field(repr=False)
    notes: tuple[str, ...]

    @property
    def settings(self) -> dict[str, dict[float, str]]:
        """The settings that give the categories their names in figures and tables."""
        return {
            f"columns.{name}.categories": dict(zip(rows["code"], rows["text"], strict=True))
            for name, rows in self.codes.groupby("column")
            if name != "ID"
        }

    def csv(self) -> bytes:
        """The file's content. Its header needs ``IGNORE=@``."""
        options = {"na_rep": ".", "float_format": "%.15g", "lineterminator": "\n"}
        return self.records.to_csv(index=False, **options).encode()

    def write(self, path: Path | str) -> None:
        """Save the data set, though never over a file that pkvpc did not write."""
        with named_output(Path(path)) as draft:
            draft.write_bytes(self.csv())


def dataset(
    frame: pd.DataFrame, *, lloq: float | None = None, blq: Literal["drop", "censor"] = "drop"
) -> DataTable:
    """Turn a frame with a row per dose and sample, and NONMEM's column names, into a data set.

    Parameters
    ----------
    lloq
        The limit of quantification, where neither a column LLOQ nor a DV such as ``<0.5`` has it.
    blq
        Samples below the limit get BLQ=1. They are dropped with MDV=1, or else stay with the
        limit in DV, for a model that fits them as censored.
    """
    if blq not in ("drop", "censor"):
        raise SettingsError(f"`blq` cannot be {blq!r}.", remedy="Use 'drop' or 'censor'.")
    frame = _labelled(frame)
    frame["DV"], is_below, stated = read_dv(frame["DV"])
    converted = {name: as_numbers(frame, name) for name in frame}
    records = pd.DataFrame({name: values for name, (values, _) in converted.items()})
    codes = [(name, *pair) for name, (_, key) in converted.items() for pair in key.items()]
    _check_order(records)
    _mark_events(records, is_below)
    notes = _censor(records, is_below, stated.fillna(np.nan if lloq is None else lloq), blq)
    notes += [note for name in records if (note := _fill(records, name))]
    return DataTable(records, pd.DataFrame(codes, columns=["column", "code", "text"]), tuple(notes))


def _labelled(frame: pd.DataFrame) -> pd.DataFrame:
    names = [str(name).strip().upper() for name in frame.columns]
    for name in names:
        if not re.fullmatch("[A-Z][A-Z0-9_]{0,19}", name) or names.count(name) > 1:
            raise DataError(
                f"{name!r} cannot name a data item, or names two.",
                remedy="Rename it: a letter and then up to 19 letters, digits or `_`.",
            )
    for name in ("ID", "DV"):
        if name not in names:
            raise DataError(f"There is no column {name}.", remedy="Rename the one that holds it.")
    return frame.set_axis(names, axis="columns").reset_index(drop=True)


def _check_order(records: pd.DataFrame) -> None:
    for name in records.columns.intersection(["ID", "TIME", "EVID", "MDV"]):
        refuse_rows(records[name].isna(), f"{name} is missing", "Fill it in, or drop the row.")
    is_new = records["ID"].diff().ne(0)
    is_back = is_new & records["ID"].duplicated()
    if "TIME" in records:
        is_reset = records["EVID"].isin([3, 4]) if "EVID" in records else False
        is_back |= records["TIME"].diff().lt(0) & ~(is_new | is_reset)
    remedy = "Sort by ID and TIME, with each trough sample before the dose of the same time."
    refuse_rows(is_back, "The records are out of order", remedy)


def _mark_events(records: pd.DataFrame, is_below: pd.Series) -> None:
    has_value = records["DV"].notna() | is_below
    if "AMT" in records and "EVID" not in records:
        records["EVID"] = records["AMT"].gt(0).astype(float)
        is_both = records["EVID"].eq(1) & has_value & records["DV"].ne(0)
        refuse_rows(is_both, "A dose has a sample", "Give each a row of its own.")
    is_left_out = ~has_value | records.get("EVID", pd.Series(0, records.index)).ne(0)
    records["MDV"] = records.get("MDV", pd.Series(0.0, records.index)).mask(is_left_out, 1)


def _censor(records: pd.DataFrame, is_below: pd.Series, limit: pd.Series, blq: str) -> list[str]:
    limit = records["LLOQ"].fillna(limit) if "LLOQ" in records else limit
    if limit.nunique() == 1:
        limit = limit.fillna(limit.max())
    if "BLQ" in records:
        remedy = "Use True and False, or 1 and 0."
        refuse_rows(~records["BLQ"].fillna(0).isin([0, 1]), "BLQ is no flag", remedy)
        is_below = is_below | records["BLQ"].eq(1)
    is_below = is_below | (records["DV"].lt(limit) & records["MDV"].eq(0))
    if limit.notna().any():
        refuse_rows(
            limit.isna() & records["MDV"].eq(0),
            "The limit of quantification varies, and is unknown",
            "Give each sample's limit in a column LLOQ.",
        )
        records["LLOQ"] = limit
    if not is_below.any() and "BLQ" not in records:
        return []
    records["BLQ"] = is_below.astype(float)
    if blq == "censor":
        refuse_rows(is_below & limit.isna(), "A censored sample has no limit", "Give `lloq`.")
        records["MDV"] = records["MDV"].mask(is_below & records["DV"].isna(), 0)
        records["DV"] = records["DV"].mask(is_below, limit)
    else:
        records.loc[is_below, ["DV", "MDV"]] = np.nan, 1
    fate = "kept, with the limit in DV" if blq == "censor" else "dropped with MDV=1"
    return [f"BLQ=1 marks {counted(int(is_below.sum()), 'sample')} below the limit: {fate}."]


def _fill(records: pd.DataFrame, name: str) -> str:
    """NONMEM reads an empty field as 0, so a covariate has none."""
    if name in _NULLABLE or records[name].notna().all():
        return ""
    subjects = records[name].groupby(records["ID"])
    own = subjects.transform("first").where(subjects.transform("nunique") == 1)
    is_missing = records[name].isna() & own.isna()
    records[name] = records[name].fillna(own).fillna(MISSING)
    if not is_missing.any():
        return f"{name} was filled in from each subject's one value."
    subjects_affected = counted(records["ID"][is_missing].nunique(), "subject")
    return f"{name} is missing in {subjects_affected}, where it is {MISSING}."
