"""Which data items are covariates, and each subject's baseline values."""

from dataclasses import dataclass
from functools import partial

import pandas as pd

from pkvpc.evaluation.groups import known_columns, levels
from pkvpc.run import frem
from pkvpc.run.memo import once_per_run
from pkvpc.run.roles.columns import column_entry, column_roles, filled_values, is_categorical
from pkvpc.run.run import Run

MAX_COVARIATES = 20


@dataclass(frozen=True, eq=False)
class Covariates:
    """The baseline (first) value of each covariate in each subject.

    Attributes
    ----------
    continuous, categorical
        A row per `subject` and a column per covariate, under its label. Unless the settings give
        the order, covariates that the model uses come first.
    items
        The covariates' names in the data set.
    in_model, time_varying
        The labels of those that the model uses, and of those that change within a subject.
    left_out
        The names of any covariates that were found beyond the first `MAX_COVARIATES`.
    """

    continuous: pd.DataFrame
    categorical: pd.DataFrame
    items: tuple[str, ...]
    in_model: tuple[str, ...]
    time_varying: tuple[str, ...]
    left_out: tuple[str, ...]


@once_per_run
def covariates(run: Run) -> Covariates:
    """Collect the subjects' baseline covariates.

    The covariates are those in the setting `covariates`. Without it, they are the columns whose
    inferred role is a covariate and that differ between subjects.
    """
    records, settings, roles = run.records, run.settings, column_roles(run)
    fitted = frem.covariate_values(run)
    used = {*roles.uses, *fitted}
    if settings.covariates is None:
        candidates = list(
            dict.fromkeys([*filter(partial(_describes_subjects, run), roles), *fitted])
        )
    else:
        candidates = list(dict.fromkeys(name.upper() for name in settings.covariates))
        known_columns(run, tuple(n for n in candidates if n not in fitted), setting="covariates")
    values = pd.DataFrame(
        {name: fitted[name] if name in fitted else filled_values(run, name) for name in candidates},
        index=records.index,
    )
    subjects = values.groupby(records["subject"])
    baseline, varying = subjects.first(), (subjects.nunique() > 1).mean()
    if settings.covariates is None:
        found = [name for name in candidates if baseline[name].nunique() > 1]
        found.sort(key=lambda name: name not in used)
        names, left_out = found[:MAX_COVARIATES], found[MAX_COVARIATES:]
    else:
        names, left_out = candidates, []
    labels = _labels(run, names)
    categorical = {
        labels[name]: levels(baseline[name], column_entry(run, name))
        for name in names
        if is_categorical(run, name, baseline[name] if name in fitted else None)
    }
    continuous = {labels[n]: baseline[n] for n in names if labels[n] not in categorical}
    return Covariates(
        continuous=pd.DataFrame(continuous, index=baseline.index),
        categorical=pd.DataFrame(categorical, index=baseline.index),
        items=tuple(names),
        in_model=tuple(labels[name] for name in names if name in used),
        time_varying=tuple(labels[name] for name in names if varying[name] > 0),
        left_out=tuple(left_out),
    )


def list_roles(run: Run) -> pd.DataFrame:
    """Tabulate the role of each column of the data set.

    A row has the `column`, its `role` as written in the settings, the `reason` why it has that
    role, and whether the model's code reads it (`in_model`).
    """
    roles, rows = column_roles(run), []
    for name, role in roles.items():
        scale = "categorical" if role.is_categorical else "continuous"
        word = scale if role.kind == "covariate" else role.kind
        rows.append((name, word, role.reason, name in roles.uses))
    return pd.DataFrame(rows, columns=["column", "role", "reason", "in_model"])


def describe_continuous(values: pd.DataFrame) -> pd.DataFrame:
    """Summarise continuous covariates, given as a row per subject and a column each.

    The result has a row per `covariate`: `n`, `missing`, `mean`, `sd`, `median`, `min` and `max`.
    """
    table = values.agg(["count", "mean", "std", "median", "min", "max"]).T
    table = table.rename(columns={"count": "n", "std": "sd"})
    table.insert(1, "missing", len(values) - table["n"])
    return table.rename_axis("covariate").reset_index()


def count_categories(values: pd.DataFrame) -> pd.DataFrame:
    """Count the subjects (`n` and `percent`) at each `level` of each categorical `covariate`."""
    rows = [
        (name, level, n, 100 * n / len(values))
        for name in values
        for level, n in values[name].value_counts(sort=False).items()
    ]
    return pd.DataFrame(rows, columns=["covariate", "level", "n", "percent"])


def _labels(run: Run, names: list[str]) -> dict[str, str]:
    """Map each column's name to its label, adding the name where two labels are the same."""
    labels = {name: run.settings.column_label(name) for name in names}
    taken = list(labels.values())
    return {n: label if taken.count(label) == 1 else f"{label}, {n}" for n, label in labels.items()}


def _describes_subjects(run: Run, name: str) -> bool:
    """Whether a column is a covariate, or a grouping of subjects with a baseline value."""
    role = column_roles(run)[name]
    if role.id_groups:
        return role.has_baseline
    return role.kind == "covariate"
