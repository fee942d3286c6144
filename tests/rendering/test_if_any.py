"""A section marked ``.if-any`` is published only if it has something to show."""

from pkvpc.rendering import outline

BODY = """# Fit

## Residuals {.if-any}

::: pk-lead
Only a lead.
:::

## Calibration {.if-any}

A finding.

## Individual fits {.if-any}

## Influence
"""


def test_an_empty_section_stays_only_for_the_analysts_text():
    root = outline.read_outline(BODY)
    outline.drop_empty(root, kept={"individual-fits"})
    titles = [section.title for section in root.children[0].children]
    assert titles == ["Calibration", "Individual fits", "Influence"]
