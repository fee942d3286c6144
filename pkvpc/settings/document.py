"""The settings of a report document: its status, the analyst's text, its outline and its style."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, ValidationInfo

from pkvpc.settings.fields import Names, Numbers, SettingsGroup


def _located(path: Path, info: ValidationInfo) -> Path:
    """Resolve a path relative to its settings file.

    A settings file that was found with a run, and not named by the user, may only point to paths in
    or below its own folder.
    """
    context = info.context or {}
    folder = Path(context.get("folder") or "").resolve()
    path = (folder / path).resolve()
    if context.get("confined") and not path.is_relative_to(folder):
        raise ValueError(
            "it should be in or below the folder of this file; give other places with -c or -P"
        )
    return path


def _rising(limits: tuple[float, ...]) -> tuple[float, ...]:
    if len(limits) != 2 or limits[0] >= limits[1]:
        raise ValueError("it should be two numbers, the lower one first")
    return limits


def _colour(text: str) -> str:
    digits = text.removeprefix("#").upper()
    if len(digits) != 6 or digits.strip("0123456789ABCDEF"):
        raise ValueError('it should be six hexadecimal digits, as in "#1F4E79"')
    return digits


# A report lists its settings, so a path is serialised as its file name alone.
SettingsPath = Annotated[
    Path, AfterValidator(_located), PlainSerializer(lambda path: path.name, when_used="json")
]
SettingsPaths = Annotated[
    tuple[SettingsPath, ...],
    BeforeValidator(lambda given: [given] if isinstance(given, str | Path) else given or ()),
]
Limits = Annotated[Numbers, AfterValidator(_rising)]
Colour = Annotated[str, AfterValidator(_colour)]


class NewSection(SettingsGroup):
    """A section that the analyst adds, after the section named in `after` and at the same level."""

    title: str
    after: str


class Sections(SettingsGroup):
    """Changes to the template's outline: sections to drop, to reorder and to add."""

    drop: Names = ()
    order: Names = ()
    add: dict[str, NewSection] = Field(default_factory=dict)


class FigureStyle(SettingsGroup):
    """Changes to a figure's appearance. Width and height are in inches, and font size in points."""

    caption: str | None = None
    x_label: str | None = None
    y_label: str | None = None
    x_limits: Limits | None = None
    y_limits: Limits | None = None
    width: Annotated[float, Field(ge=2, le=9)] | None = None
    height: Annotated[float, Field(ge=1.5, le=7.5)] | None = None
    font_size: Annotated[float, Field(ge=6, le=16)] | None = None
    legend: Literal["bottom", "top", "left", "right", "none"] | None = None
    landscape: bool | None = None


def styles_of(name: str, styles: Mapping[str, FigureStyle]) -> list[FigureStyle]:
    """List the styles whose key, a name or a wildcard pattern, matches the figure `name`."""
    return [
        style
        for pattern, style in styles.items()
        if fnmatchcase(name.lower(), pattern.lower().removeprefix("fig-"))
    ]


class Colors(SettingsGroup):
    """The colour of titles and headings, and the background of a table's subheading rows."""

    heading: Colour = "000000"
    table: Colour = "EEEEEE"


class DocumentSettings(SettingsGroup):
    """The settings that apply to any template."""

    status: Literal["draft", "final"] = "draft"
    text: SettingsPath | None = None
    bibliography: SettingsPaths = ()
    csl: SettingsPath | None = None
    previous: SettingsPath | None = None
    m15: bool = False
    signatures: Names = ("Author", "Reviewer", "Approver")
    abbreviations: dict[str, str | None] = Field(default_factory=dict)
    sections: Sections = Field(default_factory=Sections)
    figures: dict[str, FigureStyle] = Field(default_factory=dict)
    subject_level: bool = True
    paper: Literal["letter", "a4"] = "letter"
    logo: SettingsPath | None = None
    colors: Colors = Field(default_factory=Colors)
    word_template: SettingsPath | None = None
    powerpoint_template: SettingsPath | None = None
    slides: Names = ()
