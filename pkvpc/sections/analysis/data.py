"""The chapter on the data of an analysis report, and the appendices that go with it."""

from collections.abc import Iterator

import pandas as pd

from pkvpc.analyses.population import PopulationAnalysis
from pkvpc.blocks import Block, Figure, Hint, Inline, Notice, Paragraph, Ref, Table
from pkvpc.evaluation import exclusions as excluded
from pkvpc.evaluation.covariates import covariates
from pkvpc.evaluation.studies import ALL, study_covariates, study_samples
from pkvpc.formatting import counted, in_sentence, listed, plain, sentences, were
from pkvpc.run.endpoints import Endpoint
from pkvpc.run.run import Run
from pkvpc.sections import data
from pkvpc.sections.analysis.synopsis import data_sentence
from pkvpc.sections.common import as_blocks, file_name, section, with_introduction
from pkvpc.tables import studies as cells
from pkvpc.tables.cells import alignment

MAX_LISTED = 500  # excluded records
_MAX_REASONS = 20
_STUDIES_IN_A_TABLE = 6
# The profiles for the body, best first: a log axis shows the phases, and TAD overlays the doses.
_MAIN_PROFILES = ("profiles-tad-log", "profiles-time-log", "profiles-tad", "profiles-time")


@section("subjects and samples")
def studies(project: PopulationAnalysis) -> Iterator[Block]:
    """A table of the doses, subjects and observations of each study, for each endpoint."""
    run = project.final
    tables = []
    for endpoint in run.endpoints:
        rows = study_samples(run, endpoint)
        formatted = cells.study_samples(rows, dose_unit=run.settings.column("AMT").unit)
        tables.append(
            Table(
                file_name("studies", endpoint),
                formatted,
                f"Subjects and observations{_of(run, endpoint)}{_by_study(rows)}.",
                notes=[
                    "Subjects were counted if they had at least one observation in the analysis."
                ],
                align=alignment(
                    formatted, left=[n for n in formatted if n.startswith(("Study", "Doses"))]
                ),
                data=rows.assign(doses=[" ".join(map(plain, each)) for each in rows["doses"]]),
            )
        )
    links = [part for table in tables for part in (", ", Ref(table.target))][1:]
    yield Paragraph(
        [data_sentence(run).removesuffix("."), *([" (", *links, ")"] if links else []), "."]
    )
    yield from tables


@section("samples below the limit of quantification")
def blq_samples(project: PopulationAnalysis) -> Iterator[Block]:
    """The numbers of BLQ samples before and after the first dose, by study."""
    run = project.final
    for endpoint in run.continuous_endpoints:
        rows, name = study_samples(run, endpoint), file_name("blq", endpoint)
        total, what = rows.iloc[-1], _of(run, endpoint)
        unit = f" {endpoint.unit}" if endpoint.unit else ""
        limit = f" of {plain(endpoint.lloq)}{unit}" if endpoint.lloq else ""
        if not total["blq"] + total["blq_predose"]:
            yield Paragraph(f"No sample{what} was identified as below the LLOQ{limit}.")
            continue
        before = (
            f" Before the first dose, {total['blq_predose']:,} of "
            f"{counted(total['predose'], 'sample')} {were(total['blq_predose'])} below it."
            if total["predose"]
            else " There were no samples before the first dose."
        )
        after = (
            f"Of the {counted(total['postdose'], 'sample')}{what} after the first dose, "
            f"{total['blq']:,} ({100 * total['blq'] / max(total['postdose'], 1):.1f}%) "
            f"{were(total['blq'])} below the LLOQ{limit}"
        )
        if len(rows) == 1:  # a table would only repeat the sentence
            yield Paragraph(f"{after}.{before}")
            continue
        yield Paragraph([f"{after} (", Ref(f"tbl-{name}"), f").{before}"])
        yield Table(
            name,
            cells.study_blq(rows),
            f"Samples{what} below the LLOQ, by study.",
            notes=[
                "BLQ: below the lower limit of quantification (LLOQ). Samples that were excluded "
                "for another reason were not counted."
            ],
            data=rows[["study", "predose", "blq_predose", "postdose", "blq"]],
        )


@section("excluded records")
def exclusions(project: PopulationAnalysis) -> Iterator[Block]:
    """The numbers of records that were excluded from the analysis, by reason."""
    run = project.final
    rows, everyone = excluded.exclusions(run), run.dataset.rows
    size = (
        f"The data set {run.dataset.file.name} contained {counted(len(everyone), 'record')} from "
        f"{counted(everyone['subject'].nunique(), 'subject')}."
    )
    if rows.empty:
        yield Paragraph(f"{size} No record was excluded from the analysis.")
        return
    n_lost = everyone["subject"].nunique() - everyone.loc[everyone["rule"] < 0, "subject"].nunique()
    lost = f"{counted(n_lost, 'subject')} {were(n_lost)}" if n_lost else "No subject was"
    listing: list[Inline] = [" The records are listed in ", Ref("sec-excluded-records"), "."]
    yield Paragraph(
        [
            f"{size} Of these records, {len(rows):,} ({100 * len(rows) / len(everyone):.1f}%) "
            f"{were(len(rows))} excluded from the analysis (",
            Ref("tbl-exclusions"),
            f"). {lost} excluded entirely.",
            *(listing if run.settings.subject_level else []),
        ]
    )
    rows = rows if run.settings.subject_level else rows.assign(filter="")  # it may name a subject
    counts = excluded.by_reason(rows, most=_MAX_REASONS)
    formatted = cells.exclusion_counts(counts)
    yield Table(
        "exclusions",
        formatted,
        "Records excluded from the analysis, by reason.",
        notes=["Each record was counted once, under the first rule that excluded it."],
        align=alignment(formatted, left=("Reason", "Rule")),
        data=counts,
    )
    yield Hint(
        "The setting analysis.exclusions.column names a column with each record's reason, and "
        "analysis.exclusions.reasons gives one for each rule."
    )


