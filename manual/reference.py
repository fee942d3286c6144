"""Writes docs/reference.md from the commands, the public functions and the settings' schema."""

import inspect
import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import typer.main
from pydantic import BaseModel

import pkvpc
from manual import DOCS, table
from pkvpc import opening
from pkvpc.analyses.single_run import Analysis
from pkvpc.cli import app
from pkvpc.formatting import listed
from pkvpc.rendering.document import Document
from pkvpc.rendering.template import read_template
from pkvpc.resources import TEMPLATES
from pkvpc.sections import (
    analysis,
    comparison,
    data_review,
    diagnostics,
    exposure_response,
    scenarios,
    trials,
)
from pkvpc.settings.populations import Populations
from pkvpc.settings.schema import Settings

PAGE = DOCS / "reference.md"
_OPTIONS = ["Option", "Meaning", "Default"]
_KINDS = {"string": "text", "integer": "whole number", "boolean": "true or false", "array": "list"}


def page() -> str:
    parts = [
        "# Reference",
        "`make reference` writes this page from the code.",
        "## Commands",
        *_commands(),
        "## Python",
        *_functions(),
        *_classes(),
        *(
            part
            for module in (pkvpc.plots, pkvpc.sections)
            for part in (f"### `{module.__name__}`", _members(module))
        ),
        *_for_templates(),
        "## Settings",
        "[Settings](settings.md) says what the keys mean. `*` stands for a name of your own.",
        _keys(Settings),
        "## Trial and scenario files",
        "[Scenarios and trials](trials.md) and [Special populations](populations.md) say what the "
        "keys mean. Each of a regimen's `also` has "
        "the keys of a regimen, but for `set`.",
        _keys(pkvpc.Trial, Populations),
    ]
    return "\n\n".join(parts) + "\n"


def _commands() -> Iterator[str]:
    """An option that more than two commands have in the same words is explained once."""
    known = typer.main.get_command(app).commands
    commands = {name: command for name, command in known.items() if not command.hidden}
    rows = {name: list(map(_option, command.params)) for name, command in commands.items()}
    counts = Counter(row for each in rows.values() for row in each)
    shared = [row for row, count in counts.items() if count > 2 and row[0].startswith("`-")]
    yield "Several commands share these:"
    yield table(_OPTIONS, shared)
    for name, command in commands.items():
        yield f"### `pkvpc {name}`\n\n{inspect.cleandoc(command.help)}"
        if own := [row for row in rows[name] if row not in shared]:
            yield table(_OPTIONS, own)
        if common := [row[0].partition(",")[0] for row in rows[name] if row in shared]:
            yield f"It [also takes](#commands) {listed(common)}."


def _option(parameter: Any) -> tuple[str, str, str]:
    is_option = parameter.param_type_name == "option"
    words = (*parameter.opts, *parameter.secondary_opts) if is_option else [parameter.name.upper()]
    meaning = parameter.help or parameter.metavar or ""
    return ", ".join(f"`{word}`" for word in words), meaning, _default(parameter.default or None)


def _functions() -> Iterator[str]:
    for name in pkvpc.__all__:
        if inspect.isfunction(function := getattr(pkvpc, name)):
            text, _, details = inspect.getdoc(function).partition("\nParameters\n----------\n")
            yield f"### `pkvpc.{name}`\n\n```\n{name}{_signature(function)}\n```"
            yield text.strip().replace("``", "`")
            if rows := _entries(details):
                yield table(["Argument", "Meaning"], rows)


def _classes() -> Iterator[str]:
    """Each exported class, with its documented fields, properties and methods."""
    for name in pkvpc.__all__:
        if not inspect.isclass(kind := getattr(pkvpc, name)):
            continue
        text, _, details = inspect.getdoc(kind).partition("\nAttributes\n----------\n")
        yield f"### `pkvpc.{name}`\n\n{text.strip().replace('``', '`')}"
        rows = _entries(details)
        if not issubclass(kind, BaseModel):
            rows += [
                (f"`{key}()`" if inspect.isfunction(member) else f"`{key}`", _summary(member))
                for key, member in vars(kind).items()
                if not key.startswith("_") and hasattr(member, "__get__") and member.__doc__
            ]
        if rows:
            yield table(["Attribute", "Meaning"], rows)


