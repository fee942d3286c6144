"""Read a column of a data file as text, such as a study's name or a comment on a record."""

import csv

import pandas as pd

from pkvpc.nonmem.dataset import Dataset
from pkvpc.nonmem.dataset.fields import NULLS, data_text

_EMPTY = (*NULLS, "NA")


def column_positions(dataset: Dataset) -> dict[str, int]:
    """Map each name in ``$INPUT`` or in the file's header line to its position in a row.

    The header is the last line above the records that has as many fields as the first of them.
    """
    if dataset.texts is not None:
        return {name: at for at, name in enumerate(dataset.texts)}
    first = dataset.rows.index[0]
    *above, record = data_text(dataset.file).split("\n", first)[:first]
    lines = (text_fields(line.lstrip("#@ ").upper()) for line in reversed(above))
    header = next((names for names in lines if len(names) == len(text_fields(record))), [])
    items = {name: at for at, item in enumerate(dataset.spec.items) for name in item.names}
    positions = {name: at for at, name in enumerate(header)} | items
    return {name: at for name, at in positions.items() if name}


def text_column(dataset: Dataset, position: int) -> pd.Series:
    """Return the text at `position` in each of `dataset.rows`; it is empty for a null field.

    Unlike NM-TRAN, this keeps the blanks within a comma- or tab-separated field, and commas within
    quotes. The column may lie beyond the last item of ``$INPUT``.
    """
    if dataset.texts is not None:
        return dataset.texts.iloc[:, position].reindex(dataset.rows.index).astype(object)
    lines, numbers = data_text(dataset.file).split("\n"), dataset.rows.index
    texts = ("".join(text_fields(lines[number - 1])[position : position + 1]) for number in numbers)
    cleaned = ["" if text in _EMPTY else " ".join(text.split()) for text in texts]
    return pd.Series(cleaned, numbers, dtype=object)


def text_fields(line: str) -> list[str]:
    """Split a line of a data file as a spreadsheet would."""
    separator = "\t" if "\t" in line else "," if "," in line else " "
    text = line.strip(" \r")[: csv.field_size_limit()]
    return [
        each.strip()
        for each in next(csv.reader([text], delimiter=separator, skipinitialspace=True))
    ]
