"""Converting a data frame to a NONMEM data set, in which text is replaced by numeric codes."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from pkvpc.display import Result
from pkvpc.errors import DataError, SettingsError
from pkvpc.formatting import counted
from pkvpc.jobs.output_file import named_output
from pkvpc.nonmem.dataset.columns import as_numbers, read_dv, refuse_rows
from pkvpc.nonmem.dataset.elapsed_time import with_hours
from pkvpc.nonmem.dataset.events import item
from pkvpc.run.roles.gaps import may_mark_rows, row_flags

MISSING = -99
_NULLABLE = ("DV", "AMT", "RATE", "II", "ADDL", "SS", "CMT", "PCMT", "DVID", "LLOQ")


@dataclass(frozen=True, eq=False)
class DataTable(Result):
    """A NONMEM data set that was made from a data frame.

    Attributes
    ----------
    records
        The data set, with only numbers in it.
    codes
        The `column`, `code` and original `text` of each category that was given a number.
    notes
        A sentence on each change that was made, such as marking BLQ samples.
    """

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
        """Return the data set as a CSV file. Its header line needs ``IGNORE=@`` in ``$DATA``."""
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
    frame = with_hours(_labelled(frame))
    frame["DV"], is_below, stated = read_dv(frame["DV"])
    converted = {name: as_numbers(frame, name) for name in frame}
    records = pd.DataFrame({name: values for name, (values, _) in converted.items()})
    codes = [(name, *pair) for name, (_, key) in converted.items() for pair in key.items()]
    _check_order(records)
    _check_dv(records["DV"], is_coded=bool(converted["DV"][1]) and is_below.any())
    is_below = _mark_events(records, is_below)
    notes = _censor(records, is_below, _limits(records, is_below, stated, lloq), blq)
    notes += _fill_gaps(records, texts={name for name, _, _ in codes})
    return DataTable(records, pd.DataFrame(codes, columns=["column", "code", "text"]), tuple(notes))


def _labelled(frame: pd.DataFrame) -> pd.DataFrame:
    """Put the column names in upper case, and refuse any that ``$INPUT`` could not have."""
    if not isinstance(frame, pd.DataFrame) or frame.empty:
        raise DataError(
            "A data set is made from a data frame with rows.", remedy="Try `pandas.read_csv`."
        )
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
    """Refuse records that lack ID, TIME, EVID or MDV, or that are not sorted by ID and TIME."""
    for name in records.columns.intersection(["ID", "TIME", "EVID", "MDV"]):
        refuse_rows(records[name].isna(), f"{name} is missing", "Fill it in, or drop the row.")
    is_new = records["ID"].diff().ne(0)
    is_back = is_new & records["ID"].duplicated()
    if "TIME" in records:
        is_reset = records["EVID"].isin([3, 4]) if "EVID" in records else False
        is_back |= records["TIME"].diff().lt(0) & ~(is_new | is_reset)
    remedy = "Sort by ID and TIME, with each trough sample before the dose of the same time."
    refuse_rows(is_back, "The records are out of order", remedy)


def _check_dv(values: pd.Series, *, is_coded: bool) -> None:
    """Refuse a DV that has words as well as BLQ samples, or a missing-value code such as -99."""
    refuse_rows(values.notna() & is_coded, "DV has a word beside BLQ samples", "Correct it.")
    negative = values[values < 0]
    if negative.nunique() == 1 and negative.iloc[0] in (MISSING, -999, -9999):
        refuse_rows(values < 0, f"DV has the code {negative.iloc[0]:g}", "Leave it empty.")


def _mark_events(records: pd.DataFrame, is_below: pd.Series) -> pd.Series:
    """Fill in EVID and MDV in place, and return a mask of the samples that are marked as BLQ."""
    if "AMT" in records and "EVID" not in records:
        records["EVID"] = records["AMT"].gt(0).astype(float)
        is_both = records["EVID"].eq(1) & (records["DV"].fillna(0).ne(0) | is_below)
        refuse_rows(is_both, "A dose has a sample", "Give each a row of its own.")
    flag = item(records, "BLQ")
    refuse_rows(~flag.isin([0, 1]), "BLQ is no flag", "Use True and False, or 1 and 0.")
    is_sample = item(records, "EVID").eq(0)
    is_below = (is_below | flag.eq(1)) & is_sample
    is_used = is_sample & (records["DV"].notna() | is_below)
    records["MDV"] = item(records, "MDV").where(is_used, 1)
    return is_below


def _limits(
    records: pd.DataFrame, is_below: pd.Series, stated: pd.Series, lloq: float | None
) -> pd.Series:
    """Find each record's LLOQ. If an analyte's samples state only one, it applies to them all."""
    remedy = "Give each sample's limit in a column LLOQ."
    is_used = records["MDV"].eq(0)
    analyte = item(records, "DVID" if "DVID" in records else "CMT")
    if analyte[is_used | is_below].nunique() < 2:
        analyte = analyte * 0
    elif lloq is not None:
        raise DataError("`lloq` is one limit, and there are several analytes.", remedy=remedy)
    own = records["LLOQ"].fillna(stated) if "LLOQ" in records else stated
    own = own.fillna(np.nan if lloq is None else float(lloq))
    by_analyte = own.groupby(analyte)
    limit = own.fillna(by_analyte.transform("max").where(by_analyte.transform("nunique") == 1))
    is_under = records["DV"].gt(0) & records["DV"].lt(limit) & ~is_below
    is_unknown = (limit.isna() | is_under) & own.isna() & by_analyte.transform("count").gt(0)
    refuse_rows(is_unknown & is_used, "The limit of quantification varies, and is unknown", remedy)
    return limit


def _censor(records: pd.DataFrame, is_below: pd.Series, limit: pd.Series, blq: str) -> list[str]:
    """Add the columns BLQ and LLOQ to `records` in place, and return notes on what was done.

    BLQ samples get MDV = 1 if `blq` is ``drop``, and otherwise get their `limit` as DV.
    """
    is_below = is_below | (records["DV"].lt(limit) & records["MDV"].eq(0))
    if limit.notna().any():
        records["LLOQ"] = limit
    if not is_below.any() and "BLQ" not in records:
        return []
    records["BLQ"] = is_below.astype(float)
    marked = f"BLQ=1 marks {counted(int(is_below.sum()), 'sample')} below the limit"
    if blq == "drop":
        records.loc[is_below, ["DV", "MDV"]] = np.nan, 1
        return [f"{marked}: dropped with MDV=1."]
    refuse_rows(is_below & limit.isna(), "A censored sample has no limit", "Give `lloq`.")
    records["DV"] = records["DV"].mask(is_below, limit)
    if records["MDV"][is_below].all():  # set aside for being below the limit, and not one by one
        records.loc[is_below, "MDV"] = 0
    left_out = int(records["MDV"][is_below].sum())
    exception = f", but {left_out} had MDV=1" if left_out else ""
    return [f"{marked}: kept, with the limit in DV{exception}."]


def _fill_gaps(records: pd.DataFrame, *, texts: set[str]) -> list[str]:
    """Fill the missing values of covariates and flags in place, and return a note on each column.

    NONMEM would read them as 0, which is right only for items such as DV and AMT.
    """
    with_gaps = [name for name in records if name not in _NULLABLE and records[name].isna().any()]
    flags, notes = row_flags(records, with_gaps, texts), []
    for name in with_gaps:
        if name in flags:
            marked = counted(int(records[name].fillna(0).ne(0).sum()), "row")
            records[name] = records[name].fillna(0)
            notes.append(
                f"{name} marks {marked}, and is 0 on the others. "
                f"IGNORE=({name}.GT.0) would leave the marked rows out."
            )
        else:
            refuse_rows(
                may_mark_rows(records, name, is_text=name in texts),
                f"{name} may mark single records or describe subjects, and is empty",
                "Fill its gaps, as with 0 for a flag, or drop the column.",
            )
            notes.append(_fill_covariate(records, name))
    return notes


def _fill_covariate(records: pd.DataFrame, name: str) -> str:
    """Fill a covariate's gaps with the subject's only value, or else -99; return a note."""
    given = records[name]
    subjects = given.groupby(records["ID"])
    own = subjects.transform("first").where(subjects.transform("nunique") == 1)
    records[name] = given.fillna(own).fillna(MISSING)
    done = []
    if (given.isna() & own.notna()).any():
        done.append("was filled in from each subject's one value")
    if lacking := records["ID"][given.isna() & own.isna()].nunique():
        done.append(f"is missing in {counted(lacking, 'subject')}, where it is {MISSING}")
    return f"{name} {', and '.join(done)}."
