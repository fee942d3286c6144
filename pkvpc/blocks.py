"""The building blocks of a report: paragraphs, headings, figures, tables and so on.

Every string in a block is literal text. It is never read as Markdown, so a label such as ``CL*WT``
is printed exactly as it was typed.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, TypeAlias

from pkvpc.display import Displayed, Result

if TYPE_CHECKING:
    import pandas as pd
    from plotnine import ggplot


@dataclass(frozen=True)
class Ref:
    """A numbered link to a figure, table or section, such as ``Ref("fig-vpc")``."""

    target: str


@dataclass(frozen=True)
class Cite:
    """A citation of the works behind pkvpc's methods, such as ``Cite("bergstrand2011")``.

    Attributes
    ----------
    keys
        One key or several, from the Quarto extension's ``references.bib``, without ``pkvpc:``.
    in_text
        Whether the authors are part of the sentence, as in "Beal (2001)", and not "(Beal 2001)".
    """

    keys: str | Sequence[str]
    in_text: bool = False


@dataclass(frozen=True)
class Strong:
    """Bold text."""

    text: str


@dataclass(frozen=True)
class Math:
    """A formula in a line of text, in TeX. Put a user's words into it with `tex_text`."""

    tex: str


def tex_text(text: str) -> str:
    r"""Escape `text` for use in a TeX formula, where it is printed upright and literally.

    >>> print(tex_text("CL_F (%)"))
    \text{CL\_F (\%)}
    """
    return rf"\text{{{' '.join(text.split()).translate(_TEX_ESCAPES)}}}"


# No TeX escape for the last three works in every output format, so look-alikes replace them.
_TEX_ESCAPES = str.maketrans(
    {sign: f"\\{sign}" for sign in "#$%&_{}"} | {"\\": "∖", "^": "ˆ", "~": "∼"}
)

Inline: TypeAlias = str | Ref | Cite | Strong | Math
Text: TypeAlias = Inline | Sequence[Inline]


@dataclass(frozen=True)
class Paragraph(Displayed):
    """A paragraph of text, which may mix strings with `Ref`, `Cite`, `Strong` and `Math`."""

    text: Text


@dataclass(frozen=True)
class Hint(Displayed):
    """A paragraph of advice to the analyst on using pkvpc. It is left out of a final report."""

    text: Text


@dataclass(frozen=True)
class Bullets(Displayed):
    """A bulleted list."""

    items: Sequence[Text]


@dataclass(frozen=True)
class Heading(Displayed):
    """A numbered heading.

    Attributes
    ----------
    level
        1 for a chapter, 2 for a section, and so on.
    name
        If given, ``Ref("sec-<name>")`` links to the heading.
    appendix
        Whether the chapter is an appendix, which gets a letter in place of a number.
    new_page
        Whether the heading starts a new page.
    """

    text: str
    level: int = 3
    name: str = ""
    appendix: bool = False
    new_page: bool = False


@dataclass(frozen=True)
class Notice(Displayed):
    """A highlighted box that says why a section is missing, or warns about the whole report."""

    title: str
    text: Text
    kind: Literal["missing", "warning"] = "missing"


@dataclass(frozen=True)
class Verbatim(Displayed):
    """Lines in a fixed-width font, highlighted if `language` is ``"nonmem"``."""

    text: str
    language: Literal["nonmem", "text"] = "text"


@dataclass(frozen=True)
class Equation(Displayed):
    """One or more displayed formulas in TeX, one per line.

    Escape a user's words with `tex_text`. Lines are not wrapped, so split a long formula with TeX's
    ``aligned`` environment.
    """

    tex: str | Sequence[str]


@dataclass(frozen=True, eq=False)
class Figure(Result):
    """A numbered figure, saved as ``figures/<name>.png`` and referred to as ``fig-<name>``.

    Attributes
    ----------
    plot
        The plot, which is drawn at its theme's ``figure_size``.
    caption
        One sentence, which also appears in the list of figures.
    note
        Further explanation, printed after the caption.
    data
        The plotted values, saved as ``figures/<name>.csv``.
    landscape
        Whether the figure gets a landscape page, which has room for 9 by 5 inches.
    subject_level
        Whether it shows individual subjects, and so is withheld under ``subject_level: false``.
    """

    name: str
    plot: ggplot
    caption: Text
    note: Text = ""
    data: pd.DataFrame | None = None
    landscape: bool = False
    subject_level: bool = False

    @property
    def target(self) -> str:
        """The target of a `Ref` to this figure."""
        return f"fig-{self.name}"


@dataclass(frozen=True, eq=False)
class Table(Result):
    """A numbered table, saved as ``tables/<name>.csv`` and referred to as ``tbl-<name>``.

    Attributes
    ----------
    cells
        The formatted strings to print, under the column headings.
    notes
        The footnotes.
    align
        An ``l``, ``c`` or ``r`` for each column. By default the first is left-aligned and the
        others are right-aligned.
    widths
        The columns' relative widths. By default they follow from the content.
    groups
        For each row, the subheading under which it is printed.
    data
        The unrounded values for the CSV file. Without them, the file holds `cells`.
    landscape, subject_level
        As for a `Figure`.
    heads
        What to print in place of a column's name or a group's; None leaves the column out. The CSV
        file and the placeholders keep the names, so the wording can change without breaking them.
    row_labels
        For each row, what to print in place of its first cell, which remains the row's name.
        None leaves the row out, and keeps its placeholders.
    values
        Single values for the analyst's text, with a row for each row of `cells`. A column such as
        ``lower`` or ``unit`` gives the placeholder ``table.row.lower``. A number is rounded to
        three digits, and a string is quoted as it is. A column ``name`` gives rows further
        names, one to a line.
    """

    name: str
    cells: pd.DataFrame
    caption: Text
    notes: Sequence[Text] = ()
    align: str = ""
    widths: Sequence[float] = ()
    groups: Sequence[str] = ()
    data: pd.DataFrame | None = None
    landscape: bool = False
    subject_level: bool = False
    heads: Mapping[str, str | None] = field(default_factory=dict)
    row_labels: Sequence[str | None] = ()
    values: pd.DataFrame | None = None

    @property
    def target(self) -> str:
        """The target of a `Ref` to this table."""
        return f"tbl-{self.name}"


@dataclass(frozen=True)
class TitlePage(Displayed):
    """The cover page, followed by the table of contents and the lists of tables and figures.

    The draft status, the date and the logo are added automatically.

    Attributes
    ----------
    facts
        Labelled values to list on the cover, such as the compound and the study.
    header
        The running header of the later pages.
    signatures
        The roles, such as Author, that get a line to sign on.
    """

    title: str
    subtitle: str
    facts: Mapping[str, str]
    header: str
    signatures: Sequence[str] = ()


Block: TypeAlias = (
    Paragraph | Hint | Bullets | Heading | Notice | Verbatim | Equation | Figure | Table | TitlePage
)


class Blocks(list[Block], Result):
    """The blocks of one section: a list, which Jupyter shows as its text, tables and figures."""
