"""The ``raw_results`` of PsN's ``bootstrap`` and ``sir``."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Literal

import pandas as pd

from pkvpc.errors import InputError
from pkvpc.text import read_text

Tool = Literal["bootstrap", "sir"]

_SIGNS: dict[Tool, tuple[str, ...]] = {
    "sir": ("sir_results.csv", "summary_iterations.csv"),
    "bootstrap": ("bootstrap_results.csv", "bootstraplog.csv", "included_individuals1.csv"),
}
_NOT_FINAL = re.compile(r"raw_results_(dofv|sir_iteration\d+|jackknife.*)\.csv")
_FACTS = ("problem", "minimization_successful", "estimate_near_boundary", "ofv", "resamples")


@dataclass(frozen=True, eq=False)
class RawResults:
    """A row per model and problem, indexed by `model`: 0 is the original, the rest are samples.

    `values` has the THETAs, OMEGAs and SIGMAs by position, since their headings are the control
    stream's comments. `facts` has `problem`, `ofv` and the other columns that PsN calls by name.
    """

    facts: pd.DataFrame
    values: pd.DataFrame


def find_raw_results(folder: Path) -> Iterator[tuple[Tool, Path]]:
    """The results in a folder, if a bootstrap or a SIR made it. PsN's other tools write alike."""
    files = [p for p in sorted(folder.glob("raw_results*.csv")) if not _NOT_FINAL.fullmatch(p.name)]
    if files and (tool := _tool(folder)):
        yield from ((tool, file) for file in files)


def requested_samples(folder: Path) -> int | None:
    """How many samples PsN was asked for, in the last iteration if there were several."""
    text = "\n".join(_text(folder / n) for n in ("command.txt", "version_and_option_info.txt"))
    found = re.search(r"(?<!\w)-samp\w*[= ](?:\d+,)*(\d{1,9})\b", text)
    return int(found[1]) if found else None


def read_raw_results(path: Path, *, most: int | None = None) -> RawResults:
    """Read the file, or only its first `most` rows. What is not a number is NaN."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            header, *rows = islice(filter(None, csv.reader(file)), most and most + 1)
        header = [name.strip() for name in header]
        # SIR evaluates many samples in one model, as its problems.
        batched = "sample.id" in header
        columns = _parameter_columns(header)
        model = header.index("sample.id" if batched else "model")
    except (OSError, ValueError, csv.Error) as error:
        raise InputError(
            "This cannot be read as the raw results of a PsN run.",
            remedy="Check that the file is whole.",
            file=path,
        ) from error
    # A row that stops within the estimates is a failed run's, or the end of a cut file.
    rows = [row if len(row) > columns.stop else row[: model + 1] for row in rows]
    cells = pd.DataFrame(
        [dict(enumerate(row[: columns.stop])) for row in rows], dtype=object
    ).reindex(columns=range(columns.stop))
    cells[model] = cells[model].where(cells[model] != "input", "0")
    numbers = cells.apply(pd.to_numeric, errors="coerce").astype(float).dropna(subset=model)
    numbers = numbers.set_axis(numbers[model].astype(int).rename("model"))
    named = {
        name: numbers[header.index(name)] for name in _FACTS if name in header[: columns.start]
    }
    facts = pd.DataFrame(named).drop(columns=["problem"] * batched, errors="ignore")
    return RawResults(facts.reindex(columns=_FACTS), numbers[list(columns)])


def _parameter_columns(header: list[str]) -> range:
    """The first columns after `ofv` that are followed by the same names with ``se`` in front."""
    for start in range(header.index("ofv") + 1, len(header)):
        for end in range(start + 1, len(header)):
            if header[end] == f"se{header[start]}" and header[end : 2 * end - start] == [
                f"se{name}" for name in header[start:end]
            ]:
                return range(start, end)
    raise ValueError("no estimates")


def _tool(folder: Path) -> Tool | None:
    if command := _text(folder / "command.txt").strip():
        program = re.search(r"(?:^|[/\\])(bootstrap|sir)(?:-[\d.]+|\.bat)?\s", command)
        return next((tool for tool in _SIGNS if program and program[1] == tool), None)
    for tool, signs in _SIGNS.items():
        if any((folder / sign).exists() for sign in signs):
            return tool
    return "bootstrap" if folder.name.lower().startswith("boot") else None


def _text(path: Path) -> str:
    return read_text(path) if path.is_file() else ""
