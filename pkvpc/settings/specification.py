"""Read a team's data specification: a yspec YAML file, or a table with a row per variable."""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from pkvpc.errors import SettingsError
from pkvpc.settings import yaml_text
from pkvpc.settings.source import compose_yaml
from pkvpc.text import read_text

MAX_BYTES = 1_000_000

_SETUP = "SETUP__"
_TRUE, _FALSE = ("true", "yes"), ("false", "no")
_TEX = {r"\\(?:text)?mu\b ?": "µ", r"\^\{?2\}?": "²", r"\^\{?3\}?": "³", r"\\%": "%", r"[${}]": ""}
# The headings under which a table may give each fact, the preferred one first.
_HEADINGS = {
    "name": ("variable", "variable name", "column", "column name", "name", "item", "col"),
    "label": ("short", "label", "variable label", "description"),
    "description": ("description", "long", "definition", "label"),
    "unit": ("unit", "units"),
    "codes": ("codes", "code", "decode", "decodes", "categories", "codelist", "values", "coding"),
}
_CODE = re.compile(r"(?:^|[;,|\n])\s*([-−]?[\w.]+)\s*=\s*|(?:^|[;,|\n])\s*([-−]?[\d.]+)\s*:\s*")
_EMPTY = ("", ".", "-", "–", "—", "NA", "N/A")

Fields = dict[str, yaml.Node]


@dataclass(frozen=True)
class SpecifiedVariable:
    """What a specification says of one variable. `codes` has the meaning of each value."""

    label: str = ""
    unit: str = ""
    description: str = ""
    codes: Mapping[str, str] = field(default_factory=dict)

    def as_settings(self) -> dict[str, object]:
        """The variable's entry under the setting ``columns``, which knows only numeric codes."""
        categories = {float(code): text for code, text in self.codes.items() if _is_number(code)}
        entry = {"label": self.label, "unit": self.unit, "categories": categories}
        return {key: value for key, value in entry.items() if value}


@dataclass(frozen=True)
class Specification:
    """The `variables` by their upper-case names, and all the `files` that they were read from."""

    variables: dict[str, SpecifiedVariable]
    files: tuple[Path, ...]


def read_specification(paths: Iterable[Path]) -> Specification:
    """Read specification files. Of two that have the same variable, the later one counts."""
    variables: dict[str, SpecifiedVariable] = {}
    files: list[Path] = []
    for path in paths:
        files.append(path)
        is_yaml = {".yml", ".yaml"} & {suffix.lower() for suffix in path.suffixes}
        variables |= _from_yspec(path, files) if is_yaml else _from_table(path)
    return Specification(variables, tuple(dict.fromkeys(files)))


def _text(path: Path) -> str:
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        cause = f"The specification is larger than {MAX_BYTES:,} bytes, the most that pkvpc reads."
        raise SettingsError(cause, remedy="Check that this is the specification.", file=path)
    if "\0" in (text := read_text(path)):
        remedy = "Save the sheet of variables as CSV, and name that file."
        raise SettingsError("The specification is not a text file.", remedy=remedy, file=path)
    return text


