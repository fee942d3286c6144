"""Finding the bootstraps, SIRs, profiles and case deletions that were made from a run's fit."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Literal, Protocol, TypeVar, get_args

import numpy as np
import pandas as pd

from pkvpc.errors import REFUSALS, InputError
from pkvpc.nonmem.psn_samples import Tool, find_raw_results, read_raw_results
from pkvpc.run.discovery import has_ofv, result_folders
from pkvpc.run.run import Run

FitStatus = Literal["successful", "near a boundary", "terminated", "failed"]
STATUSES = get_args(FitStatus)

_SAME_ESTIMATE = 0.01  # relative; a listing has three digits
_ORIGINAL_ROWS = 20


class Refits(Protocol):
    """Results that were made from the fit of a `run`, with its `original` estimates and OFV."""

    @property
    def run(self) -> str: ...
    @property
    def original(self) -> pd.Series: ...
    @property
    def original_ofv(self) -> float: ...
    @property
    def values(self) -> pd.DataFrame: ...
    @property
    def file(self) -> Path | None: ...


Found = TypeVar("Found", bound=Refits)


def find_refits(
    run: Run,
    setting: str,
    named: str | None,
    own: Mapping[str, Callable[[Path], Found]],
    psn: Mapping[Tool, Callable[[Run, Path], Found]],
) -> tuple[list[Found], list[str]]:
    """Read the results of this run that lie near it, or in the folder that a `setting` has `named`.

    `own` has a reader for each name of a file by pkvpc, and `psn` one for each tool's raw results.
    Returns the results, and a sentence on each file that seems meant for the run but is not used.
    """

    def from_pkvpc(file: Path) -> Found | None:
        found = own[file.name](file)
        if _is_of(run, found.original, found.original_ofv, found.values):
            return found
        if found.run == run.name or named:
            raise _of_another_fit(file)
        return None

    def readers(folder: Path) -> Iterator[tuple[Path, Callable[[Path], Found | None]]]:
        yield from ((folder / name, from_pkvpc) for name in own if (folder / name).is_file())
        for tool, file in find_raw_results(folder):
            if tool in psn:
                yield file, partial(psn[tool], run)

    results, passed_over = [], []
    folders = result_folders(run, named, setting=setting)
    if run.fit.estimates is None:
        return [], []
    for folder in folders:
        for file, read in readers(folder):
            try:
                if found := read(file):
                    results.append(found)
            except REFUSALS as error:
                if named or file.name in (*own, f"raw_results_{run.name}.csv"):
                    passed_over.append(f"In {folder.name}, {error.brief}")
    return results, passed_over


def largest(
    found: Iterable[Found], kind: str, size: Callable[[Found], int]
) -> tuple[Found | None, list[str]]:
    """Choose the largest of several results of one `kind`, and word a note on each of the rest."""
    ordered = sorted(found, key=size, reverse=True)
    return next(iter(ordered), None), [
        f"{each.file.parent.name} holds another {kind} of this run, which is no larger."
        for each in ordered[1:]
        if each.file
    ]


def psn_fits(run: Run, file: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Read PsN's raw results, or raise if they are of another run. Row 0 is the original fit.

    Returns PsN's named columns with each fit's `status`, and the estimates under their names in
    the ``.ext`` file.
    """
    # A project can hold hundreds of these files, so the first rows are checked before all are read.
    for most in (_ORIGINAL_ROWS, None):
        raw = read_raw_results(file, most=most)
        rows = (raw.facts["problem"].fillna(run.fit.problem) == run.fit.problem).to_numpy()
        facts, values = (
            frame[rows][~frame.index[rows].duplicated(keep="last")].rename_axis("sample")
            for frame in (raw.facts, raw.values)
        )
        names = _psn_names(run, values.shape[1])
        if names is None or 0 not in facts.index or not has_ofv(run, facts.at[0, "ofv"]):
            raise _of_another_fit(file)
    values = values.set_axis(names, axis="columns")
    if not _is_of(run, values.loc[0], facts.at[0, "ofv"], values.drop(0)):
        raise _of_another_fit(file)
    endings = [
        facts["ofv"].isna() | values.isna().any(axis="columns"),
        facts["minimization_successful"] != 1,
        facts["estimate_near_boundary"] == 1,
    ]
    return facts.assign(
        status=np.select(endings, ["failed", "terminated", "near a boundary"], "successful")
    ), values


def check_statuses(statuses: Iterable[str]) -> None:
    """Raise a `ValueError` if a stored result names an outcome that a fit cannot have."""
    if not set(statuses) <= set(STATUSES):
        raise ValueError("status")


def _psn_names(run: Run, count: int) -> list[str] | None:
    """Name the `count` parameter columns of PsN's results; None if the run has another number.

    PsN leaves out the covariances that are not in the model.
    """
    estimates = run.require_estimates()["estimate"]
    declared = [name for name in estimates.index if name in run.declared]
    not_zero = [
        name for name in declared if estimates[name] != 0 or not run.declared[name].is_covariance
    ]
    return next((names for names in (declared, not_zero) if len(names) == count), None)


def _is_of(run: Run, original: pd.Series, ofv: float, values: pd.DataFrame) -> bool:
    """Whether an original fit has the run's OFV and estimates, and no fixed parameter varies.

    `values` has the estimates of the refits, with a column per parameter.
    """
    own, other = run.require_estimates()["estimate"].align(original, fill_value=0.0)
    known = own.index.isin(list(run.declared)) | own.index.isin(original.index)
    near = np.isclose(own, other, rtol=_SAME_ESTIMATE, atol=1e-6)
    fixed = [name for name, each in run.declared.items() if each.fixed]
    varies = values.filter(fixed).nunique() > 1
    return has_ofv(run, ofv) and bool(near[known].all()) and not varies.any()


def _of_another_fit(file: Path) -> InputError:
    return InputError(
        "The OFV or the parameters of its original fit are not this run's.",
        remedy="It is not used.",
        file=file,
    )
