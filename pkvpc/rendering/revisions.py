"""The appendix that lists what has changed since an earlier version of a report."""

import csv
import io
import json
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pkvpc import blocks
from pkvpc.errors import InputError, SettingsError
from pkvpc.formatting import listed, significant
from pkvpc.jobs.output import write_file
from pkvpc.jobs.spreadsheet import csv_bytes
from pkvpc.rendering import markup, outline
from pkvpc.rendering.kernel import RESULTS
from pkvpc.rendering.placeholders import PLACEHOLDER_FILE, PlaceholderValues, with_single_numbers
from pkvpc.rendering.quoting import Quoting
from pkvpc.settings.document import DocumentSettings
from pkvpc.text import read_text

CHANGES = "changes"
MAX_MEGABYTES = 50

_INPUTS = "inputs"
_NOT_RESULTS = {_INPUTS, "software"}
_MAIN = {"ofv": "OFV", "n_subjects": "Subjects", "n_observations": "Observations"}
_LISTED = re.compile(r"^\{\{(.+?)\}\}  (.+)$", re.MULTILINE)
_NUMBER = re.compile(r"(?<![\w.])-?\d+(?:\.\d+)?(?:e[-+]?\d+)?")
_CHECKSUM_DIGITS = 12
_UNKNOWN = "not recorded"


def check_previous(settings: DocumentSettings, *, output: Path) -> None:
    """Refuse an earlier version that is no report, or that this report would overwrite."""
    if not (folder := settings.previous):
        return
    if folder.resolve() == output.resolve():
        raise SettingsError(
            "The setting `previous` names the output folder, so this report would replace the "
            "version that it is compared with.",
            remedy="Keep a copy of that folder under another name, and name the copy.",
            file=folder,
        )
    if not (folder / RESULTS).is_file():
        raise SettingsError(
            f"The setting `previous` names no report's folder: there is no {RESULTS} in it.",
            remedy="Name the whole folder of the earlier version.",
            file=folder,
        )


def previous_files(settings: DocumentSettings) -> list[Path]:
    """List the files of the earlier version that are compared."""
    if not (folder := settings.previous):
        return []
    return [folder / RESULTS, folder / PLACEHOLDER_FILE, *sorted(folder.glob("tables/*.csv"))]


@dataclass(frozen=True)
class ReportVersion:
    """The files that a report wrote into a `folder`."""

    folder: Path

    def text(self, name: str) -> str | None:
        """The text of one of the files, or None if the folder has no such file of its own."""
        file = self.folder / name
        if not file.is_file() or not file.resolve().is_relative_to(self.folder.resolve()):
            return None
        return read_text(file, megabytes=MAX_MEGABYTES, what="report's file")

    def table(self, name: str) -> list[dict[str, str]] | None:
        """The rows of a table's CSV file, or None if there is none."""
        if (text := self.text(f"tables/{name}.csv")) is None:
            return None
        try:
            return list(csv.DictReader(io.StringIO(text), restval=""))
        except csv.Error:
            raise self._damaged(f"tables/{name}.csv") from None

    def inputs(self) -> dict[str, list[str]] | None:
        """The checksums of the input files by their names, or None if they were not recorded."""
        if (rows := self.table(_INPUTS)) is None:
            return None
        found: dict[str, list[str]] = {}
        for row in rows:
            if not {"file", "sha256"} <= row.keys():
                raise self._damaged(f"tables/{_INPUTS}.csv")
            found.setdefault(row["file"], []).append(row["sha256"])
        return {name: sorted(checksums) for name, checksums in found.items()}

    def main_results(self) -> dict[str, str]:
        """The OFV, the counts and each parameter's untransformed estimate, as they are printed."""
        try:
            results: dict[str, Any] = json.loads(self.text(RESULTS) or "")
            found = {
                title: f"{results[key]:.3f}" if key == "ofv" else f"{results[key]:,}"
                for key, title in _MAIN.items()
                if results.get(key) is not None
            }
            parameters = results.get("parameters")
            for each in parameters if isinstance(parameters, list) else ():
                if isinstance(each, dict) and {"name", "estimate"} <= each.keys():
                    found[str(each["name"])] = significant(each["estimate"])
        except (ValueError, TypeError, AttributeError, RecursionError):
            raise self._damaged(RESULTS) from None
        return found

    def values(self) -> dict[str, str]:
        """The values that the text could quote, by the names of their placeholders."""
        return with_single_numbers(dict(_LISTED.findall(self.text(PLACEHOLDER_FILE) or "")))

    def _damaged(self, name: str) -> InputError:
        return InputError(
            "This is not the file that the report wrote.",
            remedy="Name an unchanged copy of the earlier version's folder in `previous`.",
            file=self.folder / name,
        )


def add_appendix(root: outline.Section) -> outline.Section:
    """Add the empty appendix, so that the settings and the analyst's text can name it."""
    marks = [f"#sec-{CHANGES}", ".appendix", ".new-page"]
    root.children.append(
        outline.Section(1, "Changes from the previous version", marks, parent=root)
    )
    return root.children[-1]


def changes(
    old: ReportVersion, new: ReportVersion, quoting: Quoting, tables: list[str], work: Path
) -> list[str]:
    """Write the appendix as Markdown, and its tables as CSV files in ``tables/`` of `work`.

    `quoting` has the values that the text quoted, and `tables` are the report's tables.
    """
    chunks = []
    for block in [*_inputs(old, new), *_numbers(old, new, quoting), *_tables(old, new, tables)]:
        if isinstance(block, blocks.Table):
            data = block.cells if block.data is None else block.data
            write_file(work / "tables" / f"{block.name}.csv", csv_bytes(data))
        chunks.append(markup.markdown(block))
    return chunks


