import zipfile

import docx
import pytest
from docx.opc.constants import RELATIONSHIP_TYPE

from pkvpc.errors import InputError
from pkvpc.rendering.word_template import copy_template


def test_a_dotx_file_becomes_a_document(tmp_path):
    docx.Document().save(tmp_path / "a.docx")
    with (
        zipfile.ZipFile(tmp_path / "a.docx") as old,
        zipfile.ZipFile(tmp_path / "a.dotx", "w") as new,
    ):
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"document.main", b"template.main"))
    copy_template(tmp_path / "a.dotx", tmp_path / "b.docx")
    assert docx.Document(tmp_path / "b.docx").styles["Heading 1"]


def test_what_is_no_template_or_would_fetch_a_file_is_refused(tmp_path):
    (tmp_path / "text.docx").write_text("Words")
    linked = docx.Document()
    linked.sections[0].header.part.relate_to("logo.png", RELATIONSHIP_TYPE.IMAGE, is_external=True)
    linked.save(tmp_path / "linked.docx")
    for name, cause in [("text", "not a Word"), ("absent", "not a Word"), ("linked", "to fetch")]:
        with pytest.raises(InputError, match=cause):
            copy_template(tmp_path / f"{name}.docx", tmp_path / "copy.docx")
