"""Apply the settings and the analyst's text to the Markdown that a template produced.

Nothing here depends on particular sections, so it works for any template.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from pkvpc.errors import InputError, SettingsError, suggest
from pkvpc.formatting import slug
from pkvpc.jobs.progress import announce
from pkvpc.rendering import markup, outline
from pkvpc.rendering.abbreviations import abbreviations
from pkvpc.rendering.analyst_text import M15
from pkvpc.rendering.execute import BODY
from pkvpc.rendering.page_style import page_style
from pkvpc.rendering.prose import Prose
from pkvpc.rendering.slots import close_written_slots
from pkvpc.rendering.table_layout import fit
from pkvpc.settings.document import styles_of
from pkvpc.settings.schema import Settings


@dataclass(frozen=True)
class ComposedDocument:
    """The final Markdown `body`, and the names of the figures, tables and sections `dropped`."""

    body: str
    dropped: set[str]

    def keeps(self, file: Path) -> bool:
        """Whether a file in ``figures/`` or ``tables/`` belongs to one that was not dropped."""
        kind = "fig" if file.parent.name == "figures" else "tbl"
        return f"{kind}-{file.stem}" not in self.dropped


def compose(executed: Path, prose: Prose, *, main: bool, work: Path) -> ComposedDocument:
    """Add, reorder and drop sections as the settings say, and insert the analyst's text.

    Parameters
    ----------
    executed
        The folder that holds the template's Markdown and results.
    prose
        The settings, the analyst's Markdown files and the template.
    main
        Whether this is a main report, such as the evaluation or the analysis, and not a companion.
    work
        The folder that receives the user's pictures and the list of placeholders.
    """
    settings, files = prose.settings, prose.files
    root = outline.read_outline((executed / BODY).read_bytes().decode())
    has_slots = any(".slot" in section.marks for section in root.walk())
    # One settings file serves every template, so a name in it that the document lacks is an error
    # only for a main report, and only if it has slots: sections for the analyst to write.
    strict = main and has_slots
    close_written_slots(root)
    if M15 in files or (strict and settings.m15):
        appendix = [f"#sec-{M15}", ".appendix", ".new-page"]
        root.children.append(outline.Section(1, "Assessment table", appendix, parent=root))
    _add_sections(root, settings, files, strict=strict)
    references = prose.add_chapters(root)
    if strict:
        _check_styles(root, settings)
    _check_files(root, files, strict=strict or not main)
    before = outline.targets(root)
    _rearrange(root, settings, strict=strict)
    for name in sorted(set(files) - set(_places(root))):
        announce(f"{files[name]} is not in the report: `sections.drop` leaves out its place.")
    if settings.status == "final":
        outline.drop_hints(root)
    outline.drop_empty(root, kept=files)
    gone = before - outline.targets(root)

    prose.insert(root, references, dropped=gone, executed=executed, work=work)
    if not prose.template or prose.template.has_title_page:
        _list_abbreviations(root, settings)
    return ComposedDocument(f"{page_style(settings, work=work)}\n\n{root.markdown()}\n", gone)


def _add_sections(
    root: outline.Section, settings: Settings, files: Mapping[str, Path], *, strict: bool
) -> None:
    """Add the sections in ``sections.add``: all if `strict`, or else only those with a text."""
    for name, new in settings.sections.add.items():
        names = outline.named_sections(root)
        if not strict:
            new_names = {slug(name).lower(), slug(new.title).lower()}
            if new_names.isdisjoint(files) or not new_names.isdisjoint(names):
                continue
        if slug(name).lower() in names:
            raise SettingsError(
                f"`sections.add` cannot add `{name}`: the document has such a section.",
                remedy="Choose another name.",
            )
        if not (after := names.get(outline.section_name(new.after))):
            raise _unknown(f"sections.add.{name}.after", new.after, names)
        outline.add(name.lower(), new.title, after=after)


def _rearrange(root: outline.Section, settings: Settings, *, strict: bool) -> None:
    """Apply ``sections.order`` and ``sections.drop``. If `strict`, refuse an unknown name."""
    names = outline.named_sections(root)
    order = list(map(outline.section_name, settings.sections.order))
    if strict and (unknown := [name for name in order if name not in names]):
        raise _unknown("sections.order", unknown[0], names)
    outline.reorder([names[name] for name in order if name in names])
    floats = list(outline.floats(root))
    for pattern in settings.sections.drop:
        if not outline.drop(root, pattern, names=names, known=floats) and strict:
            raise _unknown("sections.drop", pattern, [*names, *floats])


def _places(root: outline.Section) -> list[str]:
    """List the sections, figures and tables for which the analyst can supply a text."""
    return [*outline.named_sections(root), *(name.lower() for name in outline.floats(root))]


def _check_files(root: outline.Section, files: Mapping[str, Path], *, strict: bool) -> None:
    """Refuse an analyst's file whose name matches no section, figure or table."""
    places = _places(root)
    advice = "A file whose name starts with _ is passed over."
    if not strict:
        advice += (
            " If the text is for another report, give this template a subfolder of its own with "
            "`text-folder: NAME` in its front matter."
        )
    for name, path in files.items():
        if name not in places:
            raise InputError(
                f"The document has no section, figure or table `{name}` for this text.",
                remedy=f"{suggest(name, places)} {advice}",
                file=path,
            )


def _check_styles(root: outline.Section, settings: Settings) -> None:
    """Refuse a pattern in the setting ``figures`` that matches no figure."""
    figures = [name[4:] for name in outline.floats(root) if name.startswith("fig-")]
    for pattern, style in settings.figures.items():
        if not any(styles_of(name, {pattern: style}) for name in figures):
            raise _unknown("figures", pattern, figures)


def _list_abbreviations(root: outline.Section, settings: Settings) -> None:
    """Put a list of the abbreviations used at the front of a document that has a title page."""
    body = root.markdown()
    if "{.pk-cover " in body and (
        used := abbreviations(markup.words(body), settings.abbreviations)
    ):
        rows = [list(entry) for entry in used.items()]
        head = ["Abbreviation", "Meaning"]
        table = markup.table(fit(head, rows, width=markup.TEXT_WIDTH, align="ll", widths=(1, 4)))
        if root.children and ".new-page" not in root.children[0].marks:
            root.children[0].marks.append(".new-page")
        marks = [".unnumbered", ".pk-front"]
        root.children.insert(0, outline.Section(1, "Abbreviations", marks, [table]))


def _unknown(setting: str, name: str, known: Iterable[str]) -> SettingsError:
    cause = f"`{setting}` names `{name}`, which the document does not have."
    advice = (
        "If it is meant for another report, the analysis report can have its own outline and "
        "styles in `analysis.sections` and `analysis.figures`."
    )
    return SettingsError(cause, remedy=f"{suggest(name, known)} {advice}")
