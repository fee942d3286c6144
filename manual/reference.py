"""Writes docs/reference.md from the commands, the public functions and the settings' schema."""

import ast
import inspect
import json
import re
from collections.abc import Iterator
from typing import Any

import typer.main
from pydantic import BaseModel

import pkvpc
from manual import DOCS, table
from pkvpc.cli import app
from pkvpc.settings.schema import Settings

PAGE = DOCS / "reference.md"
_KINDS = {"string": "text", "integer": "whole number", "boolean": "true or false", "array": "list"}


def page() -> str:
    parts = [
        "# Reference",
        "`make reference` writes this page from the code.",
        "## Commands",
        *_commands(),
        "## Python",
        *_functions(),
        *(
            part
            for module in (pkvpc.plots, pkvpc.sections)
            for part in (f"### `{module.__name__}`", _members(module))
        ),
        "## Settings",
        "[Settings](settings.md) says what the keys mean. `*` stands for a name of your own.",
        _keys(Settings),
        "## Trial and scenario files",
        "[Scenarios and trials](trials.md) says what the keys mean.",
        _keys(pkvpc.Trial, pkvpc.Scenarios),
    ]
    return "\n\n".join(parts) + "\n"


def _commands() -> Iterator[str]:
    for name, command in typer.main.get_command(app).commands.items():
        yield f"### `pkvpc {name}`\n\n{inspect.cleandoc(command.help)}"
        rows = [
            (
                ", ".join(f"`{word}`" for word in (*each.opts, *each.secondary_opts))
                if each.param_type_name == "option"
                else f"`{each.name.upper()}`",
                each.help or "",
                _default(each.default or None),
            )
            for each in command.params
        ]
        if rows:
            yield table(["Option", "Meaning", "Default"], rows)


def _functions() -> Iterator[str]:
    for name in pkvpc.__all__:
        if inspect.isfunction(function := getattr(pkvpc, name)):
            text, _, details = inspect.getdoc(function).partition("\nParameters\n----------\n")
            yield f"### `pkvpc.{name}`\n\n```\n{name}({_arguments(function)})\n```"
            yield text.strip().replace("``", "`")
            if rows := re.findall(r"^(\S.*)\n((?:    .*\n?)+)", details, re.MULTILINE):
                cells = [(f"`{names}`", what.replace("``", "`")) for names, what in rows]
                yield table(["Argument", "Meaning"], cells)


def _arguments(function: Any) -> str:
    """As in the source, without the types."""
    arguments = ast.parse(inspect.getsource(function)).body[0].args
    for node in ast.walk(arguments):
        if isinstance(node, ast.arg):
            node.annotation = None
    return ast.unparse(arguments)


def _members(module: Any) -> str:
    members = {name: getattr(module, name) for name in module.__all__}
    rows = [
        (f"`{name}`", inspect.getdoc(member).split("\n\n")[0].replace("``", "`"))
        for name, member in members.items()
    ]
    return table(["Name", "Gives"], rows)


def _keys(*models: type[BaseModel]) -> str:
    rows = {}
    for model in models:
        schema = model.model_json_schema()
        rows |= {row[0]: row for row in _fields(schema, schema["$defs"], "")}
    return table(["Key", "Takes", "Default"], rows.values())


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
