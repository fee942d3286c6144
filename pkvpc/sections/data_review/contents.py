"""Sections on what a data set holds: its subjects and samples, its columns and its covariates."""

import textwrap
from collections.abc import Iterator
from dataclasses import replace

from pkvpc import plots
from pkvpc.analyses.data_review import DataReview
from pkvpc.blocks import Block, Figure, Hint, Paragraph, Table, TitlePage
from pkvpc.evaluation import covariates as covariate_results
from pkvpc.evaluation import data_overview
from pkvpc.evaluation.panels import boxes
from pkvpc.evaluation.studies import subject_studies
from pkvpc.formatting import part_of, sentences
from pkvpc.run.data_only import DataRun
from pkvpc.run.samples import samples as endpoint_samples
from pkvpc.sections import data, front, sources
from pkvpc.sections.analysis.data import study_covariate_tables
from pkvpc.sections.common import (
    caption,
    file_name,
    section,
    with_introduction,
    with_table_introduction,
)
from pkvpc.tables import data_overview as cells
from pkvpc.tables.cells import alignment

_ROWS, _PANELS = 5, 3  # of a figure of box plots
_MOST_BOX_FIGURES = 4
_MOST_LEVELS = 12


def title_page(review: DataReview) -> TitlePage:
    """The title page, which names the data set."""
    run, page = review.data, front.title_page(review, kind="Data review")
    files = {"Data set": run.dataset.file, "Control stream": run.files.control}
    return replace(
        page,
        subtitle=page.subtitle or run.title,
        facts={**page.facts, **{name: path.name for name, path in files.items() if path}},
        header=f"{page.header} · {run.title}",
    )


@section("subjects and samples")
def samples(review: DataReview) -> Iterator[Block]:
    """Tables of the records, and of the subjects, samples and BLQ by study, dose and day."""
    run = review.data
    yield from data.disposition(run)
    by_day = list(_by_day(run))
    yield from with_table_introduction("the samples by day", by_day)
    if by_day and not data_overview.days_per_unit(run):
        yield Hint("The setting columns.TIME.unit may give another unit: min, d or wk.")


def _by_day(run: DataRun) -> Iterator[Table]:
    for endpoint in run.endpoints:
        rows = data_overview.samples_by_day(run, endpoint)
        if rows.empty or rows["day"].nunique() == 1:  # the table before this has those counts
            continue
        with_blq = bool(endpoint_samples(run.dataset, endpoint).blq_rule)
        table = cells.samples_by_day(rows, with_blq=with_blq)
        yield Table(
            file_name("samples-by-day", endpoint),
            table,
            caption("Numbers of subjects and samples by day", run, endpoint),
            notes=[
                sentences(
                    "Day 1 began with the first dose of a subject or a period, or else at time 0.",
                    "" if data_overview.days_per_unit(run) else "TIME was taken to be in hours.",
                    "Samples were counted if they had a result, whether BLQ or not.",
                )
            ],
            align=alignment(table, left=table.loc[:, :"Day"].columns),
            data=rows,
        )


@section("columns")
def columns(review: DataReview) -> Iterator[Block]:
    """Tables of each column's missing values and range, and of its role."""
    run = review.data
    rows = data_overview.column_summary(run)
    if not run.settings.subject_level:  # the lowest and highest ID are those of subjects
        rows = rows.assign(min=float("nan"), max=float("nan"))
    table = Table(
        "columns",
        cells.column_summary(rows),
        caption("Values of the data items", run),
        notes=["Numbers of records. Missing: a null field, or a code for a missing value."],
        data=rows,
    )
    yield from with_table_introduction("the values of each data item", [table])
    yield from data.column_roles(run)


@section("covariates")
def covariates(review: DataReview) -> Iterator[Block]:
    """The baseline covariates by study, and plotted against each other."""
    run = review.data
    yield from study_covariate_tables(run)
    yield from with_introduction("the continuous covariates by category", _boxes(run))
    yield from data.covariate_pairs(run)


def _boxes(run: DataRun) -> Iterator[Figure]:
    found, study = covariate_results.covariates(run), subject_studies(run)
    groupings = {
        name: levels
        for name, levels in found.categorical.items()
        if 1 < levels.nunique() <= _MOST_LEVELS
    }
    if study.nunique() > 1:
        others = {
            n: g
            for n, g in groupings.items()
            if g.groupby(study, observed=True).nunique().max() > 1 or g.nunique() != study.nunique()
        }
        groupings = {"Study": study, **others}
    measures, names, ids = list(found.continuous), list(groupings), data.subject_ids(run)
    pages = [
        (measures[row : row + _ROWS], names[panel : panel + _PANELS])
        for panel in range(0, len(names), _PANELS)
        for row in range(0, len(measures), _ROWS)
    ][:_MOST_BOX_FIGURES]
    for number, (rows, panels) in enumerate(pages, start=1):
        result = boxes(
            {
                (textwrap.fill(row, 22), str(panel)): (groupings[panel], found.continuous[row], ids)
                for row in rows
                for panel in panels
            }
        )
        yield Figure(
            f"covariate-boxes{f'-{number}' if number > 1 else ''}",
            plots.boxes(result, zero=False),
            caption(
                f"Continuous covariates at baseline by category{part_of(number, len(pages))}", run
            ),
            "Boxes: median and quartiles. Whiskers: to 1.5 times the interquartile range.",
            data=result.boxes,
        )


@section("provenance")
def provenance(review: DataReview) -> Iterator[Block]:
    """The input files with their checksums, the software, the settings and the command."""
    yield Paragraph(f"This report was made by the command: {review.command}")
    yield from sources.provenance(review)
