"""The data of a pooled analysis, study by study: subjects, doses, samples and covariates."""

import math

import pandas as pd

from pkvpc.errors import SettingsError, suggest
from pkvpc.evaluation.covariates import count_categories, covariates, describe_continuous
from pkvpc.evaluation.disposition import sample_counts
from pkvpc.formatting import plain
from pkvpc.model.doses import is_dose
from pkvpc.nonmem.dataset.fields import number
from pkvpc.nonmem.dataset.text_columns import column_positions, text_column
from pkvpc.nonmem.inputs import study_item
from pkvpc.run.endpoints import Endpoint
from pkvpc.run.memo import once_per_run
from pkvpc.run.run import Run
from pkvpc.run.samples import samples

ALL = "All"
UNKNOWN = "Not given"
_MOST_INFERRED = 40  # studies; with more, a column that is named like a study is something else


def named_column(run: Run, name: str, *, setting: str) -> pd.Series:
    """Return a column of the data file by line, with codes replaced by their `categories`."""
    positions = column_positions(run.dataset)
    if name.upper() not in positions:
        raise SettingsError(
            f"`{setting}` names {name}, which is not in $INPUT or the header line of "
            f"{run.dataset.file.name}.",
            remedy=suggest(name, positions),
        )
    texts, categories = (
        text_column(run.dataset, positions[name.upper()]),
        run.settings.column(name).categories,
    )

    def worded(text: str) -> str:
        code = number(text) if text else math.nan
        return text if math.isnan(code) else categories.get(code, plain(code))

    return texts.map({text: worded(text) for text in texts.unique()})


@once_per_run
def studies(run: Run) -> pd.Series:
    """Name the study of each line of the data file; the series is empty if there is only one.

    The column is the setting ``analysis.study_column``, or else one that is named like STUDY. It
    need not be in ``$INPUT``.
    """
    given, names = run.settings.analysis.study_column, list(column_positions(run.dataset))
    # Of STUDYN and STUDY, the shorter name is the one with the studies' names.
    name = given or study_item(
        sorted(names, key=lambda n: (not run.settings.column(n).categories, len(n)))
    )
    found = named_column(run, name, setting="analysis.study_column") if name else pd.Series()
    if found.nunique() < 2 or (not given and found.nunique() > _MOST_INFERRED):
        return pd.Series(dtype="category")
    found = found.replace("", None).groupby(run.dataset.rows["subject"]).ffill().fillna(UNKNOWN)
    return found.astype(pd.CategoricalDtype(found.unique()))


def study_samples(run: Run, endpoint: Endpoint) -> pd.DataFrame:
    """Count an endpoint's subjects and samples in each `study`, and then in all together.

    `doses` holds the distinct dose amounts. The other columns are those of `sample_counts`, with
    the number of samples before (`predose`) and after (`postdose`) the first dose.
    """
    frame, study = samples(run.dataset, endpoint).frame, studies(run)
    records = run.dataset.records
    doses = records[is_dose(records)].set_index("line").get("AMT", pd.Series(dtype=float))
    parts = [
        (name, part, doses[study.reindex(doses.index) == name])
        for name, part in (frame.groupby(study, observed=True) if len(study) else ())
    ]
    return pd.DataFrame(
        {"study": name, "doses": sorted(amounts[amounts > 0].unique().tolist())}
        | sample_counts(part)
        | {
            "predose": (part["predose"] & (part["blq"] | part["analysed"])).sum(),
            "postdose": (~part["predose"] & (part["blq"] | part["analysed"])).sum(),
        }
        for name, part, amounts in [*parts, (ALL, frame, doses)]
    )


def subject_studies(run: Run) -> pd.Series:
    """Name the study of each subject's first record; all are missing if there is only one."""
    first_line = run.dataset.records.groupby("subject")["line"].first()
    return studies(run).reindex(first_line).set_axis(first_line.index)


def study_covariates(run: Run) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Summarise the continuous and the categorical baseline covariates by `study`, and overall.

    The columns are those of `describe_continuous` and `count_categories`, and `subjects`. A subject
    counts under the study of their first record.
    """
    found = covariates(run)
    subjects = found.continuous.index
    own = subject_studies(run)[subjects]
    members = {name: part.index for name, part in own.groupby(own, observed=True)}
    members[ALL] = subjects
    continuous, categorical = (
        pd.concat(
            [
                summarise(values.loc[index]).assign(study=name, subjects=len(index))
                for name, index in members.items()
            ],
            ignore_index=True,
        )
        if len(values.columns)
        else pd.DataFrame()
        for summarise, values in (
            (describe_continuous, found.continuous),
            (count_categories, found.categorical),
        )
    )
    return continuous, categorical
