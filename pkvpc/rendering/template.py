"""Parse a Quarto template into its front matter, Markdown text and code cells."""

import ast
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from pkvpc.errors import InputError
from pkvpc.formatting import slug
from pkvpc.names import names_in
from pkvpc.resources import TEMPLATES
from pkvpc.text import read_text

_FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$\n?", re.S | re.M)
_FENCE = re.compile(r"\s*(`{3,}|~{3,})\s*([^`]*?)\s*")
_INCLUDE = re.compile(r"""\s*\{\{<\s*include\s+["']?(.+?)["']?\s*>\}\}\s*""")
_OPTION = re.compile(r"#\s?\| ?(.*)")
_NOT_FOR_TYPESETTING = (
    *("jupyter", "engine", "execute", "format", "output-file", "output-ext"),
    *("default-formats", "slides"),
)
_INLINE = re.compile(r"(?<!`)`\{python\}[ \t]+([^`]+)`")


@dataclass(frozen=True)
class Cell:
    """A Python code cell, or an `inline` expression, with its ``#|`` options and its position."""

    code: str
    options: Mapping[str, Any]
    file: Path
    line: int
    inline: bool = False

    @property
    def declares_parameters(self) -> bool:
        """Whether the cell is tagged ``parameters``."""
        return self._is_tagged("parameters")

    @property
    def runs_last(self) -> bool:
        """Whether the cell is tagged ``last``, so that figures are drawn while it computes."""
        return self._is_tagged("last")

    def _is_tagged(self, tag: str) -> bool:
        return tag in (self.options.get("tags") or ())


@dataclass(frozen=True)
class Template:
    """A parsed template with its includes expanded. `parts` are Markdown strings and code cells."""

    path: Path
    front_matter: Mapping[str, Any]
    parts: tuple[str | Cell, ...]
    included: tuple[Path, ...] = ()

    @property
    def cells(self) -> list[Cell]:
        """The code cells and inline expressions, in the order of the text."""
        return [part for part in self.parts if isinstance(part, Cell)]

    @property
    def parameters(self) -> list[str]:
        """The names of the template's parameters: the variables that its parameters cell sets."""
        return list(self.defaults)

    @property
    def defaults(self) -> dict[str, Any]:
        """The default of each parameter, or None if it is computed and not written out."""
        cells = [cell for cell in self.cells if cell.declares_parameters]
        return {name: value for cell in cells for name, value in _assigned(cell)}

    def options(self, writer: str) -> dict[str, Any]:
        """Collect the Quarto options for one writer, without those about running code."""
        options = {k: v for k, v in self.front_matter.items() if k not in _NOT_FOR_TYPESETTING}
        formats = self.front_matter.get("format")
        for name, of_format in formats.items() if isinstance(formats, dict) else ():
            if name.removeprefix("pkvpc-") == writer and isinstance(of_format, dict):
                options |= of_format
        if "filters" in options:  # a page of a website names a filter that the format brings along
            options["filters"] = [f for f in options["filters"] if "pkvpc.lua" not in str(f)]
        return options

    @property
    def program(self) -> object:
        """All of the template that its execution depends on, which is not its prose."""
        cells = [(cell.code, cell.options, cell.file, cell.inline) for cell in self.cells]
        return self.path, self.front_matter.get("execute"), cells

    def execution_order(self) -> list[tuple[int, Cell]]:
        """List the cells in the order in which to run them, each with its number in the text.

        A cell tagged ``last`` moves to the end, unless a later cell reassigns a variable it reads.
        """
        cells = list(enumerate(self.cells))
        assigned = [_variables(cell, ast.Store) for _, cell in cells]
        in_place, deferred = [], []
        for number, cell in cells:
            before, after = set().union(*assigned[:number]), set().union(*assigned[number + 1 :])
            if cell.runs_last and not before & after & _variables(cell, ast.Load):
                deferred.append((number, cell))
            else:
                in_place.append((number, cell))
        return in_place + deferred

    @property
    def text_folder(self) -> str | None:
        """The subfolder of the analyst's text for this template, if it has one."""
        return self.front_matter.get("text-folder")

    @property
    def is_built_in(self) -> bool:
        """Whether this is one of the templates that come with pkvpc, and not a copy of one."""
        return self.path.parent == TEMPLATES

    @property
    def default_formats(self) -> list[str]:
        """The formats to make if the user names none."""
        given = self.front_matter.get("default-formats") or ("html", "pdf")
        return [name.lower() for name in names_in(given)]

    @property
    def has_title_page(self) -> bool:
        """Whether the title gets a page, with signatures, contents and abbreviations after it."""
        return self.front_matter.get("title-page") is not False

    @property
    def is_analysis_report(self) -> bool:
        """Whether this is the analysis report, or a copy of it."""
        return self.front_matter.get("report") == "analysis"

    @property
    def is_main_report(self) -> bool:
        """Whether the settings' outline is written for this template, and not for another."""
        return self.is_analysis_report or not self.text_folder


