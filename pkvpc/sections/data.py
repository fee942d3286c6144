"""Sections on the data: disposition of the records, covariates and observed profiles."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

import pandas as pd

from pkvpc import plots
from pkvpc.blocks import Block, Figure, Hint, Paragraph, Ref, Table
from pkvpc.errors import REFUSALS, DataError
from pkvpc.evaluation import covariates as covariate_results
from pkvpc.evaluation import disposition as counts
from pkvpc.evaluation.goodness_of_fit import Observations, time_axes
from pkvpc.evaluation.panels import pairs
from pkvpc.evaluation.profiles import profiles as profile_results
from pkvpc.formatting import counted, in_sentence, listed, sentences
from pkvpc.run.data_only import DataRun
from pkvpc.run.run import Run
from pkvpc.sections.common import (
    caption,
    each_endpoint,
    file_name,
    hidden_on_log_axis,
    observed_quantity,
    pairs_key,
    section,
    with_introduction,
    with_table_introduction,
)
from pkvpc.tables import data as cells

MAX_PAIRED = 6


@section("data disposition")
def disposition(run: Run) -> Iterator[Block]:
    """Tables of the records that each filter removed, and of the samples by study and dose."""
    steps = counts.disposition(run)
    with suppress(*REFUSALS):  # the table then has no rows on BLQ samples
        steps = pd.concat([steps, counts.blq_disposition(run)], ignore_index=True)
    counted_at = steps.set_index("step").loc
    read, used = counted_at["Records in the file"], counted_at["Observations analysed"]
    yield Paragraph(
        f"The data set ({run.dataset.file.name}) contained "
        f"{counted(int(read['records']), 'record')}. The analysis included "
        f"{counted(int(used['records']), 'observation')} from "
        f"{counted(int(used['subjects']), 'subject')}."
    )
    yield Paragraph([Ref("tbl-disposition"), " summarises the disposition of the records."])
    order = (
        "Exclusion criteria were applied in the order shown, and each record was counted under the "
        "first that it met. Subjects excluded: subjects with no remaining record."
    )
    yield Table(
        "disposition",
        cells.disposition(steps),
        caption("Disposition of the data records", run),
        notes=[
            sentences(
                order if run.dataset.rules else "",
                "MDV: missing dependent variable.",
                ""
                if "EVID" in run.data_items
                else "In the absence of EVID, records with MDV = 1 and no dose were counted as "
                "samples.",
            )
        ],
        heads=cells.DISPOSITION_WORDING,
        row_labels=list(map(cells.disposition_step, steps["step"])),
        groups=steps["part"].tolist(),
        data=steps,
    )
    yield from with_table_introduction("the numbers of subjects and observations", _inventory(run))


def _inventory(run: Run) -> Iterator[Table]:
    for endpoint in run.endpoints:
        found = counts.inventory(run, endpoint)
        table = cells.inventory(found)
        blq_note = (
            "BLQ: below the limit of quantification, as a percentage of the analysed and BLQ "
            f"samples after the first dose. Rule for BLQ: {found.blq_rule}."
            if found.blq_rule
            else "The data set did not identify samples below the limit of quantification."
        )
        n_groups = table.columns.get_loc("Subjects")
        yield Table(
            file_name("inventory", endpoint),
            table,
            caption("Numbers of subjects and observations", run, endpoint),
            heads={"Per subject, median (range)": "Observations per subject, median (range)"},
            notes=[
                sentences(
                    "Subjects with at least one observation were counted. Missing: samples "
                    "without a result (MDV = 1), other than BLQ samples.",
                    "" if endpoint.likelihood else blq_note,
                )
            ],
            align="l" * n_groups + "r" * (table.shape[1] - n_groups),
            data=found.rows,
        )


@section("roles of the data columns")
def column_roles(run: Run) -> Iterator[Block]:
    """A table of the role inferred for each data column, such as covariate or occasion."""
    roles = covariate_results.list_roles(run)
    if roles.empty:
        return
    yield Paragraph(
        [
            Ref("tbl-column-roles"),
            " gives the role of each data item.",
        ]
    )
    yield Table(
        "column-roles",
        cells.column_roles(roles, with_evidence=run.settings.status != "final"),
        caption("Roles of the data items", run),
        notes=["* Used in the model."] if roles["in_model"].any() else [],
        heads={"Columns": "Data items", "Evidence": "Basis"},
        align="lll" if run.settings.status != "final" else "ll",
        data=roles,
    )
    yield Hint(["The setting columns.NAME.role overrides a role."])


@section("covariates")
def covariates(run: Run) -> Iterator[Block]:
    """Summary tables of the baseline covariates, and a pairs plot of the continuous ones."""
    found = covariate_results.covariates(run)
    continuous, categorical = found.continuous, found.categorical
    if continuous.empty and categorical.empty:
        raise DataError(
            "The data set contained no covariate that differed between subjects.",
            remedy="The setting `covariates` names such items.",
        )
    tables = {"continuous": continuous, "categorical": categorical}
    links = [Ref(f"tbl-covariates-{kind}") for kind, values in tables.items() if not values.empty]
    yield Paragraph(
        [
            f"Baseline characteristics of the {counted(len(continuous), 'subject')} are "
            "summarised in ",
            *(links if len(links) == 1 else [links[0], " and ", links[1]]),
            sentences(
                ".",
                f"The model included {_named(found.in_model)}." if found.in_model else "",
                f"Values varied over time for {_named(found.time_varying)}."
                if found.time_varying
                else "",
                f"{listed(found.left_out)} are not summarised." if found.left_out[1:] else "",
                f"{found.left_out[0]} is not summarised." if len(found.left_out) == 1 else "",
            ),
        ]
    )
    missing = "Baseline was the first non-missing value of each subject."
    yield Hint(
        "Null fields and the codes -99, -999 and -9999 count as missing, unless set otherwise."
    )
    if not continuous.empty:
        described = covariate_results.describe_continuous(continuous)
        yield Table(
            "covariates-continuous",
            cells.continuous_covariates(described),
            caption("Continuous covariates at baseline", run),
            notes=[f"SD: standard deviation. {missing}"],
            data=described,
        )
    if not categorical.empty:
        levels = covariate_results.count_categories(categorical)
        yield Table(
            "covariates-categorical",
            cells.categorical_covariates(levels),
            caption("Categorical covariates at baseline", run),
            notes=[
                f"Percentages are based on all {counted(len(categorical), 'subject')}. {missing}"
            ],
            align="llrr",
            data=levels,
        )
    yield from covariate_pairs(run)


def subject_ids(run: Run) -> pd.DataFrame:
    """The ID and the number of each `subject`, by which a page identifies a point."""
    first = run.records.drop_duplicates("subject").set_index("subject", drop=False)
    subjects = first.filter(["ID", "subject"]).rename_axis(None)
    return subjects.assign(ID=run.ids) if isinstance(run, DataRun) else subjects


def covariate_pairs(run: Run) -> list[Block]:
    """A plot of each pair of continuous covariates; nothing if there are fewer than two."""
    continuous = covariate_results.covariates(run).continuous
    varied = continuous.loc[:, continuous.nunique() > 1]
    if varied.shape[1] < 2:
        return []
    more = f"The first {MAX_PAIRED} of {varied.shape[1]} covariates are shown."
    paired = pairs(varied.iloc[:, :MAX_PAIRED], subject_ids(run))
    figure = Figure(
        "covariate-pairs",
        plots.pairs(paired),
        caption("Correlations between continuous covariates at baseline", run),
        sentences(pairs_key(paired), more if varied.shape[1] > MAX_PAIRED else ""),
        data=varied.corr().rename_axis("covariate").reset_index(),
    )
    return with_introduction("the correlations between the covariates", [figure])


@section("observed profiles")
def profiles(run: Run) -> Iterator[Block]:
    """Spaghetti plots of DV against time and time after dose, on linear and log axes."""
    return each_endpoint(run, "observed profiles", profile_figures)


def _named(labels: Iterable[str]) -> str:
    """List covariates within a sentence, without their units."""
    return listed(in_sentence(re.sub(r" \(.*\)$", "", label)) for label in labels)


def profile_figures(
    run: Run, observed: Observations, *, normalised: bool = False
) -> Iterator[Block]:
    """Yield one endpoint's spaghetti plots; if it is dose-`normalised`, on one time axis only."""
    endpoint = observed.endpoint
    if not (axes := time_axes(observed)):
        raise DataError("The data have no TIME item.", remedy="Profiles need one in $INPUT.")
    for x in axes[-1:] if normalised else axes:
        against = {"TIME": "time", "TAD": "time after dose"}[x]
        for log in (False, True) if observed.suits_log else (False,):
            result = profile_results(run, observed, x=x, log=log)
            yield Figure(
                file_name(
                    f"profiles-{'normalised' if normalised else x.lower()}{'-log' if log else ''}",
                    endpoint,
                ),
                plots.profiles(result),
                caption(
                    f"{observed_quantity(endpoint)}{', dose-normalised,' if normalised else ''} "
                    f"versus {against}, "
                    f"{'semi-logarithmic' if log else 'linear'} scale",
                    run,
                    endpoint,
                ),
                sentences(
                    "Lines connect the observations of each subject"
                    f"{' within a dosing interval' if x == 'TAD' else ''}.",
                    "Dotted line: lower limit of quantification." if result.lloq else "",
                    hidden_on_log_axis(result.n_hidden),
                    observed.left_out,
                ),
                data=result.points,
                subject_level=True,
            )
