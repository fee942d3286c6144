"""A run's endpoints: the kinds of observation in its DV column, with their labels and limits."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pkvpc.errors import SettingsError, UnsupportedError, suggest
from pkvpc.formatting import plain, slug, with_unit
from pkvpc.model.endpoints import ObservationKinds, observation_kinds
from pkvpc.model.model import Model
from pkvpc.run.blq_flags import CENSORED, blq_flags
from pkvpc.settings.schema import LOG_BASES, Column, EndpointSettings, Settings
from pkvpc.stats.censoring import holds_logarithms


@dataclass(frozen=True, eq=False)
class Endpoint:
    """One kind of observation in the DV column, such as the concentration of the parent drug.

    Attributes
    ----------
    columns, code
        The data items that distinguish the run's endpoints, such as CMT, and this endpoint's values
        in them, such as "2". Both are empty if the run has only one endpoint.
    log_base
        The base of the logarithm if DV is log-transformed, and otherwise None.
    likelihood
        Whether Y is the likelihood of DV, as for a count or a category, and not a prediction.
    lloq, uloq
        The lower and upper limits of quantification, in the units of measurement, if known.
    rows
        The index of the endpoint's observations in the run's records.
    censored, blq
        Those of `rows` that are fitted as censored (M3), and those of them below the LLOQ.
    """

    columns: tuple[str, ...]
    code: str
    label: str
    unit: str | None
    log_base: float | None
    likelihood: bool
    lloq: float | None
    rows: pd.Index
    censored: pd.Index
    blq: pd.Index
    uloq: float | None = None

    @property
    def name(self) -> str:
        """The endpoint's code with its column, such as ``CMT 2``; empty if it is the only one."""
        return _name(self.columns, self.code)

    @property
    def key(self) -> str:
        """The `name` in a form that can be used in a file name."""
        return self.name and slug(self.name).lower()

    @property
    def title(self) -> str:
        return self.label if self.name in self.label else f"{self.label} ({self.name})"

    @property
    def axis_label(self) -> str:
        return with_unit(self.label, self.unit)

    @property
    def uncensored(self) -> pd.Index:
        """The `rows` that hold a measured value."""
        return self.rows.difference(self.censored)

    def measured(self, values: pd.Series) -> pd.Series:
        """Convert values from the scale of DV to measured units, undoing any logarithm."""
        with np.errstate(over="ignore"):
            return self.log_base**values if self.log_base else values

    def stated_limits(self, item: pd.Series, quantified: pd.Series) -> pd.Series:
        """Read a data item such as LLOQ as limits in measured units; NaN where it has none.

        `quantified` are the values of DV that are not BLQ, which show the item's scale.
        """
        if holds_logarithms(item.to_numpy(float), quantified.to_numpy(float), self.log_base):
            return self.measured(item).where(item != 0)
        return item.where(item > 0)


def find_endpoints(
    model: Model, records: pd.DataFrame, thetas: list[float], settings: Settings
) -> tuple[Endpoint, ...]:
    """Divide a run's observations into endpoints.

    Observations are of different endpoints if the model's code treats them differently, or if they
    differ in the column that the setting `endpoint_column` names. `thetas` are the values at which
    the code's branches are followed.
    """
    observed = records[records["MDV"] == 0]
    if observed.empty:
        return ()
    kinds = observation_kinds(model, observed, thetas)
    if kinds.note:
        remedy = "Set F_FLAG from data items alone."
        raise UnsupportedError(kinds.note, remedy=remedy, file=model.code.file)
    _check_censoring(model, observed, kinds)
    columns, by = kinds.columns, [kinds.records["endpoint"]]
    if named := (settings.endpoint_column or "").upper():
        if named not in observed:
            raise SettingsError(
                f"`endpoint_column` is {named}, which is not a data item of the run.",
                remedy=suggest(named, filter(str.isupper, observed.columns)),
            )
        # What the code tells apart stays apart.
        by = [observed[named], *by]
        columns = (
            (named,)
            if observed.groupby(by).ngroups == observed[named].nunique()
            else (named, *columns)
        )
    groups = [rows for _, rows in observed.groupby(by)]
    shown = tuple(dict.fromkeys(columns)) if len(groups) > 1 else ()
    entries = [_entry(rows, shown, settings) for rows in groups]
    _check_used(entries, shown, settings)
    return tuple(
        _endpoint(rows, shown, kinds, own, settings.column("DV"))
        for rows, own in zip(groups, entries, strict=True)
    )


