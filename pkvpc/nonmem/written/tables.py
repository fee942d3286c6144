"""``$TABLE`` files."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pkvpc.errors import UnsupportedError
from pkvpc.nonmem.control import ControlStream
from pkvpc.nonmem.table_spec import TableSpec

_FORMAT = re.compile(r"([,STCQ]?)(?:1P)?(ES|[EDFGI])(\d{1,2})(?:\.(\d{1,2}))?(?:E\d)?", re.I)
_SEPARATORS = {"": " ", "S": " ", "T": "\t", ",": ",", "C": ",", "Q": ","}
_ROWS_PER_HEADER = 900


@dataclass(frozen=True)
class TableLayout:
    """How a table's rows are written. `number` counts the ``$TABLE`` records of its problem."""

    spec: TableSpec
    number: int
    separator: str
    width: int
    #: For Python's ``%``.
    form: str
    id_form: str

    def lines(self, labels: Sequence[str], rows: np.ndarray, *, first: bool) -> Iterator[str]:
        """One subproblem's rows under their headers. `first` says that the file is empty so far."""
        switches = self.spec.switches
        header = [
            f"TABLE NO.{self.number:3d}\n" * (not switches & {"NOHEADER", "NOTITLE"}),
            self._joined([f"{label:<{self.width}}" for label in labels]) * self.spec.labelled,
        ]
        if switches & {"ONEHEADERALL", "ONEHEADERPERFILE"} and not first:
            header = []
        once = any(switch.startswith("ONEHEADER") for switch in switches)
        form = self._joined([self.id_form if c == "ID" else self.form for c in self.spec.columns])
        for i, row in enumerate(rows.tolist()):
            if i == 0 or not (once or i % _ROWS_PER_HEADER):
                yield from header
            yield (form % tuple(row)).replace("NAN", "NaN")

    def _joined(self, cells: list[str]) -> str:
        return " " * (self.separator == " ") + self.separator.join(cells).rstrip() + "\n"


def table_layouts(specs: Sequence[TableSpec], control: ControlStream) -> Iterator[TableLayout]:
    """The layout of each of a problem's tables. A format holds for the later tables too."""
    options = {"FORMAT": "s1PE11.4"}
    for number, spec in enumerate(specs, start=1):
        options |= spec.options
        found = {
            name: _FORMAT.fullmatch(text) if name[0] in "FI" else None
            for name, text in options.items()
            if name.endswith("FORMAT") and text.upper() != "NONE"
        }
        forms = {name: match for name, match in found.items() if match}
        for name in sorted({"FORMAT", *found} - forms.keys()):
            raise UnsupportedError(
                f"pkvpc does not write tables with {name}={options[name]}.",
                remedy="Give one format for all columns, such as FORMAT=s1PE15.8.",
                file=control.file,
                line=spec.line,
            )
        delimiter = forms["FORMAT"][1].upper()
        width = 0 if delimiter in ("C", "Q") else int(forms["FORMAT"][3])
        own, of_id = (_form(forms.get(n, forms["FORMAT"]), width) for n in ("FORMAT", "IDFORMAT"))
        yield TableLayout(spec, number, _SEPARATORS[delimiter], width, own, of_id)


def _form(match: re.Match[str], width: int) -> str:
    return f"%{width or ''}.{match[4] or 0}{'F' if match[2].upper() in ('F', 'I') else 'E'}"
