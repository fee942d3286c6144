"""Reuse the blocks of a section: under other names, or divided between body and appendix."""

from collections.abc import Iterable
from dataclasses import replace
from fnmatch import fnmatchcase

from pkvpc.blocks import Block, Bullets, Figure, Inline, Paragraph, Ref, Table, Text


def prefixed(prefix: str, *sections: Iterable[Block]) -> list[Block]:
    """Put `prefix` and a hyphen before the name of each figure and table, and mend references."""
    blocks = [block for each in sections for block in each]
    floats = [block for block in blocks if isinstance(block, Figure | Table)]
    labels = {
        block.target: replace(block, name=f"{prefix}-{block.name}").target for block in floats
    }

    def inline(part: Inline) -> Inline:
        return Ref(labels.get(part.target, part.target)) if isinstance(part, Ref) else part

    def text(given: Text) -> Text:
        return inline(given) if isinstance(given, Inline) else list(map(inline, given))

    def renamed(block: Block) -> Block:
        match block:
            case Paragraph():
                return Paragraph(text(block.text))
            case Bullets():
                return Bullets(list(map(text, block.items)))
            case Figure():
                return replace(block, name=f"{prefix}-{block.name}", note=text(block.note))
            case Table():
                notes = list(map(text, block.notes))
                return replace(block, name=f"{prefix}-{block.name}", notes=notes)
        return block

    return list(map(renamed, blocks))


def divided(blocks: Iterable[Block], *patterns: str) -> tuple[list[Block], list[Block]]:
    """Take out the figures and tables whose labels match `patterns`, with their introductions.

    Returns the blocks that remain, and those that were taken out.
    """

    def labels(block: Block) -> list[str]:
        if isinstance(block, Figure | Table):
            return [block.target]
        if isinstance(block, Paragraph) and not isinstance(block.text, Inline):
            return [part.target for part in block.text if isinstance(part, Ref)]
        return []

    kept: list[Block] = []
    taken: list[Block] = []
    for block in blocks:
        matches = [any(fnmatchcase(each, p) for p in patterns) for each in labels(block)]
        (taken if matches and all(matches) else kept).append(block)
    return kept, taken
