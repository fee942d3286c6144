"""A report between its template and its documents: executed once, and composed for any format."""

import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pkvpc.jobs.progress import Update
from pkvpc.names import names_in
from pkvpc.rendering import points
from pkvpc.rendering.analyst_text import text_files
from pkvpc.rendering.compose import ComposedDocument, compose
from pkvpc.rendering.execute import execute, literal, write_body
from pkvpc.rendering.kernel import RESULTS
from pkvpc.rendering.placeholders import PLACEHOLDER_FILE
from pkvpc.rendering.prose import Prose
from pkvpc.rendering.quarto import Quarto
from pkvpc.rendering.reuse import Execution, execution_key
from pkvpc.rendering.slides import slides
from pkvpc.rendering.template import Template
from pkvpc.settings.schema import Settings


@dataclass(frozen=True)
class Manuscript:
    """The one way from a template to Markdown, for `pkvpc report` and for `quarto render`.

    Attributes
    ----------
    shared_settings
        The settings as they were read, which serve every template.
    run
        The run's name, which selects its subfolder of the analyst's text.
    folder
        An empty folder for temporary files.
    vector
        Whether the figures are also drawn as vector graphics, for a PDF.
    """

    template: Template
    parameters: Mapping[str, object]
    shared_settings: Settings
    run: str
    quarto: Quarto
    folder: Path
    vector: bool

    @cached_property
    def settings(self) -> Settings:
        """The settings that apply to this template."""
        if self.template.is_analysis_report:
            return self.shared_settings.for_analysis_report()
        return self.shared_settings

    @cached_property
    def prose(self) -> Prose:
        """What people wrote for the report: the analyst's files and the template's own text."""
        files = text_files(self.settings.text, self.run, only=self.template.text_folder)
        return Prose(self.settings, files, self.template)

    def recall(self, *, output: Path, by_products: tuple[Path, ...] = ()) -> Execution | None:
        """Find an execution of the same cells in the cache, if nothing that it read has changed.

        Reports in `output`, and the paths in `by_products`, may have come or gone since.
        """
        # Another template may read other runs, or find its runs by a pattern.
        given = self.parameters.get("run") if self.template.is_built_in else None
        run = given if isinstance(given, Path) and "protocol" not in self.parameters else None
        for vector in dict.fromkeys([self.vector, True]):  # vector figures come with the others
            recipe = self._recipe(vector=vector)
            if execution := Execution.recall(
                recipe, output=output, by_products=by_products, run=run
            ):
                return execution
        return None

    def execute(
        self,
        recalled: Execution | None,
        *,
        jobs: int,
        update: Update,
        written: Callable[[], None] = lambda: None,
        drawn: Callable[[], None] = lambda: None,
    ) -> Execution | None:
        """Restore the `recalled` execution, or else run the cells and cache what they made.

        `written` is called once the manuscript can be `composed`, while figures may still be
        drawing. With no `jobs`, none is drawn. Returns the execution, unless it cannot be cached.
        """
        self._executed.mkdir()
        if recalled and recalled.restore(self._executed):
            write_body(self.template, self._executed)
            written()
            drawn()
            return recalled
        dependencies = execute(
            self.template,
            self.parameters,
            self.settings,
            folder=self._executed,
            jobs=jobs,
            vector=self.vector,
            update=update,
            written=written,
        )
        drawn()
        if not dependencies or not jobs:
            return None
        return Execution.keep(self._recipe(vector=self.vector), dependencies, self._executed)

    @cached_property
    def composed(self) -> ComposedDocument:
        """The executed template with the outline of the settings and the analyst's text."""
        main = self.template.is_main_report
        return compose(self._executed, self.prose, main=main, work=self.folder)

    def body(self, to: str) -> str:
        """The Markdown to typeset in the format `to`, which for slides is a part of the whole."""
        if to != "pptx":
            return self.composed.body
        default = self.template.front_matter.get("slides")
        default = default if default is None else names_in(default)
        return slides(self.composed.body, chosen=self.settings.slides, default=default)

    def copy_figures(self, work: Path) -> None:
        """Copy the figures and the analyst's pictures into `work`, for typesetting."""
        for source in filter(Path.is_dir, [self._executed / "figures", self.folder / "pictures"]):
            shutil.copytree(source, work / source.name, ignore=shutil.ignore_patterns("*.csv"))

    def files(self) -> dict[str, Path]:
        """The files that go with the documents, by their names in the output folder."""
        files = {path.name: path for path in self.folder.glob(PLACEHOLDER_FILE)}
        parts = [*self._executed.glob("figures/*"), *self._executed.glob("tables/*")]
        parts += self.folder.glob("tables/*")
        # The vector copy of a PNG image serves the PDF alone, and its points the HTML page.
        parts = [p for p in parts if p.suffix != points.SUFFIX]
        parts = [p for p in parts if p.suffix != ".svg" or not p.with_suffix(".png").exists()]
        files |= {f"{p.parent.name}/{p.name}": p for p in parts if self.composed.keeps(p)}
        return files | {RESULTS: self._executed / RESULTS}

    @property
    def _executed(self) -> Path:
        return self.folder / "executed"

    def _recipe(self, *, vector: bool) -> str:
        given = literal(self.parameters), self.settings, self.quarto.version, vector
        return execution_key(self.template.program, *given)
