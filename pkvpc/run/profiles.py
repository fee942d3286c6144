"""A run's likelihood profiles, by pkvpc or by PsN's ``llp``."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from pkvpc.errors import InputError
from pkvpc.run.discovery import read_versioned_json, versioned_json
from pkvpc.run.refit_discovery import find_refits, largest, psn_fits
from pkvpc.run.refit_results import RefitResults, psn_fields, stored_fields
from pkvpc.run.run import Run

FILE = "profile.json"
FORMAT_VERSION = 1
SIDES = {"lower": -1, "upper": 1}
#: The 95th percentile of χ² with one degree of freedom.
LIMIT_OFV = 3.841458820694124
COLUMNS = {"name": str, "side": str, "value": float, "ofv": float, "status": str, "at_bound": bool}


@dataclass(frozen=True, eq=False, kw_only=True)
class Profiles(RefitResults):
    """The fits of a model with one parameter at a time held at other values.

    `fits` has the `name` of the parameter that was held, the `side` of its estimate ("lower" or
    "upper") and its `value`. `at_bound` marks a value that stands for the parameter's bound.
    """

    kind: ClassVar[str] = "likelihood profile"

    def as_bytes(self) -> bytes:
        """The content of ``profile.json``."""
        return versioned_json("profile", FORMAT_VERSION, self.content())


def find_profiles(run: Run) -> tuple[Profiles | None, list[str]]:
    """Find the profiles of this run that cover the most parameters, and notes on any others."""
    named, own = run.settings.profile.folder, {FILE: _read}
    found, notes = find_refits(run, "profile.folder", named, own, {"llp": _from_psn})
    best, others = largest(found, Profiles.kind, lambda each: each.fits["name"].nunique())
    return best, notes + others


def _read(path: Path) -> Profiles:
    return replace(read_versioned_json(path, "profile", {1: _version_1}), file=path)


def _version_1(content: Any) -> Profiles:
    found = Profiles(**stored_fields(content, COLUMNS))
    if not (found.fits["name"].isin(found.values.columns) & found.fits["side"].isin(SIDES)).all():
        raise ValueError("fits")
    return found


def _from_psn(run: Run, file: Path) -> Profiles:
    """Read the raw results of ``llp``, which numbers the initial values of each kind in order."""
    facts, values = psn_fits(run, file)
    fields, written = (
        psn_fields(file, facts, values),
        [n for n in values if not run.declared[n].same_as],
    )
    numbered = {
        (kind, number): name
        for kind in ("theta", "omega", "sigma")
        for number, name in enumerate((n for n in written if n.startswith(kind.upper())), start=1)
    }
    fits = facts.drop(0).query("status != 'failed'")
    keys = zip(fits["parameter.type"], fits["parameter.number"], strict=True)
    fits = fits.assign(name=[numbered.get(key, "") for key in keys], at_bound=False)
    fits["value"] = [values.loc[row].get(name, np.nan) for row, name in fits["name"].items()]
    moved = (fits["value"] - fits["name"].map(fields["centre"])) * fits["side"].map(SIDES)
    if fits.empty or not (moved > 0).all():
        raise InputError(
            "It holds no fits, or their estimates do not show which parameter each held fixed.",
            remedy="`pkvpc profile` makes the profiles.",
            file=file,
        )
    return Profiles(fits=fits[list(COLUMNS)], values=values.loc[fits.index], **fields)
