"""Changes to a control stream's records, which keep the layout and comments of the rest."""

import re
from collections.abc import Iterable, Sequence

from pkvpc.nonmem.control import ControlStream, Option, Record, parse_control


class Edits:
    """Changes that pile up. Throughout, records and line numbers are those of `control`."""

    def __init__(self, control: ControlStream) -> None:
        self._file, self._first = control.file, control.first_line
        #: What now stands for each line.
        self._lines = {n: [line] for n, line in enumerate(control.text.split("\n"), self._first)}

    @property
    def text(self) -> str:
        return "\n".join(line for lines in self._lines.values() for line in lines).rstrip() + "\n"

    @property
    def control(self) -> ControlStream:
        return parse_control(self.text, file=self._file, first_line=self._first)

    def remove(self, records: Iterable[Record]) -> None:
        self._lines |= {line.number: [] for record in records for line in record.lines}

    def retire(self, records: Sequence[Record], new: str = "") -> None:
        """Make comments of `records`, and write `new` before the first. No line moves."""
        for line in (line for record in records for line in record.lines):
            self._lines[line.number] = [x.strip() and f"; {x}" for x in self._lines[line.number]]
        if new:
            first = self._lines[records[0].line]
            first[0] = f"{new} {first[0]}"

    def add(self, after: Record, lines: Sequence[str]) -> None:
        """Put `lines` after a record's last content, before the comments that trail it."""
        end = max((line.number for line in after.lines if line.code.strip()), default=after.line)
        self._lines[end] += lines

    def rename(self, option: Option, old: str, new: str) -> None:
        """Write `new` for `old`, which is `option`'s key or value, or the word after it."""
        word = re.compile(rf"(?<![^\s=,\"']){re.escape(old)}(?![^\s=,;\"'])")
        key = rf"(?<![\w$]){re.escape(option.key)}\b" if old != option.key else ""
        for number in range(option.line, self._first + len(self._lines)):
            line = self._lines[number][0]
            start = after.end() if number == option.line and (after := re.search(key, line)) else 0
            if (found := word.search(line, start)) and ";" not in line[start : found.start()]:
                self._lines[number][0] = line[: found.start()] + new + line[found.end() :]
                return
        raise ValueError(f"{old} is not in the option {option.key}.")
