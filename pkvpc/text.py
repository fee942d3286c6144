"""A user's text file as a string."""

from pathlib import Path

from pkvpc.errors import InputError

_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]


def read_text(path: Path) -> str:
    """The text of a file, with ``\\n`` line ends and no byte-order mark."""
    try:
        return decode(path.read_bytes())
    except OSError as error:
        raise InputError(
            f"The file cannot be read ({error.strerror}).",
            remedy="Check its name and permissions.",
            file=path,
        ) from error


def decode(content: bytes) -> str:
    """Bytes as text, with ``\\n`` line ends and no byte-order mark."""
    from charset_normalizer import from_bytes

    # Judged by so small a sample, no text looks odd, and the first encoding that is valid wins.
    matches = from_bytes(
        content,
        steps=1,
        chunk_size=1,
        cp_isolation=_ENCODINGS,
        threshold=100,
        preemptive_behaviour=False,
    )
    text = str(matches.best())
    return text.rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")
