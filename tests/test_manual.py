"""The manual: its examples are run, page by page, and its links are followed.

Drawing and typesetting take most of a report's time. So the documents of `TYPESET` are made whole,
and for any other the template's cells are run here, without Quarto.
"""

import ast
import builtins
import inspect
import json
import re
import shlex
import shutil

import pytest
import typer.main
from IPython.core.interactiveshell import InteractiveShell
from markdown_it import MarkdownIt

import pkvpc
from manual import DOCS, reference
from pkvpc import blocks
from pkvpc.cli import app, main
from pkvpc.jobs.strict_json import for_json
from pkvpc.rendering import document, render
from pkvpc.rendering.execute import literal
from pkvpc.rendering.kernel import RESULTS
from pkvpc.rendering.template import Cell, read_template
from pkvpc.resources import TEMPLATES
from tests.documents import squeeze, text_of
from tests.manual_files import write_files

PAGES = [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)

# By page: the folder of a document that is made whole, and what its HTML must say.
TYPESET = {
    "start": ("report", r"clearance to the power 0\.5\d\d"),
    "submission": ("run12-evaluation", r"Clearance is 1\d\.\d L/h \(95% CI \d.* Assumptions and"),
    "templates": ("run12-my-report", r"Figure 1 repeats the check for each sex"),
}
SMALLER = {
    r"(bootstrap \S+ -n) 1000": r"\1 2",
    r"(?m)^(pkvpc (?:bootstrap|sir|profile|influence|covariates|trial) [^#\n]*)": r"\1 -j 1",
    r"(pkvpc sir \S+)": r"\1 -n 10 --iterations 1",
    r"THETA6,OMEGA\(1,1\)": "THETA6",
    r"-j 4": "-j 1",
    r"(pkvpc trial (?!scenarios|populations)\S+)": r"\1 -P trials=4",
    r"(pkvpc trial (?:scenarios|populations)\S+)": r"\1 -P subjects=20 -P draws=5",
    r"trials: 1000": "trials: 4",
    r"(-n |\bn=)1000": r"\g<1>100",
    r"(report \S+ --to html),pdf,docx": r"\1 -P individuals=none -P simulation.replicates=100",
    r"-t my-report.qmd": "-t my-report.qmd --to html",
    r"-t analysis": "-t analysis -P individuals=none -P dosing.draws=40",
}
NEEDS_MORE = re.compile(r"--nonmem|SLURMCluster|pkvpc package")  # or more time than CI has
NOT_PKVPC = ("make ", "pip ", "python -m benchmarks")
CALL = re.compile(r"pkvpc[ .]|run\.|run =")
FILES = ("yaml", "markdown", "text")


def tokens(page):
    for block in MarkdownIt("js-default").parse(page.read_text(encoding="utf-8")):
        yield from (block, *(block.children or ()))


def examples(page):
    """The language and code of each, and the last file that was named in the line before it."""
    found, named = [], None
    for token in tokens(page):
        code = token.content
        if token.type == "inline":
            named = [None, *re.findall(r"`([\w/-]+\.\w+)`", code)][-1]
        elif token.type == "fence" and page != reference.PAGE:
            found.append(("python" if code.startswith("%%") else token.info, code, named))
        elif (token.type, page.stem) == ("code_inline", "switching") and CALL.match(code):
            found.append(("sh" if code.startswith("pkvpc ") else "python", code, None))
    return [each for each in found if each[0]]


def smaller(code):
    for pattern, replacement in SMALLER.items():
        code = re.sub(pattern, replacement, code)
    return code


def commands(code):
    lines = code.replace("\\\n", " ").splitlines()
    return [
        shlex.split(line, comments=True)[1:] for line in lines if not line.startswith(NOT_PKVPC)
    ]


class Unprinted:
    """A `Document` that keeps its blocks."""

    def __init__(self):
        self.blocks, self.results = [], {}

    def show(self, *items):
        for item in items:
            self.blocks += [item] if isinstance(item, blocks.Block) else item

    def record(self, results):
        self.results |= for_json(results)

    def close(self):
        assert any(isinstance(block, blocks.Figure) for block in self.blocks)


def run_cells(template, *, parameters, output, stem, formats, **_):
    names = {}
    for cell in read_template(template.absolute()).parts:
        if isinstance(cell, Cell):
            exec(cell.code, names)
            names |= eval(literal(parameters)) if cell.declares_parameters else {}
    output.mkdir(parents=True, exist_ok=True)
    (output / RESULTS).write_text(json.dumps(names["doc"].results))
    return tuple(output / f"{stem}.{to}" for to in formats)


def own_template(cell):
    """The evaluation's first and last lines, around a cell."""
    text = (TEMPLATES / "evaluation.qmd").read_text(encoding="utf-8")
    return f"{text[: text.index('# Summary')]}# Own\n\n```{{python}}\n{cell}doc.close()\n```\n"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    write_files(folder := tmp_path_factory.mktemp("manual"))
    return folder


