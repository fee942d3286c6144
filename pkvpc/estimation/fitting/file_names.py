"""Rewriting a control stream so that all the files it reads and writes are in one folder."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from pkvpc.errors import InputError
from pkvpc.nonmem.control import ControlStream, Option, Record
from pkvpc.nonmem.editing import Edits
from pkvpc.nonmem.estimation import is_chain
from pkvpc.nonmem.written.raw import SUFFIXES
from pkvpc.run.files import RunFiles, find_data

_PLAIN = re.compile(r"(?!(?i:CON|PRN|AUX|NUL|COM\d|LPT\d)(\.|$))\w[\w.+#@~ -]{0,120}(?<![. ])")
_WRITING = ("TABLE", "ESTIMATION", "COVARIANCE", "NONPARAMETRIC", "DESIGN")
_READING = ("DATA", "MSFI", "INCLUDE")
_WRITTEN = ("FILE", "MSFOUTFILE")
_SETTINGS = "pkvpc.yml"


@dataclass(frozen=True)
class SelfContainedStream:
    """A control stream whose file names have no folders, with the files that it reads and writes.

    `inputs` maps each input file's name to the path from which to copy it. `outputs` are the names
    of the files that it writes, such as tables.
    """

    control: ControlStream
    inputs: dict[str, Path]
    outputs: tuple[str, ...]


@dataclass(frozen=True)
class FileMention:
    """One place where the control stream names a file."""

    record: Record
    option: Option
    name: str
    is_input: bool

    def error(self, cause: str) -> InputError:
        return self.record.error(cause, remedy="Give it another name.", line=self.option.line)


def run_file_names(stem: str) -> list[str]:
    """The names of the files that a fit writes under the run's name, such as ``run1.ext``."""
    return [stem + suffix for suffix in (".mod", ".lst", *SUFFIXES)]


def make_self_contained(
    control: ControlStream, files: RunFiles, stem: str, data: Path | None
) -> SelfContainedStream:
    """Remove the folders from a control stream's file names, and locate its input files.

    `stem` is the run's name. `data`, if given, replaces the first data set. Raises InputError if
    the data set is missing, or if a name is unsafe or would be used for two files.
    """
    mentions = list(file_mentions(control))
    written = {each.name for each in mentions if not each.is_input}
    moved = next((each.name for each in mentions if each.record.name == "DATA"), None)
    taken: dict[str, object] = dict.fromkeys(
        map(str.casefold, [*run_file_names(stem), _SETTINGS]), ""
    )
    inputs, outputs, edits = {}, [], Edits(control)
    for position in reversed(range(len(mentions))):
        each = mentions[position]
        name = PureWindowsPath(each.name).name
        source: Path | PureWindowsPath = PureWindowsPath(each.name)
        found = None
        if each.is_input and not (each.record.name == "MSFI" and each.name in written):
            found = data if data and each.name == moved else find_data(each.name, files)
        if found is None and each.record.name == "DATA":
            cause = f"The data set {name} is not where $DATA says."
            raise each.record.error(cause, remedy="Give its path with --data.")
        if found:
            name = name if _PLAIN.fullmatch(name) else f"input{position + 1}.txt"
            inputs[name], source = found, found.resolve()
        elif not _PLAIN.fullmatch(name) or name.lower().endswith(".lst"):
            raise each.error(f"`{each.name}` cannot be the name of a file in the run folder.")
        else:
            outputs.append(name)
        is_raw = each.record.name != "TABLE" and name.casefold() == f"{stem}.ext".casefold()
        if taken.setdefault(name.casefold(), source) != source and not is_raw:
            raise each.error(f"Another file in the run folder is called {name}.")
        if name != each.name:
            edits.rename(each.option, each.name, name)
    return SelfContainedStream(edits.control, inputs, tuple(dict.fromkeys(outputs)))


def file_mentions(control: ControlStream) -> Iterator[FileMention]:
    """Yield each place where a control stream names a file, in the order of the text."""
    for record in (record for problem in control.problems for record in problem.records):
        if record.name in _READING and record.options and record.options[0].key != "*":
            yield FileMention(record, record.options[0], record.options[0].key, True)
        elif record.name == "SUBROUTINES":
            routines = (option for option in record.options if "." in (option.value or ""))
            yield from (FileMention(record, each, each.value or "", True) for each in routines)
        elif record.name in (*_WRITING, "ETAS", "PHIS", "CHAIN"):
            for option in record.options_taking(*_WRITTEN):
                if option.means(*_WRITTEN) and option.value:
                    is_input = is_chain(record) or record.name not in _WRITING
                    yield FileMention(record, option, option.value, is_input)
