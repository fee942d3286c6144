"""The object through which a template puts text, figures, tables and results into its report."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import reduce
from itertools import pairwise
from pathlib import Path

from pkvpc import blocks
from pkvpc.errors import Brief, InputError
from pkvpc.formatting import slug
from pkvpc.jobs.output import write_file
from pkvpc.jobs.spreadsheet import csv_bytes
from pkvpc.jobs.strict_json import for_json
from pkvpc.jobs.workers import available_cores
from pkvpc.rendering import kernel, markup, points, subject_level
from pkvpc.rendering.drawing import collect_garbage_rarely
from pkvpc.rendering.figure_pool import FigurePool
from pkvpc.rendering.restyle import figure_size, restyled
from pkvpc.settings.document import styles_of

# A paragraph that introduces one of these blocks is kept on the same page as the block.
_INTRODUCED = blocks.Figure | blocks.Table | blocks.Verbatim | blocks.Bullets | blocks.Equation


class Document:
    """The report that a template is writing, or a page that Quarto runs with Jupyter.

    Create it before the template's slow imports, since it starts the processes that draw the
    figures. Call `close` in the last cell.
    """

    def __init__(self) -> None:
        collect_garbage_rarely()
        self._session = kernel.session
        self._pool = (
            FigurePool(self._session.jobs, vector=self._session.vector)
            if self._session
            else FigurePool(available_cores())
        )
        self._names: set[str] = set()
        self._results: dict[str, object] = {}
        if self._session:
            self._session.closers.append(self._finish)
            self._names, self._results = self._session.names, self._session.results

    def show(self, *items: blocks.Block | Iterable[blocks.Block]) -> None:
        """Put blocks, or iterables of blocks, into the document at this cell."""
        prepared = [_with_settings(block) for block in _flatten(items)]
        parts = [self._markdown(block) for block in prepared]
        for position, (block, following) in enumerate(pairwise(prepared)):
            if isinstance(block, blocks.Paragraph) and isinstance(following, _INTRODUCED):
                parts[position] = markup.div(".pk-lead", parts[position])
        if parts:  # the executor needs no division to keep the parts apart from the cell's own
            text = "\n\n".join(parts) if self._session else markup.div(".pk-blocks", *parts)
            kernel.display({"text/markdown": text})

    def record(self, results: Mapping[str, object]) -> None:
        """Add entries to ``results.json``. A number that is not finite is written as null."""
        values = for_json(results)
        self._results.update(subject_level.redacted(values) if _hides_subjects() else values)
        if self._session:
            text = json.dumps(self._results, indent=1, allow_nan=False)
            write_file(self._session.folder / kernel.RESULTS, f"{text}\n".encode())

    def close(self) -> None:
        """Finish drawing the figures. Call this in the template's last cell."""
        if not self._session:  # a session finishes the figures itself, during typesetting
            self._finish()

    def _finish(self) -> None:
        self._pool.finish(kernel.report_figures)

    def _markdown(self, block: blocks.Block) -> str:
        if (
            isinstance(block, blocks.Figure | blocks.Table)
            and _hides_subjects()
            and subject_level.shows_subjects(block)
        ):
            return markup.in_place_of(block, subject_level.NOTICE)
        if isinstance(block, blocks.Table):
            self._register("tables", block, block.cells if block.data is None else block.data)
        if not isinstance(block, blocks.Figure):
            return markup.markdown(block)
        name = self._register("figures", block, block.data)
        folder, path = self._image_place(f"{name}.png")
        names_subjects = self._session and getattr(kernel.settings, "shows_subjects", False)
        self._pool.add(points.identifiable(block) if names_subjects else block.plot, folder / path)
        return markup.figure(block, path=path, size=figure_size(block.plot))

    def _register(self, kind: str, block: blocks.Figure | blocks.Table, data: object) -> str:
        """Reserve a figure's or table's file name, which must be unique, and save its CSV file."""
        name = slug(block.name)
        if (claim := f"{kind}/{name.lower()}") in self._names:
            raise InputError(
                f"The template shows two {kind} named `{name}`, so a reference to that name "
                "would be ambiguous.",
                remedy="Show it once, or give one of them another name. Names that differ only "
                "in letter case or punctuation count as the same.",
            )
        self._names.add(claim)
        if self._session and data is not None:
            write_file(self._session.folder / kind / f"{name}.csv", csv_bytes(data))
        return name

    def _image_place(self, name: str) -> tuple[Path, str]:
        """Return the document's folder, and the relative path at which to save an image."""
        if self._session:
            return self._session.folder, f"figures/{name}"
        if not (file := os.environ.get("QUARTO_EXECUTE_INFO")):
            return Path(), f"figures/{name}"
        # Quarto clears away its own folder for figures once they are in the document.
        info = json.loads(Path(file).read_bytes())
        source, writer = Path(info["document-path"]), info["format"]["pandoc"]["to"]
        return source.parent, f"{source.stem}_files/figure-{writer}/{name}"


def _hides_subjects() -> bool:
    return kernel.settings is not None and not kernel.settings.subject_level


def _with_settings(block: blocks.Block) -> blocks.Block:
    """Apply the settings ``figures`` and ``subject_level`` to a block."""
    if kernel.settings and isinstance(block, blocks.Figure):
        block = reduce(restyled, styles_of(slug(block.name), kernel.settings.figures), block)
    return subject_level.without_subjects(block) if _hides_subjects() else block


def _flatten(items: Iterable[object]) -> Iterator[blocks.Block]:
    for item in items:
        if isinstance(item, blocks.Notice | blocks.Paragraph) and isinstance(item.text, Brief):
            yield replace(item, text=item.text.finding)
            yield blocks.Hint(item.text.remedy)  # so that a final report leaves it out
        elif isinstance(item, blocks.Block):
            yield item
        elif isinstance(item, Iterable) and not isinstance(item, str):
            yield from _flatten(item)
        else:
            raise TypeError(f"A document shows blocks, not a {type(item).__name__}.")
