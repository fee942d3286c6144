"""The analyst's Quarto Markdown, bibliography and live values, and the list of changes."""

import json
import random
import re
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image
from pydantic import ValidationError

from pkvpc.blocks import Cite, Paragraph, Table
from pkvpc.errors import InputError, SettingsError
from pkvpc.rendering import markup
from pkvpc.rendering.analyst_markdown import AnalystMarkdown
from pkvpc.rendering.analyst_source import AnalystSource
from pkvpc.rendering.analyst_text import text_files
from pkvpc.rendering.compose import compose
from pkvpc.rendering.execute import BODY
from pkvpc.rendering.pandoc_reader import read_all
from pkvpc.rendering.prose import Prose
from pkvpc.rendering.publish import publish
from pkvpc.rendering.quarto import ensure_quarto
from pkvpc.rendering.quoting import Quoting
from pkvpc.rendering.revisions import check_previous
from pkvpc.rendering.template import read_template
from pkvpc.settings.schema import Settings
from tests.documents import HOSTILE, lacking, text_of, word_xml

CELLS = pd.DataFrame({"Name": ["CL/F (L/h)"], "Estimate": ["1.50"], "CI": ["-1.20 to 1,900"]})
VALUES = pd.DataFrame({"name": ["THETA1"], "unit": ["L/h"], "cv": [30.04], "upper": ["1,900"]})
METHODS = Paragraph(["Own ", Cite(["beal2001", "bergstrand2011"]), "."])
TEMPLATE = f"""# Methods

{markup.markdown(Table("fit", CELLS, "Fit", values=VALUES))}

PROSE

# Discussion {{.slot}}

# Code {{.appendix}}
"""
BIB = r"""@article{mine, author={Bergstrand, M.}, title={My copy}, year=2011,
  doi={https://doi.org/10.1208/S12248-011-9255-Z}}
@book{odd, author={Zo{\"e}, A.}, title={On $\alpha$ <script>x</script> \#panic()}, year=2020,
  url={javascript:alert(1)}}
@book{unused, author={Nobody, A.}, title={Never cited}, year=2020}
"""
NUMBERED = """<?xml version="1.0" encoding="utf-8"?>
<style xmlns="http://purl.org/net/xbiblio/csl" class="in-text" version="1.0">
<info><title>Numbers</title><id>numbers</id></info>
<citation><layout prefix="[" suffix="]" delimiter=","><text variable="citation-number"/></layout>
</citation><bibliography second-field-align="flush"><layout>
<text variable="citation-number" suffix="."/><text variable="title"/>
<text variable="URL" prefix=" "/></layout></bibliography></style>
"""


@pytest.fixture
def composed(tmp_path):
    def composed(text="Done.", *, prose="", front="{}", results=(), **given):
        (tmp_path / "text").mkdir(exist_ok=True)
        (tmp_path / "text/discussion.md").write_text(text, encoding="utf-8")
        (tmp_path / BODY).write_text(body := TEMPLATE.replace("PROSE", prose), encoding="utf-8")
        (tmp_path / "own.qmd").write_text(f"---\n{front}\n---\n{body}", encoding="utf-8")
        results = {"ofv": 12.5, "small": 1.5e-7, "label": HOSTILE, **dict(results)}
        (tmp_path / "results.json").write_text(json.dumps(results))
        settings = Settings(text=tmp_path / "text", **given)
        files, template = text_files(settings.text, ""), read_template(tmp_path / "own.qmd")
        return compose(tmp_path, Prose(settings, files, template), main=True, work=tmp_path).body

    return composed


