"""The confidence intervals that a run's likelihood profiles give."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pkvpc.display import Result
from pkvpc.evaluation.labels import relabelled
from pkvpc.evaluation.parameters import back_transformed, parameters
from pkvpc.evaluation.refit_summaries import converged, estimated_rows, other_optimum
from pkvpc.formatting import first_few
from pkvpc.run.profiles import LIMIT_OFV, SIDES, Profiles, find_profiles
from pkvpc.run.run import Run

FOUND, AT_BOUND, NOT_REACHED, NOT_CONVERGED = "found", "bound", "not reached", "not converged"
_LIMIT = np.sqrt(LIMIT_OFV)
_NEAR = 0.15  # a fit must come this near the limit, in √ΔOFV
_LOWER_OFV = 0.1


@dataclass(frozen=True, eq=False)
class ProfileIntervals(Result):
    """The 95% confidence intervals from likelihood profiles, on the parameter table's scale.

    Attributes
    ----------
    profiles
        All fits, on NONMEM's scale.
    table
        A row per profiled parameter, with the columns of a bootstrap's: its `label`, the run's
        `estimate`, and the interval from `lower` to `upper`. A profile gives no `median`, `se` or
        `rse`, so those are missing.
    endings
        The same rows, with how the search for the `lower` and the `upper` limit ended: "found",
        at the parameter's "bound", which is then the limit, "not reached" or "not converged".
    curves
        A row per fit with an OFV, and one for each estimate: the parameter's `name` and `value`,
        the rise in OFV (`delta_ofv`), and whether the fit `converged`.
    """

    profiles: Profiles
    table: pd.DataFrame
    endings: pd.DataFrame
    curves: pd.DataFrame


def profile_intervals(run: Run, profiles: Profiles) -> ProfileIntervals:
    """Interpolate where each profile has risen by 3.84, from the fits that converged."""
    fits = profiles.fits.assign(
        delta_ofv=profiles.fits["ofv"] - profiles.centre_ofv,
        converged=converged(run, profiles),
    )
    table = estimated_rows(run, fits["name"]).assign(
        **dict.fromkeys(["median", "lower", "upper", "se", "rse"], np.nan)
    )
    endings, curves = pd.DataFrame("", table.index, list(SIDES)), []
    for name in table.index:
        own, centre = fits[fits["name"] == name], profiles.centre[name]
        (low, low_end), (high, high_end) = (
            _limit(run, name, own[own["side"] == side], centre, side) for side in SIDES
        )
        # The table shows an SD without its sign, which may turn an interval round or fold it.
        low_shown, high_shown, zero, negative = _shown(run, name, [low, high, 0.0, -1.0])
        is_unsigned = negative == 1 and zero == 0
        ends = [(low_shown, low_end), (high_shown, high_end)]
        if is_unsigned and low < 0 < high:
            ends = [(0.0, AT_BOUND), max(ends)]
        elif is_unsigned and centre < 0:
            ends.reverse()
        table.loc[name, list(SIDES)], endings.loc[name] = zip(*ends, strict=True)
        estimate = pd.DataFrame(
            [{"name": name, "value": centre, "delta_ofv": 0.0, "converged": True}]
        )
        curve = pd.concat([estimate, own.dropna(subset="ofv")[estimate.columns]]).sort_values(
            "value"
        )
        curves.append(curve.assign(value=_shown(run, name, curve["value"].tolist())))
    return ProfileIntervals(profiles, table, endings, pd.concat(curves, ignore_index=True))


def found_profiles(run: Run) -> ProfileIntervals | None:
    """The intervals from the profiles that are found near the run, if there are any."""
    found, _ = find_profiles(run)
    return profile_intervals(run, found) if found else None


def profile_findings(run: Run, result: ProfileIntervals) -> Iterator[str]:
    """Yield a sentence for each reason to distrust the estimates or their profiles."""
    labels, own = result.table["label"].map(lambda label: relabelled(run, label)), result.profiles
    endings = result.endings.stack()
    for ending, lead in {
        AT_BOUND: "The profile-likelihood interval extended to a bound of the parameter",
        NOT_REACHED: "The likelihood profile did not establish a confidence limit",
        NOT_CONVERGED: "Fits near a profile-likelihood limit did not converge, and it is not given",
    }.items():
        if named := [f"{labels[name]} ({side})" for name, side in endings.index[endings == ending]]:
            yield f"{lead}: {first_few(named)}."
    lowest = result.curves.loc[result.curves["delta_ofv"].idxmin()]
    if lowest["delta_ofv"] < -_LOWER_OFV:
        yield (
            f"The profile of {labels[lowest['name']]} reached an OFV {-lowest['delta_ofv']:.2f} "
            "below that of the estimates, which were therefore not at the global minimum."
        )
    yield from other_optimum(run, "likelihood profiling", own.method, own.centre_ofv)


def _limit(run: Run, name: str, fits: pd.DataFrame, centre: float, side: str) -> tuple[float, str]:
    """One confidence limit on NONMEM's scale, and how the search for it ended."""
    fits = fits.assign(distance=(fits["value"] - centre).abs()).sort_values("distance")
    used = fits[fits["converged"]]
    distances = np.append(0.0, used["distance"])
    roots = np.sqrt(np.append(0.0, used["delta_ofv"]).clip(0))
    outside = int(np.argmax(roots >= _LIMIT)) or len(roots) - 1
    pair = slice(max(outside - 1, 0), outside + 1)
    (inner, outer), (low, high) = distances[pair][[0, -1]], roots[pair][[0, -1]]
    if high < _LIMIT and used["at_bound"].any():
        bound = parameters(run).at[name, f"{side}_bound"]
        return bound, AT_BOUND
    is_near = min(abs(low - _LIMIT), abs(high - _LIMIT)) < (_NEAR if high >= _LIMIT else _NEAR / 5)
    is_jump = high >= _LIMIT and outer - inner < 0.01 * outer
    if high > low and (is_near or is_jump):
        distance = inner + (_LIMIT - low) / (high - low) * (outer - inner)
        return centre + SIDES[side] * distance, FOUND
    passed = (fits["delta_ofv"] > LIMIT_OFV - 1) & ~fits["converged"]
    return np.nan, NOT_CONVERGED if passed.any() else NOT_REACHED


def _shown(run: Run, name: str, values: list[float]) -> list[float]:
    """Back-transform values of one parameter to the scale of the parameter table."""
    return back_transformed(run, pd.DataFrame({name: values}))[name].tolist()
