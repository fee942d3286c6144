"""Choose what a deck of slides shows of a report. The filter ``to-slides.lua`` makes the slides."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from pkvpc.errors import SettingsError, suggest
from pkvpc.rendering import markup, outline
from pkvpc.rendering.subject_level import NOTICE

_FOR_FILTERS = re.compile(r"::: \{\.pk-(?:look|cover) ")
_WARNING = '::: {.pk-notice kind="warning"}'
_TEXT = re.compile(r"(?:::: \{\.pk-lead\}\s+)?(?!:::|```|~~~|<!--|!\[|\$\$|\|)\S")


def slides(body: str, *, chosen: Sequence[str], default: Sequence[str] | None) -> str:
    """Reduce a report's Markdown to its warnings and to what is `chosen`, or else the `default`.

    Both list labels of figures and tables, which may have wildcards, and names of sections whose
    text is wanted. A wildcard reaches into the appendices only if it matches nothing before them.
    Without either list, the slides are of all figures and tables.
    """
    root = outline.read_outline(body)
    names, floats = outline.named_sections(root), outline.floats(root)
    patterns = [pattern.lower() for pattern in chosen or default or ("fig-*", "tbl-*")]
    texts = [names.get(outline.section_name(pattern)) for pattern in patterns]
    chapters = (each for each in root.children if ".appendix" not in each.marks)
    in_body = {root, *(section for each in chapters for section in each.walk())}
    labels = []
    for pattern in patterns:
        found = [label for label in floats if fnmatchcase(label.lower(), pattern)]
        labels += [label for label in found if floats[label][0] in in_body] or found
    if chosen and not labels and not any(texts):
        raise SettingsError(
            "`slides` names no figure, table or section of this report.",
            remedy=suggest(chosen[0], [*floats, *names]),
        )
    withheld = markup.markdown(NOTICE)
    shown = {floats[label][1] for label in labels if withheld not in floats[label][1]}
    holding = {chunk for _, chunk in floats.values()}

    def parts(section: outline.Section) -> Iterator[str]:
        text = [c for c in section.chunks if _TEXT.match(c) and c not in holding]
        if text and section in texts:
            yield from [f"## {section.title} {{.unnumbered}}", *text]
        yield from (c for c in section.chunks if c in shown or _FOR_FILTERS.match(c))

    chunks = [chunk for section in root.walk() for chunk in section.chunks]
    warnings = list(dict.fromkeys(chunk for chunk in chunks if chunk.startswith(_WARNING)))
    deck = ["## Warnings {.unnumbered}", *warnings] if warnings else []
    deck += [part for section in root.walk() for part in parts(section)]
    works: dict[str, object] = next(markup.contents("pk-bibliography", body), {})
    deck.append(markup.data("pk-bibliography", works | {"listed": False}))
    # Slides have no numbers to refer to, so the filter takes out the words that do.
    return outline.without_references("\n\n".join(deck)) + "\n"
