"""Make a data file into a data set for submission: whole, typed, labelled and flagged."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from pkvpc.formatting import counted, first_few, listed, plain, were, with_unit
from pkvpc.jobs.spreadsheet import csv_bytes
from pkvpc.nonmem.dataset import Dataset
from pkvpc.nonmem.inputs import Item
from pkvpc.run.run import Run
from pkvpc.run.samples import is_sample
from pkvpc.settings.schema import Settings
from pkvpc.settings.specification import read_specification
from pkvpc.submission import records, transport
from pkvpc.submission.variables import Meaning, meaning, role, with_scale_of_model

ADDED = "Added for the package"
_MOST_LISTED = 12  # distinct texts of a variable


@dataclass(frozen=True)
class Reading:
    """One problem of a run, and the data file as it reads it."""

    run: Run
    dataset: Dataset


@dataclass(frozen=True, eq=False)
class Variable:
    """A column under its `name` in the data file, with its `values` by line."""

    name: str
    values: pd.Series
    meaning: Meaning
    role: str


@dataclass(frozen=True, eq=False)
class DataSet:
    """A data set as it is submitted.

    Attributes
    ----------
    table
        Its values, under names and with texts that a transport file holds.
    variables
        For each variable, its entry in the define file.
    mapped
        Each name, label and value that had to be changed: the variable, what it is, old and new.
    notes
        Sentences on its records.
    """

    name: str
    label: str
    table: pd.DataFrame
    variables: list[dict[str, str]]
    mapped: list[tuple[str, str, str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def unlabelled(self) -> list[str]:
        """The variables that have no label, by the names under which the settings can give one."""
        return [each["key"] for each in self.variables if not each["label"]]

    def csv(self) -> bytes:
        """The CSV file. Whole numbers are written without a decimal point."""
        table = self.table.copy()
        for name in table.select_dtypes("number"):
            texts = {n: repr(n).removesuffix(".0") for n in table[name].dropna().unique().tolist()}
            table[name] = table[name].map(texts).astype(object)
        return csv_bytes(table)

    def write_transport(self, path: Path) -> None:
        """Write the transport file."""
        labels = [transport.short_label(each["label"], each["unit"]) for each in self.variables]
        label = transport.short_label(self.label)
        transport.write_transport(self.table, path, label=label, labels=labels)


def nonmem_data_set(name: str, file: Path, readings: Sequence[Reading], *, shown: Path) -> DataSet:
    """Make the data set of a NONMEM data file. The last of the `readings` has the first say.

    `shown` is the file to name in a message.
    """
    found = records.nonmem_cells(file, [each.dataset for each in readings])
    ordered = readings[::-1]
    settings = [with_scale_of_model(each.run.settings, each.run) for each in ordered]
    specified = read_specification(settings[0].specification).variables
    variables: list[Variable] = []
    for at, cells in found.cells.items():
        items = [_item(each.dataset, at) for each in ordered]
        heading = "".join(found.header[at : at + 1])
        if not (heading or any(items) or cells.any()):
            continue  # a comma at the end of each line
        own = heading or next(
            (item.printed for item in items if item and item.name), f"COL{at + 1}"
        )
        meanings = [
            meaning(_names(own, at, each.dataset), given, specified, item=item)
            for each, item, given in zip(ordered, items, settings, strict=True)
        ]
        uses = [(each.run, item) for each, item in zip(ordered, items, strict=True)][::-1]
        described = next((each for each in meanings if each.label), meanings[0])
        by_nonmem = any(records.is_read_as_number(at, cells, each.dataset) for each in readings)
        variables += _typed(Variable(own, cells, described, role(uses, name=own)), by_nonmem)
    flags, notes = _flags(found.cells.index, readings)
    if found.comments:
        notes.append(
            f"The file that NONMEM read also has {counted(found.comments, 'line')} of comments."
        )
    runs = dict.fromkeys(each.run.title for each in readings)
    label = f"NONMEM data of {first_few(runs, 3)}"
    return _fitted(name, label, [*variables, *flags], notes, file=shown)


def table_data_set(
    name: str, file: Path, *, label: str, keys: Sequence[str], settings: Settings, shown: Path
) -> DataSet:
    """Make the data set of a further table, such as responses, whose header has one of `keys`."""
    found = records.table_cells(file, keys)
    specified = read_specification(settings.specification).variables
    variables: list[Variable] = []
    for at, cells in found.cells.items():
        if (heading := "".join(found.header[at : at + 1])) or cells.any():
            own = heading or f"COL{at + 1}"
            described = meaning([own], settings, specified, item=Item(own) if own == "ID" else None)
            variables += _typed(Variable(own, cells, described, "Read by pkvpc"), False)
    return _fitted(name, label, variables, [], file=shown)


def _item(dataset: Dataset, at: int) -> Item | None:
    return dataset.spec.items[at] if at < len(dataset.spec.items) else None


def _names(own: str, at: int, dataset: Dataset) -> list[str]:
    """The names under which the settings may describe a column whose heading is `own`.

    The settings speak of ``$INPUT``, so a heading does not count if that has it for another column.
    Its position, as in COL7, always does.
    """
    item = _item(dataset, at)
    others = {name for each in dataset.spec.items if each is not item for name in each.names}
    heading = [own] if own.upper() not in others else []
    return [*(item.names[::-1] if item else ()), *heading, f"COL{at + 1}"]


def _typed(variable: Variable, by_nonmem: bool) -> Iterator[Variable]:
    """Make a column of texts numeric if it can be. Stray texts among NONMEM's numbers are kept."""
    numbers, texts = records.as_numbers(variable.values, by_nonmem=by_nonmem)
    has_texts, has_numbers = (texts != "").any(), numbers.notna().any()
    if not by_nonmem and (has_texts or (not has_numbers and variable.values.any())):
        yield variable
        return
    codes = sorted(set(variable.values.unique()) & set(records.NOT_AVAILABLE))
    note = f"{listed(codes)} in the data file is a missing value here" if codes else ""
    description = ". ".join(filter(None, [variable.meaning.description, note]))
    yield replace(
        variable, values=numbers, meaning=replace(variable.meaning, description=description)
    )
    if has_texts:
        label = f"{variable.name} where it is not a number"
        yield Variable(f"{variable.name}_C", texts, Meaning(label), ADDED)


