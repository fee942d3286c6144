"""Read settings from a YAML file or a ``KEY=VALUE`` option into nested dictionaries."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pkvpc.errors import SettingsError
from pkvpc.settings.fields import plain_key
from pkvpc.text import read_text

if TYPE_CHECKING:
    import yaml

MAX_MEGABYTES = 2
MAX_VALUES = 100_000
MAX_DEPTH = 20


@dataclass(frozen=True)
class SettingsSource:
    """Settings that are not yet validated, with the file and the line that each key came from."""

    values: Mapping[str, Any]
    file: Path | None = None
    lines: Mapping[tuple[str, ...], int] = field(default_factory=dict)

    def part(self, *keys: str) -> "SettingsSource":
        """The settings nested under `keys`, or an empty source if there are none."""
        keys = (key_in(self.values, keys[0]), *keys[1:])
        values: Any = self.values
        for depth, key in enumerate(keys, start=1):
            values = values.get(key) or {}
            if not isinstance(values, Mapping):
                raise self.error(
                    keys[:depth],
                    f"`{'.'.join(keys[:depth])}` must hold keys with values.",
                    remedy="Indent its settings below it.",
                )
        n = len(keys)
        lines = {path[n:]: line for path, line in self.lines.items() if path[:n] == keys}
        return SettingsSource(values, self.file, lines)

    def error(self, keys: tuple[str, ...], cause: str, *, remedy: str) -> SettingsError:
        """Make a `SettingsError` at the line of the nested `keys`, or of their nearest parent."""
        folded = {_folded(path): line for path, line in self.lines.items()}
        paths = (keys[:n] for n in range(len(keys), 0, -1))
        lines = (self.lines.get(path) or folded.get(_folded(path)) for path in paths)
        line = next(filter(None, lines), None)
        return SettingsError(cause, remedy=remedy, file=self.file, line=line)


def key_in(values: Mapping[Any, Any], key: Any) -> Any:
    """Find the key of `values` that matches `key` in any spelling, or else return `key`."""
    alike = (each for each in values if plain_key(each) == plain_key(key))
    return key if key in values else next(alike, key)


def _folded(keys: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(map(plain_key, keys))


def read_source(path: Path) -> SettingsSource:
    """Read a settings file. Scalars stay text, so that run ``001`` is not the number 1."""
    lines: dict[tuple[str, ...], int] = {}
    values = _parse(read_text(path, megabytes=MAX_MEGABYTES), path, lines) or {}
    if not isinstance(values, dict):
        raise SettingsError(
            "The settings are not keys with values.",
            remedy="Write one `key: value` a line.",
            file=path,
            line=1,
        )
    return SettingsSource(values, path, lines)


def nest(key: str, value: Any) -> dict[str, Any]:
    """Turn a dotted key and its value into nested dictionaries.

    A value in brackets or braces is read as YAML.

    >>> nest("vpc.bins", "[0, 4]"), nest("title", "Study 1: part A")
    ({'vpc': {'bins': ['0', '4']}}, {'title': 'Study 1: part A'})
    """
    if isinstance(value, str) and value[:1] + value[-1:] in ("[]", "{}"):
        value = _parse(value, None, {})
    return reduce(lambda inner, name: {name: inner}, reversed(key.split(".")), value)


def _parse(text: str, file: Path | None, lines: dict[tuple[str, ...], int]) -> Any:
    """Parse YAML into dictionaries, lists and strings, and record each key's line in `lines`."""
    import yaml

    from pkvpc.settings import yaml_text

    def value_of(node: yaml.Node, keys: tuple[str, ...]) -> Any:
        if len(keys) > MAX_DEPTH:
            raise _too_large(file)
        if isinstance(node, yaml.ScalarNode):
            return None if node.tag.endswith(":null") else yaml_text.scalar(node)
        if isinstance(node, yaml.SequenceNode):
            if yaml_text.may_have_decimal_commas(node):
                raise SettingsError(
                    f"In `{'.'.join(keys)}`, a comma could part two numbers or be a decimal mark.",
                    remedy="Write decimal points, and a space after each comma.",
                    file=file,
                    line=node.start_mark.line + 1,
                )
            return [entry(item, item, (*keys, str(n))) for n, item in enumerate(node.value)]
        assert isinstance(node, yaml.MappingNode)
        named = (
            (yaml_text.scalar(k) if isinstance(k, yaml.ScalarNode) else "?", k, v)
            for k, v in yaml_text.pairs(node)
        )
        return {name: entry(k, v, (*keys, name)) for name, k, v in named}

    def entry(key: yaml.Node, node: yaml.Node, keys: tuple[str, ...]) -> Any:
        line = key.start_mark.line + 1
        if keys in lines:
            cause = f"`{'.'.join(keys)}` is already set on line {lines[keys]}."
            raise SettingsError(cause, remedy="Keep one of the two.", file=file, line=line)
        lines[keys] = line
        return value_of(node, keys)

    root = compose_yaml(text, file)
    return value_of(root, ()) if root else None


def compose_yaml(text: str, file: Path | None) -> "yaml.Node | None":
    """Parse YAML into its nodes, or raise a `SettingsError` at the line of the mistake."""
    import yaml

    from pkvpc.settings import yaml_text

    try:
        root = yaml_text.document(text)
    except RecursionError:
        raise _too_large(file) from None
    except (yaml.YAMLError, ValueError, OverflowError) as error:  # those from an escape like \U
        mark = getattr(error, "problem_mark", None)
        raise SettingsError(
            f"This is not valid YAML: {getattr(error, 'problem', 'it is not text')}.",
            remedy="Indent with spaces, put one after each colon, and put quotes around text "
            "that holds `: ` or `#`.",
            file=file,
            line=mark.line + 1 if mark else None,
        ) from error
    if root and next(islice(yaml_text.values(root), MAX_VALUES, None), None):
        raise _too_large(file)
    return root


def _too_large(file: Path | None) -> SettingsError:
    return SettingsError(
        f"There are over {MAX_VALUES:,} values or {MAX_DEPTH} levels.",
        remedy="Check that this is the right file.",
        file=file,
    )
