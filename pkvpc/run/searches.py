"""The results of a run's stepwise covariate search, by pkvpc or by PsN."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from pkvpc.display import Result
from pkvpc.errors import REFUSALS, SettingsError
from pkvpc.jobs.strict_json import for_json
from pkvpc.nonmem.psn_scm import read_scm_log
from pkvpc.run.discovery import has_ofv, read_versioned_json, result_folders, versioned_json
from pkvpc.run.run import Run

FILE = "covariates.json"
FORMAT_VERSION = 1
COLUMNS = {
    "step": int,
    "direction": str,
    "level": float,
    "parameter": str,
    "covariate": str,
    "form": str,
    "base_ofv": float,
    "ofv": float,
    "df": float,
    "p": float,
    "significant": bool,
    "chosen": bool,
    "status": str,
    "model": str,
}


@dataclass(frozen=True, eq=False)
class CovariateSearch(Result):
    """The results of a stepwise covariate search.

    Attributes
    ----------
    tests
        A row per candidate model, which adds a covariate effect to the model with `base_ofv` or
        removes one. `level` is the step's significance level, and the `chosen` candidate is the
        base of the next step. `status` says how its fit ended, if that is known, and `model` names
        its control stream.
    run, run_ofv, method, effects, notes
        Known only for a search by pkvpc: the name and OFV of the run it started from, the
        estimation method, the final model's effects in words, and any remarks.
    """

    made_by: Literal["pkvpc", "PsN"]
    tests: pd.DataFrame
    file: Path | None = None
    run: str = ""
    run_ofv: float | None = None
    method: str = ""
    effects: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def steps(self) -> pd.DataFrame:
        """A row per step: the candidate that was chosen or else came nearest to it.

        `tested` and `failed` count the step's candidates, and those whose fit gave no OFV.
        """
        tests = self.tests
        forward = np.where(tests["direction"] == "forward", 1, -1)
        ranked = tests.assign(
            tested=tests.groupby("step")["step"].transform("size"),
            failed=tests["ofv"].isna().groupby(tests["step"]).transform("sum"),
            rank=(tests["p"].fillna(1) * forward).where(tests["ofv"].notna()),
        ).sort_values(["step", "chosen", "rank", "ofv"], ascending=[True, False, True, True])
        return ranked.drop_duplicates("step").drop(columns="rank").reset_index(drop=True)

    @property
    def base_ofv(self) -> float:
        return float(self.tests["base_ofv"].iloc[0])

    @property
    def final_ofv(self) -> float:
        last = self.steps.iloc[-1]
        return float(last["ofv" if last["chosen"] else "base_ofv"])

    def role(self, run: Run) -> Literal["base", "final"] | None:
        """Say whether the run is the search's "base" or "final" model, by its OFV, or neither."""
        if any(ofv is not None and has_ofv(run, ofv) for ofv in (self.base_ofv, self.run_ofv)):
            return "base"
        return "final" if has_ofv(run, self.final_ofv) else None

    def as_bytes(self) -> bytes:
        """The content of ``covariates.json``."""
        plain = {n: getattr(self, n) for n in ("run", "run_ofv", "method", "effects", "notes")}
        tests = {"tests": self.tests[list(COLUMNS)].to_dict("records")}
        return versioned_json("covariate search", FORMAT_VERSION, plain | tests)

    def as_dict(self) -> dict[str, object]:
        """The steps as plain values for JSON."""
        steps = for_json(self.steps)
        return {"made_by": self.made_by, "effects": list(self.effects), "steps": steps}


def read_search(path: Path) -> CovariateSearch:
    """Read a ``covariates.json`` of this or any earlier release, or PsN's ``scmlog.txt``."""
    if path.suffix == ".json":
        return replace(read_versioned_json(path, "covariate search", {1: _version_1}), file=path)
    tests = read_scm_log(path)
    tests = tests.assign(
        form=tests["state"].map("state {}".format),
        status=np.where(tests["ofv"].isna(), "failed", ""),
        model="",
    )
    return CovariateSearch("PsN", tests[list(COLUMNS)], path)


def find_searches(run: Run) -> tuple[tuple[CovariateSearch, ...], tuple[str, ...]]:
    """Find the searches in the folders near a run that have it as their base or final model.

    Also returns a sentence on each search that seems meant for the run but cannot be used.
    """
    named = run.settings.covariate_search
    own, notes = [], []
    for folder in result_folders(run, named, setting="covariate_search"):
        for file in _files(folder):
            try:
                found = read_search(file)
            except REFUSALS as error:
                if named or file.name == FILE:
                    notes.append(f"In {folder.name}, {error.brief}")
                continue
            if found.role(run):
                own.append(found)
            elif named or found.run == run.name:
                notes.append(
                    f"The search in {folder.name} neither starts nor ends at this run's OFV, so "
                    "it is not shown."
                )
    return tuple(own), tuple(notes)


def searches_in(folder: Path, *, setting: str) -> tuple[CovariateSearch, ...]:
    """Read the searches in the folder that a `setting` names, whichever runs they are of."""
    if not (files := list(_files(folder))):
        raise SettingsError(
            f"`{setting}` names a folder with no {FILE} and no log of PsN's scm.",
            remedy="Give the search's folder, by its path from the settings file.",
            file=folder,
        )
    return tuple(map(read_search, files))


def _files(folder: Path) -> Iterator[Path]:
    return (path for path in (folder / FILE, *sorted(folder.glob("scmlog*.txt"))) if path.is_file())


def _version_1(content: Any) -> CovariateSearch:
    return CovariateSearch(
        "pkvpc",
        pd.DataFrame(content["tests"])[list(COLUMNS)].astype(COLUMNS),
        run=str(content["run"]),
        run_ofv=content["run_ofv"] and float(content["run_ofv"]),
        method=str(content["method"]),
        effects=tuple(map(str, content["effects"])),
        notes=tuple(map(str, content["notes"])),
    )
