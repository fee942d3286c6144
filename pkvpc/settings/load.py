"""Combine settings: ``pkvpc.yml`` files first, then a file the user names, then single values."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import reduce
from itertools import islice
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError

from pkvpc.errors import suggest
from pkvpc.settings.fields import plain_key
from pkvpc.settings.schema import Column, Settings
from pkvpc.settings.source import SettingsSource, key_in, nest, read_source

FILE_NAMES = ("pkvpc.yml", "pkvpc.yaml")

Schema = TypeVar("Schema", bound=BaseModel)


def settings_files(folder: Path | None, config: Path | None = None) -> tuple[Path, ...]:
    """List the ``pkvpc.yml`` files in and above `folder`, then `config`. Later ones override."""
    folders = [*reversed(folder.resolve().parents), folder.resolve()] if folder else []
    # Of several spellings of one name, which Windows and macOS take for one file, the first counts.
    spellings = [
        [above / each for each in (name, *_other_spellings(name))]
        for above in folders
        for name in FILE_NAMES
    ]
    found = [path for paths in spellings for path in islice(filter(Path.is_file, paths), 1)]
    return (*found, config) if config else tuple(found)


def _other_spellings(name: str) -> tuple[str, ...]:
    """Other names under which a settings file is often saved, such as ``pkvpc.yml.txt``."""
    stem, suffix = name.split(".")
    return f"{stem}.{suffix.upper()}", name.upper(), name.capitalize(), f"{name}.txt"


def load_settings(
    folder: Path | None,
    *,
    run: str = "",
    config: Path | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Settings:
    """Load the settings that apply to the run named `run` in `folder`.

    The file `config` overrides the ``pkvpc.yml`` files, and `overrides` override both. Their keys
    may be dotted, as in ``"vpc.pi"``.
    """
    layers = _layers([read_source(path) for path in settings_files(folder)], run)
    layers += _layers([read_source(config)] if config else [], run, named=config)
    given = [checked(Settings, layer, named=config) for layer in layers]
    return _with_specification(overridden(*given, overrides=overrides or {}))


def _with_specification(settings: Settings) -> Settings:
    """Add the labels, units and codes of the data specification, where ``columns`` gives none."""
    if not settings.specification:
        return settings
    from pkvpc.settings.specification import read_specification

    variables = read_specification(settings.specification).variables
    columns = {name: variable.as_settings() for name, variable in variables.items()}
    for name, own in settings.columns.items():
        columns[name.upper()] = columns.get(name.upper(), {}) | own.model_dump(exclude_unset=True)
    entries = {name: validate(Column, entry) for name, entry in columns.items() if entry}
    return settings.model_copy(update={"columns": entries})


def overridden(*layers: Settings, overrides: Mapping[str, object]) -> Settings:
    """Merge settings so that later `layers` win, then apply `overrides`, which have dotted keys."""
    single = [validate(Settings, nest(key, value)) for key, value in overrides.items()]
    given = (layer.model_dump(exclude_unset=True) for layer in (*layers, *single))
    return validate(Settings, reduce(merged, given, {}))


def validate(schema: type[Schema], values: Mapping[str, Any]) -> Schema:
    """Check `values` against `schema`, and raise a `SettingsError` that names any wrong key."""
    return checked(schema, SettingsSource(values))


def _layers(
    sources: Iterable[SettingsSource], run: str, *, named: Path | None = None
) -> list[SettingsSource]:
    """Order the settings of `sources`: all project-wide values, then those for this run."""
    shared, for_run = [], []
    for source in sources:
        values = {key: value for key, value in source.values.items() if plain_key(key) != "runs"}
        shared.append(replace(source, values=values))
        for name in source.part("runs").values:
            checked(Settings, source.part("runs", name), named=named)
        for_run.append(source.part("runs", run))
    return shared + for_run


def merged(first: dict[Any, Any], second: Mapping[Any, Any]) -> dict[Any, Any]:
    """Merge two nested dictionaries. Where both have a value, that of `second` wins."""
    both = dict(first)
    for key, value in second.items():
        key = key_in(first, key)
        nested = isinstance(value, dict) and isinstance(both.get(key), dict)
        both[key] = merged(both[key], value) if nested else value
    return both


def checked(schema: type[Schema], source: SettingsSource, *, named: Path | None = None) -> Schema:
    """Check a source against `schema`, and raise a `SettingsError` at the line of any mistake.

    Paths are relative to the source's file. They must stay within its folder, unless it is the file
    that the user `named`.
    """
    place = source.file and {"folder": source.file.parent, "confined": source.file != named}
    try:
        return schema.model_validate(source.values, context=place)
    except ValidationError as error:
        fault = error.errors()[0]
    keys = tuple(str(key) for key in fault["loc"] if key != "[key]")
    known = _keys_under(schema, keys[:-1]) if fault["type"] == "extra_forbidden" else []
    if keys[:2] == ("vpc", "figures") and not isinstance(
        source.values.get(key_in(source.values, "vpc")), Mapping
    ):
        keys = ("vpc", *keys[2:])  # the list was written without that key
    name = ".".join(keys)
    if fault["type"] == "extra_forbidden":
        remedy = suggest(keys[-1], known)
        raise source.error(keys, f"There is no setting `{name}`.", remedy=remedy)
    if fault["type"] == "missing":
        raise source.error(keys, f"`{name}` is missing.", remedy="Add it.")
    if name == "version":
        cause = f"This pkvpc reads settings of version 1, not {fault['input']}."
        raise source.error(keys, cause, remedy="Upgrade pkvpc, or correct `version`.")
    wanted = fault["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if fault["type"] in ("model_type", "dict_type"):
        wanted = "it should hold keys with values"
    raise source.error(
        keys, f"`{name}` cannot be {fault['input']!r}:", remedy=f"{wanted.rstrip('.')}."
    )


def _keys_under(schema: Any, keys: tuple[str, ...]) -> list[str]:
    """List the valid keys of the settings group that the nested `keys` lead to."""
    for key in keys:
        if get_origin(schema) in (dict, tuple):
            schema = get_args(schema)[1 if get_origin(schema) is dict else 0]
        else:
            schema = schema.model_fields[key].annotation
        while get_origin(schema) in (Annotated, UnionType):
            schema = get_args(schema)[0]
    return list(schema.model_fields)