def _flags(lines: pd.Index, readings: Sequence[Reading]) -> tuple[list[Variable], list[str]]:
    """Flag the records that were left out, for each different selection that the runs make."""
    selections: list[tuple[pd.Series, list[str]]] = []
    for each in readings[::-1]:
        reasons = _reasons(lines, each.dataset)
        if not (same := [runs for other, runs in selections if other.equals(reasons)]):
            selections.append((reasons, [each.run.title]))
        elif each.run.title not in same[0]:
            same[0].insert(0, each.run.title)
    flags, notes = [], []
    for number, (reasons, runs) in enumerate(selections, start=1):
        mark = str(number) if selections[1:] else ""
        scope = f"In {listed(runs)}" if mark else ""
        excluded = (reasons != "").astype(float)
        flag = Meaning("Excluded from the analysis", "", scope, {"0": "No", "1": "Yes"})
        flags += [
            Variable(f"EXCLFL{mark}", excluded, flag, ADDED),
            Variable(f"EXCLRS{mark}", reasons, Meaning("Reason for exclusion", "", scope), ADDED),
        ]
        counts = reasons[reasons != ""].value_counts()
        why = "; ".join(f"{n:,} by {reason}" for reason, n in counts.items())
        notes.append(
            f"In {listed(runs)}, {counted(int(excluded.sum()), 'record')} of {len(lines):,} "
            f"{were(int(excluded.sum()))} excluded{f' ({why})' if why else ''}."
        )
    return flags, notes


def _reasons(lines: pd.Index, dataset: Dataset) -> pd.Series:
    """For each line, the filter of ``$DATA`` that removed it, MDV=1 for a sample, or else ""."""
    rows, spec = dataset.rows, dataset.spec
    reasons = rows["rule"].map(dict(enumerate(dataset.rules)) | {-1: ""}).astype(object)
    reasons = reasons.mask(
        (rows["rule"] < 0) & is_sample(dataset, rows) & (rows["MDV"] != 0), "MDV=1"
    )
    unread = pd.Series(f"IGNORE={spec.comment}", lines, dtype=object)
    if spec.limit is not None or spec.first_of is not None:
        unread[lines > rows.index[-1]] = "RECORDS in $DATA"
    return reasons.reindex(lines).fillna(unread)


def _fitted(
    name: str, label: str, variables: Sequence[Variable], notes: list[str], *, file: Path
) -> DataSet:
    """Fit the variables' names, labels and values to a transport file, and note each change."""
    columns, entries, mapped = {}, [], []
    names = transport.variable_names([each.name for each in variables])
    for new, each in zip(names, variables, strict=True):
        values, said = each.values, each.meaning
        if new != each.name.upper():
            mapped.append((new, "Name", each.name, new))
        short = transport.short_label(said.label, said.unit)
        if said.label and short not in (said.label, with_unit(said.label, said.unit)):
            mapped.append((new, "Label", with_unit(said.label, said.unit), short))
        if is_numeric := values.dtype.kind == "f":
            transport.require_in_range(values, name=each.name, file=file)
        else:
            texts = transport.text_map(values.unique(), name=each.name, file=file)
            mapped += [(new, "Value", *pair) for pair in texts.items()]
            values = values.map(texts).fillna(values) if texts else values
        columns[new] = values
        entries.append(
            {
                "name": new,
                "key": said.key,
                "label": said.label,
                "description": "" if said.description == said.label else said.description,
                "unit": said.unit,
                "type": "Num" if is_numeric else f"Char {max(values.str.len().max(), 1)}",
                "codes": _codes(each.values, said, lists_texts=each.role != ADDED),
                "role": each.role,
            }
        )
    return DataSet(
        name, label, pd.DataFrame(columns).reset_index(drop=True), entries, mapped, notes
    )


def _codes(values: pd.Series, said: Meaning, *, lists_texts: bool) -> str:
    """Word a variable's codes, and name the values in the data that none of them explains."""
    is_numeric = values.dtype.kind == "f"
    present = [plain(each) for each in sorted(values.dropna().unique().tolist()) if each != ""]
    known = set(present)
    codes: Mapping[str, str] = {
        **said.codes,
        **{c: text for c, text in said.usual_codes.items() if c in known and c not in said.codes},
    }
    words = [f"{code} = {text}" for code, text in codes.items()]
    others = [each for each in present if each not in codes]
    if others and said.codes:
        words.append(f"not decoded: {first_few(others)}")
    elif lists_texts and not is_numeric and len(others) <= _MOST_LISTED:
        words += others if sum(map(len, others)) <= transport.MAX_TEXT else []
    return "; ".join(words)
