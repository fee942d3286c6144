"""Tell a table of data from a run, and a control stream that has not run from one that has."""

from pathlib import Path

from pkvpc.errors import REFUSALS, InputError
from pkvpc.run.files import RunFiles, find_run
from pkvpc.run.includes import parse_with_includes
from pkvpc.text import read_text

_OF_DATA = (".csv", ".tsv", ".xls", ".xlsx", ".xpt", ".sas7bdat")  # the last get a clear refusal
_OF_EITHER = (".txt", ".dat", ".dta", ".data", ".prn", ".tab")
_HEAD = 200_000  # bytes within which a control stream or a listing has its $PROBLEM


def is_data_file(path: Path) -> bool:
    """Whether a path that the user named is a table of data, and not a file of a run."""
    suffix = _unpacked(path).suffix.lower()
    if suffix in _OF_EITHER and path.is_file():
        with path.open("rb") as file:
            return b"$PRO" not in file.read(_HEAD).replace(b"\0", b"").upper()
    return suffix in _OF_DATA and not path.is_dir()


def find_data_source(path: Path) -> RunFiles:
    """Find the name and the folder of a table of data, or else the files of a run."""
    if not is_data_file(path):
        return find_run(path)
    if not path.is_file():
        raise InputError("There is no such file.", remedy="Check the path.", file=path)
    return RunFiles(_unpacked(path).stem, path.absolute().parent, None, None)


def has_only_data(path: Path) -> bool:
    """Whether a path is a table of data, or a control stream whose estimation has not run."""
    if is_data_file(path):
        return True
    try:
        files = find_run(path)
        if files.listing or not files.control:
            return False
        control = parse_with_includes(read_text(files.control), files.folders, file=files.control)
        estimates = any(problem.first("ESTIMATION") for problem in control.problems)
        return estimates and not files.ext_files(control)
    except REFUSALS:
        return False


def _unpacked(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in (".gz", ".zip") else path
