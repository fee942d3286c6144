"""Read the ``raw_results`` file of PsN's ``bootstrap``, ``sir``, ``llp`` and ``cdd``."""

import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Literal

import pandas as pd

from pkvpc.nonmem.tables.frames import not_a_number
from pkvpc.nonmem.tables.header import split_rows
from pkvpc.nonmem.tables.layout import any_layout
from pkvpc.nonmem.tables.source import MAX_IN_MEMORY, TableSource
from pkvpc.text import read_text

Tool = Literal["bootstrap", "sir", "llp", "cdd"]

_SIGNS: dict[Tool, tuple[str, ...]] = {
    "sir": ("sir_results.csv", "summary_iterations.csv"),
    "bootstrap": ("bootstrap_results.csv", "bootstraplog.csv", "included_individuals1.csv"),
    "llp": ("llp_results.csv", "llplog.csv"),
    "cdd": ("cdd_results.csv", "skipped_individuals1.csv"),
}
_NOT_FINAL = re.compile(r"raw_results_(dofv|sir_iteration\d+|jackknife.*)$")
_REFORMATTED = re.compile(r"[\d#]")  # as a date or an error that a spreadsheet made of a number
_MOST_SAMPLES = 10**9
_FACTS = (
    *("problem", "minimization_successful", "estimate_near_boundary", "ofv", "resamples"),
    *("iteration", "parameter.number"),
)
_WORDS = ("parameter.type", "side")
_AFTER_ESTIMATES = ("cook.scores", "cov.ratios", "cdd.delta.ofv")


@dataclass(frozen=True, eq=False)
class RawResults:
    """The contents of a PsN ``raw_results`` file, with a row per model and problem.

    Both frames are indexed by ``model``, where 0 is the original fit and the rest are samples.
    `values` has the THETAs, OMEGAs and SIGMAs by column position, since their headings are the
    control stream's comments. `facts` has PsN's named columns, such as ``problem`` and ``ofv``.
    """

    facts: pd.DataFrame
    values: pd.DataFrame


def find_raw_results(folder: Path) -> Iterator[tuple[Tool, Path]]:
    """Yield the tool and path of each ``raw_results`` file, if one of the tools made `folder`."""
    files = [
        p for p in sorted(folder.glob("raw_results*.[cC][sS][vV]")) if not _NOT_FINAL.match(p.stem)
    ]
    if files and (tool := _tool(folder)):
        yield from ((tool, file) for file in files)


def requested_samples(folder: Path) -> int | None:
    """Return PsN's ``-samples`` option, for the last SIR iteration if several; None if unknown."""
    text = "\n".join(_text(folder / n) for n in ("command.txt", "version_and_option_info.txt"))
    found = re.search(r"(?<!\w)-samp\w*[= ](?:\d+,)*(\d{1,9})\b", text)
    return int(found[1]) if found else None


def earlier_sir_iterations(folder: Path) -> tuple[dict[int, Path], int]:
    """Find the raw results of a SIR's earlier iterations by number, and the last one's number."""
    files = {
        int(match[1]): path
        for path in folder.glob("raw_results_sir_iteration*")
        if (match := re.fullmatch(r"raw_results_sir_iteration(\d{1,4})", path.stem))
    }
    listed = re.findall(r"(?m)^\"?(\d{1,4})\b", _text(folder / "summary_iterations.csv"))
    last = max(map(int, listed), default=max(files, default=0) + 1)
    return {number: files[number] for number in sorted(files) if number < last}, last


def skipped_individuals(folder: Path, n_fits: int) -> list[list[float]]:
    """The IDs that each fit of a ``cdd`` left out; none unless the folder has them for all fits."""
    lines = _text(folder / "skipped_individuals1.csv").split("\n")
    cells = (pd.Series(re.findall(r"[^\s,;\"]+", line), dtype=object) for line in lines)
    numbers = (pd.to_numeric(each, errors="coerce") for each in cells if len(each))
    cases = [each.tolist() for each in numbers if each.abs().lt(float("inf")).all()]
    return cases if len(cases) == n_fits else []


