"""A run's bootstrap or SIR samples, by pkvpc or by PsN."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from pkvpc.nonmem.psn_samples import earlier_sir_iterations, read_raw_results, requested_samples
from pkvpc.run.discovery import read_versioned_json, versioned_json
from pkvpc.run.refit_discovery import check_statuses, find_refits, largest, psn_fits
from pkvpc.run.run import Run

FILE = "bootstrap.json"
SIR_FILE = "sir.json"
FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class SirIteration:
    """One iteration of a SIR.

    Attributes
    ----------
    proposed, resampled
        The ΔOFV of each sample that has an OFV, and of each resample.
    effective
        The effective sample size of the importance weights. It is NaN for PsN's.
    """

    number: int
    proposed: np.ndarray
    resampled: np.ndarray
    effective: float = np.nan


@dataclass(frozen=True, eq=False)
class Resamples:
    """The parameter values of each sample of a bootstrap or SIR, on NONMEM's scale.

    Attributes
    ----------
    requested
        The number of samples that were asked for.
    samples
        Each sample's `status`, `ofv` and `message`, and its `weight`, which is 1 in a bootstrap and
        in a SIR the number of times that it was resampled.
    values
        The same rows, with a column per parameter, named as in the ``.ext`` file. A stored SIR
        by pkvpc has the values of only those that were resampled.
    original, original_ofv
        The estimates and the OFV of the fit to the original data.
    run, method, seed, stratify, refit_ofv
        Known only for results by pkvpc. `refit_ofv` is the OFV of pkvpc's fit to the original data.
    iterations, held, unbounded
        Known only for a SIR by pkvpc: its course, the parameters that were not sampled because they
        have no effect on the OFV, and those whose resamples the data did not bound.
    """

    kind: Literal["bootstrap", "SIR"]
    made_by: Literal["pkvpc", "PsN"]
    requested: int
    samples: pd.DataFrame
    values: pd.DataFrame
    original: pd.Series
    original_ofv: float
    file: Path | None = None
    run: str = ""
    method: str = ""
    seed: int | None = None
    stratify: tuple[str, ...] = ()
    refit_ofv: float | None = None
    iterations: tuple[SirIteration, ...] = ()
    held: tuple[str, ...] = ()
    unbounded: tuple[str, ...] = ()

    def as_bytes(self) -> bytes:
        """The content of ``bootstrap.json`` or ``sir.json``."""
        plain = ("run", "method", "seed", "stratify", "requested", "original_ofv", "refit_ofv")
        content = {name: getattr(self, name) for name in plain} | {
            "parameters": self.values.columns.tolist(),
            "original": self.original[self.values.columns].tolist(),
        }
        if self.kind == "SIR":
            content |= {
                "held": self.held,
                "unbounded": self.unbounded,
                "iterations": [vars(each) for each in self.iterations],
                "ofv": self.samples["ofv"],
                "weight": self.samples["weight"],
                "resampled": self.values[self.samples["weight"] > 0].to_numpy(),
            }
        else:
            samples = self.samples[["status", "ofv", "message"]].reset_index()
            content["samples"] = samples.assign(values=self.values.to_numpy().tolist())
        return versioned_json(self.kind, FORMAT_VERSION, content)


@dataclass(frozen=True, eq=False)
class FoundResamples:
    """A run's bootstrap and SIR `results`, and a sentence on each that was `passed_over`."""

    results: tuple[Resamples, ...]
    passed_over: tuple[str, ...]


def read_bootstrap(path: Path) -> Resamples:
    """Read a ``bootstrap.json`` of this or any earlier release."""
    return replace(read_versioned_json(path, "bootstrap", {1: _bootstrap_1}), file=path)


def find_resamples(run: Run) -> FoundResamples:
    """Find the largest bootstrap and the largest SIR of this run in the folders near it.

    Results are of this run if their original fit has its OFV and estimates. The setting
    `bootstrap.folder` may also name a SIR.
    """
    named = run.settings.bootstrap.folder
    bootstraps, notes = find_refits(
        run, "bootstrap.folder", named, {FILE: read_bootstrap}, {"bootstrap": _psn_bootstrap}
    )
    for folder in dict.fromkeys([run.settings.sir.folder or named, run.settings.sir.folder]):
        sirs, more = find_refits(
            run, "sir.folder", folder, {SIR_FILE: _read_sir}, {"sir": _psn_sir}
        )
        notes += more
        if sirs:
            break
    results = []
    for kind, found in (("bootstrap", bootstraps), ("SIR", sirs)):
        best, others = largest(found, kind, lambda each: each.samples["ofv"].count())
        results += [best] if best else []
        notes += others
    return FoundResamples(tuple(results), tuple(notes))


