"""Refusing options that would change nothing in the checks that were asked for."""

from pkvpc.errors import SettingsError
from pkvpc.predictive.discrete.endpoints import (
    CONTINUOUS_OPTIONS,
    CheckInputs,
    DiscreteEndpoint,
    EventObservations,
)

_DISCRETE_OPTIONS = ("statistic", "events", "event_code")


def refuse_idle_options(inputs: CheckInputs, given: dict[str, object]) -> None:
    """Raise a `SettingsError` if one of the `given` options applies to none of the endpoints."""
    idle: dict[str, list[str]] = {}
    for endpoint in inputs.endpoints:
        if observed := inputs.discrete.get(endpoint):
            why = f"{endpoint.label} is of the kind {observed.kind}"
            idle[why] = _options_without_effect(observed, given)
        elif endpoint not in inputs.refused:
            idle[f"{endpoint.label} is continuous"] = list(_DISCRETE_OPTIONS)
    for name in given:
        if idle and all(name in names for names in idle.values()):
            raise SettingsError(
                f"`{name}` does not apply: {next(iter(idle))}.",
                remedy="Leave it out, or choose another `kind`.",
            )


def _options_without_effect(observed: DiscreteEndpoint, given: dict[str, object]) -> list[str]:
    """List the options that would change nothing in the check of a discrete endpoint."""
    names = [name for name in CONTINUOUS_OPTIONS if given.get(name) not in (False, "none", "ci")]
    if not observed.endpoint.limits:
        names += ["lloq", "uloq"]
    if observed.kind != "rtte":
        names.append("events")
    if not isinstance(observed, EventObservations):
        names.append("event_code")
        if given.get("binning") == "binless":
            names.append("binning")
        return names
    if observed.event_code is None:
        names.append("event_code")
    if str(given.get("x")).upper() != observed.time.upper():
        names.append("x")
    if ":" in str(given.get("bins")):  # bin edges for each stratum
        names.append("bins")
    return [*names, "levels", "binning", "n_bins", "bin_by"]
