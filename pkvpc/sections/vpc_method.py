"""The methods text on the VPCs of continuous endpoints."""

from collections.abc import Iterator, Sequence

from pkvpc.blocks import Block, Cite, Hint, Inline, Paragraph
from pkvpc.formatting import in_sentence, listed, plain, sentences
from pkvpc.predictive.continuous.result import Vpc
from pkvpc.stats.conventions import CONVENTIONS

_SETTINGS = ("x", "stratify", "bins", "binning", "pi", "ci", "correction", "lloq")


def methods(results: Sequence[Vpc]) -> list[Block]:
    """Methods text on the VPCs' simulation, percentiles, correction and censoring."""
    paragraphs = [_comparison(results), _corrections(results), _censoring(results)]
    return [*(Paragraph(text) for text in paragraphs if text), _how_to_change(results[0])]


def _comparison(results: Sequence[Vpc]) -> list[Inline]:
    first = results[0]
    names = dict.fromkeys(listed(result.percentile_names) for result in results)
    usual, *others = names
    sparse = f" (in some figures the {listed(others, 'or')})" if others else ""
    axes = dict.fromkeys(result.x_name for result in results)
    strata = dict.fromkeys(in_sentence(each.strata_label) for each in results if each.strata_label)
    by = f", and were stratified by {listed(strata)}" if strata else ""
    return [
        "The model was evaluated by visual predictive checks (VPCs) ",
        Cite("karlsson2008"),
        f". The observed {usual} percentiles{sparse} were "
        f"compared with their {plain(first.ci)}% prediction intervals from {first.replicates}. "
        f"These had the design of the analysis data set, and were {first.origin}. ",
        *([f"{first.origin.caveat} "] if first.origin.caveat else []),
        f"VPCs were plotted against {listed(axes)}{by}. ",
        *_percentiles(results),
        f" Under the true model, about {plain(round(100 - first.ci, 6))}% of observed percentiles "
        "are expected outside their intervals.",
    ]


def _percentiles(results: Sequence[Vpc]) -> Iterator[Inline]:
    binned = [result for result in results if not result.is_binless]
    if binned:
        nearest = CONVENTIONS[binned[0].options.convention].nearest_rank
        if any("bins" in result.chosen for result in binned):
            yield "Bin edges were placed in the gaps between sampling times. "
        rule = "nearest rank" if nearest else "linear interpolation"
        yield f"Percentiles were computed in each bin by {rule}."
    if binless := next((result for result in results if result.is_binless), None):
        yield " In binless VPCs, percentiles" if binned else "Percentiles"
        yield " were estimated by additive quantile regression "
        yield Cite("jamsen2018")
        chosen = "" if binless.options.log_lambda else ", chosen by the Schwarz criterion"
        yield f", with the same smoothness for the observed and the simulated data{chosen}."


def _corrections(results: Sequence[Vpc]) -> list[Inline]:
    corrected = [result for result in results if result.corrected]
    parts: list[Inline] = []
    if any(not result.options.reference for result in corrected):
        parts += [
            "Prediction correction ",
            Cite("bergstrand2011"),
            " removed the differences within a bin that the model explained by dose, time and "
            "covariates. ",
        ]
    formulas = dict.fromkeys(text for result in corrected for text in _formula(result))
    return [*parts, sentences(*formulas)] if corrected else []


def _formula(result: Vpc) -> Iterator[str]:
    """Sentences that give the formula of a VPC's prediction or reference correction."""
    options, bound = result.options, result.options.lower_bound
    if options.correction == "pred-log":
        formula = "Y + M − PRED on the log scale"
    elif options.correction == "pred-additive":
        why = ", since the response could be zero or negative"
        formula = f"Y + M − PRED{why if 'correction' in result.chosen else ''}"
    elif bound:
        formula = f"L + (Y − L) × (M − L) / (PRED − L), with the lower bound L = {plain(bound)}"
    else:
        formula = "Y × M / PRED"
    centre = "LOESS in the stratum" if result.is_binless else "median in the bin and stratum"
    if options.reference:
        centre = "value at the reference"
        yield "Reference correction took each value to the reference doses and covariates."
    yield (
        f"Each observed and simulated value Y was replaced by {formula}; PRED is the population "
        f"prediction, and M its {centre}."
    )
    if options.reference or options.variability:
        wanted = "at the reference" if options.reference else "that was typical of its bin"
        scale = ", on the log scale," if options.reference and options.correction == "pred" else ""
        yield (
            f"Its distance from M{scale} was then rescaled from the standard deviation of its "
            f"record across the simulations to the one {wanted}."
        )
    if result.pred_floor is not None:
        yield (
            "Where predictions fell far below the lowest measurable value, they were set to it, so "
            "that a few very large ratios did not dominate."
        )
    if result.is_mixture:
        yield "PRED was the mean over the subpopulations."


def _censoring(results: Sequence[Vpc]) -> str:
    limits = {limit.name: limit for result in results for limit in result.endpoint.limits}
    if not limits:
        return ""
    several = len({result.endpoint.key for result in results}) > 1
    values = (
        f"{each.label}: {in_sentence(each.limit_sentence)}" if several else each.limit_sentence
        for each in (result.endpoint for result in results)
        if each.limits
    )
    past = listed((f"{each.side} the {name}" for name, each in limits.items()), "or")
    ranked = {result.ranked for result in results if result.endpoint.limits}
    fates = {
        False: "were excluded, so that the percentiles describe quantifiable values",
        True: "kept their rank",
    }
    fate = fates[all(ranked)]
    if len(ranked) > 1:
        fate += "; in uncorrected VPCs they kept their rank"
    checked = dict.fromkeys(limit.mark for result in results for limit in result.checked_limits)
    return sentences(
        *dict.fromkeys(values),
        f"Observed and simulated values {past}, before any correction, {fate}.",
        f"The fraction of {listed(checked)} samples was compared with its prediction interval."
        if checked
        else "",
    )


def _how_to_change(result: Vpc) -> Hint:
    return Hint(
        sentences(
            result.origin.why,
            f"The settings {listed(f'vpc.{name}' for name in _SETTINGS)} change these choices, and "
            "a list under vpc gives a figure for each entry.",
            "Those under simulation give the source, the replicates and the seed."
            if result.run_title
            else "",
        )
    )
