"""Give a Word document the report's page, styles, header and footer."""

from pathlib import Path
from typing import Any

import docx
from docx.enum.style import WD_STYLE_TYPE
from docx.enum.text import WD_ALIGN_PARAGRAPH, WD_TAB_ALIGNMENT, WD_TAB_LEADER
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls, qn
from docx.shared import Inches, Pt, RGBColor

from pkvpc.rendering.markup import LANDSCAPE, MAX_HEIGHT, TEXT_WIDTH

_SERIF = "Times New Roman"
_MONOSPACE = "Courier New"
_PANDOC_WIDTH = Pt(419)  # Pandoc, which does not know the page, narrows pictures to 420 points
_W = nsdecls("w")

# Size, bold, and the space before and after, all in points.
_STYLES = {
    "Normal": (11, False, 0, 0),
    "Body Text": (11, False, 0, 7),
    "First Paragraph": (11, False, 0, 7),
    "Compact": (11, False, 0, 3),
    "Title": (20, True, 0, 8),
    "Subtitle": (13, False, 0, 14),
    "Author": (11, False, 0, 2),
    "Date": (11, False, 0, 2),
    "Cover Title": (22, True, 110, 10),
    "Cover Subtitle": (14, False, 0, 40),
    "Cover Text": (11, False, 3, 3),
    "Contents Heading": (14, True, 16, 8),
    "Heading 1": (14, True, 18, 8),
    "Heading 2": (12, True, 14, 6),
    "Heading 3": (11, True, 12, 4),
    "Heading 4": (11, True, 10, 4),
    "toc 1": (11, True, 6, 0),
    "toc 2": (11, False, 1, 0),
    "toc 3": (11, False, 1, 0),
    "table of figures": (10, False, 2, 0),
    "Caption": (10, False, 4, 4),
    "Table Caption": (10, False, 10, 4),
    "Image Caption": (10, False, 4, 4),
    "Figure": (11, False, 8, 0),
    "Equation": (11, False, 2, 4),
    "Table Text": (9, False, 1.5, 1.5),
    "Note": (9, False, 2, 10),
    "Table Note": (9, False, 2, 0),
    "Notice": (10, False, 4, 6),
    "Warning": (10, False, 4, 6),
    "Listing": (8, False, 0, 0),
    "Header": (9, False, 0, 0),
    "Footer": (9, False, 0, 0),
}
_KEPT_WITH_NEXT = ("Contents Heading", "Table Caption", "Figure")
_CENTRED = ("Cover Title", "Cover Subtitle", "Figure", "Footer")
_ALL_SIDES = ("top", "left", "bottom", "right")
_BORDERS = {"Notice": (["left"], 18), "Warning": (_ALL_SIDES, 12), "Header": (["bottom"], 4)}


def finish_word(path: Path, *, restyle: bool) -> None:
    """Complete the file in place. Without `restyle`, a company's styles and page are kept."""
    document = docx.Document(str(path))
    styles = {style.name.lower(): style for style in document.styles}
    for name in _STYLES:
        if restyle or name.lower() not in styles:
            if name.lower() not in styles:
                styles[name.lower()] = _new_style(document, name)
            _set_style(styles[name.lower()], name)
    # A break inside a heading would leave an empty line behind, and show in the contents.
    in_headings = "w:body/w:p[starts-with(w:pPr/w:pStyle/@w:val, 'Heading')]"
    for run in document.element.xpath(f"{in_headings}/w:r[w:br/@w:type='page']"):
        run.getparent().pPr.pageBreakBefore_val = True
        run.getparent().remove(run)
    covers = document.element.xpath("w:body/w:p[w:pPr/w:pStyle/@w:val='CoverTitle']")
    if covers:
        document.core_properties.title = covers[0].text[:255]
        # Only Word knows the page numbers, so ask it to fill them in on opening.
        later = document.settings.element.xpath("w:footnotePr | w:compat | w:rsids | m:mathPr")
        for element in later[:1]:
            element.addprevious(parse_xml(f'<w:updateFields {_W} w:val="true"/>'))
    if restyle:
        styles["hyperlink"].font.color.rgb = RGBColor(0x12, 0x3A, 0x7A)
        _set_page(document, has_cover=bool(covers))
        _fit_pictures(document)
    document.save(str(path))


