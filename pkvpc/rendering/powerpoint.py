"""Prepare a company's PowerPoint template for Pandoc, and fit each slide's content to the slide."""

import io
import math
import zipfile
import zlib
from pathlib import Path
from typing import Any

import pptx
from lxml.etree import XMLSyntaxError
from pptx.enum.shapes import PP_PLACEHOLDER
from pptx.enum.text import MSO_ANCHOR
from pptx.exc import PythonPptxError
from pptx.shapes.picture import Picture
from pptx.util import Emu, Pt

from pkvpc.errors import InputError

MOST_MEGABYTES = 100  # of a template, unpacked
_TEMPLATE, _DECK = (b"presentationml.%s.main+xml" % kind for kind in (b"template", b"presentation"))
_TITLES = (PP_PLACEHOLDER.TITLE, PP_PLACEHOLDER.CENTER_TITLE)
_CONTENT = (PP_PLACEHOLDER.OBJECT, PP_PLACEHOLDER.BODY)
_BELOW_TITLE = {"content": _CONTENT, "a subtitle": (PP_PLACEHOLDER.SUBTITLE, *_CONTENT)}
_UNREADABLE = (
    *(OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error),  # as an archive
    *(LookupError, ValueError, PythonPptxError, XMLSyntaxError),
)
_CHARACTER, _LINE = 0.52, 1.2  # a letter's mean width and a line's height, in ems
_TABLE_TYPE = 1.1  # points for each inch of a table's width, at which its columns hold their words
_Box = tuple[int, int, int, int]  # left, top, width and height


def copy_template(source: Path, target: Path) -> None:
    """Copy a ``.pptx`` or ``.potx`` template to `target`, with layouts as Pandoc expects them."""
    try:
        deck = pptx.Presentation(_as_deck(source))
        layouts = list(deck.slide_layouts)
    except _UNREADABLE:
        layouts = []
    if not (layouts and deck.slide_width):
        raise InputError(
            "This is not a PowerPoint presentation or template that can be read.",
            remedy="Check its name, or save it as .pptx or .potx, without macros or a password.",
            file=source,
        )

    def layout(name: str, second: str, suitable: list[Any]) -> Any:
        """Take the layout of this `name`, or else give that to the first `suitable` one."""
        named = [each for each in layouts if each.name.casefold() == name.casefold()]
        for found in (named or suitable)[:1]:
            if _places(found, _TITLES) and _places(found, _BELOW_TITLE[second]):
                found.name = name
                layouts.remove(found)
                return found
        raise InputError(
            f"The template has no layout “{name}” with placeholders for a title and for {second}.",
            remedy="Add one under View, Slide Master, or give that name to one of them.",
            file=source,
        )

    plain = [each for each in layouts if _places(each, _TITLES) and len(_places(each)) == 1]
    plain.sort(key=lambda each: (_is_cover(each), not _places(each, [PP_PLACEHOLDER.OBJECT])))
    _declare(layout("Title and Content", "content", plain), PP_PLACEHOLDER.OBJECT, _CONTENT)
    covers = sorted(filter(_is_cover, layouts), key=lambda each: not _places(each, _TITLES[1:]))
    cover = layout("Title Slide", "a subtitle", covers)
    _declare(cover, PP_PLACEHOLDER.CENTER_TITLE, _TITLES)
    _declare(cover, PP_PLACEHOLDER.SUBTITLE, _CONTENT)
    deck.save(str(target))


def _is_cover(layout: Any) -> bool:
    is_first = layout == layout.slide_master.slide_layouts[0]
    return is_first or bool(_places(layout, [PP_PLACEHOLDER.CENTER_TITLE]))


def _declare(layout: Any, kind: PP_PLACEHOLDER, alike: Any) -> None:
    """Give a layout a placeholder of the one `kind` that Pandoc fills, by changing one `alike`."""
    if not _places(layout, [kind]):
        _places(layout, alike)[0].element.ph.type = kind


def _as_deck(source: Path) -> io.BytesIO:
    """Read a file as a presentation, from which a template differs only in its declared type."""
    with zipfile.ZipFile(source) as given, zipfile.ZipFile(deck := io.BytesIO(), "w") as copy:
        if sum(part.file_size for part in given.infolist()) > MOST_MEGABYTES * 1e6:
            raise InputError(
                f"The template holds more than {MOST_MEGABYTES} MB.",
                remedy="Delete its slides, which are not used, or compress its pictures.",
                file=source,
            )
        for name in given.namelist():
            if name.endswith("vbaProject.bin"):
                raise ValueError("it has macros")
            content, is_types = given.read(name), name == "[Content_Types].xml"
            copy.writestr(name, content.replace(_TEMPLATE, _DECK) if is_types else content)
    return deck


def _places(layout: Any, kinds: Any = _CONTENT) -> list[Any]:
    return [each for each in layout.placeholders if each.placeholder_format.type in kinds]