def _is_number(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False


def _from_yspec(path: Path, files: list[Path]) -> dict[str, SpecifiedVariable]:
    """Read a yspec file, and add the lookup and import files that it names to `files`."""
    columns = _columns(path)
    setup = _fields(columns.pop(_SETUP, None))
    glue = {name: _scalar(node) for name, node in _fields(setup.get("glue")).items()}
    others: dict[str, dict[str, tuple[Path, Fields]]] = {"lookup_file": {}, "import": {}}
    for key, found in others.items():
        for node in _items(setup.get(key)):
            files.append(other := (path.parent / _scalar(node)).resolve())
            # A specification may have come with someone else's run, and it is copied to a package.
            if not other.is_relative_to(path.resolve().parent.parent):
                cause = f"`{key}` names a file outside the folder above the specification's."
                raise _error(path, node, cause, "Copy it beside the specification.")
            found |= {name: (other, _fields(each)) for name, each in _columns(other).items()}
    variables = {
        name: _variable(*entry, glue) for name, entry in others["import"].items() if name != _SETUP
    }
    for name, node in columns.items():
        own = _fields(node)
        lookup = _scalar(own.get("lookup"))
        file, borrowed = path, Fields()
        if lookup.lower() not in _FALSE and (lookup or not own or node.tag.startswith("!look")):
            key = name if lookup.lower() in ("", *_TRUE) else lookup.upper()
            file, borrowed = others["lookup_file"].get(key, (path, {}))
        if "values" in own:  # the other file's meanings belong to its own values
            file, borrowed = path, {k: v for k, v in borrowed.items() if k != "decode"}
        variables[name] = _variable(file, borrowed | own, glue)
    return variables


def _columns(path: Path) -> Fields:
    root = compose_yaml(_text(path), path)
    if not isinstance(root, yaml.MappingNode):
        remedy = "Give a yspec file, with an entry such as `WT: {short: Weight, unit: kg}`."
        raise SettingsError("The specification lists no variables.", remedy=remedy, file=path)
    columns: Fields = {}
    for key, node in root.value:
        if (name := _scalar(key).upper()) in columns:
            raise _error(path, key, f"{name} is specified twice.", "Keep one of the two.")
        if not isinstance(node, yaml.MappingNode) and (_scalar(node) or _items(node)):
            cause = f"The entry of {name} is not keys with values."
            raise _error(path, key, cause, "Write it as in `WT: {short: Weight, unit: kg}`.")
        columns[name] = node
    return columns


def _fields(node: yaml.Node | None) -> Fields:
    """The entries of a mapping by lower-case key, with those that ``<<`` merges into it."""

    def entries(mapping: yaml.Node | None) -> Fields:
        pairs = mapping.value if isinstance(mapping, yaml.MappingNode) else ()
        return {_scalar(key).lower(): value for key, value in pairs}

    own = entries(node)
    return entries(own.pop("<<", None)) | own


def _items(node: yaml.Node | None) -> list[yaml.Node]:
    if isinstance(node, yaml.SequenceNode):
        return node.value
    return [node] if node and _scalar(node) else []


def _scalar(node: yaml.Node | None) -> str:
    if not isinstance(node, yaml.ScalarNode) or node.tag.endswith(":null"):
        return ""
    return " ".join(yaml_text.scalar(node).split())


def _error(path: Path, node: yaml.Node, cause: str, remedy: str) -> SettingsError:
    return SettingsError(cause, remedy=remedy, file=path, line=node.start_mark.line + 1)


def _variable(path: Path, fields: Fields, glue: Mapping[str, str]) -> SpecifiedVariable:
    def worded(node: yaml.Node | None) -> str:
        text = re.sub("<<(.+?)>>", lambda name: glue.get(name[1].lower(), name[0]), _scalar(node))
        for tex, sign in _TEX.items() if text.count("$") > 1 else ():
            text = re.sub(tex, sign, text)
        return text

    short, unit, *_ = [*map(worded, _items(fields.get("about"))), "", ""]
    names = [worded(fields.get("short")) or short, *map(worded, map(fields.get, ("label", "long")))]
    known = [name for name in names if name] or [""]
    return SpecifiedVariable(
        label=known[0],
        unit=worded(fields.get("unit")) or unit,
        description=known[-1],
        codes={_scalar(code): worded(meaning) for code, meaning in _decodes(path, fields)},
    )


def _decodes(path: Path, fields: Fields) -> Iterator[tuple[yaml.Node, yaml.Node]]:
    """Pair each of a variable's values with its meaning, in any of yspec's three notations."""
    values = fields.get("values")
    if isinstance(values, yaml.MappingNode):
        # yspec has the meaning on the left. Without its tag, `0: male` can only mean the reverse.
        numeric = [[_is_number(_scalar(node)) for node in pair] for pair in values.value]
        is_reversed = values.tag == "!value:decode" or (
            values.tag != "!decode:value" and all(pair == [True, False] for pair in numeric)
            and not any(isinstance(right, yaml.SequenceNode) for _, right in values.value)
        )  # fmt: skip
        for left, right in values.value:
            yield from ((left, each) if is_reversed else (each, left) for each in _items(right))
    elif (decode := fields.get("decode")) and (meanings := _items(decode)):
        if len(meanings) != len(codes := _items(values)):
            cause = f"`decode` has {len(meanings)} entries, and `values` has {len(codes)}."
            raise _error(path, decode, cause, "Give one meaning for each value.")
        yield from zip(codes, meanings, strict=True)


def _from_table(path: Path) -> dict[str, SpecifiedVariable]:
    lines = _text(path).split("\n")
    start, delimiter, places = _header(lines, path)
    reader = csv.reader(io.StringIO("\n".join(lines[start:])), delimiter=delimiter, strict=True)
    variables: dict[str, SpecifiedVariable] = {}

    def error(cause: str, remedy: str) -> SettingsError:
        return SettingsError(cause, remedy=remedy, file=path, line=start + reader.line_num)

    try:
        header = next(reader)
        for row in reader:
            cells = {fact: "".join(row[at : at + 1]).strip() for fact, at in places.items()}
            cells = {fact: text for fact, text in cells.items() if text not in _EMPTY}
            name = cells.pop("name", "").upper()
            if not re.search(r"\w", name) or row == header:
                continue
            if any(row[len(header) :]):
                raise error("The row has more cells than the header.", "Put quotes around text.")
            codes = _codes(cells.pop("codes", ""))
            words = {fact: " ".join(text.split()) for fact, text in cells.items()}
            variable = SpecifiedVariable(**words, codes=codes)
            if variables.setdefault(name, variable) != variable:
                raise error(f"{name} is specified twice.", "Keep one row for each variable.")
    except csv.Error as fault:
        raise error(f"This is not valid CSV: {fault}.", "Check its quotes.") from fault
    return variables


def _header(lines: list[str], path: Path) -> tuple[int, str, dict[str, int]]:
    """Find a table's header: its position, the delimiter, and the column of each fact."""
    for start, line in enumerate(lines[:50]):
        for delimiter in ",;\t|":
            row = next(csv.reader([line[:10_000]], delimiter=delimiter), [])
            cells = [" ".join(re.findall("[a-z]+", cell.lower())) for cell in row]
            places = {
                fact: next(cells.index(name) for name in names if name in cells)
                for fact, names in _HEADINGS.items()
                if set(names) & set(cells)
            }
            if "name" in places and len(places) > 1:
                return start, delimiter, places
    raise SettingsError(
        "The specification has no header line that pkvpc knows.",
        remedy="Head its columns Variable, Label, Unit and Codes, or give a yspec file (.yml).",
        file=path,
    )


def _codes(text: str) -> dict[str, str]:
    """Read a cell of codes. One that is only a range or a list of values gives none.

    >>> _codes("1 = Mild, treated; 2=Severe (>=3)"), _codes("0: No, 1: Yes"), _codes("40-120")
    ({'1': 'Mild, treated', '2': 'Severe (>=3)'}, {'0': 'No', '1': 'Yes'}, {})
    """
    parts = _CODE.split(text)
    codes = {
        (named or numbered).replace("−", "-"): " ".join(meaning.split()).strip(";,|")
        for named, numbered, meaning in zip(parts[1::3], parts[2::3], parts[3::3], strict=True)
    }
    if not any(map(_is_number, codes)) and all(map(_is_number, codes.values())):  # Male=1
        return {code: meaning for meaning, code in codes.items()}
    return codes