def written(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


@pytest.mark.parametrize(
    "to", ["html", *(pytest.param(to, marks=pytest.mark.sweep) for to in ("pdf", "docx"))]
)
def test_quarto_markdown_is_typeset_with_one_list_of_references(composed, tmp_path, to):
    text = """Mine [@odd; @mine].^[A *note*.] See @eq-cl, @tbl-arms, @fig-arms and @sec-why.

$$ CL = {{fit.cl_f.estimate}} $$ {#eq-cl}

## Why {#sec-why}

| Arm | Source |
| --- | --- |
| C~max~ $x$[^a] | in [@odd] |

: The *arms* {#tbl-arms}

[^a]: Of a cell.

![Design](arms.png){#fig-arms}

[Web](https://example.org) [a](javascript:alert(1)) [b](file:///x) [c]{onclick="x"} {{label}}
"""
    Image.new("RGB", (20, 10)).save(written(tmp_path / "text/arms.png", ""))
    written(tmp_path / "refs.bib", BIB)
    prose = f"{markup.markdown(METHODS)} Typed [@odd], {{{{label}}}}, @eq-cl, ${{{{ofv}}}}$."
    style = written(tmp_path / "numbers.csl", NUMBERED)
    body = composed(text, prose=prose, front="bibliography: refs.bib", csl=style, status="final")
    document = publish(
        read_template(tmp_path / "own.qmd"),
        body,
        Settings(),
        to=to,
        work=tmp_path / to,
        quarto=ensure_quarto(),
        copy_figures=lambda work: (tmp_path / "pictures").rename(work / "pictures"),
    )
    expected = [f"Own [1,2]. Typed [3], {HOSTILE}, Equation 1,", "Mine [3,2]."]
    expected += [] if to == "docx" else ["A note."]
    expected += [
        "See Equation 1, Table 2, Figure 1 and Section 2.1.",
        "Table 2. The arms",
        "in [3]",
    ]
    expected += ["a Of a cell.", f"Web a (javascript:alert(1)) b (file:///x) c {HOSTILE}"]
    expected += ["3 References 1. Ways to fit", "2. My copy 3. On α <script>x</script> #panic()"]
    assert lacking(document, expected) == []
    assert not re.search("Nevercited|Prediction-corrected|pkhex", text_of(document))
    if to == "html":
        source = document.read_text(encoding="utf-8")
        assert "<mn>1.50</mn>" in source
        assert "<mn>12.500</mn>" in source
        assert not re.search(r"onclick\s*=", source)
        targets = set(re.findall(r'href="(?!#|data:)([^"]*)"', source))
        assert targets == {"https://example.org", "https://doi.org/10.1023/A:1012299115260"} | {
            "https://doi.org/10.1208/S12248-011-9255-Z"
        }
    if to == "docx":
        assert b">note<" in zipfile.ZipFile(document).read("word/footnotes.xml")
        assert word_xml(document).count("<m:oMath>") == 3
        assert b"javascript" not in zipfile.ZipFile(document).read("word/_rels/document.xml.rels")


def test_the_references_come_before_the_appendices_and_only_if_something_is_cited(composed):
    assert "References" not in composed()
    chapters = re.findall(r"^# (\w+)", composed("As @pkvpc:beal2001 did."), re.M)
    assert chapters == ["Methods", "Discussion", "References", "Code"]
    added = {"add": {"references": {"title": "Literature", "after": "methods"}}}
    assert "References" not in composed("As @pkvpc:beal2001 did.", sections=added)
    own_place = composed(prose=f"{markup.markdown(METHODS)}\n\n# References")
    assert re.findall(r"^# (\w+)", own_place, re.M)[:2] == ["Methods", "References"]


@pytest.mark.parametrize(
    ("typed", "shown", "cause"),
    [
        ("[@nobody]", "[unknown citation: @nobody]", "no work `nobody`"),
        ("@tbl-fits", "[unknown reference: @tbl-fits]", "Did you mean `tbl-fit`"),
    ],
)
@pytest.mark.parametrize("file", ["discussion.md", "own.qmd"])
def test_an_unknown_citation_or_reference_stops_only_a_final_report(
    composed, typed, shown, cause, file
):
    where = {"text" if file.endswith(".md") else "prose": f"`@code` a@b.org \\@c\nSee {typed}."}
    assert shown in markup.words(composed(**where))
    with pytest.raises(InputError, match=rf"{file}, line \d+: .*{cause}") as refusal:
        composed(**where, status="final")
    assert typed in refusal.value.file.read_text().splitlines()[refusal.value.line - 1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('$#read("x")$', "cannot be typeset"),
        ("$$ a \\label{b} $$ {#eq-a}\n@eq-a", "cannot be typeset"),
        ("$\\newcommand{\\a}{b}\\a$", "cannot be typeset"),
        ("![A](https://example.org/a.png)", "file in the folder"),
        ("![A](../own.png)", "outside the folder"),
        ("## A {#sec-methods}", "already has the label"),
        ("$a = {{fit.cl_f.lowr}}$", "no placeholder"),
    ],
)
def test_what_cannot_be_shown_is_refused_at_its_line(composed, text, cause):
    with pytest.raises(InputError, match=rf"discussion.md, line 3: .*{cause}"):
        composed(f"One.\n\n{text}", status="final")