def _new_style(document: Any, name: str) -> Any:
    builtin = name.islower() or name in ("Header", "Footer")
    style = document.styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH, builtin=builtin)
    if name.startswith("toc"):
        style.style_id = name.upper().replace(" ", "")
    elif name == "table of figures":
        style.style_id = "TableofFigures"
    return style


def _set_style(style: Any, name: str) -> None:
    size, bold, before, after = _STYLES[name]
    style.element.remove_all("w:rPr")  # the theme's fonts and colours would win over ours
    font, paragraph = style.font, style.paragraph_format
    font.name = _MONOSPACE if name == "Listing" else _SERIF
    font.size, font.bold, font.italic = Pt(size), bold, False
    if name in _BORDERS:
        sides, eighths = _BORDERS[name]
        line = f'w:val="single" w:sz="{eighths}" w:space="4" w:color="555555"'
        borders = "".join(f"<w:{side} {line}/>" for side in sides)
        style.element.remove_all("w:pPr")
        style.element.get_or_add_pPr().append(parse_xml(f"<w:pBdr {_W}>{borders}</w:pBdr>"))
    paragraph.space_before, paragraph.space_after = Pt(before), Pt(after)
    paragraph.widow_control = True
    paragraph.alignment = WD_ALIGN_PARAGRAPH.CENTER if name in _CENTRED else WD_ALIGN_PARAGRAPH.LEFT
    if name in _KEPT_WITH_NEXT:
        paragraph.keep_with_next = True
    if name.startswith(("toc", "table of")):
        paragraph.left_indent = Inches({"toc 2": 0.2, "toc 3": 0.4}.get(name, 0))
        paragraph.right_indent = Inches(0.4)
        paragraph.tab_stops.add_tab_stop(
            Inches(TEXT_WIDTH), WD_TAB_ALIGNMENT.RIGHT, WD_TAB_LEADER.DOTS
        )


def _set_page(document: Any, *, has_cover: bool) -> None:
    for section in document.sections:
        sideways = section._sectPr.xpath("w:pgSz[@w:orient='landscape']")
        section.page_width, section.page_height = map(Inches, (11, 8.5) if sideways else (8.5, 11))
        section.left_margin = section.right_margin = Inches(1)
        section.top_margin = section.bottom_margin = Inches(1)
        section.header_distance = section.footer_distance = Inches(0.5)
        section.gutter = 0
    first = document.sections[0]  # the others take over its header and footer
    first.different_first_page_header_footer = has_cover
    properties = document.core_properties
    first.header.paragraphs[0].text = properties.subject or properties.title
    footer = first.footer.paragraphs[0]
    for words, field in [("Page ", "PAGE"), (" of ", "NUMPAGES")]:
        footer.add_run(words)
        number = parse_xml(f"<w:fldSimple {_W}><w:r><w:t>1</w:t></w:r></w:fldSimple>")
        number.set(qn("w:instr"), field)
        footer._p.append(number)


def _fit_pictures(document: Any) -> None:
    for picture in document.inline_shapes:
        for side in "LRTB":  # LibreOffice would otherwise push the picture into the margin
            picture._inline.set(f"dist{side}", "0")
        width, height = picture.width, picture.height
        if width > _PANDOC_WIDTH:
            turned = picture._inline.xpath("following::w:sectPr[1]/w:pgSz[@w:orient='landscape']")
            room = LANDSCAPE if turned else (TEXT_WIDTH, MAX_HEIGHT)
            scale = min(Inches(room[0]) / width, Inches(room[1]) / height)
            picture.width, picture.height = round(width * scale), round(height * scale)
