"""Pack the points of a page's figures into the page, where its script ``figures.js`` reads them."""

import base64
import json
import zlib
from collections import Counter
from collections.abc import Mapping
from typing import Any

_PAGE_BYTES = 14_500_000  # which a page's points may fill up
_LEAST_ROOM = 500_000  # bytes that they get even in a page whose images are larger
_Panel = dict[str, Any]


def points_element(figures: Mapping[str, bytes], *, page_bytes: int) -> bytes:
    """Make the HTML element that holds the points of the `figures`, which are keyed by name.

    Each is what `pkvpc.rendering.points.locate` gave. A column that several panels share is stored
    once. A figure whose points would take a page of `page_bytes` to 15 MB is listed as null.
    """
    read: dict[str, list[_Panel]] = {name: json.loads(text) for name, text in figures.items()}
    _tell_subjects_apart([panel for panels in read.values() for panel in panels])
    room = max(_PAGE_BYTES - page_bytes, _LEAST_ROOM)
    numbers: dict[str, int] = {}
    packed: list[str] = []
    listed: dict[str, list[_Panel] | None] = dict.fromkeys(read)
    # The small figures first, so that the room is not spent before the individual fits.
    for name in sorted(read, key=lambda name: len(figures[name])):
        places = [place for panel in read[name] for place in _columns_of(panel)]
        texts = dict.fromkeys(holder[key] for holder, key in places)
        new = [text for text in texts if text not in numbers]
        block = base64.b64encode(zlib.compress(json.dumps(new).encode())).decode()
        if sum(map(len, packed)) + len(block) <= room:
            packed.append(block)
            numbers |= {text: number for number, text in enumerate(new, start=len(numbers))}
            for holder, key in places:
                holder[key] = numbers[holder[key]]
            listed[name] = read[name]
    content = json.dumps({"figures": listed, "columns": packed}, separators=(",", ":"))
    safe = content.replace("<", "\\u003c")
    return f'<script type="application/json" id="pk-points">{safe}</script>\n'.encode()


def _columns_of(panel: _Panel) -> list[tuple[Any, Any]]:
    """List where a panel holds its columns, each as a container and a key."""
    axes = [(panel[axis], "places") for axis in "xy" if "places" in panel[axis]]
    return [(panel, "id"), *((pair, 1) for pair in panel["values"]), *axes]


def _tell_subjects_apart(panels: list[_Panel]) -> None:
    """Add a subject's number to an ID that the data set uses again, as the individual fits do."""
    keys = [(panel["id"], panel.pop("subject")) for panel in panels]
    pairs = {
        (ids, numbers): list(zip(ids.split("\n"), numbers.split("\n"), strict=True))
        for ids, numbers in set(keys)
        if numbers
    }
    counts = (Counter(name for name, _ in set(each)) for each in pairs.values())
    repeated = {name for count in counts for name, n in count.items() if n > 1}
    for panel, key in zip(panels, keys, strict=True):
        if repeated and key in pairs:
            names = (f"{name}, no. {n}" if name in repeated else name for name, n in pairs[key])
            panel["id"] = "\n".join(names)