def finish_slides(document: Path) -> None:
    """Size the titles, text, tables and figures of Pandoc's deck, and print their notes by them."""
    deck = pptx.Presentation(str(document))
    for slide in list(deck.slides)[1:]:
        title, places = slide.shapes.title, _places(slide.slide_layout)
        if title is None or not places:
            continue
        room = places[0].left, places[0].top, places[0].width, places[0].height
        _fit_text(title.text_frame, title.width, title.height, most=22)
        notes = slide.notes_slide.notes_text_frame if slide.has_notes_slide else None
        note = "\n".join(filter(None, notes.text.splitlines())) if notes else ""
        for shape in [each for each in slide.shapes if each != title]:
            if isinstance(shape, Picture):
                _fit_figure(slide, shape, room, note)
            elif shape.has_table:
                _fit_table(slide, shape, room, note)
            elif shape.is_placeholder and shape.placeholder_format.type in _CONTENT:
                _fit_text(shape.text_frame, room[2] * 0.9, room[3] * 0.85, most=16)
    deck.save(str(document))


def _height(text: str, width: float, size: float) -> float:
    """Estimate the height of wrapped text, at a font `size` in points."""
    across = max(width / (Pt(size) * _CHARACTER), 1)
    return (
        sum(max(math.ceil(len(line) / across), 1) for line in text.split("\n")) * Pt(size) * _LINE
    )


def _fit_text(frame: Any, width: float, height: float, *, most: int) -> None:
    """Give text the largest size, up to `most` points, at which it fits."""
    sizes = (size for size in range(most, 7, -1) if _height(frame.text, width, size) <= height)
    _set_size(frame, next(sizes, 7))


def _set_size(frame: Any, size: float) -> None:
    for paragraph in frame.paragraphs:
        # A paragraph without text would keep the template's size, and with it its height.
        if not paragraph.text:
            paragraph.add_run().text = "\xa0"
        for run in paragraph.runs:
            run.font.size = Pt(size)


def _add_note(slide: Any, note: str, box: _Box, *, most: int) -> None:
    """Print a note on the slide, if there is room; it is in the speaker's notes in any case."""
    if _height(note, box[2], 8) > box[3]:
        note = "See the notes to this slide."
    frame = slide.shapes.add_textbox(*map(Emu, box)).text_frame
    frame.text, frame.word_wrap = note, True
    frame.margin_left = frame.margin_right = frame.margin_top = frame.margin_bottom = 0
    _fit_text(frame, box[2], box[3], most=most)


def _fit_figure(slide: Any, picture: Picture, room: _Box, note: str) -> None:
    """Fill the room with a figure, and put its note beside it or, if it is wide, beneath it."""
    left, top, width, height = room
    across, down = picture.image.size
    beside = min(width * 0.72 / across, height / down)
    beneath = min(width / across, (height - (_height(note, width, 10) + Pt(8)) * bool(note)) / down)
    is_beside = bool(note) and beside >= beneath
    scale = beside if is_beside else beneath
    w, h = round(across * scale), round(down * scale)
    at = left if is_beside else left + (width - w) // 2
    picture.left, picture.top, picture.width, picture.height = map(Emu, (at, top, w, h))
    if is_beside:
        _add_note(slide, note, (left + w + Pt(12), top, width - w - Pt(12), height), most=10)
    elif note:
        _add_note(slide, note, (left, top + h + Pt(6), width, height - h), most=10)


def _fit_table(slide: Any, shape: Any, room: _Box, note: str) -> None:
    """Give a table the largest type at which it fits, and put its notes beneath it."""
    left, top, width, height = room
    table, margin = shape.table, Pt(4)
    whole = sum(column.width for column in table.columns)
    for column in table.columns:
        column.width = Emu(column.width * width // whole)
    for row in table.rows:
        first, *others = row.cells
        is_bold = all(run.font.bold for run in first.text_frame.paragraphs[0].runs)
        if others and first.text and is_bold and not any(cell.text for cell in others):
            first.merge(others[-1])  # a subheading

    def heights(size: int) -> list[int]:
        def of(cell: Any, column: Any) -> float:
            across = width if cell.is_merge_origin else column.width
            return _height(cell.text, across - 2 * margin, size) + margin

        return [round(max(map(of, row.cells, table.columns))) for row in table.rows]

    kept = min(_height(note, width, 8), height / 5) + Pt(6) if note else 0
    most = round(_TABLE_TYPE * Emu(width).inches)
    size = next((size for size in range(most, 8, -1) if sum(heights(size)) <= height - kept), 8)
    for row, needed in zip(table.rows, heights(size), strict=True):
        row.height = Emu(needed)
        for cell in row.cells:
            _set_size(cell.text_frame, size)
            cell.margin_left = cell.margin_right = margin
            cell.margin_top = cell.margin_bottom = margin // 2
            cell.vertical_anchor = MSO_ANCHOR.MIDDLE
    shape.left, shape.top = Emu(left), Emu(top)
    if note:
        # In a wider font than was allowed for, a cell wraps and the table grows.
        spare = height - shape.height - Pt(6) - _height(note, width, 10)
        below = shape.height + Pt(6) + round(min(max(spare, 0), 2 * _LINE * Pt(size)))
        _add_note(slide, note, (left, top + below, width, max(height - below, Pt(12))), most=10)
