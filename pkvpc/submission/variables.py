"""What a data set's variables mean: the label, unit, codes and role of each."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from pkvpc.errors import REFUSALS
from pkvpc.evaluation.covariates import list_roles
from pkvpc.formatting import listed, plain
from pkvpc.nonmem.inputs import DATE_ORDERS, Item
from pkvpc.run.memo import once_per_run
from pkvpc.run.run import Run
from pkvpc.settings.schema import LOG_BASES, Settings
from pkvpc.settings.specification import SpecifiedVariable

# NONMEM fixes what these mean, so they need no label in the settings.
_RESERVED = {
    "ID": "Subject identifier",
    "L2": "Group of correlated observations",
    "TIME": "Time",
    "DV": "Dependent variable",
    "MDV": "Missing dependent variable",
    "EVID": "Event identifier",
    "AMT": "Dose amount",
    "RATE": "Infusion rate",
    "SS": "Steady-state dose",
    "II": "Interdose interval",
    "ADDL": "Number of additional doses",
    "CMT": "Compartment",
    "PCMT": "Compartment of the prediction",
    "CALL": "Forced call of the model's code",
    "CONT": "Continuation of the event record",
} | dict.fromkeys(DATE_ORDERS, "Date")
_RESERVED_CODES = {
    "MDV": {"0": "Observation used", "1": "No observation used"},
    "EVID": {"0": "Observation", "1": "Dose", "2": "Other", "3": "Reset", "4": "Reset and dose"},
    "SS": {"0": "No", "1": "Steady state", "2": "Steady state, added to earlier doses"},
    "RATE": {"-1": "Rate is modelled", "-2": "Duration is modelled"},
}
_ROLES = {
    "continuous": "Continuous covariate",
    "categorical": "Categorical covariate",
    "dosing": "Function of the dosing",
    "time": "Measure of time",
    "occasion": "Occasion",
    "previous_dv": "Previous observation",
    "adapted": "Adapted to the response",
    "id_group": "Subject or group number",
    "flag": "Flag",
}
_DATE_PARTS = {"d": "day", "m": "month", "y": "year"}


@dataclass(frozen=True)
class Meaning:
    """A variable's entry in the define file.

    `usual_codes` are listed only where they occur. `key` is its name in the settings.
    """

    label: str = ""
    unit: str = ""
    description: str = ""
    codes: Mapping[str, str] = field(default_factory=dict)
    usual_codes: Mapping[str, str] = field(default_factory=dict)
    key: str = ""


def meaning(
    names: Sequence[str],
    settings: Settings,
    specified: Mapping[str, SpecifiedVariable],
    *,
    item: Item | None = None,
) -> Meaning:
    """Look up a variable under its `names`. `item` is what ``$INPUT`` makes of it."""
    entries = [settings.column(name) for name in names]
    known = next((specified[n.upper()] for n in names if n.upper() in specified), None)
    label = next((entry.label for entry in entries if entry.label), "")
    unit = next((entry.unit for entry in entries if entry.unit), "")
    categories = next((entry.categories for entry in entries if entry.categories), {})
    codes = {plain(float(code)): text for code, text in categories.items()}
    description = known.description if known else ""
    reserved = item.name if item and (not item.dropped or item.name in DATE_ORDERS) else ""
    if reserved == "DV":
        label, unit, description = _of_dv(settings, label, unit, description)
    elif reserved == "II":
        unit = unit or settings.column("TIME").unit or ""
    missing = (code for entry in entries for code in entry.missing_codes)
    usual = {} if reserved in _RESERVED else {plain(float(code)): "Missing" for code in missing}
    return Meaning(
        label or _RESERVED.get(reserved, "") or ("Time after dose" if "TAD" in names else ""),
        unit,
        description,
        codes or (known.codes if known else {}),
        usual | _RESERVED_CODES.get(reserved, {}),
        names[0],
    )


def _of_dv(settings: Settings, label: str, unit: str, description: str) -> tuple[str, str, str]:
    """The label, unit and description of the DV column, which may hold several endpoints."""
    endpoints = [
        f"{plain(float(code))} = {each.label or 'unnamed'}{f' ({each.unit})' if each.unit else ''}"
        for code, each in settings.endpoints.items()
    ]
    if endpoints:
        return label, unit, f"Endpoints: {'; '.join(endpoints)}"
    label, unit = label or settings.dv.label or "", unit or settings.dv.unit or ""
    if LOG_BASES[settings.dv.scale or "linear"] and unit == settings.dv.unit:
        unit = f"{settings.dv.scale} of {unit}"
    return label, unit, description


def with_scale_of_model(settings: Settings, run: Run) -> Settings:
    """The settings, with the scale of DV that the model's code shows where they state none."""
    with suppress(*REFUSALS):
        if len(run.endpoints) == 1 and not settings.dv.scale:
            scales = {base: name for name, base in LOG_BASES.items()}
            dv = settings.dv.model_copy(update={"scale": scales.get(run.endpoints[0].log_base)})
            return settings.model_copy(update={"dv": dv})
    return settings


def role(uses: Sequence[tuple[Run, Item | None]], *, name: str) -> str:
    """Say what the runs make of the column `name`. Where they differ, the runs are named."""
    by_role: dict[str, dict[str, None]] = {}
    for run, item in uses:
        by_role.setdefault(_role(run, item, name), {})[run.title] = None
    words = [
        f"{role} ({listed(runs)})" if len(by_role) > 1 else role for role, runs in by_role.items()
    ]
    models = {run.title: None for run, item in uses if item and _is_in_model(run, item)}
    if len(models) == len({run.title for run, _ in uses}):
        words.append("in the model")
    elif models:
        words.append(f"in the model of {listed(models)}")
    return "; ".join(words)


def _role(run: Run, item: Item | None, name: str) -> str:
    if item and item.name in DATE_ORDERS:
        order = "-".join(_DATE_PARTS[letter] for letter in DATE_ORDERS[item.name])
        return f"NONMEM item {item.name} ({order})"
    if item is None or item.dropped:
        return "Not read by NONMEM"
    if item.name in _RESERVED:
        return f"NONMEM item {item.name}"
    words = _roles(run)[item.name][0] if item.name in _roles(run) else "Data item"
    return words if name.upper() in item.names else f"{words}, read as {item.name}"


def _is_in_model(run: Run, item: Item) -> bool:
    return not item.dropped and item.name in _roles(run) and _roles(run)[item.name][1]


@once_per_run
def _roles(run: Run) -> dict[str, tuple[str, bool]]:
    """The role of each data item in words, and whether the model's code reads it."""
    try:
        roles = list_roles(run)
    except REFUSALS:
        return {}
    return {row.column: (_ROLES[row.role], row.in_model) for row in roles.itertuples()}
