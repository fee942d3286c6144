"""The reference subject of a forest plot, and the subjects who differ from it in one covariate."""

from dataclasses import dataclass

import pandas as pd

from pkvpc.formatting import in_sentence, ordinal, plain, rounded
from pkvpc.run.roles.columns import baseline, column_entry, filled_values, is_categorical
from pkvpc.run.run import Run
from pkvpc.simulation.exposure.items import short_name
from pkvpc.simulation.exposure.setup import ExposureSetup
from pkvpc.simulation.label_words import category_phrase

MAX_CATEGORIES = 12
_FEWEST_EXPECTED = 3  # two flags exclude each other only if chance would give this many both


@dataclass(frozen=True, eq=False)
class ForestSubjects:
    """The hypothetical subjects that a forest plot compares.

    Attributes
    ----------
    subjects
        The covariate values: first of the reference subject, and then for each of `rows`.
    rows
        One row per line of the plot, with the `item` that differs, its `value`, a `label`, and
        `unseen`, which is true if no subject in the study has that combination of categories.
    left_out
        The covariates that have more categories than are plotted.
    """

    subjects: pd.DataFrame
    rows: pd.DataFrame
    left_out: tuple[str, ...]


def forest_subjects(setup: ExposureSetup, among: pd.Index) -> ForestSubjects:
    """Choose the reference subject, and the covariate values to compare with it.

    By default the reference has each covariate's baseline median or commonest category. Categories
    come from the subjects `among`, and percentiles from all subjects.
    """
    run, options = setup.run, setup.options
    records = run.records[run.records["subject"].isin(among)]
    reference, rows, left_out = {}, [], []
    categorical = [name for name in setup.items.covariates if is_categorical(run, name)]
    for name in setup.items.covariates:
        first = baseline(run, name).dropna()
        if first.empty:
            usual, values = records[name].iloc[0], {}
        elif name in categorical:
            known = filled_values(run, name)[records.index]
            counts = known.groupby(records["subject"]).unique().explode().value_counts()
            counts = counts.sort_index().sort_values(ascending=False, kind="stable")
            usual = next(iter(first[first.index.isin(among)].mode()), first.mode()[0])
            values = dict.fromkeys(sorted(counts.index[:MAX_CATEGORIES]), "")
            if len(counts) > MAX_CATEGORIES and name not in options.values:
                left_out.append(name)
        else:
            usual = _percentile(first, 50)
            values = {_percentile(first, p): ordinal(p) for p in options.percentiles}
        reference[name] = usual = float(options.reference.get(name, usual))
        values = dict.fromkeys(options.values[name], "") if name in options.values else values
        for value, rank in values.items():
            if value != usual:
                label = in_words(run, name, value, short=True)
                rows.append((name, float(value), f"{label} ({rank})" if rank else label))
    table = pd.DataFrame(rows, columns=["item", "value", "label"])
    coded = pd.DataFrame({n: filled_values(run, n) for n in categorical}, index=records.index)
    changes = [_with_dummies(run, coded, reference, name, value) for name, value, _ in rows]
    subjects = pd.DataFrame([reference, *(reference | each for each in changes)])
    table["label"] = [
        ", ".join([label, *(in_words(run, n, x, short=True) for n, x in each.items() if n != name)])
        for (name, _, label), each in zip(rows, changes, strict=True)
    ]
    table["unseen"] = [
        name in categorical and _is_unseen(coded.fillna(records), subjects.iloc[number], name)
        for number, name in enumerate(table["item"], start=1)
    ]
    return ForestSubjects(subjects, table, tuple(left_out))


def in_words(run: Run, name: str, value: float, *, short: bool = False) -> str:
    """Describe a covariate value, as in ``Weight 70 kg`` or ``Sex: female``."""
    column, label = column_entry(run, name), short_name(run, name)
    if not short and column.label not in (None, label):
        label = f"{column.label} ({name})"
    if value in column.categories:
        return f"{label}: {column.categories[value]}"
    return f"{label} {plain(float(value))} {column.unit or ''}".strip()


def as_phrase(run: Run, name: str, value: float) -> str:
    """Word a covariate value within a sentence, as in "weight 70 kg" or "female sex"."""
    words = in_sentence(in_words(run, name, value))
    category = column_entry(run, name).categories.get(value)
    return category_phrase(words.removesuffix(f": {category}"), [category]) if category else words


def _with_dummies(
    run: Run, coded: pd.DataFrame, reference: dict[str, float], name: str, value: float
) -> dict[str, float]:
    """Return the change to one covariate, and clear any dummy variable that it excludes."""
    changes = {name: value}
    if name not in coded or value != 1:
        return changes
    flags = coded.groupby(run.records["subject"]).first().dropna()
    flags = flags.loc[:, flags.isin([0, 1]).all()]
    if name not in flags:
        return changes
    for other in flags.columns.drop(name):
        by_chance = flags[name].sum() * flags[other].mean()
        is_excluded = by_chance >= _FEWEST_EXPECTED and not (flags[name] * flags[other]).any()
        if reference[other] == 1 and is_excluded:
            changes[other] = 0.0
    return changes


def _percentile(values: pd.Series, percent: float) -> float:
    """Return a percentile, rounded so that the value in the label is the one that is used."""
    found = values.quantile(percent / 100)
    return round(found) if (values % 1 == 0).all() else rounded(found)


def _is_unseen(records: pd.DataFrame, subject: pd.Series, name: str) -> bool:
    """Tell whether the subject's category of `name` never occurs with one of its other ones."""
    alike = records[records[name] == subject[name]]
    return not (alike == subject[records.columns]).any().all()
