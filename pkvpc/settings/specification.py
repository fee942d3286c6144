"""Read a team's data specification: a yspec YAML file, or a table with a row per variable."""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import yaml

from pkvpc.errors import InputError, SettingsError
from pkvpc.formatting import counted
from pkvpc.settings import yaml_text
from pkvpc.settings.schema import Column
from pkvpc.settings.source import compose_yaml
from pkvpc.text import read_text

MAX_MEGABYTES, MAX_NAMED_FILES = 1, 10

_SETUP = "SETUP__"
_TRUE, _FALSE = ("true", "yes"), ("false", "no")
_TEX = {r"\\(?:text)?mu\b ?": "µ", r"\^\{?2\}?": "²", r"\^\{?3\}?": "³", r"\\%": "%", r"[${}]": ""}
# The headings under which a table may give each fact, the preferred one first.
_HEADINGS = {
    "name": ("variable", "variable name", "column", "column name", "name", "item", "col"),
    "label": ("short", "label", "variable label", "description"),
    "description": ("description", "long", "definition", "label"),
    "unit": ("unit", "units"),
    "codes": ("codes", "code", "categories", "codelist", "values", "value", "coding", "decode"),
    "decode": ("decode", "decodes", "meaning", "value label", "value labels"),
}
_FIRST_WORDS = ("unit", "units", "codes", "values")  # as in "Unit of measure" and "Codes/decodes"
_NUMBER = r"[-−]?\d*\.?\d+|\."
_SIGNS = ("=", ":", r"\s[-–]\s(?=\s*[^\W\d])")  # between a code and its meaning
_MISSING = re.compile(r"(?:missing|unknown|not (?:available|recorded|known|done)|N/?A)\b", re.I)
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
        """The variable's entry under the setting ``columns``, which knows only numeric codes.

        A code for a missing value is no category, and nor is a measurement's only code, such as
        0 for placebo: categories would make a continuous covariate categorical.
        """
        numeric = {float(code): text for code, text in self.codes.items() if is_number(code)}
        missing = [code for code, text in numeric.items() if _MISSING.match(text)]
        entry: dict[str, object] = {"label": self.label, "unit": self.unit}
        if len(numeric) - len(missing) > bool(self.unit):
            entry["categories"] = numeric
        elif missing:
            entry["missing"] = tuple(dict.fromkeys([*Column().missing, *missing]))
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
    try:
        text = read_text(path, megabytes=MAX_MEGABYTES, what="specification")
    except InputError as error:
        raise error.recast(SettingsError) from None
    if "\0" in text:
        remedy = "Save the sheet of variables as CSV, and name that file."
        raise SettingsError("The specification is not a text file.", remedy=remedy, file=path)
    return text


def is_number(text: str) -> bool:
    """Whether a code is a number, and not a text."""
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False


def _from_yspec(
    path: Path, files: list[Path], *, extends: Path | None = None
) -> dict[str, SpecifiedVariable]:
    """Read a yspec file, and add the files that it names to `files`.

    An extension is a whole specification, of which only the columns count that are not in the
    one that it `extends`. Its own extension is not read, as in yspec.
    """
    columns = _columns(path)
    setup = _fields(columns.pop(_SETUP, None))
    glue = {name: _scalar(node) for name, node in _fields(setup.get("glue")).items()}

    def named(key: str, most: int = MAX_NAMED_FILES) -> Iterator[Path]:
        if len(nodes := _items(setup.get(key))) > most:
            cause = f"`{key}` can name at most {counted(most, 'file')}."
            raise _error(path, nodes[most], cause, "Join them.")
        for node in nodes:
            other = (path.parent / _scalar(node).replace("\0", "")).resolve()
            # A specification may have come with someone else's run, and it is copied to a package.
            if not other.is_relative_to((extends or path).resolve().parent.parent):
                cause = f"`{key}` names a file outside the folder above the specification's."
                raise _error(path, node, cause, "Copy it beside the specification.")
            files.append(other)
            yield other

    others: dict[str, dict[str, tuple[Path, Fields]]] = {"lookup_file": {}, "import": {}}
    for key, found in others.items():
        for other in named(key):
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
    for other in () if extends else named("extend_file", most=1):
        variables = _from_yspec(other, files, extends=path) | variables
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
        numeric = [[is_number(_scalar(node)) for node in pair] for pair in values.value]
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
    facts: dict[str, dict[str, str]] = {}
    entries: dict[str, dict[str, None]] = {}
    name = ""

    def error(cause: str, remedy: str) -> SettingsError:
        return SettingsError(cause, remedy=remedy, file=path, line=start + reader.line_num)

    try:
        header = next(reader)
        for row in reader:
            cells = {fact: "".join(row[at : at + 1]).strip() for fact, at in places.items()}
            cells = {fact: text for fact, text in cells.items() if text not in _EMPTY}
            if row == header or not any(row):
                continue
            own, entry = cells.pop("name", "").upper(), _entry(cells)
            if not re.search(r"\w", own):
                # Below a merged cell, a row has only a further code of the variable above.
                if name and entry and not cells:
                    entries[name][entry] = None
                continue
            if any(row[len(header) :]):
                raise error("The row has more cells than the header.", "Put quotes around text.")
            words = {fact: " ".join(text.split()) for fact, text in cells.items()}
            if facts.setdefault(name := own, words) != words and words:
                raise error(f"{name} is specified twice.", "Keep one row for each variable.")
            entries.setdefault(name, {})[entry] = None
    except csv.Error as fault:
        raise error(f"This is not valid CSV: {fault}.", "Check its quotes.") from fault
    if not facts:
        raise error("The specification lists no variables.", "Give a row for each.")
    return {name: _tabled(facts[name], "\n".join(entries[name]).strip()) for name in facts}


