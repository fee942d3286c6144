"""A run's case deletions, by pkvpc or by PsN's ``cdd``."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd

from pkvpc.formatting import plain
from pkvpc.nonmem.psn_samples import skipped_individuals
from pkvpc.run.discovery import read_versioned_json, versioned_json
from pkvpc.run.refit_discovery import find_refits, largest, psn_fits
from pkvpc.run.refit_results import RefitResults, psn_fields, stored_fields
from pkvpc.run.run import Run

FILE = "influence.json"
FORMAT_VERSION = 1
MEASURES = ["delta_ofv", "cook", "covariance_ratio"]
COLUMNS = {"case": str, "status": str} | dict.fromkeys(["subjects", "ofv", *MEASURES], float)
_PSN = {"cdd.delta.ofv": "delta_ofv", "cook.scores": "cook", "cov.ratios": "covariance_ratio"}


@dataclass(frozen=True, eq=False, kw_only=True)
class CaseDeletions(RefitResults):
    """The fits of a model without each case in turn.

    `fits` has the `case` as text, its number of `subjects`, the fall of the other subjects' OFV
    (`delta_ofv`), the `cook` score and the `covariance_ratio`.

    Attributes
    ----------
    by
        The data item whose values are the cases, such as ID. It is empty for groups of subjects
        that PsN formed, which are numbered.
    """

    kind: ClassVar[str] = "case deletion"
    by: str

    @property
    def has_only_groups(self) -> bool:
        """Whether every case has several subjects, so that its name identifies nobody."""
        return bool((self.fits["subjects"] > 1).all())

    def as_bytes(self) -> bytes:
        """The content of ``influence.json``."""
        return versioned_json("case deletion", FORMAT_VERSION, {"by": self.by} | self.content())


def find_case_deletions(run: Run) -> tuple[CaseDeletions | None, list[str]]:
    """Find the case deletion of this run that has the most fits, and notes on any others."""
    named, own = run.settings.influence.folder, {FILE: _read}
    found, notes = find_refits(run, "influence.folder", named, own, {"cdd": _from_psn})
    best, others = largest(found, CaseDeletions.kind, lambda each: each.fits["ofv"].count())
    return best, notes + others


def _read(path: Path) -> CaseDeletions:
    return replace(read_versioned_json(path, "case deletion", {1: _version_1}), file=path)


def _version_1(content: Any) -> CaseDeletions:
    return CaseDeletions(by=str(content["by"]), **stored_fields(content, COLUMNS))


def _from_psn(run: Run, file: Path) -> CaseDeletions:
    facts, values = psn_fits(run, file)
    cases = facts.drop(0).rename(columns=_PSN)
    skipped = skipped_individuals(file.parent, facts.index.max())
    ids = pd.Series(skipped, range(1, len(skipped) + 1), dtype=object).reindex(cases.index)
    subjects = ids.map(len, na_action="ignore").astype(float)
    by = "ID" if skipped and (subjects == 1).all() else ""
    cases = cases.assign(
        case=ids.str[0].map(plain) if by else cases.index.astype(str), subjects=subjects
    )
    # PsN writes a ratio of 0 where a covariance step failed.
    cases["covariance_ratio"] = cases["covariance_ratio"].where(cases["covariance_ratio"] > 0)
    fields = psn_fields(file, facts, values)
    return CaseDeletions(by=by, fits=cases[list(COLUMNS)], values=values.drop(0), **fields)
