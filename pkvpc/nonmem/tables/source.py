"""Read the bytes of a table from a plain file, a gzip file or a zip archive."""

import gzip
import zipfile
import zlib
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from io import BufferedIOBase
from pathlib import Path, PurePosixPath
from typing import cast

from pkvpc.errors import InputError
from pkvpc.text import decode

MAX_UNPACKED = 20 * 10**9  # bytes of a compressed file that is streamed
MAX_IN_MEMORY = 2 * 10**9  # bytes of a file that is held whole
MAX_LINE = 2**20
_FIRST_BLOCK = 2**18
_LARGEST_BLOCK = 2**22
_DAMAGED = (EOFError, UnicodeDecodeError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile)


def is_gzipped(path: Path) -> bool:
    """Whether a file starts as gzip does, whatever its suffix. False if it cannot be read."""
    try:
        with path.open("rb") as file:
            return file.read(2) == b"\x1f\x8b"
    except OSError:
        return False


@dataclass(frozen=True)
class TableSource:
    """Where a table is stored, and what is known of its columns before it is read.

    Attributes
    ----------
    member
        The file within a zip archive; not needed if the archive holds one table.
    names
        The column names from the control stream, for a table without labels.
    synonyms
        Pairs of a printed label and the name to use for it.
    keys
        Column names, at least one of which identifies the header line of a CSV file.
    """

    path: Path
    member: str | None = None
    names: tuple[str, ...] | None = None
    synonyms: tuple[tuple[str, str], ...] = ()
    keys: tuple[str, ...] = ("ID", "DV")

    @property
    def location(self) -> Path:
        """The path to show in a message."""
        return self.path / self.member if self.member else self.path

    def error(self, cause: str, *, remedy: str, line: int | None = None) -> InputError:
        return InputError(cause, remedy=remedy, file=self.location, line=line)

    @contextmanager
    def open(self) -> Iterator[BufferedIOBase]:
        """Open the decompressed bytes. Any failure to read them raises `InputError`."""
        suffix = self.path.suffix.lower()
        with self._reading(), ExitStack() as stack:
            stream: object
            if suffix == ".zip":
                archive = stack.enter_context(zipfile.ZipFile(self.path))
                stream = stack.enter_context(archive.open(self._entry(archive)))
            elif suffix == ".gz" or is_gzipped(self.path):
                stream = stack.enter_context(gzip.open(self.path))
            else:
                stream = stack.enter_context(self.path.open("rb"))
            yield cast(BufferedIOBase, stream)

    def members(self) -> list["TableSource"]:
        """Return a source for each file in this zip archive."""
        with self._reading(), zipfile.ZipFile(self.path) as archive:
            return [TableSource(self.path, entry.filename) for entry in _files(archive)]

    @property
    def limit(self) -> float:
        """The largest number of bytes that may be streamed; only compressed files are limited."""
        is_packed = self.path.suffix.lower() in (".gz", ".zip") or is_gzipped(self.path)
        return MAX_UNPACKED if is_packed else float("inf")

    def require_small(self, limit: int = MAX_IN_MEMORY) -> None:
        """Raise `InputError` if the file holds more than `limit` bytes, without loading it."""
        with self.open() as stream:
            stream.seek(limit)
            if stream.read(1):
                raise self.too_large(limit)

    def blocks(self, *, limit: float | None = None) -> Generator[bytes, None, None]:
        """Yield the file in growing blocks of whole lines, as UTF-8 with Unix line ends."""
        limit, size = limit or self.limit, _FIRST_BLOCK
        with self.open() as stream:
            while block := stream.read(size):
                rest = stream.readline(MAX_LINE)
                if len(rest) == MAX_LINE:
                    raise self.error(
                        f"A line is longer than {MAX_LINE:,} characters, so this is not a table.",
                        remedy="Give a NONMEM table or a CSV file.",
                    )
                block += rest
                if not block.isascii():  # its lines are known only once it is text
                    self.require_small()
                    block += stream.read()
                if stream.tell() > limit:
                    raise self.too_large(limit)
                if not block.isascii():
                    block = decode(block).replace("\ufeff", "").encode()  # joined files have many
                elif b"\r" in block:
                    block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
                yield block
                size = min(2 * size, _LARGEST_BLOCK)

    def too_large(self, limit: float) -> InputError:
        size = f"{limit / 1e9:g} GB" if limit >= 1e9 else f"{limit / 1e6:g} MB"
        return self.error(
            f"The file holds more than {size} of text, the most that pkvpc reads here.",
            remedy="Write a table with fewer columns or rows.",
        )

    def _entry(self, archive: zipfile.ZipFile) -> zipfile.ZipInfo:
        entries = _files(archive)
        if self.member or len(entries) > 1:
            entries = [
                entry
                for entry in entries
                if entry.filename == self.member
                or (not self.member and PurePosixPath(entry.filename).name == self.path.stem)
            ]
        if len(entries) != 1:
            raise self.error(
                "The archive does not hold exactly one table.", remedy="Unpack the table you mean."
            )
        if entries[0].flag_bits & 1:
            raise self.error("The archive is encrypted.", remedy="Unpack it first.")
        if entries[0].compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise NotImplementedError  # zipfile unpacks the rarer kinds without a bound on memory
        if entries[0].file_size > MAX_UNPACKED:
            raise self.too_large(MAX_UNPACKED)
        return entries[0]

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except _DAMAGED as error:
            raise self.error(
                "The compressed file is damaged or cut off.", remedy="Copy or compress it again."
            ) from error
        except NotImplementedError as error:
            raise self.error(
                "The archive's kind of compression cannot be read.", remedy="Unpack it first."
            ) from error
        except OSError as error:
            raise self.error(
                f"The file cannot be read ({error.strerror}).",
                remedy="Check its name and permissions.",
            ) from error


def _files(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    return [
        entry
        for entry in archive.infolist()
        if entry.filename and not entry.is_dir() and not entry.filename.startswith("__MACOSX/")
    ]
