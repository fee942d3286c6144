"""Typeset a report's formats in parallel, starting while its figures are still being drawn."""

from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Self

from pkvpc.rendering.manuscript import Manuscript
from pkvpc.rendering.publish import WRITERS, Format, publish


class Typesetter:
    """Typesets a manuscript in several formats at once. `documents` maps file names to formats.

    Call `start` once its Markdown is there, `go_on` once its figures are, and then `finish`.
    """

    def __init__(
        self, manuscript: Manuscript, documents: Mapping[str, Format], *, jobs: int
    ) -> None:
        self._manuscript, self._formats = manuscript, documents
        # With two cores, three at once still finish sooner than two and then one.
        self._threads = ThreadPoolExecutor(len(WRITERS) if jobs > 1 else 1)
        self._drawn: Future[None] = Future()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._drawn.cancel()  # after a failure, no format may go on waiting for its figures
        self._threads.shutdown(cancel_futures=True)

    def start(self) -> None:
        """Start typesetting in the background."""
        self._documents = {
            name: self._threads.submit(self._publish, self._manuscript.body(to), to)
            for name, to in self._formats.items()
        }

    def go_on(self) -> None:
        """Let the formats that wait for the figures have them."""
        self._drawn.set_result(None)

    def finish(self) -> dict[str, Path]:
        """Wait for the documents, and return all the report's files by their output names."""
        documents = {name: document.result() for name, document in self._documents.items()}
        return documents | self._manuscript.files()

    def _publish(self, body: str, to: Format) -> Path:
        return publish(
            self._manuscript.template,
            body,
            self._manuscript.settings,
            to=to,
            work=self._manuscript.folder / to,
            quarto=self._manuscript.quarto,
            copy_figures=self._copy_figures,
        )

    def _copy_figures(self, work: Path) -> None:
        self._drawn.result()
        self._manuscript.copy_figures(work)