@section("list of excluded records")
def excluded_records(project: PopulationAnalysis) -> Iterator[Block]:
    """The list of the excluded records with their reasons; nothing if there are none."""
    rows = excluded.exclusions(project.final).drop(columns="subject")
    if rows.empty:
        return
    formatted = cells.excluded_records(rows.head(MAX_LISTED), project.settings)
    more = f"The first {MAX_LISTED} of {len(rows):,} are shown; excluded-records.csv has all."
    yield Paragraph([Ref("tbl-excluded-records"), " lists the excluded records and the reasons."])
    yield Table(
        "excluded-records",
        formatted,
        "Records excluded from the analysis.",
        notes=[
            sentences(
                f"Line: line of {project.final.dataset.file.name}. Values are as in that file.",
                more if len(rows) > MAX_LISTED else "",
            )
        ],
        align=alignment(formatted, left=("Study", "Record", "Reason")),
        data=rows,
        subject_level=True,
    )


@section("covariates by study")
def covariates_by_study(project: PopulationAnalysis) -> Iterator[Block]:
    """Tables of the baseline covariates, with a column for each study and one for all."""
    return study_covariate_tables(project.final)


def study_covariate_tables(run: Run) -> Iterator[Block]:
    """Yield the blocks of `covariates_by_study` for one run."""
    found = covariates(run)
    continuous, categorical = study_covariates(run)
    tables = [
        *_covariate_tables("continuous", continuous),
        *_covariate_tables("categorical", categorical),
    ]
    if not tables:
        yield Paragraph("The data set contained no covariates that differed between subjects.")
        return
    links = [Ref(table.target) for table in tables]
    between = [" and " if len(links) == 2 else " to ", links[-1]] if links[1:] else []
    varying = listed(in_sentence(label.partition(" (")[0]) for label in found.time_varying)
    yield Paragraph(
        [
            "Baseline covariates are summarised in ",
            links[0],
            *between,
            ". The baseline was each subject's first value that was not missing.",
            f" Values changed over time for {varying}." if varying else "",
        ]
    )
    yield from tables


@as_blocks
def profiles(project: PopulationAnalysis) -> list[Block]:
    """One plot of the observed profiles of each endpoint."""
    blocks = data.profiles(project.final)
    main = [
        b for b in blocks if isinstance(b, Figure) and b.name in _main_profiles(project, blocks)
    ]
    notices = [block for block in blocks if isinstance(block, Notice)]
    return [*with_introduction("the observed profiles", main), *notices]


@as_blocks
def further_data(project: PopulationAnalysis) -> list[Block]:
    """The plots of the observed profiles that `profiles` leaves out."""
    blocks = data.profiles(project.final)
    main = _main_profiles(project, blocks)
    others = [b for b in blocks if isinstance(b, Figure) and b.name not in main]
    return with_introduction("further views of the observed profiles", others)


def _main_profiles(project: PopulationAnalysis, blocks: list[Block]) -> set[str]:
    names = {block.name for block in blocks if isinstance(block, Figure)}
    choices = (
        [name for stem in _MAIN_PROFILES if (name := file_name(stem, endpoint)) in names]
        for endpoint in (project.final.endpoints if names else ())
    )
    return {each[0] for each in choices if each}


def _covariate_tables(kind: str, rows: pd.DataFrame) -> Iterator[Table]:
    """Tables of one kind of covariates, as many as it takes to give each study a column."""
    if rows.empty:
        return
    names = rows["study"].unique()
    for n, first in enumerate(range(0, len(names), _STUDIES_IN_A_TABLE), start=1):
        part = rows[rows["study"].isin(names[first : first + _STUDIES_IN_A_TABLE])]
        part = part.reset_index(drop=True)
        if kind == "continuous":
            formatted, groups = cells.continuous_across_studies(part), []
            note = sentences("Median (range). N: number of subjects.", _missing_values(rows))
        else:
            formatted = cells.categorical_across_studies(part)
            groups, note = formatted.pop("Covariate").tolist(), "Number (%) of subjects."
        yield Table(
            f"study-covariates-{kind}{f'-{n}' if n > 1 else ''}",
            formatted,
            f"{kind.capitalize()} covariates at baseline{_by_study(rows)}"
            f"{', continued' if n > 1 else ''}.",
            notes=[note],
            groups=groups,
            data=part,
        )


def _missing_values(rows: pd.DataFrame) -> str:
    lacking = rows[(rows["study"] == ALL) & (rows["missing"] > 0)]
    counts = [
        f"{row.covariate}, {counted(int(row.missing), 'subject')}" for row in lacking.itertuples()
    ]
    return f"Missing: {'; '.join(counts)}." if counts else "No value was missing."


def _of(run: Run, endpoint: Endpoint) -> str:
    return f" of {in_sentence(endpoint.title)}" if len(run.endpoints) > 1 else ""


def _by_study(rows: pd.DataFrame) -> str:
    return " by study" if rows["study"].nunique() > 1 else ""
