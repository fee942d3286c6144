"""The terms of an exposure-response model: the exposure, and covariates as numbers or contrasts."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pkvpc.errors import DataError
from pkvpc.formatting import in_sentence, plain, rounded
from pkvpc.response.responses import MAX_CATEGORIES, Responses, as_key
from pkvpc.run.roles.columns import is_categorical
from pkvpc.run.run import Run
from pkvpc.stats.bins import Floats


@dataclass(frozen=True, eq=False)
class ModelTerms:
    """A model's terms.

    Attributes
    ----------
    terms
        A column for each, starting with `exposure`, and a row for each subject.
    labels
        Each covariate term in words.
    reference, reference_words
        The covariate terms of the subject for whom the curve is drawn, and a phrase for each
        covariate: its median, or its commonest category.
    """

    terms: pd.DataFrame
    labels: dict[str, str]
    reference: Floats
    reference_words: tuple[str, ...]

    def check(self) -> None:
        """Raise if a term is constant, or is determined by those before it."""
        values = self.terms.to_numpy()
        scaled = (values - values.mean(axis=0)) / np.maximum(np.abs(values).max(axis=0), 1e-300)
        for n, name in enumerate(self.terms, start=1):
            if np.linalg.matrix_rank(scaled[:, :n], tol=1e-7) < n:
                cause = "did not vary" if n == 1 else "was determined by the other terms"
                raise DataError(
                    f"The model was not estimated: {name} {cause}.",
                    remedy="Choose another `exposure`." if n == 1 else "Leave out that covariate.",
                )


def design(
    run: Run, responses: Responses, exposure: pd.Series, covariates: pd.DataFrame
) -> ModelTerms:
    """Code the covariates. A category is contrasted with the first, in the order of the codes."""
    terms, labels, reference, words = {"exposure": exposure}, {}, [], []
    for name, cells in covariates.items():
        entry = run.settings.column(name)
        label = entry.label or name
        if cells.map(as_key).nunique() < 2:
            cause = f"The covariate {name} has one value in all the analysed subjects."
            raise DataError(cause, remedy="Leave it out.", file=responses.file)
        if not _is_categorical(run, responses, name, cells):
            terms[name] = cells.astype(float)
            labels[name] = f"{label}, per {entry.unit or 'unit'}"
            reference.append(median := float(cells.median()))
            words.append(
                f"{in_sentence(label)} {plain(rounded(median))} {entry.unit or ''}".strip()
            )
            continue
        keys = cells.map(as_key)
        names = {
            key: plain(each.mode()[0])
            for key, each in cells.astype(object).groupby(keys, sort=False)
        }
        names |= {code: text for code, text in entry.categories.items() if code in names}
        first, *others = sorted(names, key=lambda key: (isinstance(key, str), key))
        commonest = keys.value_counts().idxmax()
        for key in others:
            term = name if [first, *others] == [0, 1] else f"{name}={names[key]}"
            terms[term] = (keys == key).astype(float)
            labels[term] = f"{label}: {names[key]} versus {names[first]}"
            reference.append(float(key == commonest))
        words.append(f"{in_sentence(label)}: {in_sentence(names[commonest])}")
    return ModelTerms(pd.DataFrame(terms), labels, np.array(reference), tuple(words))


def _is_categorical(run: Run, responses: Responses, name: str, cells: pd.Series) -> bool:
    """Tell whether a covariate is categorical. Raise for stray text among measurements."""
    is_text = cells.map(lambda cell: isinstance(cell, str))
    if not is_text.any():
        found = is_categorical(run, name, cells.astype(float))
    elif not (found := is_text.mean() > 0.5 or cells.nunique() <= MAX_CATEGORIES):
        responses.numbers(name, option="covariates", signed=True)  # raises, with the line
    if found and (n := cells.map(as_key).nunique()) > MAX_CATEGORIES:
        raise DataError(
            f"The covariate {name} has {n} categories, and at most {MAX_CATEGORIES} are fitted.",
            remedy="Merge some of them.",
            file=responses.file,
        )
    return bool(found)
