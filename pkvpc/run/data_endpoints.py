"""The kinds of observation in a DV column, judged from the data alone."""

import pandas as pd

from pkvpc.errors import SettingsError, suggest
from pkvpc.formatting import plain
from pkvpc.model.doses import is_dose, periods
from pkvpc.nonmem.dataset.events import item
from pkvpc.nonmem.inputs import RESERVED
from pkvpc.run.blq_flags import blq_flags
from pkvpc.run.endpoints import Endpoint
from pkvpc.settings.schema import LOG_BASES, EndpointSettings, Settings

_NAMED = ("DVID", "YTYPE", "CMT")
_MOST_ENDPOINTS = 12
_MOST_SCORES = 12  # whole values of a DV that is a category or a score


def endpoints_of_data(
    records: pd.DataFrame, settings: Settings, *, is_log: bool
) -> tuple[Endpoint, ...]:
    """Divide the observations into endpoints where there is no model to tell them apart.

    The column is the setting `endpoint_column`, or else DVID, YTYPE or CMT, or else one that tells
    a subject's simultaneous observations apart. `is_log` says that DV is a natural logarithm.
    """
    observed = records[(records["MDV"] == 0) & ~(is_dose(records) & (item(records, "AMT") != 0))]
    if observed.empty:
        return ()
    column = (settings.endpoint_column or "").upper() or _endpoint_column(
        observed, periods(records)
    )
    if column and column not in observed:
        raise SettingsError(
            f"`endpoint_column` is {column}, which is not a column of the data.",
            remedy=suggest(column, filter(str.isupper, observed.columns)),
        )
    parts = list(observed.groupby(column)) if column else []
    if len(parts) < 2:
        codes = (observed[name].min() for name in (column, *_NAMED) if name in observed)
        own = next((settings.endpoints[c] for c in codes if c in settings.endpoints), settings.dv)
        dv = settings.column("DV")
        own = own.model_copy(update={"label": own.label or dv.label, "unit": own.unit or dv.unit})
        return (_endpoint(observed, (), "", own, own.scale or settings.dv.scale, is_log=is_log),)
    found = []
    for code, rows in parts:
        own = settings.endpoints.get(code) or EndpointSettings()
        label = (
            own.label
            or settings.column(column).categories.get(code)
            or f"DV, {column} {plain(code)}"
        )
        own = own.model_copy(update={"label": label})
        found.append(
            _endpoint(
                rows, (column,), plain(code), own, own.scale or settings.dv.scale, is_log=is_log
            )
        )
    return tuple(found)


def _endpoint(
    rows: pd.DataFrame,
    columns: tuple[str, ...],
    code: str,
    own: EndpointSettings,
    scale: str | None,
    *,
    is_log: bool,
) -> Endpoint:
    """Build the endpoint of the observations `rows`. A few whole values count as a score."""
    dv = rows["DV"]
    is_score = dv.nunique() <= min(_MOST_SCORES, len(dv) / 3) and bool((dv % 1 == 0).all())
    return Endpoint(
        columns=columns,
        code=code,
        label=own.label or "DV",
        unit=own.unit,
        log_base=LOG_BASES[scale or ("log" if is_log else "linear")],
        likelihood=is_score,
        lloq=own.lloq,
        rows=rows.index,
        censored=rows.index[:0],
        blq=rows.index[:0],
        uloq=own.uloq,
    )


def _endpoint_column(observed: pd.DataFrame, period: pd.Series) -> str:
    """Name the column that tells the kinds of observation apart, or return "" if there is none."""
    levels = observed.nunique()
    few = [name for name in observed if name.isupper() and 1 < levels[name] <= _MOST_ENDPOINTS]
    if named := [name for name in _NAMED if name in few]:
        return named[0]
    moments = observed.filter(["TIME"]).assign(period=period)
    n_repeated = moments.duplicated().sum()
    if n_repeated < 0.1 * len(observed):
        return ""
    for name in sorted(
        set(few) - RESERVED - set(blq_flags(few)), key=lambda name: (levels[name], name)
    ):
        if moments.assign(kind=observed[name]).duplicated().sum() < 0.1 * n_repeated:
            return name
    return ""
