"""From the executed document to the one that is published, by the settings and the analyst's text.

Nothing here knows a template's sections, so it all holds for any template.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from pkvpc.errors import InputError, SettingsError, suggest
from pkvpc.formatting import listed, slug
from pkvpc.jobs.output import write_file
from pkvpc.rendering import markup, outline
from pkvpc.rendering.abbreviations import abbreviations
from pkvpc.rendering.analyst import M15, Analyst, own_floats
from pkvpc.rendering.execute import BODY
from pkvpc.rendering.kernel import RESULTS
from pkvpc.rendering.look import look
from pkvpc.rendering.placeholders import LIST, listing, placeholders
from pkvpc.rendering.restyle import styles_of
from pkvpc.rendering.table_layout import fit
from pkvpc.settings.schema import Settings


@dataclass(frozen=True)
class Composed:
    """The Markdown to publish, and the figures, tables and sections that it leaves out."""

    body: str
    dropped: set[str]

    def keeps(self, file: Path) -> bool:
        """Whether a file in ``figures/`` or ``tables/`` belongs to something that is shown."""
        kind = "fig" if file.parent.name == "figures" else "tbl"
        return f"{kind}-{file.stem}" not in self.dropped


def compose(
    executed: Path, settings: Settings, files: dict[str, Path], *, main: bool, work: Path
) -> Composed:
    """The document that was `executed` in a folder, with the analyst's `files`.

    The folder `work` gets the user's pictures and the list of placeholders.
    """
    root = outline.read_outline((executed / BODY).read_bytes().decode())
    has_slots = any(".slot" in section.marks for section in root.walk())
    # One settings file serves every template. It is held only to the main report, which has slots.
    strict = main and has_slots
    if strict and (settings.m15 or M15 in files):
        appendix = [f"#sec-{M15}", ".appendix", ".new-page"]
        root.children.append(outline.Section(1, "Assessment table", appendix, parent=root))
    if strict:
        _add_sections(root, settings)
        _check_styles(root, settings)
    if strict or not main:
        _check_files(root, files)
    before = outline.targets(root)
    _rearrange(root, settings, strict=strict)
    if settings.status == "final":
        outline.drop_hints(root)
    outline.drop_empty(root, kept=files)
    gone = before - outline.targets(root)

    for name, section in outline.named_sections(root).items():
        if files and not section.identifier:  # so that the text can refer to it
            section.marks.insert(0, f"#sec-{slug(name)}")
    values = placeholders(root, json.loads((executed / RESULTS).read_bytes()), settings)
    values = {**values, **own_floats(files)}
    if has_slots or files:
        write_file(work / LIST, listing(values).encode())
    unfilled = list(Analyst(files, settings.text or work, values, work).fill(root))
    if unfilled and settings.status == "final":
        raise SettingsError(
            f"The status is final, but there is no text for {listed(unfilled)}.",
            remedy="Write it in the folder that the setting `text` names, drop the section with "
            "`sections.drop`, or keep the status `draft`.",
            file=settings.text,
        )
    outline.mend_references(root, gone)
    _list_abbreviations(root, settings)
    return Composed(f"{look(settings, work=work)}\n\n{root.markdown()}\n", gone)


def _add_sections(root: outline.Section, settings: Settings) -> None:
    for name, new in settings.sections.add.items():
        names = outline.named_sections(root)
        if slug(name).lower() in names:
            raise SettingsError(
                f"`sections.add` cannot add `{name}`: the document has such a section.",
                remedy="Choose another name.",
            )
        if not (after := names.get(outline.section_name(new.after))):
            raise _unknown(f"sections.add.{name}.after", new.after, names)
        outline.add(name.lower(), new.title, after=after)


def _rearrange(root: outline.Section, settings: Settings, *, strict: bool) -> None:
    names = outline.named_sections(root)
    order = list(map(outline.section_name, settings.sections.order))
    if strict and (unknown := [name for name in order if name not in names]):
        raise _unknown("sections.order", unknown[0], names)
    outline.reorder([names[name] for name in order if name in names])
    floats = list(outline.floats(root))
    for pattern in settings.sections.drop:
        if not outline.drop(root, pattern, names=names, known=floats) and strict:
            raise _unknown("sections.drop", pattern, [*names, *floats])


def _check_files(root: outline.Section, files: Mapping[str, Path]) -> None:
    """A text that has no place would be lost without a word."""
    places = [*outline.named_sections(root), *(name.lower() for name in outline.floats(root))]
    for name, path in files.items():
        if name not in places:
            raise InputError(
                f"The document has no section, figure or table `{name}` for this text.",
                remedy=f"{suggest(name, places)} A file whose name starts with _ is passed over.",
                file=path,
            )


def _check_styles(root: outline.Section, settings: Settings) -> None:
    figures = [name[4:] for name in outline.floats(root) if name.startswith("fig-")]
    for pattern, style in settings.figures.items():
        if not any(styles_of(name, {pattern: style}) for name in figures):
            raise _unknown("figures", pattern, figures)


def _list_abbreviations(root: outline.Section, settings: Settings) -> None:
    """They open a document that has a title page."""
    body = root.markdown()
    if "{.pk-cover " in body and (
        used := abbreviations(markup.words(body), settings.abbreviations)
    ):
        rows = [list(entry) for entry in used.items()]
        head = ["Abbreviation", "Meaning"]
        table = markup.table(fit(head, rows, width=markup.TEXT_WIDTH, align="ll", widths=(1, 4)))
        if root.children and ".new-page" not in root.children[0].marks:
            root.children[0].marks.append(".new-page")
        root.children.insert(0, outline.Section(1, "Abbreviations", [".unnumbered"], [table]))


def _unknown(setting: str, name: str, known: Iterable[str]) -> SettingsError:
    cause = f"`{setting}` names `{name}`, which the document does not have."
    return SettingsError(cause, remedy=suggest(name, known))
