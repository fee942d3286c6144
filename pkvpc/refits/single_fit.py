"""One fit of a bootstrap or a covariate search, made in memory and returned as plain values."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypedDict

import pandas as pd

from pkvpc.errors import DataError
from pkvpc.estimation.fitting.in_memory import estimate
from pkvpc.run.refit_discovery import FitStatus


class FitOutcome(TypedDict):
    """How a fit ended, in types that JSON can hold.

    `values` are the final estimates, by parameter name. A failed fit has none, and no OFV.
    """

    status: FitStatus
    ofv: float | None
    values: dict[str, float]


FAILED = FitOutcome(status="failed", ofv=None, values={})


def fit_status(*, converged: bool, near_boundary: bool) -> FitStatus:
    """The status of a fit that gave an OFV."""
    if not converged:
        return "terminated"
    return "near a boundary" if near_boundary else "successful"


class Refit(FitOutcome):
    """The result of one fit of a bootstrap or a covariate search.

    Attributes
    ----------
    message
        Why the minimisation terminated or failed.
    near_boundary
        The names of the parameters whose estimates are near a bound.
    method
        The estimation method.
    """

    message: str
    near_boundary: list[str]
    method: str


@dataclass(frozen=True, eq=False)
class RefitData:
    """The data `records` for a job's fits, and the model's file `name` for error messages."""

    records: pd.DataFrame
    name: str

    @property
    def content(self) -> bytes:
        """The column names and values as bytes, for the key under which a fit is saved."""
        values = self.records.drop(columns="line")
        return " ".join(values).encode() + values.to_numpy(float).tobytes()


def refit(data: RefitData, text: str, start: Mapping[str, float] | None = None) -> Refit:
    """Fit the control stream `text` to `data`, without a covariance step.

    `start` replaces initial estimates, by parameter name. A `DataError` is not raised, but gives a
    result with the status "failed".
    """
    try:
        fit = estimate(text, data.records, start=start, name=data.name)
    except DataError as error:
        return Refit(**FAILED, message=error.cause, near_boundary=[], method="")
    return Refit(
        status=fit_status(converged=fit.successful, near_boundary=bool(fit.near_boundary)),
        message="" if fit.successful else " ".join(fit.message.split()),
        ofv=float(fit.ofv),
        values={name: float(value) for name, value in fit.values.items()},
        near_boundary=list(fit.near_boundary),
        method=fit.method,
    )


def require_fit(fit: Refit, what: str) -> float:
    """Return a fit's OFV, or raise a `DataError` that names `what` if the fit failed."""
    if fit["ofv"] is None:
        raise DataError(
            f"{what} cannot be fitted. {fit['message']}",
            remedy="Mend the model until `pkvpc fit` fits it.",
        )
    return fit["ofv"]
