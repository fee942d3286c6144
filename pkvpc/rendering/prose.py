"""Put into a report all that people wrote: their text, what it quotes and the works it cites."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from pkvpc.blocks import Ref
from pkvpc.errors import SettingsError
from pkvpc.formatting import listed, slug
from pkvpc.jobs.output import write_file
from pkvpc.rendering import outline, revisions
from pkvpc.rendering.analyst_source import AnalystSource
from pkvpc.rendering.analyst_text import M15, AnalystText, pictures_in
from pkvpc.rendering.kernel import RESULTS
from pkvpc.rendering.pandoc_reader import read_all
from pkvpc.rendering.placeholders import PLACEHOLDER_FILE, listing, placeholders
from pkvpc.rendering.quoting import Quoting
from pkvpc.rendering.references import Bibliography, add_chapter
from pkvpc.rendering.template import Template
from pkvpc.rendering.template_prose import TemplateProse, labels_in
from pkvpc.settings.schema import Settings


@dataclass(frozen=True)
class Prose:
    """The analyst's Markdown `files` by the names of their places, and the template's own prose."""

    settings: Settings
    files: Mapping[str, Path]
    template: Template | None = None

    def paths(self) -> list[Path]:
        """List the files that are read: texts, pictures, bibliographies and an earlier version."""
        texts = list(self.files.values())
        earlier = revisions.previous_files(self.settings)
        return [*texts, *pictures_in(texts), *self._bibliography.paths, *earlier]

    def add_chapters(self, root: outline.Section) -> outline.Section:
        """Add the chapters that `insert` fills, and return that of the references."""
        chapter = add_chapter(root)
        if self.settings.previous:
            revisions.add_appendix(root)
        return chapter

    def insert(
        self,
        root: outline.Section,
        references: outline.Section,
        *,
        dropped: set[str],
        executed: Path,
        work: Path,
    ) -> None:
        """Insert the texts, fill in the live values, and list the references and the changes.

        Parameters
        ----------
        references
            The chapter that `add_chapters` returned.
        dropped
            The labels of what the settings left out.
        executed
            The folder that holds the template's results and tables.
        work
            The folder that receives pictures, further tables and the list of placeholders.
        """
        settings, final = self.settings, self.settings.status == "final"
        sources = {name: AnalystSource.read(file) for name, file in self.files.items()}
        inputs = [source.for_pandoc() for source in sources.values()]
        read = read_all([*inputs, *self._bibliography.for_pandoc()])
        works = self._bibliography.works(read[len(inputs) :])
        texts = {name: (sources[name], read[n]["blocks"]) for n, name in enumerate(sources)}

        self._label_sections(root)
        has_slots = any(".slot" in section.marks for section in root.walk())
        tables = [name[4:] for name in outline.floats(root) if name.startswith("tbl-")]
        values = placeholders(root, json.loads((executed / RESULTS).read_bytes()), settings)
        quoting = Quoting(values, dict(self._labels(root)), self._bibliography.keys(works))
        place = "the folder that the setting “text” names"
        if self.template and self.template.text_folder:
            place = f"the subfolder “{self.template.text_folder}” of {place}"
        unfilled = list(AnalystText(texts, settings.text or work, quoting, work, place).fill(root))
        written_in = [self.template.path, *self.template.included] if self.template else []
        own = TemplateProse(written_in, quoting, dropped)
        own.fill(root)
        quoting.check(final=final)
        if unfilled and final:
            raise SettingsError(
                f"The status is final, but there is no text for {listed(unfilled)}.",
                remedy=f"Write it in {place}, or in a template of your own under a heading marked "
                "`.here`. Or drop the section with `sections.drop`, or keep the status `draft`.",
                file=settings.text,
            )
        if has_slots or self.files or quoting.quoted or settings.previous:
            listed_values = {**values, **{name: Ref(name) for name in quoting.labels}}
            write_file(work / PLACEHOLDER_FILE, listing(listed_values).encode())
        appendix = outline.named_sections(root).get(revisions.CHANGES)
        if settings.previous and appendix:
            versions = revisions.ReportVersion(settings.previous), revisions.ReportVersion(executed)
            appendix.chunks += revisions.changes(*versions, quoting, tables, work)
        outline.replace_dead_references(root, dropped)
        self._bibliography.list_works(root, references, works, own.cited)

    @property
    def _bibliography(self) -> Bibliography:
        return Bibliography.named_by(self.settings, self.template)

    def _label_sections(self, root: outline.Section) -> None:
        """Give a label to each section that a text or the template's prose may refer to."""
        body = root.markdown().lower()
        for name, section in outline.named_sections(root).items():
            if not section.identifier and (self.files or f"sec-{name}" in body):
                section.marks.insert(0, f"#sec-{slug(name)}")

    def _labels(self, root: outline.Section) -> Iterator[tuple[str, str]]:
        """Yield each name under which the text can refer to a part, with that part's label."""
        for name, section in outline.named_sections(root).items():
            if (label := section.identifier or "").startswith("sec-"):
                yield f"sec-{slug(name).lower()}", label
            if label == f"sec-{M15}":
                yield f"tbl-{M15}", f"tbl-{M15}"
        for label in labels_in(root.markdown()):
            if label == slug(label):
                yield label.lower(), label
