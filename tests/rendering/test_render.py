"""Whole renders with the real Quarto. Each takes seconds, so a test checks several things."""

import getpass
import html
import json
import re
import shutil
import tempfile
import zipfile
from pathlib import Path

import docx
import pytest
from PIL import Image
from pypdf import PdfReader

from pkvpc.errors import SettingsError, ToolError
from pkvpc.rendering.quarto import run_quarto
from pkvpc.rendering.render import render
from pkvpc.resources import TEMPLATES

SAMPLE = Path(__file__).with_name("sample.qmd")
FORMATS = ["html", "pdf", "docx"]
HOSTILE = '$a$ @fig-x *b* <b>&amp; "q" \\ #x[1] {{< include x >}} -- ... `c` // ω ]'
PLACES = "Title Fact Inline Notice Body Item Estimates Cell Panel Footnote Heading Caption Legend"
PLACES += " Listing"

OWN_TEMPLATE = """---
title: My analysis
bibliography: ../sources.bib
format: html
---

As @doe says, see @fig-points and @tbl-doses.

![](logo.png)

```{python}
#| label: fig-points
#| fig-cap: Some points
import pandas as pd
from plotnine import aes, geom_point, ggplot
data = pd.DataFrame({"dose": [10, 30], "arm": ["low", "high"]})
ggplot(data, aes("arm", "dose")) + geom_point()
```

```{python}
#| label: tbl-doses
#| tbl-cap: The doses
#| echo: true
data
```

```{python}
from pkvpc.blocks import Paragraph
from pkvpc.rendering.document import Document
Document().show(Paragraph("Bell \\a rang"))
print("*printed*")
```
"""


def squeeze(text):
    return "".join(text.split())


def text_of(path):
    """A document's text without white space, which line breaks would make unreliable."""
    if path.suffix == ".pdf":
        return squeeze("".join(page.extract_text() for page in PdfReader(path).pages))
    source = word_xml(path) if path.suffix == ".docx" else path.read_text(encoding="utf-8")
    source = re.sub(r"<w:instrText.*?</w:instrText>", "", source)
    return squeeze(html.unescape(re.sub(r"<[^>]*>", "", source)))


def word_xml(path):
    return zipfile.ZipFile(path).read("word/document.xml").decode()


def files(folder):
    paths = [path for path in folder.rglob("*") if path.is_file() and ".pkvpc" not in path.parts]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def check_html(path):
    source = path.read_text(encoding="utf-8")
    assert not re.search(r'(src|href)="(?!#|data:)|@import|url\(', source)
    alts = [html.unescape(alt) for alt in re.findall(r'<img[^>]* alt="([^"]*)"', source)]
    assert alts == [f"Caption {HOSTILE}"] * 2
    links = set(re.findall(r'href="#([^"]+)"', source))
    assert {"fig-plot-0", "tbl-long", "sec-model"} <= links <= set(re.findall('id="(.+?)"', source))


def check_pdf(path):
    pdf = PdfReader(path)
    pages = [squeeze(page.extract_text()) for page in pdf.pages]
    assert pdf.metadata.title == f"Title {HOSTILE}"
    assert {tuple(page.mediabox) for page in pdf.pages} == {(0, 0, 612, 792), (0, 0, 792, 612)}
    for number, page in enumerate(pages[1:], start=2):
        assert squeeze(f"Header {HOSTILE}") in page
        assert f"Page{number}of{len(pages)}" in page
    assert "Listoffigures" in pages[1]
    assert "Legend" not in pages[1]
    assert "Summary" in pages[2]
    assert "Results" not in pages[2]
    assert (
        sum("FileChecksum" in page for page in pages) == sum(".tab" in page for page in pages) > 1
    )
    assert "Summary" in [item.title for item in pdf.outline if not isinstance(item, list)]


def check_word(path):
    document, xml = docx.Document(path), word_xml(path)
    assert document.sections[0].header.paragraphs[0].text == f"Header {HOSTILE}"
    assert [len(table.rows) for table in document.tables] == [3, 4, 7, 71]
    assert xml.count("<w:tblHeader") == 2
    styles = [paragraph.style.name for paragraph in document.paragraphs]
    counts = [styles.count(name) for name in ("Table Caption", "Image Caption", "table of figures")]
    assert counts == [2, 2, 4]
    assert document.inline_shapes[0].width.inches == pytest.approx(6.5)
    targets = set(re.findall(r"REF (_Ref\d+)", xml))
    assert targets
    assert targets <= set(re.findall(r'w:name="(_Ref\d+)"', xml))


