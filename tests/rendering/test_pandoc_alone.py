"""pkvpc's own templates skip Quarto, and must give the documents that it would."""

import re

import pytest
from PIL import Image
from pypdf import PdfReader

import pkvpc
from pkvpc.rendering.template import read_template
from pkvpc.resources import TEMPLATES
from tests.documents import HOSTILE, text_of, word_xml
from tests.made_run import make_run, true_ofv

pytestmark = pytest.mark.sweep

TEXT = """The OFV was {{ofv}}.^[A *note*.]
See @eq-cl, @tbl-arms, @fig-arms, @fig-cwres and @sec-why.

$$ CL = \\theta_1 $$ {#eq-cl}

$$ a = b $$

## Why {#sec-why}

- One [@pkvpc:beal2001]
    1. Two

> A [link](https://example.org) and `code`.

| Arm | Source |
| --- | --- |
| C~max~ $x$ | @eq-cl, @fig-arms |

: The *arms* {#tbl-arms}

![Design](arms.png){#fig-arms}
"""


@pytest.fixture(scope="module")
def documents(tmp_path_factory):
    """For each format, the report of the built-in template and that of its copy."""
    folder = tmp_path_factory.mktemp("alone")
    run = make_run(folder / "run", ofv=true_ofv())
    (folder / "text").mkdir()
    (folder / "text/discussion.md").write_text(TEXT, encoding="utf-8")
    Image.new("RGB", (200, 100)).save(folder / "text/arms.png")
    (copy := folder / "evaluation.qmd").write_bytes((TEMPLATES / copy.name).read_bytes())
    assert not read_template(copy).is_built_in
    settings = {"simulation.replicates": 50, "text": folder / "text", "title": HOSTILE}
    settings |= {"logo": folder / "text/arms.png", "sections.drop": ["fig-iwres", "tbl-origins"]}
    options = {"to": "html,pdf,docx", "settings": settings}
    ours = pkvpc.report(run, output=folder / "ours", **options)
    theirs = pkvpc.report(run, template=copy, output=folder / "theirs", **options)
    return {a.suffix: (a, b) for a, b in zip(ours, theirs, strict=True)}


def test_the_pages_of_the_pdf_are_the_same(documents):
    ours, theirs = ([p.extract_text() for p in PdfReader(each).pages] for each in documents[".pdf"])
    assert ours == theirs
    assert "Equation 1" in " ".join(" ".join(ours).split())


def test_the_body_of_the_word_file_is_the_same(documents):
    numbered = re.compile(r'rId\d+| (?:w:)?id="\d+"')
    ours, theirs = (numbered.sub("", word_xml(each)).split("<w:p>") for each in documents[".docx"])
    assert ours == theirs


def test_the_page_has_the_same_words_and_links(documents, tmp_path):
    found = []
    for each in documents[".html"]:
        body = each.read_text(encoding="utf-8").partition("<body>")[2].partition("</main>")[0]
        (tmp_path / "body.html").write_text(body, encoding="utf-8")
        found.append((text_of(tmp_path / "body.html"), re.findall(r'href="([^"]*)"', body)))
    assert found[0] == found[1]