def read_template(path: Path) -> Template:
    """Read a ``.qmd`` file."""
    included: list[Path] = []
    front_matter, parts = _read(path, within=(path,), found=included)
    _check_labels([part for part in parts if isinstance(part, Cell)])
    return Template(
        path, _project_options(path.parent) | front_matter, tuple(parts), tuple(included)
    )


def _project_options(folder: Path) -> dict[str, Any]:
    """Read the options that a Quarto project in `folder` gives to its documents."""
    if not (file := folder / "_quarto.yml").is_file():
        return {}
    options = _mapping(read_text(file), file=file, line=1)
    if (options.pop("project", None) or {}).get("type", "default") != "default":
        return {}  # those of a website or a book are for its pages
    return {key: value for key, value in options.items() if key not in ("engines", "profile")}


def _check_labels(cells: list[Cell]) -> None:
    """Refuse two cells with the same label, since their images would overwrite each other."""
    seen = set()
    for cell in (each for each in cells if each.options.get("label")):
        label = str(cell.options["label"])
        if slug(label).lower() in seen:
            raise InputError(
                f"An earlier cell has the label `{label}` too.",
                remedy="Give each cell a label of its own.",
                file=cell.file,
                line=cell.line,
            )
        seen.add(slug(label).lower())


def _read(
    path: Path, *, within: tuple[Path, ...], found: list[Path]
) -> tuple[dict[str, Any], list[str | Cell]]:
    """Parse one file into front matter and parts, and add the files that it includes to `found`.

    `within` is the chain of including files.
    """
    text = read_text(path)
    front = _FRONT_MATTER.match(text)
    lines = text[front.end() if front else 0 :].split("\n")
    numbered = enumerate(lines, start=front[0].count("\n") + 1 if front else 1)
    parts: list[str | Cell] = []
    for number, line in numbered:
        if fence := _FENCE.fullmatch(line):
            body = _fenced(numbered, fence[1], file=path, line=number)
            if re.fullmatch(r"\{python(\s.*)?\}", fence[2]):
                parts.append(_cell(body[:-1], file=path, line=number))
            else:
                parts.append("\n".join([line, *body, ""]))
        elif include := _INCLUDE.fullmatch(line):
            # As in Quarto, a path is relative to the main file, even in a file that it includes.
            included = (within[0].parent / include[1]).resolve()
            if included in within or not included.is_file():
                cause = "includes itself" if included in within else "does not exist"
                raise InputError(
                    f"The included file {included.name} {cause}.",
                    remedy="Correct the include, or copy the file along with the template.",
                    file=path,
                    line=number,
                )
            found.append(included)
            parts += _read(included, within=(*within, included), found=found)[1]
        else:
            for index, piece in enumerate(_INLINE.split(f"{line}\n")):
                parts.append(Cell(piece, {}, path, number, inline=True) if index % 2 else piece)
    return _mapping(front[1], file=path, line=1) if front else {}, parts


def _fenced(lines: Iterator[tuple[int, str]], fence: str, *, file: Path, line: int) -> list[str]:
    """Consume the lines of a fenced code block, up to and including its closing fence."""
    body = []
    for _, text in lines:
        body.append(text)
        if text.strip().startswith(fence) and not text.strip().strip(fence[0]):
            return body
    raise InputError(
        "This block of code never ends.", remedy=f"Close it with {fence}.", file=file, line=line
    )


def _cell(lines: list[str], *, file: Path, line: int) -> Cell:
    options = []
    while lines and (option := _OPTION.match(lines[0])):
        options.append(option[1])
        lines = lines[1:]
    return Cell("\n".join(lines), _mapping("\n".join(options), file=file, line=line), file, line)


def _mapping(text: str, *, file: Path, line: int) -> dict[str, Any]:
    try:
        options = yaml.safe_load(text) or {}
    except yaml.YAMLError:
        options = None
    if not isinstance(options, dict):
        raise InputError(
            "The options that start here are not valid YAML.",
            remedy="Write each as `name: value`, and quote a value that holds a colon.",
            file=file,
            line=line,
        )
    return options


def _variables(cell: Cell, use: type[ast.expr_context]) -> set[str]:
    """Find the variables that a cell assigns (`ast.Store`) or reads (`ast.Load`)."""
    try:
        nodes = ast.walk(ast.parse(cell.code))
    except SyntaxError:  # it uses IPython's syntax, or the kernel will report the mistake
        return set()
    return {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, use)}


def _assigned(cell: Cell) -> Iterator[tuple[str, object]]:
    try:
        statements = ast.parse(cell.code).body
    except SyntaxError as error:
        raise InputError(
            f"The parameters cell is not valid Python ({error.msg}).",
            remedy="Write each parameter as `name = default`.",
            file=cell.file,
            line=cell.line,
        ) from error
    for statement in statements:
        if isinstance(statement, ast.Assign | ast.AnnAssign):
            names = [
                node.id
                for node in ast.walk(statement)
                if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
            ]
            value = None
            with suppress(ValueError, TypeError):
                if statement.value and not names[1:]:
                    value = ast.literal_eval(statement.value)
            yield from ((name, value) for name in names)
