"""Check a data set before any model is fitted to it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from pkvpc.display import Result
from pkvpc.evaluation.findings import covariates, dosing, refused, repeats, results
from pkvpc.evaluation.findings.kinds import KINDS
from pkvpc.evaluation.sampling import nominal_times
from pkvpc.formatting import counted
from pkvpc.run.data_only import DataRun, load_data

_COLUMNS = ["ID", "line", "TIME", "severity", "kind", "column", "finding"]
# What follows from a row that could not be read is no finding of its own.
_DAMAGED = ("unreadable", "layout", "missing-item")
_OF_THE_FILE = ("missing-item", "subject-id", "no-samples")


@dataclass(frozen=True, eq=False)
class DataCheck(Result):
    """The findings in a data set.

    Attributes
    ----------
    findings
        A row per finding, errors first: the subject's `ID`, the `line` of the file, the `TIME`, the
        `severity` ("error" or "query"), the `kind`, the `column` and the `finding` in words.
    run
        The data that were checked.
    """

    findings: pd.DataFrame
    run: DataRun

    @property
    def counts(self) -> pd.DataFrame:
        """A row for each `kind` of check, with its numbers of `findings` and of `subjects`."""
        table = pd.DataFrame(KINDS.values(), index=pd.Index(KINDS, name="kind"))
        found = self.findings.groupby("kind")["ID"].agg(findings="size", subjects="nunique")
        return table.join(found.reindex(table.index, fill_value=0)).reset_index()


def check_data(
    source: Path | str,
    *,
    items: Mapping[str, str] | str | None = None,
    nominal: str | None = None,
    data: Path | str | None = None,
    config: Path | str | None = None,
    settings: Mapping[str, object] | None = None,
) -> DataCheck:
    """Find what NM-TRAN would refuse in a data set, and what is probably a mistake.

    Parameters
    ----------
    source
        A CSV file with a header, or a control stream, whose ``$INPUT`` and ``$DATA`` then apply.
    items
        The columns of a CSV file that hold NONMEM's items under other names: ``"DV=CONC"``.
    nominal
        The column of planned times, if it is not found from the data.
    data, config, settings
        As for `pkvpc.load`.
    """
    return check(
        load_data(source, items=items, data=data, config=config, settings=settings), nominal
    )


def check(run: DataRun, nominal: str | None = None) -> DataCheck:
    """Run every check on data that have been read."""
    parts = [
        *refused.unreadable_fields(run),
        *refused.invalid_items(run),
        *refused.missing_observations(run),
        *repeats.subject_ids(run),
        *repeats.repeated_events(run),
        *dosing.dose_records(run),
        *dosing.subjects_without_events(run),
        *dosing.predose_samples(run),
        *results.slipped_values(run),
        *results.limits(run),
        *results.sample_times(run, nominal_times(run, nominal)),
        *covariates.covariate_values(run),
    ]
    found = pd.concat(parts).join(run.records.reindex(columns=["subject", "line", "TIME"]))
    found = _without_consequences(found.reset_index(drop=True))
    found = _told_once(found, n_subjects=len(run.ids))
    found = found.assign(
        ID=found["subject"].map(run.ids),
        severity=found["kind"].map({name: kind.severity for name, kind in KINDS.items()}),
    )
    found = found.sort_values(["severity", "line"], kind="stable", ignore_index=True)
    return DataCheck(found[_COLUMNS].astype({"line": int}), run)


def _without_consequences(found: pd.DataFrame) -> pd.DataFrame:
    """Drop the findings that only follow from another, so that one mistake is reported once."""
    kind, line, subject = found["kind"], found["line"], found["subject"]
    is_damaged = kind.isin(_DAMAGED)
    follows = line.isin(line[is_damaged]) & ~is_damaged
    follows |= (
        (kind == "missing-item")
        & (found["column"] == "DV")
        & line.isin(line[kind.isin(_DAMAGED[:2])])
    )
    doubtful = found["column"].isin(["AMT", "EVID", "ADDL", "II", "SS"]) | kind.isin(
        ["time-order", "subject-id"]
    )
    of_doses = kind.isin(["sample-value", "subject-level", "predose", "no-samples"]) | (
        (kind == "sample-time") & (found["column"] == "TAD")
    )
    follows |= of_doses & subject.isin(subject[doubtful])
    follows |= (kind == "no-dose") & subject.isin(subject[doubtful & (kind != "no-dose")])
    follows |= (
        kind.isin(["sample-value", "covariate-missing"])
        & line.isin(line[kind.isin(["same-time", "blq", "invalid-record"])])
        & (found["column"] == "DV")
    )
    return found[~follows].drop_duplicates(["line", "kind", "finding"])


def _told_once(found: pd.DataFrame, *, n_subjects: int) -> pd.DataFrame:
    """Keep only the first of a kind of finding that most subjects have: it is one of the file."""
    rows = found[found["kind"].isin(_OF_THE_FILE)]
    alike = rows.groupby(["kind", "column"])["subject"]
    is_general = alike.transform("nunique") > max(0.5 * n_subjects, 4)
    is_first = alike.cumcount() == 0
    more = (alike.transform("size") - 1)[is_general & is_first]
    endings = more.map(lambda n: f" The same was found on {counted(n, 'more record')}.")
    found = found.assign(
        finding=found["finding"] + endings.reindex(found.index).astype(object).fillna("")
    )
    return found.drop(rows.index[is_general & ~is_first])