def test_a_table_gives_single_numbers_also_in_a_formula(composed):
    names = "cl_f.ci.lower cl_f.ci.upper cl_f.unit cl_f.cv theta1.cv theta1.estimate"
    typed = " ".join(f"{{{{fit.{name}}}}}" for name in names.split())
    body = composed(f"{typed} ${{{{small}}}} x^{{{{2}}}} \\text{{in {{{{fit.cl_f.unit}}}}}}$")
    assert "-1.20 1,900 L/h 30.0 30.0 1.50" in markup.words(body)
    assert rb"{1.50\times 10^{-7}} x^{{2}} \text{in L/h}".hex() in body


def test_a_citation_can_follow_a_reference(composed):
    body = composed("In @tbl-fit [@pkvpc:beal2001].")
    assert f"[@tbl-fit]{{.pk-ref}}{markup.styled(' ')}{markup.inline(Cite('beal2001'))}" in body


def test_what_people_type_means_what_it_did_without_an_empty_line(composed):
    tight = composed("These:\n- a\n- b\n\nCosts $5 or $10 <!-- {{gone}} -->")
    assert tight == composed("These:\n\n- a\n- b\n\nCosts \\$5 or \\$10")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("refs.bib", "@book{a, title={A}}\n@book{b title", "refs.bib, line 2: Pandoc cannot"),
        ("refs.bib", "\n@book{pkvpc:beal2001, title={A}}", "line 2: The key `pkvpc:beal2001`"),
        ("refs.bib", "%" * 5_000_001, "larger than 5 MB"),
        ("refs.docx", "", "must be BibTeX"),
        ("a.csl", "<style>\n<link rel='independent-parent'/></style>", "line 2: .*downloaded"),
        ("a.csl", "<!DOCTYPE a>\n<style/>", "DOCTYPE"),
        ("a.csl", "<style>\n<a></style>", "line 2: .*not valid XML"),
        ("a.csl", "<html/>", "a.csl: Pandoc cannot"),
    ],
    ids=range(8),
)
def test_a_bibliography_or_style_that_cannot_be_used(composed, tmp_path, name, text, message):
    setting = "csl" if name.endswith(".csl") else "bibliography"
    with pytest.raises(InputError, match=message):
        composed(**{setting: written(tmp_path / name, text)})


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.bib", "@book{a,\r\n author = {Mentré,\xa0F.\xa0and\xa0Lee,\xa0K.}}"),
        ("a.json", '[{"id": "a", "author": [{"family": "Mentré"}, {"family": "Lee"}]}]'),
        ("a.yaml", "---\nreferences:\n- {id: a, author: [family: Mentré, family: Lee]}\n...\n"),
        ("a.ris", "TY  - BOOK\nID  - a\nAU  - Mentré, F.\nAU  - Lee, K.\nER  - \n"),
    ],
)
def test_a_bibliography_is_read_as_reference_managers_save_it(composed, tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode("windows-1252"))
    (listed,) = markup.contents("pk-bibliography", composed("@a", bibliography=tmp_path / name))
    (work,) = json.loads(listed["works"])
    assert [author["family"] for author in work["author"]] == ["Mentré", "Lee"]


@pytest.mark.parametrize("date", ["PY  - 2011/03/01/", "Y1  - 2011///", "DA  - 2011/03/01"])
def test_ris_is_read_as_publishers_export_it(composed, tmp_path, date):
    text = f"Provider: X\n\nTY  - BOOK\nID  - a\nTI  - On two\nlines\n{date}\nER  -"
    body = composed("@a", bibliography=written(tmp_path / "a.ris", text))
    (work,) = json.loads(next(markup.contents("pk-bibliography", body))["works"])
    assert (work["title"], work["issued"]) == ("On two lines", {"date-parts": [[2011]]})


def test_a_cited_work_whose_date_cannot_be_read_is_named(composed, tmp_path, capsys):
    text = "references: [{id: a, issued: 15.01.1976}, {id: b, issued: 1976}, {id: c}]"
    composed("@a and @b", bibliography=written(tmp_path / "a.yaml", text))
    assert "no date that can be read for a, which" in capsys.readouterr().err


def test_a_bibliography_includes_no_other_file(composed, tmp_path):
    other = written(tmp_path / "other.tex", "Private").as_posix()
    refs = written(tmp_path / "refs.bib", rf"@book{{a, title = {{Own \input{{{other}}}}}}}")
    (listed,) = markup.contents("pk-bibliography", composed("@a", bibliography=refs))
    assert ("Own" in listed["works"], "rivate" in listed["works"]) == (True, False)