def _entry(cells: dict[str, str]) -> str:
    """Take a row's codes from its `cells`, with their meanings if those have their own column."""
    codes, meanings = cells.pop("codes", ""), cells.pop("decode", "")
    if not (codes and meanings) or codes == meanings or "=" in codes:
        return codes or meanings
    for separator in "\n;|,":
        values, texts = codes.split(separator), meanings.split(separator)
        if len(values) == len(texts) > 1:
            return "\n".join(map("{} = {}".format, values, texts))
    return meanings if _codes(meanings) else f"{codes} = {meanings}"


def _tabled(words: dict[str, str], text: str) -> SpecifiedVariable:
    """A variable of a table. Words on its codes that cannot be read as codes describe it."""
    variable = SpecifiedVariable(**words, codes=_codes(text))
    if variable.codes or not re.search(r"[^\W\d]|=", text):
        return variable
    parts = [variable.description * (variable.description != variable.label), text]
    return replace(variable, description=". ".join(filter(None, parts)).replace("\n", "; "))


def _header(lines: list[str], path: Path) -> tuple[int, str, dict[str, int]]:
    """Find a table's header: its position, the delimiter, and the column of each fact."""
    for start, line in enumerate(lines[:50]):
        for delimiter in ",;\t|":
            row = next(csv.reader([line[:10_000]], delimiter=delimiter), [])
            words = [re.findall("[a-z]+", cell.lower().replace("(s)", "")) or [""] for cell in row]
            cells = [each[0] if each[0] in _FIRST_WORDS else " ".join(each) for each in words]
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
    """Read a cell of codes. A range, a list of values, or text with two readings gives none.

    >>> _codes("1 = Mild, treated; 2=Severe (>=3)"), _codes("0: No, 1: Yes"), _codes("40-120")
    ({'1': 'Mild, treated', '2': 'Severe (>=3)'}, {'0': 'No', '1': 'Yes'}, {})
    """
    text = text.replace("−", "-")
    if re.search(rf"(?:^|[;|\n])\s*(?:{_NUMBER})\s*[,/-]\s*(?:{_NUMBER})\s*[=:]", text):
        return {}  # "0,5 = low" is one code or two
    for sign in _SIGNS:
        if re.match(rf"(?:{_NUMBER})\s*{sign}", text):
            # Blanks alone separate codes only where nothing else does.
            starts = (rf"(?:^|{at})\s*({_NUMBER}|NA)\s*{sign}" for at in (r"[;,|\n]", r"[\s/]"))
            splits = [re.split(start, text) for start in starts]
            parts = next((each for each in splits if len(each) > 3), splits[0])
            return _distinct(list(zip(parts[1::2], parts[2::2], strict=True)))
    parts = re.split(r"(?:^|[;,|\n])([^;,|\n=]+)=", text)
    pairs = [(a.strip(), b.strip(" ;,|\n")) for a, b in zip(parts[1::2], parts[2::2], strict=True)]
    if parts[0] or any(name[-1:] in "<>!" for name, _ in pairs):
        return {}
    if all(is_number(value) for _, value in pairs):  # Male=1; but LLOQ=0.1 alone is no code
        is_coded = pairs[1:] or any(_MISSING.match(name) for name, _ in pairs)
        return _distinct([(value, name) for name, value in pairs]) if is_coded else {}
    return _distinct(pairs)


def _distinct(pairs: list[tuple[str, str]]) -> dict[str, str]:
    """The meaning of each code, without quotes around it; none if a code has two."""
    codes = {code: " ".join(meaning.split()).strip(";,| ") for code, meaning in pairs}
    unquoted = {code: re.sub(r"""^(["'])(.*)\1$""", r"\2", text) for code, text in codes.items()}
    return unquoted if len(codes) == len(pairs) else {}