def read_raw_results(path: Path, *, most: int | None = None) -> RawResults:
    """Read a ``raw_results`` file, or only its first `most` rows. Missing estimates are NaN."""
    source = TableSource(path, keys=("MODEL", "OFV"))
    with closing(source.blocks(limit=MAX_IN_MEMORY)) as blocks:
        content = b"".join(islice(blocks, 1 if most else None))
    layout = any_layout(source, content)
    header = [name.lower() for name in layout.names]
    # SIR evaluates many samples in one model, as its problems.
    batched = "sample.id" in header
    try:
        columns = _parameter_columns(header)
        model = header.index("sample.id" if batched else "model")
    except ValueError as error:
        raise source.error(
            "This cannot be read as the raw results of a PsN run.",
            remedy="Check that the file is whole, with its columns in PsN's order.",
        ) from error
    lines = content.decode().split("\n")[layout.skip :]
    rows = islice((row for row in split_rows(lines, layout.delimiter) if any(row[1])), most)
    after = {name: header.index(name) for name in _AFTER_ESTIMATES if name in header}
    stop = max([columns.stop, *(position + 1 for position in after.values())])
    # A row that stops within the estimates is a failed run's, or the end of a cut file.
    cells = {
        layout.skip + line: row[: stop if len(row) > columns.stop else model + 1]
        for line, row in rows
    }
    table = pd.DataFrame(
        [dict(enumerate(row)) for row in cells.values()], list(cells), dtype=object
    )
    table = table.reindex(columns=range(stop)).astype(object)
    table[model] = table[model].where(table[model] != "input", "0")
    named = {name: header.index(name) for name in _FACTS if name in header[: columns.start]} | after
    words = {name: table[header.index(name)] for name in _WORDS if name in header[:model]}
    used = dict.fromkeys([model, *named.values(), *columns])
    table = pd.DataFrame({position: layout.notation.column(table[position]) for position in used})
    numbers = table.apply(pd.to_numeric, errors="coerce").astype(float)
    numbers = numbers[numbers[model].between(0, _MOST_SAMPLES)]
    for position in (named["ofv"], *columns):
        for line, cell in table.loc[numbers.index[numbers[position].isna()], position].items():
            if _REFORMATTED.search(str(cell)):
                raise not_a_number(source, layout.names[position], cell, line=line)
    facts = pd.DataFrame({name: numbers[position] for name, position in named.items()})
    facts = facts.assign(**{name: cells.str.strip() for name, cells in words.items()})
    if batched:
        facts = facts.drop(columns="problem", errors="ignore")
    number = numbers[model].astype(int)
    if words:  # llp numbers its models anew in each iteration
        number = (number.diff().ne(0) | facts["iteration"].diff().ne(0)).cumsum() - 1
    facts = facts.reindex(columns=[*_FACTS, *_WORDS, *_AFTER_ESTIMATES])
    index = pd.Index(number, name="model")
    return RawResults(facts.set_axis(index), numbers[list(columns)].set_axis(index))


def _parameter_columns(header: list[str]) -> range:
    """Locate the estimates: the columns after ``ofv`` whose names recur with the prefix ``se``."""
    for start in range(header.index("ofv") + 1, len(header)):
        for end in range(start + 1, len(header)):
            if header[end] == f"se{header[start]}" and header[end : 2 * end - start] == [
                f"se{name}" for name in header[start:end]
            ]:
                return range(start, end)
    raise ValueError("no estimates")


def _tool(folder: Path) -> Tool | None:
    if command := _text(folder / "command.txt").strip():
        program = re.search(r"(?:^|[/\\])(bootstrap|sir|llp|cdd)(?:-[\d.]+|\.bat)?\s", command)
        return next((tool for tool in _SIGNS if program and program[1] == tool), None)
    for tool, signs in _SIGNS.items():
        if any((folder / sign).exists() for sign in signs):
            return tool
    return "bootstrap" if folder.name.lower().startswith("boot") else None


def _text(path: Path) -> str:
    return read_text(path) if path.is_file() else ""
