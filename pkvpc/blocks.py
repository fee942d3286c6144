"""What a document is made of.

Every string in a block is literal text, never markup, so a user's words stay words.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeAlias

if TYPE_CHECKING:
    import pandas as pd
    from plotnine import ggplot


@dataclass(frozen=True)
class Ref:
    """A numbered link to a figure, table or section, such as ``Ref("fig-vpc")``."""

    target: str


@dataclass(frozen=True)
class Strong:
    """Bold text."""

    text: str


@dataclass(frozen=True)
class Math:
    """A formula in a line of text, in TeX. Put a user's words into it with `tex_text`."""

    tex: str


def tex_text(text: str) -> str:
    r"""TeX that shows any text upright and as it stands.

    >>> print(tex_text("CL_F (%)"))
    \text{CL\_F (\%)}
    """
    return rf"\text{{{' '.join(text.split()).translate(_TEX_ESCAPES)}}}"


# TeX has no escape for the last three that every format reads, so look-alikes stand in.
_TEX_ESCAPES = str.maketrans(
    {sign: f"\\{sign}" for sign in "#$%&_{}"} | {"\\": "∖", "^": "ˆ", "~": "∼"}
)

Inline: TypeAlias = str | Ref | Strong | Math
Text: TypeAlias = Inline | Sequence[Inline]


@dataclass(frozen=True)
class Paragraph:
    """Running text."""

    text: Text


@dataclass(frozen=True)
class Hint:
    """A paragraph for the analyst, on using pkvpc. A report whose status is final has none."""

    text: Text


@dataclass(frozen=True)
class Bullets:
    """A list with bullets."""

    items: Sequence[Text]


@dataclass(frozen=True)
class Heading:
    """A numbered heading; level 1 is a chapter. With a `name`, ``sec-<name>`` refers to it.

    A chapter that is an `appendix` is lettered.
    """

    text: str
    level: int = 3
    name: str = ""
    appendix: bool = False
    new_page: bool = False


@dataclass(frozen=True)
class Notice:
    """A box that stands out: why a section is `missing`, or a `warning` about the whole report."""

    title: str
    text: Text
    kind: Literal["missing", "warning"] = "missing"


@dataclass(frozen=True)
class Verbatim:
    """Lines in a fixed-width font, highlighted if `language` is ``"nonmem"``."""

    text: str
    language: Literal["nonmem", "text"] = "text"


@dataclass(frozen=True)
class Equation:
    """Formulas in TeX, each on a line of its own. Put a user's words into one with `tex_text`.

    A line is never broken: split a long one with ``aligned``.
    """

    tex: str | Sequence[str]


@dataclass(frozen=True, eq=False)
class Figure:
    """A numbered figure, saved as ``figures/<name>.png`` and referred to as ``fig-<name>``.

    Its size is the plot's ``figure_size``. `caption` is one sentence, for the list of figures;
    `note` follows it and makes the figure stand alone. `data` is saved as ``figures/<name>.csv``.
    A `landscape` figure gets a page that is turned, with room for 9 by 5 inches. One that is
    `subject_level` shows single subjects, and is left out when the settings say so.
    """

    name: str
    plot: ggplot
    caption: str
    note: str = ""
    data: pd.DataFrame | None = None
    landscape: bool = False
    subject_level: bool = False


@dataclass(frozen=True, eq=False)
class Table:
    """A numbered table, saved as ``tables/<name>.csv`` and referred to as ``tbl-<name>``.

    `cells` holds formatted strings under the column headings. `align` has an ``l``, ``c`` or
    ``r`` per column (default: the first left, the others right), and `widths` their relative
    widths (default: from the content). `groups` gives each row the heading of its panel. The CSV
    holds `data`, the unrounded values, or else the cells. `landscape` and `subject_level` are as
    for a `Figure`.
    """

    name: str
    cells: pd.DataFrame
    caption: str
    notes: Sequence[str] = ()
    align: str = ""
    widths: Sequence[float] = ()
    groups: Sequence[str] = ()
    data: pd.DataFrame | None = None
    landscape: bool = False
    subject_level: bool = False


@dataclass(frozen=True)
class TitlePage:
    """The cover, followed by the contents and the lists of tables and figures.

    `header` runs along the top of the later pages. The status, the date and the logo are added.
    """

    title: str
    subtitle: str
    facts: Mapping[str, str]
    header: str
    signatures: Sequence[str] = ()


Block: TypeAlias = (
    Paragraph | Hint | Bullets | Heading | Notice | Verbatim | Equation | Figure | Table | TitlePage
)
