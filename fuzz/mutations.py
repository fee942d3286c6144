"""Changes to text that libFuzzer's changes to bytes seldom make.

Coverage cannot see into a regular expression, so the parsers' own words are put in on purpose,
as are extreme numbers and the long repeats that make a pattern backtrack.
"""

import random
import re
from functools import cache

from fuzz.seeds import ROOT

_TOKEN = re.compile(rb"[A-Za-z_]+|[0-9.]+|\s+|.", re.DOTALL)
_ODD = (
    *(
        "0",
        "-1",
        "1E999",
        "1E-999",
        "1E308",
        "NaN",
        "Inf",
        "300",
        "999999",
        "9" * 20,
        "9" * 4400,
        ".",
    ),
    *("²", "٣", "ß", "İ", "ı", "\xa0", "\u2028", "\ufeff", "\0", "\r", "\n", "\t", " ", ""),
    *"()[]{}\"',;:=&*#@$|/\\+-",
)


def mutate(content: bytes, chance: random.Random) -> bytes:
    """`content` with a run of its tokens or lines repeated, moved, removed or replaced."""
    by_line = chance.random() < 0.25
    parts = content.splitlines(keepends=True) if by_line else _TOKEN.findall(content)
    start = chance.randrange(len(parts) + 1)
    end = start + chance.choice((0, 1, 1, 1, 2, 3, 8))
    choices = (
        b"",
        b"".join(parts[start:end]) * chance.choice((2, 2, 3, 40, 2000)),
        chance.choice(parts or [b""]),
        chance.choice(_ODD).encode(),
        chance.choice(_ODD).encode(),
        chance.choice(_words()),
    )
    parts[start:end] = [chance.choice(choices)]
    return b"".join(parts)


@cache
def _words() -> list[bytes]:
    """NONMEM's words and the names of settings, from the source of their readers."""
    words = set()
    for package, pattern in (("nonmem", rb"\b[A-Z]{2,}\b"), ("settings", rb"(?m)^    [a-z_]+: ")):
        for path in (ROOT / "pkvpc" / package).rglob("*.py"):
            words |= {word.lstrip() for word in re.findall(pattern, path.read_bytes())}
    return sorted(words)