@pytest.mark.parametrize("setting", ["bibliography", "csl", "previous"])
def test_a_found_settings_file_names_nothing_outside_its_folder(tmp_path, setting):
    with pytest.raises(ValidationError, match="in or below the folder"):
        Settings.model_validate({setting: "../a"}, context={"folder": tmp_path, "confined": True})


PIECES = [*"#*_`>-|~^$@\\[]()<&!{}:\n\t a", "\n\n", "1. ", ":::", "```", "{=typst}", "---", "$$"]
PIECES += ["{{< meta a >}}", "{{ofv}}", "<b>", "^[", "](", "{.a b=c}", "\n| a |\n| - |\n", "@a"]
ENCODED = (
    r'\{(\.pk-\w+ ?)*(hex="[0-9a-f]*")?\}|\$\$\\pkhex\{[0-9a-f]*\}\$\$|:::|\w+\.  |[-#>\s\[\]]'
)


def test_no_character_of_the_text_reaches_quarto():
    draw = random.Random(1)
    texts = ["".join(draw.choices(PIECES, k=draw.randrange(30))) for _ in range(200)]
    sources = [AnalystSource(Path("a.md"), text) for text in texts]
    for source, tree in zip(sources, read_all([s.for_pandoc() for s in sources]), strict=True):
        quoting = Quoting({"ofv": HOSTILE}, keys=frozenset("a"))
        blocks = AnalystMarkdown(source, quoting, 1, pytest.fail).blocks(tree["blocks"])
        left = re.sub(r"\{#tbl-text-a-\d\}", "", "\n\n".join(blocks))
        assert re.sub(ENCODED, "", left) == "", source.text


def test_changed_inputs_and_quoted_numbers_are_listed_old_beside_new(composed, tmp_path):
    old, inputs = tmp_path / "old", "file,bytes,sha256\nrun1.mod,1,aa\n"
    parameters = [{"name": "THETA1", "estimate": 1.4}, {"name": "THETA2", "estimate": 7.0}]
    written(old / "results.json", json.dumps({"ofv": 12.5, "parameters": parameters}))
    listed = (
        "{{ofv}}  12.500\n{{fit.cl_f.estimate}}  1.40\n{{fit.cl_f.ci}}  -1.20 to 2\n{{sec-a}}\n"
    )
    written(old / "placeholders.txt", listed)  # as release 0.1.0 wrote it: without single numbers
    written(old / "tables/inputs.csv", f"{inputs}data.csv,1,bb\nsdtab,1,cc\na.yml,1,ff\n")
    written(old / "tables/fit.csv", "value\n1.4\n")
    written(tmp_path / "tables/inputs.csv", f"{inputs}data.csv,1,dd\nrun1.phi,1,ee\nb.yml,1,ff\n")
    written(tmp_path / "tables/fit.csv", "value,more\n1.5,1\n")
    body = composed(
        "{{ofv}} {{fit.cl_f.estimate}} {{fit.cl_f.ci.lower}} {{fit.cl_f.cv}}",
        prose="{{fit.cl_f.upper}}",
        results={"parameters": [parameters[0] | {"estimate": 1.5}, parameters[1]]},
        previous=old,
    )
    _, files, values = (each["named"]["rows"] for each in markup.contents("pk-table", body))
    assert files == [
        ["data.csv", "changed", "bb", "dd"],
        ["run1.phi", "added", "", "ee"],
        ["b.yml", "renamed from a.yml", "ff", "ff"],
        ["sdtab", "removed", "cc", ""],
    ]
    assert values == [
        ["fit.cl_f.estimate", "1.40", "1.50"],
        ["fit.cl_f.cv", "not recorded", "30.0"],
        ["fit.cl_f.upper", "2", "1,900"],
        ["THETA1", "1.40", "1.50"],
    ]
    assert "values changed in [@tbl-fit]" in markup.words(body)


def test_the_earlier_version_must_be_another_reports_folder(tmp_path):
    with pytest.raises(SettingsError, match="names the output folder"):
        check_previous(Settings(previous=tmp_path), output=tmp_path)
    with pytest.raises(SettingsError, match=r"no results\.json"):
        check_previous(Settings(previous=tmp_path), output=tmp_path / "new")
