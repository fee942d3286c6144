"""The results that likelihood profiles and case deletions have in common, and their JSON form."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from pkvpc.display import Result
from pkvpc.run.refit_discovery import check_statuses


@dataclass(frozen=True, eq=False, kw_only=True)
class RefitResults(Result):
    """Refits of a run, each with one parameter fixed or one case deleted, on NONMEM's scale.

    Attributes
    ----------
    fits
        A row per fit, with its `status`, its `ofv` and the parameter or the case.
    values
        The same rows, with a column for the estimate of each parameter.
    original, original_ofv
        The run's estimates and OFV.
    centre, centre_ofv
        The estimates and the OFV from which changes are measured. In results by pkvpc they are
        those of its own fit, by `method`. In PsN's they are the run's.
    """

    made_by: Literal["pkvpc", "PsN"]
    fits: pd.DataFrame
    values: pd.DataFrame
    original: pd.Series
    original_ofv: float
    centre: pd.Series
    centre_ofv: float
    file: Path | None = None
    run: str = ""
    method: str = ""

    def content(self) -> dict[str, object]:
        """The values to store."""
        names, plain = self.values.columns, ("run", "method", "original_ofv", "centre_ofv")
        return {name: getattr(self, name) for name in plain} | {
            "parameters": names,
            "original": self.original[names],
            "centre": self.centre[names],
            "fits": self.fits.assign(values=self.values.to_numpy().tolist()),
        }


def stored_fields(content: Any, columns: Mapping[str, type]) -> dict[str, Any]:
    """The fields of `RefitResults` from their stored `content`. The fits have these `columns`."""
    names, rows = content["parameters"], pd.DataFrame(content["fits"])
    check_statuses(rows["status"])
    return {
        "made_by": "pkvpc",
        "fits": rows[list(columns)].astype(columns),
        "values": pd.DataFrame(rows["values"].tolist(), rows.index, names, dtype=float),
        **{key: pd.Series(content[key], names, dtype=float) for key in ("original", "centre")},
        **{key: float(content[key]) for key in ("original_ofv", "centre_ofv")},
        **{key: str(content[key]) for key in ("run", "method")},
    }


def psn_fields(file: Path, facts: pd.DataFrame, values: pd.DataFrame) -> dict[str, Any]:
    """The fields of `RefitResults` on the original fit, which is row 0 of PsN's raw results."""
    estimates, ofv = values.loc[0], facts.at[0, "ofv"]
    original = {"original": estimates, "original_ofv": ofv, "centre": estimates, "centre_ofv": ofv}
    return {"made_by": "PsN", "file": file, **original}
