"""Read the user's table of responses, with a row per subject, and interpret its columns."""

import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias

import pandas as pd

from pkvpc.errors import InputError, SettingsError, suggest
from pkvpc.formatting import first_few, plain
from pkvpc.nonmem.tables import TableSource, finite_numbers, read_rows
from pkvpc.nonmem.tables.cells import Notation
from pkvpc.nonmem.tables.frames import without_excluded
from pkvpc.settings.response import ResponseOptions
from pkvpc.settings.schema import Settings

Kind: TypeAlias = Literal["binary", "continuous", "time to event"]
MAX_SUBJECTS, MAX_CATEGORIES, MAX_BYTES = 100_000, 12, 100_000_000
_YES_NO = {"YES": 1.0, "Y": 1.0, "TRUE": 1.0, "T": 1.0, "NO": 0.0, "N": 0.0, "FALSE": 0.0, "F": 0.0}
_CENSORING = re.compile(r"CNSR|CENS\w*")


@dataclass(frozen=True, eq=False)
class Responses:
    """The table of responses.

    Attributes
    ----------
    rows
        Its cells as numbers, text or NaN, under upper-case names and indexed by line.
    file
        None for a data frame, whose rows are numbered as the lines of a file with a header.
    """

    rows: pd.DataFrame
    file: Path | None
    options: ResponseOptions
    settings: Settings

    @property
    def source(self) -> TableSource:
        return TableSource(self.file or Path("the data frame"))

    @property
    def ids(self) -> pd.Series:
        return self.rows[self.options.id.upper()]

    def has(self, name: str) -> bool:
        return name.upper() in self.rows

    def column(self, name: str, *, option: str) -> pd.Series:
        """Return the column that an `option` names, with its codes for missing values as NaN."""
        if not self.has(name):
            raise SettingsError(
                f"`{option}` names {name}, which is no column of the responses.",
                remedy=suggest(name, filter(None, self.rows.columns)),
                file=self.file,
            )
        cells = self.rows[name.upper()]
        return cells.mask(cells.isin(self.settings.column(name).missing_codes))

    def numbers(self, name: str, *, option: str, signed: bool = False) -> pd.Series:
        """Return a column that holds only numbers, none of them negative unless it is `signed`."""
        values = finite_numbers(self.column(name, option=option), self.source)
        if not signed and len(negative := values.index[values < 0]):
            cause, remedy = f"{name.upper()} is negative.", "Leave it empty if it is not known."
            raise self.source.error(cause, remedy=remedy, line=int(negative[0]))
        return values

    def outcome(self) -> tuple[Kind, pd.Series]:
        """Return the kind of the response, and its values, with 1 for an event and 0 for none."""
        options, name = self.options, self.options.response.upper()
        cells = self.column(name, option="response").map(as_code)
        kind: Kind = "time to event" if options.time else "binary"
        seen = list(cells.dropna().unique())
        if not seen:
            raise self.source.error(f"{name} has no values.", remedy="Check `response`.")
        if options.event:
            events = [as_code(cell_value(each)) for each in options.event]
            if not set(events) & set(seen):
                raise SettingsError(
                    f"`event` is {first_few(options.event)}, which {name} never is.",
                    remedy=f"Choose from {first_few(map(plain, seen))}.",
                    file=self.file,
                )
            return kind, cells.isin(events).astype(float).where(cells.notna())
        if set(seen) <= {0, 1} and not (options.time and _CENSORING.fullmatch(name)):
            return kind, cells.astype(float)
        is_text = self.column(name, option="response").map(lambda cell: isinstance(cell, str))
        are_words = is_text.sum() > cells.count() / 2 and len(seen) <= MAX_CATEGORIES
        if options.time or len(seen) <= 2 or are_words:
            odd = cells.index[cells.notna() & ~cells.isin([0, 1])]
            raise self.source.error(
                f"{name} holds {first_few(sorted(map(plain, seen)))}, and it is not certain "
                "which of them is the event.",
                remedy="Name it with `event`, or write 1 for the event and 0 for none. Leave a "
                "value empty if it is not known.",
                line=int(odd[0]) if len(odd) else None,
            )
        return "continuous", self.numbers(name, option="response", signed=True)


def read_responses(
    given: pd.DataFrame | Path | str, options: ResponseOptions, settings: Settings
) -> Responses:
    """Read a file or a data frame of responses, and check that each subject has one row."""
    key = options.id.upper()
    if isinstance(given, pd.DataFrame):
        found = Responses(_from_frame(given, key), None, options, settings)
    else:
        source = TableSource(Path(given), keys=(key, options.response.upper()))
        source.require_small(MAX_BYTES)
        rows = read_rows(source, enough=MAX_SUBJECTS + 1)
        found = Responses(without_excluded(rows), Path(given), options, settings)
    if len(found.rows) > MAX_SUBJECTS:
        cause = f"There are over {MAX_SUBJECTS:,} rows, the most that pkvpc analyses."
        raise found.source.error(cause, remedy="Give one row for each subject.")
    found.column(key, option="id")
    if len(unnamed := found.rows.index[found.ids.isna()]):
        remedy = "Give each row its subject's ID, and remove any row of totals."
        raise found.source.error(f"This row has no {key}.", remedy=remedy, line=int(unnamed[0]))
    if len(repeated := found.ids[found.ids.map(as_key).duplicated()]):
        raise found.source.error(
            f"There is a second row for ID {plain(repeated.iloc[0])}.",
            remedy="Give one row for each subject, such as that of the first event or last visit.",
            line=int(repeated.index[0]),
        )
    return found


def _from_frame(frame: pd.DataFrame, key: str) -> pd.DataFrame:
    """Interpret a data frame's names and cells as those of a file are."""
    frame = frame.rename(columns=lambda name: str(name).strip().upper())
    if key not in frame and str(frame.index.name).upper() == key:
        frame = frame.rename_axis(key).reset_index()
    if len(twice := frame.columns[frame.columns.duplicated()]):
        raise InputError(f"Two columns are named {twice[0]}.", remedy="Rename one of them.")
    frame = frame.set_axis(range(2, len(frame) + 2)).dropna(how="all")
    return pd.DataFrame(
        {
            name: cells.astype(float) if cells.dtype.kind in "biuf" else Notation().column(cells)
            for name, cells in frame.items()
        }
    )


def cell_value(text: str) -> float | str:
    """Read text as a cell of a file would be, so that ``1``, ``1.0`` and ``001`` are equal."""
    return Notation().value(text)


def as_key(cell: float | str) -> float | str:
    """Return a cell in the form in which two are compared: text in capitals, with no full stop."""
    if not isinstance(cell, str):
        return cell
    return unicodedata.normalize("NFKC", cell).upper().removesuffix(".")


def as_code(cell: float | str) -> float | str:
    """Return `as_key`, with 1 and 0 for the words for yes and no.

    >>> [as_code(cell) for cell in ("Yes", "n", "mild", 2.0)]
    [1.0, 0.0, 'MILD', 2.0]
    """
    return _YES_NO.get(key, key) if isinstance(key := as_key(cell), str) else key
