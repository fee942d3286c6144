"""The evaluation template's blocks, without rendering it."""

import re

from pkvpc import sections
from pkvpc.blocks import Figure, Paragraph, Ref, Table
from pkvpc.resources import TEMPLATES

TEMPLATE = (TEMPLATES / "evaluation.qmd").read_text(encoding="utf-8")


def all_blocks(analysis):
    arguments = {"analysis": analysis, "run": analysis.run}
    blocks = [sections.title_page(analysis, kind="Report")]
    for name, argument in re.findall(r"sections\.(\w+)\((\w+)(?:, refits=True)?\)", TEMPLATE):
        made = getattr(sections, name)(arguments[argument])
        blocks += [made] if isinstance(made, Table) else made
    return blocks


def check_references(blocks):
    """Every figure and table has a name of its own, and every link a target."""
    names = [f"fig-{block.name}" for block in blocks if isinstance(block, Figure)]
    names += [f"tbl-{block.name}" for block in blocks if isinstance(block, Table)]
    assert len(names) == len(set(names))
    texts = [block.text for block in blocks if isinstance(block, Paragraph)]
    links = {part.target for text in texts for part in text if isinstance(part, Ref)}
    assert links <= {*names, *re.findall(r"#(sec-[\w-]+)", TEMPLATE)}