def test_a_report_holds_the_same_literal_text_in_every_format(tmp_path):
    paths = render(SAMPLE, parameters={"text": HOSTILE}, formats=FORMATS, output=tmp_path, stem="r")
    assert paths == tuple(tmp_path / f"r.{to}" for to in FORMATS)
    expected = [f"{place} {HOSTILE}" for place in PLACES.split()]
    expected += ["in Table 1, and the model is in Appendix A.", "See Section 1.2 and Table 2."]
    expected += [
        "Figure 2. Caption",
        "A.1 As it was run",
        "file69.tab" + "0123abcd" * 12,
        "*" * 130,
    ]
    for path, check in zip(paths, (check_html, check_pdf, check_word), strict=True):
        text = text_of(path)
        assert [words for words in expected if squeeze(words) not in text] == [], path.name
        check(path)
    word = zipfile.ZipFile(paths[2])
    parts = [word.read(name) for name in word.namelist() if name.endswith((".xml", ".rels"))]
    for content in [paths[0].read_bytes(), paths[1].read_bytes(), *parts]:
        for private in (f"{tempfile.gettempdir()}/pk", TEMPLATES, f"/{getpass.getuser()}/."):
            assert str(private).encode() not in content
    results = json.loads((tmp_path / "results.json").read_text())
    assert results == {"text": HOSTILE, "rows": 70, "missing": None}
    assert "'=1+1" in (tmp_path / "tables/estimates.csv").read_text(encoding="utf-8")


def test_rendering_again_gives_the_same_files_and_nothing_stale(tmp_path):
    def again(**parameters):
        render(SAMPLE, parameters=parameters, formats=["html"], output=tmp_path, stem="r")
        return files(tmp_path)

    (tmp_path / "discussion.md").write_text("Mine")
    assert "figures/plot-2.png" in again(figures=3)
    second = again()
    assert set(second) == {
        *("discussion.md", "r.html", "results.json", "tables/estimates.csv", "tables/long.csv"),
        *(f"figures/plot-{number}.{suffix}" for number in (0, 1) for suffix in ("png", "csv")),
    }
    assert again() == second
    assert second["discussion.md"] == b"Mine"


def test_a_users_own_template_keeps_its_ordinary_outputs_and_files(tmp_path):
    folder = tmp_path / "my reports é"
    folder.mkdir()
    (folder / "own.qmd").write_text(OWN_TEMPLATE)
    (tmp_path / "sources.bib").write_text("@book{doe, author={Doe}, title={Doses}, year={2001}}")
    Image.new("RGB", (20, 20)).save(folder / "logo.png")
    paths = render(folder / "own.qmd", parameters={}, formats=FORMATS, output=tmp_path, stem="own")
    expected = ["My analysis", "see Figure 1 and Table 1", "Figure 1. Some points", "30 high"]
    expected += ["Table 1. The doses", "*printed*", "2001", "Bell"]
    for path in paths:
        text = text_of(path)
        assert [words for words in expected if squeeze(words) not in text] == [], path.name
    assert len(docx.Document(paths[2]).inline_shapes) == 2
    assert paths[0].read_text(encoding="utf-8").count('src="data:image/png') == 2


def test_plain_quarto_renders_the_same_template(tmp_path):
    shutil.copytree(TEMPLATES / "_extensions", tmp_path / "_extensions")
    copy = shutil.copy(SAMPLE, tmp_path)
    assert run_quarto(["render", copy, "--to", "pkvpc-typst", "-P", "text:Plain"]) == 0
    assert "Figure2.CaptionPlain" in text_of(tmp_path / "sample.pdf")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("See @fig-absent.", "refers to fig-absent"),
        ("```{=typst}\n#absent\n```", "unknown variable"),
    ],
)
def test_a_document_that_quarto_cannot_make_gives_a_message_and_no_output(tmp_path, text, message):
    (tmp_path / "t.qmd").write_text(text)
    with pytest.raises(ToolError, match=message):
        render(tmp_path / "t.qmd", parameters={}, formats=["pdf"], output=tmp_path / "o", stem="r")
    assert not (tmp_path / "o").exists()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"parameters": {"figure": 1}}, SettingsError, "Did you mean `figures`"),
        ({"formats": ["doc"]}, SettingsError, "Did you mean `docx`"),
        ({"stem": "mine"}, ToolError, "no record of writing"),
    ],
)
def test_refusals_come_before_the_work(tmp_path, monkeypatch, options, error, message):
    monkeypatch.setattr("pkvpc.rendering.render.ensure_quarto", pytest.fail)
    (tmp_path / "mine.html").write_text("Mine")
    defaults = {"parameters": {}, "formats": ["html"], "output": tmp_path, "stem": "r"}
    with pytest.raises(error, match=message):
        render(SAMPLE, **defaults | options)
