import zipfile

import pptx
import pytest
from pptx.enum.shapes import MSO_SHAPE_TYPE
from pptx.shapes.picture import Picture

import pkvpc
from pkvpc.blocks import Notice
from pkvpc.rendering import markup
from pkvpc.rendering.powerpoint import copy_template, finish_slides
from pkvpc.rendering.slides import slides
from tests.made_run import make_run, true_ofv

WARNING = markup.markdown(Notice("Mismatch", "The files differ.", "warning"))
BODY = f"""# Summary

Some words.

![A](<figures/a.png>){{#fig-a}}

# Results

More words.

{WARNING}

![B](<figures/b.png>){{#fig-b}}

# Pages {{.appendix}}

![C](<figures/c.png>){{#fig-c1}}
"""


def test_a_tables_note_leaves_room_for_a_heading_that_wraps(tmp_path):
    deck = pptx.Presentation()
    *_, slide = (deck.slides.add_slide(deck.slide_layouts[n]) for n in (0, 1))
    slide.shapes.add_table(3, 2, 0, 0, 1000, 1000)
    slide.notes_slide.notes_text_frame.text = "RSE: relative standard error."
    for shape in [each for each in slide.placeholders if each != slide.shapes.title]:
        shape.element.getparent().remove(shape.element)
    deck.save(file := tmp_path / "deck.pptx")
    finish_slides(file)
    *_, table, note = pptx.Presentation(file).slides[1].shapes
    assert note.top - (table.top + table.height) > table.table.rows[0].height


@pytest.mark.parametrize(
    ("chosen", "default", "expected"),
    [
        ((), None, ["fig-a", "fig-b"]),
        ((), ["summary", "fig-b"], ["Some words", "fig-b"]),
        (["fig-c*"], ["summary"], ["fig-c1"]),
    ],
)
def test_a_deck_has_what_is_chosen_and_every_warning(chosen, default, expected):
    deck = slides(BODY, chosen=chosen, default=default)
    parts = ["Some words", "More words", "fig-a", "fig-b", "fig-c1"]
    assert [part for part in parts if part in deck] == expected
    assert WARNING in deck


def test_a_choice_that_names_nothing_is_refused():
    with pytest.raises(pkvpc.PkvpcError, match="summary"):
        slides(BODY, chosen=["sumary"], default=None)


def company_template(path):
    """A German ``.potx`` with 4:3 slides and a slide of its own."""
    deck = pptx.Presentation()
    deck.slide_layouts[0].name, deck.slide_layouts[1].name = "Titelfolie", "Titel und Inhalt"
    deck.slide_master.name = "ACME"
    deck.slides.add_slide(deck.slide_layouts[0]).shapes.title.text = "Beispiel"
    deck.save(plain := path.with_suffix(".pptx"))
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(path, "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b"presentation.main", b"template.main"))
    return path


def test_a_template_gets_the_layouts_names_of_pandoc_or_is_refused(tmp_path):
    copy_template(company_template(tmp_path / "acme.potx"), tmp_path / "copy.pptx")
    names = [layout.name for layout in pptx.Presentation(tmp_path / "copy.pptx").slide_layouts]
    assert names[:2] == ["Title Slide", "Title and Content"]
    (tmp_path / "old.ppt").write_bytes(b"\xd0\xcf\x11\xe0")
    with pytest.raises(pkvpc.PkvpcError, match="not a PowerPoint"):
        copy_template(tmp_path / "old.ppt", tmp_path / "copy.pptx")


def changed_template(folder, *changes):
    """PowerPoint's default template, with bytes replaced in the parts that have a name."""
    pptx.Presentation().save(plain := folder / "plain.pptx")
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(folder / "own.pptx", "w") as target:
        for name in source.namelist():
            content = source.read(name)
            for part, old, new in changes:
                content = content.replace(old, new) if part in name else content
            target.writestr(name, content)
    return folder / "own.pptx"


@pytest.mark.parametrize("name", [b"Title Slide", b"Cover"])
def test_placeholders_for_text_become_those_that_pandoc_fills(tmp_path, name):
    source = changed_template(
        tmp_path,
        ("Layout1.xml", b"Title Slide", name),
        ("Layout1.xml", b"ctrTitle", b"title"),
        ("Layout1.xml", b"subTitle", b"body"),
        ("Layout2.xml", b'<p:ph idx="1"', b'<p:ph type="body" idx="1"'),
    )
    copy_template(source, tmp_path / "copy.pptx")
    layouts = list(pptx.Presentation(tmp_path / "copy.pptx").slide_layouts)[:2]
    kinds = {x.name: [p.placeholder_format.type.name for p in x.placeholders][:2] for x in layouts}
    assert kinds == {
        "Title Slide": ["CENTER_TITLE", "SUBTITLE"],
        "Title and Content": ["TITLE", "OBJECT"],
    }


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("Layout1.xml", b"subTitle", b"pic"), "“Title Slide” with .* a subtitle"),
        (("Layout2.xml", b'type="title"', b'type="pic"'), "“Title and Content” with"),
        (("presentation.xml", b"p:sldSz", b"p:other"), "not a PowerPoint"),
        (("slideMaster1.xml.rels", b"slideLayout2.", b"gone."), "not a PowerPoint"),
    ],
)
def test_a_template_that_would_lose_text_or_is_damaged_is_refused(tmp_path, change, message):
    with pytest.raises(pkvpc.PkvpcError, match=message):
        copy_template(changed_template(tmp_path, change), tmp_path / "copy.pptx")


@pytest.mark.sweep
def test_the_deck_is_editable_and_on_the_companys_template(tmp_path):
    settings = {"simulation.replicates": 20, "compound": "<AB*1*>"}
    settings |= {"powerpoint_template": company_template(tmp_path / "acme.potx")}
    run = make_run(tmp_path / "runs/1", ofv=true_ofv())
    (file,) = pkvpc.report(run, to="pptx", output=tmp_path / "out", settings=settings)
    deck = pptx.Presentation(file)
    assert (deck.slide_master.name, deck.slide_width / deck.slide_height) == ("ACME", 4 / 3)
    titles = [slide.shapes.title.text for slide in deck.slides]
    assert titles[:2] == ["Model evaluation report", "Summary"]
    assert "<AB*1*> · DRAFT" in deck.slides[0].placeholders[1].text
    estimates = deck.slides[titles.index("Parameter estimates (run1)")]
    table = next(shape.table for shape in estimates.shapes if shape.has_table)
    row = next(row for row in table.rows if row.cells[0].text == "V (L)")
    assert "40.0" in [cell.text for cell in row.cells]
    shapes = [shape for slide in list(deck.slides)[1:] for shape in slide.shapes]
    assert sum(isinstance(shape, Picture) for shape in shapes) >= 6
    for shape in (each for each in shapes if each.shape_type != MSO_SHAPE_TYPE.PLACEHOLDER):
        assert 0 <= shape.left < shape.left + shape.width <= deck.slide_width
        assert 0 <= shape.top < shape.top + shape.height <= deck.slide_height
