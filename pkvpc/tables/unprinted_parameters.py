"""Choose the rows of the parameter table that a note replaces, and write that note."""

from collections import Counter

import pandas as pd

from pkvpc.formatting import first_few, listed, sentences, with_unit
from pkvpc.model.parameter import unlabelled
from pkvpc.model.thetas import NOT_USED

_FEWEST_IDLE = 3  # fewer rows take less room than a note on them
_LARGEST_BLOCK = 6  # random effects, whose 15 covariances are still printed
_MOST_NAMED, _STRONGEST = 12, 5


def is_idle(table: pd.DataFrame) -> pd.Series:
    """Mark the parameters that say nothing: those unused, and unit variances of a THETA."""
    is_sized = table["panel"].isin(table.loc[table["kind"] == "THETA", "panel"])
    is_sized &= ~table["has_constant_sd"]
    return (table["note"] == NOT_USED) | ((table["scale"] == "scaled") & is_sized)


def is_printed(table: pd.DataFrame) -> pd.Series:
    """Mark the rows to print: not the unused, many idle ones, or a large block's covariances."""
    idle = is_idle(table)
    is_left_out = (table["note"] == NOT_USED) | (idle & (idle.sum() >= _FEWEST_IDLE))
    return ~is_left_out & ~_in_large_block(table)


def unprinted_note(table: pd.DataFrame, name: str) -> str:
    """Say which rows of the table called `name` are not printed, by their ``title``."""
    rows = table[~is_printed(table)]
    unused, units = rows[rows["note"] == NOT_USED], rows[rows["scale"] == "scaled"]
    scaled = (
        with_unit(title, f"shrinkage {shrinkage:.1f}%" if pd.notna(shrinkage) else None)
        for title, shrinkage in zip(units["title"], units["shrinkage"], strict=True)
    )
    return sentences(
        f"Variances fixed to 1, whose size the THETAs give, are not shown: {listed(scaled)}."
        if len(units)
        else "",
        "Parameters that the predictions do not use are not shown: "
        f"{first_few(unused['title'], _MOST_NAMED)}."
        if len(unused)
        else "",
        _covariances_note(rows[rows["scale"] == "covariance"], name),
    )


def _covariances_note(rows: pd.DataFrame, name: str) -> str:
    if rows.empty:
        return ""
    # In a FREM, the correlations among the covariates only describe the data.
    r = rows.loc[~rows["of_covariate"], "r"]
    strongest = rows.loc[r.abs().dropna().nlargest(_STRONGEST).index]
    which = "those that involve a parameter" if rows["of_covariate"].any() else "these correlations"
    titles = strongest["signed_pair"].mask(strongest["signed_pair"] == "", strongest["title"])
    named = [f"{title} ({r:.3f})" for title, r in zip(titles, strongest["r"], strict=True)]
    return sentences(
        f"The {len(rows)} covariances among more than {_LARGEST_BLOCK} random effects are not "
        f"shown; the file {name}.csv has them, with their correlations.",
        f"The strongest of {which} are {listed(named)}." if named else "",
    )


def _in_large_block(table: pd.DataFrame) -> pd.Series:
    """Mark the covariances of random effects that have too many of them for a row each."""
    covariances = map(unlabelled, table.index[table["scale"] == "covariance"])
    pairs = {each.name: [(each.kind, n) for n in each.index] for each in covariances}
    partners = Counter(effect for pair in pairs.values() for effect in pair)
    large = [
        name for name, pair in pairs.items() if min(partners[e] for e in pair) >= _LARGEST_BLOCK
    ]
    return pd.Series(table.index.isin(large), index=table.index)
