"""Every setting, with its default. Settings are data: they hold no code and name no template."""

import math
from typing import Annotated, Literal

from pydantic import Field

from pkvpc.formatting import with_unit
from pkvpc.settings.analysis import AnalysisSettings
from pkvpc.settings.document import DocumentSettings, SettingsPaths
from pkvpc.settings.dosing import DosingOptions
from pkvpc.settings.fields import Limit, Names, Numbers, SettingsGroup
from pkvpc.settings.vpc import VpcSettings

LOG_BASES = {"linear": None, "log": math.e, "log10": 10.0}
StatedRole = Literal[
    "covariate", "continuous", "categorical", "dosing", "dose", "daily_dose",
    "time", "occasion", "previous_dv", "adapted", "id_group", "flag",
]  # fmt: skip


class SimulationSettings(SettingsGroup):
    """Whether predictive checks use NONMEM's simulations or the engine's, and how many it makes."""

    source: Literal["auto", "engine", "nonmem"] = "auto"
    replicates: Annotated[int, Field(ge=2, le=100_000)] = 1000
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 1


class BootstrapSettings(SettingsGroup):
    """Where a run's bootstrap is, and whether terminated and near-boundary fits are included."""

    folder: str | None = None
    keep_terminated: bool = False
    keep_boundary: bool = False


class ResultsSettings(SettingsGroup):
    """Where a run's SIR, likelihood profiles or case deletion is, if it is not beside the run."""

    folder: str | None = None


class Column(SettingsGroup):
    """The data dictionary's entry for one column: label, unit, categories, missing codes, role."""

    label: str | None = None
    unit: str | None = None
    categories: dict[float, str] = Field(default_factory=dict)
    missing: Numbers = (-99, -999, -9999)
    role: StatedRole | None = None

    @property
    def missing_codes(self) -> list[float]:
        """The codes that mean a missing value, except any that the user has named as a category."""
        return [code for code in self.missing if code not in self.categories]


class EndpointSettings(SettingsGroup):
    """The label, unit, limits of quantification and scale of one endpoint in the DV column."""

    label: str | None = None
    unit: str | None = None
    lloq: float | None = None
    uloq: float | None = None
    scale: Literal["linear", "log", "log10"] | None = None


class ParameterSettings(SettingsGroup):
    """How to report one parameter, overriding the control stream's comments and code."""

    label: str | None = None
    unit: str | None = None
    description: str | None = None
    panel: Literal["structural", "covariate", "residual"] | None = None
    scale: Literal["natural", "log", "logit"] | None = None


class Thresholds(SettingsGroup):
    """The limits of RSE, shrinkage, condition number and so on, past which a run is flagged."""

    condition_number: Limit = 1000
    correlation: Limit = 0.9
    rse_theta: Limit = 30
    rse_omega: Limit = 50
    rse_sigma: Limit = 30
    bound_digits: Annotated[int, Field(ge=1)] = 2
    bound_zero: Limit = 0.001
    shrinkage: Limit = 30
    etabar_p: Limit = 0.05
    outlier: Limit = 5
    significant_digits: Limit = 3
    eta_correlation: Limit = 0.9
    blq_percent: Limit = 10
    bootstrap_used: Limit = 80
    rhat: Limit = 1.01
    ess: Limit = 400


class Settings(DocumentSettings):
    """All the settings of one run's report."""

    version: Annotated[int, Field(ge=1, le=1)] = 1
    title: str | None = None
    compound: str | None = None
    study: str | None = None
    sponsor: str | None = None
    author: str | None = None
    report_version: str | None = None
    based_on: str | None = None
    description: str | None = None
    nested: bool = False
    columns: dict[str, Column] = Field(default_factory=dict)
    specification: SettingsPaths = ()
    dv: EndpointSettings = Field(default_factory=EndpointSettings)
    endpoint_column: str | None = None
    endpoints: dict[float, EndpointSettings] = Field(default_factory=dict)
    parameters: dict[str, ParameterSettings] = Field(default_factory=dict)
    covariates: Names | None = None
    group_by: Names | None = None
    cv: Literal["exact", "approximate"] = "exact"
    individuals: Literal["sample", "all", "none"] = "sample"
    vpc: VpcSettings = Field(default_factory=VpcSettings)
    simulation: SimulationSettings = Field(default_factory=SimulationSettings)
    bootstrap: BootstrapSettings = Field(default_factory=BootstrapSettings)
    sir: ResultsSettings = Field(default_factory=ResultsSettings)
    profile: ResultsSettings = Field(default_factory=ResultsSettings)
    influence: ResultsSettings = Field(default_factory=ResultsSettings)
    dosing: DosingOptions = Field(default_factory=DosingOptions)
    covariate_search: str | None = None
    analysis: AnalysisSettings = Field(default_factory=AnalysisSettings)
    thresholds: Thresholds = Field(default_factory=Thresholds)

    @property
    def shows_subjects(self) -> bool:
        """Whether a report may draw or list single subjects."""
        return self.subject_level and self.individuals != "none"

    def for_analysis_report(self) -> "Settings":
        """These settings, with the outline and figure styles that `analysis` has for itself."""
        own = {key: getattr(self.analysis, key) for key in ("sections", "figures", "m15")}
        return self.model_copy(update={key: own[key] for key in own if own[key] is not None})

    def column(self, name: str) -> Column:
        """The data dictionary's entry for a column, in any letter case, or else an empty entry."""
        entries = {key.upper(): entry for key, entry in self.columns.items()}
        entry = entries.get(name.upper()) or Column()
        if name.upper() == "TAD" and not entry.unit:  # it is measured in the unit of TIME
            return entry.model_copy(update={"unit": self.column("TIME").unit})
        return entry

    def column_label(self, name: str) -> str:
        """A column's label with its unit, for an axis or a table."""
        entry = self.column(name)
        default = {"TIME": "Time", "TAD": "Time after dose"}.get(name.upper(), name)
        return with_unit(entry.label or default, entry.unit)
