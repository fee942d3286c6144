"""Edit the copy of a control stream, also within a listing, to find its files in the package."""

from collections.abc import Mapping
from pathlib import Path, PureWindowsPath

from pkvpc.estimation.fitting.file_names import file_mentions
from pkvpc.nonmem.control import INCLUDE_LINE, parse_control, unquote
from pkvpc.nonmem.editing import Edits
from pkvpc.nonmem.listing.preamble import split_listing
from pkvpc.submission.privacy import Edit, Privacy

FILE_NAME = "File name"
NOWHERE = "/dev/null"


def base_name(written: str) -> str:
    """A file's name without the folders with which a control stream writes it."""
    return PureWindowsPath(written).name


def edited_stream(
    text: str, file: Path, *, is_listing: bool, data: Mapping[str, str], privacy: Privacy
) -> tuple[str, list[Edit]]:
    """Edit a control stream, a file that it includes, or a listing. No line moves.

    ``$DATA`` gets the path that `data` has for its file's name, other file names lose their
    folders, and `privacy` is applied to all but the model's code.
    """
    lines, start, stream = text.split("\n"), 1, text
    if is_listing:
        parts = split_listing(text)
        start, stream = parts.control_line, parts.control_text or ""
    # What comes before the first record, as all of an included file may, is taken for code.
    edits = Edits(control := parse_control(f"$PROBLEM\n$PRED\n{stream}", file=file, first_line=-1))
    for mention in reversed(list(file_mentions(control))):
        name = base_name(mention.name)
        name = data.get(name, name) if mention.record.name == "DATA" else name
        if mention.name not in (name, f"./{name}", NOWHERE):
            edits.rename(mention.option, mention.name, name)
    renamed = INCLUDE_LINE.sub(
        lambda line: line[0].replace(path := unquote(line["file"]), base_name(path), 1), edits.text
    )
    changed, code = [], {}
    for number, line in enumerate(renamed.split("\n")[2:-1], start):
        if line.rstrip() != lines[number - 1].rstrip():
            lines[number - 1] = line
            changed.append(number)
        is_title = line.lstrip().upper().startswith("$PROB")
        code[number] = 0 if is_title else len(line.partition(";")[0])
    text, private = privacy.edited("\n".join(lines), program=True, code=code)
    lines = text.split("\n")
    renamings = [Edit(number, FILE_NAME, lines[number - 1].strip()) for number in changed]
    return text, sorted([*renamings, *private], key=lambda edit: edit.line)
