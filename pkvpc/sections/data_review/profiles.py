"""Sections on the observed profiles before any model: means, subjects and dose proportionality."""

from collections.abc import Callable, Iterable, Iterator

from pkvpc.analyses.data_review import DataReview
from pkvpc.blocks import Block, Figure, Heading, Table
from pkvpc.errors import DataError
from pkvpc.evaluation import observed_means
from pkvpc.evaluation.nca.proportionality import proportionality
from pkvpc.evaluation.observed_subjects import measured_observations, subject_pages
from pkvpc.evaluation.sampling import all_assays, assays, doses, follows_doses
from pkvpc.formatting import counted, in_sentence, part_of, sentences, with_unit
from pkvpc.plots import data as plots
from pkvpc.run.endpoints import Endpoint
from pkvpc.sections import data
from pkvpc.sections.common import (
    caption,
    file_name,
    observed_quantity,
    require_individuals,
    section,
    with_introduction,
    with_table_introduction,
)
from pkvpc.tables import data_overview as cells

_SCALES = {False: "linear", True: "semi-logarithmic"}


def _each(
    review: DataReview,
    what: str,
    endpoints: Iterable[Endpoint],
    blocks: Callable[[DataReview, Endpoint], Iterable[Block]],
) -> Iterator[Block]:
    """Yield the `blocks` of each endpoint, under a heading if the data have several."""
    run = review.data
    if "TIME" not in run.records:
        raise DataError("The data have no TIME item.", remedy="Profiles need one in $INPUT.")
    for endpoint in endpoints:
        if len(run.endpoints) > 1:
            yield Heading(endpoint.title)
        yield from with_introduction(f"the {what}", section(what)(blocks)(review, endpoint))


@section("mean profiles")
def mean_profiles(review: DataReview) -> Iterator[Block]:
    """The mean profiles by dose group: linear, semi-logarithmic and dose-normalised."""
    return _each(review, "mean profiles", review.data.endpoints, _means)


def _means(review: DataReview, endpoint: Endpoint) -> Iterator[Block]:
    run = review.data
    assayed, suits_log = all_assays(run, endpoint), measured_observations(run, endpoint).suits_log
    is_drug = follows_doses(assayed) and not endpoint.likelihood
    for normalised in (False, True) if is_drug and assayed["amount"].nunique() > 1 else (False,):
        result = observed_means.mean_profiles(run, endpoint, review.nominal, normalised=normalised)
        what = in_sentence(observed_quantity(endpoint)).removeprefix("observed ")
        what = f"dose-normalised {what}" if normalised else what
        for log in (False, True) if suits_log and result.points["mean"].gt(0).any() else (False,):
            yield Figure(
                file_name(
                    f"mean-profiles{'-normalised' if normalised else ''}{'-log' if log else ''}",
                    endpoint,
                ),
                plots.mean_profiles(result, log=log),
                caption(f"Mean {what}, {_SCALES[log]} scale", run, endpoint),
                sentences(
                    "Points and bars: mean ± standard error of three or more samples.",
                    ""
                    if result.x_label.startswith("Nominal")
                    else "Samples at nearly the same time were pooled.",
                    "Each sample was divided by the last dose before it." if normalised else "",
                    "BLQ samples were set to 0, and means with over half of them are not shown."
                    if assayed["blq"].any()
                    else "",
                ),
                data=result.points,
            )


@section("observed profiles")
def overlaid_profiles(review: DataReview) -> Iterator[Block]:
    """All subjects' profiles overlaid: linear, semi-logarithmic and dose-normalised."""
    return _each(review, "observed profiles", review.data.continuous_endpoints, _overlaid)


def _overlaid(review: DataReview, endpoint: Endpoint) -> Iterator[Block]:
    run = review.data
    yield from data.profile_figures(run, measured_observations(run, endpoint))
    assayed = assays(run, endpoint)
    if follows_doses(assayed) and assayed["amount"].nunique() > 1:
        observed = measured_observations(run, endpoint, normalised=True)
        yield from data.profile_figures(run, observed, normalised=True)


@section("individual profiles")
def individual_profiles(review: DataReview) -> Iterator[Block]:
    """A panel for each subject with a finding and for a sample of the others, or for everyone."""
    require_individuals(review.data)
    return _each(review, "profiles of single subjects", review.data.continuous_endpoints, _subjects)


def _subjects(review: DataReview, endpoint: Endpoint) -> Iterator[Block]:
    run, log = review.data, measured_observations(review.data, endpoint).suits_log
    pages = subject_pages(run, endpoint, review.check.findings["line"], log=log)
    n_shown, n_all = (
        sum(page["subject"].nunique() for page in pages),
        assays(run, endpoint)["subject"].nunique(),
    )
    for number, page in enumerate(pages, start=1):
        panels = page.drop_duplicates("subject")[["subject", "panel"]]
        given = doses(run)[["subject", "TIME"]].merge(panels)
        given = given[given["TIME"] <= given["subject"].map(page.groupby("subject")["TIME"].max())]
        yield Figure(
            file_name(f"subject-profiles-{number}", endpoint),
            plots.subject_profiles(
                page,
                given,
                x_label=run.settings.column_label("TIME"),
                y_label=endpoint.axis_label,
                log=log,
            ),
            caption(
                f"{observed_quantity(endpoint)} of single subjects, {_SCALES[log]} "
                f"scale{part_of(number, len(pages))}",
                run,
                endpoint,
            ),
            sentences(
                "Ticks above: doses." if len(given) else "",
                "Ticks below: BLQ samples." if page["DV"].isna().any() else "",
                "Rings: findings." if page["is_flagged"].any() else "",
                f"{n_shown} of {counted(n_all, 'subject')} are shown, those with findings first."
                if n_shown < n_all
                else "",
            ),
            data=page[["ID", "subject", "TIME", "DV", "is_flagged"]],
            subject_level=True,
        )


@section("dose proportionality")
def dose_proportionality(review: DataReview) -> Iterator[Block]:
    """Cmax and AUC from an NCA against the dose, with the power model; nothing at a single dose."""
    run = review.data
    dosed = [
        e
        for e in run.continuous_endpoints
        if follows_doses(found := assays(run, e)) and found["amount"].nunique() > 1
    ]
    return (
        _each(review, "exposures against the dose", dosed, _proportionality) if dosed else iter(())
    )


def _proportionality(review: DataReview, endpoint: Endpoint) -> Iterator[Block]:
    run = review.data
    result = proportionality(run, endpoint)
    yield Figure(
        file_name("dose-proportionality", endpoint),
        plots.dose_proportionality(
            result, x_label=with_unit("Dose", run.settings.column("AMT").unit)
        ),
        caption("Exposure from non-compartmental analysis versus dose", run, endpoint),
        "Points: profiles. Dashed line: power model. Solid line: exposure in proportion to dose.",
        data=result.exposures,
        subject_level=True,
    )
    table = Table(
        file_name("power-model", endpoint),
        cells.proportionality(result.fits),
        caption("Dose proportionality by the power model", run, endpoint),
        notes=[
            "Slope: of log exposure on log dose. CI: confidence interval, clustered by subject "
            "where a subject had several profiles. Limits: the slopes at which dose-normalised "
            "exposure changes by a factor of 0.80 to 1.25 over the range of doses. Profiles needed "
            "a terminal phase, and AUC∞ at most 20% extrapolated. Studies were pooled, and records "
            "with findings were not excluded."
        ],
        align="lrrrrl",
        data=result.fits,
    )
    yield from with_table_introduction("the slopes of the power model", [table])
