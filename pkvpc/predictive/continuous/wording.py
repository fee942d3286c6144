"""The sentences that go with a VPC: its correction, exclusions, censoring and conventions."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from pkvpc.formatting import counted, listed, plain, rounded, sentences
from pkvpc.predictive.quantification_limits import Limit, is_telling
from pkvpc.predictive.result import simulation_notes
from pkvpc.stats.conventions import CONVENTIONS

if TYPE_CHECKING:
    from pkvpc.predictive.continuous.result import Vpc

_DIFFERENCES = {
    "psn": "percentiles and bands take the nearest rank, and the simulated line is the percentile "
    "of all replicates pooled",
    "tidyvpc": "a value whose PRED is at the lower bound is corrected to that bound",
    "vpc": "a bin is placed at its mean x, and a value whose PRED is at the lower bound is left "
    "uncorrected",
}


def brief_notes(result: Vpc, *, log_y: bool, points: bool) -> list[str]:
    """Word the least that a figure must say: the correction, and what is excluded or cut off."""
    found = [result.correction_note if result.corrected else _why_uncorrected(result)]
    if (limits := result.endpoint.limits) and not result.ranked:
        where = (
            " from the corrected VPC" if result.uncorrected and result.uncorrected.ranked else ""
        )
        when = " before correction" if result.corrected else ""
        found.append(f"Observed and simulated values {_past(result)} were excluded{where}{when}.")
    if len(result.checked_limits) < len(limits):
        found.append("Intervals near the limit are approximate.")
    found += [_exclusions(result), *result.axis_notes(log_y=log_y, points=points)]
    return list(filter(None, [*found, *simulation_notes(result.origin, result.n_replicates)]))


def full_notes(result: Vpc) -> tuple[str, ...]:
    """Word the notes of a VPC: its correction, omitted observations, censoring and replicates."""
    found = [_why_uncorrected(result)]
    if values := result.options.reference:
        items = listed(f"{name} = {plain(value)}" for name, value in values.items())
        found.append(f"The reference was each subject's own records with {items}.")
    found.append(_exclusions(result))
    found += [censoring_rule(result), _sign_of_a_limit(result), result.thinning]
    found.append(_convention(result))
    found += simulation_notes(result.origin, result.n_replicates)
    if result.n_thin_bins and not result.draws_median_only:
        found.append(
            f"The outer percentiles are uncertain in {counted(result.n_thin_bins, 'bin')} of "
            f"fewer than {result.enough_in_a_bin} "
            f"{'quantifiable ' if result.endpoint.limits and not result.ranked else ''}"
            "observations."
        )
    return tuple(filter(None, found))


def correction_note(result: Vpc) -> str:
    """Name the form of the correction, and any floor under the predictions."""
    options = result.options
    if not result.corrected:
        return "" if result.why_uncorrected else "No prediction correction was applied."
    floor = ""
    if result.pred_floor is not None:
        level = plain(rounded(result.unlogged(pd.Series([result.pred_floor])).iloc[0], 4))
        what = "the LLOQ" if result.endpoint.limit else f"{level}, the lowest measurable value,"
        floor = f"; predictions below {what} were set to it"
    form = {"pred-additive": "additive", "pred-log": "proportional (additive on the log scale)"}
    bound = f" above a bound of {plain(options.lower_bound)}" if options.lower_bound else ""
    return (
        f"{'Reference' if options.reference else 'Prediction'} correction: "
        f"{form.get(options.correction, f'proportional{bound}')}"
        f"{', with variability correction' if options.variability else ''}{floor}."
    )


def _why_uncorrected(result: Vpc) -> str:
    return result.why_uncorrected and f"The values were not corrected. {result.why_uncorrected}"


def _exclusions(result: Vpc) -> str:
    if not result.left_out:
        return ""
    parts = (f"{counted(n, 'observation')} {why}" for why, n in result.left_out.items())
    where = " of the corrected VPC" if result.uncorrected else ""
    return f"Excluded from the observed and the simulated data{where}: {listed(parts)}."


def _past(result: Vpc) -> str:
    """Word where censored values lie, as in "below the LLOQ (2 ng/mL)"."""
    limits, unit = result.endpoint.limits, result.endpoint.unit
    return listed((f"{each.side} the {each.name} ({each.amount(unit)})" for each in limits), "or")


def censoring_rule(result: Vpc) -> str:
    """Word the limits of quantification, and how observed and simulated censored values count."""
    if not (limits := result.endpoint.limits):
        return ""
    n = round((result.fractions["obs"] * result.fractions["n"]).sum())
    which = f"Observed (n = {n:,}) and simulated" if n else "Simulated"
    rule = _treatment_of_censored(result)
    if result.uncorrected:
        rule += f". In the uncorrected VPC they {_treatment_of_censored(result.uncorrected)}"
    treated = f"{which} values {_past(result)} {rule}."
    warnings = [_missing_samples_warning(each) for each in limits if not each.censoring.complete]
    gaps = [each.gap for each in limits]
    inferred = [f"The {each.name} was {each.source}." for each in limits if not each.is_given]
    return sentences(treated, *inferred, *gaps, *warnings)


def _treatment_of_censored(result: Vpc) -> str:
    """Complete the sentence "Censored values ..." for a VPC."""
    if not result.ranked:
        return "were excluded before correction" if result.corrected else "were excluded"
    if result.corrected:
        return (
            "were kept: the observed ones ranked outermost, and the simulated ones were corrected"
        )
    return "kept their rank, and a percentile that fell among them is not drawn"


def _missing_samples_warning(limit: Limit) -> str:
    """Word the warning for a limit whose censored samples are not all in the data."""
    return (
        f"The fraction of {limit.mark} samples could not be checked; where many are lacking, "
        f"even a true model's intervals can lie too {'low' if limit.censoring.upper else 'high'}."
    )


def _convention(result: Vpc) -> str:
    """Word how the convention of another tool, if one was chosen, differs from pkvpc's."""
    options = result.options
    if options.convention not in _DIFFERENCES:
        return ""
    name = CONVENTIONS[options.convention].name
    text = f"By the convention of {name}, {_DIFFERENCES[options.convention]}."
    if options.variability and options.convention != "psn":
        text += " The variability correction is PsN's."
    if options.convention == "vpc" and result.corrected and result.endpoint.limits:
        text += " It has no corrected VPC of censored data, so those values were excluded."
    return text


def _sign_of_a_limit(result: Vpc) -> str:
    """Say so if there is no LLOQ, yet many simulated values lie below the lowest observation."""
    fraction = result.fraction_below_lowest
    if result.endpoint.limit or not is_telling(fraction, len(result.points)):
        return ""
    lowest = result.unlogged(pd.Series([result.lowest])).iloc[0]
    return f"{fraction:.1%} of the simulated values lay under the lowest observation, {lowest:.4g}."


def hints(result: Vpc) -> tuple[str, ...]:
    """Suggest the setting ``lloq`` where the limit was inferred, or where one may be missing."""
    if _sign_of_a_limit(result):
        return (
            "If samples below a limit were removed before the data set was made, the setting lloq "
            "leaves them out of the simulations too.",
        )
    inferred = (each.name for each in result.endpoint.limits if not each.is_given)
    return tuple(f"If the assay's {name} is known, give it as {name.lower()}." for name in inferred)
