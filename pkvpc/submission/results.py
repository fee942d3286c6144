"""A report's numbers: computing them without typesetting, and comparing two sets of them."""

import csv
import io
import json
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from pkvpc.errors import ToolError
from pkvpc.jobs.progress import progress
from pkvpc.jobs.scratch import scratch_folder
from pkvpc.rendering import markup, outline
from pkvpc.rendering.manuscript import Manuscript
from pkvpc.rendering.quarto import ensure_quarto
from pkvpc.rendering.render import check_parameters
from pkvpc.rendering.template import Template, read_template
from pkvpc.reporting.report import find_template
from pkvpc.reporting.subject import ReportSubject, find_subject
from pkvpc.settings.load import settings_files
from pkvpc.submission.collection import load_sources
from pkvpc.submission.contents import SETTINGS, PackedReport
from pkvpc.text import read_text

TOLERANCE = 1e-6  # relative; another processor may round the last digits differently

# These describe the files and the machine, and hold no result.
_NOT_RESULTS = re.compile(r"tables/(inputs|software|origins|changed-.*)\.csv")
_NUMBER = re.compile(r"(?<![\w.])[-−]?\d++(?:\.\d++)?+(?:e[+-]?\d++)?+(?!\w)", re.I)
_FILE_NAME = re.compile(r"(?<![\w.-])[\w.-]+\.[A-Za-z]{2,}\w*")  # which the package may change
_CAPTION = re.compile(r"(?m)^!\[(.*)\]\(<.*\{#fig-|^(.+)\n\n:::\Z")


@dataclass(frozen=True)
class Exhibit:
    """A table or figure of a report: its `number`, such as "Table 3", and its `label` in a text.

    `sections` has the names of its section and of all those above it. `is_analysts` if it
    stands in the analyst's own text.
    """

    number: str
    label: str
    caption: str
    sections: frozenset[str]
    is_analysts: bool

    @property
    def file(self) -> str:
        """The file of its numbers in the report's folder, if it has one."""
        kind, name = self.label.split("-", 1)
        return f"{'figures' if kind == 'fig' else 'tables'}/{name}.csv"


@dataclass(frozen=True)
class ReportNumbers:
    """The content of a report's ``results.json`` and CSV `files`, and its tables and figures."""

    files: dict[str, bytes]
    exhibits: list[Exhibit]


def compute(template: Template, subject: ReportSubject, *, reuse: bool = False) -> ReportNumbers:
    """Run a template's cells, but draw nothing. With `reuse`, a report in the cache will do."""
    check_parameters(template, subject.parameters)
    with scratch_folder() as scratch, progress("Starting") as update, subject.redacting():
        manuscript = Manuscript(
            template,
            subject.parameters,
            subject.settings,
            subject.name,
            ensure_quarto(),
            scratch,
            False,
        )
        recalled = manuscript.recall(output=scratch) if reuse else None
        manuscript.execute(recalled, jobs=0, update=update)
        written = "\n".join(map(read_text, manuscript.prose.files.values()))
        exhibits = list(_exhibits(manuscript.composed.body, written))
        files = {
            name: path.read_bytes()
            for name, path in sorted(manuscript.files().items())
            if name.endswith((".csv", ".json")) and not _NOT_RESULTS.fullmatch(name)
        }
    return ReportNumbers(files, exhibits)


def recompute(report: PackedReport, work: Path) -> ReportNumbers:
    """Compute a report from the files that a package was unpacked to, in the folder `work`."""
    if stray := settings_files(work):
        raise ToolError(
            "These settings would apply to the unpacked package, which has to stand alone.",
            remedy="Move the file, or name another folder for temporary files in TMPDIR.",
            file=stray[0],
        )
    source = find_template(work / report.template if report.has_own_template else report.template)
    template = read_template(source)
    paths = {"config": work / SETTINGS} | {key: work / at for key, at in report.paths.items()}
    subject = find_subject(template, [work / run for run in report.runs], paths, report.values)
    load_sources(template, subject)  # refuses runs whose files no longer belong together
    return compute(template, subject)


def _exhibits(body: str, written: str) -> Iterator[Exhibit]:
    """Yield a document's tables and figures. `written` is the text of the analyst's files."""
    own = {"tbl-m15", *re.findall(r"#((?:tbl|fig)-[\w-]+)[^(){}]*\}", written.lower())}
    counts = {"fig": 0, "tbl": 0}
    for label, (section, chunk) in outline.floats(outline.read_outline(body)).items():
        counts[kind := label[:3]] += 1
        names, above = set(section.names), section.parent
        while above:
            names, above = names | set(above.names), above.parent
        inner = re.sub(r"(?:\n\n:::)+\s*\Z", "\n\n:::", chunk)
        caption = next((a or b for a, b in _CAPTION.findall(inner)), "")
        number = f"{'Figure' if kind == 'fig' else 'Table'} {counts[kind]}"
        is_analysts = label.lower() in own or label[4:].startswith("text-")
        yield Exhibit(number, label, markup.words(caption), frozenset(names), is_analysts)


def differences(expected: Mapping[str, bytes], found: Mapping[str, bytes]) -> tuple[int, list[str]]:
    """Compare two sets of a report's files. Returns the count of numbers, and what differs."""
    count, faults = 0, []
    for name in sorted({*expected, *found}):
        if name not in expected or name not in found:
            faults.append(f"{name} is {'not made' if name in expected else 'new'}.")
        elif expected[name] == found[name]:
            count += sum(1 for _ in _numbers(name, found[name]))
        else:
            pairs = zip_longest(_numbers(name, expected[name]), _numbers(name, found[name]))
            for old, new in pairs:
                count += 1
                if not (old and new and old[0] == new[0]):
                    faults.append(f"{name} has other entries, from {(old or new)[0]} on.")
                    break
                if not math.isclose(old[1], new[1], rel_tol=TOLERANCE, abs_tol=1e-12):
                    faults.append(f"{name} has {new[1]:.9g} for {old[1]:.9g} in {old[0]}.")
                    break
    return count, faults


def _numbers(name: str, content: bytes) -> Iterator[tuple[str, float]]:
    """Yield each number in a JSON or CSV file with its place, also those within a text."""
    if name.endswith(".json"):
        yield from _within(json.loads(content), "")
        return
    for line, row in enumerate(csv.reader(io.StringIO(content.decode(), newline="")), start=1):
        for column, cell in enumerate(row, start=1):
            yield from _within(cell, f"row {line}, column {column}")


def _within(value: object, place: str) -> Iterator[tuple[str, float]]:
    if isinstance(value, str):
        numbers = _NUMBER.findall(_FILE_NAME.sub("", value))
        yield from ((place, float(text.replace("−", "-"))) for text in numbers)
    elif isinstance(value, int | float):
        yield place, float(value)
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _within(item, f"{place}.{key}".lstrip(".")) if key != "pkvpc" else ()
