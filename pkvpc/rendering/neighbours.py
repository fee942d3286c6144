"""Tell which files beside a run cannot change its report, since they are another run's own.

A report looks through the run's folder for its simulations, refits and covariate search. Without
this, each new run in a project's folder would put the reports of all the others out of date.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PureWindowsPath

from pkvpc.errors import PkvpcError
from pkvpc.jobs.one_look import once_per_look
from pkvpc.nonmem.control import Record, read_control
from pkvpc.run.files import RunFiles
from pkvpc.run.folders import Folder, entries

#: For each name, the control streams that claim it, each with whether it only simulates.
Claims = dict[str, dict[Path, bool]]

_PSN_EXECUTION = re.compile(r"modelfit_dir\d+")
# What marks the folder of refits, of a covariate search or of a VPC, which may be of any run.
_RESULTS = re.compile(
    r"(bootstrap|sir|profile|influence|covariates)\.json"
    r"|raw_results.*|scmlog.*|[vn]pc_.*|m1(\.zip)?"
)
_LISTINGS = (".lst", ".res", ".out")
# An analyst's scripts, documents and pictures, which no search for a run's files takes up.
_UNSOUGHT = re.compile(r"(?i)\.(r|rmd|qmd|py|ipynb|sh|sas|pdf|docx|pptx|xlsx|html|png|jpe?g|svg)")


@once_per_look
def _claims_in(folder: Path) -> Claims:
    """Find which control streams claim each name: their own stem, and those of their tables."""
    claims: Claims = {}
    for control in Folder(folder).controls():
        names, only_simulates = [control.stem], True  # as one that cannot be read might
        with suppress(PkvpcError):
            records = [each for part in read_control(control).problems for each in part.records]
            writing = (each for each in records if each.name in ("TABLE", "ESTIMATION"))
            options = (record.option(key) for record in writing for key in ("FILE", "MSFO"))
            names += [PureWindowsPath(each.value).name for each in options if each and each.value]
            simulates = any(record.name == "SIMULATION" for record in records)
            only_simulates = simulates and not any(map(_estimates, records))
        for name in names:
            claims.setdefault(name.casefold(), {})[control] = only_simulates
    return claims


def _estimates(record: Record) -> bool:
    return record.name == "ESTIMATION" and not re.search(r"(?i)\bMAX\w*[\s=]+0\b", record.code)


class Neighbours:
    """The runs around those that a report is about: its own, and any parent that it shows.

    `missing` are the paths that the report looked for in vain.
    """

    def __init__(self, runs: Iterable[RunFiles], missing: Iterable[str]) -> None:
        self._missing = {path.casefold() for path in missing}
        self._folders: set[Path] = set()
        self._stems: set[str] = set()
        for run in runs:
            self._folders |= {*run.folders, *run.folder.parents}
            self._stems |= {path.stem.casefold() for path in (run.control, run.listing) if path}

    def may_come_or_go(self, path: Path) -> bool:
        """Whether `path` is another run's or in its folder, another data set, or a document."""
        if str(path).casefold() in self._missing or _RESULTS.fullmatch(path.name):
            return False
        is_data = path.suffix.lower() == ".csv" and path.parent.name != "m1"
        if is_data or (_UNSOUGHT.fullmatch(path.suffix) and not path.is_dir()):
            return True
        return self._is_of_another(path) or self._is_of_another(path.parent)

    def may_change(self, path: Path) -> bool:
        """Whether `path` is another run's control stream or listing, read only to tell it apart."""
        is_control = path in _claims_in(path.parent).get(path.stem.casefold(), {})
        return (is_control or path.suffix.lower() in _LISTINGS) and self.may_come_or_go(path)

    def _is_of_another(self, path: Path) -> bool:
        if path.is_dir():
            if path in self._folders:
                return False
            if _PSN_EXECUTION.fullmatch(path.name):
                return True
            if any(_RESULTS.fullmatch(each.name) for each in entries(path)):
                return False
            if (inside := _claims_in(path)) and path.stem.casefold() not in self._stems:
                return not any(any(controls.values()) for controls in inside.values())
        name, claims = path.name.casefold(), _claims_in(path.parent)
        names = {name, path.stem.casefold(), name.removesuffix(".zip").removesuffix(".gz")}
        owners = {c: simulates for each in names for c, simulates in claims.get(each, {}).items()}
        is_own = any(control.stem.casefold() in self._stems for control in owners)
        return bool(owners) and not is_own and not any(owners.values())