@pytest.mark.filterwarnings("ignore:(Saving|Filename):plotnine.exceptions.PlotnineWarning")
@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_work_as_written(page, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    if page.stem != "start":  # which begins in an empty folder
        shutil.copytree(request.getfixturevalue("files"), tmp_path, dirs_exist_ok=True)
    if page.stem == "switching":  # whose runs lie in the current folder, as PsN's do
        shutil.copytree("models", ".", dirs_exist_ok=True)
    typeset, expected = TYPESET.get(page.stem, (None, None))
    whole = render.render

    def either(template, *, output, **options):
        return (whole if output.name == typeset else run_cells)(template, output=output, **options)

    monkeypatch.setattr(render, "render", either)
    monkeypatch.setattr(document, "Document", Unprinted)
    steps, saved = [], {}
    for language, code, file in examples(page):
        if file == "my-report.qmd" and language == "python":
            saved[file] = own_template(code)
        elif language in FILES:
            assert file, f"The text before this example names no file:\n{code}"
            saved[file] = saved.get(file, "") + smaller(code)
        elif not NEEDS_MORE.search(code):
            steps.append((language, smaller(code)))
    for name, text in saved.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text, encoding="utf-8")

    shell = InteractiveShell(user_ns={"pkvpc": pkvpc} if page.stem == "switching" else {})
    for language, code in steps:
        if language == "python":
            exec(shell.transform_cell(code), shell.user_ns)
            continue
        assert language == "sh"
        for words in commands(code):
            with pytest.raises(SystemExit, match=r"^0$"):
                main(words)
    for name in re.findall(r"[\w-]+\.(?:png|pdf|parquet)\b", " ".join(code for _, code in steps)):
        assert (tmp_path / name).stat().st_size
    if typeset:
        (html,) = (tmp_path / typeset).glob("*.html")
        assert re.search(squeeze(expected), text_of(html))


@each_page
def test_examples_that_need_nonmem_or_slurm_fit_the_interface(page):
    for language, code, _ in (each for each in examples(page) if NEEDS_MORE.search(each[1])):
        for name, *words in commands(code) if language == "sh" else ():
            assert typer.main.get_command(app).commands[name].make_context(name, words)
        for node in ast.walk(ast.parse(code)) if language == "python" else ():
            if isinstance(node, ast.Call) and ast.unparse(node.func).startswith("pkvpc."):
                named = {each.arg: None for each in node.keywords}
                assert inspect.signature(getattr(pkvpc, node.func.attr)).bind(*node.args, **named)


@each_page
def test_links_lead_somewhere(page):
    for token in tokens(page):
        target = token.attrGet("href") or token.attrGet("src")
        if target and "://" not in target:
            name, _, anchor = target.partition("#")
            path = page.parent / (name or page.name)
            assert path.is_file(), target
            if anchor:
                titles = re.findall(r"(?m)^#+ (.*)", path.read_text(encoding="utf-8"))
                slugs = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in titles]
                assert anchor in slugs, target


def test_the_reference_is_up_to_date():
    assert reference.PAGE.read_text(encoding="utf-8") == reference.page(), "run `make reference`"


def takes_a_run(name):
    found = getattr(pkvpc, name)
    return inspect.isfunction(found) and list(inspect.signature(found).parameters)[:1] == ["run"]


@pytest.mark.parametrize("name", list(filter(takes_a_run, pkvpc.__all__)))
def test_whatever_takes_a_run_takes_its_path(name, tmp_path):
    others = ["cwres"] if name == "figure" else []
    with pytest.raises(pkvpc.PkvpcError, match="absent"):
        getattr(pkvpc, name)(str(tmp_path / "absent"), *others)


@pytest.mark.parametrize("path", sorted(TEMPLATES.glob("*.qmd")), ids=lambda path: path.name)
def test_the_reference_has_every_function_that_a_template_calls(path):
    entries = {
        f"{home}.{name}"
        for home, text in re.findall(r"(?ms)^### `([\w.]+)`$(.*?)(?=^##)", reference.page())
        for name in re.findall(r"(?m)^\| `(\w+)[`(]", text)
    }
    nodes = list(ast.walk(ast.parse("\n".join(cell.code for cell in read_template(path).cells))))
    # The variables whose methods are called, and then the imported names.
    homes = dict.fromkeys(["analysis", "project", "review"], "pkvpc.analyses.single_run.Analysis")
    homes["doc"] = "pkvpc.rendering.document.Document"
    for node in (each for each in nodes if isinstance(each, ast.ImportFrom)):
        homes |= {alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in node.names}
    calls = [ast.unparse(node.func).partition(".") for node in nodes if isinstance(node, ast.Call)]
    called = {homes[first] + dot + rest for first, dot, rest in calls if first not in dir(builtins)}
    assert called - entries == {homes["doc"]}  # which has a heading, not a row
