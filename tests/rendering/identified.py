"""What a page knows of the points of a figure, without a browser."""

import base64
import json
import zlib

from pkvpc.rendering import page_points, points
from pkvpc.rendering.drawing import draw_images


def located(figure):
    return draw_images(points.identifiable(figure), vector=False).get(points.SUFFIX)


def unpacked(page_bytes=0, **figures):
    element = page_points.points_element(figures, page_bytes=page_bytes).decode()
    content = json.loads(element[element.index(">") + 1 : element.index("</")])
    blocks = (json.loads(zlib.decompress(base64.b64decode(each))) for each in content["columns"])
    return content["figures"], [text.split("\n") for block in blocks for text in block]


def identified(figure):
    """List each point's ID and the values that are shown with it, by their labels."""
    figures, columns = unpacked(figure=located(figure))
    found = []
    for panel in figures["figure"]:
        labels, numbers = zip(("ID", panel["id"]), *panel["values"], strict=True)
        for row in zip(*(columns[number] for number in numbers), strict=True):
            shown = [(label, text) for label, text in zip(labels, row, strict=True) if text]
            assert len(dict(shown)) == len(shown), shown
            found.append(dict(shown))
    return found