def _check_censoring(model: Model, observed: pd.DataFrame, kinds: ObservationKinds) -> None:
    """Refuse a model that fits samples as censored (M3) at a limit that pkvpc cannot find.

    Otherwise only the quantified observations would be compared with simulations of all samples.
    """
    marks = kinds.records
    if (is_likelihood := marks["likelihood"].astype(bool)).all():
        return
    flags = observed[[name for name in blq_flags(observed) if name != CENSORED]]
    flags = flags.loc[:, flags[~is_likelihood].eq(0).all()]
    is_flagged = flags.eq(1).any(axis="columns").groupby(marks["endpoint"]).transform("all")
    if (is_likelihood & ~marks["censored"] & (is_flagged | marks["unexplained"])).any():
        raise UnsupportedError(
            "Some samples seem to be fitted as censored (M3), but pkvpc cannot tell the limit "
            "from the way in which their likelihood is written.",
            remedy="Write it as Y = PHI((LOQ - IPRED)/W).",
            file=model.code.file,
        )


def _name(columns: tuple[str, ...], code: str) -> str:
    return ", ".join(map(" ".join, zip(columns, code.split(", "), strict=False)))


def _entry(rows: pd.DataFrame, columns: tuple[str, ...], settings: Settings) -> EndpointSettings:
    """Return the settings, such as the label, of the endpoint whose observations are `rows`.

    They are looked up in `endpoints` by the endpoint's value in the first of `columns`. A run
    with one endpoint has no `columns`: its DVID or CMT is looked up, and failing that `dv`
    applies.
    """
    codes = (rows[name].min() for name in columns[:1] or ("DVID", "CMT") if name in rows)
    own = next((settings.endpoints[code] for code in codes if code in settings.endpoints), None)
    if own is None and not columns:
        return settings.dv
    own = own or EndpointSettings()
    return own.model_copy(update={"scale": own.scale or settings.dv.scale})


def _check_used(
    entries: list[EndpointSettings], columns: tuple[str, ...], settings: Settings
) -> None:
    """Refuse settings under `dv` and `endpoints` if none of them applies to any endpoint."""
    given = [settings.dv, *settings.endpoints.values()]
    said = [
        any(e.model_dump(exclude={"scale"}, exclude_none=True) for e in some)
        for some in (given, entries)
    ]
    if said[0] and not said[1]:
        raise SettingsError(
            "The settings under `dv` and `endpoints` fit none of the run's endpoints.",
            remedy=f"Give each under `endpoints`, by its value of {columns[0]}."
            if columns
            else "The run has one endpoint: give its settings under `dv`.",
        )


def _endpoint(
    rows: pd.DataFrame,
    columns: tuple[str, ...],
    kinds: ObservationKinds,
    own: EndpointSettings,
    dv: Column,
) -> Endpoint:
    """Build an endpoint from its observations, its settings and those of the column DV."""
    marks = kinds.records.loc[rows.index]
    found = kinds.endpoints[marks["endpoint"].iloc[0]]
    levels = [sorted(map(float, rows[name].unique())) for name in columns]
    code = ", ".join("/".join(map(plain, values)) for values in levels)
    base = LOG_BASES[own.scale or found.scale]
    coded = found.lloq if found.lloq is None or base is None else base**found.lloq
    if columns or base:  # the column then holds several quantities, or a logarithm
        dv = Column()
    return Endpoint(
        columns=columns,
        code=code,
        label=own.label or dv.label or (f"DV, {_name(columns, code)}" if columns else "DV"),
        unit=own.unit or dv.unit,
        log_base=base,
        likelihood=found.is_likelihood,
        lloq=coded if own.lloq is None else own.lloq,
        rows=rows.index,
        censored=marks.index[marks["censored"]],
        blq=marks.index[marks["blq"]],
        uloq=own.uloq,
    )