def _inputs(old: ReportVersion, new: ReportVersion) -> Iterator[blocks.Block]:
    import pandas as pd

    before, after = old.inputs(), new.inputs()
    if before is None or after is None:
        which = "The previous version" if before is None else "This report"
        yield blocks.Paragraph(f"{which} has no list of its input files, so none was compared.")
        return
    rows = list(_changed_inputs(before, after))
    if not rows:
        yield blocks.Paragraph("The input files were the same as those of the previous version.")
        return
    data = pd.DataFrame(rows, columns=["file", "change", "previous_sha256", "sha256"])
    cells = data.set_axis(["File", "Change", "Previous SHA-256", "Current SHA-256"], axis=1)
    for column in cells.columns[2:]:
        cells[column] = [" ".join(s[:_CHECKSUM_DIGITS] for s in c.split()) for c in cells[column]]
    yield blocks.Paragraph([blocks.Ref("tbl-changed-inputs"), " lists the inputs that changed."])
    caption = "Input files that differ from those of the previous version."
    note = f"The first {_CHECKSUM_DIGITS} digits of each checksum are shown."
    yield blocks.Table("changed-inputs", cells, caption, [note], "llll", data=data)


def _changed_inputs(
    before: Mapping[str, list[str]], after: Mapping[str, list[str]]
) -> Iterator[list[str]]:
    """Yield the name, the kind of change and both checksums of each file that differs."""
    removed = {name: checksums for name, checksums in before.items() if name not in after}
    for name, checksums in after.items():
        old, new = " ".join(before.get(name, ())), " ".join(checksums)
        same = next((other for other in removed if removed[other] == checksums), None)
        if name not in before and same:
            yield [name, f"renamed from {same}", " ".join(removed.pop(same)), new]
        elif old != new:
            yield [name, "changed" if name in before else "added", old, new]
    yield from ([name, "removed", " ".join(each), ""] for name, each in removed.items())


def _earlier_value(name: str, earlier: Mapping[str, str], current: PlaceholderValues) -> str:
    """Find a value in the earlier version, which may have it only as the end of an interval."""
    if name in earlier:
        return earlier[name]
    row, _, part = name.rpartition(".")
    longer = re.compile(rf"{re.escape(row)}\.[^.]+\.{re.escape(part)}")
    same = [key for key in current if longer.fullmatch(key) and current[key] == current[name]]
    return earlier.get(same[0], _UNKNOWN) if len(same) == 1 else _UNKNOWN


def _numbers(old: ReportVersion, new: ReportVersion, quoting: Quoting) -> Iterator[blocks.Block]:
    import pandas as pd

    earlier, before, after = old.values(), old.main_results(), new.main_results()
    rows = [
        ["Quoted in the text", name, was, value]
        for name, value in quoting.quoted.items()
        if (was := _earlier_value(name, earlier, quoting.values)) != " ".join(value.split())
    ]
    if quoting.quoted and not rows:
        yield blocks.Paragraph("None of the results quoted in the text changed.")
    rows += [
        ["Model (untransformed estimates)", name, before.get(name, "none"), after.get(name, "none")]
        for name in (after | before if after and before else ())
        if before.get(name) != after.get(name)
    ]
    if rows:
        data = pd.DataFrame(rows, columns=["group", "name", "previous", "current"])
        cells = data.iloc[:, 1:].set_axis(["Value", "Previous", "Current"], axis=1)
        yield blocks.Paragraph([blocks.Ref("tbl-changed-values"), " lists the changed values."])
        caption = "Values that differ from those of the previous version, as printed."
        groups = data["group"].tolist()
        is_unknown = _UNKNOWN in data["previous"].tolist()
        notes = ["A value that the previous version did not record may be unchanged."] * is_unknown
        yield blocks.Table("changed-values", cells, caption, notes, groups=groups, data=data)


def _tables(old: ReportVersion, new: ReportVersion, names: list[str]) -> Iterator[blocks.Block]:
    """Say which of the report's tables have other numbers than before, and which are new."""
    pairs = {name: (old.table(name), new.table(name)) for name in names if name not in _NOT_RESULTS}
    kept = {name: (a, b) for name, (a, b) in pairs.items() if a is not None and b is not None}
    changed = [name for name, pair in kept.items() if _differ(*pair)]
    added = [name for name, (a, b) in pairs.items() if a is None and b is not None]
    if changed:
        yield blocks.Paragraph(["Unrounded values changed in ", *_references(changed), "."])
    elif kept:
        yield blocks.Paragraph("No value changed in the tables that both versions have.")
    if added:
        yield blocks.Paragraph(["The previous version did not have ", *_references(added), "."])


def _references(names: list[str]) -> list[blocks.Inline]:
    parts = re.split("(, | and )", listed(names))
    return [part if n % 2 else blocks.Ref(f"tbl-{part}") for n, part in enumerate(parts)]


def _differ(before: list[dict[str, str]], after: list[dict[str, str]]) -> bool:
    """Whether two versions of a table differ in their rows, or in a number of a common column."""
    return len(before) != len(after) or any(
        _has_other_numbers(old[column], new[column])
        for old, new in zip(before, after, strict=True)
        for column in filter(None, old.keys() & new.keys())
    )


def _has_other_numbers(old: str, new: str) -> bool:
    """Whether two cells have different numbers. Those of reworded sentences cannot be paired."""
    words = [re.findall(r"[^\W\d]+", _NUMBER.sub("", cell)) for cell in (old, new)]
    if all(words) and words[0] != words[1]:
        return False
    first, second = (list(map(float, _NUMBER.findall(cell))) for cell in (old, new))
    return len(first) != len(second) or not all(map(_is_same, first, second))


def _is_same(first: float, second: float) -> bool:
    return math.isclose(first, second, rel_tol=1e-6)  # the last digits depend on the machine
