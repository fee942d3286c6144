"""Reading what a render wrote."""

import html
import re
import shutil
import zipfile

import pytest
from pypdf import PdfReader

HOSTILE = '$a$ @fig-x *b* <b>&amp; "q" \\ #x[1] {{< include x >}} -- ... `c` // ω ]'


def squeeze(text):
    return "".join(text.split())


def text_of(path):
    """A document's text without white space, which line breaks would make unreliable."""
    if path.suffix == ".pdf":
        return squeeze("".join(page.extract_text() for page in PdfReader(path).pages))
    source = word_xml(path) if path.suffix == ".docx" else path.read_text(encoding="utf-8")
    source = re.sub(r"<w:instrText.*?</w:instrText>", "", source)
    return squeeze(html.unescape(re.sub(r'<(?:[^>"]|"[^"]*")*>', "", source)))


def lacking(path, expected):
    """Those of the expected texts that a document does not show."""
    text = text_of(path)
    return [words for words in expected if squeeze(words) not in text]


def word_xml(path):
    return zipfile.ZipFile(path).read("word/document.xml").decode()


def files(folder):
    paths = [path for path in folder.rglob("*") if path.is_file() and ".pkvpc" not in path.parts]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def program(*names):
    """The first of these programs that is installed; without one, the test is skipped."""
    found = next(filter(None, map(shutil.which, names)), None)
    return found or pytest.skip(f"{names[0]} is not installed")
