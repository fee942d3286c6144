"""The package while it is assembled: naming its files, writing them, and noting each edit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePosixPath

from pkvpc.errors import InputError
from pkvpc.formatting import slug
from pkvpc.nonmem.tables import TableSource
from pkvpc.rendering.dependencies import checksum
from pkvpc.submission.contents import PROGRAMS, PackedFile
from pkvpc.submission.privacy import Edit, Privacy
from pkvpc.submission.transport import unused_name
from pkvpc.text import decode

MAX_FILE_NAME = 64
MAX_EDITED = 1_000_000_000  # bytes of a file that is searched for private text

_KEPT_SUFFIXES = ("csv", "xpt", "pdf", "png", "jpg", "jpeg", "svg", "txt")

Editor = Callable[[str], tuple[str, list[Edit]]]


@dataclass(eq=False)
class StagedFile:
    """A file's `name` from the study's folder, what it holds, and the edits made to it."""

    name: str
    description: str
    places: list[str] = field(default_factory=list)
    edits: list[Edit] = field(default_factory=list)
    original_sha256: str | None = None

    @property
    def short(self) -> str:
        """The name without its folders."""
        return PurePosixPath(self.name).name


@dataclass
class Staging:
    """The files so far, which are written below `study`."""

    study: Path
    privacy: Privacy
    files: dict[str, StagedFile] = field(default_factory=dict)
    _placed: dict[str, StagedFile] = field(default_factory=dict)
    _folders: set[str] = field(default_factory=lambda: {"datasets", "text", "simulations"})

    def folder(self, wanted: str) -> str:
        """Reserve a name for a subfolder of the working folder."""
        self._folders.add(name := unused_name(slug(wanted).lower(), self._folders, most=48))
        return name

    def at(self, place: str) -> StagedFile | None:
        """The file that already has a place in the working folder."""
        return self._placed.get(place.casefold())

    def new(
        self, wanted: str, description: str, *, folder: str = PROGRAMS, places: Sequence[str] = ()
    ) -> StagedFile:
        """Enter a file that is yet to be written, under a free name that is close to `wanted`."""
        stem, suffix = file_name(wanted).split(".")
        taken = {PurePosixPath(n).stem for n in self.files if n.endswith(f".{suffix}")}
        stem = unused_name(stem, taken, most=MAX_FILE_NAME - len(suffix) - 1)
        file = StagedFile(f"{folder}/{stem}.{suffix}", description, list(places))
        self.files[file.name] = file
        self._placed |= {place.casefold(): file for place in places}
        self.path(file).parent.mkdir(parents=True, exist_ok=True)
        return file

    @property
    def as_program(self) -> Editor:
        """The edits for a program, its data or its output, which also take authors' lines."""
        return partial(self.privacy.edited, program=True)

    def path(self, file: StagedFile) -> Path:
        """Where a file is written."""
        return self.study / file.name

    def copy(self, source: TableSource, file: StagedFile) -> StagedFile:
        """Copy output that holds only numbers, unpacking it if it is compressed."""
        with source.open() as stream, self.path(file).open("wb") as copy:
            while block := stream.read(2**20):
                if stream.tell() > source.limit:
                    raise source.too_large(source.limit)
                copy.write(block)
        file.original_sha256 = None if source.member else checksum(source.path)
        return file

    def edited(
        self, source: Path | TableSource, file: StagedFile, editor: Editor | None = None
    ) -> StagedFile:
        """Copy a file without what is private. One that needs no edit keeps its very bytes."""
        source = TableSource(source) if isinstance(source, Path) else source
        path = self.path(self.copy(source, file))
        if path.stat().st_size > MAX_EDITED:
            cause = f"The file is larger than {MAX_EDITED:,} bytes, the most that pkvpc packages."
            raise InputError(cause, remedy="Check that it belongs here.", file=source.location)
        content = path.read_bytes()
        is_wide = content.startswith((b"\xff\xfe", b"\xfe\xff"))  # UTF-16
        if b"\0" not in content or is_wide:
            text, file.edits = (editor or self.privacy.edited)(decode(content))
            if file.edits:
                path.write_bytes(text.encode())
        return file

    def written(self, text: str, file: StagedFile, editor: Editor | None = None) -> StagedFile:
        """Write a text that has no file of its own, without what is private."""
        text, edits = (editor or self.privacy.edited)(text)
        file.edits += edits
        self.path(file).write_bytes(text.encode())
        return file

    def packed(self) -> list[PackedFile]:
        """List the files that are written, with their checksums."""
        return [
            PackedFile(
                name=each.name,
                sha256=digest,
                places=each.places,
                original_sha256=each.original_sha256,
            )
            for each in self.files.values()
            if (digest := checksum(self.path(each)))
        ]


def file_name(wanted: str) -> str:
    """Write a name in lower case with one dot. A program's own suffix gives way to ``.txt``.

    >>> file_name("Run 1.final.MOD"), file_name("sdtab1"), file_name("PK_data.CSV")
    ('run-1-final-mod.txt', 'sdtab1.txt', 'pk-data.csv')
    """
    stem, _, suffix = wanted.lower().rpartition(".")
    if not stem or suffix not in _KEPT_SUFFIXES:
        stem, suffix = wanted.lower(), "txt"
    return f"{slug(stem.replace('_', '-'))}.{suffix}"