def sir_iterations(sir: Resamples) -> tuple[SirIteration, ...]:
    """The iterations of a SIR. Of PsN's, only those whose raw results were kept."""
    if sir.made_by == "pkvpc" or sir.file is None:
        return sir.iterations
    earlier, last = earlier_sir_iterations(sir.file.parent)
    tables = {
        number: read_raw_results(file).facts.drop(0, errors="ignore").eval("weight = resamples")
        for number, file in earlier.items()
    }
    iterations = []
    for number, rows in (tables | {last: sir.samples}).items():
        known = rows[rows["ofv"].notna()]
        rise = known["ofv"].to_numpy() - sir.original_ofv
        iterations.append(SirIteration(number, rise, rise.repeat(_counts(known["weight"]))))
    return tuple(iterations)


def sir_samples(ofv: pd.Series, weight: pd.Series) -> pd.DataFrame:
    """The `Resamples.samples` of a SIR, from each sample's OFV and its number of resamples."""
    status = np.where(ofv.isna(), "failed", "successful")
    return pd.DataFrame({"ofv": ofv, "status": status, "message": "", "weight": _counts(weight)})


def _counts(weight: pd.Series) -> pd.Series:
    return weight.fillna(0).clip(0, 1e6).astype(int)


def _read_sir(path: Path) -> Resamples:
    return replace(read_versioned_json(path, "SIR", {1: _sir_1}), file=path)


def _bootstrap_1(content: Any) -> Resamples:
    rows = pd.DataFrame(content["samples"]).set_index("sample")
    check_statuses(rows["status"])
    return Resamples(
        "bootstrap",
        samples=rows[["status", "ofv", "message"]].astype({"ofv": float}).assign(weight=1),
        values=pd.DataFrame(rows["values"].tolist(), rows.index, content["parameters"], float),
        **_common_fields(content),
    )


def _sir_1(content: Any) -> Resamples:
    index = pd.RangeIndex(1, len(content["ofv"]) + 1, name="sample")
    samples = sir_samples(*(pd.Series(content[key], index, float) for key in ("ofv", "weight")))
    resampled = index[samples["weight"] > 0]
    values = pd.DataFrame(content["resampled"], resampled, content["parameters"], float)
    iterations = tuple(
        SirIteration(
            int(each["number"]),
            np.array(each["proposed"], dtype=float),
            np.array(each["resampled"], dtype=float),
            float(each["effective"]),
        )
        for each in content["iterations"]
    )
    if not iterations:
        raise ValueError("iterations")
    return Resamples(
        "SIR",
        samples=samples,
        values=values.reindex(index),
        iterations=iterations,
        held=tuple(map(str, content["held"])),
        unbounded=tuple(map(str, content["unbounded"])),
        **_common_fields(content),
    )


def _common_fields(content: Any) -> dict[str, Any]:
    return {
        "made_by": "pkvpc",
        "requested": int(content["requested"]),
        "original": pd.Series(content["original"], content["parameters"], dtype=float),
        "original_ofv": float(content["original_ofv"]),
        "run": str(content["run"]),
        "method": str(content["method"]),
        "seed": int(content["seed"]),
        "stratify": tuple(map(str, content["stratify"])),
        "refit_ofv": float(content["refit_ofv"]),
    }


def _psn_bootstrap(run: Run, file: Path) -> Resamples:
    facts, values = psn_fits(run, file)
    return _from_psn(
        "bootstrap", file, facts[["ofv", "status"]].assign(message="", weight=1), values
    )


def _psn_sir(run: Run, file: Path) -> Resamples:
    facts, values = psn_fits(run, file)
    ofv = facts["ofv"].mask(facts["status"] == "failed")
    return _from_psn("SIR", file, sir_samples(ofv, facts["resamples"]), values)


def _from_psn(
    kind: Literal["bootstrap", "SIR"], file: Path, samples: pd.DataFrame, values: pd.DataFrame
) -> Resamples:
    return Resamples(
        kind,
        "PsN",
        requested=max(requested_samples(file.parent) or 0, int(samples.index.max())),
        samples=samples.drop(0),
        values=values.drop(0),
        original=values.loc[0],
        original_ofv=samples.at[0, "ofv"],
        file=file,
    )
