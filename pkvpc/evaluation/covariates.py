"""Which data items are covariates, and each subject's baseline values."""

import re
from dataclasses import dataclass

import pandas as pd

from pkvpc.errors import PkvpcError, attempt
from pkvpc.evaluation.groups import known_columns, levels
from pkvpc.nonmem import psn_frem
from pkvpc.nonmem.inputs import RESERVED
from pkvpc.run import frem
from pkvpc.run.run import Run

MAX_COVARIATES = 20
MAX_LEVELS = 8
_BOOKKEEPING = re.compile(
    r"C|NUM|ROW\w*|REC\w*|LINE|SEQ|REP|\w*SUBJ\w*|[ONSU]?ID\d?|PAT\w*|DVID|FLAG\d?|TYPE|OCC\w*"
    r"|B[LQO]{2,4}\w*|[LU]?LOQ|CENS|\w*TIME\w*|LDOS|TA[FL]?D\w*|DAY|\w*DV|\w*PRED"
)
# Items that count as covariates even where they change with time and the model does not use them.
USUAL = re.compile(r"B?(WT|WGT|BW|WEIGHT|AGE|BMI|BSA|FFM|LBW|CRCL|CLCR|E?GFR|S?CR|ALB|ALT|AST)")


@dataclass(frozen=True, eq=False)
class Covariates:
    """Baseline values by `subject`, under each covariate's label. The model's own come first.

    `items` are their names in the data, and `left_out` those beyond the number shown unasked.
    """

    continuous: pd.DataFrame
    categorical: pd.DataFrame
    items: tuple[str, ...]
    in_model: tuple[str, ...]
    time_varying: tuple[str, ...]
    left_out: tuple[str, ...]


def covariates(run: Run) -> Covariates:
    """The run's covariates: those in the settings, or what describes a subject in the data."""
    records, settings = run.records, run.settings
    model = attempt(lambda: run.model)
    used = () if isinstance(model, PkvpcError) else model.covariates
    fitted = frem.covariate_values(records, run.control.text)
    used = (*used, *fitted)
    if settings.covariates is None:
        items = (n for n in run.data_items if n in records and n not in (*RESERVED, psn_frem.ITEM))
        candidates = list(dict.fromkeys([*items, *fitted]))
    else:
        candidates = list(dict.fromkeys(name.upper() for name in settings.covariates))
        known_columns(run, tuple(n for n in candidates if n not in fitted), setting="covariates")
    values = pd.DataFrame(
        {name: fitted[name] if name in fitted else given_values(run, name) for name in candidates},
        index=records.index,
    )
    subjects = values.groupby(records["subject"])
    baseline, varying = subjects.first(), (subjects.nunique() > 1).mean()
    if settings.covariates is None:
        found = [n for n in candidates if _describes(baseline[n], varying[n], used=n in used)]
        found.sort(key=lambda name: name not in used)
        names, left_out = found[:MAX_COVARIATES], found[MAX_COVARIATES:]
    else:
        names, left_out = candidates, []
    labels = _labels(run, names)
    categorical = {
        labels[name]: levels(baseline[name], settings.column(name))
        for name in names
        if settings.column(name).categories or is_coded(baseline[name])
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


def describe_continuous(values: pd.DataFrame) -> pd.DataFrame:
    """A row per `covariate`: `n`, `missing`, `mean`, `sd`, `median`, `min` and `max`."""
    table = values.agg(["count", "mean", "std", "median", "min", "max"]).T
    table = table.rename(columns={"count": "n", "std": "sd"})
    table.insert(1, "missing", len(values) - table["n"])
    return table.rename_axis("covariate").reset_index()


def count_categories(values: pd.DataFrame) -> pd.DataFrame:
    """A row per `covariate` and `level`: `n` subjects, and their `percent` of all."""
    rows = [
        (name, level, n, 100 * n / len(values))
        for name in values
        for level, n in values[name].value_counts(sort=False).items()
    ]
    return pd.DataFrame(rows, columns=["covariate", "level", "n", "percent"])


def _labels(run: Run, names: list[str]) -> dict[str, str]:
    labels = {name: run.settings.column_label(name) for name in names}
    taken = list(labels.values())
    return {n: label if taken.count(label) == 1 else f"{label}, {n}" for n, label in labels.items()}


def given_values(run: Run, name: str) -> pd.Series:
    """An item's values, with NaN for missing-value codes and for nulls that are not a code."""
    column = run.settings.column(name)
    values = run.records[name]
    values = values.mask(values.isin(column.missing_codes))
    dataset = attempt(lambda: run.dataset)
    if isinstance(dataset, PkvpcError) or name not in dataset.absent:
        return values
    given = values.mask(dataset.absent[name])
    # A flag is often written as 1 or null.
    return values if set(given.dropna()) == {1} else given


def _describes(baseline: pd.Series, share_varying: float, *, used: bool) -> bool:
    """Whether an item looks like a property of subjects that differs between them."""
    name, known = str(baseline.name), baseline.dropna()
    is_identifier = known.is_unique and known.is_monotonic_increasing and (known % 1 == 0).all()
    steady = share_varying <= 0.2
    if known.nunique() < 2 or _BOOKKEEPING.fullmatch(name):
        return known.nunique() > 1 and used and steady
    return used or bool(USUAL.fullmatch(name)) or (steady and not is_identifier)


def is_coded(baseline: pd.Series) -> bool:
    """Whether the values of subjects look like the codes of a few categories."""
    known = baseline.dropna()
    few = known.nunique() <= min(MAX_LEVELS, max(2, len(known) / 3))
    return bool(few and (known % 1 == 0).all())