def _for_templates() -> Iterator[str]:
    """What else the templates call: the sections of one template, the openers, and methods."""
    cells = [cell for path in TEMPLATES.glob("*.qmd") for cell in read_template(path).cells]
    called = set(re.findall(r"(\w+)\(", "\n".join(cell.code for cell in cells)))
    sections = (analysis, comparison, data_review, diagnostics, exposure_response)
    for home in (*sections, scenarios, trials, opening, Document, Analysis):
        name = home.__name__ if inspect.ismodule(home) else f"{home.__module__}.{home.__name__}"
        rows = [
            (f"`{key}{_signature(function)}`", _summary(function))
            for key, function in inspect.getmembers(home, inspect.isfunction)
            if key in called and _is_own(function, home)
        ]
        yield f"### `{name}`\n\n{_summary(home)}\n\n{table(['Function', 'Gives'], rows)}"


def _is_own(function: Any, home: Any) -> bool:
    """Whether a class or module offers the function, and did not import it for its own use."""
    offered = inspect.isclass(home) or function.__name__ in getattr(home, "__all__", ())
    return offered or function.__module__ == home.__name__


def _entries(text: str) -> list[tuple[str, str]]:
    """The names and meanings in a docstring's list of parameters or attributes."""
    rows = re.findall(r"^(\S.*)\n((?:    .*\n?)+)", text, re.MULTILINE)
    return [(f"`{names}`", what.replace("``", "`")) for names, what in rows]


def _summary(member: object) -> str:
    """The first paragraph of a docstring."""
    return inspect.getdoc(member).split("\n\n")[0].replace("``", "`")


def _signature(function: Any) -> inspect.Signature:
    """With the values of the defaults, and without the types."""
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    return inspect.Signature([each.replace(annotation=each.empty) for each in parameters])


def _members(module: Any) -> str:
    rows = [(f"`{name}`", _summary(getattr(module, name))) for name in module.__all__]
    return table(["Name", "Gives"], rows)


def _keys(*models: type[BaseModel]) -> str:
    rows = {}
    for model in models:
        schema = model.model_json_schema()
        rows |= {row[0]: row for row in _fields(schema, schema["$defs"], "")}
    own = (row for key, row in rows.items() if ".also[]." not in key)
    return table(["Key", "Takes", "Default"], own)


def _fields(schema: dict, known: dict, key: str) -> Iterator[tuple[str, str, str]]:
    kinds = [kind for kind in schema.get("anyOf", [schema]) if kind.get("type") != "null"]
    kinds = [known[kind["$ref"].rpartition("/")[2]] if "$ref" in kind else kind for kind in kinds]
    plain = []
    for kind in kinds:
        inner = kind.get("items") or kind.get("additionalProperties")
        if "properties" in kind:
            for name, field in kind["properties"].items():
                yield from _fields(field, known, f"{key}.{name}".lstrip("."))
        elif isinstance(inner, dict) and "$ref" in json.dumps(inner):
            yield from _fields(inner, known, key + (".*" if kind["type"] == "object" else "[]"))
        elif "enum" in kind:
            plain += [f"`{choice}`" for choice in kind["enum"]]
        else:
            name = kind.get("type", "see its page")
            plain.append("mapping" if name == "object" else _KINDS.get(name, name))
    if plain:
        yield f"`{key}`", ", ".join(plain), _default(schema.get("default"))


def _default(value: Any) -> str:
    return "" if value in (None, [], ()) else f"`{json.dumps(value, default=str).strip(chr(34))}`"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
