"""Read text files, whatever their encoding and line endings."""

import logging
from pathlib import Path

from pkvpc.errors import InputError

MAX_MEGABYTES = 250
_ENCODINGS = ["utf-8", "windows-1252", "latin-1"]  # for a file without a byte-order mark, in order
logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # it warns of every empty file


def read_text(path: Path, *, megabytes: float = MAX_MEGABYTES, what: str = "file") -> str:
    """The text of a file, with ``\\n`` line ends and no byte-order mark.

    A file of more than `megabytes` is refused unread. `what` names its kind in the message.
    """
    try:
        if path.stat().st_size > megabytes * 1e6:
            raise InputError(
                f"The {what} is larger than {megabytes:,g} MB, the most that pkvpc reads.",
                remedy="Check that it is the right file, and leave out what is not needed.",
                file=path,
            )
        return decode(path.read_bytes())
    except OSError as error:
        raise InputError(
            f"The {what} cannot be read ({error.strerror}).",
            remedy="Check its name and permissions.",
            file=path,
        ) from error


def decode(content: bytes) -> str:
    """Bytes as text, with ``\\n`` line ends and no byte-order mark."""
    from bs4 import UnicodeDammit

    text = UnicodeDammit(content, user_encodings=_ENCODINGS).unicode_markup or ""
    return text.rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")
