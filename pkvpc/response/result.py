"""The result of an exposure-response analysis."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from pkvpc.display import Result
from pkvpc.errors import PkvpcError
from pkvpc.formatting import with_unit
from pkvpc.response.responses import Kind
from pkvpc.run.run import Run
from pkvpc.settings.response import ResponseOptions
from pkvpc.simulation.extrapolation import Extrapolation
from pkvpc.stats.regression import Model


@dataclass(frozen=True, eq=False)
class ExposureResponse(Result):
    """A response regressed on exposure, as returned by `pkvpc.exposure_response`.

    Attributes
    ----------
    subjects
        A row for each analysed subject: `ID`, `exposure`, the response (1 or 0 for an event), any
        time and covariates, `regimen` and `quartile`.
    coefficients
        A row for each `term`, with `estimate`, `se`, `lower`, `upper`, `p` and `model`. The slope
        is the term `exposure`, per unit of ``subjects.exposure``. The Emax model adds `e0`, `emax`
        and `ec50`.
    curve
        Each `model`'s `estimate`, `lower` and `upper` along `exposure`, at the median or commonest
        covariates. For a time to event, it is the probability of the event by the time `at`.
    quartiles
        The exposures and the `observed` response in each quartile, and on placebo.
    regimens
        The same for each regimen, with the mean `predicted` response, `lower` and `upper`.
    unmatched
        The `ID` of each subject who was not analysed, from either side, and the `reason`.
    survival, at_risk
        The Kaplan-Meier curves by quartile and the numbers at risk; empty without a `time`.
    kind, model
        The kind of response, and the model from which the regimens were predicted.
    notes
        Sentences on the assumptions.
    """

    subjects: pd.DataFrame
    coefficients: pd.DataFrame
    curve: pd.DataFrame
    quartiles: pd.DataFrame
    regimens: pd.DataFrame
    unmatched: pd.DataFrame
    survival: pd.DataFrame
    at_risk: pd.DataFrame
    kind: Kind
    model: Model | None
    notes: tuple[str, ...]
    at: float
    aic: dict[Model, float]
    #: Why a model was not estimated. If `model` is None, there are only the observed responses.
    refusal: PkvpcError | None
    extrapolations: dict[str, Extrapolation]
    run: Run
    options: ResponseOptions
    file: Path | None
    exposure_name: str
    exposure_unit: str
    #: The exposure in words, or "" if a column gave it.
    definition: str
    term_labels: dict[str, str]
    #: The covariates at which the curve is drawn, in words.
    reference: tuple[str, ...]

    @property
    def exposure_label(self) -> str:
        return with_unit(self.exposure_name, self.exposure_unit)

    @property
    def response_name(self) -> str:
        """The response's label in the settings, or else the name of its column."""
        return self.run.settings.column(self.options.response).label or self.options.response

    @property
    def by_when(self) -> str:
        """The time of the predictions, as in " by 84 days"; empty unless the response has one."""
        if not self.options.time:
            return ""
        unit = self.run.settings.column(self.options.time).unit
        return f" by {self.at:.6g} {unit}" if unit else f" by time {self.at:.6g}"

    @property
    def increment(self) -> float:
        """A round difference in exposure near the interquartile range, per which effects read."""
        exposure = self.subjects["exposure"]
        low, high = exposure[exposure != 0].quantile([0.25, 0.75])
        return float(f"{(high - low) or exposure.abs().max():.1g}")

    def as_dict(self) -> dict[str, object]:
        """Return the tables that ``results.json`` holds, which name no subject."""
        tables = {name: getattr(self, name) for name in ("coefficients", "quartiles", "regimens")}
        counts = {"n": len(self.subjects), "unmatched": len(self.unmatched)}
        about = {"kind": self.kind, "model": self.model, "exposure": self.exposure_label}
        return about | counts | tables
