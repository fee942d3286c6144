"""What NM-TRAN reads without complaint, though it is hardly what the file's author meant.

A listing's counts show whether such a file is the one that ran. A new fit has no such proof.
"""

from pkvpc.errors import InputError
from pkvpc.nonmem.dataset import Dataset


def check_meant(dataset: Dataset) -> None:
    """Refuse a row of empty fields, and a record whose values go on past the header."""
    for line in () if dataset.spec.blank_ok else dataset.empty_lines:
        raise InputError(
            "This row holds no value, and NM-TRAN would take it for a record of zeros.",
            remedy="Delete it, or start it with the mark of a comment.",
            file=dataset.file,
            line=int(line),
        )
    for line in dataset.heading.overlong.intersection(dataset.records["line"]):
        raise InputError(
            "This record has more values than the header has names. NM-TRAN starts a new one at "
            "every comma, tab and blank, so they would move into other columns.",
            remedy="Use decimal points and one separator, and give each column a name.",
            file=dataset.file,
            line=int(line),
        )


def reordered(dataset: Dataset) -> str:
    """A sentence, if the header has ``$INPUT``'s names in another order."""
    items = dataset.spec.items
    pairs = list(zip(dataset.heading.names, items, strict=False))
    moved = [(name, item) for name, item in pairs if name not in item.names and not item.dropped]
    for name, item in moved:
        if any(name in other.names for _, other in moved):
            return (
                f"The column headed {name} in {dataset.file.name} is read as {item.printed}: "
                "columns go by their position in $INPUT."
            )
    return ""
