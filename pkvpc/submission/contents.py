"""The package's list of contents: each file's checksum and place, and how to make the reports."""

from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ValidationError

from pkvpc.errors import InputError

STUDY = PurePosixPath("m5/datasets/poppk")
DATASETS, PROGRAMS, RESULTS = "analysis/datasets", "analysis/programs", "misc"
CONTENTS = f"{PROGRAMS}/contents-json.txt"
SETTINGS = "settings.yml"  # in the working folder
MAX_BYTES = 20_000_000


def _inside(path: str) -> str:
    if not path or {"", ".", ".."} & set(path.split("/")) or any(c in path for c in "\\:\0"):
        raise ValueError("it is no path within the folder")
    return path


Inside = Annotated[str, AfterValidator(_inside)]


class PackedFile(BaseModel):
    """A file of the package.

    Attributes
    ----------
    name
        Its path from the study's folder, such as ``analysis/programs/run1-mod.txt``.
    places
        The paths in the working folder at which the programs expect it.
    original_sha256
        The checksum of the file that it was copied from, as the report's provenance lists it.
    """

    name: Inside
    sha256: str
    places: list[Inside] = []
    original_sha256: str | None = None


class PackedReport(BaseModel):
    """How to make one report in the working folder.

    Attributes
    ----------
    template
        The name of a template of pkvpc's, or the path of the sponsor's own.
    paths, values
        The template's parameters that are paths, and its others.
    results
        For each of the report's files of numbers, the name of the package's copy.
    """

    name: str
    template: Inside
    runs: list[Inside]
    paths: dict[Literal["data", "sim"], Inside] = {}
    values: dict[str, Any] = {}
    results: dict[str, Inside] = {}

    @property
    def has_own_template(self) -> bool:
        return self.template.endswith(".qmd")


class Contents(BaseModel):
    """All that `pkvpc.check_package` needs. `data_sets` are named without ``.xpt`` or ``.csv``."""

    format: Literal["pkvpc package"] = "pkvpc package"
    version: Literal[1] = 1
    pkvpc: str
    files: list[PackedFile]
    data_sets: list[Inside]
    reports: list[PackedReport]


def read_contents(folder: Path) -> tuple[Path, Contents]:
    """Find the study's folder at or below `folder`, whatever its name, and read its contents."""
    patterns = (CONTENTS, f"datasets/*/{CONTENTS}", f"m5/datasets/*/{CONTENTS}")
    found = [path for pattern in patterns for path in folder.glob(pattern)]
    if len(found) != 1:
        raise InputError(
            "There are several packages here." if found else "There is no package here.",
            remedy=f"Give the folder that `pkvpc package` wrote, or the one that has {CONTENTS}.",
            file=folder,
        )
    remedy = "Make the package again, or upgrade pkvpc if a later release made it."
    if found[0].stat().st_size > MAX_BYTES:
        cause = f"The list of contents is larger than {MAX_BYTES:,} bytes."
        raise InputError(cause, remedy=remedy, file=found[0])
    try:
        return found[0].parents[2], Contents.model_validate_json(found[0].read_bytes())
    except ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(map(str, fault["loc"])) or "the file"
        cause = f"The list of contents cannot be read: in {where}, {fault['msg']}."
        raise InputError(cause, remedy=remedy, file=found[0]) from error
