"""Sections on how a study was carried out: its doses and its sampling times."""

from collections.abc import Iterator

from pkvpc.analyses.data_review import DataReview
from pkvpc.blocks import Block, Figure, Hint, Paragraph, Table
from pkvpc.evaluation import data_overview
from pkvpc.evaluation.sampling import doses
from pkvpc.evaluation.shown import SHOWN
from pkvpc.formatting import counted, in_sentence, sentences, with_unit
from pkvpc.plots import data as plots
from pkvpc.sections.common import (
    caption,
    require_individuals,
    section,
    with_introduction,
    with_table_introduction,
)
from pkvpc.tables import data_overview as cells
from pkvpc.tables.cells import alignment

_MOST_HISTORIES = 40
_MOST_NOMINAL_TIMES = 60


@section("dosing histories")
def dosing(review: DataReview) -> Iterator[Block]:
    """A table of the regimens as they were given, and a figure of subjects' doses over time."""
    run = review.data
    if (given := doses(run)).empty:
        yield Paragraph("The data set held no dose records.")
        return
    rows = data_overview.regimens(run)
    formatted = cells.regimens(rows)
    table = Table(
        "regimens",
        formatted,
        caption("Doses as given", run),
        notes=[
            sentences(
                "Doses include those of ADDL.",
                "Amount changed: subjects whose doses were not all alike."
                if rows["changed"].any()
                else "",
                "Gap in dosing: subjects with an interval of over 1.5 times their median."
                if rows["gap"].any()
                else "",
            )
        ],
        align=alignment(formatted, left=formatted.loc[:, :"Subjects"].columns[:-1]),
        data=rows,
    )
    yield from with_table_introduction("the doses that the subjects received", [table])
    if given["subject"].is_unique and len(given[["TIME", "AMT"]].drop_duplicates()) == 1:
        return  # everyone had the same single dose, as the table says
    require_individuals(run)
    events = data_overview.dosing_histories(run, most=_MOST_HISTORIES)
    n_shown, n_dosed = events["subject"].nunique(), given["subject"].nunique()
    figure = Figure(
        "dosing-histories",
        plots.dosing_histories(
            events.assign(**{f"{SHOWN}y": float("nan"), f"{SHOWN}Dose": events["AMT"]}),
            x_label=run.settings.column_label("TIME"),
            dose_label=with_unit("Dose", run.settings.column("AMT").unit),
        ),
        caption("Dosing histories", run),
        sentences(
            "Squares: doses. Ticks: observations.",
            f"{n_shown} of {counted(n_dosed, 'subject')} are shown, chosen to differ in their "
            "doses."
            if n_shown < n_dosed
            else "",
        ),
        data=events.drop(columns="subject"),
        subject_level=True,
    )
    yield from with_introduction("the doses and observations over time", [figure])


@section("actual and nominal times")
def sampling_times(review: DataReview) -> Iterator[Block]:
    """A figure and a table of the samples' actual times against the planned ones."""
    run, nominal = review.data, review.nominal
    if nominal is None:
        yield Paragraph("No column of nominal times was found.")
        yield Hint("The option -P nominal=COLUMN names one.")
        return
    clock = in_sentence(run.settings.column_label(nominal.clock))
    subjects = run.records["subject"]
    points = nominal.frame.assign(ID=subjects.map(run.ids), subject=subjects)
    points = points[["ID", "subject", "nominal", "actual"]]
    yield Paragraph(
        f"The column {nominal.column} was taken as the nominal {clock.partition(' (')[0]}."
    )
    figure = Figure(
        "sample-times",
        plots.sample_times(points, x_label=f"Nominal {clock}"),
        caption("Actual versus nominal sampling times", run),
        "Points: samples. Lines: no difference.",
        data=points,
        subject_level=True,
    )
    yield from with_introduction("the actual against the nominal times", [figure])
    if len(rows := data_overview.time_deviations(nominal)) <= _MOST_NOMINAL_TIMES:
        table = Table(
            "time-deviations",
            cells.time_deviations(rows),
            caption("Actual minus nominal sampling time", run),
            align="rrrr",
            data=rows,
        )
        yield from with_table_introduction("the differences at each nominal time", [table])
