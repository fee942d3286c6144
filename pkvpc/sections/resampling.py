"""Sections on the bootstrap, SIR and stepwise covariate searches found in a run's folder."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from pkvpc.blocks import Block, Bullets, Cite, Figure, Heading, Hint, Inline, Paragraph, Ref, Table
from pkvpc.evaluation.labels import item_in_sentence, relabelled
from pkvpc.evaluation.resampled_precision import ResampledPrecision, findings, precisions
from pkvpc.formatting import counted, listed, plain, sentences
from pkvpc.plots.resampling import ofv_curves, resampled
from pkvpc.run.resamples import Resamples, find_resamples
from pkvpc.run.run import Run
from pkvpc.run.searches import CovariateSearch, find_searches
from pkvpc.sections.common import caption, section, with_introduction, with_table_introduction
from pkvpc.sections.parameter_pages import SCALE_NOTE, parameter_pages
from pkvpc.sections.refit_wording import read_from, refit_check, search_hints
from pkvpc.tables import resampling as cells
from pkvpc.tables.cells import alignment

_NONE_FOUND = (
    "No bootstrap or sampling importance resampling (SIR) of this fit lies beside the run. "
    "“pkvpc bootstrap” and “pkvpc sir” make them, and PsN's results are read too."
)
_TEXT_COLUMNS = ("Direction", "Effect", "Form", "Result")
_SEARCH_HEADS = {"Tested": "Models tested", "Effect": "Covariate effect", "p": "p-value"}


@section("bootstrap")
def bootstrap(run: Run) -> Iterator[Block]:
    """Confidence intervals and histograms of the parameters from the run's bootstrap or SIR.

    For a bootstrap, a table also counts the fits by outcome and shows which were left out. For a
    SIR, the ΔOFV of each iteration is set against χ².
    """
    run.require_estimates()
    results = precisions(run)
    notes = find_resamples(run).passed_over
    yield from search_hints(run, notes, is_found=bool(results), remedy=_NONE_FOUND)
    for result in results:
        if len(results) > 1:
            yield Heading(result.title)
        yield from (
            _sir_method(run, result)
            if result.resamples.kind == "SIR"
            else _bootstrap_method(run, result)
        )
        if result.draws.size:
            table = _intervals(run, result)
            yield from with_table_introduction("the resampled estimates", [table])
            yield from with_introduction(
                "the distributions of the resampled estimates", _histograms(run, result)
            )


@section("covariate search")
def covariate_search(run: Run) -> Iterator[Block]:
    """A table of the steps of each stepwise covariate search that starts or ends at the run."""
    searches, notes = find_searches(run)
    if not searches:
        yield Hint(
            "No stepwise covariate search that starts or ends at this fit lies beside the run. "
            "“pkvpc covariates” makes one, and the log of PsN's scm is read too."
        )
    yield from map(Hint, notes)
    yield from search_steps(searches, [run])


def search_steps(searches: tuple[CovariateSearch, ...], runs: Sequence[Run]) -> Iterator[Block]:
    """A table of the steps of each search, and which of `runs` it started from or ended at."""
    for suffix, search in _numbered(searches):
        yield Paragraph(
            [
                *_search_text(search, runs),
                Ref(f"tbl-search-steps{suffix}"),
                " summarises the steps. All models tested are listed in ",
                Ref(f"tbl-search-candidates{suffix}"),
                ".",
            ]
        )
        formatted = cells.steps(search)
        yield Table(
            f"search-steps{suffix}",
            formatted,
            f"Steps of the stepwise covariate search{_source(search, searches)}.",
            notes=[
                "Where a step left the model unchanged, the candidate closest to the criterion is "
                "shown.",
                _legend(search),
            ],
            heads=_SEARCH_HEADS,
            align=alignment(formatted, left=_TEXT_COLUMNS),
            data=search.steps,
        )
        if search.effects:
            yield Paragraph(
                "The following covariate effects were retained at the end of the search:"
            )
            yield Bullets(search.effects)
        yield from map(Paragraph, search.notes)


@section("models of the covariate search")
def search_candidates(run: Run) -> Iterator[Block]:
    """A table of every model that a covariate search tested; nothing if there is no search."""
    searches, _ = find_searches(run)
    if searches:
        yield Heading("Covariate search", level=2)
    yield from tested_models(searches)


def tested_models(searches: tuple[CovariateSearch, ...]) -> Iterator[Block]:
    """A table of every model that each of `searches` tested."""
    for suffix, search in _numbered(searches):
        formatted = cells.candidates(search)
        yield Table(
            f"search-candidates{suffix}",
            formatted,
            f"Models tested in the stepwise covariate search{_source(search, searches)}.",
            heads=_SEARCH_HEADS,
            notes=[_legend(search)],
            align=alignment(formatted, left=_TEXT_COLUMNS),
            groups=[
                f"Step {row.step}, {row.direction}, from OFV {row.base_ofv:.2f}"
                for row in search.tests.itertuples()
            ],
            data=search.tests,
        )


def stratified_by(run: Run, resamples: Resamples) -> str:
    """The clause ", stratified by study" of a bootstrap; empty if it had no strata."""
    labels = [item_in_sentence(run, name) for name in resamples.stratify]
    return f", stratified by {listed(labels)}" if labels else ""


def _bootstrap_method(run: Run, result: ResampledPrecision) -> Iterator[Block]:
    """Describe how a bootstrap was made, and tabulate how its fits ended."""
    resamples = result.resamples
    strata = stratified_by(run, resamples)
    refit = ""
    if resamples.made_by == "pkvpc":
        refit = (
            f"The model was fitted to each with pkvpc's own implementation of {resamples.method}, "
            f"starting from the final estimates (seed {resamples.seed}). "
            f"{refit_check(run, resamples.refit_ofv)}"
        )
    ends = {"terminated": "were terminated", "near a boundary": "ended near a boundary"}
    left_out = ["failed", *(words for status, words in ends.items() if status not in result.kept)]
    at_bound = result.counts["near a boundary"] > 0 and "near a boundary" not in result.kept
    cut = "Excluding estimates near a boundary may have narrowed the intervals." if at_bound else ""
    yield Paragraph(
        [
            "Parameter uncertainty was assessed by a non-parametric bootstrap ",
            Cite("efron1993" if resamples.made_by == "pkvpc" else ["efron1993", "lindbom2005"]),
            sentences(
                f", with {counted(resamples.requested, 'data set')} resampled by subject{strata}.",
                refit,
                f"Runs that {listed(left_out, 'or')} were excluded, which left "
                f"{result.counts['used']:,} (",
            ),
            Ref("tbl-bootstrap-fits"),
            sentences(").", cut, *findings(run, result)),
        ]
    )
    yield Hint(
        f"{read_from(resamples.file)} The settings "
        "bootstrap.keep_terminated and bootstrap.keep_boundary change which runs count."
    )
    messages = resamples.samples.loc[resamples.samples["status"] == "failed", "message"]
    yield Table(
        "bootstrap-fits",
        cells.outcomes(result),
        caption("Outcomes of the bootstrap runs", run),
        heads={"Fits": "Runs", "Used": "Included"},
        notes=[f"Sample {n} failed: {why}" for n, why in messages[messages != ""].head(3).items()],
        data=resamples.samples.drop(columns="weight").join(resamples.values).reset_index(),
    )


def _sir_method(run: Run, result: ResampledPrecision) -> Iterator[Block]:
    """Describe how a SIR was made, and show the ΔOFV of its iterations."""
    own, counts, n = result.resamples, result.counts, len(result.table)
    some = "all" if counts["successful"] == counts["requested"] else f"{counts['successful']:,} of"
    vectors = f"{some} {counted(counts['requested'], 'proposed parameter vector')}"
    if own.made_by == "PsN":
        how = (
            f". In the last iteration, the OFV was obtained for {vectors}, from which "
            f"{result.basis} were drawn according to their importance ratios."
        )
    else:
        how = (
            f", in {counted(len(own.iterations), 'iteration')} (seed {own.seed}). The OFV was "
            f"obtained with pkvpc's own implementation of {own.method}, for {vectors}. The first "
            "proposal was derived from the curvature of the OFV, and each later one from the "
            "samples before it. Resamples were drawn with replacement from the samples of all "
            "iterations, according to their importance ratios, with uniform weight on the scale of "
            "the THETAs, standard deviations and correlations, tapered far from the estimates. "
            f"{refit_check(run, own.refit_ofv)}"
        )
    yield Paragraph(
        [
            "Parameter uncertainty was assessed by sampling importance resampling (SIR) ",
            Cite("dosne2016" if own.made_by == "pkvpc" else ["dosne2016", "lindbom2005"]),
            sentences(how, *findings(run, result)),
        ]
    )
    yield Hint(read_from(own.file))
    if not counts["successful"]:
        return
    degrees = f"{counted(n, 'degree')} of freedom"
    yield Paragraph(
        [
            Ref("fig-sir-dofv"),
            " and ",
            Ref("tbl-sir-iterations"),
            " compare the increase in OFV over its minimum (ΔOFV) with the χ² distribution with "
            f"{degrees}, which has a mean of {n}. The resamples are expected to follow that "
            "distribution closely if the OFV is quadratic in the parameters, and not to change "
            "between the last iterations.",
        ]
    )
    curves = result.ofv_curves()
    yield Figure(
        "sir-dofv",
        ofv_curves(curves),
        caption("Distribution of ΔOFV in the SIR iterations", run),
        note=f"The χ² reference has {degrees}, one for each sampled parameter. Values far above "
        "it are not shown.",
        data=curves,
    )
    effective = " The effective sample size is that of the samples of all iterations so far."
    yield Table(
        "sir-iterations",
        cells.sir_iterations(result),
        caption("Iterations of SIR", run),
        notes=["Samples: proposed vectors with an OFV." + effective * (own.made_by == "pkvpc")],
        data=result.iterations.reset_index(),
    )


def _intervals(run: Run, result: ResampledPrecision) -> Table:
    rule = (
        "without interpolation"
        if result.resamples.kind == "SIR"
        else "interpolated at rank (n + 1)p"
    )
    interval = result.shortfall or f"CI: confidence interval (2.5th to 97.5th percentile, {rule})."
    table = cells.intervals(result)
    return Table(
        f"{result.title.lower()}-intervals",
        table,
        caption(f"{result.title} estimates of parameter uncertainty, from {result.basis}", run),
        notes=[
            f"{SCALE_NOTE} "
            f"{interval} SE: standard error (standard deviation of the resampled estimates). "
            "RSE: relative standard error, 100 SE/|estimate|."
        ],
        row_labels=[relabelled(run, label) for label in table["Parameter"]],
        data=result.table.reset_index(),
    )


def _histograms(run: Run, result: ResampledPrecision) -> Iterator[Figure]:
    labels = [relabelled(run, label) for label in result.table["label"]]
    result = replace(result, table=result.table.assign(label=labels))
    for number, part, names in parameter_pages(result.draws.columns):
        bars, marks = result.histograms(names)
        yield Figure(
            f"{result.title.lower()}-histograms-{number}",
            resampled(bars, marks),
            caption(f"{result.title} distributions of the parameter estimates{part}", run),
            note=f"Based on {result.basis}. Parameters are on the scale of the parameter table. "
            "CI: confidence interval.",
            data=bars,
        )


def _search_text(search: CovariateSearch, runs: Sequence[Run]) -> list[Inline]:
    levels = search.tests.groupby("direction")["level"].first().dropna()
    rules = {
        "forward": "forward inclusion (p < {})",
        "backward": "backward elimination (p < {} to retain)",
    }
    used = [rule.format(plain(levels[way])) for way, rule in rules.items() if way in levels]
    start, end = (
        next((f" ({run.title})" for run in runs if search.role(run) == role), "")
        for role in ("base", "final")
    )
    return [
        "Covariate effects were evaluated by stepwise covariate modelling ",
        Cite("jonsson1998"),
        sentences(
            f", with {listed(used)}." if used else ".",
            f"Models were fitted by {search.method}." if search.method else "",
            f"The OFV changed from {search.base_ofv:.2f}{start} to {search.final_ofv:.2f}{end}. ",
        ),
    ]


def _source(search: CovariateSearch, searches: Sequence[CovariateSearch]) -> str:
    """The name of a search's folder, for a caption, if there are several to tell apart."""
    return f" ({search.file.parent.name})" if search.file and len(searches) > 1 else ""


def _legend(search: CovariateSearch) -> str:
    return sentences(
        "ΔOFV: change in objective function value from the reference model of the step. "
        "df: degrees of freedom. P-values are from likelihood ratio tests, without adjustment for "
        "multiplicity.",
        "States denote the form of the relationship; by default, 1 is none, 2 linear, 3 piecewise "
        "linear, 4 exponential and 5 power."
        if search.made_by == "PsN"
        else "",
    )


def _numbered(searches: tuple[CovariateSearch, ...]) -> list[tuple[str, CovariateSearch]]:
    """Pair each search with the suffix of its tables' names: none, then ``-2``, ``-3``..."""
    return [(f"-{n}" if n > 1 else "", search) for n, search in enumerate(searches, start=1)]
