"""The manual: its first page is run, and every other example is held against the interface."""

import ast
import inspect
import re
import shlex
from functools import reduce

import pytest
import typer.main
import yaml
from markdown_it import MarkdownIt

import pkvpc
from manual import DOCS, reference
from pkvpc.cli import app, main
from pkvpc.settings.schema import Settings
from pkvpc.settings.vpc import VpcOptions

PAGES = [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def tokens(page):
    for block in MarkdownIt("js-default").parse(page.read_text(encoding="utf-8")):
        yield from (block, *(block.children or ()))


def fenced(page):
    return [(token.info, token.content) for token in tokens(page) if token.type == "fence"]


def examples(page, language, inline):
    """Blocks of a language, and on the page of other tools' calls the short ones too."""
    found = [code for kind, code in fenced(page) if kind == language]
    short = [token.content for token in tokens(page) if token.type == "code_inline"]
    return found + [code for code in short if code.startswith(inline) and page.stem == "switching"]


def test_getting_started_works_as_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = re.findall(r"Save this as\s`(.*?)`", (DOCS / "start.md").read_text(encoding="utf-8"))
    for language, code in fenced(DOCS / "start.md"):
        if language == "sh":
            with pytest.raises(SystemExit, match=r"^0$"):
                main(shlex.split(code)[1:])
        elif language == "python":
            exec(code, {})
        else:
            (path := tmp_path / names.pop(0)).parent.mkdir(exist_ok=True)
            path.write_text(code, encoding="utf-8")
    (page,) = (tmp_path / "report").glob("*.html")
    assert re.search(r"clearance to the power 0\.5\d\d", page.read_text(encoding="utf-8"))
    assert all((tmp_path / name).stat().st_size for name in ("vpc.png", "pcvpc.png", "blq.png"))
    assert list((tmp_path / "trial").glob("*.html"))


@each_page
def test_commands_have_the_options_shown(page):
    commands = typer.main.get_command(app).commands
    for code in examples(page, "sh", "pkvpc "):
        for line in code.replace("\\\n", " ").splitlines():
            if line.startswith("pkvpc "):
                filled = re.sub(r"[][]", "", re.sub(r"\bN\b", "1", line))  # a synopsis
                _, name, *words = shlex.split(filled, comments=True)
                assert commands[name].make_context(name, words)


@each_page
def test_functions_have_the_arguments_shown(page):
    for code in examples(page, "python", "pkvpc."):
        if code.startswith("%%"):
            continue
        for node in ast.walk(ast.parse(re.sub("(?m)^%.*", "", code))):
            if isinstance(node, ast.Call) and re.fullmatch(r"pkvpc[.\w]+", ast.unparse(node.func)):
                function = reduce(getattr, ast.unparse(node.func).split(".")[1:], pkvpc)
                named = {each.arg: None for each in node.keywords}
                bound = inspect.signature(function).bind(*node.args, **named)
                if function is pkvpc.vpc:
                    assert {*bound.arguments.get("options", ())} <= {*VpcOptions.model_fields}


@each_page
def test_yaml_has_keys_of_settings_or_trials(page):
    known = {"runs"}.union(
        *(kind.model_fields for kind in (Settings, pkvpc.Trial, pkvpc.Scenarios))
    )
    for code in examples(page, "yaml", ()):
        assert {*yaml.safe_load(code)} <= known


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


@pytest.mark.parametrize("name", pkvpc.__all__)
def test_whatever_takes_a_run_takes_its_path(name, tmp_path):
    function = getattr(pkvpc, name)
    if inspect.isfunction(function) and next(iter(inspect.signature(function).parameters)) == "run":
        with pytest.raises(pkvpc.PkvpcError, match="absent"):
            function(str(tmp_path / "absent"))
